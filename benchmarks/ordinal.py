"""Ordinal outcomes: agreement with MASS::polr, error rates, and concordance beside classification and regression."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_tables, read_shared_cohort
from sklearn.metrics import cohen_kappa_score

import polyomic as po
from polyomic.analysis.markers.association import compute_association_tests
from polyomic.analysis.markers.prepared_data import prepare_marker_data
from polyomic.analysis.markers.view_tests import build_view_testers
from polyomic.parallel import WorkerPool
from polyomic.stats.glm import fit_glm
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import make_task
from polyomic.stats.tasks.ordinal import OrdinalLink

STAGES = ["I", "II", "III", "IV"]
ORDERS = {
    ("tcga_kirc", "stage"): STAGES,
    ("tcga_kirc", "grade"): ["G1", "G2", "G3", "G4"],
    ("tcga_kipan", "stage"): STAGES,
    ("tcga_luad", "stage"): STAGES,
    ("tcga_brca", "stage"): STAGES,
    ("cptac_coad", "stage"): STAGES,
    ("metabric", "grade"): ["1", "2", "3"],
}
N_FOLDS = 5
N_NULL_STUDIES = 100
N_INTERVALS = 200
POLR_SCRIPT = """
data <- read.csv(commandArgs(TRUE)[1])
fit <- MASS::polr(factor(level) ~ ., data, control = list(reltol = 1e-14, maxit = 1000))
cat(format(c(coef(fit), fit$zeta, t(fitted(fit))), digits = 15))
"""


def compare_with_polr():
    """Return the largest absolute differences from polr, for age and the ten most variable features of one view."""
    rows = {}
    for (name, outcome), view in {("tcga_kirc", "stage"): "rppa", ("metabric", "grade"): "mrna"}.items():
        cohort = read_shared_cohort(name, outcome=outcome, order=ORDERS[name, outcome], covariates=["age"])
        features = cohort.frame(view)
        table = cohort.covariates.join(features[features.var().nlargest(10).index])
        is_complete = table.notna().all(axis=1).to_numpy()
        X, y = ((table - table.mean()) / table.std())[is_complete].to_numpy(float), cohort.y[is_complete]
        task = make_task(y, cohort.task, cohort.roles)
        target = task.encode_target(y)
        coefficients = fit_glm(task, target, np.ones(len(y), dtype=bool), X, np.zeros(X.shape[1]), tolerance=1e-14)
        link = task.fit_link(X @ coefficients, target)
        estimates = {
            "coefficients": coefficients.ravel(),
            "thresholds": link.thresholds,
            "probabilities": link.predict_proba(X @ coefficients).ravel(),
        }
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "data.csv"
            pd.DataFrame(X).assign(level=target[:, 0]).to_csv(path, index=False)
            output = subprocess.check_output(["Rscript", "-e", POLR_SCRIPT, path], text=True)
        references = np.split(np.array(output.split(), float), np.cumsum([X.shape[1], len(link.thresholds)]))
        rows[f"{name} {outcome}"] = {
            quantity: f"{np.abs(estimate - reference).max():.0e}"
            for (quantity, estimate), reference in zip(estimates.items(), references, strict=True)
        }
    return pd.DataFrame(rows).T


def predict_levels(model, task_name, train, test, train_codes):
    """Return the expected and the predicted level of `test`, from a fit that takes the levels as `task_name`."""
    if task_name == "regression":
        values = model.set_params(task=task_name).fit(train, train_codes.astype(float)).predict(test)
        return values, values.round().clip(0, train_codes.max())
    probabilities = model.set_params(task=task_name).fit(train).predict_proba(test)
    class_codes = pd.Series(train_codes, train.y).groupby(level=0).first()
    return probabilities @ class_codes[model.classes_].to_numpy(), class_codes[model.predict(test)].to_numpy()


def compare_tasks(model):
    """Cross-validate `model` with each outcome as levels, as classes and as a number, on the same folds."""
    rows = {}
    for (name, outcome), order in ORDERS.items():
        cohort = read_shared_cohort(name, outcome=outcome, order=order).sort_by_id()
        task = make_task(cohort.y, cohort.task, cohort.roles)
        scorer = make_scorer(task.fit_null_link(cohort.y), cohort.y)
        codes = task.assign_strata(cohort.y)
        fold_ids = assign_folds(codes, cohort.groups, N_FOLDS, np.random.default_rng(0))
        row = {}
        for task_name in ("ordinal", "classification", "regression"):
            expected, predicted = np.zeros((2, len(cohort)))
            for is_held_out in fold_ids == np.arange(N_FOLDS)[:, None]:
                expected[is_held_out], predicted[is_held_out] = predict_levels(
                    model, task_name, cohort[~is_held_out], cohort[is_held_out], codes[~is_held_out]
                )
            row |= {
                f"concordance, {task_name}": float(
                    scorer.compute_stratified_metric(cohort.y, expected[:, None], fold_ids).value
                ),
                f"kappa, {task_name}": cohen_kappa_score(codes, predicted, weights="quadratic"),
                f"share predicted at the second level, {task_name}": (predicted == 1).mean(),
            }
        rows[f"{name} {outcome}"] = row
    table = pd.DataFrame(rows).sort_index(key=lambda names: names.str.partition(",").get_level_values(0), kind="stable")
    return table.assign(mean=table.mean(axis=1))


def measure_error_rates():
    """Return the share of null studies with a marker, and the coverage of a fixed model's intervals.

    The features are skewed or binary. They follow a covariate that also predicts the levels, of which two are rare.
    """
    rng = np.random.default_rng(0)
    link = OrdinalLink(np.array(STAGES), np.array([0, 0.5, 2.5]))

    def draw_levels(scores):
        return link.predict(scores + rng.logistic(size=scores.shape))

    def score_levels(n_samples):
        scores = rng.normal(size=(n_samples, 1))
        y = draw_levels(scores)
        scorer = make_scorer(link, y)
        table = scorer.build_prediction_table(y, link, scores)
        return ScoredPredictions(scorer, table, ClusterVariance(np.arange(n_samples)))

    true_values = score_levels(100_000).metric_statistics
    rows = {}
    for n_samples in (24, 150):
        ids = [f"s{number}" for number in range(n_samples)]
        has_marker = []
        for _ in range(N_NULL_STUDIES):
            age = rng.normal(size=(n_samples, 1))
            values = pd.DataFrame(0.5 * age + rng.gumbel(size=(n_samples, 120)), ids).add_prefix("f")
            views = {"continuous": values.iloc[:, :100], "binary": (values.iloc[:, 100:] > 2).astype(float)}
            samples = pd.DataFrame({"stage": draw_levels(age), "age": age[:, 0]}, ids)
            cohort = po.Cohort(views, samples, outcome="stage", order=STAGES, covariates=["age"], group="none")
            cohort = cohort.prepare_for_fit()
            testers = build_view_testers(cohort, prepare_marker_data(cohort, po.Preprocessor()), [])
            has_marker.append(compute_association_tests(testers, WorkerPool(1))["is_marker"].any())
        draws = [score_levels(n_samples) for _ in range(N_INTERVALS)]
        row = {"null studies with a marker": np.mean(has_marker)}
        for name in ("concordance", "kappa"):
            _, low, high, _ = np.array([scored.estimate_metric(name) for scored in draws]).T
            row[f"coverage of {name}"] = np.mean((low <= true_values[name].value) & (true_values[name].value <= high))
        rows[f"{n_samples} samples"] = row
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print_tables(polr=compare_with_polr, errors=measure_error_rates, fusion=lambda: compare_tasks(po.Fusion()))
