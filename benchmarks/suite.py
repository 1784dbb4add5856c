"""Paired comparisons with glmnet, ranger and XGBoost on many real tasks. It needs Rscript with both R packages."""

import argparse
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from common import format_markdown
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored
from suite_mogonet import run_reference_mogonet
from suite_peers import run_r_peer, run_xgboost
from suite_tasks import HELD_OUT_COHORTS, LARGE_PROBLEMS, MAX_TRAINING_SAMPLES, PROBLEMS, Problem
from threadpoolctl import threadpool_limits

import polyomic as po
from polyomic.data.outcome import get_time_and_event
from polyomic.models import make_model
from polyomic.models.core.training_set import TrainingSet
from polyomic.predictor.predictor import Predictor
from polyomic.study.config import DEFAULT_MODELS
from polyomic.study.evaluation.model_selection import compute_jackknife_losses, rank_by_inner_loss

PEERS = {"glmnet": partial(run_r_peer, "glmnet"), "ranger": partial(run_r_peer, "ranger"), "XGBoost": run_xgboost}
COLUMNS = ["cohort", "target", "model", "score", "seconds"]


class CandidateFit(NamedTuple):
    """One of the models among which a study selects."""

    name: str
    predictor: Predictor
    inner_loss: float
    jackknife_losses: np.ndarray


def fit_selected_model(train: po.Cohort) -> Predictor:
    """Fit a study's default models, and return the one that it would make its final model."""
    data = TrainingSet(train)
    fits = []
    for name in DEFAULT_MODELS:
        trained = make_model(name).fit_calibrated(data)
        jackknife_losses = compute_jackknife_losses(data, trained.held_out_scores)
        fits.append(CandidateFit(name, trained.predictor, trained.inner_loss, jackknife_losses))
    return rank_by_inner_loss(fits, lambda fit: fit.name)[0].predictor


def run_model(name: str, train: po.Cohort, test: po.Cohort) -> tuple[np.ndarray, float]:
    """Return the test scores of the model or peer `name`, and the processor seconds of fitting and predicting."""
    if runner := (PEERS | {"mogonet_recipe": run_reference_mogonet}).get(name):
        return runner(train, test)
    fit_model = fit_selected_model if name == "selected" else make_model(name).fit
    start = time.process_time()
    model = fit_model(train)
    scores = model.predict_proba(test) if train.task == "classification" else model.predict(test)[:, None]
    return scores, time.process_time() - start


def compute_concordance(test: po.Cohort, scores: np.ndarray) -> float:
    """Return the fraction of correctly ordered pairs: macro AUC for classes, and otherwise Harrell's C."""
    if test.task == "survival":
        follow_up, event = get_time_and_event(test.y)
        return concordance_index_censored(event, follow_up, scores[:, 0])[0]
    if test.task == "regression":
        ranks = np.unique(test.y, return_inverse=True)[1]
        return concordance_index_censored(np.ones(len(test), dtype=bool), ranks, -scores[:, 0], 0)[0]
    indicators = test.y[:, None] == np.unique(test.y)
    # With two classes, a peer may score only the second.
    return roc_auc_score(indicators[:, -scores.shape[1] :], scores)


def score_problem(problem: Problem, models: list[str], max_training_samples: int) -> pd.DataFrame:
    """Return each model's mean concordance and seconds over the splits of `problem`."""
    torch.set_num_threads(1)
    rows = []
    with threadpool_limits(1):
        for train, test in problem.make_splits(max_training_samples):
            for name in models:
                scores, seconds = run_model(name, train, test)
                rows.append((problem.cohort, problem.target, name, compute_concordance(test, scores), seconds))
    print(problem, file=sys.stderr, flush=True)
    return pd.DataFrame(rows, columns=COLUMNS).groupby(COLUMNS[:3], as_index=False).mean()


