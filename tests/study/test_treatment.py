"""Studies with a treatment: the verdicts, the held-out benefit, the report, the model file and `predict`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

import polyomic as po
from polyomic.exceptions import InputError
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.study.config import make_study_config
from polyomic.study.workflow import check_study
from tests.helpers.trials import make_trial_cohort, make_trial_tables
from tests.study.helpers import invoke_cli

pytestmark = pytest.mark.usefixtures("two_inner_folds", "stub_svg_rendering")


def run_trial(cohort, **settings):
    return po.run(cohort, **{"models": "linear", "folds": 2, "markers": False, "jobs": 1} | settings)


def check_trial(cohort, **settings):
    return check_study(cohort, make_study_config(vars(cohort.roles) | {"models": "linear"} | settings))[0]


def get_verdicts(result):
    return result.tables["treatment"].set_index("question")["verdict"].to_dict()


def get_benefit(result):
    return result.held_out().set_index("sample_id")["benefit"].sort_index()


@pytest.fixture(scope="module")
def npm1_trial():
    """A trial in which the drug lengthens survival without NPM1, and shortens it with NPM1."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("polyomic.models.core.folds._N_INNER_FOLDS", 2)
        monkeypatch.setattr("polyomic.study.evaluation.panels._MAX_RANDOM_PANELS", 1)
        return run_trial(make_trial_cohort("survival"), markers=True)


def test_study_finds_reversed_effect_and_its_marker(npm1_trial):
    assert get_verdicts(npm1_trial)["benefit_varies"] == "yes"
    benefit = get_benefit(npm1_trial).groupby(make_trial_tables()[0]["mutation"]["NPM1"]).mean()
    assert benefit[0] > 0.1 > 0 > benefit[1]
    effects = npm1_trial.tables["treatment_effects"].set_index("group")
    assert effects["effect_high"]["highest third"] < 1 < effects["effect"]["lowest third"]
    interactions = npm1_trial.tables["contrasts"].query("contrast.str.endswith('drug vs placebo') and q_value < 0.05")
    assert interactions["feature"].tolist() == ["NPM1"]
    assert interactions["change"].item() > 1
    assert npm1_trial.markers.query("is_marker")["feature"].iloc[0] == "gene0"
    assert npm1_trial.check.flags == []


def test_report_leads_with_treatment_and_holds_no_sample(npm1_trial, tmp_path):
    page = npm1_trial.save(tmp_path).read_text()
    verdict = "The effect of drug against placebo varies with the measurements, beyond age, as a hazard ratio"
    assert npm1_trial.answers()[0].startswith(verdict)
    assert f'<p class="verdict">{verdict}' in page
    assert "at FDR &lt; 0.05: NPM1." in page
    assert all(f'id="treatment_{name}-figure"' in page for name in ("effects", "outcomes", "curves"))
    assert "t0n0" not in page
    findings = po.read_findings(tmp_path)
    assert list(findings.tables["treatment"]) == ["question", "z", "p_value", "verdict"]
    for name, table in (findings.tables | {"predictions": findings.predictions}).items():
        assert findings.schemas[name].list_violations(table) == []


def test_saved_model_predicts_benefit_for_patients_without_arm(npm1_trial, tmp_path):
    po.save(npm1_trial.saved_model, tmp_path / "model.polyomic")
    model = po.load(tmp_path / "model.polyomic")
    assert not model.has_training_samples
    assert len(model.find_nodes(ViewTransform)) == 2
    views, samples = make_trial_tables(60, seed=1)
    for name, table in (views | {"samples": samples[["age"]]}).items():
        table.to_csv(tmp_path / f"{name}.csv")
    options = [f"--view={name}={tmp_path / name}.csv" for name in views]
    options += [f"--samples={tmp_path / 'samples.csv'}", f"--out={tmp_path / 'new'}", "--patient=t1n0000"]
    assert invoke_cli(["predict", str(tmp_path / "model.polyomic"), *options]).exit_code == 0
    predictions = pd.read_csv(tmp_path / "new" / "predictions.csv", index_col="sample_id")
    assert predictions["benefit"].corr(views["mutation"]["NPM1"]) < -0.7
    assert np.allclose(predictions["benefit"], predictions["expected_control"] - predictions["expected_treated"])
    page = (tmp_path / "new" / "patient_t1n0000.html").read_text()
    assert f"is predicted to be {predictions['expected_treated']['t1n0000']:.0%}" in page

    with_arms = po.predict(npm1_trial.model, po.Cohort(views, samples[["age", "arm"]], covariates=["age"])[:5])
    assert np.allclose(with_arms.predictions["benefit"], predictions["benefit"][:5], atol=1e-6)


