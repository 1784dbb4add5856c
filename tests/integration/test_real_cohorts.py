"""Known results on the public cohorts in ../shared."""

import shutil
import subprocess

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import polyomic as po
from tests.helpers.cohorts import compute_cohort_markers, get_score, read_shared_cohort

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "shared")]


def test_run_predicts_stage_in_tcga_kirc():
    # The expected scores here and below are pooled over sites, as those of the peers are.
    cohort = read_shared_cohort("tcga_kirc", outcome="label", confounders="none")
    result = po.run(cohort, models="fusion,sdgcca", folds="fold", markers=False, jobs=1)
    assert result.predictions.dropna().groupby("model").size().unique().tolist() == [532]
    assert get_score(result, "fusion", "auc") >= 0.765
    assert get_score(result, "sdgcca", "auc") >= 0.72


@pytest.mark.parametrize(("name", "severity_column"), [("tcga_kirc", "stage"), ("tcga_lgg", "grade")])
def test_run_improves_on_covariates_for_survival(name, severity_column):
    covariates = ["age", "sex", severity_column]
    cohort = read_shared_cohort(name, time="time_days", event="event", covariates=covariates, confounders="none")
    result = po.run(cohort, models="fusion", folds="survival_fold", markers=False, jobs=1)
    assert get_score(result, "fusion", "c_index") >= get_score(result, "covariates", "c_index") + 0.02


def test_run_predicts_gestational_age_with_grouped_folds():
    result = po.run(
        read_shared_cohort("pregnancy", outcome="gestational_weeks", group="subject"),
        models="fusion",
        markers=False,
        jobs=1,
    )
    assert get_score(result, "fusion", "r2") > 0.6


def test_markers_match_mann_whitney_on_relative_abundances():
    cohort = read_shared_cohort("ibd_prism", outcome="label", positive="IBD")
    # With the species alone, both lists control the false discovery rate over the same features.
    cohort = cohort.replace_views({"species": cohort.views["species"]})
    abundances, is_case = cohort.frame("species").loc[:, lambda table: table.any()], cohort.y == "IBD"
    test = stats.mannwhitneyu(abundances[is_case], abundances[~is_case])
    expected = abundances.columns[stats.false_discovery_control(test.pvalue) < 0.05]
    markers = compute_cohort_markers(cohort).loc["species"].query("is_marker")
    assert markers.index.isin(expected).mean() >= 0.9
    assert set(markers.loc[["Gemmiger_formicilis", "Roseburia_hominis"], "direction"]) == {"lower in IBD"}
    assert abundances.loc[is_case, markers.query("direction == 'higher in IBD'").index].any().all()


def test_markers_include_known_colorectal_cancer_species():
    markers = compute_cohort_markers(read_shared_cohort("crc_studies", outcome="label", positive="CRC")).loc["species"]
    known = markers.loc[["s__Parvimonas_micra", "s__Fusobacterium_nucleatum"]]
    assert known["is_marker"].all()
    assert (known["change_low"] > 0).all()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_log_fold_changes_match_limma(tmp_path):
    cohort = read_shared_cohort("cptac_coad", outcome="label", positive="MSI-H", confounders="none")
    cohort = cohort.replace_views({"protein": cohort.views["protein"]})
    logs = cohort.frame("protein").assign(is_case=1 * (cohort.y == "MSI-H"))[cohort.views["protein"].present_mask]
    logs.to_csv(tmp_path / "logs.csv")
    script = """x <- read.csv("logs.csv", row.names = 1, check.names = FALSE)
    fit <- limma::lmFit(t(x[names(x) != "is_case"]), cbind(1, x$is_case))
    write.csv(fit$coefficients[, 2], "limma.csv")"""
    if subprocess.run(["Rscript", "-e", "library(limma)"], capture_output=True).returncode:
        pytest.skip("limma is not installed")
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True, capture_output=True)
    actual = compute_cohort_markers(cohort).loc["protein"].query("is_marker")["change"]
    expected = pd.read_csv(tmp_path / "limma.csv", index_col=0)["x"][actual.index]
    assert len(actual) > 500
    assert_allclose(actual, expected, atol=0.03)
