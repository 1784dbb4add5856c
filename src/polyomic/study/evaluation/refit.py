"""The final models of a study, fitted to all samples: the chosen one, and the one that is saved."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from polyomic.messages import Setting
from polyomic.models import Model
from polyomic.notes import Note
from polyomic.parallel import WorkerPool
from polyomic.parameters import serialise_estimator
from polyomic.registry import format_candidate_name
from polyomic.selection import make_selector
from polyomic.stats.metrics import DECISION_METRICS
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.fitting import FitResult, refit_on_all_samples
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.verdicts import EvaluatedModel

_MODEL_FILE_TOPIC = "model file"


class FinalModels(NamedTuple):
    """The model that inner cross-validation chooses, the best one that may be saved, and notes on the model file."""

    chosen: Model
    saved: Model | None
    notes: list[Note]


def fit_final_models(
    comparison: ModelComparison, workers: WorkerPool, metadata: Mapping[str, Any], keep_samples: bool
) -> FinalModels:
    """Build the final models, with `metadata` in their `about_`.

    A model can be saved if it has no external estimator and, unless `keep_samples`, no values of training samples.
    """
    plan = comparison.plan
    ranked_fits = comparison.rank_fits(None)
    best_fit = ranked_fits[0]
    savable_fits = [
        fit for fit in ranked_fits if fit.is_serialisable and (keep_samples or not fit.has_training_samples)
    ]
    chosen = _build_fitted_model(plan, best_fit, comparison.primary_model, workers, metadata)
    if savable_fits and savable_fits[0] is best_fit:
        text = "model.polyomic holds values of every training sample. Share it as you would the data."
        return FinalModels(chosen, chosen, [Note(text, _MODEL_FILE_TOPIC)] if best_fit.has_training_samples else [])
    saved = None
    if savable_fits:
        label = plan.model_specs[savable_fits[0].spec_index].label
        evaluated = next(model for model in comparison.compared_models if model.label == label)
        saved = _build_fitted_model(plan, savable_fits[0], evaluated, workers, metadata)
    return FinalModels(chosen, saved, [_build_unsaved_model_note(chosen, saved, best_fit.is_serialisable)])


def compute_development_metrics(model: EvaluatedModel) -> dict[str, list[float]]:
    """Return each finite held-out metric as [value, low, high], for comparison with an external validation."""
    scored = model.scored_predictions
    estimates = {name: scored.estimate_metric(name) for name in scored.metric_statistics}
    binary_predictions = scored.scorer.to_binary_predictions(scored.table)
    if binary_predictions:
        for name, statistic in binary_predictions.compute_decision_metrics(None).items():
            estimates[name] = scored.cluster_variance.estimate_metric(statistic, DECISION_METRICS[name])
    intervals = {name: list(map(float, estimate[:3])) for name, estimate in estimates.items()}
    return {name: interval for name, interval in intervals.items() if np.isfinite(interval).all()}


def get_model_label(model: Model) -> dict[str, str]:
    """Return the columns that identify a final model in result tables."""
    return {key: model.about_[key] for key in ("model", "selector")}


def _build_unsaved_model_note(chosen: Model, saved: Model | None, is_serialisable: bool) -> Note:
    """Explain why `model.polyomic` does not hold the `chosen` model."""
    if saved is None:
        consequence = "there is no model.polyomic"
    else:
        consequence = f"model.polyomic holds the next best, {format_candidate_name(**get_model_label(saved))}"
    subject = f"The chosen model, {format_candidate_name(**get_model_label(chosen))},"
    if not is_serialisable:
        return Note(f"{subject} holds an estimator of your own, so {consequence}.", _MODEL_FILE_TOPIC)
    return Note(
        t"{subject} cannot do without the training samples' values, so {consequence}. "
        t"{Setting('keep_samples', True)} writes it all the same.",
        _MODEL_FILE_TOPIC,
    )


def _build_fitted_model(
    plan: EvaluationPlan, fit: FitResult, evaluated: EvaluatedModel, workers: WorkerPool, metadata: Mapping[str, Any]
) -> Model:
    """Return the estimator of `fit`, with the study's settings as parameters so that a clone refits identically."""
    spec = plan.model_specs[fit.spec_index]
    predictor = fit.predictor or workers.map("Refitting", refit_on_all_samples, [(plan, fit.spec_index)])[0]
    model = clone(spec.estimator).set_params(
        **plan.get_model_parameters(), selector=make_selector(spec.selector, plan.pathway_parameters)
    )
    predictor.about.update(
        spec.label,
        parameters=serialise_estimator(model),
        **metadata,
        development=compute_development_metrics(evaluated),
    )
    return model.set_predictor(predictor)
