"""Experiments on the models that project the views into a shared latent space."""

import warnings
from itertools import batched, combinations
from typing import cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from polyomic.events import check_cancellation
from polyomic.parallel import WorkerPool
from polyomic.stats.wald import compute_critical_value
from polyomic.study.evaluation.plan import EvaluationPlan, FoldPrediction, ModelSpec
from polyomic.study.evaluation.splits import OuterSplit

#: The dimensions of the shared space that the SDGCCA paper searches.
COMPONENT_COUNTS = range(1, 11)
#: scikit-learn's default. It is lowered for small cohorts, where t-SNE's 3 × perplexity neighbours do not exist.
_MAX_PERPLEXITY = 30


def sweep_components(plan: EvaluationPlan, specs: list[ModelSpec], workers: WorkerPool) -> dict[str, pd.DataFrame]:
    """Return the table `components`: held-out metrics, clustering and correlation by dimension of the shared space."""
    results = workers.map(
        "Sweeping components", _sweep_split, [(plan, spec, split) for spec in specs for split in plan.splits]
    )
    rows = []
    for spec, by_split in zip(specs, batched(results, len(plan.splits), strict=True), strict=True):
        for n_components, split_results in zip(COMPONENT_COUNTS, zip(*by_split, strict=True), strict=True):
            predictions, statistics = zip(*split_results, strict=True)
            scored = plan.score_predictions(predictions)
            intervals = {name: scored.estimate_metric(name).to_interval_columns() for name in plan.scorer.metrics}
            for name, fold_values in pd.DataFrame(statistics).items():
                intervals[str(name)] = _compute_nadeau_bengio_interval(fold_values, plan)
            for name, interval in intervals.items():
                rows.append({**spec.label, "n_components": n_components, "metric": name, **interval})
    return {"components": pd.DataFrame(rows)}


def embed_projections(plan: EvaluationPlan, specs: list[ModelSpec], workers: WorkerPool) -> dict[str, pd.DataFrame]:
    """Return the table `projections`: t-SNE of each view's projection of all samples, by the first fold's model."""
    tables = workers.map("Embedding", _embed_model_projections, [(plan, spec) for spec in specs])
    return {"projections": pd.concat(tables)}


def compute_correlation_sum(projections: dict[str, pd.DataFrame]) -> float:
    """Return the Pearson correlation between views' projections, averaged over pairs and summed over components."""
    with np.errstate(invalid="ignore", divide="ignore"), warnings.catch_warnings(action="ignore"):
        correlations = [first.corrwith(second) for first, second in combinations(projections.values(), 2)]
    return pd.DataFrame(correlations).mean().sum(min_count=1)


def compute_tsne(features: np.ndarray, seed: int) -> tuple[dict[str, np.ndarray], float]:
    """Return the t-SNE coordinates `x` and `y` of the rows of `features`, and the Kullback-Leibler divergence."""
    from sklearn.manifold import TSNE  # slow to import, and every study imports this module

    perplexity = min(_MAX_PERPLEXITY, (len(features) - 1) / 3)
    model = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=seed % 2**32)
    x, y = model.fit_transform(features).T
    return {"x": x, "y": y}, model.kl_divergence_


def _compute_nadeau_bengio_interval(fold_values: pd.Series, plan: EvaluationPlan) -> dict[str, float]:
    """Return the mean of `fold_values` with the corrected resampled t interval of Nadeau and Bengio (2003).

    Clustering statistics have no influence function, on which the intervals of the other metrics rest.
    """
    test_train_ratio = np.mean([split.test_mask.sum() / (~split.test_mask).sum() for split in plan.splits])
    variance = fold_values.var()
    standard_error = np.sqrt(cast(float, fold_values.sem()) ** 2 + test_train_ratio * variance)
    margin = compute_critical_value(fold_values.count() - 1) * standard_error
    mean = fold_values.mean()
    return {"value": mean, "low": mean - margin, "high": mean + margin}


def _sweep_split(
    plan: EvaluationPlan, spec: ModelSpec, split: OuterSplit
) -> list[tuple[FoldPrediction, dict[str, float]]]:
    """Return, for each number of components, the held-out prediction and the statistics of the held-out projection."""
    from sklearn.cluster import KMeans  # slow to import, and every study imports this module
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    data = plan.build_training_set(split, spec.selector)
    held_out = plan.cohort[split.test_mask]
    labels = plan.task.assign_group_labels(plan.cohort.get_outcome())[split.test_mask]
    results = []
    for n_components in COMPONENT_COUNTS:
        check_cancellation()
        model = clone(spec.estimator).set_params(n_components=n_components)
        trained = model.fit_calibrated(data)
        model.set_predictor(trained.predictor)
        statistics = {"correlation_sum": compute_correlation_sum(model.project(held_out))}
        embedding = model.transform(held_out)
        if embedding.size:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                clusters = KMeans(len(set(labels)), n_init=10, random_state=data.seed).fit_predict(embedding)
            statistics["nmi"] = normalized_mutual_info_score(labels, clusters)
            statistics["ari"] = adjusted_rand_score(labels, clusters)
        results.append((plan.predict_held_out(trained, split), statistics))
    return results


def _embed_model_projections(plan: EvaluationPlan, spec: ModelSpec) -> pd.DataFrame:
    split = plan.splits[0]
    model = clone(spec.estimator).set_predictor(plan.train_on_split(spec, split).predictor)
    tables = []
    for view, projection in model.project(plan.cohort).items():
        present_mask = projection.notna().all(axis=1).to_numpy()
        coordinates, _ = compute_tsne(projection[present_mask].to_numpy(), plan.seed)
        tables.append(plan.build_sample_table(split)[present_mask].assign(**spec.label, view=view, **coordinates))
    return pd.concat(tables) if tables else pd.DataFrame()
