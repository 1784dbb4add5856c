"""Validating and running the optional experiments by name."""

import pandas as pd
from sklearn.base import clone

from polyomic.exceptions import InputError
from polyomic.messages import Setting
from polyomic.models.core.projecting import Projecting
from polyomic.parallel import WorkerPool
from polyomic.study.config import ExperimentName, ValidationConfig
from polyomic.study.evaluation.plan import EvaluationPlan, ModelSpec
from polyomic.study.experiments.components import COMPONENT_COUNTS, embed_projections, sweep_components
from polyomic.study.experiments.learning_curve import compute_learning_curve
from polyomic.study.experiments.view_ablation import MAX_ABLATION_VIEWS, run_view_ablation


def validate_experiments(config: ValidationConfig, plan: EvaluationPlan) -> None:
    """Raise InputError if a requested experiment cannot run on the plan's views and models."""
    n_views = len(plan.cohort.views)
    if "views" in config.experiments and n_views > MAX_ABLATION_VIEWS:
        raise InputError(
            f"The experiment 'views' takes at most {MAX_ABLATION_VIEWS} views, not {n_views}.",
            code="limit_exceeded",
            setting="experiments",
        )
    projecting_models = [spec.estimator for spec in plan.model_specs if isinstance(spec.estimator, Projecting)]
    if {"components", "projections"} & set(config.experiments) and not projecting_models:
        raise InputError(
            t"The experiments 'components' and 'projections' need a shared space. "
            t"Add sdgcca, diablo, gcca or dgcca to {Setting('models')}.",
            code="conflicting_settings",
        )
    if "components" in config.experiments:
        for model in projecting_models:
            clone(model).set_params(n_components=max(COMPONENT_COUNTS)).validate_parameters(sorted(plan.cohort.views))


def run_experiment(
    name: ExperimentName, plan: EvaluationPlan, specs: list[ModelSpec], workers: WorkerPool
) -> dict[str, pd.DataFrame]:
    """Return an experiment's tables by name.

    "views" and "samples" use the first of `specs`, and the others every model that has a shared space.
    """
    projecting_specs = [spec for spec in specs if isinstance(spec.estimator, Projecting)]
    match name:
        case "views":
            return run_view_ablation(plan, specs[0], workers)
        case "samples":
            return compute_learning_curve(plan, specs[0], workers)
        case "components":
            return sweep_components(plan, projecting_specs, workers) if projecting_specs else {}
        case "projections":
            return embed_projections(plan, projecting_specs, workers) if projecting_specs else {}
