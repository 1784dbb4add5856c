"""Held-out performance of feature panels by size, with random panels as a baseline."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from polyomic.events import check_cancellation
from polyomic.models.panel import Panel
from polyomic.parallel import WorkerPool
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.plan import EvaluationPlan, FoldPrediction, compute_uninflated_standard_error
from polyomic.study.evaluation.splits import OuterSplit
from polyomic.study.evaluation.verdicts import EvaluatedModel, HypothesisTests

#: A heuristic, roughly geometric grid. A finer one costs more fits for differences within the noise.
_PANEL_SIZES = (5, 10, 20, 50, 100)
#: For each size and fold. Heuristics that trade the precision of the random baseline for time. The range of two is
#: often degenerate unless samples are many. They do not affect the chosen panel.
_MAX_RANDOM_PANELS = 3
_MIN_RANDOM_PANELS = 2
#: The limit on the number of random panels times the number of samples.
_MAX_RANDOM_PANEL_SAMPLES = 20_000


def evaluate_panel_sizes(comparison: ModelComparison, workers: WorkerPool) -> tuple[pd.DataFrame, EvaluatedModel]:
    """Cross-validate each panel size on the first repeat, and choose one by the one-standard-error rule.

    Returns
    -------
    table : DataFrame
        For each size: the primary metric, that of random panels, the verdicts, and the gain over the covariates.
    chosen_panel : EvaluatedModel
        The smallest panel whose metric is within one standard error of the best.
    """
    plan = _build_panel_plan(comparison.plan)
    sizes = sorted({min(size, plan.cohort.shape[1]) for size in _PANEL_SIZES})
    by_split = workers.map("Trying panels", _predict_with_panels, [(plan, split, sizes) for split in plan.splits])
    hypothesis_tests = HypothesisTests(plan, comparison.confounders)
    panels = []
    rows = []
    for size, size_predictions in zip(sizes, zip(*by_split, strict=True), strict=True):
        selected_predictions, *random_predictions = zip(*size_predictions, strict=True)
        label = {"model": f"panel of {size}", "selector": "none"}
        panel = EvaluatedModel.from_predictions(plan, label, selected_predictions)
        scored = panel.scored_predictions
        random_scores = pd.Series([plan.score_predictions(draw).estimate_metric().value for draw in random_predictions])
        row: dict[str, Any] = {
            "size": size,
            "metric": plan.scorer.primary_metric,
            **scored.estimate_metric().to_interval_columns(),
            "error": compute_uninflated_standard_error(scored),
            "random_mean": random_scores.mean(),
            "random_min": random_scores.min(),
            "random_max": random_scores.max(),
            **hypothesis_tests.compute_verdicts([panel])[panel],
        }
        if comparison.covariate_model is not None:
            covariate_scored = comparison.covariate_model.scored_predictions.select_first_repeat()
            row |= scored.estimate_difference(covariate_scored).to_difference_columns()
        panels.append(panel)
        rows.append(row)
    table = pd.DataFrame(rows)
    best_row = rows[table["value"].argmax()]
    chosen_index = (table["value"] >= best_row["value"] - best_row["error"]).argmax()
    return table.assign(is_chosen=np.arange(len(table)) == chosen_index), panels[chosen_index]


def fit_final_panel(plan: EvaluationPlan, size: int) -> Panel:
    """Fit a panel of `size` features to all samples."""
    plan = _build_panel_plan(plan)
    data = plan.build_training_set(None, "none")
    panel = Panel(size, **plan.get_model_parameters())
    return panel.set_predictor(panel.fit_calibrated(data).build_final_predictor(data))


def _build_panel_plan(plan: EvaluationPlan) -> EvaluationPlan:
    """Return the first repeat of `plan`, with preprocessing that needs no feature outside the panel."""
    return replace(plan.select_first_repeat(), preprocessor=clone(plan.preprocessor).set_params(featurewise=True))


def _predict_with_panels(plan: EvaluationPlan, split: OuterSplit, sizes: list[int]) -> list[list[FoldPrediction]]:
    """Return, for each size, the held-out prediction of the selected panel followed by those of the random panels."""
    data = plan.build_training_set(split, "none")
    reader = plan.make_held_out_reader(split)
    n_draws = min(_MAX_RANDOM_PANELS, max(_MIN_RANDOM_PANELS, _MAX_RANDOM_PANEL_SAMPLES // len(plan.cohort)))
    # Each fold has its own draws, so the baseline averages over many more panels than one fold fits.
    seeds = np.random.SeedSequence([data.seed, plan.splits.index(split)]).generate_state(n_draws)
    draws = [None, *seeds.tolist()]

    def predict_with_panel(size: int, draw: int | None) -> FoldPrediction:
        check_cancellation()
        return plan.predict_held_out(Panel(size, draw=draw).fit_calibrated(data), split, reader)

    return [[predict_with_panel(size, draw) for draw in draws] for size in sizes]
