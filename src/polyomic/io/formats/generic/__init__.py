"""Inferring the layout of a wide table in no known format."""

from dataclasses import replace

from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.io.formats.base import GENE_COLUMNS, build_measure_layout, infer_sample_name
from polyomic.io.formats.generic.annotation import (
    check_measurement_matrix,
    find_annotation_columns,
    has_class_column,
    is_own_sample_table,
)
from polyomic.io.formats.generic.header import TablePreview, build_table_preview, is_headerless, realign_header
from polyomic.io.formats.generic.index_column import find_index_column, has_samples_in_header
from polyomic.io.layout import WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sample_names import normalise_sample_names
from polyomic.io.sheets.sheet import Header, Row, Sheet, TableBody, normalise_name
from polyomic.messages import Setting


def infer_wide_layout(sheet: Sheet, header: Header, context: ReadContext) -> WideLayout:
    """Classify a table's columns as its index, annotation and values.

    Unless an option specifies the sample axis, the reader detects it later from the complete row labels.
    """
    preview = build_table_preview(sheet, header, context)
    if context.options.header is None and is_headerless(preview, context):
        return _build_headerless_layout(sheet, preview, context)
    preview = replace(preview, header=realign_header(sheet, preview.header, context))
    names = preview.header.names
    sample_axis = context.options.sample_axis
    samples_are_columns = has_samples_in_header(preview, context) if sample_axis is None else sample_axis == "columns"
    index_column = find_index_column(preview, context, may_hold_samples=not samples_are_columns)
    samples_are_rows = sample_axis == "rows" or (
        not samples_are_columns
        and (is_own_sample_table(preview, context) or context.has_known_samples(preview.cells.get(index_column, ())))
    )

    has_classes = not samples_are_columns and has_class_column(preview, index_column)
    annotation_columns = find_annotation_columns(preview, context, has_samples_in_rows=samples_are_rows or has_classes)
    annotation_columns.discard(index_column)
    if has_classes:
        annotation_columns.add(index_column + 1)
    value_columns = [
        column for column in range(len(names)) if column != index_column and column not in annotation_columns
    ]
    if not value_columns:
        raise InputError(
            t"{sheet.source_name} has no column of numbers, only {format_list(names)}. If it describes the samples, "
            t"give it as {Setting('samples')}. If its columns are split wrongly, set "
            t"{context.format_layout(separator='NAME')} to tab, comma, semicolon or space.",
            code="invalid_input",
        )
    if not (samples_are_columns or samples_are_rows or context.role_columns or context.expected_features is not None):
        check_measurement_matrix(preview, index_column, value_columns, context)

    body = TableBody(preview.header, preview.last_header_line)
    if context.options.value is not None:
        measure_layout = build_measure_layout("", preview.header, context, index_column=index_column)
        if measure_layout is not None:
            return replace(measure_layout, body=body)
    value_names = [names[column] for column in value_columns]
    gene_keys = set(map(normalise_name, GENE_COLUMNS))
    gene_columns = [column for column in annotation_columns if normalise_name(names[column]) in gene_keys]
    notes = []
    if preview.annotation_rows:
        notes.append(f"skipped {format_count(len(preview.annotation_rows), 'row')} of annotation by the header")
    return WideLayout(
        format_name="",
        body=body,
        index_column=index_column,
        value_columns=value_columns,
        value_names=value_names if samples_are_rows else normalise_sample_names(value_names, context),
        sample_axis=sample_axis or ("columns" if samples_are_columns and not context.id_sets else None),
        default_sample_axis="rows" if has_classes or samples_are_rows else "columns",
        qualifier_column=min((column for column in annotation_columns if column > index_column), default=None),
        gene_column=min(gene_columns, default=None),
        column_metadata=_parse_annotation_rows(preview.annotation_rows, value_columns),
        metadata_columns=[]
        if samples_are_columns
        else [column for column in sorted(annotation_columns) if names[column]],
        notes=notes,
    )


def _build_headerless_layout(sheet: Sheet, preview: TablePreview, context: ReadContext) -> WideLayout:
    """Treat a headerless table with one numeric column, as HTSeq writes it, as one sample. Reject any other."""
    first_row = preview.header
    value_columns = [column for column in preview.numeric_columns if column != 0 and first_row.names[column]]
    if len(value_columns) > 1:
        raise InputError(
            t"In {sheet.source_name}, line {first_row.line_number} ({format_list(first_row.names, 3)}) is numeric like "
            t"the rows below, so the table seems to have no header. "
            t"Add one, or set {context.format_layout(header=first_row.line_number)}.",
            code="ambiguous_input",
        )
    names = [f"column {column + 1}" for column in preview.cells]
    return WideLayout(
        format_name="a list without a header",
        body=TableBody(Header(sheet.source_name, first_row.line_number - 1, names)),
        index_column=0,
        gene_column=1 if value_columns == [2] else None,
        value_columns=value_columns,
        value_names=[infer_sample_name(sheet.path)],
        is_single_sample=True,
    )


def _parse_annotation_rows(rows: list[Row], value_columns: list[int]) -> dict[str, list[str]]:
    """Return each row's cells in `value_columns`, named by the nearest non-empty cell to their left."""
    metadata = {}
    for row in rows:
        cells = row.get_stripped_cells()
        if len(cells) > value_columns[-1]:
            name = next(filter(None, reversed(cells[: value_columns[0]])), "")
            metadata[name] = [cells[column] for column in value_columns]
    return metadata
