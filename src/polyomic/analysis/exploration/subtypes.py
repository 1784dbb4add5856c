"""Subtype discovery: the choice of the number of clusters, by stability under resampling and by density dips.

Stability alone is not enough, since k-means partitions an elongated or skewed unimodal distribution reproducibly. So
the density of held-out samples must also have a dip between every two clusters.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from polyomic.analysis.exploration.clustering import ClusterModel, FactorScores, fit_cluster_models, fit_discriminant
from polyomic.analysis.exploration.consensus import (
    average_consensus_blocks,
    compute_ambiguous_proportion,
    compute_consensus_matrix,
)
from polyomic.analysis.exploration.factors import build_factor_blocks
from polyomic.data.view import View
from polyomic.events import check_cancellation
from polyomic.exceptions import InputError
from polyomic.findings.exploration import classify_partitions
from polyomic.formatting import format_count
from polyomic.messages import Setting

#: A dip has less than this fraction of the density on either side. Heuristic: a uniform distribution has shallower
#: dips by chance.
_MAX_DIP_DENSITY_RATIO = 0.7
#: Heuristic: a smaller cluster is a set of outliers. It gets a stability of 0.
_MIN_SAMPLES_PER_SUBTYPE = 5
#: Of a sample's position between two centres. Heuristic: a sample without the relevant views lies near the overall
#: mean, where it would be assigned arbitrarily and would fill a dip.
_MIN_ASSIGNMENT_CERTAINTY = 0.3

#: The windows in which samples are counted, on an axis with the two cluster centres at 0 and 1.
_WINDOW_CENTRES = np.linspace(-0.2, 1.2, 15)
_WINDOW_HALF_WIDTH = 0.2
#: The windows from 0.2 to 0.8, which may hold the dip.
_INNER_WINDOWS = slice(4, -4)

#: Limits on time.
MAX_SUBTYPES = 8
_MAX_REQUESTED_SUBTYPES = 20
_MAX_CLUSTERING_SAMPLES = 1500
_N_FOLDS = 5
_N_REPEATS = 3
_N_RESAMPLE_STARTS = 24
_N_FINAL_STARTS = 96


class SubtypeResult(NamedTuple):
    """The subtypes, and the evidence for their number."""

    #: For each sample, numbered from 1 by decreasing size. It is 0 if the sample's views do not determine it.
    labels: np.ndarray
    #: For each `n_subtypes`: the minimum `stability`, the minimum dip z as `valley`, `pac`, `verdict` and `is_chosen`.
    trials: pd.DataFrame
    #: Each subtype's mean Jaccard index.
    stability: np.ndarray
    #: The labels for each number of subtypes, chosen or not.
    partitions: dict[int, np.ndarray]
    #: The result of `average_consensus_blocks` for each number of subtypes.
    consensus: dict[int, pd.DataFrame]


class _Partition(NamedTuple):
    """The clusters of one fit."""

    #: Each sample's cluster, from 0, or -1 if the fit gives it none.
    labels: np.ndarray
    #: The clusters in the space of the factors.
    model: ClusterModel


class _Resample(NamedTuple):
    """One cross-validation fold, with the partitions fitted to the other samples, by number of clusters."""

    held_out_mask: np.ndarray
    partitions: dict[int, _Partition]


class _ViewMethod(Protocol):
    """A method that clusters the views themselves."""

    def cluster_samples(
        self, train_rows: np.ndarray, target_rows: np.ndarray, max_clusters: int, seed: int, /
    ) -> Iterable[np.ndarray]:
        """Return the labels of `target_rows` for each number of clusters from 2 to `max_clusters`."""


class _Partitioner:
    """One clustering method, which partitions any subset of the subsample `rows`."""

    def __init__(
        self, scores: FactorScores, rows: np.ndarray, method: str, views: Mapping[str, View], rng: np.random.Generator
    ) -> None:
        self.scores = scores
        self.rows = rows
        self.rng = rng
        self.view_method: _ViewMethod | None = None
        #: Views × samples, for the views that the method clusters.
        self.present_masks = np.zeros((1, len(scores)), dtype=bool)
        if method != "factors":
            # scikit-learn's clustering is slow to import, and the default method does not need it.
            from polyomic.analysis.exploration.nmf import NonNegativeViews
            from polyomic.analysis.exploration.snf import SimilarityNetworks

            blocks = build_factor_blocks(views)
            self.present_masks = np.array([views[name].present_mask for name in blocks])
            if method == "snf":
                self.view_method = SimilarityNetworks(list(blocks.values()), len(scores), rows)
            else:
                self.view_method = NonNegativeViews(list(blocks.values()), len(scores))

    def fit_all_samples(self, max_clusters: int) -> dict[int, _Partition]:
        """Return the partitions of the whole subsample, with labels for all samples."""
        return self._fit_partitions(self.rows, max_clusters, is_resample=False)

    def fit_resamples(self, max_clusters: int) -> list[list[_Resample]]:
        """Return the folds of a repeated cross-validation, by repeat, with labels for the subsample."""
        assignments = [self.rng.permutation(len(self.rows)) % _N_FOLDS for _ in range(_N_REPEATS)]

        def fit_resample(held_out_mask: np.ndarray) -> _Resample:
            partitions = self._fit_partitions(self.rows[~held_out_mask], max_clusters, is_resample=True)
            return _Resample(held_out_mask, partitions)

        return [[fit_resample(fold_ids == fold) for fold in range(_N_FOLDS)] for fold_ids in assignments]

    def mask_uncertain_labels(self, partition: _Partition) -> np.ndarray:
        """Return the labels of all samples, with -1 for those whose views do not determine a cluster.

        The factors decide that, except for a sample that has all the views that SNF or NMF clusters.
        """
        nearest, second_nearest = partition.model.compute_distances(self.scores).argsort(axis=0)[:2]
        _, certainty = partition.model.project_between_centres(self.scores, nearest, second_nearest)
        return np.where((certainty >= _MIN_ASSIGNMENT_CERTAINTY) | self.present_masks.all(axis=0), partition.labels, -1)

    def _fit_partitions(self, train_rows: np.ndarray, max_clusters: int, *, is_resample: bool) -> dict[int, _Partition]:
        """Partition `train_rows` into each number of clusters from 2 to `max_clusters`."""
        check_cancellation()
        target_rows = self.rows if is_resample else np.arange(len(self.scores))
        if self.view_method is None or max_clusters < 2:
            n_starts = _N_RESAMPLE_STARTS if is_resample else _N_FINAL_STARTS
            models = fit_cluster_models(self.scores[train_rows], max_clusters, n_starts, self.rng)
            target_scores = self.scores[target_rows]
            return {count: _Partition(model.predict_labels(target_scores), model) for count, model in models.items()}
        rows_with_view = np.flatnonzero(self.present_masks.any(axis=0))
        train_rows = np.intersect1d(train_rows, rows_with_view)
        # A resample needs no labels of its held-out samples, which for SNF would cost a search for neighbours.
        labelled_rows = train_rows if is_resample else rows_with_view
        seed = int(self.rng.integers(2**31))
        label_arrays = self.view_method.cluster_samples(train_rows, labelled_rows, max_clusters, seed)
        partitions = {}
        for n_clusters, label_array in enumerate(label_arrays, start=2):
            labels = np.full(len(self.scores), -1)
            labels[labelled_rows] = label_array
            membership = (labels[train_rows] == np.arange(n_clusters)[:, None]).astype(np.float32)
            model, _ = fit_discriminant(self.scores[train_rows], membership)
            partitions[n_clusters] = _Partition(labels[target_rows], model)
        return partitions


def check_subtype_count(n_subtypes: int | None, n_subjects: int) -> None:
    """Raise InputError if `n_subjects` cannot be partitioned into `n_subtypes`."""
    limit = min(_MAX_REQUESTED_SUBTYPES, n_subjects // _MIN_SAMPLES_PER_SUBTYPE)
    if n_subtypes is not None and n_subtypes > limit:
        advice = "Lower" if limit >= 2 else "Omit"
        raise InputError(
            t"{format_count(n_subjects, 'subject')} cannot be partitioned into {n_subtypes} subtypes: the limit is one "
            t"for every {_MIN_SAMPLES_PER_SUBTYPE} subjects, and {_MAX_REQUESTED_SUBTYPES} in all. "
            t"{advice} {Setting('subtypes')}.",
            code="limit_exceeded",
        )


def find_subtypes(
    scores: FactorScores,
    groups: np.ndarray,
    seed: int,
    *,
    n_subtypes: int | None = None,
    method: str = "factors",
    views: Mapping[str, View] | None = None,
) -> SubtypeResult:
    """Partition the samples into each number of subtypes, test the partitions, and choose one.

    The clusters are fitted and tested on one random sample of each of `groups`. Every method's dips are measured in
    the space of the factors, since a nonlinear embedding would create dips by itself.

    Parameters
    ----------
    scores : FactorScores
    groups : ndarray of shape (n_samples,)
    seed : int
    n_subtypes : int, optional
        By default the largest number whose partition is separated, or else 1.
    method : {"factors", "snf", "nmf"}
    views : dict of View
        The preprocessed views, which "snf" and "nmf" cluster.
    """
    has_input = method != "factors" or scores.factors.size > 0
    if n_subtypes is not None and not has_input:
        raise InputError(
            t"No factor stands above the noise, so there is nothing to partition into {n_subtypes} subtypes. "
            t"To force a partition, give {Setting('factors', n_subtypes)}.",
            code="insufficient_data",
            setting="subtypes",
        )
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(scores))
    first_in_group = np.sort(np.unique(groups[order], return_index=True)[1])
    rows = order[first_in_group][:_MAX_CLUSTERING_SAMPLES]
    max_clusters = min(MAX_SUBTYPES, len(rows) // (2 * _MIN_SAMPLES_PER_SUBTYPE)) if has_input else 1
    max_clusters = max(max_clusters, n_subtypes or 1)
    partitioner = _Partitioner(scores, rows, method, views or {}, rng)
    fitted_partitions = partitioner.fit_all_samples(max_clusters)
    repeats = partitioner.fit_resamples(max_clusters)

    partitions = {1: np.ones(len(scores), dtype=int)}
    stability = {1: np.array([np.nan])}
    consensus = {}
    trial_rows = []
    for n_clusters, partition in fitted_partitions.items():
        cluster_stability, min_dip_z = _evaluate_partition(scores[rows], partition.labels[rows], n_clusters, repeats)
        labels = partitioner.mask_uncertain_labels(partition)
        cluster_order = _order_clusters(labels, n_clusters)
        partitions[n_clusters] = np.where(labels >= 0, cluster_order.argsort()[labels] + 1, 0)
        stability[n_clusters] = cluster_stability[cluster_order]
        matrix = compute_consensus_matrix(
            np.array([resample.partitions[n_clusters].labels for resamples in repeats for resample in resamples])
        )
        consensus[n_clusters] = average_consensus_blocks(matrix, partitions[n_clusters][rows])
        trial_rows.append((n_clusters, cluster_stability.min(), min_dip_z, compute_ambiguous_proportion(matrix)))
    trials = pd.DataFrame(trial_rows, columns=["n_subtypes", "stability", "valley", "pac"])
    trials["verdict"] = classify_partitions(trials)
    n_subtypes = n_subtypes or max(trials["n_subtypes"][trials["verdict"] == "separated"], default=1)
    if not partitions[n_subtypes].any():
        raise InputError(
            t"No sample's views determine its subtype in a partition into {n_subtypes}. Omit {Setting('subtypes')}.",
            code="insufficient_data",
        )
    trials["is_chosen"] = trials["n_subtypes"] == n_subtypes
    tested_partitions = {n_clusters: partitions[n_clusters] for n_clusters in fitted_partitions}
    return SubtypeResult(partitions[n_subtypes], trials, stability[n_subtypes], tested_partitions, consensus)


def _order_clusters(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the clusters by decreasing size, and those of equal size by their first sample."""
    membership = labels == np.arange(n_clusters)[:, None]
    return np.lexsort((membership.argmax(axis=1), -membership.sum(axis=1)))


