"""Exact Mann-Whitney tails, mid-ranks and conditional odds ratios, against enumeration and SciPy."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from polyomic.stats.conditional_logistic import estimate_conditional_log_odds_ratios
from polyomic.stats.design import Design
from polyomic.stats.mann_whitney import compute_exact_p_values
from polyomic.stats.rank_tests import compute_mid_ranks, run_rank_tests
from polyomic.stats.tasks import make_task


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([-np.inf, 0, 1, 2.5, np.nan])] * 3), min_size=1, max_size=8))
def test_mid_ranks_match_scipy_with_ties_and_missing_values(rows):
    values = np.array(rows, np.float32)

    expected = stats.rankdata(np.where(np.isnan(values), 9, values), axis=0)

    assert_array_equal(compute_mid_ranks(values), np.where(np.isnan(values), np.nan, 2 * expected - 1))


def test_rank_test_matches_exact_mann_whitney_in_tail():
    y = np.arange(22) < 10
    values = np.random.default_rng(0).normal(size=(22, 30)) + np.outer(y, np.linspace(-5, 5, 30))
    task = make_task(y)

    p_values = run_rank_tests(values, Design.fit(task, task.encode_target(y), np.arange(22))).p_value[0]

    expected = stats.mannwhitneyu(values[y], values[~y], method="exact").pvalue
    assert expected.min() == pytest.approx(2 / special.comb(22, 10))
    assert_allclose(p_values[expected < 0.05], expected[expected < 0.05])


@pytest.mark.parametrize("n_undetected", [0, 3, 7])
def test_exact_p_values_match_enumeration_with_undetected_and_missing_values(n_undetected):
    values = np.r_[np.full(n_undetected, -np.inf), np.arange(11 - n_undetected), np.nan]
    ranks = compute_mid_ranks(np.random.default_rng(0).permuted(np.tile(values[:, None], 8), axis=0))
    is_case = np.arange(12) < 5

    p_values = compute_exact_p_values(ranks, is_case)

    for column, p_value in zip(ranks.T, p_values, strict=True):
        case_ranks = column[is_case & ~np.isnan(column)]
        sums = np.sum(list(combinations(column[~np.isnan(column)], len(case_ranks))), axis=1)
        tail = min((sums <= case_ranks.sum()).mean(), (sums >= case_ranks.sum()).mean())
        assert p_value == pytest.approx(min(1, 2 * tail))


def test_conditional_odds_ratio_maximises_conditional_likelihood_with_covariate():
    rng = np.random.default_rng(0)
    sets, is_case = np.arange(300) // 3, np.arange(300) % 3 == 0
    age = rng.normal(size=300) + is_case
    exposure = (rng.logistic(size=300) < age + is_case + rng.normal(size=100)[sets] - 1).astype(float)

    log_ratios, standard_errors = estimate_conditional_log_odds_ratios(exposure[:, None], is_case, sets, age[:, None])

    def compute_loss(coefficients):
        scores = (np.column_stack([exposure, age]) @ coefficients).reshape(100, 3)
        return -special.log_softmax(scores, axis=1)[:, 0].sum()

    expected = optimize.minimize(compute_loss, [0, 0])
    assert log_ratios[0] == pytest.approx(expected.x[0], abs=0.02)
    assert standard_errors[0] == pytest.approx(expected.hess_inv[0, 0] ** 0.5, rel=0.1)
