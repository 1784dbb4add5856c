"""Random effects of technical columns, and the weights and strata that follow from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyomic.stats.case_mix import CaseMix, balance_strata
from polyomic.stats.nuisance import _PRIOR_SDS, _compute_log_bayes_factors, determines_outcome, fit_level_effects
from polyomic.stats.tasks import make_task


def encode_outcome(y):
    task = make_task(y)
    return task, task.encode_target(y)


def test_log_bayes_factors_match_dense_restricted_likelihood():
    rng = np.random.default_rng(0)
    codes = rng.integers(7, size=60)
    task, target = encode_outcome(rng.normal(size=7)[codes] + rng.normal(size=60))
    contrasts = np.linalg.svd(np.ones((1, 60))).Vh[1:]
    indicators, residuals = contrasts @ np.eye(7)[codes], contrasts @ target[:, 0]

    def compute_log_likelihood(prior_sd):
        covariance = np.eye(59) + prior_sd**2 * indicators @ indicators.T
        return -(59 * np.log(residuals @ np.linalg.solve(covariance, residuals)) + np.linalg.slogdet(covariance)[1]) / 2

    expected = [compute_log_likelihood(prior_sd) - compute_log_likelihood(0) for prior_sd in _PRIOR_SDS]
    actual = _compute_log_bayes_factors(task, target, np.ones((60, 1)), np.zeros((60, 1)), codes, np.ones(60))
    assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("n_levels", [2, 10, 50])
def test_unrelated_column_rarely_enters_model(n_levels):
    rng = np.random.default_rng(0)
    task, target = encode_outcome(np.arange(150) % 2 == 0)
    fits = [fit_level_effects(task, target, {"site": rng.integers(n_levels, size=150)}) for _ in range(60)]

    assert sum(bool(terms) for terms, _ in fits) <= 12


def test_effects_of_many_small_levels_are_shrunk_towards_truth():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(400), 3)
    effects = rng.normal(0, 0.6, 400)[codes]
    y = effects + rng.normal(size=len(codes))
    terms, fit = fit_level_effects(*encode_outcome(y), {"site": codes})

    assert terms.prior_sds["site"] == pytest.approx(0.6, rel=0.3)
    assert np.polyfit(fit.nuisance_scores[:, 0] * y.std(), effects, 1)[0] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("n_discordant", "expected"), [(0, True), (4, True), (12, False), (100, False)])
def test_determines_outcome_only_with_few_discordant_samples(n_discordant, expected):
    y = np.arange(400) % 2 == 0
    codes = (y ^ (np.arange(400) < n_discordant)).astype(int)

    assert determines_outcome(*encode_outcome(y), codes) == expected


def test_site_does_not_determine_number_that_varies_within_it():
    codes = np.arange(100) % 2

    assert not determines_outcome(*encode_outcome(10 * codes + np.random.default_rng(0).normal(size=100)), codes)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_case_mix_weights_give_each_level_the_cohorts_classes(n_classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=3000)
    y = np.where(rng.random(3000) < 0.6, codes, rng.integers(3, size=3000)).clip(max=n_classes - 1)
    task, target = encode_outcome(y.astype(str))
    weighted = target * CaseMix.fit(task, target, {"site": codes}).columns["weight"][:, None]

    assert_allclose(weighted.sum(axis=0), target.sum(axis=0))
    for level in range(3):
        totals = weighted[codes == level].sum(axis=0)
        assert_allclose(totals / totals.sum(), target.mean(axis=0), atol=0.01)


def test_balance_strata_drops_stratum_that_lacks_a_group():
    memberships = np.eye(2)[[0, 0, 0, 1, 0, 1, 1, 1]]
    weights = balance_strata(memberships, np.array([0, 0, 0, 0, 1, 1, 2, 2]))

    assert_allclose(weights.sum(axis=1), [0.8, 0.8, 0.8, 2.4, 1.6, 1.6, 0, 0])


def test_fit_level_effects_is_same_with_sparse_indicators(monkeypatch):
    rng = np.random.default_rng(0)
    levels = {"site": rng.integers(6, size=300), "plate": rng.integers(80, size=300)}
    y = levels["site"] + 3 * rng.normal(size=80)[levels["plate"]] + rng.normal(size=300) > 2.5
    task = make_task(y)
    dense_terms, dense_fit = fit_level_effects(task, task.encode_target(y), levels)
    monkeypatch.setattr("polyomic.stats.nuisance._MAX_DENSE_SIZE", 2000)
    sparse_terms, sparse_fit = fit_level_effects(task, task.encode_target(y), levels)
    assert sparse_terms.prior_sds == dense_terms.prior_sds
    assert sparse_terms.levels.keys() == levels.keys()
    assert np.allclose(sparse_fit.nuisance_scores, dense_fit.nuisance_scores, atol=1e-6)
