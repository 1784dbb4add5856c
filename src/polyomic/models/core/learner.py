"""The interface that models and the base learners of a stack share."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from polyomic.models.core.training_set import TrainingSet
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.linear import build_constant_node


@dataclass(frozen=True)
class FoldEnsemble:
    """A learner's fit across the inner folds, before calibration."""

    #: Computes the uncalibrated omics scores, of shape (n_samples, n_outputs).
    score_node: Node
    #: The training samples' out-of-fold scores, or None if the learner held no sample out.
    held_out_scores: np.ndarray | None = None
    #: Further nodes, such as projections, by output name and view.
    outputs: dict[str, dict[str, Node]] = field(default_factory=dict)
    #: Fitted attributes that a model file stores.
    details: dict[str, Any] = field(default_factory=dict)
    #: Fitted attributes with a row for each training sample, which a model file must not store.
    by_sample: dict[str, Any] = field(default_factory=dict)


class Learner(Protocol):
    """Anything that can be fitted in the inner folds of a training set."""

    def fit_folds(self, data: TrainingSet) -> FoldEnsemble:
        """Fit the covariate model's working residuals, with one ensemble member for each inner fold."""


def make_null_ensemble(data: TrainingSet) -> FoldEnsemble:
    """Return an ensemble whose scores are all 0, for a training set without usable features."""
    score_node = build_constant_node(np.zeros(data.task.n_outputs, np.float32))
    return FoldEnsemble(score_node, np.zeros_like(data.working_residuals.offset))
