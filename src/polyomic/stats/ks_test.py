"""Vectorised two-sample Kolmogorov-Smirnov tests, whose decisions equal those of `scipy.stats.ks_2samp`.

For sample sizes m and n, the statistic D is stored as the integer `scaled_statistic` = D·m·n.
"""

import warnings
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy


@dataclass(frozen=True)
class SortedFeatures:
    """The sort order of each feature, along which any KS statistic is a cumulative sum.

    Each array has shape (n_samples, n_features), with a row for each rank.
    """

    order: np.ndarray
    observed_mask: np.ndarray
    #: The last of each run of tied values. The two distribution functions are compared only at these ranks.
    tie_end_mask: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> SortedFeatures:
        """Sort the columns of `values`, with NaN last."""
        features = np.ascontiguousarray(values.T)
        is_missing = np.isnan(features)
        if is_missing.any():  # infinity sorts last too, and far faster than NaN
            features = np.where(is_missing, np.inf, features)
        ascending = np.sort(features, axis=1)
        is_tie_end = np.ones(features.shape, dtype=bool)
        np.not_equal(ascending[:, :-1], ascending[:, 1:], out=is_tie_end[:, :-1])
        is_observed = np.arange(len(values))[:, None] < len(values) - is_missing.sum(axis=1)
        return cls(np.ascontiguousarray(features.argsort(axis=1).T), is_observed, np.ascontiguousarray(is_tie_end.T))

    def compute_ks_statistic(self, first_mask: np.ndarray, second_mask: np.ndarray) -> np.ndarray:
        """Compare two sets of samples. Return the rows m, n and D·m·n, as an array of shape (3, n_features)."""
        # Packing both masks into one byte needs only one gather.
        membership = (first_mask + 2 * second_mask).astype(np.uint8).take(self.order) * self.observed_mask
        in_first = membership & 1
        in_second = membership >> 1
        m = in_first.sum(axis=0, dtype=np.int32)
        n = in_second.sum(axis=0, dtype=np.int32)
        difference = in_first * n - in_second * m
        for rank in range(1, len(difference)):  # several times faster than cumsum along axis 0
            difference[rank] += difference[rank - 1]
        return np.stack([m, n, (np.abs(difference) * self.tie_end_mask).max(axis=0, initial=0)])


def compare_ks_p_values(statistic: np.ndarray, alpha: float) -> np.ndarray:
    """Return the sign of p − `alpha` for each column of `compute_ks_statistic`'s result, or 0 if m or n is 0.

    For given sample sizes p decreases with the statistic, so bisection needs only a few exact p-values.
    """
    m, n, scaled_statistics = statistic
    size_keys = m.astype(np.int64) << 32 | n
    signs = np.zeros(len(scaled_statistics), dtype=int)
    for key in np.unique(size_keys[(m > 0) & (n > 0)]).tolist():
        has_sizes = size_keys == key
        distinct, inverse = np.unique(scaled_statistics[has_sizes], return_inverse=True)
        signs[has_sizes] = _bisect_p_value_signs(key >> 32, key & 0xFFFFFFFF, distinct.tolist(), alpha)[inverse]
    return signs


def _bisect_p_value_signs(m: int, n: int, scaled_statistics: list[int], alpha: float) -> np.ndarray:
    """Return the sign of p − `alpha` for each of the ascending `scaled_statistics`."""
    first_not_above = bisect_left(scaled_statistics, True, key=lambda value: compute_ks_p_value(m, n, value) <= alpha)
    first_below = bisect_left(scaled_statistics, True, key=lambda value: compute_ks_p_value(m, n, value) < alpha)
    indices = np.arange(len(scaled_statistics))
    return (indices < first_not_above).astype(int) - (indices >= first_below)


@lru_cache(maxsize=2**17)
def compute_ks_p_value(m: int, n: int, scaled_statistic: int) -> float:
    """Return SciPy's p-value, by constructing two binary samples that have this statistic."""
    # With i zeros among m and j zeros among n, the scaled statistic is i·n − j·m.
    remainders = np.arange(m + 1) * n - scaled_statistic
    n_first_zeros = np.flatnonzero((remainders >= 0) & (remainders % m == 0))[0]
    n_second_zeros = remainders[n_first_zeros] // m
    with warnings.catch_warnings(action="ignore"):  # SciPy warns when it falls back on its asymptotic formula
        return float(scipy.stats.ks_2samp(np.arange(m) >= n_first_zeros, np.arange(n) >= n_second_zeros).pvalue)
