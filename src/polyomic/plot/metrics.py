"""Plots of held-out metrics by model, combination of views, number of components and training size."""

import pandas as pd
from matplotlib.axes import Axes

from polyomic.findings.study import Findings, ScoredResult, index_by_model_name
from polyomic.plot.drawing import add_legend, draw_curve, draw_reference_line, get_or_create_axes
from polyomic.plot.forest_plots import draw_forest_plot
from polyomic.plot.labels import set_labels
from polyomic.plot.rows import select_rows
from polyomic.plot.style import FOREGROUND_COLOUR, GREY, LIGHT_GREY, make_group_styles, make_view_styles
from polyomic.plot.validation import wrap_plot_function

_COMPONENT_METRIC_TITLES = {"nmi": "NMI of k-means", "ari": "ARI of k-means", "correlation_sum": "Correlation sum"}


@wrap_plot_function
def scores(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot the primary metric of each model and reference model, with its 95% confidence interval."""
    view_styles = make_view_styles(study.check.views.index if isinstance(study, Findings) else ())
    colours = {f"view:{view}": style.colour for view, style in view_styles.items()} | {"covariates": GREY}
    rows = study.primary
    ax = get_or_create_axes(ax)
    _draw_score_intervals(ax, study, rows, [study.format_model_label(model) for model in rows.index], colours)
    set_labels(ax, title=f"Models\n{study.sample_set_label}")
    return ax


@wrap_plot_function
def view_combinations(study: Findings, top: int = 31, *, ax: Axes | None = None) -> Axes:
    """Plot the primary metric of the best combinations of views, from the experiment `views`."""
    rows = study.select_primary_metric(study.get_table("views")).set_index("views").nlargest(top, "value")
    views = study.check.views.index
    labels = [_format_view_combination(combination, views) for combination in rows.index]
    colours = {view: style.colour for view, style in make_view_styles(views).items()}
    ax = get_or_create_axes(ax)
    _draw_score_intervals(ax, study, rows, labels, colours)
    set_labels(ax, title=f"Combinations of views\n{study.sample_set_label}")
    return ax


@wrap_plot_function
def components(study: Findings, metric: str = "correlation_sum", *, ax: Axes | None = None) -> Axes:
    """Plot `metric` (one of the task's, "nmi", "ari" or "correlation_sum") against the number of components."""
    rows = index_by_model_name(select_rows(study.get_table("components"), "metric", metric))
    points = rows.assign(x=rows["n_components"], y=rows["value"])
    ax = get_or_create_axes(ax)
    handles = {
        model: draw_curve(ax, points.loc[[model]], style, marker=style.marker)
        for model, style in make_group_styles(sorted(points.index)).items()
    }
    add_legend(ax, handles)
    metric_title = _COMPONENT_METRIC_TITLES.get(metric) or study.metrics[metric].title
    set_labels(ax, title=f"Size of the shared space\n{study.sample_set_label}", ylabel=metric_title)
    ax.set_xlabel("Number of components")
    ax.locator_params(axis="x", integer=True)
    return ax


@wrap_plot_function
def learning_curve(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out primary metric against the number of training samples, from the experiment `samples`."""
    rows = index_by_model_name(study.get_table("learning_curve"))
    ax = get_or_create_axes(ax)
    chance_line = draw_reference_line(ax, y=study.primary_metric.chance_level)
    band = ax.fill_between(rows["n_samples"], rows["low"], rows["high"], color=LIGHT_GREY, alpha=0.6, linewidth=0)
    (line,) = ax.plot(rows["n_samples"], rows["value"], "o-", color=FOREGROUND_COLOUR)
    add_legend(ax, {study.format_model_label(rows.index[0]): line, "95% CI": band, "chance": chance_line})
    set_labels(ax, title=f"Learning curve\n{study.sample_set_label}", ylabel=study.primary_metric.title)
    ax.set(xlabel="Number of training samples", xlim=(0, None))
    return ax


def _format_view_combination(combination: str, views: pd.Index) -> str:
    """Label a combination such as "rna+protein" by the views that it includes or omits, whichever is shorter."""
    if combination in views:
        return combination
    omitted_views = [view for view in views if f"+{view}+" not in f"+{combination}+"]
    by_omission = f"all but {', '.join(omitted_views)}" if omitted_views else "all"
    return min(combination.replace("+", " + "), by_omission, key=len)


def _draw_score_intervals(
    ax: Axes, study: ScoredResult, rows: pd.DataFrame, labels: list[str], colours: dict[str, str]
) -> None:
    """Draw a forest plot of the primary metric, with `colours` by the index of `rows`."""
    draw_forest_plot(ax, rows, labels, [colours.get(name, FOREGROUND_COLOUR) for name in rows.index])
    add_legend(ax, {"chance": draw_reference_line(ax, x=study.primary_metric.chance_level)})
    ax.set_xlabel(f"{study.primary_metric.title} (95% CI)")
