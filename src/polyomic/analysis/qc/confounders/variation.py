"""A test of whether a column explains variation in a view, among samples with the same outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy

from polyomic.arrays import normalise_columns
from polyomic.data.view import View
from polyomic.stats.basis_expansions import build_hinge_basis
from polyomic.stats.design import Design, compute_orthonormal_basis

#: Bounds the cost of the Gram matrix, which is computed on the smaller side.
_MAX_GRAM_SIZE = 1000
#: The F distribution is too optimistic for features with heavier tails. A normal feature has 3, and at 10 random
#: columns passed 6 to 28 times too often in real proteins and microbiomes.
_MAX_KURTOSIS = 4.5
#: A numeric outcome is removed as a spline with these knots, so that its own categories explain nothing further.
_OUTCOME_KNOT_QUANTILES = (0.2, 0.4, 0.6, 0.8)
#: A column is within the outcome's span if less than this fraction of its norm remains.
_MIN_RELATIVE_NORM = 1e-4


@dataclass(eq=False)
class VariationTest:
    """The test in the preprocessed `views`. It keeps their residuals, which all columns share."""

    views: Mapping[str, View]
    design: Design
    _residuals: dict[tuple[str, bool], _ViewResiduals] = field(default_factory=dict, init=False)

    def compute_p_value(self, columns: np.ndarray, given: np.ndarray | None = None) -> float:
        """Return the Bonferroni-corrected p-value of `columns`, of shape (n_samples, k), over the views.

        The columns `given` are removed from them first. Columns that are constant within subjects are tested on the
        subjects' means.
        """
        design = self.design
        by_subject = design.has_repeats and np.allclose(design.compute_group_means(columns)[design.groups], columns)
        p_values = []
        for name, view in self.views.items():
            if view.present_mask.any() and len(view.features):
                if (name, by_subject) not in self._residuals:
                    self._residuals[name, by_subject] = _ViewResiduals(view, design, by_subject)
                p_values.append(self._residuals[name, by_subject].compute_p_value(columns, given))
        return min(1, len(p_values) * min(p_values)) if p_values else 1.0


class _ViewResiduals:
    """A view's values without the outcome's effect, with a row for each sample or subject."""

    def __init__(self, view: View, design: Design, by_subject: bool) -> None:
        self._present_mask = view.present_mask
        self._design = design.take(view.present_mask)
        self._by_subject = by_subject
        self._outcome_basis = compute_orthonormal_basis(self._select_rows(_expand_outcome(design))).astype(np.float32)
        values = self._select_rows(view.subsample_features())
        if len(values) > _MAX_GRAM_SIZE:
            values = values[:, :: (values.shape[1] - 1) // _MAX_GRAM_SIZE + 1]
        # Rows of equal length keep one outlying sample from making its level significant.
        self._values = self._remove_outcome(normalise_columns(values.T).T.astype(np.float32))
        self._n_dimensions = len(values) - self._outcome_basis.shape[1]

    def compute_p_value(self, columns: np.ndarray, given: np.ndarray | None) -> float:
        """Combine a test of all features together, for a diffuse effect, with one of the most affected feature."""
        columns = self._select_rows(columns)
        residuals = self._remove_outcome(columns)
        if given is not None:
            given_basis = compute_orthonormal_basis(self._remove_outcome(self._select_rows(given)))
            residuals -= given_basis @ (given_basis.T @ residuals)
        has_residual = np.linalg.norm(residuals, axis=0) > _MIN_RELATIVE_NORM * np.linalg.norm(columns, axis=0)
        basis = compute_orthonormal_basis(residuals[:, has_residual]).astype(np.float32)
        rank = basis.shape[1]
        if not 0 < rank < self._n_dimensions or not self._sums_of_squares.any():
            return 1.0
        explained = ((basis.T @ self._values) ** 2).sum(axis=0, dtype=float)
        return min(1, 2 * self._test_total(explained.sum(), rank), 2 * self._test_features(explained, rank))

    def _test_total(self, explained: float, rank: int) -> float:
        """Compare `explained` with that of a random subspace of `rank` dimensions, by its first three moments."""
        n = self._n_dimensions
        total, second_moment, third_moment = self._spectral_moments
        variance = 2 * rank * (n - rank) / (n * (n - 1) * (n + 2)) * second_moment
        if variance <= 0:
            return 1.0
        z = (explained - total * rank / n) / np.sqrt(variance)
        third_cumulant = 8 * rank * (n - rank) * (n - 2 * rank) / n**5 * third_moment
        degrees_of_freedom = 8 / max(third_cumulant / variance**1.5, 0.01) ** 2
        statistic = max(degrees_of_freedom + z * np.sqrt(2 * degrees_of_freedom), 0)
        return float(scipy.special.chdtrc(degrees_of_freedom, statistic))

    def _test_features(self, explained: np.ndarray, rank: int) -> float:
        """Return the Bonferroni-corrected p-value of the largest F statistic."""
        is_testable = self._light_tailed_mask
        if not is_testable.any():
            return 1.0
        r_squared = min((explained[is_testable] / self._sums_of_squares[is_testable]).max(), 1)
        p_value = scipy.special.betaincc(rank / 2, (self._n_dimensions - rank) / 2, r_squared)
        return float(is_testable.sum() * p_value)

    @cached_property
    def _sums_of_squares(self) -> np.ndarray:
        return (self._values**2).sum(axis=0, dtype=float)

    @cached_property
    def _light_tailed_mask(self) -> np.ndarray:
        fourth_powers = (np.square(self._values) ** 2).sum(axis=0, dtype=float)
        # In a small study the kurtosis cannot be large, so a feature must not rest on one or two rows either.
        max_kurtosis = min(_MAX_KURTOSIS, len(self._values) / 3)
        return len(self._values) * fourth_powers < max_kurtosis * self._sums_of_squares**2

    @cached_property
    def _spectral_moments(self) -> tuple[float, float, float]:
        """The sum of the Gram matrix's eigenvalues, and those of their centred squares and cubes."""
        values = self._values
        gram = (values @ values.T if len(values) < values.shape[1] else values.T @ values).astype(float)
        total, squares, cubes = np.trace(gram), (gram**2).sum(), (gram @ gram * gram).sum()
        mean = total / self._n_dimensions
        return total, squares - mean * total, cubes - 3 * mean * squares + 2 * mean**2 * total

    def _select_rows(self, X: np.ndarray) -> np.ndarray:
        X = X[self._present_mask]
        return self._design.compute_group_means(X) if self._by_subject else X

    def _remove_outcome(self, X: np.ndarray) -> np.ndarray:
        return X - self._outcome_basis @ (self._outcome_basis.T @ X)


def _expand_outcome(design: Design) -> np.ndarray:
    """Return an intercept, the outcome's residuals and columns, and a spline of each column with many values."""
    terms = [np.ones((len(design.target), 1)), design.response_residuals]
    for column in design.target.T.astype(float):
        terms.append(column[:, None])
        if len(np.unique(column)) > 2 * len(_OUTCOME_KNOT_QUANTILES):
            terms.append(build_hinge_basis(column, np.quantile(column, _OUTCOME_KNOT_QUANTILES)))
    return normalise_columns(np.hstack(terms))
