"""Telling a few subjects from the structure of a small experiment, which grouping would leave without replicates."""

from collections.abc import Collection

import numpy as np

from polyomic.analysis.qc.subjects.clustering import Clustering
from polyomic.analysis.qc.subjects.partitions import (
    MIN_MANY_GROUPS,
    SampleAttributes,
    compute_group_means,
    count_repeated_groups,
)
from polyomic.analysis.qc.subjects.similarity import compute_profiles
from polyomic.data.view import View

#: With fewer groups in a class, grouping costs most of a study's power. A heuristic.
_MIN_GROUPS_PER_CLASS = 4
#: The fraction of the samples that few clusters must hold. It excludes one outlier in each class of six.
_MIN_CORE_FRACTION = 0.85
#: The groups are the cells of a factorial design if their correlation with a group of another class is this fraction
#: of that within them. A heuristic: it is about 0.5 for the cell types of the mammary cohort, and 0.3 for patients.
_MIN_FACTORIAL_CORRELATION_RATIO = 0.35
#: Few pairs that no column names must correlate as technical replicates do. The biological replicates of the mammary
#: cohort reach 0.63.
_MIN_PAIR_CORRELATION = 0.7


def is_design_structure(clustering: Clustering, views: Collection[View], attributes: SampleAttributes) -> bool:
    """Return whether the clusters are few, and may come from outliers or a second factor instead of subjects."""
    codes, core_codes = clustering.codes, clustering.core_codes
    has_many_repeats = count_repeated_groups(codes) >= MIN_MANY_GROUPS
    if has_many_repeats and attributes.count_groups_per_class(codes) >= _MIN_GROUPS_PER_CLASS:
        return False
    if codes.max() + 1 >= 2 * MIN_MANY_GROUPS and count_repeated_groups(codes) >= _MIN_GROUPS_PER_CLASS:
        return is_factorial(codes, views, attributes)
    # One outlier makes the other replicates of its class look like a cluster, so few samples may be left over.
    if np.mean(np.bincount(core_codes)[core_codes] > 1) < _MIN_CORE_FRACTION or is_factorial(codes, views, attributes):
        return True
    if has_many_repeats or np.median(np.bincount(codes)) > 2 or attributes.compute_outcome_icc(codes) <= 0:
        return False
    return bool(np.median(_compute_group_correlations(codes, views, attributes).diagonal()) < _MIN_PAIR_CORRELATION)


def is_factorial(codes: np.ndarray, views: Collection[View], attributes: SampleAttributes) -> bool:
    """Return whether the groups are few in each class, and recur in the other classes, as cell types do."""
    classes = attributes.classes
    if classes is None or attributes.count_groups_per_class(codes) >= _MIN_GROUPS_PER_CLASS:
        return False
    group_classes = classes[np.unique(codes, return_index=True)[1]]
    is_cell = (np.bincount(codes, classes != group_classes[codes]) == 0) & (np.bincount(codes) > 1)
    if not is_cell.any():
        return False
    correlations = _compute_group_correlations(codes, views, attributes)
    across = correlations.max(axis=1, where=group_classes[:, None] != group_classes, initial=-1)
    within = correlations.diagonal()
    return bool(np.median(across[is_cell]) >= _MIN_FACTORIAL_CORRELATION_RATIO * np.median(within[is_cell]))


def _compute_group_correlations(codes: np.ndarray, views: Collection[View], attributes: SampleAttributes) -> np.ndarray:
    """Return the mean correlation of distinct samples within and between groups, of shape (n_groups, n_groups).

    It is that of the view in which the groups are tightest.
    """
    sizes = np.bincount(codes)
    matrices = []
    for view in views:
        means = compute_group_means(compute_profiles(view, attributes.outcome, is_whitened=False), codes)
        correlations = means @ means.T
        self_products = np.bincount(codes, view.present_mask) / sizes
        np.fill_diagonal(correlations, (sizes * correlations.diagonal() - self_products) / np.maximum(sizes - 1, 1))
        matrices.append(correlations)
    return max(matrices, key=np.trace)
