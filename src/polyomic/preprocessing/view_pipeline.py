"""Fitting the `ViewTransform` of one view."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.arrays import count_by_column
from polyomic.data.cohort import Cohort
from polyomic.data.technical_columns import ChoiceSource
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.messages import Setting
from polyomic.predictor.nodes.preprocessing import (
    ImputationMethod,
    MissingValuePolicy,
    ViewTransform,
    average_promoters,
    take_columns,
)
from polyomic.predictor.nodes.transforms import NeighbourImputer, Normalisation, PromoterMap, SizeFactorCorrection
from polyomic.preprocessing.assay_detection import (
    infer_assay_type,
    is_discrete,
    is_zero_undetected,
)
from polyomic.preprocessing.combat import fit_combat
from polyomic.preprocessing.compositions import find_floor_value, is_leaf_taxon
from polyomic.preprocessing.normalisation import (
    compute_size_factor_slopes,
    describe_normalisation,
    drop_size_factors,
    fit_normalisation,
)
from polyomic.preprocessing.value_summary import MIN_FEATURES_TO_NORMALISE, ValueSummary, subsample_view_values

#: A heuristic. It is lenient, because a feature that is detected in only one small class can be a marker.
MAX_MISSING_FRACTION = 0.9
#: A heuristic. With 10 samples, a mean already has a standard error of a third of a standard deviation.
_MIN_REFIT_SAMPLES = 10
#: A bound that never applies. Clipping after a size-factor correction would make a panel non-additive in its features.
_NO_CLIP_SD = 1000.0
#: A sole reference feature is corrected to rounding errors, which this floor keeps from being scaled up.
_MIN_CORRECTED_VARIANCE = 1e-4


class PreprocessedView(NamedTuple):
    """The result of `ViewPipeline.fit_view`."""

    view_transform: ViewTransform
    #: The transformed training samples.
    view: View
    #: A description of the steps, for the user.
    note: str


@dataclass(frozen=True)
class ViewPipeline:
    """The parameters of a `Preprocessor`, resolved for one view."""

    assay_type: str
    impute: ImputationMethod | None
    promoter_genes: pd.Series | None
    max_missing: float
    clip: float
    featurewise: bool
    #: Whether size factors are removed. None if nothing states it: models then remove them, and tests try both ways.
    normalise: bool | None = None
    normalise_source: ChoiceSource = "inferred"
    #: Intensities and log counts have size factors only with at least this many features.
    min_normalised_features: int = MIN_FEATURES_TO_NORMALISE

    def fit_view(self, cohort: Cohort, name: str) -> PreprocessedView:
        """Fit the transform of the view `name`, applying each step to the training samples as it is fitted."""
        view = cohort.views[name]
        measured_features = view.features[view.name_order]
        values = view.select_observed(measured_features)
        missing_policy = self._choose_missing_policy(view)
        undetected_mask = missing_policy(values, view, measured_features)
        usable_columns = self._find_usable_columns(values, undetected_mask, view.present_mask)
        input_features = measured_features[usable_columns]
        values = take_columns(values, usable_columns)
        has_undetected = undetected_mask.any()
        undetected_mask = (
            take_columns(undetected_mask, usable_columns) if has_undetected else np.zeros(values.shape, bool)
        )

        assay_type = self.assay_type if len(input_features) else "none"
        has_enough_features = assay_type in ("counts", "composition") or values.shape[1] >= self.min_normalised_features
        normalise = self.normalise is not False and has_enough_features
        full_normalisation = fit_normalisation(assay_type, values, featurewise=self.featurewise, normalise=normalise)
        # A panel replaces the median-of-ratios size factors by a linear correction.
        normalisation = drop_size_factors(full_normalisation) if self.featurewise else full_normalisation
        promoters = None if self.promoter_genes is None else _build_promoter_map(input_features, self.promoter_genes)
        normalised, undetected_mask = average_promoters(normalisation(values), undetected_mask, promoters)
        columns = np.arange(normalised.shape[1])
        if normalised is not values:  # These steps can make a feature constant.
            columns = columns[_is_non_constant(normalised) | undetected_mask.any(axis=0)]
        values = normalised
        size_factor_correction = None
        if self.featurewise and promoters is None:
            size_factor_correction = _fit_size_factor_correction(full_normalisation, values, columns)

        batches = cohort.get_batches(name)
        batch_effects = None if batches is None or is_discrete(values) else fit_combat(values, batches)
        if batch_effects is not None:
            values = batch_effects(values, batches)

        values = take_columns(values, columns)
        detection_limit = None
        if missing_policy.has_detection_limit or undetected_mask.any():
            detection_limit = self._impute_undetected(values, take_columns(undetected_mask, columns), missing_policy)
        missing_mask = np.isnan(values)
        mean, scale = _centre_in_place(values, missing_mask, size_factor_correction)
        transform = ViewTransform(
            sources=(),
            view=name,
            input_features=input_features,
            missing_policy=missing_policy,
            normalisation=normalisation,
            promoters=promoters,
            batch_effects=batch_effects,
            columns=columns,
            detection_limit=detection_limit,
            mean=mean,
            size_factor_correction=size_factor_correction,
            scale=scale,
            clip=self.clip if size_factor_correction is None else _NO_CLIP_SD,
            knn_imputer=None,
            is_featurewise=self.featurewise,
        )
        standardised = transform.scale_in_place(values, missing_mask)
        if missing_policy.imputation == "knn":
            transform = replace(transform, knn_imputer=_fit_and_apply_knn_imputer(standardised))
        note = self._format_note(
            transform,
            standardised,
            measured_features,
            int(np.count_nonzero(undetected_mask)),
            has_batches=batches is not None,
        )
        return PreprocessedView(transform, standardised, note)

    def _choose_missing_policy(self, view: View) -> MissingValuePolicy:
        imputation = self.impute or "cause"
        if self.featurewise and imputation != "limit":  # A signature can express no other imputation.
            imputation = "cause"
        if self.assay_type == "composition":
            return MissingValuePolicy("none", imputation, 0.0)
        if self.assay_type == "log_composition":
            return MissingValuePolicy("none", imputation, find_floor_value(subsample_view_values(view)))
        # In a panel, the pseudocount already maps an intensity of 0 to the lowest value.
        if not is_zero_undetected(view, self.assay_type) or (self.featurewise and self.assay_type == "intensity"):
            return MissingValuePolicy("none", imputation)
        return MissingValuePolicy("zeros" if self.assay_type == "log_intensity" else "zeros and below", imputation)

    def _find_usable_columns(
        self, values: np.ndarray, undetected_mask: np.ndarray, present_mask: np.ndarray
    ) -> np.ndarray:
        """Return the indices of the columns that vary, in value or in detection, and are within `max_missing`."""
        n_observed = len(values) - count_by_column(np.isnan(values))
        is_variable = _is_non_constant(values) | (undetected_mask.any(axis=0) & (n_observed > 0))
        n_present = present_mask.sum()
        return np.flatnonzero(is_variable & (n_present - n_observed <= self.max_missing * n_present))

    def _impute_undetected(
        self, values: np.ndarray, undetected_mask: np.ndarray, missing_policy: MissingValuePolicy
    ) -> np.ndarray:
        """Set the undetected `values` to each feature's detection limit, in place, and return those limits."""
        detection_limit = np.fmin.reduce(values, axis=0)
        if self.assay_type != "none":  # Half-minimum imputation, on a log2 scale.
            detection_limit -= ValueSummary.from_values(values).log_unit if self.assay_type.startswith("log_") else 1
        if self.featurewise and missing_policy.missing_rule == "zeros":
            # A signature has only a lower bound, which must raise the code 0 to the limit.
            detection_limit = np.maximum(detection_limit, 0)
            np.maximum(values, detection_limit, out=values)
        np.copyto(values, detection_limit, where=undetected_mask)
        return detection_limit

    def _format_note(
        self, transform: ViewTransform, view: View, measured_features: pd.Index, n_undetected: int, has_batches: bool
    ) -> str:
        n_higher_ranks = int((~is_leaf_taxon(measured_features)).sum()) if "composition" in self.assay_type else 0
        n_dropped = len(measured_features) - len(transform.input_features)
        n_imputed = 0 if view.imputed_mask is None else int(np.count_nonzero(view.imputed_mask[view.present_mask]))
        n_absent = int((~view.present_mask).sum())

        clauses = [
            describe_normalisation(self.assay_type, transform.normalisation, is_normalised=transform.has_size_factors)
        ]
        if n_higher_ranks:
            clauses.append(f"{format_count(n_higher_ranks, 'feature')} taken as higher ranks, which sum others")
        if n_dropped:
            clauses.append(f"{format_count(n_dropped, 'constant or mostly missing feature')} dropped")
        if transform.promoters is not None:
            clauses.append(f"promoter CpGs averaged into {format_count(len(transform.promoters.genes), 'gene')}")
        if transform.batch_effects is not None:
            clauses.append(f"{len(transform.batch_effects.batches)} batches corrected by ComBat")
        elif has_batches:
            clauses.append("no batch corrected")
        clauses.append(f"{format_count(transform.n_columns, 'feature')} standardised")
        if n_undetected:
            clauses.append(f"{format_count(n_undetected, 'undetected value')} put at the detection limit")
        if n_imputed:
            fill_value = "their neighbours' mean" if transform.knn_imputer else "the training mean"
            clauses.append(f"{format_count(n_imputed, 'missing value')} imputed with {fill_value}")
        if n_absent:
            clauses.append(f"absent for {format_count(n_absent, 'sample')}")
        return "; ".join(clauses)


