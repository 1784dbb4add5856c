"""Finding subjects in the measurements alone, by average linkage on the nearest-neighbour graph.

A cluster's separation is its mean similarity over the mean of its members' highest similarities outside it. Subtypes
and batches give many samples a close neighbour too, but their similarities fall off gradually.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from polyomic.analysis.qc.subjects.partitions import (
    SampleAttributes,
    intersect_partitions,
)
from polyomic.analysis.qc.subjects.similarity import find_nearest_neighbours, scale_to_background, select_probe_rows

#: Bounds the size of a subject that can be found.
_N_NEIGHBOURS = 40
#: A higher separation adds nothing to a clustering's score.
_MAX_SCORED_SEPARATION = 3
#: Repeats are the rule if cores hold this fraction of the samples, plus two binomial standard errors. It is between the
#: shared cohorts that have one sample a patient (up to 0.15, and 0.3 with TMT plexes) and those with visits (0.6 to 1).
_MIN_CORE_FRACTION = 0.4
#: A minority of repeats needs a higher separation: pairs of that separation and the fraction of samples that must
#: reach it. Both fractions are over twice the highest in the shared cohorts that have one sample a patient.
_MINORITY_THRESHOLDS = ((2.0, 0.15), (3.0, 0.04))
#: The fewest samples of such a minority. In a small cohort, chance gives a few close pairs.
_MIN_MINORITY_SAMPLES = 12
#: Keeps the link threshold positive in the smallest cohorts.
_MIN_LINK_Z = 0.8
#: The multiples of the link threshold that are tried in turn, in case the lowest joins subjects into lineages.
_LINK_THRESHOLD_FACTORS = (1, 2, 4)
#: Each round can halve the number of groups. More are needed only for many identical samples, which merge one by one.
_MAX_MERGE_ROUNDS = 40
#: The full search is quadratic, so it is skipped unless this fraction of a subsample have a gap among their neighbours.
_MIN_PROBE_GAP_FRACTION = 0.03
_MIN_PROBE_GAP_RATIO = 2.0


class Thresholds(NamedTuple):
    """How much evidence a clustering needs."""

    #: Groups are linked from the z-score that a sample is expected to exceed with this many unrelated ones.
    n_chance_links: int
    #: A cluster with this separation is a core.
    min_core_separation: float


#: Set on the shared cohorts, as `_MIN_CORE_FRACTION` describes.
STRICT_THRESHOLDS = Thresholds(n_chance_links=1, min_core_separation=1.5)
#: For clusters that other evidence supports. Up to a third of independent samples are in such cores.
LENIENT_THRESHOLDS = Thresholds(n_chance_links=3, min_core_separation=1.3)


@dataclass(frozen=True)
class Clustering:
    """Two nested partitions of the samples."""

    #: The subjects. Where repeats are the rule, these include the doubtful links.
    codes: np.ndarray
    #: The largest clusters that are well separated, with each other sample on its own.
    core_codes: np.ndarray
    #: The sum over the samples of their capped log separation. It ranks the clusterings of different views.
    score: float


def cluster_samples(
    embeddings: Sequence[np.ndarray], attributes: SampleAttributes, thresholds: Thresholds
) -> Clustering | None:
    """Return the clearest clustering into subjects, of one of the views' `embeddings` or of several together."""
    clusterings = [_cluster_embedding(embedding, attributes, thresholds) for embedding in embeddings]
    # Views that show subjects are pooled without the others, which would only add noise.
    pooled = [embedding for embedding, clustering in zip(embeddings, clusterings, strict=True) if clustering]
    pooled = pooled or embeddings
    if len(pooled) > 1:
        clusterings.append(_cluster_embedding(scale_to_background(np.hstack(pooled), min_sd=1), attributes, thresholds))
    return max(filter(None, clusterings), key=lambda clustering: clustering.score, default=None)


def _cluster_embedding(
    embedding: np.ndarray, attributes: SampleAttributes, thresholds: Thresholds
) -> Clustering | None:
    is_present = embedding.any(axis=1)
    n_neighbours = min(_N_NEIGHBOURS, len(embedding) - 1)
    link_threshold = max(_MIN_LINK_Z, -scipy.special.ndtri(thresholds.n_chance_links / is_present.sum()))
    if not _has_neighbour_gaps(embedding, n_neighbours, link_threshold):
        return None
    neighbours, similarities = find_nearest_neighbours(embedding, np.arange(len(embedding)), n_neighbours)
    for factor in _LINK_THRESHOLD_FACTORS:
        codes, core_codes, separations = _agglomerate(
            neighbours, similarities.clip(0), factor * link_threshold, thresholds.min_core_separation
        )
        separations = separations[is_present]
        if np.mean(separations >= thresholds.min_core_separation) >= _MIN_CORE_FRACTION + len(separations) ** -0.5:
            partitions = [codes, core_codes]
        elif any(
            np.sum(separations >= separation) >= max(_MIN_MINORITY_SAMPLES, fraction * len(separations))
            for separation, fraction in _MINORITY_THRESHOLDS
        ):
            partitions = [core_codes]
        else:
            return None
        for partition in filter(attributes.can_be_subjects, partitions):
            score = np.log(separations.clip(1, _MAX_SCORED_SEPARATION)).sum()
            return Clustering(attributes.split_by_sex(partition), core_codes, float(score))
    return None


