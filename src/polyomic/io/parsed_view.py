"""A view as parsed from its file, before it is joined to the sample table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from polyomic.data.feature_names import FeatureQualifiers, find_omitted_features, rename_to_expected
from polyomic.data.variants import AlleleOptions
from polyomic.data.view import MAX_FEATURES, View
from polyomic.exceptions import InputError
from polyomic.formatting import format_count

#: The documented limit on a view's size: 8 GB as float32.
MAX_CELLS = 2_000_000_000


@dataclass(frozen=True, kw_only=True)
class ParsedView:
    """A view's values, with the metadata that its file provides."""

    #: Of shape (n_samples, n_features).
    values: pd.DataFrame
    #: Phrases that describe how the file was read. They contain no sample ID, since the report shows them.
    notes: Sequence[str] = ()
    assay_type: str | None = None
    #: As for `View`.
    needs_size_factors: bool | None = None
    #: Gene symbols, indexed by feature.
    genes: pd.Series | None = None
    qualifiers: FeatureQualifiers = field(default_factory=FeatureQualifiers)
    #: The names of the features that the file marks as controls or as unreliable, by the mark's description.
    flagged_features: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The file's sample annotation, in the row order of `values`.
    sample_metadata: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The row indices of the samples that the file marks as controls or blanks.
    control_rows: Sequence[int] = ()
    #: The IDs that a long table repeats with conflicting values.
    duplicate_ids: Sequence[str] = ()
    #: Whether a feature that the file does not list is 0, and not missing.
    omits_zeros: bool = False
    #: Whether the file is in no known format, so that any column may be a clinical field.
    is_generic_format: bool = False
    has_samples_in_rows: bool = False
    allele_options: AlleleOptions = field(default_factory=AlleleOptions)
    #: As for `View`. The counts are indexed by sample ID.
    cell_counts: pd.Series | None = None
    is_cell_type: bool = False

    def add_notes(self, *notes: str) -> ParsedView:
        """Return a copy with `notes` appended."""
        return replace(self, notes=[*self.notes, *notes])

    def replace_ids(self, sample_ids: list[str]) -> ParsedView:
        """Return a copy whose rows are named by `sample_ids`."""
        return replace(self, values=self.values.set_axis(pd.Index(sample_ids, dtype=object)))

    def annotate_view(self, view: View) -> View:
        """Return `view`, which holds these values in a cohort, with what their file states about them."""
        cell_counts = None
        if self.cell_counts is not None:
            # The appended NaN is selected by the row index -1, of a sample that the view lacks.
            cell_counts = np.append(self.cell_counts[self.values.index], np.nan)[view.source_rows]
        return replace(
            view,
            cell_counts=cell_counts,
            is_cell_type=self.is_cell_type,
            assay_type=self.assay_type,
            needs_size_factors=self.needs_size_factors,
            genes=self.genes,
            qualifiers=self.qualifiers,
            omits_zeros=self.omits_zeros,
            allele_options=self.allele_options,
        )

    def add_omitted_zeros(self, expected_features: pd.Index) -> ParsedView:
        """Add the `expected_features` that the file omits, such as a MAF file's unmutated genes, as columns of 0."""
        features = rename_to_expected(self.values.columns, self.qualifiers, expected_features, {})
        omitted_features = find_omitted_features(features, expected_features, self.assay_type)
        if omitted_features.empty:
            return self
        zeros = pd.DataFrame(0, self.values.index, omitted_features, dtype="float32")
        note = f"{format_count(len(omitted_features), 'feature')} of the model's not listed, and so 0"
        return replace(self, values=pd.concat([self.values, zeros], axis=1)).add_notes(note)

    def get_control_mask(self) -> np.ndarray:
        """Return `control_rows` as a boolean array of shape (n_samples,)."""
        return np.isin(np.arange(len(self.values)), self.control_rows)

    def drop_samples(self, drop_mask: np.ndarray) -> ParsedView:
        """Return the view without the samples for which `drop_mask`, of shape (n_samples,), is true."""
        if not drop_mask.any():
            return self
        keep_mask = ~drop_mask
        metadata = self.sample_metadata
        if len(metadata):
            metadata = metadata.loc[keep_mask].reset_index(drop=True)
        control_rows = np.flatnonzero(self.get_control_mask()[keep_mask]).tolist()
        return replace(self, values=self.values.loc[keep_mask], sample_metadata=metadata, control_rows=control_rows)


def check_matrix_size(source_name: str, n_rows: int, n_columns: int) -> None:
    """Raise an `InputError` if a matrix of this shape, in either orientation, exceeds the limits."""
    if max(n_rows, n_columns) > MAX_FEATURES or n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{source_name} has at least {n_rows:,} by {n_columns:,} values. The limits are "
            f"{MAX_FEATURES:,} features and {MAX_CELLS:,} values. Filter its features first.",
            code="limit_exceeded",
        )
