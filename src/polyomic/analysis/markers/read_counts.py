"""A view's read counts as the input of moderated tests: filtered, normalised and with precision weights."""

import numpy as np

from polyomic.analysis.size_factors import NormalisedView
from polyomic.preprocessing.counting import is_near_integer
from polyomic.stats.least_squares import compute_leverages, fit_linear_models
from polyomic.stats.linear_design import LinearDesign
from polyomic.stats.tmm import estimate_tmm_log_sizes
from polyomic.stats.voom import compute_voom_weights, select_expressed_genes

#: The detection limit of non-integer counts stands for one read only if this fraction of the genes reach down to 0.
#: Heuristic: unfiltered RNA-seq has zeros in over a third of its genes, and a filtered table in a few per cent.
_MIN_ZERO_GENE_FRACTION = 0.1
#: Bounds the cost of inspecting the counts.
_MAX_INSPECTED_FEATURES = 2000
#: A gene looks unchanged if its |t| is below this, as about two thirds of the unchanged genes' are.
_NULL_T_THRESHOLD = 1
#: TMM is replaced if other size factors leave this many times as many genes unchanged. Heuristic: among unchanged
#: genes, a bias of half a standard error gives this ratio, and smaller ones add few false markers.
_MIN_NULL_COUNT_RATIO = 1.1


def has_read_counts(view: NormalisedView) -> bool:
    """Return whether the value of one read is known, as voom's weights and the expression filter require."""
    if view.assay_type != "counts":
        return False
    if view.undetected_mask.any(axis=0).mean() >= _MIN_ZERO_GENE_FRACTION:
        return True
    reads = np.exp2(_subsample_features(view.values) + _get_log_depth(view)[:, None])
    return is_near_integer(reads[reads <= np.nanmedian(reads)])


def is_scaled_by_total(view: NormalisedView) -> bool:
    """Return whether the view is normalised as proportions of each sample's total."""
    return np.ndim(view.log_reference_fraction) > 0


def prepare_read_counts(
    view: NormalisedView, design: LinearDesign, feature_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the indices of the expressed genes of `feature_mask`, and their result of `compute_voom_weights`."""
    log_depth = _get_log_depth(view)
    reads = np.exp2(view.values + log_depth[:, None])
    # The inverse of the largest leverage generalises the size of the smallest group, but is under 2 for any pairs.
    group_size = max(1 / compute_leverages(design).max(), design.group_sizes.min() / 2)
    columns = np.flatnonzero(feature_mask & select_expressed_genes(reads, log_depth, group_size))
    reads = reads.take(columns, axis=1)
    if len(columns) and np.ndim(view.log_size_factors) and not is_scaled_by_total(view):
        log_depth = _choose_log_depth(reads, log_depth, design)
    return columns, *compute_voom_weights(reads, log_depth, design)


def _choose_log_depth(reads: np.ndarray, log_depth: np.ndarray, design: LinearDesign) -> np.ndarray:
    """Return TMM's log size factors, unless clearly more genes look unchanged with the view's own, `log_depth`.

    TMM is the field's standard, but is biased if many genes change in one direction.
    """
    log_counts = np.log2(_subsample_features(reads) + 1)

    def count_unchanged_genes(log_sizes: np.ndarray) -> int:
        fit = fit_linear_models(design, design.average_replicates(log_counts - log_sizes[:, None]))
        return int((fit.estimates**2 < _NULL_T_THRESHOLD**2 * fit.unscaled_variances * fit.variances).sum())

    tmm_log_sizes = estimate_tmm_log_sizes(reads)
    tmm_log_depth = (tmm_log_sizes - tmm_log_sizes.mean()).astype(np.float32)
    is_tmm_biased = count_unchanged_genes(log_depth) > _MIN_NULL_COUNT_RATIO * count_unchanged_genes(tmm_log_depth)
    return log_depth if is_tmm_biased else tmm_log_depth


def _get_log_depth(view: NormalisedView) -> np.ndarray:
    """Return the log2 number of reads that a normalised count of 1 stands for in each sample."""
    log_depth = view.log_size_factors if is_scaled_by_total(view) or view.log_depth is None else view.log_depth
    return np.broadcast_to(log_depth, len(view.values)).astype(np.float32)


def _subsample_features(values: np.ndarray) -> np.ndarray:
    return values[:, :: values.shape[1] // _MAX_INSPECTED_FEATURES + 1]