@pytest.mark.slow
def test_predict_validates_benefit_only_with_both_arms(npm1_trial, tmp_path):
    views, samples = make_trial_tables(150, seed=2)
    samples = samples[["age", "arm", "time", "event"]]
    validated = po.predict(npm1_trial.model, po.Cohort(views, samples, covariates=["age"]))
    assert get_verdicts(validated)["benefit_varies"] == "yes"
    assert '<p class="verdict">The effect of drug against placebo varies' in validated.save(tmp_path).read_text()
    assert (tmp_path / "treatment.csv").exists()
    for table in (samples.assign(arm="drug"), samples.drop(columns="arm")):
        prediction = po.predict(npm1_trial.model, po.Cohort(views, table, covariates=["age"]))
        assert any("benefit is not validated" in answer for answer in prediction.answers())


def test_predict_rejects_shifted_view_that_decides_only_the_benefit(npm1_trial):
    views, samples = make_trial_tables(40, seed=3)
    views["mutation"] = views["mutation"].drop(columns="NPM1")
    with pytest.raises(InputError, match="NPM1"):
        po.predict(npm1_trial.model, po.Cohort(views, samples[["age"]], covariates=["age"]))


@pytest.mark.parametrize(
    ("task", "sign", "phrase"),
    [
        ("classification", 1, "the probability that label is relapse"),
        pytest.param("ordinal", 1, "the mean level of grade", marks=pytest.mark.slow),
        pytest.param("competing", -1, "subdistribution hazard ratio", marks=pytest.mark.slow),
        pytest.param("survival_groups", -1, "rise in survival beyond", marks=pytest.mark.slow),
    ],
)
def test_benefit_is_positive_where_outcome_rises_or_survival_lengthens(task, sign, phrase):
    views, samples = make_trial_tables(interaction=6)
    result = run_trial(make_trial_cohort(task, (views, samples)))
    assert get_verdicts(result)["benefit_varies"] == "yes"
    assert sign * get_benefit(result).corr(views["mutation"]["NPM1"]) > 0.7
    assert result.tables["treatment_effects"]["benefit"].iloc[1:].is_monotonic_increasing
    answers = " ".join(result.answers())
    assert phrase in answers
    assert "benefit" not in answers
    if task == "competing":
        assert (
            po.plot.treatment_curves(result, "highest third", ax=Figure().subplots()).get_ylabel()
            == "Cumulative incidence"
        )


@pytest.mark.slow
def test_benefit_ignores_held_out_samples_and_row_order():
    views, samples = make_trial_tables(120)
    samples["fold"] = np.arange(120) % 2
    changed = samples.sample(frac=1, random_state=0)
    is_held_out = changed["fold"] == 0
    changed.loc[is_held_out, ["number", "arm"]] = changed.loc[is_held_out, ["number", "arm"]].to_numpy()[::-1]
    changed["number"] = changed["number"].astype(float)
    first, second = (
        get_benefit(run_trial(make_trial_cohort(tables=(views, table), extra_columns=["fold"]), folds="fold"))
        for table in (samples, changed)
    )
    assert (first == second).tolist() == (samples["fold"] == 0).tolist()


