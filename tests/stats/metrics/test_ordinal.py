"""The ordinal scorer against sums over pairs, scikit-learn and R's survival::concordance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from polyomic.exceptions import InputError
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import ClusterVariance
from polyomic.stats.tasks.ordinal import OrdinalLink
from tests.helpers.ordinal import LEVELS, simulate_levels

LINK = OrdinalLink(LEVELS, np.array([-0.5, 0.3, 2]))


def score_levels():
    X, y, weights = simulate_levels()
    scorer = make_scorer(LINK, y)
    return scorer, scorer.build_prediction_table(y, LINK, X[:, :1]), weights


def encode(labels):
    return (np.asarray(labels)[:, None] == LEVELS).argmax(axis=1)


def test_concordance_and_its_variance_match_r():
    scorer, table, weights = score_levels()
    concordance = scorer.compute_metrics(table)["concordance"]

    # `survival::concordance(y ~ a)`, and the same with `weights = w`.
    assert concordance.value == pytest.approx(0.6910291, abs=1e-7)
    assert ClusterVariance(np.arange(300)).compute_standard_error(concordance) ** 2 == pytest.approx(5.512168e-4)
    assert scorer.compute_metric_values(table.assign(weight=weights))["concordance"] == pytest.approx(0.7226649)


def test_ordinal_metrics_match_definitions_under_weights():
    scorer, table, weights = score_levels()
    observed, predicted = encode(table["truth"]), encode(table["prediction"])
    cumulative_errors = table[LINK.probability_columns].to_numpy().cumsum(axis=1) - (observed[:, None] <= np.arange(4))

    values = scorer.compute_metric_values(table.assign(weight=weights))

    assert values["kappa"] == pytest.approx(
        cohen_kappa_score(observed, predicted, weights="quadratic", sample_weight=weights)
    )
    assert values["mae"] == pytest.approx(np.average(abs(observed - predicted), weights=weights))
    assert values["rps"] == pytest.approx(np.average((cumulative_errors**2).sum(axis=1) / 3, weights=weights))


def test_ordinal_scorer_rejects_unknown_level():
    with pytest.raises(InputError, match="lacks 'fatal'"):
        make_scorer(LINK, np.array(["mild", "fatal"]))


def test_kappa_influence_is_derivative_with_respect_to_weights():
    scorer, table, _ = score_levels()
    table = table.assign(stratum=np.arange(300) % 3)
    kappa = scorer.compute_metrics(table)["kappa"]

    for row in range(3):
        shifted = scorer.compute_metric_values(table.assign(weight=1 + 1e-6 * (table.index == row)))["kappa"]
        assert (shifted - kappa.value) / 1e-6 == pytest.approx(kappa.influence[row], abs=1e-6)


def test_ordinal_metrics_are_at_chance_for_scores_that_only_recognise_stratum():
    scorer, table, _ = score_levels()
    strata = (encode(table["truth"]) + np.arange(300) % 3 > 2).astype(int)
    table = scorer.build_prediction_table(table["truth"].to_numpy(), LINK, 3.0 * strata[:, None] - 1)

    pooled, stratified = map(scorer.compute_metric_values, (table, table.assign(stratum=strata)))

    assert min(pooled["concordance"] - 0.2, pooled["kappa"]) > 0.5
    assert [stratified["concordance"], stratified["kappa"]] == pytest.approx([0.5, 0])
    curve = scorer.compute_curves(table.assign(stratum=strata)).query("curve == '≥ moderate'")
    assert_allclose(curve["y"], curve["x"])


def test_ordinal_curves_are_those_of_each_split_in_order():
    scorer, table, _ = score_levels()
    curves = dict(list(scorer.compute_curves(table).groupby("curve", sort=False)))

    assert list(curves) == ["≥ mild", "≥ moderate", "≥ severe"]
    assert_allclose(
        [np.trapezoid(curve["y"], curve["x"]) for curve in curves.values()],
        [roc_auc_score(encode(table["truth"]) >= code, table["expected_level"]) for code in (1, 2, 3)],
        atol=0.01,
    )


def test_ordinal_calibration_slope_is_one_only_for_true_scores():
    X, y, _ = simulate_levels(5000)
    scorer = make_scorer(LINK, y)
    true_table, extreme_table = (
        scorer.build_prediction_table(y, LINK, X @ [[1], [-0.5], [0.8]] * scale) for scale in (1, 2)
    )
    curve = scorer.compute_calibration_curve(true_table)

    assert scorer.compute_calibration_metrics(true_table)["calibration_slope"].value == pytest.approx(1, abs=0.05)
    assert scorer.compute_calibration_metrics(extreme_table)["calibration_slope"].value < 0.8
    assert_allclose(curve["y"], curve["x"], atol=0.04)
