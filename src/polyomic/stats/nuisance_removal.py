"""Adjustment of training features, so that no method can learn the outcome from the samples' levels.

Fitting the residuals of a nuisance model is not enough. It makes the mean prediction equal in all levels, and so
teaches a model to recognise a level and to cancel the true signal of its case mix. Instead, the levels' effect on the
outcome is regressed out of the features, as in the Frisch-Waugh-Lovell theorem. Differences between levels in any other
direction stay, so a model learns to ignore them.
"""

from typing import NamedTuple

import numpy as np
import scipy

from polyomic.stats.design import compute_orthonormal_basis

#: The variances, beyond that of the noise, of a mixture prior on the features' z-scores (Stephens, 2017).
_EFFECT_VARIANCES = np.array([0, 0.5, 2, 8, 32, 128, 512])
#: Enough for the posterior means to settle, although the weights of similar components converge more slowly.
_N_EM_ITERATIONS = 50
#: Bounds the cost of fitting the mixture's few weights.
_MAX_MIXTURE_FEATURES = 20_000


class FeatureAdjustment(NamedTuple):
    """A low-rank term, `scores @ loadings`, that is subtracted from the features."""

    #: Of shape (n_samples, rank), with 0 for the samples that stay as they are.
    scores: np.ndarray
    #: Of shape (rank, n_features).
    loadings: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, train_mask: np.ndarray, nuisance_scores: np.ndarray) -> FeatureAdjustment:
        """Regress the rows of `values` in `train_mask` on `nuisance_scores`, of shape (n_samples, n_outputs)."""
        basis = _build_basis(nuisance_scores, train_mask).astype(values.dtype)
        return cls(basis, basis.T @ values)

    def reassign_artefact(
        self, values: np.ndarray, train_mask: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
    ) -> FeatureAdjustment:
        """Return an adjustment that moves the technical part of this term to random samples, and removes the rest.

        A model then meets that shift as noise that is unrelated to the outcome, and learns to ignore it too. The part
        that is not technical is the levels' case mix times each feature's shrunken effect within levels. `residuals`
        are the centred one-hot classes, of shape (n_samples, n_classes).
        """
        within_basis = _build_basis(residuals, train_mask, self.scores)
        if not within_basis.size:
            return self
        within_products = within_basis.T.astype(values.dtype) @ values
        sample_weights = train_mask.astype(values.dtype)
        sums_of_squares = np.einsum("i,ij,ij->j", sample_weights, values, values)
        variances = (sums_of_squares - (self.loadings**2).sum(axis=0)) / train_mask.sum()
        z_squared = (within_products**2).sum(axis=0) / np.maximum(variances, 1e-6)
        shrunken_products = within_products * _compute_shrinkage_factors(z_squared, within_basis.shape[1])
        centred = (residuals - residuals[train_mask].mean(axis=0)) * train_mask[:, None]
        case_mix = self.scores.T @ centred @ np.linalg.pinv(within_basis.T @ centred, 1e-5)
        artefact = self.loadings - case_mix @ shrunken_products

        shuffled = np.zeros_like(self.scores)
        shuffled[train_mask] = rng.permutation(self.scores[train_mask])
        random_basis = _build_basis(shuffled, train_mask, np.hstack([self.scores, within_basis]))
        scores = np.hstack([self.scores, random_basis], dtype=values.dtype)
        return FeatureAdjustment(
            scores, np.vstack([self.loadings, -artefact[: random_basis.shape[1]]], dtype=values.dtype)
        )

    def adjust_values(self, values: np.ndarray) -> np.ndarray:
        """Return an adjusted copy of `values`, of shape (n_samples, n_features)."""
        if not self.loadings.size:
            return values.copy()
        # BLAS subtracts the product within the copy, which saves two passes. Its arrays are column-major.
        multiply_add = scipy.linalg.get_blas_funcs("gemm", (values,))
        return multiply_add(-1, self.loadings.T, self.scores.T, beta=1, c=values.T).T

    def adjust_gram(self, gram: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the Gram matrix of `adjust_values(values)`, by a low-rank update of `gram`, that of `values`."""
        products = np.matvec(values, self.loadings).T - self.scores @ (self.loadings @ self.loadings.T) / 2
        half_update = products.dot(self.scores.T)
        return gram - half_update - half_update.T


def _build_basis(columns: np.ndarray, mask: np.ndarray, excluded: np.ndarray | None = None) -> np.ndarray:
    """Return an orthonormal basis of `columns` within `mask`, orthogonal to a constant and the basis `excluded`."""
    centred = (columns - columns[mask].mean(axis=0)) * mask[:, None]
    if excluded is not None:
        centred -= excluded @ (excluded.T @ centred)
    return compute_orthonormal_basis(centred)


def _compute_shrinkage_factors(z_squared: np.ndarray, n_dimensions: int) -> np.ndarray:
    """Return each feature's posterior mean effect over its estimate, under a normal mixture that EM fits."""
    variances = 1 + _EFFECT_VARIANCES[:, None]
    log_likelihoods = -(z_squared / variances + n_dimensions * np.log(variances)) / 2
    # The floor keeps float32 from subnormal numbers, on which arithmetic is slow.
    likelihoods = np.exp(np.maximum(log_likelihoods - log_likelihoods.max(axis=0), -50))
    subsample = likelihoods[:, :: len(z_squared) // _MAX_MIXTURE_FEATURES + 1].astype(np.float32)
    weights = np.full(len(variances), 1 / len(variances), np.float32)
    for _ in range(_N_EM_ITERATIONS):
        weights = weights * (subsample @ (1 / (weights @ subsample))) / subsample.shape[1] + 1e-12
    return (weights * (1 - 1 / variances[:, 0])) @ likelihoods / (weights @ likelihoods)
