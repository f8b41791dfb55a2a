"""Figure 7: every region on a side view of the brain, with an arrow per edge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from atrophygraph.core.errors import format_count
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import format_caption, join_sentences
from atrophygraph.report.effects import rank_edges
from atrophygraph.report.figures import placement
from atrophygraph.report.figures.arrows import build_arc, clip_to_circles, draw_arrows
from atrophygraph.report.figures.brain_outline import BrainOutline
from atrophygraph.report.figures.edge_style import EdgeStyle
from atrophygraph.report.figures.labeling import Labeling, select_labels
from atrophygraph.report.figures.legend import (
    Legend,
    build_group_entries,
    draw_heading,
    format_label_key,
    select_label_key,
)
from atrophygraph.report.figures.page import MARGIN, Page, use_journal_style
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.figures.routing import NODE_CLEARANCE, route_edges
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.nodes import build_anatomy_table, get_edge_indices, sort_groups

MAX_ROUTED_EDGES = 500  # more cannot be followed however they are drawn
_MAX_HALO_EDGES = 300  # more halos would fragment the lines under them
_MAX_WITHOUT_COORDINATES = 6  # nodes that fit beside the brain


@dataclass(frozen=True)
class RegionLayout:
    """The geometry of Figure 7, in mm from the top left of its drawing.

    Attributes
    ----------
    nodes : DataFrame
        `build_anatomy_table`, with `left` and `top` (the circle's center), `radius` and `label`.
    brain : BrainOutline or None
        None in a non-anatomical layout.
    """

    nodes: pd.DataFrame
    brain: BrainOutline | None
    labeling: Labeling
    height: float


@use_journal_style()
def draw_region_graph(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw the first method's graph, in a non-anatomical layout if its regions have no coordinates."""
    primary, page = results[0], Page(settings)
    top = draw_heading(page, primary)
    available_height = page.max_height - top - MARGIN
    height = available_height - 24
    while True:  # the legend's height depends on the labels, which depend on the height that the legend leaves
        layout = _compute_layout(page, primary, height)
        palette, style = Palette(layout.nodes["group"], settings), _build_edge_style(primary, layout.labeling.gap)
        notes = _describe_layout(layout, primary, palette)
        legend = Legend(
            page,
            build_group_entries(layout.nodes["group"], palette),
            *style.build_legend_entries(),
            notes=[notes, select_label_key(page, layout.nodes)],
        )
        if layout.height + legend.height <= available_height:
            break
        height = available_height - legend.height - 0.1
    _draw_nodes(page, layout, palette, top)
    _draw_edges(page, layout, primary, style, top)
    page.set_height(legend.draw(top + layout.height + MARGIN))
    sentences = [*style.describe_encoding(), notes, format_label_key(layout.nodes)]
    page.caption = format_caption("The causal graph between regions", primary, sentences)
    return page


@use_journal_style()
def compute_region_layout(results: MethodResults, settings: FigureSettings) -> RegionLayout:
    """Place the regions as Figure 7 does, for another renderer."""
    page = Page(settings)
    return _compute_layout(page, results, page.max_height - 20)


def has_anatomical_layout(nodes: pd.DataFrame) -> bool:
    """Return whether enough of the nodes have coordinates to draw them on a brain."""
    return _count_without_coordinates(nodes) <= min(_MAX_WITHOUT_COORDINATES, len(nodes) // 2)


def _count_without_coordinates(nodes: pd.DataFrame) -> int:
    return int(nodes[["x", "y", "z"]].isna().any(axis=1).sum())


def _compute_layout(page: Page, results: MethodResults, height: float) -> RegionLayout:
    nodes = build_anatomy_table(results)
    ranked_edges = get_edge_indices(results.graph)[rank_edges(results.graph.edges)]
    box = np.array([page.width, min(height, page.width)])
    brain = None
    if has_anatomical_layout(nodes):
        xyz = nodes[["x", "y", "z"]].to_numpy()
        brain = BrainOutline.fit(page.width, height, margin=3)
        box[1] = brain.outline[:, 1].max()
        labeling = select_labels(page, nodes, ranked_edges, placement.compute_available_area(brain, xyz))
        centers = placement.place_on_brain(brain, xyz, labeling.radii, labeling.padded_radii, box)
    else:
        labeling = select_labels(page, nodes, ranked_edges, 0.7 * box.prod())
        order = np.argsort(nodes["group"].map(sort_groups(nodes["group"]).index).to_numpy(), kind="stable")
        ranks = np.argsort(order)
        radii = labeling.radii[order], labeling.padded_radii[order]
        centers = placement.place_without_anatomy(*radii, box, ranks[ranked_edges])[ranks]
        box[1] = (centers[:, 1] + labeling.radii).max() + 1
    nodes = nodes.assign(left=centers[:, 0], top=centers[:, 1], radius=labeling.radii, label=labeling.labels)
    return RegionLayout(nodes, brain, labeling, float(box[1]))


def _build_edge_style(results: MethodResults, gap: float) -> EdgeStyle:
    edges = results.graph.edges
    scale = np.interp(len(edges), [10, 40, 100, 300, 1000], [1.3, 1.05, 0.9, 0.65, 0.45])
    width, head_length = np.interp(gap, [1.7, 4], [0.36, 0.54]), np.interp(gap, [1.7, 4], [1.4, 2.1])
    return EdgeStyle([edges], float(scale * width), float(np.sqrt(scale) * head_length))


def _draw_nodes(page: Page, layout: RegionLayout, palette: Palette, top: float) -> None:
    if layout.brain:
        layout.brain.draw(page, np.array([0, top]))
    for node in layout.nodes.itertuples():
        center, gid = (node.left, top + node.top), f"region{node.number}"
        if node.label:
            palette.draw_node(page, center, node.radius, node.group, gid)
            color = palette.get_text_color(node.group)
            page.draw_text(*center, node.label, layout.labeling.font_size, ha="center", color=color)
        else:
            palette.draw_background_node(page, center, node.radius, node.group, gid)


def _draw_edges(page: Page, layout: RegionLayout, results: MethodResults, style: EdgeStyle, top: float) -> None:
    """Route the edges between labeled nodes around the circles, and draw the others as hairlines under them."""
    centers = layout.nodes[["left", "top"]].to_numpy() + np.array([0, top])
    radii, is_labeled = layout.labeling.radii, layout.labeling.is_labeled
    edge_indices = get_edge_indices(results.graph)
    is_foreground = is_labeled[edge_indices].all(axis=1)
    curves = [clip_to_circles(build_arc(*centers[pair]), *(radii[pair] + NODE_CLEARANCE / 2)) for pair in edge_indices]
    hairlines = [
        replace(style.arrows[row], points=curves[row], width=0.25, head_length=0.9, color="#d2d2d2")
        for row in np.flatnonzero(~is_foreground)
    ]
    draw_arrows(page, hairlines, gid="background-edges", halo=False, zorder=1.5, mark_zorder=1.5)
    rows = np.flatnonzero(is_foreground)
    curves = [curves[row] for row in rows]
    if len(rows) <= MAX_ROUTED_EDGES:
        labeled_indices = (np.cumsum(is_labeled) - 1)[edge_indices[rows]]
        curves = route_edges(centers[is_labeled], radii[is_labeled], labeled_indices, layout.labeling.gap)
    arrows = [replace(style.arrows[row], points=curve) for row, curve in zip(rows, curves, strict=True)]
    draw_arrows(page, arrows, gid="edges", halo=len(rows) <= _MAX_HALO_EDGES)


def _describe_layout(layout: RegionLayout, results: MethodResults, palette: Palette) -> str:
    nodes, is_labeled = layout.nodes, layout.labeling.is_labeled
    missing_count = _count_without_coordinates(nodes) if layout.brain else 0
    foreground_count = int(is_labeled[get_edge_indices(results.graph)].all(axis=1).sum())
    hairline_count = len(results.graph.edges) - foreground_count
    conditions = {
        "Side view, front at the left. Circles are moved apart from the regions' centroids.": layout.brain,
        "Positions are not anatomical.": layout.brain is None,
        f"At the bottom left: {format_count(missing_count, 'region')} without coordinates.": missing_count,
        "Dashed outlines only tell groups apart in gray.": nodes["group"][is_labeled].map(palette.outline_styles).any(),
        "A circle's size only fits its label.": nodes["radius"][is_labeled].nunique() > 1,
        "Dots are regions without edges.": not is_labeled.all() and not hairline_count,
        "The regions of the highest-ranked edges (by stability, then effect) are labelled. Dots are the others, "
        f"and hairlines their {format_count(hairline_count, 'edge')}.": hairline_count,
        "Arrows pass under circles.": foreground_count > MAX_ROUTED_EDGES,
    }
    return join_sentences(sentence for sentence, applies in conditions.items() if applies)
