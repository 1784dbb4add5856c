"""The table of genes: combined p-values, contrasts and agreement."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import polyomic as po
from polyomic.analysis.integration.genes import build_gene_table
from tests.helpers.integration import GENES, N_MARKERS, get_gene_result, make_gene_tables

SIGNS = {"rna": 1, "protein": 1, "methylation": -1, "mutation": 0}


def build_single_gene(*rows):
    """Return the gene's row, given the view, feature, contrast, fold change and p-value of each test."""
    contrasts = pd.DataFrame(rows, columns=["view", "feature", "contrast", "change", "p_value"])
    contrasts = contrasts.assign(change_unit="fold change", q_value=contrasts["p_value"])
    tests = contrasts.groupby(["view", "feature"])["p_value"].min().reset_index()
    tests = tests.assign(gene="TP53", is_marker=tests["p_value"] < 0.05, depends_on=None)
    return build_gene_table(tests, contrasts, SIGNS).iloc[0]


@pytest.mark.parametrize(
    ("view", "changes", "expected"),
    [
        ("protein", [1.5], "concordant"),
        ("protein", [0.5], "discordant"),
        ("methylation", [0.5], "concordant"),
        ("methylation", [0.5, 1.5], "mixed"),
        ("mutation", [0.5], None),
    ],
)
def test_build_gene_table_allows_for_expected_sign(view, changes, expected):
    rows = [(view, f"f{index}", "A vs B", change, 0.001) for index, change in enumerate(changes)]

    gene = build_single_gene(("rna", "f", "A vs B", 2, 0.001), *rows)

    assert gene["agreement"] == expected if expected else pd.isna(gene["agreement"])


def test_build_gene_table_compares_views_in_one_contrast():
    gene = build_single_gene(
        ("rna", "f", "A vs rest", 4, 1e-9),
        ("rna", "f", "B vs rest", 0.5, 1e-7),
        ("protein", "f", "A vs rest", 1.1, 0.3),
        ("protein", "f", "B vs rest", 0.25, 1e-6),
    )

    assert gene[["contrast", "change_rna", "change_protein", "agreement"]].tolist() == [
        "B vs rest",
        0.5,
        0.25,
        "concordant",
    ]


@pytest.mark.parametrize("correlation", [0, 0.6, 1])
def test_build_gene_table_has_valid_p_values_for_dependent_features(correlation):
    rng = np.random.default_rng(0)
    z = np.sqrt(correlation) * rng.standard_normal((4000, 1)) + np.sqrt(1 - correlation) * rng.standard_normal(
        (4000, 9)
    )
    tests = pd.DataFrame({"view": (["rna"] + 8 * ["methylation"]) * 4000, "p_value": 2 * ndtr(-abs(z.ravel()))})
    tests = tests.assign(feature=tests.index, gene=tests.index // 9, is_marker=False, depends_on=None)
    contrasts = tests[["view", "feature", "p_value"]].assign(
        contrast="trend", change=1.0, change_unit="difference", q_value=1.0
    )

    genes = build_gene_table(tests, contrasts, SIGNS)

    assert 0.03 < (genes["p_value"] < 0.05).mean() < 0.06


def test_find_markers_joins_changes_of_all_views():
    result = get_gene_result()
    genes = result.tables["genes"].set_index("gene").loc[GENES]
    changes = result.markers.pivot(index="feature", columns="view", values="change").loc[GENES]

    assert (genes["n_views"] == 3).all()
    assert (genes[[f"change_{view}" for view in changes]].to_numpy() == changes.to_numpy()).all()
    assert genes["agreement"].dropna().tolist() == ["concordant"] * (N_MARKERS - 1) + ["discordant"]


def test_find_markers_infers_opposite_sign_from_pairs_if_view_name_gives_none():
    views, samples = make_gene_tables()
    cohort = po.Cohort({"a": views["rna"], "b": views["methylation"]}, samples, outcome="y", group="none")

    tables = po.find_markers(cohort, jobs=1).tables

    assert tables["gene_views"]["expected_sign"].prod() == -1
    assert set(tables["genes"]["agreement"].dropna()) == {"concordant"}
