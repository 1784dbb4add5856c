"""Reading the sample table, and other tables whose cells are not measurements."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from polyomic.data.column_names import is_id_header
from polyomic.data.columns import MISSING_TOKENS, to_text
from polyomic.data.sample_ids import SampleIdSet, has_numeric_ids
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.formats import SAMPLE_METADATA_RECOGNISERS
from polyomic.io.formats.generic.header import realign_header
from polyomic.io.formats.sample_sheet import read_illumina_sample_sheet
from polyomic.io.layout import LongLayout, WideLayout, match_rows
from polyomic.io.options import EMPTY_CONTEXT, ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.sheets.files import open_sheets, select_sheets
from polyomic.io.sheets.frames import to_text_list
from polyomic.io.sheets.header import find_header
from polyomic.io.sheets.numbers import is_number
from polyomic.io.sheets.sheet import Header, Sheet, TableBody, normalise_name
from polyomic.io.sheets.text import read_lines
from polyomic.io.workbook import find_recognised_sheet, make_ambiguous_sheet_error

#: The first cells of the additional header rows in Firehose's and TCGA's clinical files.
_EXTRA_HEADER_PREFIXES = ("Composite Element REF", "CDE_ID:")
#: In Illumina's manifests, this line starts another table.
_MANIFEST_END_PATTERN = r"\[Controls\]"
_MAX_INSPECTED_CELLS_PER_AXIS = 30
#: Heuristic: how much more the cell type must vary within rows than within columns for the columns to be fields.
#: Below this ratio the header remains a candidate for the sample IDs, and the views' IDs decide.
_MIN_TYPE_VARIANCE_RATIO = 2


def read_sample_table(path: Path, context: ReadContext = EMPTY_CONTEXT) -> pd.DataFrame:
    """Read a sample table, or the sample annotation of an instrument's file.

    The cells of a text file stay text, so that the ID 007 is not read as 7. A file with typed columns keeps its types.
    """
    sheets = open_sheets(path)
    selected_sheets = [sheet.apply_options(context.options) for sheet in select_sheets(sheets, context.options.sheet)]
    match find_recognised_sheet(selected_sheets, context, SAMPLE_METADATA_RECOGNISERS):
        case sheet, LongLayout() as layout:
            return read_long_sample_metadata(sheet, layout)
        case sheet, WideLayout() as layout:
            return _read_wide_sample_metadata(sheet, layout, sheets)
    return _read_generic_sheet(_find_sheet_with_role_columns(selected_sheets, context), context)


def read_generic_table(path: Path) -> pd.DataFrame:
    """Read the only sheet of `path` as a header and rows of text, without searching for a known format."""
    sheet, *other_sheets = open_sheets(path)
    if other_sheets:
        raise InputError(
            f"{path} has several sheets. Save the required sheet as a separate file.", code="ambiguous_input"
        )
    return _read_generic_sheet(sheet, EMPTY_CONTEXT).apply(to_text_list).astype(object)


def read_sample_sheet(layout: WideLayout, sheets: Sequence[Sheet]) -> pd.DataFrame | None:
    """Read the sheet named by `layout.sample_sheet_name`, or return None if there is none."""
    if layout.sample_sheet_name:
        for sheet in sheets:
            if normalise_name(sheet.name) == normalise_name(layout.sample_sheet_name):
                return _read_generic_sheet(sheet, EMPTY_CONTEXT)
    return None


def read_long_sample_metadata(sheet: Sheet, layout: LongLayout) -> pd.DataFrame:
    """Return the columns of a long table that are constant within each sample, with one row per non-control sample."""
    names = layout.body.header.names
    columns = [column for column in range(len(names)) if column not in (layout.feature_column, layout.value_column)]
    table = pd.DataFrame(columns=columns, dtype=object)
    for batch in sheet.iter_records(layout.body, columns):
        is_control = match_rows(layout.control_patterns, batch, len(batch))
        table = pd.concat([table, batch.loc[~is_control, table.columns].astype(object)]).drop_duplicates()
        # Dropping the varying columns after each batch keeps the table at about one row per sample.
        is_varying = table.groupby(layout.sample_column).nunique().gt(1).any()
        table = table.drop(columns=is_varying.index[is_varying]).drop_duplicates()
    has_id = table[layout.sample_column].fillna("") != ""
    table = table[has_id].groupby(layout.sample_column, sort=False).first().reset_index()
    return table.rename(columns=dict(enumerate(names)))


def extract_sample_table(view: ParsedView, context: ReadContext) -> pd.DataFrame:
    """Build a sample table from a view's sample metadata and its features that are named as role columns."""
    role_keys = set(map(normalise_name, context.role_columns))
    is_role = [normalise_name(name) in role_keys for name in map(str, view.values.columns)]
    # Converting float32 through text keeps 0.1 from becoming 0.100000001.
    role_values = view.values.loc[:, is_role].astype(str).astype(float).reset_index(drop=True)
    sample_ids = pd.DataFrame({"sample_id": view.values.index}, dtype=object)
    metadata = view.sample_metadata.drop(columns="sample_id", errors="ignore")
    return pd.concat([sample_ids, metadata, role_values], axis=1)


