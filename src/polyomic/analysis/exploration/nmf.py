"""Joint non-negative matrix factorisation (NMF) of several views, for samples that may lack some.

Each view is approximated by coefficients @ basis, with one matrix of coefficients for all views, and a sample belongs
to the component with its largest coefficient. The loss covers only the views that a sample has.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.cluster import k_means

from polyomic.analysis.exploration.factor_analysis import FactorBlock
from polyomic.stats.decomposition import compute_truncated_svd

#: Limits on time: the features of a view, and the rank to which they are compressed.
_MAX_FEATURES = 1000
_COMPRESSION_RANK = 40
_MAX_ITERATIONS = 100
_N_PROJECTION_SWEEPS = 30
_N_KMEANS_STARTS = 4
#: The fit ends when no coefficient changes by this fraction of the largest. Heuristic: labels have converged by then.
_TOLERANCE = 2e-3
#: A wide view keeps the features of which this many principal components explain most. Heuristic.
_N_SCREENING_COMPONENTS = 10
#: The lower bound of the factors, which keeps every component's norm positive.
_MIN_VALUE = 1e-9


class CompressedView(NamedTuple):
    """A non-negative view as `scores @ axes`."""

    #: Samples × rank, with 0 for the samples that lack the view.
    scores: np.ndarray
    #: Rank × features, with orthonormal rows.
    axes: np.ndarray
    present_mask: np.ndarray

    def take(self, rows: np.ndarray) -> CompressedView:
        """Return the view of the samples in `rows`."""
        return CompressedView(self.scores[rows], self.axes, self.present_mask[rows])

    def centre_scores(self) -> np.ndarray:
        """Return `scores` minus their mean, with 0 for the samples that lack the view."""
        means = self.scores.sum(axis=0) / max(1, np.count_nonzero(self.present_mask))
        return (self.scores - means) * self.present_mask[:, None]


class NonNegativeViews:
    """Clustering by NMF of any subset of the samples, whose views are compressed once."""

    def __init__(self, blocks: Sequence[FactorBlock], n_samples: int) -> None:
        self.views = [_compress_block(block, n_samples) for block in blocks]

    def cluster_samples(
        self, train_rows: np.ndarray, target_rows: np.ndarray, max_clusters: int, seed: int
    ) -> Iterator[np.ndarray]:
        """Fit the bases to `train_rows`, and yield the labels of `target_rows` for 2 to `max_clusters` clusters."""
        train_views = [view.take(train_rows) for view in self.views]
        target_views = [view.take(target_rows) for view in self.views]
        centred_scores = np.hstack([view.centre_scores() for view in train_views])
        for n_clusters in range(2, max_clusters + 1):
            initial_labels = k_means(centred_scores, n_clusters, n_init=_N_KMEANS_STARTS, random_state=seed)[1]
            _, bases = fit_joint_nmf(train_views, np.eye(n_clusters, dtype=np.float32)[initial_labels])
            coefficients = np.zeros((len(target_rows), n_clusters), np.float32)
            _update_coefficients(coefficients, target_views, bases, _N_PROJECTION_SWEEPS)
            yield coefficients.argmax(axis=1)


def fit_joint_nmf(views: Sequence[CompressedView], initial: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Minimise the squared error by hierarchical alternating least squares, from the coefficients `initial`.

    Returns
    -------
    coefficients : ndarray of shape (n_samples, n_components)
    bases : list of ndarray of shape (n_components, n_features)
        One for each view. Each component has a norm of 1 over all views.
    """
    coefficients = initial + np.float32(_MIN_VALUE)
    n_components = coefficients.shape[1]
    bases = [np.zeros((n_components, view.axes.shape[1]), np.float32) for view in views]
    for _ in range(_MAX_ITERATIONS):
        previous = coefficients.copy()
        for view, basis in zip(views, bases, strict=True):
            gram = coefficients.T * view.present_mask @ coefficients
            cross_products = coefficients.T @ view.scores @ view.axes
            for index in range(n_components):
                step = (cross_products[index] - gram[index] @ basis) / max(gram[index, index], _MIN_VALUE)
                basis[index] = np.maximum(basis[index] + step, _MIN_VALUE)
        norms = np.sqrt(np.sum([np.vecdot(basis, basis) for basis in bases], axis=0))
        bases = [basis / norms[:, None] for basis in bases]
        coefficients *= norms
        _update_coefficients(coefficients, views, bases, n_sweeps=1)
        if np.abs(coefficients - previous).max() < _TOLERANCE * coefficients.max():
            break
    return coefficients, bases


def _update_coefficients(
    coefficients: np.ndarray, views: Sequence[CompressedView], bases: Sequence[np.ndarray], n_sweeps: int
) -> None:
    """Run coordinate descent in place on each sample's non-negative least squares, over the views that it has."""
    present_masks = np.array([view.present_mask for view in views], np.float32)
    grams = np.tensordot(present_masks.T, [basis @ basis.T for basis in bases], 1)
    cross_products = np.sum([view.scores @ (view.axes @ basis.T) for view, basis in zip(views, bases, strict=True)], 0)
    for index in [*range(coefficients.shape[1])] * n_sweeps:
        residual = cross_products[:, index] - np.vecdot(grams[:, index], coefficients)
        step = residual / np.maximum(grams[:, index, index], _MIN_VALUE)
        coefficients[:, index] = np.maximum(coefficients[:, index] + step, _MIN_VALUE)


def _compress_block(block: FactorBlock, n_samples: int) -> CompressedView:
    """Split each standardised feature into its positive and negative part, and weight the view.

    The view is divided by the geometric mean of its total standard deviation and that of its first principal component.
    By the first alone a view of redundant features would dominate, and by the second alone a view of noise.
    """
    columns = _select_features(block.values)
    values = block.values[:, columns]
    parts = np.maximum(np.hstack([values, -values]), 0)
    if block.missing_mask is not None:
        missing_mask = np.tile(block.missing_mask[:, columns], 2)
        means = parts.sum(axis=0, where=~missing_mask) / np.maximum((~missing_mask).sum(axis=0, dtype=np.float32), 1)
        parts = np.where(missing_mask, means, parts)
    axes = compute_truncated_svd(parts.T, min(_COMPRESSION_RANK, *parts.shape))[0].T
    scores = np.zeros((n_samples, len(axes)), np.float32)
    scores[block.rows] = parts @ axes.T
    view = CompressedView(scores, np.ascontiguousarray(axes), np.isin(np.arange(n_samples), block.rows))
    leading_variance = np.linalg.norm(view.centre_scores(), 2) ** 2 / len(parts)
    return view._replace(scores=scores / max((leading_variance * parts.var(axis=0).sum()) ** 0.25, _MIN_VALUE))


def _select_features(values: np.ndarray) -> np.ndarray:
    """Return the indices of up to `_MAX_FEATURES` columns. They are standardised, so variance cannot rank them."""
    if values.shape[1] <= _MAX_FEATURES:
        return np.arange(values.shape[1])
    components, _ = compute_truncated_svd(values, _N_SCREENING_COMPONENTS)
    communalities = ((components.T @ values) ** 2).sum(axis=0)
    return np.sort(np.argsort(-communalities, kind="stable")[:_MAX_FEATURES])
