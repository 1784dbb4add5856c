"""SMSPL: multimodal self-paced learning of one sparse logistic regression for each view."""

from collections.abc import Iterator
from dataclasses import KW_ONLY

import numpy as np
import pandas as pd

from polyomic.arrays import softmax
from polyomic.models.core.base import Hyperparameters
from polyomic.models.core.folds import ViewBlock
from polyomic.models.core.learner import FoldEnsemble
from polyomic.models.core.search import Candidate, GridSearchModel, make_candidate
from polyomic.models.core.training_set import InnerFold, TrainingSet
from polyomic.parameters import NonNegativeFloat, PositiveFloat, PositiveInt, Tunable, define_estimator
from polyomic.predictor.builders.networks import build_probability_pooling
from polyomic.predictor.nodes.linear import LinearNode
from polyomic.stats.lasso import RANKING_TOLERANCE, LassoSolver, select_lasso_penalty
from polyomic.stats.splitting import assign_folds

#: The authors' program (yangziyi1990/SMSPL) tunes the penalty in every round. For speed, this one tunes it once, on a
#: heuristic path and in few folds.
_L1_PENALTIES = np.geomspace(0.2, 0.005, 8)
_N_PENALTY_FOLDS = 3
#: The number of samples of each class in the first round. Heuristic: a smaller quota starts from noisier fits.
_INITIAL_CLASS_QUOTA = 4
#: Quotas grow fast enough to admit every sample within this many rounds, which bounds the time. Twice as many
#: gave no higher AUC.
_MAX_ROUNDS = 25
#: Every class keeps this many samples at this weight at least, so that each fit has all classes. Both are heuristics.
_MIN_CLASS_SAMPLES = 2
_MIN_CLASS_SAMPLE_WEIGHT = 0.1


@define_estimator
class SMSPL(GridSearchModel):
    """Self-paced learning, which admits samples in order of loss, with the sample weights coupled across views.

    Each view has an L1 multinomial model, whose penalty comes from three folds of its training samples.
    A prediction is the mean probability over the views that the sample has.

    The other parameters are those of every `Model`.

    Parameters
    ----------
    age, age_step : float or list
        The loss up to which a sample counts as easy, and its growth each round (γ and μ).
    coupling : float or list
        How strongly the views' sample weights are drawn together (δ).
    quota_step : int or list
        Samples admitted for each class and round, or more if needed to admit all within 25 rounds.

    Attributes
    ----------
    coefficients_ : dict of DataFrame
        By view, the features in use × classes.
    sample_weights_ : DataFrame
        Training samples × views: the mean weight over the rounds. Mislabelled samples tend to be low.
        No model file holds it.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> polyomic.SMSPL(quota_step=30).fit(cohort[:50]).predict_proba(cohort[50:]).shape
    (10, 2)
    """

    _grid_parameters = ("age", "coupling", "age_step", "quota_step")
    _refit = True

    _: KW_ONLY
    age: Tunable[PositiveFloat] = 0.66
    coupling: Tunable[PositiveFloat] = 0.66
    age_step: Tunable[NonNegativeFloat] = 0.02
    quota_step: Tunable[PositiveInt] = 2

    def _fit_candidates(self, data: TrainingSet, fold: InnerFold, grid: list[Hyperparameters]) -> Iterator[Candidate]:
        penalties = [_select_penalty(data, block, fold.seed) for block in fold.blocks.values()]
        for params in grid:
            yield make_candidate(_fit_self_paced(data, fold, penalties, **params), fold)


def update_self_paced_weights(
    weights: np.ndarray, losses: np.ndarray, train_masks: np.ndarray, age: float, coupling: float
) -> np.ndarray:
    """Return the sample weights that minimise the self-paced objective, given the other views' `weights`.

    All arrays have shape (n_views, n_samples).
    """
    other_view_means = (weights.sum(axis=0) - weights) / np.maximum(train_masks.sum(axis=0) - 1, 1)
    return np.clip(other_view_means + (age - losses) / coupling, 0, 1) * train_masks


def _select_penalty(data: TrainingSet, block: ViewBlock, seed: int) -> float:
    """Cross-validate the lasso's penalty within the training samples of `block`."""
    strata = data.task.assign_strata(data.y)[block.train_mask]
    groups = data.groups[block.train_mask]
    fold_ids = np.full(len(block.train_mask), -1)
    fold_ids[block.train_mask] = assign_folds(strata, groups, _N_PENALTY_FOLDS, np.random.default_rng(seed))
    return select_lasso_penalty(data.task, data.target, block.values, fold_ids, _L1_PENALTIES, patience=1)


