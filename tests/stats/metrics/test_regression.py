"""Regression metrics against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from polyomic.stats.metrics.regression import RegressionScorer


def test_regression_metrics_match_sklearn():
    y, y_pred = np.random.default_rng(0).normal(size=(2, 30))
    expected = {
        "r2": metrics.r2_score(y, y_pred),
        "rmse": metrics.root_mean_squared_error(y, y_pred),
        "mae": metrics.mean_absolute_error(y, y_pred),
    }

    values = RegressionScorer().compute_metric_values(pd.DataFrame({"truth": y, "prediction": y_pred}))
    assert values == pytest.approx(expected, rel=1e-7)
