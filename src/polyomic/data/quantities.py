"""Parsing hand-entered quantities: units (`58y`), digit grouping (`1 463`), dates and missing-value codes (-999)."""

import re

import numpy as np
import pandas as pd

from polyomic.data.columns import is_numeric_column, parse_labels, parse_numbers
from polyomic.data.number_format import THOUSANDS_SPACE_PATTERN
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting

_QUANTITY_PATTERN = re.compile(r"^(?P<number>[+-]?[\d.,]*\d)\s*(?P<unit>[^\W\d_][\w/^. ]*|%)?$")
_MONTH_PATTERN = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERN = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    rf"|\d\d?[- ]?{_MONTH_PATTERN}[- ]?\d{{2,4}}|{_MONTH_PATTERN}[- ](\d\d?,? )?\d{{4}})([ T]\d\d?:.*)?"
)
_YEAR_LAST_DATE_PATTERN = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{2,4}")
_UNIT_ALIASES = {"y": "y|yo|yrs?|years?( old)?", "mo": "mos?|months?", "wk": "w|wks?|weeks?", "d": "d|days?"}
_MISSING_VALUE_CODES = (-9, -99, -999, -9999, -99999, 999, 9999, 99999)
#: A heuristic: fewer distinct doses or stages, such as 5mg or 2b, are treated as categories.
_MIN_QUANTITY_VALUES = 11
#: A heuristic: a code such as 999 means a missing value if it is this many times beyond the other values' extreme.
#: A smaller ratio would mask real values of skewed measurements.
_MISSING_CODE_RATIO = 5
#: With few other values, only a code of -999 or below is masked, unless another value is within this ratio of it.
_SMALL_SAMPLE_CODE_RATIO = 3
_DAYS_PER_YEAR = 365.25


def is_quantity_column(column: pd.Series) -> bool:
    """Return whether `column` is meant to hold quantities or dates, even if a few invalid cells prevent parsing it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if is_numeric_column(column):
        return True
    levels = parse_labels(column).dropna().drop_duplicates()
    if len(levels) < _MIN_QUANTITY_VALUES:
        return False
    quantities = _split_number_and_unit(levels).dropna(subset="number")
    # Two units still count, so that `parse_quantities` reports them.
    return is_date_column(levels) or (len(quantities) > len(levels) / 2 and quantities["unit"].nunique() <= 2)


def is_date_column(column: pd.Series) -> bool:
    """Return whether most non-missing cells of `column` are dates."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return parse_labels(column).dropna().str.fullmatch(_DATE_PATTERN).mean() > 0.5


def parse_quantities(column: pd.Series) -> pd.Series:
    """Return `column` as floats, with dates in years and NaN for missing values and their codes.

    Other text, and mixed units, raise an `InputError`.
    """
    if pd.api.types.is_numeric_dtype(column):
        return mask_missing_codes(parse_numbers(column))
    labels = parse_labels(column)
    if is_date_column(column):
        return _parse_dates_as_years(labels)
    quantities = _split_number_and_unit(labels)
    units = sorted(quantities["unit"].dropna().unique())
    if len(units) > 1:
        raise InputError(
            t"In {column.name}, the quantities are in {format_list(units)}. Give them in one unit, "
            t"or name the column with {Setting('categorical')}.",
            code="ambiguous_input",
        )
    without_units = quantities["number"].where(quantities["number"].notna(), labels)
    without_units.name = column.name
    return mask_missing_codes(parse_numbers(without_units))


def mask_missing_codes(numbers: pd.Series) -> pd.Series:
    """Replace codes such as -999 and 9999 by NaN, if they lie far outside the range of the other `numbers`."""
    is_code = numbers.isin(_MISSING_VALUE_CODES)
    if not is_code.any():
        return numbers
    other_values = numbers[~is_code].dropna()
    minimum = other_values.min()
    maximum = other_values.max()

    def is_outlying(code: int) -> bool:
        if len(other_values) < _MIN_QUANTITY_VALUES:
            # `not <` also holds where there is no other value, and `minimum` is NaN.
            return code <= -999 and not minimum < code / _SMALL_SAMPLE_CODE_RATIO
        return code < _MISSING_CODE_RATIO * minimum if code < 0 else code > _MISSING_CODE_RATIO * maximum

    return numbers.mask(numbers.isin(list(filter(is_outlying, _MISSING_VALUE_CODES))))


def _split_number_and_unit(labels: pd.Series) -> pd.DataFrame:
    """Return the text columns `number` and `unit`, which are missing where a label is not a quantity."""
    # The exponent of 5e3 would otherwise be read as a unit.
    is_scientific = labels.str.fullmatch(r"[+-]?[\d.,]+[eE][+-]?\d+", na=False)
    ungrouped = labels.mask(is_scientific).astype(object).str.replace(THOUSANDS_SPACE_PATTERN, "", regex=True)
    parts = ungrouped.str.extract(_QUANTITY_PATTERN)
    units = parts["unit"].astype(object).str.lower().str.rstrip(".")
    for unit, aliases in _UNIT_ALIASES.items():
        units = units.str.replace(f"^({aliases})$", unit, regex=True)
    return parts.assign(unit=units).astype(object)


def _parse_dates_as_years(labels: pd.Series) -> pd.Series:
    """Convert dates to decimal years. The order of day and month is inferred from the whole column."""
    leading_fields = labels.str.extract(f"^{_YEAR_LAST_DATE_PATTERN.pattern}").dropna().astype(int)
    is_day_first, is_month_first = (leading_fields > 12).any()
    if is_day_first == is_month_first and (leading_fields[0] != leading_fields[1]).any():
        raise InputError(
            f"In {labels.name}, it is ambiguous which is the day. Write dates as 2021-03-14.", code="ambiguous_input"
        )

    def parse_dates(text: pd.Series, dayfirst: bool) -> pd.Series:
        return pd.to_datetime(text, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)

    is_year_last = labels.index.isin(leading_fields.index)
    dates = pd.concat([parse_dates(labels[~is_year_last], False), parse_dates(labels[is_year_last], is_day_first)])
    dates = dates.reindex(labels.index)
    invalid = labels[labels.notna() & dates.isna()]
    if len(invalid):
        raise InputError(
            f"In {labels.name}, {format_list(invalid)} (sample {format_list(invalid.index)}) cannot be read as a "
            "date. Write dates as 2021-03-14, and leave a missing one empty.",
            code="invalid_input",
        )
    days_since_epoch = (dates - pd.Timestamp(0, tz="UTC")) / np.timedelta64(1, "D")
    return pd.Series(1970 + days_since_epoch / _DAYS_PER_YEAR, name=labels.name)
