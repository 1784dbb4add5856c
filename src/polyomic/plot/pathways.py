"""Plots of feature clusters and of gene set enrichment."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from polyomic.findings.study import Findings
from polyomic.plot.drawing import add_legend, draw_lollipops, draw_reference_line, get_or_create_axes, set_row_labels
from polyomic.plot.heat_maps import draw_column_classes, draw_z_scores
from polyomic.plot.labels import ALL_SAMPLES_LABEL, format_direction, format_gene_set_labels, set_labels
from polyomic.plot.rows import select_rows
from polyomic.plot.style import BLUE, FOREGROUND_COLOUR, VERMILION, GroupStyle
from polyomic.plot.validation import wrap_plot_function
from polyomic.stats.multitest import MAX_Q_VALUE

#: By the first word of a direction.
_DIRECTION_STYLES = {"higher": GroupStyle(VERMILION, "^"), "lower": GroupStyle(BLUE, "v")}
#: For an over-representation test, which has no direction.
_UNDIRECTED_LABEL, _UNDIRECTED_STYLE = "over-represented", GroupStyle(FOREGROUND_COLOUR)


@wrap_plot_function
def clusters(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot a heat map of each feature cluster's mean attribution in each sample, with samples grouped by outcome."""
    profiles = study.get_table("cluster_profiles")
    attributions = profiles.pivot(index="cluster", columns="sample_id", values="value")
    totals = profiles.groupby(["outcome", "sample_id"])["value"].sum().reset_index()
    samples = totals.sort_values(["outcome", "value"])
    labels = [
        f"{number}: {_format_cluster_name(members)}"
        for number, members in study.get_table("clusters").groupby("cluster")
    ]
    ax = get_or_create_axes(ax)
    draw_z_scores(ax, attributions[samples["sample_id"]].set_axis(labels), "Attribution\n(z-score)", "PuOr_r")
    draw_column_classes(ax, samples["outcome"], study.class_labels)
    quantity = study.presentation.describe_predicted_quantity(str)
    set_labels(ax, title=f"Attribution to the {quantity}\n{study.sample_set_label}", ylabel="Feature cluster")
    return ax


@wrap_plot_function
def enrichment(study: Findings, top: int = 12, contrast: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot −log10(FDR) of the top gene sets of a `contrast`, by default that of the most significant set."""
    rows = select_rows(study.get_table("enrichment"), "list", "markers")
    subject = "Gene set enrichment"
    if contrast is not None or study.has_table("contrasts"):
        study.get_table("contrasts")  # raises an error that gives the reason, if the study has none
        rows = select_rows(rows, "contrast", contrast)
        subject += f": {rows['contrast'].iloc[0]}"
    rows = rows.nsmallest(top, "q_value")
    ax = get_or_create_axes(ax)
    directions = [format_direction(study, direction or _UNDIRECTED_LABEL) for direction in rows["direction"].fillna("")]
    styles = {name: _DIRECTION_STYLES.get(name.partition(" ")[0], _UNDIRECTED_STYLE) for name in sorted(directions)}
    threshold_line = draw_reference_line(ax, x=-np.log10(MAX_Q_VALUE))
    handles = draw_lollipops(ax, -np.log10(rows["q_value"].clip(lower=1e-300)), directions, styles)
    add_legend(ax, handles | {f"FDR = {MAX_Q_VALUE}": threshold_line})
    set_row_labels(ax, format_gene_set_labels(rows))
    set_labels(ax, title=f"{subject}\n{ALL_SAMPLES_LABEL}", xlabel="−log10(FDR)")
    return ax


def _format_cluster_name(members: pd.DataFrame) -> str:
    """Return the gene set that a cluster is enriched for, or else its number of features in each view."""
    gene_set = members["gene_set"].iloc[0]
    if isinstance(gene_set, str) and gene_set:
        return gene_set
    return ", ".join(f"{count} {view}" for view, count in members["view"].value_counts().items())
