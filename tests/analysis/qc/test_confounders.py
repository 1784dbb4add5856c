"""Detection of technical confounders, and their effect on a study's verdict and markers."""

import numpy as np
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
from tests.helpers.cohorts import ROLES, make_small_tables

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def make_two_site_values(agreement=0.8, effect=0.0):
    """Return values with a site effect, and the site, which equals the label in the fraction `agreement`."""
    rng = np.random.default_rng(0)
    site = np.where(np.arange(N_SAMPLES) // 2 < agreement * N_SAMPLES / 2, LABELS, 1 - LABELS)
    values = rng.normal(size=(N_SAMPLES, N_FEATURES)) + np.outer(site, rng.normal(0, 2, N_FEATURES))
    values[:, :10] += effect * LABELS[:, None]
    return values, site


@pytest.mark.parametrize("task", ROLES)
def test_check_flags_site_batch_and_missingness_associated_with_outcome(task):
    views, samples = make_sound_tables()
    is_high = samples["number"] > 10
    roles = ROLES[task]

    assert "The column site is associated with" in get_flag_text(views, samples.assign(site=is_high), **roles)
    batch = {"cnv": "day"}
    assert "The column day is associated with" in get_flag_text(
        views, samples.assign(day=is_high), batch=batch, **roles
    )
    views["rna"].loc[is_high, "rna100"] = np.nan
    assert "The pattern of missing values in rna is associated with" in get_flag_text(views, samples, **roles)


def test_check_detects_site_with_67_to_33_class_split():
    values, site = make_two_site_values(agreement=2 / 3)

    assert po.check(make_cohort(values, {"site": site})).confounders == {"site": True}


def test_check_detects_batch_under_any_name_but_not_finer_diagnosis():
    values, site = make_two_site_values()
    columns = {"origin": np.where(site, "A", "B"), "diagnosis": LABELS * (1 + np.arange(N_SAMPLES) // 2 % 2)}

    assert list(po.check(make_cohort(values, columns)).confounders) == ["origin"]


@pytest.mark.parametrize("unit", ["counts", "estimated counts", "log counts", "per million", "percentages"])
def test_check_detects_library_size_in_any_unit(unit):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(np.exp(rng.normal(0.7 * LABELS, 0.25)), np.exp(rng.normal(2, 2.2, 400))))
    proportions = counts / counts.sum(axis=1, keepdims=True)
    values_by_unit = {
        "counts": counts,
        "estimated counts": counts * rng.uniform(0.97, 1, counts.shape),
        "log counts": np.log2(counts + 1),
        "per million": 1e6 * proportions,
        "percentages": 100 * proportions,
    }

    assert po.check(make_cohort(values_by_unit[unit], {})).confounders == {"depth:v": True}


def test_named_confounders_replace_detected_columns():
    values, site = make_two_site_values()
    cohort = make_cohort(values, {"site": site, "x": np.arange(N_SAMPLES) % 3}, confounders=["x"])

    assert list(po.check(cohort).confounders) == ["x"]


def test_check_rejects_outcome_as_confounder():
    values, site = make_two_site_values()

    with pytest.raises(po.InputError, match="cannot be a confounder") as error:
        po.check(make_cohort(values, {"site": site}, confounders=["y"]))
    assert (error.value.code, error.value.setting) == ("conflicting_settings", "confounders")


@pytest.mark.slow
def test_run_skips_adjustment_with_confounders_none():
    values, site = make_two_site_values()
    cohort = make_cohort(values, {"site": site}, confounders="none")

    assert get_verdict(run_linear_study(cohort, markers=False)) == "yes"


@pytest.mark.slow
def test_run_scores_site_only_signal_at_chance(tmp_path):
    values, site = make_two_site_values()
    study = run_linear_study(make_cohort(values, {"site": site}))

    assert (get_verdict(study), get_marker_names(study)) == ("not shown", set())
    assert (study.markers["q_unadjusted"] < 0.05).sum() > 50
    stratified_auc = study.tables["confounders"].query("model == 'linear'").iloc[0]
    assert stratified_auc["low"] < 0.5 < stratified_auc["high"]
    assert stratified_auc["value"] == study.primary.loc["linear", "value"]
    assert "yes" not in set(study.tables["panels"]["beats_chance"])
    assert "Stratified AUC" in study.save(tmp_path).read_text()


@pytest.mark.slow
def test_run_finds_true_signal_despite_site_effect():
    values, site = make_two_site_values(effect=1.5)
    study = run_linear_study(make_cohort(values, {"site": site}))

    assert get_verdict(study) == "yes"
    assert len(get_marker_names(study) & {f"f{index}" for index in range(10)}) >= 8
    assert len(get_marker_names(study)) <= 12


@pytest.mark.slow
def test_run_makes_no_claim_when_site_equals_outcome():
    values, site = make_two_site_values(agreement=1, effect=1.5)
    study = run_linear_study(make_cohort(values, {"site": site}))

    assert (get_verdict(study), get_marker_names(study)) == ("confounded", set())
    assert "cannot be told from the column site" in study.answers()[0]
    assert "so closely that their effects cannot be separated" in study.check.flags[0]


@pytest.mark.slow
@pytest.mark.parametrize(("fill_value", "confounder"), [(0, "detected:v"), (np.nan, "gaps:v")])
def test_run_makes_no_claim_when_cases_have_more_dropout(fill_value, confounder):
    rng = np.random.default_rng(0)
    intensities = 2 ** (rng.normal(25, 1.5, N_FEATURES) + rng.normal(0, 0.7, (N_SAMPLES, N_FEATURES)))
    intensities[rng.random(intensities.shape) < np.where(LABELS, 0.3, 0.1)[:, None]] = fill_value
    study = run_linear_study(make_cohort(intensities, {}))

    assert study.check.confounders[confounder]
    assert get_verdict(study) != "yes"
    assert not get_marker_names(study)


@pytest.mark.slow
def test_run_adjusts_markers_for_batch():
    views, samples = make_small_tables(200, effect=0)
    samples["plate"] = (samples["label"] == "case") ^ (np.arange(200) % 4 == 0)
    views["rna"].iloc[:, :10] += 3 * samples[["plate"]].to_numpy()

    def count_markers(**roles):
        cohort = po.Cohort(views, samples, outcome="label", confounders="none", **roles)
        return run_linear_study(cohort, folds=3).markers["is_marker"].sum()

    assert count_markers() >= 8
    assert count_markers(batch="plate") == 0
