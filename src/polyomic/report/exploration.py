"""The conclusions, tables and report of an exploration."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from polyomic.findings.exploration import (
    SMALL_SUBTYPE_TOPIC,
    Explored,
    classify_partitions,
    floor_stability,
    select_notable_associations,
    select_strongest_associations,
    select_top_loadings,
)
from polyomic.findings.labels import format_confounder_name
from polyomic.findings.redaction import redact_exploration
from polyomic.formatting import format_count, join_words
from polyomic.messages import Message, Setting
from polyomic.report.cells import format_numbers, format_p_values
from polyomic.report.gene_sets import MemberTable, format_gene_lists, select_fitting_rows
from polyomic.report.pages import render_template, write_page
from polyomic.report.subtypes import (
    MAX_LISTED_ASSOCIATIONS,
    METHOD_NAMES,
    VERDICT_PHRASES,
    describe_subtype_associations,
    describe_subtype_survival,
    format_associated_columns,
    format_comparison_tables,
)
from polyomic.stats.multitest import MAX_Q_VALUE

_MAX_LISTED_FEATURES = 5
_MAX_LISTED_VIEWS = 4
#: A factor counts as active in a view if it explains this fraction of the view's variance. A heuristic.
_MIN_ACTIVE_R2 = 0.01


def format_exploration_conclusions(explored: Explored) -> list[str]:
    """Return the conclusions that `Exploration.answers` and the report give, a sentence or two each."""
    return [*_describe_factors(explored), *_describe_subtypes(explored), *_describe_outliers(explored)]


def write_exploration_report(explored: Explored, directory: Path) -> None:
    """Write `report.html` and its figures into `directory`."""
    from polyomic.report.exploration_figures import render_exploration_figures  # matplotlib loads slowly

    explored = redact_exploration(explored)
    tables = {
        "factors": _format_factor_table(explored),
        "trials": _format_subtype_trial_table(explored),
        "outliers": explored.tables["outliers"].groupby(["view", "reason"]).size().unstack(fill_value=0),
    }
    if explored.n_subtypes > 1:
        tables["subtypes"] = _format_subtype_table(explored)
        tables |= format_comparison_tables(explored)
    if explored.has_table("subtype_classifier"):
        tables["classifier"] = _format_classifier_table(explored)
    figures = render_exploration_figures(explored)
    page = render_template(
        "exploration.html",
        figures=figures,
        findings=explored,
        settings=explored.settings,
        tables=tables,
        gene_set_table=_build_gene_set_table(explored) if explored.has_table("factor_gene_sets") else None,
        method=_get_method_name(explored),
        sentences=format_exploration_conclusions(explored),
    )
    write_page(page, figures, directory)


def _describe_factors(explored: Explored) -> Iterator[str]:
    variance = explored.variance
    if variance.empty:
        yield "No factor stands above the noise and explains 2% of a view."
        return
    totals = join_words(f"{r2:.0%} of {view}" for view, r2 in variance.sum(axis=1).items())
    n_views, n_factors = variance.shape
    verb = "explains" if n_factors == 1 else "explain"
    text = f"{format_count(n_factors, 'factor')} {verb} this much of the variance: {totals}."
    if n_views > 1:
        n_active_views = (variance >= _MIN_ACTIVE_R2).sum()
        text += f" Factors shared between views: {(n_active_views > 1).sum()}."
    yield text
    yield from describe_factor_associations(explored.associations)


def describe_factor_associations(associations: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence each on the factors that are associated with technical and with other columns."""
    strongest = select_strongest_associations(associations)
    is_technical = strongest["kind"] == "technical"
    if is_technical.any():
        columns = _format_factor_associations(strongest[is_technical])
        yield f"Some factors may be technical, as they are associated with how the samples were measured: {columns}."
    if not is_technical.all():
        columns = _format_factor_associations(strongest[~is_technical])
        yield f"Some factors are associated with sample characteristics: {columns}."
    if strongest.empty:
        yield "No factor is strongly associated with a column of the sample table, library size or missingness."


def _format_factor_associations(rows: pd.DataFrame) -> str:
    phrases = []
    for name, column_rows in rows.groupby("column", sort=False):
        numbers = column_rows["factor"].str.removeprefix("factor_")
        noun = "factors" if len(numbers) > 1 else "factor"
        phrases.append(f"{format_confounder_name(str(name))} ({noun} {join_words(numbers)})")
    return "; ".join(phrases)


def _describe_subtypes(explored: Explored) -> Iterator[str]:
    if explored.n_subtypes == 1:
        yield from _describe_rejected_partitions(explored)
        return
    sizes = explored.tables["subtype_sizes"]
    opening = "As requested, there are" if explored.settings.get("subtypes") else "There are"
    text = (
        f"{opening} {len(sizes)} subtypes, of {join_words(f'{size:,}' for size in sizes['n_samples'])} samples, "
        f"with a stability (Jaccard index) of at least {floor_stability(sizes['stability']).min():.2f}."
    )
    if n_unassigned := explored.subtypes.isna().sum():
        text += f" Unassigned for lack of informative views: {format_count(n_unassigned, 'sample')}."
    yield text
    yield f"By {_get_method_name(explored)}, they are {VERDICT_PHRASES[str(explored.subtype_verdict)]}."
    yield from describe_subtype_associations(explored)
    if conclusion := describe_subtype_survival(explored):
        yield f"{conclusion}. That counts as evidence only in a cohort that did not help to choose the subtypes."
    if explored.has_table("subtype_classifier"):
        agreement = explored.tables["subtype_classifier"]["agreement"].iloc[0]
        yield f"subtypes.polyomic assigns them in another cohort, with a cross-validated agreement of {agreement:.0%}."
    yield from explored.get_notes(SMALL_SUBTYPE_TOPIC)


