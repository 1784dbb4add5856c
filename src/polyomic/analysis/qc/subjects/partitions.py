"""Partitions of the samples, as integer codes, and the rules for which of them can be subjects."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
import scipy

from polyomic.analysis.qc.identity.sex import find_recorded_sex
from polyomic.data.cohort import Cohort
from polyomic.registry import CATEGORICAL_TASKS
from polyomic.stats.design import Design

#: With fewer repeated groups, a partition can arise from one strong factor, and needs more evidence. A heuristic.
MIN_MANY_GROUPS = 8
#: Two groups can be the two ends of any one factor.
MIN_REPEATED_GROUPS = 3
#: Two groups in each of two classes, the smallest design that can be tested between groups.
_MIN_GROUPS = 4
#: Groups of up to this many samples are small in any cohort. A heuristic: few studies have more visits or replicates.
_MAX_SMALL_GROUP_SIZE = 4
#: The size limits of groups that have one outcome each, if they are few and if they are many. Larger ones are subtypes
#: or sites, even if they determine the outcome. Heuristics.
_MAX_REPLICATES = 8
_MAX_VISITS = 30
#: The intraclass correlation from which the outcome is taken as a property of the group. It is below 1 to allow for
#: wrong labels, and above what a lineage or a tissue explains.
_MIN_OUTCOME_ICC = 0.8
#: A group with more than this fraction of the samples, and twice the typical size, is a chain of several subjects.
_MAX_GROUP_FRACTION = 0.2
#: The fraction of the repeated groups that must have one sex. It is below 1 to allow for wrong labels.
_MIN_SINGLE_SEX_FRACTION = 0.7


@dataclass(frozen=True)
class SubjectGrouping:
    """A partition of the samples into subjects."""

    #: Each sample's subject, numbered from 0.
    codes: np.ndarray
    #: The evidence, as a phrase that completes "samples that …".
    reason: str
    #: The column of the sample table that gave the partition.
    column: str | None = None
    #: The role that a setting, a header, the labels or the format of the IDs state.
    role: Literal["subject", "trait"] | None = None


@dataclass(frozen=True)
class SampleAttributes:
    """The outcome and the recorded sex, against which a partition is judged."""

    #: The centred outcome, of shape (n_samples, n_columns). Without an outcome there are no columns.
    outcome: np.ndarray
    #: Each sample's class code, or None if the outcome has no classes.
    classes: np.ndarray | None
    #: Each sample's sex code, or -1 if it is not recorded.
    sexes: np.ndarray

    @classmethod
    def from_cohort(cls, cohort: Cohort, design: Design | None) -> Self:
        sex = find_recorded_sex(cohort)
        sexes = np.full(len(cohort), -1) if sex is None else pd.factorize(sex, sort=True)[0]
        if design is None:
            return cls(np.zeros((len(cohort), 0)), None, sexes)
        levels, codes = np.unique(cohort.get_outcome(), return_inverse=True)
        # The few doses or times of an experiment are classes too, since their effects need not be linear.
        if cohort.task in CATEGORICAL_TASKS or len(levels) < min(MIN_MANY_GROUPS, len(cohort)):
            indicators = np.eye(len(levels))[codes]
            return cls(indicators - indicators.mean(axis=0), codes, sexes)
        return cls(design.weighted_residuals, None, sexes)

    def can_be_subjects(self, codes: np.ndarray) -> bool:
        """Return whether the groups of `codes` are subjects by their number and size, and not classes or strata."""
        if count_repeated_groups(codes) < MIN_REPEATED_GROUPS or self.count_groups_per_class(codes) < 2:
            return False
        sizes = np.bincount(codes)[codes]
        typical_size = np.median(sizes[sizes > 1])
        if sizes.max() > max(_MAX_GROUP_FRACTION * len(codes), 2 * typical_size):
            return False
        # Unlabelled samples must not make a few large groups count as many.
        n_groups = min(codes.max() + 1, round(len(codes) / typical_size) + 1)
        if n_groups >= max(MIN_MANY_GROUPS, 2 * typical_size) or self.is_block_design(codes):
            return True
        if n_groups < _MIN_GROUPS or not self.has_single_sex_groups(codes):
            return False
        if self.is_outcome_nested(codes):
            return bool(typical_size <= (_MAX_VISITS if n_groups >= MIN_MANY_GROUPS else _MAX_REPLICATES))
        return bool(typical_size <= _MAX_SMALL_GROUP_SIZE)

    def count_groups_per_class(self, codes: np.ndarray) -> int:
        """Return the lower median over the classes of their number of groups, or all groups if there are no classes."""
        if self.classes is None:
            return int(codes.max()) + 1
        counts = np.sort(pd.Series(codes).groupby(self.classes).nunique().to_numpy())
        return int(counts[(len(counts) - 1) // 2])

    def is_block_design(self, codes: np.ndarray) -> bool:
        """Return whether no group has two samples of one class, so that grouping leaves each class its replicates."""
        return self.classes is not None and intersect_partitions(codes, self.classes).max() + 1 == len(codes)

    def is_outcome_nested(self, codes: np.ndarray) -> bool:
        """Return whether the outcome is nearly constant within the groups of `codes`."""
        return self.compute_outcome_icc(codes) >= _MIN_OUTCOME_ICC

    def compute_outcome_icc(self, codes: np.ndarray) -> float:
        """Return the intraclass correlation of the outcome in the groups of `codes`, or 0 if there is no outcome."""
        deviations = self.outcome - compute_group_means(self.outcome, codes)[codes]
        within_variance = (deviations**2).sum() / max(1, len(codes) - codes.max() - 1)
        total_variance = (self.outcome**2).sum() / len(codes)
        return float(1 - within_variance / total_variance) if total_variance else 0.0

    def has_single_sex_groups(self, codes: np.ndarray) -> bool:
        """Return whether most repeated groups of `codes` have at most one recorded sex."""
        n_mixed = len(np.intersect1d(codes[self.sexes == 0], codes[self.sexes == 1]))
        return n_mixed <= (1 - _MIN_SINGLE_SEX_FRACTION) * count_repeated_groups(codes)

    def split_by_sex(self, codes: np.ndarray) -> np.ndarray:
        """Split the groups that have both sexes, unless so many do that they are families, litters or households."""
        if not self.has_single_sex_groups(codes):
            return codes
        is_second_sex = self.sexes == 1
        is_majority = compute_group_means(is_second_sex - (self.sexes == 0).astype(float), codes) > 0
        return intersect_partitions(codes, np.where(self.sexes < 0, is_majority[codes], is_second_sex))


def encode_groups(labels: pd.Series) -> np.ndarray:
    """Return integer codes, with a separate group for each sample whose label is missing."""
    codes = pd.factorize(labels)[0]
    is_missing = codes < 0
    codes[is_missing] = codes.max() + 1 + np.arange(is_missing.sum())
    return codes


def count_repeated_groups(codes: np.ndarray) -> int:
    """Return the number of groups that have several samples."""
    return int((np.bincount(codes) > 1).sum())


def compute_group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the mean of the rows of `values` in each group, of shape (n_groups, n_columns)."""
    weights = (1 / np.bincount(codes))[codes].astype(values.dtype)
    return scipy.sparse.csr_array((weights, (codes, np.arange(len(codes))))) @ values


