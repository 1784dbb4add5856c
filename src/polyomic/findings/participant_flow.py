"""The participant flow: the numbers of samples read, excluded and analysed (TRIPOD+AI item 20a)."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from polyomic.data.cohort import Cohort
from polyomic.data.columns import to_text
from polyomic.data.identifiers import get_subject_codes
from polyomic.findings.study import BaseResult
from polyomic.notes import Note
from polyomic.stats.tasks import Task

type Stage = Literal["read", "excluded", "analysed", "subjects", "group", "view", "fold"]

_UNMATCHED_REASON = "no row in the sample table"


def build_study_flow(cohort: Cohort, task: Task, predictions: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the table `participant_flow` of a study. The held-out `predictions`, if any, give its folds."""
    group_sizes = {}
    if task.name != "regression":
        y = cohort.get_outcome()
        counts = _count_values(pd.Series(task.assign_group_labels(y)))
        group_sizes = {label: counts[label] for label in task.list_group_labels(y)}
    fold_sizes = {} if predictions is None else count_fold_samples(predictions)
    return _build_cohort_flow(cohort, cohort.exclusions, group_sizes, fold_sizes)


def build_exploration_flow(cohort: Cohort, subtypes: pd.Series) -> pd.DataFrame:
    """Return the table `participant_flow` of an exploration, given each sample's subtype number."""
    return _build_cohort_flow(cohort, cohort.exclusions, count_subtype_samples(subtypes), {})


def build_validation_flow(cohort: Cohort, labelled: Cohort, predictions: pd.DataFrame, task_name: str) -> pd.DataFrame:
    """Return the table `participant_flow` of a validation.

    `predictions` has a row for each sample of `cohort`, with its outcome. `labelled` has the samples whose outcome the
    model predicts. Its training samples are excluded, unless there are no others.
    """
    is_new = ~labelled.sample_ids.isin(predictions["sample_id"][predictions["in_training"]])
    scored = labelled[is_new] if is_new.any() else labelled
    exclusions = cohort.exclusions | {
        "no outcome that the model predicts": len(cohort) - len(labelled),
        "a match in the training set": len(labelled) - len(scored),
    }
    group_sizes = count_outcome_samples(predictions[predictions["sample_id"].isin(scored.sample_ids)], task_name)
    return _build_cohort_flow(scored, exclusions, group_sizes, {})


def assemble_flow(
    n_analysed: int,
    n_subjects: int,
    exclusions: Mapping[str, int],
    notes: Iterable[Note],
    counts_by_stage: Mapping[Stage, Mapping[str, int]],
) -> pd.DataFrame:
    """Return the table `participant_flow`.

    Parameters
    ----------
    n_analysed, n_subjects
        The numbers of analysed samples, and of their subjects.
    exclusions
        The number of excluded rows of the sample table, by the phrase that completes "samples with ...".
    notes
        Those of the topic "unmatched" list the views' samples that the sample table lacks.
    counts_by_stage
        The number of analysed samples in each "group", "view" and "fold".
    """
    unmatched_ids = {sample_id for note in notes if note.topic == "unmatched" for sample_id in note.samples}
    exclusions = {_UNMATCHED_REASON: len(unmatched_ids), **exclusions}
    rows = [
        ("read", None, n_analysed + sum(exclusions.values())),
        *(("excluded", reason, count) for reason, count in exclusions.items() if count),
        ("analysed", None, n_analysed),
        *([("subjects", None, n_subjects)] if n_subjects < n_analysed else []),
        *((stage, label, count) for stage, counts in counts_by_stage.items() for label, count in counts.items()),
    ]
    return pd.DataFrame(rows, columns=["stage", "label", "count"]).astype({"label": "str", "count": int})


def count_outcome_samples(predictions: pd.DataFrame, task_name: str) -> dict[str, int]:
    """Return the number of samples in `predictions` of each class or event status, and nothing for a number."""
    samples = predictions.drop_duplicates("sample_id")
    if task_name == "survival":
        statuses = samples["event"].astype(int) + 2 * samples.filter(["competing"]).sum(axis=1).astype(int)
        return _count_values(statuses.map({0: "censored", 1: "event", 2: "competing event"}))
    return {} if task_name == "regression" else _count_values(samples["truth"])


def count_subtype_samples(subtypes: pd.Series) -> dict[str, int]:
    """Return the number of samples of each subtype and of none, or nothing if there is only one subtype."""
    if subtypes.nunique() < 2:
        return {}
    sizes = {f"subtype {number}": count for number, count in _count_values(subtypes).items()}
    return sizes | ({"no subtype": subtypes.isna().sum()} if subtypes.isna().any() else {})


def count_fold_samples(predictions: pd.DataFrame) -> dict[str, int]:
    """Return the number of held-out samples in each fold of the first repeat."""
    return _count_values(predictions[predictions["repeat"] == 1].drop_duplicates("sample_id")["fold"])


def get_stage_counts(result: BaseResult, stage: Stage) -> pd.Series:
    """Return the counts of one `stage` of the result's participant flow, indexed by label."""
    flow = result.get_table("participant_flow")
    return flow[flow["stage"] == stage].set_index("label")["count"]


def format_size_range(sizes: pd.Series) -> str:
    """Return the smallest and the largest of `sizes`, as in "105 to 106", or one number if they are equal."""
    return " to ".join(f"{size:,}" for size in dict.fromkeys([sizes.min(), sizes.max()]))


def _build_cohort_flow(
    cohort: Cohort, exclusions: Mapping[str, int], group_sizes: Mapping[str, int], fold_sizes: Mapping[str, int]
) -> pd.DataFrame:
    n_subjects = len(np.unique(get_subject_codes(cohort.groups, cohort.roles.group)))
    view_sizes = {name: int(view.present_mask.sum()) for name, view in sorted(cohort.views.items())}
    counts: dict[Stage, Mapping[str, int]] = {"group": group_sizes, "view": view_sizes, "fold": fold_sizes}
    return assemble_flow(len(cohort), n_subjects, exclusions, cohort.notes, counts)


def _count_values(values: pd.Series) -> dict[str, int]:
    return {to_text(value): count for value, count in values.value_counts().sort_index().items()}
