"""Colouring of samples by a numeric or categorical column."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from matplotlib.markers import MarkerStyle

from polyomic.plot.drawing import add_legend, make_marker_handle
from polyomic.plot.heat_maps import draw_colour_bar
from polyomic.plot.style import COLOURS, GREY, GroupStyle, compute_marker_area, make_group_styles

_MISSING_COLOUR = "#DDE1E5"
_OTHER_LABEL, _MISSING_LABEL = "other levels", "missing"
#: A rarer level is left out of the legend, because its name could identify its samples.
_MIN_SAMPLES_PER_LEVEL = 3
#: The part of a sequential colour map that is used. Its lightest colours could be taken for missing values.
_COLOUR_MAP_RANGE = (0.25, 1.0)


class ColourMapping(NamedTuple):
    """The samples' colours, with what a legend or a colour bar needs."""

    #: RGBA values, of shape (n_samples, 4).
    colours: np.ndarray
    #: Each sample's key of `level_styles`. Both are empty for a numeric column.
    levels: list[str]
    level_styles: dict[str, GroupStyle]
    #: None for a categorical column.
    colour_scale: ScalarMappable | None

    @classmethod
    def from_column(cls, column: pd.Series, colour_map_name: str | None = None) -> ColourMapping:
        """Map numbers to a scale between their 2nd and 98th percentiles, or the commonest levels to colours.

        Both come from the sequential `colour_map_name`. By default the scale is viridis, and levels get the palette.
        """
        colour_map = colormaps[colour_map_name or "viridis"]
        if pd.api.types.is_float_dtype(column) and column.nunique() > 2:
            low, high = column.quantile([0.02, 0.98])
            scale = ScalarMappable(Normalize(low, high), colour_map.with_extremes(bad=_MISSING_COLOUR))
            return cls(scale.to_rgba(np.ma.masked_invalid(column.to_numpy())), [], {}, scale)
        labels = column.map(lambda level: f"{level:g}" if isinstance(level, float) else str(level), na_action="ignore")
        counts = labels.value_counts().sort_index().nlargest(len(COLOURS))
        names = sorted(counts.index[counts >= _MIN_SAMPLES_PER_LEVEL])
        shades = tuple(to_hex(colour_map(fraction)) for fraction in np.linspace(*_COLOUR_MAP_RANGE, len(names)))
        styles = make_group_styles(names, shades if colour_map_name else COLOURS)
        levels = (
            labels.astype(object).where(labels.isin(names), _OTHER_LABEL).mask(labels.isna(), _MISSING_LABEL).tolist()
        )
        for label, style in ((_OTHER_LABEL, GroupStyle(GREY, "<")), (_MISSING_LABEL, GroupStyle(_MISSING_COLOUR, ">"))):
            if label in levels:
                styles.setdefault(label, style)
        return cls(to_rgba_array([styles[level].colour for level in levels]), levels, styles, None)


def draw_group_scatter(
    ax: Axes,
    x: pd.Series | np.ndarray,
    y: pd.Series | np.ndarray,
    groups: Iterable[str],
    styles: Mapping[str, GroupStyle],
    **scatter_options: Any,
) -> None:
    """Draw each point with the colour and the marker of its group, in one layer, so that no group hides another."""
    codes = pd.Index(styles).get_indexer(pd.Index(list(groups)))
    colours = to_rgba_array([style.colour for style in styles.values()])[codes]
    markers = [MarkerStyle(style.marker) for style in styles.values()]
    paths = [marker.get_path().transformed(marker.get_transform()) for marker in markers]
    options: dict[str, Any] = {
        "s": compute_marker_area(len(x)),
        "alpha": 0.85,
        "linewidths": 0,
        "rasterized": True,
    } | scatter_options
    ax.scatter(x, y, c=colours, **options).set_paths([paths[code] for code in codes])


def draw_coloured_scatter(ax: Axes, x: pd.Series, y: pd.Series, column: pd.Series, column_name: str) -> None:
    """Draw a scatter plot coloured by `column`, with a legend or a colour bar that is labelled `column_name`."""
    mapping = ColourMapping.from_column(column)
    if mapping.colour_scale is not None:
        ax.scatter(x, y, c=mapping.colours, s=compute_marker_area(len(x)), linewidths=0, rasterized=True)
        draw_colour_bar(ax, mapping.colour_scale, column_name)
        return
    draw_group_scatter(ax, x, y, mapping.levels, mapping.level_styles)
    if len(mapping.level_styles) > 1:
        add_legend(ax, {level: make_marker_handle(style) for level, style in mapping.level_styles.items()}, column_name)
