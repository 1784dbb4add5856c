"""The conversion of scores to predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from polyomic.data.outcome import survival_outcome
from polyomic.stats.tasks.links import ClassificationLink, RegressionLink, SurvivalLink


@given(seed=st.integers(0, 999), n_classes=st.integers(2, 5), cutoff=st.floats(0.01, 0.99))
def test_classification_link_predictions_agree_with_cutoff(seed, n_classes, cutoff):
    link = ClassificationLink(np.array(list("abcde")[:n_classes]), "b", cutoff)
    table = pd.DataFrame(link.build_prediction_columns(np.random.default_rng(seed).normal(0, 2, (30, n_classes))))

    is_positive = table["p_b"] >= cutoff
    best_other_class = table[link.probability_columns].drop(columns="p_b").idxmax(axis=1).str.removeprefix("p_")
    assert table["prediction"].tolist() == best_other_class.mask(is_positive, "b").tolist()
    assert ((table["decision"] == "b") == is_positive).all()


def make_survival_link():
    return SurvivalLink(np.array([0.0, 10.0]), np.array([0.0, 1.0]), np.array([5.0]), 5.0, "years", cutoff=0.2)


@pytest.mark.parametrize(
    ("link", "supports_cutoff", "cutoff", "horizon"),
    [
        (ClassificationLink(np.array(["a", "b"]), "b", 0.3), True, 0.3, None),
        (ClassificationLink(np.array(["a", "b", "c"]), None), False, None, None),
        (RegressionLink(0.0, 1.0), False, None, None),
        (make_survival_link(), True, 0.2, 5.0),
    ],
)
def test_link_reports_cutoff_and_horizon(link, supports_cutoff, cutoff, horizon):
    assert (link.supports_cutoff, link.get_cutoff(), link.get_horizon()) == (supports_cutoff, cutoff, horizon)


def test_match_labels_converts_known_labels_and_flags_others():
    labels, is_unknown = ClassificationLink(np.array([0, 1]), 1).match_labels(np.array(["1", "2", "0"]))

    assert is_unknown.tolist() == [False, True, False]
    assert labels[~is_unknown].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("positive", "expected"), [("b", (1, "probability of b", "b")), (None, (2, "probability of c", "c"))]
)
def test_select_reported_response_prefers_positive_class(positive, expected):
    link = ClassificationLink(np.array(["a", "b", "c"]), positive)

    assert link.select_reported_response(pd.Series({"prediction": "c"}), "label") == expected


def test_regression_formula_output_equals_prediction():
    link = RegressionLink(3.0, 2.0)
    scores = np.array([[-1.0], [0.5]])
    (output,) = link.list_formula_outputs()

    assert_allclose(scores @ output.score_weights + output.shift, link.predict(scores))


def test_survival_formula_constants_reproduce_event_probability():
    link = make_survival_link()
    scores = np.array([[-1.0], [0.5]])
    baseline_survival = link.compute_formula_constants()["baseline_survival"]

    assert_allclose(1 - baseline_survival ** np.exp(scores), link.predict_response(scores))


@pytest.mark.parametrize(("max_time", "n_messages"), [(4, 1), (5, 0)])
def test_describe_validation_limits_requires_follow_up_to_horizon(max_time, n_messages):
    y = survival_outcome([1, max_time], [True, False])

    assert len(list(make_survival_link().describe_validation_limits(y))) == n_messages
