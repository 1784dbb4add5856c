"""Finding subjects in the columns of the sample table and in the sample IDs."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from polyomic.analysis.qc.subjects.partitions import (
    MIN_MANY_GROUPS,
    MIN_REPEATED_GROUPS,
    SubjectGrouping,
    compute_group_means,
    compute_pair_recall,
    encode_groups,
)
from polyomic.data.cohort import Cohort
from polyomic.data.column_names import is_subject_header, is_trait_header
from polyomic.data.covariates import parse_categories
from polyomic.data.sample_ids import get_patient_key
from polyomic.registry import CATEGORICAL_TASKS

#: A column with the header of a trait, such as `age`, can stand for the subject from this many levels. A heuristic.
_MIN_PROXY_LEVELS = 16
#: The median level's mean similarity must reach this z-score, so that trivial effects in large cohorts do not count.
_MIN_LEVEL_Z = 0.5
#: With few levels each must reach this, since one strong factor can make half of them similar.
_MIN_LEVEL_Z_IF_FEW = 1.0
#: Strict, because every column is screened in every view, and the pairs of samples are not independent.
_MIN_COLUMN_Z = 5

_VISIT_SUFFIX_PATTERN = re.compile(r"[\W_][A-Za-z]*\d{0,3}$|(?<=\d)[A-Za-z]{1,5}\d{0,2}$")
_NUMBERED_LABEL_PATTERN = re.compile(r"^([A-Za-z]+)(?:[\W_]*\d+|[\W_][A-Z])$")


def list_groupings(cohort: Cohort) -> list[SubjectGrouping]:
    """Return a grouping for each column and each kind of ID prefix, and for equal values of a numeric outcome.

    Those without a repeated level are omitted, as are those with fewer than `MIN_REPEATED_GROUPS` levels, unless
    they name the two subjects of a paired design.
    """
    traits = {name.casefold() for name in cohort.roles.traits}
    groupings = []
    for labels, reason, column, is_subject in _list_labels(cohort):
        levels = labels.dropna().drop_duplicates()
        has_enough_levels = len(levels) >= MIN_REPEATED_GROUPS or (is_subject and _is_paired_design(labels, cohort))
        if not has_enough_levels or len(levels) == labels.count():
            continue
        role = None
        if column and (column.casefold() in traits or (is_trait_header(column) and len(levels) < _MIN_PROXY_LEVELS)):
            role = "trait"
        elif is_subject or _has_subject_labels(levels):
            role = "subject"
        groupings.append(SubjectGrouping(encode_groups(labels), reason, column, role))
    if cohort.y is not None and cohort.task not in CATEGORICAL_TASKS:
        groupings.append(SubjectGrouping(np.unique(cohort.y, return_inverse=True)[1], "share their outcome"))
    return groupings


def rank_by_similarity(
    groupings: Sequence[SubjectGrouping], embeddings: Collection[np.ndarray]
) -> list[SubjectGrouping]:
    """Return the `groupings` whose levels are significantly similar in any of `embeddings`, by falling z-score."""
    z_scores = np.round([_compute_column_z(grouping.codes, embeddings) for grouping in groupings], 2)
    return [groupings[index] for index in np.argsort(-z_scores, kind="stable").tolist() if z_scores[index]]


def coarsen_grouping(
    grouping: SubjectGrouping, candidates: Sequence[SubjectGrouping], embeddings: Collection[np.ndarray]
) -> SubjectGrouping:
    """Return the coarsest of `grouping` and the `candidates` that join its similar groups, as a cage does mice."""
    for candidate in sorted(candidates, key=lambda candidate: -candidate.codes.max()):
        if candidate.codes.max() < grouping.codes.max() and compute_pair_recall(candidate.codes, grouping.codes) == 1:
            first_rows = np.unique(grouping.codes, return_index=True)[1]
            centroids = [compute_group_means(embedding, grouping.codes) for embedding in embeddings]
            if _compute_column_z(candidate.codes[first_rows], centroids):
                grouping = candidate
    return grouping


def _list_labels(cohort: Cohort) -> Iterator[tuple[pd.Series, str, str | None, bool]]:
    """Yield labels, the `reason` and `column` of their grouping, and whether their header or format names subjects."""
    for name in cohort.list_metadata_columns():
        codes, values = pd.factorize(cohort.get_column(name), use_na_sentinel=False)
        labels = parse_categories(pd.Series(values)).iloc[codes]  # parsing is slow, so each value is parsed once
        yield labels, f"share their {name}", name, is_subject_header(name)
    sample_ids = cohort.sample_ids.to_series()
    patients = sample_ids.map(get_patient_key)
    is_barcode = patients.str.startswith("tcga-")
    if is_barcode.any():  # a shorter prefix of a barcode is its site
        yield patients.where(is_barcode), "share the patient in their barcode", None, True
        return
    without_visit = sample_ids.str.replace(_VISIT_SUFFIX_PATTERN, "", regex=True)
    up_to_first_number = sample_ids.str.extract(r"^(\D*\d+)", expand=False)
    for prefixes in (without_visit, up_to_first_number):
        yield prefixes, "share the start of their ID", None, False


def _is_paired_design(labels: pd.Series, cohort: Cohort) -> bool:
    """Return whether each of several levels of `labels` has exactly one sample of each class."""
    if cohort.task not in CATEGORICAL_TASKS or labels.nunique() < 2:
        return False
    return bool((pd.crosstab(labels.to_numpy(), cohort.get_outcome()) == 1).all(axis=None))


def _has_subject_labels(levels: pd.Series) -> bool:
    """Return whether all `levels` are a word and a number, with a word for a subject among them, as in "Patient 3"."""
    if not all(map(_NUMBERED_LABEL_PATTERN.match, levels)):
        return False
    return any(map(is_subject_header, levels.str.extract(_NUMBERED_LABEL_PATTERN, expand=False).unique()))


def _compute_column_z(codes: np.ndarray, embeddings: Collection[np.ndarray]) -> float:
    """Return the highest z-score of the mean within-level similarity in `embeddings`, or 0 if none is significant."""
    best_z = 0.0
    for embedding in embeddings:
        squared_norms = np.vecdot(embedding, embedding)
        n_present = np.bincount(codes, squared_norms > 0)
        is_repeated = n_present > 1
        if is_repeated.sum() < MIN_REPEATED_GROUPS:
            continue
        sums = compute_group_means(embedding, codes) * np.bincount(codes)[:, None]
        # The squared norm of a sum of vectors is the sum of their squared norms and of their pairwise products.
        pair_sums = (np.vecdot(sums, sums) - np.bincount(codes, squared_norms))[is_repeated] / 2
        n_pairs = (n_present * (n_present - 1) / 2)[is_repeated]
        # Samples with one profile, such as those without a mutation, raise the mean of all pairs.
        background = ((sums.sum(axis=0) ** 2).sum() - squared_norms.sum()) / (n_present.sum() * (n_present.sum() - 1))
        pair_sums -= max(background, 0) * n_pairs
        level_z = pair_sums / n_pairs
        if len(level_z) < MIN_MANY_GROUPS and level_z.min() < _MIN_LEVEL_Z_IF_FEW:
            continue
        if np.median(level_z) >= max(_MIN_LEVEL_Z, _MIN_COLUMN_Z / np.sqrt(len(n_pairs) * np.median(n_pairs))):
            best_z = max(best_z, pair_sums.sum() / np.sqrt(n_pairs.sum()))
    return best_z
