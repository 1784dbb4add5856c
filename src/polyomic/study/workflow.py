"""The stages of a supervised study, from a cohort to a result."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from polyomic.analysis.qc.check import run_data_check
from polyomic.analysis.treatment.balance import ArmAssignment
from polyomic.data.cohort import Cohort
from polyomic.events import CancellationToken, Listener, LoggingListener, StudyMonitor
from polyomic.exceptions import InputError
from polyomic.findings.participant_flow import build_study_flow
from polyomic.findings.study import NO_SCORE_TOPIC, Check
from polyomic.formatting import format_list
from polyomic.models import Model
from polyomic.parallel import WorkerPool
from polyomic.parameters import serialise_estimator
from polyomic.preprocessing.preprocessor import Preprocessor
from polyomic.registry import format_candidate_name
from polyomic.report.conclusions import get_primary_verdicts
from polyomic.study.config import DEFAULT_FOLD_COUNT, DEFAULT_MODELS, StudyConfig, make_study_config
from polyomic.study.evaluation.attribution import explain_held_out
from polyomic.study.evaluation.cache import FitCache
from polyomic.study.evaluation.candidates import parse_models_argument
from polyomic.study.evaluation.cluster import open_worker_pool
from polyomic.study.evaluation.comparison import ModelComparison
from polyomic.study.evaluation.fitting import fit_all_models
from polyomic.study.evaluation.plan import EvaluationPlan
from polyomic.study.evaluation.refit import FinalModels, compute_development_metrics, fit_final_models, get_model_label
from polyomic.study.evaluation.tables import build_evaluation_tables
from polyomic.study.experiments.dispatch import run_experiment
from polyomic.study.experiments.permutation import run_permutation_test
from polyomic.study.inputs import get_source_settings
from polyomic.study.marker_workflow import build_unscored_result
from polyomic.study.markers import MarkerTests, read_gene_annotations
from polyomic.study.model_markers import MarkerAnalysis, analyse_markers
from polyomic.study.optional_stages import track_optional_stage
from polyomic.study.pathways import build_pathway_score_table
from polyomic.study.planning import plan_study
from polyomic.study.provenance import compute_input_checksums, describe_changed_inputs
from polyomic.study.result import Result
from polyomic.study.setup import CheckedStudy, build_study_preprocessor, resolve_config
from polyomic.study.treatment import analyse_treatment, check_arms
from polyomic.study.warm_up import warm_up_workers
from polyomic.threads import limit_threads

#: In samples × features. Up to this size, the calling process tests the features in about the time of one fold's fits,
#: and their copies take under 1 GB. A larger cohort is tested by the workers, once the fits have released their memory.
_MAX_PREFETCHED_VALUE_COUNT = 40_000_000


def run(
    cohort: Cohort,
    *,
    models: Sequence[str | BaseEstimator] | Mapping[str, BaseEstimator] | str = DEFAULT_MODELS,
    progress: bool = False,
    store: str | PathLike[str] | None = None,
    listener: Listener | None = None,
    cancellation: CancellationToken | None = None,
    **settings: Any,
) -> Result:
    """Compare models by nested cross-validation, and fit the best one to all samples.

    Parameters
    ----------
    cohort
        The samples, with an outcome.
    models
        Names, or "all", and any scikit-learn estimators of your own; or a dict of estimators by name.
    progress
        Whether to show progress bars.
    store
        A directory that keeps each finished fit, so that a study can be resumed or extended.
    listener
        An object whose `handle_event(event)` receives the stages, progress and notes, as records of `polyomic.events`.
    cancellation
        A `polyomic.events.CancellationToken`, whose `cancel()` stops the study from any thread.
    **settings
        Those of `study.toml`: `select`, `folds`, `repeats`, `kinds`, `normalise`, `impute`, `max_missing`,
        `parameters`, `grid`, `protocol`, `experiments`, `permutations`, `markers`, `interaction`, `gene_sets`,
        `annotations`, `targets`, `horizon`, `cutoff`, `prevalence`, `subgroups`, `keep_samples`, `title`, `seed`,
        `jobs`, `device` and `scheduler`.

    Returns
    -------
    Result
        `scores` has a row for each model and metric, `predictions` one for each model, repeat and sample, and `markers`
        one for each feature. If `folds` is not given and the cohort is too small for a score, the result is that of
        `find_markers`, with a note that says why.

    Raises
    ------
    polyomic.events.StudyCancelled
        If `cancellation` is cancelled. The finished fits stay in `store`.
    polyomic.exceptions.WorkerError
        If a worker process is killed.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> result = polyomic.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    >>> result.primary.index[:2].tolist()
    ['linear', 'covariates']
    """
    model_names, user_models = parse_models_argument(models)
    cohort_settings = vars(cohort.roles) | get_source_settings(cohort)
    misplaced_names = sorted(settings.keys() & cohort_settings.keys())
    if misplaced_names:
        raise InputError(
            f"Give {format_list(misplaced_names)} to the cohort, not to `run`.",
            code="invalid_setting",
            setting=misplaced_names[0],
        )
    config = make_study_config(settings | cohort_settings | {"models": model_names})
    user_parameters = {name: serialise_estimator(model) for name, model in user_models.items()}
    config = replace(config, parameters=config.parameters | user_parameters)
    with warm_up_workers(config), ExitStack() as stack:
        listeners: list[Listener] = [LoggingListener()]
        if progress:
            from polyomic.terminal import ProgressBarListener  # only progress bars need rich

            listeners.append(stack.enter_context(ProgressBarListener()))
        if listener is not None:
            listeners.append(listener)
        monitor = StudyMonitor(listeners, cancellation or CancellationToken())
        return run_study(cohort, config, user_models=user_models, monitor=monitor, store=store)


@limit_threads()
def run_study(
    cohort: Cohort,
    config: StudyConfig,
    *,
    user_models: Mapping[str, Model] | None = None,
    monitor: StudyMonitor | None = None,
    store: str | PathLike[str] | None = None,
) -> Result:
    """Run the stages of a study with validated settings. `user_models` are the estimators that `run` was given."""
    monitor = monitor or StudyMonitor()
    with monitor.track_stage("planning"):
        annotations, promoters = read_gene_annotations(config, cohort)
        preprocessor = build_study_preprocessor(Preprocessor, config, promoters)
        plan, check_result, notes = plan_study(cohort, config, user_models or {}, preprocessor, annotations)
        arm_assignment = _check_arms(plan, check_result.check)
        if plan is not None:
            config = replace(config, folds=config.folds or DEFAULT_FOLD_COUNT)
        checked_study = CheckedStudy(config, check_result, annotations, monitor, notes)
    if plan is None:
        return build_unscored_result(checked_study, "run")
    study = _PlannedStudy(checked_study, plan)
    with open_worker_pool(study.plan.cohort, config, monitor) as workers:
        with monitor.track_stage("fitting"):
            comparison = study.compare_models(workers, store)
        with monitor.track_stage("refitting"):
            final_models = study.fit_final_models(comparison, workers)
        if arm_assignment is not None:
            with study.track_optional_stage("treatment analysis"):
                study.analyse_treatment(arm_assignment, comparison, final_models, workers)
        if config.markers:
            with study.track_optional_stage("marker analysis"):
                study.analyse_markers(comparison, workers)
        model_specs = comparison.list_fitted_model_specs()
        for name in config.experiments:
            with study.track_optional_stage(f"experiment '{name}'"):
                study.tables |= run_experiment(name, study.plan, model_specs, workers)
        if config.permutations:
            with study.track_optional_stage("permutation test"):
                study.tables |= run_permutation_test(study.plan, model_specs[0], config.permutations, workers)
    with study.track_optional_stage("analysis of decisions, subgroups, confounders and sites"):
        study.analyse_predictions(comparison)
    with monitor.track_stage("scoring"):
        result = study.build_result(comparison, final_models)
    for model in (result.model, result.saved_model, result.panel):
        if model is not None:
            model.about_["study_verdicts"] = get_primary_verdicts(result)
    return result


def check_study(cohort: Cohort, config: StudyConfig) -> tuple[Check, StudyConfig]:
    """Validate a study as `run_study` would, without fitting. Return the data check and the resolved settings."""
    annotations, promoters = read_gene_annotations(config, cohort)
    preprocessor = build_study_preprocessor(Preprocessor, config, promoters)
    if cohort.y is None:
        check_result, plan_notes = run_data_check(cohort, preprocessor), []
    else:
        plan, check_result, plan_notes = plan_study(cohort, config, {}, preprocessor, annotations)
        _check_arms(plan, check_result.check)
    checksums = compute_input_checksums(config)
    resolved_config = replace(resolve_config(config, check_result), checksums=checksums)
    shown_notes = [note for note in plan_notes if note.topic in (NO_SCORE_TOPIC, "pathways")]
    notes = [*check_result.check.notes, *shown_notes, *describe_changed_inputs(config, checksums)]
    return replace(check_result.check, notes=notes), resolved_config


def _check_arms(plan: EvaluationPlan | None, check: Check) -> ArmAssignment | None:
    """Return the assignment of a planned trial's arms, and add its warnings to `check`."""
    if plan is None or plan.cohort.roles.treatment is None:
        return None
    assignment = check_arms(plan)
    for issue in assignment.list_issues(plan.cohort.roles.treatment):
        check.add_warning(issue)
    return assignment


