"""Detection of dataset shift between a model's training data and a new cohort.

A difference is judged by its effect on the predictions. The thresholds are heuristics, which `docs/predict.md` states:
lower ones would reject cohorts that differ only in case mix, and higher ones would accept a change of unit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.column_names import is_technical_header
from polyomic.data.columns import parse_labels
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.attribution import compute_graph_attributions, distribute_to_members, is_attributed
from polyomic.predictor.computation import GraphEvaluator, InputReader, make_input_reader
from polyomic.predictor.node import Node, NodeOutput, sort_topologically
from polyomic.predictor.nodes.covariates import (
    COVARIATE_CLIP_SD,
    CovariateNode,
    LinearSpline,
    encode_levels,
    parse_numeric_covariate,
)
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.predictor import Predictor
from polyomic.predictor.training_summary import ViewProfile, compute_rms_distances, transform_feature_subsample
from polyomic.stats.tasks.links import Link

ScaleMode = Literal["check", "keep", "restandardise"]

#: In the scores' units: half a unit of log-odds, a quarter of a standard deviation, or a hazard ratio of 1.28.
_MIN_MATERIAL_SCORE_SHIFT = 0.25
#: A view whose features, varying independently, give the scores a smaller standard deviation has no influence.
_MIN_VIEW_INFLUENCE = 0.01
#: The number of synthetic samples on which feature importances are estimated.
_N_PROBE_SAMPLES = 16

#: Beyond either fraction of a view, the prediction would rest mostly on imputed values.
_MAX_MISSING_IMPORTANCE_FRACTION = 0.5
_MAX_MISSING_FEATURE_FRACTION = 0.9
#: A larger fraction of samples with unknown levels suggests another coding, rather than a few rare levels.
_MAX_UNKNOWN_LEVEL_FRACTION = 0.25

#: With fewer samples, a feature may be empty, or its variance far off, by chance.
_MIN_SHIFT_CHECK_SAMPLES = 10
#: In training standard deviations, beyond the case mix and the sampling error: for the median absolute shift of the
#: features' means, and for a shift that they have in common.
_MEDIAN_ABS_SHIFT_MARGIN = 0.5
_COMMON_SHIFT_MARGIN = 0.15
#: The accepted range of a view's pooled standard deviation, relative to that in training.
_MIN_SD_RATIO = 0.25
_MAX_SD_RATIO = 2.5
#: Standardised values are clipped, so a measured shift of this many standard deviations is only a lower bound.
_SATURATED_SHIFT_SD = 4
#: A covariate whose median is more training standard deviations from the training mean is probably in another unit.
_MAX_COVARIATE_SHIFT_SD = 3
#: An outlier's root mean square z-score is over this multiple of the training samples' 99th percentile.
_OUTLIER_DISTANCE_RATIO = 1.3


@dataclass(frozen=True)
class ShiftWarning:
    """A difference between a view's distribution and that in training."""

    message: str
    #: Whether the difference changes the predictions appreciably.
    is_material: bool


