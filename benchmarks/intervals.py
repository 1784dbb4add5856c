"""Coverage and width of confidence intervals, and power and type I error of verdicts, for fusion in five folds.

`POLYOMIC_REPLICATES=4` runs four times as many studies. The fits are cached in the directory that `POLYOMIC_CACHE`
names, if it is set.
"""

import os
from dataclasses import replace
from functools import cache, partial
from itertools import product, starmap

import pandas as pd
from common import print_tables, read_shared_cohort, read_survival_cohort
from interval_studies import AGE_EFFECTS, INTERACTIONS, REAL_COHORTS, SimulatedDesign, SubsampledDesign
from joblib import Memory, Parallel, delayed
from simulated import ROLES

import polyomic as po
from polyomic.stats.metrics import make_scorer
from polyomic.study.config import StudyConfig
from polyomic.study.evaluation.verdicts import EvaluatedModel, HypothesisTests
from polyomic.study.planning import plan_study

_N_FOLDS = 5
_REPLICATES = int(os.environ.get("POLYOMIC_REPLICATES", "1"))
_REPEAT_COUNTS = (1, 3, 10)
SIGNALS = ("noise", "faint", "nearly perfect")

# Each of these maps a design to its number of studies and of cross-validation repeats.
GRID = {
    SimulatedDesign(outcome, n_samples, signal): (n_studies, 1)
    for (n_samples, n_studies), outcome, signal in product(((40, 8), (100, 8), (400, 2)), ROLES, SIGNALS)
}
REPEATED = {SimulatedDesign(outcome, 60, signal): (1, 10) for outcome, signal in product(ROLES, SIGNALS)}
RARE = {
    SimulatedDesign(outcome, 100, signal, is_rare=True): (8, 1)
    for outcome, signal in product(("classes", "survival"), ("noise", "nearly perfect"))
}
GROUPED = {
    SimulatedDesign(outcome, 120, signal, n_visits=3): (6, 1)
    for outcome, signal in product(ROLES, ("noise", "moderate"))
}
SUBSAMPLED = {SubsampledDesign(name, 100): (12, 1) for name in REAL_COHORTS}
MODERATE = {SimulatedDesign("classes", 100, "moderate"): (20, 1)}
# Each of these maps a design to its number of studies, of which only the verdict is computed.
NO_ADDED_VALUE = {
    SimulatedDesign(outcome, n_samples, "noise", covariate_effect=effect): n_studies
    for (n_samples, n_studies), outcome, effect in product(((100, 8), (400, 3)), ROLES, AGE_EFFECTS)
}
ADDED_VALUE = {SimulatedDesign(outcome, 100, "moderate", covariate_effect="straight"): 12 for outcome in ROLES}
#: Four fifths of the larger size are enough for fusion's deep trees.
TRACED_INTERACTIONS = {
    SimulatedDesign(outcome, n_samples, "noise", covariate_effect=effect): n_studies
    for (n_samples, n_studies), outcome, effect in product(((150, 8), (760, 3)), ROLES, INTERACTIONS)
}


def list_seeds(n_studies):
    return range(_REPLICATES * n_studies)


def make_plan(design, seed, n_repeats):
    config = StudyConfig(models="fusion", seed=seed, repeats=n_repeats)
    return plan_study(design.sample_study_cohort(seed), config, {}, po.Preprocessor())[0]


@Memory(os.environ.get("POLYOMIC_CACHE"), verbose=0).cache
def fit_study(design, seed, n_repeats):
    """Cross-validate fusion and the covariate model, and measure their true performance on a test cohort.

    Returns
    -------
    predictions
        For each of the two models, its held-out predictions in each split.
    true_metrics
        For each, the test metrics of its fit in the first split.
    final_metrics
        The test metrics of fusion fitted to all samples or, for simulated data, in the first split.
    """
    plan = make_plan(design, seed, n_repeats)
    test_cohort = design.sample_test_cohort(seed)

    def train_models(split):
        data = plan.build_training_set(split, "none")
        return [spec.train(data) for spec in plan.model_specs[:2]]

    def compute_test_metrics(fit):
        link = fit.predictor.link
        scorer = make_scorer(link, test_cohort.y)
        if plan.task.name == "survival":  # at the study's own horizons
            scorer = replace(scorer, link=plan.scorer.link)
        table = scorer.build_prediction_table(test_cohort.y, link, fit.predictor.raw_scores(test_cohort))
        return scorer.compute_metric_values(table)

    fits_by_split = [train_models(split) for split in plan.splits]
    predictions = [
        [plan.predict_held_out(fit, split) for fit, split in zip(model_fits, plan.splits, strict=True)]
        for model_fits in zip(*fits_by_split, strict=True)
    ]
    true_metrics = [compute_test_metrics(fit) for fit in fits_by_split[0]]
    if isinstance(design, SubsampledDesign):
        return predictions, true_metrics, compute_test_metrics(train_models(None)[0])
    return predictions, true_metrics, true_metrics[0]


