"""Small cell-level data, and its aggregation by pandas."""

import anndata
import numpy as np
import pandas as pd

import polyomic as po

COLUMNS = {"id": "donor", "cell_type": "cell_type"}


def make_cells(n_donors=6, n_cells=60, n_genes=12, seed=0, types=("B", "T")):
    """Return shuffled Poisson counts with `n_cells` a donor, equally many of each type. Odd donors are cases."""
    rng = np.random.default_rng(seed)
    donors, type_indices = np.divmod(rng.permutation(n_donors * n_cells), n_cells)
    observations = pd.DataFrame(
        {
            "donor": [f"d{donor}" for donor in donors],
            "label": np.where(donors % 2, "case", "control"),
            "age": 30.5 + donors,
            "cell_type": np.array(types)[type_indices % len(types)],
            "total_counts": rng.integers(1000, size=len(donors)),
        }
    )
    means = rng.lognormal(0, 1, n_genes) * rng.lognormal(0, 0.2, (n_donors, n_genes))
    genes = pd.DataFrame(index=[f"g{gene}" for gene in range(n_genes)])
    return anndata.AnnData(rng.poisson(means[donors]).astype(np.float32), observations.rename(index=str), genes)


def aggregate(cells, layout=None, **keywords):
    return po.aggregate_cells(cells, layouts=layout and {"data": layout}, **COLUMNS | keywords)


def assert_aggregate_equal(cohort, values, observations, statistic, view_prefix=""):
    """Assert that each type's view is the `statistic` of `values`, a DataFrame of cells × genes, by donor."""
    for cell_type, rows in observations.groupby("cell_type", observed=True):
        expected = values.loc[rows.index].astype(float).groupby(rows["donor"], observed=True).agg(statistic)
        actual = cohort.frame(f"{view_prefix}{cell_type}").loc[expected.index]
        assert actual.columns.tolist() == expected.columns.tolist()
        np.testing.assert_allclose(actual, expected, rtol=0 if statistic == "sum" else 1e-6)
