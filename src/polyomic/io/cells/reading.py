"""Deciding whether a cohort's files hold cells, and aggregating or refusing those that do."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from polyomic.data.aggregation import CellAggregation
from polyomic.data.cell_detection import detect_cell_columns, format_aggregation_settings, make_cell_level_error
from polyomic.data.roles import Roles
from polyomic.data.source import Source
from polyomic.exceptions import InputError
from polyomic.io.cells.views import AggregatedCells, CellAggregator, resolve_cell_columns
from polyomic.io.containers.opener import SCVERSE_SUFFIXES
from polyomic.io.scverse import open_scverse_data
from polyomic.messages import Setting


def locate_cell_file(path: Path | None, source: Source, training: CellAggregation | None) -> Path | None:
    """Return `path`, that of the `data` file, if `source` or a model's `training` says that its rows are cells."""
    is_scverse_file = path is not None and path.suffix.lower() in SCVERSE_SUFFIXES
    if source.cell_type is not None and not is_scverse_file:
        raise InputError(
            t"{Setting('cell_type')} needs the cells in an h5ad or h5mu file, given as {Setting('data', 'PATH')}.",
            code="conflicting_settings",
        )
    if source.cell_type is not None or (is_scverse_file and training is not None and not _has_stated_axis(source)):
        return path
    if any("min_cells" in layout for layout in source.layouts.values()):
        raise InputError(
            t"The layout `min_cells` is for cells. Remove it, or give {Setting('cell_type', 'COLUMN')}.",
            code="conflicting_settings",
        )
    return None


def read_cell_file(
    path: Path,
    source: Source,
    id: str | None,
    role_columns: Collection[str],
    training: CellAggregation | None,
    model_views: Collection[str],
) -> AggregatedCells:
    """Aggregate the cells in `path`, which is the `data` file of `source`, with the arguments of `CellAggregator`."""
    id, cell_type = resolve_cell_columns(id, source.cell_type, training)
    layouts = {name: layout for name, layout in source.layouts.items() if name not in (*source.views, "samples")}
    with open_scverse_data(path) as data:
        return CellAggregator(data, str(path), id, cell_type, layouts, training, model_views).aggregate(role_columns)


def reject_cell_table(table: pd.DataFrame, path: Path, source: Source, roles: Roles, *, is_container: bool) -> None:
    """Raise an `InputError` if the rows of `table`, the sample table in `path`, are cells. Its first column names them.

    The layout `samples` of the sample table overrides the detection.
    """
    if _has_stated_axis(source) or not table.shape[1]:
        return
    annotation = table.iloc[:, 1:] if is_container else table
    columns = detect_cell_columns(annotation.set_axis(table.iloc[:, 0].array), roles, is_container=is_container)
    if columns is None:
        return
    settings = format_aggregation_settings(columns)
    if path.suffix.lower() not in SCVERSE_SUFFIXES:
        remedy = (
            t"Save them as an h5ad file, give that as {Setting('data', 'PATH')}, and aggregate them with {settings}"
        )
    elif path in (source.samples, *source.views.values()):
        remedy = t"Give the file only as {Setting('data', 'PATH')}, and aggregate them with {settings}"
    else:
        remedy = t"Aggregate them to samples with {settings}"
    override = Setting("layouts", {"samples": {"samples": "rows"}})
    raise make_cell_level_error(str(path), columns, t"{remedy}. If each row is a sample after all, set {override}.")


def _has_stated_axis(source: Source) -> bool:
    """Return whether the user has stated that the rows of the sample table are samples."""
    return source.layouts.get("samples", {}).get("samples") == "rows"
