"""MOANNA's joint training."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import torch
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.models.networks import trainer
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort


def test_fit_updates_encoder_decoder_and_head(monkeypatch):
    spy = Mock(wraps=trainer._extract_fold_network)
    monkeypatch.setattr(trainer, "_extract_fold_network", spy)
    for learning_rate in (1e-30, 0.05):
        make_fast_estimator(po.MOANNA, patience=None, learning_rate=learning_rate).fit(make_small_cohort())
    untrained, trained = (call.args[0] for call in spy.call_args_list)
    for name, layer in trained.layers.items():
        assert not torch.equal(layer.weight, untrained.layers[name].weight), name


def test_wide_views_train_like_their_concatenation():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    table = pd.DataFrame(rng.standard_normal((60, 150)) + 0.5 * y[:, None], columns=[f"f{i:03}" for i in range(150)])
    probabilities = []
    for views in ({"all": table}, {"a": table.iloc[:, :100], "b": table.iloc[:, 100:]}):
        cohort = po.Cohort(views)
        model = make_fast_estimator(po.MOANNA, preprocessor=po.Preprocessor(dict.fromkeys(views, "none")))
        probabilities.append(model.fit(cohort[:40], y[:40]).predict_proba(cohort[40:]))
    assert_allclose(*probabilities, atol=5e-3)
