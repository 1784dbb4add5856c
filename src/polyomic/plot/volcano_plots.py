"""Volcano plots of the markers and of each contrast."""

import re

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from polyomic.findings.contrasts import is_ratio_unit, rank_volcano_panels
from polyomic.findings.study import Findings
from polyomic.plot.drawing import add_legend, draw_reference_line, get_or_create_axes, make_marker_handle
from polyomic.plot.labels import (
    ALL_SAMPLES_LABEL,
    format_direction,
    format_effect_axis_label,
    set_labels,
    shorten_taxon_name,
)
from polyomic.plot.layout import request_axes_size
from polyomic.plot.point_labels import request_point_labels
from polyomic.plot.rows import select_rows
from polyomic.plot.style import (
    BLUE,
    COLOURS,
    FOREGROUND_COLOUR,
    GREY,
    LIGHT_GREY,
    MAX_VECTOR_POINTS,
    POINT_LABELS,
    VERMILION,
    GroupStyle,
    make_group_styles,
)
from polyomic.plot.validation import wrap_plot_function
from polyomic.stats.multitest import MAX_Q_VALUE

#: A report may have many plots of contrasts, so each of their colours names only its most significant points on hover.
_MAX_CONTRAST_POINT_LABELS = 100
_MAX_NAMED_FEATURES_PER_SIGN = 5
_HIGHER_STYLE, _LOWER_STYLE, _BACKGROUND_STYLE = GroupStyle(VERMILION), GroupStyle(BLUE), GroupStyle(LIGHT_GREY)
_WITHHELD_LABEL, _CLIPPED_LABEL = "withheld", "beyond the axis"
_OTHER_STYLES = {_WITHHELD_LABEL: GroupStyle(FOREGROUND_COLOUR, "d"), _CLIPPED_LABEL: GroupStyle(GREY, "X")}


