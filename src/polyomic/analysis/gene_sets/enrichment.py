"""Gene-set enrichment for each contrast, within each view.

A set's p-value is the larger of two. A self-contained test of its genes' mean rank, over the samples, accounts for
their correlation. A competitive test against the view's other genes accounts for a broad signal.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtr

from polyomic.analysis.markers.association import compute_contrast_tests, format_directions
from polyomic.analysis.markers.interactions import run_interaction_tests
from polyomic.analysis.markers.moderator import Moderator
from polyomic.analysis.markers.view_tests import ViewTester
from polyomic.analysis.size_factors import NormalisedView
from polyomic.parallel import WorkerPool
from polyomic.stats.contrasts import list_contrasts
from polyomic.stats.gene_sets import GeneSets, ViewGeneSets
from polyomic.stats.multitest import compute_q_values
from polyomic.stats.rank_tests import compute_mid_ranks

#: The normal deviate of a two-sided p-value of 0.05. It selects the leading-edge genes, and enters no test.
_LEADING_GENE_Z_THRESHOLD = 1.96
_ENRICHMENT_COLUMNS = [
    *("list", "view", "gene_set", "contrast", "direction", "effect", "overlap", "list_size", "set_size", "background"),
    *("p_value", "q_value", "genes"),
]


def compute_gene_set_enrichment(
    testers: Mapping[str, ViewTester], z_scores: pd.DataFrame, gene_sets: GeneSets, interaction: pd.Series | None = None
) -> pd.DataFrame:
    """Test each gene set in each view for each contrast, and return the results in order of p-value.

    `z_scores` is (view, feature) × contrasts, from `compute_contrast_z_scores` with the same `interaction`. The false
    discovery rate is controlled over all sets, views and contrasts.
    """
    tables = []
    for name, tester in testers.items():
        features = tester.normalised_view.features
        view_z_scores = cast(pd.DataFrame, z_scores.loc[name]).reindex(features).dropna(how="all")
        view_sets = gene_sets.restrict_to_view(name, view_z_scores.index)
        if view_sets is not None:
            view_tables = _iter_contrast_tables(tester, view_z_scores.fillna(0), view_sets, interaction)
            tables += [table.assign(view=name) for table in view_tables]
    if not tables:
        return pd.DataFrame(columns=_ENRICHMENT_COLUMNS)
    table = pd.concat(tables, ignore_index=True).assign(list="markers")
    table["q_value"] = compute_q_values(table["p_value"])
    return table.fillna({"p_value": 1}).sort_values("p_value", kind="stable", ignore_index=True)[_ENRICHMENT_COLUMNS]


def build_score_tester(tester: ViewTester, scores: np.ndarray, set_names: pd.Index) -> ViewTester:
    """Return the tester of `scores`, samples × sets, with the design of `tester`, whose features they summarise."""
    design = tester.adjusted_design if tester.is_moderated else tester.depth_adjusted_design
    score_view = NormalisedView(scores, set_names, "none")
    return replace(tester, normalised_view=score_view, adjusted_design=design, depth_adjusted_design=design)


def list_bias_corrections(tester: ViewTester) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Return, for each bias that the view has, the function that removes it from normalised values.

    Adjustment leaves a small bias from dropout in each feature, which accumulates over a set.
    """
    corrections: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
    if tester.has_scale_bias:
        corrections["scale"] = tester.correct_scale_bias
    if tester.has_detection_bias:
        corrections["detection"] = _mask_undetected
    return corrections