def evaluate_study(design, seed, max_repeats):
    """Return a row of estimates, true values and verdicts for each number of repeats and each metric."""
    predictions, (true_metrics, true_covariate_metrics), final_metrics = fit_study(design, seed, max_repeats)
    full_plan = make_plan(design, seed, max_repeats)
    rows = []
    for n_repeats in (count for count in _REPEAT_COUNTS if count <= max_repeats):
        n_splits = _N_FOLDS * n_repeats
        plan = replace(full_plan, splits=full_plan.splits[:n_splits])
        model, covariates = (EvaluatedModel.from_predictions(plan, {}, splits[:n_splits]) for splits in predictions)
        verdicts = HypothesisTests(plan, []).compute_verdicts([model])[model]
        scored = model.scored_predictions
        for metric in plan.scorer.metrics:
            row = {
                "design": design,
                "repeats": n_repeats,
                "metric": metric,
                "is_primary": metric == plan.scorer.primary_metric,
                "truth": true_metrics[metric],
                "true_gain": true_metrics[metric] - true_covariate_metrics[metric],
                "final": final_metrics[metric],
            }
            row |= scored.estimate_metric(metric).to_interval_columns()
            row |= scored.estimate_difference(covariates.scored_predictions, metric).to_difference_columns()
            row |= {hypothesis: verdict == "yes" for hypothesis, verdict in verdicts.items()}
            rows.append(row)
    return rows


def evaluate_designs(designs):
    """Tabulate all studies of `designs`, and whether their intervals cover the mean true value of their design."""
    studies = [
        (design, seed, n_repeats)
        for design, (n_studies, n_repeats) in designs.items()
        for seed in list_seeds(n_studies)
    ]
    results = Parallel(-1)(starmap(delayed(evaluate_study), studies))
    table = pd.DataFrame(row for rows in results for row in rows)
    means = table.groupby(["design", "metric"], sort=False)[["truth", "true_gain"]].transform("mean")
    return table.assign(
        covers=means["truth"].between(table["low"], table["high"]),
        covers_gain=means["true_gain"].between(table["difference_low"], table["difference_high"]),
        covers_final=table["final"].between(table["low"], table["high"]),
        width=table["high"] - table["low"],
    )


@cache
def evaluate_simulated_designs():
    return evaluate_designs(GRID | RARE | GROUPED)


def select_studies(table, designs, **required_fields):
    """Return the rows of the `designs` whose fields have the values in `required_fields`."""
    matches = [design for design in designs if required_fields.items() <= vars(design).items()]
    return table[table["design"].isin(matches)]


def summarise_coverage(table):
    primary = table[table["is_primary"]]
    rates = {
        "Primary metric": primary["covers"].mean(),
        "Worst metric": table.groupby("metric")["covers"].mean().min(),
        "Its gain": primary["covers_gain"].mean(),
        "Gains in all metrics": table["covers_gain"].mean(),
    }
    if isinstance(primary["design"].iloc[0], SubsampledDesign):
        rates["Final model"] = primary["covers_final"].mean()
    return {"Studies": len(primary)} | {name: f"{rate:.1%}" for name, rate in rates.items()}


def average_primary_metric(table, columns):
    primary = table[table["is_primary"]]
    return {"Studies": len(primary), **primary[columns].astype(float).mean()}


def measure_coverage():
    simulated = evaluate_simulated_designs()
    repeated, subsampled = map(evaluate_designs, (REPEATED, SUBSAMPLED))
    tables = {f"{count} repeats": repeated[repeated["repeats"] == count] for count in _REPEAT_COUNTS}
    for field in ("n_samples", "signal", "outcome"):
        for value in dict.fromkeys(getattr(design, field) for design in GRID):
            tables[value] = select_studies(simulated, GRID, **{field: value})
    tables |= {"rare": select_studies(simulated, RARE), "groups": select_studies(simulated, GROUPED)}
    tables |= {name: select_studies(subsampled, SUBSAMPLED, name=name) for name in REAL_COHORTS}
    return pd.DataFrame({name: summarise_coverage(table) for name, table in tables.items()}).T


