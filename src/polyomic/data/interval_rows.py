"""Recognising a sample table in counting-process form, where each row is a start/stop interval of one subject."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from polyomic.data.columns import ColumnGetter, to_text
from polyomic.data.outcome import read_follow_up_table
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note

if TYPE_CHECKING:
    from polyomic.data.cohort import Cohort

#: Heuristic: in a column of subjects, fewer pairs of contiguous intervals can occur by chance if the times are coarse.
_MIN_CONTIGUOUS_PAIRS = 5
#: Without a column of subjects, the evidence needs this many start times, with this many distinct values. Heuristics:
#: a flag or a grade has fewer values.
_MIN_MATCHED_STARTS = 20
_MIN_DISTINCT_STARTS = 3
#: The fraction of rows that must follow a pattern, which tolerates a few errors of data entry.
_MIN_CONFORMING_FRACTION = 0.95
#: Relative to the median time. It admits the convention that an interval starts one day after the previous one ends.
_MAX_RELATIVE_GAP = 0.01
#: The probability by chance below which events in only the last row of each subject count as evidence. It is low
#: because every column is tried as the subject.
_MAX_CHANCE_PROBABILITY = 1e-9
#: Heuristic that skips the sort of a column with few levels, such as the sex.
_MAX_MEAN_ROWS_PER_SUBJECT = 200
#: The rows on which a column is screened before all of it is parsed.
_SCREENING_ROW_COUNT = 50
#: The last part of a sample ID such as P001_2.
_ID_SUFFIX_PATTERN = r"[\W_][^\W_]*$"


class MergedIntervals(NamedTuple):
    """The result of `merge_interval_rows`."""

    #: The first row of each subject has its whole follow-up, and the other rows have none.
    samples: pd.DataFrame
    #: A mask of those other rows.
    is_merged: np.ndarray
    notes: list[Note]


class _SubjectRows(NamedTuple):
    """The rows that share a value of one column, sorted by that value and then by time."""

    #: The column, as a phrase for messages.
    description: str
    rows: np.ndarray
    #: For each of `rows`, whether the previous one has the same value.
    has_predecessor: np.ndarray


def number_repeated_ids(ids: pd.Series, roles: Roles, get_column: ColumnGetter, table_name: str) -> pd.Series:
    """Return a survival table's `ids` with a suffix on each subject's later intervals, or else raise InputError.

    `ids` and the columns have a RangeIndex. The first interval keeps the ID, and so the subject's views.
    """
    if roles.entry is not None:
        follow_up = read_follow_up_table(roles, get_column)
        rows = pd.DataFrame({"id": pd.factorize(ids)[0], "time": follow_up["time"]}).sort_values(["id", "time"])
        subjects = _SubjectRows("ID", rows.index.to_numpy(), rows["id"].duplicated().to_numpy())
        is_continuation = _find_continuations(subjects, follow_up["entry"].to_numpy(), follow_up["time"].to_numpy())
        if np.array_equal(is_continuation, subjects.has_predecessor):
            numbers = rows.groupby("id").cumcount().sort_index() + 1
            return ids.astype(object).mask(numbers > 1, ids.map(to_text) + ", interval " + numbers.astype(str))
    raise InputError(
        t"The sample ID {format_list(ids[ids.duplicated()].unique())} stands more than once in {table_name}. If those "
        t"rows are start/stop intervals, each starting where the previous one stops, name the start times with "
        t"{Setting('entry')}. Otherwise give each sample a unique ID.",
        code="ambiguous_input",
    )


def merge_interval_rows(
    samples: pd.DataFrame, roles: Roles, get_column: ColumnGetter, is_measured: np.ndarray
) -> MergedIntervals:
    """Merge each subject's contiguous intervals, from its first row in the mask `is_measured` to its first event.

    Raise an `InputError` if the rows are intervals and `roles.entry` does not name their start times.
    """
    unchanged = MergedIntervals(samples, np.zeros(len(samples), dtype=bool), [])
    if roles.time is None:
        return unchanged
    try:
        follow_up = read_follow_up_table(roles, get_column)
    except InputError:  # the invalid row may be one without a view; otherwise `read_outcome` reports it
        if is_measured.all():
            return unchanged
        follow_up = read_follow_up_table(roles, lambda name: get_column(name)[is_measured]).reindex(samples.index)
    times = follow_up["time"].where(follow_up.notna().all(axis=1)).to_numpy()
    has_event = (follow_up.filter(["event", "competing"]) == 1).any(axis=1).to_numpy()
    candidates = list(_iter_subject_rows(samples, roles, times))
    if roles.entry is None:
        _reject_undeclared_intervals(samples, roles, candidates, times, has_event)
        return unchanged

    starts = follow_up["entry"].to_numpy()
    continuations = [(_find_continuations(candidate, starts, times), candidate) for candidate in candidates]
    if not any(is_continuation.any() for is_continuation, _ in continuations):
        return unchanged
    is_continuation, subjects = max(continuations, key=lambda pair: pair[0].sum())
    chain_ids = pd.Series(np.cumsum(~is_continuation), subjects.rows)
    chain_ids = chain_ids[pd.Series(is_measured)[subjects.rows].groupby(chain_ids).cummax()]
    events = pd.Series(has_event)[chain_ids.index]
    until_event = chain_ids[events.groupby(chain_ids).cumsum() == events]
    first_rows, last_rows = (until_event.drop_duplicates(keep=keep).index for keep in ("first", "last"))
    source_rows = np.arange(len(samples))
    source_rows[first_rows] = last_rows
    is_merged = np.isin(np.arange(len(samples)), chain_ids.index.difference(first_rows))

    merged = samples.copy()
    for index, (name, column) in enumerate(samples.items()):
        if roles.is_outcome(to_text(name)):
            merged.isetitem(index, column.iloc[source_rows].set_axis(samples.index).mask(is_merged).array)
    text = (
        f"Rows with the same {subjects.description} are start/stop intervals, so "
        f"{format_count(int(is_merged.sum()), 'later row')} became part of each subject's first row, until its first "
        "event. Only that row's measurements and covariates are used, since a risk is predicted at entry."
    )
    return MergedIntervals(merged, is_merged, [Note(text, "intervals")])


def merge_cohort_intervals(cohort: Cohort, roles: Roles, get_column: ColumnGetter) -> tuple[Cohort, list[Note]]:
    """Apply `merge_interval_rows` to a `cohort` that was read without the outcome of `roles`. It keeps every row."""
    merged = copy.copy(cohort)
    merged.samples, _, notes = merge_interval_rows(cohort.samples, roles, get_column, np.ones(len(cohort), dtype=bool))
    return merged, notes


def find_start_columns(samples: pd.DataFrame, roles: Roles, times: np.ndarray) -> dict[str, np.ndarray]:
    """Return by name the numeric columns that could hold entry times, since they vary between 0 and `times`."""

    def is_within_follow_up(values: np.ndarray, stops: np.ndarray) -> bool:
        is_precedent = (values < stops)[~np.isnan(stops)]
        is_outside = (values < 0) | (values > stops)
        return not is_outside.any() and is_precedent.sum() >= _MIN_CONFORMING_FRACTION * len(is_precedent)

    columns = {}
    head = slice(_SCREENING_ROW_COUNT)
    for name, column in _iter_other_columns(samples, roles):
        head_values = _coerce_to_floats(column.iloc[head])
        if not np.isnan(head_values).all() and not (head_values > times[head]).any():
            values = _coerce_to_floats(column)
            if is_within_follow_up(values, times) and np.nanmin(values) < np.nanmax(values):
                columns[name] = values
    return columns


def _coerce_to_floats(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _iter_other_columns(samples: pd.DataFrame, roles: Roles) -> Iterator[tuple[str, pd.Series]]:
    """Yield the name and the values of each column that does not hold the follow-up, sorted by name."""
    for name, column in sorted(((to_text(name), column) for name, column in samples.items()), key=lambda pair: pair[0]):
        if not (roles.is_outcome(name) or roles.is_sampling_column(name)):
            yield name, column


def _iter_subject_rows(samples: pd.DataFrame, roles: Roles, times: np.ndarray) -> Iterator[_SubjectRows]:
    """Yield the repeated rows of each column that could identify subjects, and those of the sample IDs' prefixes."""
    columns = {f"value of {name}": column for name, column in _iter_other_columns(samples, roles)}
    columns["prefix of the sample ID"] = samples.index.to_series().str.replace(_ID_SUFFIX_PATTERN, "", regex=True)
    time_order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    for description, column in columns.items():
        codes, levels = pd.factorize(column)
        if len(levels) * _MAX_MEAN_ROWS_PER_SUBJECT < len(codes):
            continue
        codes = codes[time_order] + 1  # 0 is a missing value
        is_repeated = (codes > 0) & (np.bincount(codes)[codes] > 1)
        if is_repeated.any():
            order = np.argsort(codes[is_repeated], kind="stable")
            has_predecessor = np.diff(codes[is_repeated][order], prepend=0) == 0
            yield _SubjectRows(description, time_order[is_repeated][order], has_predecessor)


