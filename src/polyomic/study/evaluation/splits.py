"""The outer cross-validation splits, which all models share."""

import re
from dataclasses import dataclass
from string.templatelib import Template
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.covariates import parse_categories
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.stats.metrics import Scorer
from polyomic.stats.splitting import assign_folds
from polyomic.stats.tasks import Task
from polyomic.study.config import DEFAULT_FOLD_COUNT

#: Of each class, or with events. A heuristic floor: two to train on, and one to validate on in an inner fold.
_MIN_TRAINING_SAMPLES = 3
#: The fraction of held-out samples that must be in folds that can be scored. It is a heuristic: it admits many small
#: sites, but rejects designs near leave-one-out, whose score would rest on a few folds.
_MIN_SCORABLE_FRACTION = 1 / 3
_SUGGESTED_FOLD_COUNTS = range(2, 11)
_FOLD_COLUMN_PATTERN = re.compile("fold|split|partition|(?<![a-z])cv(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class OuterSplit:
    """One outer fold of one repeat. Both are numbered from 1, unless `fold` is a label from the sample table."""

    repeat: int
    fold: int | str
    #: The held-out samples, of shape (n_samples,).
    test_mask: np.ndarray


def is_site_column(folds: int | str) -> bool:
    """Return whether `folds` names a column of sites, which is any column not named like "fold", "split" or "cv"."""
    return isinstance(folds, str) and not _FOLD_COLUMN_PATTERN.search(folds)


def keep_samples_with_fold(cohort: Cohort, column: str) -> Cohort:
    """Return a copy of `cohort` without the samples that have no value in `column`."""
    subset = cohort[:]
    subset.exclude_samples(parse_categories(cohort.get_column(column)).isna().to_numpy(), "no fold")
    return subset


class SplitProposal(NamedTuple):
    """The result of `propose_outer_splits`."""

    #: The requested splits or, if they are unusable, those of the nearest fold count that works. Empty if none does.
    splits: list[OuterSplit]
    #: Why the requested splits are unusable, with the remedy. None if they are usable.
    problem: Template | None = None


def make_outer_splits(
    cohort: Cohort, task: Task, scorer: Scorer, folds: int | str, repeats: int, seed: int
) -> list[OuterSplit]:
    """Return the requested splits of `propose_outer_splits`, or raise InputError if they are unusable."""
    splits, problem = propose_outer_splits(cohort, task, scorer, folds, repeats, seed)
    if problem is not None:
        raise InputError(problem, code="insufficient_data")
    return splits


def propose_outer_splits(
    cohort: Cohort, task: Task, scorer: Scorer, folds: int | str, repeats: int, seed: int
) -> SplitProposal:
    """Return repeated stratified group k-fold splits or, if `folds` is a column name, the splits that it defines."""
    if isinstance(folds, str):
        splits = _make_predefined_splits(cohort, folds)
        problem = _find_split_problem(cohort, task, scorer, splits)
    else:
        splits, problem = _try_fold_count(cohort, task, scorer, folds, repeats, seed)
    if problem is None:
        return SplitProposal(splits)
    requested_count = folds if isinstance(folds, int) else DEFAULT_FOLD_COUNT
    for n_folds in sorted(_SUGGESTED_FOLD_COUNTS, key=lambda count: abs(count - requested_count)):
        splits, other_problem = _try_fold_count(cohort, task, scorer, n_folds, repeats, seed)
        if other_problem is None:
            return SplitProposal(splits, t"{problem} Give {Setting('folds', n_folds)}.")
    return SplitProposal([], t"{problem} No number of folds works. {_suggest_other_remedy(cohort, task)}")


def _try_fold_count(
    cohort: Cohort, task: Task, scorer: Scorer, n_folds: int, repeats: int, seed: int
) -> tuple[list[OuterSplit], str | None]:
    """Return `repeats` stratified group splits into `n_folds`, and the reason why they are unusable, if any."""
    for stratum, stratum_mask in task.get_required_strata(cohort.get_outcome()).items():
        n_groups = len(np.unique(cohort.groups[stratum_mask]))
        if n_groups < n_folds:
            size = format_count(n_groups, "group" if _has_repeated_groups(cohort) else "sample")
            return [], f"In {_get_outcome_name(cohort)}, {stratum} has {size}, too few for {n_folds} folds."
    strata = task.assign_strata(cohort.get_outcome())
    rng = np.random.default_rng(seed)
    splits = []
    for repeat in range(repeats):
        fold_ids = assign_folds(strata, cohort.groups, n_folds, rng)
        splits += [OuterSplit(repeat + 1, fold + 1, fold_ids == fold) for fold in range(n_folds)]
    return splits, _find_split_problem(cohort, task, scorer, splits)


def _make_predefined_splits(cohort: Cohort, column: str) -> list[OuterSplit]:
    labels = parse_categories(cohort.get_column(column))
    if labels.nunique() < 2:
        raise InputError(
            f"There is only the fold {format_list(labels.unique())} in {labels.name}. Give two or more.",
            code="insufficient_data",
            setting="folds",
        )
    fold_counts = labels.groupby(cohort.groups).nunique()
    divided_groups = fold_counts.index[fold_counts > 1]
    if cohort.roles.group is not None and len(divided_groups):
        raise InputError(
            t"The folds in {labels.name} split the group {format_list(divided_groups)}. "
            t"Put each group in one fold, or give {Setting('folds')} a number.",
            code="conflicting_settings",
        )
    if labels.str.fullmatch(r"\d{1,9}").all():  # so that fold 10 sorts after fold 2
        labels = labels.map(int)
    return [OuterSplit(1, fold, (labels == fold).to_numpy()) for fold in sorted(set(labels.tolist()))]


def _find_split_problem(cohort: Cohort, task: Task, scorer: Scorer, splits: list[OuterSplit]) -> str | None:
    """Return why `splits` leave too little to train on or to score, or None if they are usable."""
    y = cohort.get_outcome()
    required_strata = pd.DataFrame(task.get_required_strata(y))
    for split in splits:
        counts = required_strata[~split.test_mask].sum()
        if counts.min() < _MIN_TRAINING_SAMPLES:
            return (
                f"In {_get_outcome_name(cohort)}, {counts.idxmin()} has only {format_count(counts.min(), 'sample')} "
                f"to train on when fold {split.fold} is held out; it needs {_MIN_TRAINING_SAMPLES}."
            )
        if len(np.unique(cohort.groups[~split.test_mask])) < 2:
            return f"Only one group is left to train on in fold {split.fold}."
    scorable_sizes = [split.test_mask.sum() for split in splits if scorer.compute_fold_weight(y[split.test_mask])]
    if sum(scorable_sizes) / sum(split.test_mask.sum() for split in splits) < _MIN_SCORABLE_FRACTION:
        return (
            f"Only {len(scorable_sizes)} of the {len(splits)} folds hold samples that differ enough in "
            f"{_get_outcome_name(cohort)} to be scored."
        )
    return None


def _suggest_other_remedy(cohort: Cohort, task: Task) -> Template:
    remedy = t"Add independent samples"
    if task.n_outputs > 2:
        remedy += t", merge a small class with another, or leave it out with {Setting('classes')}"
    remedy += t"."
    if cohort.roles.group is None and _has_repeated_groups(cohort):
        remedy += t" The groups are repeated subjects that the check found; {Setting('group', 'none')} ignores them."
    return remedy


def _has_repeated_groups(cohort: Cohort) -> bool:
    return len(set(cohort.groups)) < len(cohort)


def _get_outcome_name(cohort: Cohort) -> str:
    return str(cohort.get_column(str(cohort.roles.outcome or cohort.roles.event)).name)
