"""Simulated cohorts in which the site shifts both the features and the outcome."""

import numpy as np
import pandas as pd

import polyomic as po

N_MARKERS = 5
N_SITE_FEATURES = 25
#: The roles of each task's outcome.
SITE_ROLES = {
    "classification": {"outcome": "label"},
    "regression": {"outcome": "number"},
    "survival": {"time": "time", "event": "event"},
}
MARKERS = {f"f{index:02d}" for index in range(N_MARKERS)}


def simulate_site_tables(n_samples=160, *, skew=1.0, effect=1.0, seed=0):
    """Return a view and a sample table of four sites, of which "B" and "D" have the higher outcomes if `skew` > 0.

    The first `N_MARKERS` features carry the signal. The next `N_SITE_FEATURES` are higher in those two sites.
    """
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"s{seed}_{index:04d}" for index in range(n_samples)])
    site_codes = np.arange(n_samples) % 4
    site_signs = 2 * (site_codes % 2) - 1
    is_case = rng.random(n_samples) < 0.5 + 0.3 * skew * site_signs
    values = rng.normal(size=(n_samples, 60))
    values[:, :N_MARKERS] += effect * is_case[:, None]
    values[:, N_MARKERS : N_MARKERS + N_SITE_FEATURES] += site_signs[:, None]
    risk = 0.4 * effect * (values[:, :N_MARKERS].sum(axis=1) - N_MARKERS * effect / 2) + skew * site_signs
    event_time, censoring_time = rng.exponential(np.exp(-risk)), rng.exponential(4, n_samples)
    samples = {
        "label": np.where(is_case, "case", "control"),
        "number": risk + rng.normal(0, 0.7, n_samples),
        "time": np.minimum(event_time, censoring_time),
        "event": (event_time < censoring_time).astype(int),
        "site": np.array(list("ABCD"))[site_codes],
    }
    return {"v": pd.DataFrame(values, ids, [f"f{index:02d}" for index in range(60)])}, pd.DataFrame(samples, ids)


def make_site_cohort(task="classification", *, roles=None, **settings):
    """Return the cohort of `simulate_site_tables`, with only the site and the outcome of `task` in its sample table."""
    views, samples = simulate_site_tables(**settings)
    return po.Cohort(views, samples[[*SITE_ROLES[task].values(), "site"]], **SITE_ROLES[task], **roles or {})


def measure_site_gap(model):
    """Return how much higher `model` scores new patients of sites "B" and "D", in standard deviations within sites."""
    views, samples = simulate_site_tables(1000, skew=0, seed=99)
    scores = model.raw_scores(po.Cohort(views))[:, 0]
    by_site = pd.Series(scores).groupby(samples["site"].isin(["B", "D"]).to_numpy())
    return by_site.mean().diff().iloc[1] / by_site.std().mean()
