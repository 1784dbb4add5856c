"""The `Sheet` interface to a grid of cells, and the records that describe its rows and header."""

import csv
import re
import string
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.exceptions import make_unknown_name_error
from polyomic.formatting import format_list
from polyomic.io.options import LayoutOptions
from polyomic.io.sheets.numbers import NumberParser

#: The size of the head, from which a layout is inferred. A larger head gives more evidence, but takes longer to
#: inspect. The limit on characters shortens the head of a very wide table, down to the minimum number of rows.
_MAX_HEAD_ROWS = 200
_MAX_HEAD_CHARACTERS = 100_000
_MIN_HEAD_ROWS = 12
#: The part of the head that is searched for a format's column names, in rows and in characters per row.
_MAX_HEADER_SEARCH_ROWS = 40
_MAX_HEADER_SEARCH_CHARACTERS = 20_000
#: Perseus and QIIME 2 write the column types in such lines, directly below the header.
_TYPE_COMMENT_PREFIXES = ("#!", "#q2:")
_STRIP_PUNCTUATION_TABLE = str.maketrans("", "", string.punctuation + " ")


def normalise_name(name: str) -> str:
    """Return `name` case-folded and without punctuation or spaces, which R and spreadsheets alter."""
    return name.casefold().translate(_STRIP_PUNCTUATION_TABLE)


class Row(NamedTuple):
    """One row, stored as unsplit text because a wide row's list of cells takes far more memory."""

    #: From 1.
    line_number: int
    text: str
    separator: str

    @property
    def is_comment(self) -> bool:
        """Whether the row starts with "#", or with "!" as GEO's metadata does."""
        return self.text.removeprefix('"').startswith(("#", "!"))

    def split_cells(self, max_splits: int = -1) -> list[str]:
        """Return the cells. `max_splits` is an optimisation: the cells after that many may remain joined."""
        if '"' not in self.text:
            return self.text.split(self.separator, max_splits)
        return next(csv.reader([self.text], delimiter=self.separator, skipinitialspace=True))

    def get_stripped_cells(self) -> list[str]:
        return [cell.strip() for cell in self.split_cells()]

    def get_first_cell(self) -> str:
        return self.split_cells(1)[0].strip()

    def count_cells(self) -> int:
        return len(self.split_cells()) if '"' in self.text else self.text.count(self.separator) + 1


@dataclass(frozen=True)
class Header:
    """A table's column names, one for each cell of a data row. Look-ups compare names by `normalise_name`."""

    source_name: str
    line_number: int
    names: list[str]
    #: The number of lines of column types directly below the header.
    n_comment_lines: int = 0

    def find_column(self, *names: str) -> int | None:
        """Return the column index of the first of `names` that is present, or None."""
        for key in map(normalise_name, names):
            if key in self._index_by_name:
                return self._index_by_name[key]
        return None

    def require_column(self, *names: str, override: str | None = None) -> int:
        """Return the column index of `override`, a layout option, if given, or else of the first of `names` present."""
        if override is None:
            column = self.find_column(*names)
        else:
            column = self.names.index(override) if override in self.names else self.find_column(override)
        if column is None:
            prefix = f"In {self.source_name} there is no column"
            if override is None:
                raise make_unknown_name_error(prefix, names[0], self.names)
            raise make_unknown_name_error(prefix, override, self.names, setting="layouts")
        return column

    def match_columns(self, pattern: str) -> list[int]:
        """Return the indices of the columns whose whole normalised name matches the regular expression `pattern`."""
        return [column for column, name in enumerate(self.names) if re.fullmatch(pattern, normalise_name(name))]

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        # Reversed, so that the first of two equal names is kept.
        return {normalise_name(name): column for column, name in reversed(list(enumerate(self.names)))}


@dataclass(frozen=True)
class TableBody:
    """The extent of a table's data rows within its sheet."""

    header: Header
    #: The number of the last line above the data, if that is not the header.
    last_header_line: int | None = None
    #: A regular expression for the start of the first line after the table.
    end_pattern: str | None = None
    #: Whether the format requires that line, so that a file without it is truncated.
    has_end_marker: bool = False
    #: Whether rows may omit their trailing cells.
    is_ragged: bool = False

    @property
    def n_lines_above(self) -> int:
        """The number of lines before the first data row."""
        if self.last_header_line is not None:
            return self.last_header_line
        return self.header.line_number + self.header.n_comment_lines

    def describe_cell(self, line_number: int, row_label: object, column: int) -> str:
        return f"line {line_number} ({format_list([row_label])}), column {format_list([self.header.names[column]])}"


class RecordTypes(NamedTuple):
    """The columns of a long table that need not be read as separate strings."""

    #: These are categorical, so that their cells are hashed only once.
    label_columns: Collection[int] = ()
    #: These may be numeric already, in the number format of `parser`.
    value_columns: Sequence[int] = ()
    parser: NumberParser | None = None


UNTYPED = RecordTypes()


