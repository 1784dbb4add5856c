"""One omics table, aligned to a cohort's samples."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from polyomic.data.detection import average_replicates, extract_undetected_mask
from polyomic.data.feature_names import FeatureQualifiers
from polyomic.data.probes import match_probe_aliases
from polyomic.data.variants import AlleleOptions
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.notes import Note

#: The widest view that is accepted. It is a limit of resources, and not of the statistics.
MAX_FEATURES = 2_000_000
#: A heuristic that bounds the cost of comparing samples, whose similarity changes little with more features.
_MAX_SUBSAMPLED_FEATURES = 5000
_COLUMN_CHUNK_SIZE = 4096
#: Matches within feature names that are joined by newlines.
_GENE_AS_DATE_PATTERN = re.compile(
    r"^(?:\d\d?[-. ]+(?:Feb|Mar|Mrz|Apr|Sep|Oct|Okt|Nov|Dec|Dez)|(?:Mar|Sep|Oct|Dec)-\d\d|\d{4}-\d\d-\d\d)(?![^\n|])",
    re.MULTILINE,
)


@dataclass(frozen=True, eq=False)
class View:
    """An omics table with a row for each sample of a cohort."""

    #: float32 of shape (n_samples, n_features), with NaN for missing values.
    values: np.ndarray
    features: pd.Index
    #: The samples that have this view. The other rows of `values` are undefined.
    present_mask: np.ndarray
    #: The entries of `values` that were imputed.
    imputed_mask: np.ndarray | None = None
    #: The assay type and each feature's gene, if the file format states them.
    assay_type: str | None = None
    genes: pd.Series | None = None
    #: True for raw values and False for concentrations or normalised values, if the file format states which.
    needs_size_factors: bool | None = None
    #: Each sample's row in the input table, or -1. The check for shifted IDs needs that order.
    source_rows: np.ndarray | None = None
    allele_options: AlleleOptions = field(default_factory=AlleleOptions)
    #: The entries that the input marks as not detected, if any. They are NaN in `values`.
    undetected_mask: np.ndarray | None = None
    qualifiers: FeatureQualifiers = field(default_factory=FeatureQualifiers)
    #: Whether a feature that the view's file does not list is 0, and not missing.
    omits_zeros: bool = False
    #: The number of cells that each sample's row aggregates, if the input had cells.
    cell_counts: np.ndarray | None = None
    #: Whether those are the cells of one type, whose abundance the cohort's view of proportions holds.
    is_cell_type: bool = False

    @cached_property
    def name_order(self) -> np.ndarray:
        """The column indices that sort the features by name."""
        names = self.features.tolist()
        return np.array(sorted(range(len(names)), key=names.__getitem__), dtype=int)

    def take(self, rows: np.ndarray) -> View:
        """Return the view of the samples that `rows` selects."""
        return replace(
            self,
            values=self.values[rows],
            present_mask=self.present_mask[rows],
            imputed_mask=None if self.imputed_mask is None else self.imputed_mask[rows],
            cell_counts=None if self.cell_counts is None else self.cell_counts[rows],
            source_rows=None if self.source_rows is None else self.source_rows[rows],
            undetected_mask=None if self.undetected_mask is None else self.undetected_mask[rows],
        )

    def append_zeros(self, features: pd.Index) -> View:
        """Return the view with a column of observed zeros for each of `features`."""
        padding = ((0, 0), (0, len(features)))
        return replace(
            self,
            values=np.pad(self.values, padding),
            features=self.features.append(features).astype(object),
            imputed_mask=None if self.imputed_mask is None else np.pad(self.imputed_mask, padding),
            undetected_mask=None if self.undetected_mask is None else np.pad(self.undetected_mask, padding),
        )

    def select_features(self, features: pd.Index) -> np.ndarray:
        """Return a copy of the columns of `features`, with NaN for those that the view lacks.

        An absent methylation probe gets the mean of the view's probes for the same site.
        """
        if self.features.equals(features):
            return self.values.copy()
        columns = self.features.get_indexer(features)
        values = self.values.take(columns, axis=1, mode="wrap")
        if (columns < 0).any():
            values[:, columns < 0] = np.nan
            pairs = match_probe_aliases(features, self.features)
            if len(pairs):
                means = pd.DataFrame(self.values.T[pairs["available"]]).groupby(pairs["requested"].to_numpy()).mean()
                values[:, means.index] = means.to_numpy().T
        return values

    def select_observed(self, features: pd.Index) -> np.ndarray:
        """Return the result of `select_features`, with NaN for imputed values and absent samples."""
        view = self
        if self.imputed_mask is not None:
            view = replace(self, values=np.where(self.imputed_mask, np.nan, self.values))
        values = view.select_features(features)
        values[~self.present_mask] = np.nan
        return values

    def select_undetected(self, features: pd.Index) -> np.ndarray:
        """Return the columns of `undetected_mask` for `features`, with False for those that the view lacks."""
        if self.undetected_mask is None:
            return np.zeros((len(self.values), len(features)), dtype=bool)
        columns = self.features.get_indexer(features)
        return self.undetected_mask[:, columns] & (columns >= 0) & self.present_mask[:, None]

    def has_features(self, features: pd.Index) -> np.ndarray:
        """Return a mask of the `features` that the view has. A methylation probe counts with or without its suffix."""
        is_available = features.isin(self.features)
        if not is_available.all():
            is_available[match_probe_aliases(features, self.features)["requested"]] = True
        return is_available

    def subsample_features(self) -> np.ndarray:
        """Return at most `_MAX_SUBSAMPLED_FEATURES` evenly spaced columns, for measuring similarity of samples."""
        stride = len(self.features) // _MAX_SUBSAMPLED_FEATURES + 1
        return np.ascontiguousarray(self.values[:, ::stride])


def validate_view_values(frame: pd.DataFrame, source_name: str) -> np.ndarray:
    """Return the values of `frame` as float32, without a copy if possible. Text and +inf raise an `InputError`."""
    n_features = frame.shape[1]
    if not 0 < n_features <= MAX_FEATURES:
        raise InputError(
            f"There are {n_features:,} features in {source_name}; give 1 to {MAX_FEATURES:,}.",
            code="limit_exceeded" if n_features else "insufficient_data",
        )
    if "" in frame.columns:
        raise InputError(
            f"Feature number {list(frame.columns).index('') + 1} in {source_name} has no name. Give it one.",
            code="invalid_input",
        )
    values = frame.to_numpy()
    is_text = np.False_
    if values.dtype.kind not in "biuf":
        numbers = frame.apply(pd.to_numeric, errors="coerce")
        values = numbers.to_numpy(float, na_value=np.nan)
        is_text = (numbers.isna() & frame.notna()).to_numpy()
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    # The maximum reveals an infinity without allocating a mask of the whole view.
    if is_text.any() or np.fmax.reduce(values, axis=None, initial=0) == np.inf:
        row, column = np.argwhere(is_text | (values == np.inf))[0].tolist()
        raise InputError(
            f"In {source_name}, {format_list([frame.iat[row, column]])} (sample {format_list([frame.index[row]])}, "
            f"feature {format_list([frame.columns[column]])}) is not a finite number. Correct it, or make it missing.",
            code="invalid_input",
        )
    return values


def has_observed_values(values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `values` that are not entirely NaN."""
    return ~np.isnan(np.fmax.reduce(values, axis=1))


