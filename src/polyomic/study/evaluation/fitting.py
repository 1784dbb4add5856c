"""Fitting every model in every outer fold."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, Self

import numpy as np
import pandas as pd

from polyomic.exceptions import format_exception
from polyomic.models.core.base import TrainingResult
from polyomic.models.core.training_set import TrainingSet
from polyomic.notes import Note
from polyomic.parallel import WorkerPool
from polyomic.predictor.computation import InputReader
from polyomic.predictor.node import Node
from polyomic.predictor.persistence.codec import is_serialisable
from polyomic.predictor.predictor import Predictor
from polyomic.study.evaluation.cache import FitCache
from polyomic.study.evaluation.model_selection import compute_jackknife_losses, rank_by_inner_loss
from polyomic.study.evaluation.plan import EvaluationPlan, FoldPrediction
from polyomic.study.evaluation.splits import OuterSplit

type AttributionFunction = Callable[[EvaluationPlan, OuterSplit, Predictor], dict[str, pd.DataFrame]]


@dataclass(frozen=True)
class FitResult:
    """The outcome of fitting one model on one split."""

    #: Indices into the plan's `model_specs` and `splits`. A `split_index` of None means all samples.
    spec_index: int
    split_index: int | None
    error: str | None = None
    inner_loss: float = np.inf
    #: For the standard error of a difference in `inner_loss`.
    jackknife_losses: np.ndarray = field(default_factory=lambda: np.zeros(1))
    seconds: float = np.nan
    is_serialisable: bool = False
    has_training_samples: bool = False
    #: For each view, the number of features in each inner fold.
    n_features: dict[str, list[int]] = field(default_factory=dict)
    #: The selector's output node for each view in the first inner fold, if there is a selector.
    selections: list[Node] = field(default_factory=list)
    prediction: FoldPrediction | None = None
    #: The result of `explain_held_out`.
    attributions: dict[str, pd.DataFrame] | None = None
    predictor: Predictor | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields in the form that `FitCache` stores."""
        return vars(self) | {"predictor": None if self.predictor is None else vars(self.predictor)}

    @classmethod
    def from_dict(cls, stored_fields: dict[str, Any]) -> Self:
        """Invert `to_dict`."""
        predictor = stored_fields["predictor"]
        prediction = stored_fields["prediction"]
        return replace(
            cls(**stored_fields),
            predictor=Predictor(**predictor) if predictor else None,
            prediction=FoldPrediction(*prediction) if prediction else None,
        )


def fit_all_models(
    plan: EvaluationPlan, workers: WorkerPool, explain: AttributionFunction | None, cache: FitCache | None
) -> list[FitResult]:
    """Fit every model in every split, and each candidate on all samples, unless `cache` has the fit.

    Predictors are too large to return for every fit. Each job returns the predictor of its best candidate on all
    samples, and the attributions by `explain` of its best candidate in a split of the first repeat.
    """
    fits = []
    pending_fits = []
    for split_index in (None, *range(len(plan.splits))):
        for spec_index, spec in enumerate(plan.model_specs):
            if split_index is None and spec.is_reference:
                continue
            stored_fields = cache.read_fit(plan, spec_index, split_index) if cache else None
            if stored_fields:
                # The study that cached the fit may have had other models, and so other indices.
                fits.append(FitResult.from_dict(stored_fields | {"spec_index": spec_index, "split_index": split_index}))
            else:
                pending_fits.append((spec_index, split_index))
    if fits:
        text = f"{len(fits)} of the {len(fits) + len(pending_fits)} fits were done before."
        workers.monitor.emit_notes([Note(text, "resumed")])
    arguments = [
        (plan, split_index, spec_indices, explain, cache)
        for split_index, spec_indices in _group_fits_into_jobs(plan, pending_fits, workers.n_workers)
    ]
    for job_fits in workers.map("Fitting folds", _fit_models_on_split, arguments):
        fits += job_fits
    return sorted(fits, key=lambda fit: (fit.spec_index, -1 if fit.split_index is None else fit.split_index))


def refit_on_all_samples(plan: EvaluationPlan, spec_index: int) -> Predictor:
    """Return the final predictor of a model for which `fit_all_models` kept none."""
    spec = plan.model_specs[spec_index]
    data = plan.build_training_set(None, spec.selector)
    return spec.train(data).build_final_predictor(data)


