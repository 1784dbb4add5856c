"""Gradient boosting of least-squares trees of depth 4 by XGBoost, for cohorts large enough to estimate interactions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from polyomic.models.solvers.split_criterion import THRESHOLD_STEPS_PER_UNIT
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.trees import TreeEnsembleNode

_MAX_BINS = 32
#: Enough for the bins' quantiles, whose sketch otherwise takes as long as dozens of rounds.
_MAX_QUANTILE_SAMPLES = 1000
#: Chosen on the suite's large tuning tasks. Features are drawn for each split, so that any two can meet in a tree. The
#: penalty shrinks a leaf as if it had that many more samples with a response of 0.
_PARAMETERS = {
    "max_depth": 4,
    "learning_rate": 0.08,
    "reg_lambda": 30,
    "min_child_weight": 5,  # a smaller leaf would reproduce the outcomes of a few samples
    "subsample": 0.7,
    "colsample_bynode": 0.3,
    "max_bin": _MAX_BINS,
    "base_score": 0,
    "nthread": 1,
    # Otherwise all boosters of a thread share one random generator, and growing them in turn would couple them.
    "seed_per_iteration": True,
}


class DeepBoosting:
    """A growing ensemble of trees that fit `response`, of shape (n_samples, 1), or (n_samples, 2) for two classes.

    `features`, of shape (n_samples, n_features), is the output of `source` for the training samples, in random order.
    """

    def __init__(
        self, source: Node, features: np.ndarray, response: np.ndarray, sample_weights: np.ndarray, seed: int
    ) -> None:
        import xgboost  # small cohorts need not pay for its import

        self._source = source
        # The second response of two classes is the negative of the first.
        self._output_weights = np.array([[1, -1]], np.float32)[:, : response.shape[1]]
        steps = _round_up_to_steps(features)
        bins = xgboost.QuantileDMatrix(steps[:_MAX_QUANTILE_SAMPLES], max_bin=_MAX_BINS, nthread=1)
        self._matrix = xgboost.QuantileDMatrix(
            steps, response[:, 0], weight=sample_weights, max_bin=_MAX_BINS, ref=bins, nthread=1
        )
        self._booster = xgboost.Booster(_PARAMETERS | {"seed": seed}, [self._matrix])

    def iter_scores(self, features: np.ndarray, round_counts: Iterable[int]) -> Iterator[np.ndarray]:
        """Grow the ensemble to each of the ascending `round_counts`, and yield its scores for `features`.

        Their shape is (n_samples, n_outputs).
        """
        steps = _round_up_to_steps(features)
        margins = np.zeros(len(features), np.float32)
        for start, stop in pairwise([0, *round_counts]):
            for round_index in range(start, stop):
                self._booster.update(self._matrix, round_index)
            margins += self._booster.inplace_predict(steps, iteration_range=(start, stop))
            yield margins[:, None] @ self._output_weights

    def build_node(self, n_rounds: int) -> TreeEnsembleNode:
        """Return the first `n_rounds` trees, with thresholds in the units of `features`."""
        trees = TreeEnsembleNode.from_xgboost(self._source, self._booster[:n_rounds], self._output_weights)
        return replace(trees, threshold=np.floor(trees.threshold) / THRESHOLD_STEPS_PER_UNIT)


def _round_up_to_steps(features: np.ndarray) -> np.ndarray:
    """Return `features` as whole numbers of steps. XGBoost's thresholds are values, which would disclose samples."""
    return np.ceil(features * THRESHOLD_STEPS_PER_UNIT)
