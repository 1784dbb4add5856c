"""The change that a study could have detected, which says how much an empty list of markers means."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from polyomic.analysis.markers.effect_sizes import convert_log_ratios, describe_change_units, estimate_feature_changes
from polyomic.analysis.markers.view_rank_tests import run_primary_rank_tests
from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.stats.contrasts import list_primary_contrasts
from polyomic.stats.multitest import MAX_Q_VALUE

#: The conventional target.
POWER = 0.8
#: The asymptotic efficiency of a rank test relative to the t-test, for normal values: 3 / π.
_RANK_EFFICIENCY = 3 / np.pi
#: The median of this many features is accurate to a few per cent.
_SUFFICIENT_FEATURE_COUNT = 300
_COLUMNS = ["view", "test", "n_tested", "change", "change_unit"]


class _TypicalFeature(NamedTuple):
    """The medians over a view's tested features of the commonest unit, and over the primary contrasts."""

    n_tested: int
    standard_error: float
    degrees_of_freedom: float
    unit: str
    log_base: float
    #: The number of contrasts that a feature's p-value is corrected for.
    n_contrasts: int
    #: The smallest p-value that its test can give.
    min_p_value: float


def estimate_detectable_effects(testers: Mapping[str, ViewTester]) -> pd.DataFrame:
    """Return the change that each view had 80% power to detect in a typical feature, in the unit of `change`.

    The level is the one that a sole marker must reach: the false discovery rate over the number of tests in all
    views. `change` is NaN if no change could reach it. For rank tests, `n_tested` is estimated from a subsample.
    """
    features = {name: _describe_typical_feature(tester) for name, tester in testers.items()}
    n_tests = max(sum(feature.n_tested for feature in features.values()), 1)
    rows = []
    for name, feature in features.items():
        level = MAX_Q_VALUE / n_tests / feature.n_contrasts
        multiple = stdtrit(feature.degrees_of_freedom, [1 - level / 2, POWER]).sum()
        change = multiple * feature.standard_error if feature.min_p_value < level else np.nan
        change = convert_log_ratios(np.array(change), np.array(feature.log_base)).item()
        rows.append((name, testers[name].test_name, feature.n_tested, change, feature.unit))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _describe_typical_feature(tester: ViewTester) -> _TypicalFeature:
    design = tester.adjusted_design
    n_contrasts = len(list_primary_contrasts(design.task))
    n_features = len(tester.binary_mask)
    columns = np.arange(0, n_features, max(1, n_features // _SUFFICIENT_FEATURE_COUNT))
    if tester.is_moderated:
        tests = tester.moderated_tests
        is_tested = ~np.isnan(tests.overall_p_values)
        n_tested, min_p_value = int(is_tested.sum()), 0.0
        columns = np.flatnonzero(is_tested)[:: max(1, n_tested // _SUFFICIENT_FEATURE_COUNT)]
        standard_errors = tests.standard_errors[:n_contrasts, columns]
        degrees_of_freedom = tests.degrees_of_freedom[columns]
        if n_tested and not design.task.is_categorical:
            standard_errors = estimate_feature_changes(tester, columns)[1]
    else:
        is_tested = np.concatenate(
            [~np.isnan(run_primary_rank_tests(tester, chunk)[0, 0]) for chunk in tester.split_columns(columns)]
        )
        n_tested, min_p_value = round(is_tested.mean() * n_features), float(np.exp(design.log_p_value_bound))
        columns = columns[is_tested]
        columns = columns[tester.binary_mask[columns] == (2 * tester.binary_mask[columns].sum() > len(columns))]
        estimates = [estimate_feature_changes(tester, chunk) for chunk in tester.split_columns(columns)]
        _, standard_errors, degrees_of_freedom = np.concatenate(
            [np.empty((3, n_contrasts, 0))] + [chunk[:, :n_contrasts] for chunk in estimates], axis=-1
        )
        standard_errors = standard_errors / np.sqrt(_RANK_EFFICIENCY)
    units, log_bases = describe_change_units(tester)
    index = columns[0] if len(columns) else 0
    medians = [pd.Series(array.ravel()).dropna().median() for array in (standard_errors, degrees_of_freedom)]
    return _TypicalFeature(n_tested, medians[0], medians[1], units[index], log_bases[index], n_contrasts, min_p_value)
