"""The node for kernel machines, with their integrated gradients."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from polyomic.predictor.node import Node, NodeOutputs, compute_gauss_legendre, node_dataclass
from polyomic.predictor.nodes.linear import LinearNode

KernelName = Literal["linear", "polynomial", "rbf"]

#: Exact for the polynomial kernel. For the RBF kernel, more points would trade time for accuracy far from the mean.
_N_QUADRATURE_POINTS = 12


@node_dataclass
class KernelNode(Node):
    """`K @ dual_coefficients + bias`, where K is the kernel between the concatenated sources and the training rows."""

    #: For each source, an array of shape (n_training_samples, source.n_columns).
    training_rows: tuple[np.ndarray, ...]
    function: KernelName
    #: The divisor of inner products and squared distances: 1 / gamma in scikit-learn's terms.
    inner_product_scale: float
    #: Shape (n_training_samples, n_columns).
    dual_coefficients: np.ndarray
    bias: np.ndarray

    @property
    def n_columns(self) -> int:
        return len(self.bias)

    @property
    def has_training_samples(self) -> bool:
        return True

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        blocks = [table.values for table in tables]
        kernel = compute_kernel(
            self.function,
            self.inner_product_scale,
            self._compute_inner_products(blocks),
            _compute_row_dots(blocks, blocks),
            _compute_row_dots(self.training_rows, self.training_rows),
        )
        return kernel @ self.dual_coefficients + self.bias

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Integrate over x(t) = (1 - t) * start + t * end.

        Inner products are linear in t and squared norms quadratic, so no quadrature point needs the features.
        """
        start_blocks = [table.values for table in starts]
        end_blocks = [table.values for table in ends]
        start_products = self._compute_inner_products(start_blocks)
        end_products = self._compute_inner_products(end_blocks)
        norm_coefficients = np.array(
            [
                _compute_row_dots(start_blocks, start_blocks),
                2 * _compute_row_dots(start_blocks, end_blocks),
                _compute_row_dots(end_blocks, end_blocks),
            ]
        )
        training_squared_norms = _compute_row_dots(self.training_rows, self.training_rows)
        grad_kernel = direction @ self.dual_coefficients.T

        # The gradient is a linear combination of the training rows and, for the RBF kernel, of the two end points.
        training_weights = np.zeros_like(end_products)
        end_weights = np.zeros_like(end_products[:, :1])
        for t, weight in compute_gauss_legendre(_N_QUADRATURE_POINTS):
            products = (1 - t) * start_products + t * end_products
            squared_norms = np.array([(1 - t) ** 2, t * (1 - t), t**2]) @ norm_coefficients
            derivative = self._compute_kernel_derivative(products, squared_norms, training_squared_norms)
            grad_products = weight * grad_kernel * derivative
            training_weights += grad_products
            end_weights += t * grad_products.sum(axis=1, keepdims=True)
        gradients = [training_weights @ rows for rows in self.training_rows]
        if self.function != "rbf":
            return gradients
        start_weights = training_weights.sum(axis=1, keepdims=True) - end_weights
        return [
            gradient - start_weights * start - end_weights * end
            for gradient, start, end in zip(gradients, start_blocks, end_blocks, strict=True)
        ]

    def _compute_inner_products(self, blocks: list[np.ndarray]) -> np.ndarray:
        """Return the inner products with the training rows, of shape (n_samples, n_training_samples)."""
        return np.sum([block @ rows.T for block, rows in zip(blocks, self.training_rows, strict=True)], axis=0)

    def _compute_kernel_derivative(
        self, products: np.ndarray, squared_norms: np.ndarray, training_squared_norms: np.ndarray
    ) -> np.ndarray:
        """Return the derivative of the kernel with respect to the inner `products`."""
        scale = self.inner_product_scale
        if self.function == "rbf":
            return 2 / scale * compute_kernel("rbf", scale, products, squared_norms, training_squared_norms)
        if self.function == "polynomial":
            return 3 / 8 * (products / scale + 1) ** 2 / scale
        return np.full_like(products, 1 / scale)


def build_kernel_machine(
    training_rows: Mapping[Node, np.ndarray],
    function: KernelName,
    scale: float,
    dual_coefficients: np.ndarray,
    bias: np.ndarray,
) -> Node:
    """Return a `KernelNode` or, for the linear kernel, a `LinearNode`, which stores no training samples."""
    if function != "linear":
        return KernelNode(tuple(training_rows), tuple(training_rows.values()), function, scale, dual_coefficients, bias)
    scaled_duals = (dual_coefficients.T / scale).astype(np.float32)
    return LinearNode.from_weights({source: (scaled_duals @ rows).T for source, rows in training_rows.items()}, bias)


def compute_kernel(
    function: KernelName,
    scale: float,
    products: np.ndarray,
    row_squared_norms: np.ndarray,
    column_squared_norms: np.ndarray,
) -> np.ndarray:
    """Return the kernel matrix of two sets of samples, from their inner `products` and their squared norms.

    The polynomial kernel is cubic, and normalised to 1 where the inner product equals `scale`.
    """
    if function == "rbf":
        return np.exp((2 * products - row_squared_norms[:, None] - column_squared_norms) / scale)
    if function == "polynomial":
        return (products / scale + 1) ** 3 / 8
    return products / scale


def _compute_row_dots(left_blocks: Sequence[np.ndarray], right_blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the row-wise dot products of two matrices, each given as blocks of columns."""
    block_pairs = zip(left_blocks, right_blocks, strict=True)
    return np.sum([np.einsum("ij,ij->i", left, right) for left, right in block_pairs], axis=0)
