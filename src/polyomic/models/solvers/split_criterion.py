"""The weighted least-squares split criterion that boosted trees and extra trees share.

An array of `moments` has one row of sample weights, followed by one row of weighted responses for each output.
"""

import numpy as np

#: Thresholds are multiples of its reciprocal, in standard deviations.
THRESHOLD_STEPS_PER_UNIT = 100


def drop_redundant_moments(moments: np.ndarray) -> np.ndarray:
    """Drop the second response of a binary outcome, which is the negative of the first."""
    return moments[:2] if len(moments) == 3 else moments


def compute_split_gains(right_sums: np.ndarray, totals: np.ndarray, l2_penalty: float) -> np.ndarray:
    """Return the sum of squares that the two leaves of each split explain, of shape (..., n_splits).

    `right_sums`, of shape (1 + n_outputs, ..., n_splits), sums the moments above each threshold. `totals` sums them
    over both sides.
    """
    left_sums = totals - right_sums
    gains = np.square(right_sums[1:]) / (right_sums[0] + l2_penalty)
    gains += np.square(left_sums[1:]) / (left_sums[0] + l2_penalty)
    return gains[0] if len(gains) == 1 else gains.sum(axis=0)


def round_up_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Round up to the next multiple of 0.01, so that no threshold discloses a sample's value or ties with it."""
    return (np.ceil(THRESHOLD_STEPS_PER_UNIT * thresholds + 0.01) / THRESHOLD_STEPS_PER_UNIT).astype(np.float32)
