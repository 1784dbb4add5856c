"""Who benefits from a treatment: false verdicts, and the predicted benefit beside grf's causal forest.

The views are real, and the arms and outcomes are drawn. An outcome depends on real proteins or genes that are not in
the view, so no model learns it exactly. `forest` needs R with grf, as the command in $RSCRIPT or `Rscript`.
"""

import argparse
import os
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import SHARED, format_markdown
from scipy.special import expit

import polyomic as po
from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.parallel import WorkerPool
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import CV_VARIANCE_INFLATION
from polyomic.stats.tasks import make_task
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.splits import make_outer_splits
from polyomic.study.treatment import analyse_treatment, check_arms, compare_arms, fit_or_predict_split

ROLES = {
    "number": {"outcome": "value"},
    "classes": {"outcome": "label", "positive": "yes"},
    "survival": {"time": "time", "event": "event"},
}
PROTEINS = ["ER-alpha", "GATA3", "Cyclin_B1", "Caveolin-1", "PR", "Bcl-2", "AR", "FoxM1", "Lck", "Fibronectin"]
GENES = ["GATA3", "AURKA", "EGFR", "CCNE1", "MAPT", "CDK1"]
HORIZON = 1.0
#: The linear predictor's slope on one standard deviation of the prognostic protein or gene, in the null studies.
PROGNOSTIC_SLOPE = 1.5
N_NULL_FEATURES = 100
#: The learners and the test's variance were chosen on lower seeds.
FIRST_SEED = 1000
#: By name, the task, the number of samples, the constant effect, and the slope of the propensity's logit on prognosis.
NULL_STUDIES = {
    **{f"{task}, constant": (task, 400, -1.0, 0) for task in ROLES},
    **{f"{task}, none": (task, 400, 0.0, 0) for task in ROLES},
    "survival, constant, large": ("survival", 1904, -1.0, 0),
    "classes, constant, large": ("classes", 1904, -1.0, 0),
    "survival, constant, not randomised": ("survival", 400, -1.0, 1),
}
FOREST_SCRIPT = """
library(grf)
arguments <- commandArgs(TRUE)
X <- as.matrix(read.csv(file.path(arguments[1], "view.csv"), row.names = 1))
samples <- read.csv(file.path(arguments[1], "samples.csv"))
W <- as.numeric(samples$arm == "drug")
seconds <- system.time(benefit <- predict(switch(arguments[2],
  number = causal_forest(X, samples$value, W, W.hat = 0.5, num.threads = 1, seed = 1),
  classes = causal_forest(X, as.numeric(samples$label == "yes"), W, W.hat = 0.5, num.threads = 1, seed = 1),
  survival = causal_survival_forest(X, samples$time, W, samples$event, W.hat = 0.5, target = "survival.probability",
                                    horizon = as.numeric(arguments[3]), num.threads = 1, seed = 1)
))$predictions)[["user.self"]]
cat(seconds, benefit)
"""


def list_seeds(n_draws):
    return range(FIRST_SEED, FIRST_SEED + n_draws)


@cache
def read_view(cohort, view):
    return pd.read_csv(SHARED / "cohorts" / cohort / f"{view}.tsv.gz", sep="\t", index_col=0).T.sort_index()


def standardise(values):
    return ((values - values.mean()) / values.std()).fillna(0).to_numpy()


def draw_signals(rng, n_samples):
    """Return a view of `n_samples` patients, sorted by ID, and two standardised signals that are not in it."""
    view, signals = read_view("tcga_brca", "mirna"), read_view("tcga_brca", "rppa")[PROTEINS]
    if n_samples > len(signals):
        genes = read_view("metabric", "mrna").rename(columns=str.upper)
        view, signals = genes.drop(columns=GENES), genes[GENES]
    patients = np.sort(rng.choice(view.index.intersection(signals.index), n_samples, replace=False))
    first, second = (standardise(signals.loc[patients, name]) for name in rng.choice(signals.columns, 2, replace=False))
    return view.loc[patients], first, second


def draw_outcomes(rng, index, prognosis, effect, propensity=0.5):
    """Return a sample table with an arm and each task's outcome, from the predictor `prognosis` ± `effect` / 2."""
    n_samples = len(index)
    is_treated = rng.random(n_samples) < propensity
    scores = prognosis + (is_treated - 0.5) * effect
    event_times = rng.exponential(np.exp(-scores))
    censoring_times = rng.uniform(0.5, 4, n_samples)
    columns = {
        "arm": np.where(is_treated, "drug", "control"),
        "value": scores + rng.standard_normal(n_samples),
        "label": np.where(rng.random(n_samples) < expit(scores), "yes", "no"),
        "time": np.minimum(event_times, censoring_times),
        "event": (event_times <= censoring_times).astype(int),
    }
    return pd.DataFrame(columns, index)


def compute_true_benefit(task_name, prognosis, effect):
    control, treated = prognosis - effect / 2, prognosis + effect / 2
    if task_name == "survival":
        return np.exp(-HORIZON * np.exp(treated)) - np.exp(-HORIZON * np.exp(control))
    return expit(treated) - expit(control) if task_name == "classes" else treated - control


