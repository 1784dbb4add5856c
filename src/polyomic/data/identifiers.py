"""Detecting and pseudonymising columns of the sample table that identify people."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from polyomic.data.column_names import is_id_header, is_subject_header, is_technical_header
from polyomic.exceptions import InputError
from polyomic.messages import Setting

if TYPE_CHECKING:
    from polyomic.data.cohort import Cohort

#: The threshold rule of statistical disclosure control: no count of 1 to 4 subjects is published.
MIN_CELL_SIZE = 5
#: The cell size of the US Centers for Medicare & Medicaid Services, here for the quartiles of a group.
MIN_GROUP_SIZE = 11
#: As in the search for repeated subjects: a level with more samples is a site or a class.
_MAX_SAMPLES_PER_SUBJECT = 30
#: Stages and grades have up to five levels, which in a small cohort may all be small.
_MAX_CLINICAL_LEVELS = 5
_PERSONAL_HEADER_PATTERN = re.compile(
    "mrn|ssn|dob|initials|surname|(first|last|full|family)?name|dateofbirth|birthdate|u?subj(id)?|pid|"
    "(nhs|chi|medicalrecord|record|pat|pt|family|household)(id|no|nr|number)"
)
#: Technical by their first word, but often a patient's number at that institution.
_LOCAL_ID_HEADER_PATTERN = re.compile(r"(study|hospital|clinic|lab)[\W_]*(id|no|nr|number)", re.IGNORECASE)
_ID_VALUE_PATTERN = re.compile(r"[A-Za-z]+[-_ ]?\d{3,}\w*|\d{6,}")


def get_subject_codes(groups: np.ndarray, group_column: str | None) -> np.ndarray:
    """Return an integer for each sample's subject. If `groups` are sites or batches, each sample is a subject."""
    codes = pd.factorize(groups, use_na_sentinel=False)[0]
    name = group_column or ""
    is_site = is_technical_header(name) and not _LOCAL_ID_HEADER_PATTERN.fullmatch(name)
    is_large = np.median(np.bincount(codes)[codes]) > _MAX_SAMPLES_PER_SUBJECT
    return np.arange(len(codes)) if (is_site or is_large) and not has_identifier_name(name) else codes


def has_identifier_name(name: str) -> bool:
    """Return whether the header `name` denotes an identifier, such as `patient`, `Sample ID` or `MRN`."""
    return (
        is_subject_header(name)
        or is_id_header(name)
        or bool(_PERSONAL_HEADER_PATTERN.fullmatch(re.sub(r"[\W_]", "", name.casefold())))
    )


def is_identifier(name: str, column: pd.Series, subjects: np.ndarray) -> bool:
    """Return whether `column`, of labels or floats, identifies people, judged by its name, values and level sizes.

    `subjects` has a code for each row. Two levels, as of a `donor` who is living or deceased, must look like IDs.
    """
    samples = pd.DataFrame({"level": column.to_numpy(object), "subject": subjects}).dropna()
    n_levels = samples["level"].nunique()
    has_id_values = n_levels > 0 and all(_ID_VALUE_PATTERN.fullmatch(str(level)) for level in samples["level"].unique())
    if has_identifier_name(name):
        return n_levels > 2 or has_id_values or bool(samples["level"].astype(str).str.contains(r"\d\d").any())
    if pd.api.types.is_float_dtype(column) or n_levels <= 2:
        return False
    by_level = samples.groupby("level")["subject"]
    if by_level.transform("nunique").median() == 1:
        return True
    if is_technical_header(name):
        return False
    median_level_size = by_level.transform("size").median()
    has_small_levels = n_levels > _MAX_CLINICAL_LEVELS and median_level_size < MIN_CELL_SIZE
    return has_small_levels or (has_id_values and median_level_size <= _MAX_SAMPLES_PER_SUBJECT)


def pseudonymise_labels(labels: pd.Series, prefix: str) -> pd.Series:
    """Replace each label by `prefix` and its rank, from 1, among the labels sorted as text."""
    text = labels.astype(object).map(str, na_action="ignore")
    pseudonyms = {label: f"{prefix} {rank}" for rank, label in enumerate(sorted(text.dropna().unique()), start=1)}
    return text.map(pseudonyms).astype(object)


def check_model_columns(cohort: Cohort) -> None:
    """Raise an `InputError` if a covariate or batch column identifies people, since a model stores each level."""
    subjects = get_subject_codes(cohort.groups, cohort.roles.group)
    columns = [("covariate", "covariates", str(name), column) for name, column in cohort.covariates.items()]
    if batch := cohort.roles.batch:
        for view, column in cohort.batches.items():
            columns.append(("batch column", "batch", batch if isinstance(batch, str) else batch[str(view)], column))
    for role, setting, name, column in columns:
        if is_identifier(name, column, subjects):
            raise InputError(
                t"The {role} {name!r} has {column.nunique():,} values that identify people, and the model file and "
                t"the report would hold them. Remove it as a {role}; if it marks repeated samples, give "
                t"{Setting('group', name)}. If it holds no IDs, merge its levels into fewer, of {MIN_CELL_SIZE} "
                t"subjects or more, under a header that does not denote an ID.",
                code="invalid_setting",
                setting=setting,
            )
