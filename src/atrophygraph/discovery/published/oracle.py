"""The algorithm's tests, answered exactly by d-separation in the full time DAG of a known summary graph."""

from collections.abc import Iterable
from itertools import combinations

import networkx as nx
import numpy as np

from atrophygraph.discovery.independence import vectorize_test
from atrophygraph.discovery.published.mag import Mag
from atrophygraph.discovery.published.search import EdgeDecision, MediationQuery

Node = tuple[int, int]  # region, step


class Oracle:
    """Replaces the independence test and the proxy test.

    Parameters
    ----------
    truth : ndarray of bool, shape (regions, regions)
        The summary graph: [a, b] means a -> b. Every region also causes itself.
    k : int
        Steps between the visits.
    history : int
        Steps that the process has run before the baseline. With 0, the baselines are independent.
    """

    def __init__(self, truth: np.ndarray, k: int, history: int = 0) -> None:
        self.region_count, self.k = len(truth), k
        links = np.argwhere(truth | np.eye(self.region_count, dtype=bool)).tolist()
        self._dag = nx.DiGraph(((a, step), (b, step + 1)) for step in range(-history, k) for a, b in links)
        self.independence = vectorize_test(self._compute_z, threshold=1)

    def is_separated(self, a: Node, b: Node, conditioning_set: Iterable[Node]) -> bool:
        """Tell whether `conditioning_set` d-separates two nodes, each a region and its step after the baseline."""
        return nx.is_d_separator(self._dag, a, b, set(conditioning_set))

    def decide_edge(self, query: MediationQuery) -> EdgeDecision:
        """Answer rule (b)."""
        conditioning_set = [(m, 1) for m in query.mediators] + [(s, 0) for s in query.conditioning_set]
        return EdgeDecision(
            not self.is_separated((query.source, 0), (query.target, self.k), conditioning_set), "oracle"
        )

    def build_mag(self) -> Mag:
        """Return the true MAG: two nodes are adjacent unless their observed ancestors separate them."""
        d = self.region_count
        observed = [self._get_node(index) for index in range(2 * d)]
        ancestors = [nx.ancestors(self._dag, node) & set(observed) for node in observed]
        adjacent = np.zeros((2 * d, 2 * d), dtype=bool)
        for i, j in combinations(range(2 * d), 2):
            conditioning_set = (ancestors[i] | ancestors[j]) - {observed[i], observed[j]}
            adjacent[i, j] = adjacent[j, i] = j != i + d and not self.is_separated(
                observed[i], observed[j], conditioning_set
            )
        return Mag(adjacent[:d, d:], adjacent[d:, d:], adjacent[:d, :d], np.where(adjacent[:d, d:], np.inf, 0))

    def _get_node(self, index: int) -> Node:
        return index % self.region_count, index // self.region_count * self.k

    def _compute_z(self, a: int, b: int, conditioning_set: tuple[int, ...]) -> float:
        return (
            0.0
            if self.is_separated(self._get_node(a), self._get_node(b), map(self._get_node, conditioning_set))
            else np.inf
        )