def _group_fits_into_jobs(
    plan: EvaluationPlan, pending_fits: list[tuple[int, int | None]], n_workers: int
) -> list[tuple[int | None, list[int]]]:
    """Return each job's split index and model indices, given pairs of a model index and a split index.

    Models with the same split and selector share their preprocessing and selection. They form one job, which is
    divided by estimator class only if workers would otherwise be idle.
    """
    n_groups = len({(split_index, plan.model_specs[index].selector) for index, split_index in pending_fits})
    n_jobs_per_group = ceil(n_workers / max(1, n_groups))
    estimator_classes = list(dict.fromkeys(type(spec.estimator) for spec in plan.model_specs))
    spec_indices_by_job: dict[tuple[int | None, str, int], list[int]] = {}
    for spec_index, split_index in pending_fits:
        spec = plan.model_specs[spec_index]
        job_number = estimator_classes.index(type(spec.estimator)) % n_jobs_per_group
        spec_indices_by_job.setdefault((split_index, spec.selector, job_number), []).append(spec_index)
    return [(split_index, spec_indices) for (split_index, _, _), spec_indices in spec_indices_by_job.items()]


def _fit_models_on_split(
    plan: EvaluationPlan,
    split_index: int | None,
    spec_indices: list[int],
    explain: AttributionFunction | None,
    cache: FitCache | None,
) -> list[FitResult]:
    """Fit models that share a selector on one split, and cache each fit as soon as it is finished."""
    split = None if split_index is None else plan.splits[split_index]
    data = plan.build_training_set(split, plan.model_specs[spec_indices[0]].selector)
    data.folds  # noqa: B018 (built now, so that no model's time includes the selection)
    reader = None if split is None else plan.make_held_out_reader(split)
    fits: dict[int, FitResult] = {}

    def record_fit(fit: FitResult) -> None:
        fits[fit.spec_index] = fit
        if cache and not fit.error:
            cache.write_fit(plan, fit.spec_index, split_index, fit.to_dict())

    best: tuple[FitResult, TrainingResult] | None = None
    for spec_index in spec_indices:
        fit, trained = _fit_model(plan, data, split_index, spec_index, reader)
        record_fit(fit)
        if trained is None or plan.model_specs[spec_index].is_reference:
            continue
        if (
            best is None
            or rank_by_inner_loss([best[0], fit], lambda fit: plan.model_specs[fit.spec_index].model)[0] is fit
        ):
            best = fit, trained
    if best is not None:
        fit, trained = best
        if split is None:
            record_fit(replace(fit, predictor=trained.build_final_predictor(data)))
        elif explain and split.repeat == 1:
            record_fit(replace(fit, attributions=explain(plan, split, trained.predictor)))
    return list(fits.values())


def _fit_model(
    plan: EvaluationPlan, data: TrainingSet, split_index: int | None, spec_index: int, reader: InputReader | None
) -> tuple[FitResult, TrainingResult | None]:
    """Fit one model and predict the held-out samples. An exception is returned as the fit's `error`."""
    start_time = time.perf_counter()
    try:
        trained = plan.model_specs[spec_index].train(data)
        predictor = trained.predictor
        prediction = None if split_index is None else plan.predict_held_out(trained, plan.splits[split_index], reader)
        if prediction is not None and not np.isfinite(prediction.scores).all():
            raise FloatingPointError("Some predictions are not finite.")
    except Exception as error:  # one model's failure must not lose the others' results
        return FitResult(spec_index, split_index, format_exception(error)), None
    fit = FitResult(
        spec_index,
        split_index,
        inner_loss=trained.inner_loss,
        seconds=time.perf_counter() - start_time,
        jackknife_losses=np.zeros(1)
        if plan.model_specs[spec_index].is_reference
        else compute_jackknife_losses(data, trained.held_out_scores),
        is_serialisable=is_serialisable(predictor.find_nodes(Node)),
        has_training_samples=predictor.has_training_samples,
        n_features={
            view: [fold.blocks[view].node.n_columns if view in fold.blocks else 0 for fold in data.folds]
            for view in data.blocks
        },
        selections=[] if data.selector is None else list(data.folds[0].nodes),
        prediction=prediction,
    )
    return fit, trained
