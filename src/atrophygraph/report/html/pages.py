"""Render the templates."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from atrophygraph.core.errors import format_count
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import FAILED_CONTROL_WARNING
from atrophygraph.report.figures.meta_graph import MAX_PANELS, draw_panels
from atrophygraph.report.figures.page import Page
from atrophygraph.report.figures.registry import FIGURES, draw_figure
from atrophygraph.report.figures.saving import encode_data_url
from atrophygraph.report.html import charts, finding, tables
from atrophygraph.report.html.methods_text import compose_methods_text
from atrophygraph.report.html.network import serialize_atlas
from atrophygraph.report.inputs import Quality, Study
from atrophygraph.report.names import KIND_DESCRIPTIONS, get_method_title

_DIRECTORY = Path(__file__).parent
_FIGURE_WIDTH_MM = 183  # the page's figures fill its column, whatever `figures.width_mm` is


def render_report(study: Study) -> str:
    """Return the report, as one file that needs no network."""
    settings = study.figures.model_copy(update={"width_mm": _FIGURE_WIDTH_MM})
    has_several_atlases = len(study.atlases) > 1
    paragraphs, references = compose_methods_text(study)
    return _render_template(
        "report.html",
        study=study,
        synthetic=study.synthetic,
        figure_settings=settings,
        has_several_atlases=has_several_atlases,
        report_figures={name: spec for name, spec in FIGURES.items() if spec.report_title},
        atlas_comparison=_draw_atlas_comparison(study, settings),
        networks=[serialize_atlas(atlas, settings, show_atlas_name=has_several_atlases) for atlas in study.atlases],
        paragraphs=paragraphs,
        references=references,
    )


def render_quality_page(
    atlases: Sequence[Quality], images: Mapping[str, str], settings: FigureSettings, *, synthetic: bool
) -> str:
    """Return the private page. `images` maps each segmented subject to a QC image's path, relative to the page."""
    values = {"atlases": atlases, "images": images, "figure_settings": settings, "synthetic": synthetic}
    return _render_template("quality.html", **values)


def _draw_atlas_comparison(study: Study, settings: FigureSettings) -> Page | None:
    panels = {atlas.name: atlas.primary for atlas in study.atlases[:MAX_PANELS] if len(atlas.primary.meta.groups) > 1}
    return draw_panels(panels, settings) if len(panels) > 1 else None


def _render_template(name: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(_DIRECTORY / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": format_count,
        "format_cell": tables.format_cell,
        "get_method_title": get_method_title,
        "to_frame": pd.DataFrame,
        "encode_data_url": encode_data_url,
    }
    environment.globals |= {
        "charts": charts,
        "finding": finding,
        "tables": tables,
        "draw_figure": draw_figure,
        "read_asset": _read_asset,
        "FAILED_CONTROL_WARNING": FAILED_CONTROL_WARNING,
        "KIND_DESCRIPTIONS": KIND_DESCRIPTIONS,
    }
    return environment.get_template(name).render(values)


def _read_asset(name: str) -> Markup:
    return Markup((_DIRECTORY / "assets" / name).read_text(encoding="utf-8"))
