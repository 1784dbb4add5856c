"""The supplementary workbook and the TRIPOD+AI checklist, read back with openpyxl."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest

import polyomic as po
from polyomic.exceptions import OutputWarning
from polyomic.findings.schema.exploration import EXPLORATION_TABLES
from polyomic.findings.schema.study import PREDICTION_TABLES, STUDY_TABLES
from polyomic.report.regenerate import regenerate_report
from polyomic.report.saving import WORKBOOK_FILE
from polyomic.report.supplement import _SHEET_CAPTIONS
from polyomic.report.tripod import build_checklist
from polyomic.report.workbook import write_workbook
from tests.helpers.cohorts import ROLES, make_small_cohort
from tests.helpers.paths import FIXTURES
from tests.helpers.reports import get_study, make_tables

pytestmark = [pytest.mark.xdist_group("report"), pytest.mark.usefixtures("one_random_panel")]
#: The number of lettered sub-items of each item that has some, in Table 2 of Collins et al. (2024).
SUB_ITEM_COUNTS = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}
ITEM_NUMBERS = [
    f"{number}{letter}" for number in range(1, 28) for letter in "abcdefg"[: SUB_ITEM_COUNTS.get(number, 0)] or [""]
]


@cache
def get_earlier_findings():
    return po.read_findings(FIXTURES / "format2/results/label")


def replace_tables(findings, **tables):
    return replace(findings, tables=findings.tables | tables)


def read_sheets(directory):
    """Return each sheet as a table of Python values, by name."""
    sheets = {}
    for sheet in openpyxl.load_workbook(directory / WORKBOOK_FILE):
        _, header, *rows = sheet.values
        sheets[sheet.title] = pd.DataFrame(rows, columns=header, dtype=object)
    return sheets


def find_sheet(sheets, title):
    return next(sheets[name] for name in sheets if name.endswith(f" {title}"))


def check_against_files(directory):
    """Assert that the contents and definitions are complete, and that each sheet's rows are in its CSV file."""
    sheets = read_sheets(directory)
    contents = sheets.pop("Contents").set_index("Sheet")
    assert contents["Rows"].to_dict() == {name: len(table) for name, table in sheets.items()}
    definitions = sheets.pop("Column definitions")
    assert definitions[["Sheet", "Column"]].to_numpy().tolist() == [
        [name, column] for name, table in sheets.items() for column in table
    ]
    assert definitions["Definition"].str.endswith(".").all()

    def format_rows(table):
        cells = table.astype(object).map(lambda value: f"{value:z.6g}" if isinstance(value, float | int) else value)
        return set(cells.mask(table.isna(), "").map(lambda text: text.removeprefix("'")).itertuples(index=False))

    for name, file_name in contents["Source file"].dropna().items():
        if "characteristics" not in name:
            sheet = sheets[name]
            text_columns = [column for column in sheet if sheet[column].map(type).eq(str).any()]
            options = {"keep_default_na": False, "na_values": [""], "dtype": dict.fromkeys(text_columns, str)}
            saved = pd.read_csv(directory / file_name, **options)
            assert format_rows(sheet) <= format_rows(saved[sheet.columns]), name
            assert (len(sheet) < len(saved)) == (file_name in str(contents["Note"][name])), name
    return sheets


def test_supplement_has_no_table_with_sample_rows():
    for schemas in (STUDY_TABLES, EXPLORATION_TABLES, PREDICTION_TABLES):
        for name in _SHEET_CAPTIONS.keys() & schemas.keys():
            assert {"sample_id", "x", "threshold"}.isdisjoint(schemas[name].columns), name
    assert _SHEET_CAPTIONS.keys() <= STUDY_TABLES.keys() | EXPLORATION_TABLES.keys()
    assert max(len(f"S99 {title}") for title, _ in _SHEET_CAPTIONS.values()) <= 31


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_study_workbook_equals_csv_files_and_names_no_sample(task):
    result, directory = get_study(task)
    sheets = check_against_files(directory)
    assert find_sheet(sheets, "Markers")["is_marker"].sum() == result.markers["is_marker"].sum() > 0
    cells = {cell for table in sheets.values() for cell in table.to_numpy().ravel()}
    assert cells.isdisjoint(result.predictions["sample_id"])


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
def test_validation_exploration_and_marker_search_have_workbooks(tmp_path):
    cohort = po.Cohort(*make_tables(seed=1), covariates=["age"])
    model = po.Linear().fit(po.Cohort(*make_tables(), covariates=["age"], **ROLES["survival"]))
    po.predict(model, cohort, scale="keep").save(tmp_path / "validation")
    po.explore(cohort, factors=1, subtypes=2).save(tmp_path / "exploration")
    po.find_markers(make_small_cohort()).save(tmp_path / "markers")

    statuses = check_against_files(tmp_path / "validation")["TRIPOD+AI"].set_index("Item")["Status"]
    assert statuses[["12c", "12g"]].tolist() == ["Not applicable", "Answered"]
    for name, title in (("exploration", "Factor loadings"), ("markers", "Markers")):
        sheets = check_against_files(tmp_path / name)
        assert len(find_sheet(sheets, title))
        assert "TRIPOD+AI" not in sheets


