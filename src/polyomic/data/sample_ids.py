"""Parsing sample IDs, matching their variants across tables, and finding the column that holds them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyomic.data.column_names import is_id_header, is_unnamed_header
from polyomic.data.columns import find_column, to_text
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting

#: A normalised TCGA barcode. The groups are the patient, the sample type and the vial.
_TCGA_BARCODE_PATTERN = re.compile(r"(tcga-\w\w-\w{4})(?:-(\d\d)([a-z])?(?:-.*)?)?")
#: TCGA's sample types of primary solid tumours and primary blood-derived cancers.
PRIMARY_TUMOUR_CODES = ("01", "03", "09")
_PUNCTUATION_PATTERN = re.compile(r"[\W_]")

# Heuristics for numeric IDs. Lower fractions report more ambiguities; higher ones risk joining on the wrong column.
#: A candidate column has distinct values in more than this fraction of its rows.
_MIN_UNIQUE_FRACTION = 0.9
#: A candidate has more than this fraction of the best column's matches.
_MIN_CANDIDATE_MATCH_FRACTION = 0.25
#: A named candidate makes the choice ambiguous from this fraction of the best column's matches on.
_AMBIGUOUS_MATCH_FRACTION = 0.95
#: The same if the best column is unnamed, and so may hold row numbers.
_AMBIGUOUS_MATCH_FRACTION_OF_UNNAMED = 0.5

type _KeyFunction = Callable[[str], str | None]


class SampleIdSet:
    """A set of normalised IDs, with TCGA barcodes reduced to the patient.

    It serves to find the axis or column that holds IDs, and is too coarse to match samples.
    """

    def __init__(self, labels: Iterable[object], name: str = "") -> None:
        self.column_name = name
        self.keys = {get_patient_key(to_text(label)) for label in labels} - {""}

    def count_shared(self, other: SampleIdSet) -> int:
        """Return the size of the intersection with `other`."""
        return len(self.keys & other.keys)


def parse_sample_ids(labels: Iterable[Any], source_name: str) -> pd.Index:
    """Return `labels` as an index of text. A missing or duplicate ID raises an `InputError`."""
    ids = pd.Index(["" if pd.isna(label) else to_text(label) for label in labels], dtype=object)
    if "" in ids:
        raise InputError(
            f"Sample number {list(ids).index('') + 1} in {source_name} has no ID. Give it one, or delete it.",
            code="invalid_input",
        )
    if ids.has_duplicates:
        raise InputError(
            t"The sample ID {format_list(ids[ids.duplicated()].unique())} stands more than once in {source_name}. "
            t"Give each sample a unique ID; {Setting('group')} keeps the samples of one subject together.",
            code="ambiguous_input",
        )
    return ids.rename("sample_id")


def get_patient_key(sample_id: str) -> str:
    """Return the patient part of a TCGA barcode, and any other ID normalised."""
    key = _normalise_id(sample_id)
    barcode = _TCGA_BARCODE_PATTERN.fullmatch(key)
    return barcode[1] if barcode else key


def match_sample_ids(requested: pd.Index, available: pd.Index) -> np.ndarray:
    """Return the index in `available` of each requested ID, or -1.

    IDs without an exact match are compared by progressively coarser keys. Only one-to-one matches count.
    """
    indices = available.get_indexer(requested)
    key_functions: list[tuple[_KeyFunction, _KeyFunction]] = [
        (_normalise_id, _normalise_id),
        (_get_vial_key, _get_vial_key),
        (_get_specimen_key, _get_specimen_key),
        (_get_patient_only_key, _get_primary_tumour_key),
        (_get_primary_tumour_key, _get_patient_only_key),
        (_get_patient_only_key, _get_tumour_key),
        (_get_tumour_key, _get_patient_only_key),
    ]
    for get_requested_key, get_available_key in key_functions:
        unmatched = _group_by_key(requested, np.flatnonzero(indices < 0), get_requested_key)
        unused = _group_by_key(available, np.setdiff1d(np.arange(len(available)), indices), get_available_key)
        for key in (unmatched.keys() & unused.keys()) - {None}:
            if len(unmatched[key]) == len(unused[key]) == 1:
                indices[unmatched[key]] = unused[key]
    return indices


def find_id_column(
    samples: pd.DataFrame, name: str | None, known_ids: pd.Index, source_name: str
) -> pd.Index | pd.Series:
    """Return the column or index of `samples` called `name`, or by default the best match for `known_ids`."""
    if name is not None:
        return samples.index if name == samples.index.name else find_column(samples, name, source_name)
    columns = [samples.iloc[:, index] for index in range(samples.shape[1])]
    has_index = samples.index.name is not None or not isinstance(samples.index, pd.RangeIndex)
    all_columns = [samples.index, *columns] if has_index else [*columns, samples.index]
    known_set = SampleIdSet(known_ids)
    indices = find_candidate_id_columns(all_columns, lambda labels: known_set.count_shared(SampleIdSet(labels)))
    candidates = [all_columns[index] for index in indices]
    if len(candidates) > 1 and not has_index:
        candidates = [labels for labels in candidates if labels is not samples.index]
    if has_conflicting_ids(candidates):
        raise InputError(
            t"In {source_name}, the sample IDs may be in {format_list(labels.name or '' for labels in candidates)}, "
            t"which pair the samples differently. Give {Setting('id', 'COLUMN')}, or name the right column id.",
            code="ambiguous_input",
        )
    return candidates[0] if candidates else max(all_columns, key=_count_distinct)


def find_candidate_id_columns(
    columns: Sequence[pd.Index | pd.Series], count_known: Callable[[Iterable[object]], int]
) -> list[int]:
    """Return the indices of the `columns` that may hold the sample IDs.

    Usually that is the one column with the most known IDs, as counted by `count_known`. Numeric IDs also match row
    numbers and run orders. Then columns with an ID header take precedence, and all that match nearly as many IDs as
    the best are returned.
    """
    counts = list(map(count_known, columns))
    if not any(counts):
        return []
    best = max(range(len(columns)), key=lambda index: (counts[index], _count_distinct(columns[index])))
    if not has_numeric_ids(columns[best]):
        return [best]
    names = ["" if labels.name is None else str(labels.name) for labels in columns]
    candidates = [
        index
        for index, count in enumerate(counts)
        if count > counts[best] * _MIN_CANDIDATE_MATCH_FRACTION and _is_mostly_unique(columns[index])
    ]
    candidates = [index for index in candidates if is_id_header(names[index])] or candidates or [best]
    best = max(candidates, key=counts.__getitem__)
    fraction = _AMBIGUOUS_MATCH_FRACTION_OF_UNNAMED if is_unnamed_header(names[best]) else _AMBIGUOUS_MATCH_FRACTION
    return [
        index
        for index in candidates
        if counts[index] >= counts[best] * (1 if is_unnamed_header(names[index]) else fraction)
    ]


def has_conflicting_ids(columns: Sequence[Iterable[object]]) -> bool:
    """Return whether any two of `columns` assign different IDs to a row."""
    return len({tuple(get_patient_key(to_text(label)) for label in labels) for labels in columns}) > 1


def has_numeric_ids(labels: Iterable[object]) -> bool:
    """Return whether all non-missing `labels` are integers after normalisation."""
    return all(key.isdecimal() for key in SampleIdSet(labels).keys - {"nan", "na"})


def _count_distinct(labels: pd.Index | pd.Series) -> int:
    return labels.astype(str).nunique()


def _is_mostly_unique(labels: pd.Index | pd.Series) -> bool:
    return labels.nunique() > _MIN_UNIQUE_FRACTION * len(labels)


def _group_by_key(ids: pd.Index, indices: np.ndarray, get_key: _KeyFunction) -> dict[str | None, list[int]]:
    indices_by_key = defaultdict(list)
    for index, sample_id in zip(indices.tolist(), ids[indices], strict=True):
        indices_by_key[get_key(sample_id)].append(index)
    return indices_by_key


def _normalise_id(sample_id: str) -> str:
    """Fold case and punctuation, and remove the X that R puts before a digit and the leading zeros of a number."""
    key = _PUNCTUATION_PATTERN.sub("-", unicodedata.normalize("NFC", sample_id).strip().casefold())
    if key[:1] == "x" and key[1:2].isdecimal():
        key = key[1:]
    return (key.lstrip("0") or "0") if key.isdecimal() else key


class _Barcode(NamedTuple):
    """The fields of a TCGA barcode. Absent fields are empty."""

    patient: str = ""
    sample_type: str = ""
    vial: str = ""


_EMPTY_BARCODE = _Barcode()


def parse_tcga_barcode(sample_id: str) -> _Barcode:
    """Return the fields of `sample_id` in lower case. All are empty unless it is a TCGA barcode."""
    match = _TCGA_BARCODE_PATTERN.fullmatch(_normalise_id(sample_id))
    return _Barcode(*match.groups("")) if match else _EMPTY_BARCODE


def _get_vial_key(sample_id: str) -> str | None:
    barcode = parse_tcga_barcode(sample_id)
    return "".join(barcode) if barcode.vial else None


def _get_specimen_key(sample_id: str) -> str | None:
    barcode = parse_tcga_barcode(sample_id)
    return barcode.patient + barcode.sample_type if barcode.sample_type else None


def _get_patient_only_key(sample_id: str) -> str | None:
    barcode = parse_tcga_barcode(sample_id)
    return barcode.patient if barcode.patient and not barcode.sample_type else None


def _get_primary_tumour_key(sample_id: str) -> str | None:
    barcode = parse_tcga_barcode(sample_id)
    return barcode.patient if barcode.sample_type in PRIMARY_TUMOUR_CODES else None


def _get_tumour_key(sample_id: str) -> str | None:
    """Return the patient of a tumour sample. Sample types from 10 on are normal tissue or controls."""
    barcode = parse_tcga_barcode(sample_id)
    return barcode.patient if barcode.sample_type.startswith("0") else None
