"""Size factors, detection and sequencing depth of a view, for association tests and quality control.

Size factors are estimated from reference features that are not associated with the outcome. They depend on the
outcome of every sample, so they must never enter a prediction.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from polyomic.data.view import View
from polyomic.predictor.nodes.transforms import invert_log2p1, normalise_to_proportions
from polyomic.preprocessing.assay_detection import is_discrete
from polyomic.preprocessing.compositions import infer_proportion_log_base, is_leaf_taxon
from polyomic.preprocessing.counting import estimate_count_units, estimate_read_value
from polyomic.preprocessing.value_summary import MAX_NEGATIVE_FRACTION, ValueSummary
from polyomic.preprocessing.view_pipeline import ViewPipeline
from polyomic.stats.design import Design
from polyomic.stats.size_factors import estimate_unbiased_size_factors

#: The fraction of samples that must detect a prevalent feature. Heuristic: missing ratios bias a median upwards.
_MIN_PREVALENCE = 0.95
#: Counts with fewer prevalent features are normalised by their total. Heuristic: a median of few ratios is noisy.
_MIN_REFERENCE_FEATURES = 30
#: Limits on time and memory. The cell limit never reduces the references below the sufficient number.
_MAX_REFERENCE_FEATURES = 2000
_MAX_REFERENCE_CELLS = 20_000_000
_SUFFICIENT_REFERENCE_FEATURES = 100

#: Only the most abundant parts of a composition can change the proportions of the others noticeably.
_MAX_SCREENED_PARTS = 50
#: The |z| with the outcome from which a part leaves the reference total. Heuristic: about 0.1 of 50 null parts do.
_PART_EXCLUSION_Z_THRESHOLD = 3
#: Keeps the log finite in a sample that consists of excluded parts alone.
_MIN_REFERENCE_FRACTION = 0.01

#: Heuristics for logged zeros. Continuous values do not tie, so a floor is a minimum that the median sample has in
#: this number and fraction of its features, and that some feature has in this fraction of the samples.
_MIN_FLOOR_FEATURES = 3
_MIN_FLOOR_FEATURE_FRACTION = 0.05
_MIN_FLOOR_SAMPLE_FRACTION = 0.5
#: Centred log-ratios have a mean of 0 in each sample. The tolerance, in SDs, admits rounding and light filtering.
_MAX_ABS_CLR_MEAN = 0.05

#: Heuristic: if one read has the same value in most samples, within this relative tolerance, they were not rescaled.
_COUNT_UNIT_TOLERANCE = 0.005


@dataclass(frozen=True, eq=False)
class NormalisedView:
    """The normalised values and the depth of the samples that have a view."""

    #: Samples × features, on a log scale if they are abundances. Not detected is -inf, and not measured is NaN.
    #: Counts are in reads or, if those cannot be inferred, in multiples of the detection limit.
    values: np.ndarray
    features: pd.Index
    assay_type: str
    #: Per sample: the log size factor that was subtracted from `values`.
    log_size_factors: np.ndarray | float = 0.0
    #: Per sample of a composition: the log proportion of the parts that are not associated with the outcome.
    log_reference_fraction: np.ndarray | float = 0.0
    #: Per sample: the log reads or intensity of a typical feature, up to a constant. None if it cannot be inferred.
    log_depth: np.ndarray | None = None
    #: Per sample: the log library size or total intensity. None if it cannot be inferred.
    log_total: np.ndarray | None = None
    #: The value that encoded "not detected" in an input that was already logged.
    undetected_value: float | None = None
    #: The power of 10 by which logs of an implausible size were divided.
    log_unit: float = 1.0
    #: Per sample: the number of cells that were aggregated, if the input had cells.
    cell_counts: np.ndarray | None = None

    @property
    def undetected_mask(self) -> np.ndarray:
        """Samples × features: True where a feature was measured but not detected."""
        return self.values == -np.inf

    def impute_undetected(self, columns: np.ndarray) -> np.ndarray:
        """Return samples × `columns` with finite values in place of -inf. Logs are on the scale of the input.

        Counts become log2(count + 1). Other undetected values become `undetected_value` if there is one, and
        else the feature's smallest detected value, which is halved if it is a log abundance.
        """
        values = self.values[:, columns]
        if "counts" in self.assay_type:
            return self.log_unit * np.log2(np.exp2(values) + 1)
        min_detected = values.min(axis=0, where=np.isfinite(values), initial=np.inf)
        if self.undetected_value is None:
            floor = min_detected - (self.assay_type not in ("none", "beta"))
        else:
            floor = np.minimum(self.undetected_value, min_detected)
        return self.log_unit * np.where(values == -np.inf, np.where(np.isfinite(min_detected), floor, 0), values)


def build_normalised_view(view: View, pipeline: ViewPipeline, design: Design) -> NormalisedView:
    """Log-transform and normalise `view` as `pipeline` requires, with the features sorted by name.

    `design` has a row for each sample that has the view.
    """
    assay_type = pipeline.assay_type
    features = view.features.sort_values()
    raw_values = view.select_features(features)[view.present_mask]
    summary = ValueSummary.from_values(raw_values)
    log_unit = summary.log_unit if assay_type.startswith("log_") else 1.0
    if assay_type in ("counts", "intensity", "composition"):
        raw_values[raw_values <= summary.zero_tolerance] = 0
    raw_values /= estimate_read_value(raw_values, summary) if assay_type == "counts" else log_unit
    values = _convert_to_log_scale(raw_values, assay_type, is_given=pipeline.normalise is False)
    if view.undetected_mask is not None:
        values[view.select_undetected(features)[view.present_mask]] = -np.inf
    if pipeline.impute == "limit":
        values[np.isnan(values)] = -np.inf
    cell_counts = None if view.cell_counts is None else view.cell_counts[view.present_mask]
    log_view = NormalisedView(values, features, assay_type, log_unit=log_unit, cell_counts=cell_counts)
    if assay_type in ("none", "log_intensity", "log_composition") and not is_discrete(raw_values):
        log_view = _mark_floor_as_undetected(log_view)

    if not has_size_factors(pipeline, len(features)):
        return log_view
    if pipeline.normalise is False:
        return _add_rescaled_count_depth(log_view)
    if "intensity" in assay_type:
        return _normalise_by_median_ratio(log_view, design)
    if "counts" in assay_type and _count_prevalent_features(values) >= _MIN_REFERENCE_FEATURES:
        return _normalise_by_median_ratio(log_view, design)
    if assay_type == "log_composition":
        log_base = infer_proportion_log_base(raw_values[:, is_leaf_taxon(features)]) or 10
        return _normalise_by_total(log_view, design, log_base)
    return _normalise_by_total(log_view, design, log_base=2)


def has_size_factors(pipeline: ViewPipeline, n_features: int) -> bool:
    """Return whether a view of `n_features` has size factors or a reference fraction, if it is normalised."""
    if "intensity" in pipeline.assay_type:
        return n_features >= pipeline.min_normalised_features
    return pipeline.assay_type not in ("none", "beta")


def is_prevalent(log_values: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `log_values` that nearly all samples detect."""
    return np.isfinite(log_values).mean(axis=0) >= _MIN_PREVALENCE


