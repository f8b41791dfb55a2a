"""The connectogram: regions on a circle by hemisphere and lobe, with an arrow per edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.patches import Wedge

from atrophygraph.core.meta_graph import OTHER
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import format_caption
from atrophygraph.report.effects import rank_edges
from atrophygraph.report.figures.arrows import draw_arrows, sample_bezier
from atrophygraph.report.figures.edge_style import EdgeStyle
from atrophygraph.report.figures.legend import (
    Legend,
    build_group_entries,
    draw_heading,
    format_label_key,
    select_label_key,
)
from atrophygraph.report.figures.page import MARGIN, MUTED_COLOR, TEXT_COLOR, Page, use_journal_style
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.nodes import build_anatomy_table, get_edge_indices, rank_nodes, sort_anatomically

_LABEL_PITCH = 2.15  # mm along the circle for a label of 5 points
_LOBE_GAP, _HEMISPHERE_GAP = 0.8, 4.0  # mm
_MAX_LABELED_FRACTION = 0.8  # of the circle, where only some regions are labeled
_MAX_LABEL_FRACTION = 0.19  # of the diameter
_FULL_DIAMETER = 150


class Connectogram:
    """Draws graphs over the same regions on one circle and one scale, in a square of side `diameter`."""

    def __init__(self, page: Page, results: Sequence[MethodResults], settings: FigureSettings, diameter: float) -> None:
        self.page, self.graphs, self.diameter = page, [each.graph for each in results], diameter
        nodes = build_anatomy_table(results[0])
        edge_indices = np.vstack([get_edge_indices(graph) for graph in self.graphs])
        nodes["degree"] = np.bincount(edge_indices.ravel(), minlength=len(nodes))
        labels, label_length = _select_label_text(page, nodes, _MAX_LABEL_FRACTION * diameter)
        self.outer_radius = diameter / 2 - label_length - 1
        self.inner_radius = self.outer_radius - float(np.clip(diameter / 55, 1.2, 3))
        circumference = 2 * np.pi * self.outer_radius
        ranked_nodes = pd.unique(np.concatenate([rank_nodes(graph) for graph in self.graphs]))
        self.nodes = _assign_angles(nodes.assign(label=labels), ranked_nodes, circumference)
        pitch = circumference * self.nodes["span"][self.nodes["label"] != ""].to_numpy().min(initial=360) / 360
        self.font_size = 6 if pitch > 2.8 and diameter > 100 else 5
        scale = np.interp(max(len(graph.edges) for graph in self.graphs), [10, 50, 300], [1.2, 1, 0.5])
        scale *= np.sqrt(min(1, diameter / _FULL_DIAMETER))
        self.style = EdgeStyle([graph.edges for graph in self.graphs], float(0.62 * scale), float(1.9 * np.sqrt(scale)))
        self.palette = Palette(nodes["lobe"], settings)

    def draw_panel(self, index: int, origin: np.ndarray) -> None:
        """Draw graph `index` around `origin`."""
        for node in self.nodes.itertuples():
            self._draw_node(node, origin)
        sides = set(self.nodes["hemisphere"])
        for side, text, sign in (("L", "Left", -1), ("R", "Right", 1)):
            if side in sides and {"L", "R"} <= sides:
                x, y = origin + self.diameter / 2 * np.array([sign, -0.92])
                self.page.draw_text(x, y, text, 6, bold=True, ha="left" if sign < 0 else "right")
        graph = self.graphs[index]
        if graph.edges.empty:
            self.page.draw_text(origin[0], origin[1], "No edges found", 6, ha="center")
            return
        first_row = sum(len(earlier.edges) for earlier in self.graphs[:index])
        curves = self._build_curves(get_edge_indices(graph))
        arrows = [
            replace(self.style.arrows[first_row + row], points=origin + curve) for row, curve in enumerate(curves)
        ]
        draw_arrows(self.page, [arrows[row] for row in rank_edges(graph.edges)[::-1]], gid=f"edges{index}", halo=False)

    def build_legend(self, note: str = "") -> Legend:
        """Return the legend, with `note` and the key to the labels."""
        lobes = build_group_entries(self.nodes["lobe"], self.palette)
        notes = [note, self._describe_labels(), select_label_key(self.page, self.nodes)]
        return Legend(self.page, lobes, *self.style.build_legend_entries(), notes=notes)

    def describe_encoding(self) -> list[str]:
        """Explain the drawing, for a caption."""
        is_anatomical = (self.nodes["hemisphere"] != "").any()
        order = "Regions are arranged by hemisphere and lobe, with the left hemisphere at the left."
        sentences = [order if is_anatomical else "", *self.style.describe_encoding()]
        if ((self.nodes["label"] != "") & (self.nodes["degree"] == 0)).any():
            sentences.append("Gray labels are regions without edges.")
        return [*sentences, self._describe_labels(), format_label_key(self.nodes)]

    def _describe_labels(self) -> str:
        unlabeled = self.nodes[self.nodes["label"] == ""]
        if unlabeled["degree"].any():
            return "The regions of the highest-ranked edges (by stability, then effect) are labelled."
        return "Regions without edges are not labelled." if len(unlabeled) else ""

    def _draw_node(self, node: pd.Series, origin: np.ndarray) -> None:
        start = node.angle - node.span / 2 - 90  # Wedge measures from the x-axis, and the page's y-axis points down
        style = {"facecolor": self.palette.fills[node.lobe], "edgecolor": TEXT_COLOR, "linewidth": 0.25}
        if np.radians(node.span) * self.outer_radius < 1:  # outlines would hide the fill
            style["edgecolor"] = "#d2d2d2" if node.lobe == OTHER else style["facecolor"]
        width = self.outer_radius - self.inner_radius
        self.page.add_element(Wedge(tuple(origin), self.outer_radius, start, start + node.span, width=width, **style))
        if node.label:
            x, y = origin + (self.outer_radius + 0.8) * _get_direction(node.angle)
            is_left = node.angle % 360 > 180
            rotation = (270 if is_left else 90) - node.angle
            style = {"ha": "right" if is_left else "left", "color": TEXT_COLOR if node.degree else MUTED_COLOR}
            self.page.draw_rotated_text(x, y, node.label, self.font_size, rotation, **style)

    def _build_curves(self, edge_indices: np.ndarray) -> list[np.ndarray]:
        """Return a chord per edge. The ends at one node spread over its sector, ordered so that they do not cross."""
        centers, spans = (self.nodes[column].to_numpy()[edge_indices] for column in ("angle", "span"))
        offsets = (centers[:, ::-1] - centers) % 360
        tie_breaks = np.arange(len(edge_indices))[:, None] * np.sign(edge_indices - edge_indices[:, ::-1]) * 1e-6
        ends = pd.Series(-(offsets + tie_breaks).ravel()).groupby(edge_indices.ravel())
        fractions = ((ends.rank() - 0.5) / ends.transform("size") - 0.5).to_numpy().reshape(-1, 2)
        curves = []
        for angles in centers + spans * fractions:
            start, end = ((self.inner_radius - 0.2) * _get_direction(angle) for angle in angles)
            depth = np.clip(0.38 * np.linalg.norm(end - start), 4, 0.7 * self.inner_radius) / self.inner_radius
            curves.append(sample_bezier(np.array([start, (1 - depth) * start, (1 - depth) * end, end])))
        return curves


@use_journal_style()
def draw_connectogram(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw the first method's graph."""
    primary, page = results[0], Page(settings)
    top = draw_heading(page, primary)
    diameter = min(page.width - 2 * MARGIN, page.max_height - top - 14, 70 + 2 * len(primary.graph.regions))
    while True:  # the legend's height depends on the labels, which depend on the height that the legend leaves
        connectogram = Connectogram(page, [primary], settings, diameter)
        legend = connectogram.build_legend()
        if top + diameter + 1 + legend.height <= page.max_height:
            break
        diameter = page.max_height - top - legend.height - 1.1
    connectogram.draw_panel(0, np.array([page.width / 2, top + diameter / 2]))
    page.set_height(legend.draw(top + diameter + 1))
    page.caption = format_caption("Connectogram", primary, connectogram.describe_encoding())
    return page


