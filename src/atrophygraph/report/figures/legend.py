"""The heading above a drawing, and the legend and notes below it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from atrophygraph.core.errors import format_count
from atrophygraph.core.meta_graph import OTHER
from atrophygraph.report.captions import FAILED_CONTROL_LABEL, SYNTHETIC_LABEL, summarize_graph
from atrophygraph.report.figures.arrows import Arrow, draw_arrows
from atrophygraph.report.figures.page import LINE_HEIGHT, MARGIN, MUTED_COLOR, TEXT_COLOR, Page
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.names import KIND_DESCRIPTIONS
from atrophygraph.report.nodes import sort_groups

HEADING_HEIGHT = 6.0
WARNING_HEIGHT = 4.5
COLORBAR_HEIGHT = 10.0
_FONT_SIZE, _NOTE_FONT_SIZE = 6, 5
_ROW_HEIGHT, _ENTRY_GAP = 3.8, 3
_MAX_GROUPS = 20
_MAX_KEY_LINES = 16


@dataclass(frozen=True)
class LegendEntry:
    """`text` after a sample that is `width` mm wide. `draw_sample` takes the page and the sample's left end."""

    text: str
    width: float = 0
    draw_sample: Callable[[Page, float, float], None] | None = None


class Legend:
    """Lists of entries that flow across the page, then `notes`. A list that does not fit in a row starts a new one."""

    def __init__(self, page: Page, *entry_lists: Sequence[LegendEntry], notes: Iterable[str] = ()) -> None:
        self.page = page
        self.note_lines = [line for note in notes for line in wrap_note(page, note)]
        self._positions: list[tuple[LegendEntry, float, int]] = []
        x, row_count = page.width, 0
        for entries in entry_lists:
            truncated = [replace(entry, text=page.truncate_text(entry.text, 72, _FONT_SIZE)) for entry in entries]
            widths = [entry.width + page.measure_text(entry.text, _FONT_SIZE) + _ENTRY_GAP for entry in truncated]
            if x + sum(widths) > page.width:
                x = page.width
            for entry, width in zip(truncated, widths, strict=True):
                if x + width - _ENTRY_GAP > page.width - MARGIN:
                    x, row_count = MARGIN, row_count + 1
                self._positions.append((entry, x, row_count - 1))
                x += width
        self._entries_height = row_count * _ROW_HEIGHT + 0.5
        self.height = self._entries_height + len(self.note_lines) * _NOTE_FONT_SIZE * LINE_HEIGHT + 1

    def draw(self, top: float) -> float:
        """Draw downwards from `top`, and return the bottom."""
        for entry, x, row in self._positions:
            y = top + (row + 0.5) * _ROW_HEIGHT
            if entry.draw_sample:
                entry.draw_sample(self.page, x, y)
            self.page.draw_text(x + entry.width, y, entry.text, _FONT_SIZE)
        self.page.draw_lines(MARGIN, top + self._entries_height, self.note_lines, _NOTE_FONT_SIZE, color=MUTED_COLOR)
        return top + self.height


def wrap_note(page: Page, text: str) -> list[str]:
    """Break `text` into the lines that it takes under a legend."""
    return page.wrap_text(text, 0.98 * page.width - 2 * MARGIN, _NOTE_FONT_SIZE)  # hinting widens small text


def build_group_entries(groups: Iterable[str], palette: Palette) -> list[LegendEntry]:
    """Return a node sample for each unique group, or nothing if no region is grouped."""

    def build_entry(group: str) -> LegendEntry:
        return LegendEntry(group, 3.9, lambda page, x, y: palette.draw_node(page, (x + 1.45, y), 1.45, group))

    unique_groups = sort_groups(groups)
    entries = [] if unique_groups == [OTHER] else [build_entry(group) for group in unique_groups[:_MAX_GROUPS]]
    if len(unique_groups) > _MAX_GROUPS:
        entries.append(LegendEntry(f"and {format_count(len(unique_groups) - _MAX_GROUPS, 'more group')}"))
    return entries


def build_arrow_entry(text: str, arrow: Arrow) -> LegendEntry:
    """Return a straight sample of `arrow`."""

    def draw_sample(page: Page, x: float, y: float) -> None:
        draw_arrows(page, [replace(arrow, points=np.array([[x, y], [x + 6.5, y]]))], halo=False)

    return LegendEntry(text, 7.5, draw_sample)


def build_kind_entries(kinds: Iterable[str]) -> list[LegendEntry]:
    """Return a sample of each kind of edge in `kinds`."""
    present = set(kinds)
    return [build_arrow_entry(text, Arrow(kind=kind)) for kind, text in KIND_DESCRIPTIONS.items() if kind in present]


