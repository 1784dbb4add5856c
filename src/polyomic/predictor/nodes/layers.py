"""The non-linear nodes of neural networks: activation, self-attention, graph convolution and outer product."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
import scipy

from polyomic.arrays import softmax
from polyomic.predictor.node import Node, NodeOutputs, compute_gauss_legendre, node_dataclass, split_columns_by_source

ActivationName = Literal["tanh", "relu", "leaky_relu", "sigmoid", "log", "softmax"]

#: MOGONET's value, which the model file format fixes.
LEAKY_RELU_SLOPE = 0.25
#: Keeps the edge whose similarity defines a graph's threshold, despite float32 rounding.
_EDGE_THRESHOLD_TOLERANCE = 1e-6
#: The softmax is smooth, so quadrature converges fast. More points would only cost time.
_N_SOFTMAX_QUADRATURE_POINTS = 16
_ACTIVATION_FUNCTIONS: dict[ActivationName, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, LEAKY_RELU_SLOPE * x),
    "sigmoid": lambda x: scipy.special.expit(x),  # The lambda defers the import of scipy.special.
    "log": np.log,
    "softmax": lambda x: softmax(x, axis=1),
}


@node_dataclass
class ActivationNode(Node):
    """An activation function of the only source."""

    function: ActivationName

    @property
    def n_columns(self) -> int:
        return self.sources[0].n_columns

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        return _ACTIVATION_FUNCTIONS[self.function](tables[0].values)

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Use the slope of the secant, which is DeepLIFT's rescale rule, or quadrature for the softmax."""
        activate = _ACTIVATION_FUNCTIONS[self.function]
        start = starts[0].values.astype(float)
        delta = ends[0].values - start
        if self.function != "softmax":
            delta = np.where(delta == 0, 1e-7, delta)
            return [(direction * (activate(start + delta) - activate(start)) / delta).astype(np.float32)]
        gradient = np.zeros_like(start)
        for t, weight in compute_gauss_legendre(_N_SOFTMAX_QUADRATURE_POINTS):
            probabilities = activate(start + t * delta)
            gradient += weight * probabilities * (direction - (probabilities * direction).sum(axis=1, keepdims=True))
        return [gradient]


