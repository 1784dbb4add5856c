"""Telling cells from bulk samples."""

import h5py
import numpy as np
import pandas as pd
import pytest

import polyomic as po
from polyomic.data.cell_detection import detect_cell_columns
from polyomic.data.roles import Roles
from tests.helpers.cells import make_cells


def make_observations(n_units, n_rows, unit="patient", **cycles):
    """Return `n_rows` for each unit, which has one label. Each of `cycles` is a column with that many levels."""
    units, rows = np.divmod(np.arange(n_units * n_rows), n_rows)
    columns = {name: (rows % n_levels).astype(str) for name, n_levels in cycles.items()}
    return pd.DataFrame({unit: units.astype(str), "label": units % 2, **columns})


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        (make_observations(20, 30, cell_type=3), (["patient"], ["cell_type"])),
        (make_observations(1, 200, "orig.ident", seurat_clusters=5), (["orig.ident"], ["seurat_clusters"])),
        (make_observations(10, 100, "rna:donor_id", leiden=4), (["rna:donor_id"], ["leiden"])),
        (make_observations(10, 100, "code"), (["code"], [])),
        (make_observations(2, 100, "donor", timepoint=2).rename(index="cell_{}".format), (["donor"], [])),
        (make_observations(8, 96, CellType=2).assign(sample=range(768)), (["patient"], ["CellType"])),
        (pd.DataFrame(index=[f"AAACCTGAGCATCATC-{n}" for n in range(600)]), ([], [])),
    ],
)
def test_detect_cell_columns_names_likely_columns(observations, expected):
    assert detect_cell_columns(observations, Roles(outcome="label")) == expected


@pytest.mark.parametrize(
    "observations",
    [
        make_observations(50, 12),
        make_observations(10, 40, leiden=3),
        make_observations(6, 300, day=300).assign(label=0),
        make_observations(1, 1500, day=1500),
        make_observations(10, 100).assign(sample_id=range(1000)),
        make_observations(30, 8, cell_type=8),
        make_observations(20, 35, cell_type=7, visit=5),
        make_observations(2, 400, "sample"),
        make_observations(12, 100, "study"),
        make_observations(1000, 1, "cell_id"),
        make_observations(600, 1, "name").assign(cell_type=["CD4", "CD14"] * 300),
    ],
)
def test_detect_cell_columns_accepts_bulk_designs(observations):
    assert detect_cell_columns(observations, Roles(outcome="label")) is None


@pytest.mark.parametrize("roles", [{}, {"id": "donor"}, {"group": "donor"}])
def test_read_cohort_refuses_cells_with_working_advice(roles, tmp_path):
    path = tmp_path / "cells.h5ad"
    make_cells().write_h5ad(path)
    with pytest.raises(po.InputError, match="are cells") as raised:
        po.read_cohort(data=path, outcome="label", **roles)
    settings = {setting.name: setting.value for setting in raised.value.message.settings}

    assert len(po.read_cohort(data=path, outcome="label", layouts=settings.pop("layouts"))) == 360
    assert len(po.read_cohort(data=path, outcome="label", **roles | settings)) == 6


def test_read_cohort_refuses_cells_without_reading_matrix(tmp_path):
    path = tmp_path / "cells.h5ad"
    make_cells().write_h5ad(path)
    with h5py.File(path, "a") as file:
        del file["X"]
        file.create_dataset("X", (360, 10**12), np.float32, chunks=(1, 10))

    for keywords in ({"data": path}, {"views": {"rna": path}}):
        with pytest.raises(po.InputError, match="are cells"):
            po.read_cohort(**keywords)


def test_read_cohort_refuses_cells_in_text_tables(tmp_path):
    cells = make_cells()
    cells.obs_names = [f"c{n}" for n in range(360)]
    cells.to_df().to_csv(tmp_path / "rna.csv")
    cells.obs.to_csv(tmp_path / "cells.csv")
    inputs = {"views": {"rna": tmp_path / "rna.csv"}, "samples": tmp_path / "cells.csv", "outcome": "label"}

    with pytest.raises(po.InputError, match="Save them as an h5ad file"):
        po.read_cohort(**inputs)
    assert len(po.read_cohort(**inputs, layouts={"samples": {"samples": "rows"}})) == 360


def test_cohort_refuses_anndata_of_cells():
    cells = make_cells()
    for arguments in ([cells], [{"rna": cells}, cells.obs]):
        with pytest.raises(po.InputError, match="`aggregate_cells` in place of `Cohort`, with `id='donor'`"):
            po.Cohort(*arguments, outcome="label")
    assert len(po.Cohort(cells.to_df(), cells.obs, outcome="label")) == 360
