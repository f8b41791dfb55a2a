"""Collapse a graph over both visits to one over regions, without orienting what the method left open."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from atrophygraph.discovery.baselines.standardization import StandardizedVisits

NONE, CIRCLE, ARROW, TAIL = range(4)  # marks[a, b] is the mark at b's end of the edge between a and b


def build_summary_edges(visits: StandardizedVisits, marks: np.ndarray, strength: np.ndarray) -> pd.DataFrame:
    """List each ordered pair of regions once, with its `kind`, `lag` and largest `p_value`.

    A lagged edge (lag 1) speaks for a pair before an edge within the follow-up (lag 0). An edge without a direction
    is listed once, and only between regions that have no other.
    """
    d = len(marks) // 2
    is_arrow = (marks == ARROW) & (marks.T != ARROW)
    kinds = np.select(
        [is_arrow & (marks.T == TAIL), is_arrow, marks == ARROW], ["directed", "partial", "bidirected"], "undirected"
    )
    lagged, instantaneous = np.s_[:d, d:], np.s_[d:, d:]
    oriented = is_arrow[lagged] | is_arrow[instantaneous]
    is_lagged = np.where(oriented, is_arrow[lagged], marks[lagged] != NONE)
    unoriented = (is_lagged | (marks[instantaneous] != NONE)) & ~oriented & ~oriented.T
    edge_mask = oriented | (unoriented & ~np.tril(unoriented.T))
    return visits.build_edges(
        edge_mask,
        kind=np.where(is_lagged, kinds[lagged], kinds[instantaneous]),
        lag=is_lagged.astype(int),
        p_value=2 * ndtr(-np.where(is_lagged, strength[lagged], strength[instantaneous])),
    )
