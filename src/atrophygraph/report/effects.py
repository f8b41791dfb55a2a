"""The effect size of an edge table, and its unit."""

from itertools import chain

import numpy as np
import pandas as pd

# In order of preference.
EFFECT_UNITS = {
    "effect_percent_per_year": "% a year per 10% deficit of the source",
    "effect": "SD of the target per SD of the source",
    "weight": "fitted coefficient, no unit",
}
_INTERVAL_COLUMNS = {
    "effect_percent_per_year": ("percent_ci_low", "percent_ci_high"),
    "effect": ("ci_low", "ci_high"),
}


def get_effect_column(edges: pd.DataFrame) -> str | None:
    """Return the first column of EFFECT_UNITS that holds a finite value, or None."""
    return next((name for name in EFFECT_UNITS if name in edges and np.isfinite(edges[name].astype(float)).any()), None)


def drop_other_effects(edges: pd.DataFrame) -> pd.DataFrame:
    """Keep only the effect of `get_effect_column` and its interval, directly after `kind`."""
    column = get_effect_column(edges)
    preferred = [name for name in (column, *_INTERVAL_COLUMNS.get(column or "", ())) if name in edges]
    others = edges.columns[3:].difference([*EFFECT_UNITS, *chain(*_INTERVAL_COLUMNS.values())], sort=False)
    return edges[[*edges.columns[:3], *preferred, *others]]


def get_effects(edges: pd.DataFrame) -> np.ndarray:
    """Return the values of `get_effect_column`, with NaN where there is no finite one."""
    column = get_effect_column(edges)
    effects = edges[column].to_numpy(dtype=float) if column else np.full(len(edges), np.nan)
    return np.where(np.isfinite(effects), effects, np.nan)


def rank_edges(edges: pd.DataFrame) -> np.ndarray:
    """Return the row indices by decreasing stability, then by decreasing absolute effect."""
    stability = edges["stability"].to_numpy(dtype=float) if "stability" in edges else np.zeros(len(edges))
    return np.lexsort((-np.abs(get_effects(edges)), -stability))
