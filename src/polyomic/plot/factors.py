"""Plots of an exploration's latent factors."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.findings.exploration import (
    MIN_FACTOR_CERTAINTY,
    Explored,
    Projected,
    format_column_name,
    select_top_loadings,
)
from polyomic.messages import Setting
from polyomic.plot.colouring import draw_coloured_scatter
from polyomic.plot.drawing import add_legend, draw_lollipops, draw_reference_line, get_or_create_axes, set_row_labels
from polyomic.plot.heat_maps import annotate_cells, draw_heat_map
from polyomic.plot.labels import set_labels, shorten_taxon_name, wrap_label
from polyomic.plot.style import make_view_styles
from polyomic.plot.validation import wrap_plot_function
from polyomic.stats.multitest import MAX_Q_VALUE

MAX_ASSOCIATION_COLUMNS = 24


@wrap_plot_function
def variance(explored: Explored, *, ax: Axes | None = None) -> Axes:
    """Plot the percentage of each view's variance that each factor explains."""
    fractions = explored.variance[_get_factor_names(explored)]
    labels = [f"{view} (total {total:.0%})" for view, total in fractions.sum(axis=1).items()]
    ax = get_or_create_axes(ax)
    _draw_variance_heat_map(ax, fractions.set_axis(labels), fractions.to_numpy().max(), "Greens")
    return ax


@wrap_plot_function
def associations(explored: Explored | Projected, *, ax: Axes | None = None) -> Axes:
    """Plot the percentage of each factor's variance that each column explains, where q < 0.05.

    Technical columns come last, and are labelled as such.
    """
    tests = explored.get_table("associations")
    tests = tests.assign(r2=tests["r2"].where(tests["q_value"] < MAX_Q_VALUE))
    fractions = tests.pivot(index="column", columns="factor", values="r2")
    is_technical = tests.groupby("column")["kind"].first() == "technical"
    strongest_columns = fractions.max(axis=1).fillna(0).nlargest(MAX_ASSOCIATION_COLUMNS).index
    columns = sorted(strongest_columns, key=lambda column: is_technical[column])
    fractions = fractions.reindex(index=columns, columns=_get_factor_names(explored))
    labels = [format_column_name(column) + (" (technical)" if is_technical[column] else "") for column in columns]
    ax = get_or_create_axes(ax)
    _draw_variance_heat_map(ax, fractions.set_axis(labels), 1, "Blues")
    return ax


@wrap_plot_function
def factors(
    explored: Explored, colour: str | None = None, factors: Sequence[int] = (1, 2), *, ax: Axes | None = None
) -> Axes:
    """Plot the samples on two factors, numbered from 1, coloured by subtype or by the column `colour`.

    Samples whose views do not determine both factors are omitted.
    """
    names = [_get_factor_name(explored, number) for number in factors]
    certainty = explored.get_table("factor_certainty").set_index("sample_id")[names]
    is_shown = certainty.min(axis=1) >= MIN_FACTOR_CERTAINTY
    if colour is None:
        column = explored.subtype_labels
        column_name = "Subtypes found"
    else:
        column = explored.get_column(colour)
        column_name = format_column_name(str(column.name))
    ax = get_or_create_axes(ax)
    x, y = (explored.factors.loc[is_shown, name] for name in names)
    draw_coloured_scatter(ax, x, y, column[is_shown], column_name)
    set_labels(
        ax, xlabel=_format_factor_axis_label(explored, names[0]), ylabel=_format_factor_axis_label(explored, names[1])
    )
    return ax


@wrap_plot_function
def factor_loadings(explored: Explored, factor: int = 1, top: int = 10, *, ax: Axes | None = None) -> Axes:
    """Plot the largest loadings of a factor, coloured by view."""
    top_loadings = select_top_loadings(explored.loadings[_get_factor_name(explored, factor)], top)
    views = top_loadings.index.get_level_values("view")
    features = top_loadings.index.get_level_values("feature")
    ax = get_or_create_axes(ax)
    add_legend(ax, draw_lollipops(ax, top_loadings, views, make_view_styles(explored.check.views.index)))
    draw_reference_line(ax, x=0)
    set_row_labels(ax, map(shorten_taxon_name, features))
    ax.set(title=f"Factor {factor}" + ("" if len(features) else ": all loadings are 0"), xlabel="Standardised loading")
    return ax


def _draw_variance_heat_map(ax: Axes, fractions: pd.DataFrame, max_fraction: float, colour_map: str) -> None:
    """Draw `fractions`, with a column for each factor, and print each that rounds to at least 1%."""
    percentages = 100 * fractions.rename(index=lambda name: wrap_label(name, 26))  # leaves space for many factors
    image = draw_heat_map(ax, percentages, colour_map, (0, 100 * max_fraction), "Variance explained (%)", row_height=13)
    annotate_cells(ax, image, percentages.map(lambda value: f"{value:.0f}" if value > 0.5 else "").to_numpy())
    ax.set_xticks(range(fractions.shape[1]), [name.removeprefix("factor_") for name in fractions.columns])
    ax.set_xlabel("Factor")


def _get_factor_names(explored: Explored | Projected) -> list[str]:
    if explored.factors.columns.empty:
        raise InputError(
            t"No factor stood above the noise, so there is none to plot. Set their number with {Setting('factors')}.",
            code="insufficient_data",
        )
    return list(explored.factors.columns)


def _get_factor_name(explored: Explored, number: int) -> str:
    name = f"factor_{number}"
    factor_names = _get_factor_names(explored)
    if name not in factor_names:
        raise make_unknown_name_error("There is no factor", number, range(1, len(factor_names) + 1))
    return name


def _format_factor_axis_label(explored: Explored, name: str) -> str:
    fractions = explored.variance[name]
    return f"{name.replace('factor_', 'Factor ')} ({fractions.max():.0%} of {fractions.idxmax()} variance)"
