"""Supervised weighting of a network's input features and views."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from polyomic.models import make_model
from polyomic.models.core.training_set import TrainingSet
from polyomic.models.networks.emphasis import TARGET_VARIANCE, FeatureWeights
from tests.helpers.cohorts import (
    compute_model_metrics,
    evaluate_node,
    make_small_cohort,
)


def make_train_test_cohorts(matrices, outcome, n_train):
    views = {name: pd.DataFrame(matrix) for name, matrix in matrices.items()}
    cohort = po.Cohort(views, pd.DataFrame({"y": outcome}), outcome="y")
    return cohort[:n_train], cohort[n_train:]


@pytest.fixture(scope="module")
def sparse_signal_cohorts():
    signal, noise = np.random.default_rng(0).standard_normal((2, 400, 1000))
    return make_train_test_cohorts({"signal": signal, "noise": noise}, signal[:, :2].sum(axis=1) > 0, n_train=100)


@pytest.mark.parametrize("name", ["sdgcca", "attention_moi"])
def test_emphasis_finds_sparse_signal_that_plain_variant_misses(name, sparse_signal_cohorts):
    train, test = sparse_signal_cohorts
    model = make_model(name).fit(train)
    plain_model = make_model(f"{name}_plain").set_params(max_epochs=10).fit(train)
    assert compute_model_metrics(model, test)["auc"] > 0.9
    assert compute_model_metrics(plain_model, test)["auc"] < 0.7
    assert max(model.emphasis_["signal"], key=model.emphasis_["signal"].get) == "r^6"
    assert sum(model.emphasis_["noise"].values()) < 0.25


@pytest.mark.parametrize("model_class", [po.SDGCCA, po.AttentionMOI, po.MLP])
def test_emphasis_keeps_wide_noise_view_from_dominating_narrow_view(model_class):
    rng = np.random.default_rng(0)
    outcome = rng.standard_normal(240)
    views = {"narrow": rng.standard_normal((240, 30)) + outcome[:, None], "wide": rng.standard_normal((240, 3000))}
    train, test = make_train_test_cohorts(views, outcome, n_train=40)
    assert model_class().fit(train).score(test) > 0.8


@pytest.mark.parametrize("view", ["rna", "cnv"], ids=["wide", "narrow"])
def test_build_input_preserves_inner_products_of_weighted_features(view):
    data = TrainingSet(make_small_cohort("regression"))
    test = make_small_cohort(seed=1)
    fold = data.folds[0]
    block = fold.blocks[view]
    network_input = FeatureWeights.from_power([view], 2).build_input(fold, view)
    input_values = network_input.values if network_input.scale is None else network_input.values * network_input.scale
    products = evaluate_node(network_input.node, test) @ input_values[block.train_mask].T

    X, y = block.values[block.train_mask].astype(float), data.y[block.train_mask]
    weights = ((y - y.mean()) @ X) ** 2
    weights *= TARGET_VARIANCE / (X**2 @ weights).mean()
    assert_allclose(products, (evaluate_node(block.node, test) * weights) @ X.T, atol=1e-3 * TARGET_VARIANCE)


def test_feature_scales_are_independent_of_held_out_outcomes():
    original, flipped = TrainingSet(make_small_cohort()), TrainingSet(make_small_cohort())
    held_out_mask = ~original.folds[0].train_mask
    flipped.target[held_out_mask] = flipped.target[held_out_mask, ::-1]
    feature_weights = FeatureWeights.from_power(["rna"], 2)

    def compute_scales(data, fold_index):
        return feature_weights.compute_feature_scales(data.folds[fold_index], "rna")

    assert_array_equal(compute_scales(original, 0), compute_scales(flipped, 0))
    # The next fold trains on the flipped outcomes.
    assert not np.allclose(compute_scales(original, 1), compute_scales(flipped, 1), rtol=0.1)


def test_saved_network_includes_feature_weights(tmp_path):
    data = TrainingSet(make_small_cohort())
    test = make_small_cohort(seed=1)
    result = po.SDGCCA(max_epochs=5).fit_calibrated(data)
    po.save(result.build_final_predictor(data), tmp_path / "model.polyomic")
    loaded = po.load(tmp_path / "model.polyomic")
    assert_allclose(loaded.raw_scores(test), result.predictor.raw_scores(test), atol=1e-4)
    assert loaded.emphasis_ == result.predictor.details["emphasis_"]
