"""The scikit-learn interface and the input checks of `Model`."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

import polyomic as po
from tests.helpers.cohorts import make_small_cohort, make_small_tables


def test_fit_keeps_cohort_task_when_y_is_given():
    integer_labels = make_small_cohort(outcome="fold").y
    cohort = po.Cohort(*make_small_tables(), outcome="fold", task="regression")
    assert po.Linear().fit(cohort, integer_labels).about_["task"] == "regression"


def test_fit_aligns_series_by_sample_id():
    views, samples = make_small_tables()
    cohort = po.Cohort(views)
    model = po.Linear().fit(cohort, samples["label"].sample(frac=1, random_state=0))
    assert_array_equal(model.predict_proba(cohort), po.Linear().fit(make_small_cohort()).predict_proba(cohort))


def test_fit_rejects_cohort_with_one_group():
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples.assign(subject="p0"), outcome="label", group="subject")
    with pytest.raises(po.InputError, match="in one group") as error:
        po.Linear().fit(cohort)
    assert (error.value.code, error.value.setting) == ("insufficient_data", "group")


def test_sklearn_tags_follow_task_parameter():
    assert is_classifier(po.Fusion())
    assert is_regressor(po.Fusion(task="regression"))
    assert not is_classifier(po.Fusion(task="survival"))


def test_model_works_in_pipeline_grid_search_and_cross_val_predict():
    cohort = make_small_cohort()
    pipeline = make_pipeline(po.Preprocessor(), po.ANOVA(), po.Linear())
    search = GridSearchCV(pipeline, {"anova__share": [0.1, 0.5]}, cv=2, scoring="roc_auc", error_score="raise")
    assert search.fit(cohort, cohort.y).best_score_ > 0.9
    assert cross_val_predict(po.Linear(), cohort, cohort.y, cv=2, method="predict_proba").shape == (80, 2)


def test_predict_rejects_incompatible_input():
    views, samples = make_small_tables()
    model = po.Linear().fit(make_small_cohort(covariates=["age"]))
    for X, message in [
        (views["rna"], "Make it a cohort"),
        (po.Cohort({"other": views["rna"]}), "knows 'cnv', 'rna'"),
        (po.Cohort({"rna": views["cnv"]}, samples, covariates=["age"]), "0% of the training features"),
        (po.Cohort(views), "needs the covariates 'age'"),
    ]:
        with pytest.raises(po.InputError, match=message):
            model.predict(X)
