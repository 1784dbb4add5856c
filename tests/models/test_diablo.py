"""DIABLO, compared with mixOmics 6.35.2. ../shared/oracles/diablo has its inputs, outputs and tolerances."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import polyomic as po
from polyomic.models.solvers.block_pls import DeflatedBlock, fit_block_pls
from tests.helpers.cohorts import (
    make_small_cohort,
    make_small_tables,
    read_breast_tables,
)

PARAMS_BY_CASE = {
    "three_class": {"keep": {"mrna": [16, 7], "mirna": [18, 5], "protein": [5, 5]}, "design": 0.1, "n_components": 2},
    "two_class": {"keep": {"mrna": [25, 15, 5], "mirna": [25, 15, 5]}, "design": 1, "n_components": 3},
}


def read_mixomics_table(shared, case, table_name, block):
    table = pd.read_csv(shared / "oracles" / "diablo" / case / f"{table_name}.csv", index_col=0).loc[block]
    if "ncomp" in table:
        table = table[table["ncomp"] == PARAMS_BY_CASE[case]["n_components"]].drop(columns="ncomp")
    return table.set_index(table.columns[0])


def standardise_columns(table):
    return ((table - table.mean()) / table.std()).to_numpy()


@pytest.mark.parametrize("case", PARAMS_BY_CASE)
@pytest.mark.parametrize(("tol", "atol"), [(1e-26, 1e-9), (1e-12, 1e-4), (1e-6, 1e-2)])
def test_fit_block_pls_matches_mixomics_in_double_precision(shared, case, tol, atol):
    read_expected = partial(read_mixomics_table, shared, case)
    params = PARAMS_BY_CASE[case]
    views, samples = read_breast_tables("train", params["keep"], case)
    matrices = [standardise_columns(view) for view in views.values()]
    outcome = standardise_columns(pd.get_dummies(samples["label"], dtype=float))
    # mixOmics' setting is the last of seven, which converge after different numbers of sweeps.
    keep_counts = np.array(list(params["keep"].values())).T[..., None] + np.arange(6, -1, -1) * 3
    train_mask = np.ones(len(samples), bool)
    blocks = [DeflatedBlock.from_values(matrix, matrix @ matrix.T, train_mask, n_settings=7) for matrix in matrices]

    components = fit_block_pls(blocks, outcome, keep_counts, design=params["design"], tol=tol, max_sweeps=1000)

    for component_index, all_settings in enumerate(components):
        component = all_settings.take_settings(-1)
        sign = np.sign(component.loadings[0] @ read_expected("loadings", "mrna").iloc[:, component_index])
        for block_index, block in enumerate([*params["keep"], "Y"]):
            for name in ("loadings", "variates"):
                expected = read_expected(name, block).iloc[:, component_index]
                assert_allclose(sign * getattr(component, name)[block_index], expected, atol=atol, rtol=0)


@pytest.mark.parametrize("case", PARAMS_BY_CASE)
def test_diablo_matches_mixomics_predictions(shared, case):
    read_expected = partial(read_mixomics_table, shared, case)
    params = PARAMS_BY_CASE[case]
    train, test = (
        po.Cohort(*read_breast_tables(part, params["keep"], case), outcome="label") for part in ("train", "test")
    )
    scaling_only = po.Preprocessor(dict.fromkeys(train.views, "none"), clip=np.inf)

    model = po.DIABLO(**params, tol=1e-12, max_sweeps=1000, preprocessor=scaling_only).fit(train)

    expected_weights = pd.read_csv(shared / "oracles" / "diablo" / case / "block_weights.csv", index_col=0)["weight"]
    assert model.view_weights_ == pytest.approx(expected_weights.to_dict(), abs=1e-4)
    loading_products = model.loadings_["mrna"].to_numpy() * read_expected("loadings", "mrna").sort_index().to_numpy()
    signs = np.sign(loading_products.sum(axis=0))
    for view in test.views:
        assert_allclose(signs * model.loadings_[view], read_expected("loadings", view).sort_index(), atol=1e-4)
        assert_allclose(signs * model.project(train)[view], read_expected("variates", view), atol=1e-4)
        assert_allclose(signs * model.project(test)[view], read_expected("test_variates", view), atol=1e-4)
        assert_allclose(model.class_scores(test)[view], read_expected("test_scores", view), atol=1e-4)
    for column in [*test.views, "weighted_vote"]:
        expected = read_expected("test_classes", column)
        for rule in ("max", "centroid"):
            assert model.votes(test, rule)[column].tolist() == expected[rule].tolist()
        n_mismatches = (model.votes(test, "mahalanobis")[column] != expected["mahalanobis_mixomics"]).sum()
        if case == "two_class":
            assert n_mismatches == 0
        elif column != "weighted_vote":
            # With three classes mixOmics' Mahalanobis rule has a bug. The notes beside its outputs give these counts.
            assert n_mismatches == {"mrna": 3, "mirna": 7}[column]
    assert model.score(test) > 0.9


def test_diablo_invariants_hold_with_missing_views():
    views, samples = make_small_tables()
    cohort = po.Cohort(views, samples, outcome="grade")
    model = po.DIABLO(3, keep={"rna": [10, 4]}).fit(cohort)
    assert (model.loadings_["rna"] != 0).sum().tolist() == [10, 4, 4]
    for view in views:
        assert_allclose(np.linalg.norm(model.loadings_[view], axis=0), 1, rtol=1e-5)
        assert_allclose(model.project(cohort)[view].corr(), np.eye(3), atol=1e-4)
        assert_allclose(model.class_scores(cohort)[view].sum(axis=1), 1, atol=1e-5)
    assert_array_equal(model.votes(cohort)["cnv"].notna(), cohort.views["cnv"].present_mask)

    rescaled = po.Cohort(views | {"rna": views["rna"] * np.geomspace(0.01, 100, 120)}, samples, outcome="grade")
    assert_allclose(clone(model).fit(rescaled).predict_proba(rescaled), model.predict_proba(cohort), atol=1e-3)


def test_grid_search_keeps_more_features_for_dense_signal():
    assert po.DIABLO(1, keep=[1, 30]).fit(make_small_cohort(n=120, effect=0.4)).best_params_["keep"] == 30


def test_fit_warns_at_sweep_limit():
    with pytest.warns(ConvergenceWarning):
        po.DIABLO(max_sweeps=1).fit(make_small_cohort(n=120, effect=0.4))


def test_predictions_are_independent_of_grid_batch_size(monkeypatch):
    cohort = make_small_cohort(n=120, effect=0.4)
    model = po.DIABLO((1, 3), keep=[1, 2, 3, 5, 8, 13, 21, 34], design=[0.1, 1])
    expected = model.fit(cohort).predict_proba(cohort)
    monkeypatch.setattr("polyomic.models.diablo._GRID_BATCH_SIZE", 1)
    assert_allclose(model.fit(cohort).predict_proba(cohort), expected, atol=1e-4)


def test_feature_screening_does_not_change_loadings(monkeypatch):
    cohort = make_small_cohort(n=120, effect=0.4, outcome="grade")
    model = po.DIABLO(3, keep=[3, 8], design=1, tol=1e-10, max_sweeps=1000)
    monkeypatch.setattr("polyomic.models.solvers.block_pls._SCREENING_MARGIN", 10**6)
    expected = model.fit(cohort).loadings_["rna"]
    monkeypatch.setattr("polyomic.models.solvers.block_pls._SCREENING_MARGIN", 1)
    assert_allclose(model.fit(cohort).loadings_["rna"], expected, atol=1e-4)


@pytest.mark.parametrize("n_features", [1, 3, 50])
def test_leading_variates_match_svd_of_deflated_block(n_features):
    rng = np.random.default_rng(0)
    values = (rng.standard_normal((40, n_features)) * np.geomspace(1, 0.1, n_features)).astype(np.float32)
    block = DeflatedBlock.from_values(values, values @ values.T, np.arange(40) < 30, n_settings=2)
    block = block.deflate(block.project_vectors(rng.standard_normal((2, n_features)) @ values.T))
    for setting_index, variates in enumerate(block.compute_leading_variates()):
        deflated = block.take_settings(setting_index).project_vectors(values.T).T
        vectors, singular_values, _ = np.linalg.svd(deflated, full_matrices=False)
        expected = vectors[:, 0] * singular_values[0]
        assert_allclose(variates * np.sign(variates @ expected), expected, atol=0.02)


def test_soft_threshold_keeps_requested_count_of_identical_features():
    views, samples = make_small_tables()
    copies = pd.DataFrame(dict.fromkeys("abcd", views["rna"]["rna000"]))
    model = po.DIABLO(1, keep=2).fit(po.Cohort({"copies": copies}, samples, outcome="label"))
    assert (model.loadings_["copies"][1] != 0).sum() == 2


def test_plots_show_fitted_projections_and_loadings():
    cohort = make_small_cohort(outcome="grade")
    model = po.DIABLO(2, keep=6).fit(cohort)
    axes = plt.subplots(2, 2)[1].ravel()
    assert po.plot.samples(model, cohort, "rna", ax=axes[0]) is axes[0]
    assert_allclose(axes[0].collections[0].get_offsets(), model.project(cohort)["rna"][cohort.y == "high"])
    bars = po.plot.loadings(model, "cnv", ax=axes[1]).patches
    loadings = model.loadings_["cnv"][1]
    assert sorted(bar.get_width() for bar in bars) == sorted(loadings[loadings != 0])
    points = po.plot.correlation_circle(model, cohort, ax=axes[2]).collections[1].get_offsets()
    assert len(points) == model.loadings_["rna"].any(axis=1).sum()
    assert 0.6 < np.linalg.norm(points, axis=1).max() <= 1
    assert po.plot.view_correlations(model, cohort, ax=axes[3]).images[0].get_array()[0, 1] > 0.6
    with pytest.raises(po.InputError, match="no component '3'"):
        po.plot.samples(model, cohort, "rna", (1, 3))
    plt.close()
