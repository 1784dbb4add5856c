"""The palettes under simulated colour blindness."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba_array

from polyomic.plot import style
from polyomic.plot.colouring import ColourMapping
from polyomic.plot.subtypes import _TRACK_COLOUR_MAPS

#: On linear RGB, at full severity (Machado, Oliveira and Fernandes, 2009).
SIMULATIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
}
RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
#: In CIE76 units, of which about 2.3 are just noticeable.
MIN_DISTANCE = 12


def compute_min_distance(colours, vision):
    """Return the smallest distance in CIELAB between two of `colours`, as seen with `vision`."""
    rgb = to_rgba_array(colours)[:, :3]
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = (linear @ np.transpose(SIMULATIONS[vision])).clip(0, 1) @ RGB_TO_XYZ.T / RGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    lab = np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])
    return min(np.linalg.norm(first - second) for first, second in combinations(lab, 2))


def test_simulation_merges_red_and_green():
    assert compute_min_distance(["#D62728", "#2CA02C"], "deuteranopia") < MIN_DISTANCE


@pytest.mark.parametrize("vision", SIMULATIONS)
def test_palette_stays_distinct_with_colour_blindness(vision):
    colours = [*style.COLOURS, style.FOREGROUND_COLOUR, style.GREY, style.LIGHT_GREY]
    assert compute_min_distance(colours, vision) > MIN_DISTANCE


@pytest.mark.parametrize("vision", SIMULATIONS)
def test_track_levels_stay_distinct_with_colour_blindness(vision):
    for colour_map in _TRACK_COLOUR_MAPS:
        styles = ColourMapping.from_column(pd.Series(list("abcde") * 3), colour_map).level_styles
        assert compute_min_distance([level.colour for level in styles.values()], vision) > MIN_DISTANCE


def test_tracks_share_no_colour():
    column = pd.Series(list("abcd") * 3)
    colours = [ColourMapping.from_column(column, name).colours[:4] for name in (None, *_TRACK_COLOUR_MAPS[:4])]
    assert compute_min_distance(np.vstack(colours), "normal") > MIN_DISTANCE


def test_make_group_styles_distinguishes_groups_without_colour():
    styles = list(style.make_group_styles(range(40)).values())
    assert len({group.marker for group in styles[:8]}) == 8
    assert len({group.line_style for group in styles[:7]}) == 7
    assert len({(group.colour, group.marker) for group in styles}) == 40
