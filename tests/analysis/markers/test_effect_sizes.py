"""Effect sizes in measured units, against SciPy, scikit-learn and scikit-survival."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis

import polyomic as po
from tests.helpers.clinical_data import make_pairs
from tests.helpers.cohorts import ROLES, compute_cohort_markers, read_shared_cohort
from tests.helpers.marker_tables import IS_CASE, N_SAMPLES, compute_marker_table, get_marker_indices

INTERVAL_COLUMNS = ["change_low", "change_high"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_change_signs(markers):
    null_values = np.where(markers["change_unit"].str.contains("ratio|^fold"), 1, 0)
    return np.sign(markers["change"] - null_values)


@pytest.mark.parametrize("unit", ["difference", "fold change"])
def test_change_interval_matches_t_test(rng, unit):
    values = rng.normal(size=(N_SAMPLES, 20)) + np.outer(IS_CASE, np.linspace(-1, 1, 20))
    expected = np.array(stats.ttest_ind(values[1::2], values[::2]).confidence_interval())
    if unit == "fold change":
        values = 1000 * 2**values
        expected = 2**expected

    table = compute_marker_table(values)

    assert set(table["change_unit"]) == {unit}
    assert_allclose(table[INTERVAL_COLUMNS].T, expected, atol=1e-3)


def test_change_interval_matches_paired_t_test_within_subjects(rng):
    subjects = np.arange(N_SAMPLES) // 2
    values = 5 * rng.normal(size=(N_SAMPLES // 2, 40))[subjects] + rng.normal(size=(N_SAMPLES, 40))
    values[:, :5] += 1.5 * IS_CASE[:, None]
    samples = {"y": IS_CASE, "subject": subjects}

    paired = compute_marker_table(values, samples, outcome="y")
    unpaired = compute_marker_table(values, samples, outcome="y", group="none")

    expected = stats.ttest_rel(values[1::2], values[::2]).confidence_interval()
    assert_allclose(paired[INTERVAL_COLUMNS].T, expected, atol=0.01)
    assert get_marker_indices(paired) >= set(range(5))
    assert not get_marker_indices(unpaired)


def test_adjusted_change_matches_complete_case_analysis_with_missing_values(rng):
    age = rng.normal(size=N_SAMPLES) + IS_CASE
    values = age[:, None] + rng.normal(size=(N_SAMPLES, 3))
    is_complete = age <= 1
    values[~is_complete, 0] = np.nan
    roles = {"outcome": "y", "covariates": ["age"], "confounders": "none"}

    table = compute_marker_table(values, {"y": IS_CASE, "age": age}, **roles)
    expected = compute_marker_table(values[is_complete], {"y": IS_CASE[is_complete], "age": age[is_complete]}, **roles)

    columns = ["change", *INTERVAL_COLUMNS]
    assert_allclose(table[columns].iloc[0], expected[columns].iloc[0], atol=2e-3)


def test_odds_ratio_matches_logistic_regression(rng):
    age = rng.normal(size=400)
    values = (rng.logistic(size=(400, 4)) < age[:, None] - 1).astype(float)
    y = (rng.logistic(size=400) < age + values @ [1.5, -1, 0, 0]).astype(int)

    table = compute_marker_table(values, {"y": y, "age": age}, outcome="y", covariates=["age"])

    expected = [LogisticRegression(alpha=0).fit(np.column_stack([x, age]), y).coef_[0, 0] for x in values.T]
    assert set(table["change_unit"]) == {"odds ratio"}
    assert_allclose(np.log(table["change"]), expected, atol=0.02)


def test_hazard_ratio_matches_cox_regression_and_ignores_duplicated_samples(rng):
    age, signal = rng.normal(size=(2, 200))
    values = np.column_stack([10 * (0.85 * age + 0.53 * signal), rng.normal(size=200)])
    samples = {"time": rng.exponential(np.exp(0.6 * signal - 1.6 * age)), "event": rng.random(200) < 0.8, "age": age}
    roles = {"time": "time", "event": "event", "covariates": ["age"]}
    rows = np.repeat(np.arange(200), 3)
    triplicate_samples = {name: column[rows] for name, column in samples.items()} | {"subject": rows}

    table = compute_marker_table(values, samples, **roles)
    triplicate_table = compute_marker_table(values[rows], triplicate_samples, **roles)

    y = po.survival_outcome(samples["time"], samples["event"])
    expected = [CoxPHSurvivalAnalysis().fit(np.column_stack([x, age]), y).coef_[0] for x in values.T]
    assert_allclose(np.log(table["change"]), expected, rtol=0.03, atol=0.002)
    assert_allclose(triplicate_table[INTERVAL_COLUMNS], table[INTERVAL_COLUMNS], rtol=0.02)


def test_change_matches_regression_slope_for_numeric_outcome(rng):
    values = rng.normal(size=(N_SAMPLES, 3))
    y = 70 + 4 * values[:, 0] + rng.normal(size=N_SAMPLES)

    table = compute_marker_table(values, {"y": y})

    assert_allclose(table["change"], [stats.linregress(x, y).slope for x in values.T], atol=1e-3)


def test_change_has_no_interval_for_exact_fit(rng):
    y, groups = make_pairs(30)
    values = np.column_stack([3 * y + groups, rng.normal(size=60)])

    table = compute_marker_table(values, {"y": y, "subject": groups}, outcome="y", group="subject", confounders="none")

    assert table["change"].iloc[0] == pytest.approx(3)
    assert table[INTERVAL_COLUMNS].iloc[0].isna().all()


@pytest.mark.parametrize("task", ROLES)
def test_change_follows_direction_despite_outliers(rng, task):
    state = np.sort(rng.normal(size=120))
    values = rng.normal(size=(120, 6))
    values[:, :2] += state[:, None]
    values[-4:, 0] = -100
    samples = {"label": state > 0, "number": state, "time": np.exp(-state), "event": True}

    table = compute_marker_table(values, samples, confounders="none", **ROLES[task])[:2]

    assert table["is_marker"].all()
    assert table["change_basis"].tolist() == ["ranks", "values"]
    assert (get_change_signs(table) == np.sign(table["effect"])).all()
    assert 0.3 < table["change"].iloc[0] / table["change"].iloc[1] < 1.5


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_change_follows_direction_in_labor_cohort():
    markers = compute_cohort_markers(read_shared_cohort("labor", outcome="value", group="subject")).query("is_marker")

    assert len(markers) > 700
    assert (get_change_signs(markers) == np.sign(markers["effect"])).all()
    assert (markers["direction"].str.startswith("higher") == (markers["effect"] > 0)).all()
