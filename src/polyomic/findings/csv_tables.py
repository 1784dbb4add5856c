"""Writing and reading result tables as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import hashlib
import io
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import batched
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_count

_FORMULA_PATTERN = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*$))")
_TEXT_DTYPES = ("object", "str", "string", "category")
#: The largest C long on Windows. The csv module's default of 131,072 characters is shorter than some gene lists.
_MAX_FIELD_SIZE = 2**31 - 1
#: In cells. It bounds the memory of their text.
_WRITE_CHUNK_SIZE = 2_000_000
#: In cells. Few enough rows that they are freed before the garbage collector traverses them.
_READ_CHUNK_SIZE = 5000


def write_result_table(table: pd.DataFrame, path: Path | TextIO) -> None:
    """Write CSV in UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with ExitStack() as stack:
        if isinstance(path, Path):
            path = stack.enter_context(path.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
        # `DataFrame.to_csv` takes several times as long to format numbers.
        writer = csv.writer(path, lineterminator="\n")
        writer.writerow(map(_escape_formula, table.columns))
        for start in range(0, len(table), n_rows := _WRITE_CHUNK_SIZE // (table.shape[1] + 1) + 1):
            columns = [_format_cells(column) for _, column in table.iloc[start : start + n_rows].items()]
            writer.writerows(zip(*columns, strict=True))


def read_result_table(
    path: Path, types: Mapping[str, str], row_count: int | None = None, checksum: str | None = None
) -> pd.DataFrame:
    """Read a file of `write_result_table`, given each column's dtype in `types`. Empty cells are missing values.

    A truncated table raises InputError. `row_count` and `checksum` (SHA-256) are those of the table as it was written,
    where they are known. With `row_count`, edited cells are accepted. Line endings and a byte order mark are ignored.
    """
    if not types:
        return pd.DataFrame()
    try:
        content = _normalise_line_endings(path.read_bytes())
        if not next(iter(types)).startswith("\ufeff"):
            content = content.removeprefix(codecs.BOM_UTF8)
        is_terminated = content.endswith(b"\n")
        if not is_terminated and not _matches_checksum(content + b"\n", checksum):
            raise ValueError("its last row is incomplete")
        table = _parse_table(content, types)
        if row_count is not None and len(table) != row_count:
            raise ValueError(f"it has {format_count(len(table), 'row')}, not {row_count:,}")
        if row_count is None and checksum is not None and is_terminated and not _matches_checksum(content, checksum):
            raise ValueError("its checksum differs from that in .polyomic.json")
    except (OSError, ValueError, csv.Error) as error:
        raise make_damaged_table_error(path, str(error)) from error
    return table


def make_damaged_table_error(path: Path, reason: str) -> InputError:
    """Return the error for a table at `path` that is missing, truncated or malformed."""
    message = f"{path} is not as the study saved it ({reason}). Restore it, or run the study again."
    return InputError(message, code="unreadable_file")


def _format_cells(column: pd.Series) -> list[object]:
    """Return the cells for `csv.writer`: floats with ten digits, text with formulas escaped, and "" if missing."""
    if pd.api.types.is_float_dtype(column):
        # Most columns repeat their values. A missing one has the code -1, and adding 0 turns -0 into 0.
        codes, distinct_values = pd.factorize(column + 0.0)
        texts = [f"{value:.10g}" for value in distinct_values.tolist()]
        return np.array([*texts, ""], dtype=object)[codes].tolist()
    is_present = column.notna().to_numpy()
    values = column[is_present].tolist()
    if not pd.api.types.is_numeric_dtype(column):
        escaped = {value: _escape_formula(value) for value in set(values) if _is_formula(value)}
        values = [escaped.get(value, value) for value in values] if escaped else values
    cells = np.full(len(column), "", dtype=object)
    cells[is_present] = np.fromiter(values, dtype=object, count=len(values))
    return cells.tolist()


def _normalise_line_endings(content: bytes) -> bytes:
    """Convert CRLF or CR to LF, unless `content` has only quoted carriage returns, as it has when written."""
    first_unquoted_ending = re.match(rb'(?:"[^"]*+"|[^"\r\n]++)*+(\r\n?)', content)
    return content.replace(first_unquoted_ending[1], b"\n") if first_unquoted_ending else content


def _matches_checksum(content: bytes, checksum: str | None) -> bool:
    return hashlib.sha256(content).hexdigest() == checksum


def _parse_table(content: bytes, types: Mapping[str, str]) -> pd.DataFrame:
    """Parse the header and text with `csv`: pandas renames empty headers, pads short rows and ends text at NUL."""
    csv.field_size_limit(_MAX_FIELD_SIZE)
    rows = filter(None, csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), strict=True))
    header = [_unescape_formula(name) for name in next(rows, [])]
    if missing_names := [name for name in types if name not in header]:
        raise ValueError(f"it has no column {missing_names[0]!r}")
    dtypes = {header.index(name): dtype for name, dtype in types.items()}
    text_cells: dict[int, list[str]] = {index: [] for index, dtype in dtypes.items() if dtype in _TEXT_DTYPES}
    n_rows = 0
    for chunk in batched(rows, _READ_CHUNK_SIZE // (len(header) + 1) + 1, strict=False):
        for row_number, row in enumerate(chunk, start=n_rows + 1):
            if len(row) != len(header):
                raise ValueError(f"row {row_number:,} has {format_count(len(row), 'field')}, not {len(header):,}")
        n_rows += len(chunk)
        for index, cells in text_cells.items():
            cells += map(sys.intern, map(itemgetter(index), chunk))
    columns = {index: _parse_text_cells(cells) for index, cells in text_cells.items()}
    # Labels are strings, because pandas takes an integer key of `dtype` for a position within `usecols`.
    if other_dtypes := {str(index): dtype for index, dtype in dtypes.items() if index not in columns}:
        labels = [str(index) for index in range(len(header))]
        options: dict[str, Any] = {"header": 0, "names": labels, "keep_default_na": False, "na_values": [""]}
        numbers = pd.read_csv(io.BytesIO(content), usecols=list(other_dtypes), dtype=other_dtypes, **options)
        columns |= {int(label): column for label, column in numbers.items()}
    return pd.DataFrame({header[index]: columns[index] for index in dtypes})


def _parse_text_cells(cells: list[str]) -> pd.Series:
    return pd.Series([_unescape_formula(cell) if cell[:1] == "'" else cell or None for cell in cells], dtype="str")


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and _FORMULA_PATTERN.match(cell) is not None


def _escape_formula[Cell](cell: Cell) -> Cell | str:
    return f"'{cell}" if _is_formula(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell
