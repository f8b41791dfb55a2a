"""The default method on multi-visit cohorts at published atrophy rates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_trajectories
from atrophygraph.core.config import load_config
from atrophygraph.discovery.proxy import proxy
from atrophygraph.discovery.proxy.inference import evaluate_edges

SETTINGS = load_config().discovery


def simulate_seed(seed, **design):
    return simulate_trajectories(np.random.default_rng(seed), **design)


def run_proxy(cohort):
    return proxy(cohort, SETTINGS, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("design", "min_recall"),
    [
        ({}, 0.9),
        ({"onset": "staggered"}, 0.8),
        ({"onset": "left-first", "n": 2000, "edges": 5, "effect": 0.5}, 0.9),
        ({"months": (0, 12, 24), "effect": 0.5}, 0.85),
        ({"months": (0, 6), "edges": 8, "effect": 2.0}, 0.9),
        ({"scanner_upgrade": "recorded", "failed_scans": 0.02, "missed_visits": 0.1, "effect": 0.35}, 0.9),
        ({"head_size": False, "diagnoses": False, "effect": 0.35}, 0.9),
    ],
    ids=str,
)
def test_proxy_each_design_reaches_recall_and_precision(design, min_recall):
    runs = [simulate_seed(seed, **design) for seed in range(2)]
    precision, recall, _ = np.mean([score_edges(run_proxy(run.cohort).directed_edges(), run.truth) for run in runs], 0)
    assert recall >= min_recall
    assert precision >= 0.9


@pytest.mark.parametrize(
    "design",
    [
        {"onset": "staggered", "diagnoses": False},
        {"onset": "left-first"},
        {"onset": "staggered", "months": (0, 24)},
        {"disease": "logistic", "diagnoses": False},
        {"disease": "subtypes"},
        {"disease": "spread"},
        {"selection": True, "motion": True, "scanner_upgrade": "unrecorded"},
    ],
    ids=str,
)
def test_proxy_background_without_edges_returns_empty_graph(design):
    assert run_proxy(simulate_seed(0, n=4000, regions=40, edges=0, **design).cohort).edges.empty


def test_proxy_acquired_loss_is_decided_by_curvature():
    design = {"n": 4000, "regions": 40, "edges": 15, "effect": 1.0, "pathway": "acquired", "rate_scale": 1.6}
    run = simulate_seed(0, onset="staggered", **design)
    graph = run_proxy(run.cohort)
    score = score_edges(graph.directed_edges(), run.truth)
    assert score.recall >= 0.7 and score.precision >= 0.8
    effects = graph.edges.query("rule == 'curvature'")["effect_percent_per_year"]
    assert effects.median() == pytest.approx(1.0, abs=0.25)


def test_evaluate_edges_percent_intervals_hold_their_level():
    tables = []
    for seed in range(10):
        run = simulate_seed(seed, regions=30, edges=20, effect=0.4, onset="staggered")
        edges = np.zeros((30, 30), dtype=bool)
        edges[tuple(np.transpose(list(run.truth)))] = True
        tables.append(evaluate_edges(run.cohort, edges))
    table = pd.concat(tables)
    assert 0.9 <= ((table["percent_ci_low"] < 0.4) & (table["percent_ci_high"] > 0.4)).mean() <= 0.99
    assert (table["z"] > 2).mean() > 0.9


def test_evaluate_edges_earlier_onset_is_not_significant():
    left_to_right = np.zeros((40, 40), dtype=bool)
    left_to_right[range(0, 40, 2), range(1, 40, 2)] = True
    cohort = simulate_seed(0, n=4000, regions=40, edges=0, onset="left-first").cohort
    z = evaluate_edges(cohort, left_to_right)["z"]
    assert len(z) == 20
    assert (z > 1.64).sum() <= 2


def test_proxy_missing_cells_leave_effects_unbiased():
    run = simulate_seed(0, n=4000, regions=40, edges=20, effect=0.5, onset="staggered")
    is_missing = np.random.default_rng(0).random(run.cohort.volumes.shape) < 0.1
    graph = run_proxy(replace(run.cohort, volumes=np.where(is_missing, np.nan, run.cohort.volumes)))
    assert score_edges(graph.directed_edges(), run.truth).f1 >= 0.9
    assert graph.edges["effect_percent_per_year"].median() == pytest.approx(0.5, rel=0.05)
