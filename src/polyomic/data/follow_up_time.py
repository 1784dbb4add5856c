"""Parsing follow-up times from one column, or from a column of event times and a column of censoring times."""

from contextlib import suppress

import pandas as pd

from polyomic.data.columns import ColumnGetter, to_text
from polyomic.data.quantities import is_date_column, parse_quantities
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting

#: Heuristics that tell a time column for only one status from incidental missing times: the least number of missing
#: times, and the difference in their fraction between samples with and without an event.
_MIN_MISSING_TIMES = 3
_MAX_MISSING_FRACTION_DIFFERENCE = 0.5
#: The columns of event and censoring times in the clinical tables of Firehose, the GDC and TCGA's Biotab files.
_TCGA_TIME_COLUMNS = (
    ("days_to_death", "days_to_last_followup"),
    ("days_to_death", "days_to_last_follow_up"),
    ("demographic.days_to_death", "diagnoses.days_to_last_follow_up"),
    ("death_days_to", "last_contact_days_to"),
)


def split_time_setting(time: str) -> list[str]:
    """Return the two column names of a `time` such as "days_to_death,days_to_last_followup", or else `[time]`."""
    names = [name.strip() for name in time.split(",")]
    return names if len(names) == 2 and all(names) else [time]


def list_outcome_columns(outcome: str | None, time: str | None, event: str | None) -> list[str]:
    """Return the names of the columns that these settings may refer to."""
    return list(dict.fromkeys(filter(None, (outcome, time, *split_time_setting(time or ""), event))))


def _get_time_columns(time: str, get_column: ColumnGetter) -> list[pd.Series]:
    """Return the column `time`, whose name may contain a comma, or else the two columns that `time` lists."""
    try:
        return [get_column(time)]
    except InputError as error:
        if error.code != "unknown_name":
            raise
    return list(map(get_column, split_time_setting(time)))


def read_follow_up_times(time: str, get_column: ColumnGetter, events: pd.Series) -> pd.Series:
    """Return each sample's time to the event or to censoring, or NaN. `events` is 1, 0 or NaN.

    Of two columns, the first has the event times. A sample without the event takes its time from the second, unless
    the first has one, as it does after a death of another cause.
    """
    columns = _get_time_columns(time, get_column)
    times, *other_times = map(_parse_times, columns)
    if not other_times:
        if reason := _describe_biased_missingness(times, events):
            raise InputError(
                t"In {columns[0].name}, {reason}. Name the columns of the time to the event and of the time to the "
                t"last follow-up, as in {Setting('time', _suggest_time_setting(time, get_column))}.",
                code="invalid_input",
            )
        return times
    (censoring_times,) = other_times
    is_censored = events == 0
    if times[is_censored].count() > censoring_times[is_censored].count():
        raise InputError(
            t"Most samples without an event have their time in {columns[0].name}, but the first column must be the "
            t"time to the event. Give {Setting('time', ','.join(reversed(split_time_setting(time))))}.",
            code="invalid_setting",
        )
    times = times.fillna(censoring_times.where(is_censored))
    if reason := _describe_biased_missingness(times, events):
        raise InputError(
            t"In {columns[0].name} and {columns[1].name}, {reason}. Add their times, or change {Setting('time')}.",
            code="invalid_input",
        )
    return times


def read_entry_times(entry: str, time: str, get_column: ColumnGetter, times: pd.Series) -> pd.Series:
    """Return the column `entry`, or raise an `InputError` unless it is on the scale of `times`, the column `time`."""
    column = get_column(entry)
    entry_times = _parse_times(column, "entry")
    late_ids = entry_times.index[entry_times > times]
    if len(late_ids):
        raise InputError(
            t"In {column.name}, sample {format_list(late_ids)} enters after its follow-up ends. "
            t"{Setting('entry')} and {Setting('time')} must count from the same origin, in the same unit. "
            t"If {time!r} counts from entry, add {entry!r} to it.",
            code="invalid_input",
        )
    return entry_times


def _parse_times(column: pd.Series, setting: str = "time") -> pd.Series:
    if is_date_column(column):
        raise InputError(
            f"There are dates in {column.name}. Give the time from the start of follow-up, as a number.",
            code="invalid_input",
            setting=setting,
        )
    times = parse_quantities(column)
    negative_times = times[times < 0]
    if len(negative_times):
        raise InputError(
            f"In {column.name}, sample {format_list(negative_times.index)} has a negative follow-up time "
            f"({format_list(negative_times.map(to_text))}). Correct it, or empty the cell to exclude the sample.",
            code="invalid_input",
            setting=setting,
        )
    return times


def _describe_biased_missingness(times: pd.Series, events: pd.Series) -> str | None:
    """Return a clause for an error message if `times` are missing mainly for one value of `events`."""
    is_missing_by_status = times.isna().groupby(events)
    fractions = is_missing_by_status.mean()
    if len(fractions) != 2 or abs(fractions[0] - fractions[1]) <= _MAX_MISSING_FRACTION_DIFFERENCE:
        return None
    status = int(fractions[1] > fractions[0])
    n_missing = is_missing_by_status.sum()[status]
    if n_missing < _MIN_MISSING_TIMES:
        return None
    return (
        f"{n_missing} of the {is_missing_by_status.size()[status]} samples {'with' if status else 'without'} an event "
        "have no time, and excluding them would bias every result"
    )


def _suggest_time_setting(time: str, get_column: ColumnGetter) -> str:
    """Return the pair of TCGA's columns that includes `time`, if the sample table has both, or else placeholders."""
    for names in _TCGA_TIME_COLUMNS:
        with suppress(InputError):
            if time.casefold() in names and list(map(get_column, names)):
                return ",".join(names)
    return "EVENT_COLUMN,CENSORING_COLUMN"
