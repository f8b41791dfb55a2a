"""The pages' own charts, each returned as a data URL."""

import io
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image
from scipy.ndimage import map_coordinates

from atrophygraph.core.meta_graph import get_region_groups
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.figures.page import (
    MUTED_COLOR,
    TEXT_COLOR,
    add_fallback_fonts,
    get_font_families,
    use_journal_style,
)
from atrophygraph.report.figures.palette import get_group_colors
from atrophygraph.report.figures.saving import encode_data_url
from atrophygraph.report.inputs import MethodResults, Overlay, Quality
from atrophygraph.report.nodes import sort_groups

_BLUE = "#0072B2"
_MAX_ROWS = 24
_PIXELS_PER_MM = 2
_BOX = ((-88, 88), (-120, 88), (-72, 88))  # MNI mm
_BORDER = (255, 190, 40)


def draw_interval_chart(intervals: pd.Series, settings: FigureSettings) -> str:
    """Draw how many pairs have each interval."""
    days = intervals.index.to_numpy(dtype=float)
    low, high = np.floor(days.min()), np.ceil(days.max())
    step = np.ceil((high - low + 1) / 24)
    with _create_axes(settings, 2.3, "Days from baseline to follow-up", "Pairs") as axes:
        bins = np.arange(low - 0.5, high + step, step).tolist()
        axes.hist(days, bins, weights=intervals.to_numpy(), color=_BLUE, edgecolor="white", linewidth=0.5)
        axes.set_xlim(bins[0] - 2 * step, bins[-1] + 2 * step)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
        return _encode_chart(axes)


def draw_change_chart(results: MethodResults, settings: FigureSettings) -> str:
    """Draw each region's mean rate of change as a dot, in a row for its group."""
    assert results.change is not None
    change = results.change.table
    groups = change["name"].map(get_region_groups(change["name"], results.regions, results.meta.grouping))
    if not 1 < groups.nunique() <= _MAX_ROWS:
        groups[:] = "All regions"
    rows = sort_groups(groups)
    colors = get_group_colors(rows, settings) if len(rows) > 1 else {rows[0]: _BLUE}
    with _create_axes(settings, max(2.3, 0.6 + 0.19 * len(rows)), f"Mean change ({results.change.unit})") as axes:
        axes.axvline(0, color=MUTED_COLOR, linewidth=0.6)
        jitter = (groups.groupby(groups).cumcount() * 0.618 + 0.5) % 1 - 0.5
        style = {"c": groups.map(colors), "s": 16, "edgecolors": TEXT_COLOR, "linewidths": 0.4, "zorder": 3}
        axes.scatter(change["mean"], groups.map(rows.index) + 0.5 * jitter, **style)
        labels = [row if len(row) <= 22 else f"{row[:21]}…" for row in rows]
        axes.set_yticks(
            range(len(rows)), labels, family=list(add_fallback_fonts("".join(rows), get_font_families(settings)))
        )
        axes.set_ylim(len(rows) - 0.4, -0.6)
        return _encode_chart(axes)


def draw_power_chart(control: Mapping[str, Any], settings: FigureSettings) -> str:
    """Draw the fraction of injected edges that were found, by effect size."""
    curve = pd.DataFrame(control["curve"]).dropna(axis=1, how="all")
    if "effect_percent_per_year" in curve:
        effects, unit = curve["effect_percent_per_year"], "% a year per 10% deficit"
    else:
        effects, unit = curve["effect"], "SD of the target's change"
    with _create_axes(settings, 2.1, f"Planted effect ({unit})", "Planted edges found") as axes:
        axes.axhline(control["power"], color=MUTED_COLOR, linewidth=0.6, linestyle="--")
        axes.plot(effects, curve["recall"], "o-", color=_BLUE, ms=4, clip_on=False)
        axes.set(xlim=(0, 1.1 * effects.max()), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return _encode_chart(axes)


def draw_pair_chart(quality: Quality, settings: FigureSettings) -> str:
    """Draw each pair's change against its size."""
    labels = f"Size at baseline ({quality.unit} of the cohort's)", f"Change ({quality.unit})"
    with _create_axes(settings, 2.6, *labels) as axes:
        axes.plot(quality.pairs["size"], quality.pairs["change"], ".", color=_BLUE, ms=3, alpha=0.6, rasterized=True)
        return _encode_chart(axes)


def render_overlay_slices(overlay: Overlay) -> list[tuple[str, str]]:
    """Return a caption and an image for six slices through the atlas, with its borders over the mean map."""
    voxels = np.array(np.nonzero(overlay.labels))
    xyz = overlay.labels_affine[:3, :3] @ voxels + overlay.labels_affine[:3, 3:]
    quantiles = [(2, 0.12), (2, 0.45), (2, 0.8), (1, 0.2), (1, 0.55), (0, 0.25)]
    slices = [(axis, round(np.quantile(xyz[axis], quantile))) for axis, quantile in quantiles]
    return [(f"{'xyz'[axis]} = {mm} mm", _encode_png(render_slice(overlay, axis, mm))) for axis, mm in slices]


def render_slice(overlay: Overlay, axis: int, mm: float) -> np.ndarray:
    """Return one slice as RGB. The brain's left is at the left, and in a side view its front is."""
    horizontal, vertical = (other for other in range(3) if other != axis)
    columns, rows = (np.arange(*_BOX[other], 1 / _PIXELS_PER_MM) + 0.25 for other in (horizontal, vertical))
    world = np.ones((4, len(rows), len(columns)))
    world[axis], world[horizontal], world[vertical] = mm, columns[:: -1 if axis == 0 else 1], rows[::-1, None]

    def sample_volume(volume: np.ndarray, affine: np.ndarray, order: int) -> np.ndarray:
        return map_coordinates(volume, np.tensordot(np.linalg.inv(affine)[:3], world, 1), order=order)

    white = max(float(np.quantile(overlay.mean, 0.999)), 1e-9)
    gray = np.clip(sample_volume(overlay.mean, overlay.mean_affine, 1) / white, 0, 1)
    labels = sample_volume(overlay.labels, overlay.labels_affine, 0)
    pixels = np.repeat(220 * gray[..., None], 3, axis=2).astype(np.uint8)
    pixels[(labels != np.roll(labels, 1, axis=0)) | (labels != np.roll(labels, 1, axis=1))] = _BORDER
    return pixels


def _encode_png(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(content := io.BytesIO(), "png")
    return f"data:image/png;base64,{b64encode(content.getvalue()).decode()}"


@contextmanager
def _create_axes(settings: FigureSettings, height_inches: float, xlabel: str, ylabel: str = "") -> Iterator[Axes]:
    style: Any = {"font.family": list(get_font_families(settings)), "font.size": 8, "text.parse_math": False}
    with use_journal_style(), rc_context(style):
        axes = Figure((3.6, height_inches), dpi=200, layout="constrained").add_subplot(xlabel=xlabel, ylabel=ylabel)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes


def _encode_chart(axes: Axes) -> str:
    """Lay the chart out while its style still holds, since ticks take their font when they are made."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    return encode_data_url(figure)
