"""A delimited text file, read in batches so that peak memory stays close to the size of the result."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.options import LayoutOptions
from polyomic.io.sheets.dialect import detect_separator
from polyomic.io.sheets.frames import to_float_array
from polyomic.io.sheets.numbers import NumberParser
from polyomic.io.sheets.sheet import UNTYPED, MatrixBlock, RecordTypes, Row, Sheet, TableBody
from polyomic.io.sheets.text import TextFile

#: Larger batches are faster, and take more memory.
_BATCH_SIZE_BYTES = 2**24
#: Rows are decoded and checked in chunks that fit the processor's cache.
_CHUNK_SIZE_CHARACTERS = 2**18
#: pandas has a fixed cost per column, which only a batch of this many rows repays. A shorter one is split by line.
_MIN_TALL_BATCH_ROWS = 2000
#: The cells of a batch that are inspected for the number format and for missing values, before pandas parses it.
_N_FORMAT_CELLS = 2000

#: The line numbers and the UTF-8 text of data rows that each have as many cells as the header, and end in a newline.
type _Batch = tuple[np.ndarray, bytes]


class DelimitedFile(Sheet):
    """The only sheet of a text file. Its `separator` and `encoding` are detected unless they are given."""

    def __init__(self, path: Path, separator: str | None = None, encoding: str | None = None) -> None:
        self.file = file = TextFile(path, encoding)
        super().__init__(path, "", separator or detect_separator(path, file.iter_lines()))
        if not file.encoding.lower().startswith("utf"):
            self.notes = [f"decoded as {file.encoding}"]

    def apply_options(self, options: LayoutOptions) -> Sheet:
        if options.separator or options.encoding:
            return DelimitedFile(self.path, options.separator_character, options.encoding)
        return self

    def iter_rows(self) -> Iterator[Row]:
        lines = enumerate(self.file.iter_lines(), start=1)
        return filter(None, (self._complete_row(line_number, text, lines) for line_number, text in lines))

    def read_table(self, body: TableBody) -> pd.DataFrame:
        lines = chain.from_iterable(_decode_lines(content) for _, content in self._iter_batches(body))
        rows = (Row(0, line, self.separator).get_stripped_cells() for line in lines)
        return pd.DataFrame(list(filter(any, rows)), columns=body.header.names, dtype=object)

    def iter_records(self, body: TableBody, columns: list[int], types: RecordTypes = UNTYPED) -> Iterator[pd.DataFrame]:
        text_columns = [column for column in columns if column not in types.value_columns]
        dtypes = {column: "category" if column in types.label_columns else object for column in text_columns}
        for line_numbers, content in self._iter_batches(body):
            options = {"na_filter": False}
            if types.parser and types.value_columns:
                options = self._infer_number_options(content, body, types.value_columns, types.parser)
            records = self._parse_batch(content, usecols=columns, dtype=dtypes, low_memory=False, **options)
            yield records.set_axis(pd.Index(line_numbers))

    def iter_blocks(
        self, body: TableBody, text_columns: Sequence[int], value_columns: Sequence[int], parser: NumberParser
    ) -> Iterator[MatrixBlock]:
        def describe_location(flat_index: int) -> str:
            row, column = divmod(flat_index, len(value_columns))
            row_label = Row(0, _decode_lines(content)[row], self.separator).split_cells()[text_columns[0]]
            return body.describe_cell(line_numbers[row], row_label, value_columns[column])

        for line_numbers, content in self._iter_batches(body):
            if len(line_numbers) < _MIN_TALL_BATCH_ROWS:
                text_cells, value_text = self._split_lines(_decode_lines(content), body, text_columns, value_columns)
                values = parser.decode_values(parser.parse_cells(value_text, describe_location))
                yield MatrixBlock(text_cells, values.reshape(len(line_numbers), len(value_columns)))
                continue
            table = self._parse_batch(
                content,
                usecols=[*text_columns, *value_columns],
                converters=dict.fromkeys(text_columns, str.strip),
                **self._infer_number_options(content, body, value_columns, parser),
            )
            values = to_float_array(table[list(value_columns)], parser, describe_location)
            yield MatrixBlock({column: table[column].tolist() for column in text_columns}, values)

    def _infer_number_options(
        self, content: bytes, body: TableBody, value_columns: Sequence[int], parser: NumberParser
    ) -> dict[str, Any]:
        """Return the options of `pandas.read_csv` for `value_columns`. Cells that they miss stay text, for `parser`."""
        head = b"".join(islice(io.BytesIO(content), _N_FORMAT_CELLS // len(value_columns) + 1))
        _, head_text = self._split_lines(_decode_lines(head), body, [], value_columns)
        parser.detect_format(head_text)
        na_values = set(head_text.split("\t")).intersection(parser.na_values)  # Each token slows pandas down.
        return {
            "na_filter": bool(na_values),
            "na_values": dict.fromkeys(value_columns, na_values) if na_values else None,
            "decimal": parser.number_format.decimal_separator if parser.number_format else "\x1f",
        }

    def _parse_batch(self, content: bytes, **options: Any) -> pd.DataFrame:
        """Return `content` as a table labelled by column index. `options` are those of `pandas.read_csv`."""
        # `skipinitialspace` is slow, and needed only before a quote.
        options |= {"sep": self.separator, "skipinitialspace": b'"' in content and b" " in content and b' "' in content}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(content), header=None, keep_default_na=False, skip_blank_lines=False, **options
            )

    def _split_lines(
        self, lines: Sequence[str], body: TableBody, text_columns: Sequence[int], value_columns: Sequence[int]
    ) -> tuple[dict[int, list[str]], str]:
        """Return the cells of each text column, and all value cells in row-major order, joined by tabs."""
        start = value_columns[0]
        # If the values fill the rest of each line, they need not be split.
        has_trailing_values = len(value_columns) == len(body.header.names) - start and max([-1, *text_columns]) < start
        text_cells: dict[int, list[str]] = {column: [] for column in text_columns}
        value_texts = []
        for line in lines:
            if has_trailing_values and '"' not in line and (self.separator == "\t" or "\t" not in line):
                cells = line.split(self.separator, start)
                value_texts.append(cells[-1].replace(self.separator, "\t"))
            else:
                cells = Row(0, line, self.separator).split_cells()
                value_texts.append("\t".join([cells[column].replace("\t", " ") for column in value_columns]))
            for column, column_cells in text_cells.items():
                column_cells.append(cells[column].strip())
        return text_cells, "\t".join(value_texts)

    def _iter_batches(self, body: TableBody) -> Iterator[_Batch]:
        chunks = self._iter_checked_chunks(body)
        for first_chunk in chunks:
            n_chunks = _BATCH_SIZE_BYTES // max(len(first_chunk[1]), _CHUNK_SIZE_CHARACTERS)
            line_numbers, contents = zip(first_chunk, *islice(chunks, n_chunks), strict=True)
            yield np.concatenate(line_numbers), b"".join(contents)

    def _iter_checked_chunks(self, body: TableBody) -> Iterator[_Batch]:
        with self.file.open() as stream:
            first_line = 1 + sum(1 for _ in islice(iter(stream.readline, ""), body.n_lines_above))
            for chunk in self._iter_body_chunks(stream, body):
                content = chunk.encode()
                if n_rows := self._count_regular_rows(content, len(body.header.names)):
                    yield np.arange(first_line, first_line + n_rows), content
                    first_line += n_rows
                    continue
                line_counter = count(first_line)
                lines = ((next(line_counter), line) for line in chunk[:-1].split("\n"))
                # A quoted cell may continue past the chunk.
                later_lines = iter(partial(self.file.read_chunk, stream, 0), "")
                next_lines = chain(lines, ((next(line_counter), line[:-1]) for line in later_lines))
                rows = filter(None, (self._complete_row(*line, next_lines) for line in lines))
                if rows := [conformed for row in rows if (conformed := self._conform_row(row, body))]:
                    yield np.array([row.line_number for row in rows]), "".join(row.text + "\n" for row in rows).encode()
                first_line = next(line_counter)

    def _iter_body_chunks(self, stream: TextIO, body: TableBody) -> Iterator[str]:
        """Yield the lines before `body.end_pattern`, and raise an `InputError` if a required marker is absent."""
        for chunk in iter(partial(self.file.read_chunk, stream, _CHUNK_SIZE_CHARACTERS), ""):
            if body.end_pattern and (marker := re.search(f'\n"?({body.end_pattern})', "\n" + chunk, re.IGNORECASE)):
                yield chunk[: marker.start()]
                return
            yield chunk
        if body.has_end_marker:
            message = f"{self.source_name} is cut off before the end of its table. Download or copy it again."
            raise InputError(message, code="unreadable_file")

    def _count_regular_rows(self, content: bytes, n_columns: int) -> int:
        """Return the number of lines in `content` if each is one row of `n_columns` cells, and otherwise 0."""
        separator = self.separator.encode()
        other_bytes = bytes(range(256)).translate(None, delete=separator + b'"\n')
        delimiters = re.sub(b'"[^"\n]*"', b"", content.translate(None, delete=other_bytes))
        n_lines = len(delimiters) // n_columns
        return n_lines if delimiters == (separator * (n_columns - 1) + b"\n") * n_lines else 0

    def _complete_row(self, line_number: int, text: str, next_lines: Iterator[tuple[int, str]]) -> Row | None:
        """Return the row that starts with `text`, or None if it is empty. A quoted line break consumes `next_lines`."""
        try:
            while text[:1] not in "#!" and self._has_unclosed_quote(text) and (next_line := next(next_lines, None)):
                text += " " + next_line[1]
            row = Row(line_number, text, self.separator)
            # Counting the cells raises any `csv.Error` here, where the line number is known.
            return row if text.strip(f'{self.separator} \t"') and row.count_cells() else None
        except csv.Error as error:
            message = f"In {self.source_name}, line {line_number} is not readable ({error}). Check its quotes."
            raise InputError(message, code="unreadable_file") from error

    def _has_unclosed_quote(self, text: str) -> bool:
        # An appended separator starts an empty cell, unless it falls inside quotes.
        return text.count('"') % 2 == 1 and Row(0, text + self.separator, self.separator).split_cells()[-1] != ""

    def _conform_row(self, row: Row, body: TableBody) -> Row | None:
        """Return `row` with the header's number of cells, padded if `body` is ragged, or None for a comment."""
        n_columns = len(body.header.names)
        if row.count_cells() == n_columns:
            return row
        if row.is_comment:
            return None
        trimmed_row = row._replace(text=row.text.rstrip(self.separator + " "))
        if body.is_ragged and trimmed_row.count_cells() <= n_columns:
            return row._replace(text=trimmed_row.text + self.separator * (n_columns - trimmed_row.count_cells()))
        raise InputError(
            f"In {self.source_name}, line {row.line_number} ({format_list([row.get_first_cell()])}) has "
            f"{row.count_cells()} cells where the header has {n_columns}. "
            "If the file is cut off, copy it again; otherwise correct that line.",
            code="unreadable_file",
        )


def _decode_lines(content: bytes) -> list[str]:
    return content.decode().split("\n")[:-1]
