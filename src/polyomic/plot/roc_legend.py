"""The legend of ROC curves, which gives the area under each."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from polyomic.findings.study import ScoredResult
from polyomic.plot.drawing import add_legend, draw_diagonal
from polyomic.plot.labels import ROC_AXIS_LABELS, format_estimate


def add_model_roc_legend(
    ax: Axes, study: ScoredResult, model_lines: Mapping[str, Line2D], other_handles: Mapping[str, Artist] | None = None
) -> None:
    """Finish a plot of each model's ROC curve. For two classes, its AUC and interval are those of the scores."""
    is_binary = study.presentation.has_classes and len(study.class_labels) == 2
    estimates = study.primary
    if study.has_table("panels"):
        estimates = pd.concat([estimates, study.tables["panels"].set_index("size").add_prefix("panel of ", axis=0)])
    handles: dict[str, Artist] = {}
    for model, line in model_lines.items():
        auc = format_estimate(estimates, model) if is_binary and model in estimates.index else format_curve_area(line)
        handles[f"{study.format_model_label(model)}: AUC {auc}"] = line
    title = None if is_binary else format_overall_score(study, study.headline)
    finish_roc_plot(ax, handles | dict(other_handles or {}), title)


def finish_roc_plot(ax: Axes, handles: Mapping[str, Artist], legend_title: str | None) -> None:
    """Add the diagonal, the axis labels and the legend of a ROC plot."""
    add_legend(ax, {**handles, "chance": draw_diagonal(ax, 0, 1)}, legend_title, max_columns=2)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), **ROC_AXIS_LABELS)


def format_curve_area(line: Line2D) -> str:
    x, y = np.asarray(line.get_xydata()).T
    return f"{abs(np.trapezoid(y, x)):.2f}"


def format_overall_score(study: ScoredResult, model: str) -> str:
    """Return the primary metric of `model` with its interval, for curves that each show only a part of it."""
    estimate = format_estimate(study.primary, model)
    return f"Overall {study.primary_metric.title} of {study.format_model_label(model)}:\n{estimate}"
