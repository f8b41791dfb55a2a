"""Save figures so that a rerun gives the same bytes."""

import io
from base64 import b64encode
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
lazy from fontTools import subset
lazy from fontTools.ttLib import TTFont

from atrophygraph.core.errors import InputError
from atrophygraph.core.settings import FigureSettings
from atrophygraph.io.files import atomic_write, write_text
from atrophygraph.report.figures.page import ASSETS, BUNDLED_FONT, METRIC_COMPATIBLE_FONTS, use_journal_style

MAX_PIXELS = 200_000_000


def save_figure(figure: Figure, stem: Path, settings: FigureSettings) -> list[Path]:
    """Write `stem.pdf` and each other format of `settings`, at the figure's exact size, and return the paths."""
    pixels = figure.get_size_inches().prod() * settings.dpi**2
    if pixels > MAX_PIXELS and {"png", "tiff"} & set(settings.formats):
        raise InputError(
            f"figures.width_mm and figures.dpi ask for {pixels / 1e6:.0f} million pixels, and the limit is "
            f"{MAX_PIXELS / 1e6:.0f} million. Lower figures.dpi, or set figures.formats to [pdf, svg]."
        )
    paths = [Path(f"{stem}.{suffix}") for suffix in settings.formats]
    for suffix, path in zip(settings.formats, paths, strict=True):
        if suffix == "svg":
            write_text(path, format_svg(figure))
            continue
        with atomic_write(path) as partial, use_journal_style():
            if suffix == "pdf":
                figure.savefig(partial, format=suffix, dpi=settings.dpi, metadata={"CreationDate": None})
            else:
                _render_rgb(figure, settings.dpi).save(partial, suffix, dpi=(settings.dpi,) * 2, compression="tiff_lzw")
    return paths


def _render_rgb(figure: Figure, dpi: int) -> Image.Image:
    """Render without an alpha channel, which journals reject."""
    canvas, original_dpi = FigureCanvasAgg(figure), figure.dpi
    figure.set_dpi(dpi)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    figure.set_dpi(original_dpi)
    return image


def encode_data_url(figure: Figure) -> str:
    """Return a figure as an SVG image. As an image it can run no script, and its IDs cannot clash with another's.

    It embeds the bundled font, without which a browser that lacks Arial would draw text too wide for the layout.
    """
    svg = format_svg(figure).replace("</style>", f"{_format_font_faces()}</style>", 1)
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


@cache
def _format_font_faces() -> str:
    """Return CSS rules with the bundled font's Latin-1 glyphs."""
    rules = []
    for style, weight in (("Regular", 400), ("Bold", 700)):
        with TTFont(ASSETS / f"LiberationSans-{style}.ttf", recalcTimestamp=False) as font:
            subsetter = subset.Subsetter(subset.Options(hinting=False, drop_tables=["FFTM", "GSUB", "GPOS", "GDEF"]))
            subsetter.populate(unicodes=[*range(0x20, 0x100), ord("\N{MINUS SIGN}"), ord("…")])
            subsetter.subset(font)
            font.flavor = "woff"
            font.save(content := io.BytesIO())
        source = f"url(data:font/woff;base64,{b64encode(content.getvalue()).decode()})"
        rules.append(f"@font-face{{font-family:'{BUNDLED_FONT}';font-weight:{weight};src:{source}}}")
    return "".join(rules)


def format_svg(figure: Figure) -> str:
    """Return the figure as SVG. That format embeds no font, so it names those that a reader is likely to have."""
    with use_journal_style():
        figure.savefig(content := io.StringIO(), format="svg", metadata={"Date": None})
    families = ", ".join(f"'{name}'" for name in (*METRIC_COMPATIBLE_FONTS, BUNDLED_FONT))
    return content.getvalue().replace(f"'{BUNDLED_FONT}'", families)
