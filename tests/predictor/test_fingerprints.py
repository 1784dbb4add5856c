"""A model's record of its training samples can neither be enumerated nor collide."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.analysis.external.validation import is_training_cohort
from polyomic.predictor.fingerprints import Fingerprints, _extract_key_values
from tests.helpers.paths import FIXTURES


def make_cohort(values):
    view = pd.DataFrame(values).add_prefix("g").add_prefix("s", axis=0)
    samples = pd.DataFrame({"label": np.resize(["case", "control"], len(view))}, view.index)
    return po.Cohort({"v": view}, samples, outcome="label")


def build_fingerprints(cohort, n_features=None):
    return Fingerprints.from_cohort(cohort, {"v": cohort.views["v"].features[:n_features]})


@pytest.mark.parametrize(
    "generate_values",
    [
        lambda rng: rng.normal(20, 2.5, (150, 3)),
        lambda rng: rng.normal(20, 0.05, (150, 12)),
        lambda rng: 20 + rng.normal(size=(150, 3)) @ rng.normal(size=(3, 40)),
        lambda rng: rng.poisson(3, (150, 12)),
        lambda rng: rng.binomial(1, 0.02, (150, 100)),
        lambda rng: rng.binomial(2, 0.4, (150, 8)).repeat(20, axis=1),
        lambda rng: rng.lognormal(size=(150, 12)) * (rng.random((150, 12)) < 0.15),
    ],
    ids=["narrow", "low_variance", "low_rank", "counts", "mutations", "linked_genotypes", "zero_heavy"],
)
def test_fingerprints_enter_no_sample_with_low_entropy(generate_values):
    fingerprints = build_fingerprints(make_cohort(generate_values(np.random.default_rng(0))))
    assert (fingerprints.bits.any(), fingerprints.n_skipped_samples) == (False, 150)


def test_fingerprints_use_further_features_for_small_panel():
    cohort = make_cohort(np.random.default_rng(0).normal(20, 2.5, (300, 30)))
    fingerprints = build_fingerprints(cohort[:150], n_features=3)
    assert fingerprints.match_samples(cohort).tolist() == [True] * 150 + [False] * 150
    assert not fingerprints.find_checkable_samples(make_cohort(cohort.frame("v").to_numpy()[:, :3])).any()


def test_fingerprints_ignore_legacy_match_of_equal_values():
    values = np.random.default_rng(0).normal(size=(2, 12))
    values[0] = -3.1
    cohort = make_cohort(values)
    legacy = Fingerprints(({"v": cohort.views["v"].features},), np.zeros(8192, np.int32), is_legacy=True)
    bits = np.unpackbits(legacy.bits.view(np.uint8))
    bits[legacy._hash_rows(0, _extract_key_values(cohort, legacy.keys[0]))] = 1
    assert replace(legacy, bits=np.packbits(bits).view(np.int32)).match_samples(cohort).tolist() == [False, True]


def test_drop_legacy_entries_empties_only_filters_of_release_0_2():
    legacy = po.load(FIXTURES / "format2" / "models" / "Panel-label.polyomic").development.fingerprints
    current = build_fingerprints(make_cohort(np.random.default_rng(0).normal(size=(50, 20))))
    assert legacy.bits.any()
    assert not legacy.drop_legacy_entries(50).bits.any()
    assert current.drop_legacy_entries(50) is current


def test_predict_notes_that_narrow_model_recognises_no_sample():
    cohort = make_cohort(np.random.default_rng(0).normal(20, 2.5, (60, 3)))
    model = po.Linear().fit(cohort)
    assert "This model cannot recognise its training samples." in " ".join(po.predict(model, cohort).answers())

    predictor = model.predictor_
    fingerprints = replace(predictor.development.fingerprints, n_skipped_samples=30)
    predictor = replace(predictor, development=replace(predictor.development, fingerprints=fingerprints))
    assert is_training_cohort(predictor, is_new=np.arange(60) >= 30)
    assert not is_training_cohort(predictor, is_new=np.arange(30) >= 1)
