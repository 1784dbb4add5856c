"""The Cox table, the test of proportional hazards and the risk groups. The oracle is R's survival package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import chdtrc

import polyomic as po
from polyomic.analysis.clinical.cox_tables import build_cox_table, check_proportional_hazards
from tests.helpers.clinical_data import (
    ORACLE_COHORT,
    ORACLE_COMPETING_RISKS,
    ORACLE_SURVIVAL,
    R_RESULTS,
    make_adjustment_set,
    score_survival_predictions,
)
from tests.helpers.cohorts import make_small_tables

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.parametrize(
    ("model", "y", "groups"),
    [
        ("cox", ORACLE_SURVIVAL, None),
        ("clustered", ORACLE_SURVIVAL, ORACLE_COHORT["family"]),
        ("fine_gray", ORACLE_COMPETING_RISKS, None),
    ],
)
def test_cox_table_matches_r(model, y, groups):
    adjustment_set = make_adjustment_set(y, groups, ORACLE_COHORT[["age", "stage"]])

    table = build_cox_table(ORACLE_COHORT[["score"]].to_numpy(), adjustment_set)

    assert table["contrast"].tolist() == ["one standard deviation", "one unit", "II against I", "III against I"]
    scales = [ORACLE_COHORT["score"].std(ddof=0), 1, 1, 1]
    standard_errors = np.log(table["high"] / table["low"]) / (2 * 1.96)
    assert_allclose(np.log(table["hazard_ratio"]) / scales, R_RESULTS[model]["coefficients"], atol=1e-4)
    assert_allclose(standard_errors / scales, R_RESULTS[model]["errors"], rtol=1e-4)


def test_cox_table_has_wider_intervals_with_two_groups():
    rng = np.random.default_rng(0)
    y = po.survival_outcome(rng.exponential(size=60), np.ones(60, dtype=bool))
    covariates = pd.DataFrame({"arm": np.repeat(["a", "b"], 30)})
    scores = rng.normal(size=(60, 1))

    independent = build_cox_table(scores, make_adjustment_set(y, None, covariates))
    grouped = build_cox_table(scores, make_adjustment_set(y, np.arange(60) // 30, covariates))

    assert_allclose(grouped["hazard_ratio"], independent["hazard_ratio"])
    assert (grouped["p_value"] >= independent["p_value"]).all()
    assert (grouped["low"] < independent["low"]).all()


def test_proportional_hazards_test_matches_r():
    scored = score_survival_predictions(ORACLE_SURVIVAL, ORACLE_COHORT["score"].to_numpy())

    table = check_proportional_hazards(scored, make_adjustment_set(ORACLE_SURVIVAL))

    assert table["p_value"].item() == pytest.approx(chdtrc(1, R_RESULTS["drift"]), rel=1e-3)


def test_proportional_hazards_test_detects_early_effect():
    rng = np.random.default_rng(0)
    risk = rng.standard_normal(400)
    early_time = rng.exponential(np.exp(-1.5 * risk))
    late_time = 0.5 + rng.exponential(1, 400)
    y = po.survival_outcome(np.where(early_time < 0.5, early_time, late_time), np.ones(400))

    row = check_proportional_hazards(score_survival_predictions(y, risk), make_adjustment_set(y)).iloc[0]

    assert row["p_value"] < 1e-4
    assert row["early_ratio"] > 2 * row["late_ratio"]


def test_risk_groups_calibration_and_saved_model_use_given_horizon(tmp_path):
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples.rename(columns={"time": "days"}), time="days", event="event")

    result = po.run(cohort, models="linear", folds=2, markers=False, horizon=77)

    assert set(result.calibration["curve"]) == {"event by 77 days"}
    risk_groups = result.tables["risk_groups"].set_index("group")
    assert risk_groups["n_samples"].sum() == 80
    assert risk_groups.at["high risk", "observed"] > 0.7
    assert risk_groups.at["low risk", "observed"] < 0.3
    po.save(result.model, tmp_path / "model.polyomic")
    model = po.load(tmp_path / "model.polyomic")
    assert_allclose(po.predict(model, cohort).predictions["p_event"], 1 - model.predict_survival(cohort, [77])[:, 0])
