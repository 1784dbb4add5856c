"""How one file is read: its notes, its size, a corner of its table, and the columns that describe the samples."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyomic.app.message_parts import MessageParts, encode_message
from polyomic.app.settings import MAX_LISTED_NAMES, Settings
from polyomic.app.studies import Study, map_file_paths
from polyomic.app.tasks.confinement import confine_input_file
from polyomic.data.cohort import Cohort
from polyomic.data.columns import is_numeric_column, parse_labels, to_text
from polyomic.exceptions import InputError
from polyomic.formatting import format_count
from polyomic.io.annotations import read_gene_sets
from polyomic.io.containers.opener import InputOpener
from polyomic.io.options import ReadContext, parse_layout_options
from polyomic.io.sample_table import read_generic_table, read_sample_table
from polyomic.notes import Note
from polyomic.predictor.persistence.model_files import load
from polyomic.study.config import make_study_config
from polyomic.study.inputs import read_exploration_cohort
from polyomic.study.prediction import read_external_cohort

#: What fits a page.
_CORNER_ROWS, _CORNER_COLUMNS = 4, 6
#: The largest number of classes that a study accepts.
_MAX_LEVELS = 50
_MAX_SUMMARISED_LEVELS = 4
_MAX_CELL_LENGTH = 30


def preview_file(study: Study, send_event: Callable[..., None], *, role: str, settings: Settings) -> dict[str, Any]:
    """Describe the file of `role` in `settings`, which hold only what reading that file depends on."""
    settings = map_file_paths(settings, lambda path: str(confine_input_file(study, study.directory / path)))
    if role == "samples":
        return _preview_sample_table(Path(settings["samples"]), settings.get("layouts", {}).get("samples", {}))
    if role == "gene_sets":
        gene_sets = read_gene_sets(Path(settings["gene_sets"]))
        sizes = pd.DataFrame({"Gene set": list(gene_sets), "Genes": [len(genes) for genes in gene_sets.values()]})
        return {"summary": format_count(len(gene_sets), "gene set"), "corner": _get_corner(sizes)}
    if role in ("annotations", "targets"):
        path = settings["targets"] if role == "targets" else next(iter(settings["annotations"].values()))
        return _describe_table(read_generic_table(Path(path)))
    try:
        return _describe_cohort(_read_cohort(study, settings), has_sample_table="samples" in settings)
    except InputError as error:
        outcome: dict[str, Any] = {"error": encode_message(error.message)}
        if role == "data":  # the settings that resolve the error may name its columns
            with suppress(InputError):
                outcome["columns"] = _preview_sample_table(Path(settings["data"]), {}).get("columns", [])
        return outcome


def _read_cohort(study: Study, settings: Settings) -> Cohort:
    if study.metadata.command != "predict":
        return read_exploration_cohort(make_study_config(settings))
    options = {name: value for name, value in settings.items() if name not in ("views", "samples")}
    samples = Path(settings["samples"]) if "samples" in settings else None
    return read_external_cohort(load(study.model_path), settings.get("views", {}), samples, **options)


def _preview_sample_table(path: Path, layout: dict[str, Any]) -> dict[str, Any]:
    if path.suffix == ".cls":
        return {"summary": "Classes, in the order of the first view's samples"}
    with InputOpener() as opener:
        file = opener.open(path, ReadContext("samples", parse_layout_options(layout)))
        table = None if file.container is None else file.container.sample_table
        if table is None:
            table = read_sample_table(file.path, ReadContext("samples", file.options))
    return _describe_table(table) | {"columns": _describe_columns(table)}


def _describe_table(table: pd.DataFrame) -> dict[str, Any]:
    summary = f"{format_count(len(table), 'row')} and {format_count(table.shape[1], 'column')}"
    return {"summary": summary, "corner": _get_corner(table)}


def _describe_cohort(cohort: Cohort, *, has_sample_table: bool) -> dict[str, Any]:
    views = []
    for name, view in cohort.views.items():
        rows = np.flatnonzero(view.present_mask)
        corner_rows, corner_columns = rows[:_CORNER_ROWS], slice(_CORNER_COLUMNS - 1)
        corner = pd.DataFrame(view.values[corner_rows, corner_columns], columns=view.features[corner_columns])
        corner = corner.map(lambda value: "" if np.isnan(value) else f"{value:.6g}")
        corner.insert(0, "Sample", cohort.sample_ids[corner_rows], allow_duplicates=True)
        notes = [note for note in cohort.notes if note.startswith(f"{name}:")]
        views.append(
            {
                "name": name,
                "n_features": len(view.features),
                "n_samples": len(rows) + sum(len(note.samples) for note in notes if note.topic == "unmatched"),
                "n_matched": len(rows) if has_sample_table else None,
                "corner": _get_corner(corner),
            }
        )
    return {
        "views": views,
        # A sample without this file's views may have another file's.
        "notes": [
            _encode_note(note, is_only_view=len(views) == 1) for note in cohort.notes if note.topic != "left out"
        ],
        "columns": _describe_columns(cohort.samples),
        "sample_ids": cohort.sample_ids[: MAX_LISTED_NAMES + 1].tolist(),
    }


def _encode_note(note: Note, *, is_only_view: bool) -> MessageParts:
    """Return a note. That on reading a view starts with its size, which the page shows already."""
    parts = encode_message(note)
    if is_only_view and note.topic == "reading" and parts[1:2] == ["; "]:
        return ["Format: ", *parts[2:]]
    return parts


def _get_corner(table: pd.DataFrame) -> list[list[str]]:
    """Return the header and the first rows, as text."""
    corner = table.iloc[:_CORNER_ROWS, :_CORNER_COLUMNS]
    rows = [corner.columns, *corner.astype(object).where(corner.notna(), "").to_numpy()]
    return [[_truncate_text(to_text(cell)) for cell in row] for row in rows]


def _describe_columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    columns = table.iloc[:, : MAX_LISTED_NAMES + 1].items()
    return [_describe_column(to_text(name), column) for name, column in columns if to_text(name)]


def _describe_column(name: str, column: pd.Series) -> dict[str, Any]:
    labels = parse_labels(column)
    counts = labels.value_counts()
    if len(counts) <= _MAX_SUMMARISED_LEVELS:
        summary = ", ".join(f"{_truncate_text(str(label))} ({count:,})" for label, count in counts.items()) or "empty"
    elif is_numeric_column(column):
        numbers = pd.to_numeric(labels, errors="coerce")
        summary = f"numbers from {numbers.min():.6g} to {numbers.max():.6g}"
    else:
        summary = f"{len(counts):,} values, such as {', '.join(map(_truncate_text, counts.index[:2]))}"
    if len(counts) and (n_missing := labels.isna().sum()):
        summary += f"; {n_missing:,} missing"
    levels = sorted(counts.index) if len(counts) <= _MAX_LEVELS else []
    is_identifier = len(counts) == len(column) and not is_numeric_column(column)
    return {"name": name, "summary": summary, "levels": levels, "is_identifier": is_identifier}


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[: _MAX_CELL_LENGTH - 1]}…"
