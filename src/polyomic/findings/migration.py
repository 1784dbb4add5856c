"""Upgrading saved results to the current format, once, on reading. No other module knows the older formats.

| `version` | Release | Differences from the next version |
|---|---|---|
| 1 | 0.1 | Notes are plain strings. There are fewer settings, tables and columns, and other statistical procedures |
| 2 | 0.2 | Warnings and views' statistics are text. Small cells are shown. No row counts, assumptions or flow |
"""

import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyomic.data.identifiers import MIN_CELL_SIZE
from polyomic.findings.assumptions import build_assumption_table
from polyomic.findings.csv_tables import make_damaged_table_error
from polyomic.findings.issues import Issue
from polyomic.findings.participant_flow import (
    Stage,
    assemble_flow,
    count_fold_samples,
    count_outcome_samples,
    count_subtype_samples,
)
from polyomic.findings.redaction import get_subjects
from polyomic.findings.schema.base import IDENTITY_COLUMNS
from polyomic.findings.schema.study import STUDY_TABLES
from polyomic.findings.study import VIEW_STATISTIC_FORMATS, Procedures, index_by_model_name
from polyomic.findings.suppression import (
    ALL_SAMPLES,
    PERCENTILES,
    QUARTILES,
    suppress_characteristic,
    suppress_summaries,
)
from polyomic.notes import Note
from polyomic.registry import format_candidate_name

type Summary = dict[str, Any]
type Tables = dict[str, pd.DataFrame]

FORMAT_VERSION = 3

_V1_PROCEDURES = Procedures(
    intervals="nadeau_bengio",
    marker_test="rank",
    stability_criterion="rank",
    gene_set_test="hypergeometric",
    adjusts_hazard_ratios=False,
    checks_identity=False,
    summary_scale="standardised",
)
#: The settings that version 1 lacks, with the values that describe its behaviour.
_V1_MISSING_SETTINGS = {
    "competing": None,
    "categorical": [],
    "confounders": ["none"],
    "title": None,
    "layouts": {},
    "cutoff": None,
    "prevalence": None,
    "subgroups": [],
}
#: The p-values and the advice on options in the warnings of versions 1 and 2.
_TECHNICAL_DETAIL_PATTERN = re.compile(r" \(p = [^)]*\)|; --[a-z][^.]*|(?<=\.) (?:\w+ )?--[a-z][^.]*\.")
#: What a report must not show of the notes of versions 1 and 2. See `Note.public_text` and `Note.anonymous_text`.
_COVARIATE_RANGE = re.compile(r"(: read as (?:numbers|dates, in years)) from \S+ to [-+\d.e]*\d")
_SMALL_MISSING_COUNT = re.compile(rf"; [1-{MIN_CELL_SIZE - 1}] gaps?(?= filled with the training average)")
_COVARIATE_LEVELS = re.compile(r"(.*?): read as categories \(.*")
_UNSCORED_SITES = re.compile(r"(cannot be scored) \(.*\)(?=, since)")
_EXCLUSION_NOTE = re.compile(r"Left out (?P<count>[\d,]+) samples? with (?P<reason>.*?)(?:: '.*|\.)$")
_FAILED_FOLD = re.compile(r"failed in fold .*?(?=, so it has no scores)")


def migrate_summary(summary: Summary) -> Summary:
    """Return the content of `summary.json` or `exploration.json` in the current format, but with its own `version`."""
    if summary["version"] < 2:
        summary = _migrate_v1_summary(summary)
    if summary["version"] < 3:
        summary = _migrate_v2_summary(summary)
    return summary


def migrate_tables(tables: Tables, summary: Summary, directory: Path) -> Tables:
    """Return the `tables` that were read from `directory` in the current format. `summary` is already migrated."""
    if summary["version"] == FORMAT_VERSION:
        return tables
    if "scores" in tables and not summary["row_counts"]:
        _check_model_rows(tables, summary["headline"], directory)
    if summary["version"] < 2:
        tables = _migrate_v1_tables(tables)
    tables = _migrate_v2_tables(tables, summary["settings"]) | {
        "assumptions": build_assumption_table([]),
        "participant_flow": _recover_participant_flow(tables, summary),
    }
    return {
        name: STUDY_TABLES[name].add_missing_columns(table) if name in STUDY_TABLES else table
        for name, table in tables.items()
    }


