"""Similarity network fusion (SNF; Wang et al. 2014) with spectral clustering, for samples that may lack views.

On complete data the fused network is that of snfpy. A sample that lacks a view takes there the mean of its edges in its
other views, so two samples that share no view are still linked through their neighbours.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import k_means
from sklearn.manifold import spectral_embedding
from sklearn.metrics.pairwise import euclidean_distances, nan_euclidean_distances
from sklearn.neighbors import NearestNeighbors

from polyomic.analysis.exploration.factor_analysis import FactorBlock

#: The defaults of snfpy: K, mu and t.
MAX_NEIGHBOURS = 20
_BANDWIDTH_FACTOR = 0.5
_N_DIFFUSION_STEPS = 20
#: A small cohort gets fewer neighbours. Heuristic: a neighbourhood must not exceed a subtype of a fifth of the samples.
_MIN_SAMPLES_PER_NEIGHBOUR = 5
#: Relative to the mean distance. It keeps the kernel finite among identical samples, which binary views have.
_MIN_BANDWIDTH = 1e-3
#: Relative. Affinities that differ by rounding alone are tied, so that the samples' order does not pick a neighbour.
_TIE_TOLERANCE = 1e-9
#: Ties can fill a kernel. Above about this fraction of nonzero entries, a dense product is faster.
_MAX_SPARSE_DENSITY = 0.15
_N_KMEANS_STARTS = 10


class SimilarityNetworks:
    """Spectral clustering of the fused network of any subset of `rows`, whose distances are computed once."""

    def __init__(self, blocks: Sequence[FactorBlock], n_samples: int, rows: np.ndarray) -> None:
        self.blocks = blocks
        self.n_samples = n_samples
        self.n_neighbours = min(MAX_NEIGHBOURS, len(rows) // _MIN_SAMPLES_PER_NEIGHBOUR)
        #: For each view, the sorted samples of `rows` that have it, and the squared distances between them.
        self.distances = [_compute_squared_distances(block, rows) for block in blocks]

    def cluster_samples(
        self, train_rows: np.ndarray, target_rows: np.ndarray, max_clusters: int, seed: int
    ) -> Iterator[np.ndarray]:
        """Cluster `train_rows`, and yield the labels of `target_rows` for 2 to `max_clusters` clusters.

        Both are sorted. A sample that is not in `train_rows` gets the commonest label among its nearest neighbours.
        """
        affinities = []
        for view_rows, distances in self.distances:
            train_mask = np.isin(view_rows, train_rows)
            affinities.append(compute_affinity(distances[np.ix_(train_mask, train_mask)], self.n_neighbours))
        present_masks = np.array([np.isin(train_rows, view_rows) for view_rows, _ in self.distances])
        fused = fuse_networks(affinities, present_masks, self.n_neighbours)
        embedding = spectral_embedding(fused, n_components=max_clusters, drop_first=False, random_state=seed)
        neighbours = self._find_neighbours(train_rows, np.setdiff1d(target_rows, train_rows))
        for n_clusters in range(2, max_clusters + 1):
            train_labels = k_means(embedding[:, :n_clusters], n_clusters, n_init=_N_KMEANS_STARTS, random_state=seed)[1]
            votes = np.zeros((self.n_samples, n_clusters), np.int32)
            votes[train_rows, train_labels] = 1
            for new_rows, neighbour_rows in neighbours:
                for column in neighbour_rows.T:
                    votes[new_rows] += votes[column]
            yield votes[target_rows].argmax(axis=1)

    def _find_neighbours(self, train_rows: np.ndarray, new_rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return for each view the `new_rows` that have it, and their nearest `train_rows`, samples × neighbours."""
        neighbours = []
        for block in self.blocks:
            train_mask, new_mask = np.isin(block.rows, train_rows), np.isin(block.rows, new_rows)
            if train_mask.any() and new_mask.any():
                search = NearestNeighbors(n_neighbors=min(self.n_neighbours, train_mask.sum()))
                indices = search.fit(block.values[train_mask]).kneighbors(block.values[new_mask], return_distance=False)
                neighbours.append((block.rows[new_mask], block.rows[train_mask][indices]))
        return neighbours


