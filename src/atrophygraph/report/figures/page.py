"""A figure of an exact size, on which everything is placed in millimetres and all text is plain text."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.image import AxesImage
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import FigureSettings

ASSETS = Path(__file__).parent / "assets"
MM_PER_POINT = 25.4 / 72
LINE_HEIGHT = 1.3 * MM_PER_POINT  # mm from line to line, per point of type
MARGIN = 1.5
TEXT_COLOR, MUTED_COLOR = "#1a1a1a", "#555555"
BUNDLED_FONT = "Liberation Sans"  # ships with the package, and has the metrics of the fonts below
METRIC_COMPATIBLE_FONTS = ("Arial", "Helvetica")
_FULL_WIDTH, _FULL_HEIGHT = 183, 170
_STYLE = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "atrophygraph"}


@contextmanager
def use_journal_style() -> Iterator[None]:
    """Override the user's Matplotlib rcParams, and keep text editable."""
    with matplotlib.style.context(["default", _STYLE, {"text.hinting": "no_hinting"}]):
        yield


def get_font_families(settings: FigureSettings) -> tuple[str, str]:
    """Return the primary font family and a fallback with wider glyph coverage."""
    return _resolve_font(settings.font), "DejaVu Sans"


def add_fallback_fonts(text: str, families: tuple[str, ...]) -> tuple[str, ...]:
    """Extend `families` with the installed fonts that `text` needs, as for Chinese."""
    fallbacks = [_find_font(character, families) for character in text if character > "ÿ"]
    return tuple(dict.fromkeys([*families, *fallbacks]))


