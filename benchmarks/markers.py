"""Error control and power of the marker list, in simulation.

`small_designs [STUDY_COUNT]` measures studies of 3 to 10 groups instead.
"""

import sys

import numpy as np
import pandas as pd
from common import format_markdown
from joblib import Parallel, delayed

import polyomic as po
from polyomic.analysis.markers.table import build_marker_table
from polyomic.analysis.markers.view_tests import build_view_testers
from polyomic.models.core.training_set import TrainingSet
from polyomic.parallel import WorkerPool
from polyomic.stats.design import Design
from polyomic.stats.multitest import MAX_Q_VALUE, SIGNIFICANCE_LEVEL, compute_q_values
from polyomic.stats.rank_tests import run_rank_tests
from polyomic.stats.tasks import make_task

N_SAMPLES = 200
N_COHORTS = 100
FEATURE_COUNTS = {"a": 2000, "b": 1400, "c": 100}
PLANTED_COUNTS = {"a": 10, "b": 5, "c": 5}
DESIGNS = {
    "two classes": {},
    "binary views, 15% cases": {"is_binary": True, "prevalence": 0.15},
    "four samples a subject": {"n_visits": 4},
    "four samples a subject, binary views": {"n_visits": 4, "is_binary": True},
    "four samples a subject, varying number": {"n_visits": 4, "outcome": "number"},
    "survival, binary views": {"outcome": "survival", "is_binary": True},
}
SMALL_DESIGN_FEATURE_COUNT = 20_000
#: Each design's sample count for one unit of its size.
SMALL_DESIGNS = {
    "pairs": 2,
    "groups of three classes": 3,
    "groups of six, two cases": 6,
    "groups of three, number": 3,
    "groups of four, one class each": 4,
    "groups of four, nearly one class each": 4,
    "groups of four, survival": 4,
    "samples a class": 2,
    "events in ten times the samples": 10,
}


