"""The sentences and tables on markers, contrasts, gene sets, the choice of test and its power."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from polyomic.findings.assumptions import DEPENDENCY_SEPARATOR
from polyomic.findings.contrasts import drop_sole_main_contrast, is_ratio_unit, rank_volcano_panels, select_top_rows
from polyomic.findings.labels import MAX_LISTED_NAMES, join_names
from polyomic.findings.study import Findings
from polyomic.formatting import format_count, join_words
from polyomic.messages import Message, Setting
from polyomic.report import RenderedFigure
from polyomic.report.cells import format_intervals, format_numbers, format_p_values
from polyomic.report.long_tables import LongTable, pack_table
from polyomic.stats.multitest import MAX_Q_VALUE

#: At about 500 bytes a row with its download, the table takes 3% of the page.
_MAX_CONTRAST_ROWS = 300
_CHANGE_COLUMNS = ["change", "change_low", "change_high"]
_FDR_CONDITION = f"FDR < {MAX_Q_VALUE}"


def count_markers(findings: Findings) -> int:
    """Return the number of markers, which is 0 without a search for them."""
    return 0 if findings.markers is None else int(findings.markers["is_marker"].sum())


def count_withheld_features(findings: Findings) -> int:
    """Return the number of features that are markers under some readings of the data only."""
    return 0 if findings.markers is None else findings.markers["depends_on"].count()


def get_enriched_rows(findings: Findings) -> pd.DataFrame:
    """Return the rows of `enrichment` whose gene set is significantly associated with the outcome."""
    rows = findings.tables["enrichment"]
    return rows[(rows["list"] == "markers") & (rows["q_value"] < MAX_Q_VALUE)]


def count_enriched_gene_sets(findings: Findings) -> int:
    """Return the number of gene sets that are significant in some view and contrast."""
    return get_enriched_rows(findings)["gene_set"].nunique() if findings.has_table("enrichment") else 0


def summarise_further_contrasts(findings: Findings) -> pd.DataFrame:
    """Return the rows of `Findings.contrast_summary` that say more than the table of markers."""
    return drop_sole_main_contrast(findings.contrast_summary)


def list_contrast_volcano_panels(findings: Findings) -> list[tuple[str, str, str]]:
    """Return the view, unit and name of each further contrast's volcano plots, with every contrast's best one first."""
    names = summarise_further_contrasts(findings).index
    if not len(names):
        return []
    rows = findings.tables["contrasts"]
    rows = rows[rows["contrast"].isin(names) & rows["change"].notna()]
    panels = rank_volcano_panels(rows.assign(is_marker=rows["q_value"] < MAX_Q_VALUE), "contrast")
    ranks = panels.groupby("contrast").cumcount()
    panels = panels.iloc[np.lexsort((names.get_indexer(pd.Index(panels["contrast"])), ranks))]
    return list(zip(panels["view"], panels["change_unit"], panels["contrast"], strict=True))


def list_stability_views(findings: Findings) -> list[str]:
    """Return the views whose markers also had to recur in half-samples."""
    markers = findings.get_table("markers")
    return sorted(markers["view"][markers["frequency"].notna()].unique())


def describe_marker_count(findings: Findings) -> str:
    """Return a sentence on the number of markers in each view, and on the features that were tested."""
    features = findings.tables["markers"]
    counts = features["view"][features["is_marker"]].value_counts()
    n_tested = int(findings.is_tested.sum())
    scope = format_count(n_tested, "feature")
    if n_tested < findings.n_features:
        scope += f" tested (of {findings.n_features:,} measured)"
    if not len(counts):
        return f"None of the {scope} was shown to be associated with the outcome, so none is a marker."
    by_view = ""
    if features["view"].nunique() > 1:
        by_view = f": {join_names(f'{count:,} in {view}' for view, count in counts.items())}"
    predicate = "is a marker" if counts.sum() == 1 else "are markers"
    stability = "consistently " if list_stability_views(findings) else ""
    return (
        f"Of {scope}, {counts.sum():,} {predicate}, {stability}associated with the outcome at a false discovery rate "
        f"(FDR) of {MAX_Q_VALUE:.0%}{by_view}."
    )


def describe_other_candidates(findings: Findings) -> Iterator[str]:
    """Yield the numbers of features that are withheld, significant but no marker, and untested."""
    if n_withheld := count_withheld_features(findings):
        yield (
            f"Another {n_withheld:,} would be {'a marker' if n_withheld == 1 else 'markers'} under other assumptions, "
            f"and {'is' if n_withheld == 1 else 'are'} withheld; the look-up names the assumptions for each."
        )
    features = findings.tables["markers"]
    if n_shared := sum(DEPENDENCY_SEPARATOR in names for names in features["depends_on"].dropna()):
        yield f"The summary counts {n_shared:,} of them under more than one assumption."
    is_unstable = (features["q_value"] < MAX_Q_VALUE) & ~features["is_marker"] & features["depends_on"].isna()
    if n_unstable := is_unstable.sum():
        verb = "has" if n_unstable == 1 else "have"
        yield f"Another {n_unstable:,} {verb} {_FDR_CONDITION}, but failed stability selection."
    if n_untested := findings.n_features - int(findings.is_tested.sum()):
        n_listed = (~findings.is_tested).sum()
        listing = f" markers.csv lists {n_listed:,} of those, with a p-value of 1." if n_listed else ""
        yield (
            f"{format_count(n_untested, 'feature')} could not be tested, being constant, rarely detected or mostly "
            f"missing.{listing}"
        )


def describe_tests(findings: Findings) -> Iterator[str]:
    """Yield a sentence for each test and its reason, with the views that got it."""
    if findings.has_table("marker_tests"):
        for _, rows in findings.tables["marker_tests"].groupby(["test", "reason"], sort=False):
            test, reason = rows[["test", "reason"]].iloc[0]
            yield f"The test of {join_words(rows['view'])} is a {test}, because {reason}."


def describe_power(findings: Findings) -> Iterator[str]:
    """Yield, if no feature is a marker or withheld, what size of effect the study could have detected."""
    if not findings.has_table("marker_tests") or count_markers(findings) or count_withheld_features(findings):
        return
    tests = findings.tables["marker_tests"]
    has_power = tests["change"].notna()
    if has_power.any():
        rows = tests[has_power].head(MAX_LISTED_NAMES)
        phrases = [
            f"{_format_effect(row['change'], row['change_unit'])} in {row['view']}" for row in rows.to_dict("records")
        ]
        others = " marker_tests.csv has the other views." if has_power.sum() > len(rows) else ""
        yield (
            f"The study had 80% power to detect, in a typical feature, {join_words(phrases)}. "
            f"Smaller effects are not ruled out.{others}"
        )
    if not has_power.all():
        yield (
            f"In {join_words(tests['view'][~has_power])}, this design could not have shown a single feature's effect, "
            "however large, so the empty list rules nothing out."
        )


def describe_contrasts(findings: Findings) -> Iterator[str]:
    """Yield the numbers of significant features in the contrasts of several classes, and in the interaction."""
    summary = summarise_further_contrasts(findings)
    if len(class_contrasts := summary.query("not is_interaction")):
        yield f"Features that differ between classes, at {_FDR_CONDITION}: {_format_discoveries(class_contrasts)}"
    if findings.has_table("contrasts") and (column := findings.settings["interaction"]):
        interactions = summary.query("is_interaction")
        if not len(interactions):
            yield f"The interaction with {column} could not be tested: its levels have too few samples of each outcome."
        elif not interactions["n_significant"].any():
            yield f"No feature's effect was shown to differ by {column}, which does not rule it out."
        else:
            yield f"Features whose effect differs by {column}, at {_FDR_CONDITION}: {_format_discoveries(interactions)}"


def describe_gene_sets(findings: Findings) -> Iterator[str]:
    """Yield the number of enriched gene sets, or the likely cause if none could be tested."""
    # The hypergeometric test takes correlated genes as independent, so it supports no conclusion.
    if "enrichment" not in findings.tables or findings.procedures.gene_set_test != "rank":
        return
    if not findings.has_table("enrichment"):
        yield Message(
            t"No gene set could be tested, as too few features match their genes. If the features are not named as "
            t"the sets' genes are, give {Setting('annotations', {'VIEW': 'PATH'})}."
        )
    elif count := count_enriched_gene_sets(findings):
        top = get_enriched_rows(findings).iloc[0]
        yield (
            f"The data support {format_count(count, 'gene set')}, led by {top['gene_set']} in {top['view']} "
            f"({top['direction']})."
        )
    elif not findings.has_scores:
        yield f"No gene set is enriched at {_FDR_CONDITION}."


def pack_markers(findings: Findings, figures: Mapping[str, list[RenderedFigure]], reserved_bytes: int) -> LongTable:
    """Return as much of the table of markers as fits on the page beside `figures` and `reserved_bytes`."""
    markers = findings.get_table("markers").query("is_marker == True")
    has_correlated_features = bool(markers["stand_ins"].fillna("").astype(bool).any())

    def format_rows(rows: pd.DataFrame) -> pd.DataFrame:
        columns = {"Gene": rows["genes"].fillna("")} if "genes" in rows else {}
        columns |= {"View": rows["view"], "Direction": rows["direction"], **_format_changes(rows)}
        columns["Detected in"] = format_numbers(rows["detected"], ".0%")
        columns["FDR"] = format_p_values(rows["q_value"])
        if "importance" in rows:
            columns["Importance"] = format_numbers(rows["importance"], ".2g")
        if has_correlated_features:
            closest = rows["stand_ins"].fillna("").map(lambda names: str(names).split("; ")[0])
            columns["Most correlated feature"] = closest
        return pd.DataFrame(columns).set_axis(rows["feature"])

    return pack_table(markers, format_rows, [panel for panels in figures.values() for panel in panels], reserved_bytes)


def format_test_table(findings: Findings) -> pd.DataFrame:
    """Return each view's test, the reason for it, and the change that it had 80% power to detect."""
    rows = findings.tables["marker_tests"].set_index("view")
    columns = {
        "Test": rows["test"],
        "Reason": rows["reason"],
        "Features tested": format_numbers(rows["n_tested"], ",.0f"),
        "Detectable effect size": format_numbers(rows["change"], ".3g").mask(rows["change"].isna(), "none"),
        "Effect measure": rows["change_unit"].fillna(""),
    }
    return pd.DataFrame(columns)


