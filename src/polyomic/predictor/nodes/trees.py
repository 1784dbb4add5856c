"""The node for ensembles of regression trees."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from polyomic.predictor.node import Node, NodeOutputs, node_dataclass
from polyomic.predictor.nodes.tree_shap import TreeExplainer

if TYPE_CHECKING:
    from xgboost import Booster

#: In pairs of a sample and a tree. It bounds the size of the temporary arrays.
_PREDICT_CHUNK_SIZE = 100_000


@node_dataclass
class TreeEnsembleNode(Node):
    """The sum over trees of the value of the leaf that a sample reaches.

    All arrays but `roots` have a row for each tree node, split or leaf, of all the trees.
    """

    has_direct_attributions: ClassVar = True

    #: The index of each tree's root.
    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    #: Shape (n_tree_nodes, 2): the child for `x <= threshold`, and that for a larger x. A leaf is its own child.
    children: np.ndarray
    #: Shape (n_tree_nodes, n_columns).
    value: np.ndarray
    #: The total weight of the training samples that reach the tree node. Only attributions use it.
    cover: np.ndarray

    @classmethod
    def from_trees(cls, source: Node, trees: Sequence[tuple[np.ndarray, ...]]) -> Self:
        """Concatenate `trees`, each (feature, threshold, left, right, value, cover). A leaf's children are -1."""
        tree_sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *tree_sizes[:-1]])
        feature, threshold, left, right, value, cover = map(np.concatenate, zip(*trees, strict=True))
        is_leaf = left[:, None] < 0
        split_children = np.repeat(roots, tree_sizes)[:, None] + np.column_stack([left, right])
        children = np.where(is_leaf, np.arange(len(left))[:, None], split_children)
        return cls((source,), roots, np.maximum(feature, 0), threshold, children, value * is_leaf, cover)

    @classmethod
    def from_xgboost(cls, source: Node, booster: Booster, output_weights: np.ndarray) -> Self:
        """Convert `booster`, whose outputs are mixed by `output_weights`, of shape (n_booster_outputs, n_columns)."""
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        trees = []
        for tree, output_index in zip(model["trees"], model["tree_info"], strict=True):
            # XGBoost stores a leaf's value in place of a split's threshold.
            conditions = np.array(tree["split_conditions"], np.float32)
            trees.append(
                (
                    np.array(tree["split_indices"]),
                    np.nextafter(conditions, -np.inf),  # XGBoost sends a value equal to the threshold to the right.
                    np.array(tree["left_children"]),
                    np.array(tree["right_children"]),
                    np.outer(conditions, output_weights[output_index]),
                    np.array(tree["sum_hessian"]),
                )
            )
        return cls.from_trees(source, trees)

    @property
    def n_columns(self) -> int:
        return self.value.shape[1]

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        features = tables[0].values
        n_chunks = len(features) * len(self.roots) // _PREDICT_CHUNK_SIZE + 1
        chunks = np.array_split(features, n_chunks)
        return np.vstack([self._predict_chunk(np.ascontiguousarray(chunk)) for chunk in chunks])

    def compute_attributions(self, tables: NodeOutputs, direction: np.ndarray) -> np.ndarray:
        explainer = TreeExplainer(self.roots, self.feature, self.threshold, self.children, self.value, self.cover)
        return explainer.compute_shap_values(tables[0].values, direction)

    def validate_fields(self) -> None:
        n_tree_nodes = len(self.children)
        indices = np.arange(n_tree_nodes)[:, None]
        is_split = (self.children > indices).all(axis=1) & (self.children < n_tree_nodes).all(axis=1)
        is_leaf = (self.children == indices).all(axis=1)
        if not (is_split | is_leaf).all():
            raise ValueError("a tree has a child index that precedes its parent or is out of range")
        reachable = np.concatenate([self.roots, self.children[is_split]], axis=None)
        if len(np.unique(reachable)) < len(reachable):
            raise ValueError("a tree node has two parents")
        if {len(self.feature), len(self.threshold), len(self.value), len(self.cover)} != {n_tree_nodes}:
            raise ValueError("a tree's arrays differ in length")
        if self.feature.max() >= self.sources[0].n_columns:
            raise ValueError("a tree splits on a column index that is out of range")

    def _predict_chunk(self, features: np.ndarray) -> np.ndarray:
        """Descend all trees for all samples at once, one level in each iteration."""
        row_offsets = np.arange(len(features)) * features.shape[1]
        indices = np.repeat(self.roots[:, None], len(features), axis=1)
        while True:
            goes_right = features.take(row_offsets + self.feature.take(indices)) > self.threshold.take(indices)
            child_indices = self.children.take(2 * indices + goes_right)
            if np.array_equal(child_indices, indices):
                return self.value.take(indices, axis=0).sum(axis=0)
            indices = child_indices
