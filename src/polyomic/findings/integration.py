"""Summaries of the tables `feature_pairs` and `genes`, which the report and the figures share."""

from itertools import combinations

import numpy as np
import pandas as pd

from polyomic.findings.contrasts import is_ratio_unit
from polyomic.findings.study import Findings
from polyomic.stats.multitest import MAX_Q_VALUE

#: The topic of the note on the views that could not be joined by gene.
GENES_TOPIC = "genes"
#: The pairs of one view and another, either of the same gene or of leading markers, share a false discovery rate.
PAIR_FAMILY_COLUMNS = ["view_a", "view_b", "same_gene"]


def compute_log_changes(changes: pd.Series, units: pd.Series) -> pd.Series:
    """Return `changes` with those whose unit is a ratio as log2, so that 0 means no change."""
    is_ratio = units.isin([unit for unit in units.dropna().unique() if is_ratio_unit(unit)])
    return changes.mask(is_ratio, np.log2(changes.where(is_ratio))).astype(float)


def select_top_pairs(findings: Findings, max_rows: int) -> pd.DataFrame:
    """Return up to `max_rows` significant pairs: first those of two markers, and from each family in turn."""
    pairs = findings.tables["feature_pairs"]
    pairs = pairs[pairs["q_value"] < MAX_Q_VALUE]
    markers = findings.get_table("markers")
    marker_keys = set(map(tuple, markers.loc[markers["is_marker"], ["view", "feature"]].to_numpy().tolist()))
    ends = pairs[["view_a", "feature_a", "view_b", "feature_b"]].to_numpy().tolist()
    has_other_feature = np.array([not {tuple(row[:2]), tuple(row[2:])} <= marker_keys for row in ends], dtype=bool)
    ranks = pairs.groupby([*PAIR_FAMILY_COLUMNS, has_other_feature]).cumcount()
    return pairs.iloc[np.sort(np.lexsort((ranks, has_other_feature))[:max_rows])]


def list_gene_views(findings: Findings) -> list[str]:
    """Return the views that have columns in the table `genes`."""
    names = findings.tables["genes"].columns
    return [name.removeprefix("feature_") for name in names if name.startswith("feature_")]


def rank_gene_view_pairs(findings: Findings) -> list[tuple[str, str]]:
    """Return each two views with changes of the same genes, by decreasing number of genes that are markers in both."""
    genes = findings.tables["genes"]
    views = list_gene_views(findings)
    is_present = {
        name: genes[[f"{name}_{view}" for view in views]].notna().to_numpy(float) for name in ("direction", "change")
    }
    n_markers, n_genes = (mask.T @ mask for mask in is_present.values())
    indices = [pair for pair in combinations(range(len(views)), 2) if n_genes[pair]]
    return [(views[i], views[j]) for i, j in sorted(indices, key=lambda pair: (-n_markers[pair], -n_genes[pair]))]
