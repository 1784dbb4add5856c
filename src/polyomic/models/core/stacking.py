"""Stacked regression (Breiman, 1996): non-negative weights for learners, from their out-of-fold scores."""

import numpy as np
from scipy.optimize import nnls

from polyomic.models.core.training_set import TrainingSet

# The first two constants were chosen on the suite's tuning tasks. Halving or doubling either loses 0.001 at most.

#: A learner's prior weight is proportional to the exponential of this multiple of its z-score.
_PRIOR_SHARPNESS = 0.75
#: The ridge penalty towards the prior weights is this divided by their stack's z², so a strong signal overrides them.
_PRIOR_PENALTY = 100
#: Blocks of groups that are left out in turn. More only cost time.
_N_CROSS_FITTING_BLOCKS = 10
#: Divided equally among the learners, so that a sample is ranked even if it has only views that the fit gives 0.
_TOTAL_WEIGHT_FLOOR = 1e-3
#: Keeps the penalty finite and positive.
_MIN_CORRELATION = 1e-3
#: Relative to the response's. Scores with a smaller standard deviation are rounding error, and are not fitted.
_MIN_RELATIVE_SD = 1e-5


def fit_stacking_weights(data: TrainingSet, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit the working response by non-negative least squares, shrunk towards exponential weights.

    A few hundred samples can tell which learners work, but not how correlated ones complement each other.

    Parameters
    ----------
    data : TrainingSet
    scores : ndarray of shape (n_learners, n_samples, n_outputs)
        The learners' out-of-fold scores.

    Returns
    -------
    weights : ndarray of shape (n_learners,)
        All positive.
    cross_fitted_scores : ndarray of shape (n_samples, n_outputs)
        Each sample's stacked score, under weights that were fitted without its block of groups.
    """
    sample_weights = data.working_residuals.weights
    columns = np.concatenate([scores, data.working_residuals.response[None]])
    coverage = scores.any(axis=2)[:, data.validation_mask].mean(axis=1)
    n_samples = int(data.validation_mask.sum())
    group_ranks = np.random.default_rng(data.seed).permutation(data.groups.max() + 1)
    block_codes = group_ranks[data.groups] % _N_CROSS_FITTING_BLOCKS
    cross_fitted_scores = np.zeros_like(columns[0])
    for block_code in np.unique(block_codes):
        in_block = block_codes == block_code
        weights = _solve_weights(_compute_scatter(columns, sample_weights * ~in_block), coverage, n_samples)
        cross_fitted_scores[in_block] = np.einsum("l,lnk->nk", weights, scores[:, in_block])
    return _solve_weights(_compute_scatter(columns, sample_weights), coverage, n_samples), cross_fitted_scores


def _compute_scatter(columns: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Return the weighted scatter matrix of `columns`, of shape (n_columns, n_samples, n_outputs)."""
    means = sample_weights @ columns / max(sample_weights.sum(), 1e-30)
    weighted = ((columns - means[:, None]) * np.sqrt(sample_weights)[:, None]).reshape(len(columns), -1)
    return weighted @ weighted.T


def _solve_weights(scatter: np.ndarray, coverage: np.ndarray, n_samples: int) -> np.ndarray:
    """Return the learners' weights. The response is the last column of `scatter`.

    `coverage` is the fraction of the samples that each learner scores.
    """
    norms = np.sqrt(scatter.diagonal())
    weights = np.full(len(coverage), _TOTAL_WEIGHT_FLOOR / len(coverage))
    learners = np.flatnonzero((norms[:-1] > _MIN_RELATIVE_SD * norms[-1]) & (norms[-1] > 0))
    if not len(learners):
        return weights
    correlations = scatter[learners] / norms[learners, None]
    response_correlations = correlations[:, -1] / norms[-1]
    learner_correlations = correlations[:, learners] / norms[learners]

    z_scores = np.maximum(response_correlations, 0) * n_samples**0.5
    # Standardising inflates the scores of a view that few samples have, which the coverage undoes.
    prior = np.exp(_PRIOR_SHARPNESS * (z_scores - z_scores.max())) * np.sqrt(coverage[learners])
    prior /= np.sqrt(max(prior @ learner_correlations @ prior, 1e-12))
    prior_correlation = np.clip(prior @ response_correlations, _MIN_CORRELATION, 1 - _MIN_CORRELATION)
    penalty = _PRIOR_PENALTY * (1 - prior_correlation**2) / (n_samples * prior_correlation**2)

    factor = np.linalg.cholesky(learner_correlations + penalty * np.eye(len(learners)))
    target = np.linalg.solve(factor, response_correlations + penalty * prior_correlation * prior)
    weights[learners] += nnls(factor.T, target)[0] * norms[-1] / norms[learners]
    return weights
