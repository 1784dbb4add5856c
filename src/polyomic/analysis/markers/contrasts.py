"""The table of contrasts: every feature's change and test for each comparison of classes, trend and interaction."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from polyomic.analysis.markers.association import compute_contrast_tests, compute_marker_q_values
from polyomic.analysis.markers.effect_sizes import CHANGE_COLUMNS, build_change_table, estimate_contrast_changes
from polyomic.analysis.markers.interactions import run_interaction_tests
from polyomic.analysis.markers.moderator import Moderator
from polyomic.analysis.markers.view_tests import ViewTester, concatenate_views
from polyomic.parallel import WorkerPool
from polyomic.stats.contrasts import list_contrasts
from polyomic.stats.multitest import MAX_Q_VALUE
from polyomic.stats.wald import compute_signed_z_scores

_CONTRAST_COLUMNS = ["view", "feature", "contrast", *CHANGE_COLUMNS, "change_unit", "p_value", "q_value"]


def build_contrast_table(
    testers: Mapping[str, ViewTester], workers: WorkerPool, interaction: pd.Series | None = None
) -> pd.DataFrame:
    """Return a row for each contrast and each feature that it could test, by contrast and then by p-value.

    `interaction` is a column of the sample table, in the order of the cohort's samples. The false discovery rate is
    controlled within each contrast, over all views.
    """
    if not testers:
        return pd.DataFrame(columns=_CONTRAST_COLUMNS)
    tables = list(_iter_outcome_tables(testers, workers))
    if interaction is not None:
        tables += _iter_interaction_tables(testers, interaction)
    tables = [table.dropna(subset="p_value").sort_values("p_value", kind="stable") for table in tables]
    return pd.concat(tables).reset_index()[_CONTRAST_COLUMNS]


def compute_contrast_z_scores(
    testers: Mapping[str, ViewTester], workers: WorkerPool, interaction: pd.Series | None = None
) -> pd.DataFrame:
    """Return the signed normal deviates of the p-values, as (view, feature) × contrasts, with NaN if untested."""
    return _collect_statistics(testers, workers, interaction)[1]


def list_contrast_tests(
    testers: Mapping[str, ViewTester], workers: WorkerPool, interaction: pd.Series | None = None
) -> pd.DataFrame:
    """Return `p_value` and the sign `direction` by (view, feature, contrast), without estimating any change."""
    p_values, z_scores = _collect_statistics(testers, workers, interaction)
    stacked = p_values.rename_axis(columns="contrast").stack()
    return pd.DataFrame({"p_value": stacked, "direction": np.sign(z_scores.to_numpy(float)).ravel()})


def _collect_statistics(
    testers: Mapping[str, ViewTester], workers: WorkerPool, interaction: pd.Series | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the p-values and their signed normal deviates, each as (view, feature) × contrasts."""
    p_value_tables, z_score_tables = {}, {}
    for name, tests in compute_contrast_tests(testers, workers).items():
        tester = testers[name]
        task = tester.adjusted_design.task
        names = [contrast.name for contrast in list_contrasts(task)]
        p_values, z_scores = tests.p_values, compute_signed_z_scores(tests.p_values, tests.effects)
        if interaction is not None:
            moderator = Moderator.from_column(interaction, task)
            interaction_tests = run_interaction_tests(tester, moderator)
            names += [contrast.name for contrast in moderator.contrasts]
            p_values = np.vstack([p_values, interaction_tests.p_values])
            z_scores = np.vstack([z_scores, interaction_tests.z_scores])
        p_value_tables[name] = pd.DataFrame(p_values.T, tester.normalised_view.features, names)
        z_score_tables[name] = pd.DataFrame(z_scores.T, tester.normalised_view.features, names)
    return concatenate_views(p_value_tables, []), concatenate_views(z_score_tables, [])


def _iter_outcome_tables(testers: Mapping[str, ViewTester], workers: WorkerPool) -> Iterator[pd.DataFrame]:
    tests = compute_contrast_tests(testers, workers)
    estimates = estimate_contrast_changes(testers, workers, tests)
    for index, contrast in enumerate(list_contrasts(next(iter(testers.values())).adjusted_design.task)):
        table = _build_test_table(testers, {name: tests[name].p_values[index] for name in testers})
        changes = {}
        for name, tester in testers.items():
            signs = np.where(table["q_value"].loc[name] < MAX_Q_VALUE, np.sign(tests[name].effects[index]), 0)
            indices = np.full(len(signs), index)
            changes[name] = build_change_table(tester, estimates[name], indices, tests[name].p_values[index], signs)
        yield pd.concat([table, pd.concat(changes.values()).set_axis(table.index)], axis=1).assign(
            contrast=contrast.name
        )


def _iter_interaction_tables(testers: Mapping[str, ViewTester], interaction: pd.Series) -> Iterator[pd.DataFrame]:
    moderator = Moderator.from_column(interaction, next(iter(testers.values())).adjusted_design.task)
    tests = [run_interaction_tests(tester, moderator) for tester in testers.values()]
    units = np.concatenate([view_tests.units for view_tests in tests])
    for index, contrast in enumerate(moderator.contrasts):
        p_values = {name: view_tests.p_values[index] for name, view_tests in zip(testers, tests, strict=True)}
        changes = np.hstack([view_tests.changes[:, index] for view_tests in tests])
        columns = dict(zip(CHANGE_COLUMNS, changes, strict=True))
        yield _build_test_table(testers, p_values).assign(contrast=contrast.name, change_unit=units, **columns)


def _build_test_table(testers: Mapping[str, ViewTester], p_values: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Return the p-values and q-values of one contrast, in the order of the testers and their features."""
    tables = {
        name: pd.DataFrame({"p_value": p_values[name]}, testers[name].normalised_view.features) for name in testers
    }
    table = concatenate_views(tables, [])
    return table.assign(q_value=compute_marker_q_values(table["p_value"]))
