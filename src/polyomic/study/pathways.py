"""The stages of a study that the selector "pathways" adds. Each does nothing in a study without it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polyomic.analysis.gene_sets.markers import PathwayReadings
from polyomic.analysis.markers.readings import Readings, withhold_markers
from polyomic.analysis.qc.check import DataCheckResult
from polyomic.data.view import View
from polyomic.formatting import format_count
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.builders.pathways import (
    fit_pathway_node,
    make_unmatched_error,
    match_gene_sets,
    tabulate_scores,
)
from polyomic.registry import parse_selector_steps
from polyomic.stats.gene_sets import MIN_GENES_PER_SET, GeneAnnotations, ViewGeneSets
from polyomic.study.config import ModelConfig, StudyConfig
from polyomic.study.preflight import require_gene_sets
from polyomic.study.setup import CheckedStudy


def find_min_genes(config: ModelConfig) -> int | None:
    """Return the smallest `min_genes` of the study's steps "pathways", or None if it has no such step."""
    steps = [step for selector in config.select for step in parse_selector_steps(selector)]
    sizes = [parameters.get("min_genes", MIN_GENES_PER_SET) for name, parameters in steps if name == "Pathways"]
    return min(sizes, default=None)


def check_pathway_views(config: StudyConfig, annotations: GeneAnnotations, check_result: DataCheckResult) -> list[Note]:
    """Return a note on the gene sets that each view covers. Raise InputError if a step "pathways" would have none."""
    min_genes = find_min_genes(config)
    if min_genes is None:
        return []
    require_gene_sets(config)
    features = {name: view.features for name, view in _preprocess_views(check_result).items()}
    view_sets = _match_views(annotations, features, min_genes)
    max_size = max((sets.membership.sum(axis=1).max() for sets in view_sets.values()), default=0)
    for selector in config.select:
        if max_size < (required_size := find_min_genes(ModelConfig(select=(selector,))) or 0):
            raise make_unmatched_error(annotations, features, required_size)
    notes = []
    for name, names in features.items():
        if sets := view_sets.get(name):
            n_members = len(np.unique(sets.set_feature_weights.indices))
            scope = f"{n_members:,} of its {format_count(len(names), 'feature')}"
            text = t"{name}: pathways scores {format_count(len(sets.set_names), 'gene set')}, from {scope}."
            if n_members < len(names):
                text += t" Models with pathways leave out the others."
        else:
            text = (
                t"{name}: no gene set has {min_genes} or more of its features, so the models with pathways keep them "
                t"as they are. If they stand for genes, give {Setting('annotations', {name: 'PATH'})}."
            )
        notes.append(Note(text, "pathways"))
    if check_result.cohort.roles.treatment is not None:
        text = (
            "The model of the treatment's benefit uses single features. pathway_contrasts.csv tests each score by arm."
        )
        notes.append(Note(text, "pathways"))
    return notes


def build_selector_parameters(config: ModelConfig, annotations: GeneAnnotations) -> dict[str, Any]:
    """Return the `gene_sets` and `annotations` of `Pathways`, as sorted values that a model file can hold."""
    if find_min_genes(config) is None:
        return {}
    gene_sets = {name: sorted(set(genes)) for name, genes in sorted(annotations.gene_sets.items())}
    genes_by_view: dict[str, dict[str, str]] = {}
    for view, annotation in sorted(annotations.annotations.items()):
        genes_by_view[view] = genes_by_feature = {}
        for feature, genes in sorted(set(annotation.items())):
            genes_by_feature[feature] = f"{genes_by_feature[feature]};{genes}" if feature in genes_by_feature else genes
    return {"gene_sets": gene_sets, "annotations": genes_by_view or None}


def build_pathway_score_table(study: CheckedStudy) -> dict[str, pd.DataFrame]:
    """Return the table `pathway_scores` by its name: the scores of all samples, as the final model computes them."""
    min_genes = find_min_genes(study.config)
    if min_genes is None:
        return {}
    views = _preprocess_views(study.check_result)
    view_sets = _match_views(study.annotations, {name: view.features for name, view in views.items()}, min_genes)
    inputs = {
        fit_pathway_node(name, sets, views[name].values[views[name].present_mask]): views[name].values
        for name, sets in view_sets.items()
    }
    return {"pathway_scores": tabulate_scores(inputs, study.cohort.sample_ids)}


def search_pathway_markers(
    study: CheckedStudy, feature_readings: Readings, interaction: pd.Series | None, *, is_confounded: bool
) -> dict[str, pd.DataFrame]:
    """Return the tables of the pathway markers, contrasts and means. If `is_confounded`, no marker is claimed."""
    min_genes = find_min_genes(study.config)
    if min_genes is None:
        return {}
    features = {name: tester.normalised_view.features for name, tester in feature_readings.primary.items()}
    view_sets = _match_views(study.annotations, features, min_genes)
    if not view_sets:  # the views that have sets have too few samples for a test
        return {}
    readings = PathwayReadings.from_feature_readings(feature_readings, view_sets)
    tests = readings.compute_association_tests()
    if is_confounded:
        tests = withhold_markers(tests, readings.confounders)
    return {
        "pathway_markers": readings.build_marker_table(tests),
        "pathway_contrasts": readings.build_contrast_table(interaction).rename(columns={"feature": "gene_set"}),
        "pathway_means": readings.compute_group_means(study.task.assign_group_labels(study.cohort.get_outcome())),
    }


def _preprocess_views(check_result: DataCheckResult) -> dict[str, View]:
    cohort = check_result.cohort
    pipelines = check_result.preprocessor.build_pipelines(cohort)
    return {name: pipeline.fit_view(cohort, name).view for name, pipeline in pipelines.items()}


def _match_views(
    annotations: GeneAnnotations, features: Mapping[str, pd.Index], min_genes: int
) -> dict[str, ViewGeneSets]:
    matches = {view: match_gene_sets(annotations, view, names, min_genes) for view, names in features.items()}
    return {view: sets for view, sets in matches.items() if sets is not None}
