"""Measurement of text from its characters' advance widths, since shaping a string costs more than drawing it.

Kerning is ignored, which overestimates a width by about 1%.
"""

from functools import cache
from typing import Literal, override

from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import LoadFlags

from polyomic.plot.style import FONT_SIZE

POINTS_PER_INCH = 72
#: FreeType gives an unhinted advance in 16.16 fixed-point pixels.
_ADVANCE_SCALE = 2**16


class MeasuringRenderer(RendererBase):
    """A renderer that only measures text, in pixels at `dpi`. It is also a mixin for renderers at 72 dpi."""

    dpi: float = POINTS_PER_INCH

    @override
    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: bool | Literal["TeX"]
    ) -> tuple[float, float, float]:
        """Return the width of the line `s`, and zeros, for which matplotlib takes the font's ascent and descent."""
        return _measure_line(s, findfont(prop)) * prop.get_size_in_points() * self.dpi / POINTS_PER_INCH, 0, 0

    @override
    def points_to_pixels(self, points: float) -> float:  # pyrefly: ignore[bad-override]
        return points * self.dpi / POINTS_PER_INCH


@cache
def get_measuring_renderer(dpi: float) -> MeasuringRenderer:
    renderer = MeasuringRenderer()
    renderer.dpi = dpi
    return renderer


def measure_text_width(text: str) -> float:
    """Return the width in points of the longest line of `text`, at `FONT_SIZE`."""
    font_path = findfont(FontProperties())
    return FONT_SIZE * max(_measure_line(line, font_path) for line in text.split("\n"))


def _measure_line(line: str, font_path: str) -> float:
    return sum(_measure_character(character, font_path) for character in line)


@cache
def _measure_character(character: str, font_path: str) -> float:
    """Return the advance width in font sizes. A character that the font lacks gets 1, as an ideograph has."""
    font = get_font(font_path)
    if not (glyph_index := font.get_char_index(ord(character))):
        return 1
    font.set_size(POINTS_PER_INCH, POINTS_PER_INCH)
    return font.load_glyph(glyph_index, LoadFlags.NO_HINTING).linearHoriAdvance / _ADVANCE_SCALE / POINTS_PER_INCH
