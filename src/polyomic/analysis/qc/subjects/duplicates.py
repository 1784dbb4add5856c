"""Finding duplicates: pairs of samples whose measurements are nearly identical."""

from collections.abc import Mapping

import numpy as np
import scipy

from polyomic.analysis.qc.subjects.informative import MIN_INFORMATIVE_FEATURES, is_segmented
from polyomic.analysis.qc.subjects.partitions import SampleAttributes, compute_group_means
from polyomic.analysis.qc.subjects.similarity import (
    PAIR_CHUNK_SIZE,
    find_nearest_neighbours,
    normalise_rows,
    select_probe_rows,
)
from polyomic.data.cohort import Cohort
from polyomic.data.view import View
from polyomic.preprocessing.assay_detection import is_discrete

#: High enough to exclude repeated measurements of a subject, and below 1 to allow for rounding.
_MIN_DUPLICATE_CORRELATION = 0.99
#: A profile with this many copies, such as a flat copy-number profile, does not identify a sample.
_MAX_COPIES_PER_SAMPLE = 4
#: Samples of different recorded sexes are of two subjects, unless this many features show that the values are a copy.
_MIN_AGREEING_FEATURES_ACROSS_SEXES = 60
#: Two values agree if they differ by less than this fraction of their distance from the feature's median. Normal values
#: do so in two thirds of the features at a correlation of 0.99, and in a tenth if they are independent.
_MAX_RELATIVE_DIFFERENCE = 0.25
#: A pair's squared distance must be under this fraction of that to its further neighbours, and of that within a class.
#: Tumours with the same arm-level changes are all highly correlated, and so are replicates under a large effect.
_MAX_RELATIVE_DISTANCE = 0.1
_N_PROJECTION_DIMENSIONS = 12


def find_duplicate_pairs(cohort: Cohort, prepared: Mapping[str, View], attributes: SampleAttributes) -> np.ndarray:
    """Return the row indices, of shape (n_pairs, 2), of samples that are near-identical in all shared continuous views.

    Discrete views are ignored, since unrelated samples without mutations are identical in them.
    """
    view_values = {
        name: view.subsample_features() * view.present_mask[:, None]
        for name, view in prepared.items()
        if len(view.features) >= MIN_INFORMATIVE_FEATURES and not is_discrete(cohort.views[name].values)
    }
    view_pairs = [_find_near_duplicates(normalise_rows(values)) for values in view_values.values()]
    pairs = np.unique(np.vstack([np.zeros((0, 2), dtype=int), *view_pairs]), axis=0)
    if not len(pairs):
        return pairs

    is_duplicate = np.ones(len(pairs), dtype=bool)
    n_agreeing = np.zeros(len(pairs))
    for name, values in view_values.items():
        is_shared = prepared[name].present_mask[pairs].all(axis=1)
        shared_pairs = pairs[is_shared]
        is_duplicate[is_shared] &= _is_near_identical(values, shared_pairs, attributes.classes)
        if is_segmented(cohort.views[name]):
            # Tumours with the same arm-level changes agree in most bins, so only an exact copy's segments count.
            first, second = cohort.views[name].values[shared_pairs.T]
            n_agreeing[is_shared] += [
                len(np.unique(row[mask])) for row, mask in zip(first, first == second, strict=True)
            ]
        else:
            n_agreeing[is_shared] += _count_agreeing_features(values, shared_pairs)
    is_across_sexes = np.sort(attributes.sexes[pairs], axis=1) == (0, 1)
    required = np.where(is_across_sexes.all(axis=1), _MIN_AGREEING_FEATURES_ACROSS_SEXES, MIN_INFORMATIVE_FEATURES)
    return pairs[is_duplicate & (n_agreeing >= required)]


