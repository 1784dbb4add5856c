"""Read counts as log values with precision weights (voom; Law et al. 2014), and a filter of unexpressed genes."""

import numpy as np

from polyomic.stats.empirical_bayes import MIN_TREND_FEATURES
from polyomic.stats.least_squares import compute_residuals
from polyomic.stats.linear_design import LinearDesign
from polyomic.stats.smoothing import fit_lowess

#: The rule of Chen, Lun and Smyth (2016), with the defaults of edgeR's `filterByExpr`: this many reads at the median
#: depth in as many samples as the smallest group has, and this many in all.
MIN_READS = 10
_MIN_TOTAL_READS = 15
#: Beyond this group size, only this fraction of the further samples is required.
_LARGE_GROUP_SIZE = 10
_LARGE_GROUP_FRACTION = 0.7
#: For whole numbers that were computed in float32.
_ROUNDING_TOLERANCE = 1e-3
#: As in Law et al.
_PRIOR_COUNT = 0.5
_ROBUST_ITERATION_COUNT = 3
#: Of the square root of a log2 standard deviation. It keeps the weights finite where the trend approaches 0.
_MIN_TREND = 0.05


def select_expressed_genes(reads: np.ndarray, log_depth: np.ndarray, group_size: float) -> np.ndarray:
    """Return the mask of the columns of `reads` (samples × genes) that have enough of them to be tested.

    The threshold follows the log2 size factors `log_depth`. Totals would favour the group that lacks a dominant gene.
    """
    min_samples = min(group_size, _LARGE_GROUP_SIZE + _LARGE_GROUP_FRACTION * (group_size - _LARGE_GROUP_SIZE))
    min_reads = MIN_READS * np.exp2(log_depth - np.median(log_depth)) - _ROUNDING_TOLERANCE
    is_expressed = (reads >= min_reads[:, None]).sum(axis=0) >= min_samples - _ROUNDING_TOLERANCE
    return is_expressed & (np.nansum(reads, axis=0) >= _MIN_TOTAL_READS - _ROUNDING_TOLERANCE)


def compute_voom_weights(
    reads: np.ndarray, log_depth: np.ndarray, design: LinearDesign
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the normalised log2 counts as cells × genes, and their precisions, or None if there is no trend.

    `reads` is samples × genes, and `log_depth` has the log2 size factor of each sample.
    """
    log_counts = design.average_replicates(np.log2(reads + _PRIOR_COUNT))
    values = log_counts - design.average_replicates(log_depth[:, None])
    residuals, degrees_of_freedom = compute_residuals(design, values)
    has_variance = degrees_of_freedom > 0
    if has_variance.sum() < MIN_TREND_FEATURES:
        return values, None
    variances = (residuals**2).sum(axis=0)[has_variance] / degrees_of_freedom[has_variance]
    mean_log_counts = np.nanmean(log_counts[:, has_variance], axis=0)
    anchors, trend = fit_lowess(mean_log_counts, variances**0.25, _ROBUST_ITERATION_COUNT)
    fitted_trend = np.interp(log_counts - residuals, anchors, np.maximum(trend, _MIN_TREND))
    return values, 1 / np.square(np.square(fitted_trend))
