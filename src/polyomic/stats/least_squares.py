"""Weighted least squares of many features on one `LinearDesign`, with missing values and fixed subject effects."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polyomic.stats.linear_design import LinearDesign

#: In values. Small enough for the processor's cache.
_CHUNK_SIZE = 200_000
#: Relative to the total weight. It makes rank-deficient systems solvable, and changes no estimable contrast noticeably.
_RIDGE = 1e-9
#: A contrast whose variance is above this fraction of 1 / ridge is determined by the ridge alone, so not estimable.
_MAX_RELATIVE_VARIANCE = 1e-4
#: Relative to the sum of squares about 0: the square of ten times float32's precision.
ROUNDING_VARIANCE = 1e-12
#: A heuristic floor of 1 minus a cell's leverage, which keeps the sandwich variance finite.
_MIN_LEVERAGE_COMPLEMENT = 0.05


class LinearFit(NamedTuple):
    """The fits of a `LinearDesign`. The last axis of each array is the feature."""

    #: Contrasts × features, and NaN where a contrast is not estimable.
    estimates: np.ndarray
    #: The variances of `estimates` for a residual variance of 1.
    unscaled_variances: np.ndarray
    #: The HC2 sandwich variances of `estimates`, clustered by subject, or 0 if they were not requested.
    sandwich_variances: np.ndarray
    #: The residual variance. It is 0 for an exact fit.
    variances: np.ndarray
    degrees_of_freedom: np.ndarray
    #: The sum of squares that all terms explain beyond the nuisance columns, and its degrees of freedom.
    term_sum_of_squares: np.ndarray
    term_degrees_of_freedom: np.ndarray


def fit_linear_models(
    design: LinearDesign, values: np.ndarray, weights: np.ndarray | None = None, *, with_sandwich: bool = False
) -> LinearFit:
    """Fit each column of `values` (cells × features), leaving out NaN. `weights` are precisions of the same shape."""
    contrast_arrays = np.empty((3, len(design.contrasts), values.shape[1]))
    feature_arrays = np.empty((4, values.shape[1]))
    fit = LinearFit(*contrast_arrays, *feature_arrays)
    for columns, solver, chunk in _iter_chunks(design, values, weights):
        for array, result in zip(fit, solver.fit(chunk, with_sandwich), strict=True):
            array[..., columns] = result
    return fit


def compute_residuals(design: LinearDesign, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unweighted residuals of `values` (cells × features), 0 for NaN, and their degrees of freedom."""
    residuals = np.empty_like(values)
    degrees_of_freedom = np.empty(values.shape[1])
    for columns, solver, chunk in _iter_chunks(design, values, None):
        residuals[:, columns] = solver.solve(chunk)[2] * solver.weights
        degrees_of_freedom[columns] = solver.degrees_of_freedom
    return residuals, degrees_of_freedom


def compute_leverages(design: LinearDesign, *, with_intercepts: bool = True) -> np.ndarray:
    """Return each cell's leverage in the unweighted fit of a feature without missing values."""
    solver = _Solver(design, np.ones((len(design.blocks), 1)))
    centred = solver.centre(design.matrix)
    leverages = ((centred @ solver.inverse[0]) * centred).sum(axis=1)
    return leverages + with_intercepts / np.bincount(design.blocks)[design.blocks]


