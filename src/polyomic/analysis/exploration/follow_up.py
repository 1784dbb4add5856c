"""Reading the follow-up with which factors and subtypes are compared."""

from typing import NamedTuple

import numpy as np

from polyomic.analysis.external.outcomes import recode_outcome
from polyomic.data.cohort import Cohort
from polyomic.data.columns import ColumnGetter
from polyomic.data.interval_rows import merge_cohort_intervals
from polyomic.data.outcome import read_outcome
from polyomic.data.role_columns import read_weights
from polyomic.data.roles import Roles
from polyomic.notes import Note


class SurvivalData(NamedTuple):
    """The survival outcome of the samples that have follow-up."""

    #: The outcome's label in the association table.
    name: str
    #: Over all samples: True where there is follow-up.
    observed_mask: np.ndarray
    #: The outcome of the samples in `observed_mask`.
    y: np.ndarray
    #: Their sampling weights, if they have any.
    weights: np.ndarray | None = None

    def select_weights(self, mask: np.ndarray) -> np.ndarray | None:
        """Return any `weights` of the samples in `mask`, which is over those in `observed_mask`."""
        return None if self.weights is None else self.weights[mask]


def read_survival_data(
    cohort: Cohort, roles: Roles, event_codes: dict[str, str] | None = None
) -> tuple[SurvivalData | None, list[Note]]:
    """Return the follow-up that `roles` name, if any, with notes on start/stop rows and on the scope of the weights.

    `event_codes` are the statuses of another cohort's event labels, if `roles` come from that cohort.
    """
    notes = []
    if roles.weights is not None:
        text = f"Only the comparisons with survival are weighted by {roles.weights}. The rest describes the samples."
        notes.append(Note(text, "sampling design"))
    if roles.time is None:
        return None, notes

    def get_reading(cohort: Cohort) -> tuple[Roles, ColumnGetter]:
        return recode_outcome(cohort, roles, event_codes) if event_codes else (roles, cohort.get_column)

    cohort, interval_notes = merge_cohort_intervals(cohort, *get_reading(cohort))
    _, observed_mask, y = read_outcome(*get_reading(cohort))
    weights = read_weights(roles, cohort.get_column)
    survival = SurvivalData(
        f"survival ({roles.time})", observed_mask, y, None if weights is None else weights[observed_mask]
    )
    return survival, [*notes, *interval_notes]