def _migrate_v1_summary(summary: Summary) -> Summary:
    def convert_notes(sentences: list[str], first_topic: str) -> list[dict[str, str]]:
        return [{"text": text, "topic": "" if index else first_topic} for index, text in enumerate(sentences)]

    check = summary["check"]
    has_several_models = len(summary["costs"]["data"]) > 1
    return summary | {
        "headline": "selected" if has_several_models else format_candidate_name(**summary["chosen"]),
        "saved": summary["chosen"],
        "settings": _V1_MISSING_SETTINGS | summary["settings"],
        "procedures": asdict(_V1_PROCEDURES),
        "notes": convert_notes(summary["notes"], first_topic="cohort"),
        "check": {
            "labels": check["labels"],
            "subjects": None,
            "confounders": {},
            "notes": convert_notes(check["notes"], first_topic="cohort"),
            "flags": convert_notes(check["flags"], first_topic=""),
        },
    }


def _migrate_v2_summary(summary: Summary) -> Summary:
    flags = [Note(**flag) for flag in summary["check"]["flags"]]
    issues = [Issue.from_note(flag, _TECHNICAL_DETAIL_PATTERN.sub("", flag.text)).to_dict() for flag in flags]
    defaults = {"command": "run", "procedures": asdict(Procedures(marker_test="rank")), "row_counts": {}}
    converted = {
        "notes": [_add_redacted_texts(note) for note in summary["notes"]],
        "check": summary["check"] | {"issues": issues},
        "view_statistics": _parse_view_statistics(pd.DataFrame(**summary["views"])).to_dict("split"),
    }
    return defaults | summary | converted


def _add_redacted_texts(note: dict[str, Any]) -> dict[str, Any]:
    public_text = _COVARIATE_RANGE.sub(r"\1", note["text"])
    public_text = _SMALL_MISSING_COUNT.sub(f"; under {MIN_CELL_SIZE} gaps", public_text)
    if match := _COVARIATE_LEVELS.match(public_text):
        column, anonymous_text = match[1], f"{match[1]}: read as categories."
    else:
        column, anonymous_text = None, _FAILED_FOLD.sub("failed in one fold", _UNSCORED_SITES.sub(r"\1", public_text))
    return note | {"public_text": public_text, "anonymous_text": anonymous_text, "column": column}


def _parse_view_statistics(views: pd.DataFrame) -> pd.DataFrame:
    """Undo the formatting of `Check.views`. A statistic that was not recorded is missing."""

    def parse_number(text: str) -> float:
        return float(text.removesuffix("%")) / 100 if text.endswith("%") else int(text.replace(",", ""))

    columns = {
        name: views[title].map(parse_number) if title in views else np.nan
        for name, (title, _) in VIEW_STATISTIC_FORMATS.items()
    }
    return pd.DataFrame(columns)


def _check_model_rows(tables: Tables, primary_model: str, directory: Path) -> None:
    """Raise InputError unless all models have as many rows in the scores, the fold scores and the predictions.

    Without row counts, this is the only way to detect a truncated table.
    """
    model_tables = {
        "scores": tables["scores"].query("status == 'ok'"),
        "fold_scores": tables["fold_scores"],
        "predictions": tables["predictions"],
    }
    row_counts = {name: index_by_model_name(table).index.value_counts() for name, table in model_tables.items()}
    model_names = sorted({primary_model}.union(*(counts.index for counts in row_counts.values())))
    for name, counts in row_counts.items():
        counts = counts.reindex(model_names, fill_value=0)
        if counts.min() < max(1, counts.max()):
            raise make_damaged_table_error(directory / f"{name}.csv", f"rows of {counts.idxmin()!r} are missing")


def _recover_participant_flow(tables: Tables, summary: Summary) -> pd.DataFrame:
    """Return the table `participant_flow`, whose exclusions versions 1 and 2 record only in the text of notes."""
    matches = filter(None, (_EXCLUSION_NOTE.match(note["text"]) for note in summary["notes"]))
    exclusions = {match["reason"]: int(match["count"].replace(",", "")) for match in matches}
    counts: dict[Stage, Mapping[str, int]] = {}
    if "predictions" in tables:
        predictions = tables["predictions"]
        subjects = get_subjects(predictions, tables.get("held_out_samples"), summary["settings"]["group"])
        n_samples, n_subjects = len(subjects), subjects.nunique()
        counts["group"] = count_outcome_samples(predictions, summary["settings"]["task"])
    else:
        n_samples = n_subjects = len(tables["subtypes"])
        counts["group"] = count_subtype_samples(tables["subtypes"]["subtype"])
    view_sizes = pd.DataFrame(**summary["view_statistics"])["n_samples"]
    counts["view"] = {str(view): int(size) for view, size in view_sizes.items()}
    counts["fold"] = count_fold_samples(tables["predictions"]) if "predictions" in tables else {}
    return assemble_flow(n_samples, n_subjects, exclusions, [Note(**note) for note in summary["notes"]], counts)