def _evaluate_partition(
    scores: FactorScores, labels: np.ndarray, n_clusters: int, repeats: list[list[_Resample]]
) -> tuple[np.ndarray, float]:
    """Return each cluster's stability, and the z of the shallowest dip between two clusters among held-out samples."""
    jaccard_indices = []
    dip_z_scores = []
    for resamples in repeats:
        positions = []
        for resample in resamples:
            refitted = resample.partitions[n_clusters]
            is_labelled = refitted.labels >= 0
            jaccard_matrix = _compute_jaccard_matrix(labels[is_labelled], refitted.labels[is_labelled], n_clusters)
            clusters, matches = linear_sum_assignment(jaccard_matrix, maximize=True)
            jaccard_indices.append(jaccard_matrix[clusters, matches])
            positions.append(_project_cluster_pairs(scores[resample.held_out_mask], refitted.model[matches]))
        dip_z_scores.append([_compute_density_dip_z(pair_positions) for pair_positions in np.hstack(positions)])
    is_large_enough = np.bincount(labels[labels >= 0], minlength=n_clusters) >= _MIN_SAMPLES_PER_SUBTYPE
    stability = np.where(is_large_enough, np.mean(jaccard_indices, axis=0), 0)
    return stability, float(np.mean(dip_z_scores, axis=0).min())


