"""Groups on a ring, and arrows across it that each have their own port on a circle's boundary."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from atrophygraph.report.figures.arrows import Arrow, compute_head_width, sample_bezier
from atrophygraph.report.figures.labeling import compute_label_radius
from atrophygraph.report.figures.page import MM_PER_POINT, Page

_MAX_PORT_ANGLE = np.radians(92)  # arrows meet a circle within this angle of the direction to the ring's center
_FULL_NAME_RADIUS = 7.4  # the radius that holds the names of the paper's groups


@dataclass(frozen=True)
class Ring:
    """Circles of one radius around (0, 0), clockwise from the top, with labels of `font_size` points."""

    centers: np.ndarray
    radius: float
    labels: list[str]
    font_size: float

    @classmethod
    def fit(cls, page: Page, groups: Sequence[str], diameter: float) -> Self:
        """Fit a ring into a square. Labels are whole names, or else shortened, or else numbers."""
        count = len(groups)
        half_chord = np.sin(np.pi / max(count, 7))
        fraction = 0.64 if count <= 12 else 0.8  # of the distance between neighbours that circles may take
        max_radius = min(
            max(0.09 * diameter, _FULL_NAME_RADIUS if diameter > 58 else 0),
            fraction * half_chord * diameter / 2 / (1 + fraction * half_chord),
        )
        labels, size, radius = _select_labels(page, groups, max_radius)
        angles = 2 * np.pi * np.arange(count) / max(count, 1)
        return cls((diameter / 2 - radius) * np.column_stack([np.sin(angles), -np.cos(angles)]), radius, labels, size)

    def connect_nodes(
        self, edge_indices: Sequence[tuple[int, int]], arrows: Sequence[Arrow], origin: np.ndarray
    ) -> list[Arrow]:
        """Give each arrow of `arrows` its curve between two circles, with the ring's center at `origin`."""
        ports = self._assign_ports(edge_indices, arrows)
        tips = [
            np.array([self.centers[circle] + (self.radius + 0.25) * ports[index, circle] for circle in pair])
            for index, pair in enumerate(edge_indices)
        ]
        # Arrows between the same two circles get equal curvature, so that they stay apart.
        curvatures: defaultdict[frozenset[int], float] = defaultdict(float)
        for pair, line, arrow in zip(edge_indices, tips, arrows, strict=True):
            key = frozenset(pair)
            curvatures[key] = max(curvatures[key], self._find_curvature(pair, line, arrow))
        return [
            replace(arrow, points=self._build_curve(pair, line, curvatures[frozenset(pair)]) + origin)
            for pair, line, arrow in zip(edge_indices, tips, arrows, strict=True)
        ]

    def _build_curve(self, pair: tuple[int, int], line: np.ndarray, curvature: float) -> np.ndarray:
        """Bend a line towards the ring's center: at a `curvature` of 1 it passes through it."""
        offset = -4 / 3 * curvature * self.centers[list(pair)].mean(axis=0)
        start, end = line
        return sample_bezier(np.array([start, 0.7 * start + 0.3 * end + offset, 0.3 * start + 0.7 * end + offset, end]))

    def _find_curvature(self, pair: tuple[int, int], line: np.ndarray, arrow: Arrow) -> float:
        """Return the minimum curvature that leaves clearance for arrowheads around every other circle."""
        others = np.delete(self.centers, pair, axis=0)
        if (pair[0] - pair[1]) % len(self.centers) in (1, len(self.centers) - 1):
            return 0
        spacing = np.linalg.norm(self.centers[0] - self.centers[1]) - 2 * self.radius
        min_clearance = self.radius + min(1.6 + 0.35 * self.radius + arrow.width * MM_PER_POINT / 2, 0.9 * spacing)
        curvatures = np.linspace(0, 0.8, 33)
        straight, bent = self._build_curve(pair, line, 0), self._build_curve(pair, line, 1)
        curves = straight + curvatures[:, None, None] * (bent - straight)
        clearances = np.linalg.norm(curves[:, :, None] - others, axis=3).min(axis=(1, 2))
        return float(curvatures[np.argmax(clearances >= min(min_clearance, clearances.max() - 0.05))])

    def _assign_ports(
        self, edge_indices: Sequence[tuple[int, int]], arrows: Sequence[Arrow]
    ) -> dict[tuple[int, int], np.ndarray]:
        """Return, by (arrow, circle), the direction from the circle's center to where the arrow meets it."""
        count, ports = len(self.centers), {}
        incident: list[list[tuple[int, int, int, float]]] = [[] for _ in range(count)]
        for index, ((source, target), arrow) in enumerate(zip(edge_indices, arrows, strict=True)):
            for node, neighbor in ((source, target), (target, source)):
                has_mark = node == target or arrow.kind != "directed"
                width = compute_head_width(arrow.head_length, arrow.width) if has_mark else arrow.width * MM_PER_POINT
                # Arrows between the same two circles meet them in opposite order, so they never cross.
                incident[node].append(((neighbor - node) % count, index if node < neighbor else -index, index, width))
        for node, incident_edges in enumerate(incident):
            if not incident_edges:
                continue
            steps, _, indices, widths = np.array(sorted(incident_edges)).T
            straight = np.pi * (steps / count - 0.5)
            is_adjacent = (steps == 1) | (steps == count - 1)
            preferred = straight * np.where(is_adjacent, 1, 0.8 if count <= 8 else 0.55)
            angles = 2 * np.pi * node / count + _separate_angles(preferred, (widths + 0.75) / (self.radius + 0.8))
            for index, angle in zip(indices.astype(int).tolist(), angles, strict=True):
                ports[index, node] = np.array([-np.sin(angle), np.cos(angle)])
        return ports


def _select_labels(page: Page, groups: Sequence[str], max_radius: float) -> tuple[list[str], float, float]:
    truncated = [group if len(group) <= 4 else f"{group[:3]}." for group in groups]
    initials = ["".join(re.findall(r"(?<![^\W_])\w|[A-Z\d]", group)).replace("_", "") for group in groups]
    numbers = [str(number) for number in range(1, len(groups) + 1)]
    for labels in (list(groups), truncated, initials, numbers):
        for size in (7, 6.5, 6, 5.5, 5):
            min_radius = max((compute_label_radius(page, label, size) for label in labels), default=0)
            if min_radius <= max_radius and len(set(labels) - {""}) == len(labels):
                return labels, size, min(max_radius, max(min_radius + 0.3, 0.85 * max_radius))
    return [""] * len(groups), 5, max_radius


def _separate_angles(preferred: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return the angles nearest to `preferred`, in order and within _MAX_PORT_ANGLE, `widths` apart."""
    steps = np.concatenate([[0], np.cumsum((widths[:-1] + widths[1:]) / 2)])
    steps *= min(1, 2 * _MAX_PORT_ANGLE / max(steps[-1], 1e-9))
    starts = isotonic_regression(preferred - steps).x
    return np.clip(starts, -_MAX_PORT_ANGLE, _MAX_PORT_ANGLE - steps[-1]) + steps
