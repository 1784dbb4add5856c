"""Metamorphic tests: the unit of a view's values changes no assay type, prediction, marker or fold change."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.preprocessing.assay_detection import infer_assay_type
from tests.helpers.cohorts import compute_cohort_markers
from tests.helpers.paths import SHARED
from tests.preprocessing.test_assay_types import ASSAYS, LABELS, VALUES, make_cohort, make_view

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")

AMOUNTS = [
    name
    for name, (_, assay_type) in ASSAYS.items()
    if assay_type in ("counts", "intensity", "composition") and name != "integer_counts"
]


def plant_fold_change(values):
    """Return `values` with the first four features twice as high in the cases."""
    view = make_view(values)
    view.iloc[:, :4] *= 1 + LABELS[:, None]
    return view


def assert_same_markers(cohort, rescaled_cohort, change_ratio=1):
    expected, actual = compute_cohort_markers(cohort), compute_cohort_markers(rescaled_cohort)
    actual = actual.loc[expected.index]

    assert expected["is_marker"].any()
    assert actual["is_marker"].tolist() == expected["is_marker"].tolist()
    assert_allclose(actual["change"] / change_ratio, expected["change"], rtol=1e-3, atol=1e-3)


@settings(max_examples=20)
@given(name=st.sampled_from([*AMOUNTS, "log_counts", "log_intensities", "log_panel"]), exponent=st.floats(-9, 9))
def test_assay_type_is_invariant_to_unit(name, exponent):
    values, expected = ASSAYS[name]
    if name.startswith("log_"):  # Logs that are scaled to end just below 1 have the range of beta values.
        exponent = 3 * round(exponent / 3)

    assert infer_assay_type(make_cohort(10**exponent * values).views["v"]) == expected


@pytest.mark.parametrize("name", ["log_counts", "log_intensities", "log_proportions"])
def test_assay_type_is_invariant_to_log_base(name):
    values, expected = ASSAYS[name]
    natural_logs = values * np.log(10 if name == "log_proportions" else 2)

    for base in (2, np.e, 10):
        assert infer_assay_type(make_cohort(natural_logs / np.log(base)).views["v"]) == expected


@settings(max_examples=15)
@given(n_features=st.integers(5, 49), exponent=st.floats(-9, 9), seed=st.integers(0, 100))
def test_small_panel_of_concentrations_is_intensity_in_any_unit(n_features, exponent, seed):
    rng = np.random.default_rng(seed)
    values = 10**exponent * 2 ** (rng.normal(0, 2, n_features) + rng.normal(0, 0.6, (len(LABELS), n_features)))

    assert infer_assay_type(make_cohort(values).views["v"]) == "intensity"


@pytest.mark.parametrize("featurewise", [False, True])
@pytest.mark.parametrize("name", ["estimated_counts", "censored_intensities", "percentages", "concentration_panel"])
def test_preprocessed_values_are_invariant_to_unit(name, featurewise):
    def preprocess(factor):
        return po.Preprocessor(featurewise=featurewise).fit_transform(make_cohort(factor * VALUES[name])).frame("v")

    expected = preprocess(1)

    for factor in (1e-9, 1e9):
        assert_allclose(preprocess(factor), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "factor"), [("estimated_counts", 1e-9), ("censored_intensities", 1e9), ("concentration_panel", 1e3)]
)
def test_markers_are_invariant_to_unit(name, factor):
    view = plant_fold_change(VALUES[name])

    assert_same_markers(make_cohort(view), make_cohort(factor * view))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["partly_estimated_counts", "counts_per_gene_length"])
def test_markers_of_small_groups_are_invariant_to_unit(name):
    view = make_view(VALUES[name])[:8]
    view.iloc[:, :20] *= 1 + 15 * LABELS[:8, None]
    samples = pd.DataFrame({"y": LABELS[:8]}, view.index)

    assert_same_markers(*(po.Cohort({"v": factor * view}, samples, outcome="y") for factor in (1, 1e9)))


def test_log_fold_change_is_on_the_scale_of_the_input():
    view = make_view(VALUES["log_intensities"] + np.outer(LABELS, np.arange(200) < 4))

    changes = compute_cohort_markers(make_cohort(1000 * view)).loc["v"].loc[view.columns[:4], "change"]

    assert_allclose(changes, 1000, rtol=0.4)


def test_fold_change_is_unshrunk_for_concentrations_below_one():
    view = plant_fold_change(VALUES["concentrations_near_one"] / 100)

    changes = compute_cohort_markers(make_cohort(view)).loc["v"].loc[view.columns[:4], "change"]

    assert_allclose(changes, 2, rtol=0.3)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(
    ("cohort_name", "view_name", "factor", "is_logged"),
    [
        ("ibd_prism", "species", 1e-9, False),
        ("ibd_prism", "metabolites", 1e3, True),
        ("pregnancy", "plasmasomalogic", 1e-6, False),
        ("cptac_coad", "mirna", 1e-3, True),
    ],
)
def test_markers_of_real_view_are_invariant_to_unit(cohort_name, view_name, factor, is_logged):
    directory = SHARED / "cohorts" / cohort_name
    view = pd.read_csv(directory / f"{view_name}.tsv.gz", sep="\t", index_col=0).T
    samples = pd.read_csv(directory / "samples.csv", index_col=0)[["label"]]

    cohorts = [po.Cohort({"v": values}, samples, outcome="label") for values in (view, factor * view)]

    assert_same_markers(*cohorts, change_ratio=factor if is_logged else 1)


@needs_shared
@pytest.mark.slow
def test_fold_change_of_real_concentrations_matches_their_geometric_means():
    directory = SHARED / "instruments"
    sheet = pd.read_excel(directory / "biocrates_webidq.xlsx", engine="openpyxl", dtype=object).dropna(
        subset="Sample bar code"
    )
    view = sheet.set_index(sheet["Sample bar code"].astype(str)).loc[:, "C0":].apply(pd.to_numeric, errors="coerce")
    samples = pd.read_csv(directory / "biocrates_webidq_samples.csv", dtype=str).set_index("Sample bar code")
    log_means = np.log(view["GCA"]).groupby(samples["Sample Description"]).mean()

    markers = compute_cohort_markers(po.Cohort({"v": view}, samples, outcome="Sample Description"))

    change = markers.at[("v", "GCA"), "change"]
    assert abs(np.log(change)) == pytest.approx(np.ptp(log_means), abs=0.15)
