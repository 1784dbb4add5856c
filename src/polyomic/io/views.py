"""Reading the views in a table, a VCF file or a directory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from polyomic.data.column_names import is_id_header, is_unnamed_header
from polyomic.data.columns import find_column
from polyomic.data.sample_ids import has_numeric_ids
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.io.containers.base import DEFAULT_VIEW_NAME, make_selection_error, reject_layer_option
from polyomic.io.control_samples import drop_controls_with_sample_ids
from polyomic.io.layout import Layout, LongLayout, SegmentLayout, WideLayout
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.readers.directory import read_sample_directory
from polyomic.io.readers.long import read_long_table
from polyomic.io.readers.segments import read_segments
from polyomic.io.readers.vcf import VCF_SUFFIXES, read_vcf
from polyomic.io.readers.wide import read_wide_table
from polyomic.io.sample_names import normalise_sample_names
from polyomic.io.sample_table import read_sample_sheet
from polyomic.io.sheets.files import open_sheets, select_sheets
from polyomic.io.sheets.sheet import Sheet, normalise_name
from polyomic.io.workbook import find_view_sheet


def read_views(path: Path, context: ReadContext, other_inputs: Collection[Path] = ()) -> dict[str, ParsedView]:
    """Read the views in `path`, by name.

    Only a long table can have several. All are returned unless the `view` option or `context.view_name` selects one.
    If `path` is a directory, any of `other_inputs` inside it are skipped.
    """
    views = _read_path(path, context, other_inputs)
    view_by_key = {normalise_name(name): view for name, view in views.items()}
    requested_name = context.options.view or context.view_name
    if normalise_name(requested_name) in view_by_key:
        views = {context.view_name or requested_name: view_by_key[normalise_name(requested_name)]}
    elif context.options.view is not None:
        raise make_unknown_name_error(f"In {path} there is no view", requested_name, views, setting="layouts")
    elif len(views) == 1:
        ((name_in_file, view),) = views.items()
        views = {context.view_name or name_in_file or DEFAULT_VIEW_NAME: view}
    return {name: resolve_samples(view, context) for name, view in views.items()}


def get_single_view(views: Mapping[str, ParsedView], path: Path, context: ReadContext) -> ParsedView:
    """Return the only one of the `views` in `path`, or raise an `InputError` that asks for a selection."""
    if len(views) > 1:
        raise make_selection_error(str(path), "views", views, "view", context)
    return next(iter(views.values()))


def read_sample_file(path: Path, context: ReadContext) -> ParsedView:
    """Read one file of a directory. It is not matched to the sample table, since its sample is named later."""
    file_context = replace(context, id_sets=(), expected_features=None, role_columns=())
    return get_single_view(read_views(path, file_context), path, file_context)


def is_table_file(path: Path) -> bool:
    """Return whether `read_views` opens `path` as sheets."""
    return not path.is_dir() and not path.name.lower().endswith(VCF_SUFFIXES)


def resolve_samples(view: ParsedView, context: ReadContext) -> ParsedView:
    """Name the samples as the sample table does, and drop the control wells that have a sample's ID."""
    return drop_controls_with_sample_ids(_resolve_sample_ids(view, context))


def read_sheet(sheet: Sheet, layout: Layout, sheets: Sequence[Sheet], context: ReadContext) -> dict[str, ParsedView]:
    """Read `sheet`, one of a file's `sheets`, with the reader for its layout. An unnamed view has the key ""."""
    if context.options.bin is not None and not isinstance(layout, SegmentLayout):
        raise InputError(
            t"{sheet.source_name} holds no copy-number segments. "
            t"Remove {context.format_layout(bin=context.options.bin)}.",
            code="invalid_setting",
        )
    if isinstance(layout, LongLayout):
        views = read_long_table(sheet, layout, context)
    elif isinstance(layout, SegmentLayout):
        views = {"": read_segments(sheet, layout, context)}
    elif isinstance(layout, WideLayout):
        views = {"": _attach_sample_sheet(read_wide_table(sheet, layout, context), layout, sheets)}
    else:
        raise TypeError(f"There is no reader for {type(layout).__name__}.")
    if len(sheets) > 1:
        return {name: view.add_notes(f"sheet {sheet.name!r}") for name, view in views.items()}
    return views


def _read_path(path: Path, context: ReadContext, other_inputs: Collection[Path]) -> dict[str, ParsedView]:
    reject_layer_option(str(path), context)
    if path.is_dir():
        return {"": read_sample_directory(path, partial(read_sample_file, context=context), context, other_inputs)}
    if not is_table_file(path):
        return {"": read_vcf(path)}
    sheets = open_sheets(path)
    sheet, layout = find_view_sheet(select_sheets(sheets, context.options.sheet), context)
    return read_sheet(sheet, layout, sheets, context)


def _attach_sample_sheet(view: ParsedView, layout: WideLayout, sheets: Sequence[Sheet]) -> ParsedView:
    """Set the view's sample metadata from the workbook's sample sheet, if `layout` names one."""
    table = read_sample_sheet(layout, sheets)
    if table is None:
        return view
    sample_ids = find_column(table, layout.body.header.names[layout.index_column], str(sheets[0].path))
    unique_rows = table.set_axis(sample_ids).loc[~sample_ids.duplicated().to_numpy()]
    metadata = unique_rows.reindex(view.values.index, fill_value="")
    return replace(view, sample_metadata=metadata.reset_index(drop=True))


def _resolve_sample_ids(view: ParsedView, context: ReadContext) -> ParsedView:
    """If none of the view's IDs is in the sample table, try shortened IDs and the file's other identifier fields."""
    sample_ids = view.values.index.tolist()
    if not context.id_sets or context.count_known_samples(sample_ids):
        return view
    ids_by_note = {
        "sample names cut to those listed": normalise_sample_names(sample_ids, context, strip_run_paths=False)
    }
    for label, cells in view.sample_metadata.items():
        name = str(label)
        is_identifier = is_id_header(name) or "identifier" in name.lower() or not has_numeric_ids(cells)
        if is_identifier and not is_unnamed_header(name) and cells.nunique() > len(cells) / 2:
            alternative_ids = [cell or sample_id for cell, sample_id in zip(cells, sample_ids, strict=True)]
            ids_by_note[f"samples named by {label!r}"] = alternative_ids
    note, new_ids = max(ids_by_note.items(), key=lambda item: context.count_known_samples(item[1]))
    if not context.count_known_samples(new_ids):
        return view
    duplicate_ids = [new for old, new in zip(sample_ids, new_ids, strict=True) if old in view.duplicate_ids]
    return replace(view.replace_ids(new_ids), duplicate_ids=duplicate_ids).add_notes(note)
