"""Writing a saved result's figures as PDF and PNG files, beside the SVG files of its report."""

from os import PathLike
from pathlib import Path

from polyomic.findings.files import EXPLORATION_SUMMARY_FILE, read_exploration, read_findings
from polyomic.findings.output_directory import OutputDirectory
from polyomic.findings.redaction import redact_exploration
from polyomic.plot.style import use_plot_style
from polyomic.report import EXPORT_FORMATS, EXPORTED_FIGURE_FILES, get_figure_path
from polyomic.report.exploration_figures import list_exploration_figures
from polyomic.report.figures import list_study_figures
from polyomic.report.rendering import list_panels

#: Without the date, a file depends only on the result.
_METADATA = {"pdf": {"CreationDate": None}, "png": {}}


@use_plot_style()
def export_figures(directory: str | PathLike) -> Path:
    """Write each SVG figure of the study or exploration in `directory` in `EXPORT_FORMATS`. Return their directory."""
    directory = Path(directory)
    if (directory / EXPLORATION_SUMMARY_FILE).exists():
        command, figures = "explore", list_exploration_figures(redact_exploration(read_exploration(directory)))
    else:
        findings = read_findings(directory)
        command, figures = findings.command, list_study_figures(findings)
    with OutputDirectory(directory, command, overwrite=True).stage_files(EXPORTED_FIGURE_FILES) as stage:
        (stage / "figures").mkdir()
        for name, number, draw_panel in list_panels(figures):
            if (directory / get_figure_path(name, number)).exists():  # the report has warned of the others
                figure = draw_panel()
                for file_format in EXPORT_FORMATS:
                    figure.savefig(stage / get_figure_path(name, number, file_format), metadata=_METADATA[file_format])
    return directory / "figures"