def _prefetch_score_tables(comparison: ModelComparison) -> object:
    return comparison.score_tables, comparison.added_value_table, comparison.confounders and comparison.confounder_table


class _PlannedStudy:
    """The state that the stages after planning share."""

    def __init__(self, study: CheckedStudy, plan: EvaluationPlan) -> None:
        self.study = study
        self.plan = plan
        self.config = study.config
        self.recorded_config = study.recorded_config
        self.tables: dict[str, pd.DataFrame] = {}
        #: Set only while the tests are computed ahead of their stage.
        self._marker_tests: MarkerTests | None = None
        self.marker_analysis: MarkerAnalysis | None = None
        #: The held-out benefit, by sample ID and repeat.
        self.benefits: pd.DataFrame | None = None

    def track_optional_stage(self, stage: str) -> AbstractContextManager[None]:
        return track_optional_stage(stage, self.study.monitor, self.study.notes)

    def compare_models(self, workers: WorkerPool, store: str | PathLike[str] | None) -> ModelComparison:
        cache = None if store is None else FitCache.from_plan(Path(store), self.plan, self.recorded_config.versions)
        n_samples, n_features = self.plan.cohort.shape
        if self.config.markers and workers.n_workers > 1 and n_samples * n_features <= _MAX_PREFETCHED_VALUE_COUNT:
            silent_monitor = replace(self.study.monitor, listeners=())
            self._marker_tests = marker_tests = MarkerTests(self.study, WorkerPool(1, silent_monitor))
            workers = replace(workers, prefetch=lambda: marker_tests.tables)
        fits = fit_all_models(self.plan, workers, explain_held_out if self.config.markers else None, cache)
        comparison = ModelComparison(self.plan, fits, self.study.check_result.confounders)
        self.study.add_notes([*comparison.build_selection_notes(), *comparison.build_failure_notes()])
        return comparison

    def fit_final_models(self, comparison: ModelComparison, workers: WorkerPool) -> FinalModels:
        final_models = fit_final_models(comparison, workers, self._get_model_metadata(), self.config.keep_samples)
        self.study.add_notes(final_models.notes)
        return final_models

    def analyse_treatment(
        self, assignment: ArmAssignment, comparison: ModelComparison, final_models: FinalModels, workers: WorkerPool
    ) -> None:
        result = analyse_treatment(self.plan, assignment, comparison.hypothesis_tests.adjustment_set, workers)
        self.tables |= result.tables
        self.benefits = result.predictions
        for model in (final_models.chosen, final_models.saved):
            if model is not None and model.predictor_.benefit_model is None:
                result.add_to_model(model, self.config.keep_samples or model is not final_models.saved)

    def analyse_markers(self, comparison: ModelComparison, workers: WorkerPool) -> None:
        marker_tests = self._marker_tests or MarkerTests(self.study, workers)
        self._marker_tests = None
        workers = replace(workers, prefetch=partial(_prefetch_score_tables, comparison))
        analysis = analyse_markers(marker_tests, comparison, workers)
        development_metrics = compute_development_metrics(analysis.evaluated_panel)
        analysis.panel.about_.update(self._get_model_metadata(), development=development_metrics)
        self.marker_analysis = analysis
        self.tables |= analysis.tables

    def analyse_predictions(self, comparison: ModelComparison) -> None:
        evaluated_panel = self.marker_analysis.evaluated_panel if self.marker_analysis else None
        self.tables |= build_evaluation_tables(self.config, comparison, evaluated_panel)

    def build_result(self, comparison: ModelComparison, final_models: FinalModels) -> Result:
        # Every result has this table, even if the optional stage that builds it failed.
        self.tables["added_value"] = comparison.added_value_table
        self.tables |= build_pathway_score_table(self.study)
        self.tables["held_out_samples"] = self.plan.cohort.build_metadata()
        predictions = comparison.build_prediction_table()
        self.tables["participant_flow"] = build_study_flow(self.plan.cohort, self.plan.task, predictions)
        if self.benefits is not None:
            predictions = predictions.join(self.benefits, on=["sample_id", "repeat"])
        return Result(
            **comparison.score_tables,
            predictions=predictions,
            headline=format_candidate_name(**comparison.primary_model.label),
            chosen=get_model_label(final_models.chosen),
            saved=None if final_models.saved is None else get_model_label(final_models.saved),
            settings=self.recorded_config.to_portable_dict(),
            tables=self.tables,
            panel=self.marker_analysis.panel if self.marker_analysis else None,
            model=final_models.chosen,
            saved_model=final_models.saved,
            check=self.marker_analysis.check if self.marker_analysis else self.study.check_result.check,
            notes=self.study.notes,
            study=self.recorded_config,
            local_jobs=1 if self.config.scheduler else self.config.jobs,
        )

    def _get_model_metadata(self) -> dict[str, Any]:
        """Return the provenance that model files record."""
        return {
            "versions": self.recorded_config.versions,
            "checksums": self.recorded_config.checksums,
            "seed": self.config.seed,
            "layouts": self.config.get_value_layouts(),
        }
