"""The fitted steps of a `ViewTransform`. The package `preprocessing` fits them.

Throughout, `values` has shape (n_samples, n_features), with NaN for a missing value.
"""

import warnings
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy

from polyomic.arrays import compute_row_medians
from polyomic.exceptions import NewBatchWarning

NormalisationFunction = Literal["none", "log", "relog", "shift", "clr", "logit"]

#: Relative to the pseudocount. Normalised tables often hold rounding errors up to this size in place of 0.
_ZERO_TOLERANCE = 1e-10
#: The default of Bioconductor's `impute.knn`. The model file format fixes it.
_N_NEIGHBOURS = 10


@dataclass(frozen=True, eq=False)
class Normalisation:
    """The transform of measured values to an additive scale. docs/format.md defines each `function`.

    Size factors follow DESeq's median-of-ratios method (Anders and Huber, 2010), with the training samples as the
    reference, so that a sample's size factor depends on no other new sample.
    """

    function: NormalisationFunction = "none"
    #: The pseudocount that is added before a logarithm.
    offset: float = 1.0
    #: The features that determine the size factors, and their mean log abundances in training.
    reference_columns: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))
    reference_levels: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.float32))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        match self.function:
            case "none":
                return values
            case "log" | "relog":
                abundances = self._to_abundances(values)
                abundances /= np.exp(self.compute_log_size_factors(values))
                abundances += self.offset
                return np.log2(abundances, out=abundances)
            case "shift":
                shifted = values - self.compute_log_size_factors(values)
                np.copyto(shifted, 0, where=values == 0)
                return shifted
            case "clr":  # Centred log-ratios. A missing value is a proportion of 0, unless the whole row is missing.
                log_proportions = np.log2(normalise_to_proportions(values) + self.offset)
                is_absent = np.isnan(values).all(axis=1, keepdims=True)
                return np.where(is_absent, np.nan, log_proportions - log_proportions.mean(axis=1, keepdims=True))
            case "logit":  # M-values, with an offset that keeps beta values of 0 and 1 finite.
                values = np.clip(values, 0, 1)
                complements = 1.01 - values
                values += 0.01
                values /= complements
                return np.log2(values, out=values)

    def compute_log_abundances(self, values: np.ndarray) -> np.ndarray:
        """Return the natural logs of the abundances, with NaN for zeros. For "shift", `values` are logs already."""
        if self.function == "shift":
            return values
        abundances = self._to_abundances(values)
        np.putmask(abundances, abundances <= _ZERO_TOLERANCE * self.offset, np.nan)
        return np.log(abundances, out=abundances)

    def compute_log_size_factors(self, values: np.ndarray) -> np.ndarray:
        """Return an array of shape (n_samples, 1), on the scale of `compute_log_abundances`."""
        if not len(self.reference_columns):
            return np.zeros((len(values), 1), dtype=np.float32)
        log_ratios = self.compute_log_abundances(values.take(self.reference_columns, axis=1)) - self.reference_levels
        return compute_row_medians(log_ratios).astype(np.float32)[:, None]

    def _to_abundances(self, values: np.ndarray) -> np.ndarray:
        return invert_log2p1(values) if self.function == "relog" else np.maximum(values, 0)


@dataclass(frozen=True, eq=False)
class SizeFactorCorrection:
    """A linear size-factor correction, which keeps a panel's score a sum of terms in one feature each.

    From each centred log feature, it subtracts the mean of the reference features times that feature's coefficient.
    """

    reference_columns: np.ndarray
    #: Shape (n_features,). Each feature's slope on the log size factor, relative to the references' mean slope.
    coefficients: np.ndarray

    def correct_in_place(self, centred: np.ndarray) -> None:
        """Correct `centred`, of shape (n_samples, n_features)."""
        centred -= centred[:, self.reference_columns].mean(axis=1, keepdims=True) * self.coefficients

    def backproject_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert `weights` of the corrected features to equivalent weights of the uncorrected ones."""
        uncorrected_weights = weights.copy()
        uncorrected_weights[self.reference_columns] -= weights @ self.coefficients / len(self.reference_columns)
        return uncorrected_weights

    def take_columns(self, columns: np.ndarray) -> SizeFactorCorrection:
        """Return the correction of `columns`, which must be sorted and include the references."""
        return SizeFactorCorrection(np.searchsorted(columns, self.reference_columns), self.coefficients[columns])


@dataclass(frozen=True, eq=False)
class PromoterMap:
    """The averaging of each gene's observed promoter CpGs."""

    genes: pd.Index
    #: For each pair of a CpG and a gene, the CpG's column and the gene's index in `genes`.
    columns: np.ndarray
    gene_indices: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the means, of shape (n_samples, n_genes), with NaN where none of a gene's CpGs is observed."""
        ones = np.ones(len(self.columns), np.float32)
        shape = (values.shape[1], len(self.genes))
        membership = scipy.sparse.csr_array((ones, (self.columns, self.gene_indices)), shape)
        counts = (~np.isnan(values)).astype(np.float32) @ membership
        means = np.full(counts.shape, np.nan, dtype=np.float32)
        return np.divide(np.nan_to_num(values) @ membership, counts, out=means, where=counts > 0)


