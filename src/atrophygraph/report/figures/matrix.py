"""The effect matrix: a row per source and a column per target, by hemisphere and lobe."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PatchCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Circle, Rectangle

from atrophygraph.core.meta_graph import SYMMETRIC_KINDS
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import format_caption, join_sentences
from atrophygraph.report.effects import EFFECT_UNITS, get_effect_column, get_effects
from atrophygraph.report.figures.legend import (
    COLORBAR_HEIGHT,
    Legend,
    build_group_entries,
    draw_colorbar,
    draw_heading,
    format_label_key,
    select_label_key,
)
from atrophygraph.report.figures.page import MARGIN, TEXT_COLOR, Page, use_journal_style
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.nodes import build_anatomy_table, get_edge_indices, sort_anatomically

_MIN_LABEL_PITCH, _MAX_PITCH = 2.0, 7.0
_FONT_SIZE = 5
_TITLE_WIDTH, _LOBE_BAR_WIDTH = 4.0, 2.2
_HEMISPHERE_LABEL_WIDTH = 3.0
_MIN_CELL_SIZE = 0.8  # smaller cells are enlarged, to stay visible
_HEMISPHERE_NAMES = {"L": "Left", "R": "Right", "": ""}


@use_journal_style()
def draw_effect_matrix(results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw the first method's effects. If not every region can be labeled, try without the empty rows and columns."""
    primary, page = results[0], Page(settings)
    top = draw_heading(page, primary)
    cells = _list_cells(primary)
    nodes = sort_anatomically(build_anatomy_table(primary))
    palette = Palette(nodes["lobe"], settings)
    for rows, columns in _list_axis_candidates(page, nodes, cells):
        shown = pd.concat([rows, columns]).drop_duplicates("name")
        notes = _describe_cells(cells, is_complete=len(rows) == len(columns) == len(nodes))
        legend = Legend(page, build_group_entries(shown["lobe"], palette), notes=[notes, select_label_key(page, shown)])
        label_width = max(_HEMISPHERE_LABEL_WIDTH, *(page.measure_text(label, _FONT_SIZE) for label in shown["label"]))
        inset = _TITLE_WIDTH + label_width + 0.8 + _LOBE_BAR_WIDTH
        extent = (
            np.array([page.width - 2 * MARGIN, page.max_height - top - legend.height - COLORBAR_HEIGHT - 2]) - inset
        )
        pitch = min(_MAX_PITCH, *(extent / [len(columns), len(rows)]))
        if pitch >= _MIN_LABEL_PITCH:
            break
    corner = np.array([(page.width + inset - pitch * len(columns)) / 2, top + inset])
    size = pitch * np.array([len(columns), len(rows)])
    _draw_axis(page, rows, corner, size, palette, is_row_axis=True)
    _draw_axis(page, columns, corner, size, palette, is_row_axis=False)
    page.draw_rotated_text(corner[0] - inset + 1.5, corner[1] + size[1] / 2, "Source", 6, 90, ha="center", bold=True)
    page.draw_text(corner[0] + size[0] / 2, top + 1.5, "Target", 6, ha="center", bold=True)
    positions = np.column_stack([columns.index.get_indexer(cells["target"]), rows.index.get_indexer(cells["source"])])
    scale = _draw_cells(page, cells, corner + pitch * (positions + 0.5), max(pitch, _MIN_CELL_SIZE))
    bottom = corner[1] + size[1] + 1.5
    title = ""
    if column := get_effect_column(primary.graph.edges):
        title = f"Effect ({EFFECT_UNITS[column]})"
        draw_colorbar(page, page.width / 2 - 25, bottom, 50, scale, title)
        bottom += COLORBAR_HEIGHT
    page.set_height(legend.draw(bottom))
    encoding = f"{title} of each row's region on each column's." if title else "A filled cell is an edge."
    page.caption = format_caption("Effect matrix", primary, [encoding, notes, format_label_key(shown)])
    return page


def _list_cells(results: MethodResults) -> pd.DataFrame:
    """Return the `source`, `target`, `effect` and `kind` of each filled cell, with fully oriented edges last."""
    edges = results.graph.edges
    cells = pd.DataFrame(get_edge_indices(results.graph), columns=["source", "target"])
    cells = cells.assign(effect=get_effects(edges), kind=edges["kind"].to_numpy())
    mirrored = cells[cells["kind"].isin(SYMMETRIC_KINDS)].rename(columns={"source": "target", "target": "source"})
    cells = pd.concat([cells, mirrored]).sort_values("kind", key=lambda kinds: kinds == "directed", kind="stable")
    return cells.drop_duplicates(["source", "target"], keep="last")


