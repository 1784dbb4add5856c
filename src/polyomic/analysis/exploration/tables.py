"""Assembly of an exploration's result tables from the fitted factors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from polyomic.analysis.exploration.associations import build_association_table
from polyomic.analysis.exploration.clustering import FactorScores
from polyomic.analysis.exploration.factors import Factors
from polyomic.analysis.exploration.follow_up import SurvivalData
from polyomic.analysis.exploration.heat_map import build_heat_map_table
from polyomic.analysis.exploration.metadata import SampleMetadata
from polyomic.analysis.exploration.outliers import find_outlier_samples
from polyomic.analysis.exploration.subtype_profiles import (
    compare_subtypes,
    find_defining_features,
    to_nullable_labels,
)
from polyomic.analysis.exploration.subtypes import SubtypeResult, find_subtypes
from polyomic.analysis.gene_sets.factors import compute_factor_enrichment
from polyomic.data.cohort import Cohort
from polyomic.data.identifiers import get_subject_codes
from polyomic.data.view import View
from polyomic.findings.exploration import MIN_FACTOR_CERTAINTY
from polyomic.stats.gene_sets import GeneAnnotations, GeneSets

#: The weight in k-means of variance within one view, relative to variance that two views share. Heuristic: a factor of
#: one view is often its batch, so clusters are sought along the shared factors first.
_VIEW_SPECIFIC_VARIANCE_WEIGHT = 0.1


def build_exploration_tables(
    cohort: Cohort,
    prepared_views: Mapping[str, View],
    model: Factors,
    metadata: SampleMetadata,
    survival: SurvivalData | None,
    annotations: GeneAnnotations,
    *,
    n_subtypes: int | None,
    method: str,
    seed: int,
) -> dict[str, pd.DataFrame]:
    """Return the tables of docs/explore.md by name. `model` is fitted to the `prepared_views` of `cohort`."""
    groups = np.unique(cohort.groups, return_inverse=True)[1]
    subjects = get_subject_codes(groups, cohort.roles.group)
    factors, certainty = model.posterior(cohort)
    certain_factors = factors.where(certainty >= MIN_FACTOR_CERTAINTY)
    loadings = model.loadings_
    variance = model.variance_
    scores = _build_factor_scores(factors, certainty, variance)
    subtypes = find_subtypes(scores, groups, seed, n_subtypes=n_subtypes, method=method, views=prepared_views)
    tables = {
        "factors": factors.reset_index(names="sample_id"),
        "factor_certainty": certainty.round(3).reset_index(names="sample_id"),
        "variance": variance.melt(var_name="factor", value_name="r2", ignore_index=False).reset_index(),
        "loadings": loadings.astype(float).round(5).reset_index(),
        "associations": build_association_table(certain_factors, metadata, groups, survival),
        "outliers": find_outlier_samples(cohort, prepared_views, factors, loadings),
        "sample_columns": metadata.table.reset_index(names="sample_id"),
        **_build_partition_tables(subtypes, cohort.sample_ids),
    }
    if len(subtypes.stability) > 1:
        tables["subtype_features"] = find_defining_features(subtypes.labels, prepared_views)
        tables |= compare_subtypes(subtypes.labels, metadata, groups, subjects, survival)
    if loadings.any(axis=None):
        tables["heat_map"] = build_heat_map_table(factors, subtypes.labels, loadings, prepared_views, seed)
    if annotations.gene_sets:
        gene_sets = GeneSets(annotations.gene_sets, annotations.map_features_to_genes(loadings.index))
        tables["gene_matching"] = gene_sets.summarise_matching()
        tables["factor_gene_sets"] = compute_factor_enrichment(loadings, variance, prepared_views, groups, gene_sets)
    return tables


def _build_factor_scores(factors: pd.DataFrame, certainty: pd.DataFrame, variance: pd.DataFrame) -> FactorScores:
    """Return the input of the clustering, with each factor weighted by the variance that it shares between views."""
    # This is the sum, over ordered pairs of different views, of the geometric mean of their explained variances.
    shared_variance = np.sqrt(variance).sum() ** 2 - variance.sum()
    weights = np.sqrt(shared_variance + _VIEW_SPECIFIC_VARIANCE_WEIGHT * variance.sum())
    return FactorScores(factors.to_numpy(np.float32), certainty.to_numpy(np.float32), weights.to_numpy(np.float32))


def _build_partition_tables(subtypes: SubtypeResult, sample_ids: pd.Index) -> dict[str, pd.DataFrame]:
    n_subtypes = len(subtypes.stability)
    sizes = np.bincount(subtypes.labels, minlength=n_subtypes + 1)[1:]
    tables = {
        "subtypes": pd.DataFrame({"sample_id": sample_ids, "subtype": to_nullable_labels(subtypes.labels)}),
        "subtype_sizes": pd.DataFrame(
            {"subtype": np.arange(1, n_subtypes + 1), "n_samples": sizes, "stability": subtypes.stability}
        ),
        "subtype_trials": subtypes.trials,
    }
    if subtypes.partitions:
        partitions = {f"k_{count}": to_nullable_labels(labels) for count, labels in subtypes.partitions.items()}
        tables["subtype_partitions"] = pd.DataFrame({"sample_id": sample_ids} | partitions)
        consensus = pd.concat(subtypes.consensus, names=["n_subtypes", "block"])
        tables["subtype_consensus"] = consensus.reset_index("n_subtypes").reset_index(drop=True)
    return tables
