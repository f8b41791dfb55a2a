from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_cohort, simulate_paper
from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.discovery.published.algorithm import run_algorithm_1
from atrophygraph.discovery.published.oracle import Oracle
from atrophygraph.discovery.runner import run_method


def load_settings(k, **options):
    return load_config(discovery={"k": k, **options}).discovery


def run_published(cohort, k=2, **options):
    return run_method("proxy-published", cohort, load_settings(k, **options))


def draw_dag(rng, size=5):
    order = rng.permutation(size)
    return np.triu(rng.random((size, size)) < rng.uniform(0.2, 0.7), 1)[np.ix_(order, order)]


def run_with_oracle(truth, k, known=True, history=0):
    oracle = Oracle(truth, k, history)
    return run_algorithm_1(
        oracle.independence, oracle.decide_edge, len(truth), load_settings(k if known else None, depth=10)
    )


@pytest.mark.parametrize("k", [1, 2, 3, 4, 5])
def test_algorithm_1_oracle_recovers_dag(k):
    for seed, known in product(range(50), [True, False]):
        truth = draw_dag(np.random.default_rng([k, seed, known]))
        assert (run_with_oracle(truth, k, known, history=seed % 3).search.edges == truth).all(), (seed, known)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_find_mag_oracle_matches_true_mag(k):
    for seed in range(15):
        truth = draw_dag(np.random.default_rng(seed))
        assert run_with_oracle(truth, k).mag.list_adjacencies() == Oracle(truth, k).build_mag().list_adjacencies()


CHAIN = np.eye(3, k=1, dtype=bool)


def test_build_mag_chain_matches_paper():
    mag = Oracle(CHAIN, 2).build_mag()
    assert mag.list_adjacencies() == {(0, 4), (0, 5), (1, 5), (3, 4), (4, 5)}


def test_algorithm_1_baseline_bidirected_edge_still_tests_mediation():
    """Taken with rule (a) as printed, "either visit" gives 0 -> 2 here: the path has no confounding structure."""
    run = run_with_oracle(CHAIN, 2, history=3)
    assert run.search.candidates[0, 2] and not run.mag.bidirected[0, 2]
    assert run.search.decisions[0, 2].direct is False


def test_algorithm_1_unknown_single_step_keeps_edges():
    """The printed line 2 asks for a bidirected edge, and without a hidden step there is none."""
    run = run_with_oracle(CHAIN, 1, known=False)
    assert run.k == 1 and not run.mag.bidirected.any()
    assert (run.search.edges == CHAIN).all()


def test_algorithm_1_mediator_on_cycle_recovers_graph():
    """The printed M leaves out the target's descendants, and then nothing blocks 0 -> 1 -> 2."""
    loop = CHAIN.copy()
    loop[2, 1] = True
    assert not Oracle(loop, 3).is_separated((0, 0), (2, 3), [(0, 1), (1, 0), (2, 0)])
    assert (run_with_oracle(loop, 3).search.edges == loop).all()


@pytest.mark.parametrize("k", [2, 3, 4])
def test_algorithm_1_oracle_recovers_cyclic_graph(k):
    for seed in range(20):
        truth = (np.random.default_rng(seed).random((5, 5)) < 0.25) & ~np.eye(5, dtype=bool)
        assert (run_with_oracle(truth, k).search.edges == truth).all(), seed


@pytest.mark.parametrize(("k", "figure_5"), [(2, 0.94), (3, 0.91), (4, 0.89), (5, 0.86)])
def test_published_paper_simulation_matches_figure_5(k, figure_5):
    runs = [simulate_paper(np.random.default_rng([7, seed]), k=k) for seed in range(100)]
    assert (
        np.mean([score_edges(run_published(run.cohort, k).directed_edges(), run.truth).f1 for run in runs])
        > figure_5 - 0.03
    )


@pytest.mark.parametrize(("k", "missing_fraction"), [(2, 0), (None, 0), (3, 0.02)])
def test_published_permuted_and_rescaled_input_gives_same_edges(k, missing_fraction):
    rng = np.random.default_rng(0)
    cohort = simulate_cohort(rng, n=2000, regions=16, edges=25, empty_cells=missing_fraction).cohort
    order, units = rng.permutation(16), 10.0 ** rng.integers(-4, 5, 16)
    permuted = replace(
        cohort,
        baseline=cohort.baseline[:, order] * units,
        followup=cohort.followup[:, order] * units,
        regions=tuple(order.tolist()),
    ).take(rng.permutation(2000))
    first, second = (
        run_published(one, k).edges.set_index(["source", "target"]).sort_index() for one in (cohort, permuted)
    )
    assert len(first) > 10
    pd.testing.assert_frame_equal(first, second)


def simulate_linear(truth, subject_count, k=2):
    rng = np.random.default_rng(0)
    state = first = rng.normal(size=(subject_count, len(truth)))
    for _ in range(k):
        state = 0.7 * (state + state @ truth) + rng.normal(size=first.shape)
    return PairedCohort.from_arrays(first, state)


def test_published_missing_values_leave_other_tests_unchanged():
    cohort = simulate_linear(np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]]), 200)
    expected = run_published(cohort, alpha=0.001).edges
    cohort.baseline[:80, 2] = np.nan
    assert len(expected) == 1
    pd.testing.assert_frame_equal(run_published(cohort, alpha=0.001).edges, expected, atol=0)


def test_published_inconclusive_proxy_test_keeps_edge():
    graph = run_published(simulate_linear(np.triu(np.ones((3, 3)), 1) * 2, 55), k=None)
    assert graph.edges.set_index(["source", "target"])["rule"][0, 2] == "undecided"
    assert "could not run" in graph.details["notes"][0]


@pytest.mark.parametrize("name", ["head_size", "APOE4"])
def test_published_head_size_or_declared_covariate_is_regressed_out(name):
    cohort = simulate_linear(CHAIN, 500)
    head = np.random.default_rng(1).normal(size=(500, 1))
    cohort = replace(cohort, covariates=pd.DataFrame({name: 1500 + head[:, 0], "age": np.arange(500.0)}))
    larger = replace(cohort, baseline=cohort.baseline + 5 * head, followup=cohort.followup + 5 * head)
    assert run_published(larger).details["adjusted_for"] == [name]
    assert run_published(larger).directed_edges() == {(0, 1), (1, 2)}
    pd.testing.assert_frame_equal(run_published(larger).edges, run_published(cohort).edges)


def test_published_kernel_test_finds_non_monotone_link():
    rng = np.random.default_rng(0)
    state = first = rng.uniform(-2, 2, size=(250, 2))
    for _ in range(2):
        state = [0.8, 0.5] * state + state[:, :1] ** 2 * [0, 1] + rng.uniform(-1, 1, size=first.shape)
    graph = run_published(PairedCohort.from_arrays(first, state), independence_test="kci", alpha=0.01)
    assert graph.directed_edges() == {(0, 1)}
