"""Dropping control wells and blanks from a parsed view."""

import re

import numpy as np

from polyomic.formatting import format_count
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView

_CONTROL_NAME_PATTERN = re.compile(
    r"(?<![a-z])(controls?|ctrl|blank|empty|buffer|calibrator|qc|pool(ed)?|ipc|neg(ative)?|[nps]c|ntc)(?![a-z])",
    re.IGNORECASE,
)


def is_droppable_duplicate(sample_id: str, context: ReadContext) -> bool:
    """Return whether a repeated `sample_id` is named like a control, or is absent from the sample table."""
    is_unlisted = bool(context.id_sets) and not context.is_known_sample(sample_id)
    return is_unlisted or bool(_CONTROL_NAME_PATTERN.search(sample_id))


def drop_controls_with_sample_ids(view: ParsedView) -> ParsedView:
    """Drop the control wells that have the same ID as a study sample."""
    sample_ids = view.values.index
    is_control = view.get_control_mask()
    return _drop_wells(view, is_control & sample_ids.isin(sample_ids[~is_control]))


def drop_control_wells(view: ParsedView, context: ReadContext) -> ParsedView:
    """Drop the wells that the file marks as controls, and the duplicates that `is_droppable_duplicate` accepts.

    A control is kept if its ID is unique and in the sample table. A unique ID such as `control_1` does not mark a
    control well, since it may belong to a patient in the control group.
    """
    sample_ids = view.values.index
    is_repeated = sample_ids.duplicated(keep=False) | sample_ids.isin(view.duplicate_ids)
    is_control = view.get_control_mask()
    drop_mask = np.zeros(len(sample_ids), dtype=bool)
    for row in np.flatnonzero(is_repeated | is_control).tolist():
        if is_control[row]:
            drop_mask[row] = is_repeated[row] or not context.is_known_sample(sample_ids[row])
        else:
            drop_mask[row] = is_droppable_duplicate(sample_ids[row], context)
    return view if drop_mask.all() else _drop_wells(view, drop_mask)


def _drop_wells(view: ParsedView, drop_mask: np.ndarray) -> ParsedView:
    if not drop_mask.any():
        return view
    note = f"set aside {format_count(drop_mask.sum(), 'well')} of controls, blanks or unlisted repeats"
    return view.drop_samples(drop_mask).add_notes(note)
