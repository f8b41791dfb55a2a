import numpy as np
import pytest
from scipy.stats import kstest

from atrophygraph.benchmark.simulate import simulate_paper
from atrophygraph.core.config import load_config
from atrophygraph.discovery.published.algorithm import fit_published
from atrophygraph.discovery.published.proxy_test import compute_bridge_p_value
from atrophygraph.discovery.published.second_proxy_test import compute_second_proxy_p_value

TRIANGLE = np.array([[0, 1, 1], [0, 0, 0], [0, 1, 0]], dtype=bool)  # source, target, mediator


def simulate_mediation(rng, proxy_count, direct=0.0, subject_count=1200, noise=0.5):
    cause = rng.normal(size=subject_count)
    hidden = cause[:, None] + noise * rng.normal(size=(subject_count, proxy_count))
    effect = hidden.mean(axis=1) + direct * np.cos(4 * cause) + 0.5 * rng.normal(size=subject_count)
    return cause, effect, hidden + noise * rng.normal(size=hidden.shape), np.empty((subject_count, 0))


def simulate_triangle(rng, direct, k=3, subject_count=1200):
    one_step = np.array([[0.7, direct, 0.3], [0, 0.6, 0], [0, 0.3, 0.7]])
    state = baseline = rng.normal(size=(subject_count, 3))
    for _ in range(k):
        state = state @ one_step + rng.laplace(size=state.shape)
    return baseline, state, np.empty((subject_count, 0))


@pytest.mark.parametrize("proxy_count", [1, 3])
def test_bridge_p_value_mediation_is_uniform(proxy_count):
    rng = np.random.default_rng(proxy_count)
    p_values = [compute_bridge_p_value(*simulate_mediation(rng, proxy_count, subject_count=600)) for _ in range(150)]
    assert kstest(p_values, "uniform").pvalue > 0.01


def test_bridge_p_value_non_monotone_mediator_holds_level():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(10):
        cause = rng.normal(size=6000)
        hidden = np.column_stack([cause, np.cos(2 * cause)]) + 0.5 * rng.normal(size=(6000, 2))
        effect, proxies = hidden.sum(axis=1) + rng.normal(size=6000), hidden + 0.1 * rng.normal(size=hidden.shape)
        p_values.append(compute_bridge_p_value(cause, effect, proxies, np.empty((6000, 0))))
    assert np.median(p_values) > 0.2


@pytest.mark.parametrize("proxy_count", [1, 3, 6])
def test_bridge_p_value_nonlinear_direct_edge_rejects(proxy_count):
    rng = np.random.default_rng(0)
    p_values = [compute_bridge_p_value(*simulate_mediation(rng, proxy_count, direct=1, noise=0.1)) for _ in range(15)]
    assert np.median(p_values) < 0.05


def test_bridge_p_value_permuted_proxies_and_confounder_in_conditioning_set_is_unchanged():
    rng = np.random.default_rng(0)
    cause, effect, proxies, _ = simulate_mediation(rng, 3)
    common = rng.normal(size=(len(cause), 1))
    actual = compute_bridge_p_value(cause + common[:, 0], effect - 3 * common[:, 0], proxies[:, ::-1] + common, common)
    assert actual == pytest.approx(compute_bridge_p_value(cause, effect, proxies, common))


def test_bridge_p_value_few_rows_or_binary_cause_is_nan():
    cause, effect, proxies, conditioning = simulate_mediation(np.random.default_rng(0), 2)
    assert np.isnan(compute_bridge_p_value(cause[:100], effect[:100], proxies[:100], conditioning[:100]))
    assert np.isnan(compute_bridge_p_value(np.sign(cause), effect, proxies, conditioning))


@pytest.mark.parametrize("k", [2, 4])
def test_second_proxy_p_value_mediation_is_uniform(k):
    rng = np.random.default_rng(k)
    p_values = [compute_second_proxy_p_value(*simulate_triangle(rng, 0, k), TRIANGLE, [k]) for _ in range(100)]
    assert kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("step_counts", [[3], [2, 3, 6]])
@pytest.mark.parametrize("direct", [0.3, -0.3])
def test_second_proxy_p_value_linear_direct_edge_rejects(direct, step_counts):
    visits = simulate_triangle(np.random.default_rng(0), direct, subject_count=20_000)
    assert compute_second_proxy_p_value(*visits, TRIANGLE, step_counts) < 1e-3


def test_fit_published_paper_simulation_keeps_direct_and_drops_mediated_edges():
    settings, is_kept = load_config(discovery={"k": 3}).discovery, {True: [], False: []}
    for seed in range(10_000, 10_200):
        simulation = simulate_paper(np.random.default_rng(seed), k=3)
        for edge, decision in fit_published(simulation.cohort, settings).search.decisions.items():
            is_kept[edge in simulation.truth].append(decision.direct)
    assert np.mean(is_kept[True]) >= 0.4
    assert np.mean(is_kept[False]) <= 0.07