class Page(Figure):
    """A Matplotlib figure that keeps its size and its editable text however it is saved, and shows in a notebook.

    `caption` holds the text to print under it.
    """

    def __init__(self, settings: FigureSettings) -> None:
        super().__init__(dpi=200, facecolor="white")
        FigureCanvasAgg(self)
        self.caption = ""
        self.width = settings.width_mm
        self.max_height = _FULL_HEIGHT * max(1, self.width / _FULL_WIDTH)
        self.families = get_font_families(settings)
        self.main_axes = self.add_axes((0, 0, 1, 1), zorder=1)
        self.main_axes.set_axis_off()
        self.set_height(self.max_height)

    def set_height(self, height: float) -> None:
        """Set the height in mm, keeping the origin at the top left."""
        self.set_size_inches(self.width / 25.4, height / 25.4)
        self.main_axes.set(xlim=(0, self.width), ylim=(height, 0))

    def add_element(self, artist: Artist) -> None:
        """Place an artist whose coordinates are in millimetres."""
        artist.set_transform(self.main_axes.transData)
        self.main_axes.add_artist(artist)
        artist.set_clip_on(False)

    def draw_text(self, x: float, y: float, text: str, size: float, *, bold: bool = False, **style: Any) -> None:
        """Write one line, with the middle of its capitals at height `y`."""
        font = _build_font(add_fallback_fonts(text, self.families), size, bold)
        style = {"color": TEXT_COLOR, "zorder": 6, **style}
        baseline = y + 0.35 * size * MM_PER_POINT
        text = _replace_control_characters(text)
        self.add_element(Text(x, baseline, text, fontproperties=font, parse_math=False, **style))

    def draw_lines(self, x: float, top: float, lines: list[str], size: float, **style: Any) -> float:
        """Write wrapped lines downwards from `top`, and return their bottom."""
        for number, line in enumerate(lines):
            self.draw_text(x, top + (number + 0.5) * size * LINE_HEIGHT, line, size, **style)
        return top + len(lines) * size * LINE_HEIGHT

    def draw_rotated_text(self, x: float, y: float, text: str, size: float, angle: float, **style: Any) -> None:
        """Draw one line, rotated counterclockwise by `angle` degrees about its anchor (`x`, `y`)."""
        offset = 0.35 * size * MM_PER_POINT
        x, y = x + offset * math.sin(math.radians(angle)), y + offset * (math.cos(math.radians(angle)) - 1)
        self.draw_text(x, y, text, size, rotation=angle, rotation_mode="anchor", **style)

    def draw_segments(self, lines: Sequence[Any], color: str, width: float, zorder: float = 2) -> None:
        """Draw polylines that are `width` points wide."""
        self.add_element(LineCollection(lines, colors=color, linewidths=width, zorder=zorder, capstyle="projecting"))

    def draw_image(self, pixels: np.ndarray, left: float, top: float, width: float, height: float) -> None:
        """Draw an RGB or RGBA array."""
        image = AxesImage(self.main_axes, extent=(left, left + width, top + height, top))
        image.set_data(pixels)
        self.add_element(image)

    def measure_text(self, text: str, size: float, *, bold: bool = False) -> float:
        """Return the width of one line."""
        return size * _measure_unit_width(_replace_control_characters(text), self.families, bold)

    def truncate_text(self, text: str, width: float, size: float, *, bold: bool = False) -> str:
        """Truncate `text` to `width` mm, with an ellipsis."""
        length = len(text)
        while length and (excess := self.measure_text(text, size, bold=bold) / width) > 1:
            length = min(length - 1, int(length / excess) + 1)
            text = f"{text[:length]}…"
        return text

    def wrap_text(self, text: str, width: float, size: float, *, bold: bool = False) -> list[str]:
        """Break `text` at plain spaces into lines that are at most `width` wide."""
        lines: list[str] = []
        line_width = width
        space = self.measure_text("n n", size, bold=bold) - self.measure_text("nn", size, bold=bold)
        for word in filter(None, _replace_control_characters(text).split(" ")):
            length = self.measure_text(word, size, bold=bold) + space
            if line_width + length > width:
                lines.append(word)
                line_width = length
            else:
                lines[-1] += f" {word}"
                line_width += length
        return [self.truncate_text(line, width, size, bold=bold) for line in lines]

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save as `Figure.savefig` does, in the journal style."""
        with use_journal_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def _replace_control_characters(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", text)


def _build_font(families: tuple[str, ...], size: float, bold: bool) -> FontProperties:
    return FontProperties(family=list(families), size=size, weight="bold" if bold else "normal")


@cache
def _measure_unit_width(text: str, families: tuple[str, ...], bold: bool) -> float:
    font = _build_font(add_fallback_fonts(text, families), 1, bold)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] * MM_PER_POINT


@cache
def _find_font(character: str, preferred: tuple[str, ...]) -> str:
    fonts = sorted(
        fontManager.ttflist, key=lambda font: (font.name not in preferred, "Sans" not in font.name, font.name)
    )
    upright = (font for font in fonts if font.style == "normal" and "Last Resort" not in font.name)
    return next((font.name for font in upright if _has_glyph(font.fname, character)), preferred[0])


def _has_glyph(file: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):  # a font that has been removed, or that FreeType cannot open
        return bool(get_font(file).get_char_index(ord(character)))
    return False


@cache
def _resolve_font(font: str) -> str:
    """Return the family to draw `font` with."""
    if BUNDLED_FONT not in fontManager.get_font_names():
        for file in sorted(ASSETS.glob("*.ttf")):
            fontManager.addfont(file)
    installed = {name.casefold(): BUNDLED_FONT for name in METRIC_COMPATIBLE_FONTS}
    installed |= {name.casefold(): name for name in fontManager.get_font_names()}
    if font.casefold() not in installed:
        similar = sorted({name for key, name in installed.items() if key[:3] == font.casefold()[:3]})
        examples = format_list(dict.fromkeys([*similar, *METRIC_COMPATIBLE_FONTS]))
        raise InputError(
            f"figures.font is {font!r}, which is not installed. Install it, or choose another, such as {examples}."
        )
    return installed[font.casefold()]
