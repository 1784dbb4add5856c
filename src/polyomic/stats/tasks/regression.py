"""Regression of a numeric outcome, with the squared-error loss."""

from typing import Self

import numpy as np

from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.stats.tasks.base import Task
from polyomic.stats.tasks.links import RegressionLink


class RegressionTask(Task):
    """A numeric outcome. The target and the scores are standardised by the training mean and standard deviation."""

    name = "regression"
    has_dispersion = True

    def __init__(self, y: np.ndarray) -> None:
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            raise InputError(
                "A regression needs a finite number for every sample.", code="invalid_input", setting="outcome"
            )
        self.mean = y.mean()
        self.sd = y.std()
        if (y == y[0]).all():
            raise InputError(
                f"The outcome is {y[0]:g} for every sample, so there is nothing to predict.",
                code="insufficient_data",
                setting="outcome",
            )

    @classmethod
    def from_settings(cls, y: np.ndarray, roles: Roles, horizon: float | None) -> Self:
        return cls(y)

    def encode_target(self, y: np.ndarray) -> np.ndarray:
        return ((y - self.mean) / self.sd)[:, None]

    def assign_strata(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's quartile."""
        return np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)

    def assign_contrast_groups(self, y: np.ndarray) -> np.ndarray:
        """Return 1 above the median and else 0. A median that is also the maximum counts as above."""
        median = np.median(y)
        return (y > median if (y > median).any() else y >= median).astype(int)

    def assign_group_labels(self, y: np.ndarray) -> np.ndarray:
        return np.where(self.assign_contrast_groups(y), "upper half", "lower half")

    def get_continuous_values(self, y: np.ndarray) -> np.ndarray:
        return y

    def get_tested_outputs(self) -> dict[str, int]:
        return {"at a high outcome": 0}

    def get_required_strata(self, y: np.ndarray) -> dict[str, np.ndarray]:
        is_upper = self.assign_contrast_groups(y) == 1
        return {"the lower half of the outcome": ~is_upper, "the upper half of the outcome": is_upper}

    def compute_loss_and_gradient(
        self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        gradient = (scores - target) * mask[..., None]
        return (gradient * (scores - target)).sum(axis=(-2, -1)) / 2, gradient

    def compute_curvature(self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return mask.astype(float)

    def fit_link(self, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0) -> RegressionLink:
        return RegressionLink(float(self.mean), float(self.sd))
