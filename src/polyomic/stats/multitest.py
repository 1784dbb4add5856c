"""Significance thresholds and multiple-testing corrections."""

import numpy as np
import pandas as pd

#: The conventional two-sided level of every test and verdict, and the complement of every interval's coverage.
SIGNIFICANCE_LEVEL = 0.05
#: The conventional false discovery rate at which features, gene sets and associations are reported.
MAX_Q_VALUE = 0.05


def compute_holm_p_values(p_values: np.ndarray) -> np.ndarray:
    """Adjust `p_values` by Holm's step-down method, which controls the family-wise error rate. NaN is no test."""
    order = np.argsort(p_values)
    n_tests = np.isfinite(p_values).sum()
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate((n_tests - np.arange(len(order))) * p_values[order])
    return np.minimum(adjusted, 1)


def compute_q_values(p_values: pd.Series) -> pd.Series:
    """Adjust `p_values` by the Benjamini-Hochberg procedure. NaN does not count as a test, and gets a q-value of 1."""
    values = p_values.to_numpy(float)
    n_tests = int((~np.isnan(values)).sum())
    descending = np.argsort(values)[:n_tests][::-1]
    q_values = np.ones(len(values))
    q_values[descending] = np.minimum.accumulate(values[descending] * n_tests / np.arange(n_tests, 0, -1))
    return pd.Series(np.minimum(q_values, 1), p_values.index)
