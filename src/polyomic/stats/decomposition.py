"""Principal components from the smaller of the Gram matrix and the covariance matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy

#: Relative to the largest eigenvalue. Smaller ones are within about ten times float32's rounding error.
_MIN_RELATIVE_EIGENVALUE = 1e-6
#: Up to this many rows or columns, an exact SVD is about as fast as a randomised one.
_MAX_EXACT_SVD_SIZE = 32


@dataclass(frozen=True)
class RowSpace:
    """An orthonormal basis `X.T @ dual_basis` of the training rows of `X`, by decreasing eigenvalue.

    With the training rows' Gram matrix K = QΛQᵀ, `dual_basis` is QΛ^-½ in those rows, and zero in the others. The
    weights of a ridge-penalised linear model lie in this space, however many features there are.
    """

    dual_basis: np.ndarray
    eigenvalues: np.ndarray

    @classmethod
    def from_gram(cls, gram: np.ndarray, train_mask: np.ndarray) -> RowSpace:
        """Decompose the training block of `gram`, which has shape (n_samples, n_samples)."""
        eigenvalues, eigenvectors = scipy.linalg.eigh(
            gram[np.ix_(train_mask, train_mask)], driver="evd", check_finite=False
        )
        retained = np.flatnonzero(eigenvalues > _MIN_RELATIVE_EIGENVALUE * max(eigenvalues[-1], 0))[::-1]
        dual_basis = np.zeros((len(gram), len(retained)), dtype=gram.dtype)
        dual_basis[train_mask] = eigenvectors[:, retained] / np.sqrt(eigenvalues[retained])
        return cls(dual_basis, eigenvalues[retained])

    def compute_coordinates(self, inner_products: np.ndarray) -> np.ndarray:
        """Return the coordinates of samples in the basis, from their inner products with the rows of `X`."""
        return inner_products @ self.dual_basis


class PrincipalComponents(NamedTuple):
    """The coordinates of all samples on the principal axes of the training rows."""

    #: Of shape (n_samples, n_components).
    coordinates: np.ndarray
    eigenvalues: np.ndarray
    #: Maps weights of shape (n_components, k) to the equivalent weights of shape (n_features, k).
    to_feature_weights: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def fit(
        cls, blocks: Sequence[np.ndarray], train_mask: np.ndarray, compute_gram: Callable[[], np.ndarray]
    ) -> PrincipalComponents:
        """Decompose the column-wise concatenation of `blocks`, without centring it.

        `compute_gram` returns its Gram matrix. It is not called if training samples outnumber the features.
        """
        if sum(block.shape[1] for block in blocks) >= train_mask.sum():
            gram = compute_gram()
            row_space = RowSpace.from_gram(gram, train_mask)

            def to_feature_weights(weights: np.ndarray) -> np.ndarray:
                return np.hstack([(row_space.dual_basis @ weights).T @ block for block in blocks]).T

            return cls(row_space.compute_coordinates(gram), row_space.eigenvalues, to_feature_weights)
        X = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        X_train = X[train_mask]
        column_space = RowSpace.from_gram(X_train.T @ X_train, np.ones(X.shape[1], dtype=bool))
        axes = column_space.dual_basis * np.sqrt(column_space.eigenvalues)
        return cls(X @ axes, column_space.eigenvalues, axes.__matmul__)


def compute_truncated_svd(
    X: np.ndarray, n_components: int, n_iter: int | Literal["auto"] = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading left singular vectors of `X`, each with a positive largest entry, and the singular values.

    Unless `X` is small they are approximate, from `n_iter` power iterations.
    """
    if min(X.shape) > _MAX_EXACT_SVD_SIZE:
        from sklearn.utils.extmath import randomized_svd  # it imports in more time than a small analysis takes

        return randomized_svd(X, n_components, n_iter=n_iter, random_state=0)[:2]
    vectors, singular_values, _ = np.linalg.svd(X, full_matrices=False)
    return orient_columns(vectors)[:, :n_components], singular_values[:n_components]


def orient_columns(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` with each column's sign chosen so that its entry of largest magnitude is positive."""
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
