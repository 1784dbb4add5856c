"""Median-of-ratios size factors that a broad signal in one direction does not bias."""

from collections.abc import Callable

import numpy as np

from polyomic.arrays import compute_row_medians


def estimate_unbiased_size_factors(
    log_ratios: np.ndarray, compute_slopes: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return each sample's median of `log_ratios` over the half of the features whose slopes are nearest to the mode.

    `log_ratios` is samples × features: centred logs, which may be NaN. `compute_slopes` maps such an array to its
    columns' slopes on the outcome, of shape (n_outputs, n_features).
    """
    slopes = compute_slopes(log_ratios - compute_row_medians(log_ratios)[:, None])
    distances = np.abs(slopes - _estimate_row_modes(slopes)[:, None]).max(axis=0)
    references = np.argsort(distances, kind="stable")[: log_ratios.shape[1] // 2 + 1]
    return compute_row_medians(log_ratios[:, references])


def _estimate_row_modes(values: np.ndarray) -> np.ndarray:
    """Return the median of each row's shortest half (shorth), a robust estimate of its mode."""
    sorted_values = np.sort(values, axis=1)
    half_size = values.shape[1] // 2
    widths = sorted_values[:, half_size:] - sorted_values[:, : values.shape[1] - half_size]
    return sorted_values[np.arange(len(values)), widths.argmin(axis=1) + half_size // 2]
