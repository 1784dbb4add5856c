"""Simulated predictions for the tests of metrics."""

import numpy as np

import polyomic as po
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.metrics.thresholds import CutoffRule, fit_thresholds
from polyomic.stats.tasks import make_task

OUTCOMES = ("label", "grade", "number", "survival", "competing")


def simulate_predictions(outcome, n_samples, seed=0, noise=1.0):
    """Simulate a fixed model's predictions of one of `OUTCOMES`. Return the scorer and the prediction table."""
    rng = np.random.default_rng(seed)
    state = rng.standard_normal(n_samples)
    signal = state + noise * rng.standard_normal(n_samples)
    event_time = rng.exponential(np.exp(-state))
    competing_time = rng.exponential(2, n_samples)
    censoring_time = rng.exponential(3, n_samples)
    scores = signal[:, None] / 2
    match outcome:
        case "label":
            y = state > 0.4
            scores = np.column_stack([np.zeros(n_samples), signal])
        case "grade":
            y = np.digitize(state, [-0.5, 0.5])
            scores = np.outer(signal, [-1, 0, 1]) + np.array([0, 0.5, 0])
        case "number":
            y = state
        case "survival":
            y = po.survival_outcome(np.minimum(event_time, censoring_time), event_time < censoring_time)
        case "competing":
            time = np.minimum(event_time, competing_time)
            y = po.survival_outcome(time, event_time < competing_time, competing_time < event_time)
    link = fit_thresholds(make_task(y).fit_null_link(y), scores, y, CutoffRule.from_setting(None))
    scorer = make_scorer(link, y)
    return scorer, scorer.build_prediction_table(y, link, scores)


def make_scored_predictions(scorer, table, groups=None, inflation=1):
    """Return `ScoredPredictions` of `table`, whose rows are by default independent."""
    groups = np.arange(len(table)) if groups is None else groups
    return ScoredPredictions(scorer, table, ClusterVariance(groups, inflation))
