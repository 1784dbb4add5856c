"""Decimal and thousands separators, and the tokens among numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyomic as po
from tests.helpers.format_files import read_csv_cohort, write_table


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", "2,522 840 1,100 7", "may mark thousands"),
        (";", "2.522 840 1.100 7", "may mark thousands"),
        ("\t", "2.522 840 1.100 7", "may mark thousands"),
        (";", "2,522 1,100 3,200 4,100 5,000 0,5", "may mark thousands"),
        (",", "2.522 840 1.100 7", [2.522, 840, 1.1, 7]),
        ("\t", "2.522 8.400 1.100 7.000", [2.522, 8.4, 1.1, 7]),
        (";", "2.522 8400 1.100 7000", [2.522, 8400, 1.1, 7000]),
        (";", "2,522 0,84 1,100 7,5", [2.522, 0.84, 1.1, 7.5]),
        (";", "2.522 0,84 1.100,5 7", [2522, 0.84, 1100.5, 7]),
        (",", "2,522 840 1,100,000 7", [2522, 840, 1_100_000, 7]),
        (";", "2~522 840 1~100,5 7", [2522, 840, 1100.5, 7]),
        ("\t", "0.5 0.25 1,100 7", "'1,100' is not a number"),
    ],
)
def test_read_view_infers_number_format_or_rejects_ambiguous_cells(separator, cells, expected, tmp_path):
    rows = [f"g{number} {cell}" for number, cell in enumerate(cells.split())]
    path = write_table(tmp_path / "view.txt", "\n".join(["gene a", *rows]), separator)
    if isinstance(expected, str):
        with pytest.raises(po.InputError, match=expected):
            po.read_view(path)
    else:
        assert_allclose(po.read_view(path).loc["a"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "token", ["<LOD", "< LLOQ", "<0.5", "≤0,5", "n.d.", "ND", "BLQ", "BLOD", "-Inf", "Not detected", "below LOD"]
)
def test_read_view_keeps_undetected_apart_from_missing_and_zero(token, tmp_path):
    path = tmp_path / "view.txt"
    path.write_text(f"Sample ID\tx\ty\na\t{token}\t\nb\t{token}\t0\nc\t{token}\t1.5\nd\t2.5\tNot known\n", "utf-8")
    assert_array_equal(po.read_view(path).T, [[-np.inf, -np.inf, -np.inf, 2.5], [np.nan, 0, 1.5, np.nan]])


@pytest.mark.parametrize(("key", "expected"), [("missing", np.nan), ("undetected", -np.inf)])
def test_unknown_token_error_advises_working_layout(key, expected, tmp_path):
    path = write_table(tmp_path / "view.txt", "SampleID x y z\na neg 1 neg\nb neg 2 neg\nc neg 1 neg\nd 2.5 3 neg")
    with pytest.raises(po.InputError, match=f"`{key}='neg'`"):
        po.read_view(path)
    assert_array_equal(po.read_view(path, **{key: "neg"})[["x", "z"]].T, [[*[expected] * 3, 2.5], [expected] * 4])


def test_read_view_applies_numeric_codes(tmp_path):
    path = write_table(tmp_path / "view.txt", "gene a b\nx -999 40.0\ny 1.5 0")
    assert_array_equal(po.read_view(path, missing="-999", undetected=40).T, [[np.nan, -np.inf], [1.5, 0]])


def test_reading_note_counts_undetected_values(tmp_path):
    cohort = read_csv_cohort(tmp_path, "gene,a,b\nx,<LOD,2\ny,-Inf,NA\n")
    assert "2 values marked as not detected" in cohort.notes[0]
