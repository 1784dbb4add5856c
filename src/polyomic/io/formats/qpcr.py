"""Recognisers for qPCR exports, which have a row for each well and target."""

import re
from dataclasses import replace

from polyomic.exceptions import InputError
from polyomic.io.cycle_thresholds import infer_cycle_scale
from polyomic.io.formats.base import require_columns
from polyomic.io.layout import Layout, LongLayout, RowFlag
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Header, Sheet, TableBody

# The names that instruments give each column, in order of preference.
_SAMPLE_COLUMNS = "Sample Name|Sample|Sample ID|SampleInfo.SampleID"
_TARGET_COLUMNS = "Target Name|Target|Detector Name|Detector|Assay Name|Assay|Assay.Assay.ID|Gene Name|Gene|miRNA"
_CT_COLUMNS = "Ct|Cт|Cq|Cp|Crt|ThroughHole.Ct|Ct Value|Cq Value|Ct Mean|Cq Mean|Mean Ct|Mean Cq"
#: The first line of an export from Applied Biosystems' software, whose results may follow thousands of other lines.
_APPLIED_BIOSYSTEMS_PATTERN = re.compile(r"\W*(Block Type|File Name|Document Name|SDS \d)")
#: The next section, the analysis settings, or the standard curve.
_TRAILER_PATTERN = r"\[|(Analysis Type|Slope|Summary)\b"
_CONTROL_WELL_PATTERN = r"(ntc|nac|nrt|std|standard|blank|(pos|neg)(itive|ative)?\W*(ctrl|control))([\W_]*\d+)?"
#: The columns of the RQ results of SDS 2.3, of which HTqPCR's plain format omits the header. Such a file holds one
#: sample, so its plate's name is a label of that sample, and no batch.
_SDS_COLUMNS = ["Well", "Label", "Pos", "Flag", "Sample", "Detector", "Task", "Ct", *[""] * 7, "Omit"]
_SDS_ROW_PATTERN = re.compile(r".{1,200}?\b[A-P]\d\d?\W+(Passed|Flagged)\b")
#: The number of leading rows that are searched for the first well.
_MAX_TITLE_ROWS = 12


def recognise_qpcr_table(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise a table with columns of samples, targets and Ct, as from QuantStudio, SDS or Bio-Rad's CFX."""
    required_columns = (_SAMPLE_COLUMNS, _TARGET_COLUMNS, _CT_COLUMNS)
    header = sheet.search_header(*required_columns)
    if header is None and sheet.head_rows and _APPLIED_BIOSYSTEMS_PATTERN.match(sheet.head_rows[0].text):
        rows = (row for row in sheet.iter_rows() if row.get_first_cell() in ("Well", "#"))
        headers = (Header(sheet.source_name, row.line_number, row.get_stripped_cells()) for row in rows)
        header = next((header for header in headers if _has_columns(header, required_columns)), None)
    return None if header is None else _build_qpcr_layout("qPCR results", header, context)


def recognise_headerless_sds(sheet: Sheet, context: ReadContext) -> Layout | None:
    """Recognise the results of SDS without their header, by the well's position and flag in a row."""
    leading_rows = sheet.head_rows[:_MAX_TITLE_ROWS]
    first_row = next((row for row in leading_rows if _SDS_ROW_PATTERN.match(row.text)), None)
    if first_row is None:
        return None
    cells = first_row.get_stripped_cells()
    if len(cells) <= _SDS_COLUMNS.index("Ct") or cells[_SDS_COLUMNS.index("Flag")] not in ("Passed", "Flagged"):
        return None
    n_columns = max(row.count_cells() for row in sheet.head_rows)
    names = (_SDS_COLUMNS + [""] * n_columns)[:n_columns]
    return _build_qpcr_layout("SDS results", Header(sheet.source_name, first_row.line_number - 1, names), context)


@require_columns("Export Type")
def recognise_biomark(sheet: Sheet, export_row: Header, context: ReadContext) -> Layout | None:
    """Recognise BioMark's table results, whose column names span two rows. Its heat map export is rejected."""
    header = sheet.search_header("ID", "Name", "Type", "Value", "Call")
    if header is None or header.line_number <= export_row.line_number:
        if export_row.match_columns("heatmap.*"):
            raise InputError(
                f"{sheet.source_name} is a heat map from BioMark. Export the run as Table Results.", code="unsupported"
            )
        return None
    upper_cells = [row for row in sheet.head_rows if row.line_number < header.line_number][-1].get_stripped_cells()
    owners = ["Sample" if cell.casefold() == "sample" else "Assay" for cell in upper_cells]
    names = list(header.names)
    for column in header.match_columns("name|type"):
        names[column] = f"{''.join(owners[column : column + 1])} {names[column]}"
    names[header.require_column("Value")] = "Ct"
    layout = _build_qpcr_layout("BioMark's table", replace(header, names=names), context)
    return replace(
        layout,
        flags=[RowFlag("the call Fail", header.find_column("Call"), "fail")],
        undetected_patterns={header.find_column("Value"): "999"},
    )


def _has_columns(header: Header, columns: tuple[str, ...]) -> bool:
    return all(header.find_column(*names.split("|")) is not None for names in columns)


def _build_qpcr_layout(format_name: str, header: Header, context: ReadContext) -> LongLayout:
    options = context.options
    feature_column = header.require_column(*_TARGET_COLUMNS.split("|"), override=options.feature)
    value_column = header.require_column(*_CT_COLUMNS.split("|"), override=options.value)
    is_bio_rad = header.find_column("Content") is not None
    return LongLayout(
        format_name=format_name,
        body=TableBody(header, end_pattern=_TRAILER_PATTERN, is_ragged=True),
        sample_column=header.require_column(*_SAMPLE_COLUMNS.split("|"), override=options.sample),
        feature_column=feature_column,
        value_column=value_column,
        plate_column=header.find_column("Plate", "Plate ID", "Plate Name"),
        drop_patterns={feature_column: ""},
        control_patterns={header.find_column("Task", "Content", "Sample Type"): _CONTROL_WELL_PATTERN},
        flags=[RowFlag("the mark Omit", header.find_column("Omit", "Omitted", "Rejected"), "true")],
        # CFX writes a well without amplification as a missing value.
        undetected_patterns={value_column: "nan|n/a|"} if is_bio_rad else {},
        cycle_scale=infer_cycle_scale(header.names[value_column]),
        has_replicates=True,
    )


RECOGNISERS = (recognise_biomark, recognise_qpcr_table, recognise_headerless_sds)
