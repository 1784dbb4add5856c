"""Simulated cohorts and predictions, and the R oracle's cohort, for the tests of the clinical analyses."""

import json

import numpy as np
import pandas as pd

import polyomic as po
from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.metrics.thresholds import CutoffRule, fit_thresholds
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import ROLES
from tests.helpers.paths import FIXTURES

#: This directory also has the scripts that computed the frozen results.
ORACLE_DIRECTORY = FIXTURES / "oracles"
ORACLE_COHORT = pd.read_csv(ORACLE_DIRECTORY / "follow_up.csv")
R_RESULTS = json.loads((ORACLE_DIRECTORY / "follow_up.json").read_text())
ORACLE_SURVIVAL = po.survival_outcome(ORACLE_COHORT["time"], ORACLE_COHORT["status"] == 1)
ORACLE_COMPETING_RISKS = po.survival_outcome(
    ORACLE_COHORT["time"], ORACLE_COHORT["status"] == 1, ORACLE_COHORT["status"] == 2
)

AGE_EFFECTS = {"linear": lambda age: 1.5 * age, "quadratic": lambda age: 1.2 * (age**2 - 1)}


def run_linear_study(cohort, **settings):
    return po.run(cohort, **{"models": "linear", "markers": False, "folds": 3} | settings)


def simulate_outcomes(linear_predictor, rng):
    """Return a sample table with an outcome for each task in `ROLES`."""
    event_time = rng.exponential(np.exp(-linear_predictor / 2))
    censoring_time = rng.exponential(2, len(linear_predictor))
    number = linear_predictor + rng.logistic(size=len(linear_predictor))
    return pd.DataFrame(
        {
            "label": number > 0,
            "number": number,
            "time": np.minimum(event_time, censoring_time),
            "event": event_time < censoring_time,
        }
    )


def make_age_cohort(task, age_effect, n_samples, seed=0, independent_effect=0.0):
    """Return a cohort with the covariate `age`, a view that measures its effect, and an independent view."""
    rng = np.random.default_rng(seed)
    age, independent_signal = rng.standard_normal((2, n_samples))
    age_signal = AGE_EFFECTS[age_effect](age)
    views = {
        name: pd.DataFrame(np.outer(signal, [1, -1, 1]) + 0.5 * rng.standard_normal((n_samples, 3)))
        for name, signal in (("age_proxy", age_signal), ("independent", independent_signal))
    }
    samples = simulate_outcomes(age_signal + independent_effect * independent_signal, rng).assign(age=60 + 10 * age)
    return po.Cohort(views, samples, covariates=["age"], **ROLES[task])


def make_pairs(n_pairs):
    """Return the labels and subject codes of pairs of a control and a case."""
    indices = np.arange(2 * n_pairs)
    return indices % 2 == 1, indices // 2


def make_adjustment_set(y, groups=None, covariates=None):
    """Return the adjustment set of a fixed model without confounders. By default the samples are independent."""
    groups = np.arange(len(y)) if groups is None else np.asarray(groups)
    return AdjustmentSet(make_task(y), y, groups, covariates, [], variance_inflation=1)


def simulate_scored_predictions(task, n_samples, seed, noise_sd):
    """Return a fixed model's predictions from a noisy measurement. `noise_sd` may vary by sample."""
    rng = np.random.default_rng(seed)
    state = rng.standard_normal(n_samples)
    measurement = state + noise_sd * rng.standard_normal(n_samples)
    scores = measurement[:, None] / 2
    if task == "classification":
        y = state > 0.4
        scores = np.column_stack([np.zeros(n_samples), measurement])
    elif task == "regression":
        y = state
    else:
        event_time = rng.exponential(np.exp(-state))
        censoring_time = rng.exponential(3, n_samples)
        y = po.survival_outcome(np.minimum(event_time, censoring_time), event_time < censoring_time)
    link = fit_thresholds(make_task(y).fit_null_link(y), scores, y, CutoffRule.from_setting(None))
    return _score_predictions(y, link, scores, np.arange(n_samples))


def score_binary_predictions(y, scores, groups, **columns):
    return _score_predictions(y, make_task(y).fit_null_link(y), np.column_stack([-scores, scores]), groups, **columns)


def score_survival_predictions(y, risk, horizon=None):
    link = make_task(y, horizon=horizon).fit_link(risk[:, None], make_task(y).encode_target(y))
    return _score_predictions(y, link, risk[:, None], np.arange(len(y)))


def _score_predictions(y, link, scores, groups, **columns):
    scorer = make_scorer(link, y)
    return ScoredPredictions(scorer, scorer.build_prediction_table(y, link, scores, **columns), ClusterVariance(groups))
