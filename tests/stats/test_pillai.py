"""Pillai's trace test, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from polyomic.stats.design import compute_orthonormal_basis
from polyomic.stats.pillai import compute_pillai_p_value


def compute_centred_basis(columns):
    return compute_orthonormal_basis(columns - columns.mean(axis=0))


def test_pillai_p_value_equals_kruskal_wallis_for_ranks_and_indicators():
    levels = np.arange(45) % 3
    values = np.random.default_rng(0).normal(size=45) + levels / 2
    rank_basis = compute_centred_basis(stats.rankdata(values)[:, None])
    level_basis = compute_centred_basis(np.eye(3)[levels])
    expected = stats.kruskal(*(values[levels == level] for level in range(3))).pvalue

    assert compute_pillai_p_value(rank_basis, level_basis, 44) == pytest.approx(expected)


def test_pillai_p_value_is_one_for_constant_column():
    constant_basis = compute_centred_basis(np.ones((10, 1)))

    assert compute_pillai_p_value(constant_basis, compute_centred_basis(np.arange(10.0)[:, None]), 9) == 1
