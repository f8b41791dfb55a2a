"""Draw edges along given curves, with the end marks of their kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.path import Path

from atrophygraph.report.figures.page import MM_PER_POINT, Page

DARK, RED, GRAY = "#262626", "#D7191C", "#8a8a8a"
_END_MARKS = {
    "directed": (None, "head"),
    "partial": ("ring", "head"),
    "undirected": ("ring", "ring"),
    "bidirected": ("head", "head"),
}
_HALO_WIDTH = 0.8  # points of white around a line, which show which of two lines passes over the other


@dataclass(frozen=True, kw_only=True)
class Arrow:
    """A polyline between two nodes, and its style. `width` is in points and `head_length` in mm."""

    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    kind: str = "directed"
    width: float = 0.6
    head_length: float = 1.8
    color: str = DARK
    is_dashed: bool = False
    is_negative: bool = False

    @property
    def line_style(self) -> object:
        """Dashed, or dotted for a negative effect."""
        if self.is_dashed:
            return 0, (max(2, 2.6 / self.width), max(0.7, 1.3 / self.width))
        return (0, (1.3, 1.3)) if self.is_negative else "solid"


def compute_head_width(head_length: float, line_width: float) -> float:
    """Return the width of an arrowhead in mm."""
    return max(0.62 * head_length, 0.35 * head_length + 1.5 * line_width * MM_PER_POINT)


def draw_arrows(
    page: Page, arrows: Sequence[Arrow], *, gid: str = "", halo: bool = True, zorder: float = 2, mark_zorder: float = 5
) -> None:
    """Draw the lines in the given order at `zorder`, and their end marks at `mark_zorder`."""
    if not arrows:
        return
    lines: list[tuple[Path, str, float, object]] = []
    marks = []
    for arrow in arrows:
        shaft, end_marks = _build_paths(arrow)
        if halo:
            lines.append((shaft, "white", arrow.width + _HALO_WIDTH, "solid"))
        lines.append((shaft, arrow.color, arrow.width, arrow.line_style))
        for shape, is_ring in end_marks:
            marks.append((shape, "white" if is_ring else arrow.color, arrow.color, 0.5 if is_ring else 0))
    shafts, colors, widths, styles = zip(*lines, strict=True)
    style = {"facecolors": "none", "edgecolors": colors, "linewidths": widths, "linestyles": list(styles)}
    page.add_element(PathCollection(shafts, zorder=zorder, capstyle="butt", gid=gid or None, **style))
    shapes, fills, colors, widths = zip(*marks, strict=True)
    style = {"facecolors": fills, "edgecolors": colors, "linewidths": widths}
    page.add_element(PathCollection(shapes, zorder=mark_zorder, gid=f"heads-of-{gid}" if gid else None, **style))


def sample_bezier(controls: np.ndarray, samples: int = 40) -> np.ndarray:
    """Sample the cubic curve of four control points."""
    t = np.linspace(0, 1, samples)[:, None]
    return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ controls


def build_arc(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return a curve that bends to one side, so that the reverse edge bends to the other."""
    direction = end - start
    normal = 0.13 * np.array([direction[1], -direction[0]])
    return sample_bezier(np.array([start, start + direction / 3 + normal, end - direction / 3 + normal, end]))


def clip_to_circles(points: np.ndarray, start_radius: float, end_radius: float) -> np.ndarray:
    """Clip a curve between two centers to the part outside both circles."""
    return _clip_start(_clip_start(points[::-1], end_radius)[::-1], start_radius)


def _clip_start(points: np.ndarray, radius: float) -> np.ndarray:
    distance = np.linalg.norm(points - points[0], axis=1)
    outside = int(np.argmax(distance > radius))
    fraction = (radius - distance[outside - 1]) / (distance[outside] - distance[outside - 1])
    return np.vstack([points[outside - 1] + fraction * (points[outside] - points[outside - 1]), points[outside:]])


def _build_paths(arrow: Arrow) -> tuple[Path, list[tuple[Path, bool]]]:
    """Return the line, and each end mark with whether it is a ring."""
    arc_lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(arrow.points, axis=0), axis=1))])

    def interpolate(distance: float | np.ndarray) -> np.ndarray:
        return np.stack([np.interp(distance, arc_lengths, arrow.points[:, axis]) for axis in (0, 1)], axis=-1)

    size = min(arrow.head_length, arc_lengths[-1] * (0.8 if arrow.kind == "directed" else 0.45))
    limits, marks = [], []
    for mark, tip, inwards in zip(_END_MARKS[arrow.kind], (0, arc_lengths[-1]), (size, -size), strict=True):
        limits.append(tip + {None: 0, "ring": 0.3, "head": 0.7}[mark] * inwards)
        if mark == "ring":
            marks.append((Path.circle(tuple(interpolate(limits[-1])), 0.27 * size), True))
        elif mark == "head":
            head_width = compute_head_width(size, arrow.width)
            marks.append((_build_head(interpolate(tip), interpolate(tip + inwards), head_width), False))
    point_count = int(np.clip(arc_lengths[-1] / 1.5, 4, len(arc_lengths) + 4))
    return _interpolate_path(interpolate(np.linspace(limits[0], limits[1], point_count))), marks


def _build_head(tip: np.ndarray, base: np.ndarray, width: float) -> Path:
    direction = tip - base
    normal = np.array([direction[1], -direction[0]]) / np.linalg.norm(direction) * width / 2
    return Path(np.array([tip, base + normal, base + 0.18 * direction, base - normal, tip]), closed=True)


def _interpolate_path(points: np.ndarray) -> Path:
    """Join points with Bézier curves that meet without corners."""
    handles = np.gradient(points, axis=0) / 3
    curves = np.stack([points[:-1] + handles[:-1], points[1:] - handles[1:], points[1:]], axis=1).reshape(-1, 2)
    return Path(np.vstack([points[:1], curves]), [Path.MOVETO, *[Path.CURVE4] * len(curves)])
