"""The boosted-tree and extra-tree solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor

from polyomic.models.solvers.boosting import fit_boosted_trees
from polyomic.models.solvers.extra_trees import fit_extra_trees
from polyomic.predictor.node import NodeOutput
from polyomic.predictor.nodes.linear import build_constant_node


def compute_interaction(features):
    return (features[:, 0] > 0) * (1 + 2 * (features[:, 1] > 0)) - 1.0


@pytest.mark.parametrize(
    ("fit_trees", "reference", "n_features", "tolerance"),
    [
        (
            fit_boosted_trees,
            GradientBoostingRegressor(n_estimators=60, max_depth=2, subsample=0.7, max_features=0.3, random_state=0),
            10,
            0.1,
        ),
        (
            fit_extra_trees,
            ExtraTreesRegressor(40, max_depth=5, max_features=4, min_samples_leaf=3, random_state=0),
            16,
            0.05,
        ),
    ],
    ids=["boosting", "extra trees"],
)
def test_trees_fit_interaction_as_well_as_sklearn(fit_trees, reference, n_features, tolerance):
    rng = np.random.default_rng(0)
    X_train, X_test = rng.normal(size=(2, 400, n_features)).astype(np.float32)
    y_train, y_test = compute_interaction(X_train), compute_interaction(X_test)
    trees = fit_trees(build_constant_node(np.zeros(n_features)), X_train, y_train[:, None], np.ones(400), rng)
    errors = trees.compute_output([NodeOutput(X_test, None)])[:, 0] - y_test
    reference_errors = reference.fit(X_train, y_train).predict(X_test) - y_test
    assert errors.var() < reference_errors.var() + tolerance * y_test.var()


@given(st.integers(0, 99), st.integers(3, 60), st.integers(1, 3))
def test_extra_tree_leaves_are_weighted_means_of_at_least_three_samples(seed, n_samples, n_outputs):
    rng = np.random.default_rng(seed)
    features = (rng.normal(size=(n_samples, 6)) * (rng.random((n_samples, 6)) < 0.6)).astype(np.float32)
    response = rng.normal(size=(n_samples, n_outputs))
    weights = rng.uniform(0.1, 2, n_samples)
    trees = fit_extra_trees(build_constant_node(np.zeros(6)), features, response, weights, rng)
    trees.validate_fields()
    node_indices = np.full(n_samples, trees.roots[-1])
    for _ in range(5):
        is_above = features[np.arange(n_samples), trees.feature[node_indices]] > trees.threshold[node_indices]
        node_indices = trees.children[node_indices, is_above.astype(int)]
    for leaf in set(node_indices):
        leaf_mask = node_indices == leaf
        assert leaf_mask.sum() >= 3
        expected = np.average(response[leaf_mask], axis=0, weights=weights[leaf_mask])
        assert_allclose(len(trees.roots) * trees.value[leaf], expected, atol=1e-9)
