"""Splines and log transforms of covariates."""

import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.models.core.training_set import TrainingSet
from tests.helpers.clinical_data import make_age_cohort, simulate_outcomes
from tests.helpers.cohorts import ROLES


@pytest.mark.parametrize("task", ROLES)
def test_covariate_model_has_hinge_terms_only_for_nonlinear_effect(task):
    def has_hinge_terms(age_effect, seed):
        node = TrainingSet(make_age_cohort(task, age_effect, 200, seed)).working_residuals.covariate_model.node
        return node.scale[node.is_hinge].any()

    assert all(has_hinge_terms("quadratic", seed) for seed in range(3))
    assert sum(has_hinge_terms("linear", seed) for seed in range(10)) <= 3


def test_covariate_model_log_transforms_skewed_covariate():
    rng = np.random.default_rng(0)
    latent = rng.standard_normal(150)
    samples = simulate_outcomes(2 * latent, rng).assign(crp=np.exp(1.5 * latent))
    views = {"v": pd.DataFrame(rng.standard_normal((150, 2)))}
    cohort = po.Cohort(views, samples, outcome="number", covariates=["crp"])

    terms = po.Panel(1).fit(cohort).signature().query("feature == 'crp'")

    assert terms["transform"].tolist() == ["log2(x)"]
    assert terms["weight"].item() == pytest.approx(2 / 1.5 * np.log(2), rel=0.2)
