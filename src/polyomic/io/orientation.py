"""Detecting which axis of a wide table holds the samples."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from polyomic.data.column_names import is_feature_header, is_id_header, is_sample_header
from polyomic.data.sample_ids import SampleIdSet
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import normalise_name

_AXES = ("rows", "columns")
_AXIS_PAIRS = (("rows", "columns"), ("columns", "rows"))
#: A longer axis is subsampled, to bound the time that matching takes.
_MAX_INSPECTED_LABELS = 10_000

# These thresholds are heuristic. Stricter values reject more files as ambiguous; looser ones risk a transposed view.
#: An axis with a smaller fraction of known IDs is taken to match by chance, as numbered genes do.
_MAX_CHANCE_MATCH_FRACTION = 0.1
#: The factor by which the evidence for one axis must exceed the evidence for the other.
_MIN_EVIDENCE_RATIO = 2
#: A table with more value columns is taken to be wide, unless its first column is named for samples.
_MAX_LONG_VALUE_COLUMNS = 12
#: The mean number of rows per label that indicates a long table: alone, and beside a second repetitive column.
_MIN_LABEL_REPEATS = 4
_MIN_PAIRED_LABEL_REPEATS = 2
#: Labels have a property if this fraction of them do. The rest may be controls or pools.
_MIN_LABEL_FRACTION = 0.7
#: Fewer names may all differ in form and still be samples, such as tissues.
_MIN_DIVERSE_NAMES = 10
#: The accessions of genes, transcripts, probes, proteins and metabolites, and numbered features.
_FEATURE_ID_PATTERN = re.compile(
    r"(ENS[A-Z]+|[NX][MRP]_|cg|ILMN_|MIMAT|HMDB|rs|chr|(?i:z?otu|asv|gene|feature|peak|probe)_?)\d.*|.*_at"
    r"|(hsa-|mmu-)?(?i:mir|let)-.*|[OPQ]\d[A-Z\d]{3}\d(\W.*)?"
)


class _AxisMatch(NamedTuple):
    """The overlap of one axis's labels with the sample table's IDs."""

    n_known: int
    known_fraction: float
    is_exact: bool
    has_numeric_ids: bool


def detect_sample_axis(
    source_name: str, row_labels: pd.Index, column_labels: pd.Index, index_name: str, context: ReadContext
) -> str | None:
    """Return "rows" or "columns", or None if there is no evidence. Raise an `InputError` if both axes fit.

    The evidence is, in this order, the sample table's IDs, a model's features, the names of the role columns, and
    `index_name`, the header cell above the row labels.
    """
    matches = {"rows": _match_axis(row_labels, context), "columns": _match_axis(column_labels, context)}
    candidates = [axis for axis in _AXES if matches[axis].n_known]
    if len(candidates) == 1:
        return candidates[0]
    if context.expected_features is not None:
        # The features lie on the axis opposite the samples.
        feature_counts = {
            "rows": column_labels.isin(context.expected_features).sum(),
            "columns": row_labels.isin(context.expected_features).sum(),
        }
        if max(feature_counts.values()) > _MIN_EVIDENCE_RATIO * min(feature_counts.values()):
            return max(_AXES, key=feature_counts.__getitem__)
        candidates = candidates or [axis for axis in _AXES if feature_counts[axis]]
    if not candidates:
        default_axis = "rows" if _has_sample_index(row_labels, column_labels, index_name) else None
        return _infer_axis_from_roles(row_labels, column_labels, context) or default_axis
    axis = _choose_axis(matches, index_name)
    if axis is None:
        raise InputError(
            t"In {source_name}, both the header ({format_list(column_labels, 3)}) and the first column "
            t"({format_list(row_labels, 3)}) look like the sample IDs. "
            t"Set {context.format_layout(samples='columns')} for the header, "
            t"or {context.format_layout(samples='rows')} for the column.",
            code="ambiguous_input",
        )
    return axis


def check_not_long_table(
    source_name: str,
    row_labels: pd.Index,
    column_labels: pd.Index,
    index_name: str,
    qualifiers: Sequence[str] | None,
    context: ReadContext,
) -> None:
    """Raise an `InputError` if `row_labels` repeat as a long table's do. `qualifiers` is the next text column."""
    if len(column_labels) > _MAX_LONG_VALUE_COLUMNS and not _is_sample_index_name(index_name):
        return
    if context.count_known_samples(column_labels) > len(column_labels) / 2:
        return
    mean_repeats = len(row_labels) / len(set(row_labels.tolist()))
    is_paired = (
        mean_repeats >= _MIN_PAIRED_LABEL_REPEATS
        and qualifiers is not None
        and 1 < len(set(qualifiers)) <= len(row_labels) / 2
    )
    if is_paired or mean_repeats >= _MIN_LABEL_REPEATS:
        raise make_long_table_error(source_name, f"the row names ({format_list(row_labels.unique(), 3)})", context)


