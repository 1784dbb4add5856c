"""Recognisers for metabolomics software and service providers, and for the Metabolomics Workbench's mwTab."""

import re
from itertools import takewhile

from polyomic.exceptions import InputError
from polyomic.io.formats.base import (
    build_measure_layout,
    count_leading_empty_cells,
    parse_column_metadata,
    require_columns,
)
from polyomic.io.layout import Layout, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sample_names import normalise_sample_names
from polyomic.io.sheets.sheet import Header, Row, Sheet, TableBody, normalise_name

#: Prefixes of the normalised names of the sheets whose values are neither scaled nor imputed.
PREFERRED_SHEETS = ("peakareadata", "origscale", "origdata", "results")
_METABOLON_SAMPLE_COLUMNS = ("SAMPLE NAME", "PARENT SAMPLE NAME", "CLIENT IDENTIFIER", "SAMPLE ID")
_BIOCRATES_SAMPLE_COLUMNS = ("Sample Bar Code", "Sample Identification")
_BIOCRATES_CONTROL_PATTERN = ".*(qc|blank|zero|standard|calibrat|pool).*"
_CONCENTRATION_UNIT_PATTERN = r"\b[munpµμ](M\b|(mol|g) ?/)"
#: The normalised labels of the annotation rows below the header.
_NIGHTINGALE_METADATA_PATTERN = "success|subgroup|sampleid"
#: The normalised names of the columns of sample quality tags. The last alternative is an unnamed column.
_NIGHTINGALE_TAG_PATTERN = (
    "(edta|citrate)plasma|(low|medium|high)(ethanol|glucose|lactate|pyruvate|protein|glutamine.*)|isopropylalcohol"
    "|.*methyl2pyrrolidone|polysaccharides|aminocaproicacid|gluconolactone|un(expected|identified).*|belowlimit.*|"
)
#: The number of rows that are searched for Nightingale's annotation, and for mwTab's first line.
_MAX_SEARCHED_ROWS = 8


