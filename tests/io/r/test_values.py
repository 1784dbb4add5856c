"""Parsing R's files, and converting their vectors and matrices."""

import lzma
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import rdata

import polyomic as po
from polyomic.data.columns import parse_labels
from polyomic.io.r.tables import convert_numeric_matrix, convert_table
from polyomic.io.r.values import read_r_file
from tests.helpers.containers import COUNTS, R_DATA_FRAME, R_FIXTURES, assert_same_values


def test_convert_table_keeps_types_and_missing_values():
    table = convert_table(read_r_file(R_FIXTURES / "values.RData").get_element("columns"), "")
    assert {name: [None if pd.isna(cell) else cell for cell in cells] for name, cells in table.items()} == {
        "factor": ["2", None, "1"],
        "integer": [1, None, 3],
        "real": [0.1, None, 3],
        "logical": [True, None, False],
        "text": ["α", None, "µ"],
        "deferred": ["1", None, "3"],
        "date": [pd.Timestamp("1969-12-31"), None, pd.Timestamp("2020-02-29")],
        "time": [pd.Timestamp("2020-01-01 00:30"), None, pd.Timestamp("2020-07-01 00:30")],
        "integer64": [1, None, 3],
        "labelled": ["drug", None, "none"],
        "runs": ["a", "a", "b"],
        "lists": ["1", None, "a; b"],
        "survival.time": [1, 2, 3],
        "survival.status": [0, 1, 0],
        "ranges": ["<IRanges>"] * 3,
    }
    assert table["factor"].cat.categories.tolist() == ["2", "1"]
    assert [parse_labels(table[name]).isna().tolist() for name in table.columns[:8]] == [[False, True, False]] * 8


@pytest.mark.parametrize("name", ["integer", "real", "by_column", "by_row", "triplets", "dense", "delayed"])
def test_convert_numeric_matrix_gives_same_values_for_each_storage(name):
    expected = COUNTS.copy()
    expected.loc["s1", "g2"] = np.nan
    assert_same_values(
        convert_numeric_matrix(read_r_file(R_FIXTURES / "values.RData").get_element(name), "").T, expected
    )


def test_read_cohort_skips_raw_vectors_packages_and_byte_code_in_workspace():
    cohort = po.read_cohort(data=R_FIXTURES / "workspace.RData")
    assert_same_values(cohort.frame("X"))
    assert "data: did not read 'bytes', 'environments', 'compiled'." in cohort.notes
    assert set(cohort.samples["site"]) == {"Köln"}  # unmarked, in Windows-1252 and in UTF-8


@pytest.mark.parametrize(
    ("name", "compression"), [("a.RData", None), ("a.rda", "gzip"), ("a.RDA", "bz2"), ("a.rdata", "zstd")]
)
def test_read_view_accepts_any_letter_case_and_compression(name, compression, tmp_path):
    content = lzma.decompress((R_FIXTURES / "bioconductor.RData").read_bytes())
    if compression is not None:
        content = import_module(f"compression.{compression}").compress(content)
    (tmp_path / name).write_bytes(content)
    assert_same_values(po.read_view(tmp_path / name, sheet="se"))
    (tmp_path / name).write_bytes(content[:-20])
    with pytest.raises(po.InputError, match="copy the file again"):
        po.read_view(tmp_path / name, sheet="se")


@pytest.mark.parametrize("file_format", ["xdr", "ascii"])
def test_read_view_reads_bare_data_frame(file_format, tmp_path):
    rdata.write_rds(tmp_path / "view.RDS", R_DATA_FRAME, file_format=file_format)
    assert_same_values(po.read_view(tmp_path / "view.RDS"))


def test_read_view_reads_workspace_of_many_objects(tmp_path):
    # Serialised by hand, since rdata's writer also recurses once for each object.
    rdata.write_rda(tmp_path / "study.rda", {"rna": R_DATA_FRAME}, compression=None)
    content = (tmp_path / "study.rda").read_bytes()
    tagged_null = b"".join(number.to_bytes(4) for number in (0x402, 0x1FF, 254))
    (tmp_path / "study.rda").write_bytes(content[:-4] + tagged_null * 3000 + content[-4:])
    assert len(read_r_file(tmp_path / "study.rda").items) == 3001


def test_read_view_rejects_matrix_without_names(tmp_path):
    rdata.write_rda(tmp_path / "study.RData", {"expression": COUNTS.to_numpy()}, compression="xz")
    with pytest.raises(po.InputError, match=r"but 'expression', a matrix\. In R, .* dimnames"):
        po.read_view(tmp_path / "study.RData")
