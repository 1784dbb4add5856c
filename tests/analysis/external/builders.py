"""Tables and helpers that the tests of external validation share."""

from functools import cache

import numpy as np

import polyomic as po
from tests.helpers.cohorts import make_small_tables

COVARIATES = ["age", "sex"]
#: Ways to name the labels that `make_survival_tables` writes.
EVENT_ROLES = {
    "event and competing": {"event_value": "relapse", "competing": "death"},
    "competing only": {"competing": "death"},
    "event only": {"event_value": "relapse"},
}


def make_tables(n_samples=120, seed=0, effect=0.5):
    """Return views and a sample table in which age and sex also predict the label."""
    views, samples = make_small_tables(n_samples, effect, seed)
    is_case = samples["label"] == "case"
    sex = np.where(np.random.default_rng(seed).random(n_samples) < 0.25 + 0.5 * is_case, "male", "female")
    return views, samples.assign(age=samples["age"] + 8 * is_case, sex=sex)


def make_survival_tables(seed, labels=("relapse", "death", "alive")):
    """Return views and a sample table whose `status` has the `labels` of the event, a competing event and censoring."""
    views, samples = make_small_tables(120, seed=seed)
    event, competing, censored = labels
    is_competing = np.random.default_rng(seed).random(120) < 0.2
    samples["status"] = np.where(samples["event"], np.where(is_competing, competing, event), censored)
    return views, samples


@cache
def fit_classifier():
    return po.Linear().fit(po.Cohort(*make_tables(), outcome="label", covariates=COVARIATES))


@cache
def fit_survival_model(roles_name):
    return po.Linear().fit(po.Cohort(*make_survival_tables(0), time="time", event="status", **EVENT_ROLES[roles_name]))


def predict_case_probabilities(model, views, samples=None, **options):
    cohort = po.Cohort(views, samples, covariates=model.about_["roles"]["covariates"])
    return po.predict(model, cohort, **options).predictions["p_case"]
