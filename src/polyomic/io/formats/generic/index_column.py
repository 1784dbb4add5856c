"""Finding the column that names a generic table's rows. Row numbers, annotation or values may precede it."""

import pandas as pd

from polyomic.data.column_names import is_unnamed_header
from polyomic.data.sample_ids import find_candidate_id_columns, has_conflicting_ids, has_numeric_ids
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.formats.generic.annotation import has_row_numbers, is_feature_annotation_header
from polyomic.io.formats.generic.header import TablePreview, is_index_header, is_same_series
from polyomic.io.options import ReadContext
from polyomic.io.sheets.sheet import normalise_name


def has_samples_in_header(preview: TablePreview, context: ReadContext) -> bool:
    """Return whether the numeric columns are named by sample IDs, or an annotation row has a role such as outcome.

    Numeric IDs in the header are outweighed by a column with the name and the IDs of a sample table's column.
    """
    names = [preview.header.names[column] for column in preview.numeric_columns]
    if not context.has_known_samples(names):
        row_labels = {normalise_name(row.get_first_cell()) for row in preview.annotation_rows}
        return not context.id_sets and not row_labels.isdisjoint(map(normalise_name, context.role_columns))
    known_names = [name for name in names if context.is_known_sample(name)]
    return not (has_numeric_ids(known_names) and _find_matching_id_columns(preview, context))


def find_index_column(preview: TablePreview, context: ReadContext, *, may_hold_samples: bool) -> int:
    """Return the column that an option specifies, or else the column of sample IDs, or else the first of names."""
    for requested_name in (context.options.sample, context.options.feature):
        if requested_name is not None:
            return preview.header.require_column(override=requested_name)
    names = preview.header.names
    named_columns = [column for column in preview.descriptive_columns if is_index_header(names[column])]
    # A model that was trained with the row numbers as its features' names still needs them.
    is_expected = context.expected_features is not None and context.expected_features.isin(preview.cells[0]).any()
    is_numbered = has_row_numbers(preview, 0) and (is_unnamed_header(names[0]) or not is_expected)
    if may_hold_samples:
        leading_columns = [0, 1] if is_numbered else [0]
        id_column = _find_sample_id_column(preview, [*leading_columns, *named_columns, *preview.text_columns], context)
        # Row numbers match numbered samples by chance, so a column named like an index takes precedence.
        if id_column is not None and not (id_column == 0 and is_numbered and named_columns):
            return id_column

    candidates = sorted({*filter(preview.is_mostly_unique, preview.text_columns), *named_columns})
    first_candidate = candidates[0] if candidates else None
    if 0 in preview.text_columns and first_candidate in (None, 1):
        return 0
    # Numeric IDs, such as Entrez's, often precede a column of symbols.
    if first_candidate == 1 and not is_numbered and _is_first_column_index_like(preview, context):
        return 0
    if first_candidate is not None:
        return first_candidate
    if is_unnamed_header(names[0]) or _is_first_column_index_like(preview, context):
        return 0
    raise InputError(
        t"In {preview.header.source_name}, no column names the rows: the first, {format_list(names[:1])}, holds values "
        t"like the others. Add the names, or set {context.format_layout(feature='COLUMN')} or "
        t"{context.format_layout(sample='COLUMN')}.",
        code="ambiguous_input",
    )


def _find_sample_id_column(preview: TablePreview, candidates: list[int], context: ReadContext) -> int | None:
    """Return the column that best matches the sample table. Raise an `InputError` if equal matches conflict."""
    names = preview.header.names
    all_candidates = dict.fromkeys([*candidates, *_find_matching_id_columns(preview, context)])
    columns = [column for column in all_candidates if context.has_known_samples(preview.cells[column])]
    id_series = [pd.Series(preview.cells[column], name=names[column], dtype=object) for column in columns]
    best_columns = [columns[index] for index in find_candidate_id_columns(id_series, context.count_known_samples)]
    if has_conflicting_ids([preview.cells[column] for column in best_columns]):
        raise InputError(
            t"In {preview.header.source_name}, the sample IDs may be in "
            t"{format_list(names[column] for column in best_columns)}, which pair the samples differently. "
            t"Set {context.format_layout(sample='COLUMN')}, or rename the correct column to 'id'.",
            code="ambiguous_input",
        )
    return best_columns[0] if best_columns else None


def _find_matching_id_columns(preview: TablePreview, context: ReadContext) -> list[int]:
    """Return the columns that hold sample IDs and have the name of a candidate ID column of the sample table."""
    return [
        column
        for column, cells in preview.cells.items()
        if preview.header.names[column] in context.id_columns and context.has_known_samples(cells)
    ]


def _is_first_column_index_like(preview: TablePreview, context: ReadContext) -> bool:
    """Return whether the numeric first column may hold IDs: it is mostly unique, and not named like its neighbours."""
    first_name, *next_names = preview.header.names[:3]
    return preview.is_mostly_unique(0) and not (
        context.is_known_sample(first_name)
        or any(is_same_series(first_name, name) for name in next_names)
        or is_feature_annotation_header(first_name)
    )
