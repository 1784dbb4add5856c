"""Recognising from its annotation alone that a table's rows are cells. docs/cells.md lists the rules.

The thresholds are heuristics. They separate the cells of a sample from the visits, tissues or sorted populations of a
subject, which are fewer and which a column tells apart.
"""

import re
from collections.abc import Sequence
from string.templatelib import Template
from typing import NamedTuple

import pandas as pd

from polyomic.data.column_names import is_id_header, is_technical_header, is_trait_header
from polyomic.data.roles import Roles
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting

#: The median number of rows of a sample, with and without an annotation that only cells have.
_MIN_ROWS_WITH_ANNOTATION = 20
_MIN_ROWS_WITHOUT_ANNOTATION = 50
#: More rows than this share their sample and every design column. Bulk experiments stop at triplicates.
_MAX_REPLICATES = 3
#: A column with fewer levels may hold kinds of sample, such as tumour and normal.
_MIN_SAMPLES = 4
#: A column with any header identifies samples if it determines the outcome, and has this many levels for each class.
_MIN_SAMPLES_PER_CLASS = 3
#: Without a column of samples: more rows than a 384-well plate of barcoded bulk libraries, and than the largest
#: studies of cell lines or sorted populations.
_MIN_BARCODED_ROWS = 500
_MIN_LABELLED_ROWS = 5000
_MAX_INSPECTED_NAMES = 1000

#: These two match the names of rows.
_BARCODE_PATTERN = re.compile("[ACGT]{12}")
_CELL_NAME_PATTERN = re.compile(r"(?<![A-Za-z])[Cc]ell[\W_]?\d")
#: The others match headers in lower case, without punctuation.
_CELL_TYPE_PATTERN = re.compile("cell(type|ontologyclass|label|state|class|annotation)")
_CLUSTER_PATTERN = re.compile("annotation|cluster|leiden|louvain|lineage|population|subset")
_CELL_METRIC_PATTERN = re.compile("doublet|scrublet|seurat|^n(count|feature)(rna|adt|sct)")
_CELL_ID_PATTERN = re.compile("^cell(id|barcode)?$")
_SAMPLE_PATTERN = re.compile("origident|biosample(id)?|ind(cov)?|pid")
_ROW_ID_PATTERN = re.compile("ids?|barcode|obsnames")
_DESIGN_PATTERN = re.compile("visit|time|hour|day|week|month|date|tissue|drug|compound|dose|treatment|stim|replicate")


class CellColumns(NamedTuple):
    """The likely columns of a table of cells, the most likely first."""

    sample_ids: list[str]
    cell_types: list[str]


def detect_cell_columns(observations: pd.DataFrame, roles: Roles, *, is_container: bool = True) -> CellColumns | None:
    """Return the likely columns if the rows of `observations`, which are named by its index, are cells.

    A table that is not from a container, such as an AnnData, also needs an annotation that only cells have.
    """
    n_rows = len(observations)
    if n_rows < _MIN_ROWS_WITH_ANNOTATION:
        return None
    table = observations.loc[:, ~observations.columns.duplicated()].rename(columns=str)
    type_columns = _find_label_columns(table, _CELL_TYPE_PATTERN)
    is_barcoded = _has_row_names(table, _BARCODE_PATTERN) or _has_header(table, _CELL_METRIC_PATTERN)
    # Cell lines and sorted populations may have these too.
    has_cell_labels = type_columns or _has_row_names(table, _CELL_NAME_PATTERN) or _has_header(table, _CELL_ID_PATTERN)
    is_annotated = is_barcoded or bool(has_cell_labels)
    if not (is_annotated or is_container):
        return None

    sample_columns = _find_sample_columns(table, roles, is_annotated=is_annotated)
    if sample_columns:
        design_columns = [*sample_columns, *type_columns, *_find_design_columns(table)]
        is_cell_level = _has_many_replicates(table, design_columns, is_annotated=is_annotated)
    else:
        is_large_container = is_container and is_annotated and n_rows >= _MIN_LABELLED_ROWS
        is_cell_level = is_large_container or (is_barcoded and n_rows >= _MIN_BARCODED_ROWS)
    if not is_cell_level:
        return None
    cluster_columns = _find_label_columns(table, _CLUSTER_PATTERN)
    return CellColumns(sample_columns, list(dict.fromkeys([*type_columns, *cluster_columns])))


def make_cell_level_error(source_name: str, columns: CellColumns, remedy: str | Template) -> InputError:
    """Return the error for cells that were given as samples. `remedy` follows the likely `columns`."""
    alternatives = "".join(
        f" The {noun} may be in {format_list(names)}."
        for noun, names in (("samples", columns.sample_ids), ("cell types", columns.cell_types))
        if len(names) > 1
    )
    return InputError(
        t"The rows of {source_name} are cells, and the cells of one sample are not independent.{alternatives} {remedy}",
        code="missing_setting",
        setting="cell_type",
    )


