"""Plots of predictions against observed outcomes. `model` names a row of the scores, by default the headline."""

import pandas as pd
from matplotlib.axes import Axes

from polyomic.findings.study import ScoredResult, index_by_model_name
from polyomic.plot.drawing import add_legend, draw_curve, draw_diagonal, get_or_create_axes, make_axes_square
from polyomic.plot.heat_maps import annotate_cells, draw_heat_map, set_column_labels
from polyomic.plot.labels import capitalise, set_labels
from polyomic.plot.roc_legend import add_model_roc_legend, finish_roc_plot, format_curve_area, format_overall_score
from polyomic.plot.rows import select_model_rows, select_rows, split_curves
from polyomic.plot.style import (
    BLUE,
    COLOURS,
    COVARIATE_STYLE,
    FOREGROUND_COLOUR,
    GREY,
    MAX_VECTOR_POINTS,
    PRIMARY_STYLE,
    VERMILION,
    GroupStyle,
    compute_marker_area,
    make_group_styles,
)
from polyomic.plot.survival_curves import draw_survival_curves
from polyomic.plot.validation import require_task_figure, wrap_plot_function
from polyomic.stats.metrics.base import get_sample_weights
from polyomic.stats.metrics.ordinal import format_split_name

_MAX_OTHER_MODELS = 3
#: The cells of a larger confusion matrix are too small for their counts.
_MAX_ANNOTATED_CLASSES = 15
_RISK_GROUP_STYLES = make_group_styles(("low risk", "middle risk", "high risk"), (BLUE, GREY, VERMILION))


@wrap_plot_function
def roc(study: ScoredResult, label: object = None, *, ax: Axes | None = None) -> Axes:
    """Plot the one-vs-rest ROC curves of the class `label`, averaged over the folds.

    It shows the headline model, the best three other models, the best single view and the covariate model.
    """
    require_task_figure(study, "roc")
    curves = index_by_model_name(select_rows(study.curves, "curve", label))
    ax = get_or_create_axes(ax)
    lines = {}
    for model, style in _select_roc_models(study, curves.index).items():
        line_options = {"linewidth": 1.5, "zorder": 3} if model == study.headline else {"linewidth": 0.9}
        lines[model] = draw_curve(ax, curves.loc[[model]], style, **line_options)
    add_model_roc_legend(ax, study, lines)
    class_name = str(curves["curve"].iloc[0])
    other_classes = [name for name in study.class_labels if name != class_name]
    reference = other_classes[0] if len(other_classes) == 1 else "rest"
    set_labels(ax, title=f"{class_name} vs {reference}\n{study.sample_set_label}")
    return ax


