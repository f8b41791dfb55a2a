import numpy as np
import pytest
from processes import CHAIN, get_edge_kinds, simulate_series

import atrophygraph
from atrophygraph.benchmark.simulate.lecture import simulate_fmri


@pytest.mark.parametrize(("variable_count", "time_count", "interval"), [(10, 400, 3), (15, 5000, 3), (5, 4000, 0.5)])
def test_discover_series_blurred_series_gives_undirected_links(variable_count, time_count, interval):
    series, truth = simulate_fmri(np.random.default_rng(1), variable_count, time_count, interval_seconds=interval)
    kinds = get_edge_kinds(atrophygraph.discover_series(series))
    actual, expected = ({frozenset(edge) for edge in edges} for edges in (kinds, truth.edges))
    assert 2 * len(actual & expected) / (len(actual) + len(expected)) >= 0.85
    assert set(kinds.values()) == {"undirected"}


@pytest.mark.parametrize("autocorrelation", [0.5, 0.95])
def test_discover_series_independent_autoregressions_gives_no_edge(autocorrelation):
    noises = np.random.default_rng(0).normal(size=(15, 300, 6))
    graphs = [atrophygraph.discover_series(simulate_series(autocorrelation * np.eye(6), noise)) for noise in noises]
    assert sum(not graph.edges.empty for graph in graphs) <= 1


@pytest.mark.parametrize("k", [1, 2])
def test_discover_series_lagged_chain_and_correlated_pair_orients_only_the_chain(k):
    noise = np.random.default_rng(k).normal(size=(3000 * k, 5))
    noise[:, 4] += 0.6 * noise[:, 3]
    matrix = np.eye(5) / 2
    matrix[:3, :3] = CHAIN
    series = simulate_series(matrix, noise)[::k]
    series[::50, 3] = np.nan
    graph = atrophygraph.discover_series(series, k)
    assert get_edge_kinds(graph) == {(0, 1): "directed", (1, 2): "directed", (3, 4): "undirected"}
    assert graph.edges["lag"].tolist() == [1, 1, 0]
