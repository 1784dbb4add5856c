"""A view as a network's input: its features or, if they outnumber the samples, its row-space coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyomic.models.core.folds import Fold, ViewBlock
from polyomic.predictor.node import Node, NodeOutputs, node_dataclass
from polyomic.predictor.nodes.linear import RowSpaceNode
from polyomic.stats.decomposition import RowSpace


class NetworkInput(NamedTuple):
    """One view's input to the network of one fold."""

    #: Computes the input for new samples.
    node: Node
    #: Of shape (n_samples, n_inputs), before `scale`.
    values: np.ndarray
    #: The number of standardised features with the same total variance. It sets the initial weights and Adam's steps.
    fan_in: int
    #: Column factors that are still to be applied to `values`. Deferring them lets all folds share one matrix.
    scale: np.ndarray | None = None


#: Builds the input from a fold and a view's name.
type InputBuilder[FoldType: Fold] = Callable[[FoldType, str], NetworkInput]


@node_dataclass
class _DiagonalNode(RowSpaceNode):
    """Scales each feature. Like every `RowSpaceNode`, it is fused into the first layer before a model is saved."""

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        return tables[0].values * self.weights[0]

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        return [direction * self.weights[0]]


def is_high_dimensional(block: ViewBlock) -> bool:
    """Return whether `block` has more features than training samples."""
    return block.values.shape[1] > block.train_mask.sum()


def build_unscaled_input(block: ViewBlock) -> NetworkInput:
    """Return the input for the features of `block` as they are."""
    n_features = block.values.shape[1]
    if not is_high_dimensional(block):
        return NetworkInput(block.node, block.values, n_features)
    kernel_node = RowSpaceNode.from_weights({block.node: block.values.T})
    return _build_row_space_input(kernel_node, block.get_gram(), block.row_space, n_features)


def build_scaled_input(block: ViewBlock, scale: np.ndarray, fan_in: int) -> NetworkInput:
    """Return the input for the features of `block` times `scale`, of shape (n_features,)."""
    if not is_high_dimensional(block):
        return NetworkInput(_build_scaling_node(block, scale), block.values, fan_in, scale)
    scaled_values = block.values * scale
    gram = scaled_values @ scaled_values.T
    # New samples are multiplied by the squared scale, so that no fold stores a scaled copy of the training rows.
    kernel_node = RowSpaceNode.from_weights({_build_scaling_node(block, scale**2): block.values.T})
    return _build_row_space_input(kernel_node, gram, RowSpace.from_gram(gram, block.train_mask), fan_in)


def _build_scaling_node(block: ViewBlock, scale: np.ndarray) -> Node:
    return _DiagonalNode.from_weights({block.node: scale}, np.zeros_like(scale))


def _build_row_space_input(
    kernel_node: RowSpaceNode, gram: np.ndarray, row_space: RowSpace, fan_in: int
) -> NetworkInput:
    """Return coordinates in `row_space`. `kernel_node` computes a sample's inner products with the rows of `gram`."""
    node = RowSpaceNode.from_weights({kernel_node: row_space.dual_basis})
    return NetworkInput(node, row_space.compute_coordinates(gram), fan_in)