@pytest.mark.slow
def test_study_adjusts_for_propensity_if_omics_predict_the_arm():
    tables = make_trial_tables(400, effect=0, interaction=0, confounding=1.5)
    assert tables[1].groupby("arm")["number"].mean().diff().abs().iloc[1] > 1.5
    result = run_trial(make_trial_cohort(tables=tables))
    assert get_verdicts(result) == {"average_effect": "not shown", "benefit_varies": "not shown"}
    assert abs(result.tables["treatment_effects"]["benefit"].iloc[0]) < 0.6
    assert [issue.details["subjects"] for issue in result.check.warnings] == [["the measurements"]]
    assert "Unmeasured causes" in " ".join(result.answers())
    views, samples = make_trial_tables(20, seed=1)
    prediction = po.predict(result.model, po.Cohort(views, samples[["age"]], covariates=["age"]))
    assert len(prediction.get_notes("benefit")) == 2


def test_check_rejects_arms_by_site_until_sites_are_groups():
    views, samples = make_trial_tables()
    samples["site"] = samples["arm"] + (np.arange(len(samples)) % 10).astype(str)
    with pytest.raises(InputError, match=r"hardly overlap: site.*group"):
        check_trial(make_trial_cohort(tables=(views, samples), extra_columns=["site"]))
    assert check_trial(make_trial_cohort(tables=(views, samples), extra_columns=["site"], group="site")).flags == []


@pytest.mark.parametrize(
    ("task", "roles", "settings", "message"),
    [
        ("regression", {"weights": "age", "covariates": []}, {}, "does not support .*weights"),
        ("survival", {"entry": "start"}, {}, "does not support .*entry"),
        ("regression", {"outcome": "grade"}, {}, "3 unordered classes"),
        ("regression", {}, {"interaction": "age"}, "interaction is with the arm"),
        ("regression", {"treatment": "rare"}, {}, "'yes' has 9 samples"),
        ("regression", {}, {"folds": "split"}, "0 samples to train on"),
    ],
)
def test_check_rejects_unsupported_trial(task, roles, settings, message):
    views, samples = make_trial_tables(60)
    samples = samples.assign(start=samples["time"] / 2, rare=["yes"] * 9 + ["no"] * 51, split=samples["arm"])
    extra_columns = sorted({"start", "rare", "split"} & {*map(str, roles.values()), *settings.values()})
    with pytest.raises(InputError, match=message):
        check_trial(make_trial_cohort(task, (views, samples), extra_columns=extra_columns, **roles), **settings)


@pytest.mark.slow
def test_find_markers_compares_with_named_control_arm(tmp_path):
    result = po.find_markers(make_trial_cohort(control_arm="drug"))
    row = result.tables["contrasts"].query("contrast.str.endswith('placebo vs drug')").iloc[0]
    assert row["feature"] == "NPM1"
    assert row["change_low"] < -6 < row["change_high"]
    assert result.answers()[0].startswith("Predictive markers")
    assert '<p class="verdict">Predictive markers' in result.save(tmp_path).read_text()


@pytest.mark.slow
def test_command_line_trial_repeats_from_its_study_file(tmp_path):
    views, samples = make_trial_tables(120)
    samples = samples.assign(arm=(samples["arm"] == "drug").astype(int))[["arm", "number"]]
    for name, table in (views | {"samples": samples}).items():
        table.to_csv(tmp_path / f"{name}.csv")
    options = [f"--view={name}={tmp_path / name}.csv" for name in views]
    options += [f"--samples={tmp_path / 'samples.csv'}", "--outcome=number", "--treatment=arm", "--models=linear"]
    options += ["--folds=2", "--repeats=2", "--protocol=holdout", "--no-markers", "--jobs=1"]
    assert "The effect of arm 1 against arm 0" in invoke_cli(["run", *options, f"--out={tmp_path / 'a'}"]).output
    assert invoke_cli(["run", str(tmp_path / "a" / "study.toml"), f"--out={tmp_path / 'b'}"]).exit_code == 0
    first, second = (po.read_findings(tmp_path / name) for name in "ab")
    assert first.predictions["benefit"].notna().all()
    assert_frame_equal(first.predictions, second.predictions)
