"""Inferring the layout of a long (tidy) table from its column names."""

from collections.abc import Mapping, Sequence

from polyomic.data.column_names import is_feature_header, is_id_header, is_sample_header, is_unnamed_header
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.cycle_thresholds import infer_cycle_scale
from polyomic.io.layout import LongLayout
from polyomic.io.options import ReadContext
from polyomic.io.sheets.numbers import is_mostly_text
from polyomic.io.sheets.sheet import Header, Sheet, TableBody

_VALUE_HEADER_PATTERN = (
    "(normali[sz]ed|raw|log2?|relative|gene|est)?"
    "(values?|counts?|abundance|intensity|expression|concentration|measurement|level|tpm|fpkm|cpm|area|amount|beta"
    "|result|signal)"
)
_VIEW_HEADER_PATTERN = "view|omics?|modality|layer|block|datatype|assay"
_UNIT_HEADER_PATTERN = "(value|result|concentration|measurement)?(units?|uom)(ofmeasure(ment)?)?"
_AMBIGUOUS_FEATURE_HEADER_PATTERN = "name|key|assay|symbol"
#: Heuristic: a table with more columns, or with more sample IDs in its header, is taken to be wide. The options
#: `sample` and `feature` override both limits.
_MAX_LONG_TABLE_COLUMNS = 40
_MAX_SAMPLE_IDS_IN_HEADER = 2


def infer_long_layout(sheet: Sheet, header: Header, context: ReadContext) -> LongLayout | None:
    """Return a long layout if columns of samples, features and values are specified or can be identified."""
    options = context.options
    names = header.names
    is_explicit = options.sample is not None and options.feature is not None
    if not is_explicit and (
        len(names) > _MAX_LONG_TABLE_COLUMNS
        or options.sample_axis
        or context.count_known_samples(names[1:]) > _MAX_SAMPLE_IDS_IN_HEADER
    ):
        return None
    named_columns = [column for column, name in enumerate(names) if not is_unnamed_header(name)]
    feature_candidates = _rank_feature_columns(header, named_columns)
    if not (options.feature or feature_candidates):
        return None
    rows = [
        row.get_stripped_cells() for row in sheet.get_rows_below(header.line_number) if row.count_cells() == len(names)
    ]
    cells = dict(enumerate(zip(*rows, strict=True)))
    if not cells:
        return None

    sample_candidates = _rank_sample_columns(header, named_columns, cells, context)
    if not (options.sample or sample_candidates):
        return None
    sample_column = header.require_column(override=options.sample) if options.sample else sample_candidates[0]
    feature_column = header.require_column(override=options.feature) if options.feature else feature_candidates[0]
    # A column `id` without repeats is more likely to name the features of a wide table.
    has_sample_ids = is_sample_header(names[sample_column]) or context.has_known_samples(cells[sample_column])
    has_repeats = min(len(set(cells[sample_column])), len(set(cells[feature_column]))) <= len(rows) / 2
    if not (is_explicit or has_sample_ids or has_repeats):
        return None

    other_columns = [column for column in named_columns if column not in (sample_column, feature_column)]
    value_candidates = header.match_columns("values?") or header.match_columns(_VALUE_HEADER_PATTERN)
    if not value_candidates and (is_explicit or len(other_columns) == 1):
        value_candidates = [column for column in other_columns if not is_mostly_text(cells[column])]
    if options.value is None and len(value_candidates) != 1:
        if not (value_candidates or is_explicit):
            return None
        candidate_names = format_list(names[column] for column in value_candidates or other_columns)
        raise InputError(
            t"In {sheet.source_name}, the values may be in {candidate_names}. "
            t"Set {context.format_layout(value='COLUMN')}.",
            code="ambiguous_input",
        )
    view_columns = [column for column in header.match_columns(_VIEW_HEADER_PATTERN) if column in other_columns]
    value_column = header.require_column(override=options.value) if options.value else value_candidates[0]
    return LongLayout(
        format_name="a long table",
        body=TableBody(header),
        sample_column=sample_column,
        feature_column=feature_column,
        value_column=value_column,
        view_column=view_columns[0] if view_columns else None,
        unit_column=next(iter(header.match_columns(_UNIT_HEADER_PATTERN)), None),
        plate_column=header.find_column("Plate", "Plate ID", "Batch", "Batch ID"),
        panel_column=view_columns[0] if view_columns else None,
        cycle_scale=infer_cycle_scale(names[value_column]),
        is_inferred=not is_explicit,
    )


def _rank_sample_columns(
    header: Header, columns: list[int], cells: Mapping[int, Sequence[str]], context: ReadContext
) -> list[int]:
    """Return the columns named like IDs, or else the text columns with known IDs, with the most known IDs first."""
    candidates = [column for column in columns if is_id_header(header.names[column])]
    if not candidates:
        candidates = [
            column for column in columns if is_mostly_text(cells[column]) and context.count_known_samples(cells[column])
        ]
    return sorted(
        candidates,
        key=lambda column: (-context.count_known_samples(cells[column]), "sample" not in header.names[column].lower()),
    )


def _rank_feature_columns(header: Header, columns: list[int]) -> list[int]:
    """Return the columns named like features: "feature" and "variable" first, and ambiguous names last."""
    candidates = [column for column in columns if is_feature_header(header.names[column])]
    candidates += header.match_columns(_AMBIGUOUS_FEATURE_HEADER_PATTERN)
    preferred_columns = header.match_columns("feature|variable")
    return sorted(candidates, key=lambda column: column not in preferred_columns)
