"""The layout of a figure for a journal's column: its width is fixed, and its height follows from its content.

Each label is measured once. Matplotlib's constrained layout measures it about ten times, and shrinks the axes where
this makes space. All lengths are in points.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, override
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import AutoLocator, ScalarFormatter
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation, Transform, offset_copy

from polyomic.plot.style import use_plot_style
from polyomic.plot.text_metrics import POINTS_PER_INCH, get_measuring_renderer

#: 89 mm and 183 mm, the columns of Nature, which those of most journals are close to.
SINGLE_COLUMN_WIDTH, DOUBLE_COLUMN_WIDTH = (millimetres / 25.4 * POINTS_PER_INCH for millimetres in (89, 183))
FIGURE_MARGIN = 4
_LABEL_PADDING = 3
_LEGEND_PADDING = 6
_LEGEND_SPACING = 14
#: The smallest distance between neighbouring tick labels, along the x-axis and the y-axis.
_TICK_LABEL_SPACINGS = (3, 1)
_MAX_TICK_INTERVALS = 6
#: An axis whose largest absolute value is outside this range has its ticks in scientific notation.
_DECIMAL_NOTATION_RANGE = (1e-3, 1e5)


class AxesSize(NamedTuple):
    """The smallest size of the data area. It widens to fill the column, unless it is square."""

    width: float = 110
    height: float = 150


_REQUESTED_LENGTHS: WeakKeyDictionary[Axes, dict[str, float]] = WeakKeyDictionary()


class ColumnFigure(Figure):
    """A figure of one plot, which `lay_out_axes` sizes. It is saved at 300 dpi, and with editable text."""

    @override
    def savefig(self, fname: Any, **options: Any) -> None:
        with use_plot_style():
            super().savefig(fname, **options)


def request_axes_size(ax: Axes, **lengths: float) -> None:
    """Set the smallest `width` or `height` of the data area, which only a `ColumnFigure` follows.

    Of several requests, the largest holds.
    """
    requests = _REQUESTED_LENGTHS.setdefault(ax, {})
    requests |= {name: max(length, requests.get(name, 0)) for name, length in lengths.items()}


def offset_transform(ax: Axes, transform: Transform, x: float = 0, y: float = 0) -> Transform:
    """Return `transform`, followed by a shift of `x` and `y` points."""
    return offset_copy(transform, ax.get_figure(root=True), x, y, units="points")


def make_corner_transform(ax: Axes, corner: tuple[float, float]) -> Transform:
    """Return the transform of offsets in points from `corner`, which is in axes coordinates."""
    translation = ScaledTranslation(*corner, ax.transAxes)  # pyrefly: ignore[bad-argument-type]
    return Affine2D().scale(1 / POINTS_PER_INCH) + ax.figure.dpi_scale_trans + translation


def measure_artist(ax: Axes, artist: Artist) -> Bbox:
    """Return the bounding box of `artist`, relative to the lower left corner of `ax`."""
    dpi = ax.figure.dpi
    renderer = get_measuring_renderer(dpi)
    box = artist.get_tightbbox(renderer) if isinstance(artist, Axes) else artist.get_window_extent(renderer)
    assert box is not None
    return Bbox((box.get_points() - ax.bbox.p0) * POINTS_PER_INCH / dpi)


def get_axes_size(ax: Axes) -> AxesSize:
    """Return the current size of the data area."""
    return AxesSize(*np.multiply(ax.bbox.size, POINTS_PER_INCH / ax.figure.dpi))


def lay_out_axes(ax: Axes) -> None:
    """Position the title above everything on `ax`, and the legends below. A `ColumnFigure` is also sized to fit."""
    is_resizable, is_square = isinstance(ax.figure, ColumnFigure), ax.get_box_aspect() == 1
    if is_resizable:
        size = AxesSize(**_REQUESTED_LENGTHS.get(ax, {}))
        size = AxesSize(max(size), max(size)) if is_square else size
        _set_geometry(ax, size, (0, 0), size)
    ax.apply_aspect()
    size = get_axes_size(ax)
    frame = Bbox.from_bounds(0, 0, *size)
    (x_boxes, min_width), (y_boxes, min_height) = (_measure_ticks(ax, axis) for axis in (ax.xaxis, ax.yaxis))
    title, x_label, y_label = (
        measure_artist(ax, text) if text.get_text() else Bbox.from_bounds(0, 0, 0, 0)
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label)
    )
    x_label_offset = _LABEL_PADDING - Bbox.union([frame, *x_boxes]).y0
    y_label_offset = _LABEL_PADDING - Bbox.union([frame, *y_boxes]).x0
    other_boxes = [measure_artist(ax, artist) for artist in (*ax.texts, *ax.child_axes) if artist.get_in_layout()]
    content = Bbox.union([frame, *x_boxes, *y_boxes, *other_boxes])
    left = max(-content.x0, y_label_offset + y_label.width) + FIGURE_MARGIN
    right = content.x1 - size.width + FIGURE_MARGIN
    title_offset = content.y1 - size.height + 2 * _LABEL_PADDING
    legend_offset = max(-content.y0, x_label_offset + x_label.height)
    legends = {legend: measure_artist(ax, legend) for legend in ax.get_children() if isinstance(legend, Legend)}

    figure_width = np.inf
    if is_resizable:
        size = AxesSize(max(size.width, min_width), max(size.height, min_height, y_label.height))
        if is_square:
            size = AxesSize(max(size), max(size))
        widest_text = max(box.width for box in (title, x_label, *legends.values()))
        figure_width = _choose_column_width(max(left + size.width + right, widest_text + 2 * FIGURE_MARGIN))
        spare_width = figure_width - (left + size.width + right)
        if is_square:
            left += spare_width / 2
        else:
            size = size._replace(width=size.width + spare_width)

    def centre(width: float) -> float:
        """Return the shift from the centre of the axes that keeps an item of `width` within the figure."""
        if not is_resizable:
            return 0
        half_width, axes_centre = width / 2 + FIGURE_MARGIN, left + size.width / 2
        return min(max(axes_centre, half_width), figure_width - half_width) - axes_centre

    ax.title.set_transform(offset_transform(ax, ax.transAxes, centre(title.width), title_offset))
    for row in _break_into_rows(legends, min(figure_width, DOUBLE_COLUMN_WIDTH) - 2 * FIGURE_MARGIN):
        row_width = sum(legends[legend].width + _LEGEND_SPACING for legend in row) - _LEGEND_SPACING
        x = centre(row_width) - row_width / 2
        legend_offset += _LEGEND_PADDING
        for legend in row:
            legend.set_bbox_to_anchor((0.5, 0), offset_transform(ax, ax.transAxes, x, -legend_offset))
            x += legends[legend].width + _LEGEND_SPACING
        legend_offset += max(legends[legend].height for legend in row)
    if is_resizable:
        # Fixed positions also spare matplotlib from measuring the tick labels again.
        ax.xaxis.set_label_coords(0.5, 0, offset_transform(ax, ax.transAxes, centre(x_label.width), -x_label_offset))
        ax.yaxis.set_label_coords(0, 0.5, offset_transform(ax, ax.transAxes, -y_label_offset))
        bottom = legend_offset + FIGURE_MARGIN
        figure_height = bottom + size.height + title_offset + title.height + FIGURE_MARGIN
        _set_geometry(ax, size, (left, bottom), (figure_width, figure_height))


def _set_geometry(ax: Axes, size: AxesSize, origin: Sequence[float], figure_size: Sequence[float]) -> None:
    assert isinstance(ax.figure, Figure)
    ax.figure.set_size_inches(*np.divide(figure_size, POINTS_PER_INCH))
    ax.set_position(Bbox.from_bounds(*np.divide(origin, figure_size), *np.divide(size, figure_size)))


def _choose_column_width(required_width: float) -> float:
    """Return the narrower column that has `required_width`. If neither has, the figure is wider, and not clipped."""
    return SINGLE_COLUMN_WIDTH if required_width <= SINGLE_COLUMN_WIDTH else max(DOUBLE_COLUMN_WIDTH, required_width)


def _measure_ticks(ax: Axes, axis: Axis) -> tuple[list[Bbox], float]:
    """Fix the number and notation of automatic ticks, and measure their labels.

    Return the labels' boxes, and the length that `axis` needs for them not to overlap.
    """
    if not ax.axison:
        return [], 0
    dimension = int(axis is ax.yaxis)
    low, high = sorted(axis.get_view_interval())
    if isinstance(locator := axis.get_major_locator(), AutoLocator):
        locator.set_params(nbins=_MAX_TICK_INTERVALS, steps=[1, 2, 5, 10])  # "auto" would change with the size
        is_decimal = _DECIMAL_NOTATION_RANGE[0] <= max(-low, high) < _DECIMAL_NOTATION_RANGE[1]
        if not is_decimal and isinstance(axis.get_major_formatter(), ScalarFormatter):
            axis.set_major_formatter(_format_scientific)
    tolerance = 1e-9 * (high - low)
    labels = [
        label
        for label in axis.get_majorticklabels()
        if label.get_text() and low - tolerance <= label.get_position()[dimension] <= high + tolerance
    ]
    boxes = [measure_artist(ax, label) for label in labels]
    spacing = _TICK_LABEL_SPACINGS[dimension]
    # Neighbours touch if their centres are closer than half the sum of their lengths.
    intervals = [box.get_points()[:, dimension] for box in boxes]
    stretches = (
        (np.ptp(first) + np.ptp(second) + 2 * spacing) / abs(first.sum() - second.sum())
        for first, second in pairwise(intervals)
    )
    return boxes, get_axes_size(ax)[dimension] * max(stretches, default=0)


def _format_scientific(value: float, _position: float) -> str:
    """Format a tick as "2.5e7", which needs no multiplier at the end of the axis."""
    mantissa, exponent = f"{value:.5e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}".replace("-", "−") if value else "0"


def _break_into_rows(legends: dict[Legend, Bbox], max_width: float) -> list[list[Legend]]:
    rows: list[list[Legend]] = []
    row_width = np.inf
    for legend, box in legends.items():
        row_width += _LEGEND_SPACING + box.width
        if row_width > max_width:
            rows.append([])
            row_width = box.width
        rows[-1].append(legend)
    return rows
