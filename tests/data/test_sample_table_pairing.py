"""Pairing the rows of a sample table with the samples of a view."""

import pandas as pd
import pytest

import polyomic as po
from polyomic.data.sample_ids import match_sample_ids


@pytest.mark.parametrize(
    ("requested", "available", "expected_rows"),
    [
        (["01CO-5", "007", "b"], ["7", "X01CO.5", "B"], [1, 0, 2]),
        (["007", "7"], ["7", "07"], [1, 0]),
        (["07", "007"], ["7"], [-1, -1]),
        (["TCGA-AA-0001"], ["TCGA-AA-0001-11A", "tcga.aa.0001.06a", "TCGA-AA-0001-01A-01R-1107-07"], [2]),
        (["TCGA-AA-0001"], ["TCGA-AA-0001-11A"], [-1]),
        (["TCGA-AA-0001"], ["TCGA-AA-0001-01A", "TCGA-AA-0001-01B"], [-1]),
        (["TCGA-AA-0001-11", "TCGA-AA-0001-01"], ["TCGA-AA-0001-01A-01R"], [-1, 0]),
        (["TCGA-AA-0001-11A", "TCGA-AA-0001-01A"], ["TCGA-AA-0001"], [-1, 0]),
        (["TCGA-AA-0001-01B"], ["TCGA-AA-0001-01A-01R", "TCGA-AA-0001-01B-01R"], [1]),
    ],
)
def test_match_sample_ids_is_one_to_one_and_never_pairs_tumour_with_normal(requested, available, expected_rows):
    assert match_sample_ids(pd.Index(requested), pd.Index(available)).tolist() == expected_rows


def test_cohort_matches_view_by_its_own_id_column():
    views = {"a": pd.DataFrame({"x": [1, 2]}, ["p", "q"]), "b": pd.DataFrame({"x": [3]}, ["run7"])}
    samples = pd.DataFrame({"run": [None, "run7"]}, ["p", "q"])
    assert po.Cohort(views, samples, view_ids={"b": "run"}).frame("b")["x"].dropna().to_dict() == {"q": 3}


def test_cohort_prefers_id_column_to_row_numbers():
    view = pd.DataFrame({"x": [10, 20, 30]}, [1, 2, 3])
    samples = pd.DataFrame({"id": [3, 1, 2], "y": [30, 10, 20]}, [1, 2, 3])
    cohort = po.Cohort({"v": view}, samples, outcome="y")
    assert cohort.y.tolist() == cohort.frame("v")["x"].tolist()
    with pytest.raises(po.InputError, match="may be in '', 'order'"):
        po.Cohort({"v": view}, samples.rename(columns={"id": "order"}))


def test_cohort_rejects_outcome_with_ambiguous_thousands_separator():
    samples = pd.DataFrame({"days": ["1.463", "250", "2.100", "31"]}, list("abcd"))
    with pytest.raises(po.InputError, match=r"'1\.463'.* may mark thousands"):
        po.Cohort({"v": pd.DataFrame({"x": range(4)}, samples.index)}, samples, outcome="days")
