"""The unsupervised projections of GCCA and DGCCA."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import orth, svdvals
from sklearn.exceptions import NotFittedError

import polyomic as po
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort, make_small_tables


def test_gcca_equals_cca_for_two_views():
    tables, _ = make_small_tables()
    views = {"a": tables["rna"].loc[tables["cnv"].index].iloc[:, 20:26].fillna(0), "b": tables["cnv"].iloc[:, :5]}
    cohort = po.Cohort(views)
    projections = po.GCCA(3, ridge=1e-6).fit(cohort).project(cohort)
    basis_a, basis_b = (orth((view - view.mean()).to_numpy()) for view in views.values())
    canonical_correlations = svdvals(basis_a.T @ basis_b)
    assert_allclose(projections["a"].corrwith(projections["b"]), canonical_correlations[:3], atol=1e-4)


@pytest.mark.parametrize("model_class", [po.GCCA, po.DGCCA])
def test_projections_fitted_without_outcome_correlate_on_new_samples(model_class):
    views, _ = make_small_tables(150)
    model = make_fast_estimator(model_class).fit(po.Cohort(views))
    test = make_small_cohort(seed=1)
    projections = model.project(test)
    assert projections["rna"].corrwith(projections["cnv"]).max() > 0.5
    with pytest.raises(NotFittedError, match="outcome"):
        model.predict(test)


def test_gcca_projections_are_independent_of_outcome():
    first, second = (po.GCCA(3, ridge=1).fit_transform(make_small_cohort(outcome=name)) for name in ("label", "fold"))
    assert_array_equal(first, second)