@require_columns("row ID|id", "row m/z|mz")
def recognise_mzmine(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise a feature table from MZmine 2 or 3."""
    return build_measure_layout(
        "MZmine",
        header,
        context,
        "(.+) Peak area",
        "datafile:(.+):area",
        "(.+) Peak height",
        "datafile:(.+):height",
        index_column=header.require_column("row ID", "id", override=context.options.feature),
        strip_run_paths=False,
        raw_measure_pattern="area|height",
        assay_type="intensity",
    )


@require_columns("Alignment ID", "MS/MS spectrum|EI spectrum")
def recognise_msdial(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise MS-DIAL's alignment table, in which each class's mean and standard deviation follow the samples."""
    name_column = header.require_column("MS/MS spectrum", "EI spectrum")
    metadata_rows = [row for row in sheet.head_rows if row.line_number < header.line_number]
    numeric_columns = range(name_column + 1, len(header.names))
    fields = parse_column_metadata(metadata_rows, name_column, numeric_columns).values()
    value_columns = [
        column
        for index, column in enumerate(numeric_columns)
        if not any(cells[index] in ("Average", "Stdev") for cells in fields)
    ]
    metadata = parse_column_metadata(metadata_rows, name_column, value_columns)
    return WideLayout(
        format_name="MS-DIAL",
        body=TableBody(header),
        index_column=header.require_column("Alignment ID", override=context.options.feature),
        qualifier_column=header.find_column("Alignment ID"),
        value_columns=value_columns,
        value_names=normalise_sample_names([header.names[column] for column in value_columns], context),
        column_metadata=metadata,
        control_column_mask=[file_type in ("Blank", "QC", "Standard") for file_type in metadata.get("File type", ())],
        assay_type="intensity",
    )


@require_columns("|".join(_METABOLON_SAMPLE_COLUMNS))
def recognise_metabolon(sheet: Sheet, id_row: Header, context: ReadContext) -> Layout | None:
    """Recognise Metabolon's older layout, with sample fields above the values and compound fields to their left."""
    name_column = id_row.require_column(*_METABOLON_SAMPLE_COLUMNS)
    # The samples' rows are indented to `name_column`, so the first row that starts further left is the header.
    table_rows = [
        row for row in sheet.get_rows_below(id_row.line_number) if count_leading_empty_cells(row) < name_column
    ]
    if name_column < 2 or any(id_row.names[1:name_column]) or not table_rows:
        return None
    header = sheet.parse_header(table_rows[0])
    if header.find_column("BIOCHEMICAL", "COMP ID", "metabolite_id") is None:
        return None
    value_columns = range(name_column + 1, len(header.names))
    metadata_rows = [row for row in sheet.head_rows if row.line_number <= header.line_number]
    metadata = parse_column_metadata(metadata_rows, name_column, value_columns)
    index_column = header.require_column(
        "BIOCHEMICAL", "BIOCHEMICAL NAME", "metabolite_id", "COMP ID", override=context.options.feature
    )
    fields = Header(sheet.source_name, id_row.line_number, list(metadata))
    id_field = fields.names[fields.require_column(*_METABOLON_SAMPLE_COLUMNS, override=context.options.sample)]
    return WideLayout(
        format_name="Metabolon",
        body=TableBody(header),
        index_column=index_column,
        qualifier_column=header.find_column("COMP ID"),
        has_feature_ids=header.find_column("COMP ID") is not None,
        needs_size_factors=_infer_metabolon_normalisation(sheet),
        value_columns=value_columns,
        value_names=metadata[id_field],
        column_metadata=metadata,
        assay_type="intensity",
    )


@require_columns("PARENT_SAMPLE_NAME")
def recognise_metabolon_data_tables(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise a sheet of values in Metabolon's data tables, but not the sheet of sample metadata."""
    if normalise_name(header.names[0]) != "parentsamplename" or header.match_columns("client.*"):
        return None
    return WideLayout(
        format_name="Metabolon",
        body=TableBody(header),
        index_column=0,
        value_columns=range(1, len(header.names)),
        value_names=header.names[1:],
        sample_axis="rows",
        sample_sheet_name="Sample Meta Data",
        assay_type="none" if "log" in normalise_name(sheet.name) else "intensity",
        needs_size_factors=_infer_metabolon_normalisation(sheet),
    )


def _infer_metabolon_normalisation(sheet: Sheet) -> bool | None:
    """Return `needs_size_factors` by the sheet's name. Scaling by batch leaves a sample's total as it may be."""
    return True if normalise_name(sheet.name).startswith(PREFERRED_SHEETS) else None


@require_columns("Plate Bar Code", "Sample Type", "|".join(_BIOCRATES_SAMPLE_COLUMNS))
def recognise_biocrates(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise concentrations from WebIDQ or MetIDQ, with rows of classes and limits between header and samples."""
    type_column = header.require_column("Sample Type")
    rows = (row for row in sheet.iter_rows() if row.line_number > header.line_number)
    annotation_rows = list(takewhile(lambda row: count_leading_empty_cells(row) > type_column, rows))
    # The labels of those rows stand in the last column of the samples' fields.
    label_columns = map(count_leading_empty_cells, annotation_rows)
    last_field_column = min(label_columns, default=header.find_column("Measurement Time"))
    if last_field_column is None:
        return None
    value_columns = [
        column
        for column in range(last_field_column + 1, len(header.names))
        if not header.names[column].endswith("Status")
    ]
    sample_rows = [row.get_stripped_cells() for row in sheet.get_rows_below(header.line_number)]
    id_columns = [column for name in _BIOCRATES_SAMPLE_COLUMNS if (column := header.find_column(name)) is not None]
    index_column = max(
        id_columns,
        key=lambda column: context.count_known_samples(cells[column] for cells in sample_rows if cells[column:]),
    )
    return WideLayout(
        format_name="Biocrates",
        body=TableBody(header, annotation_rows[-1].line_number if annotation_rows else None),
        index_column=header.require_column(override=context.options.sample) if context.options.sample else index_column,
        value_columns=value_columns,
        value_names=[header.names[column] for column in value_columns],
        sample_axis="rows",
        metadata_columns=range(last_field_column + 1),
        control_patterns={type_column: _BIOCRATES_CONTROL_PATTERN},
        missing_tokens=("∞", ">uloq", "> uloq"),
        assay_type="intensity",
        needs_size_factors=False,
    )


@require_columns("Sample id|Excel column name")
def recognise_nightingale(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise Nightingale's NMR results by their annotation rows, or by a biomarker and a column of quality tags."""
    index_column = header.require_column("Sample id", "Excel column name")
    metadata_rows = [
        row
        for row in sheet.get_rows_below(header.line_number)[:_MAX_SEARCHED_ROWS]
        if row.count_cells() > index_column
        and re.fullmatch(_NIGHTINGALE_METADATA_PATTERN, normalise_name(row.split_cells(index_column + 1)[index_column]))
    ]
    if not metadata_rows and header.find_column("XXL-VLDL-P") is None:
        return None
    tag_columns = header.match_columns(_NIGHTINGALE_TAG_PATTERN)
    if not metadata_rows and not any(header.names[column] for column in tag_columns):
        return None
    value_columns = [column for column in range(index_column + 1, len(header.names)) if column not in tag_columns]
    return WideLayout(
        format_name="Nightingale",
        body=TableBody(header, metadata_rows[-1].line_number if metadata_rows else None),
        index_column=index_column,
        value_columns=value_columns,
        value_names=[header.names[column] for column in value_columns],
        sample_axis="rows",
        missing_tokens=("tag", "ndef"),
        # The units differ by orders of magnitude, so no single transform suits all features.
        assay_type="none",
        needs_size_factors=False,
    )


def recognise_mwtab(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise an mwTab file, whose values lie between the lines `*_DATA_START` and `*_DATA_END`."""
    leading_rows = sheet.head_rows[:_MAX_SEARCHED_ROWS]
    if not any(row.get_first_cell().startswith("#METABOLOMICS WORKBENCH") for row in leading_rows):
        return None
    rows = sheet.iter_rows()
    preamble = list(takewhile(lambda row: not re.fullmatch(r"(?!EXTENDED)\w+_DATA_START", row.get_first_cell()), rows))
    header_row = next(rows, None)
    if header_row is None:
        raise InputError(
            f"{sheet.source_name} has no block of measurements. Give the study's results file as the view.",
            code="insufficient_data",
        )
    header = Header(sheet.source_name, header_row.line_number, header_row.get_stripped_cells())
    sample_ids = header.names[1:]
    next_row = next(rows, header_row)
    last_header_line = next_row.line_number if next_row.get_first_cell() == "Factors" else None
    fields_by_sample = dict(
        _parse_mwtab_factors(row)
        for row in preamble
        if row.get_first_cell() == "SUBJECT_SAMPLE_FACTORS" and row.count_cells() > 3
    )
    field_names = dict.fromkeys(name for fields in fields_by_sample.values() for name in fields)
    units = " ".join(row.text for row in preamble if row.get_first_cell().endswith("_DATA:UNITS"))
    return WideLayout(
        format_name="mwTab",
        body=TableBody(header, last_header_line, end_pattern=r"\w+_DATA_END", has_end_marker=True, is_ragged=True),
        index_column=0,
        value_columns=range(1, len(header.names)),
        value_names=sample_ids,
        column_metadata={
            name: [fields_by_sample.get(sample_id, {}).get(name, "") for sample_id in sample_ids]
            for name in field_names
        },
        assay_type="intensity" if re.search("area|height|intensit", units, re.IGNORECASE) else None,
        needs_size_factors=False if re.search(_CONCENTRATION_UNIT_PATTERN, units) else None,
    )


def _parse_mwtab_factors(row: Row) -> tuple[str, dict[str, str]]:
    """Return a sample's ID and its fields, written as `Diet:High fat | Sex:Male` and then `Weight=23; Cage=4`."""
    _, subject, sample_id, factors, *additional_cells = row.get_stripped_cells()
    entries = [factor.partition(":") for factor in factors.split("|")]
    entries += [field.partition("=") for field in ";".join(additional_cells).split(";")]
    fields = {name.strip(): value.strip() for name, separator, value in entries if separator}
    if subject not in ("", "-"):
        fields = {"subject": subject} | fields
    return sample_id, fields


RECOGNISERS = (
    recognise_mzmine,
    recognise_msdial,
    recognise_metabolon,
    recognise_metabolon_data_tables,
    recognise_biocrates,
    recognise_nightingale,
    recognise_mwtab,
)
