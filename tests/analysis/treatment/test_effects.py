"""The comparison of arms, given fixed predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel

import polyomic as po
from polyomic.analysis.clinical.added_value import AdjustmentSet
from polyomic.analysis.treatment.balance import ArmAssignment
from polyomic.analysis.treatment.effects import TreatmentAnalysis
from polyomic.predictor.benefit import get_benefit_sign
from polyomic.stats.tasks import make_task
from tests.helpers.trials import make_trial_cohort, make_trial_tables


def compare_arms(cohort, prognosis, effect):
    y = cohort.get_outcome()
    task = make_task(y, cohort.task, cohort.roles, 1.0)
    is_treated = (cohort.covariates["arm"] != cohort.roles.control_arm).to_numpy()
    sign = get_benefit_sign(vars(cohort.roles))
    predictions = pd.DataFrame({"prognosis": np.asarray(prognosis), "effect": np.asarray(effect)})
    analysis = TreatmentAnalysis(
        cohort,
        AdjustmentSet(task, y, cohort.groups, cohort.covariates, (), 1),
        task.fit_null_link(y),
        sign,
        ArmAssignment.fit(cohort, is_treated, {}, 1.0),
        ("placebo", "drug"),
        predictions.assign(benefit=sign * predictions["effect"], repeat=1, fold=1),
    )
    return analysis.build_tables()


def get_variation_z(tables):
    return tables["treatment"]["z"].iloc[1]


# R 4 on `make_trial_tables(interaction=0)`, with `arm + gene0 + age` in lm, glm, coxph(ties = "breslow") and
# MASS::polr, and Wald intervals. Then each arm's mean, or 1 − survfit at time 1. The tolerance is for the weak prior
# and the stopping rule of `estimate_log_ratios`.
@pytest.mark.parametrize(
    ("task", "effect", "observed"),
    [
        ("regression", [-0.6412, -1.1067, -0.1756], [10.6167, 9.6665]),
        ("classification", [0.6756, 0.3864, 1.1814], [0.582, 0.4746]),
        ("survival", [0.7898, 0.5897, 1.0577], [0.6962, 0.5553]),
        ("ordinal", [0.6819, 0.4123, 1.128], [2.1148, 1.9407]),
    ],
)
def test_average_effect_matches_r(task, effect, observed):
    views, samples = make_trial_tables(interaction=0)
    tables = compare_arms(make_trial_cohort(task, (views, samples)), views["rna"]["gene0"], views["rna"]["gene1"])
    row = tables["treatment_effects"].iloc[0]
    assert row[["effect", "effect_low", "effect_high"]].tolist() == pytest.approx(effect, rel=0.03)
    assert [row["observed_control"], row["observed_treated"]] == pytest.approx(observed, abs=1e-4)
    sign = -1 if task == "survival" else 1
    assert row["benefit"] == pytest.approx(sign * (observed[1] - observed[0]), abs=2e-4)
    assert np.sign(tables["treatment"]["z"].iloc[0]) == -sign


@settings(max_examples=4)
@given(st.sampled_from(["classification", "regression", "survival"]), st.integers(0, 1000))
def test_effects_are_mirrored_when_control_arm_is_swapped(task, seed):
    views, samples = make_trial_tables(120, seed=seed)
    prognosis, effect = views["rna"]["gene0"], views["mutation"]["NPM1"] + 0.1 * views["rna"]["gene1"]
    tables = compare_arms(make_trial_cohort(task, (views, samples)), prognosis, effect)
    swapped = compare_arms(make_trial_cohort(task, (views, samples), control_arm="drug"), prognosis, -effect)
    assert swapped["treatment"]["z"].tolist() == pytest.approx(tables["treatment"]["z"] * [-1, 1], abs=0.01)
    benefits = [result["treatment_effects"]["benefit"].to_numpy() for result in (tables, swapped)]
    assert benefits[1][[0, 3, 2, 1]] == pytest.approx(-benefits[0], nan_ok=True)


def test_variation_is_not_claimed_for_noncollapsible_hazard_ratio_in_large_trial():
    rng = np.random.default_rng(0)
    measured, unmeasured = rng.standard_normal((2, 20_000))
    arm = rng.integers(2, size=len(measured))
    times = rng.exponential(np.exp(1 - 1.5 * measured - unmeasured + 1.5 * arm))
    samples = pd.DataFrame({"arm": arm, "time": np.minimum(times, 3), "event": times < 3}).rename(index="s{}".format)
    cohort = po.Cohort({"rna": samples[[]].assign(x=measured)}, samples, time="time", event="event", treatment="arm")
    tables = compare_arms(cohort, measured, measured)
    # The attenuation is there, with the hazard ratio nearer 1 at high risk.
    effects = tables["treatment_effects"].set_index("group")
    assert effects["effect_low"]["lowest third"] > effects["effect"]["highest third"]
    assert tables["treatment"]["verdict"].tolist() == ["yes", "not shown"]


@pytest.mark.parametrize("role", ["covariate", "site"])
def test_variation_is_not_claimed_for_proxy_of_known_column(role):
    views, samples = make_trial_tables()
    npm1 = views["mutation"]["NPM1"]
    scores = views["rna"]["gene0"], npm1 + 0.3 * views["rna"]["gene1"]
    assert get_variation_z(compare_arms(make_trial_cohort(tables=(views, samples)), *scores)) > 5
    name = {"covariate": "sex", "site": "site"}[role]
    samples[name] = npm1.map({0: "a", 1: "b"})
    covariates = ["age", name] if role == "covariate" else ["age"]
    cohort = make_trial_cohort(tables=(views, samples), extra_columns=[name], covariates=covariates)
    assert abs(get_variation_z(compare_arms(cohort, *scores))) < 2


def test_intervals_count_each_subject_once():
    views, samples = make_trial_tables(90)
    samples["subject"] = samples.index

    def repeat_rows(table):
        return pd.concat(table.rename(index=f"{{}}v{visit}".format) for visit in range(4))

    widths = []
    for tables in ((views, samples), ({name: repeat_rows(view) for name, view in views.items()}, repeat_rows(samples))):
        cohort = make_trial_cohort(tables=tables, extra_columns=["subject"], group="subject")
        row = compare_arms(cohort, *tables[0]["rna"].to_numpy().T[:2])["treatment_effects"].iloc[0]
        widths.append([row["effect_high"] - row["effect_low"], row["benefit_high"] - row["benefit_low"]])
    assert widths[1] == pytest.approx(widths[0], rel=0.02)


def test_crossover_effect_matches_paired_t_test():
    views, samples = make_trial_tables(80, interaction=0)
    subjects = np.arange(80) // 2
    samples = samples.assign(subject=subjects, arm=["placebo", "drug"] * 40, number=samples["number"] + 3 * subjects)
    cohort = make_trial_cohort(tables=(views, samples), extra_columns=["subject"], group="subject", covariates=[])
    row = compare_arms(cohort, np.zeros(80), views["rna"]["gene1"])["treatment_effects"].iloc[0]
    expected = ttest_rel(*samples["number"].to_numpy().reshape(-1, 2).T[::-1]).confidence_interval()
    assert [row["effect_low"], row["effect_high"]] == pytest.approx(list(expected), abs=0.01)


def test_thirds_are_omitted_if_an_arm_has_few_subjects_in_one():
    views, samples = make_trial_tables(60)
    effect = (samples["arm"] == "drug") + 0.01 * views["rna"]["gene1"]
    tables = compare_arms(make_trial_cohort("survival", (views, samples)), views["rna"]["gene0"], effect)
    assert set(tables["treatment_effects"]["group"]) == set(tables["treatment_curves"]["group"]) == {"all samples"}
