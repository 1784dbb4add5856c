"""Mapping features to genes, and gene sets to the genes that a view measures."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import scipy

from polyomic.data.probes import strip_probe_suffix
from polyomic.data.variants import strip_vcf_alleles
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

#: The measured genes needed both in a set and outside it. Heuristic: fewer are single markers, not a pathway.
MIN_GENES_PER_SET = 3
#: Placeholders, and UniProt's database prefixes.
_NON_GENE_TOKENS = frozenset({"", "?", "NA", "---", "SP", "TR"})
_IDENTIFIER_SEPARATOR = re.compile(r"[|;,]|///")
_ENTREZ_PREFIX_OR_ENSEMBL_VERSION = re.compile(r"^ENTREZ[_:]|(?<=\d{11})\.\d+$")


@dataclass(frozen=True)
class GeneAnnotations:
    """The gene sets, feature annotations and miRNA targets that the user supplies."""

    gene_sets: Mapping[str, Iterable[str]] = field(default_factory=dict)
    #: By view: gene identifiers, indexed by feature identifier.
    annotations: Mapping[str, pd.Series] = field(default_factory=dict)
    #: Pairs of a regulator and a target gene.
    targets: Iterable[tuple[str, str]] = ()
    #: By view: the genes that the view's input file names, indexed by feature.
    genes_from_files: Mapping[str, pd.Series] = field(default_factory=dict)

    def map_features_to_genes(self, features: pd.Index) -> pd.Series:
        """Return the set of candidate genes of each (view, feature).

        The identifiers in a feature's name and input file are its genes. In a view that has an annotation, they are
        looked up in that instead.
        """
        lookups = {view: _build_gene_lookup(annotation) for view, annotation in self.annotations.items()}
        file_genes = {view: genes.to_dict() for view, genes in self.genes_from_files.items()}

        def find_genes(view: str, feature: str) -> set[str]:
            file_entry = file_genes.get(view, {}).get(feature, "")
            identifiers = parse_gene_identifiers(feature) | parse_gene_identifiers(file_entry)
            if view not in lookups:
                return identifiers
            return set().union(*(lookups[view].get(identifier, ()) for identifier in identifiers))

        return pd.Series([find_genes(view, feature) for view, feature in features], features, dtype=object)


class ViewGeneSets(NamedTuple):
    """The gene sets that can be tested in one view, as sparse matrices."""

    set_names: list[str]
    genes: pd.Index
    #: Sets × genes, with 1 for a member.
    membership: csr_array
    #: Genes × features: the weights that average each gene's features.
    gene_feature_weights: csr_array

    @property
    def set_feature_weights(self) -> csr_array:
        """Sets × features: the weights that average each set's genes."""
        return _normalise_row_sums(self.membership) @ self.gene_feature_weights

    def get_member_indices(self, set_index: int) -> np.ndarray:
        """Return the indices in `genes` of a set's members."""
        return self.membership.indices[self.membership.indptr[set_index] : self.membership.indptr[set_index + 1]]

    def compute_rank_sum_z(self, gene_statistics: np.ndarray) -> np.ndarray:
        """Return the z of the Wilcoxon rank-sum test of each set's genes against the other genes.

        `gene_statistics` is genes × columns, and the result is sets × columns.
        """
        ranks = pd.DataFrame(gene_statistics).rank().to_numpy()
        set_sizes = self.membership.sum(axis=1)[:, None]
        variance = set_sizes * (len(ranks) - set_sizes) / (len(ranks) - 1) * ranks.var(axis=0)
        return self.membership @ (ranks - ranks.mean(axis=0)) / np.sqrt(np.maximum(variance, 1e-12))


