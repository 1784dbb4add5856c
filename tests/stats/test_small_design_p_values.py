"""P-values and intervals of small designs, against exact permutation tests."""

from itertools import permutations, product
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from polyomic.stats.design import Design
from polyomic.stats.permutation_bound import compute_log_bounds
from polyomic.stats.rank_tests import run_rank_tests
from polyomic.stats.saddlepoint import compute_sign_flip_p_values
from polyomic.stats.tasks import make_task
from tests.helpers.clinical_data import make_pairs, score_binary_predictions


def compute_rank_test_p_values(values, y, groups):
    task = make_task(y)
    design = Design.fit(task, task.encode_target(y), groups).detect_pairing()
    return run_rank_tests(values.astype(np.float32), design).p_value[0]


@settings(max_examples=30, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, np.nan]), st.integers(0, 2)), min_size=2, max_size=6))
def test_log_bound_matches_enumeration_with_ties_and_missing_values(rows):
    x, y = np.array(rows, dtype=float).T
    is_observed = ~np.isnan(x)
    sums = np.array([x[is_observed] @ np.array(order) for order in permutations(y[is_observed])])
    expected = min(1, 2 * (sums == sums.max()).mean(), 2 * (sums == sums.min()).mean())

    assert np.exp(compute_log_bounds(x[:, None], y, np.arange(len(y)))[0]) == pytest.approx(expected)


def test_sign_flip_p_values_approximate_enumeration():
    contributions = np.random.default_rng(0).normal(0.9, 1, (12, 200))
    flipped_sums = np.array(list(product([-1, 1], repeat=12))) @ contributions
    expected = (np.abs(flipped_sums) >= np.abs(contributions.sum(axis=0)) - 1e-9).mean(axis=0)

    ratios = compute_sign_flip_p_values(contributions) / expected

    assert np.median(ratios) == pytest.approx(1, abs=0.1)
    # The approximation is coarsest among the few most extreme of the 4,096 assignments.
    assert 0.45 < ratios.min() < ratios.max() < 2.5


@pytest.mark.parametrize("n_pairs", [3, 4, 7, 10])
def test_rank_test_respects_sign_flip_bound_of_informative_pairs(n_pairs):
    rng = np.random.default_rng(n_pairs)
    y, groups = make_pairs(n_pairs)
    values = rng.normal(size=(len(y), 4000)) + np.outer(y, np.arange(4000) % 4)
    values[:, ::3] = values[:, ::3].round()
    values[rng.random(values.shape) < 0.05] = np.nan
    n_informative_pairs = (np.abs(values[y] - values[~y]) > 0).sum(axis=0)

    p_values = compute_rank_test_p_values(values, y, groups)

    assert (p_values >= np.minimum(2 / 2.0**n_informative_pairs, 1) * (1 - 1e-6)).all()
    assert p_values.min() < 1.5 * 2 / 2**n_pairs


def test_rank_test_matches_mcnemar_for_binary_pairs():
    y, groups = make_pairs(20)
    values = (y ^ (groups == 0))[:, None]

    assert 1 <= compute_rank_test_p_values(values, y, groups)[0] / stats.binomtest(19, 20).pvalue < 1.5


@pytest.mark.parametrize("group_size", [3, 6])
def test_rank_test_respects_within_group_bound_for_larger_groups(group_size):
    indices = np.arange(4 * group_size)
    y = indices % group_size == 0

    p_value = compute_rank_test_p_values(y[:, None], y, indices // group_size)[0]

    assert 1 - 1e-6 <= p_value / (2 / group_size**4) < 2


@pytest.mark.parametrize("n_repeats", [1, 4])
@pytest.mark.parametrize("class_size", [3, 4])
def test_rank_test_equals_permutation_bound_for_separated_subjects(class_size, n_repeats):
    groups = np.repeat(np.arange(2 * class_size), n_repeats)

    p_value = compute_rank_test_p_values(groups[:, None], groups < class_size, groups)[0]

    assert p_value == pytest.approx(2 / comb(2 * class_size, class_size))


@pytest.mark.parametrize(
    ("groups", "folds", "expected"),
    [
        (np.arange(8), np.zeros(8), 2 / comb(8, 4)),
        (np.arange(8) // 2, np.zeros(8), 2 / 2**4),
        (np.arange(8), np.arange(8) // 2, 2 / 2**4),
    ],
    ids=["independent", "pairs", "two samples per fold"],
)
def test_metric_p_value_equals_permutation_bound_for_perfect_auc(groups, folds, expected):
    y = np.arange(8) % 2 == 1
    scored = score_binary_predictions(y, y + np.arange(8) / 100, groups, repeat=1, fold=folds)

    estimate = scored.estimate_metric()

    assert estimate.p_value == pytest.approx(expected)
    assert (estimate.low > 0.5) == (scored.p_value_against_chance < 0.05) == (expected < 0.05)
