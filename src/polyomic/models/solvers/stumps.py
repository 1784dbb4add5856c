"""Subagged decision stumps (Bühlmann and Yu, 2002): the mean of single cut-offs, each fitted to a subsample."""

import numpy as np

from polyomic.models.solvers.split_criterion import compute_split_gains, round_up_thresholds
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.trees import TreeEnsembleNode

# The hyperparameters are heuristics. They are not tuned, so that the stumps stay a cheap member of a stack.
_N_STUMPS = 30
_SUBSAMPLE_FRACTION = 0.6
#: The quantiles of each feature that serve as thresholds.
_SPLIT_QUANTILES = np.arange(2, 19) / 20
#: Bounds the memory of the split search.
_MAX_SAMPLES = 20_000
#: Shrinks a leaf as if it had this many more samples with a response of 0.
_LEAF_L2_PENALTY = 5
#: Of the root and its two leaves.
_LEFT_CHILDREN = np.array([1, -1, -1])
_RIGHT_CHILDREN = np.array([2, -1, -1])


def fit_stumps(
    source: Node, features: np.ndarray, response: np.ndarray, sample_weights: np.ndarray, rng: np.random.Generator
) -> TreeEnsembleNode:
    """Fit stumps to `response`, of shape (n_samples, n_outputs), with the arguments of `fit_boosted_trees`."""
    rows = rng.permutation(len(features))[:_MAX_SAMPLES]
    features = features[rows]
    thresholds = round_up_thresholds(np.quantile(features, _SPLIT_QUANTILES, axis=0).T)
    split_indicators = (features[:, :, None] > thresholds).reshape(len(rows), -1).astype(np.float32)
    moments = np.vstack([np.ones(len(rows)), response[rows].T], dtype=np.float32) * sample_weights[rows].astype(
        np.float32
    )
    trees = []
    for subsample_mask in rng.random((_N_STUMPS, len(rows))) < _SUBSAMPLE_FRACTION:
        subsample_moments = moments * subsample_mask
        right_sums, totals = subsample_moments @ split_indicators, subsample_moments.sum(axis=1, keepdims=True)
        split = compute_split_gains(right_sums, totals, _LEAF_L2_PENALTY).argmax()
        node_sums = np.column_stack([totals, totals - right_sums[:, [split]], right_sums[:, split]])
        values = (node_sums[1:] / (node_sums[0] + _LEAF_L2_PENALTY)).T / _N_STUMPS
        columns, node_thresholds = np.full(3, split // len(_SPLIT_QUANTILES)), np.full(3, thresholds.flat[split])
        trees.append((columns, node_thresholds, _LEFT_CHILDREN, _RIGHT_CHILDREN, values, node_sums[0].clip(1e-6)))
    return TreeEnsembleNode.from_trees(source, trees)
