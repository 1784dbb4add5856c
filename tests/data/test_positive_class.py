"""The choice of the positive class, and its consistent use in all outputs of a study."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import polyomic as po
from polyomic.data.positive_class import choose_positive_class
from tests.helpers.cohorts import make_small_tables

NAMED_PAIRS = [
    ("IBD", "control"),
    ("tumour", "adjacent normal tissue"),
    ("treated", "untreated"),
    ("dex", "untreated"),
    ("infected", "uninfected"),
    ("responder", "non-responder"),
    ("CD", "nonIBD"),
    ("R", "NR"),
    ("symptomatic", "asymptomatic"),
    ("active", "inactive"),
    ("relapse", "no relapse"),
    ("unhealthy", "healthy"),
    ("abnormal", "normal"),
    ("not normal", "normal"),
    ("unstable", "stable"),
    ("MSI-H", "MSS"),
    ("AD", "CN"),
    ("KO", "WT"),
    ("mutant", "wild-type"),
    ("ER+", "ER-"),
    ("HPV positive", "HPV negative"),
    ("cancer", "cancer-free"),
    ("drug", "placebo"),
    ("dead", "alive"),
    ("Yes", "No"),
    ("True", "False"),
    ("M1", "M0"),
    (1, 0),
    (1, -1),
]


@pytest.mark.parametrize(("positive", "reference"), NAMED_PAIRS)
def test_choose_positive_class_follows_names_at_any_prevalence(positive, reference):
    for n_positive in (2, 5, 8):
        y = np.array([positive] * n_positive + [reference] * (10 - n_positive))
        assert choose_positive_class(y)[0] == positive


@pytest.mark.parametrize(
    "labels", [("early", "late"), ("LumA", "LumB"), ("triple negative", "luminal"), (1, 2), ("F", "M")]
)
def test_choose_positive_class_returns_rarer_class_for_neutral_names(labels):
    for rare, common in (labels, labels[::-1]):
        assert choose_positive_class(np.array([rare] * 3 + [common] * 7))[0] == rare


def test_prepare_for_fit_keeps_positive_class_of_whole_cohort_in_subset():
    views, samples = make_small_tables()
    samples["label"] = ["B"] * 41 + ["A"] * 39
    cohort = po.Cohort(views, samples, outcome="label")

    assert cohort[30:].prepare_for_fit().roles.positive == "A"


def test_prepare_for_fit_spells_positive_class_as_in_outcome():
    cohort = po.Cohort(*make_small_tables(), outcome="label", positive="CONTROL")

    assert cohort.prepare_for_fit().roles.positive == "control"


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
@pytest.mark.parametrize(("positive", "positive_setting"), [("infected", None), ("uninfected", "UNINFECTED")])
def test_run_uses_one_positive_class_in_all_outputs(positive, positive_setting):
    views, samples = make_small_tables(effect=1.5)
    samples["label"] = samples["label"].map({"case": "infected", "control": "uninfected"})
    cohort = po.Cohort(views, samples[["label"]], outcome="label", positive=positive_setting)
    result = po.run(cohort, models="linear", folds=3, jobs=1)
    sign = 1 if positive == "infected" else -1

    probabilities = po.predict(result.model, cohort).predictions[f"p_{positive}"]
    assert np.corrcoef(result.model.explain(cohort).sum(axis=1), probabilities)[0, 1] > 0.8
    assert sign * result.model.coef_["rna"].iloc[:24].mean() > 0
    true_markers = result.markers.query("is_marker and view == 'rna' and feature < 'rna024'")
    assert set(true_markers["direction"]) == {f"{'higher' if sign > 0 else 'lower'} in {positive}"}
    assert (sign * true_markers["change"] > 0).all()
    assert set(result.tables["prognosis"]["group"]) == {positive}
    assert result.positive_class == result.study.positive == positive
    assert f"As a test for {positive}," in " ".join(result.answers())


def make_imbalanced_cohort(outcome="label", positive=None):
    """Return a cohort with a weak signal, in which about a quarter of the samples are cases."""
    views, samples = make_small_tables(effect=0.3)
    samples["label"] = np.where(samples["number"] > 11.5, "case", "control")
    return po.Cohort(views, samples, outcome=outcome, positive=positive)


@cache
def run_imbalanced_study(outcome, positive):
    cohort = make_imbalanced_cohort(outcome, positive)
    return cohort, po.run(cohort, models="linear", folds=3, markers=False, jobs=1)


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
@pytest.mark.parametrize(("outcome", "positive_setting"), [("label", None), ("grade", "high")])
def test_run_applies_one_cutoff_to_predictions_decisions_and_metrics(outcome, positive_setting):
    cohort, result = run_imbalanced_study(outcome, positive_setting)
    positive = positive_setting or "case"

    rows = result.predictions.query("model == 'linear'")
    is_positive = rows[f"p_{positive}"] >= rows["cutoff"]
    assert (is_positive != (rows[f"p_{positive}"] >= 0.5)).any()
    assert (is_positive == (rows["prediction"] == positive)).all()
    assert (is_positive == (rows["decision"] == positive)).all()
    scores = result.scores.query("model == 'linear'").set_index("metric")["value"]
    expected = [
        metrics.accuracy_score(rows["truth"], rows["prediction"]),
        metrics.f1_score(rows["truth"] == positive, is_positive),
        metrics.matthews_corrcoef(rows["truth"], rows["prediction"]),
    ]
    assert_allclose(scores[["accuracy", "f1", "mcc"]], expected)
    assert po.predict(result.model, cohort).predictions["prediction"].tolist() == result.model.predict(cohort).tolist()


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_base_rate_model_predicts_majority_class():
    _, result = run_imbalanced_study("label", None)

    assert set(result.predictions.query("model == 'covariates'")["prediction"]) == {"control"}


def test_estimator_predicts_most_probable_class_by_default():
    cohort = make_imbalanced_cohort()
    model = po.Linear().fit(cohort[:60])

    expected = model.classes_[model.predict_proba(cohort).argmax(axis=1)]
    assert model.predict(cohort).tolist() == expected.tolist()
    assert po.predict(model, cohort).predictions["decision"].tolist() == expected.tolist()
