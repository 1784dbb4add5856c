"""Joining views to the sample table by sample ID."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from polyomic.data.columns import find_column, parse_labels
from polyomic.data.interval_rows import number_repeated_ids
from polyomic.data.roles import Roles
from polyomic.data.sample_ids import find_id_column, match_sample_ids, parse_sample_ids
from polyomic.data.source import Source
from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note


def align_views(
    frames: Mapping[str, pd.DataFrame], samples: pd.DataFrame | None, roles: Roles, source: Source
) -> tuple[pd.DataFrame, pd.DataFrame, list[Note]]:
    """Find each sample's row in each view.

    Parameters
    ----------
    frames : dict of DataFrame
        The views by name, indexed by sample ID.
    samples : DataFrame or None
        The sample table. If None, the samples are the union of those in the views.
    roles : Roles
        Its `id` and `view_ids` name the columns of IDs.
    source : Source
        The file names for messages.

    Returns
    -------
    samples : DataFrame
        The sample table, indexed by ID.
    row_indices : DataFrame of shape (n_samples, n_views)
        Each sample's row in each view, or -1.
    notes : list of Note
    """
    ids_by_view = {name: parse_sample_ids(frame.index, source.describe_view(name)) for name, frame in frames.items()}
    samples, notes = _index_sample_table(samples, _collect_sample_ids(ids_by_view, roles), roles, source)
    row_indices = {}
    for name, view_ids in ids_by_view.items():
        row_indices[name], view_notes = _match_view_rows(name, view_ids, samples, roles, source)
        notes += view_notes
    return samples, pd.DataFrame(row_indices, samples.index), notes


def _collect_sample_ids(ids_by_view: Mapping[str, pd.Index], roles: Roles) -> pd.Index:
    """Return the union of the views' IDs, except those of views that have a separate ID column."""
    unknown_views = sorted(roles.view_ids.keys() - ids_by_view.keys())
    if unknown_views:
        raise make_unknown_name_error(
            "IDs are given for the unknown view", unknown_views[0], ids_by_view, setting="view_ids"
        )
    all_ids = pd.Index([], dtype=object, name="sample_id")
    for name, view_ids in ids_by_view.items():
        if name not in roles.view_ids:
            all_ids = all_ids.append(view_ids[match_sample_ids(view_ids, all_ids) < 0])
    return all_ids


def _index_sample_table(
    samples: pd.DataFrame | None, known_ids: pd.Index, roles: Roles, source: Source
) -> tuple[pd.DataFrame, list[Note]]:
    """Return `samples` indexed by its ID column, with a note if that is not a file's first column."""
    if samples is None:
        return pd.DataFrame(index=known_ids), []
    table_name = source.describe_sample_table()
    id_column = find_id_column(samples, roles.id, known_ids, table_name)
    notes = []
    if source.samples and id_column.name in samples.columns[1:]:
        notes.append(Note(f"The sample IDs are those in the column {id_column.name!r}.", "reading"))
    ids = pd.Series(id_column.to_numpy())
    if roles.time is not None and ids.notna().all() and not ids.is_unique:
        # The merging of intervals finds their subjects in a column.
        samples = samples.reset_index(drop=id_column is not samples.index, allow_duplicates=True)
        ids = number_repeated_ids(ids, roles, partial(find_column, samples, source_name=table_name), table_name)
    return samples.set_axis(parse_sample_ids(ids, table_name)), notes


def _match_view_rows(
    view_name: str, view_ids: pd.Index, samples: pd.DataFrame, roles: Roles, source: Source
) -> tuple[np.ndarray, list[Note]]:
    """Return each sample's index in `view_ids` or -1, and notes on the inexact matches and the unmatched rows."""
    table_name = source.describe_sample_table()
    if view_name in roles.view_ids:
        id_column = find_column(samples, roles.view_ids[view_name], table_name)
        id_column = id_column[parse_labels(id_column).notna()]
    else:
        id_column = samples.index.to_series()
    table_ids = parse_sample_ids(id_column, str(id_column.name))
    matches = match_sample_ids(table_ids, view_ids)
    is_matched = matches >= 0
    if not is_matched.any():
        raise InputError(
            t"No sample ID in {source.describe_view(view_name)} ({format_list(view_ids, 3)}) is in {table_name} "
            t"({format_list(table_ids, 3)}). Put samples in rows and spell their IDs alike, or name the column of "
            t"this view's IDs with {Setting('view_ids', {view_name: 'COLUMN'})}.",
            code="id_mismatch",
        )

    notes = []
    id_pairs = zip(view_ids[matches[is_matched]], table_ids[is_matched], strict=True)
    inexact_matches = sorted(f"{view_id} as {table_id}" for view_id, table_id in id_pairs if view_id != table_id)
    if inexact_matches:
        text = f"{view_name}: matched {format_count(len(inexact_matches), 'ID')} spelled otherwise."
        notes.append(Note(text, "respelled", inexact_matches))
    unmatched_ids = sorted(view_ids.delete(matches[is_matched]))
    if unmatched_ids:
        count = format_count(len(unmatched_ids), "sample")
        text = f"{view_name}: ignored {count} without a sole match in the sample table."
        notes.append(Note(text, "unmatched", unmatched_ids))

    row_indices = np.full(len(samples), -1)
    row_indices[samples.index.get_indexer(id_column.index)] = matches
    return row_indices, notes
