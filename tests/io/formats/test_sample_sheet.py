"""Illumina's sample sheets."""

import pytest

from tests.helpers.format_files import read_view_cohort, write_table

ARRAYS = [f"20600000010{index // 2}_R0{index % 2 + 1}C01" for index in range(4)]


@pytest.mark.parametrize("preamble", ["", "[Header] ¤ ¤ ¤\nProject~Name Example ¤ ¤\n¤ ¤ ¤ ¤\n[Data] ¤ ¤ ¤\n"])
def test_sample_sheet_matches_views_by_sentrix_id_and_position(preamble, tmp_path):
    rows = [f"P{index} {'ab'[index % 2]} {name.replace('_', ' ')}" for index, name in enumerate(ARRAYS)]
    text = "\n".join([f"{preamble}Sample_Name Sample_Group Sentrix_ID Sentrix_Position", *rows])
    view_path = write_table(tmp_path / "view.txt", f"probe {' '.join(ARRAYS[::-1])}\ncg1 4 3 2 1")
    cohort = read_view_cohort(view_path, write_table(tmp_path / "sheet.csv", text, ","), outcome="Sample_Group")
    assert (cohort.frame("v")["cg1"].tolist(), cohort.y.tolist()) == ([1, 2, 3, 4], list("abab"))
    assert cohort.recorded_columns == ["Sentrix_ID"]


def test_sequencing_sample_sheet_gives_its_data_section(tmp_path):
    text = "[Header] ¤\nDate 2026\n[Reads] ¤\n151 ¤\n[Data] ¤\nSample_ID Description\na ill\nb well\n[Cloud] ¤\nc d"
    view_path = write_table(tmp_path / "view.txt", "gene a b\nx 1 2")
    cohort = read_view_cohort(view_path, write_table(tmp_path / "sheet.csv", text, ","), outcome="Description")
    assert cohort.y.tolist() == ["ill", "well"]
