"""Empirical Bayes moderation of the features' residual variances (Smyth 2004), with a trend on their means."""

import numpy as np
from scipy.special import digamma, zeta

from polyomic.stats.smoothing import fit_lowess

#: Heuristics: fewer features give no usable estimate of the prior, and of a trend in it.
_MIN_PRIOR_FEATURES = 10
MIN_TREND_FEATURES = 50
#: About the trace of the LOWESS smoother.
_TREND_DEGREES_OF_FREEDOM = 4
#: A weaker prior means variances that span orders of magnitude, as those of features in different units do.
_MIN_PRIOR_DEGREES_OF_FREEDOM = 1
_PRIOR_GRID_SIZE = 500


def moderate_variances(
    variances: np.ndarray, degrees_of_freedom: np.ndarray, means: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior variances and their degrees of freedom, given arrays of shape (n_features,).

    The prior is a scaled inverse chi-squared distribution, fitted to the moments of the log variances. With `means`,
    its scale is a smooth function of them. Where there is no prior, a variance of 0 becomes NaN.
    """
    is_informative = (degrees_of_freedom > 0) & (variances > 0)
    unmoderated = np.where(is_informative, variances, np.nan), degrees_of_freedom
    n_features = int(is_informative.sum())
    if n_features < _MIN_PRIOR_FEATURES:
        return unmoderated

    half_degrees, indices = np.unique(degrees_of_freedom[is_informative] / 2, return_inverse=True)
    log_variances = np.log(variances[is_informative]) - (digamma(half_degrees) - np.log(half_degrees))[indices]
    if means is None or n_features < MIN_TREND_FEATURES:
        trend, n_parameters = np.full(len(variances), log_variances.mean()), 1
    else:
        trend = np.interp(means, *fit_lowess(means[is_informative], log_variances))
        n_parameters = _TREND_DEGREES_OF_FREEDOM
    total_variance = ((log_variances - trend[is_informative]) ** 2).sum() / (n_features - n_parameters)
    # The Hurwitz zeta function at 2 is the trigamma function, the variance of the log of a gamma variable.
    excess_variance = total_variance - zeta(2, half_degrees)[indices].mean()
    grid = np.geomspace(n_features, _MIN_PRIOR_DEGREES_OF_FREEDOM, _PRIOR_GRID_SIZE)
    prior_degrees = np.interp(excess_variance, zeta(2, grid / 2), grid, right=0)
    if not prior_degrees:
        return unmoderated

    prior_variances = np.exp(trend + digamma(prior_degrees / 2) - np.log(prior_degrees / 2))
    total_degrees = prior_degrees + degrees_of_freedom
    return (prior_degrees * prior_variances + degrees_of_freedom * variances) / total_degrees, total_degrees
