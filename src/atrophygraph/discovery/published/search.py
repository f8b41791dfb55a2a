"""From lagged edges to direct ones: lines 2 and 3 of Algorithm 1 in Liu et al. (2023).

Regions are column numbers, and entry [a, b] of a matrix refers to a -> b. The lagged edges and the
test of mediation are arguments, so an oracle can replace the statistics.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class MediationQuery:
    """The query of rule (b): is source(t) d-separated from target(t+k) by M(t+1) and S(t)?

    Attributes
    ----------
    mediators : tuple of int
        The set M: the source first, then those of its children that could carry its effect to the target.
    conditioning_set : tuple of int
        The set S: the lagged parents of the target and of M, themselves included and the source left out.
    intermediates : tuple of int
        Every region on another path of at most k steps from the source to the target.
    remaining_edges : ndarray of bool
        The edges not yet removed, this one included. It is valid during the call only.
    """

    source: int
    target: int
    mediators: tuple[int, ...]
    conditioning_set: tuple[int, ...]
    intermediates: tuple[int, ...]
    remaining_edges: np.ndarray


@dataclass(frozen=True)
class EdgeDecision:
    """The result of rule (b). `direct` is None where the test is inconclusive, and the edge is then kept."""

    direct: bool | None
    rule: str
    p_value: float = np.nan


@dataclass(frozen=True)
class SearchResult:
    """What the search decided.

    Attributes
    ----------
    candidates, edges : ndarray of bool
        The PD-DAG at the start, and the summary graph at the end.
    decisions : mapping
        By (source, target), for each candidate that went to rule (b). Rule (a) decided the others.
    """

    candidates: np.ndarray
    edges: np.ndarray
    decisions: Mapping[tuple[int, int], EdgeDecision]

    def get_rules(self, default_rule: str = "no other path") -> np.ndarray:
        """Return a matrix that names the rule behind each candidate."""
        rules = np.full(self.edges.shape, default_rule, dtype=object)
        for edge, decision in self.decisions.items():
            rules[edge] = decision.rule
        return rules

    def get_p_values(self) -> np.ndarray:
        """Return a matrix of rule (b)'s p-values, NaN where no test ran."""
        p_values = np.full(self.edges.shape, np.nan)
        for edge, decision in self.decisions.items():
            p_values[edge] = decision.p_value
        return p_values


def find_direct_edges(
    lagged: np.ndarray,
    test: Callable[[MediationQuery], EdgeDecision],
    *,
    k: int | None,
    candidates: np.ndarray | None = None,
    bidirected: np.ndarray | None = None,
    strength: np.ndarray | None = None,
) -> SearchResult:
    """Keep the lagged edges that are direct.

    Parameters
    ----------
    lagged : ndarray of bool, shape (regions, regions)
        a(t) -> b(t+k). The diagonal is ignored: every region causes itself.
    test : callable
        Rule (b). It is called only for edges that another path could explain.
    k : int or None
        Steps between the visits. With None, a path of any length counts.
    candidates : ndarray of bool, optional
        The lagged edges that may be direct; all of them by default.
    bidirected : ndarray of bool, optional
        a(t+k) <-> b(t+k). Where it is set, another path must explain that edge too (Proposition 3.3).
    strength : ndarray, optional
        The evidence for each lagged edge, such as |z|. Edges with the fewest mediators are tested first, and
        among those the weakest, so that the order of the columns plays no part.
    """
    identity = np.eye(len(lagged), dtype=bool)
    initial = (lagged if candidates is None else lagged & candidates) & ~identity
    graph = _Pddag(initial, len(lagged) + 1 if k is None else k)
    confounded = np.zeros_like(initial) if bidirected is None else bidirected
    evidence = np.zeros(initial.shape) if strength is None else strength
    lagged_parents = _to_bitsets((lagged | identity).T)

    ambiguous_edges = [(a, b) for a, b in np.argwhere(initial).tolist() if graph.has_other_path(a, b, confounded[a, b])]
    ambiguous_edges.sort(key=lambda edge: (len(graph.find_mediators(*edge)), evidence[edge]))
    decisions = {}
    for a, b in ambiguous_edges:
        if not graph.has_other_path(a, b, confounded[a, b]):  # an earlier removal took the path away
            continue
        mediators = graph.find_mediators(a, b)
        conditioning_set = _list_members(_unite_bitsets(lagged_parents, [b, *mediators]) & ~(1 << a))
        decisions[a, b] = decision = test(
            MediationQuery(a, b, mediators, conditioning_set, graph.find_intermediates(a, b), graph.edges)
        )
        if decision.direct is not None and not decision.direct:
            graph.remove_edge(a, b)
    return SearchResult(initial, graph.edges, decisions)


class _Pddag:
    """The PD-DAG. Sets of regions are the bits of an integer, which keeps thousands of walks cheap."""

    def __init__(self, edges: np.ndarray, k: int) -> None:
        self.edges, self.k = edges.copy(), k
        self.children, self.parents = _to_bitsets(edges), _to_bitsets(edges.T)

    def remove_edge(self, a: int, b: int) -> None:
        self.edges[a, b] = False
        self.children[a] &= ~(1 << b)
        self.parents[b] &= ~(1 << a)

    def has_other_path(self, a: int, b: int, confounded: bool) -> bool:
        """Rule (a): without a -> b, would the MAG still show what it shows between a and b?"""
        parents = _copy_without_edge(self.parents, b, a)
        upstream = _list_reachable(parents, 1 << b, self.k - 1)[-1]
        if not upstream & self.children[a] & ~(1 << b):
            return False
        return not confounded or bool(upstream & _list_reachable(parents, 1 << a, self.k - 1)[-1])

    def find_mediators(self, a: int, b: int) -> tuple[int, ...]:
        """Return M: a, and its children that reach the target, or another member's proxy, in time."""
        parents, children = _copy_without_edge(self.parents, b, a), self.children[a] & ~(1 << b)
        members = 0
        while (extended := _list_reachable(parents, members | 1 << a | 1 << b, self.k - 1)[-1] & children) != members:
            members = extended
        return (a, *_list_members(members))

    def find_intermediates(self, a: int, b: int) -> tuple[int, ...]:
        descendants = _list_reachable(_copy_without_edge(self.children, a, b), 1 << a, self.k - 1)
        ancestors = _list_reachable(_copy_without_edge(self.parents, b, a), 1 << b, self.k - 1)
        on_path = 0
        for steps, reached in enumerate(descendants):
            on_path |= reached & ancestors[min(self.k - steps, len(ancestors) - 1)]
        return _list_members(on_path & ~(1 << a | 1 << b))


def _list_reachable(neighbors: list[int], initial: int, steps: int) -> list[int]:
    """List what is within 0, 1, ... `steps` steps of `initial`, and stop early where nothing new is reached."""
    reachable, frontier = [initial], initial
    while len(reachable) <= steps and (frontier := _unite_bitsets(neighbors, _list_members(frontier)) & ~reachable[-1]):
        reachable.append(reachable[-1] | frontier)
    return reachable


def _copy_without_edge(neighbors: list[int], region: int, neighbor: int) -> list[int]:
    copied = neighbors.copy()
    copied[region] &= ~(1 << neighbor)
    return copied


def _unite_bitsets(sets: list[int], regions: list[int] | tuple[int, ...]) -> int:
    union = 0
    for region in regions:
        union |= sets[region]
    return union


def _list_members(bits: int) -> tuple[int, ...]:
    members = []
    while bits:
        members.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return tuple(members)


def _to_bitsets(matrix: np.ndarray) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(matrix, axis=1, bitorder="little")]