def compute_affinity(distances: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Return the Gaussian kernel of `distances`, with a bandwidth for each pair from their nearest neighbours."""
    distances = distances.astype(float)
    if not distances.any():
        return np.ones_like(distances)
    n_neighbours = min(n_neighbours, len(distances) - 1)
    # The smallest distance is the sample's own, 0.
    local_scale = np.partition(distances, n_neighbours)[:, : n_neighbours + 1].sum(axis=1) / n_neighbours
    bandwidth = (local_scale[:, None] + local_scale + distances) * (_BANDWIDTH_FACTOR / 3)
    bandwidth = np.maximum(bandwidth, _MIN_BANDWIDTH * distances.mean())
    return np.exp(-0.5 * (distances / bandwidth) ** 2) / bandwidth


def fuse_networks(affinities: Sequence[np.ndarray], present_masks: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Diffuse each view's network through the mean of the others, and return their mean, samples × samples.

    `present_masks` is views × samples, and each of `affinities` has the samples of its row. Every sample needs a view.
    """
    transitions = [_symmetrise(_normalise_rows(affinity)) for affinity in affinities]
    neighbour_weights = [_keep_nearest_neighbours(transition, n_neighbours) for transition in transitions]
    kernels = [
        csr_array(kernel) if np.count_nonzero(kernel) < _MAX_SPARSE_DENSITY * kernel.size else kernel
        for kernel in _impute_absent_rows(neighbour_weights, present_masks)
    ]
    networks = [_symmetrise(network) for network in _impute_absent_rows(transitions, present_masks)]
    diagonal = np.diag_indices(present_masks.shape[1])
    for _ in range(_N_DIFFUSION_STEPS):
        total = sum(networks[1:], networks[0])
        for index, kernel in enumerate(kernels):
            # A single view diffuses through itself.
            others = (total - networks[index]) / (len(networks) - 1) if len(networks) > 1 else total
            networks[index] = kernel @ (kernel @ others).T
            networks[index][diagonal] += 1
    fused = _symmetrise(_normalise_rows(np.sum(networks, axis=0, dtype=float)))
    fused[diagonal] += 0.5
    return fused


def _compute_squared_distances(block: FactorBlock, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `rows` that have the view, and their squared distances, scaled up from the features that both have."""
    row_mask = np.isin(block.rows, rows)
    values = block.values[row_mask]
    if not row_mask.any():
        distances = np.zeros((0, 0))
    elif block.missing_mask is None:
        distances = euclidean_distances(values, squared=True)
    else:
        distances = nan_euclidean_distances(np.where(block.missing_mask[row_mask], np.nan, values), squared=True)
        distances = np.nan_to_num(distances, nan=np.nanmean(distances))
        np.fill_diagonal(distances, 0)
    return block.rows[row_mask], distances


def _keep_nearest_neighbours(transitions: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Return each row's `n_neighbours` largest entries and their ties, scaled to a sum of 1."""
    if len(transitions) > n_neighbours:
        cutoffs = np.partition(transitions, -n_neighbours)[:, [-n_neighbours]]
        transitions = transitions * (transitions >= cutoffs * (1 - _TIE_TOLERANCE))
    return _normalise_rows(transitions)


def _impute_absent_rows(matrices: Sequence[np.ndarray], present_masks: np.ndarray) -> np.ndarray:
    """Return views × samples × samples, in which a sample that lacks a view has the mean of its rows in the others."""
    n_views, n_samples = present_masks.shape
    expanded = np.zeros((n_views, n_samples, n_samples), np.float32)
    for target, matrix, present_mask in zip(expanded, matrices, present_masks, strict=True):
        target[np.ix_(present_mask, present_mask)] = matrix
    mean_rows = expanded.sum(axis=0) / present_masks.sum(axis=0, dtype=np.float32)[:, None]
    return np.where(present_masks[:, :, None], expanded, mean_rows)


def _normalise_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / matrix.sum(axis=1, keepdims=True)


def _symmetrise(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2
