"""Encoding the samples and features of a long table as integer codes, and reconciling their spellings and units."""

import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from polyomic.data.columns import MISSING_TOKENS, to_text
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.io.layout import factorize_cells

#: The fields that identify a feature. Its genes do not, since it may have them in only some of its rows.
FEATURE_KEY_FIELDS = ["view", "name", "qualifier"]


@dataclass
class LevelEncoder:
    """Encoder that gives each level, a distinct combination of cells in some columns, one code across all batches."""

    #: The batch's column for each field. A field whose column is None is empty.
    columns: dict[str, int | str | None]
    codes: dict[tuple[object, ...], int] = field(default_factory=dict)

    def encode_batch(self, batch: pd.DataFrame) -> np.ndarray:
        """Return the code of each row of `batch`, adding new levels to `codes`."""
        present_columns = {column for column in self.columns.values() if column is not None}
        batch_codes = np.zeros(len(batch), dtype=np.int64)
        for column in present_columns:
            column_codes, distinct_cells = factorize_cells(batch[column])
            batch_codes = pd.factorize(batch_codes * len(distinct_cells) + column_codes)[0]
        # Codes ascend by first appearance. Only the first row of each level is converted to Python objects.
        first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(batch_codes), prepend=-1))
        cells_by_field = [
            [""] * len(first_rows)
            if column is None
            else batch[column].iloc[first_rows].to_numpy(object, na_value="").tolist()
            for column in self.columns.values()
        ]
        level_codes = [self.codes.setdefault(level, len(self.codes)) for level in zip(*cells_by_field, strict=True)]
        return np.array(level_codes, dtype=np.int32)[batch_codes]

    def build_level_table(self) -> pd.DataFrame:
        """Return the levels as text, with a row for each code and a column for each field."""
        return pd.DataFrame(list(self.codes), columns=list(self.columns), dtype=object).map(to_text).astype(object)


def merge_levels(levels: pd.DataFrame, codes: np.ndarray, key_fields: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Merge the `levels` whose `key_fields` are equal. Return the new `codes` and the table of the merged levels.

    Any other field keeps the value that sorts last, so an empty cell never replaces a filled one.
    """
    merged_codes = levels.groupby(key_fields, sort=False).ngroup()
    return merged_codes.to_numpy(np.int32)[codes], levels.sort_values(levels.columns.tolist()).groupby(
        merged_codes
    ).last()


def unify_letter_case(
    features: pd.DataFrame, feature_codes: np.ndarray, sample_codes: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    """Give the `features` whose names differ only in case the spelling that sorts first, unless a sample has two.

    Unicode forms count as case. The codes have an entry for each record.
    Return the features, and a note that names those that changed.
    """
    folded_names = features["name"].str.normalize("NFC").str.casefold()
    group_ids = features.assign(name=folded_names).groupby(FEATURE_KEY_FIELDS).ngroup().to_numpy()
    spelling_ids, spellings = pd.factorize(features["name"], sort=True)
    first_spelling_ids = pd.Series(spelling_ids).groupby(group_ids).transform("min").to_numpy()
    is_variant = spelling_ids != first_spelling_ids
    if not is_variant.any():
        return features, []
    records = pd.DataFrame(
        {"group": group_ids[feature_codes], "sample": sample_codes, "spelling": spelling_ids[feature_codes]}
    )
    records = records[records["group"].isin(group_ids[is_variant])].drop_duplicates()
    is_variant &= ~np.isin(group_ids, records["group"][records.duplicated(["group", "sample"])])
    if not is_variant.any():
        return features, []
    merged_names = sorted(set(features["name"][is_variant]))
    note = (
        f"merged {format_count(len(merged_names), 'feature')} into others whose names differ only in case "
        f"({format_list(merged_names, 3)})"
    )
    return features.assign(name=np.where(is_variant, spellings[first_spelling_ids], features["name"])), [note]


def check_units(features: pd.DataFrame, source_name: str) -> None:
    """Raise an `InputError` if the levels of one of `features` have different units. Spelling is ignored."""
    with_units = features[~features["unit"].str.lower().isin(MISSING_TOKENS)]
    distinct = with_units.assign(key=with_units["unit"].map(_normalise_unit)).drop_duplicates(
        [*FEATURE_KEY_FIELDS, "key"]
    )
    mixed = distinct[distinct.duplicated(FEATURE_KEY_FIELDS, keep=False)].sort_values(["name", "unit"])
    if len(mixed):
        first_name = mixed["name"].iloc[0]
        raise InputError(
            f"In {source_name}, {format_count(mixed['name'].nunique(), 'feature')} in several units: "
            f"{format_list([first_name])} is in {format_list(mixed['unit'][mixed['name'] == first_name])}. "
            "Convert each feature's values to one unit, and write that in the column of units.",
            code="ambiguous_input",
        )


def _normalise_unit(unit: str) -> str:
    """Return `unit` without case or spaces, with "u" for micro and "m" for mol/l, so that `µmol/L` equals `uM`."""
    return "".join(unicodedata.normalize("NFKC", unit).casefold().split()).replace("μ", "u").replace("mol/l", "m")
