"""Studies that hold out one site at a time."""

import numpy as np
import pytest

import polyomic as po
from polyomic.study.config import StudyConfig
from polyomic.study.planning import plan_study
from tests.helpers.clinical_data import run_linear_study
from tests.helpers.cohorts import ROLES, make_small_tables

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def make_multi_site_cohort(site_sizes, task="classification", **roles):
    views, samples = make_small_tables(sum(site_sizes))
    samples["centre"] = np.repeat([f"c{index}" for index in range(len(site_sizes))], site_sizes)
    return po.Cohort(views, samples, group="none", **ROLES[task] | roles)


@pytest.mark.parametrize(("column", "expected"), [("centre", True), ("fold", False)])
def test_inner_folds_keep_levels_together_unless_column_is_named_fold(column, expected):
    cohort = make_multi_site_cohort([20, 30, 25, 15])
    plan = plan_study(cohort, StudyConfig(models="linear", folds=column), {}, po.Preprocessor())[0]

    training_set = plan.build_training_set(plan.splits[0], "none")

    levels = training_set.cohort.samples[column]
    is_disjoint = [set(levels[fold.train_mask]).isdisjoint(levels[~fold.train_mask]) for fold in training_set.folds]
    assert all(is_disjoint) == expected


@pytest.mark.parametrize("task", ROLES)
def test_study_runs_with_two_sites(task):
    result = run_linear_study(make_multi_site_cohort([50, 40], task, batch="centre"), folds="centre")

    assert result.primary.at["linear", "beats_chance"] == "yes"
    assert result.tables["sites"]["low"].min() > result.primary_metric.chance_level
    notes = " ".join(result.get_notes("sites"))
    assert "inner folds mix them" in notes
    assert "stays uncorrected in 'cnv', 'rna'" in notes


def test_study_names_sites_that_cannot_be_scored():
    result = run_linear_study(make_multi_site_cohort([40, 40, 1, 1, 1]), folds="centre")

    assert "3 sites with 3 samples in all cannot be scored ('c2', 'c3', 'c4')" in result.get_notes("sites")[0]
    assert "3 are too small or uniform to score" in " ".join(result.answers())
