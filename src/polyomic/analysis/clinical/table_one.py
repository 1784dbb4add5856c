"""Table 1: the cohort's characteristics by outcome group, with small cells suppressed."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from polyomic.analysis.clinical.subgroups import assign_subgroups
from polyomic.data.cohort import Cohort
from polyomic.data.identifiers import get_subject_codes, is_identifier
from polyomic.findings.suppression import (
    ALL_SAMPLES,
    QUARTILES,
    TABLE_ONE_COLUMNS,
    Cell,
    suppress_characteristic,
)
from polyomic.stats.tasks import Task

#: Less frequent levels are pooled into one row, which keeps the table short.
_MAX_DISPLAYED_LEVELS = 12


def build_table_one(cohort: Cohort, task: Task, subgroup_columns: Sequence[str], groups: np.ndarray) -> pd.DataFrame:
    """Describe the covariates, `subgroup_columns` and the presence of each view, overall and by outcome group.

    `groups` holds each sample's subject or site. The table has the columns `TABLE_ONE_COLUMNS`.
    """
    y = cohort.get_outcome()
    roles = cohort.roles
    subjects = get_subject_codes(groups, roles.group)
    columns: dict[str, pd.Series] = {name: cohort.covariates[name] for name in cohort.covariates.columns}
    columns |= {name: assign_subgroups(cohort, name) for name in subgroup_columns if name not in columns}
    columns = {name: column for name, column in columns.items() if not is_identifier(name, column, subjects)}
    outcome_values = task.get_continuous_values(y)
    if outcome_values is not None:
        columns = {str(roles.time or roles.outcome): pd.Series(outcome_values, cohort.sample_ids)} | columns

    labels = task.assign_group_labels(y)
    masks = {ALL_SAMPLES: np.ones(len(y), dtype=bool)} | {label: labels == label for label in task.list_group_labels(y)}
    size_rows = [("samples", "n", group, f"{mask.sum():,}", False) for group, mask in masks.items()]
    if len(np.unique(groups)) < len(cohort):
        for group, mask in masks.items():
            size_rows.append(("subjects", "n", group, f"{len(np.unique(groups[mask])):,}", False))

    tables = [pd.DataFrame(size_rows, columns=TABLE_ONE_COLUMNS), *describe_columns(columns, masks, subjects)]
    for name, view in sorted(cohort.views.items()):
        cells = _count_levels({"measured": view.present_mask, "": ~view.present_mask}, masks, subjects)
        tables.append(suppress_characteristic(name, list(cells)))
    return pd.concat(tables, ignore_index=True)


def describe_columns(
    columns: Mapping[str, pd.Series], masks: Mapping[str, np.ndarray], subjects: np.ndarray
) -> Iterator[pd.DataFrame]:
    """Yield each column's rows of Table 1. `masks` selects each group's samples, and has the key `ALL_SAMPLES`."""
    for name, column in columns.items():
        if is_numeric_dtype(column) and column.nunique() > 2:
            cells = list(_summarise_quartiles(column, masks, subjects))
        else:
            cells = list(_count_levels(_build_level_masks(column), masks, subjects))
        if column.isna().any():
            cells += _count_levels({"missing": column.isna()}, masks, subjects)
        yield suppress_characteristic(name, cells)


def _summarise_quartiles(column: pd.Series, masks: Mapping[str, np.ndarray], subjects: np.ndarray) -> Iterator[Cell]:
    for group, mask in masks.items():
        is_measured = mask & column.notna().to_numpy()
        median, lower, upper = column[is_measured].quantile([0.5, 0.25, 0.75])
        text = f"{median:.4g} ({lower:.4g} to {upper:.4g})" if is_measured.any() else ""
        yield QUARTILES, group, text, *_count_samples_and_subjects(is_measured, subjects)


def _build_level_masks(column: pd.Series) -> dict[str, pd.Series]:
    """Return a sample mask for each frequent level, and one for all other levels together."""
    frequent_levels = column.value_counts().nlargest(_MAX_DISPLAYED_LEVELS).sort_index().index
    masks = {f"{level:g}" if isinstance(level, float) else str(level): column == level for level in frequent_levels}
    n_other_levels = column.nunique() - len(frequent_levels)
    if n_other_levels > 0:
        masks[f"{n_other_levels} others"] = column.notna() & ~column.isin(frequent_levels)
    return masks


def _count_levels(
    level_masks: Mapping[str, pd.Series | np.ndarray], group_masks: Mapping[str, np.ndarray], subjects: np.ndarray
) -> Iterator[Cell]:
    for level, level_mask in level_masks.items():
        for group, group_mask in group_masks.items():
            n_samples, n_subjects = _count_samples_and_subjects(np.asarray(level_mask) & group_mask, subjects)
            yield level, group, f"{n_samples:,} ({n_samples / group_mask.sum():.0%})", n_samples, n_subjects


def _count_samples_and_subjects(mask: np.ndarray, subjects: np.ndarray) -> tuple[int, int]:
    return int(mask.sum()), len(np.unique(subjects[mask]))
