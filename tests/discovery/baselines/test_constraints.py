from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from causallearn.search.ConstraintBased.PC import pc
from processes import get_edge_kinds, run_strictly, simulate_visits

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.discovery.baselines.fci_rules import Pag
from atrophygraph.discovery.baselines.mvpc import CorrectedTest
from atrophygraph.discovery.baselines.pc_gce import CausationEntropy
from atrophygraph.discovery.baselines.summary_graph import ARROW, CIRCLE, TAIL
from atrophygraph.discovery.skeleton import Skeleton

NO_SET = np.empty((1, 0), dtype=int)


def draw_exact_sample(covariance, rng, n=5000):
    """Rows whose sample covariance is `covariance`, so that every test has its population answer."""
    noise = rng.normal(size=(n, len(covariance)))
    return np.linalg.qr(noise - noise.mean(axis=0))[0] @ np.linalg.cholesky(covariance).T


def build_pag(dag, observed):
    """Orient the true skeleton of the first `observed` nodes, placed at follow-up beside unrelated baselines."""
    skeleton = Skeleton(np.kron(np.diag([0, 1]), 1 - np.eye(observed)).astype(bool), 0.05)
    for a, b in combinations(range(observed), 2):
        given = (nx.ancestors(dag, a) | nx.ancestors(dag, b)) & set(range(observed)) - {a, b}
        if nx.is_d_separator(dag, a, b, given):
            skeleton.strength[a + observed, b + observed] = skeleton.strength[b + observed, a + observed] = 0
            skeleton.separating_sets[frozenset((a + observed, b + observed))] = {node + observed for node in given}
    return Pag(skeleton).orient_edges()[observed:, observed:]


@pytest.mark.parametrize("seed", range(8))
def test_temporal_pc_population_covariance_matches_causal_learn(seed):
    rng = np.random.default_rng(seed)
    instant = np.triu(rng.random((6, 6)) < 0.35, 1) * rng.uniform(0.4, 0.7, (6, 6))
    mixing = np.linalg.inv(np.eye(6) - instant)
    baseline, followup = np.hsplit(draw_exact_sample(np.eye(12), rng), 2)
    actual = get_edge_kinds(
        run_strictly("temporal-pc", PairedCohort.from_arrays(baseline, followup @ mixing), alpha=0.5)
    )
    ends = pc(followup @ mixing, 0.5, show_progress=False).G.graph
    assert {edge for edge, kind in actual.items() if kind == "directed"} == {*zip(*np.nonzero(ends.T > 0), strict=True)}
    assert {frozenset(edge) for edge in actual} == {frozenset(edge) for edge in np.argwhere(ends).tolist()}


def test_temporal_pc_time_order_orients_instantaneous_edge():
    cohort = simulate_visits(np.eye(2) / 2, np.random.default_rng(0), instant=np.array([[0, 0], [0.8, 0]]))
    assert get_edge_kinds(run_strictly("temporal-pc", cohort)) == {(1, 0): "directed"}


def test_pag_random_dag_marks_match_ancestry():
    tails = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        order = rng.permutation(10)
        dag = nx.DiGraph(np.triu(rng.random((10, 10)) < 0.3, 1)[np.ix_(order, order)])
        marks = build_pag(dag, 8)
        assert not any(nx.has_path(dag, b, a) for a, b in np.argwhere(marks == ARROW))
        assert all(nx.has_path(dag, b, a) for a, b in np.argwhere(marks == TAIL))
        tails += (marks == TAIL).sum()
    assert tails > 100


