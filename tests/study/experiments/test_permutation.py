"""The permutation test."""

import numpy as np
import pandas as pd
import pytest

from polyomic.study.experiments.permutation import permute_groups_within_folds
from tests.helpers.cohorts import make_small_cohort
from tests.study.helpers import run_quick_study

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.slow
@pytest.mark.usefixtures("two_inner_folds")
def test_permutation_test_is_significant_only_with_signal():
    def compute_p_values(effect):
        result = run_quick_study(make_small_cohort(n=50, effect=effect), models="svm", permutations=19)
        assert "19 shuffled outcomes" in result.answers()[-1]
        return result.tables["permutation"].set_index("metric")["p_value"]

    assert compute_p_values(1)[["auc", "brier"]].tolist() == [0.05, 0.05]
    assert compute_p_values(0)["auc"] > 0.1


def test_permute_groups_within_folds_keeps_folds_and_groups_whole():
    groups = np.repeat(np.arange(20), np.arange(20) % 2 + 2)
    order = permute_groups_within_folds(groups // 10, groups, np.random.default_rng(0))
    assert sorted(order) == list(range(50))
    assert (groups[order] // 10 == groups // 10).all()
    assert (pd.Series(groups[order]).groupby(groups).nunique() == 1).all()
    assert (groups[order] != groups).mean() > 0.5
