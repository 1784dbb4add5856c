"""Univariate screening of features by their association with the working residuals."""

from functools import cache

import numpy as np
from scipy.linalg import helmert

from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.training_set import InnerFold
from polyomic.predictor.nodes.linear import SelectNode

#: By the bytes of the sample mask.
_RESPONSE_CACHE: CacheNamespace[bytes, tuple[np.ndarray, np.ndarray]] = CacheNamespace("centred responses")
#: By view, and by whether each output has a row.
_ASSOCIATION_CACHE: CacheNamespace[tuple[str, bool], np.ndarray] = CacheNamespace("feature associations")
#: By the names of the views and the number of features.
_TOP_FEATURE_CACHE: CacheNamespace[tuple[tuple[str, ...], int | None], SelectNode] = CacheNamespace("top features")


@cache
def get_output_basis(n_outputs: int) -> np.ndarray:
    """Return orthonormal rows, of length `n_outputs`, that span every working response.

    The residuals of the classes sum to 0, so linear computations need one output fewer in this basis.
    """
    return (helmert(n_outputs) if n_outputs > 1 else np.ones((1, 1))).astype(np.float32)


def centre_response(fold: InnerFold, sample_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centred working response of the samples in `sample_mask`, and their weights scaled to mean 1.

    The shapes are (n_selected, n_outputs) and (n_selected,). Centring within the samples that have a view keeps the
    mere presence of that view from predicting the outcome. The arrays are cached, so callers must not modify them.
    """

    def compute_centred() -> tuple[np.ndarray, np.ndarray]:
        response = fold.working_residuals.response[sample_mask]
        weights = fold.working_residuals.weights[sample_mask]
        return response - weights @ response / weights.sum(), weights / weights.mean()

    return fold.cache.get_or_compute(_RESPONSE_CACHE, sample_mask.tobytes(), compute_centred)


def compute_response_products(fold: InnerFold, values: np.ndarray, sample_mask: np.ndarray) -> np.ndarray:
    """Return the weighted inner products of the centred response and `values`, of shape (n_outputs, n_features)."""
    response, weights = centre_response(fold, sample_mask)
    basis = get_output_basis(response.shape[1])
    # Zeros outside `sample_mask` avoid a copy of the selected rows of `values`.
    weighted_response = np.zeros((len(basis), len(sample_mask)), dtype=np.float32)
    weighted_response[:, sample_mask] = basis @ response.T * weights
    return basis.T.dot(weighted_response @ values)


def compute_feature_association(fold: InnerFold, view: str, *, by_output: bool = False) -> np.ndarray:
    """Return each feature's absolute correlation with the response times √n, up to a factor common to all views.

    The shape is (n_outputs, n_features) if `by_output`. Otherwise it is (n_features,), the norm over the outputs.
    """

    def compute_association() -> np.ndarray:
        if not by_output:
            return np.linalg.norm(compute_feature_association(fold, view, by_output=True), axis=0)
        block = fold.blocks[view]
        products = compute_response_products(fold, block.values, block.train_mask)
        return np.abs(products) / int(block.train_mask.sum()) ** 0.5

    return fold.cache.get_or_compute(_ASSOCIATION_CACHE, (view, by_output), compute_association)


def select_top_features(fold: InnerFold, n_features: int | None) -> SelectNode:
    """Select the `n_features` most associated features across all views, including ties. None selects all."""

    def select_features() -> SelectNode:
        associations = [compute_feature_association(fold, view) for view in fold.blocks]
        ascending = np.sort(np.concatenate(associations))
        threshold = ascending[-n_features:][0] if n_features else ascending[0]
        return SelectNode(fold.nodes, tuple(np.flatnonzero(association >= threshold) for association in associations))

    return fold.cache.get_or_compute(_TOP_FEATURE_CACHE, (tuple(fold.blocks), n_features), select_features)
