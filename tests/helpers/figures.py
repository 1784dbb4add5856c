"""The invariants of a figure for a journal, measured with matplotlib's own renderer and not the library's layout."""

import re
from unittest.mock import patch

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from polyomic.plot.style import use_plot_style

COLUMN_WIDTHS_MM = (89, 183)
MAX_HEIGHT_MM = 247
MIN_FONT_SIZE = 7
#: In points. Text boxes include some leading, so they may touch by this much.
_TOLERANCE = 0.5


def list_drawn_texts(figure):
    """Return each text that `figure` draws, with the outline of its rotated box in points."""
    renderer = RendererAgg(*figure.bbox.size, figure.dpi)
    drawn = {}

    def record_text(text, _renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[text] = _compute_outline(text, renderer)

    with use_plot_style(), patch.object(Text, "draw", record_text):
        figure.draw(renderer)
    return drawn


def find_layout_faults(figure):
    """Return a sentence for each way in which `figure` is not fit for a journal's column."""
    width, height = 72 * figure.get_size_inches()
    faults = []
    if round(width * 25.4 / 72) not in COLUMN_WIDTHS_MM or height * 25.4 / 72 > MAX_HEIGHT_MM:
        faults.append(f"The size is {width * 25.4 / 72:.0f} x {height * 25.4 / 72:.0f} mm.")
    outlines = list_drawn_texts(figure)
    for text, outline in outlines.items():
        if text.get_fontsize() < MIN_FONT_SIZE:
            faults.append(f"{text.get_text()!r} has {text.get_fontsize()} pt.")
        if (outline < 0).any() or (outline > (width, height)).any():
            faults.append(f"{text.get_text()!r} is clipped.")
        if "…" in text.get_text():
            faults.append(f"{text.get_text()!r} is truncated.")
    texts, corners = list(outlines), np.array(list(outlines.values()))
    is_before = (corners.min(axis=1)[:, None] < corners.max(axis=1)).all(axis=2)
    for first, second in np.argwhere(np.triu(is_before & is_before.T, k=1)):
        if Path(corners[first]).intersects_path(Path(corners[second])):
            faults.append(f"{texts[first].get_text()!r} overlaps {texts[second].get_text()!r}.")
    for ax in figure.axes:
        faults += _find_unlabelled_axes(ax)
    return faults


def _compute_outline(text, renderer):
    rotation = text.get_rotation()
    centre = text.get_window_extent(renderer).get_points().mean(axis=0)
    text.set_rotation(0)
    half_size = text.get_window_extent(renderer).size / 2
    text.set_rotation(rotation)
    scale = 72 / renderer.dpi
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * (scale * half_size - _TOLERANCE)
    return Affine2D().rotate_deg(rotation).transform(corners) + scale * centre


def _find_unlabelled_axes(ax):
    if not ax.axison:
        return
    if not ax.get_xlabel():
        yield "The x-axis has no label."
    has_named_rows = any(re.search(r"[^\d\s.,−e%-]", label.get_text()) for label in ax.get_yticklabels())
    if not (ax.get_ylabel() or has_named_rows):
        yield "The y-axis has no label."
    colour_bars = [child for child in ax.child_axes if child.get_label() == "<colorbar>"]
    if ax.images and not colour_bars:
        yield "The image has no colour bar."
    for bar in colour_bars:
        low, high = bar.get_ylim()
        if not bar.get_ylabel() or sum(low <= tick <= high for tick in bar.get_yticks()) < 2:
            yield "A colour bar has no label, or fewer than two ticks."