class DatasetShiftCheck:
    """A comparison of a new cohort's inputs with those that `model` was trained on.

    Parameters
    ----------
    model : Predictor
    cohort : Cohort
        Its features must already have the model's names, as `Predictor.match_features` gives them.

    Attributes
    ----------
    scores : ndarray of shape (n_samples, n_outputs)
        The model's raw scores for the cohort.
    """

    def __init__(self, model: Predictor, cohort: Cohort) -> None:
        self.model = model
        self.cohort = cohort
        self.reader = make_input_reader(cohort)
        self.scores = self._compute_scores(self.reader)
        #: The views that some sample has.
        self.given_views = {name for name, view in cohort.views.items() if view.present_mask.any()}
        self.view_transforms = [
            transform
            for transform in model.find_nodes(ViewTransform)
            if transform.view in self.given_views and transform.n_columns
        ]
        self.subsampled_views = {
            transform: transform_feature_subsample(transform, cohort) for transform in self.view_transforms
        }

    def check_inputs(self) -> list[Note]:
        """Return notes on absent views, imputed features, new batches and unknown covariate levels.

        Raises
        ------
        InputError
            If too much of a view is missing, or a covariate has another unit or coding than in training.
        """
        required_views = self.model.needed_features().keys()
        messages = [f"{view}: the model does not use this view." for view in sorted(self.given_views - required_views)]
        for view in sorted(required_views - self.given_views):
            messages.append(f"{view}: absent, so the model predicts from the other views.")
        for transform in self.view_transforms:
            messages += self._check_missing_features(transform)
            messages += self._check_new_batches(transform)
        notes = [Note(message, "coverage") for message in dict.fromkeys(messages)]

        for name, spline in self._covariate_splines.items():
            self._check_covariate_unit(name, spline)
        covariate_levels: dict[str, tuple[str, ...]] = {}
        for node in self.model.find_nodes(CovariateNode):
            covariate_levels |= node.levels
        for name, levels in covariate_levels.items():
            notes += self._check_covariate_levels(name, levels)
        return notes

    def find_shift_warnings(self) -> list[ShiftWarning]:
        """Return a warning for each view whose empty features, location or scale differ from those in training."""
        warnings = [
            self._check_empty_features(transform) or self._check_view_scale(transform)
            for transform in self.view_transforms
        ]
        return [warning for warning in warnings if warning is not None]

    def flag_outliers(self) -> pd.DataFrame:
        """Return whether each sample (rows) is outside the training range in each view and numeric covariate."""
        flags = {}
        for transform, view in self.subsampled_views.items():
            max_distance = _OUTLIER_DISTANCE_RATIO * self._get_training_profile(transform).distance_p99
            flags[transform.view] = view.present_mask & (compute_rms_distances(view) > max_distance)
        for name, spline in self._covariate_splines.items():
            flags[name] = np.abs(self._compute_covariate_z_scores(name, spline)) > COVARIATE_CLIP_SD
        return pd.DataFrame(flags, self.cohort.sample_ids, dtype=bool)

    def flag_samples(self) -> dict[str, np.ndarray]:
        """Return the masks `is_unusual`, of the outliers in any input, and `in_training`."""
        summary = self.model.development
        return {
            "is_unusual": self.flag_outliers().any(axis=1).to_numpy(),
            "in_training": np.zeros(len(self.cohort), dtype=bool)
            if summary is None
            else summary.fingerprints.match_samples(self.cohort),
        }

    def _check_missing_features(self, transform: ViewTransform) -> Iterator[str]:
        """Yield a message on the features that are imputed, or raise if the model depends on them."""
        view = self.cohort.views[transform.view]
        features = transform.input_features
        is_unlisted = ~view.has_features(features)
        if transform.missing_policy.unlisted_value is not None:
            if is_unlisted.any():
                yield f"{transform.view}: {_format_feature_count(is_unlisted)} not listed, and taken as not detected."
            return
        has_detection_limit = transform.missing_policy.imputation == "limit"
        is_missing = is_unlisted if has_detection_limit else _find_empty_features(view, features)
        if not is_missing.any():
            return
        _check_reference_features(transform, features[is_unlisted])

        importances = self._feature_importances[transform]
        missing_importance = importances[transform.features.isin(features[is_missing])].sum()
        importance_fraction = missing_importance / max(importances.sum(), 1e-30)
        exceeds_limit = (
            importance_fraction > _MAX_MISSING_IMPORTANCE_FRACTION or is_missing.mean() > _MAX_MISSING_FEATURE_FRACTION
        )
        summary = f"{_format_feature_count(is_missing)} absent or empty"
        if exceeds_limit and self._has_influence(transform):
            raise InputError(
                f"In view {transform.view!r}, {summary} ({format_list(features[is_missing], 3)}), with "
                f"{importance_fraction:.0%} of the view's weight in the model. Supply them, or omit the view.",
                code="model_mismatch",
            )
        is_scored = any(transform in node.sources for node in self.model.find_nodes(PathwayNode))
        handling = "left out of their gene sets' scores" if is_scored else "imputed with training means"
        yield f"{transform.view}: {summary}, with {importance_fraction:.0%} of its weight, and {handling}."

    def _check_new_batches(self, transform: ViewTransform) -> Iterator[str]:
        if transform.batch_effects is None:
            return
        batches = pd.Series(self.cohort.get_batches(transform.view), range(len(self.cohort)), dtype=object)
        is_new = ~batches.isin(transform.batch_effects.batches) & self.cohort.views[transform.view].present_mask
        if n_new := is_new.sum():
            yield f"{transform.view}: {format_count(n_new, 'sample')} left uncorrected, in a batch new to the model."

    def _check_covariate_unit(self, name: str, spline: LinearSpline) -> None:
        z_scores = pd.Series(self._compute_covariate_z_scores(name, spline)).dropna()
        if len(z_scores) and abs(z_scores.median()) > _MAX_COVARIATE_SHIFT_SD + _compute_sampling_margin(len(z_scores)):
            median = np.nanmedian(parse_numeric_covariate(self.cohort.covariates[name]))
            raise InputError(
                f"The covariate {name} is typically {median:.4g}, but in training it was about "
                f"{spline.training_mean:.3g}. Give it in the same unit.",
                code="model_mismatch",
            )

    def _check_covariate_levels(self, name: str, levels: tuple[str, ...]) -> Iterator[Note]:
        """Yield a note on unknown levels, or raise if many samples have one. A site or batch may have any number."""
        labels = parse_labels(self.cohort.covariates[name])
        unknown_labels = labels[labels.notna() & np.isnan(encode_levels(labels, levels))]
        if unknown_labels.empty:
            return
        unknown_levels = sorted(unknown_labels.unique())
        summary = f"The covariate {name} has {format_list(unknown_levels)}, but in training {format_list(levels)}."
        if len(unknown_labels) > _MAX_UNKNOWN_LEVEL_FRACTION * labels.count() and not is_technical_header(name):
            raise InputError(
                f"{summary} Use the training labels, or empty those cells to predict with the training average.",
                code="model_mismatch",
            )
        sample_count = format_count(len(unknown_labels), "sample")
        yield Note(f"{summary} The training average is used for {sample_count}.", "covariate", unknown_labels.index)

    def _check_empty_features(self, transform: ViewTransform) -> ShiftWarning | None:
        """Warn of features without any value, which are imputed as undetected but may not have been measured."""
        view = self.cohort.views[transform.view]
        if transform.missing_policy.imputation != "limit" or view.present_mask.sum() < _MIN_SHIFT_CHECK_SAMPLES:
            return None
        features = transform.input_features
        empty_features = features[_find_empty_features(view, features) & view.has_features(features)]
        if empty_features.empty:
            return None
        mean_imputed = self._transform_view(transform).values * ~transform.features.isin(empty_features)
        if not self._is_material_change(transform, mean_imputed):
            return None
        return ShiftWarning(
            f"View {transform.view!r} has no value for {format_count(len(empty_features), 'feature')} "
            f"({format_list(empty_features, 3)}), which counts as not detected. Delete those that were not measured.",
            is_material=True,
        )

    def _check_view_scale(self, transform: ViewTransform) -> ShiftWarning | None:
        """Warn if the view's standardised features have shifted, or their variance has changed."""
        view = self.subsampled_views[transform]
        profile = self._get_training_profile(transform)
        z_scores = pd.DataFrame(view.select_observed(view.features)).dropna(axis=1, how="all")
        if not z_scores.size:
            return None
        n_samples = view.present_mask.sum()
        sampling_margin = _compute_sampling_margin(n_samples)
        shifts = z_scores.mean()
        median_abs_shift = shifts.abs().median()
        common_shift = shifts.median()
        sd_ratio = z_scores.var(ddof=0).mean() ** 0.5 / max(profile.pooled_sd, 1e-6)
        is_sd_reliable = n_samples >= _MIN_SHIFT_CHECK_SAMPLES and self._is_continuous(transform.view)

        if median_abs_shift - sampling_margin > profile.max_median_abs_shift + _MEDIAN_ABS_SHIFT_MARGIN:
            qualifier = "at least " if median_abs_shift >= _SATURATED_SHIFT_SD else ""
            difference = f"a typical feature is {qualifier}{median_abs_shift:.1f} standard deviations off"
            is_material = self._has_influence(transform)
        elif is_sd_reliable and not _MIN_SD_RATIO < sd_ratio < _MAX_SD_RATIO:
            difference = f"its features vary {sd_ratio:.2g} times as much"
            is_material = self._has_influence(transform)
        elif abs(common_shift) - sampling_margin > profile.max_common_shift + _COMMON_SHIFT_MARGIN:
            difference = f"its features have all shifted, by {common_shift:+.1f} standard deviations"
            output = self._transform_view(transform)
            recentred = output.values - common_shift * output.present_mask[:, None]
            is_material = self._is_material_change(transform, recentred)
        else:
            return None
        message = f"View {transform.view!r} is on another scale than in training: {difference}."
        if not is_material:
            message += " That hardly moves the predictions."
        return ShiftWarning(message, is_material)

    def _is_continuous(self, view: str) -> bool:
        from polyomic.preprocessing.assay_detection import is_discrete  # one sample's prediction needs no preprocessing

        return not is_discrete(self.cohort.views[view].values)

    def _is_material_change(self, transform: ViewTransform, values: np.ndarray) -> bool:
        """Return whether replacing the output of `transform` by `values` changes the scores appreciably."""
        present = self._transform_view(transform).present_mask
        replacement = NodeOutput(values.astype(np.float32), present)
        scores = self._compute_scores(lambda node: replacement if node is transform else self.reader(node))
        return bool(np.abs(scores - self.scores)[present].max(axis=1).mean() > _MIN_MATERIAL_SCORE_SHIFT)

    def _has_influence(self, transform: ViewTransform) -> bool:
        if self.model.link is None:  # a factor averages over many features, whose independent variation cancels
            return True
        return bool(self._feature_importances[transform].sum() ** 0.5 > _MIN_VIEW_INFLUENCE)

    @cached_property
    def _feature_importances(self) -> dict[Node, np.ndarray]:
        """Each feature's mean squared attribution, on synthetic samples with independent standard normal inputs."""
        rng = np.random.default_rng(0)
        inputs: dict[Node, NodeOutput] = {}
        for node in self.model.find_nodes(Node):
            if is_attributed(node):
                values = rng.standard_normal((_N_PROBE_SAMPLES, node.n_columns), np.float32)
                is_present = any(transform in self.view_transforms for transform in sort_topologically(node))
                inputs[node] = NodeOutput(values, np.full(_N_PROBE_SAMPLES, is_present))
        evaluator = GraphEvaluator(inputs.get, _N_PROBE_SAMPLES)
        score_node = self.model.score_node
        weights = (self.model.link or Link()).compute_attribution_weights(evaluator(score_node).values, None)
        weights = weights / np.abs(weights).sum(axis=1, keepdims=True)
        attributions = compute_graph_attributions(score_node, evaluator, weights)
        squares = distribute_to_members({node: values**2 for node, values in attributions.items()})
        return {
            transform: squares.get(transform, np.zeros((1, transform.n_columns))).mean(axis=0)
            for transform in self.view_transforms
        }

    @cached_property
    def _covariate_splines(self) -> dict[str, LinearSpline]:
        """The spline of each numeric covariate that varied in training."""
        splines: dict[str, LinearSpline] = {}
        for node in self.model.find_nodes(CovariateNode):
            splines |= node.splines
        return {name: spline for name, spline in splines.items() if spline.low < spline.high}

    def _compute_covariate_z_scores(self, name: str, spline: LinearSpline) -> np.ndarray:
        """Standardise a covariate by the spline's bounds, which are the training mean ± `COVARIATE_CLIP_SD`."""
        values = spline.transform_unclipped(parse_numeric_covariate(self.cohort.covariates[name]))
        return COVARIATE_CLIP_SD * (2 * values - spline.low - spline.high) / (spline.high - spline.low)

    def _get_training_profile(self, transform: ViewTransform) -> ViewProfile:
        if self.model.development is None:
            return ViewProfile()
        return self.model.development.profiles.get(transform.view, ViewProfile())

    def _transform_view(self, transform: ViewTransform) -> NodeOutput:
        return GraphEvaluator(self.reader, len(self.cohort))(transform)

    def _compute_scores(self, reader: InputReader) -> np.ndarray:
        return GraphEvaluator(reader, len(self.cohort))(self.model.score_node).values.astype(float)


