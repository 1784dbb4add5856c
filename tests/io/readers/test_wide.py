"""Feature names and size limits in wide tables."""

import pytest

import polyomic as po
from polyomic.io import parsed_view
from tests.helpers.format_files import write_sample_table, write_table


def test_read_view_qualifies_repeated_feature_names(tmp_path):
    (tmp_path / "view.csv").write_text("symbol,entrez,a\n?,1,5\n?,2,6\nTP53,3,7\n,4,8\n")
    assert po.read_view(tmp_path / "view.csv").columns.tolist() == ["?|1", "?|2", "TP53", "|4"]


def test_notes_name_averaged_features_and_genes_converted_to_dates(tmp_path):
    view = write_table(tmp_path / "view.txt", "gene a b\n1-Mar 1 2\n1-Mar 3 4\nx 1 1\ny 2 2")
    merge_note, date_note = po.read_cohort({"v": view}, write_sample_table(tmp_path)).notes[1:]
    assert "averaged 1 feature into others of the same name: '1-Mar'" in merge_note
    assert "'1-Mar' look like genes that a spreadsheet made into dates" in date_note


def test_read_view_rejects_oversized_table_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(parsed_view, "MAX_FEATURES", 3)
    (tmp_path / "view.csv").write_text("id,a,b,c,d\nx,1,2,3,oops\n")
    with pytest.raises(po.InputError, match="The limits are 3 features"):
        po.read_view(tmp_path / "view.csv")
