"""Parsing the outcome columns of the sample table into `y`: classes, numbers or survival data."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polyomic.data.columns import ColumnGetter, parse_labels, parse_numbers, to_text
from polyomic.data.covariates import parse_categories
from polyomic.data.follow_up_time import read_entry_times, read_follow_up_times
from polyomic.data.quantities import is_quantity_column, mask_missing_codes, parse_quantities
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.registry import CATEGORICAL_TASKS

#: A heuristic: a column with more distinct labels is most likely an ID or free text.
MAX_CLASSES = 50
#: A heuristic: up to this many distinct integers are classes, such as grades. `Roles.task` overrides it.
_MAX_INTEGER_CLASSES = 10
EVENT, COMPETING_EVENT, CENSORED = "event", "competing event", "censored"
_EVENT_LABELS = {"1", "true", "yes", "dead", "deceased", "died", "event", "1:deceased"}
_CENSORED_LABELS = {"0", "false", "no", "alive", "living", "censored", "0:living"}


def survival_outcome(
    time: ArrayLike, event: ArrayLike, competing: ArrayLike | None = None, entry: ArrayLike | None = None
) -> np.ndarray:
    """Build the structured array that a survival model takes as `y`.

    Parameters
    ----------
    time : array of shape (samples,)
        The time until the event, or until follow-up ended.
    event : array of shape (samples,)
        True or 1 where follow-up ended in the event.
    competing : array of shape (samples,), optional
        True or 1 where follow-up ended in a competing event.
    entry : array of shape (samples,), optional
        The time of delayed entry, before `time` and on its scale. It cannot be combined with `competing`.

    Returns
    -------
    ndarray of shape (samples,)
        With the fields `event`, `time` and, if given, `competing` or `entry`.

    Examples
    --------
    >>> polyomic.survival_outcome([400, 90], [0, 1])["event"].tolist()
    [False, True]
    """
    columns = {"event": np.asarray(event, bool), "time": np.asarray(time, float)}
    if competing is not None:
        columns["competing"] = np.asarray(competing, bool)
    if entry is not None:
        columns["entry"] = np.asarray(entry, float)
    y = np.empty(len(columns["time"]), dtype=[(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        y[name] = column
    return y


def get_time_and_event(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and event indicators of the structured array `y`.

    Fields are taken by position, as in scikit-survival, so that its arrays are accepted under any field names.
    """
    event_field, time_field = (y.dtype.names or ())[:2]
    return y[time_field].astype(float), y[event_field]


def has_competing_field(y: np.ndarray) -> bool:
    """Return whether the structured array `y` records competing events."""
    return "competing" in (y.dtype.names or ())


def get_entry_times(y: np.ndarray) -> np.ndarray | None:
    """Return the times of delayed entry in the structured array `y`, or None if it has none."""
    return y["entry"] if "entry" in (y.dtype.names or ()) else None


def read_outcome(roles: Roles, get_column: ColumnGetter) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the task's name, a mask of the samples that have an outcome, and `y` for those samples."""
    if roles.time is not None:
        follow_up = _drop_common_entry(read_follow_up_table(roles, get_column), roles)
        if roles.survival_groups is None:
            has_outcome = follow_up.notna().all(axis=1).to_numpy()
            follow_up = follow_up[has_outcome]
            y = survival_outcome(
                follow_up["time"], follow_up["event"], follow_up.get("competing"), follow_up.get("entry")
            )
            return "survival", has_outcome, y
        task = "classification"
        values = _assign_survival_groups(follow_up, roles.survival_groups)
    else:
        column = get_column(str(roles.outcome))
        task = roles.stated_task or infer_task(column)
        values = _read_classes(column, roles.classes) if task in CATEGORICAL_TASKS else parse_quantities(column)
    return task, values.notna().to_numpy(), np.array(values.dropna().tolist())


