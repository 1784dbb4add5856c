"""Fitting a `ViewTransform` to each view, without importing scikit-learn, which takes longer than a small analysis."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.probes import add_probe_aliases
from polyomic.data.technical_columns import ChoiceSource
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.parameters import PositiveFloat, UnitInterval, check_parameters, define_estimator
from polyomic.predictor.feature_matching import match_feature_names
from polyomic.predictor.nodes.preprocessing import ImputationMethod
from polyomic.preprocessing.assay_detection import (
    find_alternative_assay_type,
    infer_assay_type,
    is_missing_undetected,
)
from polyomic.preprocessing.choices import PreprocessingChoice, infer_size_factor_need
from polyomic.preprocessing.normalisation import validate_preprocessing_options
from polyomic.preprocessing.value_summary import MAX_NEGATIVE_FRACTION, MIN_FEATURES_TO_NORMALISE, ValueSummary
from polyomic.preprocessing.view_pipeline import MAX_MISSING_FRACTION, ViewPipeline

#: The distance matrix of kNN imputation is quadratic in the samples: 400 MB at this size.
_MAX_KNN_SAMPLES = 10_000
#: The fractions of out-of-range values that contradict a stated assay type. They are well above those of
#: `infer_assay_type`, so that no fold rejects the type that was inferred from the whole cohort.
_MAX_STATED_NEGATIVE_FRACTION = 2 * MAX_NEGATIVE_FRACTION
_MAX_STATED_ABOVE_ONE_FRACTION = 0.05
_NON_NEGATIVE_ASSAY_TYPES = ("counts", "log_counts", "intensity", "composition", "beta")
#: The fewest features that are normalised on request. With fewer, the median ratio is one feature's own value.
_MIN_FEATURES_ON_REQUEST = 3


@define_estimator
class BasePreprocessor:
    """The parameters and methods of `Preprocessor`, which documents them."""

    kinds: Mapping[str, str] | None = None
    _: KW_ONLY
    normalise: Mapping[str, bool | Literal["auto"]] | None = None
    impute: Mapping[str, ImputationMethod] | None = None
    promoters: Mapping[str, pd.Series] | None = None
    max_missing: UnitInterval = MAX_MISSING_FRACTION
    clip: PositiveFloat = 5
    featurewise: bool = False

    def fit_transform(self, X: Cohort, y: Any = None) -> Cohort:
        """Fit each view's transform, and return the transformed cohort."""
        # Floating-point sums depend on the order of the rows, so fitting always uses the order of the IDs.
        if not X.sample_ids.is_monotonic_increasing:
            self.fit_transform(X.sort_by_id())
            return self.transform(X)
        results = {name: pipeline.fit_view(X, name) for name, pipeline in self.build_pipelines(X).items()}
        self.steps_ = {name: result.view_transform for name, result in results.items()}
        self.notes_ = [f"{name}: {result.note}." for name, result in results.items()]
        return X.replace_views({name: result.view for name, result in results.items()})

    def transform(self, X: Cohort) -> Cohort:
        """Apply each view's fitted transform to `X`."""
        input_features = {name: transform.input_features for name, transform in self.steps_.items()}
        cohort = match_feature_names(X, input_features, list(self.steps_.values()))
        return cohort.replace_views({name: transform(cohort) for name, transform in self.steps_.items()})

    def build_pipelines(self, X: Cohort) -> dict[str, ViewPipeline]:
        """Return the parameters resolved for each view of `X`, in order of view name."""
        self.validate_parameters(X)
        promoters = self.promoters or {}
        pipelines = {}
        for name, view in sorted(X.views.items()):
            assay_type = (self.kinds or {}).get(name) or infer_assay_type(view)
            impute = (self.impute or {}).get(name)
            if impute is None and "intensity" in assay_type:
                impute = "limit" if is_missing_undetected(view) else "cause"
            genes = add_probe_aliases(promoters[name], view.features) if name in promoters else None
            normalise, normalise_source = self._resolve_normalise(name, view, assay_type)
            is_requested = (self.normalise or {}).get(name) is True
            pipelines[name] = ViewPipeline(
                assay_type,
                impute,
                genes,
                self.max_missing,
                self.clip,
                self.featurewise,
                normalise,
                normalise_source,
                min_normalised_features=_MIN_FEATURES_ON_REQUEST if is_requested else MIN_FEATURES_TO_NORMALISE,
            )
        return pipelines

    def describe_choices(self, X: Cohort) -> list[PreprocessingChoice]:
        """Return each view's assay type and imputation, with their sources and alternatives.

        In the result of `resolve_config`, every choice counts as the user's.
        """
        choices = []
        for name, pipeline in self.build_pipelines(X).items():
            view = X.views[name]
            if name in (self.kinds or {}):
                choices.append(PreprocessingChoice(name, "kinds", pipeline.assay_type, "user", None))
            elif pipeline.assay_type == view.assay_type:
                choices.append(PreprocessingChoice(name, "kinds", pipeline.assay_type, "format", None))
            else:
                alternative = find_alternative_assay_type(view, pipeline.assay_type)
                choices.append(PreprocessingChoice(name, "kinds", pipeline.assay_type, "inferred", alternative))
            imputation = pipeline.impute or "cause"
            if name in (self.impute or {}):
                choices.append(PreprocessingChoice(name, "impute", imputation, "user", None))
            else:
                has_missing_values = np.isnan(view.values.min(axis=1))[view.present_mask].any()
                alternative = ("cause" if imputation == "limit" else "limit") if has_missing_values else None
                choices.append(PreprocessingChoice(name, "impute", imputation, "inferred", alternative))
        return choices

    def resolve_config(self, X: Cohort) -> Self:
        """Return an unfitted copy with the `kinds` and `impute` inferred from `X`, so that all folds share them.

        A view whose kind was inferred gets `normalise="auto"`, since a stated kind would imply True.
        """
        pipelines = self.build_pipelines(X)
        kinds = {name: pipeline.assay_type for name, pipeline in pipelines.items()}
        impute = {name: pipeline.impute for name, pipeline in pipelines.items() if pipeline.impute}
        inferred_views = [name for name in pipelines if name not in (self.kinds or {})]
        normalise = dict.fromkeys(inferred_views, "auto") | dict(self.normalise or {})
        return replace(self, kinds=kinds, normalise=normalise or None, impute=impute or None)

    def validate_parameters(self, X: Cohort) -> None:
        """Raise InputError for a parameter that is invalid, or that contradicts the data in `X`."""
        validate_preprocessing_options(self.kinds or {}, {})
        check_parameters(self, X.views)
        for name, assay_type in (self.kinds or {}).items():
            _check_assay_type(name, X.views[name], assay_type)
        for name, method in (self.impute or {}).items():
            if method == "knn" and len(X) > _MAX_KNN_SAMPLES:
                raise InputError(
                    t"Imputation by knn takes up to {_MAX_KNN_SAMPLES:,} samples, but the cohort has {len(X):,}. "
                    t"Set {Setting('impute', {name: 'cause'})}.",
                    code="limit_exceeded",
                )
        for name, genes in (self.promoters or {}).items():
            if not X.views[name].has_features(genes.index).any():
                raise InputError(
                    f"View {name!r} has none of the manifest's promoter CpGs ({format_list(genes.index[:3])}). "
                    "Use the manifest of the view's array.",
                    code="id_mismatch",
                    setting="annotations",
                )

    def _resolve_normalise(self, name: str, view: View, assay_type: str) -> tuple[bool | None, ChoiceSource]:
        """Return `ViewPipeline.normalise` for the view `name`, and its source."""
        stated = (self.normalise or {}).get(name)
        if stated is None and name in (self.kinds or {}):
            return True, "user"
        if stated is None or stated == "auto":
            return infer_size_factor_need(view, assay_type)
        if stated and assay_type in ("none", "beta"):
            raise InputError(
                t"View {name!r} is of kind {assay_type}, which has no size factor. Set "
                t"{Setting('normalise', {name: False})} or, if its values are logs, "
                t"{Setting('kinds', {name: 'log_intensity'})}.",
                code="conflicting_settings",
            )
        return stated, "user"


def _check_assay_type(view_name: str, view: View, assay_type: str) -> None:
    """Raise InputError if the values of `view` are out of range for `assay_type`."""
    if (
        assay_type in _NON_NEGATIVE_ASSAY_TYPES
        and ValueSummary.from_values(view.values).negative_fraction > _MAX_STATED_NEGATIVE_FRACTION
    ):
        raise InputError(
            t"View {view_name!r} has many negative values, so its kind is not {assay_type}. "
            t"Set {Setting('kinds', {view_name: 'none'})}.",
            code="invalid_setting",
        )
    if assay_type == "beta" and (view.values > 1).sum() > _MAX_STATED_ABOVE_ONE_FRACTION * view.values.size:
        raise InputError(
            f"View {view_name!r} has values above 1, so its kind is not beta. Divide percentages by 100.",
            code="invalid_setting",
            setting="kinds",
        )
