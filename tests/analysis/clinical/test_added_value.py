"""The score test of the omics' added value, and its verdicts."""

import numpy as np
import pandas as pd
import pytest

from polyomic.analysis.clinical.added_value import AdjustmentSet, compute_directional_p_value, decide_verdict
from polyomic.stats.tasks import make_task
from tests.helpers.clinical_data import AGE_EFFECTS, make_adjustment_set, make_age_cohort, make_pairs, run_linear_study
from tests.helpers.cohorts import ROLES, read_shared_cohort

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")


def compute_age_proxy_z(cohort):
    task = make_task(cohort.y, cohort.task)
    scores = cohort.views["age_proxy"].values[:, :1] * ([-1, 1] if task.n_outputs == 2 else 1)
    adjustment_set = AdjustmentSet(task, cohort.y, cohort.groups, cohort.covariates, [], variance_inflation=1)
    return adjustment_set.compute_added_value_z(scores, adjust_for_confounders=False)


@pytest.mark.parametrize("task", ROLES)
@pytest.mark.parametrize("age_effect", AGE_EFFECTS)
def test_added_value_z_is_standard_normal_for_proxy_of_covariate(task, age_effect):
    z_scores = np.array([compute_age_proxy_z(make_age_cohort(task, age_effect, 150, seed)) for seed in range(25)])

    assert abs(z_scores.mean()) < 0.6
    assert 0.6 < z_scores.std() < 1.4


def test_added_value_z_equals_sign_flip_bound_for_equal_contributions():
    y, groups = make_pairs(4)
    adjustment_set = make_adjustment_set(y, groups, pd.DataFrame(index=range(8)))

    z = adjustment_set.compute_added_value_z(np.outer(y - 0.5, [-1, 1]), adjust_for_confounders=False)

    assert compute_directional_p_value(z) == pytest.approx(2 / 2**4)


@pytest.mark.parametrize(
    ("unadjusted_p", "adjusted_p", "expected"),
    [(0.01, 0.01, "yes"), (0.01, 0.05, "confounded"), (0.05, 0.01, "not shown"), (np.nan, 0.01, "not shown")],
)
def test_decide_verdict_requires_both_p_values_to_be_significant(unadjusted_p, adjusted_p, expected):
    assert decide_verdict(unadjusted_p, adjusted_p) == expected


@pytest.mark.slow
@pytest.mark.parametrize("task", ROLES)
def test_study_gives_verdict_per_view_with_nonlinear_covariate(task):
    result = run_linear_study(make_age_cohort(task, "quadratic", 300, seed=1, independent_effect=1.0))

    verdicts = result.tables["added_value"].set_index(["beyond", "model"])["verdict"]
    view_verdicts = {"view:age_proxy": "not shown", "view:independent": "yes"}
    assert verdicts["covariates"].to_dict() == {"linear": "yes"} | view_verdicts
    assert verdicts["other views"].to_dict() == view_verdicts
    scores = result.primary["value"]
    assert scores["covariates"] == pytest.approx(scores["view:age_proxy"], abs=0.02)
    assert "The omics add information to age (adjusted p " in " ".join(result.answers())


def test_conclusions_do_not_claim_absence_for_verdict_not_shown():
    conclusions = " ".join(run_linear_study(make_age_cohort("classification", "linear", 60)).answers())

    assert "not shown to add information to age" in conclusions
    assert "does not rule it out" in conclusions
    assert "Nothing was found" not in conclusions
    assert "as well" not in conclusions


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_verdict_is_independent_of_seed_in_ibd_prism():
    cohort = read_shared_cohort("ibd_prism", outcome="label", covariates=["age"])

    for seed in range(2):
        assert run_linear_study(cohort, seed=seed).primary.at["linear", "beats_covariates"] == "yes"
