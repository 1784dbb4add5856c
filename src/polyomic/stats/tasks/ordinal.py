"""Ordinal regression: one score for ordered levels, with the cumulative-logit (proportional-odds) loss and link."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from polyomic.data.columns import to_text
from polyomic.data.ordinal import encode_levels, resolve_levels
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.stats.cumulative_logit import ProfileLikelihood, compute_level_probabilities
from polyomic.stats.tasks.base import Objective, Task
from polyomic.stats.tasks.links import CategoricalLink, Link, PredictionColumns, ReportedResponse


@dataclass(frozen=True, eq=False)
class OrdinalLink(CategoricalLink):
    """The cumulative logit: the probability of at most `classes[k]` is expit(`thresholds[k]` − score)."""

    task_name: ClassVar = "ordinal"
    predicts_probability: ClassVar = False

    #: Ascending, of shape (n_levels - 1,).
    thresholds: np.ndarray

    def get_order(self) -> list[str]:
        return list(map(to_text, self.classes.tolist()))

    def check_decision_settings(self, **settings: object) -> None:
        for name, value in settings.items():
            if value is not None:
                raise InputError(
                    t"{Setting(name)} needs a positive class, which an ordinal outcome lacks. Omit {Setting(name)}.",
                    code="conflicting_settings",
                )

    def match_labels(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = encode_levels(y, self.classes)
        return self.classes[indices], indices < 0

    def describe_outcome(self, y: np.ndarray) -> str:
        counts = np.bincount(encode_levels(y, self.classes), minlength=len(self.classes))
        levels = (f"{level} ({count:,})" for level, count in zip(self.classes, counts, strict=True))
        return f"ordinal, with the levels {' < '.join(levels)}"

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return the median level, which minimises the expected absolute error.

        Every level is the median for some scores, whereas a rare middle level is never the most probable one.
        """
        return self.classes[np.searchsorted(self.thresholds, scores[:, 0])]

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        return compute_level_probabilities(self.thresholds, scores[:, 0])

    def predict_response(self, scores: np.ndarray) -> np.ndarray:
        """Return the expected level, with the levels numbered from 1."""
        return self.predict_proba(scores) @ np.arange(1.0, len(self.classes) + 1)[:, None]

    def build_prediction_columns(self, scores: np.ndarray, has_view: pd.DataFrame | None = None) -> PredictionColumns:
        return {
            "prediction": self.predict(scores),
            "expected_level": self.predict_response(scores)[:, 0],
            **dict(zip(self.probability_columns, self.predict_proba(scores).T, strict=True)),
        }

    def select_reported_response(self, prediction: pd.Series, outcome_name: str) -> ReportedResponse:
        return ReportedResponse(0, f"mean level of {outcome_name}, numbered 1 to {len(self.classes)}")

    def compute_formula_constants(self) -> dict[str, float]:
        names = (f"threshold_{level}" for level in self.classes[:-1])
        return dict(zip(names, self.thresholds.tolist(), strict=True))


class OrdinalTask(Task):
    """Ordered levels. The target is the level's number, from 1, and the score is the log-odds of a higher level.

    The loss is minimised over the thresholds at each evaluation, so it does not depend on a shift of the scores.
    """

    name = "ordinal"
    is_categorical = True
    is_shift_invariant = True

    def __init__(self, y: np.ndarray, order: Sequence[str] = ()) -> None:
        #: From lowest to highest. A training set may lack a rare one.
        self.levels = resolve_levels(y, order)
        if len(self.levels) < 2:
            raise InputError(
                f"The outcome has only the level {format_list(self.levels)}. It needs two or more.",
                code="insufficient_data",
                setting="outcome",
            )

    @classmethod
    def from_settings(cls, y: np.ndarray, roles: Roles, horizon: float | None) -> Self:
        return cls(y, roles.order)

    def encode_target(self, y: np.ndarray) -> np.ndarray:
        return self.assign_strata(y)[:, None] + 1.0

    def assign_strata(self, y: np.ndarray) -> np.ndarray:
        return encode_levels(y, self.levels)

    def assign_contrast_groups(self, y: np.ndarray) -> np.ndarray:
        """Return 1 for the upper levels and else 0, for the split into the most equal parts."""
        return (self.assign_strata(y) >= self._find_balanced_split(y)).astype(int)

    def assign_group_labels(self, y: np.ndarray) -> np.ndarray:
        return self.levels.astype(str)[self.assign_strata(y)]

    def list_group_labels(self, y: np.ndarray) -> list[str]:
        return self.levels.astype(str)[np.unique(self.assign_strata(y))].tolist()

    def get_required_strata(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Require the lower and the upper levels. All levels share one score, so a rare one needs no minimum."""
        split = self._find_balanced_split(y)
        is_upper = self.assign_strata(y) >= split
        lower, upper = self.levels.astype(str)[split - 1 : split + 1].tolist()
        return {f"level {lower!r} or lower": ~is_upper, f"level {upper!r} or higher": is_upper}

    def get_tested_outputs(self) -> dict[str, int]:
        return {"at high levels": 0}

    def compute_loss_and_gradient(
        self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.build_objective(target, mask)(scores)

    def build_objective(self, target: np.ndarray, mask: np.ndarray) -> Objective:
        likelihood = self._build_likelihood(target, mask)

        def compute_objective(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _, loss, gradient = likelihood.fit(scores[..., 0])
            return loss, gradient[..., None]

        return compute_objective

    def compute_curvature(self, scores: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the Fisher information of each sample's score, (1 − Σ p³) / 3."""
        probabilities = self.fit_link(scores, target, mask).predict_proba(scores)
        return mask * (1 - (probabilities**3).sum(axis=1)) / 3

    def fit_link(self, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0) -> OrdinalLink:
        likelihood = self._build_likelihood(target, np.ones(len(target)) * weights)
        return OrdinalLink(self.levels, likelihood.fit(scores[:, 0]).thresholds)

    def update_link(
        self, link: Link, scores: np.ndarray, target: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> OrdinalLink:
        """Refit the thresholds, which take the role of the intercept."""
        return self.fit_link(scores, target, weights)

    def _build_likelihood(self, target: np.ndarray, mask: np.ndarray) -> ProfileLikelihood:
        return ProfileLikelihood(target[:, 0].astype(int) - 1, mask, len(self.levels))

    def _find_balanced_split(self, y: np.ndarray) -> int:
        """Return the index of the lowest level of the upper part."""
        lower_counts = np.bincount(self.assign_strata(y), minlength=len(self.levels)).cumsum()[:-1]
        return int(np.abs(2 * lower_counts - len(y)).argmin()) + 1
