"""Graph formats: GraphML, GEXF, DOT and Cytoscape JSON."""

import io
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import pandas as pd
lazy import networkx as nx

from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import SYMMETRIC_KINDS
from atrophygraph.report.captions import SYNTHETIC_LABEL, summarize_graph

_GEXF_NAMESPACE = "http://www.gexf.net/1.2draft"
_GEXF_TYPES: dict[tuple[type, ...], str] = {
    (bool,): "boolean",
    (int,): "long",
    (int, float): "double",
    (object,): "string",
}
_DOT_END_MARKS = {
    "directed": {},
    "partial": {"dir": "both", "arrowtail": "odot"},
    "undirected": {"dir": "both", "arrowtail": "odot", "arrowhead": "odot"},
    "bidirected": {"dir": "both"},
}
_INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


@dataclass(frozen=True)
class Network:
    """A graph as built-in Python values, without its missing attributes."""

    description: str
    attributes: dict[str, Any]
    nodes: dict[str, dict[str, Any]]
    edges: list[tuple[str, str, dict[str, Any]]]

    @classmethod
    def from_graph(cls, graph: CausalGraph, nodes: pd.DataFrame, *, synthetic: bool) -> Self:
        """Convert a graph and its `build_node_table`."""
        node_attributes = _convert_records(nodes[["abbreviation", "group", "x", "y", "z"]])
        endpoints = (map(str, graph.edges[column]) for column in ("source", "target"))
        return cls(
            f"{summarize_graph(graph)}." + (f" {SYNTHETIC_LABEL}." if synthetic else ""),
            {"method": graph.method, "synthetic": synthetic},
            dict(zip(nodes["name"], node_attributes, strict=True)),
            list(zip(*endpoints, _convert_records(graph.edges.drop(columns=["source", "target"])), strict=True)),
        )


def format_graphml(network: Network) -> str:
    """Format GraphML. Nodes repeat their ID as `name`, which Cytoscape and igraph display.

    An edge without a direction becomes two opposite edges, since NetworkX rejects a mixed graph and igraph reads
    one as directed.
    """
    edges = [*network.edges, *((b, a, values) for a, b, values in network.edges if values["kind"] in SYMMETRIC_KINDS)]
    graph = (nx.MultiDiGraph if _has_parallel_edges(edges) else nx.DiGraph)(**network.attributes)
    graph.add_nodes_from((name, {**values, "name": name}) for name, values in network.nodes.items())
    graph.add_edges_from(edges)
    nx.write_graphml_xml(graph, content := io.BytesIO(), infer_numeric_types=True)
    return _INVALID_XML.sub(" ", content.getvalue().decode())


def format_gexf(network: Network) -> str:
    """Format GEXF 1.2, in which an edge without a direction has the type `undirected`."""
    root = ElementTree.Element("gexf", xmlns=_GEXF_NAMESPACE, version="1.2")
    meta = ElementTree.SubElement(root, "meta")
    ElementTree.SubElement(meta, "creator").text = "atrophygraph"
    ElementTree.SubElement(meta, "description").text = network.description
    graph = ElementTree.SubElement(root, "graph", defaultedgetype="directed", mode="static")
    # Gephi's tables and exports have no graph attributes, so the nodes carry the synthetic label too.
    label = {"synthetic": True} if network.attributes["synthetic"] else {}
    nodes = [({"id": name, "label": name}, values | label) for name, values in network.nodes.items()]
    edges = []
    for index, (source, target, values) in enumerate(network.edges):
        edge_type = "undirected" if values["kind"] in SYMMETRIC_KINDS else "directed"
        edges.append(({"id": str(index), "source": source, "target": target, "type": edge_type}, values))
    for tag, items in (("node", nodes), ("edge", edges)):
        _declare_gexf_attributes(graph, tag, [values for _, values in items])
    for tag, items in (("node", nodes), ("edge", edges)):
        _add_gexf_elements(graph, tag, items)
    ElementTree.indent(root)
    return _INVALID_XML.sub(" ", ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()) + "\n"