def read_event_codes(roles: Roles, get_column: ColumnGetter) -> dict[str, str]:
    """Return the status (`EVENT`, `COMPETING_EVENT` or `CENSORED`) of each label of the event column, if any."""
    if roles.event is None:
        return {}
    labels = parse_categories(get_column(roles.event)).dropna().drop_duplicates().sort_values()
    return dict(zip(labels, _classify_events(labels, roles), strict=True))


def describe_censoring(event_codes: Mapping[str, str]) -> list[Note]:
    """Return a note if several labels count as censoring, since one of them may be a misspelled event."""
    labels = [label for label, status in event_codes.items() if status == CENSORED]
    if len(labels) < 2:
        return []
    return [Note(f"The event labels {format_list(labels, 10)} all count as censoring.", "event labels")]


def describe_missing_outcome(roles: Roles) -> str:
    """Return why `read_outcome` gives a sample no outcome, as a phrase that completes "samples with ..."."""
    if roles.survival_groups is not None:
        return f"no follow-up, or censoring by {roles.survival_groups:g}"
    if roles.entry is not None:
        return "no outcome, no entry time or no follow-up after it"
    return "no outcome among the chosen classes" if roles.classes else "no outcome"


def infer_task(column: pd.Series) -> str:
    """Return "classification" for text, two distinct values or a few distinct integers, and else "regression"."""
    if not is_quantity_column(column):
        return "classification"
    levels = parse_quantities(column).dropna().unique()
    has_integer_codes = len(levels) <= _MAX_INTEGER_CLASSES and (levels % 1 == 0).all()
    return "classification" if has_integer_codes or len(levels) == 2 else "regression"


def find_level(labels: pd.Series, name: object, *, setting: str | None = None) -> Any:
    """Return the level of `labels` whose text is `name`. Case is ignored if no level matches exactly.

    `setting` is the source of `name`, for the error that is raised if no level matches.
    """
    levels_by_text = {to_text(level): level for level in sorted(labels.dropna().unique().tolist())}
    levels_by_folded_text = {text.casefold(): level for text, level in levels_by_text.items()}
    for levels in (levels_by_text, levels_by_folded_text):
        for key in (to_text(name), to_text(name).casefold()):
            if key in levels:
                return levels[key]
    raise make_unknown_name_error(f"In {labels.name} there is no value", name, levels_by_text, setting=setting)


def _read_classes(column: pd.Series, kept_classes: Sequence[str]) -> pd.Series:
    """Return class labels, which are missing outside any `kept_classes`. Integer labels stay integers."""
    labels = parse_labels(column)
    levels = sorted(labels.dropna().unique())
    if levels and all(re.fullmatch(r"-?\d{1,9}([.,]0+)?", level) for level in levels):
        labels = mask_missing_codes(parse_numbers(column)).astype("Int64")
    if kept_classes:
        labels = labels.where(labels.isin([find_level(labels, name, setting="classes") for name in kept_classes]))
    if labels.nunique() > MAX_CLASSES:
        raise InputError(
            t"There are {labels.nunique()} classes in {column.name} ({format_list(levels)}); the limit is "
            t"{MAX_CLASSES}. Name another column, or use {Setting('task', 'regression')} for numbers.",
            code="limit_exceeded",
            setting="outcome",
        )
    return labels


def read_follow_up_table(roles: Roles, get_column: ColumnGetter) -> pd.DataFrame:
    """Return the columns `time`, `event` (1 or 0) and, if `roles` has them, `competing` and `entry`, or NaN."""
    time = str(roles.time)
    labels = parse_categories(get_column(str(roles.event)))
    statuses = _classify_events(labels, roles)
    events = (statuses == EVENT).astype(float).where(labels.notna())
    follow_up = pd.DataFrame({"time": read_follow_up_times(time, get_column, events), "event": events})
    if roles.competing is not None:
        follow_up["competing"] = statuses == COMPETING_EVENT
    if roles.entry is not None:
        follow_up["entry"] = read_entry_times(roles.entry, time, get_column, follow_up["time"])
    return follow_up