def _has_neighbour_gaps(embedding: np.ndarray, n_neighbours: int, link_threshold: float) -> bool:
    """Return whether enough of a subsample have a steep drop in their sorted similarities. True if it is all rows."""
    is_present = embedding.any(axis=1)
    probe_rows = select_probe_rows(is_present)
    if len(probe_rows) == is_present.sum():
        return True
    similarities = np.sort(find_nearest_neighbours(embedding, probe_rows, n_neighbours)[1], axis=1)
    has_gap = similarities[:, 1:] >= _MIN_PROBE_GAP_RATIO * similarities[:, :-1].clip(link_threshold)
    return bool(has_gap.any(axis=1).mean() >= _MIN_PROBE_GAP_FRACTION)


def _agglomerate(
    neighbours: np.ndarray, similarities: np.ndarray, link_threshold: float, min_core_separation: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge mutual nearest groups until no two have a mean similarity of `link_threshold`.

    A pair of which neither sample lists the other in `neighbours` has a similarity of 0. Return each sample's final
    group, its largest core, and the highest separation of any cluster that held it.
    """
    n_samples, n_neighbours = neighbours.shape
    codes = core_labels = np.arange(n_samples)
    separations = np.zeros(n_samples)
    graph = scipy.sparse.csr_array(
        (similarities.ravel().astype(float), (codes.repeat(n_neighbours), neighbours.ravel())), (n_samples, n_samples)
    )
    graph = graph.maximum(graph.T).tocoo()
    sizes = np.ones(n_samples)
    for round_index in range(1, _MAX_MERGE_ROUNDS + 1):
        merged, links = _merge_mutual_neighbours(graph, sizes, link_threshold)
        n_groups = merged.max() + 1
        if n_groups == len(sizes):
            break
        codes = merged[codes]
        sizes = np.bincount(codes)
        graph = scipy.sparse.csr_array((graph.data, (merged[graph.row], merged[graph.col])), (n_groups, n_groups))
        inside = graph.diagonal() / np.maximum(sizes * (sizes - 1), 1)
        graph = graph.tocoo()
        best_outside = np.where(codes[neighbours] == codes[:, None], 0, similarities).max(axis=1)
        outside = np.bincount(codes, np.maximum(best_outside, similarities.min(axis=1))) / sizes
        outside = outside.clip(link_threshold)
        current_separations = (inside / outside)[codes]
        # Two tight cores have a high mean similarity together, so their union must be clearer, or be clearly linked.
        is_clearest = current_separations >= separations.clip(min_core_separation)
        is_core = (np.bincount(codes, is_clearest) == sizes) | (links >= min_core_separation * outside)
        core_labels = np.where(is_core[codes], round_index * n_samples + codes, core_labels)
        separations = np.maximum(separations, current_separations)
    return codes, intersect_partitions(codes, core_labels), separations


def _merge_mutual_neighbours(
    graph: scipy.sparse.coo_array, sizes: np.ndarray, link_threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's new code, and by new code the mean similarity of the two groups merged, or 0.

    `graph` holds the sums of the similarities between groups, and `sizes` their numbers of samples.
    """
    means = graph.data / (sizes[graph.row] * sizes[graph.col])
    edges = np.flatnonzero((means >= link_threshold) & (graph.row != graph.col))
    edges = edges[np.argsort(-means[edges], kind="stable")]
    linked_groups, first_edges = np.unique(graph.row[edges], return_index=True)
    groups = np.arange(len(sizes))
    nearest = groups.copy()
    nearest[linked_groups] = graph.col[edges[first_edges]]
    is_mutual = nearest[nearest] == groups
    kept_groups, merged = np.unique(np.where(is_mutual, np.minimum(groups, nearest), groups), return_inverse=True)
    links = np.zeros(len(sizes))
    links[linked_groups] = means[edges[first_edges]]
    return merged, (links * is_mutual)[kept_groups]
