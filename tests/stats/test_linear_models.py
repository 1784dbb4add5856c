"""Weighted least squares, variance moderation, voom and TMM, against NumPy, limma and planted values."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from polyomic.stats.design import Design
from polyomic.stats.empirical_bayes import moderate_variances
from polyomic.stats.least_squares import fit_linear_models
from polyomic.stats.linear_design import LinearDesign
from polyomic.stats.tasks import make_task
from polyomic.stats.tmm import estimate_tmm_log_sizes
from polyomic.stats.voom import compute_voom_weights, select_expressed_genes

LIMMA_SCRIPT = """
if (!requireNamespace("limma", quietly = TRUE)) quit(status = 77)
counts <- t(as.matrix(read.table("counts.txt")))
design <- model.matrix(~ factor(rep(1:4, each = 2)) + rep(0:1, 4))
fit <- limma::eBayes(limma::lmFit(limma::voom(counts, design, lib.size = 1e7 * 2^scan("depth.txt")), design))
write.table(cbind(fit$coefficients[, 5], fit$t[, 5], fit$df.total), "limma.txt", row.names = FALSE, col.names = FALSE)
"""


def make_linear_design(y, groups, nuisance):
    task = make_task(y, "classification")
    return LinearDesign.from_outcome(Design.fit(task, task.encode_target(y), groups).detect_pairing(), nuisance)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), is_paired=st.booleans(), is_weighted=st.booleans())
def test_linear_fit_matches_explicit_least_squares_with_missing_values(seed, is_paired, is_weighted):
    rng = np.random.default_rng(seed)
    y = np.arange(18) % 3
    groups = np.arange(18) // (3 if is_paired else 1)
    covariate, values = rng.normal(size=(18, 1)), rng.normal(20, 1, (18, 4))
    values[rng.choice(18, 3), [0, 0, 1]] = np.nan
    weights = rng.uniform(0.2, 3, values.shape) if is_weighted else np.ones(values.shape)
    design = make_linear_design(y, groups, covariate)

    fit = fit_linear_models(design, values, weights if is_weighted else None)

    intercepts = np.eye(6)[groups] if is_paired else np.ones((18, 1))
    matrix = np.column_stack([y == 0, y == 1, covariate, intercepts])
    row = design.contrasts.index.get_loc("0 vs 2")
    for column in range(4):
        rows = ~np.isnan(values[:, column])
        scale = np.sqrt(weights[rows, column])
        x, response = matrix[rows] * scale[:, None], values[rows, column] * scale
        coefficients, _, rank, _ = np.linalg.lstsq(x, response)
        residual_sum, reduced_sum = (
            ((response - part @ np.linalg.lstsq(part, response)[0]) ** 2).sum() for part in (x, x[:, 2:])
        )
        assert fit.estimates[row, column] == pytest.approx(coefficients[0], abs=1e-5)
        assert fit.unscaled_variances[row, column] == pytest.approx(np.linalg.pinv(x.T @ x)[0, 0], rel=1e-5)
        assert fit.degrees_of_freedom[column] == rows.sum() - rank
        assert fit.variances[column] == pytest.approx(residual_sum / (rows.sum() - rank), rel=1e-5)
        assert fit.term_sum_of_squares[column] == pytest.approx(reduced_sum - residual_sum, abs=1e-4)


def test_linear_fit_estimates_only_contrasts_of_measured_classes():
    y = np.arange(9) % 3
    values = np.where(y == 2, np.nan, 5.0 * y + np.arange(9) // 3)[:, None]
    design = make_linear_design(y, np.arange(9), np.zeros((9, 0)))

    estimates = pd.Series(fit_linear_models(design, values).estimates[:, 0], design.contrasts.index)

    assert estimates.dropna().round(4).to_dict() == {"0 vs rest": -5, "1 vs rest": 5, "0 vs 1": -5}


def test_sandwich_variance_equals_welch_variance_for_two_classes():
    y = np.arange(30) < 5
    values = np.random.default_rng(0).normal(size=(30, 3)) * np.where(y, 4, 1)[:, None]

    fit = fit_linear_models(make_linear_design(y, np.arange(30), np.zeros((30, 0))), values, with_sandwich=True)

    expected = values[y].var(axis=0, ddof=1) / 5 + values[~y].var(axis=0, ddof=1) / 25
    assert_allclose(fit.sandwich_variances[0], expected, rtol=1e-5)


def test_moderation_recovers_planted_prior_and_trend():
    rng = np.random.default_rng(0)
    means = rng.uniform(0, 4, 8000)
    prior_variances = np.exp(-means)
    variances = prior_variances * rng.f(4, 6, 8000)

    posterior, degrees_of_freedom = moderate_variances(variances, np.full(8000, 4.0), means)

    assert degrees_of_freedom[0] == pytest.approx(10, abs=1)
    assert_allclose(posterior, (6 * prior_variances + 4 * variances) / 10, rtol=0.15)


def test_moderation_leaves_variances_of_unrelated_units_unchanged():
    variances = 10.0 ** np.arange(-10, 10)

    assert_allclose(moderate_variances(variances, np.full(20, 4.0)), [variances, np.full(20, 4)])


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_voom_statistics_match_limma_for_pairs(tmp_path):
    rng = np.random.default_rng(0)
    y, log_depth = np.arange(8) % 2, rng.normal(0, 0.5, 8)
    log_means = rng.uniform(3, 11, 1000) + log_depth[:, None] + np.outer(y, rng.normal(0, 0.7, 1000))
    counts = rng.poisson(2 ** (log_means + rng.normal(size=(8, 1000)) * rng.lognormal(-1.5, 0.5, 1000)))
    np.savetxt(tmp_path / "counts.txt", counts)
    np.savetxt(tmp_path / "depth.txt", log_depth)
    process = subprocess.run(["Rscript", "-"], input=LIMMA_SCRIPT, cwd=tmp_path, capture_output=True, text=True)
    if process.returncode == 77:
        pytest.skip("limma is not installed")
    process.check_returncode()
    design = make_linear_design(y, np.arange(8) // 2, np.zeros((8, 0)))

    fit = fit_linear_models(design, *compute_voom_weights(counts, log_depth, design))
    variances, degrees_of_freedom = moderate_variances(fit.variances, fit.degrees_of_freedom)

    changes, t_statistics, expected_degrees = np.loadtxt(tmp_path / "limma.txt").T
    # The two LOWESS curves are fitted at different points, so the weights differ slightly.
    assert_allclose(fit.estimates[0], changes, atol=0.02)
    assert_allclose(fit.estimates[0] / np.sqrt(fit.unscaled_variances[0] * variances), t_statistics, 0.03, 0.05)
    assert_allclose(degrees_of_freedom, expected_degrees, rtol=0.03)


def test_expression_filter_keeps_genes_expressed_in_one_group():
    reads = np.column_stack([np.full(6, 1e6), [0, 0, 0, 12, 12, 12], [0, 0, 0, 0, 99, 99], np.full(6, 9)])

    assert select_expressed_genes(reads, np.zeros(6), 3).tolist() == [True, True, False, False]


def test_tmm_recovers_depth_despite_dominant_genes():
    rng = np.random.default_rng(0)
    log_depth = np.array([-1, 0, 0.5, 0.5])
    means = 2 ** (rng.uniform(5, 10, 2000) + log_depth[:, None])
    means[2:, :20] *= 200

    log_sizes = estimate_tmm_log_sizes(rng.poisson(means).astype(float))

    assert_allclose(log_sizes - log_sizes.mean(), log_depth, atol=0.02)