@wrap_plot_function
def volcano(
    study: Findings,
    view: str | None = None,
    unit: str | None = None,
    contrast: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot −log10(p) against the effect size of each feature of a view, from the markers or from one `contrast`.

    The five most significant markers of each sign are named, as far as there is space. If the view has several values
    of `change_unit`, `unit` selects one. The default is the commonest.
    """
    rows = study.get_table("markers")
    if contrast is not None:
        rows = select_rows(study.get_table("contrasts"), "contrast", contrast)
        rows = rows.assign(is_marker=rows["q_value"] < MAX_Q_VALUE)
    rows = select_rows(_select_finite_changes(rows), "view", view)
    rows = select_rows(rows, "change_unit", unit or rows["change_unit"].mode()[0]).sort_values("p_value", kind="stable")
    view_name, change_unit = rows["view"].iloc[0], rows["change_unit"].iloc[0]
    features, is_marker, changes = (
        rows["feature"].to_numpy(),
        rows["is_marker"].to_numpy(bool),
        rows["change"].to_numpy(),
    )
    effects = np.log2(changes) if is_ratio_unit(change_unit) else changes
    x_limit = _compute_effect_limit(np.abs(effects), is_marker)
    x = effects.clip(-x_limit, x_limit)
    y = -np.log10(rows["p_value"].to_numpy().clip(1e-300))
    if contrast is None:
        categories, styles = _categorise_markers(study, rows)
    else:
        categories, styles = _categorise_contrast(study, contrast, is_marker, effects)
    categories[x != effects] = _CLIPPED_LABEL

    ax = get_or_create_axes(ax)
    handles: dict[str, Artist] = {}
    for category, style in (styles | _OTHER_STYLES).items():
        if (mask := categories == category).any():
            is_large, is_background = mask.sum() > MAX_VECTOR_POINTS, style == _BACKGROUND_STYLE
            options = {"color": style.colour, "marker": style.marker, "linewidths": 0, "rasterized": is_large}
            area = 6 if is_large or is_background else 11
            collection = ax.scatter(x[mask], y[mask], s=area, zorder=0.5 if is_background else 2, **options)
            hover_features = features[mask][: None if contrast is None else _MAX_CONTRAST_POINT_LABELS]
            POINT_LABELS[collection] = [(view_name, feature) for feature in hover_features]
            handles[category] = make_marker_handle(style)
    draw_reference_line(ax, x=0)
    add_legend(ax, handles | _draw_significance_threshold(ax, y, rows["q_value"].to_numpy() < MAX_Q_VALUE))
    named = np.sort(
        np.concatenate([np.flatnonzero(is_marker & side)[:_MAX_NAMED_FEATURES_PER_SIGN] for side in (x > 0, x < 0)])
    )
    request_point_labels(ax, _get_point_names(study, view_name, features[named]), x[named], y[named])

    subject = view_name if contrast is None else f"{contrast} ({view_name})"
    set_labels(ax, title=f"{subject}\n{ALL_SAMPLES_LABEL}", xlabel=format_effect_axis_label(change_unit))
    y_limit = max(3, (1.22 if len(named) else 1.05) * np.nanmax(y))
    ax.set(ylabel="−log10(p)", xlim=(-1.05 * x_limit, 1.05 * x_limit), ylim=(0, y_limit))
    request_axes_size(ax, height=180)
    return ax


def list_volcano_panels(study: Findings) -> list[tuple[str, str]]:
    """Return the `view` and `unit` of each volcano plot of the markers, by decreasing number of markers."""
    panels = rank_volcano_panels(_select_finite_changes(study.get_table("markers")))
    return list(zip(panels["view"], panels["change_unit"], strict=True))


def _select_finite_changes(tests: pd.DataFrame) -> pd.DataFrame:
    return tests[np.isfinite(tests["change"].astype(float))]


def _get_point_names(study: Findings, view: str, features: np.ndarray) -> list[str]:
    """Return the name of each of `features`, which is its gene if an annotation gives it exactly one."""
    markers = study.get_table("markers")
    genes = {}
    if "genes" in markers:
        rows = markers[(markers["view"] == view) & markers["feature"].isin(features)].dropna(subset="genes")
        genes = dict(zip(rows["feature"], rows["genes"], strict=True))
    return [
        genes[feature] if re.fullmatch(r"[^\s;,]+", genes.get(feature, "")) else shorten_taxon_name(feature)
        for feature in features
    ]


def _compute_effect_limit(magnitudes: np.ndarray, is_marker: np.ndarray) -> float:
    """Return the magnitude at which effects are clipped, which no marker exceeds.

    Barely detected features have extreme effects. They are clipped if they would leave the others under half the axis.
    """
    limit = 1.1 * magnitudes[is_marker].max(initial=max(np.quantile(magnitudes, 0.97), 1e-9))
    return limit if magnitudes.max() > 2 * limit else max(limit, magnitudes.max())


def _draw_significance_threshold(ax: Axes, y: np.ndarray, is_significant: np.ndarray) -> dict[str, Artist]:
    """Draw the line above which features are significant, if one separates them, and return its handle by label.

    None does if some q-values come from another reading of the data than their p-values.
    """
    if not is_significant.any():
        return {}
    lowest_significant = y[is_significant].min()
    if (y[~is_significant] > lowest_significant).any():
        return {}
    line = ax.axhline(lowest_significant, color=GREY, linewidth=0.6, linestyle="--", zorder=0.8)
    return {f"FDR < {MAX_Q_VALUE}": line}


def _categorise_markers(study: Findings, rows: pd.DataFrame) -> tuple[np.ndarray, dict[str, GroupStyle]]:
    """Return each feature's legend category, and the categories' styles.

    A marker's category is its direction or, with more than two classes, the class that it marks.
    """
    directions = sorted(rows["direction"].dropna().unique())
    if len(directions) <= 2:
        labels = {direction: format_direction(study, direction) for direction in directions}
        styles = {label: _HIGHER_STYLE if label.startswith("higher") else _LOWER_STYLE for label in labels.values()}
    elif len(study.class_labels) <= len(COLOURS):
        labels = {direction: f"marker of {direction.partition(' in ')[2]}" for direction in directions}
        styles = make_group_styles(f"marker of {label}" for label in study.class_labels)
    else:
        labels = dict.fromkeys(directions, "marker")
        styles = {"marker": _HIGHER_STYLE}
    categories = np.where(rows["is_marker"], rows["direction"].map(labels).to_numpy(object), "not a marker")
    categories[rows["depends_on"].notna()] = _WITHHELD_LABEL
    return categories, styles | {"not a marker": _BACKGROUND_STYLE}


def _categorise_contrast(
    study: Findings, contrast: str, is_significant: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, dict[str, GroupStyle]]:
    """Return each feature's legend category and the categories' styles, which name the first class of `contrast`."""
    classes = [label for label in study.class_labels if contrast.startswith(f"{label} vs ")]
    higher, lower = "positive", "negative"
    if classes and not study.contrast_summary.at[contrast, "is_interaction"]:
        higher, lower = (f"{direction} in {max(classes, key=len)}" for direction in ("higher", "lower"))
    categories = np.where(is_significant, np.where(effects > 0, higher, lower), "not significant").astype(object)
    return categories, {higher: _HIGHER_STYLE, lower: _LOWER_STYLE, "not significant": _BACKGROUND_STYLE}
