"""Plots of markers and held-out risk against follow-up."""

from matplotlib.axes import Axes

from polyomic.findings.study import Findings
from polyomic.plot.colouring import draw_group_scatter
from polyomic.plot.drawing import add_legend, draw_curve, get_or_create_axes, make_marker_handle
from polyomic.plot.forest_plots import draw_ratio_forest_plot
from polyomic.plot.labels import ALL_SAMPLES_LABEL, format_marker_label, set_labels
from polyomic.plot.roc_legend import finish_roc_plot, format_overall_score
from polyomic.plot.rows import select_marker_rows, split_curves
from polyomic.plot.style import PRIMARY_STYLE, make_group_styles, make_view_styles
from polyomic.plot.survival_curves import draw_survival_curves
from polyomic.plot.validation import require_follow_up, wrap_plot_function


@wrap_plot_function
def marker_survival(
    study: Findings, feature: str | None = None, view: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the Kaplan-Meier curves of the samples above and below the median of one of the top six markers."""
    require_follow_up(study)
    points = select_marker_rows(study.get_table("marker_curves"), feature, view)
    view_name, feature_name = points[["view", "feature"]].iloc[0]
    p_value = select_marker_rows(study.get_table("prognosis"), feature_name, view_name)["logrank_p"].iloc[0]
    ax = get_or_create_axes(ax)
    draw_survival_curves(ax, study, split_curves(points, sort=False), make_group_styles(("low", "high")))
    name = format_marker_label(view_name, feature_name)
    set_labels(ax, title=f"{name}, split at the median\nnot held out, log-rank p = {p_value:.2g}")
    return ax


@wrap_plot_function
def hazard_ratios(study: Findings, top: int = 20, *, ax: Axes | None = None) -> Axes:
    """Plot the top markers' univariate hazard ratios per standard deviation, with 95% confidence intervals."""
    require_follow_up(study)
    rows = study.get_table("prognosis").head(top)
    ax = get_or_create_axes(ax)
    styles = make_view_styles(study.check.views.index)
    labels = map(format_marker_label, rows["view"], rows["feature"], strict=True)
    colours = [styles[view].colour for view in rows["view"]]
    draw_ratio_forest_plot(ax, rows.assign(value=rows["hazard_ratio"]), labels, colours, "Hazard ratio per SD")
    set_labels(ax, title=f"Top markers\n{ALL_SAMPLES_LABEL}")
    return ax


@wrap_plot_function
def time_roc(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot the time-dependent ROC curve of the held-out risk, for an event by the horizon."""
    require_follow_up(study)
    points = study.get_table("time_roc")
    ax = get_or_create_axes(ax)
    label = f"{study.format_model_label(study.headline)}: AUC {points['auc'].iloc[0]:.2f}"
    finish_roc_plot(ax, {label: draw_curve(ax, points, PRIMARY_STYLE)}, format_overall_score(study, study.headline))
    set_labels(ax, title=f"Event by {study.format_time(points['horizon'].iloc[0])}\n{study.sample_set_label}")
    return ax


@wrap_plot_function
def risk_scores(study: Findings, *, ax: Axes | None = None) -> Axes:
    """Plot the samples' held-out risks in increasing order, coloured by outcome."""
    require_follow_up(study)
    study.require_scores("A held-out risk")
    samples = study.get_table("marker_values").drop_duplicates("sample_id").sort_values("risk")
    styles = make_group_styles(study.check.labels)
    ax = get_or_create_axes(ax)
    draw_group_scatter(ax, samples["risk"].rank(method="first"), samples["risk"], samples["outcome"], styles)
    add_legend(ax, {label: make_marker_handle(style) for label, style in styles.items()})
    title = f"Risk scores\n{study.sample_set_label}"
    set_labels(ax, title=title, xlabel="Sample rank", ylabel=study.presentation.risk_label)
    return ax
