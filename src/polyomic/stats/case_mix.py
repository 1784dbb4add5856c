"""Weights and strata under which a score cannot profit from differences in case mix between sites or batches."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polyomic.arrays import softmax
from polyomic.stats.nuisance import LevelCodes, fit_level_effects
from polyomic.stats.sampling_weights import scale_weights
from polyomic.stats.tasks import Task

#: The range of the levels' effects within one stratum, in logits, log hazards or standard deviations of the outcome.
#: It leaves a variance of 0.005 in a stratum. A narrower one would leave fewer pairs to compare.
_STRATUM_WIDTH = 0.25


@dataclass(frozen=True)
class CaseMix:
    """The columns `sampling_weight`, and `weight` or `stratum`, of a prediction table, for all samples of a cohort."""

    #: By column, a value for each sample. It is empty without sampling weights and confounding columns.
    columns: dict[str, np.ndarray]
    #: The samples of one stratum have about the same expected outcome, given their levels.
    strata: np.ndarray

    @classmethod
    def fit(
        cls, task: Task, target: np.ndarray, levels: LevelCodes, sampling_weights: np.ndarray | None = None
    ) -> CaseMix:
        """Estimate the effects of `levels` on the outcome as random effects, so that small levels lose no sample.

        Classes get overlap weights. No bounded weights can equate the distributions of a number or a time, so those
        outcomes get strata. Under `sampling_weights`, both refer to the population.
        """
        columns = {} if sampling_weights is None else {"sampling_weight": sampling_weights}
        if not levels:
            return cls(columns, np.zeros(len(target), dtype=int))
        weights = np.ones(len(target))
        if sampling_weights is not None:
            target = task.reweight_target(target, sampling_weights)
            weights = scale_weights(task, target, sampling_weights)
        _, (intercept, effects) = fit_level_effects(task, target, levels, weights, min_log_bayes_factor=-np.inf)
        bins = np.round((effects - effects.mean(axis=0)) / _STRATUM_WIDTH).astype(int)
        strata = np.unique(bins, axis=0, return_inverse=True)[1]
        if not task.has_class_scores:
            return cls(columns | {"stratum": strata + 1}, strata)
        overlap_weights = compute_overlap_weights(softmax(intercept + effects, axis=1), target * weights[:, None])
        return cls(columns | {"weight": overlap_weights.sum(axis=1) / weights}, strata)

    def select_columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return `columns` for the samples that `rows` selects."""
        return {name: values[rows] for name, values in self.columns.items()}


def multiply_weight_columns(columns: Mapping[str, np.ndarray] | pd.DataFrame) -> np.ndarray | None:
    """Return the product of those of `sampling_weight` and `weight` that are in `columns`, or None if neither is."""
    factors = [np.asarray(columns[name], float) for name in ("sampling_weight", "weight") if name in columns]
    return np.prod(factors, axis=0) if factors else None


def compute_overlap_weights(propensities: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """Reweight `memberships` by generalised overlap weights (Li and Li, 2019), keeping the total of each group.

    Both arrays have shape (n_samples, n_groups). `propensities` are proportional to each group's probability at the
    sample's level. The result gives every level the same mix of groups, and a level that lacks a group a weight of 0.
    """
    totals = memberships.sum(axis=0)
    is_observed = totals > 0
    has_overlap = (propensities[:, is_observed] > 0).all(axis=1, keepdims=True)
    inverses = is_observed / np.where(propensities > 0, propensities, 1)
    weights = memberships * has_overlap * inverses / inverses.sum(axis=1, keepdims=True)
    weighted_totals = weights.sum(axis=0)
    return weights * totals / np.where(weighted_totals > 0, weighted_totals, 1)


def balance_strata(memberships: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return `compute_overlap_weights` for the observed mix in each of `strata`, which are non-negative integers."""
    totals = np.column_stack([np.bincount(strata, column) for column in memberships.T])
    return compute_overlap_weights(totals[strata], memberships)
