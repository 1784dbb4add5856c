"""The checks of settings and paths that need no data. A command runs them before its slow imports and its reading."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyomic.exceptions import InputError, make_unreadable_file_error
from polyomic.findings.output_directory import OutputDirectory, read_manifest
from polyomic.formatting import join_words
from polyomic.messages import Setting
from polyomic.registry import get_method_spec, parse_selector_steps

if TYPE_CHECKING:
    from polyomic.study.config import ModelConfig, StudyConfig

_VIEWS_EXAMPLE = Setting("views", {"NAME": "PATH"})


def check_input_paths(paths: Iterable[Path]) -> None:
    """Raise InputError for the first of `paths` that does not exist."""
    for path in paths:
        try:
            path.stat()
        except OSError as error:
            raise make_unreadable_file_error(path, error) from error


def check_earlier_output(directory: Path, command: str, *, overwrite: bool) -> None:
    """Raise InputError if `directory` is not writable, or has a report that `command` may not replace.

    Each command checks all its files later, since their names take slow imports.
    """
    OutputDirectory(directory, command, overwrite).check_writable(read_manifest(directory).keys() & {"report.html"})


def require_views(views: Mapping[str, Any], data: Path | None) -> None:
    """Raise InputError if neither `views` nor `data` names a file."""
    if data is None and not views:
        raise InputError(
            t"Name the tables, with {_VIEWS_EXAMPLE}. If one file holds the views and the samples, give it as "
            t"{Setting('data', 'PATH')}.",
            code="missing_setting",
        )


def require_sample_table(config: StudyConfig) -> None:
    """Raise InputError if a supervised study has no views, or has several and no sample table."""
    require_views(config.views, config.data)
    if config.data is None and config.samples is None and len(config.views) > 1:
        raise InputError(
            t"Name the sample table, with {Setting('samples', 'PATH')} or in a study file.", code="missing_setting"
        )


def require_outcome(config: StudyConfig) -> None:
    """Raise InputError if `config` names no outcome."""
    from polyomic.data.roles import make_no_outcome_error

    if config.outcome is None and config.time is None:
        raise make_no_outcome_error()


def validate_layouts(layouts: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise InputError for an unknown key or an invalid value in any of `layouts`."""
    for layout in layouts.values():
        from polyomic.io.options import parse_layout_options

        parse_layout_options(layout)


def validate_prevalence(prevalence: float | None) -> None:
    """Raise InputError unless `prevalence` is None or strictly between 0 and 1."""
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(
            f"The prevalence is {prevalence:g}. Give a proportion between 0 and 1.",
            code="invalid_setting",
            setting="prevalence",
        )


def validate_setting_values(config: StudyConfig) -> None:
    """Raise InputError for an unknown model, selector, cut-off rule, assay type, imputation method or layout."""
    for name in config.models:
        if name != "all" and name not in config.parameters:
            get_method_spec(name)
    for selector in config.select:
        list(parse_selector_steps(selector))
    validate_layouts(config.layouts)
    if config.cutoff is not None:
        from polyomic.stats.metrics.thresholds import CutoffRule

        CutoffRule.from_setting(config.cutoff)
    if config.kinds or config.impute:
        from polyomic.preprocessing.normalisation import validate_preprocessing_options

        validate_preprocessing_options(config.kinds, config.impute)


def validate_model_tasks(config: StudyConfig) -> None:
    """Raise InputError for a registered model that does not support the task, if the settings determine that."""
    task = "survival" if config.time is not None and config.survival_groups is None else config.stated_task
    for name in config.models:
        if task is None or name == "all" or "estimator" in config.parameters.get(name, {}):
            continue
        supported_tasks = get_method_spec(name).tasks
        if task not in supported_tasks:
            raise InputError(
                t"{name} supports only {join_words(supported_tasks)}, not {task}. Take it out of {Setting('models')}.",
                code="unsupported",
            )


def validate_repeats(config: StudyConfig) -> None:
    """Raise InputError if folds that a column defines are to be repeated."""
    if isinstance(config.folds, str) and config.repeats > 1:
        raise InputError(
            t"The folds in the column {config.folds} are fixed. "
            t"Omit {Setting('repeats')}, or give {Setting('folds')} a number.",
            code="conflicting_settings",
        )


def require_gene_sets(config: StudyConfig) -> None:
    """Raise InputError if a selector has the step "pathways", and `config` names no gene sets."""
    steps = [name for selector in config.select for name, _ in parse_selector_steps(selector)]
    if "Pathways" in steps and not config.gene_sets:
        raise InputError(
            t"{Setting('select', 'pathways')} needs gene sets. Give a GMT file with {Setting('gene_sets', 'PATH')}.",
            code="missing_setting",
            setting="gene_sets",
        )


def validate_marker_selectors(config: ModelConfig) -> None:
    """Raise InputError for a selector that only a model could use."""
    for selector in config.select:
        if [name for name, _ in parse_selector_steps(selector)] not in ([], ["Pathways"]):
            raise InputError(
                t"A search for markers fits no model, so it has no use for the selector {selector}. "
                t"Omit it, or give {Setting('select', 'pathways')}.",
                code="invalid_setting",
                setting="select",
            )


def check_study_files(config: StudyConfig) -> None:
    """Run the checks of the settings and input files that `run`, `check` and `markers` share."""
    validate_setting_values(config)
    require_gene_sets(config)
    require_sample_table(config)
    check_input_paths(config.list_input_paths())


def check_evaluation_settings(config: StudyConfig) -> None:
    """Run the checks of the settings of a cross-validation. That of the device comes last, since it imports torch."""
    validate_model_tasks(config)
    validate_repeats(config)
    if config.device == "cuda":
        from polyomic.models.networks.device import resolve_device

        resolve_device(config.device)
