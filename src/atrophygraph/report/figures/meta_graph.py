"""Figure 1: a panel per graph with the meta-regions in the same positions, and the onset order beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from string import ascii_lowercase

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_count
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import ONSET_CAPTION, SYNTHETIC_LABEL, describe_meta_graph, join_sentences
from atrophygraph.report.figures.arrows import DARK, GRAY, RED, Arrow, draw_arrows
from atrophygraph.report.figures.connectogram import Connectogram
from atrophygraph.report.figures.interval_plot import AXIS_HEIGHT, draw_interval_plot
from atrophygraph.report.figures.legend import (
    HEADING_HEIGHT,
    WARNING_HEIGHT,
    Legend,
    LegendEntry,
    build_arrow_entry,
    build_kind_entries,
    draw_control_warning,
    draw_panel_title,
    draw_synthetic_badge,
)
from atrophygraph.report.figures.page import LINE_HEIGHT, MARGIN, Page, use_journal_style
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.figures.ring import Ring
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.names import get_method_title

MAX_PANELS = len(ascii_lowercase) - 1
_GUTTER = 5.0
_MIN_CELL_WIDTH, _MIN_DIAMETER, _MAX_DIAMETER_FRACTION = 36, 26, 0.5
_ONSET_ROW_HEIGHT, _MAX_ONSET_ROWS = 3.2, 24


@dataclass(frozen=True)
class _Grid:
    """Equal cells, each with a title of `title_height` above a square drawing of side `diameter`."""

    column_count: int
    cell_width: float
    title_height: float
    diameter: float

    def get_corner(self, index: int) -> tuple[float, float]:
        row, column = divmod(index, self.column_count)
        return MARGIN + column * (self.cell_width + _GUTTER), row * (self.title_height + self.diameter + 1.5)

    def get_bottom(self, cell_count: int) -> float:
        return self.get_corner(cell_count - 1)[1] + self.title_height + self.diameter + 1.5


class _MetaRing:
    """Draws meta-region graphs on one ring and one scale. It has the interface of `Connectogram`."""

    def __init__(self, page: Page, results: Sequence[MethodResults], settings: FigureSettings, diameter: float) -> None:
        self.page, self.metas = page, [each.meta for each in results]
        self.groups = list(dict.fromkeys(group for meta in self.metas for group in meta.groups))
        self.ring, self.palette = Ring.fit(page, self.groups, diameter), Palette(self.groups, settings)
        self.max_count = max(int(meta.edges["count"].to_numpy().max(initial=1)) for meta in self.metas)

    def draw_panel(self, index: int, origin: np.ndarray) -> None:
        page, ring, meta = self.page, self.ring, self.metas[index]
        for (x, y), group, label in zip(ring.centers + origin, self.groups, ring.labels, strict=True):
            if group in meta.sizes:
                self.palette.draw_group_node(page, (x, y), ring.radius, group, f"group{len(page.main_axes.patches)}")
                page.draw_text(x, y, label, ring.font_size, ha="center")
        if meta.edges.empty:
            text = "No edges between groups" if meta.within_edges + meta.other_edges else "No edges found"
            lines = page.wrap_text(text, 2 * (float(np.linalg.norm(ring.centers[0])) - ring.radius - 1), ring.font_size)
            page.draw_lines(
                origin[0], origin[1] - len(lines) * ring.font_size * LINE_HEIGHT / 2, lines, ring.font_size, ha="center"
            )
            return
        edges = meta.edges.sort_values("count", ascending=False, kind="stable")  # thin arrows pass over thick ones
        pairs = [(self.groups.index(edge.source), self.groups.index(edge.target)) for edge in edges.itertuples()]
        rows = zip(edges["count"], edges["kind"], edges["against_reference"], strict=True)
        arrows = [self._build_arrow(*row) for row in rows]
        draw_arrows(page, ring.connect_nodes(pairs, arrows, origin), gid=f"edges{index}")

    def build_legend(self, note: str = "") -> Legend:
        edges = pd.concat([meta.edges[["kind", "against_reference"]] for meta in self.metas])
        counts = sorted({1, round((1 + np.sqrt(self.max_count)) ** 2 / 4), self.max_count}) if len(edges) else []
        entries: list[LegendEntry] = [
            build_arrow_entry(format_count(1, "region edge") if count == 1 else f"{count:,}", self._build_arrow(count))
            for count in counts
        ]
        if edges["against_reference"].any():
            entries.append(
                build_arrow_entry("Against the reference order", Arrow(width=0.9, color=RED, is_dashed=True))
            )
        entries += build_kind_entries(set(edges["kind"]) - {"directed"})
        return Legend(self.page, entries, notes=[note, self._format_key()])

    def describe_encoding(self) -> list[str]:
        reference = " < ".join(self.metas[0].reference)
        return [
            "An arrow stands for at least one edge between regions, and its width for how many.",
            f"Red dashed arrows run against the reference order ({reference}), which played no part in discovery."
            if len(self.metas[0].reference) > 1
            else "",
            self._format_key(),
        ]

    def _format_key(self) -> str:
        if not any(self.ring.labels):
            return "There are too many groups to label: see meta_edges.tsv."
        pairs = zip(self.ring.labels, self.groups, strict=True)
        return "; ".join(
            f"{label}, {group}".replace(" ", "\N{NO-BREAK SPACE}") for label, group in pairs if label != group
        )

    def _build_arrow(self, count: int, kind: str = "directed", is_against: bool = False) -> Arrow:
        scale = np.clip(self.ring.radius / 7.4, 0.6, 1.2)
        fraction = (np.sqrt(count) - 1) / max(np.sqrt(self.max_count) - 1, 1.5)
        color = DARK if kind == "directed" else GRAY
        return Arrow(
            kind=kind,
            width=scale * (0.6 + 2.3 * fraction),
            head_length=np.sqrt(scale) * (1.8 + 1.3 * fraction),
            color=RED if is_against else color,
            is_dashed=is_against,
        )


def draw_meta_graphs(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw a panel per method, and the onset order."""
    panels = {get_method_title(each.graph.method): each for each in results}
    return draw_panels(panels, settings, onset_order=results[0].onset_order)


