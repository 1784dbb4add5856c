"""Finding the columns of a generic table that are not measurements. Numeric ones are identified by name alone."""

import re
from itertools import combinations

from polyomic.data.column_names import is_id_header, is_sample_header, is_unnamed_header
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.formats.generic.header import TablePreview, is_class_header, is_index_header
from polyomic.io.options import ReadContext
from polyomic.io.orientation import make_long_table_error
from polyomic.io.sheets.numbers import is_number
from polyomic.io.sheets.sheet import normalise_name
from polyomic.messages import Setting

_FEATURE_ANNOTATION_PATTERN = re.compile(
    "entrez(gene)?(ids?)?|description|(gene|locus|(ncbi)?tax|taxonomy|row|comp|chem)id|chr(om|omosome)?|strand"
    "|(tx|gene|chrom)?(start|end|stop)(position)?|pos(ition)?|(gene|transcript|effective|protein)?length"
    "|n(proteotypic)?sequences|(row)?(mz|rt|retentiontime)(med|min|max)?|mass|npeaks|pubchem(id)?|cm"
    "|.*detectionpval(ue)?"
)
_SAMPLE_ANNOTATION_PATTERN = re.compile(
    "(plate|batch|run|injection)(id|no|number|order)?|folds?|label|numotus|qc(deviation|warning).*"
)
_ROW_NUMBER_HEADER_PATTERN = re.compile("(row|line|serial|sl?r?)?(idx|index|no|nr|num(ber)?|order)|row|serial")
_OUTCOME_HEADERS = ("label", "phenotype", "diagnosis", "condition")
#: The columns of differential expression results, and of clinical tables.
_NON_MEASUREMENT_HEADER_PATTERN = re.compile(
    "basemean|log2?(foldchange|fc)|lfcse|p(value|val|adj)|adjpval|fdr|qvalue"
    "|age|sex|gender|stage|grade|bmi|(vital)?status|event|time.{0,8}|(os|pfs|pfi|dfs|dss)(time|ind|months|status)?"
)

# These limits are heuristic. Lower ones reject more valid matrices, and higher ones accept more clinical tables.
#: The number of text columns that a matrix may have, even if they outnumber its numeric columns.
_MAX_TEXT_COLUMNS = 2
#: The fraction of value columns that may be named like clinical fields or test statistics. One always may.
_MAX_NON_MEASUREMENT_FRACTION = 0.25

#: Heuristic: from these lengths on, measurements are not consecutive integers by chance: in order, and shuffled.
_MIN_CONSECUTIVE_ROWS = 6
_MIN_SHUFFLED_ROWS = 12

#: The search for a long table's two key columns covers tables with few value columns, and their first text columns.
_MAX_LONG_VALUE_COLUMNS = 3
_MAX_KEY_CANDIDATES = 10


def is_feature_annotation_header(name: str) -> bool:
    """Return whether `name` is a property of features, such as "Length" or "m/z"."""
    return bool(_FEATURE_ANNOTATION_PATTERN.fullmatch(normalise_name(name)))


def has_row_numbers(preview: TablePreview, column: int) -> bool:
    """Return whether `column` numbers the rows, by its name or by its values, even after sorting or filtering."""
    name, cells = preview.header.names[column], preview.cells[column]
    if not all(cell.removesuffix(".0").isdecimal() for cell in cells) or len(set(cells)) < len(cells):
        return False
    if is_unnamed_header(name) or (name != "NO" and _ROW_NUMBER_HEADER_PATTERN.fullmatch(normalise_name(name))):
        return True
    if len(cells) < _MIN_CONSECUTIVE_ROWS or is_index_header(name):
        return False
    numbers = [int(cell.removesuffix(".0")) for cell in cells]
    n_gaps = max(numbers) - min(numbers) + 1 - len(numbers)
    is_sorted = numbers == sorted(numbers)
    if len(numbers) < _MIN_SHUFFLED_ROWS:
        return is_sorted and not n_gaps and column <= 1
    return not n_gaps or (is_sorted and n_gaps < len(numbers))


def has_class_column(preview: TablePreview, index_column: int) -> bool:
    """Return whether class labels follow the sample IDs in `index_column`, as in MetaboAnalyst's format."""
    column = index_column + 1
    if column not in preview.cells:
        return False
    names = preview.header.names
    if not (is_sample_header(names[index_column]) or normalise_name(names[column]) in _OUTCOME_HEADERS):
        return False
    is_categorical = len(set(preview.cells[column])) > 1 and not preview.is_mostly_unique(column)
    return is_categorical and (column in preview.text_columns or is_class_header(names[column]))


