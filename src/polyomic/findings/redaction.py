"""Removing from a result what a report must not show: small cells, and values that identify people."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.data.column_names import is_technical_header
from polyomic.data.covariates import parse_categories
from polyomic.data.identifiers import (
    MIN_CELL_SIZE,
    MIN_GROUP_SIZE,
    get_subject_codes,
    has_identifier_name,
    is_identifier,
    pseudonymise_labels,
)
from polyomic.data.quantities import is_quantity_column
from polyomic.findings.exploration import Explored
from polyomic.findings.study import Findings
from polyomic.findings.suppression import ALL_SAMPLES
from polyomic.notes import Note


def redact_findings(findings: Findings) -> Findings:
    """Return `findings` without small cells, and without the values of columns that identify people."""
    tables = dict(findings.tables)
    settings = findings.settings
    subjects = get_subjects(findings.predictions, tables.get("held_out_samples"), settings["group"])
    batch = settings["batch"] or {}
    model_columns = {*settings["covariates"], *([batch] if isinstance(batch, str) else batch.values())}
    shown_columns = {*model_columns, *settings["subgroups"]}
    identifiers = {name for name in shown_columns if _is_identifier(findings, name, subjects)}
    has_private_folds = _has_private_folds(findings, subjects)
    if has_private_folds and findings.has_table("sites"):
        tables["sites"] = tables["sites"].assign(site=pseudonymise_labels(tables["sites"]["site"], "fold"))
    if has_private_folds and findings.has_table("participant_flow"):
        flow = tables["participant_flow"]
        is_fold = flow["stage"] == "fold"
        labels = flow["label"].mask(is_fold, pseudonymise_labels(flow["label"][is_fold], "fold"))
        tables["participant_flow"] = flow.assign(label=labels)
    if findings.has_table("table_one"):
        tables["table_one"] = _drop_rows(tables["table_one"], "characteristic", identifiers)
    if findings.has_table("subgroups"):
        tables["subgroups"] = redact_subgroups(tables["subgroups"], tables["table_one"], identifiers)
    if findings.has_table("cox"):
        tables["cox"] = _drop_rows(tables["cox"], "term", identifiers)
    if identifiers & model_columns:  # the formula would have a term for each person
        tables.pop("signature", None)
    notes = [redact_note(note, identifiers, has_private_folds) for note in findings.notes]
    return replace(findings, tables=tables, notes=notes)


def redact_exploration(explored: Explored) -> Explored:
    """Return `explored` without small cells, and with pseudonyms in the columns that identify people."""
    tables = dict(explored.tables)
    columns = tables["sample_columns"].drop(columns="sample_id")
    subjects = np.arange(len(columns))
    group_columns = set(explored.associations.query("kind == 'subject'")["column"]) & set(columns.columns)
    identifiers = {name for name in group_columns if _has_subject_levels(columns[name])}
    identifiers |= {str(name) for name, column in columns.items() if is_identifier(str(name), column, subjects)}
    pseudonyms = {name: pseudonymise_labels(columns[name], "level") for name in identifiers}
    tables["sample_columns"] = tables["sample_columns"].assign(**pseudonyms)
    if explored.has_table("subtype_table"):
        tables["subtype_table"] = _drop_rows(tables["subtype_table"], "characteristic", identifiers)
    return replace(explored, tables=tables, notes=[redact_note(note, identifiers) for note in explored.notes])


def redact_subgroups(subgroups: pd.DataFrame, table_one: pd.DataFrame, identifiers: Collection[str]) -> pd.DataFrame:
    """Return `subgroups` with pseudonyms in the `identifiers` columns, and no scores or sizes of small levels.

    A column with a small level, or with a total that `table_one` suppresses, shows no level's size.
    """
    table = subgroups.assign(level=subgroups["level"].astype(str), n_samples=subgroups["n_samples"].astype(float))
    for name in identifiers:
        is_column = table["column"] == name
        table.loc[is_column, "level"] = pseudonymise_labels(table["level"][is_column], "level")
    is_small = table["n_samples"].between(1, MIN_CELL_SIZE - 1)
    suppressed = table_one[table_one["is_suppressed"] & (table_one["group"] == ALL_SAMPLES)]["characteristic"]
    table.loc[is_small, ["value", "low", "high"]] = np.nan
    table.loc[table["column"].isin([*table["column"][is_small], *suppressed]), ["n_samples", "weight"]] = np.nan
    return table


def redact_note(note: Note, identifiers: Collection[str] = (), has_private_folds: bool = False) -> Note:
    """Return `note` without a covariate's extremes and small counts, the levels of `identifiers` and private folds."""
    is_identifying = has_private_folds if note.column is None else note.column in identifiers
    return Note(note.anonymous_text if is_identifying else note.public_text, note.topic, note.samples)


def get_subjects(predictions: pd.DataFrame, held_out_samples: pd.DataFrame | None, group: str | None) -> pd.Series:
    """Return each sample's subject code, indexed by sample ID. `group` names the group column.

    Without the table `held_out_samples`, each sample counts as a subject.
    """
    if held_out_samples is None:
        sample_ids = predictions["sample_id"].unique()
        return pd.Series(np.arange(len(sample_ids)), index=pd.Index(sample_ids))
    groups = held_out_samples.set_index("sample_id")["held_out_with"]
    return pd.Series(get_subject_codes(groups.to_numpy(), group), index=groups.index)


def _drop_rows(table: pd.DataFrame, column: str, values: Collection[str]) -> pd.DataFrame:
    return table[~table[column].isin(values)]


def _has_subject_levels(column: pd.Series) -> bool:
    """Return whether the levels of a group column are subjects, as opposed to sites."""
    return len(np.unique(get_subject_codes(column.to_numpy(), str(column.name)))) < len(column)


def _is_identifier(findings: Findings, name: str, subjects: pd.Series) -> bool:
    """Return whether the column `name` identifies people, by its values if they were saved and else by its name."""
    if not findings.has_table("held_out_samples"):
        return has_identifier_name(name)
    samples = findings.tables["held_out_samples"]
    columns = {str(header).casefold(): column for header, column in samples.items()}
    # The group column is saved as `held_out_with`.
    is_group = name.casefold() == str(findings.settings["group"]).casefold()
    values = columns["held_out_with"] if is_group else columns.get(name.casefold(), samples["sample_id"])
    labels = parse_categories(values)
    if is_quantity_column(labels) and not is_group and not has_identifier_name(name):
        return False
    return is_identifier(name, labels, subjects.to_numpy())


def _has_private_folds(findings: Findings, subjects: pd.Series) -> bool:
    """Return whether the fold labels may name people. Small folds may, unless their column has a technical name."""
    name = findings.settings["folds"]
    if not isinstance(name, str):
        return False
    folds = findings.predictions.drop_duplicates("sample_id").set_index("sample_id")["fold"].astype(str)
    folds = folds.reindex(subjects.index)
    median_fold_size = subjects.groupby(folds).transform("nunique").median()
    is_small = median_fold_size < MIN_GROUP_SIZE and not is_technical_header(name)
    return is_small or has_identifier_name(name) or is_identifier(name, folds, subjects.to_numpy())
