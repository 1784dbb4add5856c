"""Conservative estimates of how many bits it takes to guess a sample's rounded values."""

from collections.abc import Iterator

import numpy as np

#: Values are rounded to this precision before hashing, so that they match after being exported with fewer digits.
SIGNIFICANT_DIGITS = 3
#: A feature with at most this many distinct values holds calls, such as genotypes or copy-number states.
_MAX_DISCRETE_VALUES = 5
#: The density is estimated between the order statistics at this fraction of the samples on either side.
_WINDOW_FRACTION = 0.1
#: With fewer degrees of freedom, a residual variance can be too large by a factor of over 2 (chi-squared, 5% tail).
_MIN_DEGREES_OF_FREEDOM = 5
#: Below this fraction of residual variance, a feature repeats the earlier ones up to rounding.
_MIN_RESIDUAL_FRACTION = 0.01
#: A mode that holds this fraction of the values is treated as a fill value, with no surprisal. A heuristic.
_MIN_MODE_FRACTION = 0.1
#: Bounds the cost of the regressions. A correlation then has a standard error of at most 0.02.
_MAX_REGRESSION_ROWS = 2500
#: The columns that are processed together. Continuous values usually fill a key from one such block.
_BLOCK_COLUMNS = 32
#: Keeps the correlation matrix of collinear columns positive definite, and is far below any residual that counts.
_DIAGONAL_JITTER = 1e-11