def _iter_contrast_tables(
    tester: ViewTester, z_scores: pd.DataFrame, view_sets: ViewGeneSets, interaction: pd.Series | None
) -> Iterator[pd.DataFrame]:
    """Yield the enrichment of one view for each column of `z_scores`, which has the tested features."""
    task = tester.adjusted_design.task
    moderator = None if interaction is None else Moderator.from_column(interaction, task)
    contrasts = [*list_contrasts(task), *(moderator.contrasts if moderator else ())]
    columns = tester.normalised_view.features.get_indexer(z_scores.index)
    all_p_values, all_effects = _run_self_contained_tests(tester, columns, view_sets.set_feature_weights, moderator)
    for contrast, p_values, effects in zip(contrasts, all_p_values, np.nan_to_num(all_effects), strict=True):
        if contrast.name not in z_scores:
            continue
        gene_z_scores = view_sets.gene_feature_weights @ z_scores[contrast.name].to_numpy()
        signs = np.where(effects > 0, 1, -1)
        # The competitive test counts only in the direction of the self-contained one.
        competitive_tail = ndtr(-signs * view_sets.compute_rank_sum_z(gene_z_scores[:, None])[:, 0])
        leading_genes = _list_leading_genes(view_sets, gene_z_scores, signs)
        n_genes_up, n_genes_down = ((sign * gene_z_scores > _LEADING_GENE_Z_THRESHOLD).sum() for sign in (1, -1))
        yield pd.DataFrame(
            {
                "gene_set": view_sets.set_names,
                "contrast": contrast.name,
                "direction": format_directions(contrast.phrase, effects),
                "effect": effects,
                "overlap": [len(genes) for genes in leading_genes],
                "list_size": np.where(effects > 0, n_genes_up, n_genes_down),
                "set_size": view_sets.membership.sum(axis=1).astype(int),
                "background": len(view_sets.genes),
                "p_value": np.maximum(p_values, np.minimum(2 * competitive_tail, 1)),
                "genes": [" ".join(genes) for genes in leading_genes],
            }
        )


def _list_leading_genes(view_sets: ViewGeneSets, gene_z_scores: np.ndarray, signs: np.ndarray) -> list[np.ndarray]:
    """Return each set's genes that pass the threshold in the direction `signs`, with the strongest first."""
    genes = view_sets.genes.to_numpy(object)
    leading_genes = []
    for set_index, sign in enumerate(signs):
        members = view_sets.get_member_indices(set_index)
        members = members[sign * gene_z_scores[members] > _LEADING_GENE_Z_THRESHOLD]
        leading_genes.append(genes[members[np.argsort(-sign * gene_z_scores[members], kind="stable")]])
    return leading_genes


def _run_self_contained_tests(
    tester: ViewTester, columns: np.ndarray, set_feature_weights: csr_array, moderator: Moderator | None
) -> tuple[np.ndarray, np.ndarray]:
    """Test each set's score as a feature is tested, and return the p-values and effects as contrasts × sets.

    A set must also pass after each of the view's biases is corrected.
    """

    def test_scores(transform: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        scores = _compute_gene_set_scores(tester, columns, set_feature_weights, transform)
        score_tester = build_score_tester(tester, scores, pd.RangeIndex(scores.shape[1]))
        p_values, effects, _ = compute_contrast_tests({"sets": score_tester}, WorkerPool(1))["sets"]
        if moderator is None:
            return p_values, effects
        tests = run_interaction_tests(score_tester, moderator)
        correlations = tests.z_scores / np.hypot(tests.z_scores, np.sqrt(score_tester.adjusted_design.n_groups))
        return np.vstack([p_values, tests.p_values]), np.vstack([effects, correlations])

    p_values, effects = test_scores(np.asarray)
    for transform in list_bias_corrections(tester).values():
        corrected_p_values, corrected_effects = test_scores(transform)
        p_values = np.maximum(p_values, np.where(corrected_effects * effects > 0, corrected_p_values, 1))
    return p_values, effects


def _compute_gene_set_scores(
    tester: ViewTester,
    columns: np.ndarray,
    set_feature_weights: csr_array,
    transform: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return samples × sets: the mean standardised rank of the transformed features, with 0 for a missing value.

    `set_feature_weights` has a column for each of the feature indices `columns`.
    """
    values = tester.normalised_view.values
    scores = np.zeros((len(values), set_feature_weights.shape[0]), np.float32)
    weights = set_feature_weights.tocsc()
    for chunk in tester.split_columns(np.flatnonzero(weights.sum(axis=0))):
        ranks = pd.DataFrame(compute_mid_ranks(transform(values[:, columns[chunk]])))
        scores += ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy() @ weights[:, chunk].T
    return scores


def _mask_undetected(values: np.ndarray) -> np.ndarray:
    return np.where(values == -np.inf, np.nan, values)
