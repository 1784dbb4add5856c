"""Effect sizes of features in measured units, adjusted for covariates and confounders."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from polyomic.analysis.markers.association import ContrastTests
from polyomic.analysis.markers.log_ratios import estimate_log_ratios
from polyomic.analysis.markers.view_tests import ViewTester, compute_feature_arrays
from polyomic.parallel import WorkerPool
from polyomic.stats.conditional_logistic import estimate_conditional_log_odds_ratios
from polyomic.stats.contrasts import Contrast, list_contrasts, select_contrast_rows
from polyomic.stats.design import Design, compute_wald_degrees_of_freedom
from polyomic.stats.least_squares import ROUNDING_VARIANCE, fit_linear_models
from polyomic.stats.rank_tests import compute_mid_ranks
from polyomic.stats.tasks import Task
from polyomic.stats.tasks.regression import RegressionTask
from polyomic.stats.wald import (
    MAX_ABS_LOG_RATIO,
    compute_confidence_bounds,
    compute_critical_value,
    compute_signed_z_scores,
)

#: The estimate and its confidence limits.
CHANGE_COLUMNS = ["change", "change_low", "change_high"]
#: Assay types that `build_normalised_view` log2-transforms, so that one unit is a doubling.
_LOG2_ASSAY_TYPES = ("counts", "intensity", "composition")
#: The samples that must exceed a feature's minimum. An interval that rests on one or two is far too narrow.
_MIN_CARRIERS = 3
#: Ranks get the scale of the central 80% of the values, which the outliers that reverse a fit do not reach.
_WINSORISING_QUANTILES = (0.1, 0.9)


def estimate_contrast_changes(
    testers: Mapping[str, ViewTester], workers: WorkerPool, tests: Mapping[str, ContrastTests]
) -> dict[str, np.ndarray]:
    """Return each view's estimates, standard errors and degrees of freedom, of shape (3, n_contrasts, n_features).

    Ratios are on a log scale. A change between classes or levels that a moderated test found is its own estimate.
    """
    has_estimates = {
        name: tests[name].is_moderated & tester.adjusted_design.task.is_categorical for name, tester in testers.items()
    }
    is_tested = {name: ~np.isnan(tests[name].p_values) for name in testers}
    masks = {name: (is_tested[name] & ~has_estimates[name]).any(axis=0) for name in testers}
    fitted = compute_feature_arrays(testers, workers, "Estimating effect sizes", estimate_feature_changes, masks)
    results = {}
    for name, tester in testers.items():
        estimates = fitted.get(name, np.full((3, 1, 1), np.nan))
        if has_estimates[name].any():
            moderated = tester.moderated_tests
            arrays = np.broadcast_arrays(moderated.estimates, moderated.standard_errors, moderated.degrees_of_freedom)
            estimates = np.where(has_estimates[name], arrays, estimates)
        results[name] = np.where(is_tested[name], estimates, np.nan)
    return results


def estimate_feature_changes(tester: ViewTester, columns: np.ndarray) -> np.ndarray:
    """Fit all contrasts to the features `columns`, without moderation. The shape is (3, n_contrasts, n_features)."""
    values = tester.normalised_view.impute_undetected(columns)
    contrasts = list_contrasts(tester.adjusted_design.task)
    estimates = np.full((3, len(contrasts), len(columns)), np.nan)
    if (is_estimable := has_enough_carriers(values)).any():
        values = values.compress(is_estimable, axis=1)
        estimates[..., is_estimable] = _fit_contrasts(
            tester, values, tester.binary_mask[columns[is_estimable]], contrasts
        )
    return estimates


def has_enough_carriers(values: np.ndarray) -> np.ndarray:
    """Return whether each column of `values` is above its minimum in enough samples for an interval."""
    return (values > np.fmin.reduce(values, axis=0)).sum(axis=0) >= _MIN_CARRIERS


def build_change_table(
    tester: ViewTester, estimates: np.ndarray, contrast_indices: np.ndarray, p_values: np.ndarray, signs: np.ndarray
) -> pd.DataFrame:
    """Return each feature's change with its 95% confidence interval, in agreement with its test.

    Outliers can reverse or blur a fit to the values, so a significant change that is not a standard error from 0 in
    its test's direction is refitted to the ranks. An interval that still includes 0 becomes the test-based one
    (Miettinen 1976).

    Parameters
    ----------
    tester : ViewTester
    estimates : ndarray of shape (3, n_contrasts, n_features)
        From `estimate_contrast_changes`.
    contrast_indices : ndarray of shape (n_features,)
        The contrast to report for each feature.
    p_values, signs : ndarray of shape (n_features,)
        The p-value and the direction of each feature's test. The sign is 0 where it is not significant.

    Returns
    -------
    DataFrame
        By feature: `CHANGE_COLUMNS`, `change_unit` and `change_basis`, which is "values" or "ranks".
    """
    estimates = estimates[:, contrast_indices, np.arange(len(signs))]
    bounds = compute_confidence_bounds(*estimates)
    uses_ranks = (signs != 0) & (estimates[0] * signs <= np.nan_to_num(estimates[1])) & ~tester.binary_mask
    contrasts = list_contrasts(tester.adjusted_design.task)
    for index in np.unique(contrast_indices[uses_ranks]):
        for columns in tester.split_columns(np.flatnonzero(uses_ranks & (contrast_indices == index))):
            values = tester.normalised_view.impute_undetected(columns)
            values[~select_contrast_rows(tester.adjusted_design, contrasts[index])] = np.nan
            refitted = _fit_contrasts(tester, _scale_ranks(values), tester.binary_mask[columns], [contrasts[index]])
            bounds[:, columns] = compute_confidence_bounds(*refitted[:, 0])

    is_inconclusive = (signs != 0) & (bounds[1] * bounds[2] <= 0)
    z_scores = compute_signed_z_scores(p_values[is_inconclusive], signs[is_inconclusive])
    margins = compute_critical_value(np.inf) * bounds[0, is_inconclusive] / z_scores
    bounds[1:, is_inconclusive] = bounds[0, is_inconclusive] + np.outer([-1, 1], margins)
    bounds[:, (signs != 0) & (bounds[0] * signs <= 0)] = np.nan

    units, log_bases = describe_change_units(tester)
    table = pd.DataFrame(convert_log_ratios(bounds, log_bases).T, tester.normalised_view.features, CHANGE_COLUMNS)
    return table.assign(change_unit=units, change_basis=np.where(uses_ranks, "ranks", "values"))


def describe_change_units(tester: ViewTester) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's `change_unit`, and the base of the log of its estimate, or NaN for a difference."""
    design, assay_type = tester.adjusted_design, tester.normalised_view.assay_type
    steps = "a doubling" if assay_type in _LOG2_ASSAY_TYPES else "one unit", "carriers"
    if design.task.has_class_scores:
        odds_ratio = "conditional odds ratio" if design.is_paired else "odds ratio"
        units = [describe_feature_unit(assay_type, design.task), (odds_ratio, np.e)]
    elif design.task.is_categorical:
        units = [describe_feature_unit(assay_type, design.task), ("cumulative odds ratio for carriers", np.e)]
    elif design.task.is_censored:
        units = [(f"hazard ratio for {step}", np.e) for step in steps]
    else:
        units = [(f"difference in outcome for {step}", np.nan) for step in steps]
    names, log_bases = np.array(units, dtype=object)[tester.binary_mask.astype(int)].T
    return names, log_bases.astype(float)


