"""A tall batch, which pandas parses by column, agrees with one that is split by line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.io.sheets import delimited


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("NA\t5\tn.d.", None),
        ("z\t5\t", None),
        ('"z\n2"\t"5"\t<0.5', None),
        ("z\t5", "line 302 .* has 2 cells"),
        ("z\t5\t6\t7", "has 4 cells"),
        ("z\t5\toops", "line 302 .'z'., column 'b': 'oops'"),
    ],
)
def test_tall_batch_matches_line_splitting_for_irregular_last_row(last_row, message, tmp_path, monkeypatch):
    path = tmp_path / "view.txt"
    path.write_text("gene\ta\tb\n" + "".join(f"{number:04}\t0.5\t{number % 7}\n" for number in range(300)) + last_row)
    expected = None if message else po.read_view(path)
    monkeypatch.setattr(delimited, "_MIN_TALL_BATCH_ROWS", 100)
    if message:
        with pytest.raises(po.InputError, match=message):
            po.read_view(path)
    else:
        pd.testing.assert_frame_equal(po.read_view(path), expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_tall_batch_reads_each_dialect(encoding, newline, tmp_path):
    table = pd.DataFrame(np.arange(4200).reshape(2100, 2) / 4, columns=["a", "b"]).add_prefix("µ", axis=0)
    table.iloc[[5, 250], 1] = np.nan
    table = table.rename(index={"µ260": "NA"})
    table.to_csv(tmp_path / "view.csv", sep=";", decimal=",", na_rep="NA", encoding=encoding, lineterminator=newline)
    view = po.read_view(tmp_path / "view.csv")
    assert view.columns.tolist() == table.index.tolist()
    assert_allclose(view, table.T)


def test_tall_batch_rejects_ambiguous_point_below_integers(tmp_path):
    path = tmp_path / "view.csv"
    path.write_text("gene;a\n" + "".join(f"g{number};{number % 900}\n" for number in range(2100)) + "z;2.522\n")
    with pytest.raises(po.InputError, match="may mark thousands"):
        po.read_view(path)
    assert po.read_view(path, decimal=",").at["a", "z"] == 2522


def test_line_numbers_continue_after_quoted_line_break_between_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_SIZE_CHARACTERS", 7)
    path = tmp_path / "view.csv"
    path.write_text('gene,a,b\nw,1,2\n"x\ny",3,4\nz,5,6\nv,7,oops\n')
    with pytest.raises(po.InputError, match=r"line 6 \('v'\)"):
        po.read_view(path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,1\ny,2,3,4\n", "line 2502 .* has 2 cells"),
        ('"x,1",2\n', "line 2502 .* has 2 cells"),
        ('"x ""1"", y",2,3,4\n', "line 2502 .* has 4 cells"),
    ],
)
def test_tall_batch_rejects_ragged_row_despite_total_separator_count(rows, message, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_SIZE_CHARACTERS", 1000)
    path = tmp_path / "view.csv"
    path.write_text("gene,a,b\n" + "".join(f'"g,{number}",0.5,2\n' for number in range(2500)) + rows + "z,1,2\n")
    with pytest.raises(po.InputError, match=message):
        po.read_view(path)


@pytest.mark.parametrize(("cell", "expected"), [("NA", np.nan), ("<LOD", -np.inf), ("2,5", 2.5), ("-999,0", np.nan)])
def test_long_table_parses_cell_below_inspected_rows(cell, expected, tmp_path):
    path = tmp_path / "long.csv"
    rows = "".join(f"s{number % 50};g{number // 50};0,25\n" for number in range(2500))
    path.write_text(f"sample;feature;value\n{rows}s0;z;{cell}\ns1;z;1\n")
    view = po.read_view(path, missing=["-999,0"])
    assert_allclose(view.loc["s0", ["g0", "z"]], [0.25, expected])
