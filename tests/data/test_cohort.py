"""Building and indexing a cohort."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from tests.helpers.cohorts import make_small_tables


def test_cohort_joins_by_id_and_keeps_samples_that_lack_one_view():
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples.iloc[::-1].reset_index(), outcome="label", group="subject", batch={"rna": "sex"})
    assert cohort.shape == (80, 135)
    assert_array_equal(cohort.y, samples["label"][::-1])
    assert_allclose(cohort.frame("cnv"), views["cnv"].reindex(samples.index[::-1]), rtol=1e-6)

    subset = cohort[[3, 1], ...]
    assert subset.sample_ids.tolist() == ["s076", "s078"]
    assert subset.groups.tolist() == ["p38", "p39"]
    assert subset.batches["rna"].fillna("").tolist() == samples["sex"].fillna("").iloc[[76, 78]].tolist()


def test_cohort_notes_list_exclusions_and_inexact_matches():
    views, samples = make_small_tables()
    samples.loc["s001", "label"] = "NA"
    rna = views["rna"].drop("s002").rename(index={"s003": "S003", "s004": "unlisted"})
    cohort = po.Cohort({"rna": rna}, samples, outcome="label")

    assert len(cohort) == 77
    assert cohort.notes == [
        "rna: matched 1 ID spelled otherwise: 'S003 as s003'.",
        "rna: ignored 1 sample without a sole match in the sample table: 'unlisted'.",
        "Left out 2 samples with no view at all: 's002', 's004'.",
        "Left out 1 sample with no outcome: 's001'.",
    ]


def test_cohort_skips_inexact_match_that_is_not_one_to_one():
    view = pd.DataFrame({"x": [1.0, 2.0]}, ["a.1", "b"])
    cohort = po.Cohort({"v": view}, pd.DataFrame(index=["a-1", "A_1", "b"]))

    assert cohort.sample_ids.tolist() == ["b"]


def test_cohort_error_for_disjoint_ids_names_setting_that_resolves_it():
    views = {"v": pd.DataFrame({"x": [1.0, 2.0]}, ["tube2", "tube1"])}
    samples = pd.DataFrame({"id": ["a", "b"], "tube": ["tube1", "tube2"]})
    with pytest.raises(po.InputError, match="No sample ID") as raised:
        po.Cohort(views, samples, id="id")

    assert (raised.value.code, raised.value.setting) == ("id_mismatch", "view_ids")
    assert po.Cohort(views, samples, id="id", view_ids={"v": "tube"}).frame("v")["x"].to_dict() == {"a": 2, "b": 1}


def test_cohort_averages_duplicate_features():
    cohort = po.Cohort({"v": pd.DataFrame([[1, 5, 3], [np.nan, 0, 4]], ["a", "b"], ["x", "y", "x"])})

    assert cohort.frame("v").to_dict("list") == {"x": [2, 4], "y": [5, 0]}


@pytest.mark.parametrize("value", ["high", np.inf])
def test_cohort_rejects_non_finite_view_value(value):
    with pytest.raises(po.InputError, match=f"'{value}' .sample 'b', feature 'x'"):
        po.Cohort({"v": pd.DataFrame({"x": [1, value]}, ["a", "b"])})


@pytest.mark.parametrize(
    ("values", "roles", "message"),
    [
        ([1, 2], {"time": "time", "event": "x"}, "'2' .sample 's001'.*`event_value`"),
        ([1, 2], {"time": "time", "event": "x", "event_value": "3"}, "no value '3'"),
        ([5, -3], {"time": "x", "event": "event"}, "'s001' has a negative follow-up time .'-3'"),
        (["5", "2019-01-03"], {"time": "x", "event": "event"}, "'2019-01-03' .sample 's001'"),
        ([5, 3], {"time": "x"}, "both `time` and `event`"),
        ([*range(20), ">89"], {"covariates": ["x"]}, "'>89' .sample 's020'"),
        ([*range(20), "high"], {"outcome": "x"}, "'high'"),
        (["1,234", "2,345", "3,100"], {"outcome": "x"}, "'1,234'"),
        (["a", None], {"group": "x"}, "'s001' has no value"),
        (["a", "b"], {"outcome": "x", "covariates": ["X"]}, "cannot be a covariate"),
        (["a", "b"], {"covariates": "x"}, r"`covariates=\['x'\]`"),
        (["a", "a"], {"id": "x"}, "'a' stands more than once"),
        ([None, None], {"outcome": "x"}, "Every sample"),
        ([f"c{number}" for number in range(60)], {"outcome": "x"}, "the limit is 50"),
        ([1, 2], {"outcome": "lable"}, "Did you mean 'label'"),
    ],
)
def test_cohort_rejects_invalid_or_ambiguous_column(values, roles, message):
    views, samples = make_small_tables(len(values))

    with pytest.raises(po.InputError, match=message):
        po.Cohort(views, samples.assign(x=values), **roles)


def test_list_metadata_columns_omits_only_outcome_and_group():
    views, samples = make_small_tables()
    samples = samples[["label", "subject", "age"]].assign(none=1)
    cohort = po.Cohort(views, samples, outcome="LABEL", group="Subject")

    assert cohort.list_metadata_columns() == ["age", "none"]
