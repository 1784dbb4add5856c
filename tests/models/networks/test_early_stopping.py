"""Training several grid points in one stack, with early stopping."""

from itertools import count

import pytest
from numpy.testing import assert_allclose

import polyomic as po
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort
from tests.helpers.networks import capture_untrained_network

NETWORK_CLASSES = [po.SDGCCA, po.AttentionMOI, po.MLP, po.MOANNA, po.MOGONET]


@pytest.mark.parametrize("model_class", NETWORK_CLASSES)
def test_stacked_grid_equals_best_grid_point_trained_alone(model_class):
    cohort = make_small_cohort(outcome="grade")
    grid = {"learning_rate": [1e-6, 3e-3], "weight_decay": [0.0, 1e-2]}
    if model_class is po.SDGCCA:
        grid["n_components"] = [1, 2, 4]
    stacked = make_fast_estimator(model_class, patience=3, **grid).fit(cohort)
    single = make_fast_estimator(model_class, patience=3, **stacked.best_params_).fit(cohort)
    assert stacked.best_params_["learning_rate"] == 3e-3
    assert stacked.n_epochs_ == single.n_epochs_
    assert_allclose(stacked.predict_proba(cohort), single.predict_proba(cohort), atol=2e-3)


@pytest.mark.parametrize("model_class", NETWORK_CLASSES)
def test_early_stopping_restores_best_epoch(model_class):
    cohort = make_small_cohort(effect=0.4)
    stopped = make_fast_estimator(model_class, max_epochs=200, patience=5).fit(cohort)
    assert 0 < stopped.n_epochs_ < 190
    truncated = make_fast_estimator(model_class, max_epochs=stopped.n_epochs_, patience=5).fit(cohort)
    assert_allclose(stopped.raw_scores(cohort), truncated.raw_scores(cohort), atol=1e-6)


def test_diverging_grid_point_does_not_affect_others():
    cohort = make_small_cohort()
    stacked = make_fast_estimator(po.MOANNA, learning_rate=[1e5, 0.05]).fit(cohort)
    assert stacked.best_params_["learning_rate"] == 0.05
    assert_allclose(
        stacked.predict_proba(cohort), make_fast_estimator(po.MOANNA).fit(cohort).predict_proba(cohort), atol=2e-3
    )


@pytest.mark.parametrize(("rise_per_epoch", "expected_epochs"), [(1e-4, 5), (1e-3, 30)])
def test_early_stopping_ignores_rise_below_minimum_improvement(rise_per_epoch, expected_epochs, monkeypatch):
    scores = count(0.5, rise_per_epoch)
    monkeypatch.setattr(po.MLP, "_compute_validation_score", lambda *arguments: next(scores))

    assert make_fast_estimator(po.MLP, max_epochs=30, patience=5).fit(make_small_cohort()).n_epochs_ == expected_epochs


@pytest.mark.parametrize("model_class", [po.AttentionMOI, po.MLP])
def test_held_out_scores_have_no_dropout(model_class):
    network, batch = capture_untrained_network(model_class)

    has_changed = next(network.run_epoch(batch)) != next(network.run_epoch(batch))

    assert (has_changed * batch.train_mask[:, None]).any()
    assert not (has_changed * (1 - batch.train_mask[:, None])).any()
