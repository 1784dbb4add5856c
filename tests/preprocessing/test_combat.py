import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.exceptions import NewBatchWarning
from polyomic.preprocessing.combat import fit_combat


def make_batched_values(missing_fraction=0.0):
    """Return 60 × 80 values with location and scale effects of three batches, and the batch labels."""
    rng = np.random.default_rng(0)
    batches = np.repeat(["a", "b", "c"], [25, 15, 20])
    codes = np.unique(batches, return_inverse=True)[1]
    values = 5 + rng.normal(size=(60, 80)) * rng.uniform(0.5, 2, (3, 80))[codes] + rng.normal(size=(3, 80))[codes]
    return np.where(rng.random(values.shape) < missing_fraction, np.nan, values), batches


def test_fit_combat_matches_neurocombat():
    values, batches = make_batched_values()
    expected = neuroCombat(values.T, pd.DataFrame({"batch": batches}), "batch")["data"].T

    assert_allclose(fit_combat(values, batches)(values.copy(), batches), expected, atol=1e-3)


def test_preprocessor_corrects_batches_despite_missing_values_and_ignores_outcome():
    values, batches = make_batched_values(missing_fraction=0.2)
    samples = pd.DataFrame({"plate": batches, "y": np.arange(60) % 2, "z": np.arange(60) < 30})

    def preprocess_view(**roles):
        return po.Preprocessor().fit_transform(po.Cohort({"v": pd.DataFrame(values)}, samples, **roles)).frame("v")

    def compute_batch_sd(view):
        return view.groupby(batches).mean().std().mean()

    assert compute_batch_sd(preprocess_view(batch="plate")) < 0.3 * compute_batch_sd(preprocess_view())
    assert preprocess_view(batch={"v": "plate"}, outcome="y").equals(preprocess_view(batch="plate", outcome="z"))


def test_fit_combat_handles_constant_feature_and_single_sample_batch():
    values, batches = make_batched_values()
    values[:, 0] = 7
    batches[0] = "z"
    effects = fit_combat(values, batches)

    with pytest.warns(NewBatchWarning):
        corrected = effects(values.copy(), batches)

    assert np.isfinite(corrected).all()
    assert_allclose(corrected[:, 0], 7)
    assert_allclose(effects(values[[30]], batches[[30]]), corrected[[30]])


def test_fit_combat_returns_none_for_one_batch():
    values, _ = make_batched_values()

    assert fit_combat(values, np.full(60, "a")) is None


def test_batch_effects_warn_and_keep_values_for_unseen_batch():
    values, batches = make_batched_values()
    effects = fit_combat(values, batches)

    with pytest.warns(NewBatchWarning):
        assert_allclose(effects(values[:2].copy(), np.array(["new", None])), values[:2])