def format_contrast_table(findings: Findings) -> pd.DataFrame:
    """Return each further contrast's numbers of tested and significant features, and of enriched gene sets."""
    summary = summarise_further_contrasts(findings)
    titles = {"n_tested": "Tested", "n_significant": _FDR_CONDITION, "n_higher": "Higher", "n_lower": "Lower"}
    table = pd.DataFrame({title: format_numbers(summary[name], ",.0f") for name, title in titles.items()})
    if findings.has_table("enrichment"):
        gene_sets = get_enriched_rows(findings).groupby("contrast")["gene_set"]
        table["Gene sets"] = format_numbers(gene_sets.nunique().reindex(table.index, fill_value=0), ",.0f")
        table["Top gene set"] = gene_sets.first().reindex(table.index).fillna("")
    return table


def format_contrast_feature_table(findings: Findings) -> pd.DataFrame:
    """Return the most significant features of each further contrast."""
    rows = findings.tables["contrasts"]
    rows = rows[(rows["q_value"] < MAX_Q_VALUE) & rows["contrast"].isin(summarise_further_contrasts(findings).index)]
    rows = select_top_rows(rows, _MAX_CONTRAST_ROWS)
    markers = findings.tables["markers"]
    columns = {}
    if "genes" in markers:
        rows = rows.merge(markers[["view", "feature", "genes"]], how="left")
        columns["Gene"] = rows["genes"].fillna("")
    columns |= {"View": rows["view"], "Contrast": rows["contrast"], **_format_changes(rows)}
    columns["FDR"] = format_p_values(rows["q_value"])
    return pd.DataFrame(columns).set_axis(rows["feature"])


