"""Rank-based score tests of each feature against the outcome, adjusted for covariates and confounders.

The statistic is the inner product of a feature's ranks and the outcome's residuals. Without adjustment, that is the
Mann-Whitney, Spearman or log-rank test. docs/markers.md lists the null distribution for each design.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincc, ndtr

from polyomic.stats.design import Design, compute_observed_mask
from polyomic.stats.exact_tests import RareFeatures, find_rare_features, run_exact_tests
from polyomic.stats.mann_whitney import compute_exact_p_values
from polyomic.stats.permutation_bound import bound_p_values
from polyomic.stats.saddlepoint import compute_sign_flip_p_values, compute_within_group_p_values
from polyomic.stats.wald import compute_signed_z_scores, compute_wald_p_values

#: Three samples against three is the smallest design that is tested (docs/markers.md).
_MIN_OBSERVED_SAMPLES = 6
#: A feature with too few carriers to attain this p-value is not tested. The value is a heuristic: such a feature
#: would rarely pass the multiple-testing correction, and would make it stricter for all others.
TESTABILITY_P_THRESHOLD = 0.005
#: With more groups, or a larger p-value, the t-test and the permutation test lead to the same conclusions.
_MAX_PERMUTED_GROUP_COUNT = 200
_MAX_PERMUTED_P_VALUE = 0.1
#: Above this, the normal tail of the Mann-Whitney statistic is within a few per cent of the exact one.
_MAX_EXACT_TAIL_P_VALUE = 0.1
#: Adjusted ranks whose norm is below this fraction of their range are numerical error of the projection.
_MIN_RELATIVE_RESIDUAL_NORM = 0.01
#: Heuristic floors that keep the variance estimate stable: of 1 minus a sample's leverage, and of a sample's
#: residual variance relative to the mean.
_MIN_LEVERAGE_COMPLEMENT = 0.05
_MIN_RELATIVE_VARIANCE = 0.1
#: Below this skewness the gamma tail is practically the normal one.
_MIN_SKEWNESS = 0.01


@dataclass(frozen=True)
class RankTestResult:
    """The tests of a view's features."""

    #: Two-sided, of shape (n_tested_outputs, n_features), and 1 for an untested feature.
    p_value: np.ndarray
    #: Partial rank correlations, of the same shape.
    effect: np.ndarray
    is_tested: np.ndarray
    #: The residualised ranks, of shape (n_units, n_features). Columns have unit norm, and missing entries are 0.
    adjusted_ranks: np.ndarray

    @property
    def z_scores(self) -> np.ndarray:
        """The normal deviates of `p_value`, with the sign of `effect`."""
        return compute_signed_z_scores(self.p_value, self.effect)

    def combine_by_max_p_value(self, other: RankTestResult, columns: np.ndarray, weights: np.ndarray) -> RankTestResult:
        """Give the features in `columns`, which `other` tested, the larger p-value, or 1 if the directions differ.

        With a weight below 1, a p-value moves only that fraction of the way, on the log scale.
        """
        p_values = self.p_value.copy()
        has_same_sign = np.sign(other.effect) == np.sign(self.effect[:, columns])
        larger = np.where(has_same_sign, np.maximum(p_values[:, columns], other.p_value), 1)
        p_values[:, columns] = p_values[:, columns] ** (1 - weights) * larger**weights
        return replace(self, p_value=p_values)


def run_rank_tests(values: np.ndarray, design: Design) -> RankTestResult:
    """Test each column of `values`, of shape (n_samples, n_features). NaN is omitted, and -inf ties as the lowest."""
    ranks = design.average_by_unit(compute_mid_ranks(values))
    unit_design = design.unit_design
    is_observed = compute_observed_mask(ranks)
    adjusted_ranks = _residualise_ranks(ranks, unit_design)
    outputs = list(design.task.get_tested_outputs().values())
    residuals = unit_design.weighted_residuals.T[outputs].astype(np.float32)
    squares = np.square(adjusted_ranks)
    powers = adjusted_ranks, squares, squares * adjusted_ranks
    effects, p_value_matrix = np.stack(
        [_run_moment_test(powers, is_observed, residual, unit_design) for residual in residuals], axis=1
    )
    rare = None if unit_design.is_paired else find_rare_features(ranks)
    # Each row of the matrix is updated in place.
    for p_values, residual, null_scores in zip(
        p_value_matrix, residuals, unit_design.null_scores.T[outputs], strict=True
    ):
        if unit_design.needs_robust_variance:
            observed_mask = np.broadcast_to(is_observed, ranks.shape)
            group_p_values = _test_group_sums(adjusted_ranks, observed_mask, residual, unit_design)
            p_values[:] = group_p_values if unit_design.is_paired else np.maximum(p_values, group_p_values)
        if rare is not None:
            _apply_exact_tests(p_values, ranks, rare, residual * unit_design.sqrt_weights[:, 0], design)
        p_values[:] = bound_p_values(p_values, ranks, null_scores, unit_design.groups, is_paired=unit_design.is_paired)
    p_value_matrix[~unit_design.is_testable[outputs]] = np.nan
    is_tested = (is_observed.sum(axis=0) >= _MIN_OBSERVED_SAMPLES) & (squares.sum(axis=0) > 0)
    is_tested &= ~np.isnan(p_value_matrix).all(axis=0)
    p_value_matrix = np.where(is_tested, np.nan_to_num(p_value_matrix, nan=1), 1)
    return RankTestResult(p_value_matrix, effects, is_tested, adjusted_ranks)