def refit_view_transform(original: ViewTransform, cohort: Cohort) -> ViewTransform:
    """Return a transform with the features of `original`, whose assay type, means and scales are those of `cohort`."""
    view = cohort.views[original.view]
    n_samples = view.present_mask.sum()
    if n_samples < _MIN_REFIT_SAMPLES:
        raise InputError(
            t"{Setting('scale', 'restandardise')} needs {_MIN_REFIT_SAMPLES} samples in each view, but view "
            t"{original.view!r} has {n_samples}. Add samples, or process the view as the training data were.",
            code="insufficient_data",
        )
    promoter_genes = None
    if (promoters := original.promoters) is not None:
        promoter_genes = pd.Series(promoters.genes[promoters.gene_indices], original.input_features[promoters.columns])
    assay_type = infer_assay_type(view)
    # Values on the scale of the training data are taken as given if those were. Raw values replacing logs are not.
    has_same_scale = original.normalisation.function == ("none" if assay_type.startswith("log_") else "log")
    pipeline = ViewPipeline(
        assay_type=assay_type,
        impute=original.missing_policy.imputation,
        promoter_genes=promoter_genes,
        max_missing=MAX_MISSING_FRACTION,
        clip=original.clip,
        featurewise=original.is_featurewise,
        normalise=original.has_size_factors or not has_same_scale,
        min_normalised_features=min(
            MIN_FEATURES_TO_NORMALISE, len(original.normalisation.reference_columns) or MIN_FEATURES_TO_NORMALISE
        ),
    )
    refitted = pipeline.fit_view(cohort, original.view).view_transform
    indices = refitted.features.get_indexer(original.features)
    is_absent = indices < 0
    if is_absent.all():
        raise InputError(
            f"None of the model's features varies in view {original.view!r}. Omit the view.",
            code="model_mismatch",
            setting="views",
        )
    refitted = replace(refitted, size_factor_correction=None).select_features(indices)
    if original.is_featurewise:
        # A panel keeps its reference features, since the new table may hold no others. That changes the scales.
        unscaled = replace(
            refitted,
            size_factor_correction=original.size_factor_correction,
            scale=np.ones_like(refitted.scale),
            clip=np.inf,
        )
        values = unscaled(cohort).values[view.present_mask]
        _, scale = _centre_in_place(values, np.isnan(values), None)
        refitted = replace(unscaled, scale=scale, clip=original.clip)
    # A scale of 0 holds an absent feature at the mean.
    return replace(refitted, scale=np.where(is_absent, 0, refitted.scale))


