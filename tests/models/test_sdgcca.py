"""SDGCCA's losses, votes, projections and parameters."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort, make_small_tables


def test_each_loss_variant_gives_different_scores():
    cohort = make_small_cohort()
    untrained = {"learning_rate": 1e-12}
    variants = [untrained, *({"losses": losses} for losses in ("both", "in turn", "corr", "ce"))]
    scores = [
        make_fast_estimator(po.SDGCCA, patience=None, **params).fit(cohort).raw_scores(cohort) for params in variants
    ]
    for first, second in combinations(scores, 2):
        assert np.abs(first - second).max() > 1e-3


def test_weighted_vote_downweights_noise_view():
    views, samples = make_small_tables(150)
    noise_views, _ = make_small_tables(150, 0, seed=5)
    cohort = po.Cohort(views | {"noise": noise_views["rna"]}, samples, outcome="label")
    votes = make_fast_estimator(po.SDGCCA).fit(cohort).votes_
    assert votes["noise"] < 0.25 * votes["rna"]
    assert make_fast_estimator(po.SDGCCA, vote="equal").fit(cohort).score(cohort) > 0.85


def test_label_weight_keeps_unrelated_shared_factor_from_dominating():
    rng = np.random.default_rng(0)
    outcome, subtype = rng.standard_normal((2, 300, 1))
    views = {name: rng.standard_normal((300, 40)) + 2 * subtype for name in "abcde"}
    views["a"][:, :10] += outcome
    tables = {name: pd.DataFrame(values) for name, values in views.items()}
    cohort = po.Cohort(tables, pd.DataFrame({"y": outcome[:, 0]}), outcome="y")
    scores = {
        weight: po.SDGCCA(emphasis=0, label_weight=weight, max_epochs=20).fit(cohort[:100]).score(cohort[100:])
        for weight in (10, 1)
    }
    assert scores[10] > 0.7 > scores[1]


def test_projections_correlate_on_new_samples():
    model = make_fast_estimator(po.SDGCCA, n_components=2).fit(make_small_cohort())
    test = make_small_cohort(seed=1)
    projections = model.project(test)
    assert projections["rna"][1].corr(projections["cnv"][1]) > 0.6
    assert_array_equal(projections["cnv"].isna().all(axis=1), ~test.views["cnv"].present_mask)
    assert_allclose(model.transform(test), np.hstack([projections["cnv"].fillna(0), projections["rna"]]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_components": 20}, "must not exceed"),
        ({"max_epochs": 0}, "greater than or equal to 1"),
        ({"vote": "loud"}, "'weighted' or 'equal'"),
        ({"device": "tpu"}, "device is 'tpu'"),
        ({"view_widths": {"dna": [4]}}, "unknown view 'dna'"),
    ],
)
def test_fit_rejects_invalid_parameters(params, message):
    with pytest.raises(po.InputError, match=message):
        po.SDGCCA(**params).fit(make_small_cohort())
