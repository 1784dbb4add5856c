"""Elements of heat maps: the image, its colour bar, the values in its cells, and the classes of its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.image import AxesImage

from polyomic.plot.drawing import add_legend, make_marker_handle, set_row_labels
from polyomic.plot.labels import wrap_label
from polyomic.plot.layout import make_corner_transform, offset_transform, request_axes_size
from polyomic.plot.style import GroupStyle, make_group_styles
from polyomic.plot.text_metrics import measure_text_width

_MISSING_COLOUR = "#9AA0A6"
_MAX_Z_SCORE = 2.5
#: In points: a colour bar's position relative to the top right corner of its axes, its width and its height.
_COLOUR_BAR_BOUNDS = (6, -64, 6, 64)
#: In points.
_CELL_PADDING = 3
_MAX_FLAT_LABELS_WIDTH = 140
_CLASS_BAR_HEIGHT = 5
#: The first leaves no space for labels in a single column. The second remains of a double one beside long labels.
_MIN_SAMPLE_AXIS_WIDTH, _TYPICAL_SAMPLE_AXIS_WIDTH = 200, 250


def draw_colour_bar(ax: Axes, colour_scale: ScalarMappable, label: str, **colour_bar_options: Any) -> None:
    """Draw a colour bar of a fixed size, beside the top of `ax`."""
    bar_axes = ax.inset_axes(_COLOUR_BAR_BOUNDS, transform=make_corner_transform(ax, (1, 1)))
    colour_bar = ax.figure.colorbar(colour_scale, cax=bar_axes, **colour_bar_options)
    colour_bar.set_label(wrap_label(label, 18), size="medium")
    bar_axes.set_label("<colorbar>")


def draw_heat_map(
    ax: Axes,
    values: pd.DataFrame,
    colour_map: str,
    limits: tuple[float, float],
    label: str,
    row_height: float = 10,
    *,
    is_wide: bool = False,
) -> AxesImage:
    """Draw `values` between `limits`, with their index as row labels and a colour bar with `label`."""
    image = ax.imshow(
        values.to_numpy(float), aspect="auto", cmap=colour_map, vmin=limits[0], vmax=limits[1], interpolation="none"
    )
    ax.spines[:].set_visible(True)
    set_row_labels(ax, values.index, row_height, is_wide=is_wide)
    request_axes_size(ax, height=_COLOUR_BAR_BOUNDS[3])
    draw_colour_bar(ax, image, label)
    return image


def draw_z_scores(ax: Axes, z_scores: pd.DataFrame, label: str = "z-score", colour_map: str = "RdBu_r") -> None:
    """Draw a heat map of features × samples, for a double column. Missing values are grey."""
    ax.set_facecolor(_MISSING_COLOUR)
    draw_heat_map(ax, z_scores, colour_map, (-_MAX_Z_SCORE, _MAX_Z_SCORE), label, row_height=9, is_wide=True)
    request_axes_size(ax, width=_MIN_SAMPLE_AXIS_WIDTH)


def annotate_cells(ax: Axes, image: AxesImage, texts: np.ndarray) -> None:
    """Print `texts` (rows × columns) in the cells of `image`, in white where these are dark."""
    # 0.46 is the luma at which black and white have about the same contrast.
    is_dark = image.to_rgba(np.ma.asarray(image.get_array()))[..., :3] @ [0.299, 0.587, 0.114] < 0.46
    for (row, column), text in np.ndenumerate(texts):
        if text:
            colour = "white" if is_dark[row, column] else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour, in_layout=False)
    cell_width = measure_text_width(max(texts.flat, key=len)) + _CELL_PADDING
    request_axes_size(ax, width=max(texts.shape[1] * cell_width, _COLOUR_BAR_BOUNDS[3]))


def set_column_labels(ax: Axes, labels: Sequence[object]) -> None:
    """Label the columns 0, 1, … of `ax`, vertically unless all the labels fit side by side in a single column."""
    names = [wrap_label(label, 26) for label in labels]
    is_crowded = len(names) * max(map(measure_text_width, names)) > _MAX_FLAT_LABELS_WIDTH
    ax.set_xticks(range(len(names)), names, rotation=90 * is_crowded)


def draw_column_classes(ax: Axes, classes: pd.Series, all_classes: Sequence[str]) -> None:
    """Separate and name the classes of a heat map whose columns are sorted by `classes`.

    A bar below each class has the colour of its index in `all_classes`. A legend has the names, if one would be wider
    than its bar.
    """
    sizes = classes.astype(str).value_counts(sort=False)
    ends = sizes.to_numpy().cumsum() - 0.5
    styles = make_group_styles([*all_classes, *sizes.index])
    colours = {name: styles[name].colour for name in sizes.index}
    column_transform = ax.get_xaxis_transform()
    ax.vlines(ends[:-1], 0, 1, transform=column_transform, color="black", linewidth=0.7)
    bar_transform = offset_transform(ax, column_transform, y=-1 - _CLASS_BAR_HEIGHT / 2)
    bar_options = {"transform": bar_transform, "linewidth": _CLASS_BAR_HEIGHT, "clip_on": False}
    ax.hlines(np.zeros(len(ends)), ends - sizes, ends, colors=list(colours.values()), **bar_options)
    ax.set_xlim(-0.5, ends[-1])
    names = [wrap_label(name, 26) for name in sizes.index]
    bar_widths = _TYPICAL_SAMPLE_AXIS_WIDTH * sizes / sizes.sum()
    has_space_for_labels = all(measure_text_width(name) < width for name, width in zip(names, bar_widths, strict=True))
    ax.tick_params(axis="x", length=0, pad=_CLASS_BAR_HEIGHT + 3)
    if has_space_for_labels:
        ax.set_xticks(ends - sizes / 2, names)
    else:
        ax.set_xticks([0], [" "])  # keeps the axis label below the bars
        handles = {name: make_marker_handle(GroupStyle(colour, "s")) for name, colour in colours.items()}
        add_legend(ax, handles, "From left to right")
    ax.set_xlabel(f"Samples (n = {sizes.sum():,})")
