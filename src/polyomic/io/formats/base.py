"""Building blocks for recognisers. A recogniser returns a sheet's layout, or None if the sheet has another format."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import TypedDict, Unpack

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.layout import Layout, RowFlag, RowPatterns, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sample_names import normalise_sample_names
from polyomic.io.sheets.sheet import Header, Row, Sheet, TableBody

type Recogniser = Callable[[Sheet, ReadContext], Layout | None]
type _LayoutBuilder = Callable[[Sheet, Header, ReadContext], Layout | None]

#: Names of a column of gene symbols, in order of preference.
GENE_COLUMNS = ("gene_name", "gene_names", "gene_symbol", "Hugo_Symbol", "hgnc_symbol", "symbol", "genes", "gene")
#: Salmon, kallisto and STAR give every sample's file the same name.
_GENERIC_FILE_STEMS = ("quant", "abundance", "ReadsPerGene")


class LayoutFields(TypedDict, total=False):
    """The fields of `Layout` that the builders below pass on."""

    assay_type: str | None
    gene_column: int | None
    qualifier_column: int | None
    has_feature_ids: bool
    flags: Sequence[RowFlag]
    drop_patterns: RowPatterns
    omits_zeros: bool


def require_columns(*names: str) -> Callable[[_LayoutBuilder], Recogniser]:
    """Make a recogniser that calls the decorated function if a header has all of `names`. `a|b` accepts either."""

    def decorate(build_layout: _LayoutBuilder) -> Recogniser:
        @wraps(build_layout)
        def recognise(sheet: Sheet, context: ReadContext) -> Layout | None:
            header = sheet.search_header(*names)
            return None if header is None else build_layout(sheet, header, context)

        return recognise

    return decorate


def build_single_sample_layout(
    program: str,
    sheet: Sheet,
    header: Header,
    context: ReadContext,
    feature: str,
    value: str,
    *,
    is_ragged: bool = False,
    **fields: Unpack[LayoutFields],
) -> WideLayout:
    """Build the layout of a file with a row for each feature, and a column for each measure of one sample.

    `feature` and `value` name the default columns, where `a|b` prefers `a`. The `assay_type` in `fields` applies only
    to the default measure.
    """
    value_names = value.split("|")
    value_column = header.require_column(*value_names, override=context.options.value)
    if value_column != header.find_column(*value_names):
        fields["assay_type"] = None
    return WideLayout(
        format_name=f"{program}'s {header.names[value_column]!r}",
        body=TableBody(header, is_ragged=is_ragged),
        index_column=header.require_column(*feature.split("|"), override=context.options.feature),
        value_columns=[value_column],
        value_names=[infer_sample_name(sheet.path)],
        is_single_sample=True,
        needs_size_factors=_infer_from_assay_type(fields),
        **fields,
    )


def build_measure_layout(
    program: str,
    header: Header,
    context: ReadContext,
    *patterns: str,
    index_column: int,
    strip_run_paths: bool = True,
    raw_measure_pattern: str | None = None,
    plex_pattern: str | None = None,
    **fields: Unpack[LayoutFields],
) -> WideLayout | None:
    """Build the layout of a table whose column names combine a sample and a measure, as in "LFQ intensity S1".

    `patterns` are regular expressions in order of preference. The first group captures the sample name, and a space
    also matches ".", "_" and ":". The `value` option replaces the patterns, and the `assay_type` then does not apply.
    In a column's name, `raw_measure_pattern` finds a measure that is not normalised, and the group of `plex_pattern`
    captures the TMT plex.
    """
    requested_measure = context.options.value
    if requested_measure is not None:
        escaped_measure = re.escape(requested_measure).replace(r"\ ", " ")
        patterns = (f"{escaped_measure} (.+)", f"(?:datafile:)?(.+?) {escaped_measure}")
        fields["assay_type"] = None
    for pattern in patterns:
        regex = re.compile(pattern.replace(" ", "[ ._:]"), re.IGNORECASE)
        matches = {column: match for column, name in enumerate(header.names) if (match := regex.fullmatch(name))}
        if not matches:
            continue
        example = next(iter(matches.values()))
        measure = example.string[: example.start(1)] + "…" + example.string[example.end(1) :]
        sample_names = [match[1] for match in matches.values()]
        plexes = [re.search(plex_pattern, match.string, re.IGNORECASE) for match in matches.values() if plex_pattern]
        return WideLayout(
            format_name=f"{program}'s {measure!r}" if program else repr(measure),
            body=TableBody(header),
            index_column=index_column,
            value_columns=list(matches),
            value_names=normalise_sample_names(sample_names, context, strip_run_paths=strip_run_paths),
            column_metadata={"plex": [plex[1] if plex else "" for plex in plexes]} if any(plexes) else {},
            needs_size_factors=infer_needs_size_factors(measure, raw_measure_pattern),
            **fields,
        )
    if requested_measure is not None:
        raise InputError(
            f"In {header.source_name}, no column is named for a sample and {requested_measure!r}. "
            f"The last columns are {format_list(header.names[-3:])}.",
            code="unknown_name",
            setting="layouts",
        )
    return None


def build_sample_columns_layout(
    format_name: str,
    header: Header,
    context: ReadContext,
    *,
    index_column: int,
    first_sample_column: int,
    **fields: Unpack[LayoutFields],
) -> WideLayout | None:
    """Build the layout of a table with annotation columns and then a column for each sample, or None if it has none."""
    if first_sample_column >= len(header.names):
        return None
    return WideLayout(
        format_name=format_name,
        body=TableBody(header),
        index_column=index_column,
        value_columns=range(first_sample_column, len(header.names)),
        value_names=normalise_sample_names(header.names[first_sample_column:], context),
        needs_size_factors=_infer_from_assay_type(fields),
        **fields,
    )


def infer_needs_size_factors(measure: str, raw_measure_pattern: str | None) -> bool | None:
    """Return False if the name of `measure` says that it is normalised, True if it is raw, and otherwise None."""
    if re.search("lfq|normali[sz]ed", measure, re.IGNORECASE):
        return False
    return True if raw_measure_pattern and re.search(raw_measure_pattern, measure, re.IGNORECASE) else None


def _infer_from_assay_type(fields: LayoutFields) -> bool | None:
    """Return the `needs_size_factors` of a sequencing program's table, whose counts are always raw."""
    return True if fields.get("assay_type") == "counts" else None


def infer_sample_name(path: Path) -> str:
    """Return the file's name without extensions, or its directory's name if the file's name is generic."""
    stem = path.name.partition(".")[0]
    return path.resolve().parent.name if stem in _GENERIC_FILE_STEMS else stem.removesuffix("ReadsPerGene").rstrip("_")


def parse_column_metadata(rows: Iterable[Row], name_column: int, columns: Sequence[int]) -> dict[str, list[str]]:
    """Parse annotation rows that have a field's name in `name_column`, and its values in `columns`."""
    metadata = {}
    for row in rows:
        cells = dict(enumerate(row.get_stripped_cells()))
        if cells.get(name_column):
            metadata[cells[name_column]] = [cells.get(column, "") for column in columns]
    return metadata


def count_leading_empty_cells(row: Row) -> int:
    cells = row.get_stripped_cells()
    return next((column for column, cell in enumerate(cells) if cell), len(cells))
