"""Penalised regression against scikit-learn and scikit-survival."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sksurv.linear_model import CoxPHSurvivalAnalysis

from polyomic.stats.glm import fit_common_slope, fit_glm
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import make_small_cohort

PENALTY = 2.0


def fit_ten_features(cohort):
    """Return the design matrix, the task and the fitted coefficients."""
    X = np.nan_to_num(cohort.views["rna"].values[:, 20:30]).astype(float)
    task = make_task(cohort.y)
    return X, task, fit_glm(task, task.encode_target(cohort.y), np.ones(len(X), bool), X, np.full(10, PENALTY))


def test_fit_glm_matches_sklearn_for_classification():
    cohort = make_small_cohort(outcome="grade")
    X, _, coefficients = fit_ten_features(cohort)

    reference = LogisticRegression(alpha=PENALTY, fit_intercept=False, tol=1e-9).fit(X, cohort.y)
    assert_allclose(coefficients.T, reference.coef_, atol=1e-3)


def test_fit_glm_matches_sklearn_for_regression():
    cohort = make_small_cohort("regression")
    X, task, coefficients = fit_ten_features(cohort)

    reference = Ridge(PENALTY, fit_intercept=False).fit(X, task.encode_target(cohort.y)[:, 0])
    assert_allclose(coefficients[:, 0], reference.coef_, atol=1e-3)


@pytest.mark.parametrize("outcome", [{"outcome": "grade"}, {"task": "survival"}], ids=["classes", "survival"])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
def test_fit_glm_zeroes_gradient_of_wide_design_with_offset(outcome, convert):
    y = make_small_cohort(**outcome).y
    rng = np.random.default_rng(0)
    task = make_task(y)
    X = np.column_stack([np.ones(len(y)), rng.random((len(y), 90)) < 0.2])
    offset, weights = 3 * rng.normal(size=(len(y), task.n_outputs)), rng.integers(3, size=len(y))
    coefficients = fit_glm(task, task.encode_target(y), weights, convert(X), np.full(91, PENALTY), offset=offset)

    _, score_gradient = task.compute_loss_and_gradient(offset + X @ coefficients, task.encode_target(y), weights)
    assert_allclose(X.T @ score_gradient + PENALTY * coefficients, 0, atol=2e-3)


def test_fit_common_slope_matches_coefficient_of_appended_column():
    cohort = make_small_cohort("survival")
    X, task, coefficients = fit_ten_features(cohort)
    mask = np.ones(len(X), bool)

    slope = fit_common_slope(task, task.encode_target(cohort.y), mask, X[:, 1:], np.full(9, PENALTY), X[:, :1], PENALTY)
    assert slope == pytest.approx(coefficients[0, 0], abs=1e-4)


def test_fit_glm_and_survival_curves_match_sksurv():
    cohort = make_small_cohort("survival")
    X, task, coefficients = fit_ten_features(cohort)
    reference = CoxPHSurvivalAnalysis(alpha=PENALTY, ties="breslow").fit(X, cohort.y)
    assert_allclose(coefficients[:, 0], reference.coef_, atol=1e-3)

    scores = X @ coefficients
    link = task.fit_link(scores, task.encode_target(cohort.y))
    is_event_time = np.isin(reference.unique_times_, cohort.y["time"][cohort.y["event"]])
    expected = reference.predict_survival_function(X, return_array=True)[:, is_event_time]
    errors = np.abs(link.predict_survival(scores, reference.unique_times_[is_event_time]) - expected)
    # The link interpolates Breslow's step function linearly between 65 knots.
    assert errors.mean() < 0.005
    assert errors.max() < 0.06
