"""Feature attributions of held-out samples, and clusters of features with similar attributions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage

from polyomic.parallel import WorkerPool
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.predictor.nodes.preprocessing import ViewTransform
from polyomic.predictor.predictor import Predictor
from polyomic.selection import make_selector, split_pathway_step
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.fitting import FitResult
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.splits import OuterSplit

#: Heuristics for a readable figure. More features or clusters give more detail, and smaller, noisier clusters.
_MAX_CLUSTERED_FEATURES = 400
_MAX_CLUSTERS = 20
_MIN_MEAN_CLUSTER_SIZE = 10
#: A heuristic bound on the time and memory of attributions, at the cost of sampling error in `importance`.
_MAX_EXPLAINED_SAMPLES = 4000


def select_explained_samples(plan: EvaluationPlan) -> np.ndarray:
    """Return a mask of the samples to explain and plot: all, or a random subsample with at least one of each fold."""
    n_samples = len(plan.cohort)
    explained_mask = np.random.default_rng(plan.seed).random(n_samples) < _MAX_EXPLAINED_SAMPLES / n_samples
    explained_mask[[split.test_mask.argmax() for split in plan.splits]] = True
    return explained_mask


def explain_held_out(plan: EvaluationPlan, split: OuterSplit, predictor: Predictor) -> dict[str, pd.DataFrame]:
    """Return the attributions of the split's held-out samples, as samples × (view, feature), without covariates.

    "gene_sets" has those of the model's pathway scores, if any. In "features", these are divided among their members.
    """
    rows = np.flatnonzero(split.test_mask & select_explained_samples(plan))
    table = predictor.explain(plan.cohort[rows]).drop(columns="covariates", level=0, errors="ignore")
    is_gene_set = np.zeros(table.shape[1], dtype=bool)
    member_tables = []
    for node in predictor.find_nodes(PathwayNode):
        (transform,) = node.sources
        assert isinstance(transform, ViewTransform)
        columns = pd.MultiIndex.from_product([[node.view], node.features])
        # The learners of a stack may each score the same sets, whose attributions `table` has summed.
        values = table.loc[:, ~is_gene_set].reindex(columns=columns, fill_value=np.float32(0)).to_numpy()
        is_gene_set |= table.columns.isin(columns)
        members = pd.MultiIndex.from_product([[node.view], transform.features], names=table.columns.names)
        member_tables.append(pd.DataFrame(node.distribute_to_sources(values)[0], table.index, members))
    if not member_tables:
        return {"features": table, "gene_sets": table.iloc[:, :0]}
    features = pd.concat([table.loc[:, ~is_gene_set], *member_tables], axis=1)
    return {"features": features.T.groupby(level=[0, 1]).sum().T, "gene_sets": table.loc[:, is_gene_set]}


def compute_held_out_attributions(comparison: ModelComparison, workers: WorkerPool) -> pd.DataFrame:
    """Return samples × (view, feature) attributions for the first repeat, by the model that each fold selected."""
    plan = comparison.plan.select_first_repeat()
    fits = [comparison.select_best_fit(split_index) for split_index in range(len(plan.splits))]
    return _collect_attributions(plan, fits, "features", workers)


def add_pathway_importance(table: pd.DataFrame, comparison: ModelComparison, workers: WorkerPool) -> pd.DataFrame:
    """Return the table `pathway_markers` with each set's `importance` in each fold's best model with pathways.

    That is its mean absolute held-out attribution, and NaN if all such models failed.
    """
    plan = comparison.plan.select_first_repeat()
    has_pathways = [split_pathway_step(make_selector(spec.selector))[0] is not None for spec in plan.model_specs]
    rankings = [
        [fit for fit in comparison.rank_fits(split_index) if has_pathways[fit.spec_index]]
        for split_index in range(len(plan.splits))
    ]
    if not all(rankings):
        return table.assign(importance=np.nan)
    importance = _collect_attributions(plan, [fits[0] for fits in rankings], "gene_sets", workers).abs().mean()
    gene_sets = pd.MultiIndex.from_frame(table[["view", "gene_set"]])
    return table.assign(importance=importance.reindex(gene_sets, fill_value=0).to_numpy(float))


def cluster_features(attributions: pd.DataFrame, markers: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cluster the most important features by Ward's method, on their standardised attributions across samples.

    Returns
    -------
    features : DataFrame
        Each feature's `importance`, `is_marker` and `cluster`. Clusters are numbered from 1 by total importance.
    profiles : DataFrame of shape (n_samples, n_clusters)
        The mean standardised attribution.
    """
    top_features = markers[markers["importance"] > 0].nlargest(_MAX_CLUSTERED_FEATURES, "importance")
    values = attributions[top_features.index]
    profiles = ((values - values.mean()) / values.std().clip(lower=1e-30)).T
    n_clusters = min(_MAX_CLUSTERS, len(top_features) // _MIN_MEAN_CLUSTER_SIZE)
    if n_clusters > 1:
        labels = fcluster(linkage(profiles, "ward"), n_clusters, "maxclust")
    else:
        labels = np.ones(len(top_features))
    rank_by_label = top_features["importance"].groupby(labels).sum().rank(ascending=False, method="first").astype(int)
    features = top_features[["importance", "is_marker"]].assign(cluster=rank_by_label.reindex(labels).to_numpy())
    return features.sort_values("cluster", kind="stable"), profiles.groupby(features["cluster"]).mean().T


def _collect_attributions(
    plan: EvaluationPlan, fits: Sequence[FitResult], level: str, workers: WorkerPool
) -> pd.DataFrame:
    """Return the attributions of all held-out samples, given a fit for each split and a key of `explain_held_out`."""
    results = [fit.attributions for fit in fits if fit.attributions is not None]
    # Such a fold explained another model, which was excluded for failing in a different fold.
    refit_arguments = [
        (plan, split, fit.spec_index) for split, fit in zip(plan.splits, fits, strict=True) if fit.attributions is None
    ]
    results += workers.map("Explaining", _refit_and_explain, refit_arguments)
    tables = [result[level] for result in results]
    features = tables[0].columns.append([table.columns for table in tables[1:]]).unique().sort_values()
    sample_ids = tables[0].index.append([table.index for table in tables[1:]]).sort_values()
    # `DataFrame.reindex` would give each absent feature a block of its own, which slows every later operation.
    values = np.zeros((len(features), len(sample_ids)), np.float32).T
    for table in tables:
        values[np.ix_(sample_ids.get_indexer(table.index), features.get_indexer(table.columns))] = table.to_numpy()
    return pd.DataFrame(values, sample_ids, features, copy=False)


def _refit_and_explain(plan: EvaluationPlan, split: OuterSplit, spec_index: int) -> dict[str, pd.DataFrame]:
    return explain_held_out(plan, split, plan.train_on_split(plan.model_specs[spec_index], split).predictor)
