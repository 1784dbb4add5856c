"""The association of each feature with the outcome, its false discovery rate control, and the rule for a marker."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.analysis.markers.view_rank_tests import (
    run_pairwise_rank_tests,
    run_primary_rank_tests,
    select_best_contrasts,
)
from polyomic.analysis.markers.view_tests import ViewTester, compute_feature_arrays, concatenate_views
from polyomic.parallel import WorkerPool
from polyomic.stats.contrasts import list_pairwise_contrasts, list_primary_contrasts
from polyomic.stats.multitest import MAX_Q_VALUE, compute_q_values

#: The lower end of the range that Meinshausen and Bühlmann (2010) recommend for stability selection, 0.6 to 0.9.
MIN_STABILITY_FREQUENCY = 0.6
_TEST_COLUMNS = ["p_value", "effect", "direction", "contrast", "frequency"]


class ContrastTests(NamedTuple):
    """Arrays of shape (n_contrasts, n_features)."""

    #: NaN for an untested feature.
    p_values: np.ndarray
    #: Partial correlations.
    effects: np.ndarray
    #: Whether the result is the moderated test's, and not the rank test's.
    is_moderated: np.ndarray


def compute_association_tests(
    testers: Mapping[str, ViewTester], workers: WorkerPool, features: pd.MultiIndex | None = None
) -> pd.DataFrame:
    """Test each feature for association with the outcome, and decide which are markers.

    Parameters
    ----------
    testers : mapping of str to ViewTester
    workers : WorkerPool
    features : MultiIndex, optional
        The (view, feature) pairs to test, by default all. The false discovery rate is controlled over these.

    Returns
    -------
    DataFrame
        Indexed by (view, feature), in sorted order. `p_value` is NaN for an untested feature, and `contrast` names the
        comparison that `effect` and `direction` refer to. docs/markers.md describes the other columns.
    """
    masks = {name: _select_features(name, tester, features) for name, tester in testers.items()}
    rank_masks = {name: mask & (testers[name].rank_test_weights > 0) for name, mask in masks.items()}
    rank_tests = compute_feature_arrays(testers, workers, "Testing features", run_primary_rank_tests, rank_masks)
    tables = {name: _summarise_view(tester, rank_tests.get(name))[masks[name]] for name, tester in testers.items()}
    tests = concatenate_views(tables, _TEST_COLUMNS).sort_index()
    tests["q_value"] = compute_marker_q_values(tests["p_value"])
    return tests.assign(is_marker=select_markers(tests))


def compute_marker_q_values(p_values: pd.Series) -> pd.Series:
    """Control the false discovery rate of `p_values`, indexed by (view, feature). NaN is no test, and gets 1."""
    return compute_q_values(p_values)


def select_markers(tests: pd.DataFrame) -> pd.Series:
    """Return whether each row is a marker, from its `q_value` and, unless that is NaN, its `frequency`."""
    return (tests["q_value"] < MAX_Q_VALUE) & ~(tests["frequency"] < MIN_STABILITY_FREQUENCY)


def compute_contrast_tests(testers: Mapping[str, ViewTester], workers: WorkerPool) -> dict[str, ContrastTests]:
    """Return each view's tests of the contrasts of `list_contrasts`."""
    masks = {name: tester.rank_test_weights > 0 for name, tester in testers.items()}
    primary = compute_feature_arrays(testers, workers, "Testing features", run_primary_rank_tests, masks)
    pair_masks = {name: masks[name] for name in testers if list_pairwise_contrasts(testers[name].adjusted_design.task)}
    pairwise = compute_feature_arrays(testers, workers, "Testing pairs of classes", run_pairwise_rank_tests, pair_masks)
    results = {}
    for name, tester in testers.items():
        parts = [arrays[name][:2] for arrays in (primary, pairwise) if name in arrays]
        rank_p_values, rank_effects = np.concatenate(parts, axis=1) if parts else np.full((2, 1, 1), np.nan)
        if tester.is_moderated:
            moderated = tester.moderated_tests
            p_values, is_moderated = _combine_p_values(moderated.p_values, rank_p_values, tester.rank_test_weights)
            results[name] = ContrastTests(
                p_values, np.where(is_moderated, moderated.effects, rank_effects), is_moderated
            )
        else:
            results[name] = ContrastTests(rank_p_values, rank_effects, np.zeros(rank_p_values.shape, dtype=bool))
    return results


def format_directions(phrases: np.ndarray | str, effects: np.ndarray) -> np.ndarray:
    """Return a label such as "higher in case" for each effect. `phrases` are those of the contrasts."""
    return np.where(effects > 0, "higher ", "lower ").astype(object) + phrases


def _select_features(view: str, tester: ViewTester, features: pd.MultiIndex | None) -> np.ndarray:
    view_features = tester.normalised_view.features
    if features is None:
        return np.ones(len(view_features), dtype=bool)
    return view_features.isin(features.get_level_values(1)[features.get_level_values(0) == view])


def _summarise_view(tester: ViewTester, rank_tests: np.ndarray | None) -> pd.DataFrame:
    """Return each feature's overall p-value, with its most significant primary contrast."""
    contrasts = list_primary_contrasts(tester.adjusted_design.task)
    features = tester.normalised_view.features
    indices = np.arange(len(features))
    if rank_tests is None:
        rank_tests = np.full((3, 1, len(features)), np.nan)
    best = select_best_contrasts(rank_tests[0], rank_tests[1])
    p_values, effects, frequencies = rank_tests[:, best, indices]
    p_values = np.minimum(p_values * len(contrasts), 1)
    if tester.is_moderated:
        tests = tester.moderated_tests
        moderated_best = select_best_contrasts(tests.p_values[: len(contrasts)], tests.effects[: len(contrasts)])
        # The F-test does not say which class differs, so the reported contrast must be at least as significant.
        overall_p_values = np.maximum(tests.overall_p_values, tests.p_values[moderated_best, indices])
        p_values, is_moderated = _combine_p_values(overall_p_values, p_values, tester.rank_test_weights)
        best = np.where(is_moderated, moderated_best, best)
        effects = np.where(is_moderated, tests.effects[moderated_best, indices], effects)
    effects = np.nan_to_num(effects)
    names, phrases = np.array([(contrast.name, contrast.phrase) for contrast in contrasts], dtype=object)[best].T
    columns = p_values, effects, format_directions(phrases, effects), names, frequencies
    return pd.DataFrame(dict(zip(_TEST_COLUMNS, columns, strict=True)), features)


def _combine_p_values(
    moderated_p_values: np.ndarray, rank_p_values: np.ndarray, rank_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the p-values of the weighted Simes test of the two, and whether the moderated test is the stronger."""
    moderated = moderated_p_values / np.where(rank_weights < 1, 1 - rank_weights, np.nan)
    rank = rank_p_values / np.where(rank_weights > 0, rank_weights, np.nan)
    smaller = np.fmin(moderated, rank)
    return np.fmin(np.minimum(smaller, 1), np.maximum(moderated_p_values, rank_p_values)), smaller == moderated
