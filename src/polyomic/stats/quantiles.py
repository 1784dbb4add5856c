"""Quantiles for split conformal prediction."""

import numpy as np


def compute_conformal_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return the weighted quantile at `level`, given that a new value is below the k-th of n with chance k/(n + 1).

    `values` and `weights` have shape (n_samples,). Samples of zero weight are ignored.
    """
    values = values[weights > 0]
    order = np.argsort(values)
    sorted_weights = weights[weights > 0][order]
    levels = sorted_weights.cumsum() / (sorted_weights.sum() + sorted_weights.mean())
    return float(np.interp(level, levels, values[order]))
