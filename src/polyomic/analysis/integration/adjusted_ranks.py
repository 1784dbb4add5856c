"""The ranks of a view's features, adjusted for whatever could correlate them with those of another view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.stats.basis_expansions import build_cubic_basis, build_hinge_basis
from polyomic.stats.design import Design, compute_observed_mask, compute_orthonormal_basis
from polyomic.stats.rank_tests import compute_mid_ranks

#: Bounds time and memory. So many detect a correlation of 0.05, and a smaller one may be the adjustment's error.
_MAX_SUBJECTS = 10_000
#: A spline of the outcome has √n knots, so that its error falls faster than a correlation's. The limit bounds time.
_MAX_KNOTS = 50
#: A step joins the spline if the markers' mean z² for it is this large, against 1 without a step. Lenient, since a
#: needless step costs only one degree of freedom.
_MIN_STEP_SQUARED_Z = 2
_MAX_STEP_TERMS = 10
#: Optional terms are added at the usual ten subjects for each parameter, up to a limit that bounds time.
_SUBJECTS_PER_TERM = 10
_MAX_PRODUCT_TERMS = 60
_MIN_SPLINE_SUBJECTS = 60
#: With fewer features, a sample's detection rate says more about each feature than about the sample's quality.
_MIN_DETECTION_RATE_FEATURES = 50
#: Of the projection with missing values. Further steps would move a correlation by about 0.001.
_PROJECTION_TOLERANCE = 1e-5
#: Residuals whose sum of squares is below this fraction of the largest squared rank are rounding errors.
_MIN_RESIDUAL_FRACTION = 1e-4


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The samples on which features are correlated, and what all views are adjusted for."""

    #: The mask of those samples in the cohort.
    sample_mask: np.ndarray
    #: The row of each of the cohort's samples in the adjusted ranks. A subject's samples may share one.
    rows: np.ndarray
    #: The first row of each subject, if subjects have several rows.
    subject_starts: np.ndarray | None
    #: The cohort's samples × columns: the covariates, and the technical columns that are no confounders.
    covariates: np.ndarray
    technical_columns: np.ndarray
    adjusts_for_outcome: bool

    @classmethod
    def from_samples(
        cls,
        sample_mask: np.ndarray,
        groups: np.ndarray,
        target: np.ndarray,
        view_counts: np.ndarray,
        covariates: np.ndarray,
        technical_columns: np.ndarray,
        *,
        adjusts_for_outcome: bool,
    ) -> Adjustment:
        """Lay out the samples in `sample_mask`. Each array has a row for each of the cohort's samples.

        As in the marker tests, a subject's samples are averaged unless the `target` varies within subjects.
        """
        sample_mask = _limit_subjects(sample_mask, groups, view_counts)
        subjects = np.unique(groups[sample_mask], return_inverse=True)[1]
        rows = np.full(len(groups), -1)
        rows[sample_mask] = subjects
        subject_starts = None
        if (pd.DataFrame(target[sample_mask]).groupby(subjects).nunique() > 1).any(axis=None):
            rows[sample_mask] = subjects.argsort(kind="stable").argsort()
            subject_starts = np.unique(np.sort(subjects), return_index=True)[1]
        return cls(sample_mask, rows, subject_starts, covariates, technical_columns, adjusts_for_outcome)


class AdjustedRanks(NamedTuple):
    """The residuals of the ranks of some features of one view."""

    #: Features × the rows of an `Adjustment`, with a mean square of 1, and 0 where there is no value.
    values: np.ndarray
    #: Per feature: its residual degrees of freedom over its number of values.
    residual_fraction: np.ndarray
    #: Per feature: 1 minus the mean leverage of the columns, not counting the subjects' intercepts.
    leverage_complement: np.ndarray