def make_long_table_error(source_name: str, repeated_names: str, context: ReadContext) -> InputError:
    """Return the error for a long table that was about to be read as a matrix."""
    return InputError(
        t"In {source_name}, {repeated_names} recur, so it is no matrix. If it has a row for each sample and feature, "
        t"set {context.format_layout(sample='COLUMN', feature='COLUMN', value='COLUMN')}. "
        t"To average repeated features, set {context.format_layout(samples='columns')}.",
        code="ambiguous_input",
    )


def _match_axis(labels: pd.Index, context: ReadContext) -> _AxisMatch:
    """Compare `labels` with the candidate ID set that contains the most of them."""
    if not context.id_sets:
        return _AxisMatch(n_known=0, known_fraction=0, is_exact=False, has_numeric_ids=False)
    label_set = SampleIdSet(labels[:: len(labels) // _MAX_INSPECTED_LABELS + 1])
    id_set = max(context.id_sets, key=label_set.count_shared)
    common_keys = label_set.keys & id_set.keys
    return _AxisMatch(
        n_known=len(common_keys),
        known_fraction=len(common_keys) / max(1, len(label_set.keys)),
        is_exact=label_set.keys == id_set.keys,
        has_numeric_ids=all(map(str.isdecimal, common_keys)),
    )


def _choose_axis(matches: Mapping[str, _AxisMatch], index_name: str) -> str | None:
    """Choose between two plausible axes, or return None. Between numbered axes, `index_name` breaks a tie."""
    for axis, other_axis in _AXIS_PAIRS:
        if _is_better_match(matches[axis], matches[other_axis]):
            return axis
    if not all(match.has_numeric_ids and match.n_known for match in matches.values()):
        return None
    if is_feature_header(index_name):
        return "columns"
    if _is_sample_index_name(index_name):
        return "rows"
    for axis, other_axis in _AXIS_PAIRS:
        if matches[axis].is_exact and matches[other_axis].known_fraction < 1:
            return axis
    return None


def _is_better_match(match: _AxisMatch, other: _AxisMatch) -> bool:
    """Return whether `match` is clearly better. Numeric IDs match by chance, so they are weaker evidence."""
    if match.has_numeric_ids:
        is_other_chance = other.has_numeric_ids and other.known_fraction < _MAX_CHANCE_MATCH_FRACTION
        return is_other_chance and match.known_fraction > 0.5
    if other.has_numeric_ids:
        return match.known_fraction > _MAX_CHANCE_MATCH_FRACTION or match.n_known > 1
    return match.n_known * match.known_fraction > _MIN_EVIDENCE_RATIO * other.n_known * other.known_fraction


def _infer_axis_from_roles(row_labels: pd.Index, column_labels: pd.Index, context: ReadContext) -> str | None:
    """Return the axis opposite the one that names a role column, if exactly one does."""
    role_keys = set(map(normalise_name, context.role_columns))
    if not role_keys:
        return None
    has_role_row = not role_keys.isdisjoint(map(normalise_name, row_labels))
    has_role_column = not role_keys.isdisjoint(map(normalise_name, column_labels))
    if has_role_row == has_role_column:
        return None
    return "rows" if has_role_column else "columns"


def _has_sample_index(row_labels: pd.Index, column_labels: pd.Index, index_name: str) -> bool:
    """Return whether `index_name` heads sample IDs. It may instead label the header, or be the "ID" of features."""
    if not is_id_header(index_name) or len(column_labels) < 2:
        return False
    rows, columns = (sorted(labels.tolist())[:: len(labels) // 1000 + 1] for labels in (row_labels, column_labels))
    if _are_feature_ids(rows) != _are_feature_ids(columns):
        return _are_feature_ids(columns)
    if _is_sample_index_name(index_name):
        return _are_serial_codes(rows) or not _are_serial_codes(columns)
    has_diverse_names = len(set(map(_mask_digits, columns))) > max(_MIN_DIVERSE_NAMES, len(columns) / 2)
    has_named_columns = has_diverse_names and not _are_serial_codes(columns)
    return _are_serial_codes(rows) and (has_named_columns or is_sample_header(index_name))


def _are_feature_ids(labels: list[str]) -> bool:
    return sum(1 for label in labels if _FEATURE_ID_PATTERN.fullmatch(label)) > _MIN_LABEL_FRACTION * len(labels)


def _are_serial_codes(labels: list[str]) -> bool:
    """Return whether most `labels` have digits, and either one length or the same text around their numbers."""
    codes = [label for label in labels if label != _mask_digits(label)]
    modal_counts = (max(Counter(map(get_form, codes)).values(), default=0) for get_form in (len, _mask_digits))
    return max(modal_counts) > _MIN_LABEL_FRACTION * len(labels)


def _mask_digits(label: str) -> str:
    return re.sub(r"\d+", "#", label)


def _is_sample_index_name(index_name: str) -> bool:
    # UCSC Xena writes "sample" above the feature names.
    return is_sample_header(index_name) and index_name != "sample"
