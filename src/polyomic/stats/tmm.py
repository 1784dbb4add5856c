"""Size factors of read counts by the trimmed mean of M-values (TMM; Robinson and Oshlack 2010)."""

import numpy as np

#: As in the paper: the fractions trimmed from each end of the log ratios and of the mean log proportions.
_RATIO_TRIM = 0.3
_ABUNDANCE_TRIM = 0.05


def estimate_tmm_log_sizes(reads: np.ndarray) -> np.ndarray:
    """Return the log2 effective library size of each row of `reads` (samples × genes). NaN counts as no read."""
    reads = np.nan_to_num(reads)
    totals = np.maximum(reads.sum(axis=1, dtype=float), 1)
    upper_quartiles = np.quantile(reads, 0.75, axis=1) / totals
    reference = np.abs(upper_quartiles - upper_quartiles.mean()).argmin()
    log_sizes = np.log2(totals)
    for index, counts in enumerate(reads):
        is_shared = (counts > 0) & (reads[reference] > 0)
        if not is_shared.any():
            continue
        pair = np.array([counts[is_shared], reads[reference, is_shared]], float)
        pair_totals = totals[[index, reference], None]
        log_proportions = np.log2(pair / pair_totals)
        log_ratios = log_proportions[0] - log_proportions[1]
        is_kept = _select_central(log_ratios, _RATIO_TRIM) & _select_central(
            log_proportions.sum(axis=0), _ABUNDANCE_TRIM
        )
        precisions = is_kept / np.maximum((1 / pair - 1 / pair_totals).sum(axis=0), 1e-30)
        log_sizes[index] += log_ratios @ precisions / max(precisions.sum(), 1e-30)
    return log_sizes


def _select_central(values: np.ndarray, trim: float) -> np.ndarray:
    """Return the mask of the `values` that remain after the fraction `trim` is removed from each end."""
    n_trimmed = int(trim * len(values))
    low, high = np.sort(values)[[n_trimmed, -1 - n_trimmed]]
    return (values >= low) & (values <= high)