def _describe_rejected_partitions(explored: Explored) -> Iterator[str]:
    trials = explored.tables["subtype_trials"]
    if trials.empty and not explored.variance.empty:
        yield "No subtypes were sought: that takes 20 subjects."
        return
    yield "No subtypes were shown: no partition is both stable and separated by a dip in density."
    stable_counts = trials["n_subtypes"][classify_partitions(trials) == "stable"].tolist()
    if stable_counts:
        yield Message(
            t"The partitions into {join_words(map(str, stable_counts))} are stable but not separated, as parts of a "
            t"continuum can be. To use one anyway, give its number, as in {Setting('subtypes', stable_counts[0])}."
        )


def _get_method_name(explored: Explored) -> str:
    return METHOD_NAMES[explored.settings.get("method", "factors")]


def _describe_outliers(explored: Explored) -> Iterator[str]:
    rows = explored.tables["outliers"]
    counts = rows.groupby("reason")["sample_id"].nunique().rename({"empty": "nearly empty"})
    phrases = join_words(f"{count:,} {'is' if count == 1 else 'are'} {reason}" for reason, count in counts.items())
    if phrases:
        yield f"Of the samples, {phrases} in some view; see outliers.csv."
    else:
        yield "No sample is outlying or nearly empty."


def _format_top_features(weights: pd.Series, positive_label: str, negative_label: str) -> str:
    """Return the features with the largest absolute `weights`, in a sentence for each sign."""
    top_weights = select_top_loadings(weights, _MAX_LISTED_FEATURES)
    by_sign = {positive_label: top_weights.index[top_weights > 0], negative_label: top_weights.index[top_weights < 0]}
    return " ".join(
        f"{label}: {', '.join(f'{feature} ({view})' for view, feature in features)}."
        for label, features in by_sign.items()
        if len(features)
    )


def _format_factor_table(explored: Explored) -> pd.DataFrame:
    associations = select_notable_associations(explored.associations)
    loadings = explored.loadings
    variance = explored.variance
    rows = {}
    for factor in variance.columns:
        active_views = variance[factor][variance[factor] >= _MIN_ACTIVE_R2].nlargest(_MAX_LISTED_VIEWS)
        rows[factor.removeprefix("factor_")] = (
            ", ".join(f"{view} {r2:.0%}" for view, r2 in active_views.items()),
            format_associated_columns(associations[associations["factor"] == factor]),
            _format_top_features(loadings[factor], "Positive", "Negative"),
        )
    titles = ["Variance explained", "Associated with (R²)", "Top loadings"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=titles)


def _build_gene_set_table(explored: Explored) -> MemberTable:
    """Return each factor's most significant gene sets."""
    rows = explored.tables["factor_gene_sets"]
    rows = select_fitting_rows(rows[rows["q_value"] < MAX_Q_VALUE].groupby("factor").head(MAX_LISTED_ASSOCIATIONS))
    columns = {
        "Gene set": rows["gene_set"],
        "View": rows["view"],
        "At high factor scores": rows["direction"].map({"up": "higher", "down": "lower"}),
        "FDR": format_p_values(rows["q_value"]),
        "Leading-edge genes": format_gene_lists(rows["genes"]),
    }
    factor_numbers = rows["factor"].str.removeprefix("factor_").astype(int)
    return MemberTable(pd.DataFrame(columns).set_axis(factor_numbers).sort_index(kind="stable"), rows)


def _format_subtype_trial_table(explored: Explored) -> pd.DataFrame:
    rows = explored.tables["subtype_trials"].set_index("n_subtypes")
    columns = {
        "Stability (Jaccard)": format_numbers(floor_stability(rows["stability"]), ".2f"),
        "Density dip (z)": format_numbers(rows["valley"], ".1f"),
    }
    if explored.has_table("subtype_partitions"):
        partitions = explored.tables["subtype_partitions"]
        sizes = {count: partitions[f"k_{count}"].value_counts() for count in rows.index}
        columns["PAC"] = format_numbers(rows["pac"], ".2f")
        columns["Sizes"] = pd.Series({count: " / ".join(map(str, values)) for count, values in sizes.items()})
    columns["Verdict"] = classify_partitions(rows).replace("stable", "stable, not separated")
    return pd.DataFrame(columns | {"Chosen": rows["is_chosen"].map({True: "yes", False: ""})})


def _format_subtype_table(explored: Explored) -> pd.DataFrame:
    rows = explored.tables["subtype_sizes"].set_index("subtype")
    features = explored.tables["subtype_features"].set_index(["view", "feature"]).groupby("subtype")["difference"]
    columns = {
        "Samples": rows["n_samples"],
        "Stability (Jaccard)": format_numbers(floor_stability(rows["stability"]), ".2f"),
    }
    if "agreement" in rows:
        columns["Classifier agreement"] = format_numbers(rows["agreement"], ".0%")
    columns["Defining features, against the other samples"] = features.agg(_format_top_features, "Higher", "Lower")
    return pd.DataFrame(columns).fillna("")


def _format_classifier_table(explored: Explored) -> pd.DataFrame:
    rows = explored.tables["subtype_classifier"]
    columns = {"Samples": rows["n_samples"], "Agreement": format_numbers(rows["agreement"], ".0%")}
    return pd.DataFrame(columns).set_axis((rows["view"] + " alone").fillna("all views"))
