"""The normalised values and the designs with which each view's features and gene sets are tested."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from polyomic.analysis.markers.detection import (
    DETECTION_LIMIT_TOLERANCE,
    SCALE_BIAS_P_THRESHOLD,
    SHALLOW_SAMPLE_QUANTILE,
    compute_low_abundance_weights,
    is_sparse_view,
)
from polyomic.analysis.markers.moderated_tests import SMALL_GROUP_SIZE, ModeratedTests, run_moderated_tests
from polyomic.analysis.markers.prepared_data import PreparedData
from polyomic.analysis.markers.read_counts import has_read_counts
from polyomic.analysis.qc.confounders import Confounder, encode_indicators
from polyomic.analysis.size_factors import NormalisedView, build_normalised_view
from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.formatting import format_count
from polyomic.parallel import WorkerPool
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.preprocessing.assay_detection import is_discrete
from polyomic.preprocessing.view_pipeline import ViewPipeline
from polyomic.stats.contrasts import Contrast, fit_contrast_design, select_contrast_rows
from polyomic.stats.design import Design
from polyomic.stats.linear_design import LinearDesign
from polyomic.stats.rank_tests import TESTABILITY_P_THRESHOLD

#: In values.
_CHUNK_SIZE = 500_000
#: In narrower chunks, the work that depends only on the design dominates. At 500,000 samples, one takes 32 MB.
_MIN_CHUNK_FEATURES = 16
#: With fewer samples, a correlation has no degree of freedom.
_MIN_VIEW_SAMPLES = 3
#: With this many independent units, a rank test of even three against the rest can reach p = 2e-6, whereas the t-test
#: of so small a part depends on the tails of each feature.
_LARGE_STUDY_SIZE = 200
#: The usual ten units for each parameter. With fewer, a number is adjusted for by a line and not by a spline.
_MIN_SPLINE_UNITS = 30
#: Below this, a moderated test may rest on less than half of the outcome's variance. Its standard error shows that.
_MIN_UNITS_FOR_TESTABILITY = 20

#: Maps a tester and the indices of features to an array whose last axis is those features.
type FeatureFunction = Callable[[ViewTester, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ViewTester:
    """The tests of one view. The values and the designs have a row for each sample that has the view."""

    normalised_view: NormalisedView
    #: The mask of those samples in the cohort.
    present_mask: np.ndarray
    #: Accounts for repeated subjects only.
    unadjusted_design: Design
    #: Also adjusts for covariates, batches and all confounders but depth.
    adjusted_design: Design
    #: Also adjusts for depth. It is the same object as `adjusted_design` if depth is not a confounder.
    depth_adjusted_design: Design
    #: The columns that moderated tests adjust for. Their weights and detection limits account for depth and dropout.
    moderated_nuisance: np.ndarray
    #: Whether the fraction of features that a sample detects is associated with the outcome.
    has_detection_bias: bool
    #: Whether the values are discrete or mostly undetected, so that no normal model fits them.
    is_sparse: bool
    #: The results of `compute_feature_arrays` and of interaction tests.
    cache: dict[Hashable, np.ndarray] = field(default_factory=dict, init=False, repr=False)
    _contrast_designs: dict[tuple[Design, Contrast], Design | None] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def has_small_groups(self) -> bool:
        """Whether the design calls for moderated tests, and has too few units for half-samples."""
        return self._smallest_group_size < SMALL_GROUP_SIZE and self.adjusted_design.n_groups < _LARGE_STUDY_SIZE

    @property
    def is_moderated(self) -> bool:
        """Whether the features other than 0/1 ones get moderated tests."""
        design = self.adjusted_design
        return self.has_small_groups and not (self.is_sparse or design.task.is_censored) and design.test_weights is None

    @property
    def test_name(self) -> str:
        """The name of the view's test."""
        if not self.is_moderated:
            return "rank test"
        statistic = "F" if self.adjusted_design.task.n_outputs > 2 else "t"
        variance_model = "voom weights" if has_read_counts(self.normalised_view) else "a mean-variance trend"
        return f"moderated {statistic}-test with {variance_model}"

    @property
    def test_reason(self) -> str:
        """Why the view gets that test, as a clause that follows "because"."""
        design = self.adjusted_design
        unit = "subject" if design.has_repeats else "sample"
        if design.task.is_censored:
            return "the outcome is censored"
        if design.test_weights is not None:
            return "the samples are weighted"
        if self.has_small_groups and self.is_sparse:
            return "most of its values are zeros or small integers"
        if design.task.has_class_scores and (self.has_small_groups or self._smallest_group_size >= SMALL_GROUP_SIZE):
            return f"the smallest group has {format_count(int(self._smallest_group_size), unit)}"
        return f"it has {format_count(design.n_groups, unit)}"

    @cached_property
    def binary_mask(self) -> np.ndarray:
        """Per feature: whether its values are 0 or 1."""
        values = self.normalised_view.values
        if self.normalised_view.assay_type != "none":
            return np.zeros(values.shape[1], dtype=bool)
        return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)

    @cached_property
    def low_abundance_weights(self) -> np.ndarray:
        """Per feature: from 0 if at most one value is undetected, gradually to 1 if many are."""
        values = self.normalised_view.values
        if self.normalised_view.cell_counts is not None and self.normalised_view.assay_type == "none":
            # A mean is at its floor if none of the cells has the feature, whatever the scale.
            values = np.where(values == np.fmin.reduce(values, axis=0), -np.inf, values)
        return compute_low_abundance_weights(values)

    @cached_property
    def rank_test_weights(self) -> np.ndarray:
        """Per feature: the fraction of the significance level that goes to its rank test. The rest is moderated.

        A feature that is often undetected gets both, since the rank test can use the pattern of detection in full.
        """
        if not self.is_moderated:
            return np.ones(len(self.binary_mask))
        can_be_significant = self.adjusted_design.log_p_value_bound < np.log(TESTABILITY_P_THRESHOLD)
        has_both_tests = can_be_significant and "counts" not in self.normalised_view.assay_type
        return np.where(self.binary_mask, 1, has_both_tests * self.low_abundance_weights / 2)

    @property
    def nuisance(self) -> np.ndarray:
        """The columns that the linear models of the features adjust for."""
        return self.moderated_nuisance if self.is_moderated else self.adjusted_design.covariates[:, 1:]

    @cached_property
    def linear_design(self) -> LinearDesign:
        """The linear model of a feature on the classes or the number."""
        design = self.unadjusted_design if self.is_moderated else self.adjusted_design
        return LinearDesign.from_outcome(design, self.nuisance)

    @cached_property
    def moderated_tests(self) -> ModeratedTests:
        """The moderated tests of all features, which share their prior. Only if `is_moderated`."""
        design = self.adjusted_design
        is_testable = design.is_testable.any() or design.n_groups < _MIN_UNITS_FOR_TESTABILITY
        return run_moderated_tests(self.normalised_view, self.linear_design, ~self.binary_mask & is_testable)

    @cached_property
    def has_scale_bias(self) -> bool:
        """Whether the size factor, or the reference fraction of a composition, is associated with the outcome."""
        p_value = self.unadjusted_design.compute_association_p_value(self._log_scale_factors[:, None])
        return p_value < SCALE_BIAS_P_THRESHOLD

    def drop_adjustment(self) -> ViewTester:
        """Return the tester without covariates, batches and confounders."""
        design = self.unadjusted_design
        if self.depth_adjusted_design.covariates.shape[1] == 1:
            return self
        nuisance = self.moderated_nuisance[:, :0]
        return replace(self, adjusted_design=design, depth_adjusted_design=design, moderated_nuisance=nuisance)

    def get_contrast_design(self, design: Design, contrast: Contrast) -> Design | None:
        """Return `design` for the two classes that `contrast` compares, or None if one has no sample."""
        if (design, contrast) not in self._contrast_designs:
            rows = select_contrast_rows(design, contrast)
            self._contrast_designs[design, contrast] = fit_contrast_design(design, contrast, rows)
        return self._contrast_designs[design, contrast]

    def split_columns(self, columns: np.ndarray) -> list[np.ndarray]:
        """Split the feature indices `columns` into chunks of bounded memory."""
        width = max(_MIN_CHUNK_FEATURES, _CHUNK_SIZE // len(self.normalised_view.values))
        return [columns[start : start + width] for start in range(0, len(columns), width)]

    def correct_scale_bias(self, values: np.ndarray) -> np.ndarray:
        """Return log `values`, samples × features, relative to the reference fraction and with one detection limit.

        A value that a shallow sample would have missed becomes -inf.
        """
        values = values - np.reshape(self.normalised_view.log_reference_fraction, (-1, 1)).astype(np.float32)
        unscaled_values = values + self._log_scale_factors[:, None]
        min_detected = unscaled_values.min(axis=0, where=np.isfinite(values), initial=np.inf)
        shallow_log_scale = np.quantile(self._log_scale_factors, SHALLOW_SAMPLE_QUANTILE)
        detection_limits = np.where(
            compute_low_abundance_weights(values) > 0, min_detected - shallow_log_scale, -np.inf
        )
        return np.where(values < detection_limits - DETECTION_LIMIT_TOLERANCE, -np.inf, values)

    @cached_property
    def _smallest_group_size(self) -> float:
        """The subjects of the smallest class. For other outcomes, those in each half, or all if they are paired."""
        design = self.unadjusted_design
        if not design.task.has_class_scores:
            return design.n_groups if design.is_paired else design.n_groups / 2
        class_sizes = (design.group_indicators @ design.target > 0).sum(axis=0)
        return class_sizes[class_sizes > 0].min()

    @cached_property
    def _log_scale_factors(self) -> np.ndarray:
        """Per sample: the log size factor plus the log reference fraction."""
        view = self.normalised_view
        return np.zeros(len(view.values), np.float32) + view.log_size_factors + view.log_reference_fraction


def build_view_testers(
    cohort: Cohort,
    data: PreparedData,
    confounders: Sequence[Confounder],
    *,
    pipelines: Mapping[str, ViewPipeline] | None = None,
) -> dict[str, ViewTester]:
    """Return a tester for each view that has features and enough samples.

    `data` is the whole of `cohort`, preprocessed without batch correction: the designs adjust for batches instead.
    `pipelines` says which views to test and how to normalise them. By default they are those of `data.preprocessor`.
    """
    null_design = Design.fit(data.task, data.target, data.groups, weights=cohort.weights)
    covariate_design = Design.fit(data.task, data.target, data.groups, data.fitted_covariate_design, cohort.weights)
    testers = {}
    for name, pipeline in (data.preprocessor.build_pipelines(cohort) if pipelines is None else pipelines).items():
        prepared_view = data.views.get(name)
        if not (prepared_view and len(prepared_view.features)) or prepared_view.present_mask.sum() < _MIN_VIEW_SAMPLES:
            continue
        view_confounders = [confounder for confounder in confounders if confounder.is_relevant_to(name)]
        batch_columns = [encode_indicators(cohort.batches[name])] if name in cohort.batches else []
        depth_columns = [confounder.columns for confounder in view_confounders if confounder.is_depth]
        other_columns = [confounder.columns for confounder in view_confounders if not confounder.is_depth]
        adjusted_design = covariate_design.adjust_for([*batch_columns, *other_columns])
        depth_adjusted_design = adjusted_design.adjust_for(depth_columns)

        raw_view = cohort.views[name]
        # The keys are hashed by identity, so two designs that are one object remain one.
        view_designs = {
            design: design.take(raw_view.present_mask).detect_pairing()
            for design in (null_design, adjusted_design, depth_adjusted_design)
        }
        view = _normalise_retained_features(raw_view, prepared_view, pipeline, view_designs[null_design])
        nuisance = _select_moderated_nuisance(cohort, data, view_confounders, view_designs[null_design].n_groups)
        testers[name] = ViewTester(
            view,
            raw_view.present_mask,
            unadjusted_design=view_designs[null_design],
            adjusted_design=view_designs[adjusted_design],
            depth_adjusted_design=view_designs[depth_adjusted_design],
            moderated_nuisance=np.hstack([*nuisance, *batch_columns])[raw_view.present_mask],
            has_detection_bias=any(confounder.is_detection for confounder in view_confounders),
            is_sparse=is_sparse_view(view) or (view.assay_type == "none" and _has_discrete_values(view)),
        )
    return testers


def compute_feature_arrays(
    testers: Mapping[str, ViewTester],
    workers: WorkerPool,
    title: str,
    function: FeatureFunction,
    feature_masks: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Apply `function` to chunks of the features in `feature_masks`, in parallel and once for each tester.

    Each view that has such features gets an array whose last axis is all of its features, with NaN for the others.
    """
    keys = {name: (function, mask.tobytes()) for name, mask in feature_masks.items() if mask.any()}
    jobs = []
    for name, key in keys.items():
        if key not in testers[name].cache:
            chunks = testers[name].split_columns(np.flatnonzero(feature_masks[name]))
            jobs += [(name, chunks[start :: workers.n_workers]) for start in range(min(workers.n_workers, len(chunks)))]
    results = workers.map(title, _apply_to_chunks, [(function, testers[name], chunks) for name, chunks in jobs])
    for (name, chunks), result in zip(jobs, results, strict=True):
        if keys[name] not in testers[name].cache:
            testers[name].cache[keys[name]] = np.full((*result.shape[:-1], len(feature_masks[name])), np.nan)
        testers[name].cache[keys[name]][..., np.concatenate(chunks)] = result
    return {name: testers[name].cache[key] for name, key in keys.items()}


def concatenate_views(tables: Mapping[str, pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    """Return the `tables` of the views, each indexed by feature, as one that is indexed by (view, feature)."""
    if not tables:
        return pd.DataFrame(columns=["view", "feature", *columns]).set_index(["view", "feature"])
    return pd.concat(tables, names=["view", "feature"])


def compute_standardised_marker_values(
    views: Mapping[str, ViewTester], features: pd.MultiIndex, sample_ids: pd.Index
) -> pd.DataFrame:
    """Return z-scores as samples × (view, feature). Undetected values are imputed, and unmeasured ones are NaN."""
    table = pd.DataFrame(np.nan, sample_ids, features)
    for name, tester in views.items():
        is_in_view = features.get_level_values("view") == name
        columns = tester.normalised_view.features.get_indexer(features.get_level_values("feature")[is_in_view])
        table.loc[tester.present_mask, is_in_view] = tester.normalised_view.impute_undetected(columns).astype(float)
    return (table - table.mean()) / table.std(ddof=0)


def _apply_to_chunks(function: FeatureFunction, tester: ViewTester, chunks: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([function(tester, columns) for columns in chunks], axis=-1)


def _has_discrete_values(view: NormalisedView) -> bool:
    # Only a view that is not discrete can have undetected values.
    return not view.undetected_mask.any() and is_discrete(view.values)


def _select_moderated_nuisance(
    cohort: Cohort, data: PreparedData, confounders: Sequence[Confounder], n_units: int
) -> list[np.ndarray]:
    """Return the columns of the covariates and of the confounders other than depth and the detection rate."""
    blocks = [found.columns for found in confounders if not (found.is_depth or found.is_detection)]
    if n_units >= _MIN_SPLINE_UNITS:
        return [data.fitted_covariate_design[:, 1:], *blocks]
    node = CovariateNode.fit(cohort.covariates)
    # The first column of a spline is its linear term.
    linear_blocks = [block if np.isin(block, (0, 1)).all() else block[:, :1] for block in blocks]
    return [node(cohort.covariates)[:, ~node.is_hinge], *linear_blocks]


def _normalise_retained_features(
    raw_view: View, prepared_view: View, pipeline: ViewPipeline, design: Design
) -> NormalisedView:
    """Normalise `raw_view`, and keep the features of `prepared_view`."""
    features = prepared_view.features
    if pipeline.promoter_genes is not None:
        # Promoter averages exist only after preprocessing.
        return NormalisedView(prepared_view.select_observed(features)[raw_view.present_mask], features, "none")
    view = build_normalised_view(raw_view, pipeline, design)
    if view.features.equals(features):
        return view
    return replace(view, values=view.values.take(view.features.get_indexer(features), axis=1), features=features)
