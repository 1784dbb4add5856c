"""Parsing classes, numbers and follow-up from the sample table."""

import numpy as np
import pytest

import polyomic as po
from tests.helpers.cohorts import make_small_cohort, make_small_tables


def make_cohort_with_column(values, **roles):
    """Return a cohort whose sample table has `values` in the column `x`."""
    views, samples = make_small_tables(len(values))
    return po.Cohort(views, samples.assign(x=values), **roles)


@pytest.mark.parametrize(
    ("values", "expected_task", "expected_levels"),
    [
        (["Early", "early ", "LATE", "late", "late", "early"], "classification", ["early", "late"]),
        (["AA", "Aa", "aa"], "classification", ["AA", "Aa", "aa"]),
        (["1", "0.0", "1.0", "0"], "classification", [0, 1]),
        ([True, False], "classification", ["False", "True"]),
        (["1,5", "2,25", "3"], "regression", [1.5, 2.25, 3]),
        (list(range(11)), "regression", list(range(11))),
    ],
)
def test_read_outcome_infers_task_and_levels(values, expected_task, expected_levels):
    cohort = make_cohort_with_column(values, outcome="X")

    assert (cohort.task, np.unique(cohort.y).tolist()) == (expected_task, expected_levels)


def test_read_outcome_follows_task_and_classes_settings():
    assert make_small_cohort(outcome="fold").task == "classification"
    assert make_cohort_with_column([1, 2, 3], outcome="x", task="regression").y.dtype == float
    assert set(make_small_cohort(outcome="grade", classes=["LOW", "high"]).y) == {"low", "high"}


@pytest.mark.parametrize("missing_token", ["Not Reported", "unknown", "[Not Available]", "-999"])
def test_read_outcome_treats_missing_tokens_as_no_class(missing_token):
    classes = ["0", "1"] if missing_token == "-999" else ["negative", "positive"]
    cohort = make_cohort_with_column(np.resize([*classes, missing_token, missing_token], 80), outcome="x")

    assert (len(cohort), np.unique(cohort.y).astype(str).tolist()) == (40, classes)


@pytest.mark.parametrize(
    ("values", "event_value"),
    [
        (["Dead", "alive"], None),
        (["1:DECEASED", "0:LIVING"], None),
        (["1.0", "0.0"], None),
        ([True, False], None),
        ([2, 1], "2"),
    ],
)
def test_read_outcome_parses_standard_or_named_event_labels(values, event_value):
    cohort = make_cohort_with_column(values, time="time", event="x", event_value=event_value)

    assert cohort.y["event"].tolist() == [True, False]


def test_read_outcome_rejects_event_column_named_like_censoring():
    views, samples = make_small_tables()

    with pytest.raises(po.InputError, match="may mark the samples without an event") as raised:
        po.Cohort(views, samples.rename(columns={"event": "censored"}), time="time", event="censored")
    assert (raised.value.code, raised.value.setting) == ("ambiguous_input", "event_value")


def test_read_outcome_rejects_times_missing_for_censored_samples():
    views, samples = make_small_tables()
    samples["time"] = samples["time"].where(samples["event"] == 1, "'--")

    with pytest.raises(po.InputError, match=r"samples without an event have no time.*EVENT_COLUMN,CENSORING"):
        po.Cohort(views, samples, time="time", event="event")


def test_survival_groups_exclude_samples_censored_by_horizon():
    views, samples = make_small_tables(5)
    samples = samples.assign(time=[5, 10, 10, 11, 11], event=[0, 1, 0, 0, 1])
    cohort = po.Cohort(views, samples, time="time", event="event", survival_groups=10)

    assert cohort.y.tolist() == ["short", "long", "long"]
    assert "Left out 2 samples with no follow-up, or censoring by 10" in cohort.notes[-1]
