"""Models and selectors on cohorts whose site is associated with the outcome."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import polyomic as po
from polyomic.models import make_model
from polyomic.models.core.training_set import TrainingSet
from polyomic.selection import make_selector
from tests.helpers.sites import MARKERS, SITE_ROLES, make_site_cohort, measure_site_gap, simulate_site_tables

UNADJUSTED = {"confounders": ["none"]}


@pytest.mark.parametrize("task", SITE_ROLES)
def test_linear_does_not_learn_site(task):
    assert abs(measure_site_gap(po.Linear().fit(make_site_cohort(task, roles=UNADJUSTED)))) > 1
    assert abs(measure_site_gap(po.Linear().fit(make_site_cohort(task)))) < 0.5


@pytest.mark.parametrize(
    "name",
    [
        "fusion",
        "diablo",
        "svm",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("forest", "sdgcca")),
    ],
)
def test_model_does_not_learn_site(name):
    model = make_model(name).fit(make_site_cohort())
    views, samples = simulate_site_tables(400, skew=0, seed=1)

    assert abs(measure_site_gap(model)) < 0.5
    assert roc_auc_score(samples["label"] == "case", model.predict_proba(po.Cohort(views))[:, 0]) > 0.8


def test_panel_selects_markers_and_no_site_feature():
    def list_features(roles):
        return set(po.Panel(5).fit(make_site_cohort(roles=roles)).signature()["feature"])

    assert list_features(None) >= MARKERS
    assert not list_features(UNADJUSTED) >= MARKERS


@pytest.mark.parametrize("name", ["anova", "fsd"])
def test_selector_prefers_markers_to_site_features(name):
    def count_site_features(roles):
        cohort = make_site_cohort(n_samples=300, roles=roles)
        selected = set(make_selector(name).fit_transform(cohort).views["v"].features)
        assert roles or selected >= MARKERS
        return sum("f05" <= feature < "f30" for feature in selected)

    assert count_site_features(None) < count_site_features(UNADJUSTED)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_site_unrelated_to_outcome_changes_no_prediction(task):
    views, samples = simulate_site_tables(skew=0)
    # Alternating along the outcome makes the two sites alike.
    order = samples.sort_values(list(SITE_ROLES[task].values())[::-1]).index
    samples.loc[order, "site"] = np.resize(["A", "B"], len(samples))
    cohort = po.Cohort(views, samples, **SITE_ROLES[task])
    expected = po.Linear().fit(po.Cohort(views, samples, **SITE_ROLES[task], **UNADJUSTED)).raw_scores(cohort)

    assert_array_equal(po.Linear().fit(cohort).raw_scores(cohort), expected)


def test_site_that_is_covariate_stays_in_predictor():
    cohort = make_site_cohort(roles={"covariates": ["site"]})

    assert not TrainingSet(cohort).nuisance_terms
    assert "site=B" in set(po.Panel(5).fit(cohort).signature()["feature"])


def test_run_order_is_fitted_as_nuisance_term():
    views, samples = simulate_site_tables()
    run_order = samples["site"].isin(["B", "D"]).rank(method="first")
    cohort = po.Cohort(views, samples[["label"]].assign(run_order=run_order), outcome="label")

    assert abs(measure_site_gap(po.Linear().fit(cohort))) < 0.5


def test_probabilities_and_cutoff_hold_in_every_site():
    model = po.Linear(cutoff="sensitivity=0.8").fit(make_site_cohort(n_samples=600))
    views, samples = simulate_site_tables(4000, skew=0, seed=1)
    samples["risk"] = model.predict_proba(po.Cohort(views))[:, 0]
    is_detected = (model.predict(po.Cohort(views)) == samples["label"])[samples["label"] == "case"]

    assert_allclose(samples.groupby("site")["risk"].mean(), 0.5, atol=0.07)
    assert_allclose(is_detected.groupby(samples["site"]).mean(), 0.8, atol=0.08)


def test_prediction_intervals_cover_patients_of_unknown_site():
    model = po.Linear().fit(make_site_cohort("regression", n_samples=400))
    views, samples = simulate_site_tables(2000, seed=1)
    errors = model.predict(po.Cohort(views)) - samples["number"]

    assert errors.mean() == pytest.approx(0, abs=0.15)
    assert (errors.abs() <= model.predictor_.link.margin).mean() == pytest.approx(0.9, abs=0.05)


def test_inner_fold_ignores_its_held_out_outcomes():
    data = TrainingSet(make_site_cohort())
    fold = data.folds[0]
    data.target = np.where(fold.train_mask[:, None], data.target, 1 - data.target)
    refitted = data._build_fold(fold.train_mask, fold.seed)

    assert_allclose(refitted.blocks["v"].values, fold.blocks["v"].values, atol=1e-5)
    assert_array_equal(fold.blocks["v"].values[~fold.train_mask], data.blocks["v"].values[~fold.train_mask])
    assert_allclose(fold.compute_gram(), fold.blocks["v"].values @ fold.blocks["v"].values.T, atol=1e-3)


def test_inner_folds_of_whole_sites_do_not_learn_site():
    cohort = make_site_cohort()
    data = TrainingSet(cohort, sites=np.arange(len(cohort)) % 4)

    assert data.is_split_by_site
    assert abs(measure_site_gap(po.Linear().fit_calibrated(data).predictor)) < 0.5
