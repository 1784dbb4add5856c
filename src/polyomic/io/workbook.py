"""Finding the sheet of a file that holds the view, and its layout."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.formats import RECOGNISERS, infer_layout, recognise_format
from polyomic.io.formats.base import Recogniser
from polyomic.io.formats.metabolomics import PREFERRED_SHEETS
from polyomic.io.layout import Layout, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import Sheet, normalise_name
from polyomic.messages import Placeholder

type SheetWithLayout = tuple[Sheet, Layout]
#: Heuristic: a sheet with more numeric columns may be another view, in the other orientation.
_MAX_NUMERIC_ANNOTATION_COLUMNS = 5


def find_view_sheet(sheets: Sequence[Sheet], context: ReadContext) -> SheetWithLayout:
    """Return the sheet in a known format, or else the only sheet that can be a view of the study's samples."""
    if len(sheets) == 1:
        sheet = sheets[0].apply_options(context.options)
        layout = recognise_format(sheet, context) or infer_layout(sheet, context)
        return sheet, replace(layout, notes=[*layout.notes, *sheet.notes])
    if recognised := find_recognised_sheet(sheets, context):
        return recognised
    tables: list[SheetWithLayout] = []
    for sheet in sheets:
        with suppress(InputError):
            tables.append((sheet, infer_layout(sheet, context)))
    candidates = [(sheet, layout) for sheet, layout in tables if _is_candidate_view(sheet, layout, context)]
    if not context.id_sets:
        candidates = [table for table in candidates if not _annotates_other_sheet(*table, tables)]
    if len(candidates) != 1:
        raise make_ambiguous_sheet_error([sheet for sheet, _ in candidates] or sheets, context)
    return candidates[0]


def find_recognised_sheet(
    sheets: Sequence[Sheet], context: ReadContext, recognisers: Iterable[Recogniser] = RECOGNISERS
) -> SheetWithLayout | None:
    """Return the only sheet in a known format, or None. Sheets with unprocessed values are searched first."""
    preferred_sheets = [sheet for sheet in sheets if normalise_name(sheet.name).startswith(PREFERRED_SHEETS)]
    for candidates in (preferred_sheets, sheets):
        matches = [(sheet, layout) for sheet in candidates if (layout := recognise_format(sheet, context, recognisers))]
        if len(matches) > 1:
            raise make_ambiguous_sheet_error([sheet for sheet, _ in matches], context)
        if matches:
            return matches[0]
    return None


def make_ambiguous_sheet_error(sheets: Sequence[Sheet], context: ReadContext) -> InputError:
    """Return the error that asks the user to select one of `sheets`."""
    names = format_list((sheet.name for sheet in sheets), 10)
    layout = context.format_layout(sheet=Placeholder("NAME", (sheet.name for sheet in sheets)))
    return InputError(t"{sheets[0].path} has the sheets {names}. Select one with {layout}.", code="ambiguous_input")


def _is_candidate_view(sheet: Sheet, layout: Layout, context: ReadContext) -> bool:
    """Return False for the sample table, and for a wide table that has none of the sample IDs."""
    if not isinstance(layout, WideLayout):
        return True
    has_role_column = any(layout.body.header.find_column(name) is not None for name in context.role_columns)
    # Heuristic: apart from its role columns, a sample table has at most two numeric columns per text column.
    max_clinical_columns = 2 * len(layout.metadata_columns) + len(context.role_columns)
    if has_role_column and len(layout.value_columns) <= max_clinical_columns:
        return False
    labels = (layout.value_names, _list_row_labels(sheet, layout))
    return not context.id_sets or any(map(context.count_known_samples, labels))


def _annotates_other_sheet(sheet: Sheet, layout: Layout, tables: Sequence[SheetWithLayout]) -> bool:
    """Return whether the rows of `sheet` are the columns of a wider table, as in a list of peaks or of samples."""
    if not isinstance(layout, WideLayout) or len(layout.value_columns) > _MAX_NUMERIC_ANNOTATION_COLUMNS:
        return False
    labels = set(_list_row_labels(sheet, layout))
    wide_layouts = [other for _, other in tables if isinstance(other, WideLayout)]
    return any(
        len(other.value_names) > len(layout.value_names)
        and len(labels.intersection(other.value_names)) > len(labels) / 2
        for other in wide_layouts
    )


def _list_row_labels(sheet: Sheet, layout: WideLayout) -> list[str]:
    """Return the labels of the data rows in the head of `sheet`."""
    rows = [row for row in sheet.get_rows_below(layout.body.n_lines_above) if row.count_cells() > layout.index_column]
    return [row.split_cells()[layout.index_column] for row in rows]