def test_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    names = [
        "SEPT2",
        "=1+1",
        "1e5",
        "007",
        "https://example.org",
        "<r>x</r>",
        "_x0041_",
        "{=A1}",
        "a\x01",
        "x" * 40_000,
    ]
    findings = get_earlier_findings()
    markers = findings.markers.head(len(names)).assign(feature=names, is_marker=True, p_value=1e-300, change=np.inf)
    write_workbook(replace_tables(findings, markers=markers), tmp_path)

    sheet = next(sheet for sheet in openpyxl.load_workbook(tmp_path / WORKBOOK_FILE) if sheet.title.endswith("Markers"))

    columns = {header.value: cells for _, header, *cells in sheet.iter_cols()}
    *features, long_name = (cell.value for cell in columns["feature"])
    assert features == [name.replace("\x01", "\\x01") for name in names[:-1]]
    assert len(long_name) == 32_767
    assert long_name.endswith("markers.csv has the whole text]")
    assert {(cell.data_type, cell.hyperlink) for cell in columns["feature"]} == {("s", None)}
    assert columns["feature"][0].number_format == "@"
    assert [columns[name][0].value for name in ("p_value", "is_marker", "change")] == [1e-300, True, "inf"]
    assert sheet.freeze_panes == "A3"


def test_workbook_names_csv_file_when_markers_exceed_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr("polyomic.report.supplement._MAX_ROWS_BY_TABLE", {"markers": 3})
    findings = get_earlier_findings()
    write_workbook(findings, tmp_path)

    sheets = read_sheets(tmp_path)

    markers = findings.markers.query("is_marker")
    assert find_sheet(sheets, "Markers")["feature"].tolist() == markers.nsmallest(3, "p_value")["feature"].tolist()
    note = f"3 of {len(findings.markers)} rows: the most significant of the {len(markers)} markers. markers.csv has all"
    assert sheets["Contents"]["Note"].dropna().str.contains(note).sum() == 1


def test_workbook_suppresses_small_subgroups_and_identifiers(tmp_path):
    findings = get_earlier_findings()
    estimates = {"metric": "auc", "value": 0.7, "low": 0.5, "high": 0.9, "weight": 0.5, "p_differ": 0.4, "i_squared": 0}
    subgroups = pd.DataFrame({"column": "mrn", "level": ["MRN1", "MRN2"], "n_samples": [81, 3], **estimates})
    findings = replace(findings, settings=findings.settings | {"subgroups": ["mrn"]})
    write_workbook(replace_tables(findings, subgroups=subgroups), tmp_path)

    sheets = read_sheets(tmp_path)

    sheet = find_sheet(sheets, "Subgroups")
    assert sheet[["level", "value"]].to_numpy().tolist() == [["level 1", 0.7], ["level 2", None]]
    assert "n_samples" not in sheet
    n_suppressed = (find_sheet(sheets, "Cohort characteristics") == "suppressed").sum(axis=None)
    assert n_suppressed == findings.tables["table_one"]["is_suppressed"].sum()


@pytest.mark.slow
@pytest.mark.usefixtures("stub_svg_rendering")
def test_regenerate_report_writes_workbook_of_first_release_and_keeps_edited_one(tmp_path):
    directory = shutil.copytree(FIXTURES / "format1_result", tmp_path / "result")
    regenerate_report(directory)
    original = (directory / WORKBOOK_FILE).read_bytes()
    (directory / WORKBOOK_FILE).write_bytes(b"edited")

    with pytest.warns(OutputWarning, match="Move it away"):
        regenerate_report(directory)
    assert (directory / WORKBOOK_FILE).read_bytes() == b"edited"

    (directory / WORKBOOK_FILE).rename(tmp_path / "edited.xlsx")
    regenerate_report(directory)
    assert (directory / WORKBOOK_FILE).read_bytes() == original


def test_checklist_has_published_items_with_answers_from_result():
    findings = get_earlier_findings()

    checklist = build_checklist(findings).set_index("Item")

    assert checklist.index.tolist() == ITEM_NUMBERS
    assert checklist.index[checklist["Status"] == "Not applicable"].tolist() == ["12f", "12g", "20c", "24"]
    assert set(checklist["Status"][["3a", "5b", "14", "17", "18a", "19", "25"]]) == {"For the authors"}
    assert f"{findings.primary['value'][findings.headline]:.3f}" in checklist["Answer"]["23a"]
    assert "84 samples (case: 38; control: 46)" in checklist["Answer"]["20a"]
