"""Standard errors and confidence intervals of metrics."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.stats.metrics import make_scorer
from polyomic.stats.metrics.intervals import CV_VARIANCE_INFLATION, ClusterVariance
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import make_small_tables
from tests.helpers.predictions import OUTCOMES, make_scored_predictions, simulate_predictions


def test_standard_error_of_auc_matches_delong():
    scorer, table = simulate_predictions("label", 300)
    risk, is_case = table["p_True"].to_numpy(), table["truth"].to_numpy()
    is_concordant = risk[is_case, None] > risk[~is_case]
    n_cases, n_controls = is_concordant.shape
    variance = is_concordant.mean(axis=1).var() / n_cases + is_concordant.mean(axis=0).var() / n_controls

    standard_error = ClusterVariance(np.arange(300)).compute_standard_error(scorer.compute_metrics(table)["auc"])
    assert standard_error == pytest.approx(variance**0.5)


@settings(max_examples=10)
@given(outcome=st.sampled_from(OUTCOMES), seed=st.integers(0, 999))
def test_estimate_metric_is_unchanged_by_duplicates_within_groups_or_repeats(outcome, seed):
    scorer, table = simulate_predictions(outcome, 40, seed)
    table = table.assign(repeat=1, fold=np.arange(40) % 2)
    original = make_scored_predictions(scorer, table)

    for duplicate in (table, table.assign(repeat=2)):
        doubled = make_scored_predictions(scorer, pd.concat([table, duplicate]), np.tile(np.arange(40), 2))
        for name, metric in scorer.metrics.items():
            value, low, high, _ = doubled.estimate_metric(name)
            assert_allclose((value, low, high), original.estimate_metric(name)[:3], atol=1e-9)
            assert metric.lower_bound <= low <= value <= high <= metric.upper_bound


@pytest.mark.parametrize("outcome", ["label", "number", "survival"])
def test_estimate_metric_covers_population_value_for_fixed_model(outcome):
    population_value = make_scored_predictions(*simulate_predictions(outcome, 3000, seed=999)).estimate_metric().value
    estimates = pd.DataFrame(
        make_scored_predictions(*simulate_predictions(outcome, 80, seed)).estimate_metric() for seed in range(60)
    )

    assert ((estimates["low"] < population_value) & (population_value < estimates["high"])).mean() >= 0.9
    assert (estimates["high"] - estimates["low"]).mean() < 5.5 * estimates["value"].std()


def test_estimate_metric_gives_wide_interval_for_five_perfectly_ranked_cases():
    y = np.arange(200) < 5
    link = make_task(y).fit_null_link(y)
    scorer = make_scorer(link, y)
    table = scorer.build_prediction_table(y, link, 9.0 * np.column_stack([~y, y]))

    estimate = make_scored_predictions(scorer, table, inflation=CV_VARIANCE_INFLATION).estimate_metric()
    assert (estimate.value, estimate.high) == (1, 1)
    assert 0.6 < estimate.low < 0.8


def test_estimate_difference_has_positive_width_for_identical_models():
    predictions = make_scored_predictions(*simulate_predictions("label", 100), inflation=CV_VARIANCE_INFLATION)

    difference = predictions.estimate_difference(predictions)
    assert (difference.value, difference.p_value) == (0, 1)
    assert difference.low < -0.002
    assert difference.high > 0.002


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_run_weights_folds_by_information():
    views, samples = make_small_tables(120)
    samples["site"] = np.where(np.arange(120) < 4, "small", np.where(np.arange(120) % 2, "a", "b"))
    samples.loc[samples.index[:4], "label"] = np.where(samples["number"][:4].rank() > 2, "control", "case")
    cohort = po.Cohort(views, samples, outcome="label", group="none")
    result = po.run(cohort, models="linear", folds="site", markers=False)

    sites = result.tables["sites"].set_index("site")
    assert sites.at["small", "value"] < 0.5
    assert sites.at["small", "weight"] < 0.05
    assert result.primary.at["linear", "value"] == pytest.approx(sites["value"] @ sites["weight"])
