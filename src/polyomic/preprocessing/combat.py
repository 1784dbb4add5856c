"""ComBat: parametric empirical Bayes batch correction (Johnson, Li and Rabinovic, 2007).

As in the paper, gamma is a batch's additive effect on a standardised feature, and delta its multiplicative effect.
"""

import numpy as np
import pandas as pd

from polyomic.predictor.nodes.transforms import BatchEffects

#: A standard deviation below this fraction of the mean is float32 rounding, so the feature is left uncorrected.
_MIN_RELATIVE_SD = 1e-6
#: The relative change of every variance at convergence. It is below the precision of the float32 data.
_TOLERANCE = 1e-8
_MAX_ITERATIONS = 1000


def fit_combat(values: np.ndarray, batches: np.ndarray) -> BatchEffects | None:
    """Fit each batch's correction to the observed values, without covariates or the outcome.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        With NaN for a missing value.
    batches : ndarray of shape (n_samples,)

    Returns
    -------
    BatchEffects or None
        None unless two batches have more than one sample each.
    """
    moments = {}
    for batch in pd.Series(batches).dropna().unique():
        batch_values = values[batches == batch]
        # The correction of a batch of one sample would store that sample's values.
        if (~np.isnan(batch_values).all(axis=1)).sum() > 1:
            moments[batch] = _compute_moments(batch_values)
    if len(moments) < 2:
        return None
    counts, batch_means, sums_of_squares = map(np.array, zip(*moments.values(), strict=True))
    total_counts = np.maximum(counts.sum(axis=0), 1)
    grand_mean = (counts * batch_means).sum(axis=0) / total_counts
    pooled_sd = np.sqrt(sums_of_squares.sum(axis=0) / total_counts)
    is_variable = pooled_sd > _MIN_RELATIVE_SD * (np.abs(grand_mean) + 1e-6)

    gamma = np.zeros(counts.shape)
    delta_squared = np.ones(counts.shape)
    for index, is_estimable in enumerate(is_variable & (counts > 0)):
        if is_estimable.sum() > 1:  # The priors are estimated across features.
            sd = pooled_sd[is_estimable]
            gamma_hat = (batch_means[index] - grand_mean)[is_estimable] / sd
            gamma[index, is_estimable], delta_squared[index, is_estimable] = _shrink_batch_parameters(
                counts[index, is_estimable], gamma_hat, sums_of_squares[index, is_estimable] / sd**2
            )
    return BatchEffects.from_combat(tuple(moments), grand_mean, pooled_sd, gamma, delta_squared)


def _compute_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each feature's number of observed values, their mean, and their sum of squared deviations."""
    counts = (~np.isnan(values)).sum(axis=0)
    means = np.nansum(values, axis=0, dtype=float) / np.maximum(counts, 1)
    return counts, means, np.nansum((values - means) ** 2, axis=0)


def _shrink_batch_parameters(
    counts: np.ndarray, gamma_hat: np.ndarray, sums_of_squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior means of gamma and delta² for one batch. All arrays have shape (n_features,).

    The priors, normal for gamma and inverse gamma for delta², are fitted across features by the method of moments.
    """
    gamma_mean = gamma_hat.mean()
    gamma_variance = gamma_hat.var(ddof=1)
    variances = sums_of_squares[counts > 1] / (counts[counts > 1] - 1)
    delta_mean, delta_variance = 1, 0
    if len(variances) > 1:
        delta_mean, delta_variance = variances.mean() or 1, variances.var(ddof=1)

    def compute_posterior_gamma(delta_squared: np.ndarray) -> np.ndarray:
        numerator = counts * gamma_variance * gamma_hat + delta_squared * gamma_mean
        return numerator / np.maximum(counts * gamma_variance + delta_squared, 1e-300)

    if not delta_variance:  # The prior of delta² is a point mass.
        delta_squared = np.full(len(counts), delta_mean)
        return compute_posterior_gamma(delta_squared), delta_squared

    prior_shape = 2 + delta_mean**2 / delta_variance
    prior_scale = delta_mean + delta_mean**3 / delta_variance
    gamma = gamma_hat
    delta_squared = np.where(counts > 1, sums_of_squares / np.maximum(counts - 1, 1), 1)
    for _ in range(_MAX_ITERATIONS):
        previous = delta_squared
        gamma = compute_posterior_gamma(previous)
        residual_sums = sums_of_squares + counts * (gamma_hat - gamma) ** 2
        delta_squared = (prior_scale + residual_sums / 2) / (counts / 2 + prior_shape - 1)
        if (np.abs(delta_squared - previous) < _TOLERANCE * delta_squared).all():
            break
    return gamma, delta_squared
