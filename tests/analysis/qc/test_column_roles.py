"""The roles of unused columns, and the test of their effect on the views."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.analysis.qc.confounders.variation import VariationTest
from polyomic.data.view import View
from polyomic.stats.design import Design
from polyomic.stats.tasks import make_task
from tests.analysis.qc.builders import LABELS, N_FEATURES, N_SAMPLES, make_cohort

#: Four levels, of which the first two hold 80% of the cases.
BATCHES = np.where(np.arange(N_SAMPLES) // 2 % 5, 2 * (1 - LABELS), 2 * LABELS) + np.arange(N_SAMPLES) // 10 % 2


def make_batch_values(levels=BATCHES):
    rng = np.random.default_rng(0)
    return rng.normal(size=(N_SAMPLES, N_FEATURES)) + rng.normal(0, 0.3, (levels.max() + 1, N_FEATURES))[levels]


def get_role(values, name, column, **roles):
    """Return the column's role and source, and whether it is adjusted for."""
    check = po.check(make_cohort(values, {name: column}, **roles))
    row = check.assumptions.set_index("subject").loc[name]
    return row["value"], row["source"], name in check.confounders


@pytest.mark.parametrize(
    ("name", "role"),
    [
        *[(name, "technical") for name in ("batch", "Plate ID", "site_id", "Centre")],
        *[(name, "trait") for name in ("stage", "Subtype", "tumor_grade")],
        *[(name, "undecided") for name in ("origin", "study_group", "tumour_site", "processing_stage", "x1")],
    ],
)
def test_check_takes_role_from_whole_name_only(name, role):
    assert get_role(make_batch_values(), name, BATCHES) == (role, "inferred", role != "trait")


def test_check_takes_dates_as_technical_unless_of_birth_or_death():
    dates = [f"2024-03-{10 + level}" for level in BATCHES]

    assert get_role(make_batch_values(), "measured", dates) == ("technical", "inferred", True)
    assert get_role(make_batch_values(), "date_of_birth", dates) == ("trait", "inferred", False)


def test_check_takes_role_from_labels_that_name_batches():
    assert get_role(make_batch_values(), "x", [f"Batch {level}" for level in BATCHES])[0] == "technical"


def test_check_follows_stated_roles():
    values = make_batch_values()

    assert get_role(values, "origin", BATCHES, confounders=["origin"]) == ("technical", "user", True)
    assert get_role(values, "batch", BATCHES, traits=["batch"]) == ("trait", "user", False)
    with pytest.raises(po.InputError, match="in both"):
        get_role(values, "x", BATCHES, traits=["x"], confounders=["x"])


def test_check_ignores_column_without_effect_on_views():
    assert get_role(make_batch_values(0 * BATCHES), "origin", BATCHES) == ("unrelated", "inferred", False)


def test_check_ignores_finer_diagnosis_with_missing_values():
    diagnosis = LABELS * (1 + np.arange(N_SAMPLES) // 2 % 2)
    labels = pd.Series(diagnosis).mask(np.arange(N_SAMPLES) % 7 == 0).to_numpy()

    assert get_role(make_batch_values(diagnosis), "study_group", labels) == ("trait", "inferred", False)


def test_check_tells_batch_numbers_from_integer_measurement():
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 8, N_SAMPLES) + 5 * LABELS
    smooth_values = rng.normal(size=(N_SAMPLES, N_FEATURES)) + np.outer(numbers, rng.normal(0, 0.3, N_FEATURES))

    assert get_role(make_batch_values(numbers), "x", numbers)[0] == "undecided"
    assert get_role(smooth_values, "x", numbers)[0] == "trait"


def test_check_leaves_covariate_undecided_if_its_numbers_act_as_codes():
    rng = np.random.default_rng(0)
    linear_values = rng.normal(size=(N_SAMPLES, N_FEATURES)) + np.outer(BATCHES, rng.normal(0, 0.3, N_FEATURES))

    assert list(po.check(make_cohort(make_batch_values(), {"x": BATCHES}, covariates=["x"])).confounders) == ["x"]
    assert not po.check(make_cohort(linear_values, {"x": BATCHES}, covariates=["x"])).confounders


def test_check_tells_run_order_from_continuous_measurement():
    rng = np.random.default_rng(0)
    measurement = LABELS + rng.normal(size=N_SAMPLES)
    order = measurement.argsort().argsort()
    values = rng.normal(size=(N_SAMPLES, N_FEATURES)) + np.outer(measurement, rng.normal(0, 0.5, N_FEATURES))

    assert get_role(values, "x", order)[0] == "undecided"
    assert get_role(values, "x", measurement)[0] == "trait"


def test_check_ignores_level_of_two_samples():
    values = make_batch_values(0 * BATCHES)
    is_rare = np.isin(np.arange(N_SAMPLES), [1, 3])
    values[is_rare] += 3

    assert not get_role(values, "site", is_rare)[2]


@pytest.mark.parametrize("samples_per_subject", [1, 4])
def test_variation_test_holds_its_level_for_random_columns(samples_per_subject):
    rng = np.random.default_rng(0)
    subjects = np.arange(N_SAMPLES) // samples_per_subject
    factors = rng.normal(size=(N_SAMPLES, 3))[subjects]
    values = factors @ rng.normal(size=(3, N_FEATURES)) + rng.standard_t(4, (N_SAMPLES, N_FEATURES))
    view = View(values.astype(np.float32), pd.RangeIndex(N_FEATURES), np.ones(N_SAMPLES, dtype=bool))
    y = subjects % 2
    task = make_task(y, "classification")
    test = VariationTest({"v": view}, Design.fit(task, task.encode_target(y), subjects))

    p_values = np.array([test.compute_p_value(np.eye(3)[rng.integers(0, 3, N_SAMPLES)[subjects]]) for _ in range(400)])

    assert 0.02 < np.mean(p_values < 0.1) < 0.14
    assert np.mean(p_values < 0.01) < 0.025


@pytest.mark.parametrize("group_size", [2, 3])
def test_find_markers_claims_nothing_when_batch_equals_class_in_small_study(group_size):
    labels = np.repeat([0, 1], group_size)
    values = np.random.default_rng(0).normal(size=(len(labels), N_FEATURES))
    values[:, :20] += 10 * labels[:, None]

    def find_markers(**columns):
        samples = pd.DataFrame({"y": labels, **columns})
        return po.find_markers(po.Cohort({"v": pd.DataFrame(values).add_prefix("f")}, samples, outcome="y"), jobs=1)

    confounded = find_markers(batch=labels + 1)

    assert find_markers().markers["is_marker"].sum() >= 20
    assert not confounded.markers["is_marker"].any()
    assert any("so closely that their effects cannot be separated" in flag for flag in confounded.check.flags)
