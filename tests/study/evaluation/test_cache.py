"""Resuming a study from cached fits."""

import random
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import polyomic as po
from polyomic.predictor.persistence import archive, codec
from polyomic.study.config import StudyConfig
from polyomic.study.evaluation import fitting
from polyomic.study.evaluation.cache import FitCache
from polyomic.study.planning import plan_study
from tests.helpers.cohorts import make_small_cohort, make_small_tables
from tests.study.helpers import assert_results_equal, run_three_model_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.fixture
def fitted_names(monkeypatch):
    """The names of the models fitted so far."""
    names = []
    fit_model = fitting._fit_model

    def record_and_fit(plan, data, split_index, spec_index, reader):
        names.append(plan.model_specs[spec_index].model)
        return fit_model(plan, data, split_index, spec_index, reader)

    monkeypatch.setattr(fitting, "_fit_model", record_and_fit)
    return names


@pytest.mark.slow
def test_run_gives_same_result_after_repeated_interrupts(tmp_path, monkeypatch, fitted_names):
    expected = run_three_model_study()
    encode = codec._RecordEncoder.encode
    rng = random.Random(0)
    n_interrupts = 0
    n_fits = len(fitted_names)

    def encode_or_interrupt(self, value):
        if rng.random() < 0.004:
            raise KeyboardInterrupt
        return encode(self, value)

    monkeypatch.setattr(codec._RecordEncoder, "encode", encode_or_interrupt)
    while True:
        try:
            result = run_three_model_study(store=tmp_path)
            break
        except KeyboardInterrupt:
            n_interrupts += 1
    assert n_interrupts > 3
    assert len(fitted_names) <= 2 * n_fits + n_interrupts
    assert_results_equal(result, expected)


@pytest.mark.slow
def test_run_refits_only_new_or_damaged_fits(tmp_path, fitted_names):
    expected = run_three_model_study()
    run_three_model_study(models="linear,sdgcca", store=tmp_path)
    fitted_names.clear()
    assert_results_equal(run_three_model_study(store=tmp_path), expected)
    assert fitted_names == ["svm"] * 4
    next(tmp_path.iterdir()).write_bytes(b"PK")
    assert_results_equal(run_three_model_study(store=tmp_path), expected)
    assert len(fitted_names) == 5


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"cohort": make_small_cohort(effect=0.9)},
        {"cohort": make_small_cohort(covariates=["age"])},
        {"max_missing": 0.01},
        {"parameters": {"linear": {"norm": "l1"}}},
    ],
    ids=str,
)
@pytest.mark.usefixtures("two_inner_folds")
def test_run_refits_if_data_or_settings_change(change, tmp_path, fitted_names):
    for settings in ({}, change):
        run_three_model_study(models="linear", markers=False, store=tmp_path, **settings)
    assert fitted_names.count("linear") == 8


def test_run_keeps_cached_fits_if_disk_is_full(tmp_path, monkeypatch):
    run_three_model_study(models="linear", markers=False, store=tmp_path)
    expected_files = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(archive.os, "fsync", raise_disk_full)
    assert len(run_three_model_study(markers=False, store=tmp_path).costs) == 3
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_files


def test_run_ignores_cached_model_with_other_event_coding(tmp_path):
    views, samples = make_small_tables()
    inverted = po.Cohort(views, samples.assign(event=1 - samples["event"]), time="time", event="event", event_value="0")
    for cohort in (inverted, make_small_cohort("survival")):
        model = run_three_model_study(cohort, models="linear", markers=False, store=tmp_path).model
    assert f"{samples['event'].sum()} events" in po.predict(model, po.Cohort(views, samples)).notes[-1]


def test_run_never_caches_external_estimator(tmp_path):
    def compute_auc(transform):
        pipeline = make_pipeline(FunctionTransformer(transform), LogisticRegression())
        return run_three_model_study(models={"custom": pipeline}, markers=False, store=tmp_path).scores.at[0, "value"]

    assert compute_auc(lambda x: x) > 0.9
    assert compute_auc(lambda x: x[:, -1:]) < 0.7


def test_cache_hash_covers_source_outside_study_package(tmp_path, monkeypatch):
    plan, *_ = plan_study(make_small_cohort(), StudyConfig(models="linear"), {}, po.Preprocessor())
    original_hash = FitCache.from_plan(tmp_path, plan, {}).study_hash
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: b"" if path.name == "sdgcca.py" else read_bytes(path))
    assert FitCache.from_plan(tmp_path, plan, {}).study_hash != original_hash
