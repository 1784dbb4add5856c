"""Choosing a modality's matrix, and summing or averaging its rows by group, one chunk at a time."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from polyomic.exceptions import InputError, make_unknown_name_error
from polyomic.formatting import format_list
from polyomic.io.containers.base import select_layer
from polyomic.io.options import ReadContext
from polyomic.io.scverse import Matrix, list_matrices

#: The entries of a chunk, zeros included. It bounds a chunk's working memory at about 600 MB if none is zero.
_CHUNK_SIZE = 20_000_000
#: The names under which scanpy's, scvi-tools' and Seurat's workflows keep the counts.
_COUNT_LAYER_PATTERN = re.compile("count|umi|raw", re.IGNORECASE)
#: A heuristic. Integers with fewer features and a higher mean are a cytometer's channels, and have no library size.
_MAX_CHANNELS = 50
_MIN_CHANNEL_MEAN = 100
_STATISTICS = ("sum", "mean")


class Pseudobulk(NamedTuple):
    """The aggregate of one matrix."""

    #: float32 of shape (n_groups, n_features).
    values: np.ndarray
    layer: str
    #: "sum" or "mean".
    statistic: str


def aggregate_modality(
    adata: Any,
    group_codes: np.ndarray,
    source_name: str,
    context: ReadContext,
    training_layer: str | None = None,
    training_statistic: str | None = None,
) -> Pseudobulk:
    """Sum the counts of `adata` by group or, if it has none, average `raw` or `X`.

    Parameters
    ----------
    adata : AnnData
    group_codes : ndarray of shape (n_cells,)
        Each cell's row of the result, or -1 to leave it out.
    source_name : str
        The modality's name in messages.
    context : ReadContext
        Its options `layer` and `value` override the choice of the matrix and of the statistic.
    training_layer, training_statistic : str, optional
        The choices for a model's training cohort. The layer is preferred, and the statistic is required.
    """
    matrices = list_matrices(adata)
    statistic = context.options.value
    if statistic not in (None, *_STATISTICS):
        raise make_unknown_name_error(
            "For cells, a layout's value cannot be", statistic, _STATISTICS, setting="layouts"
        )
    if context.options.layer is not None:
        count_layers = [select_layer(matrices, None, source_name, context)]
    else:
        count_layers = _list_count_layers(matrices, training_layer)

    if "mean" not in (statistic, training_statistic):
        for layer in count_layers:
            # Ambient RNA correction and probabilistic assignment of reads give fractional counts.
            requires_integers = layer != "counts"
            means = _compute_group_means(matrices[layer], group_codes, requires_integers=requires_integers)
            if means is None:
                continue
            is_cytometry = requires_integers and means.shape[1] < _MAX_CHANNELS and _exceeds_channel_mean(means)
            if is_cytometry and "sum" not in (statistic, training_statistic):
                return _build_pseudobulk(means, group_codes, layer, "mean")
            return _build_pseudobulk(means, group_codes, layer, "sum")
    if statistic is None and training_statistic == "sum":
        raise InputError(
            t"The model was trained on sums of counts, but {source_name} has no counts in {format_list(count_layers)}. "
            t"Add them as the layer 'counts', or name their layer with {context.format_layout(layer='NAME')}.",
            code="model_mismatch",
        )
    # As in scanpy, `raw` is preferred: `X` is then usually scaled over all cells, and has only the variable genes.
    default_layer = next((name for name in (training_layer, "raw", "X") if name in matrices), None)
    layer = select_layer(matrices, default_layer, source_name, context)
    means = _compute_group_means(matrices[layer], group_codes, requires_integers=False)
    assert means is not None
    return _build_pseudobulk(means, group_codes, layer, statistic or "mean")


def _list_count_layers(matrices: dict[str, Matrix], training_layer: str | None) -> list[str]:
    """Return the matrices that may hold the counts, in order of preference."""
    named_layers = sorted(name for name in matrices if _COUNT_LAYER_PATTERN.search(name))
    candidates = [training_layer, "counts", "raw", "X", *named_layers, *(matrices if len(matrices) == 1 else ())]
    return [name for name in dict.fromkeys(candidates) if name is not None and name in matrices]


def _exceeds_channel_mean(means: np.ndarray) -> bool:
    return bool(np.nansum(means) > _MIN_CHANNEL_MEAN * means.size)


def _build_pseudobulk(means: np.ndarray, group_codes: np.ndarray, layer: str, statistic: str) -> Pseudobulk:
    if statistic == "sum":
        means *= np.bincount(group_codes[group_codes >= 0])[:, None]
    return Pseudobulk(means.astype(np.float32), layer, statistic)


def _compute_group_means(matrix: Matrix, group_codes: np.ndarray, *, requires_integers: bool) -> np.ndarray | None:
    """Return the means of the observed values, of shape (n_groups, n_features), with NaN where there are none.

    With `requires_integers`, return None at the first negative or fractional value.
    """
    # The cells that are left out go to a last row, which spares filtering each chunk.
    n_groups = int(group_codes.max(initial=-1)) + 1
    group_codes = np.where(group_codes < 0, n_groups, group_codes)
    sums = np.zeros((n_groups + 1, len(matrix.features)))
    missing_counts = None
    for rows, columns, chunk in _iterate_chunks(matrix.values):
        values = chunk if isinstance(chunk, np.ndarray) else chunk.data
        if values.dtype.kind == "f" and (missing_mask := np.isnan(values)).any():
            missing_counts = np.zeros_like(sums) if missing_counts is None else missing_counts
            _add_by_group(missing_counts, group_codes[rows], columns, chunk, missing_mask)
            values = np.where(missing_mask, 0, values)
        if requires_integers and not _is_counts(values):
            return None
        _add_by_group(sums, group_codes[rows], columns, chunk, values)
    cell_counts = np.bincount(group_codes, minlength=n_groups + 1)[:, None]
    with np.errstate(invalid="ignore"):
        sums /= cell_counts if missing_counts is None else cell_counts - missing_counts
    return sums[:-1]


def _is_counts(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= 0 and (values.dtype.kind != "f" or np.array_equal(values, np.rint(values))))


def _iterate_chunks(matrix: Any) -> Iterator[tuple[slice, slice, Any]]:
    """Yield the rows, the columns and the in-memory values of each chunk, along the contiguous axis."""
    n_rows, n_columns = matrix.shape
    is_by_column = getattr(matrix, "format", None) == "csc"
    length, width = (n_columns, n_rows) if is_by_column else (n_rows, n_columns)
    step = max(1, _CHUNK_SIZE // max(width, 1))
    for start in range(0, length, step):
        part = slice(start, min(start + step, length))
        rows, columns = (slice(0, n_rows), part) if is_by_column else (part, slice(0, n_columns))
        chunk = matrix[:, part] if is_by_column else matrix[part]
        yield rows, columns, chunk if scipy.sparse.issparse(chunk) else np.asarray(chunk)


def _add_by_group(totals: np.ndarray, group_codes: np.ndarray, columns: slice, chunk: Any, values: np.ndarray) -> None:
    """Add `values`, which stand for the stored entries of `chunk`, to their groups' rows in `columns` of `totals`."""
    if isinstance(chunk, np.ndarray):
        groups, codes = np.unique(group_codes, return_inverse=True)
        indicators = scipy.sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        totals[groups] += indicators @ values.astype(float)
        return
    row_offsets = group_codes * totals.shape[1]
    if chunk.format == "csr":
        flat_indices = np.repeat(row_offsets, np.diff(chunk.indptr)) + chunk.indices
    else:
        column_indices = np.repeat(np.arange(columns.start, columns.stop), np.diff(chunk.indptr))
        flat_indices = row_offsets[chunk.indices] + column_indices
    np.add.at(totals.reshape(-1), flat_indices, values.astype(float))
