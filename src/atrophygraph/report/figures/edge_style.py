"""The visual encoding of region edges: width for effect size, gray level for stability, dots for a negative sign."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from atrophygraph.core.meta_graph import has_negative_effect
from atrophygraph.report.effects import EFFECT_UNITS, get_effect_column, get_effects
from atrophygraph.report.figures.arrows import DARK, Arrow
from atrophygraph.report.figures.legend import LegendEntry, build_arrow_entry, build_kind_entries

# Lower bound, legend text and color of each class.
_STABILITY_CLASSES = ((0.8, "80% or more", DARK), (0.5, "50 to 79%", "#727272"), (0, "under 50%", "#b0b0b0"))
_MIN_WIDTH = 0.25  # points: the thinnest line that journals accept
_MAX_WIDTH_FACTOR = 2.4


class EdgeStyle:
    """An arrow without a curve for each row of `edge_tables`, on one scale that uses only their common columns.

    `width` (points) and `head_length` (mm) apply to edges without an effect size.
    """

    def __init__(self, edge_tables: Sequence[pd.DataFrame], width: float, head_length: float) -> None:
        self.edges = edges = pd.concat([table for table in edge_tables if len(table)] or edge_tables, join="inner")
        negative_mask = np.concatenate([has_negative_effect(table) for table in edge_tables])
        self._base = Arrow(width=max(_MIN_WIDTH, width), head_length=head_length)
        self._effect_column = get_effect_column(edges)
        self._magnitudes = np.abs(get_effects(edges))
        self._max_magnitude = float(np.nanmax(self._magnitudes, initial=1e-12))
        stability = edges["stability"] if "stability" in edges else np.ones(len(edges))
        rows = zip(edges["kind"], self._magnitudes, stability, negative_mask.tolist(), strict=True)
        self.arrows = [
            replace(self._scale_arrow(magnitude), kind=kind, color=_get_stability_color(value), is_negative=is_negative)
            for kind, magnitude, value, is_negative in rows
        ]

    def build_legend_entries(self) -> list[list[LegendEntry]]:
        """Return a list of entries for each encoding in use."""
        if self.edges.empty:
            return []
        entry_lists = [build_kind_entries(self.edges["kind"])]
        if any(arrow.is_negative for arrow in self.arrows):
            entry_lists[0].append(build_arrow_entry("Negative effect", Arrow(is_negative=True)))
        if "stability" in self.edges:
            samples = [build_arrow_entry(text, Arrow(width=1, color=color)) for _, text, color in _STABILITY_CLASSES]
            entry_lists.append([LegendEntry("Stability:"), *samples])
        if self._effect_column:
            low, high = np.nanmin(self._magnitudes), self._max_magnitude
            values = sorted({float(f"{value:.2g}") for value in (low, (low + high) / 2, high)})
            samples = [build_arrow_entry(f"{value:g}", self._scale_arrow(value)) for value in values]
            entry_lists.append([LegendEntry(f"Effect ({EFFECT_UNITS[self._effect_column]}):"), *samples])
        return entry_lists

    def describe_encoding(self) -> list[str]:
        """Explain each encoding in use, for a caption."""
        if self.edges.empty:
            return []
        sentences = ["Each arrow is an edge from cause to effect."]
        if (self.edges["kind"] != "directed").any():
            sentences.append("A ring marks an end that could not be oriented, and two heads a latent confounder.")
        if self._effect_column:
            sentences.append(f"Width gives the absolute effect ({EFFECT_UNITS[self._effect_column]}).")
        if "stability" in self.edges:
            sentences.append("Gray level gives stability: the fraction of resamples of subjects that found the edge.")
        if any(arrow.is_negative for arrow in self.arrows):
            sentences.append(
                "A dotted arrow has a negative effect: a smaller source goes with less loss in the target."
            )
        return sentences

    def _scale_arrow(self, magnitude: float) -> Arrow:
        if np.isnan(magnitude):
            return self._base
        factor = _MAX_WIDTH_FACTOR * magnitude / self._max_magnitude
        return Arrow(
            width=max(_MIN_WIDTH, factor * self._base.width),
            head_length=(0.85 + 0.15 * factor) * self._base.head_length,
        )


def _get_stability_color(stability: float) -> str:
    return next((color for bound, _, color in _STABILITY_CLASSES if stability >= bound), DARK)
