"""The parts of the trajectory model, each against theory or an independent computation."""

import networkx as nx
import numpy as np
import pytest
from scipy.stats import false_discovery_control

from atrophygraph.benchmark.simulate import simulate_trajectories
from atrophygraph.benchmark.simulate.anatomy import load_anatomy
from atrophygraph.benchmark.simulate.trajectories import get_onset_years
from atrophygraph.discovery.proxy.curvature import combine_one_sided
from atrophygraph.discovery.proxy.equations import HISTORY
from atrophygraph.discovery.proxy.findings import compute_bh_q_values
from atrophygraph.discovery.proxy.mediation import find_direct_edges
from atrophygraph.discovery.proxy.model import fit_model
from atrophygraph.discovery.proxy.moments import Moments
from atrophygraph.stats.trajectories import fit_trajectories


def test_compute_bh_q_values_padded_family_matches_scipy():
    p = np.random.default_rng(0).random(30) ** 6
    np.testing.assert_allclose(compute_bh_q_values(p, 100), false_discovery_control(np.append(p, np.ones(70)))[:30])


def test_fit_model_staggered_onset_recovers_onsets():
    run = simulate_trajectories(np.random.default_rng(0), n=4000, regions=40, edges=10, onset="staggered")
    moments = Moments.from_trajectories(fit_trajectories(run.cohort))
    onsets = fit_model(moments, 0.05).fit.coefficients[HISTORY].diagonal() * moments.level_scale / moments.slope_scale
    errors = onsets - moments.span_years / 2 - get_onset_years(load_anatomy(40), "staggered")
    assert abs(errors.mean()) < 0.4
    assert errors.std() < 0.8


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("shortcut", [0, 0.1])
def test_find_direct_edges_k_step_process_inverts_exactly(k, shortcut):
    direct, identity = np.array([[0, 0.4, shortcut], [0, 0, 0.4], [0, 0, 0]]), np.eye(3)
    transition = np.linalg.matrix_power(identity + direct / k, k)
    effects = np.linalg.solve((transition + identity) / 2, transition - identity)
    findings = find_direct_edges(effects, np.full((3, 3), 0.003), np.where(np.abs(effects) > 1e-9, 0, 1), k, 0.05)
    np.testing.assert_allclose(findings.effect, direct, atol=1e-9)
    np.testing.assert_array_equal(findings.edges, direct != 0)


@pytest.mark.parametrize("seed", range(10))
def test_find_direct_edges_rule_matches_networkx_reachability(seed):
    edges = (np.random.default_rng(seed).random((7, 7)) < 0.25) & ~np.eye(7, dtype=bool)
    rules = find_direct_edges(0.05 * edges, np.full((7, 7), 0.005), np.where(edges, 0, 1), None, 0.05).rule
    graph = nx.DiGraph(edges)
    expected = [nx.has_path(nx.restricted_view(graph, [], [edge]), *edge) for edge in graph.edges]
    assert [rules[edge] == "k-step fit" for edge in graph.edges] == expected


def test_combine_one_sided_null_scores_hold_their_level():
    z = combine_one_sided(*np.random.default_rng(0).normal(size=(2, 200_000)))
    assert (z > 1.645).mean() == pytest.approx(0.05, rel=0.05)
    assert (z > 2.576).mean() == pytest.approx(0.005, rel=0.15)
    assert np.isfinite(combine_one_sided(np.array(100.0), np.array(-100.0)))


def test_fit_model_unsubtracted_scan_error_adds_no_confounder():
    cohort = simulate_trajectories(np.random.default_rng(0), edges=0).cohort  # severity is its only confounder
    moments = Moments.from_trajectories(fit_trajectories(cohort))
    assert not moments.has_error_estimate
    assert fit_model(moments, 0.05).regression.factors.confounder_count == 1
