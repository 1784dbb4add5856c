"""Recognisers for affinity proteomics: Olink and SomaScan."""

import re
from dataclasses import replace
from itertools import dropwhile, islice, takewhile

from polyomic.data.feature_names import disambiguate_names
from polyomic.exceptions import InputError
from polyomic.io.formats.base import count_leading_empty_cells, parse_column_metadata, require_columns
from polyomic.io.layout import Layout, LongLayout, RowFlag, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Row, Sheet, TableBody, normalise_name

_OLINK_CONTROL_ASSAY_PATTERN = r"(inc|det|ext|amp)[ _]ctrl.*|(incubation|detection|extension|amplification) control.*"
#: The labels of the rows that describe the assays in a wide file, above or below the samples.
_OLINK_METADATA_PATTERN = (
    r"(panel|assay( warning)?|uniprot( ?id)?|olink ?id|unit|(max|plate)? ?lod|missing (data )?freq\.?|normali[sz]ation"
    r"|[lu]loq|(lowest|highest) quantifiable level)"
)
_OLINK_MISSING_TOKENS = ("no data",)
_OLINK_CONTROL_WELL_PATTERN = r".*control.*|empty.*|calibrator.*|not.used"
#: OlinkAnalyze's `clean_npx` removes failed samples and assays with a warning. It keeps samples with a warning.
_OLINK_FAILURE_PATTERN = ".*fail.*"
_OLINK_WARNING_PATTERN = ".*warn.*"
#: The steps that normalise study samples. `medNormInt` and `anmlQC` apply only to control wells.
_SOMASCAN_NORMALISATION_PATTERN = re.compile("anml(?!qc)|mednorm(?!int)", re.IGNORECASE)
_SOMASCAN_CONTROL_WELL_PATTERN = "calibrator|buffer|qc|blank"
_SOMASCAN_CONTROL_APTAMER_PATTERN = re.compile(
    "hybridization control.*|non-biotin|non-cleavable|spuriomer", re.IGNORECASE
)
#: The number of leading rows that are searched for `^HEADER`.
_MAX_ADAT_SIGNATURE_ROWS = 8


@require_columns("SampleID", "Assay|OlinkID", "NPX|Quantified_value")
def recognise_olink_long(sheet: Sheet, header: Header, context: ReadContext) -> Layout:
    """Recognise Olink's long export. Its NPX values are on a log2 scale."""
    value_column = header.require_column("NPX", "Quantified_value", override=context.options.value)
    is_npx = "npx" in normalise_name(header.names[value_column])
    return LongLayout(
        format_name="Olink's long table",
        body=TableBody(header),
        sample_column=header.require_column("SampleID", override=context.options.sample),
        feature_column=header.require_column("Assay", "OlinkID", override=context.options.feature),
        value_column=value_column,
        qualifier_column=header.find_column("OlinkID"),
        has_feature_ids=True,
        unit_column=None if is_npx else header.find_column("Unit"),
        plate_column=header.find_column("PlateID"),
        panel_column=header.find_column("Panel"),
        gene_column=header.find_column("Assay"),
        drop_patterns={
            header.find_column("Assay"): _OLINK_CONTROL_ASSAY_PATTERN,
            header.find_column("AssayType"): ".*ctrl.*",
        },
        control_patterns={header.find_column("SampleType"): _OLINK_CONTROL_WELL_PATTERN},
        flags=[
            RowFlag("a failed sample QC", header.find_column("SampleQC", "QC_Warning"), _OLINK_FAILURE_PATTERN),
            RowFlag("an assay warning", header.find_column("AssayQC", "Assay_Warning"), _OLINK_WARNING_PATTERN),
        ],
        missing_tokens=_OLINK_MISSING_TOKENS,
        assay_type="log_intensity" if is_npx else None,
        needs_size_factors=None if header.names[value_column] == "Count" else False,
    )


