"""The conclusions and tables on subtypes that the reports of an exploration and of a new cohort share."""

from collections.abc import Iterator

import pandas as pd

from polyomic.findings.exploration import (
    format_column_name,
    select_notable_associations,
    select_strongest_associations,
    select_technical_memberships,
)
from polyomic.findings.study import BaseResult
from polyomic.formatting import join_words
from polyomic.report.cells import format_intervals, format_numbers, format_p_value, format_p_values
from polyomic.report.clinical import format_table_one
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL

MAX_LISTED_ASSOCIATIONS = 3
METHOD_NAMES = {
    "factors": "k-means on the factors",
    "snf": "similarity network fusion with spectral clustering",
    "nmf": "non-negative matrix factorisation",
}
#: Each completes "The subtypes are".
VERDICT_PHRASES = {
    "separated": "separated: stable under resampling, with a dip in density between each pair",
    "stable": "stable but not separated: without a dip in density between each pair, they may be parts of a continuum",
    "unstable": "unstable: resampling changes them, so do not rely on them",
}


def describe_subtype_associations(result: BaseResult) -> Iterator[str]:
    """Yield a sentence each on the clinical and the technical columns that are associated with the subtypes."""
    rows = select_notable_associations(result.tables["subtype_associations"].query("kind in ('clinical', 'technical')"))
    is_technical = rows["kind"] == "technical"
    if not is_technical.all():
        yield f"They are associated with these columns (R²): {format_associated_columns(rows[~is_technical])}."
    if is_technical.any():
        is_strongest = select_strongest_associations(rows.assign(factor=""))["kind"].item() == "technical"
        verdict = "They may be technical, being explained best by" if is_strongest else "They are also associated with"
        yield f"{verdict} {format_associated_columns(rows[is_technical])}."
    for subtype, subtype_rows in select_technical_memberships(result).groupby("subtype"):
        yield f"Subtype {subtype} may be technical, being explained best by {format_associated_columns(subtype_rows)}."


def describe_subtype_survival(result: BaseResult) -> str | None:
    """Return the conclusion of the log-rank test without a full stop, or None if there is no test."""
    for p_value in result.tables["subtype_associations"].query("kind == 'survival'")["p_value"]:
        verdict = "differs" if p_value < SIGNIFICANCE_LEVEL else "was not shown to differ"
        return f"Their survival {verdict} (log-rank {format_p_value(p_value)})"
    return None


def format_associated_columns(rows: pd.DataFrame) -> str:
    """Return the first columns of an association table as a phrase, each with its R²."""
    rows = rows.head(MAX_LISTED_ASSOCIATIONS)
    pairs = zip(rows["column"], rows["r2"], strict=True)
    return join_words(f"{format_column_name(column)} ({r2:.0%})" for column, r2 in pairs)


def format_comparison_tables(result: BaseResult) -> dict[str, pd.DataFrame]:
    """Return the tables of `subtype_comparisons.html` by name."""
    tables = {}
    if result.has_table("subtype_associations"):
        rows = result.tables["subtype_associations"].sort_values("r2", ascending=False)
        columns = {
            "Type": rows["kind"],
            "R²": format_numbers(rows["r2"], ".0%"),
            "FDR": format_p_values(rows["q_value"]),
        }
        tables["differences"] = pd.DataFrame(columns).set_axis(rows["column"].map(format_column_name))
    if result.has_table("subtype_table"):
        tables["characteristics"] = format_table_one(result, "subtype_table")
    if result.has_table("subtype_hazard_ratios"):
        tables["hazard_ratios"] = format_hazard_ratios(result.tables["subtype_hazard_ratios"]).to_frame(
            "Hazard ratio (95% CI)"
        )
    return tables


def format_hazard_ratios(rows: pd.DataFrame) -> pd.Series:
    """Format the rows of `subtype_hazard_ratios`, indexed by contrasts such as "2 vs 1"."""
    contrasts = rows["subtype"].astype(str) + " vs " + rows["reference"].astype(str)
    return format_intervals(rows[["hazard_ratio", "low", "high"]], ".2f").set_axis(contrasts)
