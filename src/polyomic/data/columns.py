"""Parsing columns of the sample table as labels or numbers.

The `name` of each Series is its description for messages, such as "column 'age' of samples.csv".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from polyomic.data.number_format import (
    detect_number_format,
    find_numbers_with_separators,
    has_decimal_commas,
    replace_decimal_comma,
)
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_list

#: Returns a column of the sample table by name, as `Cohort.get_column` does.
type ColumnGetter = Callable[[str], pd.Series]

_NEGATED_WORDS = (
    *("available", "applicable", "evaluated", "reported", "recorded", "known", "specified", "stated", "provided"),
    *("collected", "assessed", "determined", "measured", "tested", "done", "performed"),
)
_MISSING_PHRASES = (
    *map("not {}".format, _NEGATED_WORDS),
    *("unknown", "unk", "unavailable", "missing", "no data", "no information", "don't know", "n.a", "n/a", "n/k"),
)
#: In lower case. A phrase may have any word separator and a full stop, or brackets as in TCGA's tables.
MISSING_TOKENS = frozenset(
    {"", "na", "na.", "#n/a", "<na>", "nan", "null", ".", "?", "--", "'--", "[discrepancy]"}
    | {
        template.format(phrase.replace(" ", separator))
        for phrase in _MISSING_PHRASES
        for separator in (" ", "_", "-", ".", "")
        for template in ("{}", "{}.", "[{}]")
    }
)
#: Pairs of alleles, such as Aa, A/a or AaBb.
_GENOTYPE_PATTERN = re.compile(r"(([a-z])[/|]?\2)+", re.IGNORECASE)
#: Includes infinity and spreadsheet errors, such as #DIV/0!.
_NUMBER_LIKE_PATTERN = r"[+-]?(?:[\d.,]*\d\.?(?:[eE][+-]?\d+)?|[iI]nf)|#[A-Z/0]+[!?]"
#: A heuristic: up to this many distinct numbers beside text, such as the stages 1, 2 and 2b, are category codes.
_MAX_NUMERIC_CODES = 10


def find_column(table: pd.DataFrame, name: str, source_name: str) -> pd.Series:
    """Return the column `name` of `table`, renamed to its description. Case is ignored if no name matches exactly."""
    headers = pd.Index(list(map(to_text, table.columns)), dtype=object)
    matches = np.flatnonzero(headers == name)
    if not len(matches):
        matches = np.flatnonzero(headers.str.casefold() == to_text(name).casefold())
    if not len(matches):
        raise make_unknown_name_error(f"In {source_name} there is no column", name, headers)
    if len(matches) > 1:
        raise InputError(
            f"In {source_name}, {len(matches)} columns are named {name!r}. Rename all but one.", code="ambiguous_input"
        )
    return table.iloc[:, int(matches[0])].rename(f"column {name!r} of {source_name}")


def to_text(value: object) -> str:
    """Convert `value` to stripped text. A whole float has no decimals, so 1.0 is "1"."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def parse_labels(column: pd.Series) -> pd.Series:
    """Return `column` as text, with None for missing values. Variants of a label take the most frequent one."""
    is_missing = column.isna().to_numpy()
    texts = np.array(list(map(to_text, column.astype(object).tolist())), dtype=object)
    counts = Counter(texts[~is_missing].tolist())
    # The preferred spelling comes last: the most frequent, and then the first in order.
    spellings = sorted((text for text in counts if text.lower() not in MISSING_TOKENS), reverse=True)
    spellings.sort(key=counts.__getitem__)
    labels = dict(zip(spellings, spellings, strict=True))
    if len({text.casefold() for text in spellings}) > 1:  # Otherwise only case distinguishes the levels.
        keys = list(map(fold_label_case, spellings))
        canonical_labels = dict(zip(keys, spellings, strict=True))
        labels = {text: canonical_labels[key] for text, key in zip(spellings, keys, strict=True)}
    texts[is_missing] = None
    return pd.Series(list(map(labels.get, texts)), column.index, object, column.name)


def fold_label_case(label: str) -> str:
    """Return `label` without a final full stop, and case-folded in NFKC unless it is a genotype such as Aa."""
    label = label.removesuffix(".")
    return label if _GENOTYPE_PATTERN.fullmatch(label) else unicodedata.normalize("NFKC", label).casefold()


def parse_numbers(column: pd.Series) -> pd.Series:
    """Return `column` as floats, with NaN for missing values. Other text and infinity raise an `InputError`."""
    numbers = _coerce_numbers(column)
    unparsed = column[~np.isfinite(numbers.to_numpy())]
    invalid = unparsed[parse_labels(unparsed).notna().to_numpy()]
    if len(invalid):
        raise InputError(
            f"In {column.name}, {format_list(invalid)} (sample {format_list(invalid.index)}) cannot be read as a "
            "number. Write plain numbers such as 1234.5, and leave a missing value empty or write NA.",
            code="invalid_input",
        )
    return numbers


def is_numeric_column(column: pd.Series) -> bool:
    """Return whether `column` is meant to be numeric, even if a few invalid cells prevent parsing it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "iuf":
        return True
    levels = parse_labels(column).dropna().drop_duplicates()
    is_number = levels.str.fullmatch(_NUMBER_LIKE_PATTERN).astype(bool)
    return bool(is_number.all() or (is_number.sum() > _MAX_NUMERIC_CODES and is_number.mean() > 0.5))


def _coerce_numbers(column: pd.Series) -> pd.Series:
    """Return `column` as floats, with NaN for cells that cannot be parsed."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    text = parse_labels(column)
    cells = text.dropna().tolist()
    joined_cells = "\t".join(cells)
    if has_decimal_commas(cells):
        text = text.map(replace_decimal_comma, na_action="ignore")
    elif "," not in joined_cells and detect_number_format(joined_cells, may_be_european=False) is None:
        raise InputError(
            f"In {column.name}, the point in {format_list(find_numbers_with_separators(joined_cells), 3)} may mark "
            "thousands or decimals. Write thousands without a separator, or decimals with a fourth digit.",
            code="ambiguous_input",
        )
    return pd.to_numeric(text, errors="coerce").astype(float)
