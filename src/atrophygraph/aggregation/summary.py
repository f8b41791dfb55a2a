"""Sum a region graph over groups of regions."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from atrophygraph.aggregation.claims import evaluate_claims
from atrophygraph.aggregation.order import compute_induced_order
from atrophygraph.aggregation.reference import compute_agreement, resolve_reference_order
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import (
    OTHER,
    SYMMETRIC_KINDS,
    MetaGraph,
    build_meta_edge_table,
    get_region_groups,
    has_negative_effect,
)
from atrophygraph.core.settings import AggregationSettings

# The region edges behind each (source group, target group, kind), with groups as positions in the group list.
type GroupedEdges = dict[tuple[int, int, str], list[tuple[str, str]]]


def aggregate_graph(
    graph: CausalGraph, regions: pd.DataFrame, settings: AggregationSettings, *, p_value: bool = True, seed: int = 0
) -> MetaGraph:
    """Join two groups wherever an edge joins their regions, and find the sources, the order and its agreement.

    Parameters
    ----------
    graph : CausalGraph
    regions : DataFrame
        A region table with `name` and the grouping column. Nodes that it lacks are `Other`.
    settings : AggregationSettings
    p_value : bool
        False skips the permutation test, and leaves the claim on the order untested.
    seed : int
        For that test, where there are too many groups to count every order.
    """
    group_of = get_region_groups(graph.regions, regions, settings.grouping)
    sizes = Counter(group_of.values())
    other_regions = sizes.pop(OTHER, 0)
    reference = resolve_reference_order(settings.reference_order, sizes)
    groups = [*reference, *sorted(set(sizes) - set(reference))]
    grouped, within_edges, other_edges = _group_edges(graph, group_of, groups)
    counts = _count_directed_edges(grouped, len(groups))
    tiers, exact = compute_induced_order(counts)
    tier_of = np.full(len(groups), np.nan)
    for tier_index, tier in enumerate(tiers):
        tier_of[tier] = tier_index
    adjacency, cutoff = counts > 0, len(reference)
    pairs = zip(graph.edges["source"].tolist(), graph.edges["target"].tolist(), strict=True)
    negative = compress(pairs, has_negative_effect(graph.edges))
    agreement = compute_agreement(counts[:cutoff, :cutoff], tier_of[:cutoff], p_value=p_value, seed=seed)
    meta = MetaGraph(
        method=graph.method,
        grouping=settings.grouping,
        sizes={group: sizes[group] for group in groups},
        edges=_build_meta_edges(grouped, groups, cutoff),
        within_edges=within_edges,
        other_edges=other_edges,
        other_regions=other_regions,
        negative_edges=sum(len({group_of[a], group_of[b]} - {OTHER}) == 2 for a, b in negative),
        one_way=int((adjacency & ~adjacency.T).sum()),
        two_way=int((adjacency & adjacency.T).sum()) // 2,
        sources=tuple(sorted(groups[index] for index in _find_sources(grouped))),
        order=tuple(tuple(sorted(groups[index] for index in tier)) for tier in tiers),
        order_exact=exact,
        reference=reference,
        agreement=agreement,
        claims=(),
    )
    return replace(meta, claims=evaluate_claims(meta, settings.reference_order))


def _group_edges(
    graph: CausalGraph, group_of: Mapping[Hashable, str], groups: Sequence[str]
) -> tuple[GroupedEdges, int, int]:
    """Collect the edges between groups, and count those inside one group and those that touch `Other`."""
    group_index = {group: index for index, group in enumerate(groups)}
    grouped: GroupedEdges = defaultdict(list)
    within = other = 0
    for source, target, kind in zip(*(graph.edges[c].tolist() for c in ("source", "target", "kind")), strict=True):
        start, end = group_index.get(group_of[source]), group_index.get(group_of[target])
        if start is None or end is None:
            other += 1
        elif start == end:
            within += 1
        elif kind in SYMMETRIC_KINDS and start > end:
            grouped[end, start, kind].append((str(target), str(source)))
        else:
            grouped[start, end, kind].append((str(source), str(target)))
    return dict(sorted(grouped.items())), within, other


def _count_directed_edges(grouped: GroupedEdges, size: int) -> np.ndarray:
    counts = np.zeros((size, size), dtype=np.int64)
    for (start, end, kind), pairs in grouped.items():
        if kind == "directed":
            counts[start, end] = len(pairs)
    return counts


def _find_sources(grouped: GroupedEdges) -> set[int]:
    """A partly oriented edge may be an arrow, so it rules out the groups that it could point into."""
    targets = {end for _, end, kind in grouped if kind != "bidirected"}
    targets |= {start for start, _, kind in grouped if kind == "undirected"}
    return {start for start, _, kind in grouped if kind == "directed"} - targets


def _build_meta_edges(grouped: GroupedEdges, groups: Sequence[str], cutoff: int) -> pd.DataFrame:
    return build_meta_edge_table(
        {
            "source": [groups[start] for start, _, _ in grouped],
            "target": [groups[end] for _, end, _ in grouped],
            "kind": [kind for _, _, kind in grouped],
            "count": [len(pairs) for pairs in grouped.values()],
            "two_way": [kind == "directed" and (end, start, kind) in grouped for start, end, kind in grouped],
            "against_reference": [kind == "directed" and end < start < cutoff for start, end, kind in grouped],
            "region_edges": [tuple(sorted(pairs)) for pairs in grouped.values()],
        }
    )
