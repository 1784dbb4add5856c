"""The confounders that a view's own values reveal: its absence, library size, detection rate and missingness."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.analysis.normalisation_choice import NormalisationChoice
from polyomic.analysis.qc.confounders.record import (
    ADJUSTMENT_P_THRESHOLD,
    Confounder,
    build_categorical_confounder,
    build_numeric_confounder,
    merge_rare_levels,
)
from polyomic.analysis.size_factors import NormalisedView, build_normalised_view
from polyomic.data.view import View
from polyomic.preprocessing.view_pipeline import ViewPipeline
from polyomic.stats.decomposition import compute_truncated_svd
from polyomic.stats.design import Design

#: A view with fewer samples is screened only for its absence.
_MIN_VIEW_SAMPLES = 10
#: Log totals with a smaller interdecile range were made equal by normalisation, and differ only by rounding.
_MIN_LOG_TOTAL_RANGE = 0.1
#: The detection rate is tested on this fraction of the features, since a few that are on or off are biology.
_DETECTION_FEATURE_FRACTION = 0.9
#: Each missingness component is one more test, so only the leading ones with a non-negligible singular value count.
_MAX_MISSINGNESS_COMPONENTS = 3
_MIN_SINGULAR_VALUE_RATIO = 0.05
#: Bounds the cost of the SVD.
_MAX_MISSINGNESS_FEATURES = 5000


def find_view_confounders(
    view_name: str, view: View, pipeline: ViewPipeline, choice: NormalisationChoice, design: Design
) -> list[Confounder]:
    """Return the properties of `view` that are associated with the outcome.

    If `choice` is undecided, the view's common shift may be biology, and so is a depth that only this shift shows.
    """
    candidates = []
    # The absence of a cell type follows from its abundance and from the sample's cell count, which is screened.
    if not view.is_cell_type:
        absence = merge_rare_levels(pd.Series(view.present_mask), design.groups)
        candidates.append(build_categorical_confounder(f"absent:{view_name}", absence, design))
    is_counted = pipeline.assay_type in ("counts", "composition")
    if view.cell_counts is not None and (is_counted or _has_tied_minima(view)):
        cell_count = build_numeric_confounder(f"cells:{view_name}", np.log2(view.cell_counts), design)
        candidates.append(replace(cell_count, role="abundance" if view.is_cell_type else "assay"))
    if view.present_mask.sum() >= _MIN_VIEW_SAMPLES:
        candidates += _find_candidates(view_name, view, pipeline, choice, design)
    return [
        replace(candidate, view=view_name) for candidate in candidates if candidate.p_value < ADJUSTMENT_P_THRESHOLD
    ]


def _has_tied_minima(view: View) -> bool:
    """Return whether a varying feature has its minimum in several samples, as sparse means of few cells have at 0."""
    n_at_minimum = (view.values == np.fmin.reduce(view.values, axis=0)).sum(axis=0)
    return bool(((n_at_minimum > 1) & (n_at_minimum < (~np.isnan(view.values)).sum(axis=0))).any())


def _find_candidates(
    view_name: str, view: View, pipeline: ViewPipeline, choice: NormalisationChoice, design: Design
) -> Iterator[Confounder]:
    """Yield the view's depth, detection rate and missingness pattern, where each applies."""
    view_design = design.take(view.present_mask)

    def build_candidate(prefix: str, present_values: np.ndarray) -> Confounder:
        values = np.full(len(view.present_mask), np.nan)
        values[view.present_mask] = present_values
        return build_numeric_confounder(f"{prefix}:{view_name}", values, design)

    def build_depth_candidate(reading: NormalisedView) -> Confounder | None:
        log_depth, log_total = reading.log_depth, reading.log_total
        # Size factors remove the total intensity exactly, unless it also decides which features are detected.
        is_removed = "intensity" in reading.assay_type and not reading.undetected_mask.any()
        if is_removed or log_depth is None or log_total is None:
            return None
        if view.cell_counts is not None and reading.assay_type in ("counts", "composition"):
            log_cell_counts = np.log2(view.cell_counts[view.present_mask])  # a candidate of its own
            log_depth, log_total = log_depth - log_cell_counts, log_total - log_cell_counts
        if not _agrees_with_total(log_depth, log_total, view_design):
            return None
        # Both must be associated with the outcome: one overgrown feature shifts the total or the size factor only.
        depth = build_candidate("depth", log_depth)
        return replace(depth, p_value=max(depth.p_value, build_candidate("depth", log_total).p_value))

    normalised = build_normalised_view(view, replace(pipeline, normalise=choice.normalise), view_design)
    depth = build_depth_candidate(normalised)
    if depth is not None and choice.is_undecided:
        as_given = build_normalised_view(view, replace(pipeline, normalise=False), view_design)
        depth = build_depth_candidate(as_given) or replace(depth, role="undecided")
    if depth is not None:
        yield depth

    has_detection_limit = "intensity" in pipeline.assay_type or pipeline.impute == "limit"
    # A shift that the data show to be biology also moves features across their detection limits.
    has_biological_shift = choice.is_applicable and choice.source == "inferred" and not choice.normalise
    if has_detection_limit and normalised.undetected_mask.any() and not has_biological_shift:
        detection = build_candidate("detected", _compute_trimmed_detection_rate(normalised, view_design))
        if detection.is_significant:  # all features then measure the dropout, which trimming would understate
            untrimmed = build_candidate("detected", 1 - normalised.undetected_mask.mean(axis=1))
            detection = replace(untrimmed, p_value=detection.p_value)
        yield replace(detection, role="undecided")

    if patterns := [build_candidate("gaps", scores) for scores in _compute_missingness_scores(normalised)]:
        strongest = min(patterns, key=lambda pattern: pattern.p_value)
        columns = [
            pattern.columns for pattern in patterns if pattern is strongest or pattern.p_value < ADJUSTMENT_P_THRESHOLD
        ]
        bonferroni_p_value = min(1, len(patterns) * strongest.p_value)
        yield replace(strongest, columns=np.hstack(columns), p_value=bonferroni_p_value)


