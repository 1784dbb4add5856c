"""Matching one cohort's feature names to another's."""

import pandas as pd

from polyomic.data.feature_names import FeatureQualifiers, rename_to_expected


def test_rename_to_expected_matches_decomposed_accents():
    expected = pd.Index(["ur\u00e9e", "x"])
    assert rename_to_expected(pd.Index(["ure\u0301e", "x"]), FeatureQualifiers(), expected, {}).equals(expected)
