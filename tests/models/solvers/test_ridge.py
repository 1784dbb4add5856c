"""The primal and dual ridge solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from polyomic.models.core.screening import centre_response
from polyomic.models.core.training_set import TrainingSet
from polyomic.models.solvers import ridge
from polyomic.predictor.nodes.linear import SelectNode
from tests.helpers.cohorts import evaluate_node, make_small_cohort


@pytest.mark.parametrize("n_rna_features", [10, 100], ids=["primal", "dual"])
def test_fit_ridge_candidates_matches_sklearn(n_rna_features):
    data = TrainingSet(make_small_cohort("survival", covariates=["age"]))
    fold = data.folds[0]
    # Fitting a superset first makes the primal solver take its moments from the cache.
    ridge.fit_ridge_candidates(fold, SelectNode(fold.nodes, (np.arange(5), np.arange(n_rna_features + 2))))
    scale = np.linspace(0.2, 1, n_rna_features + 3, dtype=np.float32)
    features = SelectNode(fold.nodes, (np.arange(2, 5), np.arange(1, n_rna_features + 1)), scale)
    values = fold.evaluate_node(features).values
    response, weights = centre_response(fold, fold.train_mask)
    mean_squared_norm = (values[fold.train_mask] ** 2).sum(axis=1).mean()
    for penalty, candidate in zip(ridge.RIDGE_PENALTIES, ridge.fit_ridge_candidates(fold, features), strict=True):
        reference = Ridge(penalty * mean_squared_norm, fit_intercept=False)
        reference.fit(values[fold.train_mask], response, sample_weight=weights)
        expected = reference.predict(values).reshape(-1, 1)
        assert_allclose(candidate.held_out_scores, expected[~fold.train_mask], atol=5e-3)
        assert_allclose(evaluate_node(candidate.build_member(), data.cohort), expected, atol=5e-3)


def test_solve_penalty_path_handles_collinear_features_with_rounding_error():
    rng = np.random.default_rng(0)
    feature = rng.standard_normal(200_000).astype(np.float32)
    sum_of_squares = feature @ feature
    system = np.full((20, 20), sum_of_squares) + rng.choice([-0.02, 0.02], (20, 20))
    system = ((system + system.T) / 2).astype(np.float32)
    path = ridge._solve_penalty_path(system, np.full((20, 1), sum_of_squares), 20 * ridge.RIDGE_PENALTIES)
    assert_allclose(path.sum(axis=1), 1, atol=0.01)