def _fit_self_paced(
    data: TrainingSet,
    fold: InnerFold,
    penalties: list[float],
    age: float,
    coupling: float,
    age_step: float,
    quota_step: int,
) -> FoldEnsemble:
    """Alternate between updating the sample weights and refitting, and return the round with the lowest total loss."""
    blocks = list(fold.blocks.values())
    train_masks = np.array([block.train_mask for block in blocks])
    class_masks = data.target.T > 0
    class_sizes = (class_masks & fold.train_mask).sum(axis=1)
    quota_steps = np.maximum(quota_step, np.ceil(class_sizes / _MAX_ROUNDS)).astype(int)
    n_rounds = 1 + max(0, int(np.ceil((class_sizes - _INITIAL_CLASS_QUOTA) / quota_steps).max()))

    solvers = [LassoSolver(data.task, data.target, block.values) for block in blocks]

    def fit_views(weights: np.ndarray) -> np.ndarray:
        """Refit `solvers`, and return the losses (1 − p)² of shape (n_views, n_samples)."""
        for solver, view_weights, penalty in zip(solvers, weights, penalties, strict=True):
            solver.solve(view_weights, penalty, RANKING_TOLERANCE)
        probabilities = softmax(np.array([solver.scores for solver in solvers], dtype=float), axis=2)
        return (1 - (probabilities * data.target).sum(axis=2)) ** 2 * train_masks

    losses = fit_views(train_masks)
    weights: np.ndarray = np.zeros(train_masks.shape)
    weight_history = []
    total_losses = []
    for round_index in range(n_rounds):
        weights = update_self_paced_weights(weights, losses, train_masks, age + round_index * age_step, coupling)
        quotas = _INITIAL_CLASS_QUOTA + round_index * quota_steps
        for view_weights, view_losses, train_mask in zip(weights, losses, train_masks, strict=True):
            for class_mask, quota in zip(class_masks & train_mask, quotas, strict=True):
                ranked_samples = np.flatnonzero(class_mask)[np.argsort(view_losses[class_mask], kind="stable")]
                _apply_class_quota(view_weights, ranked_samples, quota)
        losses = fit_views(weights)
        weight_history.append(weights)
        total_losses.append(losses.sum())
    for solver, view_weights, penalty in zip(solvers, weight_history[np.argmin(total_losses)], penalties, strict=True):
        solver.solve(view_weights, penalty)
    return _build_member(data, fold, solvers, np.where(train_masks, np.mean(weight_history, axis=0), np.nan))


def _apply_class_quota(weights: np.ndarray, ranked_samples: np.ndarray, quota: int) -> None:
    """Set the `weights` beyond one class's `quota` to 0, in place. `ranked_samples` is in order of increasing loss."""
    weighted_samples = ranked_samples[weights[ranked_samples] > 0]
    weights[weighted_samples[quota:]] = 0
    if len(weighted_samples) < _MIN_CLASS_SAMPLES:
        retained = ranked_samples[:_MIN_CLASS_SAMPLES]
        weights[retained] = np.maximum(weights[retained], _MIN_CLASS_SAMPLE_WEIGHT)


def _build_member(
    data: TrainingSet, fold: InnerFold, solvers: list[LassoSolver], sample_weights: np.ndarray
) -> FoldEnsemble:
    """Convert each view's lasso coefficients to a node, and average the views' probabilities."""
    logit_nodes = []
    coefficient_tables = {}
    for (name, block), solver in zip(fold.blocks.items(), solvers, strict=True):
        coefficients = solver.coefficients
        logit_nodes.append(LinearNode.from_weights({block.node: coefficients}, solver.intercept))
        table = pd.DataFrame(coefficients, block.view.features, np.unique(data.y))
        coefficient_tables[name] = table[coefficients.any(axis=1)]
    return FoldEnsemble(
        build_probability_pooling(logit_nodes),
        details={"coefficients_": coefficient_tables},
        by_sample={"sample_weights_": pd.DataFrame(sample_weights.T, data.cohort.sample_ids, list(fold.blocks))},
    )