def make_view(values: np.ndarray, features: pd.Index, rows: np.ndarray) -> View:
    """Build a view from the `rows` of `values`, where -1 marks an absent sample. Duplicate features are averaged."""
    aligned = np.empty((len(rows), values.shape[1]), dtype=np.float32)
    # Copying in chunks avoids a second full copy of a transposed table.
    for start in range(0, values.shape[1], _COLUMN_CHUNK_SIZE):
        columns = slice(start, start + _COLUMN_CHUNK_SIZE)
        aligned[:, columns] = values[rows, columns]
    aligned[rows < 0] = np.nan
    features = pd.Index(list(map(str, features)), dtype=object)
    if features.has_duplicates:
        means = average_replicates(pd.DataFrame(aligned.T, dtype=float), features.to_numpy())
        aligned = np.array(means.to_numpy(np.float32).T, order="C")
        features = means.index.astype(object)
    present_mask = has_observed_values(aligned)
    return View(aligned, features, present_mask, source_rows=rows, undetected_mask=extract_undetected_mask(aligned))


def describe_merged_features(view_name: str, input_features: pd.Index, features: pd.Index) -> list[Note]:
    """Return notes on the duplicates that `make_view` averaged, and on gene symbols that were converted to dates."""
    notes = []
    n_merged = len(input_features) - len(features)
    if n_merged:
        names = format_list(input_features[input_features.astype(str).duplicated()].unique(), 10)
        text = f"{view_name}: averaged {format_count(n_merged, 'feature')} into others of the same name: {names}."
        notes.append(Note(text, "merged"))
    dates = _GENE_AS_DATE_PATTERN.findall("\n".join(features))
    # If most names are dates, the features are not genes.
    if 0 < len(dates) < len(features) / 2:
        text = (
            f"{view_name}: {format_list(dates, 10)} look like genes that a spreadsheet made into dates, so that MARC1 "
            "and MARCH1 both became 1-Mar. Restore the names, to keep such genes apart and to find them in gene sets."
        )
        notes.append(Note(text, "merged"))
    return notes
