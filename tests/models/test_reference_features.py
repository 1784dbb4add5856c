"""A panel's reference features are stable across the outcomes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.models.core.reference_features import reselect_reference_features
from polyomic.models.core.training_set import TrainingSet
from tests.helpers.noisy_intensities import QUIET_MARKERS, SIGNAL_FEATURES, make_noisy_tables

PREPROCESSOR = po.Preprocessor({"protein": "log_intensity"}, featurewise=True)


def get_references(transform):
    return transform.features[transform.size_factor_correction.reference_columns].tolist()


def make_training_set(seed=0, **options):
    return TrainingSet(po.Cohort(*make_noisy_tables(seed=seed), outcome="label"), preprocessor=PREPROCESSOR, **options)


@pytest.mark.parametrize("seed", range(3))
def test_panel_references_are_null_when_least_variable_features_are_markers(seed):
    cohort = po.Cohort(*make_noisy_tables(seed=seed), outcome="label")
    assert get_references(PREPROCESSOR.resolve_config(cohort).fit(cohort).steps_["protein"]) == QUIET_MARKERS

    references = po.Panel(5, preprocessor=PREPROCESSOR).fit(cohort).references_.get_level_values("feature")

    assert len(references) == 3
    assert set(references).isdisjoint([*QUIET_MARKERS, *SIGNAL_FEATURES])


def test_reselected_transform_reproduces_training_values():
    data = make_training_set()

    block = reselect_reference_features(data.full_fold, data).blocks["protein"]

    assert_allclose(block.node(data.cohort).values, block.values, atol=1e-4)
    assert_allclose(block.values.std(axis=0), 1, atol=1e-3)


def test_reselection_ignores_outcomes_of_held_out_samples():
    data = make_training_set(holdout=True)
    fold = data.folds[0]
    y = np.where(fold.train_mask, data.y, np.random.default_rng(0).permutation(data.y))
    shuffled = TrainingSet(data.cohort, y, preprocessor=PREPROCESSOR, holdout=True)
    shuffled_fold = shuffled.rebuild_fold(fold, shuffled.blocks)

    expected = get_references(reselect_reference_features(fold, data).blocks["protein"].node)

    assert expected != QUIET_MARKERS
    assert get_references(reselect_reference_features(shuffled_fold, shuffled).blocks["protein"].node) == expected


@pytest.mark.slow
def test_panel_references_of_ibd_prism_have_no_significant_change(shared):
    directory = shared / "cohorts/ibd_prism"
    cohort = po.read_cohort(
        {"metabolites": directory / "metabolites.tsv.gz"}, directory / "samples.csv", outcome="label"
    )
    markers = po.find_markers(cohort, jobs=1).markers.set_index(["view", "feature"])

    references = markers.loc[po.Panel().fit(cohort).references_]

    assert len(references) == 3
    assert ((references["change_low"] < 0) & (references["change_high"] > 0)).all()
