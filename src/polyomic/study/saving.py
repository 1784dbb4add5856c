"""The steps that saving a study, an exploration and a prediction share."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from polyomic.findings.output_directory import OutputDirectory
from polyomic.predictor.persistence.model_files import save
from polyomic.report.saving import PageWriter, stage_before_pages
from polyomic.study.study_file import CONFIG_FILE_NAMES, write_study_config

if TYPE_CHECKING:
    from polyomic.models import Model
    from polyomic.predictor.predictor import Predictor
    from polyomic.study.config import StudyConfig

REPORT_FILE = "report.html"


def check_output_directory(
    directory: Path,
    command: str,
    output_files: Collection[str],
    input_paths: Collection[Path],
    *,
    overwrite: bool,
    unrecorded_files: Collection[str] = (),
) -> OutputDirectory:
    """Return the output directory of `command`, or raise InputError if `output_files` cannot be written there."""
    destination = OutputDirectory(directory, command, overwrite, input_paths, unrecorded_files)
    # A user's study file is no conflict, since the written one then takes another name.
    destination.check_writable([name for name in output_files if name not in CONFIG_FILE_NAMES])
    return destination


def save_outputs(
    destination: OutputDirectory,
    *,
    outdated_files: Collection[str],
    write_tables: Callable[[Path], None],
    models: Mapping[str, Model | Predictor | None],
    page_writers: Mapping[str, PageWriter],
    config: StudyConfig | None = None,
) -> Path:
    """Commit the tables, models and study file, then write the pages, and return the report's path.

    Parameters
    ----------
    destination : OutputDirectory
    outdated_files : collection of str
        Files of an earlier save, which are removed unless they are replaced.
    write_tables : callable
        Writes the tables into the directory that it is given.
    models : mapping
        The model for each file name. None writes no file.
    page_writers : mapping
        The function that writes each page, by file name.
    config : StudyConfig, optional
        The settings for `study.toml`.
    """
    with stage_before_pages(destination, outdated_files, page_writers) as staging_directory:
        write_tables(staging_directory)
        for file_name, model in models.items():
            if model is not None:
                save(model, staging_directory / file_name)
        if config is not None:
            write_study_config(config, staging_directory, destination)
    return destination.path / REPORT_FILE