@wrap_plot_function
def class_rocs(study: ScoredResult, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot one model's ROC curve for each class against the rest, or for each split of ordered levels."""
    require_task_figure(study, "class_rocs")
    points = select_model_rows(study.curves, model or study.headline)
    ax = get_or_create_axes(ax)
    styles = _make_curve_styles(study)
    lines = {label: draw_curve(ax, curve, styles[label]) for label, curve in split_curves(points, sort=False).items()}
    handles = {f"{label}: AUC {format_curve_area(line)}": line for label, line in lines.items()}
    finish_roc_plot(ax, handles, format_overall_score(study, points.index[0]))
    set_labels(ax, title=_format_model_title(study, points.index[0]))
    return ax


@wrap_plot_function
def confusion(study: ScoredResult, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, shaded by proportion of the true class. Two classes are predicted at the cut-off."""
    require_task_figure(study, "confusion")
    rows = select_model_rows(study.scored_samples, model or study.headline)
    classes = study.class_labels
    predicted_column = "decision" if "decision" in rows and len(classes) == 2 else "prediction"
    is_weighted = "weight" in rows or "sampling_weight" in rows
    weights = pd.Series(get_sample_weights(rows))
    cells = [rows["truth"].to_numpy(str), rows[predicted_column].to_numpy(str)]
    counts = (weights / weights.mean()).groupby(cells).sum().unstack(fill_value=0)
    counts = counts.reindex(index=classes, columns=classes, fill_value=0)
    percentages = 100 * counts.div(counts.sum(axis=1), axis=0)
    noun = study.presentation.class_noun

    ax = get_or_create_axes(ax)
    image = draw_heat_map(ax, percentages, "Blues", (0, 100), f"% of true {noun}")
    set_column_labels(ax, classes)
    if len(classes) <= _MAX_ANNOTATED_CLASSES:
        annotate_cells(ax, image, counts.map("{:,.0f}".format).to_numpy())
    make_axes_square(ax, side=100)
    title = _format_model_title(study, rows.index[0]) + (", weighted counts" if is_weighted else "")
    set_labels(ax, title=title, xlabel=f"Predicted {noun}", ylabel=f"True {noun}")
    return ax


@wrap_plot_function
def calibration(study: ScoredResult, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the calibration curve: the mean observed outcome against the mean prediction, in bins of the prediction."""
    points = select_model_rows(study.calibration, model or study.headline)
    coordinates = points[["x", "y"]].to_numpy()
    ax = get_or_create_axes(ax)
    if study.presentation.has_numeric_outcome:
        diagonal = draw_diagonal(ax, coordinates.min(), coordinates.max())
        predicted = observed = study.settings["outcome"]
    else:
        diagonal = draw_diagonal(ax, 0, min(1, 1.15 * coordinates.max()))
        predicted, observed = "probability", "proportion"
    styles = _make_curve_styles(study)
    handles = {}
    for label, curve in split_curves(points, sort=False).items():
        style = styles.get(label, PRIMARY_STYLE)
        handles[label] = draw_curve(ax, curve, style, marker=style.marker)
    add_legend(ax, handles | {"perfect calibration": diagonal})
    title = _format_model_title(study, points.index[0])
    set_labels(ax, title=title, xlabel=f"Mean predicted {predicted}", ylabel=f"Observed {observed}")
    return ax


@wrap_plot_function
def agreement(study: ScoredResult, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each sample's observed numeric outcome against its held-out prediction."""
    require_task_figure(study, "agreement")
    rows = select_model_rows(study.scored_samples, model or study.headline)
    values = rows[["prediction", "truth"]].to_numpy(float)
    ax = get_or_create_axes(ax)
    diagonal = draw_diagonal(ax, values.min(), values.max())
    x, y = values.T
    options = {"color": FOREGROUND_COLOUR, "alpha": 0.6, "linewidths": 0, "rasterized": len(x) > MAX_VECTOR_POINTS}
    ax.scatter(x, y, s=compute_marker_area(len(x)), **options)
    add_legend(ax, {"line of identity": diagonal})
    outcome, title = study.settings["outcome"], _format_model_title(study, rows.index[0])
    set_labels(ax, title=title, xlabel=f"Predicted {outcome}", ylabel=f"Observed {outcome}")
    return ax


@wrap_plot_function
def risk_groups(study: ScoredResult, model: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the Kaplan-Meier curves of the risk groups or, with competing events, their cumulative incidence."""
    require_task_figure(study, "risk_groups")
    points = select_model_rows(study.curves, model or study.headline)
    model_name = points.index[0]
    curves = split_curves(points, sort=False)
    ax = get_or_create_axes(ax)
    draw_survival_curves(ax, study, curves, dict.fromkeys(curves, PRIMARY_STYLE) | _RISK_GROUP_STYLES)
    title = _format_model_title(study, model_name)
    if study.has_table("risk_groups"):
        tests = study.tables["risk_groups"]
        p_values = tests.loc[tests["model"] == model_name, "logrank_p"].dropna()
        if len(p_values):
            title += f", log-rank p = {p_values.iloc[0]:.2g}"
    set_labels(ax, title=title)
    return ax


def _format_model_title(study: ScoredResult, model: str) -> str:
    label = study.format_model_label(model)
    # The name of a model or a view keeps its case.
    return f"{capitalise(label) if model in ('selected', 'covariates') else label}\n{study.sample_set_label}"


def _make_curve_styles(study: ScoredResult) -> dict[str, GroupStyle]:
    """Return each class's style, by its label and by the name of an ordinal outcome's split at it."""
    styles = make_group_styles(study.class_labels)
    return {format_split_name(label): style for label, style in styles.items()} | styles


def _select_roc_models(study: ScoredResult, available_models: pd.Index) -> dict[str, GroupStyle]:
    """Return the styles of the models that `roc` draws, by name."""
    aucs = study.primary["value"]
    aucs = aucs[aucs.index.isin(available_models)].drop([study.headline, "covariates"], errors="ignore")
    is_single_view = aucs.index.str.startswith("view:")
    other_models = [*aucs[~is_single_view].nlargest(_MAX_OTHER_MODELS).index, *aucs[is_single_view].nlargest(1).index]
    styles = make_group_styles([study.headline, *other_models], (FOREGROUND_COLOUR, *COLOURS))
    if study.settings["covariates"] and "covariates" in available_models:
        styles["covariates"] = COVARIATE_STYLE
    return styles
