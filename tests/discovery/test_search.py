import networkx as nx
import numpy as np
import pytest

from atrophygraph.discovery.published.search import EdgeDecision, find_direct_edges


def build_matrix(size, *edges):
    result = np.zeros((size, size), dtype=bool)
    for edge in edges:
        result[edge] = True
    return result


def record_queries(lagged, answer=True, **options):
    queries = {}

    def test(query):
        queries[query.source, query.target] = query
        return EdgeDecision(answer, "test", 0.5)

    return queries, find_direct_edges(lagged, test, **options)


TRIANGLE = build_matrix(3, (0, 1), (1, 2), (0, 2))


@pytest.mark.parametrize(("answer", "kept"), [(True, True), (None, True), (False, False), (np.False_, False)])
def test_find_direct_edges_only_mediated_decision_removes_edge(answer, kept):
    queries, result = record_queries(TRIANGLE, answer, k=2)
    assert list(queries) == [(0, 2)]
    assert result.edges[0, 2] == kept
    assert result.get_rules()[[0, 0], [1, 2]].tolist() == ["no other path", "test"]
    assert np.nansum(result.get_p_values()) == result.get_p_values()[0, 2] == 0.5


def test_find_direct_edges_unexplained_bidirected_edge_skips_test():
    both = TRIANGLE | TRIANGLE.T
    assert not record_queries(TRIANGLE, k=2, bidirected=both)[0]
    assert list(record_queries(TRIANGLE, k=3, bidirected=both)[0]) == [(0, 2)]


def test_find_direct_edges_query_lists_mediators_on_paths():
    # 3 is a child that leads nowhere, 4 follows the target, and 5 and 6 are other parents.
    lagged = build_matrix(7, (0, 1), (1, 2), (0, 2), (0, 3), (0, 4), (2, 4), (5, 1), (6, 3))
    query = record_queries(lagged, k=2)[0][0, 2]
    assert (query.mediators, query.conditioning_set, query.intermediates) == ((0, 1), (1, 2, 5), (1,))


def test_find_direct_edges_orders_by_mediator_count_then_strength():
    strength = np.ones((4, 4))
    strength[1, 3], strength[0, 3] = 0.5, 0.1
    queries, _ = record_queries(np.triu(np.ones((4, 4), dtype=bool), 1), k=None, strength=strength)
    assert list(queries) == [(1, 3), (0, 2), (0, 3)]


@pytest.mark.parametrize("k", [1, 2, 3, None])
def test_find_direct_edges_random_dag_queries_match_networkx_paths(k):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        order = rng.permutation(70)  # past 64, the width of a machine word
        lagged = np.triu(rng.random((70, 70)) < 0.07, 1)[np.ix_(order, order)]
        graph, queries = nx.DiGraph(lagged), record_queries(lagged, k=k)[0]
        for a, b in graph.edges:
            intermediates = {node for path in nx.all_simple_paths(graph, a, b, cutoff=k) for node in path[1:-1]}
            assert intermediates == (set(queries[a, b].intermediates) if (a, b) in queries else set())