def _drop_common_entry(follow_up: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return `follow_up` without the column `entry` if all samples enter together, so that none is delayed."""
    if "entry" not in follow_up:
        return follow_up
    entry = follow_up["entry"]
    if entry.nunique() <= 1:
        has_follow_up = (entry == 0) | (entry < follow_up["time"])
        return follow_up.drop(columns="entry").assign(time=follow_up["time"].where(has_follow_up))
    if roles.competing is not None:
        raise InputError(
            t"{Setting('entry')} cannot be combined with {Setting('competing')}: the Fine-Gray model would attribute "
            t"the time of entry to any feature that is related to it. Omit {Setting('competing')} and name the event "
            t"with {Setting('event_value')}, which censors the competing events and gives cause-specific hazards.",
            code="conflicting_settings",
        )
    if roles.survival_groups is not None:
        raise InputError(
            t"{Setting('entry')} cannot be combined with {Setting('survival_groups')}: a sample that enters late "
            t"cannot have had an early event. Give {Setting('horizon', roles.survival_groups)} in its place.",
            code="conflicting_settings",
        )
    return follow_up.assign(entry=entry.where(entry < follow_up["time"]))


def _assign_survival_groups(follow_up: pd.DataFrame, horizon: float) -> pd.Series:
    """Return "long" for follow-up beyond `horizon`, "short" for an event by then, and else a missing value."""
    groups = pd.Series(None, index=follow_up.index, dtype=object)
    groups[follow_up["time"] > horizon] = "long"
    groups[(follow_up["time"] <= horizon) & (follow_up["event"] == 1)] = "short"
    return groups


def _classify_events(labels: pd.Series, roles: Roles) -> pd.Series:
    """Return each label's status. A missing label is returned as `CENSORED`."""
    if roles.event_value is not None:
        is_event = labels == find_level(labels, roles.event_value, setting="event_value")
    elif roles.competing is not None:
        is_event = _infer_events_with_competing(labels, roles)
    else:
        is_event = _parse_event_labels(labels, roles)
    statuses = pd.Series(CENSORED, labels.index).mask(is_event, EVENT)
    if roles.competing is None:
        return statuses
    return statuses.mask(labels == find_level(labels, roles.competing, setting="competing"), COMPETING_EVENT)


def _infer_events_with_competing(labels: pd.Series, roles: Roles) -> pd.Series:
    """Return the event mask. Beside the competing event and a standard censoring label, a third word is the event."""
    labels = labels.mask(labels == find_level(labels, roles.competing, setting="competing"))
    is_event = labels.notna() & ~labels.str.lower().isin(_CENSORED_LABELS)
    event_labels = labels[is_event]
    is_unambiguous = labels.nunique() == 2 and event_labels.nunique() == 1 and not event_labels.str.isdecimal().any()
    return is_event if is_unambiguous else _parse_event_labels(labels, roles)


def _parse_event_labels(labels: pd.Series, roles: Roles) -> pd.Series:
    """Return the event mask for standard labels, such as 1 and 0. Any other coding raises an `InputError`."""
    lower_case = labels.str.lower()
    unknown = labels[labels.notna() & ~lower_case.isin(_EVENT_LABELS | _CENSORED_LABELS)]
    if len(unknown):
        raise InputError(
            t"In {labels.name}, it is ambiguous whether {format_list(unknown.unique())} (sample "
            t"{format_list(unknown.index)}) means an event. Code events as 1 and censoring as 0, or name the event "
            t"with {Setting('event_value')}.",
            code="ambiguous_input",
        )
    has_censoring_header = re.search("cens|cnsr|alive|living", str(roles.event), re.IGNORECASE)
    if has_censoring_header and lower_case.isin({"0", "1", "true", "false", "yes", "no"}).any():
        raise InputError(
            t"Judging by its name, {labels.name} may mark the samples without an event. State which of "
            t"{format_list(sorted(labels.dropna().unique()))} is the event with {Setting('event_value')}.",
            code="ambiguous_input",
        )
    return lower_case.isin(_EVENT_LABELS)
