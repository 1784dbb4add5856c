"""Dialects, encodings and malformed input in delimited text."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import polyomic as po
from tests.helpers.format_files import (
    read_csv_cohort,
)

SAMPLE_IDS = ["007", "7", "NA1", "tumour é"]

FEATURES = ["TNF-é", "a,b", "c;d", "1-Mar", 'say "x"', "5'UTR"]

DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from("\t,;"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "missing": st.sampled_from(["", "NA", "NaN", "n/a", "#N/A", "NULL", ".", "[Not Available]"]),
        "preamble": st.sampled_from(["", "title", "padded title", "empty row", "comments"]),
        "corner": st.sampled_from([["id"], [""], []]),
        "padding": st.sampled_from(["", " "]),
        "gzip": st.booleans(),
    }
)


def write_in_dialect(path, header, rows, dialect):
    n_columns = len(header) + 1
    preambles = {
        "": [],
        "title": [["My study"]],
        "comments": [["# made by a program"], ["#STRING"] * n_columns, ["#1"] * n_columns],
        "padded title": [["My study"] + [""] * (n_columns - 1)],
        "empty row": [[""] * n_columns],
    }
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=dialect["delimiter"], quoting=dialect["quoting"], lineterminator=dialect["newline"]
    )
    writer.writerows(
        [*preambles[dialect["preamble"]], dialect["corner"] + header, *rows[:2], [], *rows[2:], [""] * n_columns]
    )
    data = text.getvalue().encode(dialect["encoding"])
    path.write_bytes(gzip.compress(data) if dialect["gzip"] else data)


@pytest.mark.slow
@settings(max_examples=200)
@given(DIALECTS, st.booleans(), st.integers(0, 99))
def test_read_cohort_round_trips_every_dialect(tmp_path_factory, dialect, is_transposed, seed):
    directory = tmp_path_factory.mktemp("dialect")
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(4, 6)) * 10.0 ** rng.integers(-7, 4, (4, 6))).astype(np.float32)
    values[rng.integers(4), rng.integers(6)] = np.nan

    def format_number(number):
        return dialect["padding"] + (
            dialect["missing"] if np.isnan(number) else str(number).replace(".", dialect["decimal"])
        )

    header, names, body = (SAMPLE_IDS, FEATURES, values.T) if is_transposed else (FEATURES, SAMPLE_IDS, values)
    write_in_dialect(
        directory / "view",
        header,
        [[name, *map(format_number, row)] for name, row in zip(names, body, strict=True)],
        dialect,
    )
    rows = [[name, format_number(number + 0.5), "two\nlines"] for number, name in enumerate(SAMPLE_IDS)]
    write_in_dialect(directory / "samples", ["dose", "remark"], rows, dialect | {"newline": "\r\n"})

    cohort = po.read_cohort({"v": directory / "view"}, directory / "samples", outcome="dose")
    assert cohort.sample_ids.tolist() == SAMPLE_IDS
    assert cohort.views["v"].features.tolist() == FEATURES
    assert_array_equal(cohort.views["v"].values, values)
    assert cohort.y.tolist() == [0.5, 1.5, 2.5, 3.5]


def test_read_cohort_ignores_trailing_separators(tmp_path):
    assert read_csv_cohort(tmp_path, "g,a,b,\nx,1,2,\ny,3,4,\n").frame("v").to_dict("list") == {
        "x": [1, 2],
        "y": [3, 4],
    }


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("g,a,b\nx,1,2\ny,3,oops\n", "line 3 .'y'., column 'b': 'oops' is not a number"),
        ("g,a,b\nw,1,2\nx,True,False\ny,False,True\n", "'True' is not a number"),
        ("id,x,y\na,>0.1,1\nb,>0.1,2\n", "'>0.1' is not a number"),
        ("g,a,b\nx,1,2\n,3,4\n", "has no name"),
        ("!series_matrix_table_begin\ng,a,b\nx,1,2\n", "cut off"),
        ("g\ta\tb\nx\t1,234\t2\ny\t3\t4\n", "'1,234' and its like may mark thousands"),
        ("g;a;b\nx;1,5;2.5\ny;3;4\n", "'2.5' is not a number"),
        ("g,a,b\nx,1,Inf\ny,3,4\n", "'inf' .sample 'b', feature 'x'"),
        ("g,a,b\nx,1,2\ny,3", "line 3 .'y'. has 2 cells where the header has 3"),
        (gzip.compress(b"g,a,b\nx,1,2\n")[:-9], "cut off"),
        ("g,c,d\nx,1,2\n", "No sample ID .*'c', 'd'.*'a', 'b'"),
        ("g,a,a\nx,1,2\n", "'a' stands more than once"),
        ("g,a,b\na,1,2\nb,3,4\n", "both the header"),
        ("", "Found no table"),
        ("g,a,b\n", "Found no table"),
        (b"PK\x03\x04\x00\x00\x01", "seems to be a zip or tar archive"),
    ],
)
def test_read_cohort_error_names_file_and_cause(tmp_path, view, message):
    with pytest.raises(po.InputError, match=message) as error:
        read_csv_cohort(tmp_path, view)
    assert "view.csv" in str(error.value)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.integers(0, 40), st.integers(0, 6), st.text('",;\t\n\r 1.aNé\0', max_size=4))
def test_read_cohort_returns_cohort_or_raises_input_error_for_corrupted_file(tmp_path_factory, start, length, inserted):
    valid_text = "gene,a,b\nx,1.5,2\ny,NA,4\nz,5,6e-1\nw,7,8\n"
    try:
        cohort = read_csv_cohort(
            tmp_path_factory.mktemp("corrupted"), valid_text[:start] + inserted + valid_text[start + length :]
        )
    except po.InputError:
        return
    assert set(cohort.sample_ids) <= {"a", "b"}
    assert not np.isinf(cohort.views["v"].values).any()


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_separator_detection_ignores_semicolons_in_feature_names(tmp_path, delimiter):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, 400)) < 0.5, -6, rng.uniform(-5, -1, (60, 400)).round(3))
    table = pd.DataFrame(values, [f"f__F{n};g__G{n}" for n in range(60)], [f"s{n}" for n in range(400)])
    table.rename_axis("feature").to_csv(tmp_path / "genera.txt", sep=delimiter, float_format="%g")
    np.testing.assert_allclose(po.read_view(tmp_path / "genera.txt"), table.T, atol=1e-6)


def test_sample_ids_match_across_unicode_forms(tmp_path):
    cohort = read_csv_cohort(tmp_path, "g,e\u0301a,b\nx,1,2\n", "id,outcome\n\u00e9a,case\nb,control\n")
    assert cohort.frame("v")["x"].tolist() == [1, 2]


def test_encoding_detection_uses_non_ascii_character_at_end_of_file(tmp_path):
    text = "gene,a\n" + "".join(f"gene{number},1\n" for number in range(20_000)) + "é,2\n"
    for encoding in ("cp1252", "utf-8", "utf-16"):
        (tmp_path / "view.csv").write_text(text, encoding)
        assert po.read_view(tmp_path / "view.csv").columns[-1] == "é"


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["аланин", "глицин", "глюкоза", "холестерин"]),
        ("gbk", ["丙氨酸", "甘氨酸", "葡萄糖", "胆固醇"]),
        ("cp1252", ["créatinine", "Müller", "µg/ml"]),
        ("cp1252", ["naïve"]),
        ("cp1252", ["°C", "µmol/L", "São Paulo"]),
        ("cp1252", [f"m{number} µM" for number in range(5)]),
        ("utf-8", ["TNF-α"]),
    ],
)
def test_read_view_detects_encoding(encoding, names, tmp_path):
    (tmp_path / "view.csv").write_text("gene,a,b\n" + "".join(f"{name},1.5,2.5\n" for name in names), encoding)
    assert po.read_view(tmp_path / "view.csv").columns.tolist() == names


def test_reading_note_names_guessed_encoding_that_layout_overrides(tmp_path):
    cohort = read_csv_cohort(tmp_path, "gene,a,b\ncafé,1,2\n".encode("mac-roman"))
    assert "decoded as" in cohort.notes[0]
    assert po.read_view(tmp_path / "view.csv", encoding="mac-roman").columns.tolist() == ["café"]
    with pytest.raises(po.InputError, match="encoding is 'words'"):
        po.read_view(tmp_path / "view.csv", encoding="words")


@pytest.mark.parametrize("first_name", ["BMI", "MZ", "ID3", "PK", "GIF"])
def test_read_view_accepts_header_that_starts_like_magic_number(first_name, tmp_path):
    (tmp_path / "view.csv").write_text(f"{first_name},a,b\nx,1,2\ny,3,4\n")
    assert po.read_view(tmp_path / "view.csv").shape == (2, 2)


def test_read_view_reads_spaces_with_decimal_commas(tmp_path):
    (tmp_path / "view.txt").write_text('"a" "b"\n"x" 1,5 2,5\n"y" 0,25 4\n"z" 7 3,75\n')
    assert_array_equal(po.read_view(tmp_path / "view.txt"), [[1.5, 0.25, 7], [2.5, 4, 3.75]])


def test_layout_overrides_separator(tmp_path):
    (tmp_path / "view.txt").write_text("k;p;c,a\nk;p;x,1\nk;p;y,2\n")
    assert po.read_view(tmp_path / "view.txt", separator="comma").to_dict("list") == {"k;p;x": [1], "k;p;y": [2]}
    with pytest.raises(po.InputError, match="`separator='NAME'`"):
        po.read_view(tmp_path / "view.txt", separator="semicolon")