@pytest.mark.parametrize(
    ("edges", "observed", "edge", "ends"),
    [
        ([(0, 2), (1, 2), (2, 3)], 4, (2, 3), (TAIL, ARROW)),  # rule 1
        ([(3, 0), (3, 2), (0, 1), (2, 1), (3, 1)], 4, (3, 1), (CIRCLE, ARROW)),  # rule 3
        ([(0, 1), (2, 1), (1, 3), (2, 3)], 4, (2, 3), (TAIL, ARROW)),  # rule 4, not a collider
        ([(0, 1), (4, 1), (4, 2), (1, 3), (5, 2), (5, 3)], 4, (2, 3), (ARROW, ARROW)),  # rule 4, a collider
        ([(0, 1), (0, 2), (1, 3), (2, 3)], 4, (1, 3), (TAIL, ARROW)),  # rule 9
        ([(0, 1), (0, 2), (1, 3), (2, 3), (0, 4), (1, 4), (2, 4), (3, 4)], 5, (3, 4), (CIRCLE, ARROW)),
    ],
)
def test_pag_each_rule_gives_expected_marks(edges, observed, edge, ends):
    marks = build_pag(nx.DiGraph(edges), observed)
    assert (marks[edge[::-1]], marks[edge]) == ends


def test_svar_fci_latent_confounder_gives_no_directed_edge():
    rng = np.random.default_rng(1)
    baseline, followup = rng.normal(size=(2, 3000, 2))
    hidden = rng.normal(size=(3000, 1))
    across = PairedCohort.from_arrays(baseline + hidden * [1, 0], followup + hidden * [0, 1])
    assert get_edge_kinds(run_strictly("svar-fci", across)) == {(0, 1): "partial"}
    assert get_edge_kinds(run_strictly("temporal-pc", across)) == {(0, 1): "directed"}
    within = PairedCohort.from_arrays(baseline, baseline + followup + hidden)
    assert list(get_edge_kinds(run_strictly("svar-fci", within)).values()) == ["bidirected"]


def test_pc_gce_uncorrelated_link_is_found():
    rng = np.random.default_rng(2)
    baseline, noise = rng.uniform(-2, 2, (2, 1000, 3))
    followup = baseline / 2 + noise / 2
    followup[:, 0] += np.cos(1.5 * baseline[:, 2])
    cohort = PairedCohort.from_arrays(baseline, followup)
    assert get_edge_kinds(run_strictly("pc-gce", cohort)) == {(2, 0): "directed"}
    assert run_strictly("temporal-pc", cohort).edges.empty


def test_causation_entropy_null_holds_level():
    data = np.random.default_rng(3).laplace(size=(400, 120))
    data[:, 1:] += data[:, :1]
    test = CausationEntropy(data)
    z = np.array([test(node, np.arange(1, 60), np.array([[0]])) for node in range(60, 120)])
    assert 0.035 < (z > 1.96).mean() < 0.065


def simulate_selection(rng, n, link=0.0):
    """Regions 0 and 1 both drive 2, and region 1's follow-up is lost where 2 is large."""
    baseline, followup = rng.normal(size=(2, n, 3))
    followup += baseline / 2
    followup[:, 1] += link * followup[:, 0]
    followup[:, 2] += followup[:, 0] + followup[:, 1]
    followup[followup[:, 2] + rng.normal(0, 0.5, n) > 0.8, 1] = np.nan
    return PairedCohort.from_arrays(baseline, followup)


def test_mvpc_selection_edge_is_removed():
    cohort = simulate_selection(np.random.default_rng(4), 4000)
    assert frozenset((0, 1)) in map(frozenset, get_edge_kinds(run_strictly("temporal-pc", cohort)))
    graph = run_strictly("mvpc", cohort)
    assert graph.directed_edges() == set(get_edge_kinds(graph)) == {(0, 2), (1, 2)}
    assert [sorted(pair) for pair in graph.details["removed_by_correction"]] == [[0, 1]]


def test_mvpc_true_edge_is_kept():
    assert (0, 1) in run_strictly(
        "mvpc", simulate_selection(np.random.default_rng(5), 4000, link=-0.5)
    ).directed_edges()


def test_corrected_test_null_holds_level():
    rng, causes = np.random.default_rng(6), np.zeros((3, 3), dtype=bool)
    causes[1, 2] = True
    z = [CorrectedTest(simulate_selection(rng, 600).followup, causes)(0, np.array([1]), NO_SET) for _ in range(600)]
    assert 0.025 < (np.array(z) > 1.96).mean() < 0.08
