"""Horizons, covariates and fold counts that cannot support a result are rejected, with a remedy that works."""

import re

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from tests.helpers.cohorts import make_small_tables


def make_balanced_cohort(class_size):
    views, samples = make_small_tables(2 * class_size)
    return po.Cohort(views, samples[[]].assign(label=["case", "control"] * class_size), outcome="label")


def run_linear_study(cohort, folds):
    return po.run(cohort, models="linear", folds=folds, markers=False, jobs=1)


def test_fit_rejects_horizon_beyond_follow_up():
    with pytest.raises(po.InputError, match="follow-up ends"):
        po.Linear(horizon=1e6).fit(po.Cohort(*make_small_tables(), time="time", event="event"))


@pytest.mark.parametrize("n_recorded", [0, 3])
def test_run_rejects_nearly_empty_covariate(n_recorded):
    views, samples = make_small_tables()
    samples["bmi"] = pd.Series(np.arange(n_recorded) + 20.5, samples.index[:n_recorded], dtype=float)

    with pytest.raises(po.InputError, match=f"bmi has a value in {n_recorded} of 80 samples"):
        po.run(po.Cohort(views, samples, outcome="label", covariates=["age", "bmi"]), models="linear")


def test_run_makes_no_claim_about_constant_covariate():
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples.assign(sex="f"), outcome="label", covariates=["age", "sex"])
    study = run_linear_study(cohort, folds=2)

    assert "The omics add information to age (" in " ".join(study.answers())
    assert any("sex" in flag for flag in study.check.flags)


@pytest.mark.parametrize(("class_size", "folds"), [(4, 2), (4, 5), (5, 2), (6, 10)])
def test_run_suggests_fold_count_that_works(class_size, folds):
    cohort = make_balanced_cohort(class_size)
    with pytest.raises(po.InputError) as error:
        run_linear_study(cohort, folds)

    suggested_folds = int(re.findall(r"folds[= ](\d+)", str(error.value))[-1])
    assert run_linear_study(cohort, suggested_folds).fold_scores["fold"].max() == suggested_folds
