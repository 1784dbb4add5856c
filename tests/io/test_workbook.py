"""Selecting among the sheets of a workbook."""

import pandas as pd
import pytest

import polyomic as po
from tests.helpers.format_files import EXPECTED_VALUES, get_observed_values, read_view_cohort


def write_workbook(path, sheets):
    with pd.ExcelWriter(path) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name)
    return path


def test_read_cohort_finds_view_and_sample_table_among_sheets(tmp_path):
    view = pd.DataFrame(EXPECTED_VALUES)
    samples = pd.DataFrame({"outcome": ["ill", "well"], "age": [50, 60]}, ["a", "b"])
    sheets = {"Read me": pd.DataFrame({"Note": ["Plasma"]}), "Patients": samples, "Levels": view}
    path = write_workbook(tmp_path / "study.xlsx", sheets)
    assert get_observed_values(read_view_cohort(path, path, outcome="outcome")) == EXPECTED_VALUES
    path = write_workbook(tmp_path / "two.xlsx", {"Plasma": view, "Urine": view + 1})
    with pytest.raises(po.InputError, match=r"the sheets 'Plasma', 'Urine'.*'sheet': 'NAME'"):
        read_view_cohort(path)
    assert po.read_view(path, sheet="urine").equals(po.read_view(path, sheet="Plasma") + 1)


def test_metabolon_workbook_gives_peak_areas_under_client_ids(tmp_path):
    view = pd.DataFrame(EXPECTED_VALUES).T.set_axis(pd.Index(["LAB-1", "LAB-2"], name="PARENT_SAMPLE_NAME"))
    samples = pd.DataFrame({"CLIENT_SAMPLE_ID": ["a", "b"], "SEX": ["m", "f"]}, view.index)
    sheets = {"Sample Meta Data": samples[::-1], "Batch-normalized Data": view / 2, "Peak Area Data": view}
    path = write_workbook(tmp_path / "tables.xlsx", sheets)
    assert get_observed_values(read_view_cohort(path)) == EXPECTED_VALUES
    assert read_view_cohort(path, path, outcome="sex").y.tolist() == ["f", "m"]
