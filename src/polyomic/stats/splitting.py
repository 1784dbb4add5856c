"""Stratified, grouped assignment of samples to cross-validation folds."""

import numpy as np


def assign_folds(strata: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each sample's fold index, with each group in one fold and each stratum spread as evenly as possible.

    The assignment is greedy. Groups are taken from the largest down, with ties in random order. Each goes to the
    fold that has the fewest samples of its strata, where rare strata weigh more.
    """
    group_codes = np.unique(groups, return_inverse=True)[1]
    stratum_codes = np.unique(strata, return_inverse=True)[1]
    group_counts = np.zeros((group_codes.max() + 1, stratum_codes.max() + 1))
    np.add.at(group_counts, (group_codes, stratum_codes), 1)
    n_groups, n_strata = group_counts.shape
    stratum_weights = 1 / group_counts.sum(axis=0) ** 2
    fold_counts = np.zeros((n_folds, n_strata))
    fold_by_group = np.empty(n_groups, dtype=int)
    for group in np.lexsort((rng.random(n_groups), -group_counts.sum(axis=1))):
        costs = fold_counts @ (group_counts[group] * stratum_weights)
        fold = np.lexsort((fold_counts.sum(axis=1), costs))[0]
        fold_by_group[group] = fold
        fold_counts[fold] += group_counts[group]
    return fold_by_group[group_codes]
