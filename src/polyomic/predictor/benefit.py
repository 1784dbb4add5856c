"""The part of a trial's model that predicts the outcome under each arm, and so each sample's benefit."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.columns import to_text
from polyomic.data.covariates import parse_categories
from polyomic.predictor.computation import GraphEvaluator
from polyomic.predictor.node import Node
from polyomic.stats.tasks.links import Link

#: The columns that a trial adds to `predictions.csv`.
BENEFIT_COLUMNS = ["expected_control", "expected_treated", "benefit"]


@dataclass(frozen=True, eq=False)
class BenefitModel:
    """A model of the outcome with a treatment interaction. Neither node depends on the sample's own arm."""

    #: Computes the scores under the control arm, of shape (n_samples, n_outputs).
    control: Node
    #: Computes what the treatment adds to those scores.
    effect: Node
    link: Link

    def predict_arms(self, evaluate: GraphEvaluator, roles: Mapping[str, Any]) -> pd.DataFrame:
        """Return `BENEFIT_COLUMNS`, `prognosis` and `effect`, given the fields of the training `Roles`.

        The expected outcomes are the positive class's probability, the value, the mean level, or the probability of the
        event by the horizon. `prognosis` and `effect` are on the link's scale, and rise with that outcome.
        """
        control, effect = (evaluate(node).values.astype(float) for node in (self.control, self.effect))
        output_index = self.link.select_reported_response(pd.Series(), "").output_index
        expected = [self.link.predict_response(scores)[:, output_index] for scores in (control, control + effect)]
        direction = get_outcome_direction(self.link, control.shape[1])
        benefit = get_benefit_sign(roles) * (expected[1] - expected[0])
        columns = dict(zip(BENEFIT_COLUMNS, [*expected, benefit], strict=True))
        return pd.DataFrame(columns | {"prognosis": (control + effect / 2) @ direction, "effect": effect @ direction})


def add_arm_covariate(cohort: Cohort, treatment: str | None) -> Cohort:
    """Return `cohort` with the column `treatment` among its covariates. If the sample table lacks it, it is missing."""
    if treatment is None or treatment in cohort.covariates:
        return cohort
    has_column = treatment.casefold() in {to_text(name).casefold() for name in cohort.samples}
    arms = (
        parse_categories(cohort.get_column(treatment))
        if has_column
        else pd.Series(index=cohort.sample_ids, dtype=object)
    )
    extended = copy.copy(cohort)
    extended.covariates = cohort.covariates.assign(**{treatment: arms})
    return extended


def get_outcome_direction(link: Link, n_outputs: int) -> np.ndarray:
    """Return the signs, of shape (n_outputs,), that combine scores into log-odds, a value or a log hazard."""
    return np.sign(link.compute_attribution_weights(np.zeros((1, n_outputs)), None)[0])


def get_benefit_sign(roles: Mapping[str, Any]) -> int:
    """Return -1 if the expected outcome is a risk during follow-up, so that longer survival counts as positive."""
    return -1 if roles["time"] and roles["positive"] != "long" else 1
