"""The sentences and the table on pathway markers."""

from collections.abc import Iterator

import pandas as pd

from polyomic.findings.study import Findings
from polyomic.formatting import format_count, join_words
from polyomic.report.cells import format_intervals, format_numbers, format_p_values
from polyomic.report.markers import get_enriched_rows

#: At about 500 bytes a row with its download, the table takes a twentieth of the page.
_MAX_TABLE_ROWS = 500
_MAX_NAMED_SETS = 3


def get_pathway_markers(findings: Findings) -> pd.DataFrame:
    """Return the rows of `pathway_markers` that are markers, in order of p-value."""
    return findings.tables["pathway_markers"].query("is_marker == True")


def has_pathway_importance(findings: Findings) -> bool:
    """Return whether a model with pathways was fitted, and uses some gene set."""
    return bool(findings.tables["pathway_markers"].filter(["importance"]).any(axis=None))


def describe_pathway_markers(findings: Findings) -> Iterator[str]:
    """Yield a sentence on the number of pathway markers and the leading ones, if gene-set scores were tested."""
    if not findings.has_table("pathway_markers"):
        return
    scores = format_count(len(findings.tables["pathway_markers"]), "pathway score")
    markers = get_pathway_markers(findings)
    if markers.empty:
        yield f"Of {scores}, none is supported as a marker."
        return
    leading = markers.head(_MAX_NAMED_SETS).itertuples()
    names = join_words(f"{row.gene_set} in {row.view} ({row.direction})" for row in leading)
    yield f"Of {scores}, the data support {format_count(len(markers), 'marker')}, led by {names}."


def format_pathway_table(findings: Findings) -> pd.DataFrame:
    """Return the leading pathway markers, with whether each is also enriched in its view and direction."""
    rows = get_pathway_markers(findings).head(_MAX_TABLE_ROWS)
    unit = rows["change_unit"].iloc[0]  # the same for every score
    change_title = "Difference in SD" if unit == "difference" else unit.capitalize()
    columns = {
        "View": rows["view"],
        "Genes": format_numbers(rows["n_genes"], ",.0f"),
        "Direction": rows["direction"],
        f"{change_title.replace('one unit', '1 SD')} (95% CI)": format_intervals(
            rows[["change", "change_low", "change_high"]], ".3g"
        ),
        "FDR": format_p_values(rows["q_value"]),
    }
    if findings.has_table("enrichment"):
        keys = ["view", "gene_set", "direction"]
        is_enriched = rows.set_index(keys).index.isin(get_enriched_rows(findings).set_index(keys).index)
        columns["Also enriched"] = pd.Series(is_enriched, rows.index).map({True: "yes", False: "no"})
    if has_pathway_importance(findings):
        columns["Importance"] = format_numbers(rows["importance"], ".2g")
    return pd.DataFrame(columns).set_axis(rows["gene_set"])
