"""View ablation: the score of every subset of views, and each view's contribution."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import comb
from operator import add

import pandas as pd

from polyomic.parallel import WorkerPool
from polyomic.stats.metrics.intervals import Estimate
from polyomic.stats.metrics.scored_predictions import ScoredPredictions
from polyomic.study.evaluation.plan import EvaluationPlan, FoldPrediction, ModelSpec
from polyomic.study.evaluation.splits import OuterSplit

#: A limit on the cost: n views need 2**n fits in each fold.
MAX_ABLATION_VIEWS = 8

type ViewSubset = tuple[str, ...]


def run_view_ablation(plan: EvaluationPlan, spec: ModelSpec, workers: WorkerPool) -> dict[str, pd.DataFrame]:
    """Return the tables `views`, with the metrics of each non-empty subset, and `view_gains`.

    `view_gains` has each view's gain when it is added last, and its Shapley value: the mean gain over all orders.
    """
    views = tuple(sorted(plan.cohort.views))
    subsets = [subset for size in range(len(views) + 1) for subset in combinations(views, size)]
    arguments = [(plan, spec, split, subsets) for split in plan.splits]
    by_split = workers.map("Combining views", _predict_from_view_subsets, arguments)
    scored_by_subset = dict(zip(subsets, map(plan.score_predictions, zip(*by_split, strict=True)), strict=True))
    score_rows = [
        {
            **spec.label,
            "views": "+".join(subset),
            "n_views": len(subset),
            "metric": metric_name,
            **scored_by_subset[subset].estimate_metric(metric_name).to_interval_columns(),
        }
        for subset in subsets[1:]
        for metric_name in plan.scorer.metrics
    ]
    gain_rows = []
    for view in views:
        shapley_weights = {
            subset: 1 / (len(views) * comb(len(views) - 1, len(subset) - 1)) for subset in subsets if view in subset
        }
        for metric_name in plan.scorer.metrics:
            for order, weights in (("last", {views: 1.0}), ("in any order", shapley_weights)):
                gain = _estimate_view_gain(scored_by_subset, view, weights, metric_name)
                gain_rows.append(
                    {**spec.label, "view": view, "added": order, "metric": metric_name, **gain.to_interval_columns()}
                )
    return {"views": pd.DataFrame(score_rows), "view_gains": pd.DataFrame(gain_rows)}


def _estimate_view_gain(
    scored_by_subset: Mapping[ViewSubset, ScoredPredictions],
    view: str,
    weights: Mapping[ViewSubset, float],
    metric_name: str,
) -> Estimate:
    """Return the weighted mean difference in a metric between the subsets in `weights` and those without `view`."""
    terms_with_view = []
    terms_without_view = []
    for subset, weight in weights.items():
        reduced_subset = tuple(name for name in subset if name != view)
        terms_with_view.append(weight * scored_by_subset[subset].metric_statistics[metric_name])
        terms_without_view.append(weight * scored_by_subset[reduced_subset].metric_statistics[metric_name])
    baseline = scored_by_subset[()]
    return baseline.cluster_variance.estimate_difference(
        reduce(add, terms_with_view), reduce(add, terms_without_view), baseline.scorer.metrics[metric_name]
    )


def _predict_from_view_subsets(
    plan: EvaluationPlan, spec: ModelSpec, split: OuterSplit, subsets: list[ViewSubset]
) -> list[FoldPrediction]:
    data = plan.build_training_set(split, spec.selector)
    reader = plan.make_held_out_reader(split)
    return [plan.predict_held_out(replace(spec, views=subset).train(data), split, reader) for subset in subsets]
