"""Case-cohort and late-entry samples of METABRIC, against the whole cohort, for death of breast cancer in ten years."""

from functools import cache

import numpy as np
import pandas as pd
from common import print_tables, read_shared_cohort

import polyomic as po
from polyomic.stats.design import Design
from polyomic.stats.metrics import DECISION_METRICS, make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.rank_tests import run_rank_tests
from polyomic.stats.tasks import make_task

HORIZON = 3650
ROLES = {"time": "time_days", "event": "cause", "event_value": "breast_cancer", "confounders": ["none"]}
COVARIATES = ["age", "tumor_size_mm", "positive_nodes"]
#: By design, the roles that describe it.
DESIGNS = {
    "case-cohort": {"weights": "w"},
    "stratified case-cohort": {"weights": "w"},
    "late entry": {"entry": "start"},
    "case-cohort with late entry": {"weights": "w", "entry": "start"},
}
_N_FITTED_DRAWS = 10
_N_SCORED_DRAWS = 100
_N_NULL_DRAWS = 300


@cache
def read_population() -> po.Cohort:
    cohort = read_shared_cohort("metabric", covariates=COVARIATES, **ROLES)
    return cohort.replace_views({"mrna": cohort.views["mrna"]})


def draw_sample(design: str, rng: np.random.Generator, *, resample: bool = False) -> pd.DataFrame:
    """Return the sampled patients, with `row`, `w` and `start`. With `resample`, they are of a bootstrap cohort.

    All cases are kept, and 15% of the others or, if stratified, 40% of those under 55 and 8% of the rest. A weight is
    the inverse of the fraction that was drawn. A fifth enter at 0 and the others uniformly within eight years, if they
    are still followed then.
    """
    population = read_population()
    rows = rng.integers(len(population), size=len(population)) if resample else np.arange(len(population))
    y, age = population.y[rows], population.covariates["age"].to_numpy()[rows]
    control_fraction = np.where(age < 55, 0.4, 0.08) if "stratified" in design else 0.15
    probabilities = np.where(y["event"], 1, control_fraction if "weights" in DESIGNS[design] else 1)
    entry = rng.uniform(-2 * 365, 8 * 365, len(rows)).clip(0) * ("entry" in DESIGNS[design])
    table = population.samples.iloc[rows].assign(row=rows, start=entry, p=probabilities)[entry < y["time"]]
    is_sampled = pd.Series(rng.random(len(table)) < table["p"].to_numpy())
    weights = 1 / is_sampled.groupby(table["p"].to_numpy()).transform("mean")
    return table.drop(columns="p").assign(w=weights.to_numpy())[is_sampled.to_numpy()]


