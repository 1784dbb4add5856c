"""Packing a table with too many rows for plain HTML, within the page's size limit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from polyomic.report import RenderedFigure
from polyomic.report.cells import FormattedNumber, compress_json, to_csv_data_url

_INITIAL_ROW_COUNT = 200
#: For the table, the figures and the gene sets. Of the page's 4.9 MB, that leaves 1 MB for everything else.
_MAX_BYTES = 3_900_000
#: A row takes about a third as much for sorting as in the download.
_DEFERRED_FRACTION = 0.25
#: A lower bound on a row's size, which spares encoding rows that cannot fit.
_MIN_ROW_BYTES = 40
#: The approximate size of a labelled point in the page.
_POINT_BYTES = 50


class LongTable(NamedTuple):
    """A table of which the page initially shows only the first rows."""

    #: The rows that the HTML holds.
    initial_rows: pd.DataFrame
    #: The following rows as gzipped JSON in base 64, which the page adds before it sorts or filters.
    deferred_rows: str
    n_sortable: int
    #: A data URL.
    download: str
    n_downloadable: int


def pack_table(
    rows: pd.DataFrame,
    format_rows: Callable[[pd.DataFrame], pd.DataFrame],
    figures: Sequence[RenderedFigure],
    reserved_bytes: int,
) -> LongTable:
    """Pack as many leading `rows` as fit beside `figures` and `reserved_bytes`. `format_rows` gives their cells."""
    figure_bytes = sum(len(panel.svg) + _POINT_BYTES * len(panel.labelled_points) for panel in figures)
    budget = max(0, _MAX_BYTES - figure_bytes - reserved_bytes)
    initial_rows = rows.head(_INITIAL_ROW_COUNT)

    def encode_deferred_rows(leading_rows: pd.DataFrame) -> str:
        return _compress_cells(format_rows(leading_rows.iloc[len(initial_rows) :]))

    deferred, n_sortable = _fit_rows(rows, encode_deferred_rows, int(_DEFERRED_FRACTION * budget))
    download, n_downloadable = _fit_rows(rows, to_csv_data_url, budget - len(deferred))
    return LongTable(format_rows(initial_rows), deferred, n_sortable, download, n_downloadable)


def _fit_rows(rows: pd.DataFrame, encode: Callable[[pd.DataFrame], str], max_bytes: int) -> tuple[str, int]:
    """Return the encoding of the leading `rows` that fit in `max_bytes`, and their count. The initial rows stay."""
    rows = rows.head(max(_INITIAL_ROW_COUNT, max_bytes // _MIN_ROW_BYTES))
    while len(text := encode(rows)) > max_bytes and len(rows) > _INITIAL_ROW_COUNT:
        rows = rows.head(max(_INITIAL_ROW_COUNT, int(0.97 * len(rows) * max_bytes / len(text))))
    return text, len(rows)


def _compress_cells(table: pd.DataFrame) -> str:
    """Encode each cell as its text and, for a number, its sort key."""
    rows = [
        [[cell, f"{cell.numbers[0]:.10g}"] if isinstance(cell, FormattedNumber) else [str(cell)] for cell in row]
        for row in table.itertuples(name=None)
    ]
    return compress_json(rows) if rows else ""
