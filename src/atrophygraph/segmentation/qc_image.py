"""The QC image of one subject: a row of slices for each visit, the normalization and the change."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from atrophygraph.io.files import atomic_write
from atrophygraph.segmentation.grids import Grid, regrid, smooth
from atrophygraph.segmentation.subject import Measurement
from atrophygraph.segmentation.template import MAP_GRID, TEMPLATE_GRID, load_template

# The axis and position in mm of each slice: through the hippocampi twice, the deep nuclei, and the upper cortex.
SLICES = ((0, -26), (1, -20), (2, 6), (2, 44))
MAX_CHANGE_PERCENT = 6  # the ends of the color scale
CHANGE_SIGMA_MM = 4
MISSING_RGBA = (1.0, 0.0, 1.0, 1.0)
WIDTH_INCHES, ROW_INCHES = 11, 3.6


def write_qc_image(path: Path, measurements: Mapping[str, Measurement]) -> None:
    """Show each visit with its contours, the fit to the template, and the change from the first to the last visit."""
    first, *others = measurements.values()
    row_count = len(measurements) + 1 + bool(others)
    figure = Figure(figsize=(WIDTH_INCHES, ROW_INCHES * row_count))
    rows = [
        figure.add_axes((0.01, 1 - (index + 0.99) / row_count, 0.92, 0.86 / row_count)) for index in range(row_count)
    ]
    for axes, (name, measurement) in zip(rows, measurements.items(), strict=False):
        _draw_visit(axes, name, measurement)
    _draw_normalization(rows[len(measurements)], first)
    if others:
        _draw_change(rows[-1], first.maps[0], others[-1].maps[0])
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def _draw_visit(axes: Axes, name: str, measurement: Measurement) -> None:
    anatomy, gray_ml = measurement.anatomy, measurement.metrics["gray_ml"]
    title = f"{name}\n{gray_ml:.1f} mL of gray matter (orange), inside the brain mask (blue)"
    _draw_slices(axes, title, measurement.image, anatomy.grid, "gray", (0, 1.25))
    _draw_contour(axes, anatomy.mask, anatomy.grid, "#56B4E9")
    _draw_contour(axes, anatomy.tissues[0], anatomy.grid, "#E69F00")


def _draw_normalization(axes: Axes, measurement: Measurement) -> None:
    template_fit = measurement.anatomy.template_fit
    title = f"First map in MNI space, with the template's white matter (green). Fit: {template_fit:.2f}"
    if missing_fraction := measurement.metrics["missing_fraction"]:
        title += f". Missing (magenta): {missing_fraction:.1%} of the gray matter"
    _draw_slices(axes, title, measurement.maps[0], MAP_GRID, "gray", (0, 1.2))
    is_missing = _build_mosaic(np.isnan(measurement.maps[0]), MAP_GRID) > 0
    axes.imshow(is_missing[..., None] * np.array(MISSING_RGBA), origin="lower")
    _draw_contour(axes, regrid(load_template("wm").data, TEMPLATE_GRID, MAP_GRID), MAP_GRID, "#009E73")


def _draw_change(axes: Axes, first: np.ndarray, last: np.ndarray) -> None:
    title = f"Change in gray matter from first to last visit: {np.nansum(last) / np.nansum(first) - 1:+.2%} in all"
    before, after = (smooth(np.nan_to_num(gray), CHANGE_SIGMA_MM, MAP_GRID) + 1e-3 for gray in (first, last))
    change = np.where(first > 0.2, 100 * (after / before - 1), np.nan)
    image = _draw_slices(axes, title, change, MAP_GRID, "RdBu", (-MAX_CHANGE_PERCENT, MAX_CHANGE_PERCENT))
    axes.figure.colorbar(image, cax=axes.inset_axes((1.005, 0.1, 0.012, 0.8)), label="%")


def _draw_slices(
    axes: Axes, title: str, data: np.ndarray, grid: Grid, colormap: str, limits: tuple[float, float]
) -> AxesImage:
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set(xticks=[], yticks=[], facecolor="0.25")
    for index in range(len(SLICES) - 1):
        axes.text(grid.shape[1] + index * grid.shape[0] + 2, 3, "L", color="white", fontsize=9)
    return axes.imshow(_build_mosaic(data, grid), origin="lower", cmap=colormap, vmin=limits[0], vmax=limits[1])


def _draw_contour(axes: Axes, data: np.ndarray, grid: Grid, color: str) -> None:
    axes.contour(_build_mosaic(data, grid), [0.5], colors=color, linewidths=0.4)


def _build_mosaic(data: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the `SLICES` side by side, padded with NaN to one height."""
    height, tiles = max(grid.shape[1:]), []
    for axis, position_mm in SLICES:
        index = round((position_mm - grid.origin[axis]) / grid.voxel_mm)
        tile = data.take(index, axis, mode="clip").T.astype(np.float32)
        padding = height - len(tile)
        tiles.append(np.pad(tile, ((padding // 2, padding - padding // 2), (0, 0)), constant_values=np.nan))
    return np.hstack(tiles)
