"""The interface through which models and tests use an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from polyomic.data.roles import Roles
from polyomic.stats.tasks.links import Link

#: Maps scores to the loss and its gradient.
type Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Task(ABC):
    """A type of outcome, with its encoding, stratification and loss.

    Models receive the outcome as a numeric `target` of shape (n_samples, n_target_columns). They return `scores` of
    shape (n_samples, n_outputs): logits, standardised values or log hazards.
    """

    name: ClassVar[str]
    #: Whether a subject's samples can have different outcomes, so that it can serve as its own control.
    supports_pairing: ClassVar[bool] = True
    #: Whether the outcome is a censored time to an event, to which Cox tables and risk groups apply.
    is_censored: ClassVar[bool] = False
    #: Whether the outcome takes a few labels, ordered or not, so that a feature's effect is its change between them.
    is_categorical: ClassVar[bool] = False
    #: Whether the target is one-hot, with a score for each class.
    has_class_scores: ClassVar[bool] = False
    #: Whether the likelihood has a dispersion parameter, which is estimated from the residuals.
    has_dispersion: ClassVar[bool] = False
    #: Whether adding a constant to all scores leaves the loss unchanged, since a baseline or cut-points absorb it.
    is_shift_invariant: ClassVar[bool] = False
    n_outputs: int = 1
    #: The positive class, if the task has one.
    positive: Any = None
    #: The time at which event probabilities are predicted, if the task has one.
    horizon: float | None = None

    @classmethod
    @abstractmethod
    def from_settings(cls, y: np.ndarray, roles: Roles, horizon: float | None) -> Self:
        """Return the task for the training outcome `y`, using those settings that apply to it."""

    @abstractmethod
    def encode_target(self, y: np.ndarray) -> np.ndarray:
        """Return the numeric target of the outcome `y`."""

    def reweight_target(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `target` with any columns that are estimates refitted under the sampling `weights`."""
        return target

    def select_outcome_columns(self, target: np.ndarray) -> np.ndarray:
        """Return the columns of `target`, or functions of them, that were unknown when the samples were measured."""
        return target

    def check_predictability(self, y: np.ndarray) -> None:  # noqa: B027 (most tasks have no condition)
        """Raise an `InputError` if the outcome `y` supports tests of association, but no predictions."""

    @abstractmethod
    def assign_strata(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's stratum code, for stratified folds."""

    @abstractmethod
    def get_required_strata(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Return masks of the strata that fitting and scoring need samples of, by their names in messages."""

    @abstractmethod
    def assign_group_labels(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's outcome as one of a few text labels, for plots and summaries."""

    def list_group_labels(self, y: np.ndarray) -> list[str]:
        """Return the distinct results of `assign_group_labels`, in the order in which they are shown."""
        return np.unique(self.assign_group_labels(y)).tolist()

    @abstractmethod
    def assign_contrast_groups(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's group code for tests that compare distributions, or -1 to exclude the sample."""

    def get_continuous_values(self, y: np.ndarray) -> np.ndarray | None:
        """Return the continuous part of the outcome `y`, of shape (n_samples,), or None if it has none."""
        return None

    @abstractmethod
    def get_tested_outputs(self) -> dict[str, int]:
        """Return the indices of the outputs to test, each by a phrase that completes "the feature is higher ..."."""

    @abstractmethod
    def compute_loss_and_gradient(
        self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss summed over the samples, and its gradient with respect to `scores`.

        Parameters
        ----------
        scores : ndarray of shape (..., n_samples, n_outputs)
            Leading axes stack several models.
        target : ndarray of shape (n_samples, n_target_columns)
        mask : ndarray of shape (..., n_samples)
            A boolean mask or sample weights.
        """

    def build_objective(self, target: np.ndarray, mask: np.ndarray) -> Objective:
        """Return `compute_loss_and_gradient` as a function of the scores. Subclasses precompute what they can."""
        return lambda scores: self.compute_loss_and_gradient(scores, target, mask)

    @abstractmethod
    def compute_curvature(self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return each sample's weight in a Newton step of a single model, of shape (n_samples,)."""

    @abstractmethod
    def fit_link(self, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0) -> Link:
        """Return the link that converts calibrated `scores` to predictions, given the sampling `weights`."""

    def update_link(
        self, link: Link, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> Link:
        """Return `link` for recalibrated `scores`, with any parameters refitted that depend on the scores."""
        return link

    def fit_null_link(self, y: np.ndarray) -> Link:
        """Return the link of a model whose scores are all 0."""
        return self.fit_link(np.zeros((len(y), self.n_outputs)), self.encode_target(y))