def _find_continuations(subjects: _SubjectRows, starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return which of `subjects.rows` start where the previous one stops: none, if a subject's intervals overlap."""
    stops = times[subjects.rows]
    relative_gaps = (starts[subjects.rows] - np.roll(stops, 1)) / (np.median(stops) or 1)
    is_continuation = subjects.has_predecessor & (np.abs(relative_gaps) <= _MAX_RELATIVE_GAP)
    has_overlap = (subjects.has_predecessor & (relative_gaps < -_MAX_RELATIVE_GAP)).any()
    is_chain = is_continuation.sum() >= max(_MIN_CONTIGUOUS_PAIRS, subjects.has_predecessor.sum() / 2)
    return is_continuation & (is_chain and not has_overlap)


def _reject_undeclared_intervals(
    samples: pd.DataFrame, roles: Roles, candidates: list[_SubjectRows], times: np.ndarray, has_event: np.ndarray
) -> None:
    """Raise an `InputError` if the rows are intervals, judging by a column of start times or by their events."""
    consequence = "As independent follow-ups from time 0, they would give risks that are too low."
    for name, starts in find_start_columns(samples, roles, times).items():
        if _are_starts_censoring_times(starts, times[~has_event]) or any(
            _find_continuations(subjects, starts, times).any() for subjects in candidates
        ):
            raise InputError(
                t"The rows of the sample table are start/stop intervals: in column {name!r}, rows start where others "
                t"stop. {consequence} Give {Setting('entry', name)}.",
                code="missing_setting",
            )
    for subjects in candidates:
        if _are_events_terminal(subjects, times, has_event):
            raise InputError(
                t"The rows of the sample table are intervals of follow-up: of those with the same "
                t"{subjects.description}, only the last has the event. {consequence} Keep one row for each subject "
                t"with its whole follow-up, or name a column of start times with {Setting('entry')}.",
                code="missing_setting",
            )


def _are_starts_censoring_times(starts: np.ndarray, censoring_times: np.ndarray) -> bool:
    """Return whether nearly each of `starts` above their minimum equals a separate one of `censoring_times`."""
    start_counts = pd.Series(starts[starts > np.nanmin(starts)]).value_counts()
    stop_counts = pd.Series(censoring_times).value_counts().reindex(start_counts.index, fill_value=0)
    n_matched = np.minimum(start_counts, stop_counts).sum()
    min_matched = max(_MIN_MATCHED_STARTS, _MIN_CONFORMING_FRACTION * start_counts.sum())
    return bool(len(start_counts) >= _MIN_DISTINCT_STARTS and n_matched >= min_matched)


def _are_events_terminal(subjects: _SubjectRows, times: np.ndarray, has_event: np.ndarray) -> bool:
    """Return whether the subjects with an event have it only in their last row, more often than chance explains."""
    subject_codes = np.cumsum(~subjects.has_predecessor) - 1
    row_counts = np.bincount(subject_codes)
    event_counts = np.bincount(subject_codes, has_event[subjects.rows])
    last_indices = row_counts.cumsum() - 1
    last_rows, previous_rows = subjects.rows[last_indices], subjects.rows[last_indices - 1]
    is_terminal = (event_counts == 1) & has_event[last_rows] & (times[last_rows] > times[previous_rows])
    if not is_terminal.any() or is_terminal.sum() < _MIN_CONFORMING_FRACTION * np.count_nonzero(event_counts):
        return False
    # The chance that an unrelated row is censored before a given event.
    n_censored_before = np.sort(times[~has_event]).searchsorted(times[last_rows[is_terminal]])
    log_chances = np.log(n_censored_before / np.count_nonzero(~np.isnan(times)))
    return bool((row_counts[is_terminal] - 1) @ log_chances < np.log(_MAX_CHANCE_PROBABILITY))
