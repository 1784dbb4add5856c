"""Comparison of the selectors' features on held-out samples."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from polyomic.data.view import View
from polyomic.parallel import WorkerPool
from polyomic.predictor.computation import GraphEvaluator, make_input_reader
from polyomic.predictor.node import Node
from polyomic.stats.design import Design
from polyomic.stats.multitest import SIGNIFICANCE_LEVEL
from polyomic.stats.rank_tests import run_rank_tests
from polyomic.stats.tasks import Task, make_task
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.splits import OuterSplit
from polyomic.study.experiments.components import compute_tsne


def compare_selectors(comparison: ModelComparison, y: np.ndarray, workers: WorkerPool) -> dict[str, pd.DataFrame]:
    """Return the tables `selectors` and `selector_maps`, in which the selector "none" keeps all features.

    `selectors` has the fraction of selected features that are significantly associated with `y` in the held-out fold,
    averaged over the first repeat. `selector_maps` has a t-SNE embedding of the first fold's selected features.
    """
    plan = comparison.plan.select_first_repeat()
    split_indices = range(len(plan.splits))
    selections = {
        (plan.model_specs[fit.spec_index].selector, fit.split_index): fit.selections for fit in comparison.fits
    }
    selectors = sorted({selector for selector, _ in selections} | {"none"})
    keys = [(selector, index) for selector in selectors for index in split_indices]
    # A structured `y` is follow-up, whose task is inferred, even if the study classifies survival groups.
    task = make_task(y) if y.dtype.names else plan.task
    arguments = [
        (plan, plan.splits[index], selector, [] if selector == "none" else selections[selector, index], task, y)
        for selector, index in keys
    ]
    rows, embeddings = zip(*workers.map("Comparing selectors", _evaluate_selection, arguments), strict=True)
    mean_statistics = pd.DataFrame(rows).groupby([selector for selector, _ in keys]).mean()
    return {
        "selectors": mean_statistics.reset_index(names="selector"),
        "selector_maps": pd.concat(embeddings, ignore_index=True),
    }


def _evaluate_selection(
    plan: EvaluationPlan, split: OuterSplit, selector: str, selections: list[Node], task: Task, y: np.ndarray
) -> tuple[dict[str, float], pd.DataFrame]:
    """Return the statistics of one selector in one split, and its embedding, which is empty after the first fold."""
    if selector == "none":
        preprocessor = clone(plan.preprocessor).fit(plan.cohort[~split.test_mask])
        views = list(preprocessor.transform(plan.cohort).views.values())
    else:
        evaluate = GraphEvaluator(make_input_reader(plan.cohort), len(plan.cohort))
        views = [
            View(values, pd.RangeIndex(values.shape[1]), present_mask)
            for values, present_mask in map(evaluate, selections)
        ]
    held_out = plan.cohort[split.test_mask]
    design = Design.fit(task, task.encode_target(y)[split.test_mask], held_out.groups, weights=held_out.weights)
    p_values_by_view = [_compute_feature_p_values(view.take(split.test_mask), design) for view in views]
    p_values = pd.Series(np.concatenate([np.empty(0), *p_values_by_view]))
    statistics = {
        "n_features": len(p_values),
        "share_significant": (p_values < SIGNIFICANCE_LEVEL).mean(),
        "kl_divergence": np.nan,
    }
    if split.fold != plan.splits[0].fold or not views:
        return statistics, pd.DataFrame()
    coordinates, statistics["kl_divergence"] = compute_tsne(np.hstack([view.values for view in views]), plan.seed)
    return statistics, plan.build_sample_table(split).assign(selector=selector, **coordinates)


def _compute_feature_p_values(view: View, design: Design) -> np.ndarray:
    """Return each feature's smallest rank-test p-value over the contrasts, with Bonferroni's correction."""
    if view.present_mask.sum() < 2 or not len(view.features):
        return np.ones(len(view.features))
    values = view.select_observed(view.features)[view.present_mask]
    p_values = run_rank_tests(values, design.take(view.present_mask)).p_value
    return p_values.min(axis=0) * len(p_values)
