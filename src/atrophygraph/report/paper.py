"""The paper's Figures 5, 6 and 9, from a table of mean scores on its simulation."""

from collections.abc import Mapping
from itertools import product
from string import ascii_lowercase

import numpy as np
import pandas as pd

from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.figures.legend import HEADING_HEIGHT, Legend, draw_synthetic_badge
from atrophygraph.report.figures.page import MARGIN, MUTED_COLOR, Page
from atrophygraph.report.names import get_method_title
from atrophygraph.report.paper_chart import Chart, LineStyle

# Wong's colours for the methods of the paper, and grays for the others.
_METHODS = {
    "proxy": LineStyle("#D55E00", "o", 1.3),
    "proxy-published": LineStyle("#0072B2", "s", 1.1),
    "svar-fci": LineStyle("#009E73", "^"),
    "ng-em": LineStyle("#CC79A7", "D"),
    "pc-gce": LineStyle("#E69F00", "v"),
    "dynotears": LineStyle("#56B4E9", "P"),
    "granger": LineStyle("#333333", "o", 0.5, hollow=True),
    "temporal-pc": LineStyle("#777777", "s", 0.5, hollow=True),
    "mvpc": LineStyle("#777777", "D", 0.5, hollow=True),
    "var-lingam": LineStyle("#999999", "^", 0.5, hollow=True),
}
_STAGES = {
    "MAG": LineStyle("#009E73", "^"),
    "proxy-decided edges": LineStyle("#E69F00", "v"),
    "summary graph": _METHODS["proxy-published"],
}
_COLUMNS = {
    "F1, authors' scoring": ("authors", "f1"),
    "F1, strict": ("strict", "f1"),
    "Precision, strict": ("strict", "precision"),
    "Recall, strict": ("strict", "recall"),
}
_SWEEPS = {
    "k": "Subsampling factor k",
    "n": "Sample size n",
    "variables": "Variables d",
    "edge_probability": "Edge probability",
}
_SYMBOLS = {"n": "n", "k": "k", "variables": "d", "edge_probability": "edge probability"}
# The F1 of the authors' own implementation, read off Figure 5 of their poster.
_PUBLISHED = {"k": {2: 0.94, 3: 0.91, 4: 0.89, 5: 0.86}, "n": {600: 0.88, 1200: 0.94}}
_PUBLISHED_STYLE = LineStyle("#000000", "x", 0)
_LABEL_WIDTH, _GAP, _MAX_JITTER = 6.0, 3.0, 1.2  # mm: for the scores' labels, between panels, and of sideways shifts


def draw_figure5(scores: pd.DataFrame, settings: FigureSettings) -> Page:
    """Draw every method's accuracy against k and n."""
    title = "Accuracy by subsampling factor and sample size"
    return _draw_sweeps(_select_summary_graph(scores), "method", ("k", "n"), title, settings, show_published=True)


def draw_figure6(scores: pd.DataFrame, settings: FigureSettings) -> Page:
    """Draw the accuracy of each stage of the published algorithm."""
    title = "Stages of the proxy method, as published"
    note = " Proxy-decided edges are scored in the runs that needed the proxy test."
    scorings = set(scores.loc[scores["stage"] == "proxy-decided edges", "scoring"])
    if scorings == {"strict"}:
        note += (
            " It kept no true edge, so it has no score the authors' way, and its strict score is the share of those "
            "runs in which it rightly removed every edge."
        )
    return _draw_sweeps(scores[scores["method"] == "proxy-published"], "stage", ("k", "n"), title, settings, note=note)


def draw_figure9(scores: pd.DataFrame, settings: FigureSettings) -> Page:
    """Draw every method's accuracy against the size and density of the graph."""
    title = "Accuracy by size and density of the graph"
    return _draw_sweeps(_select_summary_graph(scores), "method", ("variables", "edge_probability"), title, settings)


FIGURES = {"figure5": draw_figure5, "figure6": draw_figure6, "figure9": draw_figure9}