def _fit_size_factor_correction(
    normalisation: Normalisation, log_values: np.ndarray, columns: np.ndarray
) -> SizeFactorCorrection | None:
    """Fit the correction of `columns`, or return None if they include no reference feature of `normalisation`."""
    references = np.flatnonzero(np.isin(columns, normalisation.reference_columns))
    if not len(references):
        return None
    slopes = compute_size_factor_slopes(normalisation, log_values)[columns]
    return SizeFactorCorrection(references, slopes / max(slopes[references].mean(), 1e-6))


def _fit_and_apply_knn_imputer(view: View) -> NeighbourImputer:
    """Fit an imputer to the standardised `view`, and replace the mean imputation in `view` with its values."""
    missing_mask = np.zeros(view.values.shape, dtype=bool) if view.imputed_mask is None else view.imputed_mask
    imputer = NeighbourImputer(view.values.copy(), ~missing_mask)
    imputer.impute_in_place(view.values, missing_mask)
    return imputer


def _build_promoter_map(features: pd.Index, promoter_genes: pd.Series) -> PromoterMap:
    """Map the CpGs among `features` to their genes. `promoter_genes` holds gene names, indexed by CpG."""
    columns = features.get_indexer(promoter_genes.index)
    is_measured = columns >= 0
    gene_indices, genes = pd.factorize(promoter_genes[is_measured].to_numpy(), sort=True)
    return PromoterMap(pd.Index(genes, dtype=object), columns[is_measured], gene_indices)


def _centre_in_place(
    values: np.ndarray, missing_mask: np.ndarray, correction: SizeFactorCorrection | None
) -> tuple[np.ndarray, np.ndarray]:
    """Centre `values`, with 0 at `missing_mask`, and apply `correction`. Return their means and inverse deviations."""
    n_observed = np.maximum(len(values) - count_by_column(missing_mask), 1)
    np.copyto(values, 0, where=missing_mask)
    mean = (values.sum(axis=0, dtype=float) / n_observed).astype(np.float32)
    values -= mean
    np.copyto(values, 0, where=missing_mask)
    min_variance = 1e-37
    if correction is not None:
        correction.correct_in_place(values)
        min_variance = _MIN_CORRECTED_VARIANCE
    variance = np.einsum("ij,ij->j", values, values) / n_observed
    return mean, (1 / np.sqrt(np.maximum(variance, min_variance))).astype(np.float32)


def _is_non_constant(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
