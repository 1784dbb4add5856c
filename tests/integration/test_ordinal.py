"""An ordinal outcome through the estimators, a study, its report, the model file and `predict`."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.model_selection import cross_val_score
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.registry import get_supported_tasks
from tests.helpers.cohorts import MODELS, ORDINAL_ROLES, make_fast_estimator, make_small_cohort, make_small_tables
from tests.helpers.paths import PROJECT_ROOT
from tests.models.test_panel_formula import evaluate_signature

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")

LEVELS = ORDINAL_ROLES["order"]
PROBABILITY_COLUMNS = [f"p_{level}" for level in LEVELS]


@pytest.mark.parametrize("model_class", MODELS)
def test_model_predicts_levels_or_is_refused_by_name(model_class):
    model, train, test = make_fast_estimator(model_class), *(make_small_cohort("ordinal", seed=seed) for seed in (0, 1))
    if "ordinal" not in get_supported_tasks(model_class):
        with pytest.raises(po.InputError, match=f"{model_class.__name__} .* supports only classification"):
            model.fit(train)
        return

    probabilities = model.fit(train).predict_proba(test)

    assert model.classes_.tolist() == LEVELS
    assert_array_equal(model.predict(test), model.classes_[(probabilities.cumsum(axis=1) < 0.5).sum(axis=1)])
    assert model.score(test) > 0.8


def test_estimator_takes_numbers_as_levels_in_cross_val_score():
    views, samples = make_small_tables()
    y = samples["grade"].map({"low": 2, "mid": 9, "high": 10}).to_numpy()

    scores = cross_val_score(
        po.Linear(task="ordinal", selector="anova"), po.Cohort(views), y, cv=2, error_score="raise"
    )

    assert scores.min() > 0.9


def test_study_writes_levels_in_order_and_its_model_predicts(files):
    inputs = ["--view", f"cnv={files / 'cnv.csv'}", "--samples", files / "samples.csv"]
    commands = [
        [
            "run",
            *inputs,
            "--outcome=grade",
            "--order=LOW, Mid,high",
            "--covariates=age",
            "--group=none",
            "--models=linear",
            "--folds=2",
        ],
        ["predict", files / "run" / "model.polyomic", *inputs, "--patient=s002"],
    ]
    for command in commands:
        invocation = CliRunner().invoke(app, list(map(str, [*command, "--out", files / command[0]])))
        assert invocation.exit_code == 0, invocation.output
    findings = po.read_findings(files / "run")
    predictions = pd.read_csv(files / "predict" / "predictions.csv", index_col=0)

    assert findings.scores["metric"].unique().tolist() == ["concordance", "kappa", "mae", "rps"]
    assert findings.primary.at["linear", "beats_covariates"] == "yes"
    assert set(findings.held_out()["prediction"]) == set(LEVELS)
    assert findings.predictions.filter(regex="^p_").columns.tolist() == PROBABILITY_COLUMNS
    assert findings.tables["table_one"]["group"].unique().tolist()[1:] == LEVELS
    assert findings.feature_summaries["group"].unique().tolist() == LEVELS
    for plot in (po.plot.confusion, po.plot.marker_heat_map):
        assert [label.get_text() for label in plot(findings).get_xticklabels()] == LEVELS
    assert [text.get_text() for text in po.plot.principal_components(findings).get_legend().get_texts()] == LEVELS
    assert "proportional-odds" in (files / "run" / "report.html").read_text()
    page = (files / "predict" / "patient_s002.html").read_text()
    assert f"which is the median, is {predictions.at['s002', 'prediction']}." in page


def test_model_gives_population_frequencies_under_sampling_weights():
    views, samples = make_small_tables()
    samples["w"] = np.where(samples["grade"] == "low", 4.0, 1.0)
    cohort = po.Cohort({"cnv": views["rna"].iloc[:, 22:30]}, samples, weights="w", **ORDINAL_ROLES)

    probabilities = po.Panel(3).fit(cohort).predict_proba(cohort)

    expected = samples.groupby("grade")["w"].sum()[LEVELS] / samples["w"].sum()
    assert_allclose(np.average(probabilities, axis=0, weights=samples["w"]), expected, atol=0.04)


def test_study_keeps_its_folds_with_level_of_one_sample():
    views, samples = make_small_tables()
    samples.loc[samples["number"].idxmax(), "grade"] = "extreme"
    cohort = po.Cohort({"cnv": views["rna"].iloc[:, 18:30]}, samples, outcome="grade", order=[*LEVELS, "extreme"])

    result = po.run(cohort, models="linear", folds=3, markers=False, jobs=1)
    held_out = result.held_out()

    assert result.primary.at["linear", "value"] > 0.8
    assert_allclose(held_out[[*PROBABILITY_COLUMNS, "p_extreme"]].sum(axis=1), 1)
    assert (held_out["p_extreme"] > 0).all()


@pytest.mark.parametrize("n_samples", [18, 240])
def test_markers_give_change_for_one_level_step(n_samples):
    rng = np.random.default_rng(0)
    ids = [f"s{number}" for number in range(n_samples)]
    codes = rng.choice(3, n_samples, p=[0.5, 0.2, 0.3])
    values = rng.normal(8, 0.3, (n_samples, 40)) + np.outer(codes, np.arange(40) == 0)
    views = {"protein": pd.DataFrame(values, ids).add_prefix("f")}
    samples = pd.DataFrame({"grade": np.array(LEVELS)[codes], "sex": rng.choice(["f", "m"], n_samples)}, ids)

    result = po.find_markers(
        po.Cohort(views, samples, **ORDINAL_ROLES), kinds={"protein": "none"}, interaction="sex", jobs=1
    )
    (marker,) = result.markers.query("is_marker").itertuples()
    changes = result.tables["contrasts"].query("feature == 'f0'").set_index("contrast")["change"]
    slopes = [np.polyfit(codes[mask], values[mask, 0], 1)[0] for mask in samples["sex"].to_numpy() == [["f"], ["m"]]]

    assert (marker.feature, marker.direction) == ("f0", "higher at high levels")
    assert marker.change_unit == "difference for one level step"
    assert [marker.change, changes["trend"]] == pytest.approx([np.polyfit(codes, values[:, 0], 1)[0]] * 2, abs=1e-4)
    assert abs(changes.iloc[1]) == pytest.approx(abs(slopes[0] - slopes[1]), abs=1e-4)


def test_recalibration_restores_level_frequencies_and_skips_unknown_level():
    model = po.Panel(5).fit(make_small_cohort("ordinal"))
    views, samples = make_small_tables(200, seed=1)
    samples["grade"] = pd.cut(samples["number"], [0, 10.5, 12.5, 20], labels=["LOW", "Mid", "high"]).astype(str)
    samples.loc["s000", "grade"] = "ungraded"
    cohort = po.Cohort(views, samples[["grade"]])

    prediction = po.predict(model, cohort, recalibrate=True)
    frequencies = samples["grade"].iloc[1:].value_counts(normalize=True)[["LOW", "Mid", "high"]]

    assert prediction.scores.at[0, "value"] > 0.8
    assert prediction.get_notes("unknown class")[0].samples == ["s000"]
    assert abs(prediction.predictions["p_low"].mean() - frequencies["LOW"]) > 0.15
    assert_allclose(prediction.recalibrated.predict_proba(cohort[1:]).mean(axis=0), frequencies, atol=0.02)


def test_signature_and_thresholds_give_probabilities():
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples, **ORDINAL_ROLES)
    model = po.Panel(5).fit(cohort)
    signature = model.signature()

    scores = np.asarray(evaluate_signature(signature, views, samples))
    thresholds = signature.loc[0, ["threshold_low", "threshold_mid"]].to_numpy(float)

    assert_allclose(expit(thresholds - scores[:, None]), model.predict_proba(cohort).cumsum(axis=1)[:, :2], atol=1e-4)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_script_matches_level_probabilities(files):
    if subprocess.run(["Rscript", "-e", "library(jsonlite)"], capture_output=True).returncode:
        pytest.skip("jsonlite is not installed")
    views, samples = make_small_tables()
    cohort = po.Cohort({"cnv": views["cnv"]}, samples, **ORDINAL_ROLES)
    model = po.Panel(5).fit(cohort)
    po.save(model, files / "model.polyomic")
    command = ["Rscript", PROJECT_ROOT / "examples" / "predict.R", "model.polyomic", "samples.csv", "cnv=cnv.csv"]

    actual = pd.read_csv(io.StringIO(subprocess.check_output(command, cwd=files, text=True)), index_col=0)

    assert_allclose(actual.loc[cohort.sample_ids, PROBABILITY_COLUMNS], model.predict_proba(cohort), atol=1e-4)


def test_decision_settings_are_refused_by_name():
    cohort = make_small_cohort("ordinal")
    calls = [
        ("cutoff", lambda: po.run(cohort, cutoff="youden")),
        ("prevalence", lambda: po.run(cohort, prevalence=0.1)),
        ("cutoff", lambda: po.Panel(cutoff=0.3).fit(cohort)),
        ("prevalence", lambda: po.predict(po.Panel(3).fit(cohort), cohort, prevalence=0.1)),
    ]
    for name, call in calls:
        with pytest.raises(po.InputError, match=f"an ordinal outcome lacks. Omit `{name}`"):
            call()
