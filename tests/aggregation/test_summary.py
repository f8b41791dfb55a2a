import json
from dataclasses import replace
from itertools import pairwise, permutations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from graph_builders import build_graph, build_grouped_regions, build_meta_graph, build_random_graph
from scipy.stats import kendalltau

from atrophygraph.aggregation import aggregate_graph, compare_meta_graphs
from atrophygraph.atlas.loader import build_ungrouped_regions
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import EDGE_KINDS
from atrophygraph.core.meta_graph import PAPER_GROUPS, MetaGraph

PAPER = build_grouped_regions([*PAPER_GROUPS, "Other"], each=2)
LETTERS = build_grouped_regions(list("ABCD"), each=2)


def build_chain(groups, regions=PAPER):
    return build_graph(regions["name"], [(f"{a}0", f"{b}0") for a, b in pairwise(groups)])


def aggregate_lettered(*edges, reference="ABCD"):
    return build_meta_graph(build_graph(LETTERS["name"], edges), LETTERS, reference_order=list(reference))


def get_verdicts(meta):
    return [claim.holds for claim in meta.claims]


def test_load_config_default_reference_order_matches_paper():
    assert load_config().aggregation.reference_order == PAPER_GROUPS


def test_aggregate_graph_paper_order_meets_all_claims():
    meta = build_meta_graph(build_chain(PAPER_GROUPS), PAPER)
    assert meta.order == tuple((group,) for group in PAPER_GROUPS)
    assert (meta.sources, meta.one_way_share, meta.agreement.tau) == (("Hippocampus",), 1, 1)
    assert meta.agreement.p_value == pytest.approx(1 / factorial(8))
    assert get_verdicts(meta) == [True, True, True]


def test_aggregate_graph_reversed_order_fails_source_and_order_claims():
    meta = build_meta_graph(build_chain(PAPER_GROUPS[::-1]), PAPER)
    assert meta.order_text == " < ".join(PAPER_GROUPS[::-1])
    assert (meta.agreement.share, meta.agreement.tau, meta.agreement.p_value) == (0, -1, 1)
    assert meta.edges["against_reference"].all()
    assert get_verdicts(meta) == [True, False, False]


def test_aggregate_graph_parallel_edges_lists_region_edges():
    meta = aggregate_lettered(("A0", "B0"), ("A1", "B0"), ("B1", "A0"), ("B0", "C1"), ("C0", "C1"))
    assert meta.edges.to_numpy().tolist() == [
        ["A", "B", "directed", 2, True, False, (("A0", "B0"), ("A1", "B0"))],
        ["B", "A", "directed", 1, True, True, (("B1", "A0"),)],
        ["B", "C", "directed", 1, False, False, (("B0", "C1"),)],
    ]
    assert (meta.one_way_share, meta.within_edges, meta.sources, meta.unranked) == (0.5, 1, (), ("D",))
    assert get_verdicts(meta)[:2] == [False, False]


@pytest.mark.parametrize("seed", range(5))
def test_aggregate_graph_random_graph_counts_each_edge_once(seed):
    graph = build_random_graph(PAPER["name"], 70, seed, EDGE_KINDS)
    meta = build_meta_graph(graph, PAPER)
    touches_other = graph.edges["source"].str.startswith("Other") | graph.edges["target"].str.startswith("Other")
    assert (meta.other_regions, meta.other_edges) == (2, touches_other.sum())
    assert meta.edges["count"].sum() + meta.within_edges + meta.other_edges == 70


@pytest.mark.parametrize("seed", range(10))
def test_aggregate_graph_any_reference_order_same_order_and_sources(seed):
    graph = build_random_graph(PAPER["name"], 4 * seed + 3, seed)
    shuffled = np.random.default_rng(seed).permutation(PAPER_GROUPS).tolist()
    metas = [
        build_meta_graph(graph, PAPER, reference_order=order) for order in (PAPER_GROUPS, shuffled, shuffled[:3], [])
    ]
    assert len({(meta.order, meta.sources, meta.one_way_share) for meta in metas}) == 1


def test_aggregate_graph_tied_groups_share_rank():
    meta = aggregate_lettered(("D0", "C0"), ("D0", "A0"))
    assert (meta.order_text, meta.ranks) == ("D < A = C", {"D": 1, "A": 2.5, "C": 2.5})


@pytest.mark.parametrize("seed", range(6))
def test_aggregate_graph_random_graph_agreement_matches_enumeration(seed):
    edges = build_random_graph(LETTERS["name"], 12, seed).directed_edges()
    meta = aggregate_lettered(*edges)
    along = [sum(order.index(a[0]) < order.index(b[0]) for a, b in edges) for order in permutations("ABCD")]
    assert meta.agreement.along == along[0]
    assert meta.agreement.p_value == pytest.approx(np.mean(np.array(along) >= along[0]))
    tau = kendalltau(list(meta.ranks.values()), ["ABCD".index(group) for group in meta.ranks]).statistic
    assert meta.agreement.tau == pytest.approx(tau)


@pytest.mark.parametrize(("groups", "holds"), [("AB", None), ("ABC", None), ("ABCD", True), ("BA", False)])
def test_aggregate_graph_few_edges_order_claim_untestable(groups, holds):
    meta = build_meta_graph(build_chain(groups, LETTERS), LETTERS, reference_order=list("ABCD"))
    assert meta.agreement.least_p_value == pytest.approx(1 / factorial(len(groups)))
    assert get_verdicts(meta)[2] is holds


