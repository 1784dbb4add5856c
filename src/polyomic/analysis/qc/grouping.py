"""Grouping the repeated subjects and duplicates of a cohort, so that each group stays in one fold."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.analysis.qc.subjects import infer_subject_grouping
from polyomic.analysis.qc.subjects.counting_noise import find_technical_replicates
from polyomic.analysis.qc.subjects.duplicates import find_duplicate_pairs
from polyomic.analysis.qc.subjects.partitions import (
    SampleAttributes,
    SubjectGrouping,
    compute_pair_recall,
    count_repeated_groups,
    merge_linked_groups,
    merge_partitions,
)
from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.findings.issues import Issue
from polyomic.registry import CATEGORICAL_TASKS
from polyomic.stats.design import Design


def group_related_samples(
    cohort: Cohort, prepared: dict[str, View], design: Design | None
) -> tuple[Cohort, str | None, list[Issue]]:
    """Return the cohort with repeated subjects and duplicates grouped, the reason for the grouping, and the issues.

    A cohort that names its group column keeps its groups, and the reason is None.
    """
    can_regroup = cohort.roles.group is None
    attributes = SampleAttributes.from_cohort(cohort, design)
    subjects, issues = _find_subjects(cohort, prepared, design, attributes) if can_regroup else (None, [])
    group_codes = np.unique(cohort.groups, return_inverse=True)[1] if subjects is None else subjects.codes
    pairs = find_duplicate_pairs(cohort, prepared, attributes)
    pairs = pairs[group_codes[pairs[:, 0]] != group_codes[pairs[:, 1]]]
    if len(pairs):
        issues.append(
            Issue(
                "duplicate_samples",
                "warning",
                statistics={"n_pairs": len(pairs)},
                action="grouped" if can_regroup else "none",
                setting="group",
                samples=cohort.sample_ids[pairs[:, 0]].tolist(),
                details={"matches": cohort.sample_ids[pairs[:, 1]].tolist()},
            )
        )
    if not can_regroup or (subjects is None and not len(pairs)):
        return cohort, None, issues
    grouped = copy.copy(cohort)
    merged_codes = merge_linked_groups(group_codes, pairs)
    grouped.groups = pd.Series(cohort.sample_ids).groupby(merged_codes).transform("first").to_numpy()
    return grouped, "look like duplicates" if subjects is None else subjects.reason, issues


def _find_subjects(
    cohort: Cohort, prepared: dict[str, View], design: Design | None, attributes: SampleAttributes
) -> tuple[SubjectGrouping | None, list[Issue]]:
    """Return the inferred subjects, joined with any technical replicates, and their issues.

    Replicates that make up whole classes are reported and not grouped, since no test or fold would be left.
    """
    subjects = infer_subject_grouping(cohort, prepared, design)
    codes = np.arange(len(cohort)) if subjects is None else subjects.codes
    replicate_codes = find_technical_replicates((cohort.views[name] for name in prepared), len(cohort))
    issues = []
    if compute_pair_recall(codes, replicate_codes) < 1:
        merged_codes = merge_partitions(codes, replicate_codes)
        n_classes = len(np.unique(cohort.get_outcome())) if cohort.task in CATEGORICAL_TASKS else 0
        if count_repeated_groups(merged_codes) <= n_classes and attributes.count_groups_per_class(merged_codes) < 2:
            sample_ids = cohort.sample_ids[np.bincount(replicate_codes)[replicate_codes] > 1].tolist()
            statistics = {"n_samples": len(sample_ids)}
            issues.append(
                Issue("technical_replicates", "warning", statistics=statistics, setting="group", samples=sample_ids)
            )
        elif subjects is None:
            subjects = SubjectGrouping(merged_codes, "differ by little more than counting noise")
        else:
            subjects = replace(subjects, codes=merged_codes)
    if subjects is not None:
        issues.append(
            Issue(
                "repeated_subjects",
                "warning",
                statistics={"n_subjects": int(subjects.codes.max()) + 1},
                action="grouped",
                setting="group",
                details={"reason": subjects.reason, "column": subjects.column},
            )
        )
    return subjects, issues
