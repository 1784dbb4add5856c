"""A sheet of a workbook, in which each cell has its own type."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd

from polyomic.data.columns import MISSING_TOKENS, to_text
from polyomic.io.sheets.frames import FrameSheet, format_cell, format_tsv_line
from polyomic.io.sheets.sheet import Row, Sheet, TableBody


class Worksheet(FrameSheet):
    """A grid of numbers and text. `load_rows` returns rows of equal length, and is called on first use."""

    def __init__(self, path: Path, name: str, load_rows: Callable[[], list[list[object]]]) -> None:
        Sheet.__init__(self, path, name)
        self.load_rows = load_rows

    def iter_rows(self) -> Iterator[Row]:
        return (Row(line_number, format_tsv_line(cells), "\t") for line_number, cells in self._rows.items())

    def read_table(self, body: TableBody) -> pd.DataFrame:
        return super().read_table(body).apply(_infer_column_type)

    def _iter_body_chunks(self, body: TableBody, columns: list[int] | None) -> Iterator[pd.DataFrame]:
        rows = {}
        for line_number, cells in self._rows.items():
            if line_number > body.n_lines_above:
                if body.end_pattern and re.match(body.end_pattern, format_tsv_line(cells), re.IGNORECASE):
                    break
                rows[line_number] = cells
        table = pd.DataFrame(list(rows.values()), list(rows), range(len(body.header.names)), dtype=object)
        yield table if columns is None else table.iloc[:, columns]

    @cached_property
    def _rows(self) -> dict[int, list[object]]:
        """The non-empty rows by line number. Every cell other than a number is text."""
        rows = ([cell if type(cell) in (int, float) else format_cell(cell) for cell in row] for row in self.load_rows())
        return {line_number: cells for line_number, cells in enumerate(rows, start=1) if cells.count("") < len(cells)}


def _infer_column_type(cells: pd.Series) -> pd.Series:
    """Return `cells` as floats if the only text among their numbers is for missing values, and otherwise as text."""
    is_text = cells.map(lambda cell: isinstance(cell, str))
    if is_text.all() or not MISSING_TOKENS.issuperset(map(str.lower, cells[is_text])):
        return cells.map(to_text).astype(object)
    return cells.mask(is_text).astype(float)