def measure_chance_verdicts():
    noise = select_studies(evaluate_simulated_designs(), GRID | RARE | GROUPED, signal="noise")
    tables = {"moderate": evaluate_designs(MODERATE), "noise": noise}
    columns = ["value", "width", "beats_chance"]
    return pd.DataFrame({name: average_primary_metric(table, columns) for name, table in tables.items()}).T


def run_added_value_test(design, seed):
    """Return the test of whether cross-validated fusion adds to the covariates."""
    plan = make_plan(design, seed, 1)
    predictions = [
        plan.predict_held_out(plan.train_on_split(plan.model_specs[0], split), split) for split in plan.splits
    ]
    model = EvaluatedModel.from_predictions(plan, {}, predictions)
    test = HypothesisTests(plan, []).compute_added_value([model], None).iloc[0]
    return vars(design) | {"z": test["z"], "is_said_to_add": test["verdict"] == "yes"}


def measure_added_value_verdicts(designs, groupings):
    """Tabulate the verdicts of `designs`, grouped by each list of their fields in `groupings`."""
    studies = [(design, seed) for design, n_studies in designs.items() for seed in list_seeds(n_studies)]
    tests = pd.DataFrame(Parallel(-1)(starmap(delayed(run_added_value_test), studies)))
    rows = {
        ", ".join(map(str, key)): {
            "Studies": len(group),
            "Mean z": group["z"].mean(),
            "Said to add": f"{group['is_said_to_add'].mean():.1%}",
        }
        for fields in groupings
        for key, group in tests.groupby(fields)
    }
    return pd.DataFrame(rows).T


def run_real_study(name, seed):
    """Return the test of added value in a study of a real cohort. On the larger one, only fusion is fitted."""
    if name == "ibd_prism":
        run_study = partial(po.run, read_shared_cohort(name, outcome="label", covariates=["age"]))
    else:
        run_study = partial(po.run, read_survival_cohort(name), models="fusion")
    return run_study(markers=False, seed=seed, jobs=1).tables["added_value"].iloc[0]


def compare_seeds():
    studies = list(product(("tcga_kirc", "ibd_prism"), list_seeds(3)))
    tests = Parallel(-1)(starmap(delayed(run_real_study), studies))
    return pd.DataFrame(tests, [f"{name}, {seed}" for name, seed in studies])[
        ["verdict", "z", "z_adjusted", "difference"]
    ]


def measure_test_rate(design, seed):
    """Return the test sensitivity at a cut-off chosen for 90%, or the test coverage of 90% prediction intervals."""
    model = po.Fusion(cutoff="sensitivity=0.9", random_state=seed).fit(design.sample_study_cohort(seed)).predictor_
    test_cohort = design.sample_test_cohort(seed)
    scorer = make_scorer(model.link, test_cohort.y)
    scores = model.raw_scores(test_cohort)
    table = scorer.build_prediction_table(test_cohort.y, model.link, scores, test_cohort.view_mask)
    binary_predictions = scorer.to_binary_predictions(table)
    if binary_predictions is None:
        return float(scorer.compute_calibration_metrics(table)["coverage"].value)
    return float(binary_predictions.compute_decision_metrics(None)["sensitivity"].value)


def measure_threshold_transfer():
    rates = {}
    for outcome, n_samples in product(ROLES, (60, 200)):
        design = SimulatedDesign(outcome, n_samples, "moderate")
        rates[f"{outcome}, {n_samples}"] = Parallel(-1)(
            delayed(measure_test_rate)(design, seed) for seed in list_seeds(20)
        )
    return pd.DataFrame(rates).agg(["mean", "std"]).T


if __name__ == "__main__":
    print_tables(
        coverage=measure_coverage,
        chance=measure_chance_verdicts,
        no_added_value=partial(measure_added_value_verdicts, NO_ADDED_VALUE, [["n_samples"], ["covariate_effect"]]),
        added_value=partial(measure_added_value_verdicts, ADDED_VALUE, [["outcome"]]),
        interactions=partial(
            measure_added_value_verdicts,
            TRACED_INTERACTIONS,
            [["signal"], ["n_samples"], ["n_samples", "outcome"], ["n_samples", "covariate_effect"]],
        ),
        seeds=compare_seeds,
        locked=measure_threshold_transfer,
    )
