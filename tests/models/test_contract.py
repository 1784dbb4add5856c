"""The contract of every exported estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from tests.helpers.cohorts import (
    MODELS,
    ROLES,
    SELECTORS,
    compute_model_metrics,
    evaluate_node,
    make_fast_estimator,
    make_small_cohort,
    make_small_tables,
    pair_with_tasks,
    shuffle_tables,
)

ESTIMATOR_CLASSES = [*MODELS, *SELECTORS, po.Preprocessor]
MIN_SCORE_BY_TASK = {"classification": 0.8, "regression": 0.6, "survival": 0.72}


def compute_output(estimator, cohort):
    """Return a model's scores or a transformer's features, indexed by sample ID."""
    if type(estimator) in MODELS:
        return pd.DataFrame(estimator.raw_scores(cohort), cohort.sample_ids)
    transformed = estimator.transform(cohort)
    return pd.concat([transformed.frame(view) for view in transformed.views], axis=1)


def test_contract_covers_every_exported_estimator():
    exports = [getattr(po, name) for name in po.__all__]
    exported_classes = {item for item in exports if isinstance(item, type) and issubclass(item, BaseEstimator)}
    assert exported_classes == {*ESTIMATOR_CLASSES, po.Factors}


@pytest.mark.parametrize(("estimator_class", "task"), pair_with_tasks(ESTIMATOR_CLASSES))
@pytest.mark.usefixtures("two_inner_folds")
def test_estimator_is_pure_order_invariant_and_picklable(estimator_class, task):
    roles = ROLES[task] | {"covariates": ["age", "sex"], "group": "subject"}
    views, samples = make_small_tables()
    train = po.Cohort(views, samples, **roles)
    test = make_small_cohort(task, seed=1, **roles)
    estimator = make_fast_estimator(estimator_class)
    with pytest.raises(NotFittedError):
        compute_output(estimator, test)

    # Fitting modifies neither the parameters nor the data.
    params_before = repr(estimator.get_params())
    rna_before = train.frame("rna")
    assert estimator.fit(train, train.y) is estimator
    assert repr(estimator.get_params()) == params_before
    pd.testing.assert_frame_equal(train.frame("rna"), rna_before)
    expected = compute_output(estimator, test)
    assert len(expected) == len(test)
    assert expected.std().max() > 0

    # The order of samples, features and views matters neither in training nor in prediction.
    fitted_to_shuffled = clone(estimator).fit(po.Cohort(*shuffle_tables(views, samples), **roles))
    assert_array_equal(compute_output(fitted_to_shuffled, test), expected)
    shuffled_output = compute_output(estimator, po.Cohort(*shuffle_tables(*make_small_tables(seed=1)), **roles))
    assert_allclose(shuffled_output.loc[expected.index], expected, atol=1e-4)

    # A sample's output does not depend on the other samples.
    row_without_cnv = int(np.flatnonzero(~test.views["cnv"].present_mask)[0])
    for row in (0, row_without_cnv):
        assert_allclose(compute_output(estimator, test[[row]]), expected.iloc[[row]], atol=1e-4)

    assert_array_equal(compute_output(pickle.loads(pickle.dumps(estimator)), test), expected)


@pytest.mark.parametrize(("model_class", "task"), pair_with_tasks(MODELS))
def test_model_finds_simulated_signal_in_cross_val_score(model_class, task):
    cohort = make_small_cohort(task)
    scores = cross_val_score(make_fast_estimator(model_class, task=task), cohort, cohort.y, cv=3, error_score="raise")
    assert scores.mean() > MIN_SCORE_BY_TASK[task]


@pytest.mark.parametrize("model_class", MODELS)
def test_predict_proba_supports_three_classes_from_any_single_view(model_class):
    model = make_fast_estimator(model_class).fit(make_small_cohort(outcome="grade"))
    views, samples = make_small_tables(seed=1)
    for view_names in (["rna", "cnv"], *([name] for name in model.needed_features())):
        test = po.Cohort({name: views[name] for name in view_names}, samples, outcome="grade")
        probabilities = model.predict_proba(test)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(test))
        assert compute_model_metrics(model, test)["auc"] > (0.6 if view_names == ["cnv"] else 0.7)


@pytest.mark.parametrize(
    "model_class", [model_class for model_class, task in pair_with_tasks(MODELS) if task == "survival"]
)
@pytest.mark.usefixtures("two_inner_folds")
def test_predict_survival_decreases_with_time_and_risk(model_class):
    cohort = make_small_cohort("survival")
    model = make_fast_estimator(model_class).fit(cohort)
    curves = model.predict_survival(cohort, [0, 10, 50, 200])
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves) <= 0).all()
    assert (np.diff(curves[np.argsort(model.predict(cohort)), 2]) <= 0).all()
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("model_class", MODELS)
@pytest.mark.usefixtures("two_inner_folds")
def test_model_predicts_base_rate_if_no_feature_is_selected(model_class):
    cohort = make_small_cohort()
    probabilities = make_fast_estimator(model_class, selector="fsd:1").fit(cohort).predict_proba(cohort)
    assert_allclose(probabilities[:, 0], (cohort.y == "case").mean(), atol=1e-3)


@pytest.mark.parametrize("model_class", MODELS)
def test_model_fits_with_constant_single_feature_and_rare_views(model_class):
    views, samples = make_small_tables()
    views |= {"flat": views["cnv"] * 0, "one": views["cnv"].iloc[:, :1], "rare": views["rna"].iloc[:4]}
    cohort = po.Cohort(views, samples, outcome="label")
    assert make_fast_estimator(model_class).fit(cohort).score(cohort) > 0.8


@pytest.mark.parametrize("model_class", [model_class for model_class in MODELS if model_class is not po.Fusion])
def test_fit_folds_score_node_reproduces_held_out_scores(model_class):
    cohort = make_small_cohort(outcome="grade", covariates=["age"])
    data = TrainingSet(cohort, selector=po.ANOVA(0.8), holdout=True)
    params = {"vote": "equal"} if model_class is po.SDGCCA else {}
    ensemble = make_fast_estimator(model_class, **params).fit_folds(data)
    expected = ensemble.held_out_scores[data.validation_mask]
    assert expected.std() > 0
    assert_allclose(evaluate_node(ensemble.score_node, cohort)[data.validation_mask], expected, atol=1e-4)
