"""Weighted ridge regression along a penalty path, in the primal or the dual form, whichever is smaller."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import ssyrk

from polyomic.models.core.cache import CacheNamespace
from polyomic.models.core.folds import ViewBlock
from polyomic.models.core.screening import centre_response, get_output_basis
from polyomic.models.core.search import Candidate
from polyomic.models.core.training_set import InnerFold
from polyomic.models.solvers.lanczos import solve_shifted_systems
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import LinearNode, SelectNode
from polyomic.predictor.nodes.preprocessing import take_columns

#: Multiples of the samples' mean squared norm. Heuristic: steps of half a decade.
RIDGE_PENALTIES = np.geomspace(0.01, 10, 7)
#: A fraction of the trace, near float32's machine epsilon. It keeps collinear systems positive definite.
_DIAGONAL_JITTER = 2e-7
#: Training rows whose mean squared norm is below this fraction of the largest are rounding error, and get no fit.
_MIN_RELATIVE_SQUARED_NORM = 1e-5
#: The number of matrix elements that are copied at once.
_CHUNK_SIZE = 8_000_000
#: The number of features that are added to a Gram matrix at once, so that their copy stays in the processor's cache.
_GRAM_CHUNK_FEATURES = 384
#: The float32 values in a cache line. Gathering columns that lie further apart reads less memory than a full pass.
_CACHE_LINE_VALUES = 16


class _Moments(NamedTuple):
    """The sufficient statistics of the primal problem, for unscaled features."""

    #: Ascending indices into the concatenated views.
    feature_indices: np.ndarray
    #: XᵀWX.
    scatter: np.ndarray
    #: XᵀWy, with y in the basis of `get_output_basis`.
    response_products: np.ndarray
    #: Unweighted, of shape (n_features,).
    mean_squares: np.ndarray

    def take_features(self, feature_indices: np.ndarray) -> _Moments:
        """Return the moments of a subset of `self.feature_indices`."""
        if len(feature_indices) == len(self.feature_indices):
            return self
        rows = np.searchsorted(self.feature_indices, feature_indices)
        return _Moments(
            feature_indices, _take_submatrix(self.scatter, rows), self.response_products[rows], self.mean_squares[rows]
        )


#: By the nodes of the views.
_MOMENT_CACHE: CacheNamespace[tuple[Node, ...], list[_Moments]] = CacheNamespace("ridge moments")


class _RidgePath(NamedTuple):
    """The fits at all penalties, with their outputs in the basis of `get_output_basis`."""

    #: Of shape (n_penalties, n_held_out, n_basis_rows).
    held_out_scores: np.ndarray
    #: Maps a penalty's index to the coefficients of the unscaled features, of shape (n_basis_rows, n_features).
    compute_coefficients: Callable[[int], np.ndarray]


def fit_ridge_candidates(
    fold: InnerFold, features: SelectNode, penalties: np.ndarray = RIDGE_PENALTIES
) -> list[Candidate]:
    """Regress the working response on `features`, and return one candidate for each of `penalties`."""
    blocks = [block for block in fold.blocks.values() if block.node in features.sources]
    train_mask = np.logical_or.reduce([block.train_mask for block in blocks])
    basis = get_output_basis(fold.working_residuals.residuals.shape[1])
    solve = _solve_primal if features.n_columns < np.count_nonzero(train_mask) else _solve_dual
    path = solve(fold, features, blocks, train_mask, penalties)

    @cache
    def build_member(penalty_index: int) -> LinearNode:
        by_block = features.distribute_to_sources(basis.T.dot(path.compute_coefficients(penalty_index)))
        return LinearNode.from_weights({block.node: weights.T for block, weights in zip(blocks, by_block, strict=True)})

    return [
        Candidate(scores, partial(build_member, index)) for index, scores in enumerate(path.held_out_scores @ basis)
    ]


def _solve_dual(
    fold: InnerFold, features: SelectNode, blocks: list[ViewBlock], train_mask: np.ndarray, penalties: np.ndarray
) -> _RidgePath:
    """Solve the n_samples × n_samples system. Feature coefficients are computed only for a selected candidate."""
    is_whole_view = len(blocks) == 1 and features.n_columns == blocks[0].node.n_columns
    gram = blocks[0].get_gram() if is_whole_view and features.scale is None else _compute_gram(blocks, features)
    rows = np.flatnonzero(train_mask)
    response, sqrt_weights = _weight_response(fold, train_mask)
    system = _take_submatrix(gram, rows)
    mean_squared_norm = system.trace() / len(rows)
    system *= sqrt_weights
    system *= sqrt_weights.T
    dual_path = np.zeros((len(penalties), len(train_mask), response.shape[1]), np.float32)
    if mean_squared_norm > _MIN_RELATIVE_SQUARED_NORM * gram.diagonal().max():
        dual_path[:, rows] = sqrt_weights * _solve_penalty_path(system, response, penalties * mean_squared_norm)

    def compute_coefficients(penalty_index: int) -> np.ndarray:
        products = [
            _multiply_columns(dual_path[penalty_index].T, block.values, columns)
            for block, columns in zip(blocks, features.columns, strict=True)
        ]
        return np.concatenate(products, axis=1) * _get_feature_scale(features) ** 2

    return _RidgePath(gram.compress(~fold.train_mask, axis=0) @ dual_path, compute_coefficients)


def _solve_primal(
    fold: InnerFold, features: SelectNode, blocks: list[ViewBlock], train_mask: np.ndarray, penalties: np.ndarray
) -> _RidgePath:
    """Solve the n_features × n_features normal equations."""
    moments = _get_moments(fold, features, blocks, train_mask)
    scale = _get_feature_scale(features)[:, None]
    mean_squared_norm = max(moments.mean_squares @ scale[:, 0] ** 2, 1e-12)
    system = moments.scatter * scale
    system *= scale.T
    path = scale * _solve_penalty_path(system, scale * moments.response_products, penalties * mean_squared_norm)
    held_out_scores = _take_rows(blocks, features.columns, ~fold.train_mask) @ np.concatenate(path, axis=1)
    return _RidgePath(
        held_out_scores.reshape(-1, len(path), path.shape[2]).swapaxes(0, 1),
        lambda penalty_index: path[penalty_index].T,
    )


def _weight_response(fold: InnerFold, train_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the response in the basis of `get_output_basis` times the weights' square roots, and those as a column."""
    response, weights = centre_response(fold, train_mask)
    sqrt_weights = np.sqrt(weights, dtype=np.float32)[:, None]
    return sqrt_weights * (response @ get_output_basis(response.shape[1]).T).astype(np.float32), sqrt_weights


