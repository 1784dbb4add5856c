"""Simulated populations, and samples of them with delayed entry, sampling weights or start/stop rows."""

import numpy as np
import pandas as pd

import polyomic as po

SURVIVAL_ROLES = {"time": "time", "event": "event"}


def simulate_population(n_samples, seed=0):
    """Return a sample table with an outcome of each type. Its columns `x0` to `x3` are features, and `x3` is noise."""
    rng = np.random.default_rng(seed)
    state = rng.standard_normal(n_samples)
    event_time = rng.exponential(3000 * np.exp(-0.8 * state))
    censoring_time = rng.uniform(600, 2000, n_samples)
    latent = state + rng.logistic(size=n_samples) / 1.5
    features = np.outer(state, [1, -1, 1, 0]) + 0.7 * rng.standard_normal((n_samples, 4))
    columns = {
        "time": np.ceil(np.minimum(event_time, censoring_time)),
        "event": (event_time < censoring_time).astype(int),
        "label": np.where(latent > 1.8, "case", "control"),
        "grade": np.digitize(latent, [1, 2]) + 1,
        "number": latent,
        **{f"x{index}": values for index, values in enumerate(features.T)},
    }
    return pd.DataFrame(columns, pd.Index([f"s{index}" for index in range(n_samples)], name="sample_id"))


def draw_weighted_sample(population, probabilities, seed=0):
    """Return a Bernoulli sample with the inverse of its `probabilities` in the column `w`."""
    is_sampled = np.random.default_rng(seed + 1000).random(len(population)) < probabilities
    return population.assign(w=1 / probabilities)[is_sampled]


def draw_late_entry_sample(population, max_entry=1000, seed=0):
    """Return the subjects who are still followed at a random time, in the column `start`. A fifth enter at 0."""
    entry = np.random.default_rng(seed + 2000).uniform(-max_entry / 4, max_entry, len(population)).clip(0).round()
    return population.assign(start=entry)[entry < population["time"]]


def split_into_intervals(population, length=365):
    """Return a row for each interval of follow-up, with the columns `subject` and `start`."""
    rows = population.loc[population.index.repeat(np.ceil(population["time"] / length).astype(int))]
    numbers = rows.groupby(level=0).cumcount()
    stops = np.minimum((numbers + 1) * length, rows["time"])
    rows = rows.assign(
        subject=rows.index, start=numbers * length, event=rows["event"] * (stops == rows["time"]), time=stops
    )
    return rows.set_axis(pd.Index([f"r{index}" for index in range(len(rows))], name="sample_id"))


def make_cohort(table, **roles):
    """Return the cohort of `table`, whose columns `x0`, `x1` and so on are the view `omics`."""
    features = table.filter(regex=r"^x\d+$")
    return po.Cohort({"omics": features}, table.drop(columns=features.columns), **roles)
