"""The settings `entry` and `weights`: their validation, and the questions on columns that look like them."""

import numpy as np
import pytest

import polyomic as po
from polyomic.analysis.qc.sampling import list_sampling_assumptions
from polyomic.exceptions import InputError
from polyomic.findings.assumptions import describe_open_assumptions
from polyomic.stats.tasks import make_task
from tests.helpers.sampling import SURVIVAL_ROLES, draw_late_entry_sample, make_cohort, simulate_population

LATE = draw_late_entry_sample(simulate_population(300))
TABLE = LATE.assign(w=np.where(LATE["event"], 1, 6.5))
BODY_WEIGHTS = np.random.default_rng(0).normal(75, 12, len(TABLE)).round()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("weight", TABLE["w"], ["weights"]),
        ("column7", TABLE["w"], ["weights"]),
        ("samplingWeight", BODY_WEIGHTS, ["weights"]),
        ("weight", BODY_WEIGHTS, []),
        ("status", 2 - TABLE["event"], []),
        ("entry_days", TABLE["start"], ["entry"]),
        ("days_to_relapse", TABLE["start"], []),
        ("age_at_entry", np.minimum(BODY_WEIGHTS, TABLE["time"] - 0.5), []),
    ],
)
def test_assumptions_ask_only_about_plain_design_columns(name, values, expected):
    cohort = make_cohort(TABLE.drop(columns=["w", "start"]).assign(**{name: values}), **SURVIVAL_ROLES)

    assert [assumption.setting for assumption in list_sampling_assumptions(cohort, make_task(cohort.y))] == expected


def test_check_questions_are_closed_by_either_answer():
    table = TABLE.drop(columns=["label", "grade", "number"])

    def list_questions(**roles):
        return describe_open_assumptions(po.check(make_cohort(table, **SURVIVAL_ROLES, **roles)).assumptions)

    answers = [(setting.name, setting.value) for question in list_questions() for setting in question.settings]
    assert answers == [("weights", "w"), ("traits", ["w"]), ("entry", "start"), ("traits", ["start"])]
    assert list_questions(weights="w", entry="start") == list_questions(traits=["w", "start"]) == []


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({"w": TABLE["w"].where(TABLE["event"] == 0)}, {"weights": "w"}, "no positive weight"),
        ({"w": 1 / TABLE["w"]}, {"weights": "w"}, "sampling probabilities"),
        ({}, {"weights": "w", "covariates": ["w"]}, "cannot be adjusted"),
        ({}, {"entry": "start", "confounders": ["start"]}, "cannot be adjusted"),
        ({}, {"entry": "time"}, "column of the outcome"),
        ({"time": TABLE["time"] - TABLE["start"]}, {"entry": "start"}, "same origin"),
        ({"event": TABLE["event"] * (1 + (TABLE["x3"] > 0))}, {"entry": "start", "competing": "2"}, "cause-specific"),
        ({}, {"entry": "start", "survival_groups": 700}, "horizon"),
        ({"days": TABLE["time"], "years": TABLE["start"] / 365}, {"entry": "years", "time": "days"}, "different units"),
    ],
)
def test_fit_refuses_invalid_design(columns, roles, message):
    with pytest.raises(InputError, match=message):
        po.Linear().fit(make_cohort(TABLE.assign(**columns), **SURVIVAL_ROLES | roles))


def test_cohort_excludes_samples_without_time_at_risk():
    table = TABLE.assign(start=TABLE["start"].mask(np.arange(len(TABLE)) < 3, TABLE["time"]))

    cohort = make_cohort(table, **SURVIVAL_ROLES, entry="start", weights="w")

    assert cohort.notes[0].samples == sorted(table.index[:3])
    assert (cohort[10:20].weights == table["w"][13:23]).all()
