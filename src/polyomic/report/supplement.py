"""Which tables a supplement has, and which of their rows. None has a row for a sample, or a curve's points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyomic.findings.contrasts import drop_sole_main_contrast, select_top_rows
from polyomic.findings.exploration import Explored
from polyomic.findings.prediction import Predicted
from polyomic.findings.schema.base import TableSchema
from polyomic.findings.study import Findings, ScoredResult
from polyomic.stats.metrics import DECISION_METRICS
from polyomic.stats.multitest import MAX_Q_VALUE

type SubmittedResult = Findings | Explored | Predicted

#: Writing takes about a second for 150,000 cells, so the limits on rows lie far within Excel's 1,048,576. That of the
#: markers, which a supplement needs most, is about that of the report's table.
_MAX_ROWS = 1000
_MAX_ROWS_BY_TABLE = {"markers": 6000, "signature": 6000}
#: A table of tests has at least its first rows, so that a study without a finding shows its smallest p-values.
_MIN_TEST_ROWS = 100

#: The title of each table's sheet and its legend, in the workbook's order. Excel allows a name of 31 characters.
_SHEET_CAPTIONS = {
    "participant_flow": ("Participant flow", "The numbers of samples read, excluded and analysed."),
    "table_one": ("Cohort characteristics", "The characteristics of the cohort, overall and by outcome."),
    "scores": ("Performance", "The predictive performance of each model, with 95% confidence intervals."),
    "added_value": ("Added value", "Tests of what the omics, and each view, add to the covariates or other views."),
    "comparisons": ("Reference comparisons", "Each model against the covariates alone and each single view."),
    "pairs": ("Model comparisons", "Paired comparisons between the models."),
    "decisions": ("Clinical performance", "Performance at the decision threshold, and calibration."),
    "cox": ("Cox regression", "Hazard ratios of the omics score and the covariates."),
    "proportional_hazards": ("Proportional hazards", "The test of the proportional hazards assumption."),
    "risk_groups": ("Risk groups", "Predicted and observed risk by tertile of the risk score."),
    "confounders": ("Confounders", "Performance within the levels of each potential confounder."),
    "sites": ("Sites", "Performance in each held-out site, and its heterogeneity."),
    "subgroups": ("Subgroups", "Performance in each subgroup, and its heterogeneity."),
    "treatment": ("Treatment tests", "Tests of the average treatment effect and of its heterogeneity."),
    "treatment_effects": ("Treatment effects", "The treatment effect, overall and by tertile of predicted benefit."),
    "arm_balance": ("Arm balance", "Tests of the balance between the treatment arms."),
    "views": ("View combinations", "Performance on each combination of views."),
    "view_gains": ("View gains", "The gain in performance from each view."),
    "learning_curve": ("Learning curve", "Performance by the size of the training set."),
    "permutation": ("Permutation test", "Performance against permuted outcomes."),
    "marker_tests": ("Marker tests", "The statistical test of each view, and the detectable effect size."),
    "markers": ("Markers", "The association of each feature with the outcome, in all samples."),
    "contrasts": ("Contrasts", "The association of each feature with each contrast, in all samples."),
    "prognosis": ("Marker prognosis", "The leading markers against the outcome groups and any follow-up."),
    "enrichment": ("Gene set enrichment", "Gene set enrichment in each view and contrast, with the leading edge."),
    "pathway_markers": ("Pathway scores", "The association of each gene set's score with the outcome."),
    "clusters": ("Feature clusters", "The members of each cluster of features with similar attributions."),
    "feature_pairs": ("Cross-view correlations", "Partial correlations between the features of two views."),
    "genes": ("Genes across views", "Each gene's combined test, and its effect size in each view."),
    "panels": ("Panel sizes", "The cross-validated performance of panels of each size."),
    "panel_features": ("Panel features", "The features of the chosen panel, selected on all samples."),
    "signature": ("Panel formula", "The chosen panel as a linear predictor in measured units."),
    "variance": ("Variance explained", "The proportion of each view's variance that each factor explains."),
    "loadings": ("Factor loadings", "The loading of each feature on each factor."),
    "associations": ("Factor associations", "The association of each factor with each column of the sample table."),
    "factor_gene_sets": ("Factor gene sets", "Gene set enrichment in the loadings, with the leading edge."),
    "subtype_trials": ("Number of subtypes", "The stability and separation of each number of clusters."),
    "subtype_sizes": ("Subtypes", "The size and stability of each subtype."),
    "subtype_table": ("Subtype characteristics", "The characteristics of the cohort, by subtype."),
    "subtype_associations": ("Subtype associations", "The association of the subtypes with each column."),
    "subtype_hazard_ratios": ("Subtype hazard ratios", "Unadjusted hazard ratios between the subtypes."),
    "subtype_features": ("Subtype features", "The features in which each subtype differs most from the rest."),
    "subtype_classifier": ("Subtype classifier", "The cross-validated agreement of the subtype classifier."),
    "assumptions": ("Assumptions", "Each choice about a view or a column, with its source."),
}
#: The tables with a row for each of many tests, of which a supplement has the significant ones.
_TEST_TABLES = {"markers", "contrasts", "enrichment", "pathway_markers", "feature_pairs", "genes", "factor_gene_sets"}


class Sheet(NamedTuple):
    """One table of a workbook."""

    title: str
    legend: str
    table: pd.DataFrame
    #: The definition of each column of `table`.
    definitions: list[str]
    #: The CSV file that has the whole table, if there is one.
    file_name: str = ""
    #: Which rows `table` has, if not all.
    note: str = ""


def list_supplementary_sheets(result: SubmittedResult) -> Iterator[Sheet]:
    """Yield the supplementary tables of `result`, which must be redacted already."""
    for name, (title, legend) in _SHEET_CAPTIONS.items():
        table = _get_table(result, name)
        if table is None or table.empty:
            continue
        schema = result.schemas[name]
        note = ""
        if "is_suppressed" in table:
            table, definitions = _pivot_table_one(table, schema)
        else:
            table = _arrange_columns(table, schema)
            table, note = _select_rows(name, table)
            definitions = [_get_definition(result, schema, table, column) for column in table.columns]
        yield Sheet(title, legend, table, definitions, f"{name}.csv", note)


def _get_table(result: SubmittedResult, name: str) -> pd.DataFrame | None:
    if name == "assumptions":
        return None if isinstance(result, Predicted) else result.check.assumptions
    if name in ("scores", "comparisons", "pairs"):
        return getattr(result, name, None)
    if name == "contrasts" and isinstance(result, Findings):
        # The only contrast of an outcome is the test of the markers.
        names = drop_sole_main_contrast(result.contrast_summary).index
        return result.tables[name][result.tables[name]["contrast"].isin(names)] if len(names) else None
    return result.tables.get(name)


def _arrange_columns(table: pd.DataFrame, schema: TableSchema) -> pd.DataFrame:
    """Return the columns of `table` that have any value, in the order of `schema`."""
    names = [name for name in dict.fromkeys([*schema.columns, *table.columns]) if name in table]
    # An undefined column, as of an earlier release, is not known to be safe to pass on.
    names = [name for name in names if schema.get_column(name) is not None]
    return table[names].dropna(axis="columns", how="all")


def _select_rows(name: str, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the rows that the sheet of the table `name` has, and a note if they are not all."""
    max_rows = _MAX_ROWS_BY_TABLE.get(name, _MAX_ROWS)
    n_rows = len(table)
    if name in _TEST_TABLES and {"p_value", "q_value"} <= set(table.columns):
        table, selection = _select_tests(table, max_rows)
    elif name == "loadings":
        ranks = table.filter(like="factor_").abs().rank(ascending=False).min(axis="columns")
        table, selection = table.iloc[np.argsort(ranks, kind="stable")[:max_rows]], "the top features of each factor"
    else:
        table, selection = table.head(max_rows), "the first ones"
    if len(table) == n_rows:
        return table, ""
    return table, f"This sheet has {len(table):,} of {n_rows:,} rows: {selection}. {name}.csv has all."


