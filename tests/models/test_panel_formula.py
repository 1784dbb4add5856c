"""A panel's features and its signature, and the coefficients of linear models."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import polyomic as po
from polyomic.findings.csv_tables import write_result_table
from tests.helpers.cohorts import ROLES, make_small_cohort, make_small_tables

#: The assay type of each view of `make_assay_tables`.
ASSAY_TYPES = {
    "none": "none",
    "counts": "counts",
    "log_counts": "log_counts",
    "intensity": "intensity",
    "log_intensity": "log_intensity",
    "dropout": "log_intensity",
    "composition": "composition",
    "log_composition": "log_composition",
    "beta": "beta",
    "mutation": "none",
}


@cache
def make_assay_tables(n_samples, seed):
    """Return views of every assay type, with varying depth, zeros, missing values and absent samples.

    The sample table has `crp`, a skewed covariate with a non-linear effect.
    """
    base_views, samples = make_small_tables(n_samples, seed=seed)
    rna = base_views["rna"]
    rng = np.random.default_rng(seed)
    feature_means = np.linspace(6, -1, 120)[np.arange(120) * 7 % 120]
    abundances = np.exp(rna.fillna(0) + feature_means + rng.normal(0, 0.5, (n_samples, 1)))
    proportions = abundances.div(abundances.sum(axis=1), axis=0)
    views = {
        "none": rna,
        "counts": abundances.round(),
        "log_counts": np.log2(abundances.round() + 1),
        "intensity": 1e4 * abundances.where(abundances > 1, 0).mask(rna.isna()),
        "log_intensity": np.log2(1e4 * abundances).where(abundances > 1, 0),
        "dropout": np.log2(1e4 * abundances).where(abundances > 3),
        "composition": 100 * proportions.where(proportions > 1e-4, 0),
        "log_composition": np.log10(proportions.where(proportions > 1e-4, 0) + 1e-6),
        "beta": expit(rna),
        "mutation": 1.0 * (rna > 2),
    }
    samples["crp"] = np.exp(np.abs(samples["number"] - 9) + rng.normal(0, 0.3, n_samples))
    return {name: view.iloc[5:] for name, view in views.items()} | {"other": rna.iloc[:, -2:]}, samples


def evaluate_signature(signature, views, samples):
    """Return each sample's sum, by the steps that docs/clinic.md gives for a spreadsheet."""
    total = 0
    for row in signature.itertuples():
        if row.feature == "(intercept)":
            x = np.ones(len(samples))
        elif row.feature == "(view absent)":
            x = 1.0 * ~samples.index.isin(views[row.view].index)
        elif row.view != "covariates":
            x = views[row.view][row.feature].reindex(samples.index).to_numpy(float)
        else:
            name, _, level = row.feature.partition("=")
            x = np.where(samples[name].isna(), np.nan, samples[name] == level if level else samples[name])
        transformed = np.clip(eval(row.transform, {"x": x, "log2": np.log2}), row.low, row.high)
        total = total + row.weight * np.where(np.isnan(x), row.fill, transformed)
    return total


@pytest.mark.parametrize("view_name", ASSAY_TYPES)
@pytest.mark.parametrize("task", [*ROLES, "grade"])
def test_signature_reproduces_panel_predictions(view_name, task, tmp_path):
    roles = ROLES.get(task, {"outcome": task}) | {"covariates": ["age", "sex", "crp"]}

    def make_cohort(views, samples):
        return po.Cohort({name: views[name] for name in (view_name, "other")}, samples, **roles)

    preprocessor = po.Preprocessor({view_name: ASSAY_TYPES[view_name]})
    panel = po.Panel(6, preprocessor=preprocessor).fit(make_cohort(*make_assay_tables(70, 0)))
    write_result_table(panel.signature(), tmp_path / "signature.csv")
    signature = pd.read_csv(tmp_path / "signature.csv")
    assert signature.query("view == @view_name")["feature"].nunique() >= 4

    test_tables = make_assay_tables(40, 1)
    test_cohort = make_cohort(*test_tables)
    formulas = [rows for _, rows in signature.groupby("class")] if "class" in signature else [signature]
    sums = np.column_stack([evaluate_signature(formula, *test_tables) for formula in formulas])
    match task:
        case "classification":
            assert_allclose(expit(sums[:, 0]), panel.predict_proba(test_cohort)[:, 0], atol=1e-4)
        case "grade":
            assert_allclose(softmax(sums, axis=1), panel.predict_proba(test_cohort), atol=1e-4)
        case "regression":
            assert_allclose(sums[:, 0], panel.predict(test_cohort), atol=1e-4)
        case "survival":
            baseline, horizon = signature.loc[0, ["baseline_survival", "horizon"]]
            assert_allclose(baseline ** np.exp(sums), panel.predict_survival(test_cohort, [horizon]), atol=1e-4)


def test_signature_has_formula_for_each_batch():
    views, samples = make_assay_tables(80, 0)
    views = {"counts": views["counts"].mul(samples["fold"] ** 0.5, axis=0).dropna().round()}
    cohort = po.Cohort(views, samples.assign(fold=samples["fold"].astype(str)), outcome="number", batch="fold")

    panel = po.Panel(5).fit(cohort)

    for batch, formula in panel.signature().query("batch != '(other)'").groupby("batch"):
        batch_cohort = cohort[(cohort.samples["fold"] == batch).to_numpy()]
        sums = evaluate_signature(formula, views, batch_cohort.samples)
        assert_allclose(sums, panel.predict(batch_cohort), atol=1e-4)


def test_panel_predicts_from_its_features_alone_for_counts():
    simulation = po.simulate(120)
    cohort = po.Cohort(simulation.views, simulation.samples, outcome="label")
    panel = po.Panel(10).fit(cohort)
    assert "mrna" in panel.features_.get_level_values("view")
    features_by_view = panel.features_.to_frame(index=False).groupby("view")["feature"].agg(list)

    reduced = po.Cohort({view: simulation.views[view][features] for view, features in features_by_view.items()})

    expected = panel.predict_proba(cohort)[cohort.sample_ids.get_indexer(reduced.sample_ids)]
    assert_allclose(panel.predict_proba(reduced), expected, atol=1e-6)


def test_panel_skips_duplicated_features():
    views, samples = make_small_tables()
    cohort = po.Cohort({"a": views["rna"], "b": views["rna"]}, samples, outcome="label")

    assert po.Panel(10).fit(cohort).features_.get_level_values("feature").is_unique


def test_coef_reproduces_linear_predictions_up_to_intercept():
    cohort = make_small_cohort("regression")
    model = po.Linear().fit(cohort)
    prepared = model.preprocessor_.transform(cohort)
    features = pd.concat({view: prepared.frame(view).fillna(0) for view in prepared.views}, axis=1)

    assert np.ptp(features[model.coef_.index].to_numpy() @ model.coef_.to_numpy() - model.predict(cohort)) < 1e-4


def test_coef_has_column_for_each_of_three_classes():
    assert po.Linear().fit(make_small_cohort(outcome="grade")).coef_.columns.tolist() == ["high", "low", "mid"]


def test_coef_is_absent_for_forest():
    assert not hasattr(po.Forest(n_trees=2).fit(make_small_cohort("regression")), "coef_")
