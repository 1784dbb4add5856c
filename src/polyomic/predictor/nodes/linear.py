"""The affine nodes, and functions that build and fuse them."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from polyomic.predictor.node import Node, NodeOutputs, node_dataclass, sort_topologically, split_columns_by_source


@node_dataclass
class SelectNode(Node):
    """Selected columns of each source, concatenated, and optionally multiplied by `scale` and shifted by `shift`."""

    is_affine: ClassVar = True

    #: For each source, the indices of its selected columns.
    columns: tuple[np.ndarray, ...]
    scale: np.ndarray | None = None
    shift: np.ndarray | None = None

    @classmethod
    def from_sources(cls, sources: Sequence[Node]) -> Self:
        """Concatenate all columns of `sources`."""
        return cls(tuple(sources), tuple(np.arange(source.n_columns) for source in sources))

    @property
    def n_columns(self) -> int:
        return sum(map(len, self.columns))

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        blocks = [table.values.take(columns, axis=1) for table, columns in zip(tables, self.columns, strict=True)]
        values = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        if self.scale is not None:
            values *= self.scale
        if self.shift is not None:
            values += self.shift
        return values

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        return self.distribute_to_sources(direction if self.scale is None else direction * self.scale)

    def distribute_to_sources(self, attributions: np.ndarray) -> list[np.ndarray]:
        """Scatter `attributions` to the selected columns. The other columns get 0."""
        source_arrays = [np.zeros((len(attributions), source.n_columns), np.float32) for source in self.sources]
        start = 0
        for array, columns in zip(source_arrays, self.columns, strict=True):
            array[:, columns] = attributions[:, start : start + len(columns)]
            start += len(columns)
        return source_arrays


@node_dataclass
class LinearNode(Node):
    """The sum of `source @ weights` over the sources, plus `bias`. Without sources it is a constant."""

    is_affine: ClassVar = True

    #: For each source, an array of shape (source.n_columns, n_columns).
    weights: tuple[np.ndarray, ...]
    bias: np.ndarray

    @classmethod
    def from_weights(cls, weights: Mapping[Node, np.ndarray], bias: np.ndarray | None = None) -> Self:
        """Build the node from the `weights` of each source. `bias` defaults to 0."""
        if bias is None:
            bias = np.zeros(next(iter(weights.values())).shape[1], np.float32)
        return cls(tuple(weights), tuple(weights.values()), bias)

    @property
    def n_columns(self) -> int:
        return len(self.bias)

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        return sum((table.values @ weights for table, weights in zip(tables, self.weights, strict=True)), self.bias)

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        return [direction.astype(weights.dtype, copy=False) @ weights.T for weights in self.weights]

    def distribute_to_sources(self, attributions: np.ndarray) -> list[np.ndarray]:
        """Distribute in proportion to the squared weights, as for the loadings of a principal component."""
        squared_weights = np.vstack(self.weights) ** 2
        proportions = squared_weights / np.maximum(squared_weights.sum(axis=0), 1e-30)
        return split_columns_by_source(self.sources, attributions @ proportions.T)


@node_dataclass
class RowSpaceNode(LinearNode):
    """A linear node whose weights are training samples, as in the dual form of a linear model.

    That is cheaper than feature weights during fitting. `Predictor.fuse_row_space_nodes` removes it before saving.
    """


@node_dataclass
class VoteNode(Node):
    """The weighted sum, or weighted mean, of the sources that a sample has. It is 0 for a sample without any."""

    is_affine: ClassVar = True

    #: Shape (n_sources,).
    weights: np.ndarray
    is_mean: bool = False

    @property
    def n_columns(self) -> int:
        return self.sources[0].n_columns

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        source_weights = self._compute_source_weights(tables)
        return np.sum([weights * table.values for weights, table in zip(source_weights, tables, strict=True)], axis=0)

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        return [weights * direction for weights in self._compute_source_weights(ends)]

    def distribute_to_sources(self, attributions: np.ndarray) -> list[np.ndarray]:
        return [attributions * weight / self.weights.sum() for weight in self.weights.tolist()]

    def _compute_source_weights(self, tables: NodeOutputs) -> np.ndarray:
        """Return each source's weight for each sample, with shape (n_sources, n_samples, 1)."""
        weights = np.array([table.present_mask for table in tables]) * self.weights[:, None]
        if self.is_mean:
            weights = weights / np.maximum(weights.sum(axis=0), 1e-12)
        return weights[..., None].astype(np.float32)


def build_constant_node(values: np.ndarray) -> LinearNode:
    """Return a node whose output is `values` for every sample."""
    return LinearNode((), (), values)


def mask_absent_samples(source: Node) -> VoteNode:
    """Return a node that equals `source`, but is 0 for a sample that has none of its views."""
    return VoteNode((source,), np.ones(1))


def build_centred_projection(source: Node, mean: np.ndarray, weights: np.ndarray) -> VoteNode:
    """Return a node that computes `(source - mean) @ weights`, and 0 for a sample that has none of its views."""
    return mask_absent_samples(LinearNode.from_weights({source: weights}, -mean @ weights))


def build_weighted_sum(weights: Mapping[Node, float]) -> LinearNode:
    """Return the sum of nodes with equal numbers of columns, each multiplied by its scalar weight."""
    return LinearNode.from_weights(
        {node: weight * np.eye(node.n_columns, dtype=np.float32) for node, weight in weights.items()}
    )


def build_fold_mean(members: Sequence[Node], n_folds: int) -> LinearNode:
    """Return the mean over `n_folds` inner folds. A fold without a node in `members` counts as 0."""
    return build_weighted_sum(dict.fromkeys(members, 1 / n_folds))


def fuse_linear_nodes(root: LinearNode, should_fuse: Callable[[Node], bool] = lambda _: True) -> LinearNode:
    """Return one linear node that is equivalent to `root` and the linear and select nodes that feed it.

    A node for which `should_fuse` is False, or of another class, becomes a source of the result.
    """
    weights: dict[Node, np.ndarray] = {root: np.eye(root.n_columns, dtype=np.float32)}
    bias = np.zeros(root.n_columns, np.float32)
    for node in reversed(sort_topologically(root)):
        if node not in weights or not isinstance(node, LinearNode | SelectNode):
            continue
        if node is not root and not should_fuse(node):
            continue
        node_weights = weights.pop(node)
        shift = node.bias if isinstance(node, LinearNode) else node.shift
        if shift is not None:
            bias += shift @ node_weights
        # The gradient of an affine node does not depend on its inputs, and multiplies the weights out.
        for source, gradient in zip(node.sources, node.compute_gradients((), (), node_weights.T), strict=True):
            weights[source] = weights.get(source, 0) + gradient.T.astype(np.float32)
    return LinearNode.from_weights(weights, bias)