def compute_mid_ranks(values: np.ndarray) -> np.ndarray:
    """Return 2·rank − 1 within each column as float32, with mid-ranks for ties and NaN kept.

    `scipy.stats.rankdata` uses a stable sort, which is several times slower.
    """
    features = np.array(values.T, order="C")
    is_missing = np.isnan(features)
    if has_missing := is_missing.any():
        features[is_missing] = np.inf
    n_features, n_samples = features.shape
    order = features.argsort(axis=1)
    order += n_samples * np.arange(n_features)[:, None]
    order = order.ravel()
    ascending = features.ravel()[order].reshape(features.shape)
    sorted_ranks = np.tile(np.arange(1, 2 * n_samples, 2, dtype=np.float32), n_features)

    # Only the runs of ties differ from the positions, so the rest of the work is proportional to their length.
    equals_previous = np.zeros(features.size + 1, dtype=bool)
    equals_previous[:-1].reshape(features.shape)[:, 1:] = ascending[:, 1:] == ascending[:, :-1]
    run_firsts, run_lasts = np.flatnonzero(equals_previous[1:] != equals_previous[:-1]).reshape(-1, 2).T
    run_ranks = (sorted_ranks[run_firsts] + sorted_ranks[run_lasts]) / 2
    sorted_ranks[equals_previous[1:] | equals_previous[:-1]] = np.repeat(run_ranks, run_lasts - run_firsts + 1)

    ranks = np.empty(features.shape, np.float32)
    ranks.ravel()[order] = sorted_ranks
    if has_missing:
        ranks[is_missing] = np.nan
    return np.ascontiguousarray(ranks.T)


def _apply_exact_tests(
    p_values: np.ndarray, ranks: np.ndarray, rare: RareFeatures, residual: np.ndarray, design: Design
) -> None:
    """Replace asymptotic `p_values` in place where an exact test applies, and by NaN for features that are too rare."""
    tail_columns = np.flatnonzero(p_values < _MAX_EXACT_TAIL_P_VALUE)
    untestable = rare.feature_indices
    if len(rare.feature_indices):
        exact = run_exact_tests(rare, residual, p_values)
        columns = exact.feature_indices
        # The exact test ignores magnitudes and covariates, so where there are any, both tests must reject.
        is_sufficient = exact.is_binary & design.is_exchangeable
        p_values[columns] = np.where(is_sufficient, exact.p_value, np.maximum(exact.p_value, p_values[columns]))
        untestable = columns[exact.min_attainable_p_value > TESTABILITY_P_THRESHOLD]
    if design.is_exchangeable and design.task.has_class_scores and len(tail_columns):
        exact_p_values = compute_exact_p_values(ranks[:, tail_columns], residual > 0)
        p_values[tail_columns] = np.where(np.isnan(exact_p_values), p_values[tail_columns], exact_p_values)
    p_values[untestable] = np.nan


def _residualise_ranks(ranks: np.ndarray, design: Design) -> np.ndarray:
    """Return residualised columns of unit norm. A constant column, or one that the covariates determine, is 0."""
    residuals = design.residualise(ranks)
    norms = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
    ranges = np.fmax.reduce(ranks, axis=0) - np.fmin.reduce(ranks, axis=0)
    return residuals / np.where((ranges > 0) & (norms > _MIN_RELATIVE_RESIDUAL_NORM * ranges), norms, np.inf)