def _get_direction(angle: float) -> np.ndarray:
    """Return the unit vector at `angle` degrees clockwise from the top."""
    return np.array([np.sin(np.radians(angle)), -np.cos(np.radians(angle))])


def _select_label_text(page: Page, nodes: pd.DataFrame, max_length: float) -> tuple[pd.Series, float]:
    """Return the first of names, abbreviations and numbers that fit in `max_length` mm, and their length."""
    font_size = 6 if max_length > _MAX_LABEL_FRACTION * 100 and len(nodes) < 130 else 5
    names = nodes["structure"] if {"L", "R"} <= set(nodes["hemisphere"]) else nodes["name"]
    for labels in (names, nodes["abbreviation"], nodes["number"].map(str)):
        if (length := max(page.measure_text(label, font_size) for label in labels)) <= max_length:
            break
    return labels, length


def _assign_angles(nodes: pd.DataFrame, ranked_nodes: np.ndarray, circumference: float) -> pd.DataFrame:
    """Add each node's `angle` and `span` in degrees clockwise from the top, and clear the labels that do not fit.

    The hemispheres mirror each other from the top down, and regions of neither lie at the bottom.
    """
    ordered = sort_anatomically(nodes)
    right, neither, left = (ordered[ordered["hemisphere"] == side] for side in ("R", "", "L"))
    ordered = pd.concat([right, neither, left[::-1]])
    is_new_side, is_new_lobe = (ordered[key] != np.roll(ordered[key], 1) for key in ("hemisphere", "lobe"))
    gaps = np.where(is_new_side, _HEMISPHERE_GAP, _LOBE_GAP * is_new_lobe) * min(1, circumference / 300)
    gaps *= min(1, 0.15 * circumference / max(gaps.sum(), 1e-9))
    free_length = circumference - gaps.sum()
    lengths = np.full(len(ordered), free_length / len(ordered))
    if lengths[0] < _LABEL_PITCH:
        is_labeled = ordered.index.isin(ranked_nodes[: int(_MAX_LABELED_FRACTION * free_length / _LABEL_PITCH)])
        unlabeled_length = (free_length - _LABEL_PITCH * is_labeled.sum()) / (~is_labeled).sum()
        lengths = np.where(is_labeled, _LABEL_PITCH, unlabeled_length)
        ordered["label"] = ordered["label"].where(is_labeled, "")
    positions = np.cumsum(gaps + lengths) - lengths / 2 - gaps[0] / 2
    return ordered.assign(angle=360 * positions / circumference, span=360 * lengths / circumference).sort_index()