def _convert_to_log_scale(raw_values: np.ndarray, assay_type: str, *, is_given: bool) -> np.ndarray:
    """Return a new array in which abundances are log2-transformed, and their zeros are -inf.

    A composition is scaled to a total of 1, unless `is_given`.
    """
    if assay_type == "log_intensity" and np.mean(raw_values < 0) <= MAX_NEGATIVE_FRACTION:
        return np.where(raw_values == 0, -np.inf, raw_values)
    match assay_type:
        case "counts" | "intensity":
            abundances = raw_values
        case "log_counts":
            abundances = invert_log2p1(raw_values)
        case "composition":
            abundances = np.nan_to_num(raw_values) if is_given else normalise_to_proportions(raw_values)
        case _:
            return raw_values.copy()
    with np.errstate(divide="ignore"):
        return np.log2(abundances)


def _mark_floor_as_undetected(view: NormalisedView) -> NormalisedView:
    """Replace zeros that were logged with a pseudocount by -inf. They tie at their sample's minimum."""
    floor = np.fmin.reduce(view.values, axis=1)
    is_at_floor = view.values == floor[:, None]
    min_tied_features = max(_MIN_FLOOR_FEATURES, _MIN_FLOOR_FEATURE_FRACTION * is_at_floor.shape[1])
    has_floor = (
        np.median(is_at_floor.sum(axis=1)) >= min_tied_features
        and np.isfinite(floor).all()
        and is_at_floor.mean(axis=0).max() > _MIN_FLOOR_SAMPLE_FRACTION
    )
    if not has_floor:
        return view
    values = np.where(is_at_floor, -np.inf, view.values)
    if np.ptp(np.quantile(floor, [0.25, 0.75])) == 0:
        return replace(view, values=values, undetected_value=float(np.median(floor)))
    if np.median(np.abs(np.nanmean(view.values, axis=1))) < _MAX_ABS_CLR_MEAN * np.nanstd(view.values):
        # Subtracting the floor turns centred log-ratios back into log proportions, up to a constant.
        # The ratios' own reference is the second reading, so that no marker contradicts the file's values.
        log_reference = np.median(floor) - floor
        return replace(view, values=values - floor[:, None], log_reference_fraction=log_reference, undetected_value=0.0)
    # As in log CPM with a prior count, the floor falls as the library grows.
    return replace(view, values=values, log_depth=-floor, log_total=-floor)


def _add_rescaled_count_depth(view: NormalisedView) -> NormalisedView:
    """Add the depth to a view that is taken as given, if the value of one read differs between its samples."""
    if view.log_depth is not None or view.assay_type not in ("counts", "log_counts", "composition"):
        return view
    abundances = np.nan_to_num(np.exp2(view.values[:, is_leaf_taxon(view.features)]))
    log_count_unit = _estimate_log_count_unit(abundances)
    if not isinstance(log_count_unit, np.ndarray):
        return view
    return replace(view, log_depth=-log_count_unit, log_total=_compute_log_totals(abundances) - log_count_unit)


