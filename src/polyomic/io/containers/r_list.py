"""Reading a plain R list or workspace of tables and vectors, as mixOmics distributes its studies.

Its numeric tables are views. The sample table is one of its other tables, joined to its vectors.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from polyomic.data.column_names import is_id_header
from polyomic.data.sample_ids import SampleIdSet
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.containers.base import (
    Container,
    build_sample_table,
    is_sample_table_name,
    number_samples,
    reject_layer_option,
)
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.r.tables import convert_table, convert_vector, has_names, is_table, make_name_index
from polyomic.io.r.values import RValue
from polyomic.io.sheets.frames import FrameSheet, to_text_list
from polyomic.io.sheets.sheet import normalise_name
from polyomic.io.views import read_sheet
from polyomic.io.workbook import find_view_sheet

#: Heuristic: a table of measurements has at least this many numeric columns for each column of annotation.
_MIN_NUMERIC_COLUMN_RATIO = 2
_MAX_LISTED_ELEMENTS = 10


def open_r_list(
    path: Path, elements: Mapping[str, RValue], selected_table: str | None, context: ReadContext
) -> Container | None:
    """Return the views and the sample table among `elements`, or None if they are to be read as a workbook's sheets.

    If `selected_table` is given, it is the only view.
    """
    tables = {name: convert_table(value, str(path)) for name, value in elements.items() if is_table(value)}
    vectors = {name: _convert_named_vector(value) for name, value in elements.items() if is_vector(value)}
    r_list = _RList(path, tables, vectors, selected_table, context)
    if not r_list.measurements or len(tables) + len(vectors) == 1:
        return None
    sample_table, used_names = r_list.build_sample_table()
    views = r_list.select_views(sample_table)
    if not views:
        return None
    notes = []
    if used_names and not context.id_sets:
        notes.append(f"the sample table is {format_list(used_names, _MAX_LISTED_ELEMENTS)}")
    if unused_names := [name for name in elements if name not in views and name not in used_names]:
        notes.append(f"did not read {format_list(unused_names, _MAX_LISTED_ELEMENTS)}")
    view_readers = {name: partial(r_list.read_view, name) for name in views}
    return Container(path=path, view_readers=view_readers, sample_table=sample_table, notes=notes)


def is_vector(value: RValue) -> bool:
    """Return whether `value` may be a column of the sample table."""
    return value.is_atomic and not is_table(value) and len(value.node.value) > 1


@dataclass
class _RList:
    """The tables and vectors of a list, and how they align. A vector without names is aligned by position."""

    path: Path
    tables: Mapping[str, pd.DataFrame]
    vectors: Mapping[str, pd.Series]
    selected_table: str | None
    context: ReadContext

    @cached_property
    def measurements(self) -> dict[str, pd.DataFrame]:
        """The tables that may be views."""
        return {
            name: table
            for name, table in self.tables.items()
            if not self._find_roles(table.columns)
            and (name == self.selected_table or (_is_mostly_numeric(table) and not is_sample_table_name(name)))
        }

    @cached_property
    def annotation_name(self) -> str | None:
        """The only table with the most role columns, or else the only one that is named like a sample table."""
        scores = {
            name: (len(self._find_roles(table.columns)), is_sample_table_name(name))
            for name, table in self.tables.items()
            if name not in self.measurements
        }
        best_names = [name for name, score in scores.items() if any(score) and score == max(scores.values())]
        return best_names[0] if len(best_names) == 1 else None

    @cached_property
    def n_samples(self) -> int | None:
        """The length of the role vectors, or else of the table of samples, or else of the factors."""
        role_lengths = {len(vector) for name, vector in self.vectors.items() if self._find_roles([name])}
        table_lengths = set() if self.annotation_name is None else {len(self.tables[self.annotation_name])}
        factor_lengths = {
            len(vector) for vector in self.vectors.values() if vector.dtype == "category" and not vector.is_unique
        }
        lengths = role_lengths or table_lengths or factor_lengths
        return lengths.pop() if len(lengths) == 1 else None

    @cached_property
    def sample_axes(self) -> dict[str, str]:
        """The axis of each table that has as many labels as there are samples, if only one has."""
        labels_by_table = {name: _get_axis_labels(table) for name, table in self.measurements.items()}
        if self.n_samples is None:
            return {} if self.context.view_name else _find_shared_axis(labels_by_table)
        sample_axes = {}
        for name, labels_by_axis in labels_by_table.items():
            axes = [axis for axis, labels in labels_by_axis.items() if len(labels) == self.n_samples]
            if len(axes) == 1 or (axes and self.context.options.samples):
                sample_axes[name] = axes[0] if len(axes) == 1 else str(self.context.options.samples)
        return sample_axes

    @cached_property
    def ordered_ids(self) -> pd.Index | None:
        """The sample IDs by position, or None if the tables do not list the same samples in the same order."""
        all_labels = [_get_axis_labels(self.tables[name])[axis] for name, axis in self.sample_axes.items()]
        if not all_labels:
            return None
        named_labels = [labels for labels in all_labels if has_names(labels)]
        if not named_labels and self.annotation_name is not None:
            named_labels = list(filter(has_names, [_get_row_labels(self.tables[self.annotation_name])]))
        sample_ids = named_labels[0] if named_labels else number_samples(len(all_labels[0]))
        return sample_ids if all(map(sample_ids.equals, named_labels)) else None

    def build_sample_table(self) -> tuple[pd.DataFrame | None, list[str]]:
        """Return the sample table, and the names of the elements in it."""
        sample_ids = self.ordered_ids
        vectors = self._align_vectors()
        if self.annotation_name is None:
            return (build_sample_table(pd.DataFrame(vectors)) if vectors else None), list(vectors)
        table = self.tables[self.annotation_name]
        labels = _find_matching_labels(table, sample_ids)
        if labels is None:
            return (build_sample_table(table) if has_names(table.index) else table), [self.annotation_name]
        columns = {name: cells.reindex(labels).array for name, cells in vectors.items() if name not in table}
        return build_sample_table(table.set_axis(labels).assign(**columns)), [self.annotation_name, *columns]

    def select_views(self, sample_table: pd.DataFrame | None) -> list[str]:
        """Return the names of the tables with feature names and, if there is a sample table, with its samples."""
        if self.selected_table is not None:
            return [self.selected_table] if self.selected_table in self.measurements else []
        context = self.context
        if not context.id_sets and sample_table is not None:
            context = replace(context, id_sets=[SampleIdSet(labels) for labels in _list_id_columns(sample_table)])
        names = []
        for name in self.measurements:
            table = self._name_samples(name)
            all_labels = _get_axis_labels(table).values()
            id_candidates = [*filter(has_names, all_labels), *_list_id_columns(table)]
            has_samples = any(context.has_known_samples(list(labels)) for labels in id_candidates)
            if all(map(has_names, all_labels)) and (has_samples or not context.id_sets):
                names.append(name)
        return names

    def read_view(self, name: str, context: ReadContext) -> ParsedView:
        sheet = FrameSheet.from_frame(self.path, name, self._name_samples(name))
        reject_layer_option(sheet.source_name, context)
        if context.options.sample_axis is None and not context.id_sets:
            context = replace(context, options=replace(context.options, samples=self.sample_axes.get(name)))
        sheet, layout = find_view_sheet([sheet], context)
        view, *other_views = read_sheet(sheet, layout, [sheet], context).values()
        if other_views:
            raise InputError(f"The {sheet.source_name} holds several views. Save it alone.", code="unsupported")
        return view

    def _find_roles(self, names: Iterable[object]) -> set[str]:
        role_keys = set(map(normalise_name, self.context.role_columns))
        return role_keys.intersection(normalise_name(str(name)) for name in names) if role_keys else set()

    def _align_vectors(self) -> dict[str, pd.Series]:
        """Return the vectors that describe the samples, indexed by ID."""
        sample_ids = self.ordered_ids
        aligned_vectors = {}
        for name, vector in self.vectors.items():
            if has_names(vector.index) and vector.index.is_unique and self._has_sample_names(vector.index):
                aligned_vectors[name] = vector
            elif sample_ids is not None and len(vector) == len(sample_ids):
                aligned_vectors[name] = vector.set_axis(sample_ids)
            elif self._find_roles([name]) and not self.context.id_sets:
                raise InputError(
                    f"In {self.path}, the {len(vector):,} values of {name!r} have no sample names, and the tables "
                    "do not list that many samples in one order and on one axis. In R, set the vector's names.",
                    code="ambiguous_input",
                )
        return aligned_vectors

    def _has_sample_names(self, names: pd.Index) -> bool:
        """Return whether most of `names` label an axis of a table that may hold its samples."""
        return any(
            names.isin(labels).mean() > 0.5
            for name, table in self.measurements.items()
            for axis, labels in _get_axis_labels(table).items()
            if self.sample_axes.get(name, axis) == axis and (name in self.sample_axes or len(names) == self.n_samples)
        )

    def _name_samples(self, name: str) -> pd.DataFrame:
        """Return the table `name`, with `ordered_ids` on its sample axis if that has no names."""
        table, axis = self.tables[name], self.sample_axes.get(name)
        if axis is None or self.ordered_ids is None or has_names(_get_axis_labels(table)[axis]):
            return table
        return table.set_axis(self.ordered_ids, axis=0 if axis == "rows" else 1)


def _convert_named_vector(value: RValue) -> pd.Series:
    vector, names = convert_vector(value), make_name_index(value.get_attribute("names"))
    return vector if names is None else vector.set_axis(names)


def _get_numeric_mask(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "biuf" for dtype in table.dtypes]


def _is_mostly_numeric(table: pd.DataFrame) -> bool:
    n_numeric = sum(_get_numeric_mask(table))
    return n_numeric >= max(1, _MIN_NUMERIC_COLUMN_RATIO * (table.shape[1] - n_numeric))


def _list_id_columns(table: pd.DataFrame) -> list[pd.Index]:
    """Return the row names, and the columns of distinct values that are text or are headed as IDs."""
    columns = [
        pd.Index(to_text_list(table.iloc[:, index]), dtype=object)
        for index, (name, is_numeric) in enumerate(zip(map(str, table.columns), _get_numeric_mask(table), strict=True))
        if not is_numeric or (index == 0 and is_id_header(name))
    ]
    return [labels for labels in (table.index, *columns) if has_names(labels) and labels.is_unique]


def _get_row_labels(table: pd.DataFrame) -> pd.Index:
    return table.index if has_names(table.index) else next(iter(_list_id_columns(table)), table.index)


def _get_axis_labels(table: pd.DataFrame) -> dict[str, pd.Index]:
    """Return the labels of the rows and of the numeric columns. Those of an axis without names are a `RangeIndex`."""
    columns = table.columns[_get_numeric_mask(table)] if has_names(table.columns) else table.columns
    return {"rows": _get_row_labels(table), "columns": columns}


def _find_matching_labels(table: pd.DataFrame, sample_ids: pd.Index | None) -> pd.Index | None:
    """Return the labels of the rows of `table` that are `sample_ids`, or those IDs if it has no labels at all."""
    if sample_ids is None:
        return None
    id_columns = _list_id_columns(table)
    if not id_columns and len(table) == len(sample_ids):
        return sample_ids
    return next((labels for labels in id_columns if sample_ids.isin(labels).all()), None)


def _find_shared_axis(labels_by_table: Mapping[str, Mapping[str, pd.Index]]) -> dict[str, str]:
    """Return "rows" for each of several tables if they share most of their row labels, but not their column labels."""
    first_labels, *other_labels = labels_by_table.values()

    def is_shared(axis: str) -> bool:
        return all(labels[axis].isin(first_labels[axis]).mean() > 0.5 for labels in other_labels)

    return dict.fromkeys(labels_by_table, "rows") if is_shared("rows") and not is_shared("columns") else {}
