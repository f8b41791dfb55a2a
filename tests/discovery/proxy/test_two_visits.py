"""The default method on two visits with measurement error. Every truth is a simulated graph."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from independent_cohorts import draw_independent_cohort

from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import permute_and_inject, simulate_cohort, simulate_paper
from atrophygraph.benchmark.simulate.paired import CohortDesign, draw_cohort
from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.discovery.proxy import proxy

CLINIC = {"severity": 1, "head_size": 0.1, "failed_scans": 0.01, "empty_cells": 0.02}
UNLABELLED = {**CLINIC, "covariates": False}


def run_proxy(cohort, **settings):
    return proxy(cohort, load_config(discovery=settings).discovery, np.random.default_rng(0))


def simulate_seed(seed, **design):
    return simulate_cohort(np.random.default_rng(seed), **design)


def compute_mean_f1(runs):
    return np.mean([score_edges(run_proxy(cohort).directed_edges(), truth).f1 for cohort, truth in runs])


def simulate_one_step(seed, effects, subject_count=500, regions=8, noise=0.15):
    rng = np.random.default_rng(seed)
    baseline = rng.normal(size=(subject_count, regions))
    followup = baseline + noise * rng.normal(size=baseline.shape)
    for (source, target), effect in effects.items():
        followup[:, target] += effect * baseline[:, source]
    return PairedCohort.from_arrays(baseline, followup)


@pytest.mark.parametrize(
    ("design", "target"),
    [
        ({}, 0.93),
        ({"heavy_tails": True}, 0.93),
        ({"shared_rates": 0.3}, 0.93),
        ({"scanner_change": True}, 0.93),
        ({"uneven_intervals": 0.33}, 0.93),
        ({"hubs": 6}, 0.9),
        ({"two_way": 10}, 0.9),
        ({"n": 279, "visits": 3}, 0.93),
        ({"n": 70, "effect": (0.2, 0.3)}, 0.85),
        (CLINIC, 0.9),
        (UNLABELLED, 0.9),
        ({**CLINIC, "dropout": True}, 0.9),
    ],
    ids=str,
)
def test_proxy_each_design_reaches_f1_target(design, target):
    runs = [simulate_seed(seed, **design) for seed in range(3)]
    assert compute_mean_f1((run.cohort, run.truth) for run in runs) >= target


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"error": 0.3},
        {"heavy_tails": True},
        {"shared_rates": 0.8, "process": 0.3, "n": 3000},
        {"followup_error": 2},
        {"scanner_change": True, "covariates": False},
        {"n": 30},
        {"n": 150, "visits": 4},
        CLINIC,
        UNLABELLED,
        {**UNLABELLED, "severity": 2, "n": 2000},
    ],
    ids=str,
)
def test_proxy_no_edges_returns_empty_graph(design):
    graphs = [run_proxy(simulate_seed(seed, edges=0, regions=40, **design).cohort) for seed in range(10)]
    assert sum(len(graph.edges) > 0 for graph in graphs) <= 1


@pytest.mark.parametrize("kind", ["neighbours", "factors"])
@pytest.mark.parametrize("shape", ["chain", "hubs", "sinks"])
@pytest.mark.parametrize("options", [{}, {"clinic": True}, {"clinic": True, "labels": True}], ids=str)
def test_proxy_independent_simulator_reaches_f1_target(shape, kind, options):
    assert compute_mean_f1(draw_independent_cohort(seed, shape, kind=kind, **options) for seed in range(3)) >= 0.9


@pytest.mark.parametrize("labels", [False, True])
def test_proxy_severity_only_fills_severity_edges(labels):
    graphs = [run_proxy(draw_independent_cohort(seed, "none", clinic=True, labels=labels)[0]) for seed in range(12)]
    assert sum(len(graph.edges) > 0 for graph in graphs) <= 1
    assert all(len(graph.severity_edges) >= 5 for graph in graphs)


def test_proxy_severity_edges_start_in_affected_regions():
    graph = run_proxy(simulate_seed(0, **CLINIC).cohort)
    confounded = graph.severity_edges
    assert (confounded["source"] < 16).mean() > 0.7  # the medial and temporal regions, of 90
    assert not graph.directed_edges() & set(zip(confounded["source"], confounded["target"], strict=True))
    assert list(confounded.columns) == list(graph.edges.columns)
    assert f"{len(confounded)}." in graph.details["notes"][-1]
    assert run_proxy(simulate_seed(0).cohort).severity_edges.empty


@pytest.mark.parametrize(
    ("regions", "edges"),
    [
        (2, [(0, 1)]),
        (4, [(3, 0), (0, 2)]),
        (8, [(0, target) for target in range(1, 8)]),
        (8, [(source, 7) for source in range(6)]),
        (8, [(source, target) for source in range(3) for target in range(4, 7)]),
        (3, [(0, 1), (1, 2), (0, 2)]),
    ],
)
@pytest.mark.parametrize("effect", [0.15, -0.15, 0.5])
def test_proxy_small_independent_regions_recovers_graph(regions, edges, effect):
    graphs = [
        run_proxy(simulate_one_step(seed, dict.fromkeys(edges, effect), regions=regions), k=1) for seed in range(5)
    ]
    assert sum(graph.directed_edges() == set(edges) for graph in graphs) >= 4


def test_proxy_uninformative_diagnosis_keeps_edge():
    cohort = simulate_one_step(0, {(0, 1): 0.15}, regions=3)
    labelled = replace(cohort, covariates=pd.DataFrame({"diagnosis": ["CN", "AD"] * 250}))
    assert run_proxy(labelled).directed_edges() == {(0, 1)}


@pytest.mark.parametrize(("steps", "k"), [(2, 2), (2, None), (5, 5), (5, None)])
def test_proxy_chain_and_triangle_keeps_direct_edges_only(steps, k):
    rng = np.random.default_rng(0)
    effects = np.zeros((6, 6))
    effects[[0, 1, 3, 4, 3], [1, 2, 4, 5, 5]] = 0.4, 0.4, 0.4, 0.4, 0.2
    state = baseline = rng.normal(size=(3000, 6))
    for _ in range(steps):
        state = state + state @ effects / steps + 0.05 * rng.normal(size=state.shape)
    assert np.corrcoef(baseline[:, 0], state[:, 2] - baseline[:, 2])[0, 1] > 4 / np.sqrt(3000)
    edges = run_proxy(PairedCohort.from_arrays(baseline, state), k=k).edges.set_index(["source", "target"])
    assert set(edges.index) == set(zip(*np.nonzero(effects), strict=True))
    assert edges.loc[(3, 5), ["rule", "status"]].tolist() == ["k-step fit", "direct"]
    assert edges.loc[(3, 5), "ci_low"] < 0.2 < edges.loc[(3, 5), "ci_high"]
    assert edges.loc[(0, 1), "rule"] == "no other path"


@pytest.mark.parametrize("design", [{}, {"heavy_tails": True}, {"n": 3000}, {"n": 200, "visits": 4}], ids=str)
def test_proxy_intervals_cover_true_effects(design):
    covered = []
    for seed in range(12):
        cohort, effects = draw_cohort(np.random.default_rng(seed), CohortDesign(regions=30, edges=20, **design))
        baseline_sd, edges = cohort.baseline.std(axis=0), run_proxy(cohort).edges
        truth = (effects * baseline_sd[:, None] / baseline_sd)[edges["source"].tolist(), edges["target"].tolist()]
        covered += ((edges["ci_low"] < truth) & (truth < edges["ci_high"]))[truth != 0].tolist()
    assert len(covered) > 200
    assert 0.91 < np.mean(covered) < 0.995


def test_proxy_repeated_subjects_keeps_interval_width():
    cohort = simulate_seed(0, regions=20, edges=13).cohort
    once, repeated = run_proxy(cohort).edges, run_proxy(cohort.take(np.tile(np.arange(558), 4))).edges
    assert repeated[["source", "target"]].equals(once[["source", "target"]])
    np.testing.assert_allclose(repeated["ci_high"] - repeated["ci_low"], once["ci_high"] - once["ci_low"], rtol=0.05)


@pytest.mark.parametrize("design", [{}, CLINIC, UNLABELLED, {"n": 200, "visits": 3}], ids=str)
def test_proxy_permuted_and_rescaled_input_gives_same_tables(design):
    rng, cohort = np.random.default_rng(1), simulate_seed(0, regions=40, edges=26, **design).cohort
    order, unit = rng.permutation(40), np.exp(rng.normal(0, 5, 40))
    other = cohort.take(rng.permutation(len(cohort.subject_ids)))
    baseline, followup = ((values * unit)[:, order] for values in (other.baseline, other.followup))
    other = replace(other, baseline=baseline, followup=followup, regions=tuple(order.tolist()))
    for table in ("edges", "severity_edges"):
        tables = (
            getattr(run_proxy(one), table).sort_values(["source", "target"], ignore_index=True)
            for one in (cohort, other)
        )
        pd.testing.assert_frame_equal(*tables)


def test_proxy_followup_in_other_unit_uses_trajectory_model():
    run = simulate_seed(0, regions=20, edges=13, n=1500)
    graph = run_proxy(replace(run.cohort, followup=1000 * run.cohort.followup))
    assert graph.details["regime"] == "slow"
    assert score_edges(graph.directed_edges(), run.truth).f1 > 0.9


def test_proxy_failed_scans_are_counted_in_json_details():
    cohort = simulate_seed(0, regions=20, edges=13).cohort
    cohort.followup[:7] -= 3
    assert json.loads(json.dumps(dict(run_proxy(cohort).details)))["failed_scans"] == 14


def test_proxy_each_kind_of_data_selects_its_regime():
    assert run_proxy(simulate_paper(np.random.default_rng(0)).cohort).details["regime"] == "fast"
    assert run_proxy(simulate_seed(0, regions=20, edges=13, failed_scans=0.1).cohort).details["regime"] == "slow"
    unreliable = run_proxy(simulate_seed(0, regions=12, edges=0, error=1.0, n=1000).cohort)
    assert unreliable.details["visit_correlation"] < 0.6
    assert unreliable.details["regime"] == "slow"
    assert unreliable.edges.empty


@pytest.mark.parametrize(("regions", "error"), [(6, 0.8), (6, 1.5), (40, 1.0)])
def test_proxy_unreliable_correlated_regions_returns_empty_graph(regions, error):
    for seed in range(5):
        graph = run_proxy(simulate_seed(seed, regions=regions, edges=0, error=error, n=3000).cohort)
        assert graph.details["visit_correlation"] < 0.7
        assert graph.edges.empty


def test_proxy_stationary_fast_var_selects_fast_regime():
    rng, step = np.random.default_rng(0), 0.5 * (np.eye(4) + np.eye(4, k=1))
    states = [np.zeros((1500, 4))]
    for _ in range(12):
        states.append(states[-1] @ step + rng.normal(size=(1500, 4)))
    graph = run_proxy(PairedCohort.from_arrays(states[-4], states[-1]))
    assert graph.details["regime"] == "fast"
    assert graph.directed_edges() == {(0, 1), (1, 2), (2, 3)}


def test_proxy_strong_effect_interval_covers_population_value():
    edges = pd.concat(run_proxy(simulate_one_step(seed, {(0, 1): 0.4}, regions=3)).edges for seed in range(60))
    injected = edges.query("source == 0 and target == 1")
    assert ((injected["ci_low"] < 0.4) & (injected["ci_high"] > 0.4)).sum() >= 53


def test_proxy_permuted_real_scans_finds_injected_edges_only(real_data):
    table = pd.read_csv(real_data / "qtim" / "volumes.tsv", sep="\t").set_index(["session", "participant_id"])
    cortex = table.filter(like="_gmvol").sort_index()
    cohort = PairedCohort.from_arrays(cortex.loc["ses-01"].to_numpy(), cortex.loc["ses-02"].to_numpy())
    swapped = [permute_and_inject(np.random.default_rng(seed), cohort).cohort for seed in range(20)]
    assert sum(len(run_proxy(one).edges) > 0 for one in swapped) <= 1
    injected = [permute_and_inject(np.random.default_rng(seed), cohort, 15) for seed in range(5)]
    assert compute_mean_f1((run.cohort, run.truth) for run in injected) >= 0.9


@pytest.mark.parametrize("regions", [3, 4, 6, 8])
def test_proxy_few_regions_without_diagnoses_reports_isolated_edges_only(regions):
    null_graphs = [run_proxy(simulate_seed(seed, regions=regions, edges=0, **UNLABELLED).cohort) for seed in range(20)]
    assert sum(len(graph.edges) > 0 for graph in null_graphs) <= 2
    runs = [simulate_seed(seed, regions=regions, edges=1, effect=(0.1, 0.15)) for seed in range(10)]
    assert compute_mean_f1((run.cohort, run.truth) for run in runs) >= 0.8


def test_proxy_stationary_slow_var_orients_both_signs():
    rng, step = np.random.default_rng(0), 0.9 * np.eye(6)
    step[0, 1], step[1, 2] = 0.1, -0.1
    states = [np.zeros((6000, 6))]
    for _ in range(50):
        states.append(states[-1] @ step + rng.normal(size=(6000, 6)))
    edges = run_proxy(PairedCohort.from_arrays(*states[-2:])).edges
    assert edges[["source", "target"]].to_numpy().tolist() == [[0, 1], [1, 2]]
    assert np.sign(edges["effect"]).tolist() == [1, -1]
    assert edges["effect_percent_per_year"].isna().all()