def simulate_correlated_features(rng, n_features):
    """Return standardised features in modules of 25, with a correlation of 0.5 within a module."""
    return (
        np.repeat(rng.normal(size=(N_SAMPLES, n_features // 25)), 25, axis=1) + rng.normal(size=(N_SAMPLES, n_features))
    ) / 2**0.5


def count_markers(seed, shift=0.0, is_binary=False, prevalence=0.5, n_visits=1, outcome="class"):
    """Return the numbers of true and false markers in one simulated cohort, whose cases differ by `shift`."""
    rng = np.random.default_rng(seed)
    subject = np.arange(N_SAMPLES) // n_visits
    is_case = (rng.random(N_SAMPLES) < prevalence)[subject]
    views = {}
    planted_features = []
    for name, n_features in FEATURE_COUNTS.items():
        values = 0.8 * simulate_correlated_features(rng, n_features)[subject] + 0.6 * simulate_correlated_features(
            rng, n_features
        )
        columns = rng.choice(n_features, PLANTED_COUNTS[name], replace=False)
        values[:, columns] += shift * is_case[:, None]
        views[name] = pd.DataFrame(values > rng.uniform(0.5, 2.5, n_features) if is_binary else values)
        if shift:
            planted_features += [(name, str(column)) for column in columns]
    numeric_outcome = rng.normal(size=N_SAMPLES)[subject] + rng.normal(size=N_SAMPLES)
    samples = pd.DataFrame(
        {
            "class": is_case,
            "number": numeric_outcome,
            "time": np.exp(numeric_outcome),
            "event": rng.random(N_SAMPLES) < 0.4,
        }
    )
    roles = {"time": "time", "event": "event"} if outcome == "survival" else {"outcome": outcome}
    cohort = po.Cohort(views, samples.assign(subject=subject), group="subject", **roles)
    data = TrainingSet(cohort)
    testers = build_view_testers(cohort.prepare_for_fit(), data, [])
    table = build_marker_table(testers, data, pd.Series(), WorkerPool(1))[0]
    is_true = table.index[table["is_marker"]].isin(planted_features)
    return is_true.sum(), (~is_true).sum()


def count_markers_in_cohorts(**design):
    """Return the true and the false marker counts, each of shape (N_COHORTS,)."""
    return np.array(Parallel(-1)(delayed(count_markers)(seed, **design) for seed in range(N_COHORTS))).T


def make_small_design(name, group_count, rng):
    """Return the outcome and the group codes of the design `name` of `SMALL_DESIGNS`."""
    groups = np.repeat(np.arange(group_count), SMALL_DESIGNS[name])
    rows = np.arange(len(groups))
    numeric_outcome = rng.normal(size=group_count)[groups] + rng.normal(size=len(rows))
    match name:
        case "pairs":
            return rows % 2 == 0, groups
        case "groups of three classes":
            return np.array(list("abc"))[rows % 3], groups
        case "groups of six, two cases":
            return rows % 3 == 0, groups
        case "groups of three, number":
            return numeric_outcome, groups
        case "groups of four, one class each":
            return groups % 2 == 0, groups
        case "groups of four, nearly one class each":
            return (groups % 2 == 0) ^ (rows == 0), groups
        case "groups of four, survival":
            return po.survival_outcome(np.exp(numeric_outcome), rows % 4 > 0), groups
        case "samples a class":
            return rows % 2 == 0, rows
        case "events in ten times the samples":
            return po.survival_outcome(rng.exponential(size=len(rows)), rows % 10 == 0), rows


def measure_small_design(name, group_count, seed):
    """Return whether any noise feature has q < 0.05, and the fraction with p < 0.05.

    `seed` cycles through continuous, binary and incomplete features, each without and with a covariate.
    """
    rng = np.random.default_rng([seed, group_count])
    y, groups = make_small_design(name, group_count, rng)
    shape = (len(y), SMALL_DESIGN_FEATURE_COUNT)
    values = rng.standard_normal(shape, np.float32)[groups] + rng.standard_normal(shape, np.float32)
    if seed % 3 == 1:
        values = (values > rng.uniform(0, 2, shape[1])).astype(np.float32)
    if seed % 3 == 2:
        values[rng.random(shape) < 0.2] = np.nan
    covariates = np.column_stack([np.ones(len(y)), rng.normal(size=(len(y), seed % 2))])
    task = make_task(y, "regression" if y.dtype == float else None)
    design = Design.fit(task, task.encode_target(y), groups, covariates).detect_pairing()
    result = run_rank_tests(values, design)
    p_values = pd.Series(np.minimum(result.p_value.min(axis=0) * len(result.p_value), 1)).where(result.is_tested)
    return (compute_q_values(p_values) < MAX_Q_VALUE).any(), (p_values < SIGNIFICANCE_LEVEL).mean()


def print_small_designs(study_count=6):
    """Print each design's results over `study_count` studies of each size from 3 to 10."""
    for name in SMALL_DESIGNS:
        results = np.array(
            [measure_small_design(name, size, seed) for size in range(3, 11) for seed in range(int(study_count))]
        )
        marker_count, mean_rate, maximum_rate = int(results[:, 0].sum()), results[:, 1].mean(), results[:, 1].max()
        print(f"| {name} | {marker_count} of {len(results)} | {mean_rate:.1%} | {maximum_rate:.1%} |", flush=True)


def print_large_designs():
    rows = {
        f"noise, {name}: cohorts with any marker": (count_markers_in_cohorts(**design)[1] > 0).mean()
        for name, design in DESIGNS.items()
    }
    true_counts, false_counts = count_markers_in_cohorts(shift=0.8)
    rows["20 planted: share found"] = true_counts.mean() / sum(PLANTED_COUNTS.values())
    rows["20 planted: false share of the list"] = (false_counts / np.maximum(true_counts + false_counts, 1)).mean()
    print(format_markdown(pd.Series(rows).map("{:.1%}".format).to_frame(f"{N_COHORTS} cohorts")))


if __name__ == "__main__":
    if sys.argv[1:2] == ["small_designs"]:
        print_small_designs(*sys.argv[2:])
    else:
        print_large_designs()
