"""The user's layout options, and the context in which a file is read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import pandas as pd

from polyomic.data.sample_ids import SampleIdSet, get_patient_key, has_numeric_ids
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.messages import Message, Setting

_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "space": " "}
OPTION_CHOICES = {
    "format": ("plain",),
    "samples": ("rows", "columns"),
    "corner": ("absent", "present"),
    "decimal": (".", ","),
    "separator": tuple(_SEPARATORS),
    "alleles": ("same",),
    "ambiguous": ("exchanged",),
    "unaligned": ("missing",),
    "flagged": ("keep",),
    "scale": ("ct", "delta_ct", "abundance"),
}
_INTEGER_OPTIONS = ("header", "bin", "min_cells")
_LIST_OPTIONS = ("ignore", "missing", "undetected")


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """One file's entry in the `layouts` setting. An option that is None is inferred from the file."""

    #: "plain" skips the search for a known format.
    format: str | None = None
    sheet: str | None = None
    layer: str | None = None
    view: str | None = None
    #: The header's line number, from 1.
    header: int | None = None
    #: Whether a header whose last cell is empty lacks the cell above the row names: "absent" or "present".
    corner: str | None = None
    #: The axis that holds the samples: "rows" or "columns".
    samples: str | None = None
    #: The columns of sample IDs and of feature names. With both, the table is long.
    sample: str | None = None
    feature: str | None = None
    #: The column of values, or the measure in each sample's column name, such as "iBAQ". For cells, "sum" or "mean".
    value: str | None = None
    ignore: tuple[str, ...] = ()
    #: Additional cell contents, as text or numbers, that mean not measured and not detected.
    missing: tuple[str, ...] = ()
    undetected: tuple[str, ...] = ()
    #: "keep" keeps the samples, features and values that the file marks as failed or as controls.
    flagged: str | None = None
    #: Whether the values are qPCR cycles, of which fewer mean more, or an abundance.
    scale: str | None = None
    decimal: str | None = None
    #: A key of `_SEPARATORS`, and the name of a codec.
    separator: str | None = None
    encoding: str | None = None
    #: The bin size for copy-number segments, in megabases.
    bin: int | None = None
    #: The fewest cells that a pseudobulk is made of.
    min_cells: int | None = None
    #: How to align variants to a model's: see `AlleleOptions`.
    alleles: str | None = None
    ambiguous: str | None = None
    unaligned: str | None = None

    @property
    def separator_character(self) -> str | None:
        return _SEPARATORS.get(self.separator or "")

    @property
    def sample_axis(self) -> str | None:
        """The axis that `samples` specifies, or that `sample` or `feature` implies for a wide table."""
        if self.samples:
            return self.samples
        if self.sample is not None:
            return "rows"
        return None if self.feature is None else "columns"


def parse_layout_options(options: Mapping[str, object]) -> LayoutOptions:
    """Validate the keys and values of `options`. Integers and lists may be given as text."""
    valid_keys = [option.name for option in fields(LayoutOptions)]
    for key in options:
        if key not in valid_keys:
            raise make_unknown_name_error("A layout has no key", key, valid_keys, setting="layouts")
    return LayoutOptions(**{key: _parse_option(key, value) for key, value in options.items() if value is not None})


def _parse_option(key: str, value: object) -> Any:
    if key in _LIST_OPTIONS:
        names = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(str(name).strip() for name in names)
    if key in OPTION_CHOICES and value not in OPTION_CHOICES[key]:
        raise make_unknown_name_error(f"A layout's {key} cannot be", value, OPTION_CHOICES[key], setting="layouts")
    text = str(value)
    if key == "encoding":
        try:
            "".encode(text)
        except LookupError as error:
            message = f"A layout's encoding is {text!r}. Give one such as 'utf-8', 'cp1252' or 'gbk'."
            raise InputError(message, code="invalid_setting", setting="layouts") from error
    if key not in _INTEGER_OPTIONS:
        return text
    if not text.isdecimal() or int(text) < 1:
        raise InputError(
            f"A layout's {key} is {value!r}. Give a whole number from 1.", code="invalid_setting", setting="layouts"
        )
    return int(text)


@dataclass(frozen=True)
class ReadContext:
    """The information from outside a file that guides how it is read."""

    #: The file's key in `layouts`. It is empty for the `data` file.
    view_name: str = "VIEW"
    options: LayoutOptions = field(default_factory=LayoutOptions)
    #: The sample table's header and columns that may hold the sample IDs.
    id_sets: Sequence[SampleIdSet] = ()
    #: The features that a fitted model expects of this view.
    expected_features: pd.Index | None = None
    #: The names of the columns with a role: outcome, covariates, confounders, group and batch.
    role_columns: Collection[str] = ()
    #: Whether the caller takes layout options as keywords, as `read_view` does, and not in `layouts`.
    has_keyword_options: bool = False

    @cached_property
    def id_columns(self) -> set[str]:
        """The names of the sample table's columns that may hold the sample IDs."""
        return {id_set.column_name for id_set in self.id_sets} - {""}

    def is_known_sample(self, name: str) -> bool:
        """Return whether any candidate ID set contains `name`."""
        return bool(self.id_sets) and get_patient_key(name) in self._id_keys

    def count_known_samples(self, names: Iterable[object]) -> int:
        """Count the distinct `names` in the candidate ID set that contains the most of them."""
        if not self.id_sets:
            return 0
        return max(map(SampleIdSet(names).count_shared, self.id_sets))

    def has_known_samples(self, names: Sequence[str]) -> bool:
        """Return whether more of `names` are sample IDs than would match by chance.

        The limits are heuristic. Numbers also match counts and row numbers, so over a quarter of them must match. Of
        other names two suffice, or one if there are fewer than four.
        """
        known_names = [name for name in names if self.is_known_sample(name)]
        max_chance_matches = len(names) / 4 if has_numeric_ids(known_names) else min(1, len(names) // 4)
        return self.count_known_samples(known_names) > max_chance_matches

    def format_layout(self, **options: object) -> Message:
        """Return the reference to this file's layout `options`, for use in a t-string."""
        if not self.has_keyword_options:
            return Message(Setting("layouts", {self.view_name or "data": options}))
        first, *others = (Setting(key, value) for key, value in options.items())
        return Message(first, *(t", {setting}" for setting in others))

    @cached_property
    def _id_keys(self) -> set[str]:
        return {key for id_set in self.id_sets for key in id_set.keys}


EMPTY_CONTEXT = ReadContext()