def test_aggregate_graph_many_groups_seeded_p_value():
    groups = list("ABCDEFGHIJ")
    regions = build_grouped_regions(groups)
    star = build_graph(regions["name"], [("A0", f"{group}0") for group in groups[1:]])
    first, second = (build_meta_graph(star, regions, reference_order=groups).agreement for _ in range(2))
    assert first == second and not first.exact
    assert first.p_value == pytest.approx(1 / 10, abs=0.01)  # the chance that the hub comes first


def test_aggregate_graph_p_value_off_order_claim_untested():
    meta = aggregate_graph(build_chain(PAPER_GROUPS), PAPER, load_config().aggregation, p_value=False)
    assert meta.agreement.p_value is None and get_verdicts(meta) == [True, True, None]


def test_aggregate_graph_partially_oriented_edges_induce_no_order():
    meta = aggregate_lettered(("B0", "A0", "undirected"), ("A1", "B1", "undirected"), ("D0", "C0", "partial"))
    assert meta.edges[["source", "target", "kind", "count"]].to_numpy().tolist() == [
        ["A", "B", "undirected", 2],
        ["D", "C", "partial", 1],
    ]
    assert (meta.order, meta.sources, meta.agreement) == ((), (), None)
    assert not meta.edges["against_reference"].any()


@pytest.mark.parametrize(("kind", "sources"), [("partial", ()), ("undirected", ()), ("bidirected", ("A",))])
def test_aggregate_graph_possible_incoming_edge_excludes_source(kind, sources):
    assert aggregate_lettered(("A0", "B0"), ("C0", "A0", kind)).sources == sources


def test_aggregate_graph_group_outside_reference_ranked_but_unscored():
    meta = aggregate_lettered(("D0", "A0"), ("A0", "B0"), reference="AB")
    assert meta.order_text == "D < A < B"
    assert (meta.agreement.along, meta.agreement.against, meta.agreement.p_value) == (1, 0, 0.5)


def test_aggregate_graph_missing_paper_groups_restricts_reference():
    regions = build_grouped_regions(["Temporal", "Frontal", "Cerebellum"])
    assert build_meta_graph(build_graph(regions["name"], []), regions).reference == ("Temporal", "Frontal")


def test_aggregate_graph_settings_in_any_case_same_reference():
    meta = build_meta_graph(
        build_chain(PAPER_GROUPS), PAPER, grouping="Meta_Region", reference_order=["frontal", "INSULA"]
    )
    assert meta.reference == ("Frontal", "Insula")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reference_order": ["Hipocampus", "Frontal"]}, "Did you mean 'Hippocampus'"),
        ({"reference_order": ["HC", "Frontal"]}, "Choose from: Amygdala"),
        ({"reference_order": ["Frontal", "frontal"]}, "twice"),
        ({"grouping": "lobes"}, "Did you mean 'lobe'"),
    ],
)
def test_aggregate_graph_misspelt_setting_raises(settings, message):
    with pytest.raises(InputError, match=message):
        build_meta_graph(build_chain(PAPER_GROUPS), PAPER, **settings)


def test_aggregate_graph_ungrouped_regions_no_groups():
    meta = build_meta_graph(build_graph(range(3), [(0, 1)]), build_ungrouped_regions(range(3)))
    assert (meta.groups, meta.other_regions, meta.other_edges, get_verdicts(meta)) == ((), 3, 1, [None] * 3)


@pytest.mark.parametrize("edges", [0, 40])
def test_from_json_any_meta_graph_round_trips(edges):
    meta = build_meta_graph(build_random_graph(PAPER["name"], edges, kinds=EDGE_KINDS), PAPER)
    stability = np.where(np.arange(len(meta.edges)) % 3, 0.5, np.nan)
    meta = replace(meta, edges=meta.edges.assign(stability=stability))
    restored = MetaGraph.from_json(json.loads(json.dumps(meta.to_json(), allow_nan=False)))
    pd.testing.assert_frame_equal(restored.edges, meta.edges)
    assert replace(restored, edges=None) == replace(meta, edges=None)


def test_compare_meta_graphs_different_atlases_uses_shared_groups():
    first = aggregate_lettered(("A0", "B0"), ("B0", "C0"), ("C0", "D0"))
    fewer = build_grouped_regions(list("ABC"))
    second = build_meta_graph(build_graph(fewer["name"], [("A0", "B0"), ("C0", "B0")]), fewer)
    comparison = compare_meta_graphs(first, second)
    assert (comparison.groups, comparison.both, comparison.sources) == (tuple("ABC"), (("A", "B"),), ("A",))
    assert (comparison.only_first, comparison.only_second, comparison.opposed) == (
        (("B", "C"),),
        (("C", "B"),),
        (("B", "C"),),
    )
    assert (comparison.jaccard, comparison.tau) == (pytest.approx(1 / 3), 0)
    same, empty = compare_meta_graphs(first, first), compare_meta_graphs(aggregate_lettered(), aggregate_lettered())
    assert (same.jaccard, same.tau, empty.jaccard, empty.tau) == (1, 1, None, None)