def read_cls(path: Path, sample_ids: pd.Index) -> pd.DataFrame:
    """Read a GSEA class file, whose labels are in the order of `sample_ids`, as the columns `sample_id` and `class`."""
    lines = [line.replace("#", " ").split() for line in read_lines(path) if line.strip()]
    if len(lines) != 3 or len(lines[2]) != len(sample_ids) or len(set(lines[2])) != len(lines[1]):
        raise InputError(
            f"{path} is not three lines with one label for each of the first view's {len(sample_ids)} samples.",
            code="unreadable_file",
            setting="samples",
        )
    _, classes, labels = lines
    class_by_label = _map_cls_labels(path, list(dict.fromkeys(labels)), classes)
    return pd.DataFrame({"sample_id": sample_ids, "class": [class_by_label[label] for label in labels]})


def list_candidate_id_sets(
    table: pd.DataFrame, id_columns: Collection[str], role_columns: Collection[str]
) -> list[SampleIdSet]:
    """List the parts of a sample table that may hold the sample IDs.

    The first is the header, or an empty set if the header has field names. Then come the first column and each column
    of mostly distinct values. If a numeric column is in `id_columns` or is named like an ID, the other numeric columns
    are excluded, since they are probably row numbers or ages.
    """
    names = list(map(str, table.columns))
    id_keys = set(map(normalise_name, id_columns))
    named_columns = {index for index, name in enumerate(names) if normalise_name(name) in id_keys or is_id_header(name)}
    candidates = [
        index
        for index, (_, cells) in enumerate(table.items())
        if index == 0 or cells.nunique() > (cells != "").sum() / 2
    ]
    numeric_columns = {index for index in candidates if has_numeric_ids(table.iloc[:, index])}
    if named_columns & numeric_columns:
        candidates = [index for index in candidates if index in named_columns or index not in numeric_columns]
    header_ids = [] if _has_field_names_in_header(table, role_columns) else names[1:]
    return [SampleIdSet(header_ids), *(SampleIdSet(table.iloc[:, index], names[index]) for index in candidates)]


def orient_samples_as_rows(
    table: pd.DataFrame, id_sets: Sequence[SampleIdSet], views: Mapping[str, ParsedView]
) -> pd.DataFrame:
    """Transpose `table` if its header has more of the views' samples than any column.

    `id_sets` is the result of `list_candidate_id_sets`.
    """
    view_ids = SampleIdSet(sample_id for view in views.values() for sample_id in view.values.index)
    header_count, *column_counts = map(view_ids.count_shared, id_sets)
    if header_count <= max(column_counts, default=0):
        return table
    return table.set_index(table.columns[0]).T.rename_axis(index="sample_id", columns=None).reset_index()


def _find_sheet_with_role_columns(sheets: Sequence[Sheet], context: ReadContext) -> Sheet:
    """Return the only sheet, or the only sheet that has every role column."""
    if len(sheets) == 1:
        return sheets[0]
    candidates = []
    for sheet in sheets:
        with suppress(InputError):
            header = find_header(sheet)
            if all(header.find_column(name) is not None for name in context.role_columns):
                candidates.append(sheet)
    if len(candidates) != 1:
        raise make_ambiguous_sheet_error(candidates or sheets, context)
    return candidates[0]


def _read_wide_sample_metadata(sheet: Sheet, layout: WideLayout, sheets: Sequence[Sheet]) -> pd.DataFrame:
    """Return the annotation of a wide table's non-control samples."""
    table = read_sample_sheet(layout, sheets)
    if table is not None:
        return table
    if layout.sample_axis == "rows":
        table = sheet.read_table(layout.body)
        is_control = match_rows(layout.control_patterns, table.set_axis(range(table.shape[1]), axis=1), len(table))
        columns = list(dict.fromkeys([layout.index_column, *layout.metadata_columns]))
        return table.iloc[~is_control, columns].reset_index(drop=True)
    table = pd.DataFrame({"sample_id": layout.value_names} | dict(layout.column_metadata), dtype=object)
    return table.drop(index=np.flatnonzero(layout.control_column_mask).tolist()).reset_index(drop=True)


