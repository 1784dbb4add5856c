"""Plots across views: correlated pairs as a circos plot and as a network, and the changes of genes in two views."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.projections.polar import PolarAxes

from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.findings.integration import compute_log_changes, list_gene_views, rank_gene_view_pairs, select_top_pairs
from polyomic.findings.study import Findings
from polyomic.plot.colouring import draw_group_scatter
from polyomic.plot.drawing import (
    add_legend,
    draw_reference_line,
    get_or_create_axes,
    make_axes_square,
    make_marker_handle,
)
from polyomic.plot.labels import ALL_SAMPLES_LABEL, format_effect_axis_label, set_labels, shorten_taxon_name, wrap_label
from polyomic.plot.layout import offset_transform, request_axes_size
from polyomic.plot.point_labels import request_point_labels
from polyomic.plot.rows import select_rows
from polyomic.plot.style import (
    BLUE,
    FONT_SIZE,
    FOREGROUND_COLOUR,
    GREY,
    LIGHT_GREY,
    MAX_VECTOR_POINTS,
    POINT_LABELS,
    VERMILION,
    GroupStyle,
    make_view_styles,
)
from polyomic.plot.validation import wrap_plot_function
from polyomic.stats.multitest import MAX_Q_VALUE

#: Display limits, chosen so that labels stay legible and the page small.
_MAX_NETWORK_NODES = 14
_MAX_POINT_LABELS = 200
_N_NAMED_GENES = 8
#: In the circos plot, the chords end at a radius of 1, and the labels start at this one.
_LABEL_RADIUS = 1.12
#: In points: the space for one line of a node's label, and the smallest radius of the circos plot.
_LINE_HEIGHT = 1.3 * FONT_SIZE
_MIN_CIRCOS_RADIUS = 55
_POINTS_PER_CURVE = 24
_SIGN_STYLES = {"positive": GroupStyle(VERMILION), "negative": GroupStyle(BLUE, line_style=(0, (3, 1.5)))}
#: The line width of each kind of edge.
_EDGE_WIDTHS = {"correlation": 0.5, "gene set": 1.2, "target": 1.9, "same gene": 2.6}
_GENE_STYLES = {
    "concordant": GroupStyle(BLUE),
    "discordant": GroupStyle(VERMILION, "^"),
    "marker in both": GroupStyle(FOREGROUND_COLOUR, "s"),
    "other": GroupStyle(LIGHT_GREY),
}


@wrap_plot_function
def circos(study: Findings, top: int = 30, *, ax: Axes | None = None) -> Axes:
    """Plot the `top` significant pairs as chords between features, which lie on a circle by view.

    Pairs of two markers come first, from each two views in turn.
    """
    study.get_table("feature_pairs")  # raises an error that gives the reason, if the study has none
    pairs = select_top_pairs(study, top)
    if not len(pairs):
        raise InputError(f"No pair of features is correlated at FDR < {MAX_Q_VALUE}.", code="insufficient_data")
    sources, targets = (pd.MultiIndex.from_frame(pairs[[f"view_{end}", f"feature_{end}"]]) for end in "ab")
    nodes = pd.MultiIndex.from_tuples(sorted({*sources, *targets}))
    view_codes, views = pd.factorize(nodes.get_level_values(0))
    labels = [wrap_label(shorten_taxon_name(feature), 24) for _, feature in nodes]
    # A node's arc has a slot for each line of its label, and an empty slot separates the views.
    line_counts = np.array([label.count("\n") + 1 for label in labels])
    n_slots = line_counts.sum() + len(views)
    end_angles = 2 * np.pi * (line_counts.cumsum() + view_codes) / n_slots
    start_angles = end_angles - 2 * np.pi * line_counts / n_slots
    angles = (start_angles + end_angles) / 2
    view_styles = make_view_styles(study.check.views.index)

    ax = get_or_create_axes(ax)
    ax.set(xlim=(-_LABEL_RADIUS, _LABEL_RADIUS), ylim=(-_LABEL_RADIUS, _LABEL_RADIUS))
    ax.set_axis_off()
    make_axes_square(ax, 2 * max(_MIN_CIRCOS_RADIUS, n_slots * _LINE_HEIGHT / (2 * np.pi)))
    transform = PolarAxes.PolarTransform() + ax.transData
    chords = _compute_chords(angles[nodes.get_indexer(sources)], angles[nodes.get_indexer(targets)])
    widths = (0.3 + 1.5 * pairs["correlation"] ** 2).tolist()
    sign_handles = _draw_edges(ax, chords, pairs["correlation"], linewidths=widths, alpha=0.7, transform=transform)
    handles: dict[str, Artist] = {}
    for code, view in enumerate(views):
        style, is_in_view = view_styles[view], view_codes == code
        arc = np.linspace(start_angles[is_in_view][0], end_angles[is_in_view][-1], 90)
        ax.plot(arc, np.full(len(arc), 1.04), transform=transform, color=style.colour, linewidth=1)
        node_radii = np.full(is_in_view.sum(), 1.04)
        node_options = {"transform": transform, "color": style.colour, "markersize": 5.5}
        (handles[view],) = ax.plot(angles[is_in_view], node_radii, style.marker, **node_options)
    for label, angle in zip(labels, angles, strict=True):
        is_left = np.cos(angle) < 0
        alignment = {"ha": "right" if is_left else "left", "va": "center", "rotation_mode": "anchor"}
        ax.text(
            angle, _LABEL_RADIUS, label, transform=transform, rotation=np.degrees(angle) + 180 * is_left, **alignment
        )
    add_legend(ax, handles | sign_handles)
    set_labels(ax, title=f"Correlations adjusted for the outcome\n{ALL_SAMPLES_LABEL}")
    return ax


@wrap_plot_function
def network(study: Findings, cluster: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the most significant part of a `cluster` of the network, with its features on two arcs."""
    edges = select_rows(study.get_table("network"), "cluster", cluster)
    sources = zip(edges["view"], edges["feature"], strict=True)
    links = list(zip(sources, zip(edges["other_view"], edges["other_feature"], strict=True), strict=True))
    nodes = sorted(list(dict.fromkeys(node for link in links for node in link))[:_MAX_NETWORK_NODES])
    labels = [wrap_label(shorten_taxon_name(feature), 18) for _, feature in nodes]
    (x, y), n_lines = _arrange_on_arcs(np.array([label.count("\n") + 1 for label in labels]))
    positions = dict(zip(nodes, np.column_stack([x, y]), strict=True))
    is_drawn = [source in positions and target in positions for source, target in links]
    edges = edges[is_drawn]
    view_styles = make_view_styles(study.check.views.index)

    ax = get_or_create_axes(ax)
    ax.set(xlim=(-1, 1), ylim=(-1, 1))
    ax.set_axis_off()
    request_axes_size(ax, width=70, height=max(_LINE_HEIGHT * n_lines, 90))
    segments = [np.array([positions[node] for node in link]) for link in compress(links, is_drawn)]
    sign_handles = _draw_edges(ax, segments, edges["correlation"], linewidths=edges["kind"].map(_EDGE_WIDTHS).tolist())
    views = [view for view, _ in nodes]
    draw_group_scatter(ax, x, y, views, view_styles, s=36, alpha=1, zorder=3, clip_on=False, rasterized=False)
    for label, (node_x, node_y) in zip(labels, positions.values(), strict=True):
        transform = offset_transform(ax, ax.transData, x=6 * np.sign(node_x))
        ax.text(node_x, node_y, label, transform=transform, ha="left" if node_x > 0 else "right", va="center")
    handles = {view: make_marker_handle(view_styles[view], markersize=5.5) for view in views} | sign_handles
    for kind in sorted(set(edges["kind"]) - {"correlation"}):
        handles[kind] = Line2D([], [], color=GREY, linewidth=_EDGE_WIDTHS[kind])
    add_legend(ax, handles)
    adjustment = "adjusted" if "feature_pairs" in study.tables else "not adjusted"
    set_labels(ax, title=f"Cluster {edges['cluster'].iloc[0]}, {adjustment} for the outcome\n{ALL_SAMPLES_LABEL}")
    return ax


