"""Cells that a workbook, a Parquet file or an SPSS file stores with their types."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.io.annotations import read_feature_annotation
from polyomic.io.sheets.value_labels import apply_value_labels


def test_workbook_numbers_are_not_taken_for_thousands(tmp_path):
    view = pd.DataFrame({"a": [1.234, 12, "<LOD"], "b": [7, 2.522, "0,5"], "c": [3.141, "NA", 8], "d": 1}, list("xyz"))
    view.to_excel(tmp_path / "view.xlsx", index_label="gene")
    samples = pd.DataFrame({"dose": [1.234, 12, 5.678, 7], "age": [40, "NA", 50, 60]}, list("abcd"))
    samples.to_excel(tmp_path / "samples.xlsx")
    cohort = po.read_cohort({"v": tmp_path / "view.xlsx"}, tmp_path / "samples.xlsx", covariates=["dose", "age"])
    assert_allclose(cohort.frame("v")[:3], [[1.234, 12, -np.inf], [7, 2.522, 0.5], [3.141, np.nan, 8]], rtol=1e-6)
    assert_allclose(cohort.covariates[["dose", "age"]].T, [samples["dose"], [40, np.nan, 50, 60]])


def test_workbook_error_names_line_of_invalid_cell(tmp_path):
    pd.DataFrame({"a": [1, 2, 3], "b": [4, "oops", 6]}, list("xyz")).to_excel(tmp_path / "view.xlsx", startrow=2)
    with pytest.raises(po.InputError, match=r"line 5 \('y'\), column 'b': 'oops'"):
        po.read_view(tmp_path / "view.xlsx")


def test_parquet_manifest_may_have_nulls(tmp_path):
    columns = {"IlmnID": ["cg1", "cg2"], "UCSC_RefGene_Name": ["A", None], "UCSC_RefGene_Group": ["TSS200", None]}
    pd.DataFrame(columns).to_parquet(tmp_path / "manifest.parquet")
    genes, _ = read_feature_annotation(tmp_path / "manifest.parquet", len)
    assert genes.to_dict() == {"cg1": "A"}


@pytest.mark.parametrize(
    ("codes", "labels", "expected"),
    [
        ([0, 1, 2, 3, 4], {0: "no pain", 4: "worst"}, [0, 1, 2, 3, 4]),
        ([1, 2, 3, 4, 5], {1: "low", 3: "middle", 5: "high"}, [1, 2, 3, 4, 5]),
        ([40, 50, 60, 70], {70: "Not known"}, [40, 50, 60, np.nan]),
        ([40, 41, 42, 99], {99: "refused"}, [40, 41, 42, "refused"]),
        ([1, 2, 9], {1: "case", 2: "control"}, ["case", "control", 9]),
    ],
)
def test_apply_value_labels_keeps_numeric_scale(codes, labels, expected):
    actual = apply_value_labels(pd.Series(codes, dtype=float), labels)
    pd.testing.assert_series_equal(actual, pd.Series(expected), check_dtype=False)
