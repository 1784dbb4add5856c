"""Cut-offs and prediction intervals, evaluated on new samples."""

import numpy as np
import pytest

import polyomic as po
from polyomic.stats.metrics import make_scorer
from tests.helpers.cohorts import make_small_cohort


def compute_decision_metric(model, cohort, metric):
    link = model.predictor_.link
    scorer = make_scorer(link, cohort.y)
    table = scorer.build_prediction_table(cohort.y, link, model.raw_scores(cohort))
    return scorer.to_binary_predictions(table).compute_decision_metrics(None)[metric].value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "cutoff", "metric", "expected"),
    [
        ("classification", "sensitivity=0.9", "sensitivity", 0.9),
        ("classification", "Specificity = 80%", "specificity", 0.8),
        ("survival", "sensitivity=0.9", "sensitivity", 0.9),
    ],
)
def test_cutoff_attains_its_target_on_new_samples(task, cutoff, metric, expected):
    test_cohort = make_small_cohort(task, n=1000, effect=0.4, seed=99)
    models = [po.Panel(10, cutoff=cutoff).fit(make_small_cohort(task, 100, 0.4, seed)) for seed in range(10)]

    values = [compute_decision_metric(model, test_cohort, metric) for model in models]

    assert np.mean(values) == pytest.approx(expected, abs=0.04)


def test_cutoff_accepts_decimal_comma_and_youden():
    cohort = make_small_cohort(effect=0.4)

    assert po.Panel(5, cutoff="0,3").fit(cohort).predictor_.link.cutoff == 0.3
    assert 0.2 < po.Panel(5, cutoff="youden").fit(cohort).predictor_.link.cutoff < 0.7


@pytest.mark.parametrize("cutoff", ["sensitivity=90", "best", 1.5])
def test_study_rejects_invalid_cutoff(cutoff):
    with pytest.raises(po.InputError, match="Give prevalence, youden"):
        po.run(make_small_cohort(effect=0.4), cutoff=cutoff)


def test_study_rejects_cutoff_for_three_classes_without_positive_class():
    with pytest.raises(po.InputError, match=r"[-`]positive"):
        po.run(make_small_cohort(outcome="grade"), cutoff=0.5)


def test_decision_is_positive_class_against_rest_for_three_classes():
    cohort = make_small_cohort(outcome="grade", positive="high")

    assert set(po.predict(po.Panel(5).fit(cohort), cohort).predictions["decision"]) == {"high", "not high"}


def test_prediction_intervals_have_90_percent_coverage():
    test_cohort = make_small_cohort("regression", n=1000, seed=99)
    is_covered = []
    for seed in range(8):
        predictor = po.Panel(10).fit(make_small_cohort("regression", 150, seed=seed)).predictor_
        columns = predictor.link.build_prediction_columns(predictor.raw_scores(test_cohort))
        is_covered.append((columns["low"] <= test_cohort.y) & (test_cohort.y <= columns["high"]))

    assert 0.88 <= np.mean(is_covered) <= 0.93
