"""`TreeEnsembleNode` against scikit-learn, shap and XGBoost."""

import numpy as np
import pytest
import shap
import xgboost
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from polyomic.predictor.node import NodeOutput
from polyomic.predictor.nodes.linear import build_constant_node
from polyomic.predictor.nodes.trees import TreeEnsembleNode
from polyomic.selection.trees import build_forest_node, fit_bootstrap_trees

SOURCE = build_constant_node(np.zeros(5))


@pytest.fixture
def regression_data():
    """Training features, a response with two outputs, test features, and their attribution weights."""
    rng = np.random.default_rng(0)
    X_train = rng.normal(size=(150, 5)).astype(np.float32)
    X_test = rng.normal(size=(20, 5)).astype(np.float32)
    y = np.column_stack([X_train[:, 0] * X_train[:, 1], np.sin(X_train[:, 2])])
    return X_train, y, X_test, rng.normal(size=(20, 2))


def test_forest_node_matches_scikit_learn_and_shap(regression_data):
    X_train, y, X_test, direction = regression_data
    rng = np.random.default_rng(1)
    n_samples = len(X_train)
    random_state = np.random.RandomState(rng.integers(2**32))
    reference = DecisionTreeRegressor(max_features="sqrt", min_samples_leaf=3, random_state=random_state)
    predictions, shap_values = [], []
    for _ in range(3):
        reference.fit(X_train, y, np.bincount(rng.integers(n_samples, size=n_samples), minlength=n_samples))
        predictions.append(reference.predict(X_test))
        shap_values.append(shap.TreeExplainer(reference).shap_values(X_test))

    node = build_forest_node(SOURCE, fit_bootstrap_trees(X_train, y, 3, np.random.default_rng(1)))

    inputs = [NodeOutput(X_test, None)]
    assert_allclose(node.compute_output(inputs), np.mean(predictions, axis=0))
    expected = np.einsum("npk,nk->np", np.mean(shap_values, axis=0), direction)
    assert_allclose(node.compute_attributions(inputs, direction), expected, atol=1e-5)


def test_from_xgboost_matches_booster_predictions_and_contributions(regression_data):
    X_train, y, X_test, direction = regression_data
    booster = xgboost.train({"base_score": 0, "max_depth": 3}, xgboost.DMatrix(X_train, y), 10)
    X_test[:10] = X_train[:10]  # Training values lie exactly on the thresholds.

    node = TreeEnsembleNode.from_xgboost(SOURCE, booster, np.eye(2))

    inputs = [NodeOutput(X_test, None)]
    assert_allclose(node.compute_output(inputs), booster.inplace_predict(X_test), atol=1e-5)
    contributions = booster.predict(xgboost.DMatrix(X_test), pred_contribs=True)[..., :-1]
    expected = np.einsum("nkp,nk->np", contributions, direction)
    assert_allclose(node.compute_attributions(inputs, direction), expected, atol=1e-5)
