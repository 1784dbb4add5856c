"""The standard mixOmics plots, for any fitted model that projects its views into a shared space.

They draw the cohort that they are given. Training samples separate by class even on noise, so each title states
whether the samples were held out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from polyomic.exceptions import make_unknown_name_error
from polyomic.formatting import format_count
from polyomic.plot.drawing import add_legend, draw_reference_line, get_or_create_axes, make_axes_square, set_row_labels
from polyomic.plot.heat_maps import annotate_cells, draw_heat_map, set_column_labels
from polyomic.plot.labels import set_labels, shorten_taxon_name
from polyomic.plot.point_labels import request_point_labels
from polyomic.plot.style import BLUE, GREY, VERMILION, make_group_styles, make_view_styles
from polyomic.plot.validation import style_plot_function
from polyomic.stats.tasks import make_task

if TYPE_CHECKING:  # the report needs no model, and scikit-learn is slow to import
    from polyomic.data.cohort import Cohort
    from polyomic.models.core.projecting import Projecting


@style_plot_function
def samples(
    model: Projecting, cohort: Cohort, view: str, components: Sequence[int] = (1, 2), *, ax: Axes | None = None
) -> Axes:
    """Plot the samples on two components of one view, numbered from 1, coloured by outcome."""
    x, y = _select_components(_get_view_table(model.project(cohort), view), components).to_numpy().T
    if cohort.y is None:
        labels = np.full(len(cohort), "sample")
    else:
        labels = make_task(cohort.y, cohort.task, cohort.roles).assign_group_labels(cohort.y)
    ax = get_or_create_axes(ax)
    styles = make_group_styles([*getattr(model, "classes_", ()), *np.unique(labels)])
    handles = {
        label: ax.scatter(
            x[labels == label], y[labels == label], s=14, color=style.colour, marker=style.marker, linewidths=0
        )
        for label, style in styles.items()
        if label in labels
    }
    add_legend(ax, handles)
    set_labels(ax, title=f"{view}\n{_format_sample_set_label(model, cohort)}")
    ax.set(xlabel=f"Component {components[0]}", ylabel=f"Component {components[1]}")
    return ax


@style_plot_function
def loadings(model: Projecting, view: str, component: int = 1, top: int = 25, *, ax: Axes | None = None) -> Axes:
    """Plot the largest non-zero loadings of one view and component."""
    weights = _select_components(_get_view_table(model.loadings_, view), [component])[component]
    top_features = weights[weights != 0].abs().nlargest(top).index
    weights = weights[top_features]
    ax = get_or_create_axes(ax)
    ax.barh(range(len(weights)), weights, color=[VERMILION if weight > 0 else BLUE for weight in weights])
    set_row_labels(ax, map(shorten_taxon_name, weights.index), row_height=10)
    set_labels(ax, title=f"{view}\nfitted to the training samples", xlabel=f"Loading on component {component}")
    return ax


@style_plot_function
def correlation_circle(
    model: Projecting, cohort: Cohort, components: Sequence[int] = (1, 2), *, ax: Axes | None = None
) -> Axes:
    """Plot each selected feature's correlation with two components of its view. Each view's top three are labelled."""
    projections = model.project(cohort)
    prepared = model.preprocessor_.transform(cohort)
    ax = get_or_create_axes(ax)
    styles = make_view_styles(prepared.views)
    handles, named_points = {}, []
    for view, scores in projections.items():
        weights = _select_components(model.loadings_[view], components)
        values = prepared.frame(view).reindex(columns=weights.index[weights.any(axis=1)])
        points = pd.DataFrame({component: values.corrwith(scores[component]) for component in components}).dropna()
        options = {"color": styles[view].colour, "marker": styles[view].marker, "linewidths": 0}
        handles[view] = ax.scatter(points[components[0]], points[components[1]], s=12, **options)
        named_points.append(points.loc[(points**2).sum(axis=1).nlargest(3).index])
    named = pd.concat(named_points)
    request_point_labels(ax, [shorten_taxon_name(feature) for feature in named.index], *named.to_numpy().T)
    for radius in (0.5, 1):
        ax.add_patch(Circle((0, 0), radius, fill=False, color=GREY, linewidth=0.6))
    draw_reference_line(ax, x=0)
    draw_reference_line(ax, y=0)
    add_legend(ax, handles)
    set_labels(ax, title=f"Correlation circle\n{_format_sample_set_label(model, cohort)}")
    ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    make_axes_square(ax, side=195)
    ax.set(xlabel=f"Correlation with component {components[0]}", ylabel=f"Correlation with component {components[1]}")
    return ax


@style_plot_function
def view_correlations(model: Projecting, cohort: Cohort, component: int = 1, *, ax: Axes | None = None) -> Axes:
    """Plot the correlation matrix of the views' scores on one component."""
    scores = {view: _select_components(table, [component])[component] for view, table in model.project(cohort).items()}
    correlations = pd.DataFrame(scores).corr()
    ax = get_or_create_axes(ax)
    image = draw_heat_map(ax, correlations, "RdBu_r", (-1, 1), "Pearson correlation")
    annotate_cells(ax, image, correlations.map("{:.2f}".format, na_action="ignore").fillna("").to_numpy())
    set_column_labels(ax, list(scores))
    make_axes_square(ax, side=100)
    set_labels(ax, title=f"Component {component}\n{_format_sample_set_label(model, cohort)}", xlabel="View")
    return ax


def _format_sample_set_label(model: Projecting, cohort: Cohort) -> str:
    """State whether `cohort` is held out, as far as the model's fingerprints of its training samples can tell."""
    training_summary = model.predictor_.development
    if training_summary is not None:
        is_training_sample = training_summary.fingerprints.match_samples(cohort)
        if is_training_sample.all():
            return "training samples: not held out"
        if is_training_sample.any():
            return f"with {format_count(int(is_training_sample.sum()), 'training sample')}: not held out"
        if not training_summary.fingerprints.n_skipped_samples:
            return "held-out samples"
    return "not held out, if the model was fitted to them"


def _get_view_table(tables: dict[str, pd.DataFrame], view: str) -> pd.DataFrame:
    if view not in tables:
        raise make_unknown_name_error("The model has no view", view, tables)
    return tables[view]


def _select_components(table: pd.DataFrame, components: Sequence[int]) -> pd.DataFrame:
    for component in components:
        if component not in table:
            raise make_unknown_name_error("Fit more components; the model has no component", component, table.columns)
    return table[list(components)]
