"""Plots of a model as a binary test, with the covariate model and the marker panel for comparison."""

from collections.abc import Callable

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polyomic.findings.study import ScoredResult
from polyomic.plot.drawing import (
    add_legend,
    draw_curve,
    draw_reference_line,
    get_or_create_axes,
    make_axes_square,
    make_marker_handle,
)
from polyomic.plot.labels import set_labels
from polyomic.plot.roc_legend import add_model_roc_legend
from polyomic.plot.style import BLUE, COVARIATE_STYLE, GREY, PRIMARY_STYLE, GroupStyle
from polyomic.plot.validation import wrap_plot_function

_PANEL_STYLE = GroupStyle(BLUE, line_style=(0, (4, 1.2)))
_TREAT_ALL_STYLE = GroupStyle(GREY)


@wrap_plot_function
def cutoff_roc(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot the ROC curves of the pooled predictions, with each model's operating point at its cut-off."""
    points = _add_roc_coordinates(study.get_table("thresholds"))
    origins = points.drop_duplicates("model").assign(x=0.0, y=0.0)
    ax = get_or_create_axes(ax)
    lines = _draw_model_curves(ax, study, pd.concat([origins, points]))
    add_model_roc_legend(ax, study, lines, _draw_operating_points(ax, study, _add_roc_coordinates))
    set_labels(ax, title=_format_condition_title(study))
    return ax


@wrap_plot_function
def precision_recall(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot precision (positive predictive value) against recall (sensitivity), with each model's operating point."""
    thresholds = study.get_table("thresholds")
    ax = get_or_create_axes(ax)
    handles = _label_models(study, _draw_model_curves(ax, study, _add_precision_recall_coordinates(thresholds)))
    handles |= _draw_operating_points(ax, study, _add_precision_recall_coordinates)
    handles["prevalence"] = draw_reference_line(ax, y=thresholds["ppv"].iloc[-1])
    add_legend(ax, handles)
    ax.set(xlabel="Recall (sensitivity)", ylabel="Precision (positive predictive value)")
    ax.set(xlim=(-0.02, 1.02), ylim=(0, 1.02))
    set_labels(ax, title=_format_condition_title(study))
    make_axes_square(ax)
    return ax


@wrap_plot_function
def decision_curve(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot net benefit against the threshold probability, as in decision curve analysis (Vickers and Elkin, 2006)."""
    points = study.get_table("decision_curve").rename(columns={"threshold": "x", "net_benefit": "y"})
    ax = get_or_create_axes(ax)
    handles = _label_models(study, _draw_model_curves(ax, study, points))
    handles["treat all"] = draw_curve(ax, points[points["model"] == "treat all"], _TREAT_ALL_STYLE, linewidth=0.6)
    handles["treat none"] = draw_reference_line(ax, y=0)
    add_legend(ax, handles)
    # The largest net benefit is about the prevalence. For a rare condition, only low thresholds are relevant.
    max_net_benefit = points["y"].max() or 1  # without an event by the horizon, the axis still needs a range
    max_threshold = min(1, max(0.3, 2.5 * max_net_benefit))
    set_labels(ax, title=_format_condition_title(study), xlabel="Threshold probability", ylabel="Net benefit")
    ax.set(xlim=(0, max_threshold), ylim=(-0.15 * max_net_benefit, 1.1 * max_net_benefit))
    make_axes_square(ax)
    return ax


def _add_roc_coordinates(metrics: pd.DataFrame) -> pd.DataFrame:
    return metrics.assign(x=1 - metrics["specificity"], y=metrics["sensitivity"])


def _add_precision_recall_coordinates(metrics: pd.DataFrame) -> pd.DataFrame:
    return metrics.assign(x=metrics["sensitivity"], y=metrics["ppv"])


def _get_model_styles(study: ScoredResult) -> dict[str, GroupStyle]:
    """Return the styles of the models to draw: the primary model, any panel and the covariate model."""
    models = study.get_table("thresholds")["model"].unique()
    styles = {study.headline: PRIMARY_STYLE}
    styles |= {model: _PANEL_STYLE for model in models if model.startswith("panel of") and model != study.headline}
    if "covariates" in models:
        styles["covariates"] = COVARIATE_STYLE
    return styles


def _draw_model_curves(ax: Axes, study: ScoredResult, points: pd.DataFrame) -> dict[str, Line2D]:
    """Draw each model's columns `x` and `y` of `points`, and return the lines by model."""
    return {
        model: draw_curve(ax, points[points["model"] == model], style, zorder=3 if model == study.headline else 2)
        for model, style in _get_model_styles(study).items()
    }


def _label_models(study: ScoredResult, model_lines: dict[str, Line2D]) -> dict[str, Artist]:
    return {study.format_model_label(model): line for model, line in model_lines.items()}


def _draw_operating_points(
    ax: Axes, study: ScoredResult, add_coordinates: Callable[[pd.DataFrame], pd.DataFrame]
) -> dict[str, Artist]:
    """Mark each model's performance at its cut-off, if it has one, and return the legend's handle by label."""
    metrics = study.get_table("decisions").pivot(index="model", columns="metric", values="value")
    if "sensitivity" not in metrics:
        return {}
    styles = _get_model_styles(study)
    points = add_coordinates(metrics).loc[list(styles)]
    colours = [style.colour for style in styles.values()]
    ax.scatter(points["x"], points["y"], s=30, color=colours, edgecolors="white", linewidths=0.6, zorder=4)
    return {"operating point": make_marker_handle(GroupStyle(GREY), markersize=5)}


def _format_condition_title(study: ScoredResult) -> str:
    return f"{study.presentation.format_condition_title(str)}\n{study.sample_set_label}"
