"""The learning curve, and the sample sizes for an external validation."""

from typing import Any

import numpy as np
import pandas as pd

from polyomic.parallel import WorkerPool
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL
from polyomic.stats.splitting import assign_folds
from polyomic.study.evaluation.plan import EvaluationPlan, FoldPrediction, ModelSpec, compute_uninflated_standard_error
from polyomic.study.evaluation.splits import OuterSplit

#: Each training fold is divided into stratified partitions, and nested subsets of a quarter to all of them are fitted.
_N_PARTITIONS = 8
_TRAINING_PARTITION_COUNTS = (2, 3, 4, 6, 8)
#: Of each class, or with events. A heuristic: one for each of the five inner folds. Smaller subsets are skipped.
_MIN_TRAINING_GROUPS = 5
#: Full widths of the primary metric's 95% interval.
_TARGET_INTERVAL_WIDTHS = (0.3, 0.2, 0.1, 0.05)
#: The 97.5th percentile of the standard normal distribution.
_NORMAL_QUANTILE = 1.96


def compute_learning_curve(plan: EvaluationPlan, spec: ModelSpec, workers: WorkerPool) -> dict[str, pd.DataFrame]:
    """Return the tables `learning_curve`, with paired gains up to the full size, and `validation_sizes`."""
    partition_ids_by_split = [_assign_partitions(plan, split) for split in plan.splits]
    partition_counts = [
        count
        for count in _TRAINING_PARTITION_COUNTS
        if count == _N_PARTITIONS or all(_has_enough_groups(plan, ids < count) for ids in partition_ids_by_split)
    ]
    arguments = [
        (plan, spec, split, [ids < count for count in partition_counts])
        for split, ids in zip(plan.splits, partition_ids_by_split, strict=True)
    ]
    by_split = workers.map("Learning curve", _predict_from_training_subsets, arguments)
    scored_by_size = [plan.score_predictions(predictions) for predictions in zip(*by_split, strict=True)]
    full_scored = scored_by_size[-1]
    rows = []
    for count, scored in zip(partition_counts, scored_by_size, strict=True):
        row: dict[str, Any] = {
            **spec.label,
            "share": count / _N_PARTITIONS,
            "n_samples": round(np.mean([(ids < count).sum() for ids in partition_ids_by_split])),
            "metric": plan.scorer.primary_metric,
            **scored.estimate_metric().to_interval_columns(),
        }
        if count < _N_PARTITIONS:
            row |= full_scored.estimate_difference(scored).to_difference_columns()
        rows.append(row)
    return {"learning_curve": pd.DataFrame(rows), "validation_sizes": _estimate_validation_sizes(plan, full_scored)}


def _estimate_validation_sizes(plan: EvaluationPlan, scored: ScoredPredictions) -> pd.DataFrame:
    """Return the sample size for each target width, given a fixed model and this cohort's outcomes and group sizes."""
    metric_name = plan.scorer.primary_metric
    # The Wald interval's width shrinks with the square root of the sample size.
    wald_width = 2 * _NORMAL_QUANTILE * compute_uninflated_standard_error(scored)
    # Near a perfect score the Poisson upper limit for zero errors is wider, and shrinks with the sample size.
    n_groups = scored.cluster_variance.count_effective_groups(scored.metric_statistics[metric_name])
    zero_error_width = -np.log(SIGNIFICANCE_LEVEL / 2) / n_groups * (1 - plan.scorer.metrics[metric_name].chance_level)
    size_ratios = np.array(
        [max((wald_width / width) ** 2, zero_error_width / width) for width in _TARGET_INTERVAL_WIDTHS]
    )
    sizes = np.ceil(size_ratios * len(plan.cohort)).astype(int)
    return pd.DataFrame({"metric": metric_name, "width": _TARGET_INTERVAL_WIDTHS, "n_samples": sizes})


def _assign_partitions(plan: EvaluationPlan, split: OuterSplit) -> np.ndarray:
    """Return each sample's partition. Held-out samples get `_N_PARTITIONS`, which no training subset includes."""
    train_mask = ~split.test_mask
    strata = plan.task.assign_strata(plan.cohort.get_outcome())[train_mask]
    rng = np.random.default_rng(plan.seed)
    partition_ids = np.full(len(train_mask), _N_PARTITIONS)
    partition_ids[train_mask] = assign_folds(strata, plan.cohort.groups[train_mask], _N_PARTITIONS, rng)
    return partition_ids


def _has_enough_groups(plan: EvaluationPlan, train_mask: np.ndarray) -> bool:
    stratum_masks = plan.task.get_required_strata(plan.cohort.get_outcome()).values()
    return all(len(np.unique(plan.cohort.groups[train_mask & mask])) >= _MIN_TRAINING_GROUPS for mask in stratum_masks)


def _predict_from_training_subsets(
    plan: EvaluationPlan, spec: ModelSpec, split: OuterSplit, train_masks: list[np.ndarray]
) -> list[FoldPrediction]:
    return [
        plan.predict_held_out(spec.train(plan.build_training_subset(train_mask, spec.selector)), split)
        for train_mask in train_masks
    ]
