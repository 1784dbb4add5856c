"""Moderated t-tests and F-tests (Smyth 2004) of a view's features, for small groups."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from polyomic.analysis.markers.detection import (
    compute_detected_means,
    equalise_detection_limits,
    impute_detection_limits,
)
from polyomic.analysis.markers.read_counts import has_read_counts, is_scaled_by_total, prepare_read_counts
from polyomic.analysis.size_factors import NormalisedView
from polyomic.arrays import compute_row_medians
from polyomic.stats.empirical_bayes import moderate_variances
from polyomic.stats.least_squares import LinearFit, fit_linear_models
from polyomic.stats.linear_design import LinearDesign
from polyomic.stats.wald import compute_wald_p_values

#: A group of fewer independent units is small. From about this size, a rank test finds as much and is more robust
#: (benchmarks/small_studies.py).
SMALL_GROUP_SIZE = 25
#: A feature must be detected in half as many samples as the smallest group has, and in this many if it has them.
_MIN_DETECTED_SAMPLES = 3
#: Heuristic: a median of fewer parts is noisy, and further ones are truncated by the detection limit.
_MIN_REFERENCE_PARTS = 15
#: A design is unbalanced from this ratio of group sizes, if its largest group has this many units, or if that group
#: is not small. Heuristic: skewed features give false markers at 3 against 20 without a sandwich variance.
_UNBALANCED_SIZE_RATIO = 3
_MIN_DOMINANT_GROUP_SIZE = 12


class ModeratedTests(NamedTuple):
    """The tests of a `LinearDesign`. The last axis is the feature, and an untested one has NaN."""

    #: Contrasts × features, on the scale of the normalised values.
    estimates: np.ndarray
    standard_errors: np.ndarray
    p_values: np.ndarray
    #: Partial correlations, of the same shape.
    effects: np.ndarray
    degrees_of_freedom: np.ndarray
    #: Of the F-test of all terms together.
    overall_p_values: np.ndarray


def run_moderated_tests(view: NormalisedView, design: LinearDesign, feature_mask: np.ndarray) -> ModeratedTests:
    """Test the features of `view` that are in `feature_mask` and sufficiently expressed.

    One part of a composition can shift all other proportions, so they must also pass relative to the median part.
    Read counts are tested only that way.
    """
    if not is_scaled_by_total(view):
        return _test_view(view, design, feature_mask)
    shifts = _estimate_median_shifts(view.values)
    shifted_view = replace(view, values=view.values - shifts[:, None], log_size_factors=view.log_size_factors + shifts)
    relative = _test_view(shifted_view, design, feature_mask)
    if has_read_counts(view):
        return relative
    tests = _test_view(view, design, feature_mask)
    has_same_sign = relative.estimates * tests.estimates > 0
    return tests._replace(
        p_values=np.maximum(tests.p_values, np.where(has_same_sign, relative.p_values, 1)),
        overall_p_values=np.maximum(tests.overall_p_values, relative.overall_p_values),
    )


def _estimate_median_shifts(values: np.ndarray) -> np.ndarray:
    """Return each sample's median log ratio to the mean, over the features that are detected best."""
    means = compute_detected_means(values)
    detection_counts = np.isfinite(values).sum(axis=0)
    n_references = max(_MIN_REFERENCE_PARTS, int((detection_counts == len(values)).sum()))
    references = np.lexsort((-means, -detection_counts))[:n_references]
    log_ratios = values[:, references] - means[references]
    return compute_row_medians(np.where(np.isfinite(log_ratios), log_ratios, np.nan))


