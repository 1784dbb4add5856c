"""Simulated trials, in which the mutation NPM1 can reverse the effect of a drug."""

import numpy as np
import pandas as pd
from scipy.special import expit

import polyomic as po

TRIAL_ROLES = {
    "classification": {"outcome": "label", "positive": "relapse"},
    "regression": {"outcome": "number"},
    "survival": {"time": "time", "event": "event"},
    "ordinal": {"outcome": "grade", "order": ["low", "mid", "high"]},
    "competing": {"time": "time", "event": "cause", "event_value": "relapse", "competing": "other"},
    "survival_groups": {"time": "time", "event": "event", "survival_groups": 0.5},
}


def make_trial_tables(n_samples=240, *, effect=-0.5, interaction=3.0, confounding=0.0, seed=0):
    """Return the views and the sample table. The drug adds `effect` + `interaction` × (NPM1 − ½) to the predictor.

    The predictor also rises with `gene0` and age. `confounding` is the slope of the propensity's logit on `gene0`.
    """
    rng = np.random.default_rng(seed)
    index = pd.Index([f"t{seed}n{row:04d}" for row in range(n_samples)], name="sample_id")
    rna = pd.DataFrame(rng.standard_normal((n_samples, 12)), index).add_prefix("gene")
    mutations = pd.DataFrame((rng.random((n_samples, 3)) < 0.5).astype(float), index, ["NPM1", "FLT3", "TP53"])
    age = rng.normal(60, 10, n_samples).round(1)
    is_treated = rng.random(n_samples) < expit(confounding * rna["gene0"])
    scores = rna["gene0"] + 0.03 * (age - 60) + (is_treated - 0.5) * (effect + interaction * (mutations["NPM1"] - 0.5))
    event_times, censoring_times = rng.exponential(np.exp(-scores)), rng.uniform(0.5, 4, n_samples)
    has_event = event_times <= censoring_times
    columns = {
        "arm": np.where(is_treated, "drug", "placebo"),
        "age": age,
        "number": 10 + 2 * (scores + rng.standard_normal(n_samples)),
        "label": np.where(rng.random(n_samples) < expit(scores), "relapse", "remission"),
        "grade": np.array(["low", "mid", "high"])[np.searchsorted([-1, 1], scores + rng.logistic(size=n_samples))],
        "time": np.minimum(event_times, censoring_times),
        "event": has_event.astype(int),
        "cause": np.where(has_event, np.where(rng.random(n_samples) < 0.85, "relapse", "other"), "censored"),
    }
    return {"rna": rna, "mutation": mutations}, pd.DataFrame(columns, index)


def make_trial_cohort(task="regression", tables=None, *, extra_columns=(), **roles):
    """Return a cohort with the outcome of `task`, the arm, age and `extra_columns`, but no other outcome."""
    views, samples = tables or make_trial_tables()
    roles = {"treatment": "arm", "covariates": ["age"]} | TRIAL_ROLES[task] | roles
    columns = [*(roles[name] for name in ("outcome", "time", "event") if name in roles), "arm", "age", *extra_columns]
    return po.Cohort(views, samples[columns], **roles)