def draw_group_comparison(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw a panel for each group of subjects that the first method's evidence compares."""
    primary = results[0]
    if not (comparison := primary.evidence.get("comparison")):
        return draw_panels({"Everyone (no groups were compared)": primary}, settings)
    panels = {}
    for group, subject_count in zip(comparison["groups"], comparison["people"], strict=True):
        graph = replace(primary.graph, edges=pd.DataFrame(comparison["graphs"][group]))
        meta = MetaGraph.from_json(comparison["metas"][group])
        if primary.meta.fails_negative_control:
            claims = tuple(replace(claim, holds=None) for claim in meta.claims)
            meta = replace(meta, fails_negative_control=True, claims=claims)
        panels[f"{group} ({subject_count:,} subjects)"] = replace(primary, graph=graph, meta=meta)
    title = get_method_title(primary.graph.method)
    note = f"{title}. {comparison['summary']} An arrow in one panel alone is no proof of a difference."
    return draw_panels(panels, settings, note=note)


@use_journal_style()
def draw_panels(
    panels: Mapping[str, MethodResults],
    settings: FigureSettings,
    *,
    onset_order: pd.DataFrame | None = None,
    note: str = "",
) -> Page:
    """Draw `panels` by title, with `note` under the legend. Without meta-regions, the panels show the regions."""
    if not 1 <= len(panels) <= MAX_PANELS:
        raise InputError(f"Figure 1 takes 1 to {MAX_PANELS} graphs, but got {len(panels)}.")
    page, results = Page(settings), list(panels.values())
    is_grouped = any(len(each.meta.groups) > 1 for each in results)
    onsets = _select_onset_rows(onset_order)
    legend_height = 8.0
    while True:  # the legend's height depends on the labels, which depend on the height that the legend leaves
        grid = _select_grid(page, results, len(onsets), page.max_height - legend_height)
        renderer = (_MetaRing if is_grouped else Connectogram)(page, results, settings, grid.diameter)
        legend = renderer.build_legend(note)
        if legend.height <= legend_height:
            break
        legend_height = legend.height
    letters = list(ascii_lowercase) if len(panels) > 1 or len(onsets) else [""]
    title_limit = page.width - MARGIN - (draw_synthetic_badge(page) if results[0].synthetic else 0)
    for index, (title, each) in enumerate(panels.items()):
        left, top = grid.get_corner(index)
        title_width = grid.cell_width if top else min(grid.cell_width, title_limit - left)
        draw_panel_title(page, left, top, letters[index], title, title_width)
        if each.meta.fails_negative_control:
            draw_control_warning(page, left, top + HEADING_HEIGHT, grid.cell_width)
        renderer.draw_panel(index, np.array([left + grid.cell_width / 2, top + grid.title_height + grid.diameter / 2]))
    page.set_height(_draw_footer(page, grid, len(panels), onsets, legend))
    subject = "meta-regions" if is_grouped else "regions, which have no grouping into meta-regions"
    opening = [f"The causal graph between {subject}.", f"{SYNTHETIC_LABEL}." if results[0].synthetic else ""]
    paragraphs = [join_sentences([*opening, *renderer.describe_encoding(), note])]
    paragraphs += [_describe_panel(letter, *panel) for letter, panel in zip(letters, panels.items(), strict=False)]
    if len(onsets):
        paragraphs.append(f"({letters[len(panels)]}) {ONSET_CAPTION}")
    page.caption = "\n\n".join(paragraphs)
    return page


def _select_onset_rows(onset_order: pd.DataFrame | None) -> pd.DataFrame:
    if onset_order is None or onset_order["lead_years"].isna().all():
        return pd.DataFrame()
    return onset_order[["group", "lead_years", "ci_low", "ci_high"]].head(_MAX_ONSET_ROWS)


def _compute_onset_height(row_count: int) -> float:
    return HEADING_HEIGHT + row_count * _ONSET_ROW_HEIGHT + AXIS_HEIGHT if row_count else 0


def _has_free_cell(grid: _Grid, panel_count: int, onset_row_count: int) -> bool:
    """Return whether the onset order fits into the last row of panels."""
    fits = _compute_onset_height(onset_row_count) <= grid.title_height + grid.diameter and grid.cell_width > 50
    return fits and panel_count % grid.column_count > 0


def _select_grid(page: Page, results: Sequence[MethodResults], onset_row_count: int, height: float) -> _Grid:
    """Return the grid with the largest drawings within `height`, which very many panels may exceed."""
    has_warning = any(each.meta.fails_negative_control for each in results)
    title_height = HEADING_HEIGHT + (WARNING_HEIGHT if has_warning else 0)
    grids = []
    for column_count in range(min(len(results) + bool(onset_row_count), int(page.width // _MIN_CELL_WIDTH)), 0, -1):
        cell_width = (page.width - 2 * MARGIN - (column_count - 1) * _GUTTER) / column_count
        row_count = ceil(len(results) / column_count)
        for reserved_height in (0, _compute_onset_height(onset_row_count)):
            max_diameter = (height - reserved_height) / row_count - title_height - 1.5
            diameter = min(max_diameter, cell_width, _MAX_DIAMETER_FRACTION * page.max_height)
            grid = _Grid(column_count, cell_width, title_height, diameter)
            if reserved_height or not onset_row_count or _has_free_cell(grid, len(results), onset_row_count):
                grids.append(grid)
    best = max(grids, key=lambda grid: grid.diameter)
    return replace(best, diameter=max(best.diameter, _MIN_DIAMETER))


def _draw_footer(page: Page, grid: _Grid, panel_count: int, onsets: pd.DataFrame, legend: Legend) -> float:
    """Draw the legend and the onset order, and return the bottom of the page."""
    bottom = legend.draw(grid.get_bottom(panel_count))
    if onsets.empty:
        return bottom
    if _has_free_cell(grid, panel_count, len(onsets)):
        (left, top), width = grid.get_corner(panel_count), grid.cell_width
        height = min(grid.title_height + grid.diameter, _compute_onset_height(2 * len(onsets)))
    else:
        left, top, width, height = MARGIN, bottom, page.width - 2 * MARGIN, _compute_onset_height(len(onsets))
    draw_panel_title(page, left, top, ascii_lowercase[panel_count], "Onset order", width)
    box = (left, top + HEADING_HEIGHT, width, height - HEADING_HEIGHT)
    draw_interval_plot(page, onsets, box, "Years before the mean onset (simultaneous 95% CI)")
    return max(bottom, top + height)


def _describe_panel(letter: str, title: str, results: MethodResults) -> str:
    edge_count = len(results.graph.edges)
    counts = f"{format_count(edge_count, 'edge')} between regions." if edge_count else "no edges found."
    return join_sentences([f"({letter})" if letter else "", f"{title}: {counts}", *describe_meta_graph(results.meta)])
