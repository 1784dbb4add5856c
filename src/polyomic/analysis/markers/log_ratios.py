"""Adjusted logistic, proportional-odds and Cox regressions on one feature at a time, vectorised over features."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, singledispatch
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from polyomic.stats.conditional_logistic import PRIOR_SD
from polyomic.stats.design import Design, compute_orthonormal_basis
from polyomic.stats.tasks import Task
from polyomic.stats.tasks.classification import ClassificationTask

#: A continuous feature's prior is for at most this many standard deviations, so that outliers do not tighten it.
_PRIOR_RANGE_IN_SD = 4
_MAX_ITERATIONS = 25
#: Of the squared Newton decrement: a feature has converged when its step is below 0.1 standard errors.
_CONVERGENCE_TOLERANCE = 0.01
#: It has also converged when the step changes its information by less than this fraction. Newton's method is then off
#: by under 1% of that step. With thousands of events, most features need only one step.
_MAX_INFORMATION_CHANGE = 0.02
#: Damping, on the scale of the linear predictor: undamped Newton steps overshoot for rare features.
_MAX_FEATURE_STEP = 1.5
_MAX_COVARIATE_STEP = 1
_FINITE_DIFFERENCE_STEP = 1e-4


type _Gradient = Callable[[np.ndarray], np.ndarray]


class _NullModel(NamedTuple):
    """The model of the covariates alone, from which each feature's fit starts."""

    #: Given a mask of observed values, returns the gradient of the loss as a function of the linear predictors. All
    #: three are features × samples.
    build_gradient: Callable[[np.ndarray], _Gradient]
    linear_predictor: np.ndarray
    #: Each sample's curvature of the loss, plus a constant that keeps it positive.
    weights: np.ndarray