def handle_dataset_shift(model: Predictor, cohort: Cohort, scale: ScaleMode) -> tuple[DatasetShiftCheck, list[Note]]:
    """Compare `cohort` with the training data, and reject, accept or restandardise shifted views as `scale` says."""

    def refit_transform(node: Node) -> Node:
        from polyomic.preprocessing.view_pipeline import refit_view_transform

        if isinstance(node, ViewTransform) and node.view in shift_check.given_views:
            return refit_view_transform(node, cohort)
        return node

    shift_check = DatasetShiftCheck(model, cohort)
    checks = [shift_check]
    if (benefit_model := model.benefit_model) is not None:
        # A view may decide the benefit, and yet hardly move the prognosis.
        checks.append(
            DatasetShiftCheck(
                Predictor(benefit_model.effect, benefit_model.link, development=model.development), cohort
            )
        )
    notes = shift_check.check_inputs()
    for check in checks[1:]:
        check.check_inputs()
    if scale == "restandardise":
        notes.append(Note("Each view was standardised by this cohort's own means and standard deviations.", "scale"))
        return DatasetShiftCheck(model.map_nodes(refit_transform), cohort), notes
    for warning in dict.fromkeys(warning for check in checks for warning in check.find_shift_warnings()):
        if warning.is_material and scale == "check":
            raise InputError(
                t"{warning.message} Process it as the training data were, or give "
                t"{Setting('scale', 'restandardise')} or {Setting('scale', 'keep')}.",
                code="model_mismatch",
                setting="scale",
            )
        notes.append(Note(warning.message, "scale"))
    return shift_check, notes


