"""Applying a fitted model to a new cohort."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from tests.helpers.cohorts import ROLES, make_small_cohort, make_small_tables, read_shared_cohort

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.fixture
def invoke_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    views, samples = make_small_tables(60, seed=1)
    views["rna"].iloc[:, :100].to_csv("rna.csv")
    views["cnv"].T.to_csv("cnv.csv")
    samples.loc["s000", ["label", "number", "time"]] = None
    samples.to_csv("samples.csv")
    return lambda options: CliRunner().invoke(app, f"predict {options} --out next", catch_exceptions=False)


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_predict_command_validates_saved_model_on_new_cohort(invoke_predict, task, tmp_path):
    result = po.run(make_small_cohort(task, covariates=["age"]), models="linear", folds=3, jobs=1)
    result.save("first")
    invocation = invoke_predict(
        "first/model.polyomic --view rna=rna.csv --view cnv=cnv.csv --samples samples.csv --top 3"
    )
    assert "20 of 120 features absent" in invocation.stderr
    assert "Validated on 59 samples" in invocation.stderr
    predictions, scores = pd.read_csv("next/predictions.csv"), pd.read_csv("next/scores.csv")
    assert predictions.columns.tolist() == [
        *result.predictions.columns.drop(["repeat", "fold"]),
        "is_unusual",
        "in_training",
    ]
    assert (len(predictions), set(predictions["model"])) == (60, {"linear"})
    assert 0.6 < scores.at[0, "low"] <= scores.at[0, "value"] <= scores.at[0, "high"]
    if task == "classification":
        labelled_predictions = predictions.dropna()
        assert scores.at[0, "value"] == pytest.approx(
            roc_auc_score(labelled_predictions["truth"], labelled_predictions["p_control"])
        )
    calibration = pd.read_csv("next/calibration.csv")
    assert calibration["x"].corr(calibration["y"]) > 0.85
    assert "Calibration" in (tmp_path / "next" / "report.html").read_text()
    assert pd.read_csv("next/top_features.csv").groupby("sample_id").size().tolist() == [3] * 60
    assert "--samples" in invoke_predict("first/model.polyomic --view rna=rna.csv --overwrite").stderr


@pytest.mark.slow
@pytest.mark.usefixtures("two_inner_folds")
def test_predict_command_accepts_transposed_view_and_only_panel_features(invoke_predict, tmp_path):
    result = po.run(make_small_cohort(), models="linear", folds=3, jobs=1)
    result.save("first")
    assert (
        "absent, so the model predicts from the other views"
        in invoke_predict("first/model.polyomic --view cnv=cnv.csv").stderr
    )
    assert [path.name for path in (tmp_path / "next").glob("*.csv")] == ["predictions.csv"]

    views = make_small_tables(1, seed=1)[0]
    features_by_view = result.panel.needed_features()
    for view, features in features_by_view.items():
        views[view][features].to_csv(f"{view}.csv")
    assert (
        invoke_predict(
            f"first/panel.polyomic {' '.join(f'--view {view}={view}.csv' for view in features_by_view)} --overwrite"
        ).exit_code
        == 0
    )
    assert_allclose(
        pd.read_csv("next/predictions.csv")["p_case"], result.panel.predict_proba(po.Cohort(views))[:, 0], atol=1e-6
    )
    assert invoke_predict("samples.csv --view rna=rna.csv --overwrite").exit_code == 2


@pytest.mark.parametrize(
    ("change", "cause"), [(lambda x: x + 9, "standard deviations off"), (lambda x: x / 50, "times as much")]
)
def test_predict_rejects_shifted_scale_unless_kept_or_restandardised(change, cause):
    model, (views, samples) = po.Linear().fit(make_small_cohort(n=200)), make_small_tables(200, seed=1)
    expected = po.predict(model, po.Cohort(views)).predictions["p_case"]
    shifted_cohort = po.Cohort(views | {"rna": change(views["rna"])}, samples)
    with pytest.raises(po.InputError, match=f"'rna' is on another scale.*{cause}"):
        po.predict(model, shifted_cohort)
    assert cause in " ".join(po.predict(model, shifted_cohort, scale="keep").notes)
    assert (
        po.predict(model, shifted_cohort, scale="restandardise").predictions["p_case"] - expected
    ).abs().mean() < 0.04


def test_model_predict_rejects_view_with_too_few_features():
    model, (views, _) = po.Linear().fit(make_small_cohort()), make_small_tables(seed=1)
    with pytest.raises(po.InputError, match="25% of the training features"):
        model.predict(po.Cohort({"rna": views["rna"].iloc[:, :30]}))


def test_predict_proba_treats_absent_part_of_composition_as_zero():
    parts = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(20), 80))
    model = po.Linear().fit(po.Cohort({"v": parts}), parts[0] + parts[1] > 0.1)
    absent, zero = (
        model.predict_proba(po.Cohort({"v": table})) for table in (parts.drop(columns=0), parts.mul([0] + [1] * 19))
    )
    assert_allclose(absent, zero)


@pytest.mark.slow
def test_predict_reaches_reference_auc_on_external_ibd_cohort(shared):
    model = po.run(read_shared_cohort("ibd_prism", outcome="label"), folds="fold", markers=False, jobs=1).model
    assert po.predict(model, read_shared_cohort("ibd_validation")).scores.at[0, "value"] >= 0.83


def test_predict_command_reads_value_column_of_training_layout(invoke_predict):
    for name, seed in (("old", 0), ("new", 1)):
        views, samples = make_small_tables(40, seed=seed)
        long_table = views["cnv"].iloc[:, :4].reset_index().melt("sample_id", var_name="feature", value_name="adjusted")
        long_table.assign(value=100 * np.random.default_rng(0).random(len(long_table))).to_csv(
            f"{name}.csv", index=False
        )
        samples.to_csv(f"{name}_samples.csv")
    command = "run --view v=old.csv --layout v.value=adjusted --samples old_samples.csv --outcome label --models panel"
    CliRunner().invoke(app, f"{command} --folds 2 --no-markers --out first", catch_exceptions=False)
    assert invoke_predict("first/model.polyomic --view v=new.csv --samples new_samples.csv").exit_code == 0
    assert pd.read_csv("next/scores.csv").at[0, "value"] > 0.8
