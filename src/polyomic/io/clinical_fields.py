"""Dropping the features of a view that are copies of the sample table's columns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.data.columns import parse_labels, to_text
from polyomic.data.number_format import replace_decimal_comma
from polyomic.data.sample_ids import find_id_column, match_sample_ids, parse_sample_ids
from polyomic.formatting import format_list
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.io.sheets.sheet import normalise_name

#: Heuristic: a copy may be rounded (the relative tolerance) and may differ in a few samples (the agreement). Looser
#: values would drop measurements that only correlate with a clinical field.
_COPY_RELATIVE_TOLERANCE = 0.01
_MIN_COPY_AGREEMENT = 0.9
#: Heuristic: with more levels, numbers can map one-to-one to labels without being their codes.
_MAX_CODED_LEVELS = 10


def drop_sample_table_columns(
    view: ParsedView, sample_table: pd.DataFrame, context: ReadContext, id_column: str | None, table_name: str
) -> ParsedView:
    """Drop the features that have both the name and the values of a column of `sample_table`.

    A name is not sufficient: `TP53` may be an expression level in the view, and a mutation status in the table. If the
    table repeats most of the view, or the view's file has its samples in columns, only role columns are dropped.
    """
    if not view.is_generic_format:
        return view
    features = view.values.columns
    feature_keys = list(map(normalise_name, features))
    column_by_key = {normalise_name(name): index for index, name in enumerate(map(str, sample_table.columns))}
    candidates = [index for index, key in enumerate(feature_keys) if key in column_by_key]
    if context.expected_features is not None:
        candidates = [index for index in candidates if features[index] not in context.expected_features]
    if len(candidates) > len(features) / 2 or not view.has_samples_in_rows:
        role_keys = set(map(normalise_name, context.role_columns))
        candidates = [index for index in candidates if feature_keys[index] in role_keys]
    if not candidates or view.values.index.has_duplicates:
        return view

    view_ids = parse_sample_ids(view.values.index, f"view {context.view_name!r}")
    table_ids = find_id_column(sample_table, id_column, view_ids, table_name)
    view_rows = match_sample_ids(pd.Index(list(map(to_text, table_ids)), dtype=object), view_ids)
    is_matched = view_rows >= 0
    copies = []
    for index in candidates:
        feature_values = view.values.iloc[view_rows[is_matched], index]
        table_cells = sample_table.iloc[is_matched, column_by_key[feature_keys[index]]]
        if _has_matching_values(feature_values, table_cells):
            copies.append(index)
    if not 0 < len(copies) < len(features):
        return view
    kept_features = np.delete(np.arange(len(features)), copies)
    note = f"set aside {format_list(features[copies])}, which the sample table has too"
    return replace(view, values=view.values.iloc[:, kept_features]).add_notes(note)


def _has_matching_values(feature_values: pd.Series, table_cells: pd.Series) -> bool:
    """Return whether `feature_values` mostly equal `table_cells`, or are numeric codes for them."""
    pairs = pd.DataFrame({"value": feature_values.to_numpy(), "label": parse_labels(table_cells).to_numpy()}).dropna()
    if pairs.empty:
        return False
    table_values = pd.to_numeric(pairs["label"].map(replace_decimal_comma), errors="coerce")
    if np.isclose(pairs["value"], table_values, rtol=_COPY_RELATIVE_TOLERANCE).mean() > _MIN_COPY_AGREEMENT:
        return True
    modal_label_counts = pairs.groupby("value")["label"].agg(lambda labels: labels.value_counts().iloc[0])
    n_levels = pairs["label"].nunique()
    if len(modal_label_counts) != n_levels or n_levels > min(_MAX_CODED_LEVELS, len(pairs) / 2):
        return False
    return modal_label_counts.sum() > _MIN_COPY_AGREEMENT * len(pairs)
