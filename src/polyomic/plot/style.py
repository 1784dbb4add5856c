"""The colours, markers and matplotlib settings that all figures share."""

import warnings
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import matplotlib as mpl
from matplotlib.collections import Collection
from matplotlib.typing import LineStyleType

#: The colour-blind-safe palette of Okabe and Ito, with wine instead of black, which is reserved for the primary model.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#F0E442")
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE = COLOURS[:6]
FOREGROUND_COLOUR = "#000000"
GREY = "#6F777F"
LIGHT_GREY = "#C9CED3"
#: In points, at the figure's printed size. It is the smallest size that most journals accept.
FONT_SIZE = 7
#: The resolution of PNG files and of rasterised layers, which is the usual minimum of journals.
RASTER_DPI = 300
#: A layer with more points than this is rasterised, which keeps vector files small and fast to write.
MAX_VECTOR_POINTS = 150
#: The view and feature of the first points of a scatter plot, which the report shows on hover.
POINT_LABELS: WeakKeyDictionary[Collection, list[tuple[str, str]]] = WeakKeyDictionary()

_MARKERS = "os^DvPX*"
#: None of these is the short dotted pattern of reference lines.
_LINE_STYLES: tuple[LineStyleType, ...] = (
    "-",
    (0, (4, 1.2)),
    (0, (5, 1, 1, 1)),
    (0, (1.8, 0.8)),
    (0, (8, 1.5)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (2.5, 2.5)),
)
_RC_PARAMS: dict = {
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # as in SVG and PDF, so that one layout serves every format
    # Text is measured in the font that matplotlib ships. An SVG viewer without it takes a narrower one, which fits.
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE + 1,
    "axes.labelsize": FONT_SIZE + 1,
    "xtick.labelsize": FONT_SIZE,
    "ytick.labelsize": FONT_SIZE,
    "legend.fontsize": FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2.5), ("width", 0.6), ("pad", 2))},
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.35,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.dpi": RASTER_DPI,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # embedded TrueType, whose text can be edited
}


class GroupStyle(NamedTuple):
    """How a class, view or model is drawn. The marker and the line style repeat what the colour says."""

    colour: str
    marker: str = "o"
    line_style: LineStyleType = "-"


#: Of the primary model and the covariate model, wherever models are curves.
PRIMARY_STYLE = GroupStyle(FOREGROUND_COLOUR)
COVARIATE_STYLE = GroupStyle(ORANGE, line_style=_LINE_STYLES[5])


@contextmanager
def use_plot_style() -> Generator[None]:
    """Apply the library's matplotlib settings, as a context manager or a decorator."""
    # The viewer renders the text of an SVG, so a glyph that matplotlib's font lacks does no harm.
    with mpl.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


def make_group_styles(names: Iterable[object], colours: tuple[str, ...] = COLOURS) -> dict[str, GroupStyle]:
    """Assign styles to the distinct `names` in their order. Once `colours` repeat, they get other markers and lines."""
    return {
        name: GroupStyle(
            colours[index % len(colours)],
            _MARKERS[(index + index // len(_MARKERS)) % len(_MARKERS)],
            _LINE_STYLES[index % len(_LINE_STYLES)],
        )
        for index, name in enumerate(dict.fromkeys(map(str, names)))
    }


def make_view_styles(views: Iterable[str]) -> dict[str, GroupStyle]:
    """Assign styles to `views` in sorted order, starting with the colours that two classes do not use."""
    return make_group_styles(
        sorted(set(views)), (GREEN, ORANGE, SKY_BLUE, COLOURS[6], PURPLE, BLUE, VERMILION, COLOURS[7])
    )


def compute_marker_area(n_points: int) -> float:
    """Return a scatter plot's marker area in square points, which shrinks as `n_points` grows."""
    return min(20, 3 + 1400 / max(n_points, 1))
