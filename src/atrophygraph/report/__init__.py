"""Stage 7: figures, exports and HTML pages. It presents results and estimates nothing.

The imports are lazy, so that planning a run or writing a table never loads Matplotlib.
"""

lazy from atrophygraph.report.descriptives import compute_regional_change, get_change_unit, profile_pairs
lazy from atrophygraph.report.exports import write_exports
lazy from atrophygraph.report.figures.palette import validate_figure_settings
lazy from atrophygraph.report.figures.registry import (
    FIGURES,
    draw_figure,
    list_default_figures,
    list_figure_files,
    write_figure,
)
lazy from atrophygraph.report.figures.saving import encode_data_url, save_figure
lazy from atrophygraph.report.html.pages import render_quality_page, render_report
lazy from atrophygraph.report.inputs import AtlasResults, MethodResults, Overlay, Quality, RegionalChange, Study

__all__ = [
    "FIGURES",
    "AtlasResults",
    "MethodResults",
    "Overlay",
    "Quality",
    "RegionalChange",
    "Study",
    "compute_regional_change",
    "draw_figure",
    "encode_data_url",
    "get_change_unit",
    "list_default_figures",
    "list_figure_files",
    "profile_pairs",
    "render_quality_page",
    "render_report",
    "save_figure",
    "validate_figure_settings",
    "write_exports",
    "write_figure",
]
