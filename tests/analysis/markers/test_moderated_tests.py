"""Markers of small studies: the choice of test, power, error control and undetected values."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyomic.analysis.markers.association import compute_association_tests
from polyomic.analysis.markers.contrasts import build_contrast_table
from polyomic.analysis.markers.power import estimate_detectable_effects
from polyomic.analysis.qc.confounders.record import build_numeric_confounder
from polyomic.parallel import WorkerPool
from tests.helpers.marker_tables import build_testers, get_marker_indices


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_tests(testers):
    return compute_association_tests(testers, WorkerPool(1)).loc["v"]


def make_depth_confounder(tester):
    confounder = build_numeric_confounder("depth:v", tester.normalised_view.log_depth, tester.unadjusted_design)
    return replace(confounder, view="v")


@pytest.mark.parametrize(
    ("sizes", "is_binary", "expected_name", "expected_reason"),
    [
        ((2, 2), False, "moderated t-test with a mean-variance trend", "the smallest group has 2 samples"),
        ((24, 30, 30), False, "moderated F-test with a mean-variance trend", "the smallest group has 24 samples"),
        ((25, 25), False, "rank test", "the smallest group has 25 samples"),
        ((10, 190), False, "rank test", "it has 200 samples"),
        ((10, 10), True, "rank test", "most of its values are zeros or small integers"),
    ],
)
def test_tester_chooses_test_from_design(rng, sizes, is_binary, expected_name, expected_reason):
    values = rng.normal(size=(sum(sizes), 20))
    y = np.repeat(list("abc")[: len(sizes)], sizes)

    tester = build_testers(values > 0 if is_binary else values, {"y": y})["v"]

    assert (tester.test_name, tester.test_reason) == (expected_name, expected_reason)


@pytest.mark.parametrize("class_size", [2, 3])
def test_counts_give_planted_markers_although_depth_follows_class(rng, class_size):
    y = np.arange(2 * class_size) % 2
    log_means = rng.uniform(-1, 11, 1500) + y[:, None] + rng.normal(0, 0.2, (len(y), 1500))
    log_means[:, :60] = 8 + y[:, None] + np.outer(y, np.resize([2, -2], 60)) + rng.normal(0, 0.2, (len(y), 60))
    counts = rng.poisson(2**log_means)
    confounder = make_depth_confounder(build_testers(counts, {"y": y}, "counts")["v"])

    tests = run_tests(build_testers(counts, {"y": y}, "counts", [confounder]))

    assert tests["is_marker"][:60].all()
    assert tests["is_marker"][60:].sum() <= 8
    assert tests["frequency"].isna().all()


def test_counts_have_few_false_markers_for_broad_signal_in_one_direction(rng):
    y = np.arange(12) % 2
    is_planted = np.arange(1500) % 5 < 2
    counts = rng.poisson(2 ** (rng.uniform(6, 11, 1500) + np.outer(y, is_planted) + rng.normal(0, 0.3, (12, 1500))))

    is_marker = run_tests(build_testers(counts, {"y": y}, "counts"))["is_marker"]

    assert is_marker[is_planted].mean() > 0.95
    assert is_marker[~is_planted].sum() < 0.06 * is_marker.sum()


@pytest.mark.parametrize("design", ["pairs", "replicates", "paired replicates", "number", "three classes"])
def test_p_values_are_uniform_for_noise(rng, design):
    indices = np.arange(24)
    subjects, y = {
        "pairs": (indices // 2, indices % 2),
        "replicates": (indices // 4, indices // 12),
        "paired replicates": (indices // 6, indices // 3 % 2),
        "number": (indices, rng.normal(size=24)),
        "three classes": (indices, np.array(list("abc"))[indices % 3]),
    }[design]
    cells = np.unique(np.column_stack([subjects, np.unique(y, return_inverse=True)[1]]), axis=0, return_inverse=True)[1]
    age = rng.normal(size=24)[subjects]
    noise = (
        rng.normal(size=(24, 2000))[subjects] + rng.normal(size=(24, 2000))[cells] + 0.3 * rng.normal(size=(24, 2000))
    )
    values = noise * rng.lognormal(0, 0.3, 2000) + np.outer(age, rng.normal(size=2000))
    values[rng.random(values.shape) < 0.03] = np.nan

    tests = run_tests(build_testers(values, {"y": y, "id": subjects, "age": age}, group="id", covariates=["age"]))

    assert 0.035 < (tests["p_value"] < 0.05).mean() < 0.065
    assert tests["is_marker"].sum() <= 1


def test_outlier_in_small_group_gives_no_marker_beside_large_group(rng):
    values = rng.normal(size=(43, 100))
    values[0, :5] = 40

    assert not run_tests(build_testers(values, {"y": np.arange(43) < 3}))["is_marker"].any()


@pytest.mark.parametrize("class_size", [3, 12])
def test_protein_detected_only_in_cases_is_marker_in_small_study(rng, class_size):
    y = np.arange(2 * class_size) % 2
    log_values = rng.normal(24, 1.5, 600) + rng.normal(0, 0.4, (len(y), 600))
    log_values[:, :10] = rng.normal(0, 0.4, (len(y), 10)) + np.where(y, 25, 18)[:, None]

    tests = run_tests(build_testers(np.where(log_values > 21.5, 2**log_values, 0), {"y": y}, "intensity"))

    assert set(range(10)) <= get_marker_indices(tests)
    assert tests["is_marker"].sum() <= 12
    assert (tests["effect"][:10] > 0).all()


@pytest.mark.parametrize("trap", ["dropout", "depth", "bloom"])
@pytest.mark.parametrize("class_size", [5, 20])
def test_technical_difference_gives_no_false_marker_in_small_study(rng, trap, class_size):
    y = np.arange(2 * class_size)[:, None] % 2
    amounts = 2 ** (rng.normal(5, 3, 400) + rng.normal(0, 0.5, (len(y), 400)))
    if trap == "dropout":
        values, kind = amounts * (rng.random(amounts.shape) > 0.1 + 0.15 * y), "intensity"
    elif trap == "depth":
        values, kind = np.log2(rng.poisson(amounts * (1 + y) * rng.lognormal(0, 0.25, y.shape)) + 1), "log_counts"
    else:
        amounts[:, :1] += 3 * y * amounts.sum(axis=1, keepdims=True)
        values, kind = amounts / amounts.sum(axis=1, keepdims=True), "composition"

    tests = run_tests(build_testers(values, {"y": y[:, 0]}, kind))

    assert get_marker_indices(tests) == ({0} if trap == "bloom" else set())


@pytest.mark.parametrize("class_size", [8, 40])
def test_single_zero_keeps_marker_although_depth_is_confounder(rng, class_size):
    y = np.arange(2 * class_size) % 2
    log_values = rng.normal(20, 1, 200) + 2 * y[:, None] + rng.normal(0, 0.3, (len(y), 200))
    log_values[:, :2] = log_values[:, [0]] + y[:, None]
    values = 2**log_values
    values[0, 1] = 0
    confounder = make_depth_confounder(build_testers(values, {"y": y}, "intensity")["v"])

    tests = run_tests(build_testers(values, {"y": y}, "intensity", [confounder]))

    assert tests["is_marker"][:2].all()
    assert_allclose(*np.log(tests["p_value"][:2]), rtol=0.15)


@pytest.mark.parametrize("class_size", [4, 40])
def test_detectable_effect_has_stated_power(rng, class_size):
    y = np.arange(2 * class_size) % 2
    values = rng.normal(size=(len(y), 600)) * rng.lognormal(0, 0.2, 600)
    detectable = estimate_detectable_effects(build_testers(values, {"y": y})).iloc[0]

    table = build_contrast_table(build_testers(values + detectable["change"] * y[:, None], {"y": y}), WorkerPool(1))

    assert detectable[["n_tested", "change_unit"]].tolist() == [600, "difference"]
    assert (table["p_value"] < 0.05 / 600).mean() == pytest.approx(0.8, abs=0.1)


def test_detectable_effect_is_missing_where_no_p_value_can_be_small_enough(rng):
    testers = build_testers(rng.integers(0, 3, (12, 300)), {"y": np.arange(12) % 2})

    assert estimate_detectable_effects(testers)["change"].isna().all()
