"""The markers' hazard ratios and the time-dependent ROC curve."""

import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from polyomic.analysis.markers.survival import compute_time_dependent_roc, estimate_marker_hazard_ratios
from polyomic.stats.design import Design
from polyomic.stats.tasks import make_task
from tests.helpers.cohorts import make_small_cohort


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort("survival", n=150)


@pytest.fixture(scope="module")
def values(cohort):
    """Two prognostic and two null features, standardised."""
    features = cohort.frame("rna").iloc[:, 22:26].astype(float)
    return (features - features.mean()) / features.std()


def test_marker_hazard_ratios_match_scikit_survival(cohort, values):
    task = make_task(cohort.y)
    design = Design.fit(task, task.encode_target(cohort.y), cohort.groups)

    table = estimate_marker_hazard_ratios(values, cohort.y, design)

    for name, column in values.items():
        expected = CoxPHSurvivalAnalysis().fit(column.dropna().to_numpy()[:, None], cohort.y[column.notna()]).coef_[0]
        assert np.log(table.at[name, "hazard_ratio"]) == pytest.approx(expected, abs=0.01)
    assert (table[["cox_p", "logrank_p"]] < 0.001).sum(axis=1).tolist() == [2, 2, 0, 0]
    # Without an effect, the standard error for a standardised feature is about 1/√events.
    standard_errors = np.log(table["high"] / table["low"]) / (2 * 1.96)
    assert standard_errors.iloc[3] == pytest.approx(cohort.y["event"].sum() ** -0.5, rel=0.2)


def test_time_dependent_roc_has_auc_equal_to_its_area(cohort, values):
    roc = compute_time_dependent_roc(values.iloc[:, 0].fillna(0).to_numpy(), cohort.y, horizon=50)

    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(roc.at[0, "auc"])


def test_time_dependent_roc_is_empty_for_horizon_beyond_follow_up(cohort):
    assert compute_time_dependent_roc(np.arange(150.0), cohort.y, horizon=1e9).empty
