"""The choice of the number of subtypes, and the samples' assignment."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import polyomic as po
from polyomic.analysis.exploration.clustering import FactorScores
from polyomic.analysis.exploration.subtypes import check_subtype_count, find_subtypes
from polyomic.findings.exploration import floor_stability
from tests.helpers.cohorts import make_factor_views, read_shared_cohort


def make_factor_scores(factors, certainty=1.0):
    certainty = np.broadcast_to(certainty, factors.shape)
    posterior_means = (factors - factors.mean(axis=0)) / factors.std(axis=0) * certainty
    weights = np.ones(factors.shape[1], np.float32)
    return FactorScores(posterior_means.astype(np.float32), certainty.astype(np.float32), weights)


def find_subtype_labels(factors, certainty=1.0, groups=None):
    scores = make_factor_scores(factors, certainty)
    return find_subtypes(scores, np.arange(len(factors)) if groups is None else groups, seed=0).labels


@pytest.mark.parametrize("distribution", ["standard_normal", "standard_exponential"])
def test_find_subtypes_returns_one_subtype_for_unimodal_data(distribution, monkeypatch):
    monkeypatch.setattr("polyomic.analysis.exploration.subtypes.MAX_SUBTYPES", 3)
    for seed in range(9):
        draw_values = getattr(np.random.default_rng(seed), distribution)
        assert find_subtype_labels(draw_values((120, 1 + seed % 3))).max() == 1


def test_find_subtypes_does_not_cluster_repeated_samples_of_subjects():
    rng = np.random.default_rng(0)
    subjects = np.arange(440) // 20
    factors = rng.standard_normal((22, 2))[subjects] + rng.normal(0, 0.02, (440, 2))

    assert find_subtype_labels(factors, groups=subjects).max() == 1


def test_find_subtypes_leaves_samples_without_view_unassigned():
    true_labels = np.arange(90) % 2
    has_view = np.arange(90) < 60
    factors = 8 * true_labels[:, None] + np.random.default_rng(0).standard_normal((90, 1))

    labels = find_subtype_labels(factors, certainty=has_view[:, None])

    assert adjusted_rand_score(true_labels[has_view], labels[has_view]) == 1
    assert not labels[~has_view].any()


def test_find_subtypes_calls_requested_partition_of_continuum_stable_but_not_separated(monkeypatch):
    monkeypatch.setattr("polyomic.analysis.exploration.subtypes.MAX_SUBTYPES", 3)
    factors = np.random.default_rng(0).standard_normal((200, 1))
    scores = make_factor_scores(factors)

    default, requested = (find_subtypes(scores, np.arange(200), 0, n_subtypes=count) for count in (None, 2))

    assert default.labels.max() == 1
    assert requested.trials.query("is_chosen")[["n_subtypes", "verdict"]].to_numpy().tolist() == [[2, "stable"]]
    assert requested.labels.tolist() == default.partitions[2].tolist()
    assert adjusted_rand_score(factors[:, 0] > 0, requested.labels) > 0.6


def test_find_subtypes_numbers_subtypes_by_size_then_first_sample_for_any_seed(monkeypatch):
    monkeypatch.setattr("polyomic.analysis.exploration.subtypes.MAX_SUBTYPES", 3)
    expected = np.repeat([2, 3, 1], [20, 20, 30])
    scores = make_factor_scores(10 * np.eye(3)[expected - 1] + np.random.default_rng(0).standard_normal((70, 3)))

    for seed in range(4):
        assert find_subtypes(scores, np.arange(70), seed).labels.tolist() == expected.tolist()


@pytest.mark.parametrize("method", ["snf", "nmf"])
@pytest.mark.parametrize("n_repeats", [1, 2])
def test_find_subtypes_recovers_planted_subtypes_with_absent_views(method, n_repeats, monkeypatch):
    """With repeats, half of the samples are not clustered but assigned. The third view is noise."""
    monkeypatch.setattr("polyomic.analysis.exploration.subtypes.MAX_SUBTYPES", 3)
    monkeypatch.setattr("polyomic.analysis.exploration.subtypes._N_REPEATS", 1)
    subjects = np.arange(150) // n_repeats
    true_labels = subjects % 3
    factors = 2 * np.eye(3)[true_labels]
    views = make_factor_views(factors, np.tile([1, 1, 0], (3, 1)), widths=[60, 30, 40], absent=0.25)
    cohort = po.Preprocessor().fit_transform(
        po.Cohort(views, pd.DataFrame(index=[f"s{row:04d}" for row in range(150)]))
    )
    rows = cohort.sample_ids.str[1:].astype(int)
    is_informed = cohort.view_mask[["v0", "v1"]].any(axis=1).to_numpy()
    noisy_factors = factors[rows] + np.random.default_rng(0).normal(0, 0.2, (len(rows), 3))
    scores = make_factor_scores(noisy_factors, is_informed[:, None])

    result = find_subtypes(scores, subjects[rows], 0, method=method, views=cohort.views)

    assert result.trials.query("is_chosen")["n_subtypes"].tolist() == [3]
    assert adjusted_rand_score(true_labels[rows][is_informed], result.labels[is_informed]) > 0.95
    assert not result.labels[~is_informed].any()


@pytest.mark.parametrize(("n_subtypes", "n_subjects", "advice"), [(5, 24, "Lower"), (21, 500, "Lower"), (2, 9, "Omit")])
def test_check_subtype_count_rejects_count_beyond_limit(n_subtypes, n_subjects, advice):
    with pytest.raises(po.InputError, match=f"{advice} `subtypes`"):
        check_subtype_count(n_subtypes, n_subjects)
    check_subtype_count(n_subtypes - 1 if advice == "Lower" else None, n_subjects)


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_subtypes_separate_idh_status_in_tcga_lgg():
    cohort = read_shared_cohort("tcga_lgg")
    is_wild_type = cohort.samples["subtype"].isin(["Classic-like", "Mesenchymal-like", "PA-like"])

    subtypes = po.explore(cohort).subtypes

    assert pd.crosstab(subtypes, is_wild_type).max(axis=1).sum() > 0.93 * len(cohort)


def test_find_subtypes_rejects_requested_partition_that_assigns_no_sample():
    scores = make_factor_scores(np.random.default_rng(0).standard_normal((20, 1)), certainty=0.1)

    with pytest.raises(po.InputError, match="Omit `subtypes`"):
        find_subtypes(scores, np.arange(20), 0, n_subtypes=2)
    assert find_subtypes(scores, np.arange(20), 0).labels.max() == 1


def test_floor_stability_never_reaches_threshold_from_below():
    assert floor_stability(pd.Series([0.7488, 0.75, 0.57, 1.0])).tolist() == [0.74, 0.75, 0.57, 1.0]
