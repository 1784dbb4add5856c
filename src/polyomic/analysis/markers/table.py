"""The marker table: each feature's test, effect size, importance and correlated features."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import pandas as pd

from polyomic.analysis.markers.association import compute_association_tests, compute_contrast_tests
from polyomic.analysis.markers.contrasts import compute_contrast_z_scores
from polyomic.analysis.markers.detection import compute_detection_mask
from polyomic.analysis.markers.effect_sizes import CHANGE_COLUMNS, build_change_table, estimate_contrast_changes
from polyomic.analysis.markers.prepared_data import PreparedData
from polyomic.analysis.markers.view_tests import ViewTester, concatenate_views
from polyomic.data.view import View
from polyomic.parallel import WorkerPool
from polyomic.stats.contrasts import list_contrasts
from polyomic.stats.multitest import MAX_Q_VALUE

#: Heuristic: a feature that shares about two thirds of a marker's variance could replace it in an assay.
_MIN_FEATURE_CORRELATION = 0.8
#: With fewer samples, over 1 in 2,000 unrelated features reach that correlation by chance.
_MIN_CORRELATION_SAMPLES = 15
#: Limits on the length of a cell and on time.
_MAX_CORRELATED_FEATURES = 5
_MAX_MARKERS_TO_CORRELATE = 2000
#: In markers.
_CORRELATION_CHUNK_SIZE = 100
_DETAIL_COLUMNS = ["detected", *CHANGE_COLUMNS, "change_unit", "change_basis"]
_MARKER_COLUMNS = [
    *("frequency", "effect", "q_value", "is_marker", "p_value", "direction", "stand_ins", "q_unadjusted"),
    *_DETAIL_COLUMNS,
]


def build_marker_table(
    testers: Mapping[str, ViewTester],
    data: PreparedData,
    importance: pd.Series | None,
    workers: WorkerPool,
    tests: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Describe every feature's association with the outcome.

    Parameters
    ----------
    testers : mapping of str to ViewTester
    data : PreparedData
    importance : Series or None
        The mean absolute attribution by (view, feature). An absent feature gets 0. None leaves the column out.
    workers : WorkerPool
    tests : DataFrame, optional
        In place of `compute_association_tests(testers, workers)`. Any further columns come last in the result.

    Returns
    -------
    markers : DataFrame
        Indexed by (view, feature): markers first, then by importance, then by p-value. docs/markers.md describes the
        columns.
    z_scores : DataFrame
        (view, feature) × contrasts.
    """
    if tests is None:
        tests = compute_association_tests(testers, workers)
    table = rank_features(
        add_feature_details(testers, tests, workers), {name: data.views[name] for name in testers}, importance
    )
    return table, compute_contrast_z_scores(testers, workers)


def add_feature_details(testers: Mapping[str, ViewTester], tests: pd.DataFrame, workers: WorkerPool) -> pd.DataFrame:
    """Return the association `tests` with each feature's change, detection rate and `q_unadjusted`.

    An untested feature keeps its p-value of NaN, by which the table of genes leaves it out.
    """
    estimates = estimate_contrast_changes(testers, workers, compute_contrast_tests(testers, workers))
    details = {
        name: _describe_features(tester, cast(pd.DataFrame, tests.loc[name]), estimates[name])
        for name, tester in testers.items()
    }
    table = tests.drop(columns="contrast").join(concatenate_views(details, _DETAIL_COLUMNS))
    unadjusted_testers = {name: tester.drop_adjustment() for name, tester in testers.items()}
    return table.assign(q_unadjusted=compute_association_tests(unadjusted_testers, workers)["q_value"])


def rank_features(table: pd.DataFrame, views: Mapping[str, View], importance: pd.Series | None) -> pd.DataFrame:
    """Return the marker table, given that of `add_feature_details` and the tested `views`, preprocessed."""
    table = table.fillna({"p_value": 1})
    importance_columns = []
    if importance is not None:
        importance_columns = ["importance"]
        table = table.assign(importance=importance.reindex(table.index, fill_value=0))
    descending_columns = ["is_marker", *importance_columns]
    table = table.sort_values([*descending_columns, "p_value"], ascending=[False] * len(descending_columns) + [True])
    table["stand_ins"] = _find_correlated_features(views, table)
    return table[pd.Index([*importance_columns, *_MARKER_COLUMNS]).union(table.columns, sort=False)]


def _describe_features(tester: ViewTester, tests: pd.DataFrame, estimates: np.ndarray) -> pd.DataFrame:
    """Return the `_DETAIL_COLUMNS` of one view, for the contrast that each feature's row of `tests` names."""
    view = tester.normalised_view
    tests = tests.reindex(view.features)
    contrast_names = pd.Index([contrast.name for contrast in list_contrasts(tester.adjusted_design.task)])
    contrast_indices = np.maximum(contrast_names.get_indexer(pd.Index(tests["contrast"])), 0)
    signs = np.where(tests["q_value"] < MAX_Q_VALUE, np.sign(tests["effect"]), 0)
    changes = build_change_table(tester, estimates, contrast_indices, tests["p_value"].to_numpy(), signs)
    n_measured = (~np.isnan(view.values)).sum(axis=0)
    return changes.assign(detected=compute_detection_mask(view).sum(axis=0) / np.maximum(n_measured, 1))


def _find_correlated_features(views: Mapping[str, View], table: pd.DataFrame) -> list[str]:
    """Return the `stand_ins` column: each top marker's most correlated features. `table` has its markers first."""
    if not table["is_marker"].any() or len(next(iter(views.values())).values) < _MIN_CORRELATION_SAMPLES:
        return [""] * len(table)
    features = pd.concat({name: view.features.to_series() for name, view in views.items()}).index
    labels = np.array([f"{view}:{feature}" for view, feature in features], dtype=object)
    values = np.hstack([view.values for view in views.values()])
    values /= np.maximum(np.linalg.norm(values, axis=0), 1e-12)
    marker_indices = features.get_indexer(table.index[table["is_marker"]][:_MAX_MARKERS_TO_CORRELATE])
    cells = []
    for chunk in np.array_split(marker_indices, len(marker_indices) // _CORRELATION_CHUNK_SIZE + 1):
        for marker_index, correlations in zip(chunk, np.abs(values[:, chunk].T @ values), strict=True):
            correlations[marker_index] = 0
            candidates = np.flatnonzero(correlations >= _MIN_FEATURE_CORRELATION)
            strongest = candidates[np.argsort(-correlations[candidates], kind="stable")][:_MAX_CORRELATED_FEATURES]
            cells.append("; ".join(labels[strongest]))
    return cells + [""] * (len(table) - len(cells))
