"""Forest plots: an estimate and its 95% confidence interval in each row."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from polyomic.findings.study import Findings, ScoredResult
from polyomic.plot.drawing import add_legend, draw_reference_line, get_or_create_axes, set_row_labels
from polyomic.plot.labels import set_labels
from polyomic.plot.rows import select_rows
from polyomic.plot.style import BLUE, FOREGROUND_COLOUR, VERMILION
from polyomic.plot.validation import wrap_plot_function
from polyomic.stats.metrics import DECISION_METRICS

MAX_FOREST_PLOT_ROWS = 40
_IDEAL_CALIBRATION = {"calibration_slope": 1, "calibration_intercept": 0}
#: Ratios are clipped to this range, since an estimate without events is nearly infinite.
_RATIO_LIMITS = (0.02, 50)
#: The ticks of a ratio's axis, from fine to coarse. The finest that has at most `_MAX_RATIO_TICKS` in view is used.
_RATIO_TICKS = (
    (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2),
    (0.18, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 4, 6),
    (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50),
    (0.01, 0.1, 1, 10, 100),
)
_MAX_RATIO_TICKS = 5


@wrap_plot_function
def sites(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot the primary metric of each held-out site, sized by its weight, and of all sites together."""
    table = study.get_table("sites")
    site_rows = table.dropna(subset="value").head(MAX_FOREST_PLOT_ROWS)
    overall_row = study.primary.loc[[study.headline]].assign(site="All sites", n_samples=table["n_samples"].sum())
    rows = pd.concat([site_rows, overall_row])
    labels = [f"{row.site} (n = {row.n_samples:,})" for row in rows.itertuples()]
    marker_areas = [*(8 + 100 * site_rows["weight"]), 30]
    ax = get_or_create_axes(ax)
    draw_forest_plot(ax, rows, labels, [FOREGROUND_COLOUR] * len(site_rows) + [VERMILION], marker_areas)
    overall_line = ax.axvline(overall_row["value"].item(), color=VERMILION, linewidth=0.6)
    add_legend(ax, {"all sites": overall_line, "chance": draw_reference_line(ax, x=study.primary_metric.chance_level)})
    title = "Leave-one-site-out cross-validation"
    if site_rows["p_differ"].notna().any():
        i_squared, p_value = site_rows[["i_squared", "p_differ"]].iloc[0]
        title += f"\nheterogeneity: I² = {i_squared:.0%}, p = {p_value:.2g}"
    set_labels(ax, title=title, xlabel=f"{study.primary_metric.title} (95% CI)")
    return ax


@wrap_plot_function
def subgroups(study: ScoredResult, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the primary metric, "calibration_slope" or "calibration_intercept" in each subgroup."""
    rows = select_rows(study.get_table("subgroups"), "metric", metric).dropna(subset="value")
    rows = rows.head(MAX_FOREST_PLOT_ROWS)
    metric = metric or next(iter(study.metrics))
    labels = [
        f"{column}: {level}" + (f" (n = {n_samples:,.0f})" if pd.notna(n_samples) else "")
        for column, level, n_samples in zip(rows["column"], rows["level"], rows["n_samples"], strict=True)
    ]
    colours = [BLUE if column_index % 2 else FOREGROUND_COLOUR for column_index in pd.factorize(rows["column"])[0]]
    ax = get_or_create_axes(ax)
    draw_forest_plot(ax, rows, labels, colours)
    reference_line = draw_reference_line(ax, x=_IDEAL_CALIBRATION.get(metric, study.primary_metric.chance_level))
    add_legend(ax, {"ideal" if metric in _IDEAL_CALIBRATION else "chance": reference_line})
    metric_title = (study.metrics | DECISION_METRICS)[metric].title
    set_labels(ax, title=f"Subgroups\n{study.sample_set_label}", xlabel=f"{metric_title} (95% CI)")
    return ax


@wrap_plot_function
def cox(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot the hazard ratios of a multivariable Cox model of the held-out omics score and the covariates."""
    rows = study.get_table("cox").head(MAX_FOREST_PLOT_ROWS).rename(columns={"hazard_ratio": "value"})
    contrasts = rows["contrast"].replace({"one standard deviation": "per SD", "one unit": "per unit"})
    contrasts = contrasts.str.replace(" against ", " vs ")
    labels = [f"{term}: {contrast}" for term, contrast in zip(rows["term"], contrasts, strict=True)]
    colours = [VERMILION] + [FOREGROUND_COLOUR] * (len(rows) - 1)
    hazard = "subdistribution hazard" if study.settings["competing"] else "hazard"
    ax = get_or_create_axes(ax)
    draw_ratio_forest_plot(ax, rows, labels, colours, f"Adjusted {hazard} ratio")
    set_labels(ax, title=f"Multivariable model\n{study.sample_set_label}")
    return ax


def draw_forest_plot(
    ax: Axes, rows: pd.DataFrame, labels: Iterable[str], colours: list[str], marker_areas: list[float] | float = 16
) -> None:
    """Draw each row's `value` as a square, on a line from `low` to `high`."""
    positions = np.arange(len(rows))
    ax.hlines(positions, rows["low"], rows["high"], colors=colours, linewidth=1)
    ax.scatter(rows["value"], positions, s=marker_areas, color=colours, marker="s", linewidths=0, zorder=3)
    set_row_labels(ax, labels, row_height=13)


def draw_ratio_forest_plot(
    ax: Axes, rows: pd.DataFrame, labels: Iterable[str], colours: list[str], ratio_name: str
) -> None:
    """Draw a forest plot on a logarithmic axis, with round ticks and a reference line at 1."""
    estimates = rows[["value", "low", "high"]].clip(*_RATIO_LIMITS)
    draw_forest_plot(ax, estimates, labels, colours)
    draw_reference_line(ax, x=1)
    left, right = min(1, estimates.min().min()) / 1.08, max(1, estimates.max().max()) * 1.08
    ax.set(xscale="log", xlim=(left, right))
    ax.xaxis.set_minor_locator(NullLocator())
    candidates = (
        [tick for tick in ticks if left <= tick <= right]
        for ticks in _RATIO_TICKS
        if ticks[0] < left and right < ticks[-1]
    )
    ticks = next(ticks for ticks in candidates if len(ticks) <= _MAX_RATIO_TICKS)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    set_labels(ax, xlabel=f"{ratio_name} (95% CI)")
