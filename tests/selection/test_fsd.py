import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import ks_2samp

import polyomic as po
from tests.helpers.cohorts import make_small_cohort
from tests.selection.helpers import make_classification_data

pytestmark = pytest.mark.filterwarnings("ignore:ks_2samp")


def compute_ks_p_value(first, second):
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    return ks_2samp(first, second).pvalue if len(first) and len(second) else np.nan


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    n_samples=st.integers(12, 90),
    n_classes=st.integers(2, 3),
    decimals=st.sampled_from([0, 1, 9]),
    missing_fraction=st.sampled_from([0, 0.3]),
)
def test_fsd_matches_scipy_with_ties_missing_values_and_several_classes(
    seed, n_samples, n_classes, decimals, missing_fraction
):
    alpha = 0.2
    X, y = make_classification_data(n_samples, n_features=8, n_informative=6, n_classes=n_classes, seed=seed)
    X[:, :3] -= 2 * (y == 1)[:, None]
    X = np.where(np.random.default_rng(seed).random(X.shape) < missing_fraction, np.nan, X.round(decimals))
    tested_classes = range(1 if n_classes == 2 else n_classes)

    def has_class_difference(column, labels):
        p_values = [compute_ks_p_value(column[labels == label], column[labels != label]) for label in tested_classes]
        return any(p_value * len(tested_classes) < alpha for p_value in p_values)

    def is_passed(column, rows):
        return (
            compute_ks_p_value(column[rows], column) > alpha
            and has_class_difference(column, y)
            and has_class_difference(column[rows], y[rows])
        )

    selector = po.FSD(alpha=alpha, n_subsets=4, random_state=seed).fit(X, y)

    expected = np.array([sum(is_passed(column, rows) for rows in selector.subsets_) for column in X.T])
    assert_array_equal(selector.counts_, expected)
    assert_array_equal(selector.get_support(), expected / 4 > selector.threshold)


def test_fsd_counts_match_reference_implementation(shared):
    X, y = make_classification_data(n_samples=121, n_features=150, n_informative=90)
    X[:, ::2] = X[:, ::2].round()
    compute_reference_counts = runpy.run_path(str(shared / "baselines" / "plain.py"))["fsd"]

    selector = po.FSD().fit(X, y)

    assert_array_equal(selector.counts_, compute_reference_counts(X, y, selector.subsets_))
    assert len(np.unique(selector.counts_)) > 5


def test_fsd_subsets_are_stratified_and_omit_early_censoring():
    cohort = make_small_cohort("survival")
    time, event = cohort.y["time"], cohort.y["event"]
    horizon = np.median(time[event])

    for rows in po.FSD().fit(cohort.views["rna"].values, cohort.y).subsets_:
        assert (time[rows] > horizon).sum() == round(0.3 * (time > horizon).sum())
        assert event[rows][time[rows] <= horizon].all()
