"""Reading gene sets, feature-to-gene annotations and miRNA target tables."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from polyomic.exceptions import InputError
from polyomic.formatting import format_list
from polyomic.io.sample_table import read_generic_table
from polyomic.io.sheets.text import read_lines

_GENE_HEADER_PATTERN = re.compile(r"symbol|gene[\W_]?name|^hgnc|^genes?$|^target[\W_]?gene$", re.IGNORECASE)
#: Illumina's labels for CpGs up to 200 and 1,500 bases upstream of a transcription start site.
_PROMOTER_REGIONS = ("TSS200", "TSS1500")
_MAX_INSPECTED_ROWS = 100


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """Read a GMT file, in which each line has a name, a description and the genes, separated by tabs."""
    gene_sets: dict[str, list[str]] = {}
    for line_number, line in enumerate(read_lines(path), start=1):
        cells = [cell.strip(' "') for cell in line.split("\t")]
        if len(cells) < 3 and any(cells) and not line.startswith("#"):
            raise InputError(
                f"In {path}, line {line_number} ({format_list(cells[:1])}) is no gene set. A GMT line has a name, "
                "a description and the genes, separated by tabs.",
                code="unreadable_file",
                setting="gene_sets",
            )
        if genes := list(filter(None, cells[2:])):
            gene_sets.setdefault(cells[0], []).extend(genes)
    if not gene_sets:
        raise InputError(f"{path} holds no gene set. Give a GMT file.", code="unreadable_file", setting="gene_sets")
    return gene_sets


def read_feature_annotation(path: Path, count_matches: Callable[[pd.Series], int]) -> tuple[pd.Series, bool]:
    """Return gene symbols indexed by feature, and whether `path` is an Illumina methylation manifest.

    Of a manifest, only promoter CpGs are kept. In any other table, the feature column is the one for which
    `count_matches` counts the most of the view's features.
    """
    table = read_generic_table(path)
    if {"UCSC_RefGene_Name", "UCSC_RefGene_Group"} <= set(table.columns):
        return _extract_promoter_genes(table), True
    match_counts = [count_matches(column) for _, column in table.items()]
    if not any(match_counts):
        raise InputError(
            f"No column of {path} ({format_list(table.columns)}) holds that view's feature names. Check the view.",
            code="id_mismatch",
            setting="annotations",
        )
    return _extract_gene_column(table, match_counts.index(max(match_counts))), False


def read_mirna_targets(path: Path) -> list[tuple[str, str]]:
    """Return (miRNA, gene) pairs. The miRNAs are the first column with names such as miR-21, or else column 0."""
    table = read_generic_table(path)
    has_mirnas = [
        column[:_MAX_INSPECTED_ROWS].str.contains(r"(?:mir|let)-", case=False).any() for _, column in table.items()
    ]
    genes = _extract_gene_column(table, has_mirnas.index(max(has_mirnas)))
    return list(zip(genes.index, genes, strict=True))


def _extract_promoter_genes(manifest: pd.DataFrame) -> pd.Series:
    rows = zip(manifest.iloc[:, 0], manifest["UCSC_RefGene_Name"], manifest["UCSC_RefGene_Group"], strict=True)
    pairs = {
        (probe, gene)
        for probe, genes, regions in rows
        for gene, region in zip(genes.split(";"), regions.split(";"), strict=False)
        if region in _PROMOTER_REGIONS
    }
    return pd.DataFrame(sorted(pairs), columns=["probe", "gene"], dtype=object).set_index("probe")["gene"]


def _extract_gene_column(table: pd.DataFrame, index_column: int) -> pd.Series:
    """Return the column named like gene symbols, or else the first other column, indexed by `index_column`."""
    other_columns = [column for column in range(table.shape[1]) if column != index_column]
    gene_columns = [column for column in other_columns if _GENE_HEADER_PATTERN.search(table.columns[column])]
    gene_column = (gene_columns or other_columns)[0]
    return table.iloc[:, gene_column].set_axis(table.iloc[:, index_column])
