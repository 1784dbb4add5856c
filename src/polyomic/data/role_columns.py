"""Parsing the columns of the sample table that `Roles` names as covariates, batches, groups and weights."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from polyomic.data.columns import ColumnGetter, parse_labels, parse_numbers
from polyomic.data.covariates import read_covariate
from polyomic.data.roles import Roles, is_none_keyword
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.notes import Note

_PROBABILITY_HEADER_PATTERN = re.compile("prob|fraction", re.IGNORECASE)


def read_covariates(roles: Roles, get_column: ColumnGetter, sample_ids: pd.Index) -> tuple[pd.DataFrame, list[Note]]:
    """Return the covariates as columns of floats or labels, and a note on how each was parsed."""
    categorical_names = {name.casefold() for name in roles.categorical}
    unknown_names = sorted(categorical_names - {name.casefold() for name in roles.covariates})
    if unknown_names:
        prefix = t"{Setting('categorical')} names a column that is no covariate:"
        raise make_unknown_name_error(prefix, unknown_names[0], roles.covariates)
    covariates = pd.DataFrame(index=sample_ids, columns=pd.Index([], dtype=str))
    notes = []
    for name in roles.covariates:
        column = get_column(name)
        if roles.is_outcome(name):
            raise InputError(
                t"The outcome, {column.name}, cannot be a covariate. Remove it from {Setting('covariates')}.",
                code="conflicting_settings",
            )
        covariates[name], note = read_covariate(name, column, categorical=name.casefold() in categorical_names)
        notes.append(note)
    return covariates, notes


def read_batches(
    roles: Roles, get_column: ColumnGetter, sample_ids: pd.Index, view_names: Collection[str]
) -> pd.DataFrame:
    """Return each sample's batch label, with a column for each view that has batches."""
    batch = roles.batch or {}
    column_by_view = dict.fromkeys(view_names, batch) if isinstance(batch, str) else batch
    unknown_views = sorted(column_by_view.keys() - set(view_names))
    if unknown_views:
        raise make_unknown_name_error(
            "Batches are given for the unknown view", unknown_views[0], view_names, setting="batch"
        )
    batches = {view: parse_labels(get_column(name)) for view, name in column_by_view.items()}
    return pd.DataFrame(batches, index=sample_ids)


def read_groups(roles: Roles, get_column: ColumnGetter, sample_ids: pd.Index) -> np.ndarray:
    """Return each sample's group label. Without a group column, that is its ID."""
    if roles.group is None or is_none_keyword(roles.group):
        return sample_ids.to_numpy()
    groups = parse_labels(get_column(roles.group))
    if groups.isna().any():
        raise InputError(
            f"Sample {format_list(groups.index[groups.isna()])} has no value in {groups.name}. "
            "Give every sample a group; an independent sample takes a unique label.",
            code="invalid_input",
            setting="group",
        )
    return groups.to_numpy()


def read_weights(roles: Roles, get_column: ColumnGetter) -> np.ndarray | None:
    """Return each sample's positive sampling weight, or None if `roles` names no column of them."""
    if roles.weights is None:
        return None
    weights = parse_numbers(get_column(roles.weights))
    if len(invalid_ids := weights.index[~(weights > 0)]):
        raise InputError(
            f"Sample {format_list(invalid_ids)} has no positive weight in {weights.name}. Give each sample 1 divided "
            "by its probability of being sampled, which is 1 for a case if all cases were measured.",
            code="invalid_input",
            setting="weights",
        )
    has_probability_header = _PROBABILITY_HEADER_PATTERN.search(roles.weights) is not None
    if weights.min() < weights.max() <= 1 and (weights.max() == 1 or has_probability_header):
        raise InputError(
            f"No value in {weights.name} exceeds 1, so they may be sampling probabilities. If they are, give their "
            "reciprocals. If they are weights, divide them by their minimum, which changes no result.",
            code="ambiguous_input",
            setting="weights",
        )
    return weights.to_numpy(float)
