"""Gene-set enrichment in the loadings of factors, within each view."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

from polyomic.data.view import View
from polyomic.stats.gene_sets import GeneSets
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL, compute_q_values

#: A factor is tested in the views of which it explains this fraction. Heuristic: weaker loadings are mostly noise.
_MIN_ACTIVE_VARIANCE_RATIO = 0.01
_FACTOR_ENRICHMENT_COLUMNS = ["factor", "view", "gene_set", "direction", "z", "set_size", "p_value", "genes"]


def compute_factor_enrichment(
    loadings: pd.DataFrame, variance: pd.DataFrame, views: Mapping[str, View], groups: np.ndarray, gene_sets: GeneSets
) -> pd.DataFrame:
    """Return the nominally significant gene sets of each factor and view, with q-values over all tests.

    Parameters
    ----------
    loadings : DataFrame
        (view, feature) × factors.
    variance : DataFrame
        Views × factors: the explained fraction of the variance.
    views : mapping of str to View
        The preprocessed views.
    groups : ndarray of shape (n_samples,)
        Subject codes.
    gene_sets : GeneSets
    """
    rows: list[tuple] = []
    for name, is_active in zip(variance.index, variance.to_numpy() >= _MIN_ACTIVE_VARIANCE_RATIO, strict=True):
        view_loadings = loadings.loc[name, is_active]
        view_loadings = view_loadings[view_loadings.any(axis=1)]
        n_subjects = len(np.unique(groups[views[name].present_mask]))
        rows += _compute_view_enrichment(name, view_loadings, views[name], n_subjects, gene_sets)
    table = pd.DataFrame(rows, columns=_FACTOR_ENRICHMENT_COLUMNS).astype({"p_value": float})
    table.insert(_FACTOR_ENRICHMENT_COLUMNS.index("genes"), "q_value", compute_q_values(table["p_value"]))
    return table[table["p_value"] < SIGNIFICANCE_LEVEL].sort_values("p_value", kind="stable", ignore_index=True)


def _compute_view_enrichment(
    name: str, loadings: pd.DataFrame, view: View, n_subjects: int, gene_sets: GeneSets
) -> Iterator[tuple]:
    """Yield a row for each set and factor, by the Wilcoxon rank-sum test of the genes' loadings.

    That test assumes independent genes, so its variance is inflated by the estimation error that a set's genes share.
    """
    view_sets = None if loadings.empty else gene_sets.restrict_to_view(name, loadings.index)
    if view_sets is None:
        return
    set_feature_weights = view_sets.set_feature_weights
    gene_loadings = view_sets.gene_feature_weights @ loadings.to_numpy()
    set_loadings = set_feature_weights @ loadings.to_numpy()
    set_scores = set_feature_weights @ view.select_features(loadings.index)[view.present_mask].T
    residual_variance = np.maximum(set_scores.var(axis=1) - (set_loadings**2).sum(axis=1), 0)
    independent_variance = gene_loadings.var(axis=0) / view_sets.membership.sum(axis=1)[:, None]
    total_variance = independent_variance + residual_variance[:, None] / n_subjects
    z_scores = view_sets.compute_rank_sum_z(gene_loadings) * np.sqrt(independent_variance / total_variance)

    genes = view_sets.genes.to_numpy(object)
    gene_percentiles = pd.DataFrame(gene_loadings).rank(pct=True).to_numpy()
    for (set_index, factor_index), z in np.ndenumerate(z_scores):
        members = view_sets.get_member_indices(set_index)
        percentiles = gene_percentiles[members, factor_index]
        leading_genes = genes[members[_find_leading_edge(1 - percentiles if z > 0 else percentiles)]]
        yield (
            loadings.columns[factor_index],
            name,
            view_sets.set_names[set_index],
            "up" if z > 0 else "down",
            z,
            len(members),
            2 * ndtr(-abs(z)),
            " ".join(leading_genes),
        )


def _find_leading_edge(positions: np.ndarray) -> np.ndarray:
    """Return the indices of a set's genes up to the peak of GSEA's unweighted running sum (Subramanian et al., 2005).

    `positions` are the genes' ranks among all genes, from 0 for the strongest to 1.
    """
    order = np.argsort(positions, kind="stable")
    running_sum = np.arange(1, len(order) + 1) / len(order) - positions[order]
    return order[: running_sum.argmax() + 1]
