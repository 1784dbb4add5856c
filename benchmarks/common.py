"""Helpers that the benchmarks share: reading the cohorts, timing, and printing tables."""

import os
import runpy
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import polyomic as po
from polyomic.stats.metrics import make_scorer

SHARED = Path(os.environ.get("POLYOMIC_SHARED", Path(__file__).resolve().parents[2] / "shared"))
SURVIVAL_ROLES = {"time": "time_days", "event": "event"}

type TableBuilder = Callable[[], pd.DataFrame]


def load_baselines() -> dict:
    """Return the unoptimised reference implementations of the papers' methods, by name."""
    return runpy.run_path(str(SHARED / "baselines" / "plain.py"))


def find_view_files(name: str) -> dict[str, Path]:
    """Return the file of each view of the shared cohort `name`."""
    return {path.name.split(".")[0]: path for path in sorted((SHARED / "cohorts" / name).glob("*.tsv.gz"))}


def read_shared_cohort(name: str, **roles) -> po.Cohort:
    """Read the shared cohort `name`, by default without confounders, since the peers' scores are pooled over sites."""
    roles = {"confounders": ["none"]} | roles
    return po.read_cohort(find_view_files(name), SHARED / "cohorts" / name / "samples.csv", **roles)


def read_survival_cohort(name: str) -> po.Cohort:
    """Read a TCGA cohort with overall survival as its outcome, and age, sex and stage or grade as covariates."""
    covariates = ["age", "sex", "grade" if name == "tcga_lgg" else "stage"]
    return read_shared_cohort(name, covariates=covariates, **SURVIVAL_ROLES)


def compute_primary_metric(model, cohort: po.Cohort) -> float:
    """Return the AUC, R² or Harrell's C of a fitted `model` on `cohort`."""
    link, y = model.predictor_.link, cohort.get_outcome()
    scorer = make_scorer(link, y)
    predictions = scorer.build_prediction_table(y, link, model.raw_scores(cohort))
    return scorer.compute_metric_values(predictions)[scorer.primary_metric]


def measure_seconds(function: Callable[[], object], n_repeats: int = 1, clock=time.perf_counter) -> float:
    """Return the median duration of `n_repeats` calls of `function`, by default in wall time."""
    durations = []
    for _ in range(n_repeats):
        start = clock()
        function()
        durations.append(clock() - start)
    return float(np.median(durations))


def measure_processor_seconds(function: Callable[[], object], n_repeats: int = 1) -> float:
    return measure_seconds(function, n_repeats, time.process_time)


def format_markdown(table: pd.DataFrame) -> str:
    rows = [["", *table.columns], ["---"] * (table.shape[1] + 1), *table.map(_format_cell).itertuples()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"


def print_tables(*, on_request: Mapping[str, TableBuilder] | None = None, **builders: TableBuilder) -> None:
    """Build and print the tables that the command line names, or else those of `builders`.

    The keys are the tables' names. Those in `on_request` take too long for `make benchmarks`.
    """
    requested_names = sys.argv[1:] or builders
    builders = {**builders, **(on_request or {})}
    if unknown_names := sorted(set(requested_names) - set(builders)):
        sys.exit(f"Unknown tables: {', '.join(unknown_names)}. Valid names: {', '.join(builders)}.")
    for name, build_table in builders.items():
        if name in requested_names:
            print(f"### {name}\n\n{format_markdown(build_table())}", flush=True)


def _format_cell(value):
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else value
