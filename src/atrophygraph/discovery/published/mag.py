"""The maximal ancestral graph (MAG) over both visits: line 1 of Algorithm 1.

Node r is region r at baseline, and node `regions + r` is that region at follow-up. Time fixes every edge's marks
(Proposition 3.1), so only the skeleton is searched. A follow-up is the ancestor of nothing observed, so it never helps
to separate two nodes, and conditioning sets hold baselines only.
"""

from dataclasses import dataclass

import numpy as np

from atrophygraph.discovery.independence import IndependenceTest
from atrophygraph.discovery.skeleton import Skeleton, build_testable_mask


@dataclass(frozen=True)
class Mag:
    """Boolean matrices, regions by regions, with empty diagonals.

    Attributes
    ----------
    lagged : ndarray
        a(t) -> b(t+k). Each region's edge to its own follow-up is background knowledge, and is not listed.
    bidirected, baseline : ndarray
        a(t+k) <-> b(t+k), and a(t) <-> b(t). Both are symmetric.
    strength : ndarray
        The smallest |z| that each lagged edge had in any test.
    is_truncated : bool
        Some node had too many neighbors for every conditioning set to be tried.
    """

    lagged: np.ndarray
    bidirected: np.ndarray
    baseline: np.ndarray
    strength: np.ndarray
    is_truncated: bool = False

    def list_adjacencies(self) -> set[tuple[int, int]]:
        """Return the adjacent pairs of nodes, the smaller first, for scoring one MAG against another."""
        adjacency = np.block([[self.baseline, self.lagged], [self.lagged.T, self.bidirected]])
        return {(a, b) for a, b in np.argwhere(np.triu(adjacency)).tolist()}


def find_mag(test: IndependenceTest, region_count: int, alpha: float, depth: int) -> Mag:
    """Remove each edge whose ends some set of at most `depth` adjacent baselines separates at level `alpha`."""
    same_region = np.tile(np.eye(region_count, dtype=bool), (2, 2))
    baseline, followup = slice(region_count), slice(region_count, None)
    testable = build_testable_mask(region_count, within_baseline=True) & ~same_region
    skeleton = Skeleton(testable, alpha, is_exhaustive=False)
    # Each region's edge to its own follow-up is background knowledge.
    skeleton.strength[same_region & ~np.eye(2 * region_count, dtype=bool)] = np.inf
    is_baseline = np.arange(2 * region_count) < region_count
    for size in range(depth + 1):
        skeleton.prune_edges(test, size, skeleton.adjacent & is_baseline)
    adjacent = skeleton.adjacent & ~same_region
    return Mag(
        lagged=adjacent[baseline, followup],
        bidirected=adjacent[followup, followup],
        baseline=adjacent[baseline, baseline],
        strength=skeleton.strength[baseline, followup],
        is_truncated=skeleton.is_truncated,
    )