def _test_view(view: NormalisedView, design: LinearDesign, feature_mask: np.ndarray) -> ModeratedTests:
    # A large group dominates the pooled variance, which then hides an outlier in a small one.
    group_size = design.group_sizes.min()
    dominant_size = np.clip(_UNBALANCED_SIZE_RATIO * group_size, _MIN_DOMINANT_GROUP_SIZE, SMALL_GROUP_SIZE)
    with_sandwich = bool(design.group_sizes.max() >= dominant_size)
    if has_read_counts(view):
        columns, values, weights = prepare_read_counts(view, design, feature_mask)
        fit = fit_linear_models(design, values, weights, with_sandwich=with_sandwich)
        variances, degrees_of_freedom = moderate_variances(fit.variances, fit.degrees_of_freedom)
    else:
        view = replace(view, values=equalise_detection_limits(view.values, design))
        min_detected = max(group_size / 2, min(group_size, _MIN_DETECTED_SAMPLES))
        columns = np.flatnonzero(feature_mask & (np.isfinite(view.values).sum(axis=0) >= min_detected))
        is_counted = "counts" in view.assay_type
        values = view.impute_undetected(columns) if is_counted else view.log_unit * view.values.take(columns, axis=1)
        fit, variances, degrees_of_freedom = _fit_with_trend(values, design, with_sandwich)

    tests = _compute_statistics(fit, variances, degrees_of_freedom)
    if view.cell_counts is not None and not has_read_counts(view):
        tests = _require_weighted_test(tests, view.impute_undetected(columns), view.cell_counts, design)
    all_tests = ModeratedTests(*(np.full((*array.shape[:-1], len(feature_mask)), np.nan) for array in tests))
    for full_array, array in zip(all_tests, tests, strict=True):
        full_array[..., columns] = array
    return all_tests


def _require_weighted_test(
    tests: ModeratedTests, values: np.ndarray, cell_counts: np.ndarray, design: LinearDesign
) -> ModeratedTests:
    """Return `tests` with each p-value raised to that of `values` weighted by `cell_counts`, if that is larger.

    The variance of a mean of cells lies between a constant, the donors' own, and one that falls with their number.
    """
    weights = np.broadcast_to(cell_counts[:, None] / cell_counts.mean(), values.shape) * ~np.isnan(values)
    fit = fit_linear_models(design, design.average_replicates(values, weights), design.sum_replicates(weights))
    moderated = moderate_variances(fit.variances, fit.degrees_of_freedom, compute_detected_means(values))
    weighted = _compute_statistics(fit, *moderated)
    return tests._replace(
        p_values=np.maximum(tests.p_values, weighted.p_values),
        overall_p_values=np.maximum(tests.overall_p_values, weighted.overall_p_values),
    )


def _fit_with_trend(
    values: np.ndarray, design: LinearDesign, with_sandwich: bool
) -> tuple[LinearFit, np.ndarray, np.ndarray]:
    """Return the fit of `values` (samples × features), and the moderated variances with their degrees of freedom.

    The variances come from the detected values, since imputed ones agree with each other by construction.
    """
    is_detected = np.isfinite(values)
    detected_values = design.average_replicates(np.where(is_detected, values, np.nan))
    fit = fit_linear_models(design, detected_values, with_sandwich=with_sandwich)
    means = compute_detected_means(values)
    variances, degrees_of_freedom = moderate_variances(fit.variances, fit.degrees_of_freedom, means)
    has_undetected = (values == -np.inf).any(axis=0)
    if not has_undetected.any() or np.isnan(variances).all():
        return fit, variances, degrees_of_freedom

    imputed, weights = impute_detection_limits(values, variances)
    columns = np.flatnonzero(((weights > 0) & ~is_detected).any(axis=0))
    imputed, weights = imputed[:, columns], weights[:, columns]
    cell_weights = np.minimum(design.sum_replicates(weights), 1)
    cell_values = design.average_replicates(imputed, weights)
    imputed_fit = fit_linear_models(design, cell_values, cell_weights, with_sandwich=with_sandwich)
    for array, imputed_array in zip(fit, imputed_fit, strict=True):
        array[..., columns] = imputed_array
    variances[columns] = np.maximum(variances[columns], imputed_fit.variances)
    return fit, variances, degrees_of_freedom


def _compute_statistics(fit: LinearFit, variances: np.ndarray, degrees_of_freedom: np.ndarray) -> ModeratedTests:
    standard_errors = np.sqrt(np.maximum(fit.unscaled_variances * variances, fit.sandwich_variances))
    p_values = compute_wald_p_values(fit.estimates, standard_errors, degrees_of_freedom)
    explained = fit.estimates**2 / fit.unscaled_variances
    total = np.maximum(explained + fit.variances * fit.degrees_of_freedom, 1e-300)
    effects = np.sign(fit.estimates) * np.sqrt(explained / total)
    overall_p_values = p_values[0]
    if len(p_values) > 1:
        n_terms = np.maximum(fit.term_degrees_of_freedom, 1)
        overall_p_values = fdtrc(n_terms, degrees_of_freedom, fit.term_sum_of_squares / n_terms / variances)
    return ModeratedTests(fit.estimates, standard_errors, p_values, effects, degrees_of_freedom, overall_p_values)
