"""The tables of enriched gene sets and of feature clusters, with every member in the page."""

from typing import NamedTuple

import pandas as pd
from markupsafe import Markup

from polyomic.findings.contrasts import select_top_rows
from polyomic.findings.study import Findings
from polyomic.report.cells import format_numbers, format_p_values
from polyomic.report.markers import get_enriched_rows, summarise_further_contrasts

#: A table of gene sets takes at most an eighth of the page. It has fewer rows rather than shortened lists of genes.
_MAX_TABLE_BYTES = 600_000
#: The measured size of a row without its genes, in the page and in its download.
_ROW_BYTES = 600
#: A gene's name is in the page, and in base 64 in the download.
_BYTES_PER_CHARACTER = 1 + 4 / 3
_N_PREVIEW_NAMES = 4


class MemberTable(NamedTuple):
    """A table for display, and the rows of the result table that its download has."""

    cells: pd.DataFrame
    rows: pd.DataFrame


def format_members(names: list[str], separator: str) -> str:
    """Return a cell that shows the first `names`, and expands to all of them without a script."""
    if len(names) <= _N_PREVIEW_NAMES:
        return separator.join(names)
    template = Markup('<details class="members"><summary>{} and {:,} more</summary><span>{}</span></details>')
    return template.format(
        separator.join(names[:_N_PREVIEW_NAMES]), len(names) - _N_PREVIEW_NAMES, separator.join(names)
    )


def format_gene_lists(genes: pd.Series) -> pd.Series:
    """Format each space-separated list of `genes` with `format_members`."""
    return pd.Series([format_members(text.split(), " ") for text in genes.fillna("")], genes.index, dtype=object)


def select_fitting_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the first `rows` that fit on the page with all of their `genes`."""
    return rows[_estimate_row_bytes(rows).cumsum() <= _MAX_TABLE_BYTES]


def estimate_enrichment_bytes(findings: Findings) -> int:
    """Return the size in the page of the table of enriched gene sets, which is 0 without one."""
    if not findings.has_table("enrichment"):
        return 0
    return min(_MAX_TABLE_BYTES, int(_estimate_row_bytes(get_enriched_rows(findings)).sum()))


def build_enrichment_table(findings: Findings) -> MemberTable:
    """Return the enriched gene sets. If not all fit, each contrast gets its most significant ones."""
    rows = get_enriched_rows(findings)
    has_contrasts = len(summarise_further_contrasts(findings)) > 0
    rows = select_fitting_rows(select_top_rows(rows, len(rows)) if has_contrasts else rows)
    columns = {"View": rows["view"].fillna("")} | ({"Contrast": rows["contrast"]} if has_contrasts else {})
    columns |= {
        "Direction": rows["direction"].fillna(""),
        "FDR": format_p_values(rows["q_value"]),
        "Genes tested": format_numbers(rows["set_size"], ",.0f"),
        "Leading edge": format_numbers(rows["overlap"], ",.0f"),
        "Leading-edge genes": format_gene_lists(rows["genes"]),
    }
    return MemberTable(pd.DataFrame(columns).set_axis(rows["gene_set"]), rows)


def has_truncated_gene_lists(rows: pd.DataFrame) -> bool:
    """Return whether some `rows` of `enrichment` lack leading-edge genes, as those of earlier releases may."""
    return bool((rows["genes"].fillna("").map(lambda genes: len(genes.split())) < rows["overlap"]).any())


def build_cluster_table(findings: Findings) -> MemberTable:
    """Return each cluster's size and members, which are ordered by importance."""
    rows = findings.tables["clusters"].sort_values(["cluster", "importance"], ascending=[True, False], kind="stable")
    clusters = rows.groupby("cluster")
    names = rows["feature"] + " (" + rows["view"] + ")"
    columns = {
        "Features": format_numbers(clusters.size(), ",.0f"),
        "Markers": format_numbers(clusters["is_marker"].sum(), ",.0f"),
    }
    if rows["gene_set"].fillna("").any():
        columns["Gene set label"] = clusters["gene_set"].first().fillna("")
    members = {number: format_members(group.tolist(), "; ") for number, group in names.groupby(rows["cluster"])}
    columns["Members"] = pd.Series(members, dtype=object)
    return MemberTable(pd.DataFrame(columns), rows)


def _estimate_row_bytes(rows: pd.DataFrame) -> pd.Series:
    return _ROW_BYTES + _BYTES_PER_CHARACTER * rows["genes"].fillna("").map(len).astype(int)
