"""How far two meta-region graphs agree, such as those of two atlases."""

from dataclasses import dataclass

import numpy as np

from atrophygraph.aggregation.reference import compute_kendall_tau
from atrophygraph.core.meta_graph import MetaGraph

type DirectedEdges = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class MetaComparison:
    """Two graphs compared on the groups that both have. `dataclasses.asdict` gives JSON values.

    Attributes
    ----------
    groups : tuple of str
        The shared groups.
    both, only_first, only_second : tuple of (source, target)
        Directed meta-edges between them.
    opposed : tuple of (source, target)
        Arrows that run one way in the first graph and only the other way in the second.
    jaccard : float or None
        Arrows in both graphs over arrows in either. None where neither has one.
    tau : float or None
        Kendall's tau-b between the two orders, over the groups that both rank.
    sources : tuple of str
        Groups that are sources in both.
    """

    groups: tuple[str, ...]
    both: DirectedEdges
    only_first: DirectedEdges
    only_second: DirectedEdges
    opposed: DirectedEdges
    jaccard: float | None
    tau: float | None
    sources: tuple[str, ...]


def compare_meta_graphs(first: MetaGraph, second: MetaGraph) -> MetaComparison:
    """Compare arrows, orders and sources. A group that only one graph has counts against neither."""
    groups = tuple(group for group in first.groups if group in second.sizes)
    first_edges = {edge for edge in first.directed_edges() if set(edge) <= set(groups)}
    second_edges = {edge for edge in second.directed_edges() if set(edge) <= set(groups)}
    shared, union = first_edges & second_edges, first_edges | second_edges
    ranks = (np.array([rank.get(group, np.nan) for group in groups]) for rank in (first.ranks, second.ranks))
    return MetaComparison(
        groups=groups,
        both=tuple(sorted(shared)),
        only_first=tuple(sorted(first_edges - shared)),
        only_second=tuple(sorted(second_edges - shared)),
        opposed=tuple(sorted(edge for edge in first_edges - shared if edge[::-1] in second_edges - shared)),
        jaccard=len(shared) / len(union) if union else None,
        tau=compute_kendall_tau(*ranks),
        sources=tuple(group for group in first.sources if group in second.sources),
    )
