"""Gradient-boosted trees on the concatenated views."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter

import numpy as np
import xgboost

from polyomic.data.cohort import MAX_SAMPLES
from polyomic.models.core.base import Hyperparameters, Model
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.screening import select_top_features
from polyomic.models.core.search import Candidate, SearchResult, select_best_candidates
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import NonNegativeFloat, PositiveFloat, PositiveInt, Tunable, UnitInterval, define_estimator
from polyomic.predictor.nodes.trees import TreeEnsembleNode

#: XGBoost's default is 256. Heuristic: fewer bins are faster, and small cohorts do not support finer splits.
_MAX_BINS = 16
#: Column subsampling is a heuristic for speed and regularisation. The covariate model replaces the base score.
_FIXED_PARAMETERS = {
    "tree_method": "hist",
    "max_bin": _MAX_BINS,
    "colsample_bytree": 0.3,
    "nthread": 1,
    "base_score": 0,
}


@define_estimator
class XGBoost(Model):
    """XGBoost under the task's loss, with the covariate model's scores as an offset.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    n_features : int or None
        The number of features to use, in order of their association with the outcome. None uses all.
    max_depth, subsample, reg_alpha, learning_rate : a value or a list
        As in XGBoost.
    n_rounds : int or list
        Boosting stops early at the first value that scores worse on held-out samples than the one before.

    Attributes
    ----------
    best_params_ : dict

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.XGBoost(100, n_rounds=10).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _max_samples = MAX_SAMPLES
    _grid_parameters = ("max_depth", "subsample", "reg_alpha", "learning_rate")

    n_features: PositiveInt | None = 1000
    _: KW_ONLY
    max_depth: Tunable[PositiveInt] = (1, 3)
    subsample: Tunable[UnitInterval] = 0.8
    reg_alpha: Tunable[NonNegativeFloat] = 0.1
    learning_rate: Tunable[PositiveFloat] = 0.1
    n_rounds: Tunable[PositiveInt] = (30, 60, 120)

    def _fit_folds(self, data: TrainingSet, folds: list[InnerFold]) -> FoldEnsemble:
        problems = {fold: _BoostingProblem(data, fold, self.n_features) for fold in folds if fold.blocks}
        round_counts = np.unique(self.n_rounds).tolist()

        def iter_results() -> Iterator[tuple[float, Hyperparameters, SearchResult]]:
            for params in self._build_grid():
                paths = {fold: problem.iter_candidates(params, round_counts) for fold, problem in problems.items()}
                previous_score = -np.inf
                for n_rounds in round_counts:
                    candidates = {fold: [next(path)] for fold, path in paths.items()}
                    result = select_best_candidates(data, len(folds), candidates)
                    score = data.compute_validation_score(result.held_out_scores)
                    yield score, params | {"n_rounds": n_rounds}, result
                    if score < previous_score:
                        break
                    previous_score = score

        _, best_params, result = max(iter_results(), key=itemgetter(0))
        return replace(result.to_ensemble(), details={"best_params_": best_params})


class _BoostingProblem:
    """The features and the loss of one inner fold, which all grid points share."""

    def __init__(self, data: TrainingSet, fold: InnerFold, n_features: int | None) -> None:
        self._task = data.task
        self._seed = fold.seed
        self._target = data.target[fold.train_mask]
        self._offset = fold.working_residuals.offset[fold.train_mask]
        self._feature_node = select_top_features(fold, n_features)
        features = fold.evaluate_node(self._feature_node).values
        self._held_out_features = features[~fold.train_mask]
        #: Maps the booster's margins to scores. One margin suffices for two classes, which halves the cost.
        self._output_map = np.array([[0.5, -0.5]]) if data.task.n_outputs == 2 else np.eye(data.task.n_outputs)
        # The labels only set the number of margins, since the objective is custom.
        dummy_labels = np.zeros((len(self._target), len(self._output_map)))
        self._matrix = xgboost.QuantileDMatrix(features[fold.train_mask], dummy_labels, max_bin=_MAX_BINS, nthread=1)

    def iter_candidates(self, params: Hyperparameters, round_counts: list[int]) -> Iterator[Candidate]:
        """Train one booster, and yield its state after each of the ascending `round_counts`."""
        booster = xgboost.Booster(_FIXED_PARAMETERS | params | {"seed": self._seed}, [self._matrix])
        for start, stop in pairwise([0, *round_counts]):
            for round_index in range(start, stop):
                booster.update(self._matrix, round_index, self._compute_gradient_and_hessian)
            margins = booster.inplace_predict(self._held_out_features, predict_type="margin")
            yield Candidate(self._convert_margins(margins), partial(self._build_member, booster, stop))

    def _build_member(self, booster: xgboost.Booster, n_rounds: int) -> TreeEnsembleNode:
        return TreeEnsembleNode.from_xgboost(self._feature_node, booster[:n_rounds], self._output_map)

    def _convert_margins(self, margins: np.ndarray) -> np.ndarray:
        return margins.reshape(-1, len(self._output_map)) @ self._output_map

    def _compute_gradient_and_hessian(self, margins: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        scores = self._offset + self._convert_margins(margins)
        unit_weights = np.ones(len(scores))
        curvature = self._task.compute_curvature(scores, self._target, unit_weights)
        _, score_gradient = self._task.compute_loss_and_gradient(scores, self._target, unit_weights)
        return score_gradient @ self._output_map.T, np.outer(curvature, (self._output_map**2).sum(axis=1)) + 1e-6
