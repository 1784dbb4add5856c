"""The base class of a predictor's nodes, and traversals of their directed acyclic graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, dataclass_transform

import numpy as np
from numpy.polynomial.legendre import leggauss


class NodeOutput(NamedTuple):
    """The output of a node for a set of samples."""

    #: Shape (n_samples, n_columns).
    values: np.ndarray
    #: Shape (n_samples,). True for a sample that has any of the views on which the node depends.
    present_mask: np.ndarray


NodeOutputs = Sequence[NodeOutput]


@dataclass_transform(frozen_default=True, eq_default=False)
def node_dataclass[NodeClass: type](cls: NodeClass) -> NodeClass:
    """Make `cls` a frozen dataclass that is hashed by identity, so that a shared source is evaluated once."""
    dataclass(frozen=True, eq=False, repr=False)(cls)
    return cls


@node_dataclass
class Node:
    """A function from the outputs of `sources` to an array of shape (n_samples, n_columns).

    In the methods, `tables`, `starts` and `ends` hold one output for each source. `direction` is the upstream
    gradient, of shape (n_samples, n_columns): the explained quantity is `(output * direction).sum(axis=1)`.
    """

    #: Whether the node reads its output from the cohort, and has no sources.
    is_input: ClassVar[bool] = False
    #: Whether the output is an affine function of the sources' values.
    is_affine: ClassVar[bool] = False
    #: Whether the node implements `compute_attributions` in place of `compute_gradients`.
    has_direct_attributions: ClassVar[bool] = False

    sources: tuple[Node, ...]

    @property
    def n_columns(self) -> int:
        """The number of output columns."""
        raise NotImplementedError

    @property
    def has_training_samples(self) -> bool:
        """Whether the node stores a row of values for each training sample."""
        return False

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        """Return an array that broadcasts to (n_samples, n_columns)."""
        raise NotImplementedError

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Backpropagate `direction` to each source, averaged over the straight path from `starts` to `ends`."""
        raise NotImplementedError

    def compute_attributions(self, tables: NodeOutputs, direction: np.ndarray) -> np.ndarray:
        """Attribute the explained quantity to the columns of the only source: (n_samples, source.n_columns)."""
        raise NotImplementedError

    def distribute_to_sources(self, attributions: np.ndarray) -> list[np.ndarray]:
        """Distribute the `attributions` of the output columns among the columns of each source."""
        raise NotImplementedError

    def validate_fields(self) -> None:
        """Raise ValueError for an inconsistency in the fields that `compute_output` would not detect."""


def sort_topologically(*roots: Node) -> list[Node]:
    """Return `roots` and all nodes on which they depend, each once and after its sources."""
    visited: dict[Node, None] = {}

    def visit_node(node: Node) -> None:
        if node not in visited:
            for source in node.sources:
                visit_node(source)
            visited[node] = None

    for root in roots:
        visit_node(root)
    return list(visited)


def rewrite_graph(roots: Sequence[Node], rewrite_node: Callable[[Node], Node]) -> dict[Node, Node]:
    """Apply `rewrite_node` to every node, sources first, and return the replacement of each original node."""
    replacements: dict[Node, Node] = {}
    for node in sort_topologically(*roots):
        sources = tuple(replacements[source] for source in node.sources)
        replacements[node] = rewrite_node(node if sources == node.sources else replace(node, sources=sources))
    return replacements


def split_columns_by_source(sources: Sequence[Node], values: np.ndarray) -> list[np.ndarray]:
    """Split `values`, whose columns are those of `sources` concatenated, into one array for each source."""
    return np.hsplit(values, np.cumsum([source.n_columns for source in sources])[:-1])


def compute_gauss_legendre(n_points: int) -> list[tuple[float, float]]:
    """Return the (point, weight) pairs of Gauss-Legendre quadrature on [0, 1]."""
    points, weights = leggauss(n_points)
    return list(zip(((points + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))
