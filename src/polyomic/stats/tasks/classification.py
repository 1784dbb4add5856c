"""Classification into two or more classes, with the softmax cross-entropy loss."""

from typing import Any, Self

import numpy as np

from polyomic.arrays import softmax
from polyomic.data.positive_class import choose_positive_class
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.stats.tasks.base import Task
from polyomic.stats.tasks.links import ClassificationLink


class ClassificationTask(Task):
    """Class labels. The target is one-hot, and the scores are logits, with a column for each sorted class."""

    name = "classification"
    is_categorical = True
    has_class_scores = True

    def __init__(self, y: np.ndarray, positive: Any = None) -> None:
        self.classes = np.unique(y)
        self.n_outputs = len(self.classes)
        if self.n_outputs < 2:
            raise InputError(
                f"The outcome has only the class {format_list(self.classes)}. It needs two or more.",
                code="insufficient_data",
                setting="outcome",
            )
        if positive is not None:
            positive = ClassificationLink(self.classes, None).find_class(positive)
        elif self.n_outputs == 2:
            positive, _ = choose_positive_class(y)
        self.positive = positive
        self._link = ClassificationLink(self.classes, positive)

    @classmethod
    def from_settings(cls, y: np.ndarray, roles: Roles, horizon: float | None) -> Self:
        return cls(y, roles.positive)

    def encode_target(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == self.classes).astype(float)

    def assign_strata(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.classes, y)

    def assign_contrast_groups(self, y: np.ndarray) -> np.ndarray:
        return self.assign_strata(y)

    def assign_group_labels(self, y: np.ndarray) -> np.ndarray:
        return y.astype(str)

    def get_required_strata(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {f"class {str(label)!r}": y == label for label in self.classes}

    def compute_loss_and_gradient(
        self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # The class axis goes before the samples, because NumPy reduces and broadcasts a short last axis slowly.
        logits = scores.mT.copy()
        logits -= logits.max(axis=-2, keepdims=True)
        gradient = np.exp(logits)
        totals = gradient.sum(axis=-2, keepdims=True)
        weights = mask[..., None, :]
        weighted_target = target.T * weights
        loss = ((np.log(totals) - logits) * weighted_target).sum(axis=(-2, -1))
        return loss, (gradient * (weights / totals) - weighted_target).mT

    def compute_curvature(self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the trace of the softmax Hessian, divided by its rank."""
        return mask * (1 - (softmax(scores, axis=1) ** 2).sum(axis=1)) / (self.n_outputs - 1)

    def get_tested_outputs(self) -> dict[str, int]:
        return {f"in {label}": int(np.searchsorted(self.classes, label)) for label in self._link.reported_classes}

    def fit_link(self, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0) -> ClassificationLink:
        return self._link
