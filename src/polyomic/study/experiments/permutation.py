"""A permutation test that repeats the whole cross-validation on permuted outcomes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from polyomic.parallel import WorkerPool
from polyomic.study.evaluation.plan import EvaluationPlan, ModelSpec

#: Scores that differ by rounding error count as ties, which keeps the test conservative.
_TIE_TOLERANCE = 1e-12


def run_permutation_test(
    plan: EvaluationPlan, spec: ModelSpec, n_permutations: int, workers: WorkerPool
) -> dict[str, pd.DataFrame]:
    """Return the table `permutation`: each metric on the first repeat, its null distribution and its p-value.

    The p-value is (b + 1) / (m + 1), where b of the m permutations score at least as well (Phipson and Smyth, 2010).
    """
    plan = plan.select_first_repeat()
    arguments = [(plan, spec, index) for index in range(n_permutations + 1)]
    scores = pd.DataFrame(workers.map("Permuting", _score_permutation, arguments))
    rows = []
    for name, metric in plan.scorer.metrics.items():
        observed_score = scores[name].iloc[0]
        null_scores = scores[name].iloc[1:].dropna()
        improvements = null_scores - observed_score if metric.higher_is_better else observed_score - null_scores
        n_as_extreme = (improvements >= -_TIE_TOLERANCE).sum()
        rows.append(
            {
                **spec.label,
                "metric": name,
                "value": observed_score,
                "chance_mean": null_scores.mean(),
                "chance_sd": null_scores.std(),
                "n_permutations": len(null_scores),
                "p_value": (1 + n_as_extreme) / (1 + len(null_scores)),
            }
        )
    return {"permutation": pd.DataFrame(rows)}


def permute_groups_within_folds(fold_ids: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a permutation of the samples that exchanges equally large groups within a fold, and shuffles each group.

    This block permutation preserves the folds' stratification and the correlation of outcomes within a group.
    """
    exchangeable_groups: dict[tuple[int, int], list[np.ndarray]] = {}
    for group_rows in map(np.asarray, pd.Series(groups).groupby(groups).indices.values()):
        exchangeable_groups.setdefault((fold_ids[group_rows[0]], len(group_rows)), []).append(group_rows)
    order = np.arange(len(groups))
    for block in exchangeable_groups.values():
        rows = np.array(block)  # (n_groups, group_size)
        order[rows] = rng.permuted(rng.permutation(rows), axis=1)
    return order


def _score_permutation(plan: EvaluationPlan, spec: ModelSpec, index: int) -> dict[str, float]:
    """Return the cross-validated metrics of permutation `index`, where 0 is the identity."""
    if index > 0:
        rng = np.random.default_rng([plan.seed, index])
        # Permuting within strata keeps the case mix of the confounded columns.
        blocks = plan.test_split_indices + len(plan.splits) * plan.case_mix.strata
        order = permute_groups_within_folds(blocks, plan.cohort.groups, rng)
        cohort = plan.cohort.prepare_for_fit(plan.cohort.get_outcome()[order])
        if cohort.weights is not None:  # a sampling probability depends on the outcome
            cohort.weights = cohort.weights[order]
        plan = replace(plan, cohort=cohort)
    predictions = (plan.predict_held_out(plan.train_on_split(spec, split), split) for split in plan.splits)
    return plan.scorer.compute_metric_values(plan.score_predictions(predictions).table)