def _compute_jaccard_matrix(labels: np.ndarray, other_labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the Jaccard index of each cluster of `labels` (rows) with each of `other_labels` (columns)."""
    intersections = np.bincount(labels * n_clusters + other_labels, minlength=n_clusters**2).reshape(n_clusters, -1)
    unions = intersections.sum(axis=0) + intersections.sum(axis=1)[:, None] - intersections
    return intersections / np.maximum(unions, 1)


def _project_cluster_pairs(scores: FactorScores, model: ClusterModel) -> np.ndarray:
    """Return cluster pairs × samples: the members' positions between the two centres, and NaN for other samples."""
    labels = model.predict_labels(scores)
    rows = []
    for first, second in combinations(range(len(model.centres)), 2):
        positions, certainty = model.project_between_centres(scores, first, second)
        is_member = (labels == first) | (labels == second)
        rows.append(np.where(is_member & (certainty >= _MIN_ASSIGNMENT_CERTAINTY), positions, np.nan))
    return np.array(rows)


def _compute_density_dip_z(positions: np.ndarray) -> float:
    """Return the largest Poisson z by which an inner window has fewer samples than the peaks on both its sides."""
    counts = (np.abs(positions - _WINDOW_CENTRES[:, None]) < _WINDOW_HALF_WIDTH).sum(axis=1)
    left_peaks = np.maximum.accumulate(counts)
    right_peaks = np.maximum.accumulate(counts[::-1])[::-1]
    lower_peaks = np.minimum(left_peaks, right_peaks)
    z_scores = (lower_peaks - counts) / np.sqrt(np.maximum(lower_peaks + counts, 1))
    is_deep_enough = counts < _MAX_DIP_DENSITY_RATIO * lower_peaks
    return float(np.where(is_deep_enough, z_scores, 0)[_INNER_WINDOWS].max())
