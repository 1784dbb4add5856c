"""Finding technical replicates in counts: lanes or runs of one library, which differ only by Poisson sampling."""

from collections.abc import Iterable

import numpy as np

from polyomic.analysis.qc.subjects.partitions import compute_group_means, merge_linked_groups
from polyomic.data.view import View

#: All pairs are compared, so larger cohorts are left to the clustering, which finds many subjects well.
_MAX_SAMPLES = 1000
#: From this mean, the square root of a Poisson count has a variance within 5% of 1/4.
_MIN_MEAN_COUNT = 10
#: With fewer such features, the index of dispersion has a standard error above 0.2.
_MIN_FEATURES = 50
#: The negative-binomial dispersion that is allowed for lane effects. A heuristic: it is a coefficient of variation of
#: 2%, where the inbred mice of the mammary cohort have over 10%.
_MAX_LANE_DISPERSION = 0.0005
#: In deep libraries that dispersion would allow a large multiple of the Poisson variance, so the excess is capped.
_MAX_EXCESS_VARIANCE = 1.0
#: The sampling error of the index that is allowed, in standard errors.
_MAX_INDEX_Z = 4
#: The nearest other sample's excess variance must be this many times the group's, or the partition is arbitrary.
_MIN_EXCESS_RATIO = 5
#: Two flow cells of eight lanes.
_MAX_LANES = 16


def find_technical_replicates(views: Iterable[View], n_samples: int) -> np.ndarray:
    """Return group codes that join the samples whose raw counts, in any of `views`, differ by counting noise alone."""
    codes = np.arange(n_samples)
    if n_samples <= _MAX_SAMPLES:
        for view in views:
            codes = merge_linked_groups(codes, np.flatnonzero(view.present_mask)[_find_replicate_pairs(view)])
    return codes


def _find_replicate_pairs(view: View) -> np.ndarray:
    """Return indices into the present samples of `view`, of shape (n_pairs, 2)."""
    counts = _select_counts(view)
    if counts is None:
        return np.zeros((0, 2), dtype=int)
    n_samples, n_features = counts.shape
    excess = _compute_dispersion_indices(counts) - 1
    standard_error = np.sqrt(2 / n_features)
    max_excess = min(_MAX_LANE_DISPERSION * counts.mean(), _MAX_EXCESS_VARIANCE) + _MAX_INDEX_Z * standard_error
    pairs = np.argwhere(excess <= max_excess)
    codes = merge_linked_groups(np.arange(n_samples), pairs)

    is_same_group = codes[:, None] == codes
    sizes = np.bincount(codes)[codes]
    np.fill_diagonal(excess, 0)
    inside = excess.sum(axis=1, where=is_same_group) / np.maximum(sizes - 1, 1)
    outside = excess.min(axis=1, where=~is_same_group, initial=excess.max())
    inside, outside = compute_group_means(np.column_stack([inside, outside]), codes)[codes].T
    is_replicate = (sizes <= _MAX_LANES) & (outside >= _MIN_EXCESS_RATIO * np.maximum(inside, standard_error))
    # Integers that vary far less than Poisson counts, such as rounded logarithms, are no counts.
    is_replicate &= inside > -0.5
    return pairs[is_replicate[pairs[:, 0]]]


def _select_counts(view: View) -> np.ndarray | None:
    """Return the present samples' well-covered features, or None if `view` holds no counts or too few of those."""
    first_sample = view.values[view.present_mask.argmax()]
    if view.assay_type != "counts" and not np.array_equal(first_sample, first_sample.round(), equal_nan=True):
        return None
    counts = view.subsample_features()[view.present_mask]
    if not len(counts):
        return None
    counts = counts[:, (counts.mean(axis=0) >= _MIN_MEAN_COUNT) & (counts.min(axis=0) >= 0)]
    return counts.astype(float) if counts.shape[1] >= _MIN_FEATURES else None


def _compute_dispersion_indices(counts: np.ndarray) -> np.ndarray:
    """Return each pair's squared Hellinger distance over its expectation under Poisson sampling of one composition."""
    totals = counts.sum(axis=1).clip(1)
    roots = np.sqrt(counts / totals[:, None])
    expected = (counts.shape[1] - 1) * (1 / totals[:, None] + 1 / totals) / 4
    return (2 - 2 * roots @ roots.T) / expected
