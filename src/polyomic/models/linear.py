"""Penalised logistic, least-squares or Cox regression on the concatenated views."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import numpy as np

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.search import Candidate, GridSearchModel
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import Tunable, define_estimator
from polyomic.predictor.node import split_columns_by_source
from polyomic.predictor.nodes.linear import LinearNode
from polyomic.stats.decomposition import PrincipalComponents
from polyomic.stats.glm import build_covariate_penalty, fit_glm
from polyomic.stats.lasso import LassoSolver

#: In decreasing order, so that each fit warm-starts the next. L2 is relative to the samples' mean squared norm, and L1
#: to the penalty at which the first feature enters. The ranges are heuristics: weaker penalties converge more slowly.
_PENALTY_PATHS = {"l2": np.geomspace(30, 0.0003, 11), "l1": np.geomspace(0.8, 0.03, 9)}


@define_estimator
class Linear(GridSearchModel):
    """Ridge or lasso regression on all features. The inner folds choose the penalty, which excludes the covariates.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    norm : {"l2", "l1"}, or a list of both

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.Linear().fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES

    norm: Tunable[Literal["l2", "l1"]] = "l2"

    def _build_grid(self, names: Sequence[str] | None = None) -> list[Hyperparameters]:
        norms = np.atleast_1d(self.norm).tolist()
        return [{"norm": norm, "penalty": penalty} for norm in norms for penalty in _PENALTY_PATHS[norm].tolist()]

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        for norm in np.atleast_1d(self.norm):
            fit_path = _fit_ridge_path if norm == "l2" else _fit_lasso_path
            yield from fit_path(data, fold)


def _fit_ridge_path(data: TrainingSet, fold: InnerFold) -> list[Candidate]:
    """Fit the ridge path on the principal components, jointly with the covariates.

    It is not a generator, since the folds advance in lockstep and would all keep their design matrices in memory.
    """
    train_mask = fold.train_mask
    covariate_design = fold.working_residuals.covariate_model.design
    matrices = [block.values for block in fold.blocks.values()]
    coordinates, eigenvalues, to_feature_weights = PrincipalComponents.fit(matrices, train_mask, fold.compute_gram)
    held_out_coordinates = coordinates[~train_mask]
    design = np.hstack([covariate_design[train_mask], coordinates[train_mask]], dtype=coordinates.dtype)
    del coordinates
    penalty_scale = eigenvalues.sum() / len(design) * fold.working_residuals.weights[train_mask].mean()

    def build_member(component_coefficients: np.ndarray) -> LinearNode:
        return _build_linear_node(fold, to_feature_weights(component_coefficients))

    target = data.target[train_mask]
    all_samples_mask = np.ones(len(design), dtype=bool)
    offset = fold.working_residuals.nuisance_scores[train_mask]
    covariate_penalty = build_covariate_penalty(covariate_design)
    coefficients = None
    candidates = []
    for relative_penalty in _PENALTY_PATHS["l2"]:
        penalty = np.append(covariate_penalty, np.full(len(eigenvalues), relative_penalty * penalty_scale))
        coefficients = fit_glm(
            data.task,
            target,
            all_samples_mask,
            design,
            penalty,
            offset=offset,
            initial_coefficients=coefficients,
            tolerance=1e-6,
        )
        component_coefficients = coefficients[covariate_design.shape[1] :].astype(np.float32)
        held_out_scores = held_out_coordinates @ component_coefficients
        candidates.append(Candidate(held_out_scores, partial(build_member, component_coefficients)))
    return candidates


def _fit_lasso_path(data: TrainingSet, fold: InnerFold) -> Iterator[Candidate]:
    """Fit the lasso path, with the covariate model's scores as an offset."""
    features = fold.concatenate_views()
    max_penalty = np.abs(fold.working_residuals.residuals.T.astype(np.float32) @ features).max() / fold.train_mask.sum()
    solver = LassoSolver(data.task, data.target, features, fold.working_residuals.offset)
    for relative_penalty in _PENALTY_PATHS["l1"]:
        solver.solve(fold.train_mask, relative_penalty * max_penalty)
        held_out_scores = solver.scores[~fold.train_mask] - solver.intercept
        yield Candidate(held_out_scores, partial(_build_linear_node, fold, solver.coefficients))


def _build_linear_node(fold: InnerFold, coefficients: np.ndarray) -> LinearNode:
    """Return the node of `coefficients` on the concatenated views, of shape (n_features, n_outputs)."""
    by_view = zip(fold.nodes, split_columns_by_source(fold.nodes, coefficients.T), strict=True)
    return LinearNode.from_weights({node: view_coefficients.T for node, view_coefficients in by_view})