def _format_changes(rows: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "Effect size (95% CI)": format_intervals(rows[_CHANGE_COLUMNS], ".3g"),
        "Effect measure": rows["change_unit"],
    }


def _format_effect(change: float, unit: str) -> str:
    """Return a phrase such as "a hazard ratio of 2.5 (or 1/2.5) for a doubling"."""
    name, separator, condition = unit.partition(" for ")
    article = "an" if name[0] in "aeiou" else "a"
    value = f"{change:,.0f}" if change >= 100 else f"{change:.2g}" if abs(change - 1) > 0.5 else f"{change:.3g}"
    inverse = f" (or 1/{value})" if is_ratio_unit(unit) else ""
    return f"{article} {name} of {value}{inverse}{separator}{condition}"


def _format_discoveries(summary: pd.DataFrame) -> str:
    """Return the end of a sentence with the largest counts of `summary`, which is from `summarise_contrasts`."""
    counts = summary["n_significant"]
    listed_counts = counts[counts > 0].nlargest(MAX_LISTED_NAMES)
    if not len(listed_counts):
        return f"none, in any of {len(counts)} contrasts."
    phrases = "; ".join(f"{count:,} in {name}" for name, count in listed_counts.items())
    n_others = len(counts) - len(listed_counts)
    others = f" contrasts.csv has these and {format_count(n_others, 'other contrast')}." if n_others else ""
    return f"{phrases}.{others}"
