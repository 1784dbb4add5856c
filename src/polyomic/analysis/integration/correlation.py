"""The test of the correlation between two features' adjusted ranks.

The statistic is the sum of the products of their residuals, as in the generalised covariance measure (Shah and Peters
2020). Its variance is the larger of the model-based and the sandwich estimate. The latter allows for variances that
differ between classes, for rare values and for repeated subjects.
"""

import numpy as np
from scipy.special import ndtr

from polyomic.analysis.integration.adjusted_ranks import AdjustedRanks

#: In values.
_CHUNK_SIZE = 250_000
#: A pair with fewer residual degrees of freedom is not tested: it could not reach p = 0.025.
_MIN_DEGREES_OF_FREEDOM = 5
#: Two standardised uniform variables have a mean squared product of 1 if they are independent, and of 1.8 if equal.
_SQUARED_PRODUCT_SLOPE = 0.8


def run_correlation_tests(
    first: AdjustedRanks,
    second: AdjustedRanks,
    first_indices: np.ndarray,
    second_indices: np.ndarray,
    subject_starts: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation and the two-sided p-value of each pair, or NaN if it cannot be tested.

    The indices of the features either have one length, or have the shapes (n, 1) and (1, m) for all n × m pairs.
    `subject_starts` is the first row of each subject, or None if the rows are independent.
    """
    chunk_length = max(1, _CHUNK_SIZE // max(1, first.values.shape[1]))
    chunks = []
    for start in range(0, len(first_indices), chunk_length):
        rows = slice(start, start + chunk_length)
        y = second.values[second_indices[rows] if second_indices.ndim == 1 else second_indices]
        chunks.append(_compute_moments(first.values[first_indices[rows]], y, subject_starts))
    n_rows, product_sum, first_squares, second_squares, sandwich_variance = np.concatenate(chunks, axis=1)

    def take_minimum(first_values: np.ndarray, second_values: np.ndarray) -> np.ndarray:
        return np.minimum(first_values[first_indices], second_values[second_indices])

    degrees_of_freedom = n_rows * take_minimum(first.residual_fraction, second.residual_fraction)
    product_sum[degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = np.clip(product_sum / np.sqrt(first_squares * second_squares), -1, 1)
        # A feature that varies only outside the shared samples has small but nearly constant residuals within them.
        model_variance = np.maximum(first_squares, n_rows) * np.maximum(second_squares, n_rows) / degrees_of_freedom
        sandwich_variance /= take_minimum(first.leverage_complement, second.leverage_complement)
        sandwich_variance /= 1 + _SQUARED_PRODUCT_SLOPE * correlations**2
        # The normal tail is heavier than that of permuted ranks, whereas the t-test of a correlation is too liberal.
        return correlations, 2 * ndtr(-np.abs(product_sum) / np.sqrt(np.maximum(model_variance, sandwich_variance)))


def _compute_moments(x: np.ndarray, y: np.ndarray, subject_starts: np.ndarray | None) -> np.ndarray:
    """Return the count, Σxy, Σx², Σy² and the sum of the subjects' squared Σxy, over the rows that have both values.

    The last axis of `x` and `y` is the rows, and the others broadcast.
    """
    x_mask, y_mask = (x != 0).astype(np.float32), (y != 0).astype(np.float32)
    x_squared, y_squared = x * x, y * y
    if subject_starts is None:
        squared_scores = np.vecdot(x_squared, y_squared)
    else:
        scores = (np.add.reduceat(row * y, subject_starts, axis=-1) for row in (x[:, None] if x.ndim > 2 else [x]))
        squared_scores = np.concatenate([np.vecdot(score, score) for score in scores])
    operands = (x_mask, y_mask), (x, y), (x_squared, y_mask), (x_mask, y_squared)
    return np.array([*(np.vecdot(*pair) for pair in operands), squared_scores], dtype=float)
