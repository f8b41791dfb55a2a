"""The connected regions at their true coordinates, in three views of nilearn's glass brain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from nilearn.plotting.glass_brain import plot_brain_schematics

from atrophygraph.core.errors import format_count
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import format_caption, join_sentences
from atrophygraph.report.figures.arrows import build_arc, clip_to_circles, draw_arrows
from atrophygraph.report.figures.edge_style import EdgeStyle
from atrophygraph.report.figures.legend import (
    Legend,
    build_group_entries,
    draw_heading,
    format_label_key,
    select_label_key,
)
from atrophygraph.report.figures.page import MARGIN, MUTED_COLOR, Page, use_journal_style
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.figures.region_graph import draw_region_graph
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.nodes import build_anatomy_table, get_edge_indices, rank_nodes

_FONT_SIZE, _LABEL_HEIGHT = 5, 2.0
_LABEL_DISTANCES = (0.3, 1.5, 3, 4.5, 6, 8)  # mm from the node's circle
_LABEL_ANGLES = np.radians([0, 180, 270, 90, 315, 225, 45, 135, 340, 200, 20, 160])
_AREA_PER_LABEL = 55  # mm² of the labeled view


@dataclass(frozen=True)
class _View:
    """A projection along `axis`: the MNI `columns` that run across and up, their limits in mm, and its side labels."""

    axis: str
    columns: tuple[str, str]
    x_limits: tuple[int, int]
    y_limits: tuple[int, int]
    sides: str

    @property
    def extent(self) -> np.ndarray:
        return np.abs([np.diff(self.x_limits)[0], np.diff(self.y_limits)[0]])

    def project(self, nodes: pd.DataFrame, corner: np.ndarray, scale: float) -> np.ndarray:
        """Return the nodes' page positions in a view whose top left is `corner`."""
        origin = np.array([self.x_limits[0], self.y_limits[1]])
        signs = np.array([np.sign(np.diff(self.x_limits)[0]), -1])
        return corner + scale * signs * (nodes[list(self.columns)].to_numpy() - origin)


_SAGITTAL = _View("x", ("y", "z"), (80, -114), (-78, 86), "AP")
_CORONAL = _View("y", ("x", "z"), (-97, 97), (-78, 86), "LR")
_AXIAL = _View("z", ("x", "y"), (-84, 84), (-114, 80), "LR")


