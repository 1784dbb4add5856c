"""Writing and reading results: a CSV file for each table, and a JSON summary for the rest."""

import json
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from polyomic.exceptions import InputError
from polyomic.findings.csv_tables import read_result_table, write_result_table
from polyomic.findings.exploration import Explored
from polyomic.findings.issues import Issue
from polyomic.findings.migration import FORMAT_VERSION, Summary, Tables, migrate_summary, migrate_tables
from polyomic.findings.output_directory import read_manifest
from polyomic.findings.prediction import Predicted
from polyomic.findings.schema.base import CHECK_TABLES
from polyomic.findings.schema.exploration import EXPLORATION_TABLES
from polyomic.findings.schema.study import PREDICTION_CORE_TABLES, PREDICTION_TABLES, STUDY_CORE_TABLES, STUDY_TABLES
from polyomic.findings.study import Check, Command, Findings, Procedures, build_empty_score_fields
from polyomic.notes import Note

_STUDY_SUMMARY_FILE = "summary.json"
EXPLORATION_SUMMARY_FILE = "exploration.json"
STUDY_TABLE_FILES = (_STUDY_SUMMARY_FILE, *(f"{name}.csv" for name in STUDY_TABLES))
EXPLORATION_TABLE_FILES = (EXPLORATION_SUMMARY_FILE, *(f"{name}.csv" for name in EXPLORATION_TABLES))
PREDICTION_TABLE_FILES = tuple(f"{name}.csv" for name in PREDICTION_TABLES)
#: The files that a study writes beside its tables and report.
STUDY_ARTEFACT_FILES = ("network.graphml", "model.polyomic", "panel.polyomic")
#: The attributes of `Findings` that the summary stores unchanged.
_JSON_FIELDS = ("command", "headline", "chosen", "saved", "settings")


def write_findings(findings: Findings, directory: Path) -> None:
    """Write a study's tables and `summary.json` into `directory`."""
    tables = {name: getattr(findings, name) for name in STUDY_CORE_TABLES if findings.has_scores} | findings.tables
    fields = {name: getattr(findings, name) for name in _JSON_FIELDS}
    fields |= {"procedures": asdict(findings.procedures), "costs": findings.costs.to_dict("split")}
    _write_tables_and_summary(findings, tables, fields, directory / _STUDY_SUMMARY_FILE)


def write_exploration_tables(explored: Explored, directory: Path) -> None:
    """Write an exploration's tables and `exploration.json` into `directory`."""
    fields = {"settings": explored.settings}
    _write_tables_and_summary(explored, explored.tables, fields, directory / EXPLORATION_SUMMARY_FILE)


def write_prediction_tables(predicted: Predicted, directory: Path) -> None:
    """Write a prediction's tables into `directory`, skipping those without rows."""
    tables = {name: getattr(predicted, name) for name in PREDICTION_CORE_TABLES} | predicted.tables
    for name, table in tables.items():
        if table is not None and len(table):
            write_result_table(table, directory / f"{name}.csv")


def read_findings(folder: str | PathLike) -> Findings:
    """Read the tables that a study saved, for `polyomic.plot` or for your own use.

    Parameters
    ----------
    folder : path
        The output directory of `run` or `markers`, of this or an earlier release.

    Returns
    -------
    Findings
        The content of a `Result`, without its models.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> result = polyomic.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    >>> report = result.save("study")
    >>> polyomic.read_findings("study").headline
    'linear'
    """
    directory = Path(folder)
    with _open_summary(directory / _STUDY_SUMMARY_FILE, "run") as summary:
        tables = _read_tables(directory, summary)
        fields: dict[str, Any] = {name: summary[name] for name in _JSON_FIELDS}
        if summary["headline"]:
            fields |= {name: tables[name] for name in STUDY_CORE_TABLES} | {"costs": pd.DataFrame(**summary["costs"])}
        else:
            fields |= build_empty_score_fields()
        return Findings(
            **fields,
            tables={name: table for name, table in tables.items() if name not in STUDY_CORE_TABLES | CHECK_TABLES},
            check=_deserialise_check(summary, tables),
            notes=[Note(**note) for note in summary["notes"]],
            procedures=Procedures(**summary["procedures"]),
        )