def _list_axis_candidates(page: Page, nodes: pd.DataFrame, cells: pd.DataFrame) -> list[tuple[pd.DataFrame, ...]]:
    """Return the rows and columns to try, each with a `label`, from the most informative down."""
    candidates: list[tuple[pd.DataFrame, ...]] = []
    for labels in (nodes["short_name"], nodes["abbreviation"], nodes["number"].map(str)):
        if max(page.measure_text(label, _FONT_SIZE) for label in labels) > 0.25 * page.width:
            continue
        labeled = nodes.assign(label=labels)
        candidates.append((labeled, labeled))
        if len(cells):
            candidates.append(tuple(labeled[labeled.index.isin(cells[end])] for end in ("source", "target")))
    return [*candidates, (nodes.assign(label=""),) * 2]


def _draw_axis(
    page: Page, nodes: pd.DataFrame, corner: np.ndarray, size: np.ndarray, palette: Palette, *, is_row_axis: bool
) -> None:
    """Draw the labels, lobe bars and grid lines of the rows or the columns of a matrix of `size` at `corner`."""
    length, depth = size[::-1] if is_row_axis else size
    pitch = length / len(nodes)

    def get_point(position: float, offset: float) -> tuple[float, float]:
        x, y = corner + ((offset, position * pitch) if is_row_axis else (position * pitch, offset))
        return x, y

    def draw_grid(positions: Sequence[float], color: str, width: float, zorder: float) -> None:
        lines = [[get_point(position, 0), get_point(position, depth)] for position in positions]
        page.draw_segments(lines, color, width, zorder=zorder)

    for (_, lobe), start, stop in _find_runs(list(zip(nodes["hemisphere"], nodes["lobe"], strict=True))):
        first, last = get_point(start, -_LOBE_BAR_WIDTH), get_point(stop, -0.5)
        style: dict[str, Any] = {"facecolor": palette.fills[lobe], "edgecolor": TEXT_COLOR, "linewidth": 0.25}
        page.add_element(Rectangle(first, last[0] - first[0], last[1] - first[1], **style))
        draw_grid([start], "#b5b5b5", 0.3, 1.1)
    is_labeled = bool(nodes["label"].iloc[0])
    for hemisphere, start, stop in _find_runs(nodes["hemisphere"].tolist()):
        draw_grid([start, stop], TEXT_COLOR, 0.5, 1.2)
        if not is_labeled and (stop - start) * pitch > 8:
            x, y = get_point((start + stop) / 2, -_LOBE_BAR_WIDTH - 2)
            page.draw_rotated_text(x, y, _HEMISPHERE_NAMES[hemisphere], 6, 90 if is_row_axis else 0, ha="center")
    if is_labeled:
        draw_grid(range(len(nodes)), "#ececec", 0.25, 1)
        angle, alignment = (0, "right") if is_row_axis else (90, "left")
        for index, label in enumerate(nodes["label"]):
            x, y = get_point(index + 0.5, -_LOBE_BAR_WIDTH - 0.6)
            page.draw_rotated_text(x, y, label, _FONT_SIZE, angle, ha=alignment)


def _find_runs[T](values: list[T]) -> list[tuple[T, int, int]]:
    """Return each run of equal values as (value, start, stop)."""
    runs, start = [], 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        runs.append((value, start, stop))
        start = stop
    return runs


def _draw_cells(page: Page, cells: pd.DataFrame, centers: np.ndarray, size: float) -> ScalarMappable:
    """Fill a square at each of `centers`, and return the color scale."""
    effects = cells["effect"].to_numpy(dtype=float)
    limit = np.nanmax(np.abs(effects), initial=0) or 1
    scale = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
    colors = np.where(np.isnan(effects)[:, None], (0.25, 0.25, 0.25, 1), scale.to_rgba(effects))
    squares = [Rectangle(tuple(center - size / 2), size, size) for center in centers]
    style: dict[str, Any] = {"edgecolors": TEXT_COLOR, "linewidths": 0.25, "zorder": 3}
    page.add_element(PatchCollection(squares, facecolors=colors, gid="cells", **style))
    rings = [Circle(tuple(center), 0.22 * size) for center in centers[(cells["kind"] != "directed").to_numpy()]]
    page.add_element(PatchCollection(rings, facecolors="white", **style))
    return scale


def _describe_cells(cells: pd.DataFrame, *, is_complete: bool) -> str:
    conditions = {
        "No edges were found.": cells.empty,
        "An empty cell has no reported edge.": not cells.empty,
        "Empty rows and columns are omitted.": not is_complete,
        "A ring marks an edge that is not fully oriented; one without a direction fills both of its cells.": (
            cells["kind"] != "directed"
        ).any(),
        "A dark gray cell is an edge without an effect size.": cells["effect"].isna().any(),
    }
    return join_sentences(sentence for sentence, applies in conditions.items() if applies)
