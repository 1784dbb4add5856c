"""The scores and verdicts of an external validation."""

import re

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.analysis.external.builders import (
    COVARIATES,
    EVENT_ROLES,
    fit_survival_model,
    make_survival_tables,
    make_tables,
)
from tests.helpers.cohorts import ROLES, make_small_cohort, make_small_tables

pytestmark = pytest.mark.usefixtures("stub_svg_rendering")


@pytest.mark.slow
def test_validation_compares_with_development_and_covariates():
    training_cohort = po.Cohort(*make_tables(), outcome="label", covariates=COVARIATES)
    model = po.run(training_cohort, models="linear", folds=3, markers=False).model

    def validate_model(effect, **columns):
        views, samples = make_tables(200, 1, effect)
        return po.predict(model, po.Cohort(views, samples.assign(**columns), covariates=COVARIATES), subgroups=["sex"])

    replicated = validate_model(effect=0.5)
    auc = replicated.scores.iloc[0]
    assert (auc["beats_chance"], auc["beats_covariates"]) == ("yes", "yes")
    assert auc["value"] - auc["covariates"] == pytest.approx(auc["difference"])
    assert "was not shown to differ from its" in replicated.answers()[1]
    assert replicated.tables["subgroups"]["level"].unique().tolist() == ["female", "male"]

    without_signal = validate_model(effect=0)
    assert "is lower than its" in without_signal.answers()[1]
    assert without_signal.scores.at[0, "beats_covariates"] == "not shown"

    confounded = validate_model(effect=0.5, site=lambda samples: samples["label"])
    assert "cannot be told from the column site" in confounded.answers()[0]


@pytest.mark.parametrize("model_class", [po.Linear, po.Panel])
def test_validation_excludes_training_samples_under_other_ids(model_class):
    views, samples = make_small_tables(160)
    model = model_class().fit(po.Cohort(views, samples[:100], outcome="label"))
    renamed = po.Cohort({"rna": views["rna"].add_prefix("x", axis=0)}, samples.add_prefix("x", axis=0))
    validation = po.predict(model, renamed)

    assert validation.predictions["in_training"].tolist() == [True] * 100 + [False] * 60
    assert validation.scores.at[0, "value"] == po.predict(model, renamed[100:]).scores.at[0, "value"]
    assert "leave out the 100 samples" in " ".join(validation.answers())
    assert po.predict(model, renamed[:100]).answers()[0].startswith("This is no validation")


def test_validation_reports_unknown_class_and_new_batch_without_failing(tmp_path):
    model = po.Linear().fit(make_small_cohort(batch="fold"))
    views, samples = make_small_tables(seed=1)
    samples.loc[samples.index[:6], ["label", "fold"]] = "unclear", 9
    validation = po.predict(model, po.Cohort(views, samples.replace("case", "Case"), outcome="label", batch="fold"))

    assert validation.predictions[["p_case", "truth"]].count().tolist() == [80, 74]
    assert validation.scores.set_index("metric").at["accuracy", "value"] > 0.85
    report = validation.save(tmp_path).read_text()
    assert "rna: 6 samples left uncorrected" in report
    assert "leave out 6 samples" in report
    assert "s000" not in report


def test_validation_scores_any_subset_of_classes(tmp_path, subtests):
    model = po.Panel(10).fit(make_small_cohort(outcome="grade", covariates=["age"]))
    for classes in (["low", "mid", "high"], ["low", "high"], ["mid"]):
        with subtests.test(classes=classes):
            validation = po.predict(
                model, make_small_cohort(seed=1, outcome="grade", classes=classes, covariates=["age"])
            )

            assert validation.scores.at[0, "beats_chance"] == ("yes" if len(classes) > 1 else "not shown")
            assert validation.scores.set_index("metric").at["accuracy", "value"] > 0.6
            assert "Each class against the rest" in validation.save(tmp_path / str(len(classes))).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_validation_makes_no_claim_from_few_samples(task, tmp_path):
    model = po.Panel(5).fit(make_small_cohort(task, covariates=COVARIATES))
    cohort = make_small_cohort(task, seed=1, covariates=COVARIATES)
    is_censored_control = cohort.samples.eval("event == 0 and label == 'control'").to_numpy()
    for index, subset in enumerate([cohort[:1], cohort[:3], cohort[is_censored_control][:3]]):
        validation = po.predict(model, subset, subgroups=["sex"], prevalence=0.1)

        assert len(validation.predictions) == len(subset)
        assert validation.scores.at[0, "beats_chance"] == "not shown"
        assert not re.search(r"\bnan\b", " ".join(validation.answers()))
        validation.save(tmp_path / str(index))


def test_validation_makes_no_added_value_claim_for_empty_covariate():
    model = po.Linear().fit(po.Cohort(*make_small_tables(), outcome="label", covariates=["age"]))
    views, samples = make_small_tables(seed=1)
    validation = po.predict(model, po.Cohort(views, samples.assign(age=np.nan), covariates=["age"]))

    assert validation.scores["beats_chance"].iloc[0] == "yes"
    assert "information to age" not in " ".join(validation.answers())


@pytest.mark.parametrize("roles_name", EVENT_ROLES)
def test_validation_gives_no_observed_risk_beyond_follow_up(roles_name, tmp_path):
    model = fit_survival_model(roles_name)
    views, samples = make_survival_tables(1)
    max_time = model.predictor_.link.horizon / 2
    truncated = samples.assign(
        status=samples["status"].where(samples["time"] < max_time, "alive"), time=samples["time"].clip(upper=max_time)
    )
    validation = po.predict(model, po.Cohort(views, truncated))

    assert validation.tables["risk_groups"]["observed"].isna().all()
    assert validation.calibration["y"].isna().all()
    assert "before the model's horizon" in validation.save(tmp_path / "out").read_text().replace("&#39;", "'")


@pytest.mark.slow
def test_validation_credits_covariate_interaction_to_covariates():
    def make_cohort(n_samples, seed):
        rng = np.random.default_rng(seed)
        samples = pd.DataFrame(rng.normal(size=(n_samples, 2)), columns=["a", "b"]).add_prefix(f"s{seed}_", axis=0)
        is_case = rng.logistic(size=n_samples) < 2.5 * samples["a"] * samples["b"]
        noise = pd.DataFrame(rng.normal(size=(n_samples, 5)), samples.index).add_prefix("f")
        samples["label"] = np.where(is_case, "case", "control")
        return po.Cohort({"noise": noise}, samples, outcome="label", covariates=["a", "b"])

    auc = po.predict(po.Fusion().fit(make_cohort(700, 0)), make_cohort(500, 1)).scores.iloc[0]

    assert auc["covariates"] > 0.7
    assert auc["difference_low"] < 0
