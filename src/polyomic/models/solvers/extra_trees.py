"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).

A batch of trees grows together, one level at a time, since the overhead of fitting them separately exceeds the
arithmetic. Each node holds a mask of its samples, so that one matrix product evaluates all splits of a level.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyomic.models.solvers.split_criterion import compute_split_gains, drop_redundant_moments, round_up_thresholds
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.trees import TreeEnsembleNode

# The hyperparameters are heuristics. They are not tuned, so that the trees stay a cheap member of the stack.
_N_EXTRA_TREES = 40
_MAX_EXTRA_TREE_DEPTH = 5
#: About the square root of the 20 features that a learner passes, as is usual for random forests.
_N_RANDOM_SPLITS = 4
#: Bounds time and memory in large cohorts.
_MAX_SAMPLES_PER_TREE = 5000
#: A smaller leaf would reproduce the outcome of one or two samples.
_MIN_SAMPLES_PER_LEAF = 3
#: In pairs of a sample and a tree. It bounds the size of the masks, of which the deepest level has 64 for each pair.
_BATCH_SIZE = 20_000


class _LevelSplits(NamedTuple):
    """The splits of the nodes of one depth."""

    #: These three have shape (n_nodes,).
    is_split: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray


def fit_extra_trees(
    source: Node, features: np.ndarray, response: np.ndarray, sample_weights: np.ndarray, rng: np.random.Generator
) -> TreeEnsembleNode:
    """Fit extra trees to `response`, of shape (n_samples, n_outputs), and return the node of their mean.

    `features`, of shape (n_samples, n_features), is the output of `source` for the training samples.
    """
    moments = np.vstack([sample_weights, sample_weights * response.T])
    trees_per_batch = _BATCH_SIZE // min(len(features), _MAX_SAMPLES_PER_TREE)
    roots: list[int] = []
    arrays_by_level: list[tuple[np.ndarray, ...]] = []
    n_nodes = 0
    for n_grown in range(0, _N_EXTRA_TREES, trees_per_batch):
        n_trees = min(trees_per_batch, _N_EXTRA_TREES - n_grown)
        rows = rng.permutation(len(features))[:_MAX_SAMPLES_PER_TREE]
        roots += range(n_nodes, n_nodes + n_trees)
        for splits, totals in _grow_levels(np.ascontiguousarray(features[rows].T), moments[:, rows], n_trees, rng):
            node_ids = n_nodes + np.arange(len(splits.is_split))
            n_nodes += len(node_ids)
            children = np.column_stack([node_ids, node_ids])  # A leaf is its own child.
            children[splits.is_split] = n_nodes + np.arange(2 * splits.is_split.sum()).reshape(2, -1).T
            leaf_values = totals[1:] / totals[0] * ~splits.is_split / _N_EXTRA_TREES
            arrays_by_level.append((splits.columns, splits.thresholds, children, leaf_values.T, totals[0]))
    node_arrays = [np.concatenate(arrays) for arrays in zip(*arrays_by_level, strict=True)]
    return TreeEnsembleNode((source,), np.array(roots), *node_arrays)


def _grow_levels(
    values_by_feature: np.ndarray, moments: np.ndarray, n_trees: int, rng: np.random.Generator
) -> Iterator[tuple[_LevelSplits, np.ndarray]]:
    """Yield each level's splits, and its nodes' sums of `moments`. All left children precede the right ones."""
    sample_masks = np.ones((n_trees, values_by_feature.shape[1]), dtype=bool)
    totals = np.repeat(moments.sum(axis=1, keepdims=True), n_trees, axis=1)
    # The first row counts the samples.
    search_moments = np.vstack([np.ones(moments.shape[1]), drop_redundant_moments(moments)], dtype=np.float32)
    for _ in range(_MAX_EXTRA_TREE_DEPTH):
        splits = _choose_random_splits(values_by_feature, search_moments, sample_masks, totals, rng)
        yield splits, totals
        is_split, columns, thresholds = splits
        parent_masks = sample_masks[is_split]
        right_masks = parent_masks & (values_by_feature[columns[is_split]] > thresholds[is_split, None])
        right_totals = moments @ right_masks.astype(float).T
        sample_masks = np.concatenate([parent_masks ^ right_masks, right_masks])
        totals = np.concatenate([totals[:, is_split] - right_totals, right_totals], axis=1)
    n_leaves = len(sample_masks)
    yield _LevelSplits(np.zeros(n_leaves, bool), np.zeros(n_leaves, int), np.zeros(n_leaves, np.float32)), totals


def _choose_random_splits(
    values_by_feature: np.ndarray,
    search_moments: np.ndarray,
    sample_masks: np.ndarray,
    totals: np.ndarray,
    rng: np.random.Generator,
) -> _LevelSplits:
    """Return the best of `_N_RANDOM_SPLITS` for each of `sample_masks`. A node without a valid split becomes a leaf."""
    n_nodes, n_samples = sample_masks.shape
    node_indices = np.arange(n_nodes)
    entries = np.flatnonzero(sample_masks)
    boundaries = entries.searchsorted(n_samples * np.arange(n_nodes + 1))
    node_sizes = boundaries[1:] - boundaries[:-1]
    # Each threshold is uniform between the values of two distinct samples of the node.
    column_draws, first_draws, second_draws, threshold_draws = rng.random((4, _N_RANDOM_SPLITS, n_nodes))
    columns = (column_draws * len(values_by_feature)).astype(int)
    first_ranks = (first_draws * node_sizes).astype(int)
    second_ranks = (first_ranks + 1 + (second_draws * (node_sizes - 1)).astype(int)) % node_sizes
    first_values, second_values = (
        values_by_feature.take(entries[boundaries[:-1] + ranks] + n_samples * (columns - node_indices))
        for ranks in (first_ranks, second_ranks)
    )
    thresholds = round_up_thresholds(first_values + threshold_draws * (second_values - first_values))

    right_sums = np.empty((len(search_moments), *columns.shape))
    for candidate in range(_N_RANDOM_SPLITS):
        is_right = values_by_feature.take(columns[candidate], axis=0) > thresholds[candidate, :, None]
        is_right &= sample_masks
        right_sums[:, candidate] = search_moments @ is_right.view(np.uint8).astype(np.float32).T
    gains = compute_split_gains(right_sums[1:], drop_redundant_moments(totals)[:, None], l2_penalty=1e-9)
    gains[np.minimum(right_sums[0], node_sizes - right_sums[0]) < _MIN_SAMPLES_PER_LEAF] = 0
    best = gains.argmax(axis=0), node_indices
    return _LevelSplits(gains[best] > 0, columns[best], thresholds[best])
