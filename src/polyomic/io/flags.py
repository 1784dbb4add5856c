"""Dropping and counting what a file marks as failed or as no measurement. The `flagged` option keeps it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_count, join_words
from polyomic.io.layout import RowFlag
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView
from polyomic.messages import Message


class FlagCounter:
    """Finder of the rows that `flags` mark, which counts them across batches. A row counts for its first flag."""

    def __init__(self, flags: Sequence[RowFlag], context: ReadContext) -> None:
        self.flags = [flag for flag in flags if flag.column is not None and context.options.flagged is None]
        self.context = context
        self.counts: Counter[str] = Counter()

    def match_rows(
        self, columns: Mapping[int, list[str]] | pd.DataFrame, n_rows: int, exempt_mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the mask of the rows to drop, of shape (n_rows,). Those in `exempt_mask` are never dropped."""
        is_eligible = np.ones(n_rows, dtype=bool) if exempt_mask is None else ~exempt_mask
        drop_mask = np.zeros(n_rows, dtype=bool)
        for flag in self.flags:
            is_marked = flag.match_rows(columns, n_rows) & is_eligible & ~drop_mask
            self.counts[flag.description] += int(is_marked.sum())
            drop_mask |= is_marked
        return drop_mask

    def list_notes(self, noun: str) -> list[str]:
        """Return the note that counts the dropped rows, each of which is a `noun`, if there are any."""
        return _list_drop_notes(self.counts, noun, self.context)

    def check_no_rows_dropped(self, source_name: str, noun: str) -> None:
        """Raise an `InputError` if any row was dropped. It explains a table that has no values left."""
        for note in self.list_notes(noun):
            raise InputError(t"Nothing remains of {source_name}: {note}.", code="insufficient_data")


def drop_flagged_features(view: ParsedView, context: ReadContext) -> ParsedView:
    """Drop `view.flagged_features`, unless that is all of them, or the view is for a model, which selects its own."""
    if context.options.flagged is not None or context.expected_features is not None:
        return view
    features = view.values.columns
    drop_mask = np.zeros(len(features), dtype=bool)
    counts = {}
    for description, names in view.flagged_features.items():
        is_marked = features.isin(names) & ~drop_mask
        counts[description] = int(is_marked.sum())
        drop_mask |= is_marked
    if drop_mask.all() or not drop_mask.any():
        return view
    return replace(view, values=view.values.loc[:, ~drop_mask]).add_notes(*_list_drop_notes(counts, "feature", context))


def _list_drop_notes(counts: Mapping[str, int], noun: str, context: ReadContext) -> list[str]:
    phrases = [f"{format_count(count, noun)} with {description}" for description, count in counts.items() if count]
    if not phrases:
        return []
    return [Message(t"dropped {join_words(phrases)} ({context.format_layout(flagged='keep')} keeps them)")]
