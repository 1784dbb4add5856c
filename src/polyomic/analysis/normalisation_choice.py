"""Whether a view's association tests remove its size factors, keep them, or must hold either way.

A shift that most features share may be library size or biology, and the same table can arise from both. The choice
depends on the outcome of every sample, so it must never enter a prediction.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from polyomic.analysis.size_factors import NormalisedView, build_normalised_view, has_size_factors, is_prevalent
from polyomic.arrays import compute_row_medians
from polyomic.data.technical_columns import ChoiceSource
from polyomic.data.view import View
from polyomic.preprocessing.compositions import is_closed
from polyomic.preprocessing.view_pipeline import ViewPipeline
from polyomic.stats.design import Design, compute_orthonormal_basis

#: Heuristic, and lenient: a missed shift gives false markers, and a needless second reading only costs some power.
_SHIFT_P_THRESHOLD = 0.1
#: The shift is measured in standard errors of a typical feature's effect. A smaller one changes no test noticeably.
_MIN_RELEVANT_SHIFT = 0.2
#: From this shift on, features that merely follow it lie outside the windows in which a null cluster is sought.
_MIN_SEPARATED_SHIFT = 5

#: Features without an effect have |z| below this 21 times as often as between it and its double. The two windows
#: are equally wide, so effects that are spread smoothly across 0 fill them about equally.
_NULL_WINDOW = 2
#: A cluster needs this ratio of the two counts, which effects with an SD above 1.3 standard errors do not reach.
_MIN_WINDOW_RATIO = 4
#: Of the binomial test that the two counts are equal. Strict, because a wrong decision gives false markers.
_CLUSTER_P_THRESHOLD = 0.002
#: The cluster's mean z, times the square root of its size. Features without an effect exceed it once in 1,000 times.
_MAX_CLUSTER_OFFSET = 2.9
#: The cluster must hold this fraction of the less and of the more abundant half of the features. Background noise and
#: saturated signals ignore a technical shift too, but lie at one end.
_MIN_CLUSTER_FRACTION = 0.08
#: The weight of the median variance in each feature's variance, in degrees of freedom. It matters with few samples.
_PRIOR_DEGREES_OF_FREEDOM = 4
#: Bounds time and memory.
_MAX_INSPECTED_CELLS = 5_000_000
_MIN_INSPECTED_FEATURES = 100


@dataclass(frozen=True)
class NormalisationChoice:
    """The reading of a view's size factors under which its features are tested."""

    #: Whether the primary reading removes the size factors.
    normalise: bool
    source: ChoiceSource
    #: Whether the data fit both readings, so that a marker must pass under both.
    is_undecided: bool = False
    #: False for a view that has no size factor under either reading.
    is_applicable: bool = True


def choose_normalisation(view: View, pipeline: ViewPipeline, design: Design) -> NormalisationChoice:
    """Decide whether the tests of `view` remove its size factors. `design` has a row for each sample that has it."""
    if not has_size_factors(pipeline, len(view.features)):
        return NormalisationChoice(False, pipeline.normalise_source, is_applicable=False)
    if pipeline.normalise is not None:
        return NormalisationChoice(pipeline.normalise, pipeline.normalise_source)

    design = design.detect_pairing()
    normalised = build_normalised_view(view, replace(pipeline, normalise=True), design)
    shifts = (np.zeros(len(normalised.values)) + normalised.log_size_factors + normalised.log_reference_fraction)[
        :, None
    ]
    if design.compute_association_p_value(shifts) >= _SHIFT_P_THRESHOLD:
        return NormalisationChoice(True, "inferred")
    undecided = NormalisationChoice(True, "inferred", is_undecided=True)
    log_values = _select_prevalent_values(normalised)
    if not log_values.size:
        return undecided
    z_scores, shift_z_score = _compute_effect_z_scores(log_values, shifts, design)
    if shift_z_score < _MIN_RELEVANT_SHIFT:
        return NormalisationChoice(True, "inferred")
    is_biological = (
        shift_z_score >= _MIN_SEPARATED_SHIFT
        and _has_null_cluster(z_scores, compute_row_medians(log_values.T))
        and not is_closed(view, pipeline.assay_type)
    )
    return NormalisationChoice(False, "inferred") if is_biological else undecided


def _select_prevalent_values(normalised: NormalisedView) -> np.ndarray:
    """Return the log values, before normalisation, of the non-constant prevalent features, with NaN if undetected."""
    columns = np.flatnonzero(is_prevalent(normalised.values))
    max_columns = max(_MIN_INSPECTED_FEATURES, _MAX_INSPECTED_CELLS // len(normalised.values))
    values = normalised.values[:, columns[:: len(columns) // max_columns + 1]]
    values = np.where(np.isfinite(values), values + np.reshape(normalised.log_size_factors, (-1, 1)), np.nan)
    # A constant feature differs from its value only by the rounding error of removing and restoring the size factors.
    return values[:, np.nanstd(values, axis=0) > 1e-5 * np.nanmax(np.abs(values), axis=0)]


def _compute_effect_z_scores(log_values: np.ndarray, shifts: np.ndarray, design: Design) -> tuple[np.ndarray, float]:
    """Return each feature's effect as given, and the effect of `shifts`, in standard errors of a feature.

    Effects refer to the contrast of the outcome that `shifts`, of shape (n_samples, 1), follow. The standard errors
    exclude the noise that a sample's features share: it moves a cluster as a whole, and does not widen it.
    """
    unit_design = design.unit_design
    outcome_basis = compute_orthonormal_basis(unit_design.weighted_residuals)
    shift_effects = outcome_basis.T @ unit_design.residualise(design.average_by_unit(shifts))[:, 0]
    shift_effect = np.linalg.norm(shift_effects)
    centred = unit_design.residualise(design.average_by_unit(log_values))
    effects = outcome_basis.T @ centred
    residuals = centred - outcome_basis @ effects
    residuals -= compute_row_medians(residuals)[:, None]

    n_intercepts = unit_design.n_groups if unit_design.is_paired else 1
    n_parameters = n_intercepts + unit_design.covariate_basis.shape[1] + outcome_basis.shape[1]
    degrees_of_freedom = max(len(residuals) - n_parameters, 1)
    variances = (residuals**2).sum(axis=0) / degrees_of_freedom
    prior_weight = _PRIOR_DEGREES_OF_FREEDOM / (_PRIOR_DEGREES_OF_FREEDOM + degrees_of_freedom)
    variances += prior_weight * (np.median(variances) - variances)
    standard_errors = np.sqrt(np.maximum(variances, np.finfo(float).tiny))
    return shift_effects @ effects / shift_effect / standard_errors, float(shift_effect / np.median(standard_errors))


def _has_null_cluster(z_scores: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether `z_scores` have a peak at 0 as narrow as their sampling error, at low and at high `levels`."""
    is_central = np.abs(z_scores) < _NULL_WINDOW
    n_central = int(is_central.sum())
    n_flanking = int((np.abs(z_scores) < 2 * _NULL_WINDOW).sum()) - n_central
    halves = np.array_split(is_central[np.argsort(levels, kind="stable")], 2)
    return bool(
        n_central >= _MIN_WINDOW_RATIO * n_flanking
        and scipy.special.bdtr(n_flanking, n_central + n_flanking, 0.5) < _CLUSTER_P_THRESHOLD
        and abs(z_scores[is_central].sum()) < _MAX_CLUSTER_OFFSET * np.sqrt(n_central)
        and min(half.mean() for half in halves) >= _MIN_CLUSTER_FRACTION
    )