def build_outcome(sample: pd.DataFrame, design: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the outcome and the weights of a result of `draw_sample`."""
    y = read_population().y[sample["row"]]
    entry = sample["start"] if "entry" in DESIGNS[design] else None
    weights = sample["w"].to_numpy() if "weights" in DESIGNS[design] else None
    return po.survival_outcome(y["time"], y["event"], entry=entry), weights


def compute_mean_risk(sample: pd.DataFrame, **roles) -> float:
    """Return the mean risk that a model of `sample` predicts for the whole cohort."""
    population = read_population()
    cohort = po.Cohort({"mrna": population.frame("mrna")}, sample, covariates=COVARIATES, **ROLES, **roles)
    return 1 - po.Linear(horizon=HORIZON).fit(cohort).predict_survival(population, [HORIZON]).mean()


def measure_mean_risks() -> pd.DataFrame:
    reference = compute_mean_risk(read_population().samples)
    rows = {"whole cohort": {"mean risk": reference}}
    for design, roles in DESIGNS.items():
        samples = [draw_sample(design, np.random.default_rng(seed)) for seed in range(_N_FITTED_DRAWS)]
        risks = np.array([compute_mean_risk(sample, **roles) for sample in samples])
        rows[design] = {
            "samples": np.mean([len(sample) for sample in samples]).round(),
            "mean risk": risks.mean(),
            "SD over draws": risks.std(ddof=1),
            "largest error": np.abs(risks - reference).max(),
            "draws within 0.02": f"{np.sum(np.abs(risks - reference) <= 0.02)} of {len(risks)}",
            "design ignored": compute_mean_risk(samples[0]),
        }
    return pd.DataFrame.from_dict(rows, "index")


def estimate_metrics(link, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> pd.DataFrame:
    """Return metrics × (value, low, high) for a fixed model's `scores`."""
    scorer = make_scorer(link, y).reweight(y, weights)
    table = scorer.build_prediction_table(y, link, scores)
    table = table if weights is None else table.assign(sampling_weight=weights)
    statistics = scorer.compute_metrics(table) | scorer.compute_calibration_metrics(table)
    statistics |= scorer.to_binary_predictions(table).compute_decision_metrics(None)
    variance = ClusterVariance(np.arange(len(y)), weights=weights)
    metrics = scorer.metrics | DECISION_METRICS
    names = ("c_index", "uno_c", "calibration_slope", "calibration_intercept", "sensitivity", "specificity", "ppv")
    estimates = {name: variance.estimate_metric(statistics[name], metrics[name])[:3] for name in names}
    return pd.DataFrame.from_dict(estimates, "index", columns=["value", "low", "high"])


def measure_metrics() -> pd.DataFrame:
    """Return a fixed model's mean metrics in samples of bootstrap cohorts, and how often intervals cover the truth."""
    population = read_population()
    model = po.Linear(horizon=HORIZON).fit(population)
    link, scores = model.predictor_.link, model.raw_scores(population)
    truth = estimate_metrics(link, scores, population.y, None)["value"]
    columns = {"whole cohort": truth}
    for design in DESIGNS:
        samples = (draw_sample(design, np.random.default_rng(seed), resample=True) for seed in range(_N_SCORED_DRAWS))
        tables = [estimate_metrics(link, scores[sample["row"]], *build_outcome(sample, design)) for sample in samples]
        means = sum(table["value"] for table in tables) / len(tables)
        coverage = sum(truth.between(table["low"], table["high"]).astype(int) for table in tables) / len(tables)
        columns[design] = means.map("{:.3f}".format) + coverage.map(" ({:.0%})".format)
    return pd.DataFrame(columns)


def measure_null_tests() -> pd.DataFrame:
    """Return the fraction of p < 0.01 among features that follow the design's variable, and not the outcome."""
    rows = {}
    for design in DESIGNS:
        fractions = []
        for seed in range(_N_NULL_DRAWS):
            rng = np.random.default_rng(seed)
            sample = draw_sample(design, rng)
            y, weights = build_outcome(sample, design)
            if weights is not None:
                # A stratum that is unrelated to the outcome, and in which half as many controls are sampled.
                stratum = rng.random(len(y)) < 0.5
                is_subsampled = stratum & ~y["event"]
                is_kept = ~is_subsampled | (rng.random(len(y)) < 0.5)
                y, weights, variable = y[is_kept], (weights * (1 + is_subsampled))[is_kept], 2.0 * stratum[is_kept]
            else:
                variable = y["entry"] / y["entry"].std()
            features = (variable[:, None] + rng.standard_normal((len(y), 30))).astype(np.float32)
            y_without_entry = po.survival_outcome(y["time"], y["event"])
            designs = [
                Design.fit(make_task(outcome), make_task(outcome).encode_target(outcome), np.arange(len(y)), weights=w)
                for outcome, w in ((y, weights), (y_without_entry, None))
            ]
            fractions.append([(run_rank_tests(features, null).p_value < 0.01).mean() for null in designs])
        rows[design] = np.mean(fractions, axis=0)
    return pd.DataFrame.from_dict(rows, "index", columns=["p < 0.01", "design ignored"])


if __name__ == "__main__":
    print_tables(risks=measure_mean_risks, metrics=measure_metrics, markers=measure_null_tests)
