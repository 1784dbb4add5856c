"""FSD: feature selection with distribution."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np

from polyomic.parameters import PositiveInt, UnitInterval, define_estimator
from polyomic.selection.base import SelectionTarget, Selector
from polyomic.stats.ks_test import SortedFeatures, compare_ks_p_values

#: In values. A chunk of features of this size fits in the CPU cache.
_CHUNK_SIZE = 300_000


@define_estimator
class FSD(Selector):
    """Keep the features whose difference between the classes is reproduced in random subsets of the samples.

    A feature passes a subset if, by Kolmogorov-Smirnov tests at level `alpha`, the subset resembles
    all samples, and the classes differ both in all samples and in the subset. It is kept if the fraction
    of subsets that it passes exceeds `threshold`.

    More than two classes are each tested against the rest, with Bonferroni's correction. A numeric
    outcome is split at its median, and survival at the median time of the events. Missing values are
    omitted feature by feature.

    Parameters
    ----------
    threshold : float
        The fraction of subsets that a feature must exceed.
    alpha : float
        The significance level of each test.
    n_subsets : int
    subset_share : float
        The fraction of the samples in each subset.

    Attributes
    ----------
    subsets_ : list of ndarray
        The rows of each subset, which are stratified by class and shared by all features.
    counts_ : ndarray
        The number of subsets that each feature passed.

    References
    ----------
    Pang, Liang et al., Briefings in Bioinformatics 24(5), 2023.

    Examples
    --------
    >>> simulation = polyomic.simulate(60)
    >>> rna, label = simulation.views["mrna"], simulation.samples["label"]
    >>> polyomic.FSD().fit_transform(rna, label).shape[0]
    60
    """

    threshold: UnitInterval = 0.2
    _: KW_ONLY
    alpha: UnitInterval = 0.05
    n_subsets: PositiveInt = 10
    subset_share: UnitInterval = 0.3

    def fit_array(self, values: np.ndarray, target: SelectionTarget) -> Self:
        self.subsets_: list[np.ndarray] = []
        self.counts_ = np.zeros(values.shape[1], dtype=int)
        return super().fit_array(values, target)

    def _select_features(self, values: np.ndarray, target: SelectionTarget) -> np.ndarray:
        classes = target.assign_contrast_groups()
        is_labelled = classes >= 0
        class_masks = [classes == label for label in np.unique(classes[is_labelled])]
        if len(class_masks) < 2:
            return np.zeros(values.shape[1], dtype=bool)
        self.subsets_ = [self._draw_subset(class_masks, target.rng) for _ in range(self.n_subsets)]
        subset_masks = [np.isin(np.arange(len(values)), rows) for rows in self.subsets_]
        # With two classes, both one-versus-rest contrasts are the same test.
        tested_masks = class_masks[:1] if len(class_masks) == 2 else class_masks
        contrasts = [(class_mask, is_labelled & ~class_mask) for class_mask in tested_masks]

        # Most features fail the test on all samples, so only the others are tested in the subsets.
        candidates = np.flatnonzero(self._has_significant_contrast(_compute_ks_statistics(values, contrasts)))
        similarity_pairs = [(subset_mask, is_labelled) for subset_mask in subset_masks]
        contrast_pairs = [
            (class_mask & subset_mask, rest_mask & subset_mask)
            for subset_mask in subset_masks
            for class_mask, rest_mask in contrasts
        ]
        statistics = _compute_ks_statistics(values[:, candidates], similarity_pairs + contrast_pairs)
        similarity_statistics = statistics[: self.n_subsets]
        contrast_statistics = np.split(statistics[self.n_subsets :], self.n_subsets)
        for similarity, contrast in zip(similarity_statistics, contrast_statistics, strict=True):
            is_representative = compare_ks_p_values(similarity, self.alpha) > 0
            self.counts_[candidates] += is_representative & self._has_significant_contrast(contrast)
        return self.counts_ / self.n_subsets > self.threshold

    def _draw_subset(self, class_masks: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Return the sorted rows of a random subset that is stratified by class."""
        class_rows = []
        for class_mask in class_masks:
            size = max(1, round(self.subset_share * class_mask.sum()))
            class_rows.append(rng.permutation(np.flatnonzero(class_mask))[:size])
        return np.sort(np.concatenate(class_rows))

    def _has_significant_contrast(self, statistics: np.ndarray) -> np.ndarray:
        """Return a mask of the features for which any contrast is significant, with Bonferroni's correction."""
        level = self.alpha / len(statistics)
        return np.any([compare_ks_p_values(contrast, level) < 0 for contrast in statistics], axis=0)


def _compute_ks_statistics(values: np.ndarray, mask_pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return `SortedFeatures.compute_ks_statistic` for each pair of sample masks: (n_pairs, 3, n_features)."""
    statistics = np.empty((len(mask_pairs), 3, values.shape[1]), dtype=np.int32)
    chunk_width = max(256, _CHUNK_SIZE // len(values))
    for start in range(0, values.shape[1], chunk_width):
        chunk = slice(start, start + chunk_width)
        sorted_features = SortedFeatures.from_values(values[:, chunk])
        statistics[..., chunk] = [sorted_features.compute_ks_statistic(*masks) for masks in mask_pairs]
    return statistics
