"""SMSPL's self-paced sample weights."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import polyomic as po
from polyomic.models import smspl
from polyomic.stats.lasso import LassoSolver
from tests.helpers.cohorts import make_small_tables


def test_update_self_paced_weights_minimises_objective():
    age, coupling = 0.5, 0.66
    weights, losses = np.random.default_rng(0).random((2, 3, 12))
    updated = smspl.update_self_paced_weights(weights, losses, np.ones((3, 12), bool), age, coupling)

    def compute_objective(weight, loss, other_weights):
        return weight * (loss - age) + coupling / 4 * ((weight - other_weights) ** 2).sum()

    for view, sample in np.ndindex(3, 12):
        arguments = (losses[view, sample], np.delete(weights[:, sample], view))
        expected = minimize_scalar(compute_objective, bounds=(0, 1), args=arguments).x
        assert updated[view, sample] == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_fit_keeps_every_class_and_downweights_flipped_labels(monkeypatch):
    views, samples = make_small_tables(120)
    is_flipped = np.arange(120) % 7 == 0
    samples["label"] = np.where((samples["label"] == "case") ^ is_flipped, "case", "control")
    min_class_sizes = []

    class RecordingSolver(LassoSolver):
        def solve(self, sample_weights, *args):
            min_class_sizes.append(((sample_weights > 0) @ self._target).min())
            super().solve(sample_weights, *args)

    monkeypatch.setattr(smspl, "LassoSolver", RecordingSolver)
    model = po.SMSPL().fit(po.Cohort(views, samples, outcome="label"))
    assert min(min_class_sizes) >= 2
    mean_weights = model.sample_weights_.mean(axis=1)
    assert mean_weights[is_flipped].mean() < mean_weights[~is_flipped].mean() - 0.15
    assert (model.coefficients_["rna"].index < "rna024").any()
