"""Metrics of binary probabilities against scikit-learn."""

import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from polyomic.stats.metrics.binary import BinaryPredictions
from tests.helpers.predictions import simulate_predictions


@pytest.fixture(scope="module")
def predictions():
    _, table = simulate_predictions("label", 500)
    return BinaryPredictions.from_labels(
        table["p_True"].round(2).clip(0.01, 0.99).to_numpy(), table["truth"].to_numpy()
    )


def test_average_precision_matches_sklearn_with_ties(predictions):
    expected = average_precision_score(predictions.case_weights, predictions.risk)

    assert predictions.compute_average_precision().value == pytest.approx(expected)


def test_calibration_slope_matches_sklearn(predictions):
    reference = LogisticRegression(alpha=0, tol=1e-9).fit(logit(predictions.risk)[:, None], predictions.case_weights)

    slope = predictions.fit_calibration_line()["calibration_slope"]
    assert slope.value == pytest.approx(reference.coef_.item(), rel=1e-3)
