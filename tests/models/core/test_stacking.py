"""The weights of a stack."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.models.core.stacking import fit_stacking_weights
from polyomic.models.core.training_set import TrainingSet


def make_training_set(y):
    return TrainingSet(po.Cohort({"rna": pd.DataFrame({"gene": y})}, pd.DataFrame({"value": y}), outcome="value"))


def get_sorted_scores(data, scores):
    """Return `scores`, of shape (n_learners, n_samples), in the order of the samples of `data`."""
    return scores[:, data.cohort.sample_ids.astype(int), None]


def test_stacking_weights_approach_least_squares_for_strong_signal():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4, 2000))
    y = np.array([1, 0.5, 0, -0.3]) @ scores + 0.5 * rng.normal(size=2000)
    data = make_training_set(y)
    scores[2] = 0

    weights, _ = fit_stacking_weights(data, get_sorted_scores(data, scores))

    assert_allclose(weights / weights[0], [1, 0.5, 0, 0], atol=0.05)
    assert (weights > 0).all()


def test_stacking_weights_undo_scale_of_each_learner():
    rng = np.random.default_rng(0)
    y = rng.normal(size=100)
    data = make_training_set(y)
    scores = get_sorted_scores(data, 0.4 * y + rng.normal(size=(3, 100)))
    scale = np.array([0.01, 1, 3])

    weights, rescaled_weights = (fit_stacking_weights(data, x)[0] for x in (scores, scores * scale[:, None, None]))

    assert_allclose(rescaled_weights * scale, weights, atol=1e-3)


def test_cross_fitted_scores_of_noise_do_not_predict_outcome():
    rng = np.random.default_rng(0)
    data = make_training_set(rng.normal(size=100))

    correlations = [
        data.compute_validation_score(fit_stacking_weights(data, rng.normal(size=(20, 100, 1)))[1]) for _ in range(30)
    ]

    assert np.mean(correlations) < 0.03
