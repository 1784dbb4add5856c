"""Percentiles of every feature by outcome group, in the units of its file, with small cells suppressed."""

from collections.abc import Iterator, Mapping
from functools import singledispatch
from itertools import pairwise

import numpy as np
import pandas as pd

from polyomic.arrays import round_significant
from polyomic.data.view import View
from polyomic.findings.suppression import PERCENTILES, is_small_cell, suppress_summaries
from polyomic.stats.horizon import format_horizon
from polyomic.stats.survival import FollowUp
from polyomic.stats.tasks import Task
from polyomic.stats.tasks.regression import RegressionTask
from polyomic.stats.tasks.survival import SurvivalTask

#: Limits the size of the table and of the report.
_MAX_FEATURES = 100_000
#: In values.
_CHUNK_SIZE = 4_000_000
_SIGNIFICANT_DIGITS = 4
_SUMMARY_COLUMNS = ["view", "feature", "group", "n_samples", "not_zero", *PERCENTILES, "n_subjects"]


@singledispatch
def build_outcome_group_masks(task: Task, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return a sample mask for each class or level, each tertile of a number, or each event status at the horizon."""
    labels = task.assign_group_labels(y)
    return {label: labels == label for label in task.list_group_labels(y)}


@build_outcome_group_masks.register
def _build_event_status_masks(task: SurvivalTask, y: np.ndarray) -> dict[str, np.ndarray]:
    follow_up = FollowUp.from_outcome(y)
    ends_by_horizon = follow_up.time <= task.horizon
    horizon = format_horizon(task.horizon, task.unit)
    return {
        f"no event by {horizon}": ~ends_by_horizon | follow_up.competing,
        f"event by {horizon}": ends_by_horizon & follow_up.event,
    }


@build_outcome_group_masks.register
def _build_tertile_masks(task: RegressionTask, y: np.ndarray) -> dict[str, np.ndarray]:
    cut_points = np.unique(round_significant(np.quantile(y, [1 / 3, 2 / 3]), _SIGNIFICANT_DIGITS))
    inner_names = [f"{low:g} to {high:g}" for low, high in pairwise(cut_points)]
    names = [f"up to {cut_points[0]:g}", *inner_names, f"over {cut_points[-1]:g}"]
    bin_indices = np.searchsorted(cut_points, y)
    return {name: bin_indices == index for index, name in enumerate(names)}


def summarise_features(
    views: Mapping[str, View],
    groups: Mapping[str, np.ndarray],
    tested_features: pd.MultiIndex,
    subjects: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return a row of summary statistics for each feature and outcome group.

    Parameters
    ----------
    views : mapping of str to View
        The values before preprocessing.
    groups : mapping of str to ndarray
        The sample mask of each outcome group.
    tested_features : MultiIndex
        (view, feature) in order of priority, which decides the features to keep if there are too many.
    subjects : ndarray of shape (n_samples,), optional
        Subject codes. By default each sample is a subject.
    """
    all_features = pd.concat({name: view.features.to_series() for name, view in views.items()}).index
    kept_features = tested_features.append(all_features.difference(tested_features))[:_MAX_FEATURES]
    view_names = kept_features.get_level_values(0)
    tables = []
    for name in sorted(view_names.unique()):
        features = kept_features.get_level_values(1)[view_names == name]
        for group, group_mask in groups.items():
            subject_codes = np.arange(len(group_mask)) if subjects is None else subjects
            for table in _summarise_group(views[name], features, group_mask, subject_codes):
                tables.append(table.assign(view=name, group=group))
    return pd.concat(tables)[_SUMMARY_COLUMNS]


def _summarise_group(
    view: View, features: pd.Index, group_mask: np.ndarray, subjects: np.ndarray
) -> Iterator[pd.DataFrame]:
    """Yield the summaries of `features` among the samples in `group_mask`, in chunks of features."""
    rows = np.flatnonzero(group_mask & view.present_mask)
    columns = view.features.get_indexer(features)
    for chunk in np.array_split(columns, len(columns) * len(rows) // _CHUNK_SIZE + 1):
        # An extra column of NaN gives an empty group a minimum and percentiles.
        padded_values = np.full((len(chunk), len(rows) + 1), np.nan, np.float32)
        values = padded_values[:, :-1]
        values[:] = view.values.take(chunk, axis=1)[rows].T
        is_measured = ~np.isnan(values)
        minima = np.fmin.reduce(padded_values, axis=1)[:, None]
        n_samples = is_measured.sum(axis=1)
        n_subjects = _count_subjects(is_measured, subjects[rows])
        n_nonzero_subjects = _count_subjects(is_measured & (values != 0), subjects[rows])
        n_subjects_above_minimum = _count_subjects(values > minima, subjects[rows])
        nonzero_fraction = 1 - (values == 0).sum(axis=1) / np.maximum(n_samples, 1)

        padded_values.sort(axis=1)
        percentiles = _interpolate_percentiles(padded_values, n_samples)
        # A detection limit discloses no more than 0 does, but the values above either may come from few subjects.
        percentiles[is_small_cell(n_subjects_above_minimum)[:, None] & (percentiles != minima)] = np.nan
        percentiles[is_small_cell(n_nonzero_subjects)[:, None] & (percentiles != 0)] = np.nan

        table = pd.DataFrame(round_significant(percentiles, _SIGNIFICANT_DIGITS), columns=list(PERCENTILES)).assign(
            not_zero=nonzero_fraction.round(3), feature=view.features[chunk], n_samples=n_samples, n_subjects=n_subjects
        )
        table = suppress_summaries(table)
        yield table.assign(not_zero=table["not_zero"].mask(is_small_cell(n_nonzero_subjects)))


def _interpolate_percentiles(sorted_values: np.ndarray, n_measured: np.ndarray) -> np.ndarray:
    """Return features × `PERCENTILES`, of the first `n_measured` values of each row of `sorted_values`."""
    positions = np.maximum(n_measured[:, None] - 1, 0) * np.array(list(PERCENTILES.values()))
    lower = np.take_along_axis(sorted_values, np.floor(positions).astype(int), axis=1)
    upper = np.take_along_axis(sorted_values, np.ceil(positions).astype(int), axis=1)
    return lower + positions % 1 * (upper - lower)


def _count_subjects(mask: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Count the distinct `subjects` among the selected samples of each row of `mask`, features × samples."""
    order = np.argsort(subjects, kind="stable")
    first_indices = np.unique(subjects[order], return_index=True)[1]
    if len(first_indices) == len(subjects):
        return mask.sum(axis=1)
    return np.logical_or.reduceat(mask[:, order], first_indices, axis=1).sum(axis=1)
