"""The order-independent adjacency search of PC (Colombo and Maathuis 2014).

Node r is region r at baseline, and node `region_count + r` is that region at follow-up.
"""

from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from atrophygraph.discovery.independence import IndependenceTest, compute_critical_z

MAX_SETS = 2_000  # per node and set size; beyond it, sets are drawn from the node's strongest neighbors
BATCH_SIZE = 128  # conditioning sets per call of the test


class Skeleton:
    """An undirected graph that loses an edge whenever a conditioning set separates its ends.

    Attributes
    ----------
    testable : ndarray of bool
        [a, b] lets the edge be tested from a, with a's neighbors as the conditioning sets.
    strength : ndarray
        The smallest |z| that each pair had in any test.
    separating_sets : dict
        For each separated pair, as a frozenset, the set with the smallest |z|.
    is_exhaustive : bool
        An edge that one end has removed is still tested from the other, so that `separating_sets` does not depend
        on the order of the nodes. The adjacencies are the same without it.
    is_truncated : bool
        Some node had more than MAX_SETS conditioning sets of one size.
    """

    def __init__(self, testable: np.ndarray, alpha: float, *, is_exhaustive: bool = True) -> None:
        self.testable, self.threshold = testable, compute_critical_z(alpha)
        self.strength = np.where(testable | testable.T, np.inf, 0)
        self.separating_sets: dict[frozenset[int], set[int]] = {}
        self.is_exhaustive, self.is_truncated = is_exhaustive, False

    @property
    def adjacent(self) -> np.ndarray:
        """The remaining edges, as a symmetric matrix."""
        return self.strength >= self.threshold

    def search_adjacencies(self, test: IndependenceTest, depth: int) -> None:
        """Try sets of up to `depth` neighbors of each node, the smallest first."""
        for size in range(depth + 1):
            self.prune_edges(test, size, self.adjacent & self.testable)

    def prune_edges(self, test: IndependenceTest, size: int, pools: np.ndarray) -> None:
        """Try the sets of `size` members from each node's row of `pools`, strongest members first."""
        initial_strength = self.strength.copy()
        strength = initial_strength if self.is_exhaustive else self.strength
        for node, row in enumerate(pools):
            others, pool = np.flatnonzero((strength[node] >= self.threshold) & self.testable[node]), np.flatnonzero(row)
            if len(pool) < size or not len(others):
                continue
            ranked_pool = pool[np.argsort(-initial_strength[node, pool], kind="stable")]
            sets = ranked_pool[_list_subsets(len(pool), size)]
            self.is_truncated |= len(sets) < comb(len(pool), size)
            for start in range(0, len(sets), BATCH_SIZE):
                if len(others):
                    others = self._test_batch(test, node, others, sets[start : start + BATCH_SIZE])

    def _test_batch(self, test: IndependenceTest, node: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Record the smallest |z| of each of `others`, and return those that no set separated."""
        is_member = np.zeros((len(sets), len(self.strength)), dtype=bool)
        np.put_along_axis(is_member, sets, True, axis=1)
        z = np.where(is_member[:, others], np.inf, test(node, others, sets))
        min_z, previous_z = z.min(axis=0), self.strength[node, others]
        for index in np.flatnonzero(min_z < np.minimum(previous_z, self.threshold)):
            self.separating_sets[frozenset((node, int(others[index])))] = set(sets[z[:, index].argmin()].tolist())
        self.strength[node, others] = self.strength[others, node] = np.minimum(previous_z, min_z)
        return others[min_z >= self.threshold]

    def find_colliders(self) -> np.ndarray:
        """Mark [a, c] for each a - c - b whose ends were separated without c."""
        adjacent = self.adjacent
        arrowheads = np.zeros_like(adjacent)
        neighbors = [set(np.flatnonzero(row).tolist()) for row in adjacent]
        for (a, b), separating_set in self.separating_sets.items():
            for middle in neighbors[a] & neighbors[b] - separating_set:
                arrowheads[a, middle] = arrowheads[b, middle] = True
        return arrowheads


def build_testable_mask(region_count: int, *, within_baseline: bool = False) -> np.ndarray:
    """Return `testable` for two visits: an edge is tested from its later end, whose parents can separate it."""
    testable = ~np.eye(2 * region_count, dtype=bool)
    testable[:region_count, region_count:] = False
    testable[:region_count, :region_count] &= within_baseline
    return testable


@cache
def _list_subsets(pool_size: int, size: int) -> np.ndarray:
    """List at most MAX_SETS subsets of `range(pool_size)` as rows, those of the lowest indices first."""
    if comb(pool_size, size) > MAX_SETS:
        return _list_subsets(next(n for n in range(size, pool_size) if comb(n + 1, size) > MAX_SETS), size)
    return np.array(sorted(combinations(range(pool_size), size), key=lambda members: members[::-1]), dtype=int)
