"""Outer and inner folds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from polyomic.stats.splitting import assign_folds
from tests.helpers.cohorts import make_small_cohort, make_small_tables
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 4))
def test_assign_folds_keeps_groups_whole_and_balances_classes(seed, n_folds, group_size):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(30 * group_size) % 30)
    strata = rng.integers(3, size=30)[groups]
    folds = assign_folds(strata, groups, n_folds, rng)
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    counts = pd.crosstab(folds, strata)
    assert len(counts) == n_folds
    assert (counts.max() - counts.min() <= group_size).all()


def test_run_keeps_groups_whole_in_outer_and_inner_folds():
    cohort = make_small_cohort(group="subject")
    predictions = run_quick_study(cohort, models="linear", repeats=2).predictions
    subjects = cohort.samples["subject"][predictions["sample_id"]].to_numpy()
    assert (predictions.groupby(["repeat", subjects])["fold"].nunique() == 1).all()
    assert (predictions.groupby(["model", "repeat"])["sample_id"].nunique() == 80).all()
    assert predictions.groupby("sample_id")["fold"].nunique().max() == 2
    data = TrainingSet(cohort)
    assert all(set(data.groups[fold.train_mask]).isdisjoint(data.groups[~fold.train_mask]) for fold in data.folds)


def test_training_set_uses_all_inner_folds_and_calibrates_for_large_cohort():
    views, samples = make_small_tables(2000, effect=0.4)
    cohort = po.Cohort({"cnv": views["cnv"].reindex(samples.index).fillna(0)}, samples, outcome="label")
    data = TrainingSet(cohort)
    assert len(data.folds) == 5
    assert (np.sum([~fold.train_mask for fold in data.folds], axis=0) == data.validation_mask).all()
    probability = po.Panel(5).fit(cohort).predict_proba(cohort)[:, 0]
    assert stats.linregress(probability, cohort.y == "case").slope == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "regression", "survival"])
def test_holdout_protocol_trains_on_60_percent_and_validates_on_20(task):
    cohort = make_small_cohort(task, n=150)
    result = run_quick_study(cohort, models="fusion,sdgcca,linear", folds=5, protocol="holdout")
    assert result.primary["value"][:3].min() > 0.7
    data = TrainingSet(cohort[:120], holdout=True)
    assert [fold.train_mask.sum() for fold in data.folds] == [90]
    assert (data.validation_mask == ~data.folds[0].train_mask).all()


def test_holdout_protocol_scores_classifiers_by_mcc():
    data = TrainingSet(make_small_cohort(), holdout=True)
    scores = np.random.default_rng(0).normal(size=(80, 1)) * [1, -1] + data.target
    predicted = (scores - scores[data.validation_mask].mean(axis=0)).argmax(axis=1)
    expected = np.corrcoef(predicted[data.validation_mask], data.target[data.validation_mask, 1])[0, 1]
    assert data.compute_validation_score(scores) == pytest.approx(expected, abs=2e-3)
