"""Applying the value labels of SPSS, Stata and SAS files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polyomic.data.columns import MISSING_TOKENS

#: Heuristic: a code further than this many steps beyond a scale's unlabelled values, such as 99, is not part of it.
_MAX_STEPS_BEYOND_SCALE = 2


def apply_value_labels(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Replace the codes in `column` by their `labels`, except a numeric scale's anchors, such as 0 for "no pain"."""
    unlabelled = np.unique(column[~column.isin(list(labels))].dropna())
    if pd.api.types.is_numeric_dtype(column) and len(unlabelled) >= max(2, column.nunique() // 2):
        margin = _MAX_STEPS_BEYOND_SCALE * np.diff(unlabelled).max()
        labels = {
            code: label
            for code, label in labels.items()
            if label.lower() in MISSING_TOKENS or not unlabelled[0] - margin <= code <= unlabelled[-1] + margin
        }
        column = column.mask(column.isin([code for code, label in labels.items() if label.lower() in MISSING_TOKENS]))
    return column.map(lambda code: labels.get(code, code))