def format_label_key(nodes: pd.DataFrame) -> str:
    """Expand each `label` of an anatomy table that is not its name. Homologues labeled XL and XR share the entry X."""
    is_name = nodes[["name", "structure", "short_name"]].eq(nodes["label"], axis=0).any(axis=1)
    nodes = nodes[~is_name & (nodes["label"] != "")]
    if nodes.empty:
        return ""
    stems = nodes["label"].str[:-1]
    has_suffix = (nodes["label"].str[-1] == nodes["hemisphere"]) & (stems != "")
    is_merged = has_suffix & (nodes["structure"].groupby(stems).transform("nunique") == 1)
    names = nodes["short_name"]
    key = dict(zip(stems.where(is_merged, nodes["label"]), nodes["structure"].where(is_merged, names), strict=True))
    labels = sorted(key, key=lambda label: (len(label) if label.isdecimal() else 0, label.casefold()))
    entries = "; ".join(f"{label}, {key[label]}".replace(" ", "\N{NO-BREAK SPACE}") for label in labels)
    return f"{entries}.{' A final L or R is the hemisphere.' if is_merged.any() else ''}"


def select_label_key(page: Page, nodes: pd.DataFrame) -> str:
    """Return the longest key that fits on the figure: of every label, of the connected regions, or a reference."""
    if len(wrap_note(page, key := format_label_key(nodes))) <= _MAX_KEY_LINES:
        return key
    reference = "The caption file has the full key to the labels."
    key = format_label_key(nodes[nodes["degree"] > 0])
    return f"{key} {reference}" if len(wrap_note(page, key)) < _MAX_KEY_LINES else reference


def draw_synthetic_badge(page: Page) -> float:
    """Label the top right corner as synthetic, and return the width that this takes."""
    width = page.measure_text(SYNTHETIC_LABEL, 6.5, bold=True) + 3
    left = page.width - MARGIN - width
    page.add_element(Rectangle((left, 1), width, 4, facecolor="white", edgecolor=TEXT_COLOR, linewidth=0.5, zorder=5))
    page.draw_text(left + width / 2, 3, SYNTHETIC_LABEL, 6.5, bold=True, ha="center")
    return width + 2


def draw_control_warning(page: Page, left: float, top: float, max_width: float) -> None:
    """State in a box of WARNING_HEIGHT that the method failed its negative control."""
    size = 6 if page.measure_text(FAILED_CONTROL_LABEL, 6, bold=True) + 2 <= max_width else 5
    width = page.measure_text(FAILED_CONTROL_LABEL, size, bold=True) + 2
    page.add_element(Rectangle((left, top), width, 3.6, facecolor="#fdeeee", edgecolor="#b3141a", linewidth=0.6))
    page.draw_text(left + 1, top + 1.8, FAILED_CONTROL_LABEL, size, bold=True)


def draw_panel_title(page: Page, left: float, top: float, letter: str, title: str, max_width: float) -> None:
    """Draw a panel's `letter`, which may be empty, and its `title` in a row of HEADING_HEIGHT."""
    indent = 3.2 if letter else 0
    if letter:
        page.draw_text(left, top + 3, letter, 7, bold=True)
    size = 7 if page.measure_text(title, 7) <= max_width - indent else 6
    page.draw_text(left + indent, top + 3, page.truncate_text(title, max_width - indent, size), size)


def draw_heading(page: Page, results: MethodResults) -> float:
    """Draw the counts of the graph and any warning about it, and return the bottom."""
    text = summarize_graph(results.graph)
    width = page.width - 2 * MARGIN - (draw_synthetic_badge(page) if results.synthetic else 0)
    size = next((size for size in (7, 6.5, 6) if page.measure_text(text, size, bold=True) <= width), 5.5)
    page.draw_text(MARGIN, 3, page.truncate_text(text, width, size, bold=True), size, bold=True)
    if not results.meta.fails_negative_control:
        return HEADING_HEIGHT
    draw_control_warning(page, MARGIN, HEADING_HEIGHT, page.width)
    return HEADING_HEIGHT + WARNING_HEIGHT


def draw_colorbar(page: Page, left: float, top: float, width: float, scale: ScalarMappable, title: str) -> None:
    """Draw a horizontal color bar with its ticks and `title`, in a row of COLORBAR_HEIGHT."""
    low, high = scale.get_clim()
    page.draw_image(scale.to_rgba(np.linspace(low, high, 256)[None], bytes=True), left, top + 4, width, 2.2)
    page.add_element(Rectangle((left, top + 4), width, 2.2, fill=False, edgecolor=TEXT_COLOR, linewidth=0.4))
    page.draw_text(left + width / 2, top + 2, title, _FONT_SIZE, ha="center")
    for tick, label in compute_ticks(low, high):
        x = left + width * (tick - low) / (high - low)
        page.draw_segments([[(x, top + 6.2), (x, top + 6.9)]], TEXT_COLOR, 0.4)
        page.draw_text(x, top + 8.3, label, 5.5, ha="center")


def compute_ticks(low: float, high: float, max_intervals: int = 6) -> list[tuple[float, str]]:
    """Return round values between `low` and `high`, each with its label."""
    locator = MaxNLocator(max_intervals, steps=[1, 2, 5, 10])
    ticks = np.round(locator.tick_values(low, high), 12) + 0.0  # adding 0.0 removes -0.0
    return [(tick, f"{tick:g}".replace("-", "\N{MINUS SIGN}")) for tick in ticks.tolist() if low <= tick <= high]