def _read_generic_sheet(sheet: Sheet, context: ReadContext) -> pd.DataFrame:
    """Read the rows below the header, skipping any additional header rows."""
    if context.options.header is None and (table := read_illumina_sample_sheet(sheet)) is not None:
        return table
    header = realign_header(sheet, find_header(sheet, context.options.header), context)
    last_header_line = TableBody(header).n_lines_above
    for row in sheet.get_rows_below(last_header_line):
        first_cell = row.get_first_cell()
        repeats_header = first_cell != "" and first_cell == header.names[0]
        if not (repeats_header or first_cell.startswith(_EXTRA_HEADER_PREFIXES)):
            break
        last_header_line = row.line_number
    table = sheet.read_table(TableBody(header, last_header_line, end_pattern=_MANIFEST_END_PATTERN))
    if missing_tokens := set(map(str.lower, context.options.missing)):
        table = table.mask(table.map(lambda cell: to_text(cell).lower() in missing_tokens))
    return _collapse_gdc_cases(table, header)


def _collapse_gdc_cases(table: pd.DataFrame, header: Header) -> pd.DataFrame:
    """Reduce a GDC clinical table, which has a row for each treatment and diagnosis, to one row per case.

    Any other table is returned unchanged.
    """
    case_column = header.find_column("case_submitter_id", "cases.submitter_id")
    if case_column is None or not header.match_columns("(treatments)?treatmenttype"):
        return table
    primary_column = header.find_column("diagnoses.diagnosis_is_primary_disease")
    if primary_column is not None:
        is_primary = table.iloc[:, primary_column].map(to_text).str.lower() == "true"
        case_has_primary = is_primary.groupby(table.iloc[:, case_column]).transform("any")
        table = table[is_primary | ~case_has_primary]
    return _merge_duplicate_rows(table, case_column)


def _merge_duplicate_rows(table: pd.DataFrame, id_column: int) -> pd.DataFrame:
    """Merge the rows with the same ID. Where they disagree, the cell lists their non-missing values."""

    def join_distinct(cells: pd.Series) -> str:
        return "; ".join(sorted(set(cells)))

    ids = table.iloc[:, id_column].to_numpy()
    merged = table[~pd.Index(ids).duplicated()].astype(object).set_axis(pd.unique(ids))
    for column in range(table.shape[1]):
        pairs = pd.DataFrame({"id": ids, "cell": table.iloc[:, column].to_numpy(object, na_value="")}).drop_duplicates()
        if len(pairs) > len(merged):
            pairs["cell"] = pairs["cell"].map(to_text)
            non_missing = pairs[~pairs["cell"].str.lower().isin(MISSING_TOKENS)]
            cells = non_missing.groupby("id")["cell"].agg(join_distinct)
            merged.isetitem(column, cells.reindex(merged.index, fill_value="").array)
    return merged.reset_index(drop=True)


def _map_cls_labels(path: Path, labels: list[str], classes: list[str]) -> dict[str, str]:
    """Map the distinct `labels` of a .cls file, in order of appearance, to its `classes`."""
    if set(labels) == set(classes):
        return {label: label for label in labels}
    class_by_key = {name.casefold(): name for name in classes}
    if {label.casefold() for label in labels} == class_by_key.keys():
        return {label: class_by_key[label.casefold()] for label in labels}
    if all(map(str.isdecimal, labels)):
        sorted_labels = sorted(labels, key=int)
        for index, label in enumerate(labels):
            if label != sorted_labels[index]:
                raise InputError(
                    f"In {path}, the label {label} is {classes[index]!r} to GSEA, which uses the order of appearance, "
                    f"but {classes[sorted_labels.index(label)]!r} to GenePattern, which uses the number. "
                    f"Replace the numbers with the names ({format_list(classes)}).",
                    code="ambiguous_input",
                    setting="samples",
                )
    return dict(zip(labels, classes, strict=True))


def _has_field_names_in_header(table: pd.DataFrame, role_columns: Collection[str]) -> bool:
    """Return whether the columns are fields. A field is all numeric or all text, whereas a sample mixes both."""
    if set(map(normalise_name, role_columns)) & set(map(normalise_name, map(str, table.columns))):
        return True
    cells = table.iloc[:_MAX_INSPECTED_CELLS_PER_AXIS, 1:_MAX_INSPECTED_CELLS_PER_AXIS].map(to_text)
    is_numeric = cells.map(is_number).astype(float).mask(cells.map(str.lower).isin(MISSING_TOKENS))
    variance_in_columns = is_numeric.var(axis=0, ddof=0).mean()
    variance_in_rows = is_numeric.var(axis=1, ddof=0).mean()
    return len(table) > 2 and _MIN_TYPE_VARIANCE_RATIO * variance_in_columns < variance_in_rows
