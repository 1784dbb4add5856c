"""Formatting table cells that show rounded text but keep their numbers, for sorting and downloading."""

import gzip
import io
import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from itertools import zip_longest
from math import isnan
from typing import Self

import pandas as pd

from polyomic.findings.csv_tables import write_result_table
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL

_INTERVAL_COLUMN_SUFFIXES = ("", ", low", ", high")
#: Several times faster than the default of gzip, for slightly larger output. A table may be encoded several times.
_COMPRESSION_LEVEL = 4


class FormattedNumber(str):
    """The text of a number, or of an estimate with its interval. `numbers` holds the unrounded values."""

    numbers: Sequence[float]

    @classmethod
    def from_text(cls, text: str, numbers: Sequence[float]) -> Self:
        cell = cls(text)
        cell.numbers = numbers
        return cell


def format_numbers(column: pd.Series, format_spec: str) -> pd.Series:
    """Format each number of `column`. Here and below, a missing value gives an empty string."""
    return _format_rows(column.to_frame(), lambda row: format(row[0], format_spec))


def format_intervals(rows: pd.DataFrame, format_spec: str) -> pd.Series:
    """Format the three columns of `rows` as "estimate (low to high)"."""
    return _format_rows(rows, lambda row: _format_interval(row, format_spec))


def format_estimates(rows: pd.DataFrame, sign: str = "") -> pd.Series:
    """Format the scores in `value`, `low` and `high`. `sign` is the sign option of a format specification."""
    return _format_rows(rows[["value", "low", "high"]], lambda row: _format_score(row, sign))


def format_differences(rows: pd.DataFrame) -> pd.Series:
    """Format `difference` and its interval, with signs."""
    return _format_rows(rows[["difference", "difference_low", "difference_high"]], lambda row: _format_score(row, "+"))


def format_with_interval(row: Sequence[float], sign: str = "") -> str:
    """Format a score and its bounds for a sentence, as in "0.698 (95% CI 0.605 to 0.784)"."""
    return label_interval(_format_score(row, sign))


def label_interval(cell: str) -> str:
    """Return the text of an estimate for a sentence, with "95% CI" before its interval."""
    return cell.replace("(", "(95% CI ")


def format_p_values(column: pd.Series) -> pd.Series:
    """Format each p-value or false discovery rate of `column`."""
    return _format_rows(column.to_frame(), lambda row: _round_p_value(row[0]))


def format_p_value(p_value: float) -> str:
    """Return text such as "p = 0.012" or "p < 0.001". A one-sided test reports 1 for any effect of the other sign."""
    if p_value == 1:
        return f"p > {SIGNIFICANCE_LEVEL}"
    return "p < 0.001" if p_value < 0.001 else f"p = {_round_p_value(p_value)}"


def to_numeric_table(table: pd.DataFrame, index_title: str) -> pd.DataFrame:
    """Return a formatted `table` with unrounded numbers, a column for each bound, and its index as a column."""
    columns = [pd.Series(table.index, name=index_title)]
    for title, cells in table.items():
        cell_values = [getattr(cell, "numbers", [None if cell == "" else cell]) for cell in cells]
        for values, suffix in zip(zip_longest(*cell_values), _INTERVAL_COLUMN_SUFFIXES, strict=False):
            columns.append(pd.Series(values, name=f"{title}{suffix}"))
    return pd.concat(columns, axis=1)


def to_csv_data_url(table: pd.DataFrame) -> str:
    """Return `table` as a data URL, so that downloading it needs no script."""
    buffer = io.StringIO()
    write_result_table(table, buffer)
    return f"data:text/csv;base64,{b64encode(buffer.getvalue().encode('utf-8-sig')).decode()}"


def compress_json(value: object) -> str:
    """Return `value` as gzipped JSON in base 64, which `decompressJson` in `page.js` reads."""
    text = json.dumps(value, separators=(",", ":"))
    return b64encode(gzip.compress(text.encode(), _COMPRESSION_LEVEL, mtime=0)).decode()


def _round_p_value(p_value: float) -> str:
    """Return `p_value` to two significant digits, or to more where it would read as the significance level."""
    texts = (f"{p_value:.{n_digits}g}" for n_digits in range(1 if p_value < 0.001 else 2, 8))
    return next((text for text in texts if float(text) != SIGNIFICANCE_LEVEL), str(p_value))


def _format_score(row: Sequence[float], sign: str) -> str:
    value, low, high = row
    # Errors such as RMSE are in the outcome's unit, and may be too large or small for three decimals.
    precision = ".3f" if value == 0 or 1e-4 <= max(abs(value), abs(high - low)) < 100 else ".3g"
    return _format_interval(row, f"{sign}z{precision}")


def _format_interval(row: Sequence[float], format_spec: str) -> str:
    value, low, high = (format(number, format_spec) for number in row)
    return value if isnan(row[1]) else f"{value} ({low} to {high})"


def _format_rows(rows: pd.DataFrame, format_row: Callable[[Sequence[float]], str]) -> pd.Series:
    cells = [
        "" if isnan(row[0]) else FormattedNumber.from_text(format_row(row), row)
        for row in rows.to_numpy(float).tolist()
    ]
    return pd.Series(cells, index=rows.index, dtype=object)
