"""Performance within subgroups, and the heterogeneity test."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.analysis.clinical.subgroups import assign_subgroups, score_by_level
from tests.helpers.clinical_data import run_linear_study, score_binary_predictions, simulate_scored_predictions
from tests.helpers.cohorts import ROLES, make_small_cohort

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


@pytest.mark.parametrize("task", ROLES)
def test_heterogeneity_test_holds_its_level_and_detects_noisy_subgroup(task):
    levels = pd.Series(np.repeat(list("abcd"), [90, 60, 24, 6]), dtype="category")

    def is_significant(seed, level_b_noise_sd):
        scored = simulate_scored_predictions(task, 180, seed, np.where(levels == "b", level_b_noise_sd, 0.7))
        return score_by_level(scored, levels, with_calibration=False)["p_differ"].iloc[0] < 0.05

    assert sum(is_significant(seed, 0.7) for seed in range(40)) <= 4
    assert sum(is_significant(seed, 9) for seed in range(5)) >= 3


@pytest.mark.parametrize("groups_per_site", [1, 2])
def test_heterogeneity_test_is_absent_or_valid_for_few_groups(groups_per_site):
    rng = np.random.default_rng(0)
    indices = np.arange(120)
    y = indices % 2 == 1
    groups = indices * groups_per_site // 40
    sites = pd.Series(pd.Categorical(indices // 40))
    replicates = [score_binary_predictions(y, y + rng.normal(size=120), groups) for _ in range(20)]

    table = pd.concat(score_by_level(scored, sites, with_calibration=False) for scored in replicates)

    assert (table["p_differ"] < 0.05).mean() <= 0.1
    assert table[["p_differ", "i_squared"]].isna().all(axis=None) == (groups_per_site == 1)
    assert (table["high"] - table["low"]).min() > 0.2


def test_subgroup_table_scores_held_out_predictions():
    result = run_linear_study(make_small_cohort(n=120, effect=0.3), subgroups="sex, age")

    table = result.tables["subgroups"].set_index(["column", "metric", "level"]).sort_index()
    women = result.held_out().query("sex == 'f'")
    case_scores = women.query("truth == 'case'")["p_case"].to_numpy()
    control_scores = women.query("truth == 'control'")["p_case"].to_numpy()
    assert table.at[("sex", "auc", "f"), "value"] == pytest.approx((case_scores[:, None] > control_scores).mean())
    assert table.at[("sex", "calibration_slope", "f"), "n_samples"] == len(women)
    assert len(table.loc["age", "auc"]) == 3


@pytest.mark.parametrize(("column", "message"), [("sx", "Did you mean 'sex'"), ("label", "cannot make subgroups")])
def test_study_rejects_unknown_column_and_outcome_as_subgroups(column, message):
    with pytest.raises(po.InputError, match=message):
        run_linear_study(make_small_cohort(), subgroups=[column])


def test_assign_subgroups_error_names_setting():
    with pytest.raises(po.InputError, match="Remove it from `subgroups`") as error_info:
        assign_subgroups(make_small_cohort(), "label")

    assert (error_info.value.code, error_info.value.setting) == ("invalid_setting", "subgroups")
