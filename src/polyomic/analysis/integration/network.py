"""The network of the leading markers, whose edges are their significant pairs."""

import re

import numpy as np
import pandas as pd
import scipy

from polyomic.stats.gene_sets import GeneAnnotations, parse_gene_identifiers
from polyomic.stats.multitest import MAX_Q_VALUE

#: A limit on the length of a cell.
_MAX_GENE_SETS_PER_EDGE = 3
_EDGE_COLUMNS = {"view_a": "view", "feature_a": "feature", "view_b": "other_view", "feature_b": "other_feature"}


def build_network_edges(pairs: pd.DataFrame, nodes: pd.Index, annotations: GeneAnnotations) -> pd.DataFrame:
    """Return the table `network`: the significant rows of `pairs` that link two of `nodes`, a (view, feature) index.

    `cluster` numbers the connected components by their number of edges. `kind` is the first that applies of "same
    gene", "target", "gene set" and "correlation".
    """
    edges = pairs[pairs["q_value"] < MAX_Q_VALUE]
    sources, targets = (
        nodes.get_indexer(pd.MultiIndex.from_frame(edges[[f"view_{end}", f"feature_{end}"]])) for end in "ab"
    )
    is_edge = (sources >= 0) & (targets >= 0)
    edges, sources, targets = edges[is_edge].rename(columns=_EDGE_COLUMNS), sources[is_edge], targets[is_edge]

    genes = annotations.map_features_to_genes(nodes).tolist()
    node_sets = _list_gene_sets(genes, annotations)
    regulated_genes = _list_regulated_genes(nodes, annotations)
    shared_sets = [
        "; ".join(sorted(node_sets[source] & node_sets[target])[:_MAX_GENE_SETS_PER_EDGE])
        for source, target in zip(sources, targets, strict=True)
    ]
    is_target = [
        bool(regulated_genes[source] & genes[target] or regulated_genes[target] & genes[source])
        for source, target in zip(sources, targets, strict=True)
    ]
    conditions = np.array([edges["same_gene"], is_target, list(map(bool, shared_sets))], dtype=bool)
    edges = edges.assign(
        cluster=_number_components(sources, targets, len(nodes)),
        kind=np.select(list(conditions), ["same gene", "target", "gene set"], "correlation"),
        gene_sets=shared_sets,
    )
    columns = ["cluster", *_EDGE_COLUMNS.values(), "kind", "correlation", "q_value", "gene_sets"]
    return edges[columns].sort_values("cluster", kind="stable", ignore_index=True)


def _number_components(sources: np.ndarray, targets: np.ndarray, n_nodes: int) -> np.ndarray:
    """Return the connected component of each edge, numbered from 1 by decreasing number of edges."""
    adjacency = scipy.sparse.coo_array((np.ones(len(sources)), (sources, targets)), shape=(n_nodes, n_nodes))
    labels = scipy.sparse.csgraph.connected_components(adjacency, directed=False)[1][sources]
    return (-np.bincount(labels)).argsort(kind="stable").argsort()[labels] + 1


def _list_gene_sets(genes: list[set[str]], annotations: GeneAnnotations) -> list[set[str]]:
    """Return the names of the gene sets that contain any of each node's `genes`."""
    sets_by_gene: dict[str, set[str]] = {gene: set() for gene in set().union(*genes)}
    for name, members in annotations.gene_sets.items():
        for gene in sets_by_gene.keys() & map(str.upper, members):
            sets_by_gene[gene].add(name)
    return [set().union(*(sets_by_gene[gene] for gene in node_genes)) for node_genes in genes]


def _list_regulated_genes(nodes: pd.Index, annotations: GeneAnnotations) -> list[set[str]]:
    """Return the target genes of each of `nodes`, which are none unless it is a miRNA."""
    precursors = [_get_mirna_precursor(feature) for _, feature in nodes]
    genes_by_precursor: dict[str, set[str]] = {precursor: set() for precursor in precursors}
    for mirna, gene in annotations.targets:
        if (precursor := _get_mirna_precursor(mirna)) in genes_by_precursor:
            genes_by_precursor[precursor] |= parse_gene_identifiers(gene)
    return [genes_by_precursor[precursor] for precursor in precursors]


def _get_mirna_precursor(name: str) -> str:
    """Return `name` in lower case without its arm: target tables have hsa-miR-21-5p where views have hsa-mir-21."""
    return re.sub(r"-[35]p$", "", name.strip().lower())