def compute_adjusted_ranks(
    tester: ViewTester, columns: np.ndarray, marker_columns: np.ndarray, adjustments: Sequence[Adjustment]
) -> list[AdjustedRanks]:
    """Return the ranks of the features `columns` under each of `adjustments`.

    Undetected values tie at the bottom, and values that were not measured are left out. The features
    `marker_columns` show where the effect of a numeric outcome has steps.
    """
    results = [
        AdjustedRanks(np.zeros((len(columns), adjustment.rows.max() + 1), np.float32), *np.zeros((2, len(columns))))
        for adjustment in adjustments
    ]
    view = tester.normalised_view
    is_often_undetected = (tester.low_abundance_weights[columns] > 0) & (
        len(view.features) >= _MIN_DETECTION_RATE_FEATURES
    )
    for needs_quality in np.unique(is_often_undetected):
        quality_columns = _build_quality_columns(tester) if needs_quality else np.empty((len(view.values), 0))
        designs = [_build_design(tester, adjustment, quality_columns, marker_columns) for adjustment in adjustments]
        for indices in tester.split_columns(np.flatnonzero(is_often_undetected == needs_quality)):
            ranks = compute_mid_ranks(view.values.take(columns[indices], axis=1))
            for adjustment, design, result in zip(adjustments, designs, results, strict=True):
                if design is not None:
                    _fill_residuals(result, indices, ranks, design, adjustment, tester.present_mask)
    return results


def _fill_residuals(
    result: AdjustedRanks,
    indices: np.ndarray,
    ranks: np.ndarray,
    design: Design,
    adjustment: Adjustment,
    present_mask: np.ndarray,
) -> None:
    """Write the residuals of `ranks`, of the samples in `present_mask`, to the features `indices` of `result`."""
    rows = adjustment.rows[adjustment.sample_mask & present_mask]
    if len(rows) < len(ranks):
        ranks = ranks[adjustment.sample_mask[present_mask]]
    if adjustment.subject_starts is None and design.has_repeats:
        ranks, rows, design = design.compute_group_means(ranks), np.unique(rows), design.unit_design
    is_observed = compute_observed_mask(ranks)
    n_values = np.maximum(is_observed.sum(axis=0), 1)
    n_intercepts = ((design.group_indicators @ is_observed) > 0).sum(axis=0) if design.is_paired else 1
    degrees_of_freedom = np.maximum(n_values - n_intercepts - design.covariate_basis.shape[1], 0)
    residuals = design.residualise(ranks, _PROJECTION_TOLERANCE)
    sum_of_squares = np.einsum("ij,ij->j", residuals, residuals)
    has_variance = sum_of_squares > _MIN_RESIDUAL_FRACTION * np.fmax.reduce(ranks) ** 2
    residuals *= np.sqrt(has_variance * n_values / np.maximum(sum_of_squares, 1e-12), dtype=np.float32)
    result.values[np.ix_(indices, rows)] = residuals.T
    result.residual_fraction[indices] = degrees_of_freedom / n_values
    result.leverage_complement[indices] = degrees_of_freedom / np.maximum(n_values - n_intercepts, 1)


def _build_design(
    tester: ViewTester, adjustment: Adjustment, quality_columns: np.ndarray, marker_columns: np.ndarray
) -> Design | None:
    """Return the design whose `residualise` adjusts the view's samples in `adjustment`, or None without any."""
    view_rows = adjustment.sample_mask[tester.present_mask]
    if not view_rows.any():
        return None
    cohort_rows = adjustment.sample_mask & tester.present_mask
    design = tester.depth_adjusted_design.take(view_rows).unweighted
    covariates = adjustment.covariates[cohort_rows]
    nuisance = np.hstack([design.covariates[:, 1:], covariates, adjustment.technical_columns[cohort_rows]])
    quality = quality_columns[view_rows]
    blocks = [np.ones((len(nuisance), 1)), nuisance, quality]
    if adjustment.adjusts_for_outcome:
        main_terms, spline_terms = _encode_outcome(design)
        blocks += [main_terms, spline_terms]
        for candidates in ([nuisance, covariates], [quality, quality[:, :1]]):
            blocks.append(_build_product_terms(main_terms, candidates, design.n_groups))
        if spline_terms.size and len(marker_columns):
            marker_ranks = compute_mid_ranks(tester.normalised_view.values[np.ix_(view_rows, marker_columns)])
            spline_design = replace(design, covariates=np.hstack(blocks), is_paired=False)
            blocks.append(_find_step_terms(spline_design, main_terms[:, 0], marker_ranks))
    return replace(design, covariates=np.hstack(blocks))


