"""The sentences and tables on the biomarker panel."""

import pandas as pd

from polyomic.findings.study import Findings
from polyomic.formatting import join_words
from polyomic.predictor.signature import INTERCEPT_LABEL, UNBOUNDED_SENTINEL
from polyomic.report.cells import format_numbers, format_p_values

_SIGNATURE_COLUMN_TITLES = {"low": "Lower bound", "high": "Upper bound", "fill": "If missing"}


def count_reference_features(findings: Findings) -> int:
    """Return the number of the panel's features that only normalise the others."""
    return int(findings.tables["panel_features"]["is_reference"].sum()) if findings.has_table("panel_features") else 0


def describe_reference_features(findings: Findings) -> str:
    """Return the purpose of the reference features, and whether any is itself associated with the outcome."""
    references = _join_marker_tests(findings).query("is_reference")
    purpose = (
        f"The reference (housekeeping) features, {join_words(references['feature'])}, normalise their view for library "
        "size or total intensity."
    )
    marker_names = references["feature"][references["is_marker"].eq(True)]
    if marker_names.empty:
        return f"{purpose} None of them is a marker."
    return (
        f"{purpose} However, {join_words(marker_names)} {'is a marker' if len(marker_names) == 1 else 'are markers'}, "
        "so part of the panel's signal may come from its normalisation. Validate the references with the assay."
    )


def format_feature_table(findings: Findings) -> pd.DataFrame:
    """Return the view and role of each feature of the panel, and its result as a marker."""
    rows = _join_marker_tests(findings)
    results = pd.Series("no", rows.index).mask(rows["depends_on"].notna(), "withheld")
    columns = {
        "View": rows["view"],
        "Role": rows["is_reference"].map({True: "reference", False: "predictor"}),
        "Marker": results.mask(rows["is_marker"].eq(True), rows["direction"]),
        "FDR": format_p_values(rows["q_value"]),
    }
    return pd.DataFrame(columns).set_axis(rows["feature"])


def format_signature_table(findings: Findings) -> pd.DataFrame:
    """Return the coefficient, transformation and bounds of each term of the panel's formula."""
    rows = findings.tables["signature"]
    columns = {name.capitalize(): rows[name] for name in ("class", "batch", "view") if name in rows}
    columns |= {"Coefficient": format_numbers(rows["weight"], ".5g"), "Transformation": rows["transform"]}
    for name, title in _SIGNATURE_COLUMN_TITLES.items():
        columns[title] = format_numbers(rows[name].where(rows[name].abs() < UNBOUNDED_SENTINEL), ".5g")
    table = pd.DataFrame(columns).fillna("").set_axis(rows["feature"])
    table.loc[INTERCEPT_LABEL, ["Transformation", *_SIGNATURE_COLUMN_TITLES.values()]] = ""
    return table


def _join_marker_tests(findings: Findings) -> pd.DataFrame:
    return findings.tables["panel_features"].merge(findings.get_table("markers"), how="left", on=["view", "feature"])