class MatrixBlock(NamedTuple):
    """Consecutive rows of a wide table."""

    #: The cells of the text columns, by column index.
    text_cells: dict[int, list[str]]
    #: Of shape (n_rows, n_value_columns), as float32.
    values: np.ndarray


class Sheet(ABC):
    """A grid of cells in a file. Recognisers inspect `head_rows`, and readers stream the data rows in batches.

    `name` identifies the sheet within a workbook or an R list, and is empty for any other file.
    """

    def __init__(self, path: Path, name: str = "", separator: str = "\t") -> None:
        self.path = path
        self.name = name
        self.separator = separator
        self.source_name = f"sheet {name!r} of {path}" if name else str(path)
        #: The guesses made in opening the file, for the reading note.
        self.notes: list[str] = []

    def apply_options(self, options: LayoutOptions) -> Sheet:
        """Return the sheet as opened with the `separator` and `encoding` in `options`, which only text files have."""
        return self

    @abstractmethod
    def iter_rows(self) -> Iterator[Row]:
        """Yield the non-empty rows, from the top."""

    @abstractmethod
    def read_table(self, body: TableBody) -> pd.DataFrame:
        """Read all columns, as text or in the types that the file stores."""

    @abstractmethod
    def iter_records(self, body: TableBody, columns: list[int], types: RecordTypes = UNTYPED) -> Iterator[pd.DataFrame]:
        """Yield batches of `columns`, labelled by column index and line number."""

    @abstractmethod
    def iter_blocks(
        self, body: TableBody, text_columns: Sequence[int], value_columns: Sequence[int], parser: NumberParser
    ) -> Iterator[MatrixBlock]:
        """Yield batches of a matrix. The first of `text_columns` names the rows in error messages."""

    @cached_property
    def head_rows(self) -> list[Row]:
        """The first non-empty rows. Comments are included, but do not count towards the limits."""
        rows = []
        n_data_rows = n_characters = 0
        for row in self.iter_rows():
            rows.append(row)
            if row.is_comment or not row.text:
                continue
            n_data_rows += 1
            n_characters += len(row.text)
            if n_data_rows >= _MAX_HEAD_ROWS or (n_characters > _MAX_HEAD_CHARACTERS and n_data_rows >= _MIN_HEAD_ROWS):
                break
        return rows

    def get_rows_below(self, line_number: int) -> list[Row]:
        """Return the rows of the head that follow `line_number`."""
        return [row for row in self.head_rows if row.line_number > line_number]

    def search_header(self, *names: str) -> Header | None:
        """Return the first row that has a cell for each of `names`, or None. `a|b` accepts either name."""
        key_groups = [list(map(normalise_name, name.split("|"))) for name in names]

        def contains_all_keys(text: str) -> bool:
            return all(any(key in text for key in keys) for keys in key_groups)

        # Substring tests reject most sheets and rows before any row is split.
        if not contains_all_keys(self._header_search_text):
            return None
        for row, text in self._header_search_rows:
            if contains_all_keys(text):
                header = self.parse_header(row)
                if all(header.find_column(*keys) is not None for keys in key_groups):
                    return header
        return None

    def parse_header(self, row: Row) -> Header:
        """Return `row` as a header, with an empty name added if it is one cell shorter than the rows below.

        R omits the cell above the row names, and some programs end only the data rows with a separator.
        """
        names = row.get_stripped_cells()
        rows_below = self.get_rows_below(row.line_number)
        data_rows = [other for other in rows_below if not other.is_comment]
        if get_modal_cell_count(data_rows) == len(names) + 1:
            has_trailing_separator = all(other.text.rstrip(" ").endswith(self.separator) for other in data_rows)
            names = [*names, ""] if has_trailing_separator else ["", *names]
        type_comments = takewhile(lambda other: other.text.lstrip('"').startswith(_TYPE_COMMENT_PREFIXES), rows_below)
        n_comment_lines = max((comment.line_number - row.line_number for comment in type_comments), default=0)
        return Header(self.source_name, row.line_number, names, n_comment_lines)

    @cached_property
    def _header_search_text(self) -> str:
        return " ".join(text for _, text in self._header_search_rows)

    @cached_property
    def _header_search_rows(self) -> list[tuple[Row, str]]:
        """The last comments and the first other rows of the head, each with its normalised text."""
        comments = [row for row in self.head_rows if row.is_comment][-_MAX_HEADER_SEARCH_ROWS:]
        data_rows = [row for row in self.head_rows if not row.is_comment][:_MAX_HEADER_SEARCH_ROWS]
        return [(row, normalise_name(row.text[:_MAX_HEADER_SEARCH_CHARACTERS])) for row in sorted(comments + data_rows)]


def get_modal_cell_count(rows: Iterable[Row]) -> int:
    """Return the most frequent number of cells per row (the larger in a tie), or 0 if there are no rows."""
    frequencies = Counter(row.count_cells() for row in rows)
    return max(frequencies, key=lambda n_cells: (frequencies[n_cells], n_cells), default=0)
