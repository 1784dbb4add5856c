"""Parsing text cells as numbers. `polyomic.data.number_format` decides what their points and commas mean."""

import csv
import io
import re
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from polyomic.data.columns import MISSING_TOKENS
from polyomic.data.detection import UNDETECTED
from polyomic.data.number_format import (
    THOUSANDS_SPACE_PATTERN,
    NumberFormat,
    detect_number_format,
    find_numbers_with_separators,
)
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.io.options import ReadContext

#: In a sample table, the additional tokens may be levels of a category.
MISSING_MEASUREMENT_TOKENS = MISSING_TOKENS | {"-", "none", "filtered"}
#: Those that pandas is given. It matches them exactly, and any other takes the slower `_parse_each_cell`.
_COMMON_MISSING_TOKENS = ("", "NA", "NaN", "nan", "N/A", "#N/A", "null", "NULL", "None", "<NA>", ".", "Filtered")
#: The software of qPCR instruments writes these in place of a Ct.
_CT_TOKEN_PATTERN = re.compile(r"undet(ermined|\.)?|no[ _]?(c[tqp]|amp(lification)?)")
#: Upper bounds, logarithms of zero, and the words and abbreviations for a value below a limit. In lower case.
_UNDETECTED_PATTERN = re.compile(
    r"[<≤].+|oor ?<|[−-](∞|infinity|1\.#inf)|n[./]? ?d\.?|(not[ _]?|non-?|un)detect(ed|able)?|below\b.*"
    rf"|b?l?lo[dq]|b[dq]l|bl[dq]|{_CT_TOKEN_PATTERN.pattern}"
)
_NUMBER_PATTERN = re.compile(r"[+−-]?([\d.,]*\d\.?([eE][+-]?\d+)?|inf)", re.IGNORECASE)
_NUMERIC_COLUMN_PATTERN = re.compile(r"(?:[0-9.,-]++|NA|NaN|[eE][+-])*+")
_TEXT_CELL_PATTERN = re.compile(r"[^\W\d]|^\D+$|\d[|;:]\d")
#: Heuristic: the vote between text and numbers stops at this lead. A larger margin inspects more cells.
_DECISIVE_VOTE_MARGIN = 20


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under any convention for points and commas."""
    return bool(_NUMBER_PATTERN.fullmatch(cell))


def is_placeholder(cell: str) -> bool:
    """Return whether `cell` is a standard token for a value that is missing or not detected."""
    return cell.lower() in MISSING_MEASUREMENT_TOKENS or bool(_UNDETECTED_PATTERN.fullmatch(cell.lower()))


def is_mostly_text(cells: Collection[str]) -> bool:
    """Return whether most distinct `cells` are text, apart from missing and undetected values.

    A repeated code counts once, and "12%" counts as a number, so that their column is rejected and not dropped.
    """
    if _NUMERIC_COLUMN_PATTERN.fullmatch("".join(cells)):  # the fast path for most columns
        return False
    text_lead = 0
    for cell in dict.fromkeys(cells):
        if not is_placeholder(cell):
            is_text = not is_number(cell.lstrip("> ")) and _TEXT_CELL_PATTERN.search(cell)
            text_lead += 1 if is_text else -1
        if abs(text_lead) == _DECISIVE_VOTE_MARGIN:
            break
    return text_lead > 0


def remove_integer_grouping(cell: str) -> str:
    """Remove the thousands separators from a cell that must be an integer, in which "2.522" is unambiguous."""
    if cell.isdecimal():
        return cell
    text = THOUSANDS_SPACE_PATTERN.sub("", cell)
    number_format = NumberFormat("." if "," in text else ",")
    if number_format.has_digit_grouping(text) and number_format.decimal_separator not in text:
        return text.replace(number_format.thousands_separator, "")
    return text


class NumberParser:
    """Parser for the numbers of one file. A missing value becomes NaN, and an undetected one `UNDETECTED`.

    Unless the `decimal` option is set, the first batch with a point or a comma fixes the number format for the rest.
    `missing_tokens` and `undetected_tokens` are a format's additional codes, as numbers or lower-case text.
    """

    def __init__(
        self,
        source_name: str,
        separator: str,
        context: ReadContext,
        missing_tokens: Collection[str] = (),
        undetected_tokens: Collection[str] = (),
    ) -> None:
        self.source_name = source_name
        self.separator = separator
        self.context = context
        options = context.options
        self.value_by_token = (
            dict.fromkeys([*MISSING_MEASUREMENT_TOKENS, *missing_tokens], np.nan)
            | dict.fromkeys([*undetected_tokens, *map(str.lower, options.undetected)], UNDETECTED)
            | dict.fromkeys(map(str.lower, options.missing), np.nan)
        )
        self.number_format = None if options.decimal is None else NumberFormat(options.decimal, has_thousands=True)
        self.na_values = [token for token in _COMMON_MISSING_TOKENS if np.isnan(self.value_by_token[token.lower()])]
        self.n_undetected = 0
        #: Whether a cell such as "Undetermined" has shown that the numbers are Ct values.
        self.has_ct_tokens = False

    def list_notes(self) -> list[str]:
        """Describe the number format, unless it is the default, and count the undetected values."""
        notes = [f"{format_count(self.n_undetected, 'value')} marked as not detected"] if self.n_undetected else []
        number_format = self.number_format or NumberFormat(".")
        if number_format.has_thousands:
            return [*notes, f"{number_format.thousands_separator!r} taken to mark thousands"]
        return [*notes, "decimal commas"] if number_format.decimal_separator == "," else notes

    def parse_cells(self, text: str, describe_location: Callable[[int], str]) -> np.ndarray:
        """Parse the tab-separated cells in `text` as a float64 array of shape (n_cells,), for `decode_values`.

        `describe_location` takes the index of an invalid cell, and returns its location for the error message.
        """
        self.detect_format(text)
        number_format = self.number_format or NumberFormat(".")
        try:
            # With each cell as a line of one column, a wide table parses as fast as a tall one.
            table = pd.read_csv(
                io.BytesIO(f"{text}\t".encode()),
                lineterminator="\t",
                sep="\x1f",
                names=[0],
                dtype=float,
                decimal=number_format.decimal_separator,
                skip_blank_lines=False,
                quoting=csv.QUOTE_NONE,
                na_values=self.na_values,
                keep_default_na=False,
            )
        except ValueError:
            return self._parse_each_cell(text.split("\t"), number_format, describe_location)
        return table[0].to_numpy()

    def decode_values(self, numbers: np.ndarray) -> np.ndarray:
        """Return `numbers` as float32, with the numeric codes for missing and undetected values replaced."""
        with np.errstate(over="ignore"):
            values = numbers.astype(np.float32)
        for token in filter(is_number, self.value_by_token.keys() - MISSING_MEASUREMENT_TOKENS):
            code = pd.to_numeric(token.replace(",", ".").replace("−", "-"), errors="coerce")
            values[values == np.float32(code)] = self.value_by_token[token]
        self.n_undetected += int(np.count_nonzero(values == UNDETECTED))
        return values

    def detect_format(self, text: str) -> None:
        """Set an undetermined `number_format` from the tab-separated cells in `text`, or raise if two formats fit."""
        if self.number_format is not None:
            return
        if self.separator == "," and "," not in text and "." in text and re.search(r"\.\d", text):
            self.number_format = NumberFormat(".")
            return
        examples = find_numbers_with_separators(text)
        if not examples:
            return
        self.number_format = detect_number_format(text, may_be_european=self.separator == ";")
        if self.number_format is None:
            example = next((cell for cell in examples if "," in cell), examples[0]).strip()
            symbol, other_symbol = (",", ".") if "," in example else (".", ",")
            raise InputError(
                t"In {self.source_name}, {example!r} and its like may mark thousands ({example.replace(symbol, '')}) "
                t"or decimals ({example.replace(symbol, '.')}). "
                t"Set {self.context.format_layout(decimal=other_symbol)} for thousands, "
                t"or {self.context.format_layout(decimal=symbol)} for decimals.",
                code="ambiguous_input",
            )

    def _parse_each_cell(
        self, cells: list[str], number_format: NumberFormat, describe_location: Callable[[int], str]
    ) -> np.ndarray:
        """Parse `cells` that include tokens, whitespace or thousands separators, or name the first invalid one."""
        decimal, thousands = number_format.decimal_separator, number_format.thousands_separator
        match_number = re.compile(rf"[+-]?((\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][+-]?\d+)?|(?i:inf))").fullmatch
        value_by_cell = dict.fromkeys(cells, np.nan)
        for cell in value_by_cell:
            text = cell
            if not (is_valid := match_number(text)):
                text = THOUSANDS_SPACE_PATTERN.sub("", cell.strip().lower()).replace("−", "-")
                if number_format.has_thousands and number_format.has_digit_grouping(text):
                    text = text.replace(thousands, "")
            if is_valid or match_number(text):
                value_by_cell[cell] = float(text.replace(decimal, "."))
            elif text in self.value_by_token:
                value_by_cell[cell] = self.value_by_token[text]
            elif _UNDETECTED_PATTERN.fullmatch(text):
                value_by_cell[cell] = UNDETECTED
                self.has_ct_tokens |= bool(_CT_TOKEN_PATTERN.fullmatch(text))
            else:
                raise self._make_cell_error(cell.strip(), describe_location(cells.index(cell)), decimal)
        return np.fromiter(map(value_by_cell.__getitem__, cells), float, len(cells))

    def _make_cell_error(self, cell: str, location: str, decimal: str) -> InputError:
        if cell.startswith((">", "≥")):
            advice = t"Replace a value above the range by the upper limit"
        elif cell[0] != "#" and any(map(str.isdecimal, cell)):
            advice = t"Write numbers as 1234{decimal}5, without units"
        else:
            advice = (
                t"Set {self.context.format_layout(missing=cell)} if it means not measured, or "
                t"{self.context.format_layout(undetected=cell)} if it means not detected"
            )
        message = t"In {self.source_name}, {location}: {format_list([cell])} is not a number. " + advice + t"."
        return InputError(message, code="invalid_input")
