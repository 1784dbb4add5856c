"""Clustering of samples on partly observed factors: k-means, refined with the pooled within-cluster covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

#: Fixed, so that all starts run as one batch. Heuristic: the best of many short runs is kept.
_N_KMEANS_ITERATIONS = 8
_N_REFINEMENT_ITERATIONS = 8
#: Added to the within-cluster variance of unit-variance factors. Heuristic: it keeps one tight axis from dominating.
_COVARIANCE_RIDGE = 0.02


@dataclass(frozen=True)
class FactorScores:
    """The samples to cluster. A factor counts for a sample in proportion to its certainty."""

    #: Samples × factors: posterior means, which are already shrunk towards 0 by their certainty.
    factors: np.ndarray
    #: Samples × factors, from 0 to 1.
    certainty: np.ndarray
    #: Each factor's weight in the k-means distance.
    factor_weights: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> FactorScores:
        return FactorScores(self.factors[rows], self.certainty[rows], self.factor_weights)

    def __len__(self) -> int:
        return len(self.factors)

    @cached_property
    def factors_and_certainty(self) -> np.ndarray:
        """Both side by side, samples × (2 × factors), so that one matrix product serves both."""
        return np.hstack([self.factors, self.certainty])

    def compute_cluster_means(self, membership: np.ndarray) -> np.ndarray:
        """Return the centres, (..., clusters, factors), from the indicators `membership`, (..., clusters, samples)."""
        sums, weights = np.split(np.tensordot(membership, self.factors_and_certainty, 1), 2, axis=-1)
        return sums / (weights + 1e-3)


@dataclass(frozen=True)
class ClusterModel:
    """Cluster centres with a distance metric. While starts are fitted together, the arrays have a leading axis."""

    #: (..., clusters, factors).
    centres: np.ndarray
    #: The centres times the metric's precision matrix.
    weighted_centres: np.ndarray

    def __getitem__(self, index: np.ndarray | np.integer) -> ClusterModel:
        return ClusterModel(self.centres[index], self.weighted_centres[index])

    def compute_distances(self, scores: FactorScores) -> np.ndarray:
        """Return squared distances, (..., clusters, samples), up to a constant for each sample."""
        coefficients = np.concatenate([-2 * self.weighted_centres, self.centres * self.weighted_centres], axis=-1)
        return np.tensordot(coefficients, scores.factors_and_certainty.T, 1)

    def compute_membership(self, scores: FactorScores) -> np.ndarray:
        """Return the indicators, (..., clusters, samples), of each sample's nearest centre."""
        distances = self.compute_distances(scores)
        return (distances == distances.min(axis=-2, keepdims=True)).astype(np.float32)

    def predict_labels(self, scores: FactorScores) -> np.ndarray:
        """Return the index of each sample's nearest centre."""
        return self.compute_distances(scores).argmin(axis=0)

    def project_between_centres(
        self, scores: FactorScores, first: np.ndarray | int, second: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Project the samples on the discriminant axis of the clusters `first` and `second`, which may vary by sample.

        Returns
        -------
        positions : ndarray of shape (n_samples,)
            0 at the first centre and 1 at the second.
        certainty : ndarray of shape (n_samples,)
            The fraction of the centres' squared distance that lies in the sample's observed factors.
        """
        direction = self.weighted_centres[second] - self.weighted_centres[first]
        distance_by_factor = direction * (self.centres[second] - self.centres[first])
        observed_distance = np.maximum(np.vecdot(scores.certainty, distance_by_factor), 1e-9)
        positions = np.vecdot(scores.factors - scores.certainty * self.centres[first], direction) / observed_distance
        return positions, observed_distance / np.maximum(distance_by_factor.sum(axis=-1), 1e-6)


def fit_cluster_models(
    scores: FactorScores, max_clusters: int, n_starts: int, rng: np.random.Generator
) -> dict[int, ClusterModel]:
    """Return a model for each number of clusters from 2 to `max_clusters`."""
    models: dict[int, ClusterModel] = {}
    for n_clusters in range(2, max_clusters + 1):
        initial_centres = scores.factors[rng.random((n_starts, len(scores))).argsort(axis=1)[:, :n_clusters]]
        if models:
            # Half of the starts add one centre to the previous solution, which preserves a small cluster.
            initial_centres[::2, :-1] = models[n_clusters - 1].centres
        models[n_clusters] = _fit_best_of_starts(scores, initial_centres)
    return models


def _fit_best_of_starts(scores: FactorScores, centres: np.ndarray) -> ClusterModel:
    """Fit from each start in `centres`, starts × clusters × factors, and return the best fit.

    k-means is followed by iterations with the Mahalanobis distance, so that an elongated cluster is not split. The best
    fit has the smallest determinant of the within-cluster covariance (Friedman and Rubin 1967).
    """
    model = ClusterModel(centres, centres * scores.factor_weights)
    for _ in range(_N_KMEANS_ITERATIONS):
        centres = scores.compute_cluster_means(model.compute_membership(scores))
        model = ClusterModel(centres, centres * scores.factor_weights)

    for _ in range(_N_REFINEMENT_ITERATIONS - 1):
        model, _ = fit_discriminant(scores, model.compute_membership(scores))
    model, covariances = fit_discriminant(scores, model.compute_membership(scores))
    return model[np.linalg.slogdet(covariances).logabsdet.argmin()]


def fit_discriminant(scores: FactorScores, membership: np.ndarray) -> tuple[ClusterModel, np.ndarray]:
    """Return the clusters' centres under their pooled within-cluster covariance, and that covariance.

    `membership` has the indicators of the clusters, (..., clusters, samples).
    """
    posterior_variance = (scores.certainty * (1 - scores.certainty)).mean(axis=0)
    regulariser = np.diag(posterior_variance + _COVARIANCE_RIDGE + len(scores.factor_weights) / len(scores))
    centres = scores.compute_cluster_means(membership)
    # As (..., factors, samples) and in place, since these passes take most of an exploration's clustering.
    residuals = centres.mT @ membership
    residuals *= scores.certainty.T.copy()
    residuals -= scores.factors.T.copy()
    covariances = residuals @ residuals.mT / len(scores) + regulariser
    return ClusterModel(centres, np.linalg.solve(covariances, centres.mT).mT), covariances
