"""Stochastic gradient boosting (Friedman, 2002) of least-squares trees of depth 2.

The candidate splits are fixed in advance, so one matrix product evaluates all those of a node. Each round grows
several trees on the same residuals, as XGBoost's boosted random forests do, and they share that product.
"""

from math import ceil

import numpy as np

from polyomic.models.solvers.split_criterion import compute_split_gains, drop_redundant_moments, round_up_thresholds
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.trees import TreeEnsembleNode

# The hyperparameters are heuristics, sized for about 250 training samples. They are not tuned, so that boosting stays
# a cheap member of the stack. Large cohorts get `deep_boosting`.
_N_BOOSTING_ROUNDS = 12
_TREES_PER_ROUND = 4
#: Of each tree, so that a round takes half of a full step.
_BOOSTING_LEARNING_RATE = 0.125
#: The quantiles of each feature that serve as thresholds.
_SPLIT_QUANTILES = np.arange(1, 8) / 8
#: The fraction of the samples that each tree draws.
_SUBSAMPLE_FRACTION = 0.7
#: The fraction of the splits that each round draws, and the fraction of those that each of its trees draws.
_ROUND_SPLIT_FRACTION = 0.3
_TREE_SPLIT_FRACTION = 0.5
#: Bounds the memory of the split search. Leaf values are still computed from all samples.
_MAX_SPLIT_SEARCH_SAMPLES = 20_000
#: Shrinks a leaf as if it had this many more samples with a response of 0.
_LEAF_L2_PENALTY = 5

# The layout of a tree's seven nodes, in breadth-first order.
_N_LEAVES = 4
_N_NODES = 7
#: A leaf is its own child.
_CHILDREN = np.array([[1, 2], [3, 4], [5, 6], [3, 3], [4, 4], [5, 5], [6, 6]])
#: Of shape (n_nodes, n_leaves): whether the leaf descends from the node.
_NODE_LEAF_INDICATOR = np.vstack([np.ones(_N_LEAVES), np.repeat(np.eye(2), 2, axis=1), np.eye(_N_LEAVES)])
#: Of shape (n_leaves, 8): the one-hot leaf for each bit pattern of the splits at the root and at its two children.
_LEAF_BY_PATTERN = np.eye(_N_LEAVES, dtype=np.float32)[:, [0, 0, 1, 1, 2, 3, 2, 3]]