def _agrees_with_total(log_depth: np.ndarray, log_total: np.ndarray, design: Design) -> bool:
    """Return whether the totals vary, and their association with the outcome has the sign of the depth's."""
    z_scores = design.compute_z_scores(np.column_stack([log_depth, log_total]))
    interdecile_range = np.ptp(np.quantile(log_total, [0.1, 0.9]))
    return bool(interdecile_range > _MIN_LOG_TOTAL_RANGE and z_scores[:, 0] @ z_scores[:, 1] > 0)


def _compute_trimmed_detection_rate(normalised: NormalisedView, design: Design) -> np.ndarray:
    """Return each sample's detection rate, without the features whose detection depends most on the outcome."""
    undetected = normalised.undetected_mask.astype(np.float32)
    abs_z_scores = np.abs(design.compute_z_scores(undetected)).max(axis=0)
    n_kept = max(1, int(_DETECTION_FEATURE_FRACTION * len(abs_z_scores)))
    kept_columns = np.argsort(abs_z_scores, kind="stable")[:n_kept]
    return 1 - undetected[:, kept_columns].mean(axis=1)


def _compute_missingness_scores(normalised: NormalisedView) -> list[np.ndarray]:
    """Return each sample's fraction of missing values, and its principal component scores of the missingness mask.

    Only features that are missing in 5% to 95% of the samples count.
    """
    missing_mask = np.isnan(normalised.values)
    missing_mask = missing_mask[:, np.abs(missing_mask.mean(axis=0) - 0.5) < 0.45]
    if not missing_mask.size:
        return []
    centred = missing_mask[:, :: missing_mask.shape[1] // _MAX_MISSINGNESS_FEATURES + 1].astype(np.float32)
    centred -= centred.mean(axis=0)
    n_components = min(_MAX_MISSINGNESS_COMPONENTS, *centred.shape)
    scores, singular_values = compute_truncated_svd(centred, n_components)
    is_retained = singular_values > _MIN_SINGULAR_VALUE_RATIO * singular_values[0]
    return [missing_mask.mean(axis=1), *scores.T[is_retained].round(5)]
