"""The SVM on a precomputed kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from tests.helpers.cohorts import evaluate_node, make_small_cohort


@pytest.mark.parametrize(("kernel", "sklearn_kernel"), [("linear", "linear"), ("rbf", "rbf"), ("polynomial", "poly")])
def test_svm_matches_sklearn_on_features(kernel, sklearn_kernel):
    data = TrainingSet(make_small_cohort())
    train_mask = data.folds[0].train_mask
    first_member = po.SVM(kernel, C=2).fit_folds(data).score_node.sources[0]
    features = data.folds[0].concatenate_views().astype(float)
    features /= np.sqrt((features[train_mask] ** 2).sum(axis=1).mean())
    reference = SVC(kernel=sklearn_kernel, C=2, gamma=0.5 if sklearn_kernel == "poly" else 1, coef0=0.5)
    expected = reference.fit(features[train_mask], data.y[train_mask]).decision_function(features)
    assert_allclose(evaluate_node(first_member, data.cohort)[:, 1], expected - expected[train_mask].mean(), atol=5e-3)
