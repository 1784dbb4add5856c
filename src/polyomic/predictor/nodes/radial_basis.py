"""The node for radial basis functions around synthetic landmarks."""

import numpy as np

from polyomic.predictor.node import Node, NodeOutputs, node_dataclass

#: In standard deviations. A value that was imputed by the training mean lies within it, despite rounding.
_MISSING_TOLERANCE = 1e-3
#: The number of values that are squared at once, which bounds the temporary arrays.
_CHUNK_SIZE = 250_000


@node_dataclass
class RadialBasisNode(Node):
    """The Laplacian kernel between the only source and each landmark, minus `mean`. It is 0 for an absent sample.

    The kernel is exp(−d / √(2 · n_features · mean_square)) at the Euclidean distance d. A standardised value of 0 is a
    missing one, which adds its expected square to d². So missing features do not move a sample towards the centre.
    """

    #: Columns that are orthonormal or 0, of shape (n_features, n_axes).
    axes: np.ndarray
    #: The landmarks' coordinates on `axes`, of shape (n_columns, n_axes).
    landmarks: np.ndarray
    #: Of the observed training values.
    mean_square: float
    #: Shape (n_columns,).
    mean: np.ndarray

    @property
    def n_columns(self) -> int:
        return len(self.landmarks)

    def compute_output(self, tables: NodeOutputs) -> np.ndarray:
        values, present_mask = tables[0]
        return (np.exp(-self._compute_distances(values)) - self.mean) * present_mask[:, None]

    def compute_gradients(self, starts: NodeOutputs, ends: NodeOutputs, direction: np.ndarray) -> list[np.ndarray]:
        """Chain the slopes of secants, as DeepLIFT's rescale rule does, so that attributions sum exactly."""
        start, (end, present_mask) = starts[0].values, ends[0]
        start_distances, end_distances = (self._compute_distances(values).astype(float) for values in (start, end))
        step = np.where(end_distances == start_distances, 1e-12, end_distances - start_distances)
        # Of the kernel against the squared distance.
        slopes = np.exp(-start_distances) * np.expm1(-step) / step / (start_distances + end_distances + 1e-12)
        grad_squares = (direction * slopes * present_mask[:, None] / self._squared_length_scale).astype(np.float32)
        # Of each feature's term in the squared norm.
        square_changes = self._compute_squares(end) - self._compute_squares(start)
        norm_slopes = np.divide(square_changes, end - start, out=np.zeros_like(square_changes), where=end != start)
        return [grad_squares.sum(axis=1, keepdims=True) * norm_slopes - 2 * grad_squares @ self.landmarks @ self.axes.T]

    def validate_fields(self) -> None:
        if not self.mean_square > 0:
            raise ValueError("a radial basis has a mean square that is not positive")

    @property
    def _squared_length_scale(self) -> float:
        """The mean squared distance between two training samples."""
        return 2 * len(self.axes) * self.mean_square

    def _compute_squares(self, values: np.ndarray) -> np.ndarray:
        """Return the squares of `values`, with `mean_square` for the missing ones."""
        squares = values * values
        np.putmask(squares, squares < _MISSING_TOLERANCE**2, self.mean_square)
        return squares

    def _compute_distances(self, values: np.ndarray) -> np.ndarray:
        """Return the distances in units of the length scale, of shape (n_samples, n_columns)."""
        chunks = np.array_split(values, values.size // _CHUNK_SIZE + 1)
        squared_norms = np.concatenate([self._compute_squares(chunk).sum(axis=1) for chunk in chunks])
        products = values @ self.axes @ self.landmarks.T
        squared_distances = squared_norms[:, None] - 2 * products + np.vecdot(self.landmarks, self.landmarks)
        return np.sqrt(np.maximum(squared_distances, 0) / self._squared_length_scale)
