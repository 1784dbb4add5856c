"""Reading a new cohort's outcome with the columns, class labels and event labels of a fitted model."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.analysis.external.event_coding import recode_events
from polyomic.data.cohort import Cohort
from polyomic.data.columns import ColumnGetter, parse_labels
from polyomic.data.follow_up_time import split_time_setting
from polyomic.data.interval_rows import merge_cohort_intervals
from polyomic.data.outcome import COMPETING_EVENT, read_outcome
from polyomic.data.role_columns import read_weights
from polyomic.data.roles import Roles, is_none_keyword
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.predictor import Predictor
from polyomic.stats.metrics import make_scorer

#: `sample_id`, `model` and `selector`, which precede the outcome in `predictions.csv`.
_N_KEY_COLUMNS = 3


def select_labelled_samples(model: Predictor, cohort: Cohort) -> tuple[Cohort | None, list[Note]]:
    """Select the samples on which `model` can be validated.

    If `cohort` has no outcome, groups, entry times or weights, they are read from any columns that held them in
    training.

    Returns
    -------
    labelled : Cohort or None
        The samples with a known outcome, with classes spelled as in the model, or None if there are none.
    notes : list of Note
        On the sampling design, and on the samples of classes that the model does not know, which are excluded.
    """
    link = model.outcome_link
    training_roles = Roles(**model.about["roles"] | {"task": link.task_name, "classes": ()})
    if cohort.y is not None:
        roles, event_codes = cohort.roles, cohort.event_codes
    elif has_outcome_columns(cohort, training_roles):
        roles = replace(training_roles, group=cohort.roles.group, confounders=cohort.roles.confounders)
        event_codes = model.about.get("event_codes")
    else:
        return None, []
    roles = replace(
        roles,
        entry=cohort.roles.entry or (find_filled_column(cohort, training_roles.entry) if roles.time else None),
        weights=cohort.roles.weights or find_filled_column(cohort, training_roles.weights),
    )
    notes = list(describe_absent_design(training_roles, roles))
    if cohort.y is not None and roles.entry == cohort.roles.entry:
        is_labelled, y = np.ones(len(cohort), dtype=bool), cohort.y
    else:
        cohort, interval_notes = merge_cohort_intervals(cohort, *recode_outcome(cohort, roles, event_codes))
        notes += interval_notes
        _, is_labelled, y = read_new_outcome(cohort, roles, event_codes)

    labelled = copy.copy(cohort[is_labelled])
    labelled.y = y
    labelled.task = link.task_name
    labelled.roles = roles
    labelled.weights = read_weights(roles, labelled.get_column)
    group_column = training_roles.group
    if labelled.roles.group is None and group_column and _has_column(cohort, group_column):
        subjects = parse_labels(labelled.get_column(group_column))
        labelled.groups = subjects.fillna(labelled.sample_ids.to_series()).to_numpy()
        labelled.roles = replace(labelled.roles, group=group_column)

    labelled.y, is_unknown = link.match_labels(y)
    classes = link.get_classes()
    if classes is not None and is_unknown.any():
        message = (
            f"The model knows no class {format_list(np.unique(y[is_unknown]))}, only {format_list(classes)}. "
            f"So the scores leave out {format_count(is_unknown.sum(), 'sample')}."
        )
        note = Note(message, "unknown class", labelled.sample_ids[is_unknown])
        return None if is_unknown.all() else labelled[~is_unknown], [*notes, note]
    return labelled if len(labelled) else None, notes


def add_outcome_columns(predictions: pd.DataFrame, model: Predictor, labelled: Cohort) -> pd.DataFrame:
    """Return `predictions` with the outcomes of the samples in `labelled`, and missing values for the others."""
    y = labelled.get_outcome()
    columns = make_scorer(model.outcome_link, y).build_outcome_columns(y)
    if labelled.weights is not None:
        columns["sampling_weight"] = labelled.weights
    outcomes = pd.DataFrame(columns, labelled.sample_ids).convert_dtypes().reindex(predictions["sample_id"])
    keys, values = predictions.iloc[:, :_N_KEY_COLUMNS], predictions.iloc[:, _N_KEY_COLUMNS:]
    return pd.concat([keys, outcomes.reset_index(drop=True), values], axis=1)


def has_outcome_columns(cohort: Cohort, roles: Roles) -> bool:
    """Return whether each outcome column of `roles` is in the sample table, with at least one value."""
    name_groups = [[name] for name in (roles.outcome, roles.event) if name is not None]
    if roles.time is not None:
        name_groups.append([roles.time] if _has_column(cohort, roles.time) else split_time_setting(roles.time))
    return bool(name_groups) and all(
        all(_has_column(cohort, name) for name in names)
        and any(parse_labels(cohort.get_column(name)).notna().any() for name in names)
        for names in name_groups
    )


def _has_column(cohort: Cohort, name: str) -> bool:
    column_names = {str(column).strip().casefold() for column in cohort.samples}
    return not is_none_keyword(name) and name.casefold() in column_names


def find_filled_column(cohort: Cohort, name: str | None) -> str | None:
    """Return `name` if the sample table has such a column with any value, and else None."""
    is_filled = name is not None and _has_column(cohort, name) and parse_labels(cohort.get_column(name)).notna().any()
    return name if is_filled else None


def describe_absent_design(training_roles: Roles, roles: Roles) -> Iterator[Note]:
    """Yield a note for each of the entry times and the weights that training had, and that `roles` lacks."""
    for setting, assumption in (("entry", "observed from time 0"), ("weights", "a random sample of their population")):
        if (name := getattr(training_roles, setting)) is not None and getattr(roles, setting) is None:
            yield Note(
                t"There is no column {name} as in training, so these samples are taken to be {assumption}. If they "
                t"are not, give {Setting(setting)}.",
                "sampling design",
            )


def read_new_outcome(
    cohort: Cohort, roles: Roles, event_codes: dict[str, str] | None
) -> tuple[str, np.ndarray, np.ndarray]:
    """Return what `read_outcome` does, with event labels interpreted as they were in training."""
    return read_outcome(*recode_outcome(cohort, roles, event_codes))


def recode_outcome(cohort: Cohort, roles: Roles, event_codes: dict[str, str] | None) -> tuple[Roles, ColumnGetter]:
    """Return the arguments with which `read_outcome` interprets the event labels as `event_codes` does."""
    if roles.event is None or (roles.event_value is None and roles.competing is None):
        return roles, cohort.get_column  # which accepts only the standard event labels
    statuses = recode_events(cohort.get_column(roles.event), roles, event_codes or None)
    competing = COMPETING_EVENT if (statuses == COMPETING_EVENT).any() else None
    return (
        replace(roles, event_value=None, competing=competing),
        lambda name: statuses if name == roles.event else cohort.get_column(name),
    )