def _encode_outcome(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Return the indicators of the classes or the rank of the outcome, and the hinge terms of a spline of that rank."""
    target = design.target[:, :1] if design.task.is_censored else design.target
    codes = np.unique(target, axis=0, return_inverse=True)[1].ravel()
    if design.task.is_categorical:
        return np.eye(codes.max() + 1)[codes, 1:], np.empty((len(codes), 0))
    ranks = pd.Series(codes).rank(pct=True).to_numpy()
    n_knots = min(isqrt(design.n_groups), _MAX_KNOTS)
    knots = np.unique(ranks)
    if len(knots) > n_knots + 2:
        # Chebyshev nodes are denser at the ends, where the outcome changes most from one rank to the next.
        levels = (1 - np.cos(np.linspace(0, np.pi, n_knots + 2))) / 2
        knots = np.unique(np.quantile(ranks, levels, method="nearest"))
    return ranks[:, None] - 0.5, build_hinge_basis(ranks, knots[1:-1])


def _find_step_terms(design: Design, outcome: np.ndarray, marker_ranks: np.ndarray) -> np.ndarray:
    """Return the indicators of `outcome` above the thresholds at which the markers jump, by forward selection.

    The spline in `design` smooths a jump, and leaves the same error in every marker that has it.
    """
    order = outcome.argsort(kind="stable")
    counts = np.arange(1, len(order))
    steps = np.empty((len(order), 0))
    for _ in range(min(_MAX_STEP_TERMS, design.n_groups // _SUBJECTS_PER_TERM)):
        current = replace(design, covariates=np.hstack([design.covariates, steps]))
        residuals = current.residualise(marker_ranks, _PROJECTION_TOLERANCE)
        residuals /= np.maximum(residuals.std(axis=0), 1e-3)
        # A cumulative sum is the inner product with the indicator of the samples up to each threshold.
        products, projections = (X[order[:-1]].cumsum(axis=0) ** 2 for X in (residuals, current.covariate_basis))
        variances = counts - counts**2 / len(order) - projections.sum(axis=1)
        squared_z_scores = (np.diff(outcome[order]) > 0) * products.mean(axis=1) / np.maximum(variances, 0.1)
        if squared_z_scores.max() < _MIN_STEP_SQUARED_Z:
            break
        steps = np.column_stack([steps, outcome > outcome[order[squared_z_scores.argmax()]]])
    return steps


def _build_product_terms(main_terms: np.ndarray, candidates: Sequence[np.ndarray], n_subjects: int) -> np.ndarray:
    """Return the products of the outcome's `main_terms` with the first of `candidates` that the subjects allow.

    Effects that add up in the values do not in the ranks, and an outcome's effect may differ between sites. A
    feature drops out mostly in the class in which it is low.
    """
    for columns in candidates:
        basis = compute_orthonormal_basis(columns - columns.mean(axis=0)) * np.sqrt(len(columns))
        if basis.shape[1] * main_terms.shape[1] <= min(n_subjects / _SUBJECTS_PER_TERM, _MAX_PRODUCT_TERMS):
            return (main_terms[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    return main_terms[:, :0]


def _build_quality_columns(tester: ViewTester) -> np.ndarray:
    """Return the detection rate and the size factor of the view's samples, for the features with undetected values.

    A poor specimen leaves features undetected in all of its views, whatever the outcome. For other features, this
    adjustment would remove biological variance.
    """
    view = tester.normalised_view
    n_undetected = view.undetected_mask.sum(axis=1)
    n_powers = 3 if tester.unadjusted_design.n_groups >= _MIN_SPLINE_SUBJECTS else 1
    log_size_factors = np.zeros(len(n_undetected)) + view.log_size_factors
    return np.column_stack(
        [build_cubic_basis(pd.Series(n_undetected).rank().to_numpy())[:, :n_powers], log_size_factors]
    )


def _limit_subjects(sample_mask: np.ndarray, groups: np.ndarray, view_counts: np.ndarray) -> np.ndarray:
    """Return `sample_mask` with at most `_MAX_SUBJECTS` groups: those with most views, with ties broken at random."""
    counts = pd.Series(view_counts[sample_mask]).groupby(groups[sample_mask]).max()
    # The seed is fixed, so that the study's seed does not change the pairs.
    priorities = counts + np.random.default_rng(0).random(len(counts))
    return sample_mask & np.isin(groups, priorities.nlargest(_MAX_SUBJECTS).index)