def format_aggregation_settings(columns: CellColumns) -> Template:
    """Return the settings that aggregate a table with these `columns`, for a message."""
    sample_id = Setting("id", next(iter(columns.sample_ids), "COLUMN"))
    if columns.cell_types:
        return t"{sample_id} and {Setting('cell_type', columns.cell_types[0])}"
    return t"{sample_id} and {Setting('cell_type', 'none')}, or a column of cell types in place of none"


def _has_row_names(table: pd.DataFrame, pattern: re.Pattern[str]) -> bool:
    names = table.index[:: len(table) // _MAX_INSPECTED_NAMES + 1]
    return sum(bool(pattern.search(str(name))) for name in names) > len(names) / 2


def _has_header(table: pd.DataFrame, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(_normalise(name)) for name in table.columns)


def _find_sample_columns(table: pd.DataFrame, roles: Roles, *, is_annotated: bool) -> list[str]:
    """Return the columns that identify samples or subjects, those with the most levels first."""
    level_counts = {
        name: table[name].nunique()
        for name in table.columns
        if name == roles.id or is_id_header(_normalise(name)) or _SAMPLE_PATTERN.fullmatch(_normalise(name))
    }
    # Plate-based protocols give each cell a sample accession of its own.
    level_counts = {
        name: n_levels
        for name, n_levels in level_counts.items()
        if 0 < n_levels <= len(table) / 2 or not (is_annotated or _ROW_ID_PATTERN.fullmatch(_normalise(name)))
        if n_levels
    }
    if max(level_counts.values(), default=0) < 2:
        level_counts |= _find_columns_nested_in_outcome(table, roles)
    return sorted(level_counts, key=lambda name: (-level_counts[name], name))


def _find_columns_nested_in_outcome(table: pd.DataFrame, roles: Roles) -> dict[str, int]:
    """Return the number of levels of each column that has many rows a level, all with one outcome."""
    outcome = roles.outcome or roles.time
    n_classes = table[outcome].nunique() if outcome is not None and outcome in table else 0
    if outcome is None or n_classes < 2:
        return {}
    # A numeric outcome has a value for each sample.
    is_numeric = roles.time is not None or pd.api.types.is_float_dtype(table[outcome])
    min_levels = max(_MIN_SAMPLES_PER_CLASS * (2 if is_numeric else n_classes), n_classes)
    level_counts = {}
    for name in table.columns.drop(outcome):
        is_cell_label = any(pattern.search(_normalise(name)) for pattern in (_CELL_TYPE_PATTERN, _CLUSTER_PATTERN))
        if (
            is_cell_label
            or is_trait_header(name)
            or is_technical_header(name)
            or pd.api.types.is_float_dtype(table[name])
        ):
            continue
        n_levels = table[name].nunique()
        has_large_levels = min_levels <= n_levels <= len(table) / _MIN_ROWS_WITH_ANNOTATION
        if has_large_levels and table.groupby(name, observed=True)[outcome].nunique().max() == 1:
            level_counts[name] = n_levels
    return level_counts


def _has_many_replicates(table: pd.DataFrame, design_columns: Sequence[str], *, is_annotated: bool) -> bool:
    """Return whether the levels of the first of `design_columns` have many rows that the others do not tell apart."""
    row_counts = table[design_columns[0]].value_counts().loc[lambda counts: counts > 0]
    if is_annotated:
        min_rows = _MIN_ROWS_WITH_ANNOTATION
    else:
        min_rows = _MIN_ROWS_WITHOUT_ANNOTATION if len(row_counts) >= _MIN_SAMPLES else _MIN_BARCODED_ROWS
    if row_counts.median() < min_rows:
        return False
    return len(table) > _MAX_REPLICATES * len(table[list(set(design_columns))].drop_duplicates())


def _find_design_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that tell a subject's samples apart. A cell's continuous pseudotime is none of them."""
    names = [name for name in table.columns if _DESIGN_PATTERN.search(_normalise(name))]
    return [name for name in names if table[name].dtype.kind != "f"] + _find_label_columns(table, _DESIGN_PATTERN)


def _find_label_columns(table: pd.DataFrame, pattern: re.Pattern[str]) -> list[str]:
    """Return the columns with a header that has `pattern` and with repeated levels, the shortest header first."""
    names = [name for name in table.columns if pattern.search(_normalise(name))]
    names = [name for name in names if 1 < table[name].nunique() <= len(table) / _MAX_REPLICATES]
    return sorted(names, key=lambda name: (len(name), name))


def _normalise(header: str) -> str:
    """Return `header` in lower case, without punctuation and without the prefix of a modality, as in `rna:donor`."""
    return "".join(filter(str.isalnum, header.rpartition(":")[2].casefold()))
