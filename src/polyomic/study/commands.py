"""Each command from its files to its saved result, for the command line and the app.

The imports are deferred, so that errors in the settings and the files are reported first.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyomic.events import StudyMonitor
from polyomic.preloading import preload_modules
from polyomic.study import preflight

if TYPE_CHECKING:
    from polyomic.findings.study import Check
    from polyomic.study.config import StudyConfig
    from polyomic.study.exploration import Exploration
    from polyomic.study.prediction import Prediction
    from polyomic.study.projection import Projection
    from polyomic.study.result import Result

_FIT_CACHE_NAME = ".fits"


def execute_check(config: StudyConfig, output_directory: Path | None, overwrite: bool) -> tuple[Check, Path | None]:
    """Check a study without fitting it. Return the data check, and the study file if `output_directory` is given."""
    from polyomic.findings.output_directory import OutputDirectory

    preflight.check_study_files(config)
    destination = None
    if output_directory is not None:
        destination = OutputDirectory(output_directory, "check", overwrite, config.list_input_paths())
        destination.check_writable(["identity.csv", "assumptions.csv"])
    preflight.check_evaluation_settings(config)
    preload_modules(["polyomic.io.cohort"])
    from polyomic.study.inputs import read_study_cohort

    cohort = read_study_cohort(config)
    preload_modules(["polyomic.study.workflow"])
    from polyomic.findings.csv_tables import write_result_table
    from polyomic.study.study_file import write_study_config
    from polyomic.study.workflow import check_study

    check, resolved_config = check_study(cohort, config)
    if destination is None:
        return check, None
    with destination.stage_files() as staging_directory:
        file_name = write_study_config(resolved_config, staging_directory, destination)
        write_result_table(check.identity, staging_directory / "identity.csv")
        write_result_table(check.assumptions, staging_directory / "assumptions.csv")
    return check, destination.path / file_name


def execute_run(config: StudyConfig, output_directory: Path, overwrite: bool, monitor: StudyMonitor) -> Result:
    """Run a supervised study, resuming from the fits that `output_directory` caches."""
    preflight.check_study_files(config)
    preflight.require_outcome(config)
    preflight.check_earlier_output(output_directory, "run", overwrite=overwrite)
    preflight.check_evaluation_settings(config)
    from polyomic.study.warm_up import warm_up_workers

    with warm_up_workers(config):
        with monitor.track_stage("reading"):
            preload_modules(["polyomic.io.cohort", "polyomic.study.result"])
            from polyomic.study.inputs import read_study_cohort
            from polyomic.study.result import check_result_directory

            check_result_directory(output_directory, config, "run", overwrite=overwrite)
            cohort = read_study_cohort(config)
            preload_modules(["polyomic.study.workflow"])
        from polyomic.study.workflow import run_study

        result = run_study(cohort, config, monitor=monitor, store=output_directory / _FIT_CACHE_NAME)
    with monitor.track_stage("saving"):
        result.save(output_directory, overwrite=overwrite)
    return result


def execute_marker_search(
    config: StudyConfig, output_directory: Path, overwrite: bool, monitor: StudyMonitor
) -> Result:
    """Search for markers without cross-validation."""
    preflight.check_study_files(config)
    preflight.require_outcome(config)
    preflight.check_earlier_output(output_directory, "markers", overwrite=overwrite)
    with monitor.track_stage("reading"):
        preload_modules(["polyomic.io.cohort", "polyomic.study.result"])
        from polyomic.study.inputs import read_study_cohort
        from polyomic.study.result import check_result_directory

        check_result_directory(output_directory, config, "markers", overwrite=overwrite)
        cohort = read_study_cohort(config)
        preload_modules(["polyomic.study.marker_workflow", "polyomic.report.figures"])
    from polyomic.study.marker_workflow import run_marker_search

    result = run_marker_search(cohort, config, monitor)
    with monitor.track_stage("saving"):
        result.save(output_directory, overwrite=overwrite)
    return result


def execute_exploration(
    config: StudyConfig, output_directory: Path, overwrite: bool, monitor: StudyMonitor
) -> Exploration:
    """Explore a cohort without its outcome."""
    preflight.validate_setting_values(config)
    preflight.require_views(config.views, config.data)
    preflight.check_input_paths(config.list_input_paths())
    preflight.check_earlier_output(output_directory, "explore", overwrite=overwrite)
    with monitor.track_stage("reading"):
        preload_modules(["polyomic.io.cohort"])
        from polyomic.study.inputs import read_exploration_cohort

        cohort = read_exploration_cohort(config)
        preload_modules(["polyomic.study.exploration", "polyomic.report.exploration_figures"])
        from polyomic.study.exploration import check_exploration_directory, run_exploration

    check_exploration_directory(output_directory, config, overwrite=overwrite)
    exploration = run_exploration(cohort, config, monitor=monitor)
    with monitor.track_stage("saving"):
        exploration.save(output_directory, overwrite=overwrite)
    return exploration


def execute_prediction(
    model_path: Path,
    output_directory: Path,
    overwrite: bool,
    monitor: StudyMonitor,
    *,
    views: Mapping[str, Any],
    samples: Path | None,
    data: Path | None,
    cell_type: str | None,
    layouts: Mapping[str, Any] | None,
    id: str | None,
    view_ids: Mapping[str, str],
    group: str | None,
    entry: str | None = None,
    weights: str | None = None,
    time: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    competing: str | None = None,
    **options: Any,
) -> Prediction | Projection:
    """Apply a saved model to the files of a cohort. `options` are those of `predict`."""
    preflight.validate_prevalence(options.get("prevalence"))
    preflight.require_views(views, data)
    preflight.check_input_paths([model_path, *map(Path, views.values()), *filter(None, [samples, data])])
    preflight.check_earlier_output(output_directory, "predict", overwrite=overwrite)
    preflight.validate_layouts(layouts or {})
    with monitor.track_stage("reading"):
        preload_modules(["polyomic.study.prediction"])
        from polyomic.predictor.persistence.model_files import load
        from polyomic.study import prediction

        prediction.check_prediction_directory(output_directory, [model_path], overwrite=overwrite)
        predictor = prediction.set_follow_up_columns(
            load(model_path), time=time, event=event, event_value=event_value, competing=competing
        )
        cohort = prediction.read_external_cohort(
            predictor,
            views,
            samples,
            data=data,
            cell_type=cell_type,
            id=id,
            view_ids=view_ids,
            group=group,
            entry=entry,
            weights=weights,
            layouts=layouts,
        )
    with monitor.track_stage("predicting"):
        result = prediction.predict(predictor, cohort, **options)
    with monitor.track_stage("saving"):
        replace(result, inputs=[*result.inputs, model_path]).save(output_directory, overwrite=overwrite)
    return result
