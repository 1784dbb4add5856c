"""Studies of aggregated cells, and predictions for new cells."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import polyomic as po
from polyomic.cli import app
from polyomic.study.prediction import read_external_cohort
from tests.helpers.cells import aggregate, make_cells

pytestmark = pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering", "two_inner_folds")
TYPES = ("B", "NK/T=<i>", "T")


def drop_case_cells(cells, is_candidate, fraction):
    """Return `cells` without `fraction` of the cases' cells that the mask `is_candidate` marks."""
    is_drawn = np.random.default_rng(0).random(len(cells)) < fraction
    return cells[~(is_candidate & (cells.obs["label"] == "case") & is_drawn)].copy()


@pytest.fixture(scope="module")
def cells():
    """Cells of 16 donors, in whose cases g0 is higher in B cells."""
    cells = make_cells(16, 90, 30, types=TYPES)
    cells.X[((cells.obs["label"] == "case") & (cells.obs["cell_type"] == "B")).to_numpy(), 0] += 3
    return cells


@pytest.fixture(scope="module")
def model(cells, tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "model.polyomic"
    po.save(po.Linear().fit(aggregate(cells, {"min_cells": 12}, outcome="label")), path)
    return po.load(path)


def test_prediction_depends_only_on_cells_of_sample(cells, model, tmp_path):
    cells = cells[(cells.obs["cell_type"] != "B") | cells.obs["donor"].isin(["d1", "d2"])].copy()
    cells.obs.loc[(cells.obs["donor"] == "d3") & (cells.obs["cell_type"] == "T"), "cell_type"] = "DC"
    cohort = po.aggregate_cells(cells, model=model)
    expected = pd.Series(model.raw_scores(cohort)[:, -1], cohort.sample_ids)
    assert "does not know the cell types 'DC'" in cohort.notes[-1]

    for donor in ("d1", "d3", "d4"):
        patient = cells[cells.obs["donor"] == donor].copy()
        patient.obs["cell_type"] = patient.obs["cell_type"].str.lower()
        patient.layers["counts"], patient.X = patient.X, np.log1p(patient.X)
        patient.write_h5ad(tmp_path / "patient.h5ad")
        alone = read_external_cohort(model, {}, None, data=tmp_path / "patient.h5ad")
        assert model.raw_scores(alone)[0, -1] == pytest.approx(expected[donor], abs=1e-5)


def test_predictor_refuses_cells_that_were_aggregated_otherwise(cells, model):
    few_b_cells = cells[(cells.obs["cell_type"] != "B") | (cells.obs["donor"] == "d1")]
    for cohort, difference in (
        (aggregate(cells), "needs 10 cells, and not 12"),
        (aggregate(cells, {"min_cells": 12, "value": "mean"}), "sums and the other has means"),
        (aggregate(few_b_cells, {"min_cells": 12}), "views 'B' were left out"),
    ):
        with pytest.raises(po.InputError, match=difference):
            model.predict(cohort)


def test_aggregate_cells_refuses_cells_without_counts_or_types_of_model(cells, model):
    logged, renamed = cells.copy(), cells.copy()
    logged.X = np.log1p(logged.X)
    renamed.obs["cell_type"] += " cells"

    with pytest.raises(po.InputError, match="trained on sums of counts"):
        po.aggregate_cells(logged, model=model)
    with pytest.raises(po.InputError, match="Name the cell types as in training"):
        po.aggregate_cells(renamed, model=model)


def test_check_takes_rarer_cell_type_for_biology_and_fewer_cells_for_confounder():
    cells = make_cells(24, 400, 40, types=tuple("ABCDEFGH"))
    rarer = drop_case_cells(cells, cells.obs["cell_type"] == "B", 0.8)
    fewer = drop_case_cells(cells, True, 0.8)
    # Samples differ in their number of cells anyway.
    fractions = np.random.default_rng(1).uniform(0.5, 1, 12).repeat(2)[rarer.obs["donor"].str[1:].astype(int)]
    rarer = rarer[np.random.default_rng(2).random(len(rarer)) < fractions]

    check = po.check(aggregate(rarer, outcome="label"))
    assert not any(check.confounders.values())
    assert "cells:B" in check.assumptions["subject"].tolist()
    assert po.check(aggregate(fewer, outcome="label")).confounders["cells:proportions"]


def test_find_markers_ignores_zeros_that_come_from_fewer_cells():
    cells = make_cells(60, 200, 40)
    cells.X = np.log1p(np.random.default_rng(0).binomial(cells.X.astype(int), 0.01)).astype(np.float32)
    cohort = aggregate(drop_case_cells(cells, cells.obs["cell_type"] == "B", 0.85), outcome="label")

    markers = po.find_markers(cohort).markers.query("is_marker")

    assert set(markers["view"]) <= {"proportions"}
    assert not po.find_markers(aggregate(cells, outcome="label")).markers["is_marker"].any()


def test_find_markers_weights_means_by_their_numbers_of_cells():
    cells = make_cells(10, 400, 100, types=["B"])
    cells.X = np.random.default_rng(0).normal(5, 1, cells.shape).astype(np.float32)
    cells.X[(cells.obs["label"] == "case").to_numpy(), 0] += 3
    is_kept = cells.obs["donor"].isin(["d1", "d3"]) | (cells.obs["label"] == "control")
    cohort = aggregate(drop_case_cells(cells[is_kept], True, 0.96), outcome="label")

    markers = po.find_markers(cohort).markers.query("is_marker")

    assert markers["feature"].tolist() == ["g0"]


@pytest.mark.slow
def test_commands_run_repeat_and_predict_from_cells(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells.copy().write_h5ad("cells.h5ad")
    patient = cells[cells.obs["donor"] == "d1"].copy()
    patient.obs = patient.obs[["donor", "cell_type"]].set_axis(["patient", "annotation"], axis=1)
    patient.write_h5ad("patient.h5ad")

    for command in (
        "check --data cells.h5ad --id donor --cell-type cell_type --outcome label --kind NK/T=<i>=counts --out check",
        "run check/study.toml --models linear --folds 2 --jobs 1 --out run",
        "explore run/study.toml --factors 2 --out explore",
        "predict run/model.polyomic --data patient.h5ad --id patient --cell-type annotation --out predict",
    ):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    markers = pd.read_csv("run/markers.csv").query("is_marker")
    assert markers[["view", "feature"]].to_numpy().tolist() == [["B", "g0"]]
    assert pd.read_csv("predict/predictions.csv")[["sample_id", "prediction"]].to_numpy().tolist() == [["d1", "case"]]
