"""Classification metrics against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from polyomic.data.roles import Roles
from polyomic.stats.metrics import make_scorer
from polyomic.stats.tasks import make_task


def make_class_scorer(y, positive=None):
    return make_scorer(make_task(y, roles=Roles(positive=positive)).fit_null_link(y), y)


def make_prediction_table(y, probabilities):
    return pd.DataFrame(probabilities).add_prefix("p_").assign(truth=y, prediction=probabilities.argmax(axis=1))


@given(seed=st.integers(0, 2**32 - 1), n_classes=st.integers(2, 5))
def test_classification_metrics_match_sklearn(seed, n_classes):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(41) % n_classes)
    one_hot = np.eye(n_classes)[y]
    probabilities = softmax(rng.integers(3, size=(41, n_classes)) + one_hot, axis=1).round(12)
    y_pred = probabilities.argmax(axis=1)
    table = make_prediction_table(y, probabilities)
    expected = {
        "auc": metrics.roc_auc_score(one_hot, probabilities),
        "accuracy": metrics.accuracy_score(y, y_pred),
        # Two classes always have a positive one, which here is the rarer class 1.
        "f1": metrics.f1_score(y, y_pred, average="binary" if n_classes == 2 else "macro"),
        "mcc": metrics.matthews_corrcoef(y, y_pred),
        "brier": metrics.brier_score_loss(y, probabilities),
    }

    assert make_class_scorer(y).compute_metric_values(table) == pytest.approx(expected)
    f1_of_class_0 = make_class_scorer(y, positive="0").compute_metric_values(table)["f1"]
    assert f1_of_class_0 == pytest.approx(metrics.f1_score(y == 0, y_pred == 0))


def test_roc_curve_area_equals_auc():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    probabilities = softmax(np.eye(2)[y] + rng.normal(size=(300, 2)).round(), axis=1).round(9)
    curve = make_class_scorer(y).compute_curves(make_prediction_table(y, probabilities))

    expected = metrics.roc_auc_score(y, probabilities[:, 1])
    assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(expected, abs=0.005)
