"""Serialize the graphs for graph.js. Nodes are referenced by index, so a name is only ever text."""

from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.core.meta_graph import SYMMETRIC_KINDS, has_negative_effect
from atrophygraph.core.settings import FigureSettings
from atrophygraph.report.captions import FAILED_CONTROL_WARNING
from atrophygraph.report.effects import rank_edges
from atrophygraph.report.figures.palette import Palette
from atrophygraph.report.figures.region_graph import compute_region_layout
from atrophygraph.report.html.tables import format_cell, format_column_title, sort_edges
from atrophygraph.report.inputs import AtlasResults, MethodResults
from atrophygraph.report.names import get_method_title
from atrophygraph.report.nodes import sort_groups

MAX_EDGES = 2000  # a browser draws more too slowly


def serialize_atlas(atlas: AtlasResults, settings: FigureSettings, *, show_atlas_name: bool) -> dict[str, Any]:
    """Return the atlas's region layout once, with the graph of each method."""
    layout = compute_region_layout(atlas.primary, settings)
    palette = Palette(layout.nodes["group"], settings)
    group_styles = [
        {
            "group": group,
            "fill": palette.fills[group],
            "textColor": palette.get_text_color(group),
            "lineColor": palette.get_line_color(group),
        }
        for group in sort_groups(layout.nodes["group"])
    ]
    title_prefix = f"{atlas.heading}: " if show_atlas_name else ""
    return {
        "regions": layout.nodes[["name", "label", "group", "left", "top", "radius"]].round(2).to_dict("records"),
        "groupStyles": group_styles,
        "fontSize": layout.labeling.font_size,
        "outline": layout.brain.outline[::4].round(1).tolist() if layout.brain else None,
        "graphs": [_serialize_graph(results, title_prefix) for results in atlas.methods],
    }


def _serialize_graph(results: MethodResults, title_prefix: str) -> dict[str, Any]:
    graph, meta = results.graph, results.meta
    edges = graph.edges
    if control := results.evidence.get("negative_control"):
        edges = edges.assign(swapped_share=np.array(control["edges"]["swapped_share"], dtype=float))
    edges = edges.iloc[rank_edges(edges)[:MAX_EDGES]]
    edge_keys = map(_get_edge_key, edges["source"], edges["target"], edges["kind"], strict=True)
    rows = {key: row for row, key in enumerate(edge_keys)}
    displayed = meta.edges.drop(columns=["region_edges", "two_way", "against_reference"])
    meta_edges = _serialize_edges(displayed, list(meta.groups))
    for edge, record in zip(meta_edges, meta.edges.to_dict("records"), strict=True):
        keys = {_get_edge_key(source, target, record["kind"]) for source, target in record["region_edges"]}
        region_rows = sorted(rows[key] for key in keys if key in rows)
        edge |= {"count": record["count"], "isAgainst": record["against_reference"], "regionRows": region_rows}
    return {
        "title": title_prefix + get_method_title(graph.method),
        "warning": FAILED_CONTROL_WARNING if meta.fails_negative_control else "",
        "groups": [{"name": group, "regionCount": size} for group, size in meta.sizes.items()],
        "reference": meta.reference,
        "edges": _serialize_edges(edges, list(graph.regions)),
        "metaEdges": meta_edges,
        "omittedCount": len(graph.edges) - len(edges),
    }


def _get_edge_key(source: object, target: object, kind: str) -> tuple[str, ...]:
    """Return a key that ignores the order of a symmetric edge's endpoints, which a meta-edge may swap."""
    endpoints = [str(source), str(target)]
    return kind, *(sorted(endpoints) if kind in SYMMETRIC_KINDS else endpoints)


def _serialize_edges(edges: pd.DataFrame, nodes: list[Any]) -> list[dict[str, Any]]:
    indices = {node: index for index, node in enumerate(nodes)}
    columns = [name for name in sort_edges(edges).columns if name not in ("source", "target")]
    return [
        {
            "source": indices[row["source"]],
            "target": indices[row["target"]],
            "kind": row["kind"],
            "isNegative": is_negative,
            "stability": row.get("stability"),
            "attributes": [[format_column_title(name), format_cell(row[name], name)] for name in columns],
        }
        for row, is_negative in zip(edges.to_dict("records"), has_negative_effect(edges).tolist(), strict=True)
    ]
