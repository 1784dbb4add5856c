"""The data check as a whole, from Python and from the command line."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from tests.analysis.qc.builders import N_SAMPLES, get_flag_text, make_sound_tables
from tests.helpers.cohorts import ROLES, read_shared_cohort

INPUT_OPTIONS = "--view rna=rna.tsv.gz --samples samples.csv --outcome label"


@pytest.mark.parametrize("task", ROLES)
def test_check_raises_no_flag_for_sound_cohort(task):
    assert get_flag_text(*make_sound_tables(), covariates=["age", "sex"], **ROLES[task]) == ""


def test_check_counts_samples_overlap_and_missing_values():
    views, samples = make_sound_tables()
    result = po.check(po.Cohort(views, samples, time="time", event="event"))

    n_cnv_samples = len(views["cnv"])
    assert result.overlap.to_numpy().tolist() == [[n_cnv_samples, n_cnv_samples], [n_cnv_samples, N_SAMPLES]]
    assert result.views.at["rna", "Missing values"] == f"{views['rna'].isna().mean(axis=None):.1%}"
    assert f"{samples['event'].sum()} events" in repr(result)


def test_check_flags_outcome_leakage_in_feature_and_covariate():
    views, samples = make_sound_tables()
    samples["stage"] = samples["label"] + (np.arange(N_SAMPLES) % 2).astype(str)
    views["rna"]["leak"] = (samples["label"] == "case").astype(float)
    flag_text = get_flag_text(views, samples, outcome="label", covariates=["stage", "age"])

    assert "covariate stage nearly restates" in flag_text
    assert "feature 'leak' nearly restates" in flag_text
    assert "covariate age" not in flag_text


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_check_command_writes_study_file_that_runs(files, monkeypatch):
    monkeypatch.chdir(files)
    options = f"{INPUT_OPTIONS} --batch rna=fold --impute rna=knn --id sample_id"
    result = CliRunner().invoke(app, f"check {options} --out .", catch_exceptions=False)

    assert result.exit_code == 0
    for phrase in (
        "samples in columns",
        "case (35), control (45)",
        "4 batches corrected",
        "neighbours' mean",
        "share their subject",
    ):
        assert phrase in result.stdout
    assert CliRunner().invoke(app, "run study.toml --models linear --no-markers --jobs 1 --out out").exit_code == 0
    assert "samples that share their subject kept in one fold" in (files / "out" / "report.html").read_text()
    assert pd.read_csv("out/scores.csv").at[0, "value"] > 0.9
    assert CliRunner().invoke(app, f"check {options} --folds 50").exit_code == 2


def test_check_command_applies_and_saves_overrides(files, monkeypatch):
    monkeypatch.chdir(files)
    overrides = "--covariates fold --categorical fold --group none --confounders sex --positive case"
    result = CliRunner().invoke(app, f"check {INPUT_OPTIONS} {overrides} --out .", catch_exceptions=False)

    assert "fold: read as categories" in result.stdout
    assert "adjusted for the column sex" in result.stdout
    assert "repeats of" not in result.stdout
    # `--positive` is given, or only the first run would have a note on the inferred positive class.
    assert CliRunner().invoke(app, "check study.toml").stdout.split("Next:")[0] == result.stdout.split("Next:")[0]


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_check_finds_known_issues_in_real_cohorts():
    kidney = po.check(read_shared_cohort("tcga_kipan", outcome="label"))
    assert kidney.subjects is None
    assert {"gaps:rppa", "site", "batch"} <= kidney.confounders.keys()
    assert not {"stage", "cancer_type", "subtype", "fold"} & kidney.confounders.keys()
    assert po.check(read_shared_cohort("pregnancy", outcome="gestational_weeks")).subjects == "share their subject"
    assert "site is associated with" in po.check(read_shared_cohort("ibd_validation", outcome="label")).flags[0]
    assert po.check(read_shared_cohort("ibd_prism", outcome="label")).flags == []
