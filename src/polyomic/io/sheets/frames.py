"""A sheet with typed columns, from Parquet, R, SPSS, Stata or SAS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from polyomic.data.columns import to_text
from polyomic.io.sheets.numbers import NumberParser
from polyomic.io.sheets.sheet import UNTYPED, MatrixBlock, RecordTypes, Row, Sheet, TableBody

#: A function that yields a table in chunks of rows, with the given column indices, or with all columns for None.
type ChunkReader = Callable[[list[int] | None], Iterator[pd.DataFrame]]
#: Rows are converted to text a few at a time, since usually only the head is needed.
_CHUNK_SIZE_ROWS = 20


class FrameSheet(Sheet):
    """A sheet backed by DataFrames. The column names are line 1, and the data start at line 2."""

    def __init__(self, path: Path, name: str, column_names: list[str], iter_chunks: ChunkReader) -> None:
        super().__init__(path, name)
        self.column_names = column_names
        self.iter_chunks = iter_chunks

    @classmethod
    def from_frame(cls, path: Path, name: str, frame: pd.DataFrame) -> FrameSheet:
        """Wrap `frame`. Its index becomes the first columns, unless it is an unnamed RangeIndex."""
        if frame.index.name or not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(names=[level or "" for level in frame.index.names], allow_duplicates=True)

        def iter_chunks(columns: list[int] | None) -> Iterator[pd.DataFrame]:
            yield frame if columns is None else frame.iloc[:, columns]

        return cls(path, name, list(map(to_text, frame.columns)), iter_chunks)

    def iter_rows(self) -> Iterator[Row]:
        yield Row(1, format_tsv_line(self.column_names), "\t")
        for chunk in self._iter_numbered_chunks(None):
            for start in range(0, len(chunk), _CHUNK_SIZE_ROWS):
                rows = chunk.iloc[start : start + _CHUNK_SIZE_ROWS]
                for line_number, cells in zip(rows.index, rows.to_numpy(object, na_value=""), strict=True):
                    yield Row(line_number, format_tsv_line(cells), "\t")

    def read_table(self, body: TableBody) -> pd.DataFrame:
        return pd.concat(self._iter_body_chunks(body, None), ignore_index=True).set_axis(body.header.names, axis=1)

    def iter_records(self, body: TableBody, columns: list[int], types: RecordTypes = UNTYPED) -> Iterator[pd.DataFrame]:
        for chunk in self._iter_body_chunks(body, columns):
            records = chunk.set_axis(columns, axis=1)
            for column in types.label_columns:
                codes, distinct_cells = pd.factorize(records[column])
                records[column] = pd.Categorical.from_codes(codes, distinct_cells.astype(object))
            yield records

    def iter_blocks(
        self, body: TableBody, text_columns: Sequence[int], value_columns: Sequence[int], parser: NumberParser
    ) -> Iterator[MatrixBlock]:
        def describe_location(batch: pd.DataFrame, flat_index: int) -> str:
            row, column = divmod(flat_index, len(value_columns))
            return body.describe_cell(batch.index[row], batch[text_columns[0]].iloc[row], value_columns[column])

        for batch in self.iter_records(body, [*text_columns, *value_columns]):
            text_cells = {column: to_text_list(batch[column]) for column in text_columns}
            values = to_float_array(batch.iloc[:, len(text_columns) :], parser, partial(describe_location, batch))
            yield MatrixBlock(text_cells, values)

    def _iter_body_chunks(self, body: TableBody, columns: list[int] | None) -> Iterator[pd.DataFrame]:
        return (chunk.loc[body.n_lines_above + 1 :] for chunk in self._iter_numbered_chunks(columns))

    def _iter_numbered_chunks(self, columns: list[int] | None) -> Iterator[pd.DataFrame]:
        """Yield the chunks indexed by line number."""
        first_line = 2
        for chunk in self.iter_chunks(columns):
            yield chunk.set_axis(range(first_line, first_line + len(chunk)))
            first_line += len(chunk)


def format_cell(cell: object) -> str:
    """Convert `cell` to text, replacing the double quotes and whitespace that would need escaping."""
    return " ".join(to_text(cell).replace('"', "'").split())


def format_tsv_line(cells: Iterable[object]) -> str:
    return "\t".join(map(format_cell, cells))


def to_text_list(column: pd.Series) -> list[str]:
    """Convert `column` to strings, with "" for a missing value."""
    return list(map(to_text, column.to_numpy(object, na_value="")))


def to_float_array(table: pd.DataFrame, parser: NumberParser, describe_location: Callable[[int], str]) -> np.ndarray:
    """Convert `table` to a float32 array of the same shape, parsing only its text cells with `parser`.

    `describe_location` takes the row-major index of an invalid cell, and returns its location for the error message.
    """
    numeric_dtypes = set(filter(pd.api.types.is_numeric_dtype, set(table.dtypes)))
    is_mixed = np.array([dtype not in numeric_dtypes for dtype in table.dtypes], bool)
    if not is_mixed.any():
        with np.errstate(over="ignore"):
            return parser.decode_values(table.to_numpy(np.float32, na_value=np.nan))
    numbers = np.empty(table.shape)
    numbers[:, ~is_mixed] = table.loc[:, ~is_mixed].to_numpy(float, na_value=np.nan)
    cells = table.loc[:, is_mixed].to_numpy(object).ravel()
    indices = np.flatnonzero(np.tile(is_mixed, len(table)))
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        is_number = np.fromiter(map({int, float}.__contains__, map(type, cells)), bool, len(cells))
        numbers.flat[indices[is_number]] = cells[is_number].astype(float)
        cells, indices = cells[~is_number], indices[~is_number]
    if len(cells):
        # None and pd.NA become "None" and "<NA>", which the parser reads as missing.
        text = "\0".join(map(str, cells.tolist())).replace("\t", " ").replace("\0", "\t")
        numbers.flat[indices] = parser.parse_cells(text, lambda index: describe_location(int(indices[index])))
    return parser.decode_values(numbers)
