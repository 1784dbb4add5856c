"""Plots of gene-set scores: their means by outcome, and their importance in a model."""

import pandas as pd
from matplotlib.axes import Axes

from polyomic.exceptions import InputError
from polyomic.findings.study import Findings
from polyomic.plot.drawing import draw_lollipops, get_or_create_axes, set_row_labels
from polyomic.plot.heat_maps import draw_heat_map, set_column_labels
from polyomic.plot.labels import ALL_SAMPLES_LABEL, format_attribution_axis_label, format_gene_set_labels, set_labels
from polyomic.plot.style import make_view_styles
from polyomic.plot.validation import wrap_plot_function

#: In standard deviations. Means of groups are less extreme than the single values of the other heat maps.
_MIN_COLOUR_LIMIT = 1


@wrap_plot_function
def pathway_means(study: Findings, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """Plot a heat map of the mean score in each outcome group, for the pathway markers with the smallest p-values."""
    markers = study.get_table("pathway_markers").query("is_marker == True")
    if markers.empty:
        raise InputError("There is nothing to plot, since no gene set is a marker.", code="insufficient_data")
    # Every direction gets its strongest sets, or the class that differs most would take all the rows.
    ranks = markers.groupby("direction")["p_value"].rank(method="first")
    rows = markers.loc[ranks.nsmallest(top).index].sort_values(["direction", "p_value"])
    means = study.get_table("pathway_means").pivot(index=["view", "gene_set"], columns="group", values="mean")
    means = means.reindex(pd.MultiIndex.from_frame(rows[["view", "gene_set"]]), columns=study.class_labels)
    limit = max(_MIN_COLOUR_LIMIT, means.abs().max().max())
    ax = get_or_create_axes(ax)
    draw_heat_map(ax, means.set_axis(format_gene_set_labels(rows)), "RdBu_r", (-limit, limit), "Mean z-score")
    set_column_labels(ax, study.class_labels)
    set_labels(ax, title=f"Pathway markers\n{ALL_SAMPLES_LABEL}", xlabel=study.settings["outcome"] or "Outcome")
    return ax


@wrap_plot_function
def pathway_importance(study: Findings, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """Plot the mean absolute held-out attribution of the gene sets that the models with pathways use most."""
    study.require_scores("The importance of a gene set")
    rows = study.get_table("pathway_markers").nlargest(top, "importance")
    ax = get_or_create_axes(ax)
    draw_lollipops(ax, rows["importance"], rows["view"], make_view_styles(study.check.views.index))
    set_row_labels(ax, format_gene_set_labels(rows))
    set_labels(ax, title=f"Pathway importance\n{study.sample_set_label}", xlabel=format_attribution_axis_label(study))
    return ax
