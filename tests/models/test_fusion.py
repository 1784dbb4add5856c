"""The learners of Fusion's stack."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from polyomic.arrays import normalise_columns
from polyomic.models.core.training_set import TrainingSet
from polyomic.models.solvers.nystroem import fit_kernel_features
from tests.helpers.cohorts import evaluate_node, make_small_cohort


def test_learner_keeps_its_selector_and_preprocessor():
    cohort = make_small_cohort()
    params = {"selector": "anova:0.05", "preprocessor": po.Preprocessor(clip=1)}
    stacked_node = po.Fusion([po.Linear(**params)]).fit_folds(TrainingSet(cohort)).score_node.sources[-1]
    standalone_node = po.Linear(**params).fit_folds(TrainingSet(cohort)).score_node
    default_node = po.Linear().fit_folds(TrainingSet(cohort)).score_node
    assert_array_equal(evaluate_node(stacked_node, cohort), evaluate_node(standalone_node, cohort))
    assert not np.allclose(evaluate_node(stacked_node, cohort), evaluate_node(default_node, cohort))


def test_fusion_rejects_task_that_a_learner_does_not_support():
    with pytest.raises(po.InputError, match="DIABLO, it supports only classification") as error:
        po.Fusion([po.DIABLO()]).fit(make_small_cohort("regression"))
    assert error.value.code == "unsupported"


def test_kernel_learner_finds_signal_in_magnitude_of_many_features():
    rng = np.random.default_rng(0)
    burden = rng.uniform(0.5, 1.5, 300)
    cnv = pd.DataFrame(rng.normal(size=(300, 400)) * burden[:, None])
    cohort = po.Cohort({"cnv": cnv}, pd.DataFrame({"burden": burden}), outcome="burden")

    model = po.Fusion().fit(cohort[:150])

    assert model.score(cohort[150:]) > 0.7  # no feature correlates with the outcome
    assert not model.predictor_.has_training_samples


def test_kernel_axes_do_not_reproduce_outlying_sample():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 300)) + 2 * rng.normal(size=(60, 300))
    values[0] = 12 * rng.normal(size=300)
    data = TrainingSet(po.Cohort({"rna": pd.DataFrame(values)}, pd.DataFrame({"y": np.arange(60.0)}), outcome="y"))
    block = data.blocks["rna"]

    axes = fit_kernel_features(block, data.groups, 0).sources[0].axes

    assert_allclose(axes.T @ axes, np.diag(axes.any(axis=0)), atol=1e-4)
    assert 5 <= axes.any(axis=0).sum() <= 15
    assert np.abs(normalise_columns(block.values.T).T @ axes)[0].max() < 0.7


def test_kernel_landmarks_do_not_depend_on_order_of_samples():
    """Landmarks that were seeded combinations of the samples could be solved for those."""
    values = np.random.default_rng(0).normal(size=(80, 8))
    landmarks = []
    for rows in (values, values[::-1]):
        data = TrainingSet(po.Cohort({"rna": pd.DataFrame(rows)}, pd.DataFrame({"y": np.arange(80.0)}), outcome="y"))
        landmarks.append(fit_kernel_features(data.blocks["rna"], data.groups, 0).sources[0].landmarks)

    assert landmarks[0].std() > 0.5
    assert_allclose(*landmarks, atol=1e-2)
