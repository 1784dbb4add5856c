"""Array utilities: rounding, normalisation, quantiles and softmax."""

import numpy as np

#: The standard deviation of a normal distribution, per unit of median absolute deviation.
MAD_TO_SD = 1.48
#: Looking a power up is many times faster than computing it.
_POWERS_OF_TEN = 10.0 ** np.arange(309)


def round_significant(values: np.ndarray, digits: int) -> np.ndarray:
    """Round `values` to `digits` significant digits, each as the nearest float64 to that decimal. NaN is kept."""
    values = np.asarray(values, dtype=float)
    decimals = (digits - 1 - np.floor(np.log10(np.fmin(np.fmax(np.abs(values), 1e-300), 1e300)))).astype(int)
    # Negative powers of 10 are inexact in binary, so both factors have non-negative exponents.
    multiplier = _POWERS_OF_TEN.take(decimals, mode="clip")
    divisor = _POWERS_OF_TEN.take(-decimals, mode="clip")
    # Adding 0.0 converts -0.0 to 0.0.
    return np.rint(values * multiplier / divisor) * divisor / multiplier + 0.0


def normalise_columns(matrix: np.ndarray) -> np.ndarray:
    """Scale each column to unit Euclidean norm. A column of zeros is unchanged."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-12)


def centre_and_normalise_columns(matrix: np.ndarray) -> np.ndarray:
    """Return float32 columns of zero mean and unit norm, whose inner products are Pearson correlations."""
    return normalise_columns((matrix - matrix.mean(axis=0)).astype(np.float32, copy=False))


def count_by_column(mask: np.ndarray) -> np.ndarray:
    """Return the number of True values in each column of `mask`, several times faster than a sum in int64."""
    return mask.view(np.uint8).sum(axis=0, dtype=np.uint16 if len(mask) < 2**16 else np.uint32).astype(int)


def fill_missing(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` with 0 for NaN. This is several times faster than `np.nan_to_num`."""
    filled = values.copy(order="K")
    np.copyto(filled, 0, where=np.isnan(values))
    return filled


def interpolate_quantile(ascending: np.ndarray, level: float) -> float:
    """Return `np.quantile(ascending, level)` for sorted values, in constant time."""
    index, fraction = divmod(level * (len(ascending) - 1), 1)
    lower, upper = ascending[int(index) : int(index) + 2][[0, -1]]
    return float(lower + fraction * (upper - lower))


def compute_row_medians(matrix: np.ndarray) -> np.ndarray:
    """Return each row's median without NaN, or 0 for a row of NaN. This is many times faster than `np.nanmedian`."""
    sorted_rows = np.sort(matrix, axis=1)
    n_observed = matrix.shape[1] - np.isnan(sorted_rows).sum(axis=1, dtype=np.int32)
    rows = np.arange(len(matrix))
    return np.nan_to_num((sorted_rows[rows, (n_observed - 1) // 2] + sorted_rows[rows, n_observed // 2]) / 2)


def softmax(scores: np.ndarray, axis: int) -> np.ndarray:
    """Convert logits to probabilities that sum to 1 along `axis`."""
    weights = np.exp(scores - scores.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)
