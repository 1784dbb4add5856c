"""The columns `weight` and `stratum` of a prediction table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyomic.stats.metrics.influence import average_over_samples
from polyomic.stats.metrics.intervals import ClusterVariance
from tests.helpers.predictions import OUTCOMES, simulate_predictions


def compute_statistics(scorer, table):
    statistics = scorer.compute_metrics(table)
    predictions = scorer.to_binary_predictions(table)
    if predictions is None:
        return statistics | scorer.compute_calibration_metrics(table)
    return statistics | predictions.compute_decision_metrics(0.1) | predictions.fit_calibration_line()


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_integer_weights_equal_repeated_rows(outcome):
    scorer, table = simulate_predictions(outcome, 150)
    counts = np.random.default_rng(0).integers(4, size=150)
    weighted = compute_statistics(scorer, table.assign(weight=counts))
    repeated_rows = np.repeat(np.arange(150), counts)

    for name, expected in compute_statistics(scorer, table.iloc[repeated_rows]).items():
        assert_allclose(weighted[name].value, expected.value, err_msg=name)
        summed_influence = np.bincount(repeated_rows, expected.influence, 150)
        assert_allclose(weighted[name].influence, summed_influence, atol=1e-9, err_msg=name)


def test_weighted_roc_curve_encloses_weighted_auc():
    scorer, table = simulate_predictions("label", 300)
    table["weight"] = np.where((table["p_True"] > 0.5) == table["truth"], 1, 4)
    curve = scorer.compute_curves(table)

    assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(scorer.compute_metric_values(table)["auc"], abs=0.01)


def test_r2_within_strata_ignores_their_shifts_but_not_common_bias():
    scorer, table = simulate_predictions("number", 200)
    table["stratum"] = np.arange(200) % 2
    shifted = table.assign(truth=table["truth"] + 3 * (table["stratum"] - 0.5))
    r2 = scorer.compute_metric_values(table)["r2"]

    assert scorer.compute_metric_values(shifted)["r2"] == pytest.approx(r2)
    assert scorer.compute_metric_values(table.assign(truth=table["truth"] + 3))["r2"] < 0


def test_survival_scores_within_strata_give_no_credit_for_stratum():
    scorer, table = simulate_predictions("survival", 1500, noise=0)
    is_high = table["risk"] > 0
    groups = np.random.default_rng(0).random(1500) < np.where(is_high, 0.85, 0.15)
    table = table.assign(
        risk=groups * 1.0,
        risk_group=np.where(groups, "high risk", "low risk"),
        decision=np.where(groups, "high risk", "low risk"),
    )

    def summarise_scores(table):
        metrics = scorer.to_binary_predictions(table).compute_decision_metrics(None)
        survival = scorer.compute_curves(table).query("x <= 1").groupby("curve")["y"].last()
        return [
            2 * scorer.compute_metric_values(table)["c_index"] - 1,
            metrics["sensitivity"].value + metrics["specificity"].value - 1,
            survival["low risk"] - survival["high risk"],
        ]

    assert min(summarise_scores(table)) > 0.2
    assert_allclose(summarise_scores(table.assign(stratum=is_high.astype(int))), 0, atol=0.08)


def test_effective_group_count_is_kishs_with_weights():
    weights = np.repeat([1.0, 0.01], [10, 90])

    assert ClusterVariance(np.arange(100), weights=weights).count_effective_groups(average_over_samples(weights)) == 12
