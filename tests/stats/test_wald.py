"""Wald intervals and p-values, against SciPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from polyomic.stats.wald import compute_confidence_bounds, compute_wald_p_values


def test_wald_bounds_and_p_values_match_t_test_for_unequal_sample_sizes():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.3, size=size) for size in (30, 5, 30)]
    means = np.array([sample.mean() for sample in samples])
    standard_errors = np.array([stats.sem(sample) for sample in samples])
    degrees_of_freedom = np.array([len(sample) - 1 for sample in samples])
    expected = [stats.ttest_1samp(sample, 0) for sample in samples]

    bounds = compute_confidence_bounds(means, standard_errors, degrees_of_freedom)
    p_values = compute_wald_p_values(means, standard_errors, degrees_of_freedom)

    assert_allclose(bounds[1:].T, [test.confidence_interval() for test in expected])
    assert_allclose(p_values, [test.pvalue for test in expected])
