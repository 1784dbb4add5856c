"""Which figures the reports of an exploration and of a projection have."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyomic import plot
from polyomic.findings.exploration import Explored, Projected
from polyomic.report import RenderedFigure
from polyomic.report.rendering import (
    FigureSpecs,
    isolate_group,
    make_panels,
    make_single_panel,
    render_figures,
)

_MAX_FACTOR_SCATTER_PANELS = 6
_MAX_LOADING_PANELS = 9


def render_exploration_figures(explored: Explored) -> list[RenderedFigure]:
    """Render the panels of an exploration's report."""
    return render_figures(list_exploration_figures(explored))


def list_exploration_figures(explored: Explored) -> FigureSpecs:
    """Return the figures of an exploration's report. `explored` must be redacted for passing on."""
    figures = {}
    if len(explored.factors.columns):
        figures.update(isolate_group("figures of factors", _list_factor_figures(explored)))
    figures.update(_list_survival_figure(explored))
    if explored.has_table("subtype_consensus"):
        counts = explored.tables["subtype_consensus"]["n_subtypes"].unique().tolist()
        figures["consensus"] = make_panels(plot.consensus, explored, zip(counts))
    colour = next(iter(explored.settings["colour"]), None)
    panels = [(view, colour) for view in explored.check.principal_components["view"].unique()]
    figures["principal_components"] = make_panels(plot.principal_components, explored, panels)
    if explored.has_table("participant_flow"):
        figures["participant_flow"] = make_single_panel(plot.participant_flow, explored)
    return figures.items()


def render_projection_figures(projected: Projected) -> list[RenderedFigure]:
    """Render the panels of the report on a new cohort."""
    return render_figures([*_list_survival_figure(projected), *_list_association_figure(projected)])


def _list_survival_figure(result: Explored | Projected) -> FigureSpecs:
    if result.has_table("subtype_curves"):
        yield "subtype_survival", make_single_panel(plot.subtype_survival, result)


def _list_association_figure(result: Explored | Projected) -> FigureSpecs:
    if result.has_table("associations"):
        yield "associations", make_single_panel(plot.associations, result)


def _list_factor_figures(explored: Explored) -> FigureSpecs:
    n_factors = explored.variance.shape[1]
    yield "variance", make_single_panel(plot.variance, explored)
    yield from _list_association_figure(explored)
    if n_factors > 1:
        yield "factors", make_panels(plot.factors, explored, _list_scatter_arguments(explored))
    factor_numbers = range(1, min(_MAX_LOADING_PANELS, n_factors) + 1)
    yield "factor_loadings", make_panels(plot.factor_loadings, explored, zip(factor_numbers))
    if explored.has_table("heat_map"):
        yield "heat_map", make_single_panel(plot.annotated_heat_map, explored)


def _list_scatter_arguments(explored: Explored) -> Iterator[tuple[object, ...]]:
    """Yield each scatter plot's colour column, and the two factors that are most associated with it.

    The colours are the subtypes, the requested columns and the most associated columns.
    """
    requested = [str(explored.get_column(name).name) for name in explored.settings["colour"]]
    max_columns = max(_MAX_FACTOR_SCATTER_PANELS - 1, len(requested))
    names = list(dict.fromkeys([*requested, *explored.associated_columns]))[:max_columns]
    r2 = explored.associations.pivot(index="factor", columns="column", values="r2")
    r2 = r2.reindex(index=explored.factors.columns, columns=names).fillna(0)
    if explored.n_subtypes > 1:
        yield None, _select_top_two_factors(explored.factors.groupby(explored.subtypes).transform("mean").var())
    elif not names:
        yield ()
    for name in names:
        yield name, _select_top_two_factors(r2[name])


def _select_top_two_factors(strengths: pd.Series) -> list[int]:
    """Return the numbers, from 1, of the two factors with the largest `strengths`."""
    return (np.argsort(-strengths.to_numpy(), kind="stable")[:2] + 1).tolist()
