"""Undetected values, from the input table to tests, models and predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from polyomic.data.detection import UNDETECTED, average_replicates

SCALES = {
    "log ratios": lambda values: values - 10,
    "logged intensities": lambda values: values + 10,
    "intensities": np.exp2,
    "concentrations": lambda values: np.exp2(values - 10),
}


def make_on_off_tables(scale):
    """Return a view in which only cases detect the feature `f0`, and its sample table."""
    rng = np.random.default_rng(0)
    sample_ids = [f"s{index:02}" for index in range(40)]
    view = pd.DataFrame(SCALES[scale](rng.normal(10, 1, (40, 12))), sample_ids).add_prefix("f")
    view.iloc[::2, 0] = UNDETECTED
    view.iloc[1, 1] = np.nan
    return view, pd.DataFrame({"label": ["control", "case"] * 20}, sample_ids)


def test_cohort_keeps_undetected_missing_and_zero_apart():
    view = pd.DataFrame({"x": [UNDETECTED, np.nan, 0], "y": [UNDETECTED, 1, 2]}, list("abc"), dtype="float32")
    cohort = po.Cohort({"v": view})
    assert_array_equal(cohort.frame("v"), view)
    assert_array_equal(cohort[[2, 0]].frame("v"), view.iloc[[2, 0]])


def test_average_replicates_is_undetected_only_without_detected_value():
    table = pd.DataFrame([[UNDETECTED, UNDETECTED, np.nan, 1], [4, np.nan, np.nan, 3]])
    assert_array_equal(average_replicates(table, np.array(["a", "a"])), [[4, UNDETECTED, np.nan, 2]])


@pytest.mark.parametrize("scale", SCALES)
def test_preprocessor_puts_undetected_values_at_training_limit(scale):
    view, samples = make_on_off_tables(scale)
    cohort = po.Cohort({"v": view}, samples, outcome="label")
    preprocessor = po.Preprocessor().fit(cohort)
    prepared = preprocessor.transform(cohort).frame("v")
    assert prepared["f0"].iloc[::2].max() <= prepared["f0"].iloc[1::2].min()
    assert prepared.at["s01", "f1"] == 0
    assert_allclose(preprocessor.transform(po.Cohort({"v": view[:1]})).frame("v"), prepared[:1], atol=1e-5)


@pytest.mark.parametrize("scale", SCALES)
def test_preprocessor_gives_low_value_if_training_had_no_undetected_value(scale):
    view, _ = make_on_off_tables(scale)
    preprocessor = po.Preprocessor().fit(po.Cohort({"v": view[1::2]}))
    assert preprocessor.transform(po.Cohort({"v": view[:1]})).frame("v").at["s00", "f0"] < -1.5


@pytest.mark.slow
@pytest.mark.parametrize("scale", ["log ratios", "intensities"])
def test_run_finds_on_off_marker(scale):
    view, samples = make_on_off_tables(scale)
    result = po.run(po.Cohort({"v": view}, samples, outcome="label"), models=["linear"], folds=3, jobs=1)
    markers = result.markers.set_index("feature")
    assert markers.index[markers["is_marker"]].tolist() == ["f0"]
