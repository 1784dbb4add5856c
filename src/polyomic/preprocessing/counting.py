"""Evidence that unlogged amounts were counted, and the value of one read. All thresholds are heuristics."""

from math import ceil

import numpy as np

from polyomic.arrays import compute_row_medians
from polyomic.preprocessing.value_summary import MAX_STRAY_FRACTION, MIN_FEATURES, MIN_INTEGER_FRACTION, ValueSummary

#: The 1st percentile of positive counts is below this. Rounded intensities stop at a higher detection limit.
_MAX_LOW_COUNT = 1000
#: The variance of counts is at least their mean, whereas that of finely rounded concentrations falls far below it.
_MIN_DISPERSION_INDEX = 0.5
#: From this many values, the dispersion index of Poisson counts has a standard error of about 0.13.
_DISPERSION_VALUE_COUNT = 200

#: Multiples of the smallest value that are tested for being integers. Rounding errors grow with the multiple.
_INSPECTED_MULTIPLE_RANGE = (1.1, 6.5)
#: A tenth of continuous values lie this near an integer by chance, far below the fraction that is required.
_INTEGER_TOLERANCE = 0.05
_MIN_MULTIPLE_FRACTION = 0.8
_MAX_INSPECTED_SAMPLES = 200
#: The same fraction for estimated counts, whose ambiguous reads are split between features.
_MIN_UNAMBIGUOUS_FRACTION = 1 / 3
#: A count table without any zero was filtered, usually at about this many reads.
_MIN_FILTERED_COUNT = 10

#: Poisson counts with means from 3 down to 0.7 have these fractions of zeros, ...
_SPARSE_ZERO_FRACTIONS = (0.05, 0.5)
#: ... and the natural logs of their positive values have a standard deviation above this, ...
_MIN_SPARSE_LOG_SD = 0.35
#: ... which exceeds that of abundant features by this factor. A detection limit lowers it instead.
_MIN_SPARSE_SD_RATIO = 1.2
#: Such features share a level, that of a few reads, which at most this fraction of the always detected ones lie below.
_MAX_SPARSE_LEVEL_RANK = 0.15


def is_integer_counts(summary: ValueSummary) -> bool:
    """Return whether the values are integers that reach down to small counts."""
    lower, median, *_ = summary.percentiles
    if not (summary.is_non_negative and summary.is_integer_valued and 0 < lower < _MAX_LOW_COUNT):
        return False
    # Amounts that were rounded and then multiplied by a power of 10 have fractions at the low end, or end in 0.
    low_values = summary.positive_values[summary.positive_values <= min(median, 10 * lower)]
    is_integer = low_values % 1 == 0
    ends_in_zero = low_values % 10 == 0
    return bool(is_integer.mean() >= MIN_INTEGER_FRACTION > ends_in_zero.mean() and _has_counting_noise(summary, 1))


def is_rescaled_counts(summary: ValueSummary) -> bool:
    """Return whether the values are multiples of one read, or have the zeros and the variance of few reads."""
    if not summary.is_non_negative or np.isnan(summary.values).mean() > MAX_STRAY_FRACTION:
        return False
    abundances = np.where(summary.values > summary.zero_tolerance, summary.values, 0)
    units = estimate_count_units(abundances)
    if units is not None:
        return _has_counting_noise(summary, float(np.median(units)))
    return _has_poisson_floor(abundances)


def estimate_count_units(abundances: np.ndarray) -> np.ndarray | None:
    """Return the value of one read in each row of `abundances`, or None unless they are rescaled counts.

    The small values of rescaled counts are integer multiples of the smallest positive value of the table or the row.
    """
    row_minima = abundances.min(axis=1, where=abundances > 0, initial=np.finfo(np.float32).max)
    for units in (np.full_like(row_minima, row_minima.min()), row_minima):
        multiples = abundances[:_MAX_INSPECTED_SAMPLES].astype(float) / units[:_MAX_INSPECTED_SAMPLES, None]
        low, high = _INSPECTED_MULTIPLE_RANGE
        is_small = (multiples > low) & (multiples < high)
        if is_small.sum() >= len(multiples) and is_near_integer(multiples[is_small]):
            return units
    return None


