"""Kaplan-Meier and cumulative incidence curves, with their confidence bands and numbers at risk."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from polyomic.findings.study import BaseResult
from polyomic.plot.drawing import add_legend, draw_curve
from polyomic.plot.labels import truncate_label, wrap_label
from polyomic.plot.layout import offset_transform, request_axes_size
from polyomic.plot.style import FONT_SIZE, MAX_VECTOR_POINTS, GroupStyle
from polyomic.plot.text_metrics import measure_text_width
from polyomic.stats.metrics.survival import MIN_SAMPLES_AT_RISK

#: In points, from the x-axis to the top of the table, which leaves space for the tick labels and the axis label.
_TABLE_OFFSET = 29
_LINE_HEIGHT = 1.25 * FONT_SIZE


def draw_survival_curves(
    ax: Axes, result: BaseResult, curves: Mapping[str, pd.DataFrame], styles: Mapping[str, GroupStyle]
) -> None:
    """Draw the survival function in each of `curves` or, if `result` has competing events, the cumulative incidence.

    Curves with the optional column `at_risk` also get bands, censoring marks and a table of the numbers at risk.
    """
    is_incidence = bool(result.settings.get("competing"))
    has_details = all("at_risk" in curve for curve in curves.values())
    handles = {}
    for name, curve in curves.items():
        if is_incidence:
            curve = curve.assign(**{column: 1 - curve[column] for column in ("y", "low", "high") if column in curve})
        handles[name] = draw_curve(ax, curve, styles[name], drawstyle="steps-post")
        if has_details:
            _draw_band_and_censoring(ax, curve, styles[name].colour)
    ax.set(xlim=(0, None), ylim=(0, 1.02), xlabel=truncate_label(result.time_axis_label, 48))
    ax.set_ylabel("Cumulative incidence" if is_incidence else "Survival probability")
    request_axes_size(ax, width=150, height=130)
    if has_details:
        _draw_risk_table(ax, curves)
    add_legend(ax, handles)


def _draw_band_and_censoring(ax: Axes, curve: pd.DataFrame, colour: str) -> None:
    censored = curve[curve["censored"] > 0]
    is_large = len(curve) > 5 * MAX_VECTOR_POINTS
    band_options = {"color": colour, "alpha": 0.15, "linewidth": 0, "rasterized": is_large}
    ax.fill_between(curve["x"], curve["low"], curve["high"], step="post", **band_options)
    ax.plot(censored["x"], censored["y"], "|", color=colour, markeredgewidth=0.5, rasterized=is_large)


def _draw_risk_table(ax: Axes, curves: Mapping[str, pd.DataFrame]) -> None:
    """Print the number at risk in each of `curves` below each tick of the x-axis."""
    end = ax.get_xlim()[1]
    ticks = [tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, end) if tick <= end]
    ax.set_xticks(ticks)
    # Each column is one text, with an empty line wherever a name has a further line.
    names = [wrap_label(name, 16) for name in curves]
    columns = []
    for name, curve in zip(names, curves.values(), strict=True):
        counts = [*curve["at_risk"].map("{:,}".format), f"<{MIN_SAMPLES_AT_RISK}"]  # the stored curve ends there
        columns.append([counts[index] + "\n" * name.count("\n") for index in curve["x"].searchsorted(ticks)])
    texts = ["\n".join(column) for column in zip(*columns, strict=True)]
    name_offset = -4 - measure_text_width(texts[0]) / 2

    def print_text(text: str, time: float, alignment: str, x: float = 0, y: float = -_LINE_HEIGHT) -> None:
        transform = offset_transform(ax, ax.get_xaxis_transform(), x, y - _TABLE_OFFSET)
        ax.text(time, 0, text, transform=transform, ha=alignment, va="top", linespacing=1.25)

    print_text("Number at risk", 0, "left", name_offset - measure_text_width("\n".join(names)), y=1)
    print_text("\n".join(names), 0, "right", name_offset)
    for tick, text in zip(ticks, texts, strict=True):
        print_text(text, tick, "center")
