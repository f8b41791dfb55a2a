"""Select the most informative node labels that leave space for arrows between the circles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.report.figures.page import MM_PER_POINT, Page

_MAX_RADIUS = 12.0
_MIN_GAP, _PREFERRED_GAP, _MAX_GAP = 1.7, 3.8, 6.0
_MAX_FULLY_LABELED = 130  # regions; beyond this only connected regions are labeled
_MAX_PARTLY_LABELED = 80  # regions
_PACKING_FRACTION = 0.85  # of the area; the remainder lets circles stay near their centroids
# Font size, whether all circles are equal, and the gap that the size must leave.
_FONT_OPTIONS = ((7, True, 6), (6, True, 5.5), (5.5, True, 4.5), (5, True, 2.6), (5, False, 0))


@dataclass(frozen=True)
class Labeling:
    """Each node's label ("" for none) and radius, the font size in points, and the gap between labeled circles."""

    labels: list[str]
    font_size: float
    radii: np.ndarray
    gap: float

    @property
    def is_labeled(self) -> np.ndarray:
        return np.array([bool(label) for label in self.labels])

    @property
    def padded_radii(self) -> np.ndarray:
        """The radii with half the gap. Arrows pass over unlabeled dots, so those need little."""
        return self.radii + np.where(self.is_labeled, self.gap / 2, 0.25 * self.radii + 0.1)


def compute_label_radius(page: Page, label: str, font_size: float) -> float:
    """Return the radius of the smallest circle that holds `label` with some padding."""
    return float(np.hypot(page.measure_text(label, font_size), 0.75 * font_size * MM_PER_POINT) / 2 + 0.06 * font_size)


def select_labels(page: Page, nodes: pd.DataFrame, ranked_edges: np.ndarray, area: float) -> Labeling:
    """Label every node if that fits in `area` (mm²), or else the nodes of as many leading `ranked_edges` as fit."""
    dot_radius = float(np.clip(np.sqrt(area / len(nodes)) / 8, 0.3, 0.8))
    for labels, min_gap in _list_candidates(nodes, ranked_edges):
        is_labeled = (labels != "").to_numpy()
        free_area = area - _compute_packed_area(np.full((~is_labeled).sum(), dot_radius), 0.5 * dot_radius + 0.2)
        for font_size, is_uniform, font_gap in _FONT_OPTIONS:
            radii = np.array(
                [compute_label_radius(page, label, font_size) if label else dot_radius for label in labels]
            )
            if is_uniform:
                radii[is_labeled] = radii.max()
            gap = _find_max_gap(radii[is_labeled], _PACKING_FRACTION * free_area)
            if (
                radii.max() <= _MAX_RADIUS
                and gap >= font_gap
                and _find_max_gap(radii[is_labeled], free_area) >= min_gap
            ):
                return Labeling(labels.tolist(), font_size, radii, max(gap, min_gap))
    return Labeling([""] * len(nodes), 5, np.full(len(nodes), dot_radius), _MIN_GAP)


def _list_candidates(nodes: pd.DataFrame, ranked_edges: np.ndarray) -> Iterator[tuple[pd.Series, float]]:
    """Yield label sets from the most informative down, each with the minimum gap that it must leave."""
    abbreviations, numbers = nodes["abbreviation"], nodes["number"].map(str)
    if nodes["x"].isna().all():  # no atlas, so no established abbreviations
        yield nodes["name"], _MAX_GAP
    if len(nodes) <= _MAX_FULLY_LABELED:
        yield abbreviations, _MIN_GAP
        yield numbers, _MIN_GAP
    labels = abbreviations if abbreviations.str.len().max() <= 5 else numbers
    edge_count = len(ranked_edges)
    while edge_count:
        is_labeled = nodes.index.isin(ranked_edges[:edge_count].ravel())
        if is_labeled.sum() <= _MAX_PARTLY_LABELED:
            yield labels.where(is_labeled, ""), _PREFERRED_GAP
        edge_count = int(0.9 * edge_count)


def _compute_packed_area(radii: np.ndarray, gap: float) -> float:
    return float(np.sqrt(3) / 2 * ((2 * radii + gap) ** 2).sum())  # hexagonal packing


def _find_max_gap(radii: np.ndarray, area: float) -> float:
    gaps = np.linspace(_MAX_GAP, 0, 61).tolist()
    return next((gap for gap in gaps if _compute_packed_area(radii, gap) <= area), 0)
