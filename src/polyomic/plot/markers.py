"""Plots of a study's markers and marker panels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from polyomic.data.identifiers import MIN_GROUP_SIZE
from polyomic.exceptions import InputError
from polyomic.findings.study import Findings
from polyomic.findings.suppression import round_percentiles
from polyomic.formatting import format_list
from polyomic.plot.drawing import (
    add_legend,
    draw_lollipops,
    draw_reference_line,
    get_or_create_axes,
    set_row_labels,
)
from polyomic.plot.heat_maps import draw_column_classes, draw_z_scores
from polyomic.plot.labels import (
    ALL_SAMPLES_LABEL,
    format_attribution_axis_label,
    format_marker_label,
    set_labels,
    shorten_taxon_name,
)
from polyomic.plot.rows import select_marker_rows, select_model_rows
from polyomic.plot.style import (
    FOREGROUND_COLOUR,
    LIGHT_GREY,
    VERMILION,
    make_group_styles,
    make_view_styles,
)
from polyomic.plot.validation import wrap_plot_function


@wrap_plot_function
def marker_heat_map(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot the top markers' standardised values, with samples sorted by outcome or, given follow-up, held-out risk."""
    values = study.get_table("marker_values")
    samples = values.drop_duplicates("sample_id").set_index("sample_id")
    marker_order = pd.MultiIndex.from_frame(values[["view", "feature"]].drop_duplicates())
    z_scores = values.pivot(index=["view", "feature"], columns="sample_id", values="value").loc[marker_order]
    ax = get_or_create_axes(ax)
    groups = None
    if "risk" in samples:
        sample_order = samples["risk"].sort_values().index
        ax.set(xticks=[], xlabel=f"Samples by increasing held-out risk (n = {len(samples):,})")
    elif study.has_scores and study.presentation.has_numeric_outcome:
        predictions = select_model_rows(study.scored_samples, study.headline).set_index("sample_id")
        outcomes = predictions["truth"][samples.index].sort_values()
        sample_order = outcomes.index
        ticks = (np.linspace(0.1, 0.9, 5) * len(outcomes)).astype(int)  # the extremes would be single patients' values
        ax.set_xticks(ticks, outcomes.iloc[ticks].map("{:.3g}".format))
        set_labels(ax, xlabel=f"Samples by {study.settings['outcome']} (n = {len(samples):,})")
    else:
        groups = samples["outcome"].astype(pd.CategoricalDtype(study.class_labels)).sort_values(kind="stable")
        sample_order = groups.index
        z_scores = _average_small_classes(z_scores, samples["outcome"])
    labels = [format_marker_label(view, feature) for view, feature in z_scores.index]
    draw_z_scores(ax, z_scores[sample_order].set_axis(labels))
    if groups is not None:
        draw_column_classes(ax, groups, study.class_labels)
    set_labels(ax, title=f"Top markers\n{ALL_SAMPLES_LABEL}")
    return ax