def is_own_sample_table(preview: TablePreview, context: ReadContext) -> bool:
    """Return whether there is no other sample table, and a column has a role such as the outcome."""
    return not context.id_sets and any(preview.header.find_column(name) is not None for name in context.role_columns)


def find_annotation_columns(preview: TablePreview, context: ReadContext, *, has_samples_in_rows: bool) -> set[int]:
    """Return the columns of text and row numbers, those named like annotation, and those in the `ignore` option.

    A known sample's column is never inferred to be annotation. Nor is a model's feature, if it is numeric.
    """
    names = preview.header.names

    def is_annotation_name(name: str) -> bool:
        if _SAMPLE_ANNOTATION_PATTERN.fullmatch(normalise_name(name)) or is_id_header(name):
            return True
        return not has_samples_in_rows and is_feature_annotation_header(name)

    columns = {column for column in (0, 1, *preview.descriptive_columns) if has_row_numbers(preview, column)}
    if len(columns) > len(preview.numeric_columns) / 2:  # The measurements themselves are ranks.
        columns = {column for column in columns if is_unnamed_header(names[column])}
    columns.update(column for column in preview.descriptive_columns if is_annotation_name(names[column]))
    if is_own_sample_table(preview, context):
        clinical_columns = _find_non_measurement_columns(preview)
        columns.update(clinical_columns if len(clinical_columns) < len(preview.numeric_columns) / 2 else [])
    if context.expected_features is not None:
        columns = {column for column in columns if names[column] not in context.expected_features}
    columns.update(preview.text_columns, range(preview.n_corner_columns))
    if not has_samples_in_rows:
        columns = {column for column in columns if not context.is_known_sample(names[column])}
    if context.options.ignore:
        columns.update(column for column, name in enumerate(names) if name in context.options.ignore)
    return columns


def check_measurement_matrix(
    preview: TablePreview, index_column: int, value_columns: list[int], context: ReadContext
) -> None:
    """Raise an `InputError` if the table resembles a long table, a clinical table or the results of a test."""
    source_name = preview.header.source_name
    names = preview.header.names
    if len(value_columns) <= _MAX_LONG_VALUE_COLUMNS and (key_columns := _find_composite_key(preview)):
        key_names = format_list(names[column] for column in key_columns)
        raise make_long_table_error(source_name, f"the names in {key_names}", context)

    text_names = [names[column] for column in preview.text_columns if column != index_column]
    inspected_columns = [column for column in value_columns[: len(preview.cells)] if column in preview.cells]
    is_mostly_text = len(text_names) > _MAX_TEXT_COLUMNS and len(text_names) > sum(
        any(map(is_number, preview.cells[column])) for column in inspected_columns
    )
    non_measurement_names = [names[column] for column in _find_non_measurement_columns(preview)]
    if is_mostly_text or len(non_measurement_names) > max(1, _MAX_NON_MEASUREMENT_FRACTION * len(value_columns)):
        raise InputError(
            t"{source_name} is no matrix of measurements, to judge by its columns "
            t"{format_list(non_measurement_names or text_names)}. "
            t"If it describes the samples, give it as {Setting('samples')}. If it is a view, set "
            t"{context.format_layout(samples='rows')} or {context.format_layout(samples='columns')}.",
            code="ambiguous_input",
        )


def _find_non_measurement_columns(preview: TablePreview) -> list[int]:
    """Return the numeric columns that are named like clinical fields or test statistics."""
    names = preview.header.names
    columns = sorted(set(preview.descriptive_columns) - set(preview.text_columns))
    return [column for column in columns if _NON_MEASUREMENT_HEADER_PATTERN.fullmatch(normalise_name(names[column]))]


def _find_composite_key(preview: TablePreview) -> tuple[int, int] | None:
    """Return two text columns that each repeat their values, but together are unique, as in a long table."""
    repetitive_columns = [column for column in preview.text_columns if not preview.is_mostly_unique(column)]
    for first, second in combinations(repetitive_columns[:_MAX_KEY_CANDIDATES], 2):
        pairs = set(zip(preview.cells[first], preview.cells[second], strict=True))
        if len(pairs) == len(preview.cells[first]):
            return first, second
    return None
