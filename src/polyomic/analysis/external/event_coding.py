"""Recoding a new cohort's event column with the labels that the model saw in training."""

from collections.abc import Mapping

import pandas as pd

from polyomic.data.covariates import parse_categories
from polyomic.data.outcome import CENSORED, COMPETING_EVENT, EVENT
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_list

#: Unlike "0" or "no", these mean censoring whatever the coding of the other labels.
_CENSORING_WORDS = ("censored", "alive", "living")


def recode_events(column: pd.Series, roles: Roles, training_codes: Mapping[str, str] | None) -> pd.Series:
    """Return `column` as `EVENT`, `COMPETING_EVENT` or `CENSORED`, or raise if a label's meaning is unknown.

    Parameters
    ----------
    column
        The new cohort's event column.
    roles
        The roles in training, with `event_value` or `competing` set.
    training_codes
        The status of each training label. Models of releases 0.1 and 0.2 have none.
    """
    labels = parse_categories(column)
    distinct_labels = labels.dropna().unique().tolist()
    if training_codes is None:
        training_codes = _infer_training_codes(distinct_labels, roles)
    statuses = dict.fromkeys(_CENSORING_WORDS, CENSORED)
    statuses |= {label.casefold(): status for label, status in training_codes.items()}
    if unknown_labels := sorted(label for label in distinct_labels if label.casefold() not in statuses):
        coding = "; ".join(f"{label!r} ({status})" for label, status in training_codes.items())
        raise InputError(
            f"In {column.name}, the model does not know whether {format_list(unknown_labels)} means an event or "
            f"censoring. Its event labels are {coding}. Use those spellings, or 'censored' for censoring.",
            code="model_mismatch",
        )
    return labels.str.casefold().map(statuses).rename(str(column.name))


def _infer_training_codes(labels: list[str], roles: Roles) -> dict[str, str]:
    """Return the statuses that `roles` states, and that of the one label that must have the remaining status."""
    stated = {roles.event_value: EVENT, roles.competing: COMPETING_EVENT}
    codes = {f"{label}": status for label, status in stated.items() if label is not None}  # a label may be a number
    stated_labels = {label.casefold() for label in codes}
    present_labels = {label.casefold() for label in labels}
    other_labels = [label for label in labels if label.casefold() not in stated_labels]
    if roles.event_value is None:  # besides the competing event, training had one censoring and one event label
        censoring_labels = [label for label in other_labels if label.casefold() in ("0", "no", "false")]
        codes |= dict.fromkeys(censoring_labels, CENSORED)
        other_labels = [
            label for label in other_labels if label not in codes and label.casefold() not in _CENSORING_WORDS
        ]
    if stated_labels <= present_labels and len(other_labels) == 1 and len(labels) == 2 + bool(roles.competing):
        codes[other_labels[0]] = EVENT if roles.event_value is None else CENSORED
    return codes
