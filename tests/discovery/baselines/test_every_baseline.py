import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from processes import CHAIN, get_edge_kinds, run_strictly, simulate_visits

import atrophygraph
from atrophygraph.benchmark.simulate import simulate_cohort, simulate_paper

BASELINES = ["dynotears", "svar-fci", "ng-em", "pc-gce", "granger", "temporal-pc", "var-lingam", "mvpc"]
pytestmark = pytest.mark.parametrize("method", BASELINES)


def test_baseline_chain_orients_cause_to_effect(method):
    cohort = simulate_visits(CHAIN, np.random.default_rng(0))
    visits = (pd.DataFrame(visit, columns=["a", "b", "c"]) for visit in (cohort.baseline, cohort.followup))
    graph = atrophygraph.discover(*visits, k=1, method=method, alpha=0.001)
    assert set(get_edge_kinds(graph)) == {("a", "b"), ("b", "c")}
    assert set(get_edge_kinds(graph).values()) == {"partial" if method == "svar-fci" else "directed"}
    assert graph.method == method
    json.dumps(graph.details, allow_nan=False)


@pytest.mark.parametrize("simulate", [simulate_paper, lambda rng: simulate_cohort(rng, regions=10, edges=8)])
def test_baseline_permuted_and_rescaled_input_gives_same_edges(method, simulate):
    rng = np.random.default_rng(1)
    cohort = simulate(rng).cohort
    n, d = cohort.baseline.shape
    columns, units = rng.permutation(d), 10.0 ** rng.uniform(-4, 4, d)
    changed = replace(
        cohort,
        baseline=(cohort.baseline[:, columns] + 7) * units,
        followup=(cohort.followup[:, columns] + 7) * units,
        regions=tuple(columns.tolist()),
    ).take(rng.permutation(n))
    expected, actual = (run_strictly(method, data, k=2, alpha=0.05) for data in (cohort, changed))
    assert get_edge_kinds(actual) == get_edge_kinds(expected) != {}
    if "effect" in expected.edges:
        np.testing.assert_allclose(np.sort(actual.edges["effect"]), np.sort(expected.edges["effect"]), atol=1e-3)


def test_baseline_missing_values_recovers_chain(method):
    rng = np.random.default_rng(2)
    cohort = simulate_visits(CHAIN, rng)
    for visit in (cohort.baseline, cohort.followup):
        visit[rng.random(visit.shape) < 0.02] = np.nan
    assert set(get_edge_kinds(run_strictly(method, cohort, k=1))) == {(0, 1), (1, 2)}


def test_baseline_confounding_covariates_are_regressed_out(method):
    rng = np.random.default_rng(3)
    cohort, carrier, site = simulate_visits(CHAIN, rng), rng.normal(size=(2000, 1)), rng.integers(3, size=(2000, 1))
    covariates = pd.DataFrame({"APOE4": carrier[:, 0], "site": np.array(list("abc"))[site[:, 0]]})
    offset = 3 * carrier + 2 * (site == 1)
    raw = replace(cohort, baseline=cohort.baseline + offset, followup=cohort.followup + offset, covariates=covariates)
    raw.followup[:40, 0] = np.nan
    graph = run_strictly(method, raw, k=1)
    assert set(get_edge_kinds(graph)) == {(0, 1), (1, 2)}
    assert graph.details["adjusted_for"] == ["APOE4", "site"]


def test_baseline_independent_regions_gives_empty_graph(method):
    assert run_strictly(method, simulate_visits(np.eye(3) / 2, np.random.default_rng(4)), k=1).edges.empty
