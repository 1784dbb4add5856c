"""The working-set lasso solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from polyomic.stats.lasso import LassoSolver
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import ROLES, make_small_cohort


def test_lasso_solver_matches_sklearn_with_sample_weights():
    cohort = make_small_cohort(effect=0.4)
    sample_weights = np.random.default_rng(0).random(80)
    features = np.nan_to_num(cohort.views["rna"].values)
    task = make_task(cohort.y)
    solver = LassoSolver(task, task.encode_target(cohort.y), features)
    solver.solve(sample_weights, 0.05)
    coefficients = np.vstack([solver.coefficients, solver.intercept])
    reference = LogisticRegression(
        alpha=0.05 * sample_weights.sum(), l1_ratio=1, solver="saga", tol=1e-8, max_iter=10**5
    )
    reference.fit(features.astype(float), cohort.y, sample_weights)
    assert_allclose(coefficients[:, 1] - coefficients[:, 0], [*reference.coef_[0], *reference.intercept_], atol=0.02)


@pytest.mark.parametrize("task_name", ROLES)
def test_lasso_solver_meets_kkt_conditions_as_weights_and_penalty_change(task_name):
    cohort = make_small_cohort(task_name)
    rng = np.random.default_rng(0)
    features = np.nan_to_num(cohort.views["rna"].values)
    task = make_task(cohort.y, cohort.task, cohort.roles)
    target = task.encode_target(cohort.y)
    offset = rng.normal(0, 0.3, (len(features), task.n_outputs))
    solver = LassoSolver(task, target, features, offset)
    for penalty in (100, 0.1, 0.02, 0.08):
        weights = rng.random(len(features)) * (rng.random(len(features)) < 0.7)
        solver.solve(weights, penalty)
        assert_allclose(solver.scores, features @ solver.coefficients + solver.intercept, atol=1e-4)
        _, score_gradient = task.compute_loss_and_gradient(offset + solver.scores, target, weights / weights.sum())
        relative_gradient = features.T @ score_gradient / penalty
        is_active = solver.coefficients != 0
        assert is_active.any() == (penalty < 1)
        assert np.abs(relative_gradient).max() < 1.021
        assert_allclose(relative_gradient[is_active], -np.sign(solver.coefficients[is_active]), atol=0.011)
