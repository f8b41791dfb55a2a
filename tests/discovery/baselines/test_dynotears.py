import networkx as nx
import numpy as np
from processes import run_strictly, simulate_visits

from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_cohort
from atrophygraph.discovery.baselines.dynotears import fit_weights


def test_dynotears_mixed_edges_reports_each_lag():
    lagged, instant = np.eye(4) * 0.6, np.zeros((4, 4))
    lagged[0, 1], instant[2, 3] = 0.5, 0.7
    edges = run_strictly("dynotears", simulate_visits(lagged, np.random.default_rng(0), instant=instant)).edges
    assert edges[["source", "target", "lag"]].to_numpy().tolist() == [[0, 1, 1], [2, 3, 0]]


def test_fit_weights_no_penalty_matches_least_squares():
    # With follow-ups whose residuals are exactly uncorrelated, the best W is zero and A is the regression.
    matrix = np.array([[0.6, 0.3], [0.0, 0.5]])
    correlation = np.block([[np.eye(2), matrix], [matrix.T, matrix.T @ matrix]])
    np.fill_diagonal(correlation, 1)
    lagged, instant = fit_weights(correlation, 1e-4)
    np.testing.assert_allclose(lagged, [[0, 0.3 / np.sqrt(1 - 0.5**2)], [0, 0]], atol=0.005)
    np.testing.assert_allclose(instant, 0, atol=0.005)


def test_fit_weights_shared_noise_gives_acyclic_graph():
    rng = np.random.default_rng(1)
    baseline = rng.normal(size=(1000, 6))
    followup = baseline / 3 + rng.normal(size=(1000, 6)) + rng.normal(size=(1000, 1))
    instant = fit_weights(np.corrcoef(np.hstack([baseline, followup]), rowvar=False), 0.05)[1]
    graph = nx.DiGraph(np.abs(instant) > 0.05)
    assert graph.number_of_edges() >= 5
    assert nx.is_directed_acyclic_graph(graph)


def test_dynotears_slow_change_recovers_edges():
    planted = simulate_cohort(np.random.default_rng(10_000))
    assert score_edges(run_strictly("dynotears", planted.cohort).directed_edges(), planted.truth).f1 > 0.7