def recognise_olink_wide(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise Olink's wide export, which has the samples in rows, between two blocks of assay metadata."""
    header = sheet.search_header("Assay")
    if header is None:
        return None
    index_column = header.require_column("Assay")
    if any(header.names[:index_column]):
        return None
    metadata_rows = list(takewhile(_is_olink_metadata_row, sheet.get_rows_below(header.line_number)))
    metadata = parse_column_metadata(metadata_rows, index_column, range(len(header.names)))
    metadata = {normalise_name(name): cells for name, cells in metadata.items()}
    assay_ids = metadata.get("olinkid") or metadata.get("uniprotid")
    if assay_ids is None:
        return None
    value_columns = [
        column
        for column in range(index_column + 1, len(header.names))
        if _is_olink_protein_assay(header.names[column], assay_ids[column])
    ]
    assay_names = [header.names[column] for column in value_columns]
    qualifiers = [assay_ids[column] for column in value_columns]
    feature_names = disambiguate_names(assay_names, qualifiers)
    warnings = metadata.get("assaywarning", [""] * len(header.names))
    warned_names = [
        name
        for name, column in zip(feature_names, value_columns, strict=True)
        if re.fullmatch(_OLINK_WARNING_PATTERN, warnings[column], re.IGNORECASE)
    ]
    qc_columns = header.match_columns("qcwarning|sampleqc")
    return WideLayout(
        format_name="Olink's wide table",
        body=TableBody(
            header,
            metadata_rows[-1].line_number,
            end_pattern=rf'\W*{_OLINK_METADATA_PATTERN}"?{sheet.separator}',
            is_ragged=True,
        ),
        index_column=index_column,
        value_columns=value_columns,
        value_names=feature_names,
        sample_axis="rows",
        metadata_columns=header.match_columns("plateid|qcwarning"),
        column_genes=assay_names,
        column_qualifiers=qualifiers,
        has_feature_ids="olinkid" in metadata,
        flags=[RowFlag("a failed sample QC", column, _OLINK_FAILURE_PATTERN) for column in qc_columns],
        flagged_columns={"an assay warning": warned_names},
        needs_size_factors=False,
        missing_tokens=_OLINK_MISSING_TOKENS,
        # A row of units means concentrations, and not NPX.
        assay_type=None if "unit" in metadata else "log_intensity",
    )


def _is_olink_metadata_row(row: Row) -> bool:
    label = next(filter(None, row.get_stripped_cells()), "")
    return bool(re.fullmatch(_OLINK_METADATA_PATTERN, label, re.IGNORECASE))


def _is_olink_protein_assay(name: str, assay_id: str) -> bool:
    """Return False for an internal control, and for a column without an assay ID, such as "Plate ID"."""
    is_control = any(re.fullmatch(_OLINK_CONTROL_ASSAY_PATTERN, text, re.IGNORECASE) for text in (name, assay_id))
    return bool(assay_id) and not is_control


def recognise_somascan_adat(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise an ADAT file, which describes the aptamers above the values, and the samples to their left."""
    if not any(row.get_first_cell() == "^HEADER" for row in sheet.head_rows[:_MAX_ADAT_SIGNATURE_ROWS]):
        return None
    # After ^TABLE_BEGIN, the aptamers' rows are indented. The first row that is not names the samples' fields.
    table_rows = dropwhile(lambda row: row.get_first_cell() != "^TABLE_BEGIN", sheet.iter_rows())
    header_rows = []
    for row in islice(table_rows, 1, None):
        header_rows.append(row)
        if row.get_first_cell():
            break
    aptamer_rows = header_rows[:-1]
    name_column = count_leading_empty_cells(aptamer_rows[0]) if aptamer_rows else 0
    first_value_column = name_column + 1
    metadata = {}
    if name_column:
        aptamer_columns = range(first_value_column, aptamer_rows[0].count_cells())
        metadata = parse_column_metadata(aptamer_rows, name_column, aptamer_columns)
    if "SeqId" not in metadata:
        raise InputError(
            f"{sheet.source_name} has no row SeqId below ^TABLE_BEGIN. Download or copy it again.",
            code="unreadable_file",
        )

    aptamer_ids = metadata["SeqId"]
    aptamer_types = metadata.get("Type", [""] * len(aptamer_ids))
    gene_symbols = metadata.get("EntrezGeneSymbol", [""] * len(aptamer_ids))
    kept_indices = [
        index
        for index, aptamer_id in enumerate(aptamer_ids)
        if aptamer_id and not _SOMASCAN_CONTROL_APTAMER_PATTERN.fullmatch(aptamer_types[index])
    ]
    padded_field_names = header_rows[-1].get_stripped_cells() + [""] * name_column
    names = padded_field_names[:first_value_column] + aptamer_ids
    layout = _build_somascan_layout(
        "SomaScan's ADAT",
        Header(sheet.source_name, header_rows[-1].line_number, names),
        context,
        value_columns=[first_value_column + index for index in kept_indices],
        aptamer_ids=[aptamer_ids[index] for index in kept_indices],
        genes=[gene_symbols[index].replace(" ", ";") for index in kept_indices],
    )
    steps = next((row.text for row in sheet.head_rows if row.get_first_cell() == "!ProcessSteps"), None)
    return replace(
        layout,
        flagged_columns={"no human protein as their target": _list_non_human_aptamers(metadata)},
        needs_size_factors=None if steps is None else not _SOMASCAN_NORMALISATION_PATTERN.search(steps),
    )


def _list_non_human_aptamers(metadata: dict[str, list[str]]) -> list[str]:
    """Return the IDs of the aptamers that SomaDataIO's `preProcessAdat` removes. An empty cell marks none."""
    empty_cells = [""] * len(metadata["SeqId"])
    fields = (metadata.get(name, empty_cells) for name in ("SeqId", "Type", "Organism", "TargetFullName"))
    return [
        aptamer_id
        for aptamer_id, aptamer_type, organism, target in zip(*fields, strict=True)
        if aptamer_type not in ("", "Protein")
        or organism not in ("", "Human")
        or target.startswith("Internal Use Only")
    ]


@require_columns("SampleId", "SampleType")
def recognise_somascan_table(sheet: Sheet, header: Header, context: ReadContext) -> Layout | None:
    """Recognise an ADAT file exported from R, in which the aptamer 10000-28 is named `seq.10000.28`."""
    value_columns = header.match_columns(r"seq\d+")
    if not value_columns:
        return None
    aptamer_ids = [header.names[column][len("seq.") :].replace(".", "-") for column in value_columns]
    return _build_somascan_layout("SomaScan's table", header, context, value_columns, aptamer_ids, genes=[])


def _build_somascan_layout(
    format_name: str,
    header: Header,
    context: ReadContext,
    value_columns: list[int],
    aptamer_ids: list[str],
    genes: list[str],
) -> WideLayout:
    return WideLayout(
        format_name=format_name,
        body=TableBody(header, is_ragged=True),
        index_column=header.require_column("SampleId", override=context.options.sample),
        value_columns=value_columns,
        value_names=aptamer_ids,
        sample_axis="rows",
        metadata_columns=[column for column in range(value_columns[0]) if header.names[column]],
        column_genes=genes,
        control_patterns={header.find_column("SampleType"): _SOMASCAN_CONTROL_WELL_PATTERN},
        flags=[RowFlag("a flag in RowCheck", header.find_column("RowCheck"), "flag|fail")],
        assay_type="intensity",
    )


RECOGNISERS = (recognise_olink_long, recognise_olink_wide, recognise_somascan_adat, recognise_somascan_table)