@node_dataclass
class AttentionNode(Node):
    """Scaled dot-product self-attention among a sample's tokens, with a residual connection.

    The concatenated columns of the sources are split into tokens. Those of a source that the sample lacks are masked
    as keys, and their output is 0.
    """

    #: The concatenated query, key and value projections, of shapes (token_size, 3 * token_size) and (3 * token_size,).
    weights: np.ndarray
    bias: np.ndarray

    @cached_property
    def n_columns(self) -> int:
        return sum(source.n_columns for source in self.sources)

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        tokens, token_mask = self._split_tokens(tables)
        _, _, value, attention = self._compute_attention_terms(tokens, token_mask)
        return ((tokens + attention @ value) * token_mask).reshape(len(tokens), -1)

    def compute_attention_weights(self, tables: NodeOutputs) -> np.ndarray:
        """Return the weight of each key for each query, with shape (n_samples, n_queries, n_keys)."""
        return self._compute_attention_terms(*self._split_tokens(tables))[3]

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Use the gradient at the midpoint, which is accurate only if `starts` and `ends` are close."""
        start_tokens, token_mask = self._split_tokens(starts)
        tokens = (start_tokens + self._split_tokens(ends)[0]) / 2
        query, key, value, attention = self._compute_attention_terms(tokens, token_mask)
        grad_output = direction.reshape(tokens.shape) * token_mask
        grad_attention = grad_output @ value.mT
        grad_logits = attention * (grad_attention - (attention * grad_attention).sum(axis=2, keepdims=True))
        grad_logits /= len(self.weights) ** 0.5
        grad_qkv = np.concatenate([grad_logits @ key, grad_logits.mT @ query, attention.mT @ grad_output], axis=2)
        grad_tokens = grad_output + grad_qkv @ self.weights.T
        return split_columns_by_source(self.sources, grad_tokens.reshape(len(tokens), -1))

    def _split_tokens(self, tables: NodeOutputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the tokens, (n_samples, n_tokens, token_size), and their presence, (n_samples, n_tokens, 1)."""
        token_size = len(self.weights)
        values = np.hstack([table.values for table in tables])
        token_counts = [source.n_columns // token_size for source in self.sources]
        token_mask = np.repeat(np.column_stack([table.present_mask for table in tables]), token_counts, axis=1)
        return values.reshape(len(values), -1, token_size), token_mask[..., None]

    def _compute_attention_terms(self, tokens: np.ndarray, token_mask: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the queries, keys, values and attention weights."""
        query, key, value = np.split(tokens @ self.weights + self.bias, 3, axis=2)
        logits = np.where(token_mask.mT, query @ key.mT / len(self.weights) ** 0.5, -1e9)
        return query, key, value, softmax(logits, axis=2)


@node_dataclass
class GraphConvolutionNode(Node):
    """MOGONET's aggregation: the weighted mean of a sample's message and those of similar training samples.

    The sources are the features and the messages. A sample has an edge to itself, and to each training sample whose
    features have a cosine similarity of at least `threshold` with its own.
    """

    #: The outputs of the two sources for the training samples.
    training_features: np.ndarray
    training_messages: np.ndarray
    threshold: float

    @property
    def n_columns(self) -> int:
        return self.training_messages.shape[1]

    @property
    def has_training_samples(self) -> bool:
        return True

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        self_weights, neighbour_weights = self._compute_aggregation_weights(tables[0].values)
        return self_weights * tables[1].values + neighbour_weights @ self.training_messages

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Attribute the effect of changed edges, which has no gradient, to the features by their squared change."""
        message_gradient = self._compute_aggregation_weights(ends[0].values)[0] * direction
        total_effect = (direction * (self.compute_output(ends) - self.compute_output(starts))).sum(
            axis=1, keepdims=True
        )
        message_effect = (message_gradient * (ends[1].values - starts[1].values)).sum(axis=1, keepdims=True)
        delta = ends[0].values - starts[0].values
        squared_distance = np.maximum((delta**2).sum(axis=1, keepdims=True), 1e-30)
        return [(total_effect - message_effect) * delta / squared_distance, message_gradient]

    def _compute_aggregation_weights(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the self-loops, (n_samples, 1), and of the edges, (n_samples, n_training_samples)."""
        edge_weights = compute_edge_weights(features, self.training_features, self.threshold)
        degrees = 1 + np.abs(edge_weights).sum(axis=1, keepdims=True)
        return 1 / degrees, edge_weights / degrees


@node_dataclass
class OuterProductNode(Node):
    """The flattened outer product of two sources. The second source's columns vary fastest."""

    @cached_property
    def n_columns(self) -> int:
        return self.sources[0].n_columns * self.sources[1].n_columns

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        left, right = (table.values for table in tables)
        return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Use the gradient at the midpoint, which is the exact mean for a bilinear function."""
        left, right = ((start.values + end.values) / 2 for start, end in zip(starts, ends, strict=True))
        grad_output = direction.reshape(len(left), left.shape[1], right.shape[1])
        return [np.einsum("nij,nj->ni", grad_output, right), np.einsum("nij,ni->nj", grad_output, left)]


def compute_edge_weights(features: np.ndarray, reference_features: np.ndarray, threshold: float) -> np.ndarray:
    """Return the cosine similarities between the rows of two arrays, with 0 for those below `threshold`."""
    similarities = _normalise_rows(features) @ _normalise_rows(reference_features).T
    return similarities * (similarities >= threshold - _EDGE_THRESHOLD_TOLERANCE)


def compute_edge_threshold(features: np.ndarray, k: float) -> float:
    """Return the cosine similarity at which the rows of `features` have `k` edges on average, self-loops included."""
    similarities = (_normalise_rows(features) @ _normalise_rows(features).T)[np.triu_indices(len(features), 1)]
    if not len(similarities):
        return 2.0  # No cosine reaches it.
    n_edges = int((k - 1) * len(features) / 2) + 1
    return float(np.sort(similarities)[-n_edges:][0])


def build_adjacency_matrix(features: np.ndarray, train_mask: np.ndarray, k: float) -> np.ndarray:
    """Return the row-normalised adjacency matrix of self-loops and edges to similar samples in `train_mask`."""
    edge_weights = (
        compute_edge_weights(features, features, compute_edge_threshold(features[train_mask], k)) * train_mask
    )
    np.fill_diagonal(edge_weights, 1)
    return edge_weights / np.abs(edge_weights).sum(axis=1, keepdims=True)


def _normalise_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
