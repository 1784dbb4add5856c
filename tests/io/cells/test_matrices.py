"""Choosing the matrix of cells, and aggregating it in chunks."""

import tracemalloc

import anndata
import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import polyomic as po
from tests.helpers.cells import aggregate, assert_aggregate_equal, make_cells

STORAGES = {"dense": np.asarray, "csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_array}


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("polyomic.io.cells.matrices._CHUNK_SIZE", 1900)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("dtype", "compression"), [(np.float32, "gzip"), (np.uint8, None)])
def test_aggregate_cells_sums_counts_in_memory_backed_and_in_file(storage, dtype, compression, tmp_path):
    cells = make_cells()
    cells.X[:, 0] = 200  # whose sums overflow a byte
    counts = cells.to_df()
    cells.X = STORAGES[storage](cells.X.astype(dtype))
    cells.write_h5ad(tmp_path / "cells.h5ad", compression=compression)

    for data in (cells, tmp_path / "cells.h5ad", anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")):
        cohort = aggregate(data)
        assert_aggregate_equal(cohort, counts, cells.obs, "sum")
        assert cohort.views["B"].assay_type == "counts"


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("storage", STORAGES)
def test_aggregate_cells_averages_observed_values_if_last_chunk_is_fractional(storage):
    cells = make_cells()
    cells.X[-1, -1] = 0.5
    cells.X[::7, 1] = cells.X[(cells.obs["donor"] == "d2").to_numpy(), 2] = np.nan
    values = cells.to_df()
    cells.X = STORAGES[storage](cells.X)

    assert_aggregate_equal(aggregate(cells), values, cells.obs, "mean")


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(list(STORAGES)))
def test_aggregate_cells_is_invariant_to_order_of_cells_and_genes(seed, storage):
    cells = make_cells(seed=seed)
    cells.X = STORAGES[storage](cells.X)
    rng = np.random.default_rng(seed)

    expected, actual = aggregate(cells), aggregate(cells[rng.permutation(360), rng.permutation(12)])

    for view in expected.views:
        assert actual.frame(view)[expected.views[view].features].equals(expected.frame(view))


@pytest.mark.parametrize("layer", ["counts", "raw", "UMIs"])
def test_aggregate_cells_prefers_counts_to_normalised_values(layer, tmp_path):
    cells = make_cells()
    counts = cells.to_df()
    if layer == "raw":
        cells.raw = cells.copy()
        cells = cells[:, :5].copy()
    else:
        cells.layers[layer] = cells.X.copy()
    cells.layers["spliced"] = cells.X // 2
    cells.X = np.log1p(cells.X)
    cells.write_h5ad(tmp_path / "cells.h5ad")

    cohort = aggregate(tmp_path / "cells.h5ad")

    assert_aggregate_equal(cohort, counts, cells.obs, "sum")
    assert f"sums of the matrix {layer!r}" in cohort.notes[0]
    assert_aggregate_equal(aggregate(cells, {"layer": "X"}), cells.to_df(), cells.obs, "mean")


def test_aggregate_cells_sums_fractional_layer_named_counts():
    cells = make_cells()
    cells.layers["counts"] = cells.X / 4

    assert_aggregate_equal(aggregate(cells), cells.to_df("counts"), cells.obs, "sum")


def test_aggregate_cells_averages_raw_if_x_is_scaled():
    cells = make_cells()
    cells.X = np.log1p(cells.X)
    cells.raw, logs = cells.copy(), cells.to_df()
    cells.X = cells.X - cells.X.mean(axis=0)

    cohort = aggregate(cells)

    assert_aggregate_equal(cohort, logs, cells.obs, "mean")
    assert cohort.views["B"].assay_type == "none"


def test_aggregate_cells_averages_integer_channels_unless_sum_is_stated():
    cells = make_cells()
    cells.X = 300 + 50 * cells.X

    assert_aggregate_equal(aggregate(cells), cells.to_df(), cells.obs, "mean")
    assert aggregate(cells).views["B"].assay_type == "intensity"
    assert_aggregate_equal(aggregate(cells, {"value": "sum"}), cells.to_df(), cells.obs, "sum")


def test_aggregate_cells_does_not_densify_sparse_file(tmp_path, monkeypatch):
    monkeypatch.setattr("polyomic.io.cells.matrices._CHUNK_SIZE", 2_000_000)
    observations = make_cells(n_cells=1000).obs
    ones = scipy.sparse.eye_array(6000, 5000, format="csr", dtype=np.float32)
    anndata.AnnData(ones, observations).write_h5ad(tmp_path / "cells.h5ad")

    tracemalloc.start()
    cohort = aggregate(tmp_path / "cells.h5ad")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert cohort.views["B"].values.sum() + cohort.views["T"].values.sum() == 5000
    assert peak_bytes < 6000 * 5000 * 4 / 10


@pytest.mark.parametrize(
    ("layout", "message"),
    [({"layer": "count"}, "no layer 'count'"), ({"value": "median"}, "cannot be"), ({"missing": "0"}, "has no key")],
)
def test_aggregate_cells_rejects_invalid_layout(layout, message):
    with pytest.raises(po.InputError, match=message):
        aggregate(make_cells(), layout)
