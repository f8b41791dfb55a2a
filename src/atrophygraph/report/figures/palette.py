"""Group colors that stay distinguishable in grayscale."""

from collections.abc import Iterable, Sequence
from itertools import chain, cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb, is_color_like, rgb_to_hsv, to_hex, to_rgb
from matplotlib.patches import Circle

from atrophygraph.core.errors import InputError, format_suggestion
from atrophygraph.core.meta_graph import OTHER, PAPER_GROUPS
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.figures.page import TEXT_COLOR, Page, get_font_families
from atrophygraph.report.nodes import sort_groups

# Wong's eight colours, in the order of the paper's groups, each lightened to its own luma.
_WONG = (
    ("#D55E00", 0.47),
    ("#CC79A7", 0.64),
    ("#E69F00", 0.72),
    ("#009E73", 0.56),
    ("#000000", 0.22),
    ("#56B4E9", 0.80),
    ("#0072B2", 0.35),
    ("#F0E442", 0.88),
)
_EXTRA_DARK_COLORS = ("#44308C", "#8C5A2B", "#8A1C4A", "#6B7A1E", "#1E5C5C")
_EXTRA_LIGHT_COLORS = ("#B9E4D4", "#B0B0B0", "#E3CFF0", "#F7C9B5", "#9C8FE0")
_LUMA = np.array([0.299, 0.587, 0.114])
_MIN_LUMA_DIFFERENCE = 0.11  # fills closer than this get different outline styles
_MAX_LINE_LUMA = 0.5
_OUTLINE_STYLES = ("solid", (0, (1.6, 1.4)), (0, (5, 1.6)))


class Palette:
    """A fill and an outline style per group. Those of the paper's groups do not depend on the other groups."""

    def __init__(self, groups: Iterable[str], settings: FigureSettings) -> None:
        sorted_groups = [group for group in sort_groups(groups) if group != OTHER]
        is_wong = _get_palette_names(settings) == ["wong"]
        assigned_groups = (
            sort_groups([*PAPER_GROUPS, *sorted_groups])
            if is_wong and set(sorted_groups) & set(PAPER_GROUPS)
            else sorted_groups
        )
        self.fills = {
            **dict(zip(assigned_groups, cycle(_list_colors(settings, len(assigned_groups))))),
            OTHER: "#ffffff",
        }
        self.outline_styles = {OTHER: 0}
        for group in sorted(assigned_groups, key=lambda group: -compute_luma(self.fills[group])):
            similar_styles = [
                outline
                for other, outline in self.outline_styles.items()
                if abs(compute_luma(self.fills[other]) - compute_luma(self.fills[group])) < _MIN_LUMA_DIFFERENCE
            ]
            self.outline_styles[group] = min(range(len(_OUTLINE_STYLES)), key=similar_styles.count)

    def draw_node(self, page: Page, center: Sequence[float], radius: float, group: str, gid: str | None = None) -> None:
        """Draw one circle."""
        style = {"linewidth": min(0.6, 0.2 + 0.15 * radius), "linestyle": _OUTLINE_STYLES[self.outline_styles[group]]}
        x, y = center
        page.add_element(
            Circle((x, y), radius, facecolor=self.fills[group], edgecolor=TEXT_COLOR, zorder=4, gid=gid, **style)
        )

    def draw_background_node(self, page: Page, center: Sequence[float], radius: float, group: str, gid: str) -> None:
        """Draw a dot that stays in the background, under the arrows."""
        x, y = center
        fill = _lighten_color(self.fills[group], 0.5 + 0.5 * compute_luma(self.fills[group]))
        page.add_element(Circle((x, y), radius, facecolor=fill, edgecolor="#c4c4c4", linewidth=0.25, zorder=1, gid=gid))

    def draw_group_node(self, page: Page, center: Sequence[float], radius: float, group: str, gid: str) -> None:
        """Draw a large circle, pale enough for black text and for arrows to stand out."""
        x, y = center
        fill = _lighten_color(self.fills[group], 0.68 + 0.28 * compute_luma(self.fills[group]))
        outline = {"edgecolor": self.get_line_color(group), "linewidth": min(0.9, 0.2 * radius)}
        page.add_element(Circle((x, y), radius, facecolor=fill, zorder=4, gid=gid, **outline))

    def get_line_color(self, group: str) -> str:
        """Return the group's hue, dark enough for a thin line."""
        hue, saturation, value = rgb_to_hsv(to_rgb(self.fills[group]))
        saturated = to_hex(tuple(hsv_to_rgb((hue, min(1, 1.9 * saturation), value))))
        max_luma = _MAX_LINE_LUMA if saturation > 0.05 else 0.3
        return to_hex(tuple(np.array(to_rgb(saturated)) * min(1, max_luma / max(compute_luma(saturated), max_luma))))

    def get_text_color(self, group: str) -> str:
        """Return the colour of text on the group's fill."""
        return "white" if compute_luma(self.fills[group]) < 0.42 else "black"


def get_group_colors(groups: Iterable[str], settings: FigureSettings) -> dict[str, str]:
    """Return each group's fill in the figures as `#rrggbb`, in legend order. `Other` is white."""
    sorted_groups = sort_groups(groups)
    fills = Palette(sorted_groups, settings).fills
    return {group: fills[group] for group in sorted_groups}


def compute_luma(color: str) -> float:
    """Return the grayscale level of `color`, from 0 to 1."""
    return float(_LUMA @ to_rgb(color))


def _get_palette_names(settings: FigureSettings) -> list[str]:
    names = [settings.palette] if isinstance(settings.palette, str) else settings.palette
    return [name.strip().lower() for name in names]


def _list_colors(settings: FigureSettings, count: int) -> list[str]:
    names, colormap_names = _get_palette_names(settings), {name.lower(): name for name in colormaps}
    if names == ["wong"]:
        extra_colors = chain.from_iterable(zip(_EXTRA_DARK_COLORS, _EXTRA_LIGHT_COLORS, strict=True))
        return [*(_lighten_color(color, level) for color, level in _WONG), *extra_colors]
    if len(names) == 1 and names[0] in colormap_names:
        colormap = colormaps[colormap_names[names[0]]]
        steps = np.arange(colormap.N) if colormap.N <= 20 else np.linspace(0.05, 0.95, max(count, 1))
        return [to_hex(color) for color in colormap(steps)]
    if unknown := [name for name in names or [""] if not is_color_like(name)]:
        hint = format_suggestion(unknown[0], ["wong", "tab10", "set2", "viridis", "cividis"])
        raise InputError(
            f"figures.palette has {unknown[0]!r}, which is neither a colormap nor a colour. {hint} "
            "Or list colours in quotes, as in ['#0072B2', '#E69F00']."
        )
    if len(names) < count:
        raise InputError(f"figures.palette lists {len(names)} colours for {count} groups. Give one for each group.")
    return [to_hex(name) for name in names]


def _lighten_color(color: str, level: float) -> str:
    white_fraction = max(0, level - compute_luma(color)) / max(1 - compute_luma(color), 1e-9)
    red, green, blue = (part + white_fraction * (1 - part) for part in to_rgb(color))
    return to_hex((red, green, blue))


def validate_figure_settings(settings: FigureSettings, groups: Iterable[str]) -> None:
    """Raise InputError if `settings.font` is not installed or `settings.palette` cannot colour `groups`."""
    get_font_families(settings)
    Palette(groups, settings)
