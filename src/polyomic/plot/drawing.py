"""Elements that several figures share: axes, legends, reference lines, curves and labelled rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polyomic.plot.labels import wrap_label
from polyomic.plot.layout import FIGURE_MARGIN, SINGLE_COLUMN_WIDTH, ColumnFigure, request_axes_size
from polyomic.plot.style import FONT_SIZE, GREY, GroupStyle
from polyomic.plot.text_metrics import measure_text_width

#: In points.
_SQUARE_SIDE = 170
_ROW_HEIGHT = 12
#: In characters. The short lines of row labels leave space for the data in a single column.
_SHORT_LINE_LENGTH, _LONG_LINE_LENGTH = 26, 56
#: If more than this fraction of the row labels need a further short line, a double column with long lines reads better.
_MAX_WRAPPED_FRACTION = 0.3
#: In font sizes. A line's key is long enough to show its dashes.
_MARKER_KEY_LENGTH, _LINE_KEY_LENGTH = 1, 2.6
_REFERENCE_LINE_OPTIONS: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": ":", "zorder": 0.8}


def get_or_create_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # deferred: the report passes its own axes, and needs no backend

    return plt.figure(FigureClass=ColumnFigure).add_subplot()


def make_axes_square(ax: Axes, side: float = _SQUARE_SIDE) -> None:
    """Give the data area a width and a height of at least `side` points."""
    ax.set_box_aspect(1)
    request_axes_size(ax, width=side, height=side)


def set_row_labels(
    ax: Axes, labels: Iterable[object], row_height: float = _ROW_HEIGHT, *, is_wide: bool = False
) -> None:
    """Label the rows 0, 1, … of `ax` from top to bottom, and give each at least `row_height` points.

    `is_wide` says that the figure takes a double column anyway.
    """
    names = [str(label) for label in labels]
    added_lines = [wrap_label(name, _SHORT_LINE_LENGTH).count("\n") - name.count("\n") for name in names]
    is_wide = is_wide or max(added_lines, default=0) > 1 or sum(added_lines) > _MAX_WRAPPED_FRACTION * len(names)
    ax.set_yticks(
        range(len(names)), [wrap_label(name, _LONG_LINE_LENGTH if is_wide else _SHORT_LINE_LENGTH) for name in names]
    )
    ax.set_ylim(max(1, len(names)) - 0.5, -0.5)
    request_axes_size(ax, height=row_height * max(3, len(names)))


def make_marker_handle(style: GroupStyle, **line_options: Any) -> Line2D:
    """Return a marker that appears only in a legend."""
    return Line2D([], [], color=style.colour, marker=style.marker, linestyle="", **line_options)


def add_legend(ax: Axes, handles: Mapping[str, Artist], title: str | None = None, max_columns: int = 6) -> None:
    """Add a legend of `handles` by label, in as many columns as a single column fits. The layout puts it below `ax`.

    Unlike an automatic legend, it keeps labels that start with an underscore.
    """
    if not handles:
        return
    if (previous_legend := ax.get_legend()) is not None:
        ax.add_artist(previous_legend).set_clip_on(False)
    labels = [wrap_label(label, _LONG_LINE_LENGTH) for label in handles]
    has_line = any(isinstance(handle, Line2D) and handle.get_linestyle() != "None" for handle in handles.values())
    key_length = _LINE_KEY_LENGTH if has_line else _MARKER_KEY_LENGTH
    # An entry also has the space after its key, and that before the next column.
    widths = np.array([measure_text_width(label) for label in labels]) + (key_length + 1.6) * FONT_SIZE
    n_columns = max(
        count
        for count in range(1, min(max_columns, len(labels)) + 1)
        if count == 1
        or sum(column.max() for column in np.array_split(widths, count)) <= SINGLE_COLUMN_WIDTH - 2 * FIGURE_MARGIN
    )
    n_rows = -(-len(labels) // n_columns)
    ax.legend(
        list(handles.values()),
        labels,
        title=None if title is None else wrap_label(title, _LONG_LINE_LENGTH),
        loc="upper left",
        alignment="left",
        ncols=-(-len(labels) // n_rows),
        handlelength=key_length,
    )


def draw_reference_line(ax: Axes, *, x: float | None = None, y: float = 0) -> Line2D:
    """Draw a dotted vertical line at `x` if it is given, and else a horizontal one at `y`."""
    draw_line, position = (ax.axhline, y) if x is None else (ax.axvline, x)
    return draw_line(position, **_REFERENCE_LINE_OPTIONS)


def draw_diagonal(ax: Axes, start: float, end: float) -> Line2D:
    """Make the axes square, and draw the dotted line y = x from `start` to `end`."""
    make_axes_square(ax)
    return ax.plot([start, end], [start, end], **_REFERENCE_LINE_OPTIONS)[0]


def draw_curve(ax: Axes, points: pd.DataFrame, style: GroupStyle, **line_options: Any) -> Line2D:
    """Draw a line through the columns `x` and `y` of `points`."""
    x, y = points["x"].to_numpy(), points["y"].to_numpy()
    return ax.plot(x, y, color=style.colour, linestyle=style.line_style, **line_options)[0]


def draw_lollipops(
    ax: Axes, values: pd.Series, groups: Iterable[str], styles: Mapping[str, GroupStyle]
) -> dict[str, Artist]:
    """Draw each of `values` in its row, as its group's marker on a line from 0. Return the handles by group."""
    lengths, names = values.to_numpy(float), np.array(list(groups), dtype=object)
    positions = np.arange(len(lengths))
    ax.hlines(positions, 0, lengths, colors=[styles[name].colour for name in names], linewidth=1)
    handles: dict[str, Artist] = {}
    for name, style in styles.items():
        if (mask := names == name).any():
            (handles[name],) = ax.plot(lengths[mask], positions[mask], style.marker, color=style.colour, markersize=5)
    if (lengths >= 0).all():
        ax.set_xlim(left=0)
    return handles