def plan_trial(view, samples, task_name, n_folds, seed):
    """Return what a study passes to its treatment stage: the plan, the check of the arms and the adjustment set."""
    roles = ROLES[task_name]
    columns = ["arm", *(name for role, name in roles.items() if role != "positive")]
    cohort = po.Cohort({"omics": view}, samples[columns], treatment="arm", **roles).prepare_for_fit()
    task = make_task(cohort.y, cohort.task, cohort.roles, HORIZON)
    scorer = make_scorer(task.fit_null_link(cohort.y), cohort.y)
    splits = make_outer_splits(cohort, task, scorer, n_folds, 1, seed)
    plan = EvaluationPlan(cohort, task, scorer, [], splits, Preprocessor().resolve_config(cohort), seed, holdout=False)
    adjustment_set = AdjustmentSet(task, cohort.y, cohort.groups, cohort.covariates, (), CV_VARIANCE_INFLATION)
    return plan, check_arms(plan), adjustment_set


def measure_null_study(task_name, n_samples, effect, propensity_slope, seed):
    rng = np.random.default_rng([seed, int(effect != 0), list(ROLES).index(task_name)])
    view, signal, _ = draw_signals(rng, n_samples)
    view = view.iloc[:, np.sort(rng.choice(view.shape[1], N_NULL_FEATURES, replace=False))]
    samples = draw_outcomes(rng, view.index, PROGNOSTIC_SLOPE * signal, effect, expit(propensity_slope * signal))
    plan, assignment, adjustment_set = plan_trial(view, samples, task_name, 5, seed)
    predictions = pd.concat(fit_or_predict_split(plan, assignment.balance, split) for split in plan.splits)
    tables = compare_arms(plan, assignment, adjustment_set, predictions)
    tests = tables["treatment"].set_index("question")
    return {
        "benefit_varies": tests["verdict"]["benefit_varies"] == "yes",
        "mean z": tests["z"]["benefit_varies"],
        "average_effect": tests["verdict"]["average_effect"] == "yes",
        "not randomised": tables["arm_balance"]["is_imbalanced"].any(),
    }


def build_null_table(n_draws, names):
    """Return the fraction of studies with each claim, where the effect is the same for all samples."""
    rows = {
        name: pd.DataFrame(measure_null_study(*NULL_STUDIES[name], seed) for seed in list_seeds(n_draws)).mean()
        for name in names or NULL_STUDIES
    }
    return pd.DataFrame(rows).T


def run_causal_forest(view, samples, task_name):
    """Return the CPU seconds of grf's default forest with the known propensity, and its out-of-bag predictions."""
    with tempfile.TemporaryDirectory() as directory:
        view.to_csv(Path(directory, "view.csv"))
        samples.to_csv(Path(directory, "samples.csv"))
        script = Path(directory, "forest.R")
        script.write_text(FOREST_SCRIPT)
        command = [os.environ.get("RSCRIPT", "Rscript"), script, directory, task_name, str(HORIZON)]
        seconds, *benefit = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    return seconds, benefit


def measure_varying_study(task_name, modifier, seed):
    rng = np.random.default_rng(seed)
    view, prognosis, protein = draw_signals(rng, 400)
    effect = 1.5 * protein - 0.5
    if modifier == "threshold":
        feature = view[rng.choice(view.columns[(view > 0).mean() > 0.95])]
        effect = 3.0 * (feature > feature.quantile(2 / 3)).to_numpy() - 1.5
    samples = draw_outcomes(rng, view.index, prognosis, effect)
    truth = compute_true_benefit(task_name, prognosis, effect)
    start = time.process_time()
    result = analyse_treatment(*plan_trial(view, samples, task_name, 5, seed), WorkerPool(1))
    seconds = time.process_time() - start
    forest_seconds, forest_benefit = run_causal_forest(view, samples, task_name)
    return {
        "r": np.corrcoef(result.predictions["benefit"].sort_index(), truth)[0, 1],
        "r, grf": np.corrcoef(forest_benefit, truth)[0, 1],
        "seconds": seconds,
        "seconds, grf": forest_seconds,
        "benefit_varies": result.tables["treatment"]["verdict"].iloc[1] == "yes",
    }


def build_forest_table(n_draws, names):
    """Return the held-out benefit's correlation with the truth, and the CPU time, beside grf's."""
    rows = {}
    for name in names or [f"{task}, {modifier}" for task in ROLES for modifier in ("protein", "threshold")]:
        draws = pd.DataFrame(measure_varying_study(*name.split(", "), seed) for seed in list_seeds(n_draws))
        rows[name] = draws.mean().to_dict() | {"error of the difference in r": (draws["r"] - draws["r, grf"]).sem()}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    builders = {"null": (build_null_table, 10), "forest": (build_forest_table, 2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=list(builders), help="by default both")
    parser.add_argument("--draws", type=int, help="studies for each row; by default 10 and 2")
    parser.add_argument("--row", action="append", help="the name of a row to compute; by default all")
    arguments = parser.parse_args()
    for table_name in arguments.tables or builders:
        build_table, default_draws = builders[table_name]
        table = build_table(arguments.draws or default_draws, arguments.row)
        print(f"### {table_name}\n\n{format_markdown(table)}", flush=True)
