"""Graphs, region tables and figure inputs for the tests of aggregation, figures and exports."""

from dataclasses import replace

import numpy as np
import pandas as pd

from atrophygraph.aggregation import aggregate_graph
from atrophygraph.atlas.loader import build_ungrouped_regions
from atrophygraph.core.config import load_config
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.report import MethodResults, RegionalChange

SPECIAL_NAMES = (
    "<b>",
    "=1+1",
    "a_b & 5%",
    "a:b",
    "$x$",
    'say "hi"',
    "back\\Nslash",
    "Région é",
    "it's #1",
    "[x]~^",
    "&amp;",
    "node",
)


def build_graph(nodes, edges, method="proxy", **columns):
    """Each edge is (source, target) or (source, target, kind). Keywords are further columns of the edge table."""
    rows = [(*edge, "directed")[:3] for edge in edges]
    return CausalGraph(tuple(nodes), pd.DataFrame(rows, columns=["source", "target", "kind"]).assign(**columns), method)


def build_random_graph(nodes, edge_count, seed=0, kinds=("directed",)):
    rng, node_count = np.random.default_rng(seed), len(nodes)
    adjacency = np.zeros((node_count, node_count), dtype=bool)
    adjacency.flat[rng.choice(np.flatnonzero(~np.eye(node_count, dtype=bool)), edge_count, replace=False)] = True
    evidence = {"kind": rng.choice(kinds, adjacency.shape), "p_value": rng.random(adjacency.shape) ** 20}
    return CausalGraph(tuple(nodes), build_edge_table(tuple(nodes), adjacency, **evidence), "proxy")


def add_random_effects(graph, seed=0):
    rng, edge_count = np.random.default_rng(seed), len(graph.edges)
    effects, stability = rng.lognormal(-1.4, 0.45, edge_count), rng.beta(3, 1, edge_count).round(2)
    return replace(graph, edges=graph.edges.assign(effect_percent_per_year=effects, stability=stability))


def build_grouped_regions(groups, each=1):
    """`each` regions per group, named after it and a number from 0, without coordinates."""
    regions = build_ungrouped_regions(f"{group}{number}" for group in groups for number in range(each))
    return regions.assign(meta_region=np.repeat(groups, each), x=np.nan, y=np.nan, z=np.nan)


def build_meta_graph(graph, regions, **settings):
    return aggregate_graph(graph, regions, load_config(aggregation=settings).aggregation)


def build_results(graph, regions, *, grouping="meta_region", fails_control=False, **fields):
    meta = build_meta_graph(graph, regions, grouping=grouping)
    if fails_control:
        meta = replace(meta, fails_negative_control=True, claims=tuple(replace(c, holds=None) for c in meta.claims))
    return MethodResults(graph, meta, regions=regions, **fields)


def build_change(names, rates):
    table = pd.DataFrame({"name": list(names), "mean": rates})
    return RegionalChange(table.assign(ci_low=table["mean"] - 0.2, ci_high=table["mean"] + 0.2), "% per year")


def build_onset_order(groups):
    leads = np.linspace(3, -3, len(groups))
    return pd.DataFrame({"group": groups, "lead_years": leads, "ci_low": leads - 1, "ci_high": leads + 1})
