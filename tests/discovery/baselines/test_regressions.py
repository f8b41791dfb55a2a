import numpy as np
import pytest
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from processes import CHAIN, get_edge_kinds, run_strictly, simulate_series, simulate_visits
from statsmodels.tsa.api import VAR

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.baselines.var_lingam import estimate_causal_order


def pair_rows(rows):
    return PairedCohort.from_arrays(rows[:-1], rows[1:])


def test_granger_series_matches_statsmodels():
    rows = simulate_series(CHAIN, np.random.default_rng(0).normal(size=(900, 3))) * [1, 100, 0.01] + 5
    graph, reference = run_strictly("granger", pair_rows(rows), alpha=0.5), VAR(rows).fit(1)
    np.testing.assert_allclose(graph.details["matrix"], reference.coefs[0].T, rtol=1e-8)
    indices = graph.edges["source"].to_numpy(int) + 1, graph.edges["target"].to_numpy(int)
    scale = rows[:-1].std(axis=0)
    standardized = reference.params[indices] * scale[indices[0] - 1] / scale[indices[1]]
    np.testing.assert_allclose(graph.edges["effect"], standardized)
    np.testing.assert_allclose(graph.edges["p_value"], reference.pvalues[indices], atol=1e-3)
    assert run_strictly("temporal-pc", pair_rows(rows)).directed_edges() == {(0, 1), (1, 2)}


def test_var_lingam_instantaneous_chain_recovers_both_matrices():
    # The example of Hyvärinen, Shimizu and Hoyer (2008), in which ignoring 0 -> 1 -> 2 makes three lagged edges.
    instant, lagged = np.eye(3, k=1), 0.9 * np.eye(3)
    mixing = np.linalg.inv(np.eye(3) - instant)
    cohort = pair_rows(simulate_series(lagged @ mixing, np.random.default_rng(1).uniform(-1, 1, (5000, 3)) @ mixing))
    graph = run_strictly("var-lingam", cohort)
    np.testing.assert_allclose(graph.details["instantaneous"], instant, atol=0.05)
    np.testing.assert_allclose(graph.details["matrix"], lagged, atol=0.05)
    assert graph.directed_edges() == {(0, 1), (1, 2)}
    assert set(graph.edges["lag"]) == {0}
    assert run_strictly("granger", cohort).directed_edges() == {(0, 1), (0, 2), (1, 2)}


@pytest.mark.parametrize("seed", range(4))
def test_estimate_causal_order_matches_causal_learn(seed):
    rng = np.random.default_rng(seed)
    effects = np.triu(rng.uniform(0.3, 0.6, (6, 6)), 1)
    data = (rng.laplace(size=(1000, 6)) @ np.linalg.inv(np.eye(6) - effects))[:, rng.permutation(6)]
    assert estimate_causal_order(data - data.mean(axis=0)) == DirectLiNGAM().fit(data).causal_order_


def test_var_lingam_gaussian_noise_gives_undirected_edge():
    rng = np.random.default_rng(2)
    baseline, followup = rng.normal(size=(2, 1000, 2))
    graph = run_strictly("var-lingam", PairedCohort.from_arrays(baseline, followup @ [[1, 0.8], [0, 1]]))
    assert list(get_edge_kinds(graph).values()) == ["undirected"]


def test_var_lingam_too_few_subjects_raises():
    with pytest.raises(InputError, match="at least 50 subjects for 20 regions"):
        run_strictly("var-lingam", simulate_visits(np.eye(20) / 2, np.random.default_rng(3), n=45))