def fit_boosted_trees(
    source: Node, features: np.ndarray, response: np.ndarray, sample_weights: np.ndarray, rng: np.random.Generator
) -> TreeEnsembleNode:
    """Fit boosted trees to `response`, of shape (n_samples, n_outputs).

    `features`, of shape (n_samples, n_features), is the output of `source` for the training samples.
    """
    # Samples and splits are shuffled once, so that a slice is a random draw that needs no copy.
    sample_order = rng.permutation(len(features))
    values_by_feature = np.ascontiguousarray(features[sample_order].T)
    search_values = values_by_feature[:, :_MAX_SPLIT_SEARCH_SAMPLES]
    quantile_indices = (_SPLIT_QUANTILES * search_values.shape[1]).astype(int)
    thresholds = round_up_thresholds(np.sort(search_values, axis=1)[:, quantile_indices]).ravel()
    n_splits = thresholds.size
    split_order = rng.permutation(n_splits)
    columns = split_order // len(_SPLIT_QUANTILES)
    thresholds = thresholds[split_order]
    split_indicators = search_values.take(columns, axis=0).astype(np.float32, copy=False)
    np.greater(split_indicators, thresholds[:, None], out=split_indicators)

    sample_weights = sample_weights[sample_order].astype(np.float32)
    moments = np.vstack([np.ones(len(features)), response[sample_order].T], dtype=np.float32) * sample_weights
    n_candidates = ceil(_ROUND_SPLIT_FRACTION * n_splits)
    candidate_starts = rng.integers(1 - n_candidates, n_splits, _N_BOOSTING_ROUNDS).clip(0, n_splits - n_candidates)
    # The leaves keep the split 0 as a placeholder.
    splits = np.zeros((_N_BOOSTING_ROUNDS, _TREES_PER_ROUND, _N_NODES), dtype=int)
    values = np.zeros((*splits.shape, response.shape[1]), np.float32)
    leaf_weights = np.zeros((_N_BOOSTING_ROUNDS, _TREES_PER_ROUND, _N_LEAVES))
    for round_index, start in enumerate(candidate_starts.tolist()):
        subsample_masks = rng.random((_TREES_PER_ROUND, len(features)), np.float32) < _SUBSAMPLE_FRACTION
        tree_moments = moments[:, None] * subsample_masks
        search_moments = drop_redundant_moments(tree_moments)[..., :_MAX_SPLIT_SEARCH_SAMPLES]
        best_splits = start + _find_best_splits(search_moments, split_indicators[start : start + n_candidates], rng)
        is_above = values_by_feature.take(columns[best_splits], axis=0) > thresholds[best_splits][..., None]
        root, left, right = is_above.view(np.uint8)
        leaf_indicators = _LEAF_BY_PATTERN.take(4 * root + 2 * left + right, axis=1).swapaxes(0, 1)
        leaf_sums = leaf_indicators @ tree_moments.transpose(1, 2, 0)
        leaf_values = _BOOSTING_LEARNING_RATE * leaf_sums[..., 1:] / (leaf_sums[..., :1] + _LEAF_L2_PENALTY)
        moments[1:] -= (leaf_values.mT @ leaf_indicators).sum(axis=0) * sample_weights
        splits[round_index, :, :-_N_LEAVES] = best_splits.T
        values[round_index, :, -_N_LEAVES:] = leaf_values
        leaf_weights[round_index] = leaf_indicators @ sample_weights

    roots = np.arange(0, splits.size, _N_NODES)
    return TreeEnsembleNode(
        (source,),
        roots,
        feature=columns[splits.ravel()],
        threshold=thresholds[splits.ravel()],
        children=(roots[:, None, None] + _CHILDREN).reshape(-1, 2),
        value=values.reshape(splits.size, -1),
        cover=((leaf_weights + 1e-6) @ _NODE_LEAF_INDICATOR.T).ravel(),
    )


def _find_best_splits(moments: np.ndarray, split_indicators: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of the best splits at the root, its left child and its right child: shape (3, n_trees).

    `moments` has shape (1 + n_outputs, n_trees, n_samples). `split_indicators`, of shape (n_splits, n_samples), is 1
    where a sample is above the threshold.
    """
    is_drawn = rng.random((moments.shape[1], len(split_indicators)), np.float32) < _TREE_SPLIT_FRACTION

    def sum_above_thresholds(node_moments: np.ndarray) -> np.ndarray:
        # With the narrow factor on the right and contiguous, BLAS is twice as fast on so small a product.
        sums = split_indicators @ np.ascontiguousarray(node_moments.reshape(-1, moments.shape[2]).T)
        return np.ascontiguousarray(sums.T).reshape(*moments.shape[:2], -1)

    def choose_splits(sums_above: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return (compute_split_gains(sums_above, totals, _LEAF_L2_PENALTY) * is_drawn).argmax(axis=1)

    totals = moments.sum(axis=2, keepdims=True)
    sums_above = sum_above_thresholds(moments)
    root_splits = choose_splits(sums_above, totals)
    right_moments = moments * split_indicators[root_splits]
    right_totals = right_moments.sum(axis=2, keepdims=True)
    right_sums_above = sum_above_thresholds(right_moments)
    # Subtracting the right child's sums from the root's saves a matrix product.
    left_splits = choose_splits(sums_above - right_sums_above, totals - right_totals)
    return np.array([root_splits, left_splits, choose_splits(right_sums_above, right_totals)])