def _migrate_v1_tables(tables: Tables) -> Tables:
    tables = tables | {"identity": pd.DataFrame(columns=IDENTITY_COLUMNS)}
    if "markers" in tables:
        markers = tables["markers"]
        tables["markers"] = markers.assign(change=markers["effect"], change_unit="rank correlation with the outcome")
    if "panel_features" in tables:
        tables["panel_features"] = tables["panel_features"].assign(is_reference=False)
    if len(tables.get("marker_values", ())):
        tables["feature_summaries"] = _summarise_marker_values(tables["marker_values"])
    return tables


def _summarise_marker_values(marker_values: pd.DataFrame) -> pd.DataFrame:
    """Return `feature_summaries` of the top markers, from their standardised values."""
    values = marker_values.rename(columns={"outcome": "group"}).groupby(["view", "feature", "group"])["value"]
    percentiles = {name: values.quantile(level) for name, level in PERCENTILES.items()}
    return pd.DataFrame({"n_samples": values.count(), "not_zero": 1.0, **percentiles}).reset_index()


def _migrate_v2_tables(tables: Tables, settings: Mapping[str, Any]) -> Tables:
    """Suppress small cells, estimating each cell's number of subjects from the cohort's samples per subject."""
    tables = dict(tables)
    subjects_per_sample = 1.0
    if "predictions" in tables:
        subjects = get_subjects(tables["predictions"], tables.get("held_out_samples"), settings["group"])
        subjects_per_sample = subjects.nunique() / len(subjects)
    summaries = tables.get("feature_summaries")
    if summaries is not None and "n_subjects" not in summaries:
        n_subjects = summaries["n_samples"] * subjects_per_sample
        tables["feature_summaries"] = suppress_summaries(summaries.assign(n_subjects=n_subjects))
    for name in tables.keys() & {"table_one", "subtype_table"}:
        if "is_suppressed" not in tables[name]:
            tables[name] = _suppress_table_one(tables[name], _get_group_sizes(tables, name), subjects_per_sample)
    return tables


def _get_group_sizes(tables: Tables, name: str) -> dict[str, int]:
    """Return the number of samples in each group of `table_one` or `subtype_table`."""
    if name == "subtype_table":
        subtypes = tables["subtype_sizes"]
        return dict(zip("subtype " + subtypes["subtype"].astype(str), subtypes["n_samples"], strict=True))
    rows = tables[name].query("characteristic == 'samples' and level == 'n'")
    rows = rows[rows["group"] != ALL_SAMPLES]
    return dict(zip(rows["group"], _parse_counts(rows["value"]), strict=True))


def _suppress_table_one(
    table: pd.DataFrame, group_sizes: Mapping[str, int], subjects_per_sample: float
) -> pd.DataFrame:
    is_size = (table["level"] == "n") & table["characteristic"].isin(["samples", "subjects"])
    parts = [table[is_size].assign(is_suppressed=False)]
    for characteristic, rows in table[~is_size].groupby("characteristic", sort=False):
        parts.append(_suppress_text_rows(str(characteristic), rows, group_sizes, subjects_per_sample))
    return pd.concat(parts, ignore_index=True)


def _suppress_text_rows(
    characteristic: str, rows: pd.DataFrame, group_sizes: Mapping[str, int], subjects_per_sample: float
) -> pd.DataFrame:
    """Suppress the small cells of one characteristic, whose `rows` hold their counts only as text."""
    texts = rows.fillna("").groupby(["level", "group"], sort=False)["value"].first().unstack(sort=False)
    counts = texts.drop(index=QUARTILES, errors="ignore")[list(group_sizes)].apply(_parse_counts).astype(int)
    # The samples that no level counts are those with a numeric value, or else those that no row shows.
    counts.loc[QUARTILES if QUARTILES in texts.index else ""] = pd.Series(group_sizes) - counts.sum()
    counts.insert(0, ALL_SAMPLES, counts.sum(axis=1))
    cells = []
    for level in dict.fromkeys([*texts.index, *counts.index]):
        for group in counts.columns:
            count = int(counts[group][level])
            text = texts[group][level] if level in texts.index and group in texts else ""
            cells.append((level, group, text, count, int(np.ceil(count * subjects_per_sample))))
    table = suppress_characteristic(characteristic, cells)
    return table[table["group"].isin(texts.columns)]


def _parse_counts(texts: pd.Series) -> pd.Series:
    """Return the leading counts of cells such as "1,234 (56%)"."""
    return texts.map(lambda text: int(text.partition(" ")[0].replace(",", ""))).astype(int)