def describe_flagged_samples(table: pd.DataFrame, file_name: str) -> Iterator[Note]:
    """Yield a note for each mask of `DatasetShiftCheck.flag_samples` that marks a sample of `table`."""
    for column, meaning in (("is_unusual", "unlike any in training"), ("in_training", "recognised from training")):
        sample_ids = table["sample_id"][table[column]]
        if len(sample_ids):
            count = format_count(len(sample_ids), "sample")
            yield Note(f"{column} in {file_name} marks {count} {meaning}.", column, sample_ids)


def _check_reference_features(transform: ViewTransform, unlisted_features: pd.Index) -> None:
    """Raise if any of `unlisted_features` is needed to estimate a panel's size factors."""
    if transform.size_factor_correction is None:
        return
    reference_features = transform.features[transform.size_factor_correction.reference_columns]
    missing_references = unlisted_features.intersection(reference_features)
    if len(missing_references):
        raise InputError(
            f"View {transform.view!r} lacks {format_list(missing_references)}, from which the panel estimates each "
            "sample's size factor. Add these reference features to the view.",
            code="model_mismatch",
        )


def _compute_sampling_margin(n_samples: int) -> float:
    """Return two standard errors of the mean of `n_samples` standardised values."""
    return 2 / n_samples**0.5


def _find_empty_features(view: View, features: pd.Index) -> np.ndarray:
    """Return a mask of the `features` that have no observed value in `view`."""
    return (np.isnan(view.select_observed(features)) & ~view.select_undetected(features)).all(axis=0)


def _format_feature_count(mask: np.ndarray) -> str:
    return f"{mask.sum():,} of {format_count(len(mask), 'feature')}"