def estimate_log_ratios(values: np.ndarray, output: int, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each feature's log odds ratio or log hazard ratio for one unit, by Newton's method.

    All features share the null model's Hessian of the covariates, so an iteration is a few matrix products.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        Missing values are NaN, and are left out of their feature's model.
    output : int
        The column of the design's target.
    design : Design

    Returns
    -------
    log_ratios, standard_errors : ndarray of shape (n_features,)
        With repeats or weights, a standard error is the larger of the model-based and the sandwich estimate.
    """
    values = np.ascontiguousarray(design.average_by_unit(values).T)
    design, null_model, basis = _fit_null_model(design, output)
    is_observed = ~np.isnan(values)
    scaled_basis = basis / np.sqrt(null_model.weights)[:, None]

    def project_on_covariates(weighted_rows: np.ndarray) -> np.ndarray:
        """Return the weighted least-squares fit of each row, which is already multiplied by the weights."""
        return weighted_rows @ scaled_basis @ scaled_basis.T

    means = np.nansum(values, axis=1)[:, None] / np.maximum(is_observed.sum(axis=1), 1)[:, None]
    features = np.where(is_observed, values, means)
    features = (features - project_on_covariates(features * null_model.weights)) * is_observed
    feature_ranges = np.maximum(np.ptp(features, axis=1), 1e-9)
    features /= feature_ranges[:, None]
    prior_precision = _compute_prior_precision(features, _is_continuous(values.T))
    # The third derivative of a sample's loss is at most about its second, so this bounds d log(information) / d step.
    squares = features**2
    sensitivities = (squares * np.abs(features)) @ null_model.weights / np.maximum(squares @ null_model.weights, 1e-30)

    log_ratios, information, sandwich_variance = np.zeros((3, len(features)))
    linear_predictors = np.tile(null_model.linear_predictor, (len(features), 1))
    active = np.arange(len(features))
    for _ in range(_MAX_ITERATIONS):
        x = features[active]
        mask = is_observed[active] if design.test_weights is None else is_observed[active] * design.test_weights
        compute_gradient = null_model.build_gradient(mask)
        gradient = compute_gradient(linear_predictors[active])
        shifted_gradient = compute_gradient(linear_predictors[active] + _FINITE_DIFFERENCE_STEP * x)
        hessian_product = (shifted_gradient - gradient) / _FINITE_DIFFERENCE_STEP
        # The covariates' coefficients change with the feature's, so the step follows the profile likelihood.
        direction = x - project_on_covariates(hessian_product)
        covariate_step = np.clip(project_on_covariates(gradient), -_MAX_COVARIATE_STEP, _MAX_COVARIATE_STEP)
        information[active] = np.maximum((hessian_product * direction).sum(axis=1), 0) + prior_precision[active]
        derivative = (gradient * direction).sum(axis=1) + prior_precision[active] * log_ratios[active]
        step = np.clip(-derivative / information[active], -_MAX_FEATURE_STEP, _MAX_FEATURE_STEP)
        log_ratios[active] += step
        linear_predictors[active] += step[:, None] * direction - covariate_step
        if design.needs_robust_variance:
            group_scores = design.group_indicators @ (gradient * x).T
            sandwich_variance[active] = (group_scores**2).sum(axis=0) / information[active] ** 2
        is_large_step = step**2 * information[active] > _CONVERGENCE_TOLERANCE
        active = active[is_large_step & (np.abs(step) * sensitivities[active] > _MAX_INFORMATION_CHANGE)]
        if not len(active):
            break
    return log_ratios / feature_ranges, np.sqrt(np.maximum(1 / information, sandwich_variance)) / feature_ranges


@lru_cache(maxsize=1)  # successive chunks of features have the same design
def _fit_null_model(design: Design, output: int) -> tuple[Design, _NullModel, np.ndarray]:
    """Return the unpaired design of the units, its null model, and an orthonormal basis of its weighted covariates."""
    design = replace(design.unit_design, is_paired=False)
    null_model = _build_null_model(design.task, output, design)
    return design, null_model, compute_orthonormal_basis(design.covariates * np.sqrt(null_model.weights)[:, None])


@singledispatch
def _build_null_model(task: Task, output: int, design: Design) -> _NullModel:
    """Return the null model of column `output` of the design's target, by default under the task's own loss."""

    def build_gradient(mask: np.ndarray) -> _Gradient:
        compute_objective = task.build_objective(design.target, mask)
        return lambda linear_predictors: compute_objective(linear_predictors[..., None])[1][..., 0]

    curvature = task.compute_curvature(design.offset, design.target, design.loss_weights)
    return _NullModel(build_gradient, design.offset[:, 0], curvature + 0.01)


@_build_null_model.register
def _build_logistic_null_model(task: ClassificationTask, output: int, design: Design) -> _NullModel:
    """Return the model of one class against the rest, whose loss differs from the task's multinomial loss."""
    class_indicator = design.target[:, output]

    def build_gradient(mask: np.ndarray) -> _Gradient:
        return lambda linear_predictors: (expit(linear_predictors) - class_indicator) * mask

    probabilities = np.clip(
        class_indicator - design.response_residuals[:, output] / design.loss_weights, 1e-4, 1 - 1e-4
    )
    log_odds = np.log(probabilities / (1 - probabilities))
    return _NullModel(build_gradient, log_odds, design.loss_weights * probabilities * (1 - probabilities) + 1e-3)


def _compute_prior_precision(features: np.ndarray, is_continuous: np.ndarray) -> np.ndarray:
    """Return the prior precision of each coefficient. `features` is features × samples, scaled to a range of 1."""
    range_in_sd = 1 / np.maximum(features.std(axis=1), 0.01)
    widening = np.where(is_continuous, np.maximum(1, range_in_sd / _PRIOR_RANGE_IN_SD), 1)
    return (PRIOR_SD * widening) ** -2.0


def _is_continuous(values: np.ndarray) -> np.ndarray:
    """Return whether each column has more than two distinct values."""
    return ((values > np.fmin.reduce(values, axis=0)) & (values < np.fmax.reduce(values, axis=0))).any(axis=0)