def compute_pair_recall(codes: np.ndarray, reference_codes: np.ndarray) -> float:
    """Return the mean fraction of a sample's partners in `reference_codes` that also share its group of `codes`."""
    shared_codes = intersect_partitions(codes, reference_codes)
    n_shared = np.bincount(shared_codes)[shared_codes] - 1
    n_partners = np.bincount(reference_codes)[reference_codes] - 1
    has_partner = n_partners > 0
    return float(np.mean(n_shared[has_partner] / n_partners[has_partner])) if has_partner.any() else 1.0


def intersect_partitions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the codes of the groups whose samples share both a group of `first` and a group of `second`."""
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0]


def merge_partitions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the codes of the smallest groups that split no group of `first` or `second`."""
    first_rows = np.unique(second, return_index=True)[1]
    return merge_linked_groups(first, np.column_stack([np.arange(len(second)), first_rows[second]]))


def merge_linked_groups(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return new group codes, after merging any two groups that a row of `pairs` (two sample indices) links."""
    n_groups = codes.max() + 1
    adjacency = scipy.sparse.coo_array((np.ones(len(pairs)), tuple(codes[pairs].T)), shape=(n_groups, n_groups))
    return scipy.sparse.csgraph.connected_components(adjacency, directed=False)[1][codes]
