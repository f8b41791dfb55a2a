"""PC with time order (Chu and Glymour 2008), on Fisher's z with test-wise deletion."""

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.standardization import StandardizedVisits, standardize_visits
from atrophygraph.discovery.baselines.summary_graph import ARROW, CIRCLE, NONE, TAIL, build_summary_edges
from atrophygraph.discovery.independence import FisherZ
from atrophygraph.discovery.skeleton import Skeleton, build_testable_mask


def run_temporal_pc(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Find the parents of each follow-up among both visits, assuming no hidden step and no latent confounder."""
    visits = standardize_visits(cohort, keep_missing=True)
    skeleton = Skeleton(build_testable_mask(len(cohort.regions)), settings.alpha)
    skeleton.search_adjacencies(FisherZ(visits.stacked, visits.term_count), settings.depth)
    return visits.build_graph(
        "temporal-pc", orient_pc_edges(visits, skeleton), alpha=settings.alpha, depth=settings.depth
    )


def orient_pc_edges(visits: StandardizedVisits, skeleton: Skeleton) -> pd.DataFrame:
    """Orient by time, then colliders, then Meek's rules. An edge that is claimed both ways stays undirected."""
    d, adjacent = len(visits.columns), skeleton.adjacent
    arrowheads = skeleton.find_colliders()
    arrowheads[:d, d:], arrowheads[:, :d] = adjacent[:d, d:], False
    while (implied := _apply_meek_rules(adjacent, arrowheads)).any():
        arrowheads |= implied
    directed = arrowheads & ~arrowheads.T
    return build_summary_edges(
        visits, np.select([directed, directed.T, adjacent], [ARROW, TAIL, CIRCLE], NONE), skeleton.strength
    )


def _apply_meek_rules(adjacent: np.ndarray, arrowheads: np.ndarray) -> np.ndarray:
    """Return the arrowheads that rules 1 to 3 add. Knowledge of time order needs no fourth."""
    directed, undirected = arrowheads & ~arrowheads.T, adjacent & ~arrowheads & ~arrowheads.T
    nonadjacent = ~adjacent & ~np.eye(len(adjacent), dtype=bool)
    implied = np.zeros_like(adjacent)
    for a, b in np.argwhere(undirected):
        middle_nodes = undirected[a] & directed[:, b]
        implied[a, b] = (
            (directed[:, a] & nonadjacent[b]).any()
            or (directed[a] & directed[:, b]).any()
            or nonadjacent[np.ix_(middle_nodes, middle_nodes)].any()
        )
    return implied
