"""Models and scores where the case mix differs between sites.

`skewed` trains on colorectal cancer studies that were made case-rich or case-poor, and tests on patients with the
natural case mix. `natural` scores real cohorts within their own sites. Both compare with `confounders=["none"]`.
"""

import argparse

import numpy as np
import pandas as pd
from common import SURVIVAL_ROLES, format_markdown, read_shared_cohort
from sklearn.metrics import roc_auc_score

import polyomic as po
from polyomic.models import make_model
from polyomic.stats.metrics import make_scorer
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import make_task

N_NEW_STUDIES = 3
TEST_FRACTION = 0.35
#: The fraction of its cases that a case-poor study keeps, and of its controls that a case-rich one keeps.
RETAINED_FRACTION = 0.2
N_FOLDS = 3
#: The roles of each cohort, and its site column followed by any batch column.
NATURAL_COHORTS = {
    "tcga_kirc": (SURVIVAL_ROLES, ["site", "batch"]),
    "metabric": (SURVIVAL_ROLES, ["site"]),
    "gut_age": ({"outcome": "value"}, ["study"]),
}


def draw_skewed_split(samples, seed):
    """Return `samples` with the columns `part` ("training", "same" or "new") and `is_case_rich`."""
    rng = np.random.default_rng(seed)
    new_studies, old_studies = np.split(rng.permutation(sorted(samples["study"].unique())), [N_NEW_STUDIES])
    is_case_rich = samples["study"].isin(old_studies[: (len(old_studies) + seed % 2) // 2])
    test_ids = samples.groupby(["study", "label"]).sample(frac=TEST_FRACTION, random_state=seed).index
    is_retained = (is_case_rich == (samples["label"] == "CRC")) | (rng.random(len(samples)) < RETAINED_FRACTION)
    conditions = [samples["study"].isin(new_studies), samples.index.isin(test_ids), is_retained]
    return samples.assign(part=np.select(conditions, ["new", "same", "training"], ""), is_case_rich=is_case_rich)


def score_new_patients(model, values, samples):
    """Return the AUC in the same and in new studies, and the former's sensitivity and specificity by case mix."""
    cohort = po.Cohort({"species": values}, samples[[]])
    samples = samples.assign(
        risk=model.predict_proba(cohort)[:, list(model.classes_).index("CRC")],
        is_correct=model.predict(cohort) == samples["label"],
    )
    scores = {}
    for part in ("same", "new"):
        patients = samples[samples["part"] == part]
        scores[f"AUC, {part} studies"] = roc_auc_score(patients["label"] == "CRC", patients["risk"])
    accuracies = samples[samples["part"] == "same"].groupby(["label", "is_case_rich"])["is_correct"].mean()
    for (label, is_case_rich), accuracy in accuracies.items():
        metric = "sensitivity" if label == "CRC" else "specificity"
        scores[f"{metric}, case-{'rich' if is_case_rich else 'poor'} studies"] = accuracy
    return scores


def measure_skewed_draw(values, samples, model_name, seed):
    """Return the scores on new patients with and without nuisance terms, and what the study itself reported."""
    samples = draw_skewed_split(samples, seed)
    training = samples.loc[samples["part"] == "training", ["label", "study"]]
    views = {"species": values.loc[training.index]}
    result = po.run(po.Cohort(views, training, outcome="label"), models=model_name, markers=False, seed=seed, jobs=1)
    unadjusted = make_model(model_name).set_params(cutoff="prevalence", random_state=seed)
    unadjusted.fit(po.Cohort(views, training, outcome="label", confounders=["none"]))
    scores = score_new_patients(result.model, values, samples)

    decisions = result.tables["decisions"].set_index("metric")
    intervals = {"AUC": result.primary.loc[result.headline], **decisions.loc[["sensitivity", "specificity"]].T}
    reported = {}
    for name, value in scores.items():
        interval = intervals[name.split(",")[0]]
        reported[name, "reported"] = interval["value"]
        reported[name, "coverage"] = interval["low"] <= value <= interval["high"]
    unadjusted_scores = score_new_patients(unadjusted, values, samples)
    return (
        {(name, "unadjusted"): value for name, value in unadjusted_scores.items()}
        | {(name, "adjusted"): value for name, value in scores.items()}
        | {(name, "gain"): value - unadjusted_scores[name] for name, value in scores.items()}
        | reported
    )


def build_skewed_table(model_name, n_draws):
    cohort = read_shared_cohort("crc_studies")
    values = cohort.frame("species")
    draws = pd.DataFrame([measure_skewed_draw(values, cohort.samples, model_name, seed) for seed in range(n_draws)])
    draws = draws.set_axis(pd.MultiIndex.from_tuples(draws.columns), axis=1).astype(float)
    table = draws.mean().unstack().assign(error=draws.sem().unstack()["gain"])
    return table[["unadjusted", "adjusted", "gain", "error", "reported", "coverage"]]


def measure_within_sites(cohort, columns, model_name, seed):
    """Return the cross-validated primary metric over the pairs of samples that share a fold and levels of `columns`."""
    y = cohort.get_outcome()
    task = make_task(y, cohort.task)
    fold_ids = assign_folds(task.assign_strata(y), cohort.groups, N_FOLDS, np.random.default_rng(seed))
    predictions = np.zeros((len(y), 1))
    for fold_id in range(N_FOLDS):
        model = make_model(model_name).fit(cohort[fold_ids != fold_id])
        predictions[fold_ids == fold_id, 0] = model.predict(cohort[fold_ids == fold_id])
    scorer = make_scorer(task.fit_null_link(y), y)
    samples = cohort.samples.assign(fold=fold_ids)
    scores = {}
    for name, shared_columns in {"pooled": [], "within sites": columns[:1], "and batches": columns}.items():
        strata = samples.groupby(["fold", *shared_columns], dropna=False).ngroup().to_numpy()
        scores[name] = float(scorer.compute_stratified_metric(y, predictions, strata).value)
    return scores


def build_natural_table(model_name, n_draws):
    rows = {}
    for name, (roles, columns) in NATURAL_COHORTS.items():
        for variant, confounders in {"unadjusted": ["none"], "adjusted": []}.items():
            cohort = read_shared_cohort(name, confounders=confounders, **roles)
            draws = pd.DataFrame(measure_within_sites(cohort, columns, model_name, seed) for seed in range(n_draws))
            rows[f"{name}, {variant}"] = draws.mean()
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    builders = {"skewed": build_skewed_table, "natural": build_natural_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=list(builders), help="by default both")
    parser.add_argument("--model", default="fusion")
    parser.add_argument("--draws", type=int, default=30, help="the number of splits of each cohort")
    arguments = parser.parse_args()
    for table_name in arguments.tables or builders:
        table = builders[table_name](arguments.model, arguments.draws)
        print(f"### {table_name}\n\n{format_markdown(table)}", flush=True)
