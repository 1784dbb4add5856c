"""Survival estimators and net benefit, against frozen results of R's survival and of dcurves, and simulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.stats.cox import CoxModel
from polyomic.stats.horizon import choose_default_horizon
from polyomic.stats.metrics.binary import BinaryPredictions
from polyomic.stats.metrics.survival import compute_survival_curve
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks import make_task
from tests.helpers.clinical_data import (
    ORACLE_COHORT,
    ORACLE_COMPETING_RISKS,
    ORACLE_DIRECTORY,
    ORACLE_SURVIVAL,
    R_RESULTS,
    score_survival_predictions,
)
from tests.helpers.cohorts import make_small_cohort


def test_cox_score_statistic_matches_r():
    target = make_task(ORACLE_SURVIVAL).encode_target(ORACLE_SURVIVAL)
    model = CoxModel.from_target(target, pd.get_dummies(ORACLE_COHORT["stage"]).to_numpy(float)[:, 1:])

    assert model.compute_score_statistic(np.arange(150)) == pytest.approx(R_RESULTS["score_test"], rel=1e-4)


def test_kaplan_meier_curve_and_bands_match_r():
    curve = compute_survival_curve(FollowUp.from_outcome(ORACLE_SURVIVAL))[1:]

    expected = pd.DataFrame(R_RESULTS["kaplan_meier"])[: len(curve)].astype(float)
    assert_allclose(curve[expected.columns], expected, atol=1e-4)


def test_aalen_johansen_incidence_and_errors_match_r():
    life_table = FollowUp.from_outcome(ORACLE_COMPETING_RISKS).life_table

    expected = R_RESULTS["aalen_johansen"]
    assert_allclose(1 - life_table.estimate_survival().values, expected["incidence"], atol=1e-7)
    assert_allclose(np.sqrt(life_table.estimate_survival_variance()), expected["error"], atol=1e-6)


@pytest.mark.parametrize("outcome", ["class", "survival"])
def test_net_benefit_matches_dcurves(outcome):
    risk = ORACLE_COHORT["risk"].to_numpy()
    if outcome == "survival":
        scored = score_survival_predictions(ORACLE_SURVIVAL, risk, horizon=12)
        predictions = scored.scorer.to_binary_predictions(scored.table.assign(p_event=risk))
    else:
        predictions = BinaryPredictions.from_labels(risk, ORACLE_SURVIVAL["event"])
    curves = {"risk": predictions.compute_net_benefit(), "all": predictions.compute_net_benefit(treat_all=True)}

    expected = pd.read_csv(ORACLE_DIRECTORY / "net_benefit.csv").query("outcome == @outcome")
    for model, curve in curves.items():
        merged = curve.merge(expected[expected["model"] == model], on="threshold", suffixes=("", "_expected"))
        assert len(merged) == 5
        assert_allclose(merged["net_benefit"], merged["net_benefit_expected"], atol=1e-9)


@pytest.mark.parametrize("has_competing_events", [False, True])
def test_censoring_weights_are_unbiased_for_tied_times(has_competing_events):
    mean_times = [[3], [5 if has_competing_events else 1e9], [4]]
    event_time, competing_time, censoring_time = np.ceil(np.random.default_rng(0).exponential(mean_times, (3, 20_000)))
    time = np.minimum.reduce([event_time, competing_time, censoring_time])
    y = po.survival_outcome(time, event_time == time, (competing_time == time) & (event_time > time))

    scored = score_survival_predictions(y, np.zeros(len(y)), horizon=3)
    predictions = scored.scorer.to_binary_predictions(scored.table)

    true_incidence = np.mean((event_time <= 3) & (event_time <= competing_time))
    assert predictions.weights.mean() == pytest.approx(1)
    assert predictions.prevalence == pytest.approx(true_incidence, abs=0.01)
    assert predictions.prevalence == pytest.approx(predictions.compute_incidence(np.ones(len(y), bool)))


def test_event_probability_is_cumulative_incidence_with_competing_events():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3000, 3))
    event_time = rng.exponential(np.exp(-values[:, 0]))
    competing_time = rng.exponential(0.7, 3000)
    time = np.minimum.reduce([event_time, competing_time, rng.uniform(0, 3, 3000)])
    cause = np.select([time == event_time, time == competing_time], ["tumour", "Other"], "alive")
    samples = pd.DataFrame({"time": time, "cause": cause})

    def fit_and_validate(**roles):
        cohort = po.Cohort({"v": pd.DataFrame(values)}, samples, time="time", event="cause", **roles)
        return po.predict(po.Panel(2, horizon=1.0).fit(cohort[:1500]), cohort[1500:])

    with_competing = fit_and_validate(competing="other")
    with_censoring = fit_and_validate(event_value="tumour")

    true_incidence = np.mean((event_time < 1) & (event_time < competing_time))
    assert with_competing.predictions["p_event"].mean() == pytest.approx(true_incidence, abs=0.03)
    assert_allclose(with_competing.calibration["x"], with_competing.calibration["y"], atol=0.07)
    assert with_censoring.predictions["p_event"].mean() > true_incidence + 0.15


@pytest.mark.parametrize(("mean_time", "unit", "expected"), [(24, "months", 24), (200, "months", 60), (24, None, 17)])
def test_default_horizon_is_round_and_preceded_by_events(mean_time, unit, expected):
    time = -mean_time * np.log(np.linspace(0.005, 0.995, 100))

    assert choose_default_horizon(po.survival_outcome(time, np.ones(100)), unit) == expected


def test_study_rejects_horizon_beyond_follow_up():
    with pytest.raises(po.InputError, match="follow-up ends at"):
        po.run(make_small_cohort("survival"), horizon=1e5)
