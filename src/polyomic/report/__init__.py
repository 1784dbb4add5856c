"""HTML reports and text conclusions, rendered from result tables."""

from dataclasses import dataclass

#: A point's x and y, as fractions of the figure's width and height from its top left, with its view and feature.
type LabelledPoint = tuple[float, float, str, str]

#: The topic of a note on a stage that failed after fitting. The report shows these at its top.
FAILED_STAGE_TOPIC = "failed stage"
MAX_FIGURE_PANELS = 24
#: Written beside the SVG files only on request, since they take several times as long.
EXPORT_FORMATS = ("pdf", "png")
#: Every figure that a report may have, listed here so that checking an output directory does not load matplotlib.
_VALIDATION_FIGURES = (
    *("class_rocs", "confusion", "agreement", "risk_groups", "calibration"),
    *("cutoff_roc", "precision_recall", "decision_curve", "cox", "subgroups"),
    *("treatment_effects", "treatment_outcomes", "treatment_curves", "participant_flow"),
)
STUDY_FIGURES = (
    *_VALIDATION_FIGURES,
    *("scores", "roc", "view_combinations", "sites", "learning_curve"),
    *("pathway_means", "pathway_importance"),
    *("principal_components", "projections", "components", "selector_maps"),
    *("volcano", "contrast_volcano", "marker_heat_map", "importance", "distributions", "panel_curve"),
    *("marker_survival", "hazard_ratios", "time_roc", "risk_map", "clusters", "enrichment"),
    *("circos", "network", "gene_changes"),
)
_EXPLORATION_FIGURES = (
    *("variance", "associations", "factors", "factor_loadings", "heat_map"),
    *("subtype_survival", "consensus", "principal_components", "participant_flow"),
)


@dataclass(frozen=True)
class RenderedFigure:
    """One panel of the figure `name`, as SVG."""

    name: str
    panel_number: int
    svg: str
    #: In CSS pixels.
    width: int
    alt_text: str
    labelled_points: list[LabelledPoint]
    #: Why the panel could not be drawn, in which case `svg` is empty.
    error: str | None = None


def get_figure_path(name: str, panel_number: int, file_format: str = "svg") -> str:
    """Return a panel's path within the output directory. Panels are numbered from 1."""
    suffix = f"_{panel_number}" if panel_number > 1 else ""
    return f"figures/{name}{suffix}.{file_format}"


def _list_report_files(figures: tuple[str, ...]) -> tuple[str, ...]:
    panel_numbers = range(1, MAX_FIGURE_PANELS + 1)
    return "report.html", *(get_figure_path(name, number) for name in figures for number in panel_numbers)


STUDY_REPORT_FILES = _list_report_files(STUDY_FIGURES)
VALIDATION_REPORT_FILES = _list_report_files(_VALIDATION_FIGURES)
EXPLORATION_REPORT_FILES = _list_report_files(_EXPLORATION_FIGURES)
#: Removed as outdated with the SVG files. They are listed apart, so that a user's own `roc.pdf` is no output conflict.
EXPORTED_FIGURE_FILES = tuple(
    get_figure_path(name, number, file_format)
    for name in dict.fromkeys((*STUDY_FIGURES, *_EXPLORATION_FIGURES))
    for number in range(1, MAX_FIGURE_PANELS + 1)
    for file_format in EXPORT_FORMATS
)