def _select_tests(table: pd.DataFrame, max_rows: int) -> tuple[pd.DataFrame, str]:
    """Return the significant rows, or else the first ones by p-value, and a phrase that says which."""
    table = table.sort_values("p_value", kind="stable")
    is_significant, noun = table["q_value"] < MAX_Q_VALUE, f"rows with FDR < {MAX_Q_VALUE}"
    if "is_marker" in table:
        table = table.sort_values("is_marker", ascending=False, kind="stable")
        is_withheld = table.filter(["depends_on"]).notna().any(axis="columns")
        is_significant = table["is_marker"] | is_withheld
        noun = f"markers and {is_withheld.sum():,} withheld candidates" if is_withheld.any() else "markers"
        noun = f"{table['is_marker'].sum():,} {noun}"
    else:
        noun = f"{is_significant.sum():,} {noun}"
    significant = table[is_significant]
    if len(significant) > max_rows:
        is_by_contrast = "contrast" in table and "gene" not in table
        rows = select_top_rows(significant, max_rows) if is_by_contrast else significant.head(max_rows)
        return rows, f"the most significant of the {noun}"
    if len(significant) >= _MIN_TEST_ROWS:
        return significant, f"all {noun}"
    rows = pd.concat([significant, table[~is_significant]]).head(min(_MIN_TEST_ROWS, max_rows))
    return rows, f"the {noun}, then the smallest other p-values"


def _pivot_table_one(table: pd.DataFrame, schema: TableSchema) -> tuple[pd.DataFrame, list[str]]:
    """Return a table of characteristics with a column for each group, as journals print it, and its definitions."""
    keys = ["characteristic", "level"]
    values = table.fillna("").groupby([*keys, "group"], sort=False)["value"].first().unstack(sort=False)
    definitions = [schema.columns[name].definition for name in [*keys, *["value"] * values.shape[1]]]
    return values.reset_index(allow_duplicates=True), definitions


def _get_definition(result: SubmittedResult, schema: TableSchema, table: pd.DataFrame, name: str) -> str:
    """Return the definition of the column `name`. That of `metric` also spells out its values."""
    column = schema.get_column(name)
    assert column is not None
    if name != "metric" or not isinstance(result, ScoredResult):
        return column.definition
    metrics = result.metrics | DECISION_METRICS
    titles = [f"`{key}`: {metrics[key].title}." for key in table[name].unique() if key in metrics]
    return " ".join([column.definition, *titles])
