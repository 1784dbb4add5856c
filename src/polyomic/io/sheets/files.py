"""Opening a file as one or more sheets, with the library for its extension."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from polyomic.exceptions import make_unknown_name_error
from polyomic.io.file_types import check_text_table, is_text_file
from polyomic.io.optional import require_dependency
from polyomic.io.r.members import open_r_sheets
from polyomic.io.r.values import R_SUFFIXES
from polyomic.io.sheets.delimited import DelimitedFile
from polyomic.io.sheets.frames import FrameSheet
from polyomic.io.sheets.sheet import Sheet, normalise_name
from polyomic.io.sheets.value_labels import apply_value_labels
from polyomic.io.sheets.worksheet import Worksheet

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_PYREADSTAT_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
#: The size of a Parquet batch, which affects only memory use and speed.
_BATCH_SIZE_CELLS = 2_000_000
_MIN_BATCH_ROWS = 20_000


def open_sheets(path: Path) -> list[Sheet]:
    """Return the non-empty sheets of `path`. A file with an unknown extension is opened as delimited text."""
    suffix = path.suffix.lower()
    # Sequencing providers often give a tab-separated table the extension .xls, so that Excel opens it.
    if suffix in _WORKBOOK_SUFFIXES and not (suffix == ".xls" and is_text_file(path)):
        return _open_workbook(path)
    if suffix in R_SUFFIXES:
        return open_r_sheets(path)
    if suffix in _PYREADSTAT_READERS:
        return [FrameSheet.from_frame(path, "", _read_with_pyreadstat(path))]
    if suffix == ".parquet":
        return [_open_parquet(path)]
    check_text_table(path)
    return [DelimitedFile(path)]


def select_sheets(sheets: list[Sheet], name: str | None) -> list[Sheet]:
    """Return the sheet called `name` in a list, or all `sheets` if `name` is None."""
    if name is None:
        return sheets
    for sheet in sheets:
        if normalise_name(sheet.name) == normalise_name(name):
            return [sheet]
    sheet_names = [sheet.name for sheet in sheets]
    raise make_unknown_name_error(f"In {sheets[0].path} there is no sheet", name, sheet_names, setting="layouts")


def _open_workbook(path: Path) -> list[Sheet]:
    with require_dependency("python_calamine", "xlsx", path) as calamine:
        workbook = calamine.CalamineWorkbook.from_path(str(path))
        worksheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names}
    names = [name for name, worksheet in worksheets.items() if worksheet.height] or list(worksheets)[:1]
    return [Worksheet(path, name, partial(worksheets[name].to_python, skip_empty_area=False)) for name in names]


def _open_parquet(path: Path) -> Sheet:
    """Open a Parquet file for reading in batches, since a long table may be larger than memory."""
    with require_dependency("pyarrow.parquet", "parquet", path) as parquet:
        file = parquet.ParquetFile(path)
        index_metadata = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        # A named RangeIndex exists only in the metadata, so pandas must rebuild it.
        if any(not isinstance(entry, str) and entry["name"] is not None for entry in index_metadata):
            return FrameSheet.from_frame(path, "", pd.read_parquet(path))
    # pandas stores the index columns last, but a sheet has them first.
    index_names = [entry for entry in index_metadata if isinstance(entry, str)]
    names = index_names + [name for name in file.schema_arrow.names if name not in index_names]
    batch_size = max(_MIN_BATCH_ROWS, _BATCH_SIZE_CELLS // max(1, len(names)))

    def iter_chunks(columns: list[int] | None) -> Iterator[pd.DataFrame]:
        selected_names = names if columns is None else [names[column] for column in columns]
        with require_dependency("pyarrow.parquet", "parquet", path):
            for batch in file.iter_batches(batch_size, columns=selected_names):
                yield batch.select(selected_names).to_pandas(ignore_metadata=True)

    return FrameSheet(path, "", ["" if name.startswith("__index_level_") else name for name in names], iter_chunks)


def _read_with_pyreadstat(path: Path) -> pd.DataFrame:
    """Read an SPSS, Stata or SAS file, replacing codes with their value labels."""
    suffix = path.suffix.lower()
    options: dict[str, object] = {}
    if suffix == ".sas7bdat":
        # SAS stores value labels in a separate catalogue file.
        catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        catalogue = next((str(file) for file in catalogues if file.exists()), None)
        options = {"formats_as_category": False, "catalog_file": catalogue}
    with require_dependency("pyreadstat", "stats", path) as pyreadstat:
        table, metadata = getattr(pyreadstat, _PYREADSTAT_READERS[suffix])(str(path), **options)
    for name, labels in metadata.variable_value_labels.items():
        table[name] = apply_value_labels(table[name], labels)
    return table
