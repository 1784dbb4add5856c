import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale

import polyomic as po
from polyomic.selection.base import SelectionTarget
from polyomic.selection.classical import standardise_features
from polyomic.stats.tasks import make_task
from tests.selection.helpers import make_classification_data


def test_anova_keeps_highest_f_statistics():
    X, y = make_classification_data(n_classes=3)
    expected = np.sort(np.argsort(-f_classif(X, y)[0])[:30])

    assert_array_equal(po.ANOVA().fit(X, y).get_support(indices=True), expected)


def test_lasso_support_matches_scikit_learn(monkeypatch):
    X, y = make_classification_data()
    fold_ids = np.arange(len(y)) % 3
    monkeypatch.setattr(SelectionTarget, "assign_folds", lambda *_: fold_ids)
    reference = LassoCV(eps=0.05, alphas=15, cv=PredefinedSplit(fold_ids), tol=1e-8).fit(scale(X), y == y[0])
    magnitudes = np.abs(reference.coef_)

    support = po.Lasso().fit(X, y).get_support()

    assert magnitudes.any()
    assert support[magnitudes > 0.02 * magnitudes.max()].all()
    assert support[magnitudes == 0].sum() <= 1


def test_standardise_features_imputes_mean_and_zeroes_constant_columns():
    X, y = make_classification_data()
    X[::3, :4] = np.nan
    X[:, 1] = X[:, 1] * 0 + 0.1
    X[:, 2] = np.nan
    X[:, 3] += 1e6
    target = SelectionTarget(y, make_task(y), np.arange(len(y)), np.random.default_rng(0))
    variable = np.delete(X, [1, 2], axis=1)

    features = standardise_features(X, target)

    assert not features[:, 1:3].any()
    expected = scale(np.nan_to_num(variable - np.nanmean(variable, axis=0)))
    assert_allclose(np.delete(features, [1, 2], axis=1), expected, atol=1e-4)


def test_pca_matches_scikit_learn_up_to_signs_and_scale():
    X, y = make_classification_data(n_samples=40)
    expected = decomposition.PCA(5, svd_solver="full").fit_transform(X)

    assert_allclose(np.abs(po.PCA(5).fit_transform(X, y)), np.abs(expected) / expected.std(), atol=1e-8)