@wrap_plot_function
def importance(study: Findings, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """Plot the mean absolute held-out attribution of the most important markers, coloured by view."""
    study.require_scores("The importance of a feature")
    study.get_table("prognosis")  # raises an error that gives the reason, if the study has no marker
    rows = study.get_table("markers").query("is_marker == True").head(top)
    ax = get_or_create_axes(ax)
    add_legend(ax, draw_lollipops(ax, rows["importance"], rows["view"], make_view_styles(study.check.views.index)))
    set_row_labels(ax, map(shorten_taxon_name, rows["feature"]))
    set_labels(ax, title=f"Feature importance\n{study.sample_set_label}", xlabel=format_attribution_axis_label(study))
    return ax


@wrap_plot_function
def distribution(
    study: Findings, feature: str | None = None, view: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the distribution of any feature in each outcome group, in its input units. The default is the top marker.

    A continuous feature gets box plots with whiskers at the 10th and 90th percentiles, and a binary one gets bars.
    """
    if feature is None:
        view, feature = select_marker_rows(study.get_table("markers"), None, view)[["view", "feature"]].iloc[0]
    # For a study without summaries, `get_table` raises an error that gives the reason.
    summaries = study.feature_summaries if len(study.feature_summaries) else study.get_table("feature_summaries")
    rows = round_percentiles(select_marker_rows(summaries, feature, view))
    if rows["median"].isna().all():
        raise InputError(
            f"No group has {MIN_GROUP_SIZE} subjects with a value of {format_list([feature])}, so its summary would "
            "reveal single values. Plot the values from `Cohort.frame` instead.",
            code="insufficient_data",
        )
    ax = get_or_create_axes(ax)
    positions = np.arange(len(rows))
    styles = make_group_styles(study.class_labels if rows["group"].isin(study.class_labels).all() else rows["group"])
    colours = [styles[str(group)].colour for group in rows["group"]]
    percentiles = rows[["p10", "p25", "p75", "p90"]].to_numpy(float)
    is_binary = np.isin(percentiles[~np.isnan(percentiles)], (0, 1)).all()
    if is_binary:
        ax.barh(positions, 100 * rows["not_zero"], height=0.55, color=colours)
        ax.set_xlabel("Samples with a non-zero value (%)")
    else:
        _draw_box_plots(ax, positions, rows, colours)
        ax.set_xlabel(study.feature_summary_unit)
    for position in positions[rows["not_zero" if is_binary else "median"].isna()]:
        ax.text(0.02, position, "suppressed", transform=ax.get_yaxis_transform(), va="center")
    labels = [
        f"{group}\n(n = {n_samples:,})" for group, n_samples in zip(rows["group"], rows["n_samples"], strict=True)
    ]
    set_row_labels(ax, labels, row_height=20)
    set_labels(ax, title=f"{format_marker_label(rows['view'].iloc[0], feature)}\n{ALL_SAMPLES_LABEL}")
    return ax


@wrap_plot_function
def panel_curve(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out primary metric of the selected panels against their size, with the range of random panels."""
    panels = study.get_table("panels")
    ax = get_or_create_axes(ax)
    x = np.arange(len(panels))
    chosen = np.flatnonzero(panels["is_chosen"])
    chance_line = draw_reference_line(ax, y=study.primary_metric.chance_level)
    random_band = ax.fill_between(
        x, panels["random_min"], panels["random_max"], color=LIGHT_GREY, linewidth=0, zorder=0
    )
    ax.vlines(x, panels["low"], panels["high"], color=FOREGROUND_COLOUR, linewidth=0.8)
    (panel_line,) = ax.plot(x, panels["value"], "o-", color=FOREGROUND_COLOUR)
    ring_options = {"markersize": 9, "markerfacecolor": "none", "markeredgecolor": VERMILION, "markeredgewidth": 1}
    (ring,) = ax.plot(chosen, panels["value"].iloc[chosen], "o", **ring_options)
    handles = {"marker panels (95% CI)": panel_line, "saved panel": ring}
    add_legend(ax, handles | {"random panels (range)": random_band, "chance": chance_line})
    ax.set_xticks(x, panels["size"].astype(str))
    ax.set(xlabel="Number of features", ylabel=study.primary_metric.title, xlim=(-0.3, len(panels) - 0.7))
    set_labels(ax, title=f"Panel size\n{study.sample_set_label}")
    return ax


def _average_small_classes(values: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Replace `values` (features × samples) by class means in classes of under `MIN_GROUP_SIZE` samples.

    This keeps an individual's measurements out of the report.
    """
    by_class = values.T.groupby(labels)
    means = by_class.transform("mean").where(by_class.transform("count") > 1)
    return values.T.mask(by_class.transform("size") < MIN_GROUP_SIZE, means, axis=0).T


def _draw_box_plots(ax: Axes, positions: np.ndarray, percentiles: pd.DataFrame, colours: list[str]) -> None:
    p10, p25, median, p75, p90 = percentiles[["p10", "p25", "median", "p75", "p90"]].to_numpy(float).T
    ax.hlines(positions, p10, p90, color=FOREGROUND_COLOUR, linewidth=0.8)
    fill_colours = 0.4 + 0.6 * to_rgba_array(colours)  # lightened, so that the median stands out
    ax.barh(positions, p75 - p25, 0.55, p25, color=fill_colours, edgecolor=FOREGROUND_COLOUR, linewidth=0.6, zorder=2)
    ax.vlines(median, positions - 0.275, positions + 0.275, color="black", linewidth=1.6, zorder=3)
    ax.use_sticky_edges = False