def _is_near_identical(values: np.ndarray, pairs: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return a mask of the `pairs` that are highly correlated, and far closer than two samples of one class."""
    first, second = values[pairs.T]
    is_correlated = np.vecdot(normalise_rows(first), normalise_rows(second)) >= _MIN_DUPLICATE_CORRELATION
    if classes is None:
        return is_correlated
    rows = select_probe_rows(values.any(axis=1))
    codes = np.unique(classes[rows], return_inverse=True)[1]
    residuals = values[rows] - compute_group_means(values[rows], codes)[codes]
    within_class_distance = 2 * (residuals**2).sum() / max(1, len(rows) - codes.max() - 1)
    return is_correlated & (((first - second) ** 2).sum(axis=1) <= _MAX_RELATIVE_DISTANCE * within_class_distance)


def _count_agreeing_features(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's number of features that agree away from their median, or 0 if most of those features differ.

    Two patients with one lesion correlate through its few large values, while the rest of their features differ.
    """
    first, second = values[pairs.T] - np.median(values[select_probe_rows(values.any(axis=1))], axis=0)
    magnitudes = np.maximum(np.abs(first), np.abs(second))
    n_agreeing = (np.abs(first - second) < _MAX_RELATIVE_DIFFERENCE * magnitudes).sum(axis=1)
    return np.where(2 * n_agreeing >= np.count_nonzero(magnitudes, axis=1), n_agreeing, 0)


def _find_near_duplicates(profiles: np.ndarray) -> np.ndarray:
    """Return the row indices, of shape (n_pairs, 2), of near-identical profiles that few other samples share."""
    candidates = _find_duplicate_candidates(profiles)
    chunks = np.array_split(candidates, candidates.size * profiles.shape[1] // PAIR_CHUNK_SIZE + 1)
    pairs = np.vstack([chunk[np.vecdot(*profiles[chunk.T]) >= _MIN_DUPLICATE_CORRELATION] for chunk in chunks])
    has_few_copies = np.bincount(pairs[:, 0], minlength=len(profiles)) < _MAX_COPIES_PER_SAMPLE
    pairs = pairs[has_few_copies[pairs].all(axis=1)]
    if len(profiles) > _MAX_COPIES_PER_SAMPLE:
        # The few remaining rows get an exact search, for the distance of the nearest sample that cannot be a copy.
        paired_rows = np.unique(pairs)
        _, correlations = find_nearest_neighbours(profiles, paired_rows, _MAX_COPIES_PER_SAMPLE)
        outer_distances = 1 - correlations.min(axis=1)[np.searchsorted(paired_rows, pairs)].max(axis=1)
        is_isolated = 1 - np.vecdot(*profiles[pairs.T]) <= _MAX_RELATIVE_DISTANCE * outer_distances
        pairs = pairs[is_isolated & (outer_distances > 1 - _MIN_DUPLICATE_CORRELATION)]
    return np.sort(pairs, axis=1)


def _find_duplicate_candidates(profiles: np.ndarray) -> np.ndarray:
    """Return ordered pairs of rows that are close in a Gaussian random projection, found with a k-d tree."""
    rows = np.flatnonzero(profiles.any(axis=1))
    shape = (profiles.shape[1], _N_PROJECTION_DIMENSIONS)
    projection = np.random.default_rng(0).standard_normal(shape, np.float32) / _N_PROJECTION_DIMENSIONS**0.5
    coordinates = (profiles @ projection)[rows]
    duplicate_distance = np.sqrt(2 - 2 * _MIN_DUPLICATE_CORRELATION)
    # With this `eps` the search is exact up to 1.4 times `duplicate_distance`, and up to three times as fast.
    _, nearest = scipy.spatial.KDTree(coordinates).query(
        coordinates, 2 * _MAX_COPIES_PER_SAMPLE, eps=0.4, distance_upper_bound=2 * duplicate_distance
    )
    query_indices, ranks = np.nonzero((nearest < len(rows)) & (nearest != np.arange(len(rows))[:, None]))
    return rows[np.column_stack([query_indices, nearest[query_indices, ranks]])]
