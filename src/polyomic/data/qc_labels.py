"""Recognising pooled QC samples and blanks by their labels in the outcome column."""

import re

import numpy as np
import pandas as pd

from polyomic.data.columns import parse_labels, to_text
from polyomic.data.roles import Roles

#: Matches a label without its punctuation and spaces, such as "QC", "pooled QC 2", "sQC" or "solvent blank".
_QC_LABEL_PATTERN = re.compile(
    r"((pool(ed)?|study|[a-z])?(qc|qualitycontrol)(pool(ed)?)?|pool(ed)?"
    r"|(solvent|extraction|process|procedural|method|reagent)?blank|ntc)(samples?|s)?\d*"
)


def find_qc_samples(outcome: pd.Series, roles: Roles) -> np.ndarray:
    """Return the mask of the samples whose `outcome` is the label of a pooled QC sample or a blank.

    It is all false if `roles` chooses the classes, or if fewer than two other labels would remain.
    """
    labels = parse_labels(outcome)
    levels = labels.dropna().unique()
    qc_levels = [
        level
        for level in levels
        if _QC_LABEL_PATTERN.fullmatch(re.sub(r"[\W_]", "", level.casefold()))
        and level.casefold() != to_text(roles.positive).casefold()
    ]
    is_applicable = not roles.classes and len(levels) - len(qc_levels) >= 2
    return labels.isin(qc_levels if is_applicable else []).to_numpy()