def score_problems(problems: list[Problem], models: list[str], options: argparse.Namespace) -> pd.DataFrame:
    """Return a row for each task and model, reusing and extending the file `options.scores`."""
    has_cache = options.scores and options.scores.exists()
    table = pd.read_csv(options.scores) if has_cache else pd.DataFrame(columns=COLUMNS)
    cached_keys = set(table[COLUMNS[:3]].itertuples(index=False, name=None))
    pending_models = {
        problem: [name for name in models if (problem.cohort, problem.target, name) not in cached_keys]
        for problem in problems
    }
    jobs = (delayed(score_problem)(problem, names, options.train) for problem, names in pending_models.items() if names)
    for rows in Parallel(options.jobs, return_as="generator_unordered")(jobs):
        table = pd.concat([table, rows])
        if options.scores:
            table.to_csv(options.scores, index=False)
    table = table[(table["cohort"] + "." + table["target"]).isin(map(str, problems))]
    return table.astype({"score": float, "seconds": float})


def format_mean_gain(gains: pd.Series) -> str:
    """Format the mean of `gains` and its standard error, clustered by cohort since a cohort's tasks share samples."""
    deviations = (gains - gains.mean()).groupby("cohort").sum()
    variance = deviations.var() * len(deviations) / len(gains) ** 2
    return f"{gains.mean():+.4f} ± {variance**0.5:.4f}"


def summarise_scores(table: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """Tabulate each model's mean score, its gain over each peer and the first model, and its seconds per fit."""
    by_model = table.pivot(index=["cohort", "target"], columns="model")
    scores = by_model["score"][[*models, *PEERS]]
    references = scores[[*PEERS, models[0]]].assign(**{"each task's best peer": scores[list(PEERS)].max(axis=1)})
    gains = {
        f"over {reference}": scores.sub(reference_scores, axis=0)
        .apply(format_mean_gain)
        .drop(reference, errors="ignore")
        for reference, reference_scores in references.items()
    }
    seconds = by_model["seconds"].mean().map("{:.1f}".format)
    return pd.DataFrame({"score": scores.mean(), **gains, "seconds": seconds}, scores.columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", help="by default fusion and, without --large, selected,sdgcca,attention_moi")
    parser.add_argument("--tuning", action="store_true", help="skip the held-out cohorts")
    parser.add_argument("--large", action="store_true", help="score the tasks on whole cohorts, with covariates")
    parser.add_argument("--only", default="", help="prefixes of task names, such as cll,metabric.survival")
    parser.add_argument(
        "--train", type=int, default=MAX_TRAINING_SAMPLES, help="the maximum number of training samples"
    )
    parser.add_argument("--scores", type=Path, help="a CSV file that caches every task's scores between runs")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    models = (options.models or ("fusion" if options.large else "fusion,selected,sdgcca,attention_moi")).split(",")
    # The slowest tasks are last in both lists, and start first so that the workers finish together.
    problems = reversed(LARGE_PROBLEMS if options.large else PROBLEMS)
    problems = [problem for problem in problems if str(problem).startswith(tuple(options.only.split(",")))]
    problems = [problem for problem in problems if not (options.tuning and problem.cohort in HELD_OUT_COHORTS)]
    table = score_problems(problems, [*models, *PEERS], options)
    is_held_out = table["cohort"].isin(HELD_OUT_COHORTS)
    subsets = {"tuning": table[~is_held_out], "kept out": table[is_held_out]}
    subsets = {title: subset for title, subset in subsets.items() if len(subset)}
    if len(subsets) > 1:
        subsets["all"] = table
    if options.large:
        scores = table.pivot(index=["cohort", "target"], columns="model", values="score")[[*models, *PEERS]]
        print(format_markdown(scores.set_axis(scores.index.map(".".join))))
    for title, subset in subsets.items():
        n_tasks = subset.groupby(COLUMNS[:2]).ngroups
        print(f"### {title}: {n_tasks} tasks\n\n{format_markdown(summarise_scores(subset, models))}")


if __name__ == "__main__":
    main()