def _select_summary_graph(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[scores["stage"] == "summary graph"]


def _draw_sweeps(
    scores: pd.DataFrame,
    line_column: str,
    sweeps: tuple[str, str],
    title: str,
    settings: FigureSettings,
    *,
    show_published: bool = False,
    note: str = "",
) -> Page:
    """Draw a row of panels for each sweep, with a line for each value of the column `line_column`."""
    page, styles = Page(settings), _METHODS if line_column == "method" else _STAGES
    scores = scores[scores["sweep"].isin(sweeps)]
    title_width = page.width - 2 * MARGIN - draw_synthetic_badge(page)
    page.draw_text(MARGIN, 3, page.truncate_text(title, title_width, 7, bold=True), 7, bold=True)
    min_score = min(np.floor(5 * scores[["f1", "precision", "recall"]].min(axis=None) - 0.1) / 5, 0.4)
    bottom = HEADING_HEIGHT
    for number, sweep in enumerate(sweeps):
        part = scores[scores["sweep"] == sweep]
        charts, bottom = _draw_axes_row(page, bottom, part, sweep, ascii_lowercase[number], max(min_score, 0))
        for chart, column in zip(charts, _COLUMNS.values(), strict=True):
            _plot_scores(chart, part, sweep, column, line_column, styles)
        if show_published:
            points = [(tick, f1, 0) for tick, f1 in _PUBLISHED[sweep].items() if tick in charts[0].ticks]
            charts[0].plot_points(np.reshape(points, (-1, 3)), _PUBLISHED_STYLE, 0, f"printed-{sweep}")
    entries = [style.build_legend_entry(get_method_title(name)) for name, style in styles.items()]
    if show_published:
        entries.append(_PUBLISHED_STYLE.build_legend_entry("Reported by Liu et al. (2023)"))
    bottom = Legend(page, entries).draw(bottom)
    lines = page.wrap_text(_format_caption(scores) + note, page.width - 2 * MARGIN, 5.5)
    page.set_height(page.draw_lines(MARGIN, bottom + 1, lines, 5.5, color=MUTED_COLOR) + MARGIN)
    return page


def _draw_axes_row(
    page: Page, top: float, scores: pd.DataFrame, sweep: str, letter: str, min_score: float
) -> tuple[list[Chart], float]:
    """Draw the empty panels of one sweep, in one row or on a narrow page in two, and return their bottom."""
    fixed = ", ".join(f"{symbol} = {scores[name].iloc[0]:g}" for name, symbol in _SYMBOLS.items() if name != sweep)
    page.draw_text(MARGIN, top + 2, letter, 7, bold=True)
    page.draw_text(MARGIN + _LABEL_WIDTH, top + 2, fixed, 6)
    rows = 1 if page.width >= 140 else 2
    columns = len(_COLUMNS) // rows
    pitch = (page.width - 2 * MARGIN - _LABEL_WIDTH + _GAP) / columns
    height, ticks = (1.15 * pitch if rows == 1 else 18), sorted(set(scores[sweep]))
    charts = []
    for title, (row, column) in zip(_COLUMNS, product(range(rows), range(columns)), strict=True):
        left, upper = MARGIN + _LABEL_WIDTH + column * pitch, top + 8.5 + row * (height + 12.5)
        charts.append(Chart(page, left, upper, pitch - _GAP, height, ticks, min_score))
        charts[-1].draw_axes(_SWEEPS[sweep], y_labels=column == 0)
        page.draw_text(left + (pitch - _GAP) / 2, upper - 3, title, 6, bold=True, ha="center")
    return charts, charts[-1].top + height + 8


def _plot_scores(
    chart: Chart,
    scores: pd.DataFrame,
    sweep: str,
    column: tuple[str, str],
    line_column: str,
    styles: Mapping[str, LineStyle],
) -> None:
    scoring, measure = column
    scores = scores[scores["scoring"] == scoring].sort_values(sweep)
    for (name, style), shift in zip(styles.items(), np.linspace(-_MAX_JITTER, _MAX_JITTER, len(styles)), strict=True):
        points = scores.loc[scores[line_column] == name, [sweep, measure, f"{measure}_se"]].to_numpy(dtype=float)
        chart.plot_points(points, style, shift, f"scores-{sweep}-{scoring}-{measure}-{name.replace(' ', '-')}")


def _format_caption(scores: pd.DataFrame) -> str:
    tuned = " Each baseline is tuned for each setting, on other seeds." if (scores["options"] != "").any() else ""
    seeds = scores.loc[(scores["scoring"] == "strict") & (scores["stage"] == "summary graph"), "runs"]
    fewer = f" ({seeds.min()} for the baselines where d > 5)" if seeds.min() < seeds.max() else ""
    return (
        f"The simulation of Liu et al. (2023), {seeds.max()} seeds per setting{fewer}: means and standard errors. "
        "The authors' scoring leaves out runs that crash, find no edge or have none to find; the strict scoring "
        f"counts every run.{tuned}"
    )
