"""Writing the supplementary tables as an Excel workbook, with their contents, column definitions and checklist."""

import io
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from math import isfinite
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from polyomic.exceptions import OutputWarning
from polyomic.findings.exploration import Explored
from polyomic.findings.output_directory import OutputDirectory
from polyomic.findings.redaction import redact_exploration, redact_findings
from polyomic.findings.study import Findings, Procedures
from polyomic.markup import escape_control_characters
from polyomic.report.citations import BIBLIOGRAPHY
from polyomic.report.conclusions import is_confounded
from polyomic.report.saving import WORKBOOK_FILE
from polyomic.report.supplement import Sheet, SubmittedResult, list_supplementary_sheets
from polyomic.report.tripod import CHECKLIST_DEFINITIONS, build_checklist

#: Excel's limit.
_MAX_CELL_LENGTH = 32_767
#: Row 0 has the sheet's legend.
_HEADER_ROW = 1
#: In characters. A longer text is clipped in a table of results, and wrapped in one of prose.
_MAX_COLUMN_WIDTH, _MAX_PROSE_WIDTH = 40, 80
_MIN_NUMBER_WIDTH = 11
#: The rows from which a column's width is estimated.
_WIDTH_SAMPLE_SIZE = 100
#: The earliest date of a zip archive. With the current time, the same result would give different files.
_CREATION_DATE = datetime(1980, 1, 1)


def write_workbook(result: SubmittedResult, directory: Path) -> None:
    """Write the supplementary tables of a study, an exploration or a validation into `directory`."""
    if isinstance(result, Findings):
        result = redact_findings(result)
    elif isinstance(result, Explored):  # a validation's tables are redacted as they are computed
        result = redact_exploration(result)
    tables = {f"S{number} {sheet.title}": sheet for number, sheet in enumerate(list_supplementary_sheets(result), 1)}
    checklist = {}
    if (items := build_checklist(result)) is not None:
        legend = f"The reporting checklist of {BIBLIOGRAPHY['tripod']} Its items are paraphrased."
        checklist["TRIPOD+AI"] = Sheet("TRIPOD+AI", legend, items, list(CHECKLIST_DEFINITIONS.values()))
    definitions = {"Column definitions": _build_definition_sheet(tables | checklist)}
    contents = {"Contents": _build_contents_sheet(result, definitions | tables | checklist)}

    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.set_properties({"title": "Supplementary tables", "created": _CREATION_DATE})
        writer = _SheetWriter(workbook)
        for name, sheet in (contents | definitions | tables | checklist).items():
            worksheet = writer.write_sheet(name, sheet, is_prose=name not in tables)
            if name in contents:
                for row, target in enumerate(sheet.table["Sheet"], _HEADER_ROW + 1):
                    worksheet.write_url(row, 0, f"internal:'{target}'!A1", string=target)
    (directory / WORKBOOK_FILE).write_bytes(buffer.getvalue())


def regenerate_workbook(result: Findings | Explored, output: OutputDirectory) -> None:
    """Replace the workbook in `output`, unless the authors have edited it, as they do to complete the checklist."""
    if output.is_replaceable(WORKBOOK_FILE):
        with output.stage_files() as stage:
            write_workbook(result, stage)
    else:
        message = f"{WORKBOOK_FILE} was kept, since it is not as polyomic wrote it. Move it away to get a new one."
        warnings.warn(message, OutputWarning, stacklevel=1)


def _build_contents_sheet(result: SubmittedResult, sheets: dict[str, Sheet]) -> Sheet:
    rows = [(name, sheet.legend, len(sheet.table), sheet.file_name, sheet.note) for name, sheet in sheets.items()]
    table = pd.DataFrame(rows, columns=["Sheet", "Content", "Rows", "Source file", "Note"])
    return Sheet("Supplementary tables", " ".join(_describe_workbook(result)), table, [])


def _describe_workbook(result: SubmittedResult) -> Iterator[str]:
    yield "No sheet has a row for a participant."
    if isinstance(result, Findings) and is_confounded(result):
        yield "The study is confounded, so no significant row is a finding."
    if isinstance(result, Findings) and result.procedures != Procedures():
        yield "An earlier release made this result: where the report's Methods differ from a definition, they apply."


