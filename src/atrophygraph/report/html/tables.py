"""Format tables for the pages: column titles with units, and rounded numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.report.effects import EFFECT_UNITS, drop_other_effects, rank_edges
from atrophygraph.report.names import KIND_DESCRIPTIONS, get_column_title, get_method_title

_FRACTION_COLUMNS = ("stability", "swapped_share", "precision", "recall")


@dataclass(frozen=True)
class Table:
    """Formatted cells. `is_numeric` marks the columns to align right."""

    header: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    omitted_count: int


def format_table(columns: pd.DataFrame | Mapping[str, Any], max_rows: int) -> Table:
    """Format the first `max_rows` rows."""
    frame = pd.DataFrame(columns)
    cells = [[format_cell(value, name) for value in frame[name].head(max_rows).tolist()] for name in frame]
    return Table(
        [format_column_title(name) for name in frame],
        [dtype.kind in "iuf" for dtype in frame.dtypes],
        [list(row) for row in zip(*cells, strict=True)],
        max(0, len(frame) - max_rows),
    )


def format_column_title(name: str) -> str:
    """Return a column's title, with the unit of an effect."""
    return get_column_title(name) + (f" ({EFFECT_UNITS[name]})" if name in EFFECT_UNITS else "")


def format_cell(value: Any, column: str = "") -> str:
    """Format one value of `column`."""
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(format_cell, value)) or "none"
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if column in _FRACTION_COLUMNS:
        return f"{value:.0%}"
    if isinstance(value, int | float):
        text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return text.replace("-", "\N{MINUS SIGN}")
    if column == "kind":
        return KIND_DESCRIPTIONS[value]
    return get_method_title(value) if column == "method" else str(value)


def sort_edges(edges: pd.DataFrame) -> pd.DataFrame:
    """Sort by `rank_edges`, keep one effect, and drop `kind` if every edge is directed."""
    edges = drop_other_effects(edges).iloc[rank_edges(edges)]
    return edges.drop(columns="kind") if (edges["kind"] == "directed").all() else edges


def sort_group_differences(comparison: Mapping[str, Any]) -> pd.DataFrame:
    """Return a group comparison's edges by decreasing |z|, with the groups' names in the column titles."""
    edges = pd.DataFrame(comparison["edges"]).sort_values("z", key=lambda z: -z.astype(float).abs(), kind="stable")
    first, second = comparison["groups"]
    titles = {"effect_first": f"effect in {first}", "effect_second": f"effect in {second}"}
    return edges.dropna(axis=1, how="all").rename(columns=titles)


def build_sample_size_table(positive_control: Mapping[str, Any]) -> pd.DataFrame:
    """Return the number of subjects that each effect size needs, with units in the column titles."""
    table = pd.DataFrame(positive_control["people_needed"]).dropna(axis=1, how="all")
    titles = {"effect": "effect (SD of change)", "people": f"subjects for {positive_control['power']:.0%} power"}
    return table.filter(["effect_percent_per_year", *titles]).rename(columns=titles)
