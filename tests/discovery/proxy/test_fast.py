"""The default method under fast change, on processes that are written out here."""

import numpy as np
import pytest

import atrophygraph
from atrophygraph.core.cohort import PairedCohort
from atrophygraph.discovery.proxy.fast import find_fast_edges
from atrophygraph.discovery.proxy.fast.model import DRIFT, NOISE, SLOPE, Evaluation, LaggedMoments, Model
from atrophygraph.discovery.proxy.fast.paths import find_common_ancestry, find_mediators
from atrophygraph.discovery.proxy.visits import adjust_pairs, standardize_pairs

CHAIN = {(0, 1), (1, 2), (3, 2)}
SHORTCUT = CHAIN | {(0, 2)}


def simulate_visits(seed, edges, k=2, n=1500, d=5, link=lambda x: 0.5 * x, shared=0.0, before=0):
    """Each region keeps half of itself and gains `link` of each parent. `before` steps precede the baseline."""
    rng = np.random.default_rng(seed)

    def noise():
        return np.sqrt(1 - shared) * rng.normal(size=(n, d)) + np.sqrt(shared) * rng.normal(size=(n, 1))

    states = [noise()]
    for _ in range(before + k):
        state = 0.5 * states[-1] + noise()
        for source, target in edges:
            state[:, target] += link(states[-1][:, source])
        states.append(state)
    return states[before], states[-1]


def fit_edges(baseline, followup, k):
    return find_fast_edges(adjust_pairs(standardize_pairs(PairedCohort.from_arrays(baseline, followup))), k, 0.05)


def find_edge_set(baseline, followup, k):
    return {tuple(edge) for edge in np.argwhere(fit_edges(baseline, followup, k).edges).tolist()}


def draw_parameters(rng, d):
    values = 0.2 * rng.normal(size=(3, d, d))
    values[NOISE] = np.triu(values[NOISE]) / 2
    return values


def list_terms(d):
    free = np.ones((3, d, d), bool)
    free[NOISE] = np.triu(free[NOISE])
    return np.nonzero(free)


def perturb_terms(values, terms, size):
    for term in zip(*terms, strict=True):
        perturbed = values.copy()
        perturbed[term] += size
        yield perturbed


@pytest.mark.parametrize("variances", [None, np.array([1.0, 2.0, 3.0])])
@pytest.mark.parametrize("k", [1, 2, 4])
def test_score_matches_finite_differences(k, variances):
    rng, terms = np.random.default_rng(k), list_terms(3)
    baseline, residual = (np.cov(rng.normal(size=(3, 20))) for _ in range(2))
    model = Model(LaggedMoments(baseline, rng.normal(size=(3, 3)), residual, 100), k, variances=variances)
    values = draw_parameters(rng, 3)
    up, down = (
        np.array([Evaluation(model, v).cost for v in perturb_terms(values, terms, size)]) for size in (1e-6, -1e-6)
    )
    assert Evaluation(model, values).score[terms] == pytest.approx((down - up) / 4e-6, abs=1e-4)


@pytest.mark.parametrize("k", [1, 3])
def test_information_true_model_matches_finite_differences(k):
    rng, terms = np.random.default_rng(k), list_terms(3)
    baseline, values = np.cov(rng.normal(size=(3, 20))), draw_parameters(rng, 3)
    values[DRIFT] = 0
    step, upper = values[SLOPE], np.triu(values[NOISE], 1)
    noise = upper + upper.T + np.diag(np.exp(values[NOISE].diagonal()))
    powers = [np.linalg.matrix_power(step, j) for j in range(k + 1)]
    model = Model(LaggedMoments(baseline, powers[k], sum(p.T @ noise @ p for p in powers[:k]), 100), k)
    up, down = (
        np.array([Evaluation(model, v).score[terms] for v in perturb_terms(values, terms, h)]) for h in (1e-6, -1e-6)
    )
    assert Evaluation(model, values).compute_information(terms) == pytest.approx((down - up) / 2e-6, abs=1e-3)


@pytest.mark.parametrize("truth", [CHAIN, SHORTCUT, CHAIN | {(1, 0)}], ids=["mediated", "direct too", "two-way"])
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_proxy_subsampled_process_separates_direct_from_mediated(k, known, truth):
    baseline, followup = simulate_visits(k, truth, k, n=4000)
    assert set(atrophygraph.discover(baseline, followup, k=k if known else None).graph.edges) == truth


def test_proxy_shortcut_reports_rule_of_each_edge():
    graph = atrophygraph.discover(*simulate_visits(0, SHORTCUT), k=2).graph
    assert {edge: graph.edges[edge]["rule"] for edge in graph.edges} == {
        **dict.fromkeys(CHAIN, "no other path"),
        (0, 2): "k-step fit",
    }
    for _, _, edge in graph.edges(data=True):
        assert 0 < edge["ci_low"] < edge["effect"] < edge["ci_high"]
        assert edge["q_value"] < 0.05 and edge["status"] == "direct"


