"""Learning who benefits from a treatment: an R-learner (Nie and Wager, 2021) on the scale of the task's link."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import erfcx, logit

from polyomic.data.roles import Roles
from polyomic.data.view import View
from polyomic.models.core.cache import TypedCache
from polyomic.models.core.folds import ViewBlock, list_view_names, make_lazy_gram
from polyomic.models.core.learner import make_null_ensemble
from polyomic.models.core.training_set import RELATIVE_WEIGHT_FLOOR, TrainingSet, WorkingResiduals
from polyomic.models.fusion import stack_learners
from polyomic.models.fusion_learners import get_view_ridge_learner, make_tree_learner
from polyomic.models.solvers.extra_trees import fit_extra_trees
from polyomic.models.solvers.stumps import fit_stumps
from polyomic.predictor.benefit import BenefitModel, get_outcome_direction
from polyomic.predictor.node import Node
from polyomic.predictor.nodes.covariates import CovariateNode
from polyomic.predictor.nodes.linear import LinearNode, fuse_linear_nodes
from polyomic.stats.glm import build_covariate_penalty

#: How strongly the predictive learners' weights are drawn towards equality, divided by their best squared z. An
#: interaction is a weak signal, which cannot rank them. It was chosen in benchmarks/treatment.py.
_EQUAL_WEIGHT_PENALTY = 3
#: In units of z. It keeps the score from being constant where no learner has a positive weight.
_WEIGHT_FLOOR = 1e-3
#: A learner with a smaller standard deviation is constant.
_MIN_SCORE_SD = 1e-9
#: The powers of `get_view_ridge_learner`. The prognostic score only reduces noise, and one learner for each view does
#: that as well as three. The predictive pair is dense and sparse; trees add cut-offs and products.
_PROGNOSTIC_POWERS = (2,)
_PREDICTIVE_POWERS = (0, 6)
#: As for the extra trees of Fusion.
_N_TREE_FEATURES = 20
#: The key of the covariates among a fold's views. No view has an empty name.
_COVARIATE_BLOCK = ""


def fit_benefit_model(data: TrainingSet, is_treated: np.ndarray, propensity: np.ndarray) -> BenefitModel:
    """Fit a prognostic score, a predictive score on its residuals, and a model of the outcome on both and the arm.

    Parameters
    ----------
    data : TrainingSet
        Its covariates include the arm.
    is_treated, propensity : ndarray of shape (n_samples,)
        The arm, and its probability out of fold.
    """
    task, mask = data.task, data.all_samples_mask
    direction = get_outcome_direction(task.fit_null_link(data.y), task.n_outputs)
    covariate_node = data.working_residuals.covariate_model.node
    is_covariate = np.array(covariate_node.column_covariates) != data.cohort.roles.treatment
    centred_arm = is_treated - is_treated.mean()

    def fit_outcome(columns: list[np.ndarray], offset: np.ndarray | float = 0.0) -> tuple[np.ndarray, ...]:
        """Return the coefficients of the covariates and `columns`, and the scores without and with nuisance terms."""
        design = np.column_stack([data.fitted_covariate_design * np.append(True, is_covariate), *columns])
        penalty = build_covariate_penalty(design)
        coefficients, nuisance = data.nuisance_terms.fit_adjusted(task, data.target, mask, design, penalty, offset)
        scores = design @ coefficients + offset
        return coefficients, scores, scores + nuisance

    prognostic_node, prognostic_scores = _fit_stacked_score(data, direction, _PROGNOSTIC_POWERS)
    main_effects = [logit(propensity) - logit(propensity).mean(), prognostic_scores, centred_arm]
    _, _, scores = fit_outcome(main_effects)
    interaction_data = _build_interaction_data(data, scores, is_treated - propensity)
    predictive_node, predictive_scores = _fit_predictive_score(interaction_data, direction)

    main_effects.append(predictive_scores)
    interaction = centred_arm * predictive_scores
    slope = _estimate_positive_slope(
        fit_outcome([*main_effects, interaction])[0][-1] @ direction, interaction_data.working_residuals, direction
    )
    interaction_weights = slope * direction / len(direction)
    coefficients, scores, _ = fit_outcome(main_effects, np.outer(interaction, interaction_weights))

    intercept, *covariate_weights, _, prognostic_weights, arm_weights, predictive_weights = coefficients
    effect = fuse_linear_nodes(LinearNode.from_weights({predictive_node: interaction_weights[None]}, arm_weights))
    control_weights = {
        covariate_node: np.array(covariate_weights),
        prognostic_node: prognostic_weights[None],
        predictive_node: predictive_weights[None] - is_treated.mean() * interaction_weights,
    }
    control = fuse_linear_nodes(LinearNode.from_weights(control_weights, intercept - is_treated.mean() * arm_weights))
    return BenefitModel(control, effect, task.fit_link(scores, data.target))


def _fit_stacked_score(data: TrainingSet, direction: np.ndarray, powers: Sequence[float]) -> tuple[Node, np.ndarray]:
    """Stack ridge learners on the working residuals. Return the score along `direction`, as a node and out of fold."""
    views = list_view_names(data.folds)
    learners = {f"{view} {power}": get_view_ridge_learner(view, power) for view in views for power in powers}
    ensemble = stack_learners(data, learners) if views else make_null_ensemble(data)
    assert ensemble.held_out_scores is not None
    return LinearNode.from_weights({ensemble.score_node: direction[:, None]}), ensemble.held_out_scores @ direction


def _fit_predictive_score(data: TrainingSet, direction: np.ndarray) -> tuple[Node, np.ndarray]:
    """Combine learners of the interaction into a score of unit variance, as a node and out of fold.

    Its signal is too weak to tune a penalty on, so each ridge regression takes the largest.
    """
    learners = [
        get_view_ridge_learner(view, power).fix_last_candidate()
        for view in list_view_names(data.folds)
        for power in _PREDICTIVE_POWERS
    ]
    if not learners:
        return _fit_stacked_score(data, direction, ())
    learners += [make_tree_learner(fit_trees, _N_TREE_FEATURES) for fit_trees in (fit_extra_trees, fit_stumps)]
    ensembles = [learner.fit_folds(data) for learner in learners]
    scores = np.array([ensemble.held_out_scores for ensemble in ensembles]) @ direction
    weights = _fit_shrunken_weights(scores, data.working_residuals, direction)
    weights /= (weights @ scores).std() or 1
    node_weights = {
        ensemble.score_node: weight * direction[:, None] for ensemble, weight in zip(ensembles, weights, strict=True)
    }
    return LinearNode.from_weights(node_weights), weights @ scores


def _fit_shrunken_weights(scores: np.ndarray, working: WorkingResiduals, direction: np.ndarray) -> np.ndarray:
    """Return non-negative stacking weights for `scores`, of shape (n_learners, n_samples), up to a common factor."""
    residuals = working.residuals @ direction
    centred = scores - scores.mean(axis=1, keepdims=True)
    standard_deviations = np.sqrt(np.average(centred**2, axis=1, weights=working.weights))
    scale = np.divide(1, standard_deviations, out=np.zeros(len(scores)), where=standard_deviations > _MIN_SCORE_SD)
    standardised = centred * scale[:, None]
    z_scores = standardised @ residuals / np.sqrt(standardised**2 @ residuals**2).clip(_MIN_SCORE_SD)
    best_z = max(z_scores.max(), 1)
    penalty = _EQUAL_WEIGHT_PENALTY / best_z**2
    correlations = (standardised * working.weights) @ standardised.T / working.weights.sum()
    factor = np.linalg.cholesky(correlations + penalty * np.eye(len(scores)))
    weights, _ = nnls(factor.T, np.linalg.solve(factor, z_scores + penalty * best_z / len(scores)))
    return (weights + _WEIGHT_FLOOR) * scale


def _estimate_positive_slope(estimate: float, working: WorkingResiduals, direction: np.ndarray) -> float:
    """Return the posterior mean of the interaction's slope on a score of unit variance, given that it is positive.

    So every fold ranks its samples, also where its own training data show no interaction.
    """
    standard_error = np.linalg.norm(working.residuals @ direction) / working.weights.sum()
    if standard_error == 0:
        return max(estimate, 0)
    # The inverse Mills ratio, in a form that does not underflow.
    return estimate + standard_error * np.sqrt(2 / np.pi) / erfcx(-estimate / standard_error / np.sqrt(2))


def _build_interaction_data(data: TrainingSet, scores: np.ndarray, arm_residuals: np.ndarray) -> TrainingSet:
    """Return `data` with the working residuals of a term that multiplies `arm_residuals`, added to `scores`.

    The covariates other than the arm become one more view, since the benefit may vary with them too.
    """
    _, gradient = data.task.compute_loss_and_gradient(scores, data.target, data.all_samples_mask)
    curvature = data.task.compute_curvature(scores, data.target, data.all_samples_mask)
    residuals = -gradient * arm_residuals[:, None]
    weights = (curvature + RELATIVE_WEIGHT_FLOOR * curvature.mean()) * arm_residuals**2

    def restrict_residuals(mask: np.ndarray) -> WorkingResiduals:
        return replace(data.working_residuals, residuals=residuals * mask[:, None], weights=weights * mask)

    covariates = data.cohort.covariates.drop(columns=str(data.cohort.roles.treatment))
    node = CovariateNode.fit(covariates).scale_hinge_terms(0)
    view = View(node(covariates).astype(np.float32), pd.RangeIndex(node.n_columns), data.all_samples_mask)
    get_gram = make_lazy_gram(view, "cpu")
    interaction_data = copy.copy(data)
    interaction_data.working_residuals = restrict_residuals(data.validation_mask)
    interaction_data.folds = []
    for fold in data.folds:
        block = ViewBlock(view, node, fold.train_mask, get_gram)
        blocks = fold.blocks | {_COVARIATE_BLOCK: block} if block.has_nonzero_values else fold.blocks
        interaction_data.folds.append(
            replace(fold, blocks=blocks, working_residuals=restrict_residuals(fold.train_mask), cache=TypedCache())
        )
    return interaction_data


def fit_arm_scores(data: TrainingSet, is_treated: np.ndarray) -> np.ndarray:
    """Return the out-of-fold scores, of shape (n_samples,), of a model of the arm on the views of `data`."""
    cohort = copy.copy(data.cohort)
    cohort.covariates = cohort.covariates.drop(columns=str(cohort.roles.treatment))
    cohort.roles, cohort.task, cohort.y = Roles(), None, is_treated
    arm_data = TrainingSet(cohort, task="classification", random_state=data.seed, nuisance_columns=())
    arm_data.blocks = data.blocks
    return _fit_stacked_score(arm_data, np.array([-1.0, 1.0]), _PREDICTIVE_POWERS)[1]
