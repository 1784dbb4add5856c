"""Wald tests and confidence intervals, with Student's t as the reference distribution."""

import numpy as np
import scipy

from polyomic.stats.multitest import SIGNIFICANCE_LEVEL

#: Log ratios are clipped to this before they are exponentiated, to prevent overflow.
MAX_ABS_LOG_RATIO = 99


def compute_critical_value(degrees_of_freedom: float) -> float:
    """Return the two-sided critical value of Student's t at `SIGNIFICANCE_LEVEL`."""
    return scipy.special.stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)


def compute_confidence_bounds(
    estimates: np.ndarray, standard_errors: np.ndarray, degrees_of_freedom: np.ndarray | float
) -> np.ndarray:
    """Return the estimates and the lower and upper limits of their t intervals, of shape (3, n_estimates)."""
    # The quantile function is slow, and most features have the same degrees of freedom.
    distinct_degrees, indices = np.unique(degrees_of_freedom, return_inverse=True)
    margins = scipy.special.stdtrit(distinct_degrees, 1 - SIGNIFICANCE_LEVEL / 2)[indices] * standard_errors
    return np.array([estimates, estimates - margins, estimates + margins])


def compute_wald_p_values(
    estimates: np.ndarray | float, standard_errors: np.ndarray | float, degrees_of_freedom: np.ndarray | float
) -> np.ndarray:
    """Return the two-sided p-values of the null hypotheses that the estimated quantities are 0."""
    return 2 * scipy.special.stdtr(degrees_of_freedom, -np.abs(estimates) / standard_errors)


def compute_signed_z_scores(p_values: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Return the normal deviates of two-sided `p_values`, with the signs of `effects`."""
    return -scipy.special.ndtri(np.maximum(p_values, 1e-300) / 2) * np.sign(effects)


def exponentiate_log_ratios(log_ratios: np.ndarray) -> np.ndarray:
    """Return the ratios of natural `log_ratios`, which are first clipped to `MAX_ABS_LOG_RATIO`."""
    return np.exp(log_ratios.clip(-MAX_ABS_LOG_RATIO, MAX_ABS_LOG_RATIO))
