"""Interactions of the covariates, for which a test of added value adjusts so that omics get no credit for them."""

from collections.abc import Sequence
from itertools import combinations
from math import prod

import numpy as np

from polyomic.arrays import normalise_columns
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.stats.design import Design

#: The numbers of quantile steps of each numeric covariate to try, from the finest.
_STEP_COUNTS = (31, 15, 7, 3, 0)
#: These bound the time and memory of the candidates.
_MAX_CANDIDATES = 3000
_MAX_CANDIDATE_VALUES = 20_000_000
#: Bounds the time of the search, and of refitting the design.
_MAX_SELECTED = 40
#: Of a candidate's sum of squares. One of which the other terms leave less is collinear with them.
_MIN_RESIDUAL_FRACTION = 1e-4


class InteractionSearch:
    """Double selection (Belloni, Chernozhukov and Hansen, 2014) among curved, stepped and three-way interactions.

    `columns` is the output of `node`, and `design` the model of the covariates to which the interactions are to add.
    """

    def __init__(self, node: CovariateNode, columns: np.ndarray, design: Design, max_count: int) -> None:
        self._design = design
        self._max_count = min(max_count, _MAX_SELECTED)
        candidates = _build_candidates(node, columns)
        residuals = design.residualise(candidates).astype(np.float32)
        is_new = np.vecdot(residuals.T, residuals.T) > _MIN_RESIDUAL_FRACTION * np.vecdot(candidates.T, candidates.T)
        self._candidates = normalise_columns(residuals[:, is_new])

    def select_columns(self, scores: np.ndarray) -> list[np.ndarray]:
        """Return the interactions that predict `scores` or the outcome, each standardised and of shape (n_samples, 1).

        They enter by forward steps, under the risk inflation criterion (Foster and George, 1994).
        """
        n_samples, n_candidates = self._candidates.shape
        targets = np.hstack([self._design.residualise(scores), self._design.weighted_residuals], dtype=np.float32)
        residual_fractions = np.ones(n_candidates)
        basis = np.zeros((n_samples, 0), np.float32)
        for _ in range(min(self._max_count, n_candidates)):
            squared_products = ((normalise_columns(targets).T @ self._candidates) ** 2).max(axis=0)
            is_new = residual_fractions > _MIN_RESIDUAL_FRACTION
            squared_z = n_samples * squared_products / np.where(is_new, residual_fractions, np.inf)
            if squared_z.max() <= 2 * np.log(n_candidates):
                break
            best = self._candidates[:, [squared_z.argmax()]]
            direction = normalise_columns(best - basis @ (basis.T @ best))
            basis = np.hstack([basis, direction])
            targets -= direction @ (direction.T @ targets)
            residual_fractions -= (direction[:, 0] @ self._candidates) ** 2
        return [column[:, None] * n_samples**0.5 / self._design.sqrt_weights for column in basis.T]


def build_linear_products(node: CovariateNode, columns: np.ndarray, max_count: int) -> np.ndarray:
    """Return the products of the linear and indicator `columns` of each two covariates, or none if over `max_count`.

    `columns` is the output of `node`.
    """
    terms = list(combinations(_group_by_covariate(node, columns, ~node.is_hinge).values(), 2))
    return _multiply_terms(terms if _count_products(terms) <= max_count else [], len(columns))


def _build_candidates(node: CovariateNode, columns: np.ndarray) -> np.ndarray:
    """Return steps, products of two covariates' splines, steps and indicators, and products of three linear terms.

    `columns` is the output of `node`. With many covariates there are fewer steps, then only pairs of linear terms, and
    then no products. The shape is (n_samples, n_candidates).
    """
    max_count = min(_MAX_CANDIDATES, _MAX_CANDIDATE_VALUES // len(columns))
    linear_bases = _group_by_covariate(node, columns, ~node.is_hinge)
    spline_bases = _group_by_covariate(node, columns, np.ones(node.n_columns, dtype=bool))
    triples = list(combinations(linear_bases.values(), 3))
    for n_steps in _STEP_COUNTS:
        bases = [
            np.hstack([basis, _build_steps(basis[:, :1], n_steps if name in node.splines else 0)])
            for name, basis in spline_bases.items()
        ]
        terms = [*combinations(bases, 1), *combinations(bases, 2), *triples]
        if _count_products(terms) <= max_count:
            return _multiply_terms(terms, len(columns))
    return build_linear_products(node, columns, max_count)


def _group_by_covariate(node: CovariateNode, columns: np.ndarray, column_mask: np.ndarray) -> dict[str, np.ndarray]:
    names = np.array(node.column_covariates, dtype=str)
    return {name: columns[:, column_mask & (names == name)].astype(np.float32) for name in node.terms}


def _build_steps(column: np.ndarray, n_steps: int) -> np.ndarray:
    """Return centred indicators of `column`, of shape (n_samples, 1), above its distinct quantiles."""
    thresholds = np.unique(np.quantile(column, np.arange(1, n_steps + 1) / (n_steps + 1)))
    steps = (column > thresholds).astype(np.float32)
    return steps - steps.mean(axis=0)


def _count_products(terms: Sequence[tuple[np.ndarray, ...]]) -> int:
    return sum(prod(basis.shape[1] for basis in term) for term in terms)


def _multiply_terms(terms: Sequence[tuple[np.ndarray, ...]], n_samples: int) -> np.ndarray:
    """Concatenate the row-wise tensor products of the bases of each of `terms`."""
    blocks = [np.zeros((n_samples, 0), np.float32)]
    for product, *bases in terms:
        for basis in bases:
            product = (product[:, :, None] * basis[:, None]).reshape(n_samples, -1)
        blocks.append(product)
    return np.hstack(blocks)