def _build_definition_sheet(sheets: dict[str, Sheet]) -> Sheet:
    rows = [
        (name, column, definition.replace("`", '"'))
        for name, sheet in sheets.items()
        for column, definition in zip(sheet.table.columns, sheet.definitions, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["Sheet", "Column", "Definition"])
    return Sheet(
        "Column definitions", "The meaning of each column. An empty cell is not defined for its row.", table, []
    )


class _SheetWriter:
    """Writes each value with its own cell type, so that Excel reads no text as a formula, a date or a link."""

    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook
        self.legend_format = workbook.add_format({"text_wrap": True, "valign": "top"})
        self.header_format = workbook.add_format({"bold": True, "bottom": 1, "num_format": "@"})
        # The text format also keeps a name such as SEPT2 from becoming a date when its cell is edited.
        self.text_format = workbook.add_format({"num_format": "@"})
        self.prose_format = workbook.add_format({"text_wrap": True, "valign": "top"})

    def write_sheet(self, name: str, sheet: Sheet, *, is_prose: bool) -> Worksheet:
        """Add the worksheet `name`, with a legend, frozen and filterable headers, and the cells of `sheet`."""
        worksheet = self.workbook.add_worksheet(name)
        n_rows, n_columns = sheet.table.shape
        widths = []
        for index, (header, column) in enumerate(sheet.table.items()):
            is_text = not is_numeric_dtype(column)
            cell_format = self.prose_format if is_prose else self.text_format if is_text else None
            widths.append(_estimate_width(str(header), column, _MAX_PROSE_WIDTH if is_prose else _MAX_COLUMN_WIDTH))
            # Cells inherit the format of their column.
            worksheet.set_column(index, index, widths[-1], cell_format)
            _write_text(worksheet, _HEADER_ROW, index, str(header), self.header_format)
            _write_column(worksheet, index, column, sheet.file_name)
        self._write_legend(worksheet, f"{name}. {sheet.legend} {sheet.note}".strip(), widths)
        worksheet.freeze_panes(_HEADER_ROW + 1, 0)
        worksheet.autofilter(_HEADER_ROW, 0, _HEADER_ROW + n_rows, n_columns - 1)
        worksheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        worksheet.set_landscape()
        worksheet.fit_to_pages(1, 0)
        worksheet.repeat_rows(_HEADER_ROW)
        return worksheet

    def _write_legend(self, worksheet: Worksheet, legend: str, widths: Sequence[int]) -> None:
        """Write `legend` in the first row, wrapped over the first columns. Excel does not fit a merged row's height."""
        n_columns = next((count for count in range(2, len(widths)) if sum(widths[:count]) > _MAX_PROSE_WIDTH), None)
        n_columns = max(2, n_columns or len(widths))
        worksheet.merge_range(0, 0, 0, n_columns - 1, legend, self.legend_format)
        worksheet.set_row(0, worksheet.default_row_height * (1 + len(legend) // sum(widths[:n_columns])))


def _estimate_width(header: str, column: pd.Series, max_width: int) -> int:
    lengths = [_MIN_NUMBER_WIDTH] if is_numeric_dtype(column) else map(len, map(str, column.head(_WIDTH_SAMPLE_SIZE)))
    return min(max_width, max(len(header) + 4, *(length + 2 for length in lengths)))


def _write_column(worksheet: Worksheet, index: int, column: pd.Series, file_name: str) -> None:
    """Write the values of `column` below its header. Excel has no infinity, which is written as text."""
    for row, value in enumerate(column.astype(object).mask(column.isna(), "").tolist(), _HEADER_ROW + 1):
        if value == "":
            continue
        if isinstance(value, bool):
            worksheet.write_boolean(row, index, value)
        elif not isinstance(value, str) and isfinite(value):
            worksheet.write_number(row, index, value)
        else:
            _write_text(worksheet, row, index, str(value), file_name=file_name)


def _write_text(
    worksheet: Worksheet, row: int, column: int, text: str, cell_format: Format | None = None, file_name: str = ""
) -> None:
    """Write `text` literally. If it is longer than a cell, it ends with a note that `file_name` has it whole."""
    text = escape_control_characters(text)
    if len(text) > _MAX_CELL_LENGTH:
        note = f"… [cut at Excel's limit; {file_name or 'the report'} has the whole text]"
        text = text[: _MAX_CELL_LENGTH - len(note)] + note
    if text.startswith("<r>"):  # XlsxWriter would take it for the XML of rich text
        worksheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        worksheet.write_string(row, column, text, cell_format)
