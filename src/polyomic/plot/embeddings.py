"""Scatter plots of the samples in two dimensions, from PCA or t-SNE."""

import pandas as pd
from matplotlib.axes import Axes

from polyomic.findings.exploration import Explored
from polyomic.findings.study import Findings
from polyomic.plot.colouring import draw_coloured_scatter, draw_group_scatter
from polyomic.plot.drawing import add_legend, get_or_create_axes, make_marker_handle
from polyomic.plot.labels import set_labels
from polyomic.plot.rows import select_model_rows, select_rows
from polyomic.plot.style import LIGHT_GREY, GroupStyle, make_group_styles
from polyomic.plot.validation import wrap_plot_function


@wrap_plot_function
def principal_components(
    study: Findings | Explored, view: str | None = None, colour: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a view's first two principal components, coloured by outcome, by subtype or by the column `colour`."""
    points = select_rows(study.check.principal_components, "view", view)
    first_row = points.iloc[0]
    ax = get_or_create_axes(ax)
    if colour is not None:
        draw_coloured_scatter(
            ax, points["x"], points["y"], study.get_column(colour).reindex(points["sample_id"]), colour
        )
    elif isinstance(study, Explored):
        draw_coloured_scatter(ax, points["x"], points["y"], study.subtype_labels[points["sample_id"]], "Subtypes found")
    else:
        _draw_embedding(ax, study, points)
    for number, axis, variance_column in ((1, ax.xaxis, "x_r2"), (2, ax.yaxis, "y_r2")):
        # The columns of explained variance are optional.
        suffix = f" ({first_row[variance_column]:.0%} of variance)" if variance_column in first_row else ""
        axis.set_label_text(f"PC{number}{suffix}")
    set_labels(ax, title=first_row["view"])
    return ax


@wrap_plot_function
def projection(study: Findings, model: str | None = None, view: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a t-SNE embedding of a view's coordinates in a model's shared space, from the experiment `projections`."""
    points = select_rows(select_model_rows(study.get_table("projections"), model), "view", view)
    ax = get_or_create_axes(ax)
    _draw_embedding(ax, study, points)
    set_labels(ax, title=f"{points.index[0]}: {points['view'].iloc[0]}", xlabel="t-SNE 1", ylabel="t-SNE 2")
    return ax


@wrap_plot_function
def selector_map(study: Findings, selector: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a t-SNE embedding of the samples, on the features that a selector kept in the first fold."""
    points = select_rows(study.get_table("selector_maps"), "selector", selector)
    ax = get_or_create_axes(ax)
    _draw_embedding(ax, study, points)
    set_labels(ax, title=f"Selector: {points['selector'].iloc[0]}", xlabel="t-SNE 1", ylabel="t-SNE 2")
    return ax


def _draw_embedding(ax: Axes, study: Findings, points: pd.DataFrame) -> None:
    """Draw `points` by outcome. If some are held out, those are large and outlined, and the others small."""
    styles = make_group_styles(study.check.labels)
    has_held_out = "held_out" in points
    layers = [(points, {})]
    if has_held_out:
        layers = [
            (points[~points["held_out"]], {"s": 6, "alpha": 0.45}),
            (points[points["held_out"]], {"s": 18, "edgecolors": "black", "linewidths": 0.4}),
        ]
    for rows, options in layers:
        draw_group_scatter(ax, rows["x"], rows["y"], rows["outcome"], styles, **options)
    if has_held_out:
        style = GroupStyle(LIGHT_GREY)
        held_out_handle = make_marker_handle(style, markersize=4.5, markeredgecolor="black", markeredgewidth=0.4)
        add_legend(ax, {"held out": held_out_handle, "training sample": make_marker_handle(style, markersize=2.5)})
    handles = {label: make_marker_handle(style) for label, style in styles.items()}
    add_legend(ax, handles, study.settings.get("outcome"))
