"""The rank tests of a view's features for each contrast, guarded against depth and compositional effects."""

from functools import lru_cache

import numpy as np

from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.stats.contrasts import list_pairwise_contrasts, select_contrast_rows
from polyomic.stats.design import Design
from polyomic.stats.rank_tests import RankTestResult, run_rank_tests

#: As in complementary pairs stability selection (Shah and Samworth 2013).
_N_COMPLEMENTARY_PAIRS = 50
#: The normal deviate of a one-sided p-value of 0.1, at which a half-sample selects a feature. At 0.05, stability would
#: need p < 0.01 in all samples, and discard a tenth of the discoveries that replicate where the signal is broad.
_HALF_SAMPLE_Z_THRESHOLD = 1.282


def run_primary_rank_tests(tester: ViewTester, columns: np.ndarray) -> np.ndarray:
    """Return the p-values, effects and half-sample frequencies of the features `columns`.

    The shape is (3, n_primary_contrasts, n_features). An untested feature has a p-value of NaN. The frequency is that
    of the feature's most significant contrast, and NaN in a small study.
    """
    design = tester.adjusted_design
    result = _run_guarded_tests(tester, columns, slice(None), design, tester.depth_adjusted_design)
    frequencies = np.full(result.p_value.shape, np.nan)
    if not tester.has_small_groups:
        best_outputs = select_best_contrasts(result.p_value, result.effect)
        z_scores = result.z_scores[best_outputs, np.arange(len(columns))]
        target_columns = np.array(list(design.task.get_tested_outputs().values()))[best_outputs]
        frequencies[:] = _compute_stability_frequency(
            result.adjusted_ranks, z_scores, target_columns, design.unit_design
        )
    return np.array([np.where(result.is_tested, result.p_value, np.nan), result.effect, frequencies])


def run_pairwise_rank_tests(tester: ViewTester, columns: np.ndarray) -> np.ndarray:
    """Return the p-values and effects of the features `columns`, of shape (2, n_pairwise_contrasts, n_features)."""
    contrasts = list_pairwise_contrasts(tester.adjusted_design.task)
    statistics = np.full((2, len(contrasts), len(columns)), np.nan)
    for index, contrast in enumerate(contrasts):
        design = tester.get_contrast_design(tester.adjusted_design, contrast)
        depth_design = tester.get_contrast_design(tester.depth_adjusted_design, contrast)
        if design is not None and depth_design is not None:
            rows = select_contrast_rows(tester.adjusted_design, contrast)
            result = _run_guarded_tests(tester, columns, rows, design, depth_design)
            statistics[:, index] = np.where(result.is_tested, result.p_value[0], np.nan), result.effect[0]
    return statistics


def select_best_contrasts(p_values: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Return the row of each feature's smallest p-value, given contrasts × features. A larger effect breaks ties."""
    if len(p_values) == 1:
        return np.zeros(p_values.shape[1], dtype=int)
    return np.lexsort((-np.abs(effects), p_values), axis=0)[0]


def _run_guarded_tests(
    tester: ViewTester, columns: np.ndarray, rows: np.ndarray | slice, design: Design, depth_design: Design
) -> RankTestResult:
    """Test the samples `rows`, and test the features that a scale bias can affect again without it.

    Normalisation removes depth from a feature that is always detected, so the second test counts by the feature's
    `low_abundance_weights`. In a composition with excluded parts, it counts in full.
    """
    view = tester.normalised_view
    values = view.values.take(columns, axis=1)
    result = run_rank_tests(values[rows], design)
    weights = tester.low_abundance_weights[columns]
    second_tests = []
    if depth_design is not design:
        second_tests.append((tester.correct_scale_bias if tester.has_scale_bias else np.asarray, depth_design, weights))
    if tester.has_scale_bias:
        relative_weights = np.maximum(weights, np.any(view.log_reference_fraction))
        if depth_design is design or (relative_weights > weights).any():
            second_tests.append((tester.correct_scale_bias, design, relative_weights))
    for transform, second_design, second_weights in second_tests:
        if len(affected := np.flatnonzero(second_weights)):
            second_result = run_rank_tests(transform(values.take(affected, axis=1))[rows], second_design)
            result = result.combine_by_max_p_value(second_result, affected, second_weights[affected])
    return result


def _compute_stability_frequency(
    ranks: np.ndarray, z_scores: np.ndarray, target_columns: np.ndarray, unit_design: Design
) -> np.ndarray:
    """Return the fraction of half-samples, drawn by group, in which each feature is significant in its direction.

    A half-sample's z is the full z times its fraction of the test statistic and √2, so no test is repeated.
    """
    group_masks = _draw_half_samples(unit_design.n_groups)
    residuals = unit_design.weighted_residuals.astype(np.float32)
    sums = np.empty((len(group_masks), ranks.shape[1]), np.float32)
    for output in np.unique(target_columns):
        is_best = target_columns == output
        products = ranks.compress(is_best, axis=1) * residuals[:, [output]]
        sums[:, is_best] = group_masks @ (unit_design.group_indicators @ products)
    fractions = sums[:-1] / np.where(sums[-1] == 0, np.inf, sums[-1])
    half_z_scores = np.vstack([fractions, 1 - fractions]) * np.sqrt(2) * np.abs(z_scores)
    return (half_z_scores >= _HALF_SAMPLE_Z_THRESHOLD).mean(axis=0)


@lru_cache(maxsize=1)
def _draw_half_samples(n_groups: int) -> np.ndarray:
    """Return 0/1 rows that each select a random half of the groups, and a last row that selects all."""
    # The seed is fixed, so that the study's seed does not change the markers.
    halves = np.random.default_rng(0).permuted(np.tile(np.arange(n_groups) % 2, (_N_COMPLEMENTARY_PAIRS, 1)), axis=1)
    return np.vstack([halves, np.ones(n_groups)], dtype=np.float32)