def _normalise_by_median_ratio(view: NormalisedView, design: Design) -> NormalisedView:
    log_size_factors = _estimate_log_size_factors(view.values, design)
    normalised = replace(view, values=view.values - log_size_factors[:, None], log_size_factors=log_size_factors)
    if view.log_depth is not None:
        return normalised
    if "intensity" in view.assay_type:
        return replace(normalised, log_depth=log_size_factors, log_total=log_size_factors)
    abundances = np.exp2(np.nan_to_num(view.values, nan=-np.inf, neginf=-np.inf))
    log_count_unit = _estimate_log_count_unit(abundances)
    return replace(
        normalised,
        log_depth=log_size_factors - log_count_unit,
        log_total=_compute_log_totals(abundances) - log_count_unit,
    )


def _estimate_log_size_factors(log_values: np.ndarray, design: Design) -> np.ndarray:
    """Return each sample's median of ratios (Anders and Huber 2010) over the reference features.

    The references are the half of the abundant features whose slopes on the outcome are nearest to the mode. With all
    features, a broad signal in one direction would make the null features appear to change in the other.
    """
    is_detected = np.isfinite(log_values)
    detection_counts = is_detected.sum(axis=0)
    means = log_values.sum(axis=0, where=is_detected) / np.maximum(detection_counts, 1)
    affordable_count = max(_SUFFICIENT_REFERENCE_FEATURES, _MAX_REFERENCE_CELLS // len(log_values))
    max_candidates = min(_MAX_REFERENCE_FEATURES, affordable_count)
    n_candidates = np.clip(_count_prevalent_features(log_values), _MIN_REFERENCE_FEATURES, max_candidates)
    candidates = np.lexsort((-means, -detection_counts))[:n_candidates]
    # Unlike indexing, `take` keeps the rows contiguous, which their medians need.
    log_ratios = (log_values.take(candidates, axis=1) - means[candidates]).astype(np.float32)
    log_ratios[np.isinf(log_ratios)] = np.nan

    return estimate_unbiased_size_factors(
        log_ratios, lambda values: design.weighted_residuals.T @ design.residualise(values)
    )


def _normalise_by_total(view: NormalisedView, design: Design, log_base: float) -> NormalisedView:
    """Apply total-sum scaling to counts, and estimate the reference fraction. `log_base` is that of `view.values`."""
    is_count_data = "counts" in view.assay_type
    abundances = np.nan_to_num(log_base ** view.values[:, is_leaf_taxon(view.features)])
    log_totals = _compute_log_totals(abundances)
    log_reference_fraction = np.log2(_estimate_reference_fraction(normalise_to_proportions(abundances), design))
    log_reads = log_totals - _estimate_log_count_unit(abundances)
    log_size_factors = log_totals - np.median(log_totals) if is_count_data else np.zeros_like(log_totals)
    normalised = replace(
        view,
        values=view.values - log_size_factors[:, None],
        log_size_factors=log_size_factors,
        log_reference_fraction=log_reference_fraction / np.log2(log_base),
    )
    # Proportions reveal the depth only if the value of one read could be inferred.
    if is_count_data or (log_reads != log_totals).any():
        return replace(normalised, log_depth=log_reads + log_reference_fraction, log_total=log_reads)
    return normalised


def _estimate_reference_fraction(proportions: np.ndarray, design: Design) -> np.ndarray:
    """Return the proportion of each sample that remains after greedily excluding outcome-associated abundant parts."""
    reference_fraction = np.ones(len(proportions), dtype=np.float32)
    most_abundant = np.argsort(-proportions.mean(axis=0), kind="stable")[:_MAX_SCREENED_PARTS]
    candidates = proportions[:, most_abundant]
    for _ in range(len(most_abundant) // 2):
        ranks = pd.DataFrame(candidates / reference_fraction[:, None]).rank().to_numpy()
        abs_z_scores = np.abs(design.compute_z_scores(ranks)).max(axis=0)
        if abs_z_scores.max() < _PART_EXCLUSION_Z_THRESHOLD:
            break
        excluded = abs_z_scores.argmax()
        reference_fraction = np.maximum(reference_fraction - candidates[:, excluded], _MIN_REFERENCE_FRACTION)
        candidates = np.delete(candidates, excluded, axis=1)
    return reference_fraction


def _estimate_log_count_unit(abundances: np.ndarray) -> np.ndarray | float:
    """Return the log2 value of one read in each sample if `abundances` are counts rescaled by sample, and else 0."""
    units = estimate_count_units(abundances)
    if units is None or np.mean(np.isclose(units, np.median(units), rtol=_COUNT_UNIT_TOLERANCE, atol=0)) > 0.5:
        return 0.0
    return np.log2(units)


def _compute_log_totals(abundances: np.ndarray) -> np.ndarray:
    return np.log2(np.maximum(abundances.sum(axis=1), 1e-30))


def _count_prevalent_features(log_values: np.ndarray) -> int:
    return int(is_prevalent(log_values).sum())
