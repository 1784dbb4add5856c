"""The accuracy of every model on the shared cohorts' fixed folds, and tests of the source papers' claims."""

import sys
import time
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import compute_primary_metric, print_tables, read_shared_cohort, read_survival_cohort

import polyomic as po

#: The default cohorts are a large one with five classes and a small one with two. The others are on request.
DEFAULT_COHORTS = ("tcga_brca", "ibd_prism")
ALL_COHORTS = ("tcga_brca", "tcga_kirc", "tcga_lgg", "tcga_luad", "cptac_coad", "ibd_prism")
SURVIVAL_COHORTS = ("tcga_brca", "tcga_kirc", "tcga_lgg", "tcga_luad", "tcga_kipan")


class StudyRun(NamedTuple):
    #: The primary metric, by model and selector.
    scores: pd.Series
    #: The mean duration of one fit in a single-threaded worker, by model.
    fit_seconds: pd.Series
    wall_seconds: float


def run_study(cohort, **settings):
    start = time.perf_counter()
    result = po.run(cohort, markers=False, **settings)
    seconds = time.perf_counter() - start
    scores = result.scores
    values = scores[scores["metric"] == scores.at[0, "metric"]].set_index(["model", "selector"])["value"]
    print(cohort, values.round(3).to_string(), f"{seconds:.0f} s", sep="\n", file=sys.stderr, flush=True)
    return StudyRun(values, result.costs.set_index("model")["seconds"], seconds)


@cache
def run_all_classifiers(name):
    return run_study(read_shared_cohort(name, outcome="label"), models="all", folds="fold")


def get_model_scores(study):
    values = study.scores.droplevel("selector").drop("selected")
    return values[~values.index.str.startswith("view:")]


def compare_classifiers(cohort_names):
    columns = {name: get_model_scores(run_all_classifiers(name)) for name in cohort_names}
    table = pd.DataFrame(columns).reindex(max(columns.values(), key=len).index)
    return table.assign(mean=table.mean(axis=1, skipna=False))


def time_classifiers():
    """Return the seconds of one core for each model on tcga_brca. A study fits it in five folds and to all samples."""
    study = run_all_classifiers("tcga_brca")
    totals = {"all models, one fit": study.fit_seconds.sum(), "the study, wall time on all cores": study.wall_seconds}
    return pd.concat([study.fit_seconds, pd.Series(totals)]).map("{:.1f}".format).to_frame("seconds")


def compare_regressors():
    cohort = read_shared_cohort("pregnancy", outcome="gestational_weeks", group="subject")
    return get_model_scores(run_study(cohort, models="all", folds=5)).to_frame("pregnancy")


def score_with_noise_views():
    """Score survival models after adding three views, each of 2,000 noise features."""
    rng = np.random.default_rng(0)
    columns = {}
    for name in SURVIVAL_COHORTS:
        cohort = read_survival_cohort(name)
        noise_views = {
            f"noise{index}": pd.DataFrame(rng.normal(size=(len(cohort), 2000)), cohort.sample_ids) for index in range(3)
        }
        cohort = cohort.replace_views(cohort.views | po.Cohort(noise_views).views)
        values = run_study(cohort, models="fusion", folds="survival_fold").scores
        columns[name] = values.droplevel("selector")[["covariates", "fusion"]]
    return pd.DataFrame(columns)


def compare_selectors(cohort_names):
    models = ["attention_moi", "svm"]
    columns = {}
    for name in cohort_names:
        cohort = read_shared_cohort(name, outcome="label")
        columns[name] = run_study(cohort, models=models, select="none,fsd,rfe,fsd+rfe", folds="fold").scores
    table = pd.DataFrame(columns).loc[models]
    return table.assign(mean=table.mean(axis=1)).set_axis([" with ".join(row) for row in table.index])


def time_wide_selection():
    """Time FSD and recursive feature elimination in every inner fold of the cohort with most features."""
    cohort = read_shared_cohort("tcga_luad", outcome="label")
    values, _, seconds = run_study(cohort, models="linear", select="fsd+rfe", folds="fold")
    return pd.DataFrame({"AUC": values.iloc[0], "seconds": f"{seconds:.0f}"}, ["tcga_luad"])


def validate_externally():
    """Score the default study's final model on a cohort from another country, in which site equals label."""
    model = po.run(read_shared_cohort("ibd_prism", outcome="label"), markers=False).model
    scores = po.predict(model, read_shared_cohort("ibd_validation", outcome="label")).scores
    return scores.query("metric == 'auc'").set_index("model")[["value", "low", "high"]]


def score_with_view_removed():
    """Score AttentionMOI, trained on all views, on held-out samples that lack one view."""
    rows = {}
    for name in ("tcga_kirc", "tcga_lgg", "tcga_kipan"):
        cohort = read_shared_cohort(name, outcome="label")
        fold_scores = []
        for fold in cohort.samples["fold"].unique():
            test_mask = (cohort.samples["fold"] == fold).to_numpy()
            model = po.AttentionMOI().fit(cohort[~test_mask])
            held_out = cohort[test_mask]
            scores = {}
            for removed_view in ["nothing", *cohort.views]:
                views = {view: held_out.views[view] for view in cohort.views if view != removed_view}
                scores[f"without {removed_view}"] = compute_primary_metric(model, held_out.replace_views(views))
            fold_scores.append(scores)
        rows[name] = pd.DataFrame(fold_scores).mean()
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print_tables(
        classes=partial(compare_classifiers, DEFAULT_COHORTS),
        times=time_classifiers,
        next_cohort=validate_externally,
        view_removed=score_with_view_removed,
        selectors=partial(compare_selectors, ["ibd_prism"]),
        on_request={
            "all_classes": partial(compare_classifiers, ALL_COHORTS),
            "number": compare_regressors,
            "all_selectors": partial(compare_selectors, ["tcga_kirc", "tcga_lgg", "ibd_prism"]),
            "wide_selection": time_wide_selection,
            "noise_views": score_with_noise_views,
        },
    )
