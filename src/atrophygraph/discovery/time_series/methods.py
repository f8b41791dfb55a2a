"""Run any method on a time series."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from atrophygraph.core.errors import InputError, format_suggestion
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.registry import METHODS
from atrophygraph.discovery.runner import run_method
from atrophygraph.discovery.time_series.aggregated import run_aggregated
from atrophygraph.discovery.time_series.contemporaneous import add_contemporaneous_links
from atrophygraph.discovery.time_series.hidden_var import run_hidden_var
from atrophygraph.discovery.time_series.likelihood import GOODNESS_OF_FIT_ALPHA
from atrophygraph.discovery.time_series.pnl import run_pnl
from atrophygraph.discovery.time_series.table import Series, parse_series

SERIES_METHODS: dict[str, Callable[[Series, DiscoverySettings, np.random.Generator], CausalGraph]] = {
    "aggregated": run_aggregated,
    "hidden-var": run_hidden_var,
    "pnl": run_pnl,
}


def discover_series(
    series: pd.DataFrame | np.ndarray, method: str, settings: DiscoverySettings, seed: int = 0
) -> CausalGraph:
    """Find the causal graph of one evenly spaced, stationary time series.

    Parameters
    ----------
    series : DataFrame or ndarray of shape (times, variables)
        Earliest row first, unless dates or a column such as `time` give the order. A missing value is NaN.
    method : str
        One of SERIES_METHODS, or any method for paired visits, which then gets each row paired with the next.
        `proxy` also reports the links within a time point.
    settings : DiscoverySettings
        `k` counts the causal steps from one row to the next; for `aggregated`, the steps that a row averages.

    Returns
    -------
    CausalGraph
        Where the method estimates effects, `details["matrix"][i][j]` is that of variable i on variable j.
        `details["candidates"]` lists every matrix that fits about as well.
    """
    if method not in METHODS and method not in SERIES_METHODS:
        raise InputError(f"there is no method {method!r}. {format_suggestion(method, [*METHODS, *SERIES_METHODS])}")
    table = parse_series(series)
    notes: list[str] = []
    if method != "pnl":  # which has no use for time
        table.validate_not_monotone()
        notes += table.notes
    if method in SERIES_METHODS:
        graph = SERIES_METHODS[method](table, settings, np.random.default_rng(seed))
    else:
        graph = run_method(method, table.to_pairs(), settings, seed)
        has_second_lag = _has_second_lag(table.values)
        if method == "proxy":
            graph = add_contemporaneous_links(graph, table.values, settings, is_markov=not has_second_lag)
        if has_second_lag and (method != "proxy" or graph.directed_edges()):
            notes.append(
                f"Rows two steps back help to predict this series, and {method!r} looks one step back, so its edges "
                "may be wrong. Latent confounders ('hidden-var'), averaging ('aggregated'), measurement error, "
                "longer lags or a trend can cause this."
            )
    return replace(graph, details={**graph.details, "notes": [*notes, *graph.details.get("notes", [])]})


def _has_second_lag(values: np.ndarray) -> bool:
    """Tell whether a second lag improves the regression of any variable, by an F test."""
    d = values.shape[1]
    rows = np.hstack([values[2:], values[1:-1], values[:-2]]) / np.tile(np.nanstd(values, axis=0), 3)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if (degrees := len(rows) - 2 * d - 1) < d:
        return False
    current, past = np.hsplit(rows - rows.mean(axis=0), [d])
    restricted, unrestricted = (
        ((current - lags @ np.linalg.lstsq(lags, current)[0]) ** 2).sum(axis=0) for lags in (past[:, :d], past)
    )
    return bool(fdtrc(d, degrees, (restricted / unrestricted - 1) * degrees / d).min() < GOODNESS_OF_FIT_ALPHA / d)
