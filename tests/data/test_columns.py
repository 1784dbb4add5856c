"""Parsing the columns of a sample table."""

import unicodedata

import pandas as pd
import pytest

from polyomic.data.columns import parse_labels

LABEL = "r\N{LATIN SMALL LETTER E WITH ACUTE}cidive"


@pytest.mark.parametrize(
    "variant",
    [LABEL.upper(), unicodedata.normalize("NFD", LABEL), LABEL.replace("r", "\N{FULLWIDTH LATIN SMALL LETTER R}")],
)
def test_parse_labels_merges_variant_with_most_frequent_spelling(variant):
    labels = parse_labels(pd.Series([variant, LABEL, LABEL, "control"]))

    assert labels.tolist() == [LABEL, LABEL, LABEL, "control"]


@pytest.mark.parametrize("label", ["Not known", "Not_known", "not-assessed", "Unknown.", "N.A.", "[Not Done]"])
def test_parse_labels_reads_phrase_as_missing(label):
    assert parse_labels(pd.Series(["case", label, "control"])).isna().tolist() == [False, True, False]


def test_parse_labels_ignores_stray_full_stop():
    assert parse_labels(pd.Series(["case", "Case.", "case", "control"])).tolist() == ["case"] * 3 + ["control"]
