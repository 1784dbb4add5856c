"""Recognisers for GEO's series matrix and the Broad Institute's GCT."""

import re
from itertools import islice

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.formats.base import GENE_COLUMNS, parse_column_metadata
from polyomic.io.layout import Layout, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Row, Sheet, TableBody

#: The `!Sample_` rows that are kept in addition to the characteristics.
_GEO_SAMPLE_FIELDS = ("title", "source_name_ch1", "source_name_ch2", "platform_id")


def recognise_geo_series_matrix(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise a series matrix, whose `!Sample_` comments describe the samples."""
    comments = [row for row in sheet.head_rows if row.is_comment]
    start_row = next((row for row in comments if row.get_first_cell() == "!series_matrix_table_begin"), None)
    table_rows = [] if start_row is None else sheet.get_rows_below(start_row.line_number)
    if not table_rows:
        return None
    header = Header(sheet.source_name, table_rows[0].line_number, table_rows[0].get_stripped_cells())
    sample_rows = [row for row in comments if row.get_first_cell().startswith("!Sample_")]
    return WideLayout(
        format_name="GEO's series matrix",
        body=TableBody(header, end_pattern="!series_matrix_table_end", has_end_marker=True),
        index_column=0,
        value_columns=range(1, len(header.names)),
        value_names=header.names[1:],
        empty_table_hint="GEO stores a sequencing study's values in its supplementary files: give one of them.",
        column_metadata=_parse_geo_characteristics(sample_rows, len(header.names) - 1),
    )


def _parse_geo_characteristics(rows: list[Row], n_samples: int) -> dict[str, list[str]]:
    """Parse cells such as "age: 32" into fields. A name in both channels gets the suffix `_ch2` in the second."""
    channels: dict[str, dict[str, list[str]]] = {"ch1": {}, "ch2": {}}
    for row in rows:
        first_cell, *cells = row.get_stripped_cells()
        row_type = first_cell.removeprefix("!Sample_")
        for sample_index, cell in enumerate(cells[:n_samples]):
            name, colon, value = cell.partition(": ")
            if row_type in _GEO_SAMPLE_FIELDS:
                channels["ch1"].setdefault(row_type, [""] * n_samples)[sample_index] = cell
            elif row_type in ("characteristics_ch1", "characteristics_ch2") and colon:
                channel = channels[row_type.removeprefix("characteristics_")]
                values = channel.setdefault(name.strip(), [""] * n_samples)
                values[sample_index] = "; ".join(filter(None, [values[sample_index], value.strip()]))
    first, second = channels.values()
    return first | {f"{name}_ch2" if name in first else name: values for name, values in second.items()}


def recognise_gct(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise GCT 1.2 and 1.3. The second line of version 1.3 counts the annotation columns and rows."""
    if len(sheet.head_rows) < 3:
        return None
    version_match = re.fullmatch(r"#1[.,]([23])", sheet.head_rows[0].get_first_cell())
    if version_match is None:
        return None
    is_version_1_3 = version_match[1] == "3"
    n_annotation_columns, n_annotation_rows = 1, 0
    if is_version_1_3:
        sizes = sheet.head_rows[1].text.replace(sheet.separator, " ").replace('"', "").split()
        if len(sizes) != 4 or not all(map(str.isdecimal, sizes)):
            raise InputError(
                f"In {sheet.source_name}, the second line is {format_list([' '.join(sizes)])}. "
                "GCT 1.3 has four numbers there.",
                code="unreadable_file",
            )
        n_annotation_columns, n_annotation_rows = map(int, sizes[2:])
    header_row, *annotation_rows = islice(sheet.iter_rows(), 2, 3 + n_annotation_rows)
    header = Header(sheet.source_name, header_row.line_number, header_row.get_stripped_cells())
    value_columns = range(1 + n_annotation_columns, len(header.names))
    return WideLayout(
        format_name="GCT",
        body=TableBody(header, annotation_rows[-1].line_number if annotation_rows else None),
        index_column=header.require_column(override=context.options.feature) if context.options.feature else 0,
        qualifier_column=None if is_version_1_3 else 1,
        gene_column=header.find_column(*GENE_COLUMNS, "Description"),
        value_columns=value_columns,
        value_names=header.names[value_columns.start :],
        sample_axis=None,
        column_metadata=parse_column_metadata(annotation_rows, 0, value_columns),
    )


RECOGNISERS = (recognise_geo_series_matrix, recognise_gct)
