"""Cohorts and helpers that the tests of the data check share."""

import numpy as np
import pandas as pd

import polyomic as po
from tests.helpers.cohorts import make_factor_views, make_small_tables

N_SAMPLES = 120
N_FEATURES = 150
LABELS = np.arange(N_SAMPLES) % 2


def make_sound_tables():
    """Return the views and sample table of independent samples, with a site that is unrelated to the outcome."""
    views, samples = make_small_tables(N_SAMPLES)
    return views, samples.drop(columns="subject").assign(site=np.arange(N_SAMPLES) % 4)


def get_flag_text(views, samples, **roles):
    return " ".join(po.check(po.Cohort(views, samples, **roles)).flags)


def make_cohort(values, columns, **roles):
    """Return a cohort of one view, with `LABELS` as its outcome and `columns` in its sample table."""
    sample_ids = [f"s{index:03}" for index in range(N_SAMPLES)]
    views = {"v": pd.DataFrame(values, sample_ids).add_prefix("f")}
    return po.Cohort(views, pd.DataFrame({"y": LABELS} | columns, sample_ids), outcome="y", **roles)


def run_linear_study(cohort, **settings):
    return po.run(cohort, models="linear", jobs=1, **settings)


def get_verdict(study):
    return study.primary.at["linear", "beats_chance"]


def get_marker_names(study):
    return set(study.markers.query("is_marker")["feature"])


def make_related_views(n_samples=150, n_views=3, seed=0, n_factors=12):
    """Return views that share all their factors. The first holds counts, with zeros and unequal library sizes."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n_samples, n_factors))
    views = make_factor_views(factors, np.ones((n_factors, n_views)), widths=[200] * n_views, absent=0.05, seed=seed)
    log_means = 0.4 * views["v0"] + rng.normal(2, 2, 200) + rng.normal(0, 0.5, (len(views["v0"]), 1))
    views["v0"] = log_means.apply(lambda column: rng.poisson(np.exp(column)))
    return {name: view.add_prefix(name) for name, view in views.items()}


def get_complete_sample_ids(views):
    return pd.concat(views, axis=1, join="inner").index


def run_identity_check(views, samples=None):
    """Return the set of (view, sample ID, best match, reason) rows, and the identity flags."""
    result = po.check(po.Cohort(views, samples))
    rows = set(result.identity.fillna("").itertuples(index=False, name=None))
    return rows, [flag for flag in result.flags if flag.topic == "identity"]
