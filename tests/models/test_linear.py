"""The choice between ridge and lasso regression."""

import pytest

import polyomic as po
from tests.helpers.cohorts import ROLES, make_small_cohort


@pytest.mark.parametrize("task", ROLES)
def test_linear_selects_lasso_for_sparse_signal(task):
    cohort = make_small_cohort(task, n=150)
    views = {"v": cohort.frame("rna").iloc[:, 23:]}  # Only the first of these features has a signal.
    assert po.Linear(["l2", "l1"]).fit(po.Cohort(views), cohort.y).best_params_["norm"] == "l1"
