"""Regenerating a report from its saved tables."""

from collections.abc import Generator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from polyomic.exceptions import ReportError, format_exception
from polyomic.findings.files import EXPLORATION_SUMMARY_FILE, list_result_files, read_exploration, read_findings
from polyomic.findings.output_directory import OutputDirectory
from polyomic.report import EXPLORATION_REPORT_FILES, STUDY_REPORT_FILES
from polyomic.report.exploration import write_exploration_report
from polyomic.report.html import write_report
from polyomic.report.workbook import regenerate_workbook


def regenerate_report(directory: str | PathLike) -> Path:
    """Replace the report, figures and workbook of the result in `directory`, and return the report's path."""
    directory = Path(directory)
    if (directory / EXPLORATION_SUMMARY_FILE).exists():
        explored = read_exploration(directory)
        output = OutputDirectory(directory, "explore", overwrite=True)
        with output.stage_files(EXPLORATION_REPORT_FILES) as stage, _translate_page_errors(directory):
            write_exploration_report(explored, stage)
        regenerate_workbook(explored, output)
    else:
        findings = read_findings(directory)
        from polyomic.report.figures import render_study_figures  # matplotlib loads slowly

        unrecorded_files = list_result_files(directory, findings.command, [*STUDY_REPORT_FILES, "study.toml"])
        output = OutputDirectory(directory, findings.command, overwrite=True, unrecorded_files=unrecorded_files)
        with output.stage_files(STUDY_REPORT_FILES) as stage, _translate_page_errors(directory):
            write_report(findings, render_study_figures(findings), stage)
        regenerate_workbook(findings, output)
    return directory / "report.html"


@contextmanager
def _translate_page_errors(directory: Path) -> Generator[None]:
    try:
        yield
    except Exception as error:
        raise ReportError(
            f"Could not write 'report.html' ({format_exception(error)}). Nothing in {directory} was changed. "
            "If a table there was edited, restore it."
        ) from error
