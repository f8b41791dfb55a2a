"""Cortical surface maps of atrophy rate and of outgoing influence."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from atrophygraph.core.errors import format_count
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import format_caption, join_sentences
from atrophygraph.report.effects import EFFECT_UNITS, get_effect_column, get_effects
from atrophygraph.report.figures.cortex import NO_REGION, assign_vertices, rasterize_view
from atrophygraph.report.figures.interval_plot import AXIS_HEIGHT, draw_interval_plot
from atrophygraph.report.figures.legend import (
    COLORBAR_HEIGHT,
    HEADING_HEIGHT,
    Legend,
    LegendEntry,
    draw_colorbar,
    draw_heading,
    draw_panel_title,
)
from atrophygraph.report.figures.page import MARGIN, MUTED_COLOR, TEXT_COLOR, Page, use_journal_style
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.nodes import build_anatomy_table, get_edge_indices

# Title, hemisphere, and whether the viewer is at the left.
_VIEWS = (
    ("Left lateral", "L", True),
    ("Left medial", "L", False),
    ("Right medial", "R", True),
    ("Right lateral", "R", False),
)
_MISSING_COLOR = (0.72, 0.72, 0.72, 1.0)
_TILE_SIZE = 2.6
_MAX_TILE_HEIGHT = 21
_MAX_PLOT_ROWS, _PLOT_ROW_HEIGHT = 20, 2.8


@dataclass(frozen=True)
class _Measure:
    """A value per node. `table` has `value`, `low` and `high`, in the order of the nodes."""

    title: str
    unit: str
    definition: str
    table: pd.DataFrame
    colormap: str

    def build_scale(self) -> ScalarMappable:
        """Return a sequential scale from zero, or a diverging one if any value is negative."""
        values = self.table["value"].dropna().to_numpy()
        limit = np.abs(values).max(initial=0) or 1
        if (values < 0).any():
            return ScalarMappable(Normalize(-limit, limit), "RdBu_r")
        return ScalarMappable(Normalize(0, limit), self.colormap)


@use_journal_style()
def draw_surface_maps(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw the first method's maps. If no region can be placed on the cortex, plot the same values by region."""
    primary, page = results[0], Page(settings)
    top = draw_heading(page, primary)
    nodes = build_anatomy_table(primary)
    vertex_nodes, note = assign_vertices(primary, nodes)
    is_on_surface = nodes.index.isin(np.concatenate(list(vertex_nodes.values())))
    measures = _list_measures(primary, nodes)
    for letter, measure in zip(ascii_lowercase, measures, strict=False):
        draw_panel_title(page, MARGIN, top, letter if len(measures) > 1 else "", measure.title, page.width)
        top += HEADING_HEIGHT
        if is_on_surface.any():
            top = _draw_map(page, measure, vertex_nodes, nodes[~is_on_surface], top)
        else:
            top = _draw_ranking(page, measure, nodes, top)
    if is_on_surface.any():
        tiles = "" if is_on_surface.all() else "Squares are regions off the surface (left, then right hemisphere)."
        note = join_sentences(["Inflated fsaverage5 surface.", note, "Gray has no value.", tiles])
    else:
        selection = f"The {_MAX_PLOT_ROWS} largest values are shown." if len(nodes) > _MAX_PLOT_ROWS else ""
        note = join_sentences(["No region could be placed on the cortex. Lines are 95% intervals.", selection])
    page.set_height(Legend(page, notes=[note]).draw(top))
    panels = [f"({letter}) {each.title}: {each.definition}" for letter, each in zip("ab", measures, strict=False)]
    page.caption = format_caption("Regional maps", primary, [*panels, note])
    return page


def compute_outgoing_influence(results: MethodResults) -> np.ndarray:
    """Sum each node's absolute effects over its outgoing directed edges, or count them if there are no effects."""
    edges = results.graph.edges
    magnitudes = np.nan_to_num(np.abs(get_effects(edges))) if get_effect_column(edges) else np.ones(len(edges))
    weights = magnitudes * (edges["kind"] == "directed").to_numpy()
    return np.bincount(get_edge_indices(results.graph)[:, 0], weights, len(results.graph.regions)).astype(float)


def _list_measures(results: MethodResults, nodes: pd.DataFrame) -> list[_Measure]:
    measures = []
    if results.change:
        change = results.change.table.set_index("name").reindex(nodes["name"]).reset_index()
        table = pd.DataFrame({"value": -change["mean"], "low": -change["ci_high"], "high": -change["ci_low"]})
        unit = f"Loss ({results.change.unit})"
        definition = f"the mean of the subjects' rates of loss ({results.change.unit}), without adjustment."
        measures.append(_Measure("Atrophy rate", unit, definition, table, "OrRd"))
    table = pd.DataFrame({"value": compute_outgoing_influence(results), "low": np.nan, "high": np.nan})
    if column := get_effect_column(results.graph.edges):
        unit = f"Summed effect ({EFFECT_UNITS[column]})"
        definition = f"the sum of the absolute effects of a region's outgoing edges ({EFFECT_UNITS[column]})."
    else:
        unit, definition = "Outgoing edges", "the number of a region's outgoing directed edges."
    title = "Outgoing influence" if table["value"].any() else "Outgoing influence (no directed edges found)"
    return [*measures, _Measure(title, unit, definition, table, "Blues")]


