"""Detection of samples that are not independent: repeats of a subject, an animal or a family.

Grouping too much costs a little power, and grouping too little invents a result. docs/subjects.md gives the rules.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from polyomic.analysis.qc.subjects.clustering import LENIENT_THRESHOLDS, STRICT_THRESHOLDS, Clustering, cluster_samples
from polyomic.analysis.qc.subjects.columns import coarsen_grouping, list_groupings, rank_by_similarity
from polyomic.analysis.qc.subjects.informative import has_informative_features, is_segmented
from polyomic.analysis.qc.subjects.partitions import (
    MIN_MANY_GROUPS,
    SampleAttributes,
    SubjectGrouping,
    compute_pair_recall,
    count_repeated_groups,
    merge_partitions,
)
from polyomic.analysis.qc.subjects.similarity import embed_samples
from polyomic.analysis.qc.subjects.small_designs import is_design_structure, is_factorial
from polyomic.data.cohort import Cohort
from polyomic.data.technical_columns import find_technical_columns, is_technical_column
from polyomic.data.view import View
from polyomic.preprocessing.assay_detection import is_discrete
from polyomic.stats.design import Design

#: Two subjects with two samples each. A view of fewer samples is not compared.
_MIN_SAMPLES = 4
#: With fewer features, correlations between samples are all near 1 or -1.
_MIN_FEATURES = 3
#: In cohorts up to this size, each subject can be a leading principal component, which whitening shrinks. A heuristic.
_MAX_SMALL_COHORT_SAMPLES = 300
#: Lenient thresholds apply if the outcome has this intraclass correlation in the cores. It allows for one false core in
#: two, and is far above chance, since the outcome was removed before clustering.
_MIN_CORE_OUTCOME_ICC = 0.5
#: A column explains a clustering if its levels hold this fraction of the pairs in the cores. It is below 1 to allow
#: for mislabelled samples, and for cores that join two subjects.
_MIN_EXPLAINED_FRACTION = 0.75


def infer_subject_grouping(
    cohort: Cohort, prepared: Mapping[str, View], design: Design | None
) -> SubjectGrouping | None:
    """Infer which samples share a subject, or return None if all appear independent.

    Similarity is measured in the preprocessed views, `prepared`, beyond the outcome in `design`. In order of
    preference, the grouping is:

    1. A column or ID prefix whose header, labels or format states that it is the subject.
    2. The column or ID prefix whose levels are most similar, if it explains the clusters of the samples.
    3. Those clusters.
    """
    attributes = SampleAttributes.from_cohort(cohort, design)
    embeddings = {
        name: embedding
        for name, view in sorted(prepared.items())
        if len(view.features) >= _MIN_FEATURES
        and view.present_mask.sum() >= _MIN_SAMPLES
        and (embedding := embed_samples(view, attributes.outcome, is_whitened=True)).any()
    }
    views = [prepared[name] for name in embeddings]
    # This parses every column, so it is deferred until a grouping is found.
    find_technical = cache(lambda: {name.casefold() for name in find_technical_columns(cohort)})

    def is_excluded(grouping: SubjectGrouping) -> bool:
        if grouping.role == "trait":
            return True
        column = grouping.column
        if column is None:
            return False
        # A batch is no subject, even if `roles.confounders` turns off the adjustment for it.
        is_batch = column in cohort.recorded_columns or is_technical_column(cohort, column)
        return is_batch or column.casefold() in find_technical()

    groupings = list_groupings(cohort)
    plausible = [grouping for grouping in groupings if attributes.can_be_subjects(grouping.codes)]
    candidates = [
        grouping
        for grouping in rank_by_similarity(plausible, embeddings.values())
        if not is_excluded(grouping) and not is_factorial(grouping.codes, views, attributes)
    ]
    if stated := [grouping for grouping in groupings if grouping.role == "subject"]:
        return coarsen_grouping(min(stated, key=lambda grouping: grouping.codes.max()), candidates, embeddings.values())
    named = coarsen_grouping(candidates[0], candidates, embeddings.values()) if candidates else None

    clusterings = filter(None, _search_clusterings(cohort, prepared, embeddings, attributes))
    clustering = next(
        (candidate for candidate in clusterings if not is_design_structure(candidate, views, attributes)), None
    )
    if clustering is None or (named is not None and _has_cores(named, clustering)):
        return named
    if any(_is_same_partition(grouping, clustering) and is_excluded(grouping) for grouping in groupings):
        return named
    codes = clustering.codes
    if named is not None and attributes.can_be_subjects(merged_codes := merge_partitions(codes, named.codes)):
        codes = merged_codes
    return SubjectGrouping(codes, "are far more alike than the rest")


def _search_clusterings(
    cohort: Cohort, prepared: Mapping[str, View], embeddings: Mapping[str, np.ndarray], attributes: SampleAttributes
) -> Iterator[Clustering | None]:
    """Yield the clustering of the informative views' `embeddings`, and for a small cohort two more lenient ones."""
    names = [
        name
        for name in embeddings
        if has_informative_features(prepared[name])
        and not (is_discrete(cohort.views[name].values) or is_segmented(cohort.views[name]))
    ]
    whitened = [embeddings[name] for name in names]
    yield cluster_samples(whitened, attributes, STRICT_THRESHOLDS)
    if len(cohort) > _MAX_SMALL_COHORT_SAMPLES:
        return
    unwhitened = [embed_samples(prepared[name], attributes.outcome, is_whitened=False) for name in names]
    yield cluster_samples(unwhitened, attributes, STRICT_THRESHOLDS)
    clustering = cluster_samples(whitened, attributes, LENIENT_THRESHOLDS)
    if clustering is not None and _has_outcome_specific_cores(clustering, whitened, attributes):
        yield clustering


def _has_outcome_specific_cores(
    clustering: Clustering, embeddings: Sequence[np.ndarray], attributes: SampleAttributes
) -> bool:
    """Return whether the samples of a core share their outcome far more than the least similar samples do.

    Classes that vary along different directions make both kinds of pair share it. Subjects make only the first.
    """
    icc = attributes.compute_outcome_icc(clustering.core_codes)
    if icc < _MIN_CORE_OUTCOME_ICC:
        return False
    if (
        count_repeated_groups(clustering.codes) < MIN_MANY_GROUPS
    ):  # the residuals of a class's few subjects are opposite
        return True
    embedding, outcome = np.hstack(embeddings), attributes.outcome
    opposite_rows = (embedding @ embedding.T).argmin(axis=1)
    return bool(icc - (outcome * outcome[opposite_rows]).sum() / (outcome**2).sum() >= _MIN_CORE_OUTCOME_ICC)


def _has_cores(grouping: SubjectGrouping, clustering: Clustering) -> bool:
    """Return whether most cores of `clustering` lie within the groups of `grouping`."""
    return compute_pair_recall(grouping.codes, clustering.core_codes) >= _MIN_EXPLAINED_FRACTION


def _is_same_partition(grouping: SubjectGrouping, clustering: Clustering) -> bool:
    """Return whether `grouping` matches `clustering`, and does not merely contain it, as a plate does its subjects."""
    is_within_clusters = compute_pair_recall(clustering.codes, grouping.codes) >= _MIN_EXPLAINED_FRACTION
    return is_within_clusters and _has_cores(grouping, clustering)
