"""Rendering plots for a page: the SVG, its alternative text, and the positions of its labelled points."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NoReturn

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from polyomic.exceptions import format_exception
from polyomic.markup import escape_control_characters
from polyomic.plot.layout import ColumnFigure
from polyomic.plot.style import POINT_LABELS, RASTER_DPI, use_plot_style
from polyomic.plot.text_metrics import POINTS_PER_INCH, MeasuringRenderer
from polyomic.report import MAX_FIGURE_PANELS, LabelledPoint, RenderedFigure

#: Draws one panel. Drawing is deferred, so that a worker draws only its own panels.
type FigureFactory = Callable[[], Figure]
#: The name and the panels of each figure.
type FigureSpecs = Iterable[tuple[str, list[FigureFactory]]]

ALL_PANELS = slice(None)
#: A page shows a figure at 125% of its printed size, since text of 7 pt is small on a screen.
_CSS_PIXELS_PER_INCH = 120
#: In points. Within a grid cell of this size, only the first point is labelled.
_LABEL_GRID_SIZE = 3
_MAX_LABELLED_POINTS = 1200


class _SvgRenderer(MeasuringRenderer, RendererSVG):
    """An SVG renderer that reuses the layout's measurements of text."""


def make_single_panel(draw: Callable[..., object], result: object, *arguments: object) -> list[FigureFactory]:
    """Return one panel, which calls `draw(result, *arguments, ax=ax)`. A function of `polyomic.plot` sets its size."""

    def draw_panel() -> Figure:
        figure = ColumnFigure(dpi=POINTS_PER_INCH)
        draw(result, *arguments, ax=figure.add_axes((0, 0, 1, 1)))
        return figure

    return [draw_panel]


def make_panels(
    draw: Callable[..., object], result: object, argument_lists: Iterable[Iterable[object]]
) -> list[FigureFactory]:
    """Return a panel for each of `argument_lists`. Each is a separate figure, so that the page can reflow them."""
    try:
        return [
            make_single_panel(draw, result, *arguments)[0] for arguments in list(argument_lists)[:MAX_FIGURE_PANELS]
        ]
    except Exception as error:  # `argument_lists` may be a generator
        return [partial(_raise_error, error)]


def isolate_group(group_name: str, figures: FigureSpecs) -> FigureSpecs:
    """Yield `figures`. If listing them raises, end with one failing panel under `group_name`."""
    try:
        yield from figures
    except Exception as error:
        failing_panel: FigureFactory = partial(_raise_error, error)
        yield group_name, [failing_panel]


def list_panels(figures: FigureSpecs) -> list[tuple[str, int, FigureFactory]]:
    """Return each panel of `figures`, after its figure's name and its number from 1."""
    return [
        (name, number, panel)
        for name, panels in isolate_group("remaining figures", figures)
        for number, panel in enumerate(panels, start=1)
    ]


@use_plot_style()
def render_figures(figures: FigureSpecs, panel_slice: slice = ALL_PANELS) -> list[RenderedFigure]:
    """Render the panels in `panel_slice`. One that raises is returned with its `error`, which can be pickled."""
    return [_render_panel(*panel) for panel in list_panels(figures)[panel_slice]]


def render_svg(figure: Figure) -> str:
    """Return `figure` as an `<svg>` element without metadata."""
    buffer = io.StringIO()
    figure.dpi = POINTS_PER_INCH
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    svg_renderer = _SvgRenderer(figure.bbox.width, figure.bbox.height, buffer, image_dpi=RASTER_DPI, metadata=metadata)
    renderer = MixedModeRenderer(figure, figure.get_figwidth(), figure.get_figheight(), RASTER_DPI, svg_renderer)
    figure.draw(renderer)  # pyrefly: ignore[bad-argument-type]
    svg_renderer.finalize()
    document = buffer.getvalue()
    return escape_control_characters(document[document.index("<svg") :])


def _render_panel(name: str, number: int, draw_panel: FigureFactory) -> RenderedFigure:
    try:
        figure = draw_panel()
        # The IDs within an SVG are hashes of its elements, and must differ between the figures of a page.
        with rc_context({"svg.hashsalt": f"{name}_{number}"}):
            svg = render_svg(figure)
        alt_text = " ".join(map(_build_alt_text, figure.axes))
        width = round(_CSS_PIXELS_PER_INCH * figure.get_figwidth())
        return RenderedFigure(name, number, svg, width, alt_text, list(_locate_labelled_points(figure)))
    except Exception as error:
        message = format_exception(error)
        return RenderedFigure(name, number, svg="", width=0, alt_text="", labelled_points=[], error=message)


def _raise_error(error: Exception) -> NoReturn:
    raise error


def _build_alt_text(ax: Axes) -> str:
    legends = [child for child in ax.get_children() if isinstance(child, Legend)]
    row_labels = [] if ax.get_ylabel() or not ax.axison else [label.get_text() for label in ax.get_yticklabels()]
    parts = {
        "Plot": ax.get_title().replace("\n", ", "),
        "x-axis": ax.get_xlabel(),
        "y-axis": ax.get_ylabel(),
        "Rows": ", ".join(row_labels),
        "Legend": ", ".join(text.get_text() for legend in legends for text in legend.texts),
    }
    return " ".join(f"{name}: {text}." for name, text in parts.items() if text).replace("\n", " ")


def _locate_labelled_points(figure: Figure) -> Iterator[LabelledPoint]:
    for scatter in (collection for ax in figure.axes for collection in ax.collections if collection in POINT_LABELS):
        pixels = scatter.get_offset_transform().transform(
            np.asarray(scatter.get_offsets())[: len(POINT_LABELS[scatter])]
        )
        positions = figure.transFigure.inverted().transform(pixels)
        grid_cells = positions * figure.get_size_inches() * POINTS_PER_INCH // _LABEL_GRID_SIZE
        first_indices = np.sort(np.unique(grid_cells @ [1, 1j], return_index=True)[1])
        for index in first_indices[:_MAX_LABELLED_POINTS].tolist():
            x, y = positions[index].tolist()
            view, feature = POINT_LABELS[scatter][index]
            yield round(x, 4), round(1 - y, 4), view, feature
