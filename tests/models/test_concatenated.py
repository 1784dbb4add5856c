"""The adapter for scikit-learn estimators."""

import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import LinearSVC

import polyomic as po
from tests.helpers.cohorts import compute_model_metrics, make_small_cohort


@pytest.mark.parametrize("estimator", [None, LinearSVC(), RandomForestRegressor(10)], ids=repr)
@pytest.mark.parametrize(("outcome", "min_auc"), [("label", 0.95), ("grade", 0.7)])
def test_concatenated_classifies_with_classifier_or_regressor(estimator, outcome, min_auc):
    model = po.Concatenated(estimator).fit(make_small_cohort(outcome=outcome))
    assert compute_model_metrics(model, make_small_cohort(outcome=outcome, seed=1))["auc"] > min_auc