def describe_feature_unit(assay_type: str, task: Task) -> tuple[str, float]:
    """Return the name of a feature's change with the outcome of `task`, and the base of its log if it is a ratio."""
    step = ""
    if not task.has_class_scores:
        step = " for one level step" if task.is_categorical else " for one unit of the outcome"
    if assay_type in _LOG2_ASSAY_TYPES:
        return f"fold change{step}", 2
    return ("log fold change" if assay_type.startswith("log_") else "difference") + step, np.nan


def convert_log_ratios(estimates: np.ndarray, log_bases: np.ndarray) -> np.ndarray:
    """Return the ratios of `estimates`, whose last axis is the feature. Those with a base of NaN are unchanged."""
    ratios = log_bases ** np.clip(estimates, -MAX_ABS_LOG_RATIO, MAX_ABS_LOG_RATIO)
    return np.where(np.isnan(log_bases), estimates, ratios)


def regress_outcome(values: np.ndarray, design: Design) -> np.ndarray:
    """Regress a number, a hazard, a level or the second of two classes on each column of `values` and the covariates.

    Return the slopes or log ratios, their standard errors and the degrees of freedom, of shape (3, n_columns).
    """
    task = design.task
    if isinstance(task, RegressionTask):
        outcome = np.where(np.isnan(values), np.nan, design.target.astype(np.float32))
        return _estimate_slopes(values, outcome, design) * np.array([[task.sd], [task.sd], [1]])
    if design.is_paired and task.has_class_scores:
        estimates = estimate_conditional_log_odds_ratios(
            values, design.target[:, 1] > 0, design.groups, design.covariates
        )
    else:
        estimates = estimate_log_ratios(values, task.n_outputs - 1, design)
    return np.array(np.broadcast_arrays(*estimates, compute_wald_degrees_of_freedom(design.unit_design.groups)))