def _compute_gram(blocks: list[ViewBlock], features: SelectNode) -> np.ndarray:
    """Return the Gram matrix of the selected and scaled `features`, of shape (n_samples, n_samples)."""
    n_samples = len(blocks[0].values)
    triangle = np.zeros((n_samples, n_samples), np.float32, order="F")
    scale = _get_feature_scale(features)
    n_added = 0
    for block, columns in zip(blocks, features.columns, strict=True):
        for start in range(0, len(columns), _GRAM_CHUNK_FEATURES):
            chunk = block.values.take(columns[start : start + _GRAM_CHUNK_FEATURES], axis=1, mode="wrap")
            chunk *= scale[n_added : n_added + chunk.shape[1]]
            triangle = ssyrk(1, chunk.T, beta=1, c=triangle, trans=True, lower=True, overwrite_c=True)
            n_added += chunk.shape[1]
    gram = np.add(triangle, triangle.T, order="C")
    np.fill_diagonal(gram, triangle.diagonal())
    return gram


def _multiply_columns(rows: np.ndarray, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `rows @ values[:, columns]`, in the order of operations that reads less memory."""
    if _CACHE_LINE_VALUES * len(columns) < values.shape[1]:
        return rows @ take_columns(values, columns)
    return take_columns(rows @ values, columns)


def _take_submatrix(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return a copy of the rows and columns at `indices`."""
    return take_columns(matrix.take(indices, axis=0), indices)


def _get_feature_scale(features: SelectNode) -> np.ndarray:
    return np.ones(features.n_columns, np.float32) if features.scale is None else features.scale.astype(np.float32)


def _get_moments(fold: InnerFold, features: SelectNode, blocks: list[ViewBlock], train_mask: np.ndarray) -> _Moments:
    """Return the moments of `features`, from those of a cached superset if there is one.

    That is the usual case, since most base learners only rescale or subset the same features.
    """
    cached_moments = fold.cache.get_entries(_MOMENT_CACHE).setdefault(tuple(features.sources), [])
    offsets = np.cumsum([0, *(block.node.n_columns for block in blocks[:-1])])
    feature_indices = np.concatenate(
        [columns + offset for columns, offset in zip(features.columns, offsets, strict=True)]
    )
    for moments in cached_moments:
        if np.isin(feature_indices, moments.feature_indices).all():
            return moments.take_features(feature_indices)

    response, sqrt_weights = _weight_response(fold, train_mask)
    scatter = np.zeros((features.n_columns, features.n_columns), np.float32)
    response_products = np.zeros((features.n_columns, response.shape[1]))
    mean_squares = np.zeros(features.n_columns)
    rows = np.flatnonzero(train_mask)
    for chunk in _iter_row_chunks(len(rows), features.n_columns):
        values = _take_rows(blocks, features.columns, rows[chunk])
        mean_squares += np.einsum("ij,ij->j", values, values) / len(rows)
        values *= sqrt_weights[chunk]
        scatter += values.T @ values
        response_products += values.T @ response[chunk]
    moments = _Moments(feature_indices, scatter, response_products, mean_squares)
    cached_moments.append(moments)
    return moments


def _take_rows(blocks: list[ViewBlock], columns_by_block: tuple[np.ndarray, ...], rows: np.ndarray) -> np.ndarray:
    """Return a copy of `rows` of the selected columns of all blocks, concatenated."""
    matrices = [
        take_columns(block.values[rows], columns) for block, columns in zip(blocks, columns_by_block, strict=True)
    ]
    return matrices[0] if len(matrices) == 1 else np.hstack(matrices)


def _iter_row_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    step = max(1, _CHUNK_SIZE // n_columns)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _solve_penalty_path(system: np.ndarray, right_hand_side: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Solve `(system + penalty · I) x = right_hand_side` for each of `penalties`.

    `system` is float32. The result has shape (n_penalties, *right_hand_side.shape).
    """
    shifts = penalties + _DIAGONAL_JITTER * system.trace()
    return np.array([solve_shifted_systems(system, column, shifts) for column in right_hand_side.T]).transpose(1, 2, 0)
