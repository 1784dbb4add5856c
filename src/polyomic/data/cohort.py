"""Named views and a sample table, joined by sample ID."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from polyomic.data.alignment import align_views
from polyomic.data.arms import find_samples_without_arm, resolve_arms
from polyomic.data.columns import find_column, parse_labels, to_text
from polyomic.data.detection import UNDETECTED
from polyomic.data.interval_rows import merge_interval_rows
from polyomic.data.ordinal import apply_order
from polyomic.data.outcome import (
    describe_censoring,
    describe_missing_outcome,
    find_level,
    read_event_codes,
    read_outcome,
)
from polyomic.data.positive_class import choose_positive_class
from polyomic.data.qc_labels import find_qc_samples
from polyomic.data.recorded_batches import add_recorded_batches, parse_batches_from_ids
from polyomic.data.role_columns import read_batches, read_covariates, read_groups, read_weights
from polyomic.data.roles import Roles, make_no_outcome_error
from polyomic.data.sample_ids import parse_sample_ids
from polyomic.data.source import Source, unpack_views
from polyomic.data.view import View, describe_merged_features, has_observed_values, make_view, validate_view_values
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Message, Setting
from polyomic.notes import Note

#: The largest cohort that a study accepts. It is a limit of resources, and not of the statistics.
MAX_SAMPLES = 1_000_000


class Cohort:
    """Several omics tables, an outcome and clinical data. It serves as `X` in scikit-learn.

    A sample that lacks some views is kept. A sample that lacks the outcome or every view is excluded
    and listed in `notes`. Samples keep the order of the sample table.

    Parameters
    ----------
    views : dict of DataFrame or AnnData, or an AnnData or MuData
        Samples in rows, indexed by ID; features in columns; missing values as NaN, and undetected ones as -inf.
    samples : DataFrame, optional
        One row per sample, with the IDs in its index or in a column. By default an AnnData's or MuData's `obs`.
    source : Source, optional
        The files that the tables were read from.
    recorded_batches : dict of DataFrame, optional
        By view, the plates or other batches that its file records, with a row for each row of the view. Each column
        becomes a technical column "FIELD:VIEW" of `samples`, as do the slides and plexes in a view's sample names.
    **roles
        `outcome`, `time`, `event`, `covariates`, `group` and the other fields of `Roles`.

    Attributes
    ----------
    y : ndarray or None
        Labels, floats, or for survival a structured array with `event` and `time`.
    task : str or None
        "classification", "ordinal", "regression" or "survival".
    covariates : DataFrame
        Floats or text, by column.
    groups : ndarray
        Each sample's group; without a group column, its ID.
    weights : ndarray or None
        Each sample's sampling weight.
    batches : DataFrame
        Each sample's batch, by view.
    notes : list of str
        The samples that were excluded, the IDs that were matched inexactly, and how columns were parsed.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> cohort = polyomic.Cohort(simulation.views, simulation.samples, outcome="label", covariates=["age"])
    >>> len(cohort[:50]), cohort.task
    (50, 'classification')
    """

    def __init__(
        self,
        views: Any,
        samples: pd.DataFrame | None = None,
        *,
        source: Source | None = None,
        recorded_batches: Mapping[str, pd.DataFrame] | None = None,
        **roles: Any,
    ) -> None:
        self.roles = Roles(**roles)
        frames, embedded_samples = unpack_views(views, self.roles)
        self.source = source or Source()
        #: False for a subset of the samples or views, which the files of `source` no longer reproduce.
        self.is_unmodified = True
        self.samples, row_indices, self.notes = align_views(
            frames, embedded_samples if samples is None else samples, self.roles, self.source
        )
        # These are empty until it is known which samples are kept, so that each view is copied only once.
        self.views: dict[str, View] = {}
        self.task: str | None = None
        self.y: np.ndarray | None = None
        self.weights: np.ndarray | None = None
        #: The status of each label of the event column. A model uses it to parse the events of a new cohort.
        self.event_codes: dict[str, str] = {}
        #: The columns of `samples` that a view's file records, such as its plates.
        self.recorded_columns: list[str] = []
        #: The number of excluded rows of the sample table, by the phrase that completes "samples with ...".
        self.exclusions: dict[str, int] = {}
        self.covariates = self.batches = self.samples[[]]
        self.groups = self.sample_ids.to_numpy()

        values = {name: validate_view_values(frame, self.source.describe_view(name)) for name, frame in frames.items()}
        # The appended False is selected by the row index -1, of a sample that the view lacks.
        has_view = [np.append(has_observed_values(values[name]), False)[row_indices[name]] for name in frames]
        is_measured = np.any(has_view, axis=0)
        self.samples, is_merged, interval_notes = merge_interval_rows(
            self.samples, self.roles, self.get_column, is_measured
        )
        self.notes += interval_notes
        self._keep_rows(np.flatnonzero(~is_merged))
        if is_merged.any():
            self.exclusions["an earlier interval of the same subject"] = int(is_merged.sum())
        self.exclude_samples(~is_measured[~is_merged], "no view at all")
        if self.roles.outcome is not None or self.roles.time is not None:
            self._set_outcome()
            if self.roles.treatment is not None:
                self._set_arms()
        self._add_recorded_batches(frames, recorded_batches or {}, row_indices)
        #: Chosen on all samples, so that every subset of them has the same positive class.
        self._default_positive_class = self._choose_positive_class()
        self.covariates, covariate_notes = read_covariates(self.roles, self.get_column, self.sample_ids)
        self.notes += covariate_notes
        self.batches = read_batches(self.roles, self.get_column, self.sample_ids, frames)
        self.weights = read_weights(self.roles, self.get_column)
        self.groups = read_groups(self.roles, self.get_column, self.sample_ids)
        for name, frame in frames.items():
            self.views[name] = make_view(values[name], frame.columns, row_indices[name][self.sample_ids].to_numpy())
            self.notes += describe_merged_features(name, frame.columns, self.views[name].features)

    @property
    def sample_ids(self) -> pd.Index:
        return self.samples.index

    @property
    def shape(self) -> tuple[int, int]:
        """The number of samples, and the total number of features."""
        return len(self), sum(len(view.features) for view in self.views.values())

    @property
    def view_mask(self) -> pd.DataFrame:
        """A boolean table of shape (n_samples, n_views) that marks the views each sample has."""
        return pd.DataFrame({name: view.present_mask for name, view in self.views.items()}, self.sample_ids)

    def get_column(self, name: str) -> pd.Series:
        """Return a column of the sample table, renamed to its description for messages."""
        return find_column(self.samples, name, self.source.describe_sample_table())

    def list_metadata_columns(self) -> list[str]:
        """Return the sorted names of the uniquely named columns, but not of the outcome, groups, entry or weights."""
        names = self.samples.columns.map(to_text)
        unique_names = [
            name for name in names[~names.duplicated(keep=False)] if not self.roles.is_sampling_column(name)
        ]
        return sorted(name for name in unique_names if not (self.roles.is_outcome(name) or self.roles.is_group(name)))

    def build_metadata(self) -> pd.DataFrame:
        """Return the columns `sample_id` and `held_out_with` (the group), and the metadata columns as text."""
        columns: dict[str, pd.Index | np.ndarray] = {"sample_id": self.sample_ids, "held_out_with": self.groups}
        for name in self.list_metadata_columns():
            if name and name not in columns:
                columns[name] = parse_labels(self.get_column(name)).to_numpy()
        return pd.DataFrame(columns)

    def frame(self, view: str) -> pd.DataFrame:
        """Return one view as a table.

        Parameters
        ----------
        view : str

        Returns
        -------
        DataFrame
            Samples × features, with NaN for what was not measured and -inf for what was not detected.
        """
        view_data = self.views[view]
        values = np.where(view_data.present_mask[:, None], view_data.values, np.nan)
        values[view_data.select_undetected(view_data.features)] = UNDETECTED
        return pd.DataFrame(values, self.sample_ids, view_data.features)

    def replace_views(self, views: Mapping[str, View]) -> Cohort:
        """Return a cohort of the same samples with other `views`."""
        cohort = copy.copy(self)
        cohort.views = dict(views)
        cohort.is_unmodified = False
        return cohort

    def get_batches(self, view: str) -> np.ndarray | None:
        """Return each sample's batch label in `view`, or None if the view has no batches."""
        return self.batches[view].to_numpy() if view in self.batches else None

    def drop_batches(self) -> Cohort:
        """Return a copy without batch labels."""
        cohort = copy.copy(self)
        cohort.batches = self.batches[[]]
        return cohort

    def get_outcome(self, y: Any = None) -> np.ndarray:
        """Return `y` in the order of the samples, or `self.y` if `y` is None.

        A Series is aligned by its IDs, and an array by position.
        """
        if y is None and self.y is None:
            raise make_no_outcome_error()
        if isinstance(y, pd.Series) and not isinstance(y.index, pd.RangeIndex):
            y = y.set_axis(parse_sample_ids(y.index, "y")).reindex(self.sample_ids)
        y = np.asarray(self.y if y is None else y)
        if y.shape != (len(self),):
            raise InputError(
                f"The cohort has {format_count(len(self), 'sample')}, but y has the shape {y.shape}.",
                code="invalid_input",
            )
        if not y.dtype.names and pd.isna(y).any():
            raise InputError(
                f"y has no value for sample {format_list(self.sample_ids[pd.isna(y)])}. Remove it from the cohort.",
                code="invalid_input",
            )
        return np.array(y.tolist()) if y.dtype == object else y

    def prepare_for_fit(self, y: Any = None) -> Cohort:
        """Return the cohort with outcome `y` and its positive class, sorted by ID so that row order has no effect."""
        cohort = copy.copy(self)
        cohort.y = self.get_outcome(y)
        if self.y is None or self.y.dtype != cohort.y.dtype:  # an inferred task applies only to `self.y`
            cohort.task = self.roles.stated_task
        if self.roles.positive is not None:
            cohort._normalise_positive_class()
        elif choice := cohort._choose_positive_class():
            if self._default_positive_class and np.array_equal(self.get_outcome(), cohort.y):
                choice = self._default_positive_class
            label, reason = choice
            cohort.roles = replace(self.roles, positive=to_text(label))
            text = t"The positive class is {to_text(label)!r}, because {reason}; {Setting('positive')} overrides that."
            cohort.notes = [*self.notes, Note(text, "positive class")]
        return cohort.sort_by_id()

    def sort_by_id(self) -> Cohort:
        """Return a copy whose samples are sorted by ID."""
        return self[np.argsort(self.sample_ids.to_numpy(), kind="stable")]

    def exclude_samples(self, drop_mask: np.ndarray, reason: str) -> None:
        """Drop the samples of `drop_mask` in place, with a note. `reason` completes "samples with ..."."""
        if drop_mask.all():
            raise InputError(
                f"Every sample in {self.source.describe_sample_table()} has {reason}. Check the tables and columns.",
                code="insufficient_data",
            )
        if drop_mask.any():
            ids = sorted(self.sample_ids[drop_mask])
            self.notes.append(Note(t"Left out {format_count(len(ids), 'sample')} with {reason}.", "left out", ids))
            # Any advice in `reason` follows a semicolon. Copies of the cohort share the former dictionary.
            self.exclusions = self.exclusions | {reason.partition(";")[0]: len(ids)}
            self._keep_rows(np.flatnonzero(~drop_mask))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: Any) -> Cohort:
        """Return the samples that the NumPy index `rows` selects. scikit-learn passes `(rows, ...)`."""
        rows = rows[0] if isinstance(rows, tuple) else rows
        subset = copy.copy(self)
        subset.notes = list(self.notes)
        subset.is_unmodified = False
        subset._keep_rows(np.atleast_1d(np.arange(len(self))[rows]))
        return subset

    def __repr__(self) -> str:
        views = ", ".join(f"{name} ({len(view.features):,})" for name, view in self.views.items())
        return f"Cohort of {format_count(len(self), 'sample')}: {views}"

    def _repr_html_(self) -> str:
        sizes = {name: (view.present_mask.sum(), len(view.features)) for name, view in self.views.items()}
        size_table = pd.DataFrame.from_dict(sizes, "index", columns=["Samples", "Features"])
        roles = [f"{role}: {column}" for role, column in vars(self.roles).items() if column]
        caption = escape("; ".join([f"Cohort of {format_count(len(self), 'sample')}", *roles]))
        return f"<p>{caption}</p>{size_table.to_html(border=0)}"

    def _set_outcome(self) -> None:
        """Set `task`, `y` and `event_codes`, and exclude the samples without an outcome."""
        if self.roles.outcome is not None:
            outcome = self.get_column(self.roles.outcome)
            is_qc = find_qc_samples(outcome, self.roles)
            labels = format_list(sorted(set(parse_labels(outcome[is_qc]))))
            reason = t"the label of a pooled QC sample or a blank ({labels}); {Setting('classes')} keeps those it names"
            self.exclude_samples(is_qc, Message(reason))
        self.task, has_outcome, y = read_outcome(self.roles, self.get_column)
        self.event_codes = read_event_codes(self.roles, self.get_column)
        self.notes += describe_censoring(self.event_codes)
        self.exclude_samples(~has_outcome, describe_missing_outcome(self.roles))
        self.y = y
        if self.task == "ordinal":
            self.y, self.roles, order_notes = apply_order(y, self.roles, self.get_column(str(self.roles.outcome)))
            self.notes += order_notes

    def _set_arms(self) -> None:
        """Exclude the samples without an arm, and resolve the roles that depend on the treatment."""
        self.exclude_samples(find_samples_without_arm(self.roles, self.get_column), "no arm")
        self.roles, note = resolve_arms(self.roles, self.get_column)
        self.notes.append(note)

    def _add_recorded_batches(
        self, frames: Mapping[str, pd.DataFrame], file_batches: Mapping[str, pd.DataFrame], row_indices: pd.DataFrame
    ) -> None:
        """Extend `samples` by `file_batches` and the batches in the sample names of `frames`, with a note."""
        batches = {name: parse_batches_from_ids(frame.index) for name, frame in frames.items()}
        for name, fields in file_batches.items():
            batches[name] = pd.DataFrame(dict(batches[name].items()) | dict(fields.reset_index(drop=True).items()))
        self.samples, self.recorded_columns = add_recorded_batches(self.samples, batches, row_indices, self.roles)
        if self.recorded_columns:
            text = f"The views record batches, in the technical columns {format_list(self.recorded_columns, 10)}."
            self.notes.append(Note(text, "reading"))

    def _choose_positive_class(self) -> tuple[object, str] | None:
        """Return the default positive class and the reason for it, or None unless the outcome is binary."""
        if self.task != "classification" or len(np.unique(self.get_outcome())) != 2:
            return None
        if self.roles.survival_groups is not None:
            return "short", "its samples had the event"
        return choose_positive_class(self.get_outcome())

    def _normalise_positive_class(self) -> None:
        """Replace `roles.positive`, which may differ in letter case, by the class's label in `y`."""
        if self.task != "classification":
            return
        # An unknown class is reported when the task is built, since an estimator may override `self.task`.
        with suppress(InputError):
            label = find_level(pd.Series(self.get_outcome()), self.roles.positive)
            self.roles = replace(self.roles, positive=to_text(label))

    def _keep_rows(self, rows: np.ndarray) -> None:
        if np.array_equal(rows, np.arange(len(self))):
            return
        self.samples = self.samples.iloc[rows]
        self.groups = self.groups[rows]
        self.covariates = self.covariates.iloc[rows]
        self.batches = self.batches.iloc[rows]
        self.views = {name: view.take(rows) for name, view in self.views.items()}
        self.y = None if self.y is None else self.y[rows]
        self.weights = None if self.weights is None else self.weights[rows]


def validate_cohort(X: object) -> Cohort:
    """Return `X`, or raise an `InputError` unless it is a `Cohort`."""
    if not isinstance(X, Cohort):
        raise InputError(
            f"X is a {type(X).__name__}. Make it a cohort: Cohort({{'name': frame}}).", code="invalid_input"
        )
    return X


def check_sample_limit(cohort: Cohort) -> None:
    """Raise an `InputError` if `cohort` has more than `MAX_SAMPLES` samples."""
    if len(cohort) > MAX_SAMPLES:
        raise InputError(
            f"There are {len(cohort):,} samples; the limit is {MAX_SAMPLES:,}. Use a subset.", code="limit_exceeded"
        )
