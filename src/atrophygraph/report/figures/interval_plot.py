"""A forest plot: an estimate and its interval per row."""

import numpy as np
import pandas as pd
from matplotlib.patches import Circle

from atrophygraph.report.figures.legend import compute_ticks
from atrophygraph.report.figures.page import MUTED_COLOR, TEXT_COLOR, Page

AXIS_HEIGHT = 8.0
_FONT_SIZE = 6


def draw_interval_plot(page: Page, rows: pd.DataFrame, box: tuple[float, float, float, float], axis_title: str) -> None:
    """Plot `rows` (label, estimate, low, high, by position) in `box` (left, top, width, height, with the axis).

    A mark is hollow if its interval includes zero.
    """
    left, top, width, height = box
    labels = [page.truncate_text(str(label), 0.45 * width, _FONT_SIZE) for label in rows.iloc[:, 0]]
    values = rows.iloc[:, 1:4].to_numpy(dtype=float)
    plot_left = left + max(page.measure_text(label, _FONT_SIZE) for label in labels) + 2
    plot_right, bottom = left + width - 2, top + height - AXIS_HEIGHT
    finite = np.append(values[np.isfinite(values)], 0)
    padding = 0.06 * np.ptp(finite) or 1
    limits, extent = (finite.min() - padding, finite.max() + padding), (plot_left, plot_right)
    zero = np.interp(0, limits, extent)
    page.draw_segments([[(zero, top), (zero, bottom)]], MUTED_COLOR, 0.4)
    for index, (label, (estimate, low, high)) in enumerate(zip(labels, values, strict=True)):
        y = top + (index + 0.5) * (bottom - top) / len(labels)
        page.draw_text(plot_left - 1.5, y, label, _FONT_SIZE, ha="right")
        if np.isnan(estimate):
            page.draw_text(zero + 1, y, "not estimable", 5, color=MUTED_COLOR)
            continue
        x, x_low, x_high = np.interp([estimate, low, high], limits, extent)
        page.draw_segments([[(plot_left, y), (plot_right, y)]], "#ececec", 0.3, zorder=1)
        page.draw_segments([[(x_low, y), (x_high, y)]], TEXT_COLOR, 0.8)
        fill = "white" if low <= 0 <= high else TEXT_COLOR
        page.add_element(Circle((x, y), 0.75, facecolor=fill, edgecolor=TEXT_COLOR, linewidth=0.6, zorder=3))
    page.draw_segments([[(plot_left, bottom), (plot_right, bottom)]], TEXT_COLOR, 0.5)
    for tick, label in compute_ticks(*limits, max_intervals=10 if width > 120 else 6):
        x = np.interp(tick, limits, extent)
        page.draw_segments([[(x, bottom), (x, bottom + 0.8)]], TEXT_COLOR, 0.5)
        page.draw_text(x, bottom + 2.4, label, 5.5, ha="center")
    title = page.truncate_text(axis_title, width, _FONT_SIZE)
    center = min((plot_left + plot_right) / 2, left + width - page.measure_text(title, _FONT_SIZE) / 2)
    page.draw_text(center, bottom + 5.6, title, _FONT_SIZE, ha="center")
