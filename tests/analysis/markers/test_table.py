"""The marker table's p-values, error control and power."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.helpers.clinical_data import make_pairs
from tests.helpers.cohorts import ROLES, make_small_tables
from tests.helpers.marker_tables import IS_CASE, N_SAMPLES, compute_marker_table, get_marker_indices


def test_p_values_match_mann_whitney_and_fisher_without_covariates():
    rng = np.random.default_rng(0)
    y = np.arange(120) < 40
    continuous = (rng.normal(size=(120, 20)) + np.outer(y, np.linspace(0, 0.8, 20))).round(1)
    continuous[rng.random(continuous.shape) < 0.1] = np.nan
    binary = rng.random((120, 20)) < 0.08 + np.outer(y, np.linspace(0, 0.3, 20))
    binary = np.where(rng.random((120, 20)) < 0.3 * y[:, None], np.nan, binary)

    table = compute_marker_table(np.hstack([continuous, binary]), {"y": y}, outcome="y", confounders="none")

    mann_whitney = stats.mannwhitneyu(continuous[y], continuous[~y], use_continuity=False, nan_policy="omit")
    spearman = [stats.spearmanr(column, y, nan_policy="omit").statistic for column in continuous.T]
    assert_allclose(table["p_value"][:20], mann_whitney.pvalue, rtol=0.01)
    assert_allclose(table["effect"][:20], spearman, atol=1e-4)
    for column, p_value in zip(binary.T, table["p_value"][20:], strict=True):
        tails = [stats.fisher_exact(pd.crosstab(column, y), side).pvalue for side in ("less", "greater")]
        is_too_rare = np.nansum(column) < 5
        assert p_value == pytest.approx(1 if is_too_rare else min(1, 2 * min(tails)), rel=1e-4)
    is_tested = table["q_value"] < 1
    q_values_over_all = stats.false_discovery_control(table["p_value"])
    assert (table["q_value"][is_tested] <= q_values_over_all[is_tested] + 1e-12).all()


@pytest.mark.slow
@pytest.mark.parametrize("design", ["independent", "between subjects", "within subjects"])
@pytest.mark.parametrize("task", ROLES)
def test_p_values_control_type_one_error_for_noise(task, design):
    rng = np.random.default_rng(0)
    samples = make_small_tables(150)[1].reset_index(drop=True)
    subjects = np.arange(150) // (1 if design == "independent" else 3)
    rows = subjects if design == "between subjects" else np.argsort(samples["number"] + rng.normal(size=150))
    samples = samples.iloc[rows].assign(subject=subjects)
    latent = (2 * rng.normal(size=(150, 6000))[subjects] + rng.normal(size=(150, 6000))) / 5**0.5
    values = np.hstack([np.exp(latent[:, :3000]), latent[:, 3000:] > rng.uniform(0, 2.5, 3000)])

    table = compute_marker_table(values, samples, group="subject", **ROLES[task])

    assert 0.02 < (table["p_value"] < 0.05).mean() < 0.065
    assert (table["p_value"] < 0.001).mean() < 0.0025
    # Valid tests give a q-value below 0.05 in one noise study of 20, so that level is shared among the nine cases.
    assert table["q_value"].min() > 0.05 / 9


def test_marker_table_has_no_marker_for_paired_noise():
    y, groups = make_pairs(4)
    values = np.random.default_rng(0).normal(size=(8, 5000))

    table = compute_marker_table(values, {"y": y, "subject": groups}, outcome="y", group="subject", confounders="none")

    assert not table["is_marker"].any()
    assert stats.kstest(table["p_value"], "uniform").pvalue > 0.01


def test_marker_table_excludes_proxy_of_covariate():
    rng = np.random.default_rng(0)
    age, signal = rng.normal(size=(2, 300))
    values = np.column_stack([age, signal, np.zeros((300, 30))]) + rng.normal(0, 0.5, (300, 32))
    samples = {"y": age + signal + rng.logistic(size=300) > 0, "age": age}

    assert get_marker_indices(compute_marker_table(values, samples, outcome="y")) >= {0, 1}
    assert get_marker_indices(compute_marker_table(values, samples, outcome="y", covariates=["age"])) == {1}


def test_marker_table_recovers_planted_markers_with_directions_and_correlated_features():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    values = rng.normal(size=(200, 3500))
    values[:, :20] += 0.8 * np.outer(y, np.tile([1, -1], 10))
    values[:, 20] = values[:, 0] + rng.normal(0, 0.3, 200)

    table = compute_marker_table(values, {"y": y})

    assert table["is_marker"][:20].mean() >= 0.9
    assert table["is_marker"][21:].sum() <= 2
    assert table["direction"][:2].tolist() == ["higher in 1", "lower in 1"]
    assert table["stand_ins"][:2].tolist() == ["v:f0020", ""]


def test_q_values_exclude_features_too_rare_to_test():
    informative = np.random.default_rng(0).normal(size=(N_SAMPLES, 5)) + 0.6 * IS_CASE[:, None]
    singletons = np.eye(N_SAMPLES)[:, :100]

    table = compute_marker_table(np.hstack([informative, singletons]))

    assert (table["p_value"][5:] == 1).all()
    assert_allclose(table["q_value"][:5], stats.false_discovery_control(table["p_value"][:5]))
