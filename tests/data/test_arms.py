import pytest

import polyomic as po
from polyomic.data.technical_columns import find_technical_columns
from polyomic.exceptions import InputError
from tests.helpers.trials import make_trial_cohort, make_trial_tables


def make_relabelled_cohort(labels, **roles):
    views, samples = make_trial_tables(30)
    return make_trial_cohort(tables=(views, samples.assign(arm=labels * (30 // len(labels)))), **roles)


@pytest.mark.parametrize(
    ("labels", "control_arm", "expected"),
    [(["placebo", "drug", "drug"], None, "placebo"), ([1.0, 0.0], None, "0"), (["placebo", "drug"], "DRUG", "drug")],
)
def test_cohort_resolves_control_arm(labels, control_arm, expected):
    cohort = make_relabelled_cohort(labels, control_arm=control_arm)
    assert cohort.roles.control_arm == expected
    assert set(cohort.covariates["arm"]) > {expected}


def test_cohort_lists_arm_once_if_it_is_named_as_covariate():
    assert make_relabelled_cohort([0, 1], covariates=["ARM", "age"]).roles.covariates == ["age", "arm"]


def test_cohort_rejects_three_arms_until_one_is_emptied():
    with pytest.raises(InputError, match=r"needs two arms.*3 values.*Empty the cells"):
        make_relabelled_cohort(["placebo", "low", "high"])
    cohort = make_relabelled_cohort(["placebo", None, "high"])
    assert len(cohort) == 20
    assert any("10 samples with no arm" in note for note in cohort.notes)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"group": "arm"}, "both .*treatment.* and .*group"),
        ({"batch": "arm"}, "both .*treatment.* and .*batch"),
        ({"confounders": ["arm"]}, "both .*treatment.* and .*confounders"),
        ({"control_arm": "sugar"}, "no value 'sugar'"),
        ({"treatment": None, "control_arm": "placebo"}, "needs .*treatment"),
    ],
)
def test_cohort_rejects_conflicting_arm_settings(roles, message):
    with pytest.raises(InputError, match=message):
        make_relabelled_cohort(["placebo", "drug"], **roles)


def test_arm_is_no_technical_column_even_with_batch_header():
    views, samples = make_trial_tables(30)
    samples = samples[["number", "arm"]].rename(columns={"arm": "batch"})
    assert "batch" in find_technical_columns(po.Cohort(views, samples, outcome="number"))
    assert not find_technical_columns(po.Cohort(views, samples, outcome="number", treatment="batch"))
