"""Reading a wide table as a matrix of samples × features."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.data.feature_names import FeatureQualifiers, disambiguate_names
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.io.cycle_thresholds import convert_to_expression, resolve_cycle_scale
from polyomic.io.flags import FlagCounter
from polyomic.io.layout import TOTAL_LABELS, WideLayout, match_rows
from polyomic.io.options import ReadContext
from polyomic.io.orientation import check_not_long_table, detect_sample_axis
from polyomic.io.parsed_view import ParsedView, check_matrix_size
from polyomic.io.sheets.numbers import NumberParser
from polyomic.io.sheets.sheet import MatrixBlock, Sheet

#: The rows in which STAR and HTSeq count the reads that they assign to no gene.
_UNASSIGNED_READ_LABELS = frozenset(
    {
        *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
        *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
        *("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"),
    }
)
_SUMMARY_LABELS = _UNASSIGNED_READ_LABELS | {
    convert_case(label) for label in TOTAL_LABELS for convert_case in (str.lower, str.upper, str.title, str.capitalize)
}


def read_wide_table(sheet: Sheet, layout: WideLayout, context: ReadContext) -> ParsedView:
    """Read the matrix that `layout` describes, drop its summary rows and columns, and put its samples in rows."""
    source_name = sheet.source_name
    header = layout.body.header
    if not layout.value_columns:
        raise InputError(
            f"{source_name} has no column of numbers, only {format_list(header.names)}.", code="invalid_input"
        )
    parser = NumberParser(source_name, sheet.separator, context, layout.missing_tokens)
    excluded_labels = _SUMMARY_LABELS | set(context.options.ignore)
    block, dropped_labels = _drop_non_data_rows(_read_matrix(sheet, layout, parser), layout, excluded_labels)
    text_cells, values = block
    if not len(values):
        raise InputError(f"{source_name} has no rows of values. {layout.empty_table_hint}", code="insufficient_data")
    data_columns = _find_data_columns(layout, values, excluded_labels)
    if len(data_columns) < values.shape[1]:
        values = values[:, data_columns]
    scale_notes = []
    if cycle_scale := resolve_cycle_scale(layout.cycle_scale, parser, context):
        values, scale_note = convert_to_expression(values, cycle_scale)
        scale_notes.append(scale_note)
        layout = replace(layout, assay_type="log_intensity")
    row_labels = pd.Index(text_cells[layout.index_column], dtype=object)
    column_labels = pd.Index(list(layout.value_names), dtype=object)[data_columns]
    matrix = pd.DataFrame(values, row_labels, column_labels, copy=False)

    sample_axis = context.options.samples or layout.sample_axis
    if sample_axis is None:
        index_name = header.names[layout.index_column]
        qualifiers = None if layout.qualifier_column is None else text_cells[layout.qualifier_column]
        check_not_long_table(source_name, row_labels, column_labels, index_name, qualifiers, context)
        detected_axis = detect_sample_axis(source_name, row_labels, column_labels, index_name, context)
        sample_axis = detected_axis or layout.default_sample_axis
    flag_counter = FlagCounter(layout.flags, context)
    if sample_axis == "rows":
        view = _build_view_from_rows(matrix, text_cells, layout)
        view = view.drop_samples(flag_counter.match_rows(text_cells, len(matrix)))
        if view.values.empty:
            flag_counter.check_no_rows_dropped(source_name, "sample")
    else:
        view = _build_view_from_columns(matrix, text_cells, layout, data_columns)

    has_read_counts = not _UNASSIGNED_READ_LABELS.isdisjoint(dropped_labels)
    notes = _list_notes(layout, sample_axis, data_columns, dropped_labels)
    return replace(
        view,
        notes=[*notes, *flag_counter.list_notes("sample"), *scale_notes, *parser.list_notes()],
        needs_size_factors=True if has_read_counts else layout.needs_size_factors,
        assay_type=layout.assay_type or ("counts" if has_read_counts else None),
        omits_zeros=layout.omits_zeros,
        is_generic_format=not layout.format_name,
        allele_options=layout.allele_options,
    )


def _read_matrix(sheet: Sheet, layout: WideLayout, parser: NumberParser) -> MatrixBlock:
    """Read the value columns, and the text columns that `layout` refers to, as one block."""
    referenced_columns = [
        layout.index_column,
        layout.qualifier_column,
        layout.gene_column,
        *layout.metadata_columns,
        *layout.drop_patterns,
        *layout.control_patterns,
        *(flag.column for flag in layout.flags),
        *layout.name_columns,
    ]
    text_columns = [column for column in dict.fromkeys(referenced_columns) if column is not None]
    n_columns = len(layout.value_columns)
    check_matrix_size(sheet.source_name, 1, n_columns)
    text_cells: dict[int, list[str]] = defaultdict(list)
    values = np.empty((0, n_columns), dtype=np.float32)
    for block in sheet.iter_blocks(layout.body, text_columns, layout.value_columns, parser):
        for column, cells in block.text_cells.items():
            text_cells[column] += cells
        start = len(values)
        n_rows = start + len(block.values)
        check_matrix_size(sheet.source_name, n_rows, n_columns)
        if start == 0:
            values = block.values
            continue
        # Resizing in place avoids the second copy of the matrix that concatenation would need.
        values = np.require(values, requirements=["C", "OWNDATA", "WRITEABLE"])
        values.resize((n_rows, n_columns), refcheck=False)  # pyrefly: ignore[deprecated]
        values[start:] = block.values
    return MatrixBlock(text_cells, values)


def _drop_non_data_rows(
    block: MatrixBlock, layout: WideLayout, excluded_labels: Set[str]
) -> tuple[MatrixBlock, list[str]]:
    """Drop excluded, decoy and empty rows. Also return the labels of the dropped rows, except the empty ones."""
    labels = block.text_cells[layout.index_column]
    drop_mask = match_rows(layout.drop_patterns, block.text_cells, len(labels))
    if not excluded_labels.isdisjoint(labels):
        drop_mask |= [label in excluded_labels for label in labels]
    dropped_labels = [labels[row] for row in np.flatnonzero(drop_mask)]
    if not all(labels):
        drop_mask |= (np.array(labels, dtype=object) == "") & np.isnan(block.values).all(axis=1)
    if not drop_mask.any():
        return block, dropped_labels
    kept_rows = np.flatnonzero(~drop_mask).tolist()
    text_cells = {column: [cells[row] for row in kept_rows] for column, cells in block.text_cells.items()}
    return MatrixBlock(text_cells, block.values[kept_rows]), dropped_labels


def _find_data_columns(layout: WideLayout, values: np.ndarray, excluded_labels: Set[str]) -> np.ndarray:
    """Return the indices of the columns of `values`, except the excluded and the entirely empty ones."""
    dropped_columns = [
        column
        for column, name in enumerate(layout.value_names)
        if name in excluded_labels or (not name and np.isnan(values[:, column]).all())
    ]
    return np.delete(np.arange(len(layout.value_names)), dropped_columns)


def _build_view_from_rows(matrix: pd.DataFrame, text_cells: Mapping[int, list[str]], layout: WideLayout) -> ParsedView:
    """Build the view of a `matrix` whose rows are samples."""
    names = layout.body.header.names
    metadata: dict[str, list[str]] = {}
    for column in dict.fromkeys((layout.index_column, *layout.metadata_columns)):
        # Olink repeats a field's name for each panel.
        name = f"{names[column]} {column + 1}" if names[column] in metadata else names[column]
        metadata[name] = text_cells[column]
    qualifiers = dict(zip(layout.value_names, layout.column_qualifiers, strict=False))
    genes = None
    if layout.column_genes:
        genes = pd.Series(list(layout.column_genes), list(layout.value_names), dtype=object)
    return ParsedView(
        values=matrix,
        genes=genes,
        qualifiers=FeatureQualifiers(qualifiers, layout.has_feature_ids),
        flagged_features=layout.flagged_columns,
        sample_metadata=pd.DataFrame(metadata, dtype=object),
        control_rows=np.flatnonzero(match_rows(layout.control_patterns, text_cells, len(matrix))).tolist(),
        has_samples_in_rows=True,
    )


def _build_view_from_columns(
    matrix: pd.DataFrame, text_cells: Mapping[int, list[str]], layout: WideLayout, data_columns: np.ndarray
) -> ParsedView:
    """Build the view of a `matrix` whose columns are samples. `data_columns` indexes `layout.value_columns`."""
    feature_names = text_cells[layout.index_column]
    if layout.format_feature_name is not None:
        name_cells = (text_cells[column] for column in layout.name_columns)
        feature_names = list(map(layout.format_feature_name, feature_names, *name_cells, strict=True))
    qualifiers = FeatureQualifiers()
    if layout.qualifier_column is not None:
        qualifier_cells = text_cells[layout.qualifier_column]
        feature_names = disambiguate_names(feature_names, qualifier_cells)
        qualifiers = FeatureQualifiers(dict(zip(feature_names, qualifier_cells, strict=True)), layout.has_feature_ids)
    matrix.index = pd.Index(feature_names, dtype=object)
    genes = None
    if layout.gene_column is not None:
        genes = pd.Series(text_cells[layout.gene_column], matrix.index, dtype=object)
    metadata = pd.DataFrame(dict(layout.column_metadata), range(len(layout.value_names)), dtype=object)
    is_control = np.isin(data_columns, np.flatnonzero(layout.control_column_mask))
    return ParsedView(
        values=matrix.T,
        genes=genes,
        qualifiers=qualifiers,
        flagged_features={
            flag.description: matrix.index[flag.match_rows(text_cells, len(matrix))].tolist() for flag in layout.flags
        },
        sample_metadata=metadata.iloc[data_columns].reset_index(drop=True),
        control_rows=np.flatnonzero(is_control).tolist(),
    )


def _list_notes(layout: WideLayout, sample_axis: str, data_columns: np.ndarray, dropped_labels: list[str]) -> list[str]:
    """Describe the format, the orientation, and the rows and columns that are not in the view."""
    names = layout.body.header.names
    used_columns = [layout.index_column, *np.array(layout.value_columns)[data_columns]]
    unused_names = list(dict.fromkeys(filter(None, np.delete(np.array(names, dtype=object), used_columns))))
    notes = [layout.format_name] if layout.format_name else []
    if not layout.is_single_sample:
        notes.append(f"samples in {sample_axis}")
    if layout.index_column != 0:
        notes.append(f"rows named by the column {format_list([names[layout.index_column]])}")
    if unused_names and not layout.is_single_sample:
        notes.append(f"set aside the columns {format_list(unused_names, 3)}")
    if dropped_labels:
        row_count = format_count(len(dropped_labels), "summary, decoy or ignored row")
        examples = f" ({format_list(dropped_labels, 3)})" if sample_axis == "columns" else ""  # never sample IDs
        notes.append(f"dropped {row_count}{examples}")
    return [*notes, *layout.notes]