def test_fast_edges_intervals_cover_direct_effect():
    # Over two steps an edge carries 0.5 x 0.5 twice: crossed first, or crossed last. The mediated 0.25 is not its own.
    results = [fit_edges(*simulate_visits(seed, SHORTCUT), 2) for seed in range(40)]
    z = np.array([(one.effect[edge] - 0.5) / one.error[edge] for one in results for edge in SHORTCUT])
    assert np.mean(np.abs(z) < 1.96) > 0.88
    assert z.std() > 0.6


@pytest.mark.parametrize("link", [np.tanh, lambda x: -np.cbrt(x), lambda x: np.maximum(x, 0)])
def test_fast_edges_monotone_links_recovers_graph(link):
    assert find_edge_set(*simulate_visits(0, CHAIN, link=link), 2) == CHAIN


@pytest.mark.parametrize("truth", [CHAIN, SHORTCUT])
@pytest.mark.parametrize("link", [lambda x: np.cos(1.5 * x), lambda x: np.minimum(x**2, 4) / 2])
def test_fast_edges_non_monotone_links_recovers_graph(link, truth):
    assert find_edge_set(*simulate_visits(0, truth, link=link, n=4000), 2) == truth


@pytest.mark.parametrize("design", [{}, {"shared": 0.5, "before": 3}, {"n": 12}, {"n": 15, "d": 20}])
def test_fast_edges_null_holds_level(design):
    # At a rate of 5%, more than 3 in 25 happens 3% of the time.
    assert sum(bool(find_edge_set(*simulate_visits(seed, set(), **design), 2)) for seed in range(25)) <= 3


def test_fast_edges_misaligned_rows_gives_empty_graph():
    baseline, followup = simulate_visits(0, SHORTCUT)
    assert not find_edge_set(baseline, followup[::-1], 2)


def test_fast_edges_shared_noise_recovers_graph():
    star = {(0, 1), (0, 2), (1, 3)}
    results = [find_edge_set(*simulate_visits(seed, star, shared=0.4, before=3), 2) for seed in range(10)]
    assert sum(edges == star for edges in results) >= 9


def test_fast_edges_missing_values_recovers_graph():
    baseline, followup = simulate_visits(0, CHAIN, n=6000, before=10)
    rng = np.random.default_rng(1)
    for values in (baseline, followup):
        values[rng.random(values.shape) < 0.15] = np.nan
    assert find_edge_set(baseline, followup, 2) == CHAIN


@pytest.mark.parametrize("seed", range(4))
def test_fast_edges_permuted_and_rescaled_input_gives_same_edges(seed):
    baseline, followup = simulate_visits(seed, SHORTCUT, k=3, n=400, link=np.tanh)
    rng = np.random.default_rng(seed)
    baseline[rng.random(baseline.shape) < 0.02] = np.nan
    rows, columns, units = rng.permutation(400), rng.permutation(5), np.exp(rng.normal(0, 5, 5))
    plain = fit_edges(baseline, followup, None)
    other = fit_edges(*(((values + 7) * units)[rows][:, columns] for values in (baseline, followup)), None)
    indices = np.ix_(columns, columns)
    assert plain.edges.any() and (other.edges == plain.edges[indices]).all()
    assert other.effect == pytest.approx(plain.effect[indices], abs=1e-5)


def test_fast_edges_dense_graph_is_recovered():
    rng = np.random.default_rng(0)
    truth = {tuple(edge) for edge in np.argwhere(np.triu(rng.random((25, 25)) < 0.3, 1)).tolist()}
    assert len(find_edge_set(*simulate_visits(0, truth, d=25, link=np.tanh), 2) ^ truth) <= len(truth) // 20


def test_fast_edges_weak_persistence_at_five_steps_finds_clear_lag():
    one_step = np.diag([0.3] * 4)
    one_step[0, 1] = 1
    for seed in range(4):
        rng = np.random.default_rng(seed)
        state = baseline = rng.normal(size=(1200, 4)) * [30, 1, 1, 1]
        for _ in range(5):
            state = state @ one_step + rng.normal(size=state.shape) * [1, 3, 1, 1]
        assert find_edge_set(baseline, state, 5) == {(0, 1)}


def test_paths_cyclic_graph_gives_mediators_and_ancestry():
    edges = np.zeros((6, 6), bool)
    edges[[0, 1, 2, 0, 0, 4], [1, 2, 3, 3, 4, 0]] = True
    assert find_mediators(edges, 0, 3, 2).tolist() == []
    assert find_mediators(edges, 0, 3, 4).tolist() == [1]  # not 4, whose only way on is back through 0
    assert find_common_ancestry(edges)[3].tolist() == [True] * 5 + [False]
