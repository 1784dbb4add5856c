"""The input node that transforms one view's measured values to standardised features without missing values."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.predictor.node import Node, node_dataclass
from polyomic.predictor.nodes.transforms import (
    BatchEffects,
    NeighbourImputer,
    Normalisation,
    PromoterMap,
    SizeFactorCorrection,
)

ImputationMethod = Literal["cause", "mean", "knn", "limit"]

#: If training had no undetected value, a new one lies this many standard deviations below the training mean. That is
#: the expected minimum of about 400 normal values.
_DEFAULT_LIMIT_SD = 3


@dataclass(frozen=True, eq=False)
class MissingValuePolicy:
    """The meaning of a view's zeros and missing values: undetected (below the detection limit) or not measured."""

    #: The values that are codes for a missing value, not abundances.
    missing_rule: Literal["none", "zeros", "zeros and below"]
    #: "cause" treats those values as undetected, and "limit" all missing values. "mean" and "knn" treat none so.
    imputation: ImputationMethod
    #: The value of an absent feature, for assays whose tables list only the features that were detected.
    unlisted_value: float | None = None

    def __call__(self, values: np.ndarray, view: View, features: pd.Index) -> np.ndarray:
        """Apply the policy in place to `values`, the `features` of `view`, and return a mask of the undetected ones."""
        if self.unlisted_value is not None:
            values[np.ix_(view.present_mask, ~view.has_features(features))] = self.unlisted_value
        undetected_mask = view.select_undetected(features)
        if self.missing_rule != "none":
            is_zero = values == 0 if self.missing_rule == "zeros" else values <= 0
            np.putmask(values, is_zero, np.nan)
            undetected_mask |= is_zero
        if self.imputation == "limit":  # A feature or sample that the table lacks was not measured.
            return np.isnan(values) & view.present_mask[:, None] & view.has_features(features)
        return undetected_mask if self.imputation == "cause" else np.zeros(values.shape, dtype=bool)

    @property
    def has_detection_limit(self) -> bool:
        """Whether any value can be undetected."""
        return self.imputation == "limit" or (self.imputation == "cause" and self.missing_rule != "none")


