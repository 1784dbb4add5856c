"""Aggregating cells to samples: false markers, agreement with scanpy, and a million cells."""

import logging
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy
from common import SHARED, print_tables

import polyomic as po

N_STUDIES = 20
DONOR_COUNTS = (8, 20)
TYPE_PROPORTIONS = np.array([0.6, 0.3, 0.09, 0.01])
DESIGNS = {
    "Donors differ": {},
    "Cases have a quarter of the cells": {"cell_ratio": 0.25},
    "A type is five times rarer in cases": {"type_ratio": 0.2},
    "Log-normalised, a quarter of the cells": {"cell_ratio": 0.25, "is_logged": True},
    "Log-normalised, a rarer type": {"type_ratio": 0.2, "is_logged": True},
}
READ_SCRIPT = """
import sys, time
from pathlib import Path
start = time.perf_counter()
from polyomic import read_cohort
cohort = read_cohort(data=sys.argv[1], id="donor", cell_type="cell_type", outcome="label")
total = sum(view.values.sum(dtype=float) for name, view in cohort.views.items() if name != "proportions")
peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
print(time.perf_counter() - start, time.process_time(), peak.split()[1], total)
"""


def simulate_cells(seed, n_donors, *, cell_ratio=1.0, type_ratio=1.0, is_logged=False, n_genes=200):
    """Return Poisson counts of four cell types, in donors whose expression, cell counts and proportions differ.

    In the cases, `cell_ratio` scales the number of cells, and `type_ratio` the odds of the second type.
    """
    rng = np.random.default_rng(seed)
    type_means = np.exp(rng.normal(-1.5, 1.3, n_genes) + rng.normal(0, 0.5, (4, n_genes)))
    blocks, tables = [], []
    for donor in range(n_donors):
        is_case = donor % 2
        odds = TYPE_PROPORTIONS * rng.lognormal(0, 0.4, 4) * [1, type_ratio**is_case, 1, 1]
        n_cells = int(400 * cell_ratio**is_case * rng.lognormal(0, 0.5))
        types = rng.choice(4, n_cells, p=odds / odds.sum())
        means = type_means * rng.lognormal(0, 0.25, n_genes) * rng.lognormal(0, 0.15, (4, n_genes))
        blocks.append(rng.poisson(means[types] * rng.lognormal(rng.normal(0, 0.2), 0.3, (n_cells, 1))))
        tables.append(pd.DataFrame({"donor": f"d{donor}", "label": ["control", "case"][is_case], "cell_type": types}))
    values = np.vstack(blocks).astype(np.float32)
    if is_logged:
        values = np.log1p(values * 100 / np.maximum(values.sum(axis=1, keepdims=True), 1))
    return anndata.AnnData(values, pd.concat(tables, ignore_index=True).rename(index=str))


def find_cell_markers(cells):
    cohort = po.aggregate_cells(cells, id="donor", cell_type="cell_type", outcome="label")
    return po.find_markers(cohort, jobs=1).markers.query("is_marker")


def count_false_markers():
    """Return the studies with a false marker. A rarer type truly changes every proportion."""
    table = pd.DataFrame(index=list(DESIGNS))
    for n_donors in DONOR_COUNTS:
        counts = []
        for index, design in enumerate(DESIGNS.values()):
            n_false = 0
            for seed in range(N_STUDIES):
                markers = find_cell_markers(simulate_cells([index, n_donors, seed], n_donors, **design)).reset_index()
                is_true = markers["view"].eq("proportions") & ("type_ratio" in design)
                n_false += not is_true.all()
            counts.append(n_false)
        table[f"{n_donors} donors"] = counts
    return table.map(f"{{}} of {N_STUDIES}".format)


def compare_with_scanpy():
    """Return the differences from `scanpy.get.aggregate` on the shared files."""
    import scanpy

    results = {}
    for name, id_column, statistic in (("pbmc_interferon", "sample", "sum"), ("aml_cytometry", "patient", "mean")):
        path = SHARED / "cells" / f"{name}.h5ad"
        cohort = po.aggregate_cells(path, id=id_column, cell_type="cell_type")
        reference = scanpy.get.aggregate(anndata.read_h5ad(path), [id_column, "cell_type"], statistic)
        errors = [
            np.abs(cohort.frame(cell_type).loc[sample_id] - expected) / np.maximum(expected, 1)
            for sample_id, cell_type, expected in zip(
                reference.obs[id_column], reference.obs["cell_type"], reference.layers[statistic], strict=True
            )
            if cell_type in cohort.views and cohort.view_mask.at[sample_id, cell_type]
        ]
        results[name] = {"pseudobulks": len(errors), "largest relative difference": f"{np.max(errors):.1e}"}
    return pd.DataFrame(results).T


def write_large_file(path, n_blocks=200, block_size=5000, n_genes=20_000):
    """Write a CSR matrix that repeats one block, for shuffled cells of 100 donors and 10 types. Return its sum."""
    rng = np.random.default_rng(0)
    n_cells = n_blocks * block_size
    block = scipy.sparse.random_array((block_size, n_genes), density=0.05, format="csr", dtype=np.float32, rng=rng)
    block.data = rng.geometric(0.5, block.nnz).astype(np.float32)
    donors = rng.integers(100, size=n_cells)
    columns = {"donor": donors, "label": donors % 2, "cell_type": rng.integers(10, size=n_cells)}
    observations = pd.DataFrame(columns, dtype="category").rename(index=str)
    anndata.AnnData(obs=observations, var=pd.DataFrame(index=[f"g{gene}" for gene in range(n_genes)])).write_h5ad(path)
    with h5py.File(path, "a") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (n_cells, n_genes)})
        group["indptr"] = np.append(0, np.tile(np.diff(block.indptr), n_blocks).cumsum(dtype=np.int64))
        for name, values in {"data": block.data, "indices": block.indices.astype(np.int32)}.items():
            dataset = group.create_dataset(name, n_blocks * block.nnz, values.dtype)
            for start in range(0, len(dataset), block.nnz):
                dataset[start : start + block.nnz] = values
    return n_blocks * block.data.sum(dtype=float)


def measure_million_cells():
    """Return the time and memory of a new process that reads an 8 GB file in the temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "cells.h5ad")
        expected_total = write_large_file(path)
        output = subprocess.check_output([sys.executable, "-c", READ_SCRIPT, path], text=True)
    seconds, processor_seconds, peak_kilobytes, total = map(float, output.split())
    result = {
        "wall seconds": f"{seconds:.0f}",
        "processor seconds": f"{processor_seconds:.0f}",
        "peak GB": f"{peak_kilobytes / 1e6:.2f}",
        "total is exact": total == expected_total,
    }
    return pd.DataFrame([result], ["1,000,000 × 20,000"])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    # scanpy is not among the installed peers, since its numba would hold NumPy back.
    peer_tables = {"scanpy": compare_with_scanpy} if find_spec("scanpy") else {}
    print_tables(false_markers=count_false_markers, million=measure_million_cells, **peer_tables)
