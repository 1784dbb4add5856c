"""Deciding which features measure which genes, so that views can be joined.

No list of genes is shipped, and single names are ambiguous: C3 is a gene and an acylcarnitine. So a view's names count
as genes only if most of them have the form of gene identifiers.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Set

import pandas as pd

from polyomic.stats.gene_sets import GeneAnnotations, parse_gene_identifiers

#: In upper case: a symbol, an accession, or a name such as GENE_1. Longer words without a digit are no symbols.
_IDENTIFIER_PATTERN = re.compile(r"(?:[A-Z]{1,7}|[A-Z]+\d[A-Z\d]*)(?:-[A-Z\d]{1,8})?(?:(?<=\d)\.\d+)?|GENE_\d+")
#: Ensembl, Entrez and UniProt.
_ACCESSION_PATTERN = re.compile(r"ENS[A-Z]+\d{11}|\d+|[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2}")
#: A modified residue, as in AKT1_S473, or an Entrez ID in brackets.
_SUFFIX_PATTERN = re.compile(r"[_:-]P?[STY]\d+.*| \(\d+\)")
#: The prefixes of numbered names that are genes. Any other prefix that a third of a view shares marks serial numbers.
_GENE_PREFIX_PATTERN = re.compile(r"ENS[A-Z]*[GTP]|G|GENE[_-]?|FBGN|WBGENE|LOC|[OPQ]|IL|CD|CCL|CXCL|MMP|")
_MIN_SERIAL_FRACTION = 1 / 3
_MIN_SERIAL_COUNT = 3
#: Heuristics. Nearly all names in transcriptomes and proteomes have the form of an identifier. Most symbols have a
#: digit, which the names of metabolites and genera seldom do.
_MIN_IDENTIFIER_FRACTION = 2 / 3
_MIN_DIGIT_FRACTION = 0.2
#: A smaller panel may have no digit by chance, and has to be in upper case instead.
_MIN_NAMES_FOR_DIGITS = 15
#: A species' symbols share one letter case. Antibodies' names do not, and some of them are another gene's symbol.
_MAX_OTHER_CASE_FRACTION = 0.2
_MAX_INSPECTED_NAMES = 500
#: Abbreviations that mark a table of metabolites. None is a human gene symbol.
_METABOLITE_ABBREVIATIONS = frozenset(
    {"ADP", "AMP", "ATP", "GTP", "UDP", "NAD", "NADH", "NADP", "GABA", "GSSG", "G6P", "TMAO", "ALA", "GLY", "LEU"}
)
_MIN_METABOLITE_COUNT = 2
_NON_GENE_VIEW_PATTERN = re.compile(r"metaboli|metabolom|lipid|species|taxa|genus|genera|microbio|drug", re.IGNORECASE)


def build_gene_links(
    features: Mapping[str, pd.Index], annotations: GeneAnnotations, promoter_views: Collection[str] = ()
) -> pd.DataFrame:
    """Return `view`, `feature` and `gene`, with a row for each gene of each of the `features` of each view.

    The features of `promoter_views` are genes already. Of a feature's several identifiers, those that another view has
    too are kept, and among those the symbols.
    """
    genes_by_view = {view: _look_up_genes(view, names, annotations) for view, names in features.items()}
    known_genes = {gene for genes_by_feature in genes_by_view.values() for genes in genes_by_feature for gene in genes}
    known_genes |= {gene.upper() for genes in annotations.gene_sets.values() for gene in genes}
    for view, names in features.items():
        if view not in annotations.annotations and (view in promoter_views or has_gene_names(view, names, known_genes)):
            genes_by_view[view] = [
                genes | _parse_gene_names(name, known_genes, accepts_any=view in promoter_views)
                for name, genes in zip(names.tolist(), genes_by_view[view], strict=True)
            ]
    view_counts = Counter(gene for genes in genes_by_view.values() for gene in set().union(*genes))
    rows = [
        (view, feature, gene)
        for view, names in features.items()
        for feature, genes in zip(names.tolist(), genes_by_view[view], strict=True)
        for gene in (_select_preferred_identifiers(genes, view_counts) if len(genes) > 1 else genes)
    ]
    return pd.DataFrame(rows, columns=["view", "feature", "gene"], dtype="str")


def has_gene_names(view: str, features: pd.Index, known_genes: Set[str] = frozenset()) -> bool:
    """Return whether the names of the `features` of `view` are gene identifiers. `known_genes` are in upper case."""
    names = features.sort_values()[:: len(features) // _MAX_INSPECTED_NAMES + 1].tolist()
    tokens = [{_SUFFIX_PATTERN.sub("", token) for token in parse_gene_identifiers(name)} for name in names]
    all_tokens = set().union(*tokens)
    if _NON_GENE_VIEW_PATTERN.search(view) or len(all_tokens & _METABOLITE_ABBREVIATIONS) >= _MIN_METABOLITE_COUNT:
        return False
    min_count = _MIN_IDENTIFIER_FRACTION * len(names)
    if sum(not known_genes.isdisjoint(candidates) for candidates in tokens) >= min_count:
        return True
    prefix_counts = Counter(token.rstrip("0123456789") for token in all_tokens if token[-1:].isdigit())
    serial_prefixes = {
        prefix
        for prefix, count in prefix_counts.items()
        if count >= max(_MIN_SERIAL_COUNT, _MIN_SERIAL_FRACTION * len(names))
        and not _GENE_PREFIX_PATTERN.fullmatch(prefix)
    }
    identifiers = {
        token
        for token in all_tokens
        if _IDENTIFIER_PATTERN.fullmatch(token) and token.rstrip("0123456789") not in serial_prefixes
    }
    gene_names = [
        name
        for name, candidates in zip(names, tokens, strict=True)
        if _is_entrez_id(name) or not identifiers.isdisjoint(candidates)
    ]
    cases = Counter(name[1].isupper() for name in gene_names if name[1:2].isalpha())
    if len(gene_names) < min_count or min(cases[True], cases[False]) > _MAX_OTHER_CASE_FRACTION * len(gene_names):
        return False
    n_with_digits = sum(any(map(str.isdigit, name)) for name in gene_names)
    is_upper_case_panel = len(names) < _MIN_NAMES_FOR_DIGITS and all(map(str.isupper, gene_names))
    return n_with_digits >= _MIN_DIGIT_FRACTION * len(gene_names) or is_upper_case_panel


def _look_up_genes(view: str, features: pd.Index, annotations: GeneAnnotations) -> list[Set[str]]:
    """Return the genes that the annotation or the input file of `view` gives for each of `features`."""
    if view in annotations.annotations:
        return annotations.map_features_to_genes(pd.MultiIndex.from_product([[view], features])).tolist()
    if view in annotations.genes_from_files:
        file_genes = annotations.genes_from_files[view].to_dict()
        return [parse_gene_identifiers(file_genes.get(feature, "")) for feature in features]
    return [frozenset()] * len(features)


def _parse_gene_names(name: str, known_genes: Set[str], *, accepts_any: bool) -> set[str]:
    """Return the upper-case gene identifiers in the `name` of a feature of a view that is named by genes."""
    if accepts_any or (name.isalnum() and name[0].isalpha()):
        return {name.upper()}
    tokens = {word for token in parse_gene_identifiers(name) for word in _SUFFIX_PATTERN.sub("", token).split()}
    if _is_entrez_id(name):
        return tokens
    return {token for token in tokens if token in known_genes or _IDENTIFIER_PATTERN.fullmatch(token)}


def _is_entrez_id(name: str) -> bool:
    return name.upper().startswith("ENTREZ")


def _select_preferred_identifiers(identifiers: Set[str], view_counts: Mapping[str, int]) -> list[str]:
    priorities = {name: (view_counts[name] > 1, not _ACCESSION_PATTERN.fullmatch(name)) for name in identifiers}
    highest_priority = max(priorities.values())
    return sorted(name for name, priority in priorities.items() if priority == highest_priority)
