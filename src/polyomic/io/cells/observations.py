"""Each cell's sample and type, and the sample table, from `obs`."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from polyomic.data.columns import MISSING_TOKENS, find_column, fold_label_case, to_text
from polyomic.data.sample_ids import find_id_column
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting

#: The largest atlases name about 200 types. A column with more levels holds something else.
_MAX_CELL_TYPES = 500


def read_sample_ids(observations: pd.DataFrame, id_setting: str, source_name: str) -> pd.Categorical:
    """Return each cell's sample. `id_setting` is a column, or several with commas, whose labels are joined."""
    names = [id_setting] if id_setting in observations.columns else id_setting.split(",")
    first, *others = (_read_labels(find_column(observations, name.strip(), source_name)) for name in names)
    if not others:
        return first
    combinations = pd.DataFrame(dict(enumerate([first, *others]))).dropna()
    groups = combinations.groupby(list(combinations.columns), observed=True)
    labels = pd.Series(["_".join(levels) for levels in groups.size().index])
    if not labels.is_unique:
        raise InputError(
            t"In {source_name}, the columns of {Setting('id', id_setting)} give two samples the ID "
            t"{format_list(labels[labels.duplicated()], 1)}. Add a column of unique IDs, and name that.",
            code="ambiguous_input",
        )
    return _read_labels(groups.ngroup().map(labels).reindex(range(len(observations))))


def read_cell_types(
    observations: pd.DataFrame, column: str, source_name: str, training_types: Collection[str]
) -> pd.Categorical:
    """Return each cell's type. Labels that differ only in case are one, which is spelled as in `training_types`."""
    labels = _read_labels(find_column(observations, column, source_name))
    if len(labels.categories) > _MAX_CELL_TYPES:
        raise InputError(
            t"In {source_name}, the column {column!r} has {len(labels.categories):,} levels; the limit is "
            t"{_MAX_CELL_TYPES} cell types. Name a coarser annotation with {Setting('cell_type', 'COLUMN')}.",
            code="limit_exceeded",
        )
    spellings = {fold_label_case(label): label for label in [*reversed(labels.categories), *training_types]}
    return _recode(labels.codes, [spellings[fold_label_case(label)] for label in labels.categories])


def build_sample_table(
    observations: pd.DataFrame, sample_ids: pd.Categorical, id_setting: str, role_columns: Collection[str]
) -> pd.DataFrame:
    """Return the IDs and the columns that are constant within each sample, apart from missing values.

    One of `role_columns` that is not constant raises an `InputError`.
    """
    role_keys = {name.casefold() for name in role_columns}
    rows = np.flatnonzero(sample_ids.codes >= 0)
    sample_codes = sample_ids.codes[rows]
    columns = {id_setting: pd.Series(sample_ids.categories, dtype=object)}
    for label, cells in observations.items():
        name = to_text(label)
        if name.casefold() == id_setting.casefold():
            continue
        codes, levels = pd.factorize(cells.array.take(rows))
        if not pd.api.types.is_numeric_dtype(levels):
            codes[np.isin(codes, [code for code, level in enumerate(levels) if _is_missing(level)])] = -1
        is_observed = codes >= 0
        sample_values = np.full(len(sample_ids.categories), -1)
        sample_values[sample_codes[is_observed]] = codes[is_observed]
        is_different = is_observed & (codes != sample_values[sample_codes])
        if not is_different.any():
            columns[name] = pd.Series(levels.take(sample_values, allow_fill=True))
        elif name.casefold() in role_keys:
            varying_ids = sample_ids.categories[np.unique(sample_codes[is_different])]
            raise _make_varying_column_error(name, id_setting, varying_ids)
    return pd.DataFrame(columns)


def add_id_column(table: pd.DataFrame, sample_ids: pd.Series) -> pd.DataFrame:
    """Return a separate sample table with a column named as `sample_ids` is: by default a copy of the best match."""
    id_setting = str(sample_ids.name)
    if any(to_text(name).casefold() == id_setting.casefold() for name in table.columns):
        return table
    ids = find_id_column(table, None, pd.Index(sample_ids), "the sample table")
    return table.assign(**{id_setting: ids.to_numpy()})


def describe_excluded_cells(cell_counts: Mapping[str, int]) -> list[str]:
    """Return a phrase for each non-zero entry of `cell_counts`, whose keys complete "left out 3 cells ..."."""
    return [f"left out {format_count(count, 'cell')} {reason}" for reason, count in cell_counts.items() if count]


def _make_varying_column_error(name: str, id_setting: str, sample_ids: pd.Index) -> InputError:
    return InputError(
        t"The column {name!r} varies among the cells of {format_count(len(sample_ids), 'sample')} "
        t"({format_list(sample_ids, 3)}), so it does not describe samples. If a subject has several samples, name "
        t"their column, or combine columns as in {Setting('id', f'{id_setting},{name}')}, and set "
        t"{Setting('group', id_setting.partition(',')[0])}.",
        code="ambiguous_input",
    )


def _read_labels(column: pd.Series) -> pd.Categorical:
    """Return `column` as text with sorted categories, converting each distinct value once."""
    codes, levels = pd.factorize(column)
    return _recode(codes, [None if _is_missing(level) else to_text(level) for level in levels])


def _recode(codes: np.ndarray, labels: list[str | None] | list[str]) -> pd.Categorical:
    """Return the `labels` that `codes` index, where -1 is missing."""
    return pd.Categorical(labels).take(codes, allow_fill=True)


def _is_missing(level: object) -> bool:
    return to_text(level).lower() in MISSING_TOKENS
