"""The `Factors` transformer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import polyomic as po
from tests.helpers.cohorts import make_factor_views, make_small_cohort, make_small_tables, shuffle_tables


def make_factor_view(rng, n_samples, n_factors, n_features):
    true_factors = rng.standard_normal((n_samples, n_factors))
    return make_factor_views(true_factors, np.ones((n_factors, 1)), widths=[n_features])["v0"]


@pytest.fixture(scope="module")
def fitted_model():
    return po.Factors(2).fit(make_small_cohort())


@pytest.fixture(scope="module")
def new_cohort():
    return make_small_cohort(seed=1)


def test_fit_recovers_shared_and_view_specific_factors_with_absent_views():
    is_active = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]], dtype=bool)
    true_factors = np.random.default_rng(0).standard_normal((400, 6))
    cohort = po.Cohort(make_factor_views(true_factors, is_active, widths=(600, 150, 40), absent=0.3))
    has_view = np.array([view.present_mask for view in cohort.views.values()])

    model = po.Factors().fit(cohort)
    factors, certainty = model.posterior(cohort)

    assert factors.shape[1] == 6
    for true_factor, active_views in zip(true_factors.T, is_active, strict=True):
        is_observed = has_view[active_views].any(axis=0)
        correlations = factors[is_observed].corrwith(pd.Series(true_factor).rename("s{:04d}".format)).abs()
        best_match = correlations.idxmax()
        assert correlations[best_match] > 0.9
        assert (model.variance_[best_match] > 0.02).tolist() == active_views.tolist()
        assert certainty[best_match][is_observed].mean() > 0.8
        assert (certainty[best_match][~is_observed] < 0.5).all()


def test_fit_matches_pca_for_one_view():
    cohort = po.Cohort({"v": make_factor_view(np.random.default_rng(0), 200, 3, 300)})
    prepared = po.Preprocessor().fit_transform(cohort).frame("v")
    pca = PCA(3).fit(prepared)

    model = po.Factors().fit(cohort)

    pca_variance_ratio = pca.explained_variance_ratio_.sum()
    overfitting_bias = 3 * (1 - pca_variance_ratio) * (1 / 200 + 1 / 300)
    assert_allclose(model.variance_.sum(axis=1), pca_variance_ratio - overfitting_bias, atol=0.005)
    reconstruction = model.inverse_transform(model.transform(cohort))["v"]
    # A posterior mean lies a few per cent nearer to 0 than a projection.
    assert_allclose(reconstruction, pca.inverse_transform(pca.transform(prepared)), rtol=0.06, atol=0.06)


def test_missing_values_do_not_shrink_variance_or_scores():
    rng = np.random.default_rng(0)
    complete = make_factor_view(rng, 200, 2, 400)
    incomplete = complete.mask(rng.random(complete.shape) < np.linspace(0, 0.7, 200)[:, None])

    complete_model = po.Factors(2).fit(po.Cohort({"v": complete}))
    incomplete_model = po.Factors(2).fit(po.Cohort({"v": incomplete}))

    assert_allclose(incomplete_model.variance_.sum(axis=1), complete_model.variance_.sum(axis=1), atol=0.02)
    complete_scores = complete_model.transform(po.Cohort({"v": complete[150:]})).to_numpy().ravel()
    incomplete_scores = complete_model.transform(po.Cohort({"v": incomplete[150:]})).to_numpy().ravel()
    assert np.polyfit(complete_scores, incomplete_scores, 1)[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("shape", [(30, 500), (300, 12), (100, 100)])
def test_fit_keeps_no_factor_for_noise(shape):
    for seed in range(5):
        noise = pd.DataFrame(np.random.default_rng(seed).standard_normal(shape)).rename("s{}".format)
        assert po.Factors().fit_transform(po.Cohort({"v": noise})).shape == (shape[0], 0)


def test_loadings_do_not_disclose_outlying_sample():
    rng = np.random.default_rng(0)
    view = make_factor_view(rng, 50, 1, 500)
    outlier_values = 4 * rng.standard_normal(500)
    view.iloc[0] = outlier_values
    mutation_rates = 0.005 + 0.5 * np.eye(50, 1)
    mutations = pd.DataFrame(rng.random((50, 900)) < mutation_rates, view.index)

    model = po.Factors().fit(po.Cohort({"v0": view, "mutation": mutations}))

    assert model.variance_.shape[1] == 1
    loadings = model.loadings_.loc["v0"].rename(int).sort_index()["factor_1"]
    assert abs(np.corrcoef(loadings, outlier_values)[0, 1]) < 0.2


def test_fit_keeps_separate_factors_for_views_without_common_samples():
    view = make_factor_view(np.random.default_rng(0), 80, 1, 200)

    variance = po.Factors().fit(po.Cohort({"a": view[:40], "b": view[40:]})).variance_

    assert (variance > 0.1).sum().tolist() == [1, 1]


def test_fit_is_independent_of_input_order(fitted_model, new_cohort):
    model = clone(fitted_model).fit(po.Cohort(*shuffle_tables(*make_small_tables())))

    assert model.transform(new_cohort).equals(fitted_model.transform(new_cohort))


def test_fit_rejects_too_many_factors():
    with pytest.raises(po.InputError, match="allows 40 factors, not 41") as error_info:
        po.Factors(41).fit(make_small_cohort())

    assert (error_info.value.code, error_info.value.setting) == ("limit_exceeded", "factors")


def test_fit_rejects_too_few_samples():
    with pytest.raises(po.InputError, match="at least 10 samples"):
        po.Factors().fit(make_small_cohort()[:9])


def test_transform_raises_before_fit(new_cohort):
    with pytest.raises(NotFittedError):
        po.Factors(2).transform(new_cohort)


def test_transform_names_factors(fitted_model, new_cohort):
    names = fitted_model.transform(new_cohort).columns.tolist()

    assert names == fitted_model.get_feature_names_out().tolist() == ["factor_1", "factor_2"]


def test_transform_is_independent_of_other_samples_with_absent_view(fitted_model, new_cohort):
    index = int(np.flatnonzero(~new_cohort.views["cnv"].present_mask)[0])

    expected = fitted_model.transform(new_cohort).iloc[[index]]
    assert_allclose(fitted_model.transform(new_cohort[[index]]), expected, atol=1e-5)


def test_saved_model_has_same_scores_and_loadings(fitted_model, new_cohort, tmp_path):
    po.save(fitted_model, tmp_path / "factors.polyomic")

    loaded = po.load(tmp_path / "factors.polyomic")

    assert_allclose(loaded.transform(new_cohort), fitted_model.transform(new_cohort), atol=1e-6)
    assert loaded.loadings_.equals(fitted_model.loadings_)


def test_factors_work_in_scikit_learn_pipeline():
    cohort = make_small_cohort()
    pipeline = make_pipeline(po.Factors(2), LogisticRegression())

    assert cross_val_score(pipeline, cohort, cohort.y, cv=2).mean() > 0.8
