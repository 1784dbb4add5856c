"""Pruning a sparse linear model to the features that it uses."""

import numpy as np

from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import LinearNode, fuse_linear_nodes
from polyomic.predictor.nodes.preprocessing import ViewTransform


def prune_unused_features(panel: LinearNode) -> LinearNode:
    """Return an equivalent node that reads only the features with non-zero weights, and their reference features."""
    fused = fuse_linear_nodes(panel)
    pruned_weights: dict[Node, np.ndarray] = {}
    for source, weights in zip(fused.sources, fused.weights, strict=True):
        if not isinstance(source, ViewTransform):
            pruned_weights[source] = weights
            continue
        indices = np.flatnonzero(weights.any(axis=1))
        if not len(indices):
            continue
        if source.size_factor_correction is not None:
            indices = np.union1d(indices, source.size_factor_correction.reference_columns)
        pruned_weights[source.select_features(indices)] = weights[indices]
    return LinearNode.from_weights(pruned_weights, fused.bias)
