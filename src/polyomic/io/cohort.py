"""The public functions that read a view or a cohort from files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from polyomic.data.aggregation import CellAggregation
from polyomic.data.cohort import Cohort
from polyomic.data.follow_up_time import split_time_setting
from polyomic.data.roles import Roles, is_none_keyword
from polyomic.data.sample_ids import SampleIdSet
from polyomic.data.source import Source
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_count, format_list, join_words
from polyomic.io.cells.observations import add_id_column
from polyomic.io.cells.reading import locate_cell_file, read_cell_file, reject_cell_table
from polyomic.io.cells.views import AggregatedCells
from polyomic.io.clinical_fields import drop_sample_table_columns
from polyomic.io.containers.base import DEFAULT_VIEW_NAME, reject_layer_option
from polyomic.io.containers.opener import InputOpener, OpenedInput
from polyomic.io.containers.views import read_container_views
from polyomic.io.control_samples import drop_control_wells, drop_controls_with_sample_ids
from polyomic.io.flags import drop_flagged_features
from polyomic.io.layout import LongLayout
from polyomic.io.options import ReadContext, parse_layout_options
from polyomic.io.parsed_view import ParsedView
from polyomic.io.recorded_batches import select_batch_fields
from polyomic.io.sample_table import (
    extract_sample_table,
    list_candidate_id_sets,
    orient_samples_as_rows,
    read_cls,
    read_long_sample_metadata,
    read_sample_table,
)
from polyomic.io.sheets.files import open_sheets, select_sheets
from polyomic.io.views import get_single_view, is_table_file, read_sheet, read_views
from polyomic.io.workbook import find_view_sheet
from polyomic.messages import Message, Setting
from polyomic.notes import Note

FilePath = str | PathLike


def read_view(path: FilePath, **layout: Any) -> pd.DataFrame:
    """Read one view, including its control wells and control probes.

    A table in no known format is assumed to have its samples in columns, as data portals write them.

    Parameters
    ----------
    path : path
        A file, or a directory with a file for each sample.
    **layout
        Layout options, such as `samples="rows"`, `sheet="Plasma"` or `layer="counts"`.

    Returns
    -------
    DataFrame
        Samples × features.

    Examples
    --------
    >>> polyomic.simulate(60).views["mrna"].T.to_csv("mrna.csv")
    >>> polyomic.read_view("mrna.csv").shape
    (60, 2000)
    """
    context = ReadContext(options=parse_layout_options(layout), has_keyword_options=True)
    with InputOpener() as opener:
        file = opener.open(Path(path), context)
        context = replace(context, options=file.options)
        if file.container is None:
            views = read_views(file.path, context)
        else:
            views, _ = read_container_views(file.container, context, lambda _: context)
        return get_single_view(views, file.path, context).values


def read_cohort(
    views: Mapping[str, FilePath] | None = None,
    samples: FilePath | None = None,
    *,
    data: FilePath | None = None,
    cell_type: str | None = None,
    aggregation: Mapping[str, Any] | None = None,
    features: Mapping[str, pd.Index] | None = None,
    layouts: Mapping[str, Mapping[str, Any]] | None = None,
    sample_columns: Sequence[str] = (),
    **roles: Any,
) -> Cohort:
    """Read views and a sample table, detecting each file's orientation from the sample IDs.

    Parameters
    ----------
    views : dict of path, optional
        A file or directory for each view, by name.
    samples : path, optional
        A table with a row for each sample. If a role is given without it, the only view's file must have that column.
    data : path, optional
        A file with views and their sample table: an R object or list, an h5mu, h5ad or BIOM file, or a table.
        `samples` replaces its sample table.
    cell_type : str, optional
        The column of cell types, or "none", if the rows of `data` are cells. They are aggregated to the samples in
        the column `id`, as by `aggregate_cells`.
    aggregation : dict, optional
        A model's `about["aggregation"]`, to aggregate cells as in its training.
    features : dict of Index, optional
        The expected features, by view. They determine a view's orientation if there is no sample table.
    layouts : dict, optional
        Options that override detection, by view or for "samples" or "data": `{"rna": {"samples": "rows"}}`.
    sample_columns : list of str, optional
        In a file that is both a view and the sample table, the columns without a role that are no features.
    **roles
        As for `Cohort`.

    Returns
    -------
    Cohort
        Samples × the features of all views.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> simulation.views["mrna"].to_csv("mrna.csv")
    >>> simulation.samples.to_csv("samples.csv")
    >>> polyomic.read_cohort({"mrna": "mrna.csv"}, "samples.csv", outcome="label").shape
    (60, 2000)
    """
    source = Source(
        {name: Path(path) for name, path in (views or {}).items()},
        None if samples is None else Path(samples),
        None if data is None else Path(data),
        cell_type=cell_type,
        layouts={name: dict(layout) for name, layout in (layouts or {}).items()},
    )
    with InputOpener() as opener:
        training = CellAggregation.from_record(aggregation)
        reader = _CohortReader(source, features or {}, Roles(**roles), sample_columns, opener, training)
        parsed_views, table = reader.read_inputs()
    if reader.cells is not None:
        source = replace(source, aggregation=reader.cells.aggregation)
        roles |= {"id": reader.cells.aggregation.id}
    return build_cohort(parsed_views, table, source, reader.notes, roles)


def build_cohort(
    parsed_views: Mapping[str, ParsedView],
    table: pd.DataFrame | None,
    source: Source,
    notes: Sequence[Note],
    roles: Mapping[str, Any],
) -> Cohort:
    """Join `parsed_views` to the sample table, with what their files state and with `notes` on the reading."""
    frames = {name: view.values for name, view in parsed_views.items()}
    batches = {name: select_batch_fields(view) for name, view in parsed_views.items()}
    cohort = Cohort(frames, table, source=source, recorded_batches=batches, **roles)
    cohort.views = {name: view.annotate_view(cohort.views[name]) for name, view in parsed_views.items()}
    cohort.notes[:0] = [_make_reading_note(name, view) for name, view in parsed_views.items()] + list(notes)
    return cohort


def list_role_columns(roles: Roles) -> list[str]:
    """Return the columns that the sample table must have."""
    batches = roles.batch.values() if isinstance(roles.batch, Mapping) else [roles.batch]
    # Before the table is read, only a space tells the name "survival, days" from a list of two columns.
    time_columns = [roles.time] if roles.time is None or ", " in roles.time else split_time_setting(roles.time)
    columns = [roles.outcome, *time_columns, roles.event, roles.group, *roles.covariates, *batches]
    columns += [roles.entry, roles.treatment, roles.weights, *roles.confounders, *roles.traits]
    return [column for column in columns if column is not None and not is_none_keyword(column)]


@dataclass
class _CohortReader:
    """Reader for all the files of a cohort. The sample table is read first, since its IDs guide reading the views."""

    source: Source
    expected_features: Mapping[str, pd.Index]
    roles: Roles
    sample_columns: Sequence[str]
    opener: InputOpener
    training_aggregation: CellAggregation | None
    id_sets: Sequence[SampleIdSet] = ()
    #: By view, for "samples", or for the `data` file, whose name is empty.
    opened_files: dict[str, OpenedInput] = field(default_factory=dict)
    #: The result of `read_views` for a file that was already parsed as the sample table.
    cached_views: dict[str, dict[str, ParsedView]] = field(default_factory=dict)
    #: On the containers as a whole.
    notes: list[Note] = field(default_factory=list)

    @property
    def view_paths(self) -> dict[str, Path]:
        return ({} if self.source.data is None else {"": self.source.data}) | self.source.views

    @cached_property
    def role_columns(self) -> list[str]:
        return list_role_columns(self.roles)

    @cached_property
    def cells(self) -> AggregatedCells | None:
        """The aggregate of the `data` file, if the settings or the model say that its rows are cells."""
        source = self.source
        data_path = source.data and self.opener.locate_file(source.data, self._build_context(""))[0]
        path = locate_cell_file(data_path, source, self.training_aggregation)
        if path is None:
            return None
        role_columns = [*self.role_columns, *self.sample_columns] if source.samples in (None, source.data) else []
        return read_cell_file(
            path, source, self.roles.id, role_columns, self.training_aggregation, list(self.expected_features)
        )

    def read_inputs(self) -> tuple[dict[str, ParsedView], pd.DataFrame | None]:
        """Return the views by name, and the sample table with its samples in rows."""
        source = self.source
        table = self._read_embedded_sample_table() if source.samples is None else self._read_samples(source.samples)
        if source.samples is None:
            self._check_outcome_source(table)
        if self.cells is None and table is not None:
            table_path = source.samples or next(iter(self.view_paths.values()))
            reject_cell_table(table, table_path, source, self.roles, is_container=False)
        if table is not None:
            id_columns = [name for name in (self.roles.id, *self.roles.view_ids.values()) if name is not None]
            self.id_sets = list_candidate_id_sets(table, id_columns, self._build_context("samples").role_columns)

        views: dict[str, ParsedView] = {}
        for name, path in self.view_paths.items():
            new_views = self.cached_views.get(name) or self._read_views(name, path)
            if duplicate_names := sorted(views.keys() & new_views.keys()):
                raise InputError(
                    f"Two files have the view {format_list(duplicate_names)}. Give {path} another name.",
                    code="conflicting_settings",
                    setting="views",
                )
            for view in new_views.values():
                self._check_ids(view, path, table)
            views |= new_views
        known_names = {*views, *self.view_paths, *self.expected_features, "samples", "data"}
        known_names.update(() if self.cells is None else self.cells.aggregation.layouts)
        if unknown_views := sorted(source.layouts.keys() - known_names):
            raise make_unknown_name_error(
                "A layout is given for the unknown view", unknown_views[0], views, setting="layouts"
            )

        if source.samples is not None and views:
            if table is None:
                table = read_cls(source.samples, next(iter(views.values())).values.index)
            else:
                table = orient_samples_as_rows(table, self.id_sets, views)
            if self.cells is not None:
                table = add_id_column(table, self.cells.sample_table.iloc[:, 0])
        return {name: self._clean_view(view, table, self._build_context(name)) for name, view in views.items()}, table

    def _build_context(self, name: str) -> ReadContext:
        """Build the context for a view, for "samples", or for the `data` file, whose `name` is empty."""
        samples_path = self.source.samples or self.source.data
        optional_columns = self.sample_columns if samples_path in self.view_paths.values() else ()
        is_from_data_file = name not in (*self.source.views, "samples")
        default_options = self.source.layouts.get("data", {}) if is_from_data_file else {}
        return ReadContext(
            view_name=name,
            options=parse_layout_options(default_options | self.source.layouts.get(name, {})),
            id_sets=self.id_sets,
            expected_features=self.expected_features.get(name),
            role_columns=[*self.role_columns, *optional_columns],
        )

    def _open(self, name: str, path: Path) -> tuple[OpenedInput, ReadContext]:
        """Open the file of the input `name` once, and return it with the context for reading it."""
        context = self._build_context(name)
        if name not in self.opened_files:
            self.opened_files[name] = file = self.opener.open(path, context)
            if file.container is not None and file.container.sample_table is not None:
                reject_cell_table(file.container.sample_table, file.path, self.source, self.roles, is_container=True)
        return self.opened_files[name], replace(context, options=self.opened_files[name].options)

    def _read_views(self, name: str, path: Path) -> dict[str, ParsedView]:
        if not name and self.cells is not None:
            self.notes.append(self.cells.note)
            return self.cells.views
        file, context = self._open(name, path)
        if file.container is None:
            other_inputs = [*self.source.list_files(), *(other.path for other in self.opened_files.values())]
            return read_views(file.path, context, other_inputs)
        views, phrases = read_container_views(file.container, context, self._build_context)
        if phrases:
            self.notes.append(Note(f"{name or 'data'}: {'; '.join(phrases)}.", "reading"))
        return views

    def _read_samples(self, path: Path) -> pd.DataFrame | None:
        """Read the sample table at `path`, or return None for a .cls file, which needs the first view's IDs."""
        if path.suffix == ".cls":
            return None
        if path == self.source.data and self.cells is not None:
            return self.cells.sample_table
        file, context = self._open("samples", path)
        if file.container is not None and file.container.sample_table is not None:
            return file.container.sample_table
        for name, view_path in self.view_paths.items():
            if view_path.resolve() == path.resolve():
                view_file, _ = self._open(name, view_path)
                if view_file.container is None and view_file.path == file.path:
                    return self._read_combined_table(name, context)
        return self._read_separate_table(file.path, context)

    def _read_embedded_sample_table(self) -> pd.DataFrame | None:
        """Return the sample table of the `data` file or, if a role needs one, of the only view's file."""
        if self.cells is not None:
            return self.cells.sample_table
        context = self._build_context("samples")
        if self.source.data is None and not (self.role_columns and len(self.source.views) == 1):
            return None
        name, path = next(iter(self.view_paths.items()))
        if context.options.sheet is not None:
            return self._read_samples(path)
        file, _ = self._open(name, path)
        if file.container is None:
            return self._read_combined_table(name, context) if is_table_file(file.path) else None
        if file.container.sample_table is None and self.role_columns:
            return self._read_separate_table(file.path, context)
        return file.container.sample_table

    def _read_combined_table(self, name: str, context: ReadContext) -> pd.DataFrame:
        """Read the sample table from the file of the view `name`: from the view's own sheet, or else from another."""
        file, view_context = self._open(name, self.view_paths[name])
        sheets = open_sheets(file.path)
        if len(sheets) > 1 and context.options.sheet not in (None, view_context.options.sheet):
            return self._read_separate_table(file.path, context)
        try:
            sheet, layout = find_view_sheet(select_sheets(sheets, view_context.options.sheet), view_context)
        except InputError:
            if len(sheets) == 1 or not self.role_columns:
                raise
            # The sample table's IDs may yet single out the view's sheet.
            return self._read_separate_table(file.path, context)
        if len(sheets) > 1 and any(layout.body.header.find_column(role) is None for role in self.role_columns):
            return self._read_separate_table(file.path, context)
        if isinstance(layout, LongLayout):
            return read_long_sample_metadata(sheet, layout)
        reject_layer_option(str(file.path), view_context)
        (view,) = read_sheet(sheet, layout, sheets, view_context).values()
        view = drop_control_wells(drop_controls_with_sample_ids(view), context)
        self.cached_views[name] = {name or DEFAULT_VIEW_NAME: view}
        return extract_sample_table(view, context)

    def _read_separate_table(self, path: Path, context: ReadContext) -> pd.DataFrame:
        return read_sample_table(path, replace(context, role_columns=self.role_columns))

    def _check_outcome_source(self, table: pd.DataFrame | None) -> None:
        """Raise an `InputError` if an outcome is named, but the views' files describe their samples only by ID."""
        column = self.roles.outcome or self.roles.event
        if column is None or not self.view_paths:
            return
        if table is None or all(cells.astype(str).equals(table.iloc[:, 0].astype(str)) for _, cells in table.items()):
            raise InputError(
                t"No sample table with the column {column!r} is in {join_words(map(str, self.view_paths.values()))}. "
                t"Give one with {Setting('samples', 'PATH')}.",
                code="missing_setting",
            )

    def _check_ids(self, view: ParsedView, path: Path, table: pd.DataFrame | None) -> None:
        """Raise an `InputError` if `view` has no sample ID in common with the sample table."""
        if table is None or any(map(SampleIdSet(view.values.index).count_shared, self.id_sets)):
            return
        raise InputError(
            f"No sample ID in {path} (samples: {format_list(view.values.index, 3)}; features: "
            f"{format_list(view.values.columns, 3)}) is in {self.source.describe_sample_table()} "
            f"({format_list(table.iloc[:, 0], 3)}). Spell the IDs alike in both files.",
            code="id_mismatch",
        )

    def _clean_view(self, view: ParsedView, table: pd.DataFrame | None, context: ReadContext) -> ParsedView:
        """Drop controls and clinical fields, add omitted zeros, and apply the options for allele alignment."""
        view = drop_flagged_features(drop_control_wells(view, context), context)
        if table is not None:
            id_column = self.roles.view_ids.get(context.view_name, self.roles.id)
            view = drop_sample_table_columns(view, table, context, id_column, self.source.describe_sample_table())
        if view.omits_zeros and context.expected_features is not None:
            view = view.add_omitted_zeros(context.expected_features)
        allele_options = replace(
            view.allele_options,
            assume_same_alleles=context.options.alleles is not None,
            exchange_ambiguous=context.options.ambiguous is not None,
            drop_unaligned=context.options.unaligned is not None,
        )
        return replace(view, allele_options=allele_options)


def _make_reading_note(name: str, view: ParsedView) -> Note:
    n_samples, n_features = view.values.shape
    summary = f"{name}: read {format_count(n_samples, 'sample')} and {format_count(n_features, 'feature')}"
    return Note(Message(summary, *(t"; {note}" for note in view.notes), "."), "reading")
