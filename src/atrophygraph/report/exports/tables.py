"""Edge lists and matrices: TSV, and the two files of BrainNet Viewer."""

import re

import numpy as np
import pandas as pd

from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import EDGE_MARKS, SYMMETRIC_KINDS, MetaGraph
from atrophygraph.io.files import escape_cell, format_tsv
from atrophygraph.report.names import get_method_title
from atrophygraph.report.nodes import get_edge_indices, sort_groups

MATRIX_VALUES = {"directed": 1.0, "partial": 0.5, "undirected": 0.25, "bidirected": 0.1}
_RING_MM = 60  # radius of the ring that holds regions without coordinates


def format_edge_list(edges: pd.DataFrame) -> str:
    """Format region edges with their evidence."""
    return format_tsv(edges.assign(source=edges["source"].map(str), target=edges["target"].map(str)))


def format_meta_edge_list(meta: MetaGraph) -> str:
    """Format meta-edges, with the region edges behind each in the last column."""
    region_edges = [
        "; ".join(f"{source} {EDGE_MARKS[kind]} {target}" for source, target in pairs)
        for kind, pairs in zip(meta.edges["kind"], meta.edges["region_edges"], strict=True)
    ]
    return format_tsv(meta.edges.drop(columns="region_edges").assign(region_edges=region_edges))


def format_adjacency(graph: CausalGraph) -> str:
    """Format the matrix with a row per cause and a column per effect."""
    names = [escape_cell(str(region)) for region in graph.regions]
    table = pd.DataFrame(_build_matrix(graph), index=names, columns=names)
    return table.to_csv(sep="\t", index_label="source", lineterminator="\n")


def format_brainnet_edges(graph: CausalGraph) -> str:
    """Format the matrix with a row per effect, since BrainNet Viewer points an arrow at the row's node."""
    return "".join("\t".join(row) + "\n" for row in _build_matrix(graph).T.tolist())


def format_brainnet_nodes(nodes: pd.DataFrame) -> str:
    """Format x, y, z, colour (the group's number), size (1 plus the degree) and label."""
    coordinates = nodes[["x", "y", "z"]].to_numpy(copy=True)
    missing_mask = np.isnan(coordinates).any(axis=1)
    angles = np.linspace(0, 2 * np.pi, missing_mask.sum(), endpoint=False)
    coordinates[missing_mask] = _RING_MM * np.column_stack([np.sin(angles), np.cos(angles), np.zeros_like(angles)])
    colors = {group: number for number, group in enumerate(sort_groups(nodes["group"]), start=1)}
    labels = [re.sub(r"[\s#]", "_", name) for name in nodes["name"]]  # a space ends the label, and # starts a comment
    rows = zip(coordinates, nodes["group"], nodes["degree"], labels, strict=True)
    return "".join(
        f"{x:.2f}\t{y:.2f}\t{z:.2f}\t{colors[group]}\t{1 + degree}\t{escape_cell(label)}\n"
        for (x, y, z), group, degree, label in rows
    )


def format_conventions(graph: CausalGraph, nodes: pd.DataFrame, *, synthetic: bool) -> str:
    """Describe the orientation and the values of the matrices, which have no header for that."""
    colors = ", ".join(f"{number} {group}" for number, group in enumerate(sort_groups(nodes["group"]), start=1))
    values = ", ".join(f"{value:g} {kind} ({EDGE_MARKS[kind]})" for kind, value in MATRIX_VALUES.items())
    missing_count = int(nodes[["x", "y", "z"]].isna().any(axis=1).sum())
    ring_note = (
        f" Without coordinates, and placed on a ring instead: {format_count(missing_count, 'region')}."
        if missing_count
        else ""
    )
    return (
        f"{get_method_title(graph.method)}: {format_count(len(nodes), 'region')}, "
        f"{format_count(len(graph.edges), 'edge')}."
        f"{' Synthetic data.' if synthetic else ''}\n\n"
        "The source of an edge is the cause. Only edges of the kind `directed` are fully oriented.\n\n"
        "adjacency.tsv   Row = cause, column = effect.\n"
        "brainnet.edge   Row = effect, column = cause. Turn on Directed in BrainNet Viewer's edge options.\n"
        f"Both matrices   0 no edge, {values}. The last two fill both cells.\n"
        f"brainnet.node   MNI coordinates in mm, colour, size (1 plus the number of edges) and name.{ring_note}\n"
        f"                Colours: {colors}.\n"
        "graph.graphml   An undirected or bidirected edge is two opposite edges, each with that `kind`.\n"
        "graph.gexf      An undirected or bidirected edge has the type `undirected`.\n"
        "nodes.tsv       The name behind each abbreviation or number in Figure 7.\n"
        "severity_edges.tsv   Edges that disease severity would explain equally well. They are not part of the graph.\n"
    )


def _build_matrix(graph: CausalGraph) -> np.ndarray:
    """Return MATRIX_VALUES as text, with [i, j] for the edge from i to j."""
    matrix = np.full((len(graph.regions),) * 2, "0", dtype=object)
    edge_indices, kinds = get_edge_indices(graph), graph.edges["kind"].to_numpy(dtype=object)
    for kind, value in reversed(MATRIX_VALUES.items()):  # where two edges share a cell, the better oriented one stays
        sources, targets = edge_indices[kinds == kind].T
        matrix[sources, targets] = f"{value:g}"
        if kind in SYMMETRIC_KINDS:
            matrix[targets, sources] = f"{value:g}"
    return matrix