@node_dataclass
class ViewTransform(Node):
    """The fitted preprocessing of one view. The fields are in the order in which they are applied."""

    is_input: ClassVar = True

    view: str
    input_features: pd.Index
    missing_policy: MissingValuePolicy
    normalisation: Normalisation
    promoters: PromoterMap | None
    batch_effects: BatchEffects | None
    #: The indices of the output features among `input_features` or, with `promoters`, among their genes.
    columns: np.ndarray
    #: The value imputed for undetected entries. Like `mean` and `scale`, it has shape (n_columns,).
    detection_limit: np.ndarray | None
    mean: np.ndarray
    size_factor_correction: SizeFactorCorrection | None
    #: The inverse standard deviations.
    scale: np.ndarray
    #: In standard deviations.
    clip: float
    knn_imputer: NeighbourImputer | None
    #: Whether it was fitted for a panel, by `Preprocessor(featurewise=True)`.
    is_featurewise: bool

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def features(self) -> pd.Index:
        """The names of the output columns."""
        names = self.input_features if self.promoters is None else self.promoters.genes
        return names[self.columns]

    @property
    def has_size_factors(self) -> bool:
        """Whether a size factor is estimated from reference features, and removed."""
        return bool(len(self.normalisation.reference_columns) or self.size_factor_correction)

    @property
    def has_training_samples(self) -> bool:
        return self.knn_imputer is not None

    def __call__(self, cohort: Cohort) -> View:
        """Return the preprocessed view of `cohort`. A sample that lacks the view gets a row of zeros."""
        view = cohort.views.get(self.view)
        if view is None or not self.n_columns:
            return View(np.zeros((len(cohort), self.n_columns), np.float32), self.features, np.zeros(len(cohort), bool))
        values = view.select_observed(self.input_features)
        undetected_mask = self.missing_policy(values, view, self.input_features)
        values, undetected_mask = average_promoters(self.normalisation(values), undetected_mask, self.promoters)
        if self.batch_effects is not None:
            values = self.batch_effects(values, cohort.get_batches(self.view))
        values = take_columns(values, self.columns)
        if self.detection_limit is not None:
            np.copyto(values, self.detection_limit, where=take_columns(undetected_mask, self.columns))
            if self.is_featurewise:  # A signature can then express the detection limit as a lower bound.
                np.maximum(values, self.detection_limit, out=values)
        elif view.undetected_mask is not None:
            default_limit = self.mean - _DEFAULT_LIMIT_SD / np.maximum(self.scale, 1e-30)
            np.copyto(values, default_limit, where=take_columns(undetected_mask, self.columns))
        return self.standardise_in_place(values)

    def standardise_in_place(self, values: np.ndarray) -> View:
        """Centre, scale, clip and impute `values`, of shape (n_samples, n_columns), and return them as a view."""
        missing_mask = np.isnan(values)
        values -= self.mean
        np.copyto(values, 0, where=missing_mask)
        if self.size_factor_correction is not None:
            self.size_factor_correction.correct_in_place(values)
        return self.scale_in_place(values, missing_mask)

    def scale_in_place(self, values: np.ndarray, missing_mask: np.ndarray) -> View:
        """Scale, clip and impute the centred and corrected `values`, and return them as a view."""
        values *= self.scale
        np.clip(values, -self.clip, self.clip, out=values)
        if self.knn_imputer is not None:
            self.knn_imputer.impute_in_place(values, missing_mask)
        present_mask = np.logical_not(missing_mask.all(axis=1))
        return View(values, self.features, present_mask, missing_mask if missing_mask.any() else None)

    def compute_coverage(self, cohort: Cohort) -> float:
        """Return the fraction of `input_features` that `cohort` has.

        A compositional table may list only the detected features. For such a table, return the fraction of its total
        abundance that lies in `input_features`, if that is larger.
        """
        view = cohort.views[self.view]
        feature_fraction = float(view.has_features(self.input_features).mean())
        unlisted_value = self.missing_policy.unlisted_value
        if unlisted_value is None or not feature_fraction:
            return feature_fraction
        if self.is_featurewise:  # A panel's few features are not expected to hold most of the abundance.
            return 1.0
        abundances = np.nansum(view.values[view.present_mask] - unlisted_value, axis=0).clip(0) + 1e-30
        return max(feature_fraction, abundances[view.features.isin(self.input_features)].sum() / abundances.sum())

    def select_features(self, indices: np.ndarray) -> Self:
        """Return a transform that outputs only the columns at `indices`, and reads only the inputs that they need.

        `indices` must include the reference columns of any `size_factor_correction`.
        """
        correction = self.size_factor_correction
        subset = replace(
            self,
            columns=self.columns[indices],
            detection_limit=None if self.detection_limit is None else self.detection_limit[indices],
            mean=self.mean[indices],
            size_factor_correction=None if correction is None else correction.take_columns(indices),
            scale=self.scale[indices],
            knn_imputer=None if self.knn_imputer is None else self.knn_imputer.take_columns(indices),
        )
        if self.promoters is not None or self.normalisation.function == "clr":
            return subset  # These steps combine the inputs.
        input_columns = np.union1d(subset.columns, self.normalisation.reference_columns)
        reference_columns = np.searchsorted(input_columns, self.normalisation.reference_columns)
        return replace(
            subset,
            input_features=self.input_features[input_columns],
            normalisation=replace(self.normalisation, reference_columns=reference_columns),
            batch_effects=None if self.batch_effects is None else self.batch_effects.take_columns(input_columns),
            columns=np.searchsorted(input_columns, subset.columns),
        )

    def validate_fields(self) -> None:
        arrays = [array for array in (self.mean, self.scale, self.detection_limit) if array is not None]
        if any(array.shape != (self.n_columns,) for array in arrays) or np.isnan(self.mean + self.scale).any():
            raise ValueError(f"the arrays of view {self.view!r} do not match its features")
        if self.input_features.has_duplicates or len(self.features) != self.n_columns:
            raise ValueError(f"the features of view {self.view!r} are not unique")
        if self.n_columns:
            # Transforming a dummy sample raises if the shapes of the steps disagree.
            ones = np.ones((1, len(self.input_features)), np.float32)
            values, _ = average_promoters(self.normalisation(ones), np.zeros(ones.shape, dtype=bool), self.promoters)
            if self.batch_effects is not None:
                values = self.batch_effects(values, np.array(self.batch_effects.batches[:1]))
            self.standardise_in_place(values[:, self.columns])


def average_promoters(
    values: np.ndarray, undetected_mask: np.ndarray, promoters: PromoterMap | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` and `undetected_mask` by gene, or unchanged if `promoters` is None.

    A gene is undetected if none of its CpGs is observed and any of them is undetected.
    """
    if promoters is None:
        return values, undetected_mask
    gene_means = promoters(values)
    return gene_means, np.isnan(gene_means) & (promoters(undetected_mask.astype(np.float32)) > 0)


def take_columns(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `values[:, columns]`, without a copy if that selects every column in order."""
    if len(columns) == values.shape[1] and np.array_equal(columns, np.arange(len(columns))):
        return values
    return values.take(columns, axis=1, mode="wrap")  # That mode omits the bounds check, a third of the time.