def _fit_contrasts(
    tester: ViewTester, values: np.ndarray, is_binary: np.ndarray, contrasts: Sequence[Contrast]
) -> np.ndarray:
    """Return the estimates of `contrasts`. Classes and levels are compared by means, or 0/1 features by odds."""
    design = tester.adjusted_design
    estimates = np.full((3, len(contrasts), len(is_binary)), np.nan)
    if not design.task.is_categorical:
        if tester.is_moderated:
            covariates = np.column_stack([np.ones(len(values)), tester.nuisance])
            design = Design.fit(design.task, design.target, design.groups, covariates).detect_pairing()
        estimates[:, 0] = regress_outcome(values, design)
        return estimates
    if not is_binary.all():
        linear_design = tester.linear_design
        cells = linear_design.average_replicates(values.compress(~is_binary, axis=1))
        weights = None
        if design.test_weights is not None:
            weights = np.broadcast_to(linear_design.average_replicates(design.test_weights[:, None]), cells.shape)
        fit = fit_linear_models(linear_design, cells, weights, with_sandwich=weights is not None)
        rows = linear_design.contrasts.index.get_indexer(pd.Index([contrast.name for contrast in contrasts]))
        # An exact fit gives no estimate of the variance.
        variances = fit.unscaled_variances[rows] * np.where(fit.variances > 0, fit.variances, np.nan)
        variances = np.maximum(variances, fit.sandwich_variances[rows])
        estimates[..., ~is_binary] = np.broadcast_arrays(
            fit.estimates[rows], np.sqrt(variances), fit.degrees_of_freedom
        )
    if is_binary.any():
        for index, contrast in enumerate(contrasts):
            if (contrast_design := tester.get_contrast_design(design, contrast)) is not None:
                binary_values = values[np.ix_(select_contrast_rows(design, contrast), is_binary)]
                estimates[:, index, is_binary] = regress_outcome(binary_values, contrast_design)
    return estimates


def _scale_ranks(values: np.ndarray) -> np.ndarray:
    """Return the centred ranks of samples × features in the values' units, by the slope of the winsorised values."""
    ranks = compute_mid_ranks(values)
    ranks -= np.nanmean(ranks, axis=0)
    low, high = np.nanquantile(values, _WINSORISING_QUANTILES, axis=0)
    winsorised = np.where(low < high, np.clip(values, low, high), values) - low
    return ranks * np.nansum(ranks * winsorised, axis=0) / np.maximum(np.nansum(ranks**2, axis=0), 1)


def _estimate_slopes(x: np.ndarray, y: np.ndarray, design: Design) -> np.ndarray:
    """Regress each column of `y` on that of `x` and the covariates, by ordinary least squares.

    Return the slopes, their standard errors and the degrees of freedom, of shape (3, n_columns). With repeated
    subjects, the variance is the larger of the model-based and the sandwich estimate.
    """
    unit_design = design.unit_design.unweighted
    x = design.average_by_unit(x)
    y = design.average_by_unit(y)
    is_observed = ~np.isnan(y)
    n_intercepts = ((unit_design.group_indicators @ is_observed) > 0).sum(axis=0) if unit_design.is_paired else 1
    degrees_of_freedom = is_observed.sum(axis=0) - unit_design.covariate_basis.shape[1] - 1 - n_intercepts
    x_tolerance = ROUNDING_VARIANCE * np.nansum(np.square(x, dtype=float), axis=0)
    y_tolerance = ROUNDING_VARIANCE * np.nansum(np.square(y, dtype=float), axis=0)

    x = unit_design.residualise(x)
    y = unit_design.residualise(y)
    x_sum_of_squares = (x**2).sum(axis=0, dtype=float)
    x_sum_of_squares[(x_sum_of_squares <= x_tolerance) | (degrees_of_freedom < 1)] = np.nan
    slopes = (x * y).sum(axis=0) / x_sum_of_squares
    residuals = y - slopes.astype(np.float32) * x
    residual_sum_of_squares = (residuals**2).sum(axis=0, dtype=float)
    variance = residual_sum_of_squares / np.maximum(degrees_of_freedom, 1) / x_sum_of_squares

    if unit_design.needs_robust_variance:
        n_informative_groups = ((unit_design.group_indicators @ x**2) > x_tolerance).sum(axis=0)
        degrees_of_freedom = np.minimum(degrees_of_freedom, n_informative_groups - 1)
        group_scores = unit_design.group_indicators @ (x * residuals)
        small_sample_correction = 1 + 1 / np.maximum(degrees_of_freedom, 1)
        sandwich_variance = (group_scores**2).sum(axis=0) / x_sum_of_squares**2 * small_sample_correction
        # The residuals of a few groups can cancel within each, which leaves a sandwich variance of 0.
        variance = np.maximum(variance, sandwich_variance)
    # An exact fit, or a single informative group, gives no estimate of the variance.
    variance[(residual_sum_of_squares <= y_tolerance) | (degrees_of_freedom < 1)] = np.nan
    return np.array([slopes, np.sqrt(variance), np.maximum(degrees_of_freedom, 1)])
