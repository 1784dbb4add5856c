"""Detection of duplicates and repeated subjects, and their effect on a study's folds and verdict."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.analysis.qc.builders import (
    LABELS,
    N_FEATURES,
    N_SAMPLES,
    get_flag_text,
    get_marker_names,
    get_verdict,
    make_cohort,
    make_sound_tables,
    run_linear_study,
)
from tests.helpers.cohorts import read_shared_cohort

pytestmark = pytest.mark.usefixtures("one_random_panel")

#: Three samples of each subject, all of one class.
SUBJECTS = 2 * (np.arange(N_SAMPLES) // 6) + LABELS


def make_repeated_values():
    rng = np.random.default_rng(0)
    return rng.normal(size=(N_SAMPLES, N_FEATURES))[SUBJECTS] + rng.normal(0, 0.7, (N_SAMPLES, N_FEATURES))


def test_check_flags_duplicates_and_repeated_subjects_unless_grouped():
    views, samples = make_sound_tables()
    views["rna"].loc["s001"] = views["rna"].loc["s000"] + 0.01
    assert "'s000 and s001'" in get_flag_text(views, samples)

    samples["patient"] = np.arange(N_SAMPLES) // 2
    assert "share their patient are taken as repeats of 60 subjects" in get_flag_text(views, samples)
    assert get_flag_text(views, samples, group="patient") == ""


@pytest.mark.parametrize(
    ("id_format", "reason"),
    [("P{:02d}_visit{}", "share the start of their ID"), ("TCGA-AA-{:04d}-{}1A", "share the patient")],
)
def test_check_infers_subjects_from_sample_ids(id_format, reason):
    values = make_sound_tables()[0]["rna"].fillna(0)
    values += values.iloc[np.arange(N_SAMPLES) // 2 * 2].to_numpy()
    sample_ids = [id_format.format(index // 2, index % 2) for index in range(N_SAMPLES)]

    assert reason in get_flag_text({"v": values.set_axis(sample_ids)}, None)


def test_check_ignores_column_whose_groups_are_not_similar():
    noise = np.random.default_rng(0).normal(size=(N_SAMPLES, N_FEATURES))
    values = noise + LABELS[:, None] * np.linspace(-1, 1, N_FEATURES)

    assert po.check(make_cohort(values, {"age": SUBJECTS})).subjects is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "reason"), [({"mouse": SUBJECTS}, "share their mouse"), ({}, "are far more alike than the rest")]
)
def test_run_keeps_inferred_subjects_in_one_fold(columns, reason):
    study = run_linear_study(make_cohort(make_repeated_values(), columns))

    assert study.check.subjects == reason
    folds = study.predictions.query("model == 'linear'").sort_values("sample_id")["fold"]
    assert (folds.groupby(SUBJECTS).nunique() == 1).all()
    assert (get_verdict(study), get_marker_names(study)) == ("not shown", set())


@pytest.mark.slow
def test_run_skips_grouping_with_group_none():
    cohort = make_cohort(make_repeated_values(), {"mouse": SUBJECTS}, group="none")

    assert get_verdict(run_linear_study(cohort, markers=False)) == "yes"


@pytest.mark.slow
def test_run_reports_folds_that_split_subjects_as_confounded():
    cohort = make_cohort(make_repeated_values(), {"mouse": SUBJECTS, "part": np.arange(N_SAMPLES) // 2 % 3})

    assert get_verdict(run_linear_study(cohort, markers=False, folds="part")) == "confounded"


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize(
    ("name", "outcome", "column", "n_subjects"),
    [("ibs_mars", "label", "subject", 75), ("mice_hs", "value", "cage", 523)],
)
def test_check_finds_real_subjects_under_any_column_name(name, outcome, column, n_subjects):
    cohort = read_shared_cohort(name, outcome=outcome)
    cohort.samples = cohort.samples.rename(columns={column: "kit_owner"})

    assert f"share their kit_owner are taken as repeats of {n_subjects} subjects" in po.check(cohort).flags[0]


def test_check_stops_warning_of_technical_replicates_with_group_none():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(np.exp(rng.normal(4, 1, (2, N_FEATURES))).repeat(3, axis=0))).add_prefix("g")
    tables = {"rna": counts}, pd.DataFrame({"y": list("aaabbb")})

    assert "counting noise" in get_flag_text(*tables, outcome="y")
    assert "counting noise" not in get_flag_text(*tables, outcome="y", group="none")
