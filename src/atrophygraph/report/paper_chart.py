"""One panel of scores between 0 and 1, drawn in millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.lines import Line2D

from atrophygraph.report.figures.legend import LegendEntry
from atrophygraph.report.figures.page import TEXT_COLOR, Page

_TICK, _INSET, _SIZE = 0.8, 3.0, 6


@dataclass(frozen=True)
class LineStyle:
    """The style of one line, distinguishable in color and in grayscale. A hollow marker has a dashed line."""

    color: str
    marker: str
    width: float = 0.7
    hollow: bool = False

    def build_line(
        self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray, gid: str | None = None
    ) -> Line2D:
        """Return the line through these points. A wider line lies on top."""
        return Line2D(
            x,
            y,
            color=self.color,
            linewidth=self.width,
            linestyle=(0, (4, 2)) if self.hollow else "solid",
            marker=self.marker,
            markersize=2.2 + self.width if self.width else 5,
            markeredgewidth=0.5 if self.width else 0.9,
            markerfacecolor="white" if self.hollow else self.color,
            zorder=3 + self.width if self.width else 5,
            gid=gid,
        )

    def build_legend_entry(self, text: str) -> LegendEntry:
        """Return its entry in the legend."""

        def draw_sample(page: Page, x: float, y: float) -> None:
            sample = self.build_line([x, x + 3, x + 6], [y] * 3)
            sample.set_markevery([1])
            page.add_element(sample)

        return LegendEntry(text, 7, draw_sample)


@dataclass(frozen=True)
class Chart:
    """A panel whose `ticks` are evenly spaced, and whose scores run from `min_score` to 1."""

    page: Page
    left: float
    top: float
    width: float
    height: float
    ticks: Sequence[float]
    min_score: float

    def draw_axes(self, x_label: str, *, y_labels: bool) -> None:
        """Draw the axes, the grid and their labels."""
        left, right, bottom = self.left, self.left + self.width, self.top + self.height
        scores = np.arange(10, round(10 * self.min_score) - 1, -2) / 10
        xs, ys = self._scale_x(self.ticks), self._scale_y(scores)
        self.page.draw_segments([[(left, y), (right, y)] for y in ys], "#e4e4e4", 0.4, 1)
        ticks = [[(x, bottom), (x, bottom + _TICK)] for x in xs] + [[(left - _TICK, y), (left, y)] for y in ys]
        self.page.draw_segments([[(left, self.top), (left, bottom), (right, bottom)], *ticks], TEXT_COLOR, 0.5, 2)
        for x, tick in zip(xs, self.ticks, strict=True):
            self.page.draw_text(x, bottom + 2.5, f"{tick:g}", _SIZE, ha="center")
        for y, score in zip(ys, scores, strict=True) if y_labels else ():
            self.page.draw_text(left - 1.4, y, f"{score:.1f}", _SIZE, ha="right")
        self.page.draw_text((left + right) / 2, bottom + 5.7, x_label, _SIZE, ha="center")

    def plot_points(self, points: np.ndarray, style: LineStyle, shift: float, gid: str) -> None:
        """Draw rows of tick, score and standard error, moved sideways by `shift` so that equal scores all show."""
        ticks, scores, errors = points.T
        xs = self._scale_x(ticks) + shift
        lows, highs = (
            self._scale_y(np.clip(scores + side * np.nan_to_num(errors), self.min_score, 1)) for side in (-1, 1)
        )
        bars = [[(x, low), (x, high)] for x, low, high in zip(xs, lows, highs, strict=True)]
        self.page.draw_segments(bars, style.color, 0.4, 2.5)
        self.page.add_element(style.build_line(xs, self._scale_y(scores), gid))

    def _scale_x(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        positions = self.left + np.linspace(_INSET, self.width - _INSET, len(self.ticks))
        return positions[np.searchsorted(self.ticks, values)]

    def _scale_y(self, scores: np.ndarray) -> np.ndarray:
        return self.top + self.height * (1 - scores) / (1 - self.min_score)
