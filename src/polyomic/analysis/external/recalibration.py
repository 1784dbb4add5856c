"""Recalibration of a fitted model for a new site: its intercept, slope and cut-off are refitted, and nothing else."""

from dataclasses import replace
from functools import singledispatch
from typing import cast

import numpy as np

from polyomic.data.cohort import Cohort
from polyomic.data.technical_levels import encode_technical_levels, list_nuisance_columns
from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.predictor.nodes.linear import LinearNode, fuse_linear_nodes
from polyomic.predictor.prediction_intervals import IntervalCalibrator
from polyomic.predictor.predictor import Predictor
from polyomic.predictor.training_summary import compute_score_quantiles
from polyomic.stats.case_mix import CaseMix
from polyomic.stats.glm import INTERCEPT_PENALTY
from polyomic.stats.metrics import METRICS
from polyomic.stats.metrics.thresholds import CutoffRule, fit_thresholds
from polyomic.stats.nuisance import fit_level_effects
from polyomic.stats.sampling_weights import scale_weights
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks import Task, make_task_for_link
from polyomic.stats.tasks.links import Link, RegressionLink, SurvivalLink
from polyomic.stats.tasks.survival import SurvivalTask

#: The usual rule of thumb of ten events per parameter, applied to each class, to the events, or to a numeric outcome.
_MIN_SAMPLES_PER_STRATUM = 10
#: A heuristic ridge penalty that shrinks the slope towards 1. It matters only in small cohorts.
_SLOPE_PENALTY = 4.0


def recalibrate_predictor(model: Predictor, cohort: Cohort, scores: np.ndarray) -> Predictor:
    """Return a copy of `model` that is calibrated to the outcomes of `cohort`.

    The outcome is regressed on the model's `scores`, of shape (n_samples, n_outputs), by a ridge-penalised generalised
    linear model: logistic recalibration for classes, and its analogues for a number and for survival. The cut-off, and
    the baseline hazard or prediction intervals, are then estimated again. As in training, the cohort's technical
    columns are nuisance terms, and its sampling weights apply.
    """
    y = cohort.get_outcome()
    link = model.outcome_link
    task, target = prepare_recalibration(link, y)
    sample_weights = np.ones(len(y))
    if cohort.weights is not None:
        target = task.reweight_target(target, cohort.weights)
        sample_weights = scale_weights(task, target, cohort.weights)

    # With the scores as an offset, the coefficients are the departures from an intercept of 0 and a slope of 1.
    mean_scores = scores.mean(axis=0)
    design = np.column_stack([np.ones(len(y)), scores - mean_scores])
    penalty = np.append(INTERCEPT_PENALTY, np.full(task.n_outputs, _SLOPE_PENALTY))
    levels = encode_technical_levels(cohort, list_nuisance_columns(cohort))
    nuisance_terms, _ = fit_level_effects(task, target, levels, sample_weights)
    coefficients, _ = nuisance_terms.fit_adjusted(task, target, sample_weights, design, penalty, scores)
    weights = np.eye(task.n_outputs) + coefficients[1:]
    bias = coefficients[0] - mean_scores @ coefficients[1:]
    recalibrated_scores = scores @ weights + bias
    score_node = fuse_linear_nodes(LinearNode.from_weights({model.score_node: weights}, bias))

    link = task.update_link(link, recalibrated_scores, target, sample_weights)
    case_mix = CaseMix.fit(task, target, nuisance_terms.levels, cohort.weights)
    link = fit_thresholds(
        link, recalibrated_scores, y, CutoffRule.from_setting(model.about.get("cutoff")), case_mix.columns
    )
    if link.has_prediction_intervals:
        calibrator = IntervalCalibrator(score_node, cast(RegressionLink, link), cohort, recalibrated_scores)
        link = calibrator.calibrate_for_any_cohort()

    training_summary = model.development
    if training_summary is not None:
        training_summary = replace(
            training_summary,
            quantiles=compute_score_quantiles(recalibrated_scores, link, cohort.weights),
            fingerprints=training_summary.fingerprints.add_samples(cohort),
        )
    # Decision metrics, such as sensitivity, are dropped: they belong to the previous cut-off.
    development_metrics = {
        name: estimate
        for name, estimate in model.about.get("development", {}).items()
        if name in METRICS[link.task_name]
    }
    return Predictor(
        score_node,
        link,
        model.outputs,
        model.details,
        about=model.about | {"recalibrated_on": len(y), "development": development_metrics},
        development=training_summary,
    )


@singledispatch
def prepare_recalibration(link: Link, y: np.ndarray) -> tuple[Task, np.ndarray]:
    """Return the task to refit and its target on the scale of `link`, after checking that `y` has enough samples."""
    classes = link.get_classes()
    if classes is not None and not link.get_order():
        for label in classes:
            _check_sample_count((y == label).sum(), f"class {str(label)!r}")
    task = make_task_for_link(y, link)
    for stratum, stratum_mask in task.get_required_strata(y).items():
        _check_sample_count(stratum_mask.sum(), stratum)
    return task, task.encode_target(y)


@prepare_recalibration.register
def _prepare_regression(link: RegressionLink, y: np.ndarray) -> tuple[Task, np.ndarray]:
    _check_sample_count(len(y), "the outcome")
    # The scores are standardised by the training cohort's mean and standard deviation, and so must the target be.
    return make_task_for_link(y, link), ((y - link.mean) / link.sd)[:, None]


@prepare_recalibration.register
def _prepare_survival(link: SurvivalLink, y: np.ndarray) -> tuple[Task, np.ndarray]:
    _check_sample_count(y["event"].sum(), "the event")
    _check_follow_up(link, FollowUp.from_outcome(y))
    task = SurvivalTask(y, link.horizon, link.unit)
    return task, task.encode_target(y)


def _check_sample_count(n_samples: int, stratum: str) -> None:
    if n_samples < _MIN_SAMPLES_PER_STRATUM:
        raise InputError(
            t"Recalibrating needs {_MIN_SAMPLES_PER_STRATUM} new samples with {stratum}, not {n_samples}. "
            t"Omit {Setting('recalibrate')}.",
            code="insufficient_data",
        )


def _check_follow_up(link: SurvivalLink, follow_up: FollowUp) -> None:
    """Raise if the baseline hazard and the cut-off at the model's horizon cannot be estimated from `follow_up`."""
    is_beyond_horizon = follow_up.time > link.horizon
    n_beyond_horizon = is_beyond_horizon.sum()
    n_early_events = (follow_up.event & ~is_beyond_horizon).sum()
    if min(n_early_events, n_beyond_horizon) < _MIN_SAMPLES_PER_STRATUM:
        raise InputError(
            t"Recalibrating at the model's horizon, {link.horizon_label}, needs {_MIN_SAMPLES_PER_STRATUM} events by "
            t"then and {_MIN_SAMPLES_PER_STRATUM} samples followed beyond it. This cohort has {n_early_events} and "
            t"{n_beyond_horizon}, and its follow-up runs from {follow_up.time.min():g} to {follow_up.time.max():g}. "
            t"Give the times in the unit of the training data or, if they are, omit {Setting('recalibrate')}.",
            code="insufficient_data",
        )
