"""Layouts: where a sheet holds its samples, features and values. Recognisers build them, and readers consume them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from polyomic.data.variants import AlleleOptions
from polyomic.io.sheets.sheet import TableBody

#: Regular expressions that select rows, by column index. The key None, for an absent column, is ignored.
type RowPatterns = Mapping[int | None, str]
TOTAL_LABELS = ("total", "grand total", "sum")
#: In a long table's sample column, this matches totals, rows of units and empty rows.
NON_SAMPLE_PATTERN = "|".join(["", *TOTAL_LABELS])


@dataclass(frozen=True)
class RowFlag:
    """A column in which a file marks rows as failed, or as no measurement of the study."""

    #: For the note that counts the rows. It completes "3 samples with ...".
    description: str
    #: None if the file lacks the column.
    column: int | None
    #: A regular expression for the marked cells, as for `match_rows`, or the limit above which a number is marked.
    criterion: str | float

    def match_rows(self, columns: Mapping[int, list[str]] | pd.DataFrame, n_rows: int) -> np.ndarray:
        """Return the mask of the marked rows, of shape (n_rows,)."""
        if self.column is None or isinstance(self.criterion, str):
            return match_rows({self.column: str(self.criterion)}, columns, n_rows)
        cells = pd.Series(columns[self.column])
        if not pd.api.types.is_numeric_dtype(cells):
            cells = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
        return cells.to_numpy(np.float32, na_value=np.nan) > np.float32(self.criterion)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The fields common to all layouts. A column is given by its index, or is None if the file lacks it."""

    #: For the reading note. It is empty for a wide table in no known format.
    format_name: str
    body: TableBody
    assay_type: str | None = None
    #: As for `View`.
    needs_size_factors: bool | None = None
    #: "ct" or "delta_ct" if the values are qPCR cycles.
    cycle_scale: str | None = None
    #: The column of gene symbols.
    gene_column: int | None = None
    #: The column that distinguishes features with the same name.
    qualifier_column: int | None = None
    #: Whether the qualifiers are IDs that hold across cohorts.
    has_feature_ids: bool = False
    #: Rows that are not measurements, such as decoys.
    drop_patterns: RowPatterns = field(default_factory=dict)
    #: Rows of control wells and blanks.
    control_patterns: RowPatterns = field(default_factory=dict)
    #: Rows that a cohort drops and counts, unless the `flagged` option keeps them.
    flags: Sequence[RowFlag] = ()
    #: The format's additional tokens for a missing value, in lower case.
    missing_tokens: Sequence[str] = ()
    #: Whether the file lists only detected features, so that any other feature is 0.
    omits_zeros: bool = False
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class WideLayout(Layout):
    """A matrix whose rows are named by `index_column`, and whose `value_columns` are named by `value_names`."""

    index_column: int
    value_columns: Sequence[int]
    value_names: Sequence[str]
    #: "rows" or "columns", or None to detect it from the sample IDs.
    sample_axis: str | None = "columns"
    #: The axis to use if detection finds no evidence.
    default_sample_axis: str = "columns"
    #: Annotation by field name, with an entry for each value column.
    column_metadata: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The columns of sample annotation, if the samples are in rows.
    metadata_columns: Sequence[int] = ()
    #: Each is empty, or has an entry for each value column.
    column_genes: Sequence[str] = ()
    column_qualifiers: Sequence[str] = ()
    control_column_mask: Sequence[bool] = ()
    #: The names of the features in columns that the file flags, by the flag's description.
    flagged_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The workbook's sheet that describes the samples.
    sample_sheet_name: str | None = None
    is_single_sample: bool = False
    allele_options: AlleleOptions = field(default_factory=AlleleOptions)
    #: Builds the name of a feature in a row from its cells in `index_column` and in each of `name_columns`.
    format_feature_name: Callable[..., str] | None = None
    name_columns: Sequence[int] = ()
    #: The remedy in the error message for a table without rows.
    empty_table_hint: str = "If it is cut off, copy it again."


@dataclass(frozen=True, kw_only=True)
class LongLayout(Layout):
    """A table with a row for each sample and feature. Without a `value_column`, each row has the value 1."""

    sample_column: int
    feature_column: int
    value_column: int | None
    view_column: int | None = None
    unit_column: int | None = None
    #: A sample may be on another plate for each panel.
    plate_column: int | None = None
    panel_column: int | None = None
    #: Whether a sample's rows of one feature are technical replicates, which are averaged.
    has_replicates: bool = False
    #: Rows whose feature was not detected. Without a `value_column`, they show only that their sample was measured.
    undetected_patterns: RowPatterns = field(default_factory=dict)
    #: Whether the only evidence for a long table is generic column names, such as "gene" and "count".
    is_inferred: bool = False


@dataclass(frozen=True, kw_only=True)
class SegmentLayout(Layout):
    """A table with a row for each sample and copy-number segment."""

    sample_column: int
    chromosome_column: int
    start_column: int
    end_column: int
    value_column: int


def factorize_cells(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's index into the distinct cells, and those. A categorical column is not hashed again."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and not cells.hasnans:
        return cells.cat.codes.to_numpy(), cells.cat.categories
    return pd.factorize(cells, use_na_sentinel=False)


def match_rows(patterns: RowPatterns, columns: Mapping[int, list[str]] | pd.DataFrame, n_rows: int) -> np.ndarray:
    """Return a mask of shape (n_rows,) for the rows in which any pattern matches the whole cell of its column.

    Letter case and surrounding whitespace are ignored.
    """
    is_match = np.zeros(n_rows, dtype=bool)
    for column, pattern in patterns.items():
        if column is None:
            continue
        # Cells repeat often, so each distinct cell is matched once.
        codes, distinct_cells = factorize_cells(pd.Series(columns[column]))
        texts = pd.Index(distinct_cells, dtype=object).fillna("").astype(str)
        is_match |= texts.str.fullmatch(rf"\s*({pattern})\s*", case=False)[codes]
    return is_match
