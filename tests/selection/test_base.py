"""The behaviour that all selectors share, and their construction by name."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import polyomic as po
from polyomic.selection import make_selector
from tests.helpers.cohorts import SELECTORS, make_fast_estimator, make_small_cohort
from tests.selection.helpers import make_classification_data


@pytest.mark.parametrize("selector_class", [cls for cls in SELECTORS if cls not in (po.PCA, po.Pathways)])
def test_selector_finds_informative_features_in_array(selector_class):
    X, y = make_classification_data()
    is_search = selector_class in (po.GeneticAlgorithm, po.SimulatedAnnealing)
    selector = selector_class(n_features=10) if is_search else make_fast_estimator(selector_class)

    selected = selector.fit(X, y).get_support(indices=True)

    assert (selected < 5).sum() >= 3
    assert len(selected) <= 30
    assert_array_equal(selector.transform(X), X[:, selected])
    assert selector.get_feature_names_out().tolist() == [f"x{column}" for column in selected]
    assert make_pipeline(selector, LogisticRegression()).fit(X, y).score(X, y) > 0.75


@pytest.mark.parametrize("task", ["regression", "survival"])
@pytest.mark.parametrize("name", ["fsd", "anova:0.2", "lasso", "rfe", "ga:5", "sa:5"])
def test_selector_finds_informative_features_for_other_tasks(name, task):
    support = make_selector(name).fit(make_small_cohort(task, n=150)).by_view_["rna"].get_support()

    assert support[:24].mean() > 3 * support[24:].mean()


@pytest.mark.parametrize(
    ("name", "expected"), [("rfe", 10), ("ga:7", 7), ("sa:7", 7), ("ga:500", 100), ("anova+rfe:0.5", 15)]
)
def test_selector_keeps_requested_number_of_features(name, expected):
    assert make_selector(name).fit(*make_classification_data()).get_support().sum() == expected


@pytest.mark.parametrize(
    ("name", "message"), [("fds", "no selector 'fds'"), ("fsd:2", "Try fsd:0.2"), ("pca:x", "Try pca:50")]
)
def test_make_selector_rejects_invalid_name(name, message):
    with pytest.raises(po.InputError, match=message):
        make_selector(name)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("selector_class", SELECTORS)
def test_selector_passes_scikit_learn_checks(selector_class):
    check_estimator(make_fast_estimator(selector_class))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("selector_class", SELECTORS)
def test_set_output_applies_to_tables_but_not_cohorts(selector_class):
    cohort = make_small_cohort()
    selector = make_fast_estimator(selector_class).set_output(transform="pandas")

    transformed = selector.fit_transform(cohort.frame("rna"), cohort.y)

    assert isinstance(transformed, pd.DataFrame)
    assert transformed.index.equals(cohort.sample_ids)
    assert transformed.columns.tolist() == selector.get_feature_names_out().tolist() != []
    with config_context(transform_output="pandas"):
        assert isinstance(make_fast_estimator(selector_class).fit_transform(cohort), po.Cohort)
