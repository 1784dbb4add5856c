"""Studies and validations whose site is associated with the outcome."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import polyomic as po
from tests.helpers.sites import SITE_ROLES, make_site_cohort, simulate_site_tables

pytestmark = pytest.mark.usefixtures("stub_svg_rendering")


def run_study(cohort, **settings):
    return po.run(cohort, **{"models": "linear", "folds": 3, "markers": False, "jobs": 1} | settings)


def test_study_tables_follow_from_weights_of_predictions():
    result = run_study(make_site_cohort(effect=0.6))
    predictions = result.predictions.query("model == 'linear'")
    cases = predictions.query("truth == 'case'")
    headline = result.primary.loc["linear"]
    fold_aucs = [
        roc_auc_score(fold["truth"] == "case", fold["p_case"], sample_weight=fold["weight"])
        for _, fold in predictions.groupby("fold")
    ]
    confounder = result.tables["confounders"].query("model == 'linear'").iloc[0]
    sensitivity = result.tables["decisions"].query("metric == 'sensitivity'")["value"].item()

    assert headline["beats_chance"] == "yes"
    assert headline["value"] == pytest.approx(np.mean(fold_aucs), abs=0.01)
    assert sensitivity == pytest.approx(np.average(cases["decision"] == "case", weights=cases["weight"]))
    assert confounder["is_standardised"]
    assert confounder[["value", "low", "high"]].tolist() == headline[["value", "low", "high"]].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("task", SITE_ROLES)
def test_headline_is_at_chance_if_only_site_predicts_outcome(task):
    result = run_study(make_site_cohort(task, effect=0))
    headline = result.primary.loc["linear"]

    assert headline["low"] <= (0 if task == "regression" else 0.5) <= headline["high"]
    assert headline["beats_chance"] != "yes"
    assert "decisions" in result.tables


@pytest.mark.slow
def test_study_finishes_with_sites_held_out_and_permutations():
    result = run_study(make_site_cohort(), folds="site", permutations=2)

    assert result.primary.loc["linear", "beats_chance"] == "yes"
    assert result.tables["permutation"]["value"][0] == pytest.approx(result.primary.loc["linear", "value"])


@pytest.mark.parametrize("task", SITE_ROLES)
def test_validation_gives_no_credit_for_learned_site(task):
    model = po.Linear().fit(make_site_cohort(task, effect=0, roles={"confounders": ["none"]}))
    views, samples = simulate_site_tables(400, effect=0, seed=1)
    outcome_columns = list(SITE_ROLES[task].values())
    pooled = po.predict(model, po.Cohort(views, samples[outcome_columns])).scores.iloc[0]
    validation = po.predict(model, po.Cohort(views, samples[[*outcome_columns, "site"]]))
    within = validation.scores.iloc[0]

    assert pooled["beats_chance"] == "yes"
    assert within["beats_chance"] == "confounded"
    assert within["low"] < (0 if task == "regression" else 0.5)
    assert any("the scores are within them" in note for note in validation.notes)
