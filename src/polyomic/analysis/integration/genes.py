"""The table of genes: each gene's combined evidence, its change in every view, and whether the views agree."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtr

from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.findings.integration import compute_log_changes
from polyomic.stats.multitest import MAX_Q_VALUE, compute_q_values

_METHYLATION_VIEW_PATTERN = re.compile(r"methyl|dnam|(?<![a-z])meth(?![a-z])", re.IGNORECASE)
#: Of the sign test by which a view's same-gene pairs overrule its assay type. Strict, as the pairs are correlated.
_SIGN_TEST_P_THRESHOLD = 0.005
_DIRECTIONS = {1: "higher", -1: "lower", 0: "mixed"}
#: The columns of a view's leading feature, by their prefixes in the table of genes.
_VIEW_COLUMNS = {
    "change": "change",
    "unit": "change_unit",
    "q_value": "q_value",
    "direction": "direction",
    "feature": "feature",
}


def build_gene_view_table(
    testers: Mapping[str, ViewTester], gene_links: pd.DataFrame, pairs: pd.DataFrame, promoter_views: Collection[str]
) -> pd.DataFrame:
    """Return `view`, `n_genes` and `expected_sign` for each view that has genes.

    The sign is that of the view's change if a gene is more active: -1 for methylation, 0 for mutations and genotypes,
    which have none, and else 1. It is reversed if the view's significant same-gene `pairs` clearly contradict it.
    """
    n_genes = gene_links.groupby("view")["gene"].nunique()
    priors = {view: _get_assay_sign(view, testers[view], view in promoter_views) for view in n_genes.index}
    pairs = pairs[pairs["same_gene"] & (pairs["q_value"] < MAX_Q_VALUE)]
    signs: dict[str, int] = {}
    for view in sorted(priors, key=lambda view: (-priors[view], -n_genes[view], view)):
        rows = pairs[(pairs["view_a"] == view) | (pairs["view_b"] == view)]
        other_signs = rows["view_a"].where(rows["view_a"] != view, rows["view_b"]).map(signs).astype(float)
        votes = rows["correlation"] * other_signs * priors[view]
        n_consistent, n_contradicting = int((votes > 0).sum()), int((votes < 0).sum())
        is_reversed = bdtr(n_consistent, n_consistent + n_contradicting, 0.5) < _SIGN_TEST_P_THRESHOLD
        signs[view] = -priors[view] if is_reversed else priors[view]
    return pd.DataFrame({"n_genes": n_genes, "expected_sign": pd.Series(signs)}).rename_axis("view").reset_index()


def build_gene_table(
    gene_tests: pd.DataFrame, contrasts: pd.DataFrame, expected_signs: Mapping[str, int]
) -> pd.DataFrame:
    """Return a row for each gene that has a tested feature, by p-value. docs/integration.md describes the columns.

    Parameters
    ----------
    gene_tests : DataFrame
        `view`, `feature` and `gene`, with the feature's `p_value`, `is_marker` and `depends_on`.
    contrasts : DataFrame
        The rows of the table `contrasts` for the primary contrasts.
    expected_signs : mapping of str to int
        By view, from `build_gene_view_table`.
    """
    tests = gene_tests.dropna(subset="p_value")
    codes, genes = pd.factorize(tests["gene"], sort=True)
    tests = tests.assign(gene=codes)
    # Each view has the same weight, whatever its number of features.
    view_p_values = _combine_by_simes(tests, ["gene", "view"]).reset_index()
    table = pd.DataFrame({"gene": genes, "n_views": np.bincount(view_p_values["gene"])})
    table["p_value"] = _combine_by_simes(view_p_values, ["gene"])
    table["q_value"] = compute_q_values(table["p_value"])

    rows = _select_gene_contrasts(tests[["view", "feature", "gene", "is_marker"]].merge(contrasts))
    is_significant = rows["is_marker"] & (rows["q_value"] < MAX_Q_VALUE)
    rows = rows.assign(sign=np.sign(compute_log_changes(rows["change"], rows["change_unit"])).where(is_significant))
    # The mean of signs that differ is truncated to 0.
    rows["sign"] = np.trunc(rows.groupby(["gene", "view"])["sign"].transform("mean"))
    rows = rows.iloc[np.lexsort((rows["p_value"], ~is_significant))].drop_duplicates(["gene", "view"])
    rows = rows.assign(direction=rows["sign"].map(_DIRECTIONS).astype("str")).set_index("gene")

    table["contrast"] = rows["contrast"][~rows.index.duplicated()]
    table["agreement"] = _compute_agreement(rows, expected_signs)
    withheld = tests[tests["depends_on"].notna() & ~tests["gene"].isin(tests["gene"][tests["is_marker"]])]
    table["depends_on"] = withheld.drop_duplicates("gene").set_index("gene")["depends_on"].astype("str")
    rows_by_view = dict(list(rows.groupby("view")))
    view_columns = {
        f"{prefix}_{view}": view_rows[column].reindex(table.index)
        for prefix, column in _VIEW_COLUMNS.items()
        for view, view_rows in rows_by_view.items()
    }
    table = pd.concat([table, pd.DataFrame(view_columns)], axis=1)
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def _get_assay_sign(view: str, tester: ViewTester, has_promoters: bool) -> int:
    normalised = tester.normalised_view
    if has_promoters or normalised.assay_type == "beta" or _METHYLATION_VIEW_PATTERN.search(view):
        return -1
    is_genotype = normalised.assay_type == "none" and tester.is_sparse and np.nanmin(normalised.values) >= 0
    return 0 if is_genotype and np.nanmax(normalised.values) <= 2 else 1


def _combine_by_simes(tests: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Return Simes' p-value of each group of `keys`, which holds for independent and positively dependent tests."""
    tests = tests[[*keys, "p_value"]].sort_values("p_value")
    groups = tests.groupby(keys)["p_value"]
    scaled = tests["p_value"] * groups.transform("size") / (groups.cumcount() + 1)
    return tests.assign(p_value=scaled).groupby(keys)["p_value"].min()


def _select_gene_contrasts(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep each gene's `rows` of one contrast: that with the smallest product of its views' smallest p-values."""
    if rows["contrast"].nunique() < 2:
        return rows
    p_values = rows.groupby(["gene", "contrast", "view"])["p_value"].min()
    scores = p_values.clip(lower=1e-300).transform(np.log).groupby(["gene", "contrast"]).sum().reset_index()
    best = scores.sort_values("p_value", kind="stable").drop_duplicates("gene")
    return rows.merge(best[["gene", "contrast"]])


def _compute_agreement(rows: pd.DataFrame, expected_signs: Mapping[str, int]) -> pd.Series:
    """Return the agreement of each gene that is a marker in two views with an expected sign. `rows` is by gene."""
    view_signs = rows["view"].map(expected_signs).astype(float)
    signs = (rows["sign"] * view_signs)[view_signs != 0].dropna().groupby("gene").agg(["min", "max", "size"])
    signs = signs[signs["size"] > 1]
    labels = np.select(
        [signs["min"] * signs["max"] > 0, signs["min"] * signs["max"] < 0], ["concordant", "discordant"], "mixed"
    )
    return pd.Series(labels, signs.index, dtype="str")
