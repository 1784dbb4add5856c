"""Encoding every feature's test result and percentiles, and every gene's views, for the report's feature look-up."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from polyomic.arrays import round_significant
from polyomic.findings.integration import list_gene_views
from polyomic.findings.study import Findings
from polyomic.findings.suppression import PERCENTILES, round_percentiles
from polyomic.report.cells import compress_json
from polyomic.report.conclusions import is_confounded
from polyomic.report.markers import summarise_further_contrasts
from polyomic.stats.multitest import MAX_Q_VALUE

_KEY_COLUMNS = ["view", "feature"]
_NUMERIC_COLUMNS = ["q_value", "change", "change_low", "change_high", "frequency"]
_TEXT_COLUMNS = ["direction", "change_unit", "is_marker", "depends_on", "genes"]
_GENE_TEXT_COLUMNS = ["gene", "contrast", "agreement", "depends_on"]
_GROUP_SUMMARY_COLUMNS = ["n_samples", "not_zero", *PERCENTILES]
#: A lower estimate of a feature's encoded size, which spares encoding features that cannot fit.
_MIN_FEATURE_BYTES = 20


def encode_feature_lookup(findings: Findings, max_bytes: int) -> str:
    """Return gzipped JSON in base 64, of at most `max_bytes`.

    If not everything fits, the contrasts are left out. Then the markers, the withheld features and the smallest
    p-values are kept, in that order.
    """
    tests = findings.get_table("markers")
    tests = tests.assign(is_withheld=tests["depends_on"].notna(), q_value=tests["q_value"].where(findings.is_tested))
    tests = tests.set_index(_KEY_COLUMNS)
    tests = tests.sort_values(["is_marker", "is_withheld", "p_value"], ascending=[False, False, True])
    summaries = round_percentiles(findings.feature_summaries).set_index(_KEY_COLUMNS)
    summaries_by_group = {str(group): rows for group, rows in summaries.groupby("group", sort=False)}
    features = tests.index
    if summaries_by_group:  # each group also lists the features that were not tested
        features = features.append(next(iter(summaries_by_group.values())).index).unique()
    metadata = {
        "n_features": max(len(features), findings.n_features),
        "n_filtered": None if summaries_by_group else len(tests),
        "unit": findings.feature_summary_unit,
    }
    features = features[: max_bytes // _MIN_FEATURE_BYTES]
    contrasts: list[dict[str, object]] | None = _list_significant_contrasts(findings, features)
    while True:
        columns = _build_columns(features, tests, summaries_by_group)
        text = compress_json(
            columns | metadata | {"contrasts": contrasts, "by_gene": _encode_genes(findings, features)}
        )
        if len(text) <= max_bytes:
            return text
        if contrasts:
            contrasts = None  # unlike an empty list, this makes the page say that they are left out
        else:
            features = features[: int(0.95 * len(features) * max_bytes / len(text))]


def _list_significant_contrasts(findings: Findings, features: pd.Index) -> list[dict[str, object]]:
    """Return each further contrast's significant results, with the `row` of each in `features`."""
    names = summarise_further_contrasts(findings).index
    if not len(names) or is_confounded(findings):
        return []
    table = findings.tables["contrasts"]
    table = table[(table["q_value"] < MAX_Q_VALUE) & table["contrast"].isin(names)]
    table = table.assign(row=features.get_indexer(pd.MultiIndex.from_frame(table[_KEY_COLUMNS]))).query("row >= 0")
    return [
        {name: rows[name].tolist() for name in ("row", "change_unit")}
        | {name: _round_for_json(rows[name]) for name in ("change", "q_value")}
        | {"name": contrast}
        for contrast, rows in table.groupby("contrast", sort=False)
    ]


def _encode_genes(findings: Findings, features: pd.Index) -> dict[str, object] | None:
    """Return the genes of several views that have one of `features`. A view's `row` is an index of those, or -1."""
    if not findings.has_table("genes") or is_confounded(findings):
        return None
    genes = findings.tables["genes"].query("n_views > 1")
    rows = {
        view: features.get_indexer(pd.MultiIndex.from_arrays([[view] * len(genes), genes[f"feature_{view}"]]))
        for view in list_gene_views(findings)
    }
    is_listed = np.max(list(rows.values()), axis=0) >= 0
    genes = genes[is_listed]
    views = [
        {"name": view, "row": view_rows[is_listed].tolist()}
        | {name: _round_for_json(genes[f"{name}_{view}"]) for name in ("change", "q_value")}
        | {name: genes[f"{name}_{view}"].astype(object).fillna("").tolist() for name in ("unit", "direction")}
        for view, view_rows in rows.items()
    ]
    texts = {name: genes[name].astype(object).fillna("").tolist() for name in _GENE_TEXT_COLUMNS}
    return {**texts, "q_value": _round_for_json(genes["q_value"]), "views": views}


def _build_columns(
    features: pd.Index, tests: pd.DataFrame, summaries_by_group: Mapping[str, pd.DataFrame]
) -> dict[str, object]:
    """Return a list for each column, and for each column of each group, with an element for each of `features`."""
    tests = tests.reindex(features, columns=[*_NUMERIC_COLUMNS, *_TEXT_COLUMNS]).reset_index()
    groups = []
    for group, summaries in summaries_by_group.items():
        if summaries["median"].notna().any():
            rows = summaries.reindex(features)
            groups.append({"name": group, **{name: _round_for_json(rows[name]) for name in _GROUP_SUMMARY_COLUMNS}})
    return {
        **{name: tests[name].astype(object).fillna("").tolist() for name in (*_KEY_COLUMNS, *_TEXT_COLUMNS)},
        **{name: _round_for_json(tests[name]) for name in _NUMERIC_COLUMNS},
        "groups": groups,
    }


def _round_for_json(column: pd.Series) -> list[float | None]:
    values = round_significant(column.to_numpy(float), 7 if column.name == "n_samples" else 3)
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return cells.tolist()
