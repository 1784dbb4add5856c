"""GCCA: generalised canonical correlation analysis, followed by an SVM."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import cache, partial

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular

from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.folds import Fold, UnlabelledSet
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.projecting import Unsupervised
from polyomic.models.core.search import Candidate, GridSearchModel
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.models.svm import fit_svm_candidate
from polyomic.parameters import PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import LinearNode, mask_absent_samples


@define_estimator
class GCCA(GridSearchModel, Unsupervised):
    """Linear projections that maximise the correlation between the views. With two views it is regularised CCA.

    The other parameters are those of `Unsupervised` and `Model`.

    Parameters
    ----------
    n_components : int or list
    ridge : float or list
        Added to each view's covariance, relative to its mean eigenvalue.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.GCCA(2).fit(cohort).transform(cohort).shape
    (60, 8)
    """

    _grid_parameters = ("ridge", "n_components", "kernel", "C")
    _refit = True

    n_components: Tunable[PositiveInt] = (10, 30)
    _: KW_ONLY
    ridge: Tunable[PositiveFloat] = (1.0, 10.0)

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        max_components = max(params["n_components"] for params in grid)

        @cache
        def fit_full_projections(ridge: float) -> list[tuple[str, LinearNode, np.ndarray]]:
            # A solution with fewer components is a prefix of this one.
            return [
                (view, node, fold.evaluate_node(mask_absent_samples(node)).values)
                for view, node in _solve_gcca(fold, ridge, max_components).items()
            ]

        for params in grid:
            n_components = params["n_components"]
            projections = {}
            coordinates_by_node = {}
            for view, full_projection, coordinates in fit_full_projections(params["ridge"]):
                projections[view] = _truncate_projection(full_projection, n_components)
                coordinates_by_node[projections[view]] = coordinates[:, :n_components]
            features = np.hstack(list(coordinates_by_node.values()))
            svm_candidate = fit_svm_candidate(data, fold, coordinates_by_node, features @ features.T, params)
            yield Candidate(svm_candidate.held_out_scores, partial(_build_member, svm_candidate, projections))

    def _fit_projections(self, data: UnlabelledSet) -> dict[str, Node]:
        params = self._build_grid()[0]
        projections = _solve_gcca(data.full_fold, params["ridge"], params["n_components"])
        return {view: mask_absent_samples(node) for view, node in projections.items()}


def _build_member(svm_candidate: Candidate, projections: dict[str, Node]) -> FoldEnsemble:
    return FoldEnsemble(svm_candidate.to_ensemble().score_node, outputs={"projection": projections})


def _truncate_projection(projection: LinearNode, n_components: int) -> Node:
    weights = projection.weights[0][:, :n_components]
    return mask_absent_samples(LinearNode(projection.sources, (weights,), projection.bias[:n_components]))


def _solve_gcca(fold: Fold, ridge: float, n_components: int) -> dict[str, LinearNode]:
    """Solve regularised MAXVAR GCCA in the views' row spaces, and return each view's projection.

    The shared space has the leading eigenvectors of the sum of the views' ridge hat matrices, at unit variance.
    """
    rows = np.flatnonzero(fold.train_mask)
    n_train = len(rows)
    factors = {}
    hat_matrix_sum = np.zeros((n_train, n_train))
    for name, block in fold.blocks.items():
        coordinates = block.row_space.compute_coordinates(block.get_gram()).astype(float)
        centred = (coordinates - coordinates[block.train_mask].mean(axis=0))[rows] * block.train_mask[rows, None]
        penalty = ridge * block.row_space.eigenvalues.mean() * np.eye(centred.shape[1])
        lower = cholesky(centred.T @ centred + penalty, lower=True, check_finite=False)
        whitened = solve_triangular(lower, centred.T, lower=True, check_finite=False)
        hat_matrix_sum += whitened.T @ whitened
        factors[name] = lower, whitened
    _, eigenvectors = eigh(hat_matrix_sum, subset_by_index=[max(0, n_train - n_components), n_train - 1])
    shared_space = eigenvectors[:, ::-1] * np.sqrt(n_train)
    projections = {}
    for name, block in fold.blocks.items():
        lower, whitened = factors[name]
        coefficients = solve_triangular(lower.T, whitened @ shared_space, check_finite=False)
        dual_coefficients = (block.row_space.dual_basis @ coefficients).astype(np.float32)
        mean = (block.get_gram()[block.train_mask] @ dual_coefficients).mean(axis=0)
        projections[name] = LinearNode.from_weights({block.node: block.values.T @ dual_coefficients}, -mean)
    return projections
