"""Exact permutation tests of features with few carriers, such as mutations. For two classes, Fisher's exact test."""

from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.stats.multitest import SIGNIFICANCE_LEVEL

#: The cost of enumeration is quadratic in the number of carriers, and with more the asymptotic test is used alone.
_MAX_CARRIERS = 50
#: Residuals are rounded to the integers from 0 to this, which trades resolution against the cost of enumeration.
_MAX_QUANTISED_RESIDUAL = 63
#: Each pattern of missing values needs a separate enumeration, so this bounds the cost.
_N_COMMON_MISSINGNESS_PATTERNS = 20


class RareFeatures(NamedTuple):
    """Arrays whose last axis is the features with few carriers."""

    feature_indices: np.ndarray
    #: Samples × features.
    is_carrier: np.ndarray
    is_observed: np.ndarray
    #: Whether the feature has only two distinct values.
    is_binary: np.ndarray


class ExactTestResult(NamedTuple):
    """Arrays with an entry for each feature that was tested."""

    feature_indices: np.ndarray
    p_value: np.ndarray
    #: The smallest p-value that the feature's number of carriers could give.
    min_attainable_p_value: np.ndarray
    #: Whether the feature has only two distinct values.
    is_binary: np.ndarray


def find_rare_features(values: np.ndarray) -> RareFeatures:
    """Return the columns of `values` (samples × features, with NaN for missing values) that have few carriers.

    A feature's carriers are the samples above its minimum or below its maximum, whichever are fewer.
    """
    is_above_min = values > np.fmin.reduce(values, axis=0)
    is_below_max = values < np.fmax.reduce(values, axis=0)
    n_above, n_below = is_above_min.sum(axis=0, dtype=np.int32), is_below_max.sum(axis=0, dtype=np.int32)
    n_carriers = np.minimum(n_above, n_below)
    candidates = np.flatnonzero((n_carriers > 0) & (n_carriers <= _MAX_CARRIERS))
    is_observed = ~np.isnan(values[:, candidates])
    is_rare = n_carriers[candidates] <= is_observed.sum(axis=0) / 2
    indices = candidates[is_rare]
    is_above_min, is_below_max = is_above_min[:, indices], is_below_max[:, indices]
    is_carrier = np.where((n_above <= n_below)[indices], is_above_min, is_below_max)
    return RareFeatures(indices, is_carrier, is_observed[:, is_rare], ~(is_above_min & is_below_max).any(axis=0))


def run_exact_tests(rare: RareFeatures, residual: np.ndarray, asymptotic_p_values: np.ndarray) -> ExactTestResult:
    """Test the sum of `residual` over each rare feature's carriers, against random draws from its observed samples.

    Parameters
    ----------
    rare : RareFeatures
    residual : ndarray of shape (n_samples,)
    asymptotic_p_values : ndarray of shape (n_features,)
        A feature with an uncommon pattern of missing values is tested only if this p-value is significant.
    """
    is_observed, is_carrier = rare.is_observed, rare.is_carrier
    patterns = pd.Series([mask.tobytes() for mask in np.packbits(is_observed.T, axis=1)], dtype=object)
    is_common = patterns.isin(patterns.value_counts().index[:_N_COMMON_MISSINGNESS_PATTERNS])
    patterns = patterns[is_common | (asymptotic_p_values[rare.feature_indices] < SIGNIFICANCE_LEVEL)]
    tested_features = patterns.index.to_numpy(int)

    p_values, min_p_values = np.ones((2, len(patterns)))
    for indices in patterns.groupby(patterns).indices.values():
        features = tested_features[indices]
        rows = is_observed[:, features[0]]
        p_values[indices], min_p_values[indices] = _compute_exact_p_values(
            is_carrier[np.ix_(rows, features)], residual[rows]
        )
    return ExactTestResult(
        rare.feature_indices[tested_features], p_values, min_p_values, rare.is_binary[tested_features]
    )


def _compute_exact_p_values(is_carrier: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's two-sided p-value (the doubled smaller tail), and the smallest one attainable."""
    scaled = (residual - residual.min()) / max(np.ptp(residual), 1e-12)
    levels = np.round(scaled * _MAX_QUANTISED_RESIDUAL).astype(int)
    levels //= max(np.gcd.reduce(levels), 1)
    n_carriers = is_carrier.sum(axis=0)
    sums = (levels.astype(np.float32) @ is_carrier.astype(np.float32)).astype(int)
    n_subsets = _count_subsets(levels, n_carriers.max())
    lower_tails = n_subsets.cumsum(axis=1)
    upper_tails = n_subsets[:, ::-1].cumsum(axis=1)[:, ::-1]
    p_values = np.minimum(2 * (np.minimum(lower_tails, upper_tails) / n_subsets.sum(axis=1, keepdims=True)), 1)
    return p_values[n_carriers, sums], p_values.min(axis=1, where=n_subsets > 0, initial=1)[n_carriers]


def _count_subsets(levels: np.ndarray, max_size: int) -> np.ndarray:
    """Return the table whose entry [k, s] is the number of subsets of k of `levels` that sum to s, up to `max_size`.

    Adding j of the m samples of one level raises k by j and s by j·level, which leaves s - k·level unchanged. So with
    row k shifted by k·level, dynamic programming takes one product with the matrix of C(m, j) for each distinct level.
    """
    n_rows, n_columns = max_size + 1, max_size * levels.max() + 1
    # The shifted rows reach into the padding, or into sums that the previous row cannot attain. Both are 0.
    padded = np.zeros((n_rows + 2) * n_columns)
    n_subsets = padded[n_columns : (n_rows + 1) * n_columns].reshape(n_rows, n_columns)
    n_subsets[0, 0] = 1
    n_added = np.subtract.outer(np.arange(n_rows), np.arange(n_rows))
    for level, n_samples in zip(*np.unique(levels, return_counts=True), strict=True):
        max_sum = max_size * level
        shifted = padded[n_columns - max_sum :][: n_rows * (n_columns + level)].reshape(n_rows, -1)[:, : max_sum + 1]
        binomials = np.array([comb(n_samples, size) for size in range(n_rows)], dtype=float)
        shifted[:] = np.tril(binomials[n_added]) @ shifted
    return n_subsets
