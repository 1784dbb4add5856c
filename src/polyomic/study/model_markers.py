"""The marker stage of a study with models: importance, panels and clusters, around the shared search."""

from typing import NamedTuple

import pandas as pd

from polyomic.analysis.markers.survival import compute_time_dependent_roc
from polyomic.findings.study import Check
from polyomic.models.panel import Panel
from polyomic.parallel import WorkerPool
from polyomic.stats.gene_sets import GeneSets
from polyomic.stats.horizon import choose_default_horizon, infer_time_unit
from polyomic.study.evaluation.attribution import (
    add_pathway_importance,
    cluster_features,
    compute_held_out_attributions,
)
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.panels import evaluate_panel_sizes, fit_final_panel
from polyomic.study.evaluation.selectors import compare_selectors
from polyomic.study.evaluation.verdicts import EvaluatedModel
from polyomic.study.markers import (
    MarkerSearch,
    MarkerTests,
    build_gene_sets,
    get_features,
    melt_sample_values,
    read_follow_up,
    search_markers,
)
from polyomic.study.setup import CheckedStudy


class MarkerAnalysis(NamedTuple):
    """The marker tables by name, the updated check, the chosen panel fitted to all samples, and its evaluation."""

    tables: dict[str, pd.DataFrame]
    check: Check
    panel: Panel
    evaluated_panel: EvaluatedModel


def analyse_markers(marker_tests: MarkerTests, comparison: ModelComparison, workers: WorkerPool) -> MarkerAnalysis:
    """Evaluate panels and search for markers. If there are markers, also cluster the features."""
    study = marker_tests.study
    config, plan = study.config, comparison.plan
    follow_up = read_follow_up(plan.cohort)
    panel_table, evaluated_panel = evaluate_panel_sizes(comparison, workers)
    panel = fit_final_panel(plan, int(panel_table["size"][panel_table["is_chosen"]].item()))
    attributions = compute_held_out_attributions(comparison, workers)
    search = search_markers(
        marker_tests, importance=attributions.abs().mean(), is_confounded=_has_confounded_verdict(comparison)
    )
    is_reference = panel.features_.isin(panel.references_)
    tables = search.tables | {
        "panels": panel_table,
        "signature": panel.signature(),
        "panel_features": panel.features_.to_frame(index=False).assign(is_reference=is_reference),
    }
    if "pathway_markers" in tables:
        tables["pathway_markers"] = add_pathway_importance(tables["pathway_markers"], comparison, workers)
    if set(config.select) != {"none"}:
        tables |= compare_selectors(comparison, plan.cohort.get_outcome() if follow_up is None else follow_up, workers)
    if search.markers["is_marker"].any():
        tables |= _build_cluster_tables(study, search, attributions)
        if follow_up is not None:
            risk = _get_held_out_risk(comparison.primary_model).reindex(plan.cohort.sample_ids).rename("risk")
            horizon = config.horizon or choose_default_horizon(follow_up, infer_time_unit(config.time))
            tables["time_roc"] = compute_time_dependent_roc(risk.to_numpy(), follow_up, horizon, plan.cohort.weights)
            for name in ("marker_values", "cluster_profiles"):
                tables[name] = tables[name].join(risk, on="sample_id")
    return MarkerAnalysis(tables, search.check, panel, evaluated_panel)


def _has_confounded_verdict(comparison: ModelComparison) -> bool:
    """Return whether the primary model's verdict against chance, or against the covariates, is "confounded"."""
    model = comparison.primary_model
    return "confounded" in comparison.hypothesis_tests.compute_verdicts([model])[model].values()


def _build_cluster_tables(
    study: CheckedStudy, search: MarkerSearch, attributions: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return the tables `clusters` and `cluster_profiles`."""
    gene_sets = search.gene_sets or build_gene_sets(study.annotations, search.markers)
    clusters, cluster_profiles = cluster_features(attributions, search.markers)
    return {
        "clusters": _label_clusters(clusters, gene_sets),
        "cluster_profiles": melt_sample_values(cluster_profiles, study),
    }


def _label_clusters(clusters: pd.DataFrame, gene_sets: GeneSets) -> pd.DataFrame:
    """Return the table `clusters`, with each cluster's most enriched gene set."""
    set_names = {
        cluster: gene_sets.find_most_enriched_set(get_features(members))
        for cluster, members in clusters.groupby("cluster")
    }
    return clusters.assign(gene_set=clusters["cluster"].map(set_names)).reset_index()


def _get_held_out_risk(model: EvaluatedModel) -> pd.Series:
    """Return each sample's risk score, or probability of short survival, in the first repeat."""
    predictions = model.scored_predictions.table.query("repeat == 1").set_index("sample_id")
    return predictions["risk" if "risk" in predictions else "p_short"]