def _iter_chunks(
    design: LinearDesign, values: np.ndarray, weights: np.ndarray | None
) -> Iterator[tuple[np.ndarray, _Solver, np.ndarray]]:
    """Yield column indices, their solver and their values with 0 for NaN. Complete, unweighted columns share one."""
    n_cells, n_columns = design.matrix.shape
    is_shared = ~np.isnan(values).any(axis=0) & (weights is None)

    def split_columns(mask: np.ndarray, size_per_feature: int) -> list[np.ndarray]:
        columns = np.flatnonzero(mask)
        width = max(16, _CHUNK_SIZE // size_per_feature)
        return [columns[start : start + width] for start in range(0, len(columns), width)]

    shared_solver = _Solver(design, np.ones((n_cells, 1)))
    for columns in split_columns(is_shared, n_cells):
        yield columns, shared_solver, values.take(columns, axis=1).astype(float)
    for columns in split_columns(~is_shared, n_cells + n_columns**2 + design.contrasts.size):
        chunk = values.take(columns, axis=1).astype(float)
        is_observed = ~np.isnan(chunk)
        chunk_weights = np.where(is_observed, 1.0 if weights is None else weights.take(columns, axis=1), 0)
        yield columns, _Solver(design, chunk_weights.astype(float)), np.where(is_observed, chunk, 0)


class _Solver:
    """The normal equations for `weights`, of shape (n_cells, n_features) or (n_cells, 1) for all features.

    The blocks' intercepts are absorbed by centring (Frisch-Waugh-Lovell), so the cost is linear in the subjects.
    """

    def __init__(self, design: LinearDesign, weights: np.ndarray) -> None:
        self.design = design
        self.weights = weights
        self._block_weights = np.maximum(design.block_indicators @ weights, 1e-300)
        self._ridge = _RIDGE * np.maximum(weights.sum(axis=0), 1e-30)

    @cached_property
    def degrees_of_freedom(self) -> np.ndarray:
        """The residual degrees of freedom."""
        n_intercepts = (self._block_weights > 1e-300).sum(axis=0)
        return np.maximum((self.weights > 0).sum(axis=0) - n_intercepts - self._compute_rank(self.inverse), 0)

    def solve(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the right-hand sides and the coefficients, as features × columns, and the residuals."""
        right_sides = (self.centre(values) * self.weights).T @ self.design.matrix
        coefficients = _multiply(self.inverse, right_sides)
        return right_sides, coefficients, self.centre(values - self.design.matrix @ coefficients.T)

    def fit(self, values: np.ndarray, with_sandwich: bool) -> LinearFit:
        right_sides, coefficients, residuals = self.solve(values)
        n_terms = self.design.terms.shape[1]
        vectors = self._contrast_vectors
        unscaled_variances = ((vectors @ self.inverse[:, :n_terms, :n_terms]) * vectors).sum(axis=2).T
        is_estimable = (unscaled_variances > 0) & (unscaled_variances * self._ridge < _MAX_RELATIVE_VARIANCE)

        sum_of_squares = (residuals**2 * self.weights).sum(axis=0)
        is_exact = sum_of_squares <= ROUNDING_VARIANCE * (values**2 * self.weights).sum(axis=0)
        nuisance_sides = right_sides[:, n_terms:]
        nuisance_sum_of_squares = (nuisance_sides * _multiply(self._nuisance_inverse, nuisance_sides)).sum(axis=1)
        return LinearFit(
            estimates=np.where(is_estimable, _multiply(vectors, coefficients[:, :n_terms]).T, np.nan),
            unscaled_variances=np.where(is_estimable, unscaled_variances, np.nan),
            sandwich_variances=self._compute_sandwich_variances(residuals) if with_sandwich else np.zeros(1),
            variances=np.where(is_exact, 0, sum_of_squares) / np.maximum(self.degrees_of_freedom, 1),
            degrees_of_freedom=self.degrees_of_freedom,
            term_sum_of_squares=np.maximum((right_sides * coefficients).sum(axis=1) - nuisance_sum_of_squares, 0),
            term_degrees_of_freedom=self._compute_rank(self.inverse) - self._compute_rank(self._nuisance_inverse),
        )

    @cached_property
    def _gram(self) -> np.ndarray:
        """Features × columns × columns: the weighted cross-products of the centred design matrix."""
        matrix, indicators = self.design.matrix, self.design.block_indicators
        products = np.stack([self.weights.T @ (matrix * column[:, None]) for column in matrix.T], axis=1)
        block_sums = np.stack([(indicators * column) @ self.weights for column in matrix.T], axis=2)
        scaled_sums = (block_sums / np.sqrt(self._block_weights)[..., None]).transpose(1, 0, 2)
        return products - scaled_sums.mT @ scaled_sums

    @cached_property
    def inverse(self) -> np.ndarray:
        return self._invert(self._gram)

    @cached_property
    def _nuisance_inverse(self) -> np.ndarray:
        n_terms = self.design.terms.shape[1]
        return self._invert(self._gram[:, n_terms:, n_terms:])

    @cached_property
    def _contrast_vectors(self) -> np.ndarray:
        """Features × contrasts × terms. Pooled classes are weighted by the cells in which a feature was measured."""
        vectors = self.design.contrasts.to_numpy()[None]
        if not self.design.pools_classes:
            return vectors
        pooled_sizes = (vectors < 0) * ((self.weights > 0).T @ self.design.terms.to_numpy())[:, None]
        return np.maximum(vectors, 0) - pooled_sizes / np.maximum(pooled_sizes.sum(axis=2, keepdims=True), 1e-30)

    def _invert(self, gram: np.ndarray) -> np.ndarray:
        return np.linalg.inv(gram + self._ridge[:, None, None] * np.eye(gram.shape[1]))

    def _compute_rank(self, inverse: np.ndarray) -> np.ndarray:
        return np.round(inverse.shape[1] - self._ridge * np.trace(inverse, axis1=1, axis2=2))

    def centre(self, values: np.ndarray) -> np.ndarray:
        """Subtract the weighted mean of each block."""
        means = self.design.block_indicators @ (values * self.weights) / self._block_weights
        return values - (means[self.design.blocks] if self.design.is_paired else means)

    def _compute_sandwich_variances(self, residuals: np.ndarray) -> np.ndarray:
        design = self.design
        # A subject's own intercept does not shrink the sum over its cells.
        leverages = compute_leverages(design, with_intercepts=not design.is_paired)
        scores = self.weights * residuals / np.sqrt(np.maximum(1 - leverages, _MIN_LEVERAGE_COMPLEMENT))[:, None]
        variances = []
        for directions in (self._contrast_vectors @ self.inverse[:, : design.terms.shape[1]]).transpose(1, 2, 0):
            influence = self.centre(design.matrix @ directions) * scores
            variances.append(
                ((design.block_indicators @ influence if design.is_paired else influence) ** 2).sum(axis=0)
            )
        return np.array(variances)


def _multiply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each row of `vectors` by its matrix, or by the only one."""
    return vectors @ matrices[0].T if len(matrices) == 1 else np.matvec(matrices, vectors)