class GeneSets:
    """Gene sets restricted to the measured genes. The background is the measured genes that are in any set.

    Parameters
    ----------
    gene_sets : mapping of str to iterable of str
    genes : Series
        The set of genes of each (view, feature), from `GeneAnnotations.map_features_to_genes`.
    """

    def __init__(self, gene_sets: Mapping[str, Iterable[str]], genes: pd.Series) -> None:
        measured_genes = set().union(*genes)
        self.sets = {name: {gene.upper() for gene in members} & measured_genes for name, members in gene_sets.items()}
        self.background = set().union(*self.sets.values())
        self.genes_by_feature = genes

    def summarise_matching(self) -> pd.DataFrame:
        """Return the number and proportion of each view's features that map to a gene of the background."""
        is_matched = self.genes_by_feature.map(lambda genes: not genes.isdisjoint(self.background))
        by_view = is_matched.groupby(level="view")
        columns = {"n_features": by_view.size(), "n_matched": by_view.sum(), "share": by_view.mean()}
        return pd.DataFrame(columns).reset_index()

    def restrict_to_view(
        self,
        view: str,
        features: pd.Index,
        min_genes: int = MIN_GENES_PER_SET,
        min_other_genes: int = MIN_GENES_PER_SET,
    ) -> ViewGeneSets | None:
        """Return the sets that these `features` of `view` cover, or None if there is none.

        A set needs `min_genes` measured members, and `min_other_genes` measured genes of the background outside it.
        """
        feature_genes = [genes & self.background for genes in self.genes_by_feature[view][features]]
        measured_genes = set().union(*feature_genes)
        testable_sets = {}
        for name, members in self.sets.items():
            measured_members = members & measured_genes
            if min_genes <= len(measured_members) <= len(measured_genes) - min_other_genes:
                testable_sets[name] = measured_members
        if not testable_sets:
            return None
        genes = pd.Index(sorted(measured_genes))
        return ViewGeneSets(
            set_names=list(testable_sets),
            genes=genes,
            membership=_build_incidence_matrix(testable_sets.values(), genes),
            gene_feature_weights=_normalise_row_sums(_build_incidence_matrix(feature_genes, genes).T),
        )

    def find_most_enriched_set(self, features: pd.MultiIndex) -> str:
        """Return the set that is most over-represented among `features`, or "" if none is significant.

        The test is hypergeometric, with Bonferroni's correction. The result is only a label for `features`: correlated
        genes share sets whatever the outcome.
        """
        query_genes = set().union(*self.genes_by_feature[features]) & self.background
        overlaps = {name: len(query_genes & members) for name, members in self.sets.items()}
        candidates = [name for name, overlap in overlaps.items() if overlap >= MIN_GENES_PER_SET]
        if not candidates:
            return ""
        overlap_sizes = np.array([overlaps[name] for name in candidates])
        set_sizes = [len(self.sets[name]) for name in candidates]
        p_values = scipy.stats.hypergeom.sf(overlap_sizes - 1, len(self.background), set_sizes, len(query_genes))
        return candidates[p_values.argmin()] if p_values.min() * len(self.sets) < SIGNIFICANCE_LEVEL else ""


def parse_gene_identifiers(name: str) -> set[str]:
    """Split `name` at `|`, `;`, `,` and `///` into upper-case identifiers.

    Ensembl versions, probe suffixes, VCF alleles and the prefixes `entrez_`, `sp|` and `tr|` are removed.
    """
    identifiers = set()
    for token in _IDENTIFIER_SEPARATOR.split(name):
        identifier = strip_vcf_alleles(strip_probe_suffix(token.strip())).upper()
        identifiers.add(_ENTREZ_PREFIX_OR_ENSEMBL_VERSION.sub("", identifier))
    return identifiers - _NON_GENE_TOKENS


def _build_gene_lookup(annotation: pd.Series) -> dict[str, set[str]]:
    """Map each identifier in the index of `annotation` to the genes in its rows."""
    lookup: dict[str, set[str]] = {}
    for feature, genes in annotation.items():
        for identifier in parse_gene_identifiers(str(feature)):
            lookup.setdefault(identifier, set()).update(parse_gene_identifiers(genes))
    return lookup


def _build_incidence_matrix(rows: Collection[set[str]], genes: pd.Index) -> csr_array:
    """Return `rows` × `genes`, with 1 where a row contains the gene."""
    column_indices = genes.get_indexer(pd.Index([gene for row in rows for gene in sorted(row)]))
    row_starts = np.cumsum([0, *map(len, rows)])
    ones = np.ones(len(column_indices), np.float32)
    return scipy.sparse.csr_array((ones, column_indices, row_starts), shape=(len(rows), len(genes)))


def _normalise_row_sums(matrix: csr_array | csc_array) -> csr_array:
    return scipy.sparse.csr_array(matrix / matrix.sum(axis=1)[:, None])
