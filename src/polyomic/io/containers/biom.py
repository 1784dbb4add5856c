"""Reading a BIOM table, in JSON (version 1) or HDF5 (version 2)."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyomic.io.containers.base import DEFAULT_VIEW_NAME, Container, build_sample_table
from polyomic.io.containers.taxa import build_taxon_view
from polyomic.io.optional import require_dependency
from polyomic.io.options import ReadContext
from polyomic.io.parsed_view import ParsedView, check_matrix_size

#: BIOM stores a lineage without the names of its ranks. These are the seven of Greengenes, SILVA and GTDB.
_RANKS = ("Kingdom", "Phylum", "Class", "Order", "Family", "Genus", "Species")


def open_biom_file(path: Path, _context: ReadContext) -> Container:
    """Return the table as one view, and its sample metadata as the sample table."""
    with require_dependency("biom", "biom", path) as biom:
        table = biom.load_table(str(path))
        if table.is_empty():  # as any text is to the library
            raise ValueError("it holds no BIOM table with values")
    sample_ids = pd.Index(list(map(str, table.ids())), dtype=object)
    records = [dict(record or {}) for record in table.metadata() or [None] * len(sample_ids)]
    annotation = pd.DataFrame(records, sample_ids, dtype=object).map(_join_list)
    return Container(
        path=path,
        view_readers={DEFAULT_VIEW_NAME: partial(_read_view, path, table, annotation)},
        sample_table=build_sample_table(annotation),
    )


def _read_view(path: Path, table: Any, annotation: pd.DataFrame, context: ReadContext) -> ParsedView:
    check_matrix_size(str(path), *table.shape)
    features = pd.Index(list(map(str, table.ids("observation"))), dtype=object)
    values = pd.DataFrame(table.matrix_data.astype(np.float32).toarray().T, annotation.index, features, copy=False)
    lineages = [_get_lineage(record or {}) for record in table.metadata(axis="observation") or ()]
    taxonomy = pd.DataFrame([dict(enumerate(lineage)) for lineage in lineages], dtype=object)
    # With more levels, as in SILVA's full taxonomy, a position implies no rank.
    if taxonomy.shape[1] <= len(_RANKS):
        taxonomy.columns = pd.Index(_RANKS[: taxonomy.shape[1]])
    else:
        taxonomy.columns = pd.Index([f"Rank{number + 1}" for number in range(taxonomy.shape[1])])
    return build_taxon_view(values, taxonomy, annotation, str(path), "BIOM", context)


def _get_lineage(record: Mapping[str, Any]) -> list[str]:
    """Return the names in an observation's `taxonomy`, which is a list or text with semicolons."""
    lineage = next((value for key, value in record.items() if key.casefold() == "taxonomy"), None)
    return [name.strip() for name in str(_join_list(lineage)).split(";")] if lineage else []


def _join_list(cell: object) -> object:
    return "; ".join(map(str, cell)) if isinstance(cell, list | tuple) else cell
