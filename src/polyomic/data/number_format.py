"""Decimal and thousands separators: their patterns, and their detection in text cells."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

#: Spaces and apostrophes that group digits, as in `1 463`.
THOUSANDS_SPACE_PATTERN = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
#: The digits before the first thousands separator.
_LEADING_GROUP = r"[1-9]\d{0,2}"
_PADDED_SIGN = r"[ +−-]*"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_THOUSANDS_COMMA_PATTERN = re.compile(rf"[+-]?{_LEADING_GROUP}(,\d{{3}})+")
_DECIMAL_COMMA_PATTERN = re.compile(rf"[+-]?\d*,\d+{_EXPONENT}")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(rf"{_PADDED_SIGN}{_LEADING_GROUP}[.,]\d{{3}} *")
_REPEATED_THOUSANDS_PATTERN = re.compile(rf"{_PADDED_SIGN}{_LEADING_GROUP}([.,])\d{{3}}(\1\d{{3}})+ *")
# The next three match whole cells within tab-separated text.
_NUMBER_WITH_SEPARATOR_PATTERN = re.compile(
    rf"(?<![^\t]){_PADDED_SIGN}(?:\d+[ '\u2019\xa0\u202f])*(\d*[.,][\d.,]*){_EXPONENT} *(?![^\t])"
)
_SMALL_INTEGER_PATTERN = re.compile(rf"(?<![^\t]) *-?{_LEADING_GROUP} *(?![^\t])")
_LARGE_INTEGER_PATTERN = re.compile(r"(?<![^\t]) *-?[1-9]\d{3,} *(?![^\t])")
#: Bounds the cost of detection on a large table.
_MAX_INSPECTED_NUMBERS = 300
#: A heuristic: below this fraction of the numbers with separators, a single unambiguous cell may be a typing error.
_MIN_UNAMBIGUOUS_FRACTION = 0.25


class NumberFormat(NamedTuple):
    """The decimal separator ("." or ","), and whether the other character separates thousands."""

    decimal_separator: str
    has_thousands: bool = False

    @property
    def thousands_separator(self) -> str:
        return "," if self.decimal_separator == "." else "."

    def has_digit_grouping(self, cell: str) -> bool:
        """Return whether `cell` has this format's thousands separators, as in 1,234,567.8."""
        integer_part = rf"{_LEADING_GROUP}([{self.thousands_separator}]\d{{3}})+"
        return bool(re.fullmatch(rf"{_PADDED_SIGN}{integer_part}([{self.decimal_separator}]\d+)? *", cell))


def find_numbers_with_separators(cells: str) -> list[str]:
    """Return the first numbers that contain a point or a comma, among the tab-separated `cells`."""
    if "." not in cells and "," not in cells:
        return []
    numbers = (match[0] for match in _NUMBER_WITH_SEPARATOR_PATTERN.finditer(cells) if match[1].strip(".,"))
    return list(islice(numbers, _MAX_INSPECTED_NUMBERS))


def detect_number_format(cells: str, *, may_be_european: bool) -> NumberFormat | None:
    """Return the format of the tab-separated `cells`, or None if it is ambiguous, as for 2,522.

    Without other evidence, a point is the decimal separator. `may_be_european` states that the file's dialect
    suggests otherwise, so that 2.522 is ambiguous too.
    """
    numbers = find_numbers_with_separators(cells)
    ambiguous = [cell for cell in numbers if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)]
    unambiguous = [cell for cell in numbers if not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)]
    if _has_enough_evidence(unambiguous, len(numbers)):
        n_comma_votes = sum(map(_implies_decimal_comma, unambiguous))
        number_format = NumberFormat("," if 2 * n_comma_votes >= len(unambiguous) else ".")
        n_grouped = sum(map(number_format.has_digit_grouping, numbers))
        has_thousands = n_grouped > 1 or any(map(number_format.has_digit_grouping, unambiguous))
        return number_format._replace(has_thousands=has_thousands)
    if any("," in cell for cell in ambiguous):
        return None
    # Where a point separates thousands, integers below 1,000 have no point and all larger ones have one.
    may_be_thousands = may_be_european or (len(ambiguous) > 1 and _has_two_matches(_SMALL_INTEGER_PATTERN, cells))
    if ambiguous and may_be_thousands and not _has_two_matches(_LARGE_INTEGER_PATTERN, cells):
        return None
    return NumberFormat(".")


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Return whether any cell can only be a number with a decimal comma, as 0,5 can and 1,234 cannot."""
    return any(
        _DECIMAL_COMMA_PATTERN.fullmatch(cell) and not _THOUSANDS_COMMA_PATTERN.fullmatch(cell) for cell in cells
    )


def replace_decimal_comma(text: str) -> str:
    """Return a number without thousands separators in the notation that `float` accepts."""
    return text.replace(",", ".")


def _implies_decimal_comma(cell: str) -> bool:
    """Return whether a comma is the decimal separator, given that it is the last one and is not repeated."""
    if cell.count(",") > 1 or cell.count(".") > 1:
        return cell.count(".") > 1
    return cell.rfind(",") > cell.rfind(".")


def _has_enough_evidence(unambiguous: list[str], n_numbers: int) -> bool:
    if len(unambiguous) != 1:
        return len(unambiguous) > 1
    return _MIN_UNAMBIGUOUS_FRACTION * n_numbers <= 1 or bool(_REPEATED_THOUSANDS_PATTERN.fullmatch(unambiguous[0]))


def _has_two_matches(pattern: re.Pattern[str], cells: str) -> bool:
    return len(list(islice(pattern.finditer(cells), 2))) == 2