@dataclass(frozen=True, eq=False)
class BatchEffects:
    """A location and scale correction for each batch: `values * scale + shift`."""

    batches: tuple[str, ...]
    #: Both have shape (n_batches, n_features).
    scale: np.ndarray
    shift: np.ndarray

    @classmethod
    def from_combat(
        cls, batches: tuple[str, ...], mean: np.ndarray, sd: np.ndarray, gamma: np.ndarray, delta_squared: np.ndarray
    ) -> Self:
        """Convert ComBat's parameters: each feature's `mean` and `sd`, and each batch's standardised effects."""
        scale = delta_squared**-0.5
        return cls(batches, scale, mean - (mean + sd * gamma) * scale)

    def __call__(self, values: np.ndarray, batches: np.ndarray | None) -> np.ndarray:
        """Correct `values` in place and return them. Samples of an unseen batch stay unchanged, with a warning."""
        labels = pd.Series(np.full(len(values), None) if batches is None else batches)
        is_unseen = ~labels.isin(self.batches) & ~np.isnan(values).all(axis=1)
        if is_unseen.any():
            message = f"{is_unseen.sum()} of the samples have a new batch or none, and are not corrected."
            warnings.warn(message, NewBatchWarning, stacklevel=2)
        for batch, scale, shift in zip(self.batches, self.scale, self.shift, strict=True):
            in_batch = (labels == batch).to_numpy()
            values[in_batch] = values[in_batch] * scale + shift
        return values

    def take_columns(self, columns: np.ndarray) -> Self:
        """Return the correction of `columns`."""
        return replace(self, scale=self.scale[:, columns], shift=self.shift[:, columns])


@dataclass(frozen=True, eq=False)
class NeighbourImputer:
    """k-nearest-neighbour imputation from the training samples, equivalent to scikit-learn's `KNNImputer`."""

    #: The standardised training samples, with 0 where `observed_mask` is False.
    values: np.ndarray
    observed_mask: np.ndarray

    def impute_in_place(self, values: np.ndarray, missing_mask: np.ndarray) -> None:
        """Impute the standardised `values` at `missing_mask`, where they must be 0. Empty rows stay unchanged."""
        rows = np.flatnonzero(missing_mask.any(axis=1) & ~missing_mask.all(axis=1))
        queries = values[rows]
        query_observed = (~missing_mask[rows]).astype(np.float32)
        training_observed = self.observed_mask.astype(np.float32)
        # The distance is the mean squared difference over the features that both samples have.
        n_shared = query_observed @ training_observed.T
        squared_sums = (
            queries**2 @ training_observed.T - 2 * queries @ self.values.T + query_observed @ (self.values**2).T
        )
        distances = np.divide(squared_sums, n_shared, out=np.full_like(squared_sums, np.inf), where=n_shared > 0)
        for row, neighbour_order in zip(rows, distances.argsort(axis=1, kind="stable"), strict=True):
            columns = np.flatnonzero(missing_mask[row])
            candidates = np.ix_(neighbour_order, columns)
            is_observed = self.observed_mask[candidates]
            is_donor = is_observed & (is_observed.cumsum(axis=0) <= _N_NEIGHBOURS)
            values[row, columns] = (self.values[candidates] * is_donor).sum(axis=0) / is_donor.sum(axis=0)

    def take_columns(self, columns: np.ndarray) -> NeighbourImputer:
        """Return an imputer that uses only `columns`."""
        return NeighbourImputer(self.values[:, columns], self.observed_mask[:, columns])


def invert_log2p1(values: np.ndarray) -> np.ndarray:
    """Return the inverse of log2(x + 1), clipped so that it is non-negative and finite in float32."""
    amounts = np.clip(values, 0, 100)
    np.exp2(amounts, out=amounts)
    amounts -= 1
    return amounts


def normalise_to_proportions(values: np.ndarray) -> np.ndarray:
    """Scale each row to a sum of 1. Missing and negative values count as 0."""
    abundances = np.fmax(values, 0)
    return abundances / np.maximum(abundances.sum(axis=1, keepdims=True), 1e-30)
