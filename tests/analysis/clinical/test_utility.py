"""A study's decision metrics and decision curves."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def test_decision_metrics_match_held_out_calls_for_rare_class():
    y = np.where(np.arange(200) < 20, "cancer", "healthy")
    values = np.random.default_rng(0).standard_normal((200, 30))
    values[:20, :5] += 0.8
    cohort = po.Cohort({"v": pd.DataFrame(values)}, pd.DataFrame({"y": y}), outcome="y")

    result = po.run(cohort, models="linear", markers=False, prevalence=0.01)

    metrics = result.tables["decisions"].set_index("metric")["value"]
    predictions = result.held_out()
    positive_rates = (predictions["decision"] == "cancer").groupby(predictions["truth"]).mean()
    expected_ppv = positive_rates["cancer"] / (positive_rates["cancer"] + 99 * positive_rates["healthy"])
    assert metrics["sensitivity"] == pytest.approx(positive_rates["cancer"])
    assert metrics["specificity"] == pytest.approx(1 - positive_rates["healthy"])
    assert min(metrics["sensitivity"], metrics["specificity"]) >= 0.6
    assert metrics["ppv_at_prevalence"] == pytest.approx(expected_ppv)
    assert set(result.tables["decision_curve"]["model"]) == {"linear", "treat all", "treat none"}
