"""Names beside selected points of a scatter plot, positioned so that none overlaps another."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from polyomic.plot.labels import wrap_label
from polyomic.plot.layout import get_axes_size, measure_artist
from polyomic.plot.style import GREY

#: The candidate positions of a label: these distances in points from its point, in each of 16 directions.
_DISTANCES = np.array([4, 9, 15, 23, 33, 46])
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)
#: In points, around each label and each named point.
_PADDING = 1.5
#: Points are counted by the occupied cells of a grid of this size in points, so that dense clouds cost no more time.
_CELL_SIZE = 3
#: The cost of covering one occupied cell, in points of distance.
_COVERED_CELL_COST = 20
#: A name that would cover more cells is hard to read, and hides data.
_MAX_COVERED_CELLS = 2
#: In characters, which is about half the width of the axes.
_LINE_LENGTH = 22
#: A label may cross a reference line, but should not lie along one.
_POINTS_PER_LINE = 12
_LEADER_FRACTIONS = np.linspace(0.1, 1, 16)

_REQUESTED_LABELS: WeakKeyDictionary[Axes, tuple[Sequence[str], np.ndarray]] = WeakKeyDictionary()


def request_point_labels(ax: Axes, names: Sequence[str], x: ArrayLike, y: ArrayLike) -> None:
    """Record `names` for the points at `x` and `y`, by decreasing priority. They are drawn once `ax` has its size."""
    if len(names):
        _REQUESTED_LABELS[ax] = names, np.column_stack([x, y])


def draw_point_labels(ax: Axes) -> None:
    """Draw each requested name at the cheapest free position, with a leader line. One that has none is omitted."""
    if ax not in _REQUESTED_LABELS:
        return
    names, data_points = _REQUESTED_LABELS.pop(ax)
    ax.apply_aspect()
    axes_size = np.array(get_axes_size(ax))
    data_to_axes = ax.transData - ax.transAxes
    points = data_to_axes.transform(data_points) * axes_size
    all_points = _sample_drawn_points(ax)
    cells = (np.unique((all_points * axes_size // _CELL_SIZE) @ [1, 1j]).view(float).reshape(-1, 2) + 0.5) * _CELL_SIZE
    # Labels and leader lines that are already drawn, as boxes and as sampled points.
    drawn_centres, drawn_half_sizes, reserved_points = np.empty((0, 2)), np.empty((0, 2)), points
    distances = np.repeat(_DISTANCES, len(_DIRECTIONS))
    directions = np.tile(_DIRECTIONS, (len(_DISTANCES), 1))
    leaders = []
    for name, point in zip(names, points, strict=True):
        text = ax.text(0, 0, wrap_label(name, _LINE_LENGTH), ha="center", va="center", in_layout=False)
        half_size = np.divide(measure_artist(ax, text).size, 2) + _PADDING
        anchors = point + distances[:, None] * directions
        centres = anchors + half_size * directions / np.abs(directions).max(axis=1, keepdims=True)
        leader_points = point + _LEADER_FRACTIONS[:, None, None] * (anchors - point)
        is_free = (
            ((centres >= half_size) & (centres <= axes_size - half_size)).all(axis=1)
            & (_count_within(centres, reserved_points, half_size) == 0)
            & (_count_within(centres, drawn_centres, drawn_half_sizes + half_size) == 0)
            & (_count_within(leader_points, drawn_centres, drawn_half_sizes) == 0).all(axis=0)
        )
        n_covered = _count_within(centres[is_free], cells, half_size)
        if not (n_covered <= _MAX_COVERED_CELLS).any():
            text.remove()
            continue
        costs = np.where(n_covered <= _MAX_COVERED_CELLS, distances[is_free] + _COVERED_CELL_COST * n_covered, np.inf)
        best = np.flatnonzero(is_free)[costs.argmin()]
        centre, *leader = data_to_axes.inverted().transform(np.array([centres[best], point, anchors[best]]) / axes_size)
        text.set_position(centre)
        leaders.append(leader)
        drawn_centres = np.vstack([drawn_centres, centres[best]])
        drawn_half_sizes = np.vstack([drawn_half_sizes, half_size])
        reserved_points = np.vstack([reserved_points, leader_points[:, best]])
    ax.add_collection(LineCollection(leaders, colors=GREY, linewidths=0.4, zorder=2.5), autolim=False)


def _sample_drawn_points(ax: Axes) -> np.ndarray:
    """Return the points of the scatter layers of `ax`, and points along its reference lines, in axes coordinates."""
    points = [ax.transData.transform(np.asarray(layer.get_offsets())) for layer in ax.collections]
    for line in ax.lines:
        start, *_, end = line.get_transform().transform(np.asarray(line.get_xydata()))
        points.append(np.linspace(start, end, _POINTS_PER_LINE))
    return ax.transAxes.inverted().transform(np.vstack(points))


def _count_within(centres: np.ndarray, points: np.ndarray, half_sizes: np.ndarray) -> np.ndarray:
    """Return the number of `points` (n × 2) that are within `half_sizes` of each of `centres` (… × 2) on both axes."""
    is_near_x, is_near_y = (
        np.abs(centres[..., axis, None] - points[:, axis]) < half_sizes[..., axis] for axis in range(2)
    )
    return (is_near_x & is_near_y).sum(axis=-1)
