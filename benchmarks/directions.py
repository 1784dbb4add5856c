"""How many markers of each shared cohort have the opposite direction in the file's own values."""

import logging
import sys

import numpy as np
import pandas as pd
from common import SHARED, SURVIVAL_ROLES, format_markdown, read_shared_cohort

import polyomic as po


def choose_roles(name):
    """Return the cohort's outcome: its label, else its value, else survival."""
    columns = pd.read_csv(SHARED / "cohorts" / name / "samples.csv", nrows=0).columns
    return next(({"outcome": column} for column in ("label", "value") if column in columns), SURVIVAL_ROLES)


def encode_direction(cohort, direction):
    """Return the per-sample score that a feature with this `direction`, such as "higher in case", follows."""
    y = cohort.get_outcome()
    if cohort.task == "classification":
        score = (y.astype(str) == direction.split(" in ", 1)[1]).astype(float)
    elif cohort.task == "regression":
        score = y
    else:  # log-rank scores
        order = np.argsort(y["time"], kind="stable")
        cumulative_hazard = np.empty(len(y))
        cumulative_hazard[order] = np.cumsum(y["event"][order] / np.arange(len(y), 0, -1))
        score = y["event"] - cumulative_hazard
    return pd.Series(score if direction.startswith("higher") else -score, cohort.sample_ids)


def find_reversed_features(values, score):
    """Return whether both the values and the ranks of each feature fall with `score`."""
    return (values.rank().corrwith(score) < 0) & (values.corrwith(score) < 0)


def list_stated_readings(cohort, result, view, values, score):
    """Yield `values` and `score` within the levels of each adjusted column, and after normalisation."""
    choices = result.check.assumptions.query("changes_result and (value == 'technical' or setting == 'group')")
    for name in cohort.samples.columns.intersection(choices["subject"]):
        levels = cohort.samples[name]
        ranks = values.rank()
        yield ranks - ranks.groupby(levels).transform("mean"), score - score.groupby(levels).transform("mean")
    if len(result.check.assumptions.query("subject == @view and setting == 'normalise' and value == 'yes'")):
        normalised = po.Preprocessor().fit_transform(cohort.replace_views({view: cohort.views[view]}))
        yield normalised.frame(view)[values.columns], score


def measure_cohort(name):
    cohort = read_shared_cohort(name, confounders=[], **choose_roles(name))
    result = po.find_markers(cohort, jobs=1)
    markers = result.markers.query("is_marker")
    reversed_counts = dict.fromkeys(cohort.views, 0)
    n_unexplained = 0
    for (view, direction), rows in markers.groupby(["view", "direction"]):
        values = cohort.frame(view)[rows["feature"]]
        score = encode_direction(cohort, direction)
        is_reversed = find_reversed_features(values, score)
        reversed_counts[view] += int(is_reversed.sum())
        if is_reversed.any():
            readings = list_stated_readings(cohort, result, view, values.loc[:, is_reversed], score)
            for stated_values, stated_score in readings:
                is_reversed &= find_reversed_features(stated_values, stated_score)
        n_unexplained += int(is_reversed.sum())
    choices = result.check.assumptions.query("changes_result")
    return {
        "Markers": f"{len(markers):,}",
        "Withheld": f"{result.markers['depends_on'].count():,}",
        "Reversed": ", ".join(f"{count} in {view}" for view, count in reversed_counts.items() if count) or "0",
        "Also after adjustment": n_unexplained,
        "Assumptions that change the result": ", ".join(choices["subject"] + " (" + choices["value"] + ")"),
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    names = sys.argv[1:] or sorted(path.parent.name for path in (SHARED / "cohorts").glob("*/samples.csv"))
    rows = {}
    for name in names:
        rows[name] = measure_cohort(name)
        print(name, *rows[name].values(), sep=" | ", flush=True)
    print(format_markdown(pd.DataFrame(rows).T))
