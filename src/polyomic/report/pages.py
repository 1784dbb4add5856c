"""Rendering a template as one HTML file that needs no network, and writing it with its figures."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from polyomic.exceptions import OutputWarning, redact_error_message
from polyomic.formatting import join_words
from polyomic.markup import escape_control_characters
from polyomic.report import FAILED_STAGE_TOPIC, RenderedFigure, get_figure_path
from polyomic.report.setting_markup import mark_up_settings
from polyomic.stats.multitest import MAX_Q_VALUE, SIGNIFICANCE_LEVEL

#: The modules of this package that templates call by name.
_TEMPLATE_MODULES = (
    *("added_value", "cells", "clinical", "conclusions", "gene_sets", "integration", "markers", "methods", "panel"),
    *("pathways", "treatment", "tripod"),
)


@dataclass(frozen=True)
class _LazyModule:
    """A module that is imported when a template first uses it, so that a prediction's page imports none."""

    _module_name: str

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module_name), name)


_JINJA_ENVIRONMENT = Environment(
    loader=PackageLoader("polyomic.report"),
    autoescape=True,
    finalize=mark_up_settings,
    undefined=StrictUndefined,
    optimized=False,  # each template is rendered once, so compiling takes longer than rendering
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATE_GLOBALS = {
    **{name: _LazyModule(f"polyomic.report.{name}") for name in _TEMPLATE_MODULES},
    "FAILED_STAGE_TOPIC": FAILED_STAGE_TOPIC,
    "MAX_Q_VALUE": MAX_Q_VALUE,
    "SIGNIFICANCE_LEVEL": SIGNIFICANCE_LEVEL,
}
_JINJA_ENVIRONMENT.filters["join_words"] = join_words
_JINJA_ENVIRONMENT.globals.update(_TEMPLATE_GLOBALS)  # pyrefly: ignore[no-matching-overload]


def render_template(template_name: str, figures: Collection[RenderedFigure], **context: object) -> str:
    """Render a template with `context`, the panels of `figures` by name, and the errors of those that failed."""
    panels_by_name: dict[str, list[RenderedFigure]] = {}
    for panel in sorted(figures, key=lambda panel: panel.panel_number):
        if panel.error is None:
            panels_by_name.setdefault(panel.name, []).append(panel)
    failures = [(label, redact_error_message(error)) for label, error in _list_failures(figures)]
    template = _JINJA_ENVIRONMENT.get_template(template_name)
    # The template appends to `sections`, from which it builds its navigation.
    page = template.render(context, figures=panels_by_name, figure_failures=failures, sections=[])
    return escape_control_characters(page)


def write_page(page: str, figures: list[RenderedFigure], directory: Path) -> None:
    """Write `page` as `report.html`, and each of `figures` as an SVG file."""
    for panel in figures:
        if panel.error is None:
            path = directory / get_figure_path(panel.name, panel.panel_number)
            path.parent.mkdir(exist_ok=True)
            path.write_text(panel.svg, encoding="utf-8")
    (directory / "report.html").write_text(page, encoding="utf-8")
    warn_of_failed_figures(figures, "report.html")


def warn_of_failed_figures(figures: Collection[RenderedFigure], page_name: str) -> None:
    """Issue an OutputWarning for each panel of `figures` that could not be drawn."""
    for label, error in _list_failures(figures):
        warnings.warn(f"Could not draw {label} for {page_name} ({error}).", OutputWarning, stacklevel=1)


def _list_failures(figures: Collection[RenderedFigure]) -> list[tuple[str, str]]:
    """Return the label and error of each failed panel, in an order that does not depend on the number of workers."""
    return sorted(
        (f"'{panel.name}'" + (f", panel {panel.panel_number}," if panel.panel_number > 1 else ""), panel.error)
        for panel in figures
        if panel.error is not None
    )
