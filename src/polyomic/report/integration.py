"""The sentences and tables on feature pairs and genes across views."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyomic.findings.integration import PAIR_FAMILY_COLUMNS, list_gene_views, select_top_pairs
from polyomic.findings.study import Findings
from polyomic.formatting import format_count, join_words
from polyomic.report.cells import format_numbers, format_p_values
from polyomic.stats.multitest import MAX_Q_VALUE

#: At about 400 bytes a row with its download, the two tables take 2% of the page.
_MAX_ROWS = 100
_PAIR_TYPES = {True: "same gene", False: "leading markers"}


def count_significant_pairs(findings: Findings) -> int:
    """Return the number of significant rows of `feature_pairs`, which is 0 without that table."""
    if not findings.has_table("feature_pairs"):
        return 0
    return (findings.tables["feature_pairs"]["q_value"] < MAX_Q_VALUE).sum()


def describe_integration(findings: Findings) -> Iterator[str]:
    """Yield the numbers of significant pairs and of genes that are markers in several views, if there are any."""
    if n_pairs := count_significant_pairs(findings):
        pairs = findings.tables["feature_pairs"]
        n_same_gene = (pairs["same_gene"] & (pairs["q_value"] < MAX_Q_VALUE)).sum()
        same_gene_clause = f", {n_same_gene:,} of them of the same gene" if n_same_gene else ""
        yield (
            f"Across views, {n_pairs:,} of {format_count(len(pairs), 'tested pair')} of features "
            f"{'is' if n_pairs == 1 else 'are'} correlated after adjusting for the outcome{same_gene_clause}."
        )
    if findings.has_table("genes") and (n_genes := len(genes := select_multi_view_markers(findings))):
        counts = genes["agreement"].value_counts().sort_index()
        details = f": {join_words(f'{count:,} {label}' for label, count in counts.items())}" if len(counts) else ""
        predicate = "is a marker" if n_genes == 1 else "are markers"
        yield f"{format_count(n_genes, 'gene')} {predicate} in several views{details}."


def describe_expected_signs(findings: Findings) -> Iterator[str]:
    """Yield which views are expected to change against the others, and which have no expected direction."""
    signs = findings.tables["gene_views"].set_index("view")["expected_sign"]
    if (signs < 0).any() and (signs > 0).any():
        yield (
            f"A change in {join_words(signs.index[signs < 0])} is concordant with the opposite change in "
            f"{join_words(signs.index[signs > 0])}."
        )
    if (signs == 0).any():
        yield f"No direction is expected of {join_words(signs.index[signs == 0])}."


def format_pair_count_table(findings: Findings) -> pd.DataFrame:
    """Return the numbers of tested and significant pairs of each two views, and their median correlation."""
    pairs = findings.tables["feature_pairs"]
    is_significant = pairs["q_value"] < MAX_Q_VALUE
    pairs = pairs.assign(is_significant=is_significant, is_positive=is_significant & (pairs["correlation"] > 0))
    families = pairs.groupby(PAIR_FAMILY_COLUMNS)
    rows = families[["is_significant", "is_positive"]].sum()
    rows = rows.assign(n_tested=families.size(), median=families["correlation"].median()).reset_index()
    columns = {
        "Pair type": rows["same_gene"].map(_PAIR_TYPES),
        "Tested": format_numbers(rows["n_tested"], ",.0f"),
        "Median partial correlation": format_numbers(rows["median"], "z.2f"),
        f"FDR < {MAX_Q_VALUE}": format_numbers(rows["is_significant"], ",.0f"),
        "Positive": format_numbers(rows["is_positive"], ",.0f"),
        "Negative": format_numbers(rows["is_significant"] - rows["is_positive"], ",.0f"),
    }
    return pd.DataFrame(columns).set_axis(rows["view_a"] + " and " + rows["view_b"])


def format_pair_table(findings: Findings) -> pd.DataFrame:
    """Return the top significant pairs."""
    rows = select_top_pairs(findings, _MAX_ROWS)
    columns = {
        "View": rows["view_a"],
        "Other feature": rows["feature_b"],
        "Other view": rows["view_b"],
        "Same gene": rows["same_gene"].map({True: "yes", False: "no"}),
        "Partial correlation": format_numbers(rows["correlation"], ".2f"),
        "FDR": format_p_values(rows["q_value"]),
    }
    return pd.DataFrame(columns).set_axis(rows["feature_a"])


def format_gene_table(findings: Findings) -> pd.DataFrame:
    """Return the most significant genes that are markers in several views, with a column for each view and unit."""
    rows = select_multi_view_markers(findings).head(_MAX_ROWS)
    columns = {"Contrast": rows["contrast"]} if findings.tables["genes"]["contrast"].nunique() > 1 else {}
    for view in list_gene_views(findings):
        for unit, changes in rows[f"change_{view}"].groupby(rows[f"unit_{view}"]):
            columns[f"{view}: {unit}"] = format_numbers(changes.reindex(rows.index), ".3g")
    columns |= {"Concordance": rows["agreement"].fillna(""), "Combined FDR": format_p_values(rows["q_value"])}
    return pd.DataFrame(columns).set_axis(rows["gene"])


def select_multi_view_markers(findings: Findings) -> pd.DataFrame:
    """Return the rows of `genes` that have a marker in more than one view."""
    genes = findings.tables["genes"]
    is_marker = [genes[f"direction_{view}"].notna() for view in list_gene_views(findings)]
    return genes[np.sum(is_marker, axis=0) > 1] if is_marker else genes[:0]
