"""Survival estimators under delayed entry and sampling weights, against frozen results of R's survival."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.stats.cox import CoxModel
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.survival import compute_survival_curve, count_concordant_pairs
from polyomic.stats.survival import FollowUp, RiskSets
from polyomic.stats.tasks import make_task
from tests.helpers.clinical_data import ORACLE_COHORT, ORACLE_COMPETING_RISKS, ORACLE_DIRECTORY

R_RESULTS = json.loads((ORACLE_DIRECTORY / "sampling.json").read_text())
WEIGHTS = np.array(R_RESULTS["sampling_weights"], dtype=float)
X = ORACLE_COHORT[["score", "age"]].to_numpy(float)


@pytest.fixture(params=["entry", "weights", "both"])
def design(request):
    """The outcome, the weights and R's results."""
    entry = None if request.param == "weights" else R_RESULTS["entry_times"]
    y = po.survival_outcome(ORACLE_COHORT["time"], ORACLE_COHORT["status"] == 1, entry=entry)
    return y, None if request.param == "entry" else WEIGHTS, R_RESULTS[request.param]


def test_cox_model_matches_r(design):
    y, weights, expected = design
    null_model = CoxModel.from_target(make_task(y).encode_target(y), X, weights)
    model = null_model.fit()

    assert_allclose(model.coefficients, expected["coefficients"], rtol=1e-3)
    assert_allclose(model.compute_standard_errors(np.arange(len(y))), expected["errors"], rtol=1e-3)
    assert null_model.compute_score_statistic(np.arange(len(y))) == pytest.approx(expected["score_test"], rel=1e-3)


def test_survival_curve_and_band_match_r(design):
    y, weights, expected = design

    curve = compute_survival_curve(FollowUp.from_outcome(y), weights)[1:]

    expected_curve = pd.DataFrame(expected["curve"]).astype(float).set_index("x").loc[curve["x"]]
    assert len(curve) > 20
    assert_allclose(curve[["y", "low", "high"]], expected_curve, atol=1e-4)


def test_concordance_and_baseline_match_r(design):
    y, weights, expected = design
    weights = np.ones(len(y)) if weights is None else weights
    task = make_task(y)

    link = task.fit_link(X @ np.array(expected["coefficients"])[:, None], task.encode_target(y), weights)
    pair_counts = count_concordant_pairs(FollowUp.from_outcome(y), X[:, 0], np.ones(len(y)), np.inf, weights)

    assert pair_counts[0].sum() / pair_counts[1].sum() == pytest.approx(expected["concordance"], abs=1e-7)
    # The link interpolates the baseline hazard between its knots.
    assert link.predict_survival(np.zeros((1, 1)), [12]).item() == pytest.approx(
        expected["baseline_survival"], abs=5e-3
    )


def test_harrell_c_of_late_entry_sample_is_that_of_population():
    rng = np.random.default_rng(0)
    risk = rng.standard_normal(8000)
    # The risk matters only for early events, which late entry hides.
    early_time = rng.exponential(8 * np.exp(-1.5 * risk))
    time = np.where(early_time < 1, early_time, 1 + rng.exponential(4, 8000))
    entry = rng.uniform(-1, 3, 8000).clip(0)
    population = po.survival_outcome(time.clip(max=6), time < 6)
    sample = po.survival_outcome(time.clip(max=6), time < 6, entry=entry)[entry < time]

    def compute_c(y, scores):
        scorer = make_scorer(make_task(y).fit_null_link(y), y)
        return scorer.compute_stratified_metric(y, scores[:, None], np.zeros(len(y), dtype=int)).value

    expected = compute_c(population, risk)
    unweighted = count_concordant_pairs(FollowUp.from_outcome(sample), risk[entry < time], np.ones(len(sample)), np.inf)
    assert compute_c(sample, risk[entry < time]) == pytest.approx(expected, abs=0.015)
    assert unweighted[0].sum() / unweighted[1].sum() < expected - 0.05


def test_aalen_johansen_incidence_and_robust_errors_match_r():
    follow_up = FollowUp.from_outcome(ORACLE_COMPETING_RISKS)

    expected = R_RESULTS["aalen_johansen"]
    assert_allclose(
        1 - follow_up.build_life_table(WEIGHTS).estimate_survival().values, expected["incidence"], atol=1e-7
    )
    assert_allclose(np.sqrt(follow_up.estimate_robust_survival_variance(WEIGHTS)), expected["error"], atol=1e-6)


def test_fine_gray_model_treats_integer_weights_as_copies():
    counts = (2 * WEIGHTS).astype(int)
    copies = ORACLE_COMPETING_RISKS.repeat(counts)
    task = make_task(copies)

    weighted = CoxModel.from_target(task.encode_target(ORACLE_COMPETING_RISKS), X, counts.astype(float)).fit()
    expected = CoxModel.from_target(task.encode_target(copies), X.repeat(counts, axis=0)).fit()

    assert_allclose(weighted.coefficients, expected.coefficients, rtol=1e-3)


def test_ipcw_weights_reproduce_kaplan_meier(design):
    y, weights, expected = design
    task = make_task(y, horizon=12)
    scorer = make_scorer(task.fit_null_link(y), y).reweight(y, weights)
    table = scorer.build_prediction_table(y, scorer.link, X[:, :1])

    predictions = scorer.to_binary_predictions(table if weights is None else table.assign(sampling_weight=weights))

    survival = dict(zip(expected["curve"]["x"], expected["curve"]["y"], strict=True))
    assert predictions.prevalence == pytest.approx(1 - survival[12], abs=1e-6)
    assert predictions.weights.sum() == pytest.approx(len(y) if weights is None else weights.sum())


def test_survival_curve_ignores_event_in_tiny_early_risk_set():
    entry = np.r_[0, np.full(20, 2.0)]
    y = po.survival_outcome(np.r_[1, np.arange(3, 23)], np.ones(21), entry=entry)

    assert FollowUp.from_outcome(y).life_table.estimate_survival().evaluate_at(12) == pytest.approx(0.5)


def test_grambsch_therneau_test_holds_level_with_weights():
    rng = np.random.default_rng(0)
    statistics = []
    for _ in range(200):
        x = rng.standard_normal(1500)
        time = rng.exponential(8 * np.exp(-0.5 * x))
        probabilities = np.where(time < 1, 1, 0.1)
        is_sampled = rng.random(1500) < probabilities
        target = np.column_stack([np.minimum(time, 1), time < 1])[is_sampled]
        model = CoxModel.from_target(target, x[is_sampled, None], 1 / probabilities[is_sampled]).fit()
        statistics.append(model.compute_grambsch_therneau_statistic(target[:, 0]))

    assert np.mean(statistics) == pytest.approx(1, abs=0.3)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)), min_size=1, max_size=12))
def test_risk_sets_match_definition_with_ties(intervals):
    entry, duration = np.array(intervals, dtype=float).T
    time = entry + duration
    values = np.arange(1.0, len(time) + 1)
    is_at_risk = (entry < time[:, None]) & (time[:, None] <= time)

    risk_sets = RiskSets(np.column_stack([time, np.ones(len(time)), entry]))

    assert_allclose(risk_sets.sum_over_risk_set(values), is_at_risk @ values)
    assert_allclose(risk_sets.sum_over_times_at_risk(values), values @ is_at_risk)
