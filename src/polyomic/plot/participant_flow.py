"""The participant flow diagram."""

from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from polyomic.findings.exploration import Explored
from polyomic.findings.participant_flow import format_size_range, get_stage_counts
from polyomic.findings.prediction import Predicted
from polyomic.findings.study import BaseResult, Findings
from polyomic.formatting import format_count
from polyomic.plot.drawing import get_or_create_axes
from polyomic.plot.labels import capitalise, wrap_label
from polyomic.plot.layout import request_axes_size
from polyomic.plot.style import FONT_SIZE, FOREGROUND_COLOUR
from polyomic.plot.text_metrics import measure_text_width
from polyomic.plot.validation import wrap_plot_function

#: In characters. With these, the diagram fits a single column.
_LINE_LENGTH = 30
_MAX_LISTED_COUNTS = 16
# Lengths are in points.
_LINE_HEIGHT = 1.4 * FONT_SIZE
_PADDING = 5
_ARROW_LENGTH = 16
_MIN_BOX_WIDTH = 130
#: Bold text is about this much wider than regular text.
_BOLD_WIDTH_RATIO = 1.15
_LINE_WIDTH = 0.6


class _Box(NamedTuple):
    title: str
    lines: list[str]

    @property
    def width(self) -> float:
        text_widths = [_BOLD_WIDTH_RATIO * measure_text_width(self.title), *map(measure_text_width, self.lines)]
        return max(text_widths) + 2 * _PADDING

    @property
    def height(self) -> float:
        return (1 + len(self.lines)) * _LINE_HEIGHT + 2 * _PADDING


@wrap_plot_function
def participant_flow(result: Findings | Explored | Predicted, *, ax: Axes | None = None) -> Axes:
    """Draw the numbers of samples read, excluded and analysed, with their outcomes, views and folds."""
    exclusions = get_stage_counts(result, "excluded")
    read_box = _Box(f"Samples read (n = {get_stage_counts(result, 'read').item():,})", [])
    exclusion_box = _Box(f"Excluded (n = {exclusions.sum():,})", _format_lines(exclusions.rename(index=capitalise)))
    analysis_boxes = _list_analysis_boxes(result)
    box_width = max(_MIN_BOX_WIDTH, *(box.width for box in (read_box, *analysis_boxes)))
    centre = box_width / 2

    ax = get_or_create_axes(ax)
    _draw_box(ax, read_box, 0, 0, box_width)
    bottom = read_box.height
    exclusion_top = bottom + _ARROW_LENGTH / 2
    exclusion_middle = exclusion_top + exclusion_box.height / 2
    _draw_box(ax, exclusion_box, centre + _ARROW_LENGTH, exclusion_top, exclusion_box.width)
    _draw_arrow(ax, (centre, exclusion_middle), (centre + _ARROW_LENGTH, exclusion_middle))
    top = bottom + exclusion_box.height + _ARROW_LENGTH
    for box in analysis_boxes:
        _draw_arrow(ax, (centre, bottom), (centre, top))
        _draw_box(ax, box, 0, top, box_width)
        bottom = top + box.height
        top = bottom + _ARROW_LENGTH
    width = max(box_width, centre + _ARROW_LENGTH + exclusion_box.width)
    ax.set(xlim=(0, width), ylim=(bottom, 0), title="Participant flow")
    ax.set_axis_off()
    request_axes_size(ax, width=width, height=bottom)
    return ax


def _list_analysis_boxes(result: BaseResult) -> list[_Box]:
    n_samples = get_stage_counts(result, "analysed").item()
    subjects = [f"From {format_count(count, 'subject')}" for count in get_stage_counts(result, "subjects")]
    view_sizes = get_stage_counts(result, "view")
    boxes = [
        _Box(f"Analysed (n = {n_samples:,})", subjects + _format_lines(get_stage_counts(result, "group"))),
        _Box("Measured in each view", _format_lines(view_sizes, is_partition=False)),
    ]
    fold_sizes = get_stage_counts(result, "fold")
    if len(fold_sizes):
        n_repeats = result.settings["repeats"]
        lines = [
            format_count(len(fold_sizes), "fold") + (f", {n_repeats} repeats" if n_repeats > 1 else ""),
            f"Training: n = {format_size_range(n_samples - fold_sizes)}",
            f"Held out: n = {format_size_range(fold_sizes)}",
        ]
        boxes.append(_Box("Cross-validation", lines))
    return boxes


def _format_lines(counts: pd.Series, *, is_partition: bool = True) -> list[str]:
    """Return wrapped lines for the first `counts`, and one for the sum or, if they overlap, the range of the rest."""
    items = [(str(label), f"{count:,}") for label, count in counts.items()]
    if len(counts) > _MAX_LISTED_COUNTS:
        others = counts.iloc[_MAX_LISTED_COUNTS - 1 :]
        size = f"{others.sum():,}" if is_partition else format_size_range(others)
        items[_MAX_LISTED_COUNTS - 1 :] = [(f"{len(others):,} others", size)]
    return [line for label, size in items for line in _wrap_item(label, f"(n = {size})")]


def _wrap_item(label: str, count: str) -> list[str]:
    """Return the lines of `label` followed by `count`, which is not broken."""
    *lines, last_line = wrap_label(label, _LINE_LENGTH).split("\n")
    if len(last_line) + len(count) < _LINE_LENGTH:
        return [*lines, f"{last_line} {count}"]
    return [*lines, last_line, count]


def _draw_box(ax: Axes, box: _Box, left: float, top: float, width: float) -> None:
    style = {"fill": False, "edgecolor": FOREGROUND_COLOUR, "linewidth": _LINE_WIDTH, "clip_on": False}
    ax.add_patch(Rectangle((left, top), width, box.height, **style))
    for index, line in enumerate([box.title, *box.lines]):
        y = top + _PADDING + (index + 0.5) * _LINE_HEIGHT
        weight = "normal" if index else "bold"
        ax.text(left + width / 2, y, line, ha="center", va="center_baseline", fontweight=weight, in_layout=False)


def _draw_arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    arrow = {"arrowstyle": "-|>", "color": FOREGROUND_COLOUR, "linewidth": _LINE_WIDTH, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=arrow, annotation_clip=False, in_layout=False)
