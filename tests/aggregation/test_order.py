from itertools import chain, pairwise, permutations, product

import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from atrophygraph.aggregation.order import MAX_EXACT_NODES, compute_induced_order

weighted_graphs = (
    st.integers(2, 6)
    .flatmap(lambda size: arrays(int, (size, size), elements=st.sampled_from([0, 0, 0, 1, 1, 3]), fill=st.nothing()))
    .map(lambda counts: counts * (1 - np.eye(len(counts), dtype=int)))
)


def sum_reversed_weights(counts, order):
    return sum(counts[late, early] for index, early in enumerate(order) for late in order[index + 1 :])


def build_counts(size, *edges):
    counts = np.zeros((size, size), dtype=int)
    for source, target, count in edges:
        counts[source, target] = count
    return counts


@settings(max_examples=200)
@given(weighted_graphs)
def test_compute_induced_order_any_graph_refines_to_optimal_order(counts):
    tiers, exact = compute_induced_order(counts)
    connected = np.flatnonzero((counts + counts.T).any(axis=0)).tolist()
    refinements = (list(chain(*choice)) for choice in product(*map(permutations, tiers)))
    assert exact and sorted(chain(*tiers)) == connected
    minimum = min(sum_reversed_weights(counts, order) for order in permutations(connected))
    assert min(sum_reversed_weights(counts, order) for order in refinements) == minimum


@given(weighted_graphs, st.randoms())
def test_compute_induced_order_permuted_nodes_same_tiers(counts, random):
    shuffle = np.array(random.sample(range(len(counts)), len(counts)))
    shuffled, _ = compute_induced_order(counts[np.ix_(shuffle, shuffle)])
    assert [sorted(shuffle[tier]) for tier in shuffled] == compute_induced_order(counts)[0]


@given(weighted_graphs.map(np.triu))
def test_compute_induced_order_dag_returns_generations(counts):
    graph = nx.DiGraph(np.argwhere(counts).tolist())
    assert compute_induced_order(counts)[0] == [sorted(generation) for generation in nx.topological_generations(graph)]


def test_compute_induced_order_cycle_breaks_at_weakest_edge_or_ties():
    assert compute_induced_order(build_counts(3, (0, 1, 2), (1, 2, 2), (2, 0, 2)))[0] == [[0, 1, 2]]
    assert compute_induced_order(build_counts(3, (0, 1, 1), (1, 2, 2), (2, 0, 2)))[0] == [[1], [2], [0]]


def test_compute_induced_order_exclusive_prefixes_tie_whole_cycle():
    assert compute_induced_order(build_counts(4, (0, 1, 5), (1, 2, 1), (2, 3, 5), (3, 0, 1)))[0] == [[0, 1, 2, 3]]


def test_compute_induced_order_large_component_is_approximate():
    size = MAX_EXACT_NODES + 4
    chained = [(a, b, 3) for a, b in pairwise(range(size))]
    expected = [[node] for node in range(size)]
    assert compute_induced_order(build_counts(size, *chained)) == (expected, True)
    assert compute_induced_order(build_counts(size, *chained, (size - 1, 0, 1))) == (expected, False)