def _draw_map(
    page: Page, measure: _Measure, vertex_nodes: dict[str, np.ndarray], off_surface: pd.DataFrame, top: float
) -> float:
    """Draw four views, the tiles of the `off_surface` nodes and the color bar, and return the bottom."""
    scale, values = measure.build_scale(), measure.table["value"].to_numpy(dtype=float)
    colors = np.where(np.isnan(values)[:, None], _MISSING_COLOR, scale.to_rgba(values))
    pitch = (page.width - 2 * MARGIN) / len(_VIEWS)
    for index, (title, side, from_left) in enumerate(_VIEWS):
        image = _render_view(vertex_nodes[side], colors, side, from_left=from_left)
        width = pitch - 1.5
        height = width * image.shape[0] / image.shape[1]
        page.draw_image(image, MARGIN + index * pitch + 0.75, top, width, height)
        page.draw_text(MARGIN + (index + 0.5) * pitch, top + height + 1.8, title, 5.5, ha="center", color=MUTED_COLOR)
    bottom = top + height + 4
    if len(off_surface):
        bottom = _build_tiles(page, off_surface.assign(magnitude=np.abs(values[off_surface.index])), colors).draw(
            bottom
        )
    draw_colorbar(page, page.width / 2 - 25, bottom, 50, scale, measure.unit)
    return bottom + COLORBAR_HEIGHT + 1


def _render_view(vertex_nodes: np.ndarray, colors: np.ndarray, side: str, *, from_left: bool) -> np.ndarray:
    """Return an RGB image with each node's color, shading, and dark borders between regions."""
    view = rasterize_view(side, from_left=from_left)
    labels = view.sample_labels(vertex_nodes)
    image = np.ones((*labels.shape, 3))
    pixel_nodes = labels[view.mask]
    fills = np.where((pixel_nodes == NO_REGION)[:, None], _MISSING_COLOR, colors[pixel_nodes])
    image[view.mask] = fills[:, :3] * view.shading[:, None]
    image[(labels != np.roll(labels, 1, axis=0)) | (labels != np.roll(labels, 1, axis=1))] *= 0.5
    return (255 * image).round().astype(np.uint8)


def _build_tiles(page: Page, nodes: pd.DataFrame, colors: np.ndarray) -> Legend:
    """Return a square per node, with homologues side by side. Structures of low `magnitude` yield to the others."""

    def build_entry(structure: str) -> LegendEntry:
        members = nodes[nodes["structure"] == structure].sort_values("hemisphere")
        offsets = _TILE_SIZE * (members["hemisphere"] == "R").to_numpy()

        def draw_sample(page: Page, x: float, y: float) -> None:
            for index, offset in zip(members.index, offsets, strict=True):
                style = {
                    "facecolor": colors[index],
                    "edgecolor": TEXT_COLOR,
                    "linewidth": 0.3,
                    "gid": f"tile{x}-{y}-{index}",
                }
                page.add_element(Rectangle((x + offset, y - _TILE_SIZE / 2), _TILE_SIZE, _TILE_SIZE, **style))

        return LegendEntry(structure, offsets.max() + _TILE_SIZE + 0.8, draw_sample)

    entries = {structure: build_entry(structure) for structure in nodes["structure"].unique()}
    ranked = nodes.sort_values("magnitude", ascending=False, kind="stable")["structure"].unique().tolist()
    count, legend = len(ranked), Legend(page, list(entries.values()))
    while legend.height > _MAX_TILE_HEIGHT:
        count = int(0.85 * count)
        remainder = LegendEntry(f"and {format_count(len(ranked) - count, 'structure')} with smaller values")
        legend = Legend(page, [*(entries[structure] for structure in ranked[:count]), remainder])
    return legend


def _draw_ranking(page: Page, measure: _Measure, nodes: pd.DataFrame, top: float) -> float:
    """Plot the largest values with their intervals, and return the bottom."""
    labels = nodes["name"]
    if max(page.measure_text(label, 6) for label in labels) > 0.4 * page.width:  # truncated names may be identical
        labels = nodes["number"].map(str) + ": " + labels
    rows = pd.concat([labels, measure.table], axis=1).sort_values("value", ascending=False, kind="stable")
    rows = rows.head(_MAX_PLOT_ROWS)
    height = len(rows) * _PLOT_ROW_HEIGHT + AXIS_HEIGHT
    draw_interval_plot(page, rows, (MARGIN, top, page.width - 2 * MARGIN, height), measure.unit)
    return top + height + 1