def _declare_gexf_attributes(graph: ElementTree.Element, tag: str, records: list[dict[str, Any]]) -> None:
    declarations = ElementTree.SubElement(graph, "attributes", {"class": tag, "mode": "static"})
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record[name] for record in records if name in record]
        types = (title for kinds, title in _GEXF_TYPES.items() if all(isinstance(value, kinds) for value in values))
        ElementTree.SubElement(declarations, "attribute", id=f"{tag}_{name}", title=name, type=next(types))


def _add_gexf_elements(graph: ElementTree.Element, tag: str, items: list[tuple[dict, dict[str, Any]]]) -> None:
    container = ElementTree.SubElement(graph, f"{tag}s")
    for xml_attributes, values in items:
        attvalues = ElementTree.SubElement(ElementTree.SubElement(container, tag, xml_attributes), "attvalues")
        for name, value in values.items():
            text = value if isinstance(value, str) else json.dumps(value)  # Gephi parses true, false, Infinity
            ElementTree.SubElement(attvalues, "attvalue", {"for": f"{tag}_{name}", "value": text})


def format_dot(network: Network) -> str:
    """Format DOT. Evidence gets a prefix, since Graphviz would act on a name such as `weight`."""
    style = {"rankdir": "LR", "pack": "true"} | ({"label": SYNTHETIC_LABEL} if network.attributes["synthetic"] else {})
    lines = [
        f"graph {_format_dot_attributes(network.attributes | style)}",
        "node [shape=box, style=rounded, fontname=Helvetica]",
    ]
    for name, values in network.nodes.items():
        label = name.replace("\\", "\\\\").replace("&", "&amp;")  # labels, unlike IDs, expand escapes and entities
        lines.append(
            f'{_format_dot_id(name)} [label="{_escape_quotes(label)}", meta_region={_format_dot_id(values["group"])}]'
        )
    for source, target, values in network.edges:
        evidence = {name if name == "kind" else f"evidence_{name}": value for name, value in values.items()}
        attributes = _format_dot_attributes(evidence | _DOT_END_MARKS[values["kind"]])
        lines.append(f"{_format_dot_id(source)} -> {_format_dot_id(target)} {attributes}")
    return "digraph atrophy {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def format_cytoscape(network: Network) -> str:
    """Format the JSON that Cytoscape and Cytoscape.js read. JSON has no infinity, so that becomes text."""
    nodes = [{"id": name, "name": name, "value": name, **values} for name, values in network.nodes.items()]
    edges = [
        {
            **{name: str(value) if value in (math.inf, -math.inf) else value for name, value in values.items()},
            "id": f"{source} ({values['kind']}) {target}",
            "source": source,
            "target": target,
            "interaction": values["kind"],
            "directed": values["kind"] not in SYMMETRIC_KINDS,
        }
        for source, target, values in network.edges
    ]
    elements = {"nodes": [{"data": node} for node in nodes], "edges": [{"data": edge} for edge in edges]}
    content = {
        "data": network.attributes,
        "directed": True,
        "multigraph": _has_parallel_edges(network.edges),
        "elements": elements,
    }
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _convert_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows = ({str(name): _convert_value(value) for name, value in row.items()} for row in table.to_dict("records"))
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def _convert_value(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(str, value))
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return float(f"{value:.6g}")  # as in edges.tsv
    return value if isinstance(value, int) else str(value)


def _has_parallel_edges(edges: Iterable[tuple[str, str, Any]]) -> bool:
    pairs = [(source, target) for source, target, _ in edges]
    return len(set(pairs)) < len(pairs)


def _escape_quotes(text: str) -> str:
    return text.replace('"', '\\"')


def _format_dot_id(value: Any) -> str:
    """Quote an ID. DOT cannot represent a lone backslash before a quote, so backslashes there are doubled."""
    return '"' + _escape_quotes(re.sub(r'\\+(?="|\n|$)', r"\g<0>\g<0>", str(value))) + '"'


def _format_dot_attributes(attributes: dict[str, Any]) -> str:
    return (
        "[" + ", ".join(f"{_format_dot_id(name)}={_format_dot_id(value)}" for name, value in attributes.items()) + "]"
    )
