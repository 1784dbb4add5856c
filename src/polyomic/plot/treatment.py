"""Plots that compare a trial's arms, in all samples and in each third of the predicted benefit."""

import numpy as np
from matplotlib.axes import Axes

from polyomic.findings.schema.treatment import BENEFIT_THIRDS
from polyomic.findings.study import ScoredResult
from polyomic.findings.treatment import TreatmentLabels
from polyomic.plot.drawing import add_legend, draw_curve, draw_reference_line, get_or_create_axes
from polyomic.plot.forest_plots import draw_forest_plot, draw_ratio_forest_plot
from polyomic.plot.labels import capitalise, set_labels
from polyomic.plot.rows import select_rows, split_curves
from polyomic.plot.style import FOREGROUND_COLOUR, GREY, make_group_styles
from polyomic.plot.survival_curves import draw_survival_curves
from polyomic.plot.validation import wrap_plot_function


@wrap_plot_function
def treatment_effects(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot the treatment's adjusted effect in all samples and in each third of the predicted benefit."""
    table = study.get_table("treatment_effects")
    labels = TreatmentLabels.from_result(study)
    rows = table[["effect", "effect_low", "effect_high"]].set_axis(["value", "low", "high"], axis=1)
    colours = [FOREGROUND_COLOUR if group in BENEFIT_THIRDS else GREY for group in table["group"]]
    ax = get_or_create_axes(ax)
    if labels.is_ratio:
        draw_ratio_forest_plot(ax, rows, table["group"], colours, f"Adjusted {labels.effect}")
    else:
        draw_forest_plot(ax, rows, table["group"], colours)
        draw_reference_line(ax, x=0)
        set_labels(ax, xlabel=f"Adjusted difference in {study.settings['outcome']} (95% CI)")
    set_labels(ax, title=f"{labels.treated} vs {labels.control}\n{study.sample_set_label}", ylabel="Predicted benefit")
    return ax


@wrap_plot_function
def treatment_outcomes(study: ScoredResult, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's observed outcome in each third of the predicted benefit."""
    table = study.get_table("treatment_effects")
    rows = table[1:] if len(table) > 1 else table
    labels = TreatmentLabels.from_result(study)
    ax = get_or_create_axes(ax)
    positions = np.arange(len(rows))
    styles = make_group_styles((labels.control, labels.treated))
    handles = {}
    for arm, (label, style) in zip(("control", "treated"), styles.items(), strict=True):
        points = rows.assign(x=positions, y=rows[f"observed_{arm}"])
        handles[label] = draw_curve(ax, points, style, marker=style.marker)
    add_legend(ax, handles)
    ax.set_xticks(positions, rows["group"])
    ax.set(xlabel="Predicted benefit", xlim=(-0.4, len(rows) - 0.6))
    y_label = capitalise(labels.expected.removeprefix("the "))
    set_labels(ax, title=f"Observed outcome\n{study.sample_set_label}", ylabel=y_label)
    return ax


@wrap_plot_function
def treatment_curves(study: ScoredResult, group: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's survival curve in `group`: "all samples", "lowest third", "middle third" or "highest third"."""
    points = select_rows(study.get_table("treatment_curves"), "group", group)
    labels = TreatmentLabels.from_result(study)
    styles = make_group_styles((labels.control, labels.treated))
    curves = dict(zip(styles, split_curves(points, sort=False).values(), strict=True))
    name = str(points["group"].iloc[0])
    ax = get_or_create_axes(ax)
    draw_survival_curves(ax, study, curves, styles)
    set_labels(ax, title=capitalise(name) + (" of the predicted benefit" if name in BENEFIT_THIRDS else ""))
    return ax