def estimate_read_value(amounts: np.ndarray, summary: ValueSummary) -> float:
    """Return the value of one read in the counts `amounts`, which `summary` describes, or else their detection limit.

    That limit is the median of the smallest positive values of the features that have zeros.
    """
    is_detected = amounts > summary.zero_tolerance
    if not is_detected.any() or is_integer_counts(summary):
        return 1.0
    min_detected = amounts.min(axis=0, where=is_detected, initial=np.inf)
    # Estimated counts are integers wherever no read is ambiguous, so the commonest minimum is one read.
    minima, frequencies = np.unique(min_detected[np.isfinite(min_detected)], return_counts=True)
    commonest = float(minima[frequencies.argmax()])
    multiples = summary.positive_values / commonest
    small_multiples = multiples[(multiples > _INSPECTED_MULTIPLE_RANGE[0]) & (multiples < _INSPECTED_MULTIPLE_RANGE[1])]
    if frequencies.max() > 1 and is_near_integer(small_multiples, _MIN_UNAMBIGUOUS_FRACTION):
        return commonest
    has_zeros = is_detected.any(axis=0) & (amounts <= summary.zero_tolerance).any(axis=0)
    if has_zeros.sum() >= MIN_FEATURES:  # Fewer may be genes that are on or off, far from the limit.
        return float(np.median(min_detected[has_zeros]))
    return float(minima[0]) / (1 if has_zeros.any() else _MIN_FILTERED_COUNT)


def is_near_integer(values: np.ndarray, min_fraction: float = _MIN_MULTIPLE_FRACTION) -> bool:
    """Return whether there are `values`, and over `min_fraction` of them are integers but for rounding errors."""
    return bool(len(values) and np.mean(np.abs(values - values.round()) < _INTEGER_TOLERANCE) > min_fraction)


def _has_counting_noise(summary: ValueSummary, unit: float) -> bool:
    """Return whether the least abundant features vary about as much as counts of `unit` must, or more."""
    counts = np.nan_to_num(summary.values) / unit
    means = counts.mean(axis=0)
    # With less than one read a sample, any rounded value has the variance of a count.
    columns = np.flatnonzero(means >= 1)
    if len(counts) < 3 or not len(columns):
        return True
    columns = columns[np.argsort(means[columns], kind="stable")[: ceil(_DISPERSION_VALUE_COUNT / len(counts))]]
    return bool(np.mean(counts[:, columns].var(axis=0, ddof=1) / means[columns]) >= _MIN_DISPERSION_INDEX)


def _has_poisson_floor(abundances: np.ndarray) -> bool:
    """Return whether zeros set in at one level, at which the relative variance has risen to that of a few reads."""
    zero_fractions = (abundances == 0).mean(axis=0)
    is_sparse = (zero_fractions >= _SPARSE_ZERO_FRACTIONS[0]) & (zero_fractions <= _SPARSE_ZERO_FRACTIONS[1])
    is_complete = zero_fractions == 0
    if len(abundances) < 3 or min(is_sparse.sum(), is_complete.sum()) < MIN_FEATURES / 2:
        return False
    log_values = np.log(np.where(abundances > 0, abundances, np.nan))
    complete, sparse = log_values[:, is_complete], log_values[:, is_sparse]
    levels = complete.mean(axis=0)
    log_size_factors = compute_row_medians(complete - levels)[:, None]
    abundant_sd = np.median((complete - log_size_factors)[:, levels >= np.median(levels)].std(axis=0, ddof=1))
    sparse_sd = np.sqrt(np.nanvar(sparse, axis=0, ddof=1).mean())
    level_rank = np.mean(levels < np.median(np.nanmean(sparse, axis=0)))
    return bool(
        sparse_sd > max(_MIN_SPARSE_LOG_SD, _MIN_SPARSE_SD_RATIO * abundant_sd) and level_rank <= _MAX_SPARSE_LEVEL_RANK
    )
