"""Previewing a generic table: its header, if it has one, its annotation rows and its first data rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile
from operator import not_

from polyomic.data.column_names import is_feature_header, is_id_header, is_sample_header, is_unnamed_header
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.options import ReadContext
from polyomic.io.sheets.numbers import is_mostly_text, is_number, is_placeholder
from polyomic.io.sheets.sheet import Header, Row, Sheet, normalise_name

_INDEX_HEADER_PATTERN = re.compile("name|symbol|(locus|row|comp|chem|(ncbi)?tax|taxonomy)id")
_CLASS_HEADERS = ("label", "class", "group")
#: Annotation lies near the edges of a table, so only this many columns are inspected on each side.
_N_EDGE_COLUMNS = 500
#: Heuristic: a row of sample IDs is searched for this far below the first header.
_MAX_ANNOTATION_ROWS = 30
#: Heuristic: a header's names are nearly all distinct, whereas an annotation row repeats its levels.
_MIN_DISTINCT_NAME_FRACTION = 0.9
#: Ascending numbers are taken for IDs from this length on. Six exchangeable values ascend with probability 1/720.
_MIN_ASCENDING_IDS = 6


@dataclass(frozen=True)
class TablePreview:
    """The top of a table, from which its layout is inferred."""

    header: Header
    #: The annotation rows above and below the header.
    annotation_rows: list[Row]
    #: The number of the last line above the data.
    last_header_line: int
    #: The cells of the first data rows, by column index. The middle columns of a very wide table are omitted.
    cells: dict[int, Sequence[str]]

    @cached_property
    def text_columns(self) -> list[int]:
        return [column for column, cells in self.cells.items() if is_mostly_text(cells)]

    @cached_property
    def numeric_columns(self) -> list[int]:
        return sorted(self.cells.keys() - self.text_columns)

    @cached_property
    def descriptive_columns(self) -> list[int]:
        """The columns whose names may describe their content: those that do not end in a digit."""
        return [column for column in self.cells if not self.header.names[column][-1:].isdecimal()]

    @property
    def n_corner_columns(self) -> int:
        """The width of the empty top-left corner of a table with annotation both above and beside its values."""
        rows = [self.header.names, *(row.get_stripped_cells() for row in self.annotation_rows)]
        header_indent, *annotation_indents = (len(list(takewhile(not_, cells))) for cells in rows)
        indents = [indent for indent in annotation_indents if indent]
        return max(header_indent, min(indents) if len(indents) > 1 else 0)

    def is_mostly_unique(self, column: int) -> bool:
        """Return whether over half the cells of `column` are distinct, as names are."""
        return len(set(self.cells[column])) > len(self.cells[column]) / 2


def is_index_header(name: str) -> bool:
    """Return whether a column called `name` holds the names of samples or features."""
    return is_id_header(name) or is_feature_header(name) or bool(_INDEX_HEADER_PATTERN.fullmatch(normalise_name(name)))


def is_class_header(name: str) -> bool:
    """Return whether a row or column called `name` holds class labels."""
    return normalise_name(name) in _CLASS_HEADERS


def is_same_series(name: str, other_name: str) -> bool:
    """Return whether two names differ only in their numbers, as "S9" and "S10" do."""
    return re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", other_name)


def realign_header(sheet: Sheet, header: Header, context: ReadContext) -> Header:
    """Move the names one column right if R omitted the corner cell and a spreadsheet then padded the header's end.

    Raise an `InputError` if the last column may instead just lack a name.
    """
    names = header.names
    n_names = len(list(takewhile(bool, names)))
    if not 1 < n_names < len(names) or any(names[n_names:]) or context.options.corner == "present":
        return header
    rows = [row.get_stripped_cells() for row in sheet.get_rows_below(header.line_number)]
    if sum(any(cells[n_names : n_names + 1]) for cells in rows) <= len(rows) / 2:
        return header
    if context.options.corner or is_same_series(*names[:2]) or all(map(context.is_known_sample, names[:2])):
        return replace(header, names=["", *names[:-1]])
    if is_index_header(names[0]) and rows[0][0] != "1":  # R's default row names are numbers.
        return header
    raise InputError(
        t"In {sheet.source_name}, the last column has no name, so the header may be shifted by one. Set "
        t"{context.format_layout(corner='absent')} if {format_list(names[:1])} names the second column, or "
        t"{context.format_layout(corner='present')} if it names the first.",
        code="ambiguous_input",
    )


def build_table_preview(sheet: Sheet, first_header: Header, context: ReadContext) -> TablePreview:
    """Split the rows from `first_header` on into a header, annotation rows and data rows.

    Leading rows with text in the numeric columns are annotation, as are all down to a row of sample IDs, as in LEfSe's
    format. Of those and `first_header`, the one most like column names is the header, unless `header` is set.
    """
    n_columns = len(first_header.names)
    rows = [row for row in sheet.get_rows_below(first_header.line_number) if row.count_cells() == n_columns]
    row_cells = [_get_edge_cells(row.split_cells()) for row in rows]
    if tokens := set(map(str.lower, context.options.missing + context.options.undetected)):
        row_cells = [[cells[0], *("" if cell.lower() in tokens else cell for cell in cells[1:])] for cells in row_cells]
    # Column types come from the lower half of the rows, which is below any annotation.
    is_numeric = [not is_mostly_text(cells) for cells in zip(*row_cells[len(row_cells) // 2 :], strict=True)]

    def get_value_cells(cells: Sequence[str]) -> list[str]:
        return [cell for cell, is_value in zip(cells[1:], is_numeric[1:], strict=True) if is_value]

    def is_annotation_row(cells: Sequence[str]) -> bool:
        value_cells = get_value_cells(cells)
        is_index_name_row = is_index_header(cells[0]) and not any(value_cells)  # as pandas writes one
        if is_index_name_row or is_class_header(cells[0]) or (cells[0] and all(map(is_placeholder, cells))):
            return True
        is_text_row = is_mostly_text(value_cells) and not any(map(is_number, value_cells))
        return is_text_row and not context.is_known_sample(cells[0])

    def score_header(cells: Sequence[str]) -> tuple[int, bool, bool, bool]:
        names = get_value_cells(cells)
        has_distinct_names = len(set(names)) > _MIN_DISTINCT_NAME_FRACTION * len(names)
        return context.count_known_samples(names), has_distinct_names, is_sample_header(cells[0]), any(cells[:2])

    labels = [cells[0] for cells in row_cells[:-1][:_MAX_ANNOTATION_ROWS]]
    has_id_row = not is_index_header(first_header.names[0]) and any(map(is_sample_header, labels))
    n_annotation_rows = list(map(is_sample_header, labels)).index(True) + 1 if has_id_row else 0
    for row_count, cells in enumerate(row_cells[n_annotation_rows:-1], start=n_annotation_rows + 1):
        if is_annotation_row(cells):
            n_annotation_rows = row_count
        elif cells[0]:  # a numeric row without a label may lie between annotation rows
            break

    header_rows = [sheet.get_rows_below(first_header.line_number - 1)[0], *rows[:n_annotation_rows]]
    header_index = 0
    if n_annotation_rows and context.options.header is None:
        scores = list(map(score_header, [_get_edge_cells(first_header.names), *row_cells[:n_annotation_rows]]))
        header_index = scores.index(max(scores))
    left_columns = range(min(_N_EDGE_COLUMNS, n_columns))
    right_columns = range(max(0, n_columns - _N_EDGE_COLUMNS), n_columns)
    edge_columns = sorted({*left_columns, *right_columns})
    column_cells = zip(*row_cells[n_annotation_rows:], strict=True) if rows else [()] * len(edge_columns)
    return TablePreview(
        header=sheet.parse_header(header_rows[header_index]) if header_index else first_header,
        annotation_rows=header_rows[:header_index] + header_rows[header_index + 1 :],
        last_header_line=header_rows[-1].line_number,
        cells=dict(zip(edge_columns, column_cells, strict=True)),
    )


def is_headerless(preview: TablePreview, context: ReadContext) -> bool:
    """Return whether the supposed header is a data row. Numbers in it are IDs if they are known or ascending."""
    names = preview.header.names
    value_names = [names[column] for column in preview.numeric_columns if column != 0]
    numbers = [name for name in value_names if not is_placeholder(name)]
    if not numbers or not all(map(is_number, numbers)):
        return False
    text_names = [names[column] for column in (0, *preview.text_columns)]
    if is_unnamed_header(names[0]) or names[0] in context.id_columns or any(map(is_index_header, text_names)):
        return False
    if context.is_known_sample(names[0]) or len(set(numbers)) < len(value_names):
        return True
    has_known_ids = context.count_known_samples(numbers) > max(1, len(numbers) / 2)
    is_ascending = len(numbers) >= _MIN_ASCENDING_IDS and all(
        (len(left), left) < (len(right), right) for left, right in pairwise(numbers)
    )
    return not (has_known_ids or is_ascending)


def _get_edge_cells(cells: list[str]) -> list[str]:
    if len(cells) > 2 * _N_EDGE_COLUMNS:
        cells = cells[:_N_EDGE_COLUMNS] + cells[-_N_EDGE_COLUMNS:]
    return list(map(str.strip, cells))