@use_journal_style()
def draw_glass_brain(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw the first method's graph, with labels in the axial view. Without coordinates this is Figure 7."""
    primary = results[0]
    nodes = build_anatomy_table(primary)
    has_coordinates = nodes[["x", "y", "z"]].notna().all(axis=1)
    if not has_coordinates.any():
        return draw_region_graph(results, settings)
    page = Page(settings)
    top = draw_heading(page, primary)
    ranked_nodes = rank_nodes(primary.graph)
    shown = nodes.loc[ranked_nodes[has_coordinates.to_numpy()[ranked_nodes]]]
    labels = shown["abbreviation"] if (nodes["abbreviation"].str.len() <= 6).all() else shown["number"].map(str)
    max_labels = int(0.35 * page.width**2 / _AREA_PER_LABEL)
    shown = shown.assign(label=labels.where(np.arange(len(shown)) < max_labels, ""))
    palette = Palette(nodes["group"], settings)
    line_scale = float(np.interp(len(primary.graph.edges), [20, 200], [1, 0.5]) * np.sqrt(min(1, page.width / 183)))
    style = EdgeStyle([primary.graph.edges], 0.45 * line_scale, 1.6 * np.sqrt(line_scale))
    entries = [build_group_entries(shown["group"], palette), *style.build_legend_entries()]
    missing_count = int((~has_coordinates).sum())
    reserved_notes = [_describe_views(missing_count, has_unlabeled=True), select_label_key(page, shown)]
    max_height = page.max_height - top - Legend(page, *entries, notes=reserved_notes).height
    height, frames = _arrange_views(page.width, top, max_height)
    for view, corner, scale in frames:
        radius = float(np.clip(scale * np.interp(len(shown), [60, 400], [2.4, 1.4]), 0.4, 2))
        centers = view.project(nodes, corner, scale)
        _draw_graph(page, primary, shown, centers, radius, palette, style)
        for side, fraction in zip(view.sides, (0.05, 0.95), strict=True):
            x = corner[0] + fraction * scale * view.extent[0]
            page.draw_text(x, corner[1] + 2, side, 6, ha="center", color=MUTED_COLOR)
    bounds = np.concatenate([corner + np.array([0, 4]), corner + scale * view.extent])
    shown["label"] = _draw_labels(page, shown["label"].tolist(), centers[shown.index], radius, bounds)
    notes = _describe_views(missing_count, has_unlabeled=bool((shown["label"] == "").any()))
    page.set_height(Legend(page, *entries, notes=[notes, select_label_key(page, shown)]).draw(top + height))
    for frame in frames:
        _draw_schematic(page, *frame)
    page.caption = format_caption("Glass brain", primary, [*style.describe_encoding(), notes, format_label_key(shown)])
    return page


def _arrange_views(width: float, top: float, max_height: float) -> tuple[float, list[tuple[_View, np.ndarray, float]]]:
    """Stack two small views beside a large axial one. Return their height, and each one's corner and scale."""
    ratio = 2 * _SAGITTAL.extent[1] / _AXIAL.extent[1]
    total_extent = np.array([_SAGITTAL.extent[0] + ratio * _AXIAL.extent[0], 2 * _SAGITTAL.extent[1]])
    scale = float(min((width - 2 * MARGIN) / total_extent[0], max_height / total_extent[1]))
    corner = np.array([(width - scale * total_extent[0]) / 2, top])
    frames = [
        (_SAGITTAL, corner, scale),
        (_CORONAL, corner + scale * _SAGITTAL.extent * (0, 1), scale),
        (_AXIAL, corner + scale * _SAGITTAL.extent * (1, 0), ratio * scale),
    ]
    return scale * total_extent[1], frames


def _draw_schematic(page: Page, view: _View, corner: np.ndarray, scale: float) -> None:
    """Draw nilearn's outlines of `view`. The page must have its final height."""
    page_size, size = page.get_size_inches() * 25.4, scale * view.extent
    left, bottom = np.array([corner[0], page_size[1] - corner[1] - size[1]]) / page_size
    axes = page.add_axes((left, bottom, *(size / page_size)))
    axes.set_axis_off()
    plot_brain_schematics(axes, view.axis)
    for patch in axes.patches:
        patch.set(linewidth=max(0.25, 0.7 * scale * patch.get_linewidth()), edgecolor="#cfcfcf", clip_on=False)
    axes.set(xlim=view.x_limits, ylim=view.y_limits)


def _draw_graph(
    page: Page,
    results: MethodResults,
    shown: pd.DataFrame,
    centers: np.ndarray,
    radius: float,
    palette: Palette,
    style: EdgeStyle,
) -> None:
    for index, group in shown["group"].items():
        palette.draw_node(page, centers[index], radius, group, gid=f"region{len(page.main_axes.patches)}")
    arrows = [
        replace(arrow, points=clip_to_circles(build_arc(*centers[pair]), radius, radius))
        for pair, arrow in zip(get_edge_indices(results.graph), style.arrows, strict=True)
        if np.linalg.norm(np.diff(centers[pair], axis=0)) > 2.5 * radius  # a shorter edge shows in the other views
    ]
    draw_arrows(page, arrows, halo=False)


def _draw_labels(page: Page, labels: list[str], centers: np.ndarray, radius: float, bounds: np.ndarray) -> list[str]:
    """Put each label at the nearest free position within `bounds`. Return the labels, with "" where none was free."""
    directions = np.tile(np.column_stack([np.cos(_LABEL_ANGLES), np.sin(_LABEL_ANGLES)]), (len(_LABEL_DISTANCES), 1))
    distances = np.repeat(_LABEL_DISTANCES, len(_LABEL_ANGLES))
    occupied = np.hstack([centers - radius, centers + radius])
    drawn = []
    for label, center in zip(labels, centers, strict=True):
        half_size = np.array([page.measure_text(label, _FONT_SIZE) + 0.4, _LABEL_HEIGHT]) / 2
        anchors = center + directions * (radius + distances[:, None])
        positions = anchors + half_size * directions / np.abs(directions).max(axis=1, keepdims=True)
        low, high = positions - half_size, positions + half_size
        overlaps = ((low[:, None] < occupied[:, 2:]) & (high[:, None] > occupied[:, :2])).all(axis=2).any(axis=1)
        is_free = ~overlaps & (low >= bounds[:2]).all(axis=1) & (high <= bounds[2:]).all(axis=1)
        drawn.append(label if is_free.any() else "")
        if drawn[-1]:
            best = is_free.argmax()
            occupied = np.vstack([occupied, [*low[best], *high[best]]])
            background = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 0.2}
            x, y = positions[best]
            page.draw_text(x, y, label, _FONT_SIZE, ha="center", bbox=background)
            page.draw_segments([[center, anchors[best]]], MUTED_COLOR, 0.25, zorder=3)
    return drawn


def _describe_views(missing_count: int, *, has_unlabeled: bool) -> str:
    conditions = {
        "Regions with edges, at their centroids, from the left, from behind and from above.": True,
        "Labels go to the regions of the highest-ranked edges, where there is space.": has_unlabeled,
        f"Not drawn: {format_count(missing_count, 'region')} without coordinates, and their edges.": missing_count,
    }
    return join_sentences(sentence for sentence, applies in conditions.items() if applies)
