"""Mapping features to genes and gene sets."""

import pandas as pd
import pytest

from polyomic.stats.gene_sets import GeneAnnotations, GeneSets

FEATURES = pd.MultiIndex.from_product([["v"], [f"g{index}" for index in range(50)]], names=["view", "feature"])


@pytest.fixture
def gene_sets():
    """Two sets that together cover 40 of `FEATURES`. The small one also has two unmeasured genes."""
    indices_by_set = {"small": [*range(10), 98, 99], "large": range(8, 40)}
    genes_by_set = {name: [f"G{index}" for index in indices] for name, indices in indices_by_set.items()}
    return GeneSets(genes_by_set, GeneAnnotations().map_features_to_genes(FEATURES))


def test_map_features_to_genes_parses_names_or_uses_annotation():
    names = ["TP53|7157", "esr1", "ENSG00000141510.17", "entrez_7157", "?|1", "cg01"]
    features = pd.MultiIndex.from_product([["parsed", "annotated"], names])
    annotation = pd.Series({"ENSG00000141510": "TP53", "cg01": "BRCA1;BRCA1;NBR2"})

    genes = GeneAnnotations(annotations={"annotated": annotation}).map_features_to_genes(features)

    assert genes["parsed"].tolist() == [{"TP53", "7157"}, {"ESR1"}, {"ENSG00000141510"}, {"7157"}, {"1"}, {"CG01"}]
    assert genes["annotated"].tolist() == [set(), set(), {"TP53"}, set(), set(), {"BRCA1", "NBR2"}]


@pytest.mark.parametrize(("indices", "expected"), [([0, 1, 2, 3, 20, 45], "small"), ([0, 20, 21, 22], "")])
def test_find_most_enriched_set_returns_only_significant_set(gene_sets, indices, expected):
    assert gene_sets.find_most_enriched_set(FEATURES[indices]) == expected


def test_summarise_matching_gives_proportion_of_features_in_any_set(gene_sets):
    assert gene_sets.summarise_matching()["share"].item() == 0.8