def iterate_surprisals(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of informative columns: their indices, and their surprisals of shape (n_columns, n_samples).

    A column's surprisal is in bits, given the informative columns before it. `values` is float32 of shape
    (n_samples, n_features), and rounded to `SIGNIFICANT_DIGITS`. Missing values are infinite.
    """
    rows = np.flatnonzero(np.isfinite(values).any(axis=1))
    rows = rows[:: len(rows) // _MAX_REGRESSION_ROWS + 1]
    # Orthonormal vectors of the columns yielded so far, for their values and for their ranks.
    basis = np.zeros((2, 0, len(rows)))
    is_repeated = np.zeros((len(values), 0), dtype=bool)
    for start in range(0, values.shape[1], _BLOCK_COLUMNS):
        if len(rows) - 1 - basis.shape[1] < _MIN_DEGREES_OF_FREEDOM:
            return
        block = np.ascontiguousarray(values[:, start : start + _BLOCK_COLUMNS].T)
        indices, residual_fractions, basis = _extend_basis(basis, _standardise_values_and_ranks(block[:, rows]))
        if not len(indices):
            continue
        if is_repeated.shape[1] <= start:  # Most callers stop early, so the mask grows by doubling.
            is_repeated = _find_repeated_values(values[:, : max(2 * start, _BLOCK_COLUMNS)])
        bits, distinct_counts = _estimate_marginal_surprisals(block[indices])
        # Equal values within a sample have one cause, such as a copy-number segment or a single read.
        continuous_bits = np.maximum(bits + np.log2(residual_fractions) / 2, 0) * ~is_repeated.T[start + indices]
        is_discrete = distinct_counts[:, None] <= _MAX_DISCRETE_VALUES
        yield start + indices, np.where(is_discrete, bits * residual_fractions, continuous_bits)


def _extend_basis(basis: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress each of the unit `vectors` on `basis` and on the earlier ones, and keep it unless those explain it.

    Both arrays have shape (2, n_vectors, n_samples). Return the indices of the kept vectors, the fractions of their
    variance that are left, of shape (n_kept, 1), and the extended basis.
    """
    n_samples = vectors.shape[2]
    degrees_of_freedom = np.arange(n_samples - 1 - basis.shape[1], _MIN_DEGREES_OF_FREEDOM - 1, -1)
    residuals = vectors - vectors @ basis.mT @ basis
    covariances = residuals @ residuals.mT + _DIAGONAL_JITTER * np.eye(residuals.shape[1])
    # Conditioning on more vectors cannot raise a variance, so these are the only ones that can be kept.
    variances = covariances.diagonal(axis1=1, axis2=2).min(axis=0)
    min_degrees_of_freedom = degrees_of_freedom[: len(variances)][-1]
    candidates = np.flatnonzero(variances * (n_samples - 1) / min_degrees_of_freedom >= _MIN_RESIDUAL_FRACTION)
    while True:
        kept = candidates[: len(degrees_of_freedom)]
        factors = np.linalg.cholesky(covariances[:, kept][:, :, kept])
        # 1 minus the adjusted R², by Pearson's or Spearman's correlation, whichever explains more.
        variances = factors.diagonal(axis1=1, axis2=2).min(axis=0) ** 2
        fractions = np.minimum(variances * (n_samples - 1) / degrees_of_freedom[: len(kept)], 1)
        is_explained = fractions < _MIN_RESIDUAL_FRACTION
        if not is_explained.any():
            return kept, fractions[:, None], np.hstack([basis, np.linalg.inv(factors) @ residuals[:, kept]])
        candidates = candidates[candidates != kept[is_explained.argmax()]]


def _sort_rows_stably(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices that sort each row of the float32 `values`, and a mask of where a new value starts.

    Sorting integers that hold both a value and its index is several times faster than a stable `np.argsort`.
    """
    bits = values.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64, order="C") << 32
    keys += np.arange(values.size).reshape(values.shape)
    keys.sort(axis=1)
    order = keys & 0xFFFFFFFF
    keys >>= 32
    is_first = np.ones(values.shape, dtype=bool)
    is_first[:, 1:] = keys[:, 1:] != keys[:, :-1]
    return order, is_first


def _find_repeated_values(values: np.ndarray) -> np.ndarray:
    """Return a mask of the `values` that equal an earlier one in their row."""
    order, is_first = _sort_rows_stably(values)
    is_repeated = np.empty(values.size, dtype=bool)
    is_repeated[order] = ~is_first
    return is_repeated.reshape(values.shape)


def _standardise_values_and_ranks(columns: np.ndarray) -> np.ndarray:
    """Return values and ranks as centred unit vectors, of shape (2, *columns.shape), with 0 for a missing value."""
    order, is_first = _sort_rows_stably(columns)
    ranks = np.empty(columns.size)
    ranks[order] = np.maximum.accumulate(is_first * np.arange(columns.shape[1]), axis=1)
    is_measured = np.isfinite(columns)
    vectors = np.where(is_measured, [columns, ranks.reshape(columns.shape)], 0)
    vectors -= vectors.sum(axis=2, keepdims=True) / np.maximum(is_measured.sum(axis=1, keepdims=True), 1)
    vectors *= is_measured
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), np.finfo(float).tiny)[..., None]


def _estimate_marginal_surprisals(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's surprisal in bits, and the number of distinct values in each row of `columns`.

    Each row has at least two. Zeros, missing values and a frequent mode have no bits, since they come in runs.
    """
    n_columns, n_samples = columns.shape
    order, is_first = _sort_rows_stably(columns)
    ordered = columns.take(order).ravel().astype(float)
    # The arrays below have an entry for each distinct measured value of each column.
    run_starts = np.flatnonzero(is_first)
    run_lengths = np.diff(run_starts, append=columns.size)
    is_measured = np.isfinite(ordered[run_starts])
    starts, counts = run_starts[is_measured], run_lengths[is_measured]
    distinct = ordered[starts]
    column_starts = n_samples * np.arange(n_columns)
    first_runs = starts.searchsorted(column_starts)
    distinct_counts = np.diff(first_runs, append=len(starts))
    n_measured = np.add.reduceat(counts, first_runs).repeat(distinct_counts)
    offsets = column_starts.repeat(distinct_counts)

    radius = np.maximum(2, (_WINDOW_FRACTION * n_measured).astype(int))
    lower = np.maximum(starts - radius, offsets)
    upper = np.minimum(starts + radius, offsets + n_measured - 1)
    exponents = np.floor(np.log10(np.maximum(np.abs(distinct), 1e-30))) - SIGNIFICANT_DIGITS + 1
    # Counts, and values written with few decimals, lie on a grid that is coarser than the rounding.
    differences = np.diff(distinct, prepend=0)
    differences[first_runs] = np.inf
    step = np.maximum(
        np.exp(np.log(10) * exponents), np.minimum.reduceat(differences, first_runs).repeat(distinct_counts)
    )
    expected_counts = (upper - lower) * step / (ordered[upper] - ordered[lower] + step)
    mode_counts = np.maximum.reduceat(counts, first_runs).repeat(distinct_counts)
    is_fill_value = (distinct == 0) | (counts >= np.maximum(mode_counts, _MIN_MODE_FRACTION * n_measured).clip(2))
    run_bits = np.zeros(len(run_starts))
    run_bits[is_measured] = np.log2(n_measured / np.maximum(expected_counts, counts * (counts > 1))) * ~is_fill_value
    bits = np.empty(columns.size)
    bits[order.ravel()] = run_bits.repeat(run_lengths)
    return bits.reshape(columns.shape), distinct_counts
