"""Plots of an exploration's subtypes: their consensus matrices, their survival, and an annotated heat map."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.transforms import blended_transform_factory

from polyomic.exceptions import make_unknown_name_error
from polyomic.findings.exploration import Explored, Projected, classify_partitions, floor_stability, format_column_name
from polyomic.plot.colouring import ColourMapping
from polyomic.plot.drawing import add_legend, get_or_create_axes, make_axes_square, make_marker_handle
from polyomic.plot.heat_maps import draw_colour_bar, draw_z_scores
from polyomic.plot.labels import shorten_taxon_name, truncate_label
from polyomic.plot.layout import make_corner_transform
from polyomic.plot.rows import split_curves
from polyomic.plot.style import GREY, GroupStyle, make_group_styles
from polyomic.plot.survival_curves import draw_survival_curves
from polyomic.plot.validation import wrap_plot_function

_MAX_ANNOTATION_TRACKS = 4
#: A subtype with a smaller fraction of the samples has no space for its number in a consensus matrix.
_MIN_LABELLED_FRACTION = 0.03
_SUBTYPE_TRACK_NAME = "Subtypes found"
#: One for each track but that of the subtypes. Each is ordered by lightness, which colour blindness preserves.
_TRACK_COLOUR_MAPS = ("RdPu", "YlGn", "copper_r", "BuPu", "GnBu")
#: In points.
_TRACK_HEIGHT, _TRACK_OFFSET = 9, 3


@wrap_plot_function
def consensus(explored: Explored, n_subtypes: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the consensus matrix of the partition into `n_subtypes`, by default the chosen one or else that into 2."""
    table = explored.get_table("subtype_consensus")
    trials = explored.tables["subtype_trials"].set_index("n_subtypes")
    n_subtypes = n_subtypes or max(2, explored.n_subtypes)
    if n_subtypes not in trials.index:
        raise make_unknown_name_error("There is no partition into", str(n_subtypes), trials.index.astype(str))
    blocks = table[table["n_subtypes"] == n_subtypes]
    edges = np.cumsum([0, *blocks["n_samples"]])
    matrix = blocks.filter(like="block_").iloc[:, : len(blocks)]
    ax = get_or_create_axes(ax)
    ax.set_facecolor(GREY)
    mesh = ax.pcolormesh(edges, edges, matrix, cmap="Blues", vmin=0, vmax=1, rasterized=True)
    draw_colour_bar(ax, mesh, "Consensus", ticks=[0, 0.5, 1])
    sizes = blocks.groupby("subtype")["n_samples"].sum()
    ends = sizes.cumsum()
    for start, end in zip(ends - sizes, ends, strict=True):
        ax.plot([start, end, end, start, start], [start, start, end, end, start], color="black", linewidth=0.6)
    labelled_sizes = sizes[sizes >= _MIN_LABELLED_FRACTION * edges[-1]]
    ax.set_yticks((ends - sizes / 2)[labelled_sizes.index], labelled_sizes.index.astype(str))
    verdict = classify_partitions(trials)[n_subtypes]
    title = f"K = {n_subtypes}: {verdict}\nstability {floor_stability(trials['stability'])[n_subtypes]:.2f}"
    ax.set(title=title, xlabel=f"Samples (n = {edges[-1]:,})", xticks=[], ylabel="Subtype")
    make_axes_square(ax, side=165)
    ax.invert_yaxis()
    return ax


@wrap_plot_function
def subtype_survival(explored: Explored | Projected, *, ax: Axes | None = None) -> Axes:
    """Plot each subtype's Kaplan-Meier curve or, with competing events, its cumulative incidence."""
    curves = split_curves(explored.get_table("subtype_curves"))
    ax = get_or_create_axes(ax)
    draw_survival_curves(ax, explored, curves, make_group_styles(curves))
    return ax


@wrap_plot_function
def annotated_heat_map(explored: Explored, columns: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a heat map of each factor's top features, with annotation tracks for the subtypes and for `columns`.

    The default `columns` are those of the sample table that are most strongly associated with the factors.
    """
    z_scores = explored.get_table("heat_map").set_index("sample_id").T
    if columns is None:
        columns = explored.associated_columns[:_MAX_ANNOTATION_TRACKS]
    tracks = {}
    if explored.n_subtypes > 1:
        tracks[_SUBTYPE_TRACK_NAME] = ColourMapping.from_column(explored.subtype_labels[z_scores.columns])
    for name, colour_map in zip(columns, cycle(_TRACK_COLOUR_MAPS)):
        track_name = truncate_label(format_column_name(name), 56)
        tracks[track_name] = ColourMapping.from_column(explored.get_column(name)[z_scores.columns], colour_map)
    ax = get_or_create_axes(ax)
    draw_z_scores(ax, z_scores.rename(index=shorten_taxon_name))
    ax.set(xlabel=f"Samples (n = {z_scores.shape[1]:,})", xticks=[])
    if tracks:
        _draw_annotation_tracks(ax, tracks)
    return ax


def _draw_annotation_tracks(ax: Axes, tracks: dict[str, ColourMapping]) -> None:
    """Draw a row of colours above the heat map on `ax`, and a legend below it, for each of `tracks`."""
    points = make_corner_transform(ax, (0, 1))
    bounds = 0, _TRACK_OFFSET, 1, _TRACK_HEIGHT * len(tracks)
    track_axes = ax.inset_axes(bounds, transform=blended_transform_factory(ax.transAxes, points))
    track_axes.imshow(np.array([mapping.colours for mapping in tracks.values()]), aspect="auto", interpolation="none")
    track_axes.hlines(np.arange(len(tracks) - 1) + 0.5, *track_axes.get_xlim(), color="white", linewidth=1)
    track_axes.set_yticks(range(len(tracks)), list(tracks), fontweight="bold")
    track_axes.set(xticks=[], frame_on=False)
    for name, mapping in tracks.items():
        handles = {
            label: make_marker_handle(GroupStyle(colour, "s"), markersize=6)
            for label, colour in _get_legend_colours(mapping).items()
        }
        add_legend(ax, handles, name, max_columns=1 + len(handles) // 6)


def _get_legend_colours(mapping: ColourMapping) -> dict[str, str]:
    """Return the colours of a categorical track's levels, or of five values on a numeric track's scale."""
    scale = mapping.colour_scale
    if scale is None:
        return {level: style.colour for level, style in mapping.level_styles.items()}
    values = np.linspace(*scale.get_clim(), 5)
    labels = (np.format_float_positional(value, 3, fractional=False, trim="-") for value in values)
    return dict(zip(labels, map(to_hex, scale.to_rgba(values)), strict=True))
