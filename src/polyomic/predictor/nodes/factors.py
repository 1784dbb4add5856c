"""The node that infers the factor scores of a Bayesian factor analysis."""

import numpy as np

from polyomic.predictor.node import Node, NodeOutputs, node_dataclass


@node_dataclass
class FactorPosterior(Node):
    """The posterior mean of standard normal factors, given that each source is `factors @ loadings.T + noise`.

    Preprocessing sets missing values and absent views to exactly 0, so an input of 0 counts as unobserved.
    """

    #: For each source, an array of shape (n_features, n_factors).
    loadings: tuple[np.ndarray, ...]
    #: Shape (n_sources, n_factors, n_factors). The posterior covariance of one feature's loadings.
    loading_covariance: np.ndarray
    #: Shape (n_sources,). The residual variance, inflated for the correlation between the features' residuals.
    noise_variance: np.ndarray

    @property
    def n_columns(self) -> int:
        return self.loadings[0].shape[1]

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        return self.compute_posterior(tables)[0]

    def compute_posterior(self, tables: NodeOutputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior means and variances, each of shape (n_samples, n_factors).

        A variance of 1 is that of the prior: the sample has no information on the factor.
        """
        information = sum(
            values @ loadings / noise_variance
            for (values, _), loadings, noise_variance in zip(tables, self.loadings, self.noise_variance, strict=True)
        )
        covariance = self._compute_covariance(tables)
        return np.matvec(covariance, information), covariance.diagonal(axis1=1, axis2=2)

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Backpropagate `direction`. The means are linear in the values, given which of `ends` are observed."""
        information_gradient = np.matvec(self._compute_covariance(ends), direction)
        return [
            information_gradient @ loadings.T / noise_variance
            for loadings, noise_variance in zip(self.loadings, self.noise_variance, strict=True)
        ]

    def _compute_covariance(self, tables: NodeOutputs) -> np.ndarray:
        """Return each sample's posterior covariance, of shape (n_samples, n_factors, n_factors)."""
        precision = np.tile(np.eye(self.n_columns), (len(tables[0].values), 1, 1))
        for (values, present_mask), loadings, loading_covariance, noise_variance in zip(
            tables, self.loadings, self.loading_covariance, self.noise_variance, strict=True
        ):
            precision[present_mask] += _compute_second_moment(loadings, loading_covariance) / noise_variance
            for row in np.flatnonzero(present_mask & ~values.all(axis=1)):
                unobserved_loadings = loadings[values[row] == 0]
                precision[row] -= _compute_second_moment(unobserved_loadings, loading_covariance) / noise_variance
        return np.linalg.inv(precision)


def _compute_second_moment(loadings: np.ndarray, loading_covariance: np.ndarray) -> np.ndarray:
    """Return E[WᵀW] over the features whose `loadings` W are not all 0."""
    active_loadings = loadings[loadings.any(axis=1)].astype(float)
    return active_loadings.T @ active_loadings + len(active_loadings) * loading_covariance
