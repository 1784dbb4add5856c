"""Reading the order of an ordinal outcome, and the question about classes that look ordered."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.data.ordinal import suggest_order
from polyomic.findings.assumptions import describe_open_assumptions
from tests.helpers.cohorts import make_small_tables

VIEWS = {"cnv": make_small_tables()[0]["cnv"].iloc[:24]}


def make_cohort(labels, name="stage", **roles):
    column = pd.Series(labels).take(np.arange(24) % len(labels)).set_axis(VIEWS["cnv"].index)
    return po.Cohort(VIEWS, pd.DataFrame({name: column}), outcome=name, **roles)


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("x", ["I", "II", "III", "IV"]),
        ("x", ["Stage 0", "Stage IA", "Stage IB", "stage II", "Stage IIIA1", "Stage IIIC", "Stage IV"]),
        ("x", ["G1", "G2", "G3"]),
        ("x", ["pT1a", "pT1b", "pT2", "pT3"]),
        ("tumour_grade", ["1", "2", "10"]),
        ("score", ["0", "0.5", "1"]),
        ("x", ["low", "medium", "high"]),
        ("x", ["Low risk", "Intermediate risk", "High risk", "Very high risk"]),
        ("x", ["healthy", "mild", "moderate", "severe"]),
        ("x", ["well differentiated", "moderately differentiated", "poorly differentiated"]),
        ("x", ["PD", "SD", "PR", "CR"]),
    ],
)
def test_suggest_order_recognises_scale(name, order):
    assert suggest_order(np.array(sorted(order)), name=name) == order


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3"],
        ["CMS1", "CMS2", "CMS3"],
        ["type I", "type II", "type III"],
        ["G1", "G2", "GX"],
        ["G1", "T2", "G3"],
        ["Basal", "Her2", "LumA"],
        ["low", "mild", "high"],
        ["low", "high"],
    ],
)
def test_suggest_order_ignores_names_and_ambiguous_scales(labels):
    assert suggest_order(np.array(labels), name="cluster") is None


@pytest.mark.parametrize("labels", [["mild", "severe", "moderate"], pd.Categorical(list("abc"), list("cab"), True)])
def test_check_asks_for_order_and_both_answers_close_the_question(labels):
    cohort = make_cohort(labels)
    (question,) = describe_open_assumptions(po.check(cohort).assumptions)
    order, task = question.settings

    assert cohort.task == "classification"
    assert order.value in (["mild", "moderate", "severe"], ["c", "a", "b"])
    for setting, expected_labels in ((order, order.value), (task, sorted(order.value))):
        check = po.check(make_cohort(labels, **{setting.name: setting.value}))
        assert not describe_open_assumptions(check.assumptions)
        assert check.labels == expected_labels


def test_cohort_matches_order_despite_case_and_spacing():
    labels = ["Stage II", "Stage I", "Stage III", "Stage II", "StageII", None]
    cohort = make_cohort(labels, order=["stage i", "STAGE  II", "stage_iii"])

    assert cohort.task == "ordinal"
    assert cohort.roles.order == ("Stage I", "Stage II", "Stage III")
    assert cohort.y[:5].tolist() == ["Stage II", "Stage I", "Stage III", "Stage II", "Stage II"]


@pytest.mark.parametrize(
    ("labels", "roles", "expected"),
    [
        ([10, 2, 1], {"task": "ordinal"}, ("1", "2", "10")),
        ([1.0, 2.0, 3.0], {"order": [3, 2, 1, "none"]}, ("3", "2", "1")),
        (pd.Categorical(list("abc"), list("cabd"), True), {"task": "ordinal"}, ("c", "a", "b")),
        (["aa", "Aa", "AA"], {"order": ["aa", "Aa", "AA"]}, ("aa", "Aa", "AA")),
        (["G1", "G2", "G3"], {"order": ["G1", "G2", "G3"], "classes": ["G3", "G1"]}, ("G1", "G3")),
    ],
)
def test_cohort_resolves_order_to_observed_levels(labels, roles, expected):
    cohort = make_cohort(labels, **roles)

    assert cohort.roles.order == expected
    assert cohort.y.tolist() == [label for label in list(labels) * 8 if str(label).removesuffix(".0") in expected]


def test_cohort_notes_level_without_samples():
    assert any(
        "No sample has the level 'IV'" in note for note in make_cohort(["I", "II"], order=["I", "II", "IV"]).notes
    )


@pytest.mark.parametrize(
    ("labels", "roles", "message"),
    [
        (["G2", "GX", "G1", "G3"], {"order": ["G1", "G2", "G3"]}, "lacks 'GX'"),
        (["G2", "G1", "G3"], {"task": "ordinal"}, "needs the order"),
    ],
)
def test_cohort_error_about_order_gives_setting_that_works(labels, roles, message):
    with pytest.raises(po.InputError, match=message) as raised:
        make_cohort(labels, **roles)
    advice = raised.value.message.settings[-1]

    assert make_cohort(labels, **roles | {advice.name: advice.value}).roles.order == ("G1", "G2", "G3")


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"order": ["I", "II", "II", "III"]}, "`order` repeats 'II'"),
        ({"positive": "III"}, "`order` .* conflicts with `positive"),
        ({"task": "regression"}, "`order` .* conflicts with `task"),
        ({"time": "days", "event": "died"}, "`order` .* conflicts with `time"),
    ],
)
def test_cohort_rejects_order_with_conflicting_setting(roles, message):
    with pytest.raises(po.InputError, match=message):
        make_cohort(["I", "II", "III"], **{"order": ["I", "II", "III"]} | roles)
