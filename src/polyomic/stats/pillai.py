"""Pillai's trace test of the association between two sets of columns."""

import numpy as np
import scipy


def compute_pillai_trace(x_basis: np.ndarray, y_basis: np.ndarray) -> float:
    """Return the sum of squared canonical correlations of two orthonormal bases, each with a row for each sample."""
    return ((x_basis.T @ y_basis) ** 2).sum()


def compute_pillai_p_value(x_basis: np.ndarray, y_basis: np.ndarray, residual_degrees_of_freedom: int) -> float:
    """Return the p-value of the chi-squared approximation to Pillai's trace, or 1 if a basis has no columns.

    `residual_degrees_of_freedom` is the number of rows minus the number of intercepts that were projected out.
    """
    degrees_of_freedom = x_basis.shape[1] * y_basis.shape[1]
    if not degrees_of_freedom:
        return 1.0
    statistic = residual_degrees_of_freedom * compute_pillai_trace(x_basis, y_basis)
    return float(scipy.special.chdtrc(degrees_of_freedom, statistic))
