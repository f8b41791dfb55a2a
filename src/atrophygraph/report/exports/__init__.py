"""Write one graph in every format that other tools read. Nothing here imports matplotlib."""

from pathlib import Path

import pandas as pd

from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.io.files import format_tsv, write_text
from atrophygraph.report.exports import latex, networks, tables
from atrophygraph.report.names import EXPORT_FILES
from atrophygraph.report.nodes import build_node_table

__all__ = ["EXPORT_FILES", "write_exports"]


def write_exports(
    directory: Path, graph: CausalGraph, meta: MetaGraph, regions: pd.DataFrame, *, synthetic: bool = False
) -> None:
    """Write every file of EXPORT_FILES into `directory`, all with the same nodes, edges and directions."""
    nodes = build_node_table(graph, regions, meta.grouping)
    network = networks.Network.from_graph(graph, nodes, synthetic=synthetic)
    texts = {
        "edges.tsv": tables.format_edge_list(graph.edges),
        "meta_edges.tsv": tables.format_meta_edge_list(meta),
        "severity_edges.tsv": tables.format_edge_list(graph.severity_edges),
        "nodes.tsv": format_tsv(nodes),
        "adjacency.tsv": tables.format_adjacency(graph),
        "graph.graphml": networks.format_graphml(network),
        "graph.gexf": networks.format_gexf(network),
        "graph.dot": networks.format_dot(network),
        "cytoscape.json": networks.format_cytoscape(network),
        "brainnet.node": tables.format_brainnet_nodes(nodes),
        "brainnet.edge": tables.format_brainnet_edges(graph),
        "edges.tex": latex.format_edge_table(graph, synthetic=synthetic),
        "conventions.txt": tables.format_conventions(graph, nodes, synthetic=synthetic),
    }
    for name in EXPORT_FILES:
        write_text(directory / name, texts[name])