@wrap_plot_function
def gene_changes(
    study: Findings, view: str | None = None, other_view: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each gene's change in `other_view` against that in `view`, by default the two that share most markers."""
    genes = study.get_table("genes")
    views = _choose_gene_views(study, view, other_view)
    genes = genes.dropna(subset=[f"change_{name}" for name in views])
    units = [genes[f"unit_{name}"].mode()[0] for name in views]
    genes = genes[(genes[[f"unit_{name}" for name in views]] == units).all(axis=1)]
    x, y = (compute_log_changes(genes[f"change_{name}"], genes[f"unit_{name}"]) for name in views)
    categories = _categorise_genes(study, genes, views)

    ax = get_or_create_axes(ax)
    handles = {}
    for category, style in _GENE_STYLES.items():
        if (mask := categories == category).any():
            is_large, is_background = mask.sum() > MAX_VECTOR_POINTS, category == "other"
            options = {"color": style.colour, "marker": style.marker, "linewidths": 0, "rasterized": is_large}
            area = 6 if is_large or is_background else 12
            collection = ax.scatter(x[mask], y[mask], s=area, zorder=0.5 if is_background else 2, **options)
            features = genes[f"feature_{views[0]}"][mask].head(_MAX_POINT_LABELS)
            POINT_LABELS[collection] = [(views[0], feature) for feature in features]
            handles[f"{category} ({mask.sum():,})"] = make_marker_handle(style)
    distances = np.hypot(x / max(np.ptp(x), 1e-12), y / max(np.ptp(y), 1e-12))
    named = distances[categories != "other"].nlargest(_N_NAMED_GENES).index
    request_point_labels(ax, genes["gene"][named].tolist(), x[named], y[named])
    draw_reference_line(ax, x=0)
    draw_reference_line(ax, y=0)
    x_label, y_label = (f"{name}: {format_effect_axis_label(unit)}" for name, unit in zip(views, units, strict=True))
    add_legend(ax, handles)
    contrasts = genes["contrast"].unique()
    subject = contrasts[0] if len(contrasts) == 1 else "Each gene's most significant contrast"
    set_labels(ax, title=f"{subject}\n{ALL_SAMPLES_LABEL}", xlabel=x_label, ylabel=y_label)
    request_axes_size(ax, height=180)
    return ax


def _arrange_on_arcs(line_counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Position nodes down a left and a right arc, so that their labels of `line_counts` lines do not overlap.

    Return the coordinates in [-1, 1], of shape (2, n_nodes), and the height of the arcs in lines.
    """
    columns = np.array_split(line_counts + 0.6, 2)
    y = np.concatenate([1 - (2 * heights.cumsum() - heights) / heights.sum() for heights in columns])
    sides = np.repeat([-1, 1], [len(heights) for heights in columns])
    return np.array([sides * np.sqrt(1 - 0.8 * y**2), y]), max(heights.sum() for heights in columns)


def _compute_chords(start_angles: np.ndarray, end_angles: np.ndarray) -> list[np.ndarray]:
    """Return quadratic Bézier curves through the unit disc, as (angle, radius), with their control point at 0."""
    t = np.linspace(0, 1, _POINTS_PER_CURVE)
    points = np.outer(np.exp(1j * start_angles), (1 - t) ** 2) + np.outer(np.exp(1j * end_angles), t**2)
    return list(np.stack([np.angle(points), np.abs(points)], axis=-1))


def _draw_edges(ax: Axes, paths: list[np.ndarray], correlations: pd.Series, **line_options: Any) -> dict[str, Artist]:
    """Draw each of `paths` in the style of its correlation's sign, and return the legend's handles by label."""
    styles = [_SIGN_STYLES["negative" if correlation < 0 else "positive"] for correlation in correlations]
    colours, line_styles = [style.colour for style in styles], [style.line_style for style in styles]
    ax.add_collection(LineCollection(paths, colors=colours, linestyles=line_styles, **line_options), autolim=False)
    return {
        f"{sign} correlation": Line2D([], [], color=style.colour, linestyle=style.line_style)
        for sign, style in _SIGN_STYLES.items()
        if style in styles
    }


def _choose_gene_views(study: Findings, view: str | None, other_view: str | None) -> tuple[str, str]:
    """Return the two views to plot, completing those that are None."""
    for name in (view, other_view):
        if name is not None and name not in list_gene_views(study):
            raise make_unknown_name_error("There are no genes in the view", name, list_gene_views(study))
    for views in rank_gene_view_pairs(study):
        for first, second in (views, views[::-1]):
            if view in (None, first) and other_view in (None, second):
                return first, second
    raise InputError("No gene has a change in two such views. Name other views.", code="insufficient_data")


def _categorise_genes(study: Findings, genes: pd.DataFrame, views: tuple[str, str]) -> pd.Series:
    """Return each gene's key of `_GENE_STYLES`, from its directions in the two `views`."""
    directions = genes[[f"direction_{view}" for view in views]]
    expected_sign = study.tables["gene_views"].set_index("view")["expected_sign"][list(views)].to_numpy().prod()
    signs = ((directions == "higher").astype(int) - (directions == "lower")).prod(axis=1) * expected_sign
    categories = signs.map({1: "concordant", -1: "discordant", 0: "marker in both"})
    return categories.where(directions.notna().all(axis=1), "other")