def _run_moment_test(
    powers: tuple[np.ndarray, ...], is_observed: np.ndarray, residual: np.ndarray, design: Design
) -> np.ndarray:
    """Return the effects and p-values, of shape (2, n_features), from the statistic's variance and skewness.

    `powers` are the adjusted ranks, their squares and their cubes. The residual's moments are regressed on the
    covariates, since they may differ, for example between sites.
    """
    ranks, squares, cubes = powers
    sqrt_weights = design.sqrt_weights[:, 0]
    weights = sqrt_weights**2
    observed = is_observed.astype(np.float32)
    response = residual * sqrt_weights

    # Central moments of the response residual, summed over each feature's observed samples.
    total_weight = np.maximum(weights @ observed, 1e-12)
    n_observed = np.maximum(observed.sum(axis=0), 1)
    mean = response @ observed / n_observed
    sum_of_squares = np.maximum(response**2 @ observed - n_observed * mean**2, 1e-12)
    sum_of_cubes = response**3 @ observed - 3 * mean * sum_of_squares - n_observed * mean**3

    def fit_moment(moments: np.ndarray) -> np.ndarray:
        """Return the fitted values of the regression of `moments / weights` on the covariates."""
        return moments / weights - design.residualise((moments / weights)[:, None])[:, 0] / sqrt_weights

    # Dividing by 1 minus the leverage removes the bias of squared residuals, as in the HC2 estimator.
    leverage_complement = np.maximum(
        1 - (design.covariate_basis**2).sum(axis=1) - weights / weights.sum(), _MIN_LEVERAGE_COMPLEMENT
    )
    second_moments = fit_moment(response**2 / leverage_complement)
    second_moments = np.maximum(second_moments, _MIN_RELATIVE_VARIANCE * second_moments.mean() + 1e-12)
    third_moments = fit_moment(response**3)

    # The fitted moments are calibrated to the sums over each feature's observed samples.
    fitted_sum_of_squares = np.maximum((second_moments * leverage_complement * weights) @ observed, 1e-12)
    variance = np.maximum(second_moments @ squares * sum_of_squares / fitted_sum_of_squares, 1e-20)
    third_moment_shift = (sum_of_cubes - (third_moments * weights) @ observed) / total_weight
    third_cumulant = (third_moments / sqrt_weights) @ cubes + third_moment_shift * ((1 / sqrt_weights) @ cubes)

    statistic = residual @ ranks
    effects = np.clip(statistic / np.sqrt(sum_of_squares * n_observed / total_weight), -1, 1)
    p_values = _compute_skew_corrected_p_value(statistic / np.sqrt(variance), third_cumulant / variance**1.5)
    return np.array([effects, p_values])


def _compute_skew_corrected_p_value(z: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """Return twice the normal tail, or twice a heavier gamma (Pearson type III) tail on the side of the skew."""
    skewness = np.maximum(skewness * np.sign(z), 0).astype(float)
    z = np.abs(z).astype(float)
    tail = ndtr(-z)
    is_skewed = (skewness > _MIN_SKEWNESS) & (z > 1)
    shape = 4 / skewness[is_skewed] ** 2
    tail[is_skewed] = np.maximum(tail[is_skewed], gammaincc(shape, shape + z[is_skewed] * np.sqrt(shape)))
    return np.minimum(2 * tail, 1)


def _test_group_sums(ranks: np.ndarray, is_observed: np.ndarray, residual: np.ndarray, design: Design) -> np.ndarray:
    """Return the larger p-value of the t-test and the permutation test of the groups' contributions.

    Ranks are discrete, so a few groups can contribute equally by chance, which makes the t statistic unbounded.
    """
    p_values = _run_cluster_robust_test(ranks, residual, design)
    if design.n_groups > _MAX_PERMUTED_GROUP_COUNT:
        return p_values
    columns = np.flatnonzero(p_values < _MAX_PERMUTED_P_VALUE)
    if design.is_paired:
        permutation_p_values = compute_within_group_p_values(
            ranks[:, columns], is_observed[:, columns], residual, design
        )
    elif design.is_outcome_within_groups:  # as for survival within centres: the moment test is the second test
        return p_values
    else:
        group_sums = design.group_indicators @ (ranks[:, columns] * residual[:, None])
        permutation_p_values = compute_sign_flip_p_values(group_sums)
    p_values[columns] = np.maximum(p_values[columns], permutation_p_values)
    return p_values


def _run_cluster_robust_test(ranks: np.ndarray, residual: np.ndarray, design: Design) -> np.ndarray:
    """Return the p-values of a one-sample t-test of the groups' contributions to the statistic.

    The degrees of freedom follow Kish's effective number of groups, which is small if a few carry the feature.
    """
    group_sums = design.group_indicators @ (ranks * residual[:, None])
    n_free_samples = len(ranks) - design.n_groups if design.is_paired else len(ranks)
    variance_shrinkage = 1 - design.covariate_basis.shape[1] / n_free_samples
    if design.n_groups < 2 or variance_shrinkage <= 0:
        return np.ones(ranks.shape[1])
    # The floor only avoids 0 / 0. Where it applies, the permutation test and its bound give the p-value.
    variance = np.maximum(group_sums.var(axis=0, ddof=1, dtype=float), 1e-24)
    standard_error = np.sqrt(variance / len(group_sums) / variance_shrinkage)
    weights = np.sqrt((design.group_indicators @ ranks**2) * (design.group_indicators @ residual**2)[:, None])
    n_effective = weights.sum(axis=0, dtype=float) ** 2 / np.maximum((weights**2).sum(axis=0, dtype=float), 1e-30)
    return compute_wald_p_values(group_sums.mean(axis=0), standard_error, np.maximum(n_effective - 1, 1))
