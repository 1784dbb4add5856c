"""The result of a supervised study, and saving it."""

from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from polyomic.findings.files import (
    STUDY_ARTEFACT_FILES,
    STUDY_TABLE_FILES,
    list_result_files,
    read_findings,
    write_findings,
)
from polyomic.findings.output_directory import OutputDirectory
from polyomic.findings.study import Command, Findings
from polyomic.report import EXPORTED_FIGURE_FILES, STUDY_REPORT_FILES
from polyomic.report.conclusions import format_conclusions
from polyomic.report.html import render_notebook_html, write_report
from polyomic.report.saving import WORKBOOK_FILE, PageWriter
from polyomic.report.tables import format_overview_table
from polyomic.report.workbook import write_workbook
from polyomic.study.config import StudyConfig
from polyomic.study.saving import REPORT_FILE, check_output_directory, save_outputs
from polyomic.study.study_file import CONFIG_FILE_NAMES

if TYPE_CHECKING:
    from polyomic.models import Model
    from polyomic.models.panel import Panel

#: Every file that a result may have.
STUDY_OUTPUT_FILES = (*STUDY_REPORT_FILES, WORKBOOK_FILE, *STUDY_TABLE_FILES, *STUDY_ARTEFACT_FILES, *CONFIG_FILE_NAMES)


@dataclass(frozen=True, repr=False)
class Result(Findings):
    """A study's `Findings`, with its models. Without scores, as from `find_markers`, each model is None.

    Attributes
    ----------
    model
        The model that inner cross-validation on all samples selected, fitted to all samples.
    saved_model
        The model in `model.polyomic`: the best that needs no training samples, unless `keep_samples` was set.
    panel
        The smallest panel within one standard error of the best, fitted to all samples.
    study
        The settings, as `study.toml` records them.

    Examples
    --------
    >>> cohort = polyomic.simulate(60).cohort(outcome="label")
    >>> result = polyomic.run(cohort, models="linear", folds=2, markers=False, jobs=1)
    >>> result.model.predict_proba(cohort).shape
    (60, 2)
    """

    model: Model | None
    saved_model: Model | None
    panel: Panel | None
    study: StudyConfig
    #: The number of workers that render the report. It is 1 after a study on a cluster.
    local_jobs: int | None

    def answers(self) -> list[str]:
        """Return the conclusions, as the command prints them.

        Returns
        -------
        list of str
            A sentence or two each.
        """
        return format_conclusions(self)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the tables, the models, `study.toml`, the report and the supplementary workbook.

        Parameters
        ----------
        folder : path
            The output directory.
        overwrite : bool
            Whether to replace what the same command wrote there before.

        Returns
        -------
        Path
            The path of the report.

        Raises
        ------
        polyomic.exceptions.ReportError
            If the report fails. The tables, the models and `study.toml` are saved by then.
        """
        from polyomic.parallel import start_workers  # joblib imports slowly
        from polyomic.report.parallel_rendering import render_figures_in_parallel

        destination = check_result_directory(Path(folder), self.study, self.command, overwrite=overwrite)
        # Read from the saved files, so that `polyomic report` gives identical output.
        get_findings = cache(partial(read_findings, destination.path))
        # Each export is written once: while the workers draw, if there are several, and otherwise after the report.
        export_writers: dict[str, PageWriter] = {
            WORKBOOK_FILE: cache(lambda directory: write_workbook(get_findings(), directory))
        }
        if "network" in self.tables:
            export_writers["network.graphml"] = cache(self._write_network)

        def write_page(directory: Path) -> None:
            findings = get_findings()
            figures = render_figures_in_parallel(
                findings, self.local_jobs, lambda: [write(directory) for write in export_writers.values()]
            )
            write_report(findings, figures, directory)

        with start_workers(self.local_jobs, ["polyomic.report.figures"]):
            return save_outputs(
                destination,
                outdated_files=[*STUDY_OUTPUT_FILES, *EXPORTED_FIGURE_FILES],
                write_tables=partial(write_findings, self),
                models={"model.polyomic": self.saved_model, "panel.polyomic": self.panel},
                page_writers={REPORT_FILE: write_page, **export_writers},
                config=self.study,
            )

    def _write_network(self, staging_directory: Path) -> None:
        from polyomic.findings.graphml import write_graphml  # networkx imports slowly

        write_graphml(self.tables["network"], self.tables["markers"], staging_directory / "network.graphml")

    def __repr__(self) -> str:
        return format_overview_table(self).to_string() if self.has_scores else "\n".join(self.answers())

    def _repr_html_(self) -> str:
        return render_notebook_html(self)


def check_result_directory(
    directory: Path, config: StudyConfig, command: Command, *, overwrite: bool
) -> OutputDirectory:
    """Return the output directory of `command`, or raise InputError if its result cannot be written there."""
    return check_output_directory(
        directory,
        command,
        STUDY_OUTPUT_FILES,
        config.list_input_paths(),
        overwrite=overwrite,
        unrecorded_files=list_result_files(directory, command, [*STUDY_REPORT_FILES, "study.toml"]),
    )
