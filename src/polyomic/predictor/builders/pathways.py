"""Matching gene sets to a view's features, and tabulating their scores."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.messages import Setting
from polyomic.predictor.nodes.pathways import PathwayNode
from polyomic.stats.gene_sets import GeneAnnotations, GeneSets, ViewGeneSets

#: Scores are in standard deviations, and further digits would only enlarge their file.
_SCORE_DECIMALS = 4


def match_gene_sets(annotations: GeneAnnotations, view: str, features: pd.Index, min_genes: int) -> ViewGeneSets | None:
    """Return the sets with `min_genes` members among `features`, in order of name, or None if there is none."""
    if features.empty:
        return None
    view_annotation = {name: genes for name, genes in annotations.annotations.items() if name == view}
    index = pd.MultiIndex.from_product([[view], features], names=["view", "feature"])
    genes = replace(annotations, annotations=view_annotation).map_features_to_genes(index)
    gene_sets = GeneSets(dict(sorted(annotations.gene_sets.items())), genes)
    return gene_sets.restrict_to_view(view, features, min_genes, min_other_genes=0)


def fit_pathway_node(view: str, view_sets: ViewGeneSets, values: np.ndarray) -> PathwayNode:
    """Fit the scores of `view_sets` to the standardised `values` of the samples that have the view."""
    return PathwayNode.fit(view, view_sets.set_names, view_sets.set_feature_weights, values)


def make_unmatched_error(annotations: GeneAnnotations, features: Mapping[str, pd.Index], min_genes: int) -> InputError:
    """Return the error for `features`, by view, of which no view has `min_genes` members of any set."""
    genes = [gene for members in annotations.gene_sets.values() for gene in members]
    examples = "; ".join(f"{view} has {format_list(names[:2])}" for view, names in features.items())
    if any(match_gene_sets(annotations, view, names, 1) for view, names in features.items()) and min_genes > 1:
        remedy = t"Give larger sets, or lower that minimum, as in {Setting('select', 'pathways:1')}."
    else:
        remedy = t"Give a table of each feature's gene, with {Setting('annotations', {'VIEW': 'PATH'})}."
    return InputError(
        t"No gene set has {min_genes} or more measured genes in any view. The sets list {format_list(genes[:2])}, and "
        t"{examples}. {remedy}",
        code="id_mismatch",
        setting="gene_sets",
    )


def tabulate_scores(inputs: Mapping[PathwayNode, np.ndarray], sample_ids: pd.Index) -> pd.DataFrame:
    """Return the table `pathway_scores`, given the standardised values that each node reads.

    It has `sample_id` and a column `VIEW:SET` for each score, with NaN where a sample has no member of the set.
    """
    tables = []
    for node, values in sorted(inputs.items(), key=lambda item: item[0].view):
        scores = node.compute_observed_scores(values).astype(float)
        tables.append(pd.DataFrame(scores.round(_SCORE_DECIMALS), sample_ids, f"{node.view}:" + node.features))
    table = pd.concat(tables, axis=1)
    return table.loc[:, ~table.columns.duplicated()].copy().reset_index(names="sample_id")
