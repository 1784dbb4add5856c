"""Saved tables round-trip any text, and truncated ones are refused."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import polyomic as po
from polyomic.findings.csv_tables import read_result_table, write_result_table

FRAGMENTS = [*"+-=@'\",.1 aβ\t\r\n\x00\x01\x85\u2028\ufeff", "\r\n", "NA", "nan", "None", "True", "Unnamed: 0"]
NAMES = st.lists(st.sampled_from(FRAGMENTS), max_size=3).map("".join)
CELLS = {"str": NAMES.filter(bool) | st.none(), "float64": st.sampled_from([-1.5, np.inf, None]), "bool": st.booleans()}


@st.composite
def generate_tables(draw):
    row_count = draw(st.integers(0, 4))
    dtypes = draw(st.dictionaries(NAMES, st.sampled_from(list(CELLS)), min_size=1, max_size=4))
    return pd.DataFrame(
        {name: pd.Series([draw(CELLS[dtype]) for _ in range(row_count)], dtype=dtype) for name, dtype in dtypes.items()}
    )


def read_with_dtypes_of(path, table, **options):
    return read_result_table(path, table.dtypes.astype(str).to_dict(), **options)


@given(generate_tables())
@example(pd.DataFrame({"+a": ["+a", "'+a"], "'+a": ["a\x00b", "a\x00c"], "": [1.0, np.nan], "a\r\nb": ["\r", "NA"]}))
@example(pd.DataFrame({"": [" ", None, "x" * 200_000]}))
@example(pd.DataFrame({"\ufeff\n": [np.nan, 1.0]}))
def test_read_result_table_round_trips_any_name_and_cell(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_result_table(table, path)
    assert_frame_equal(read_with_dtypes_of(path, table, row_count=len(table)), table)


def test_write_result_table_escapes_formulas_under_duplicate_column_names(tmp_path):
    write_result_table(pd.DataFrame([["=a", "@b", -1.0]], columns=["+x", "+x", "y"]), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "'+x,'+x,y\n'=a,'@b,-1\n"


@pytest.mark.parametrize("evidence", ["row_count", "checksum"])
def test_read_result_table_refuses_truncation_but_accepts_other_line_endings(tmp_path, evidence):
    path = tmp_path / "table.csv"
    table = pd.DataFrame({"age\n(years)": ["a,b", "c\nd", "β"], "value": [1.25, np.nan, 30.75]})
    write_result_table(table, path)
    content = path.read_bytes()
    options = {evidence: {"row_count": 3, "checksum": hashlib.sha256(content).hexdigest()}[evidence]}
    for length in range(len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(po.InputError, match=r"table\.csv is not as the study saved it"):
            read_with_dtypes_of(path, table, **options)
    for resaved in (content.replace(b"\n", b"\r\n"), content.replace(b"\n", b"\r"), b"\xef\xbb\xbf" + content):
        path.write_bytes(resaved)
        assert_frame_equal(read_with_dtypes_of(path, table, **options), table)


@given(st.lists(st.text("=+-@'\"1.,NA é\n", min_size=1, max_size=5), min_size=1, max_size=6))
def test_read_result_table_round_trips_formula_like_text(tmp_path_factory, texts):
    path, table = tmp_path_factory.getbasetemp() / "texts.csv", pd.DataFrame({"name": texts, "number": 1.0})
    write_result_table(table, path)
    assert read_result_table(path, table.dtypes.astype(str).to_dict()).equals(table)
