"""Which names are genes, and how features are linked to them."""

import pandas as pd
import pytest

from polyomic.analysis.integration.gene_names import build_gene_links, has_gene_names
from polyomic.stats.gene_sets import GeneAnnotations
from tests.helpers.integration import GENES


def link_features(features, annotations=None, promoter_views=()):
    features = {view: pd.Index(names) for view, names in features.items()}
    links = build_gene_links(features, annotations or GeneAnnotations(), promoter_views)
    return links.groupby(["view", "feature"])["gene"].agg(set).to_dict()


@pytest.mark.parametrize(
    "names",
    [
        GENES,
        [gene.capitalize() for gene in GENES],
        [f"{gene}_S{index}" for index, gene in enumerate(GENES)],
        [f"{gene} ({index})" for index, gene in enumerate(GENES)],
        [f"ENSG{index:011d}.3" for index in range(40)],
        [f"entrez_{index}" for index in range(40)],
        [f"gene_{index}" for index in range(40)],
        ["EGFR", "KRAS", "BRAF"],
    ],
    ids=lambda names: names[0],
)
def test_has_gene_names_accepts_identifiers(names):
    assert has_gene_names("view", pd.Index(names))


@pytest.mark.parametrize(
    "names",
    [
        *([template.format(index) for index in range(1, 41)] for template in ("feature_{}", "V{}", "OTU{}", "{}")),
        [f"cg{index:08d}" for index in range(0, 4000, 100)],
        [f"chr1_{index}Mb" for index in range(40)],
        ["alanine", "valine", "serine", "citrate", "urea"],
        ["ATP", "ADP", "G6P", "C3", "PGE2"],
        ["Blautia", "Dorea", "Rothia", "Escherichia_coli"],
        ["Akt", "Bax", "Chk1", "ER-alpha", "HER2", "PDK1", "TAZ", "ATM"],
    ],
    ids=lambda names: names[0],
)
def test_has_gene_names_rejects_other_names(names):
    assert not has_gene_names("view", pd.Index(names))


def test_build_gene_links_maps_sites_groups_and_aliases():
    links = link_features(
        {
            "rna": ["ENSG00000141510.5|TP53", "AKT1", "AKT2", "ERBB2"],
            "phospho": ["TP53_S15", "AKT1;AKT2", "ERBB2|HER2", "ENSG00000141510|TP53"],
        }
    )

    assert links["rna", "ENSG00000141510.5|TP53"] == links["phospho", "TP53_S15"] == {"TP53"}
    assert links["phospho", "AKT1;AKT2"] == {"AKT1", "AKT2"}
    assert links["phospho", "ERBB2|HER2"] == {"ERBB2"}


def test_build_gene_links_trusts_annotations_files_and_promoters():
    annotations = GeneAnnotations(
        annotations={"antibodies": pd.Series({"ER-alpha": "ESR1"})},
        genes_from_files={"aptamers": pd.Series({"seq.1": "ESR1"})},
    )
    features = {"antibodies": ["ER-alpha", "TAZ"], "aptamers": ["seq.1", "seq.2"], "promoters": ["wingless"]}

    assert link_features(features, annotations, ["promoters"]) == {
        ("antibodies", "ER-alpha"): {"ESR1"},
        ("aptamers", "seq.1"): {"ESR1"},
        ("promoters", "wingless"): {"WINGLESS"},
    }