def read_exploration(folder: str | PathLike) -> Explored:
    """Read the tables that an exploration saved, for `polyomic.plot` or for your own use.

    Parameters
    ----------
    folder : path
        The output directory of an exploration, of this or an earlier release.

    Returns
    -------
    Explored
        The content of an `Exploration`, without its model.

    Examples
    --------
    >>> exploration = polyomic.explore(polyomic.simulate(60).cohort(), factors=3)
    >>> report = exploration.save("explored")
    >>> polyomic.read_exploration("explored").factors.shape
    (60, 3)
    """
    directory = Path(folder)
    with _open_summary(directory / EXPLORATION_SUMMARY_FILE, "explore") as summary:
        tables = _read_tables(directory, summary)
        return Explored(
            tables={name: table for name, table in tables.items() if name not in CHECK_TABLES},
            check=_deserialise_check(summary, tables),
            notes=[Note(**note) for note in summary["notes"]],
            settings=summary["settings"],
        )


def list_result_files(directory: Path, command: Command, extra_names: Iterable[str]) -> list[str]:
    """Return the files that `command` may have written to `directory`, or nothing without a valid summary of its own.

    This serves a directory without a manifest. The list ends with `extra_names`.
    """
    try:
        summary = json.loads((directory / _STUDY_SUMMARY_FILE).read_bytes())
        table_files = [f"{name}.csv" for name in summary["types"]]
    except OSError, ValueError, KeyError, TypeError:
        return []
    if summary.get("command", "run") != command:
        return []
    return [_STUDY_SUMMARY_FILE, *table_files, *STUDY_ARTEFACT_FILES, *extra_names]


def _write_tables_and_summary(
    result: Findings | Explored, tables: Tables, fields: dict[str, Any], summary_path: Path
) -> None:
    check = result.check
    tables = tables | {name: getattr(check, name) for name in CHECK_TABLES}
    for name, table in tables.items():
        write_result_table(table, summary_path.with_name(f"{name}.csv"))
    issues = [*check.warnings, *(issue for issue in check.issues if issue.severity != "warning")]
    summary = {
        "version": FORMAT_VERSION,
        **fields,
        "notes": [note.to_dict() for note in result.notes],
        "check": {
            "labels": check.labels,
            "subjects": check.subjects,
            "confounders": check.confounders,
            "issues": [issue.to_dict() for issue in issues],
            "notes": [note.to_dict() for note in check.notes],
        },
        "view_statistics": check.view_statistics.to_dict("split"),
        "overlap": check.overlap.to_dict("split"),
        "types": {name: table.dtypes.astype(str).to_dict() for name, table in tables.items()},
        "row_counts": {name: len(table) for name, table in tables.items()},
    }
    text = json.dumps(summary, indent=1, ensure_ascii=False)
    summary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


@contextmanager
def _open_summary(path: Path, command: str) -> Generator[Summary]:
    """Yield the summary in the current format. A missing or malformed entry raises InputError, in the block too."""
    try:
        summary = json.loads(path.read_bytes())
        if summary["version"] > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer polyomic. Upgrade to read it.", code="unsupported")
        yield migrate_summary(summary)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Give the output directory of `polyomic {command}`.", code="unreadable_file"
        ) from error


def _read_tables(directory: Path, summary: Summary) -> Tables:
    checksums = {name: entry.sha256 for name, entry in read_manifest(directory).items()}
    tables = {}
    for name, dtypes in summary["types"].items():
        path = directory / f"{name}.csv"
        tables[name] = read_result_table(path, dtypes, summary["row_counts"].get(name), checksums.get(path.name))
    return migrate_tables(tables, summary, directory)


def _deserialise_check(summary: Summary, tables: Tables) -> Check:
    fields = summary["check"]
    issues = [Issue(**record) for record in fields["issues"]]
    return Check(
        view_statistics=pd.DataFrame(**summary["view_statistics"]),
        overlap=pd.DataFrame(**summary["overlap"]),
        principal_components=tables["principal_components"],
        identity=tables["identity"],
        assumptions=tables["assumptions"],
        labels=fields["labels"],
        issues=issues,
        notes=[Note(**note) for note in fields["notes"]],
        flags=[issue.to_note() for issue in issues if issue.severity == "warning"],
        subjects=fields["subjects"],
        confounders=fields["confounders"],
    )
