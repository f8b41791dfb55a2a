"""The graph that every method returns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
lazy import networkx as nx

EDGE_KINDS = ("directed", "partial", "undirected", "bidirected")  # -->, o->, o-o, <->


@dataclass(frozen=True)
class CausalGraph:
    """What a method found.

    Attributes
    ----------
    regions : tuple
        Every node, with or without edges.
    edges : DataFrame
        `source` (the cause), `target`, `kind` (one of EDGE_KINDS), then the method's evidence. No self-loops.
    method : str
    severity_edges : DataFrame
        Edges that disease severity would explain equally well. They are not part of the graph.
    details : mapping
        What the method chose and did, as JSON values with nothing about any one subject. `details["notes"]`,
        where present, is a list of sentences for the user.
    """

    regions: tuple[Hashable, ...]
    edges: pd.DataFrame
    method: str
    severity_edges: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["source", "target", "kind"]))
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.edges.columns.tolist()[:3] != ["source", "target", "kind"]:
            raise ValueError("an edge table starts with source, target and kind")
        sources, targets, kinds = self.edges.to_numpy(dtype=object)[:, :3].T.tolist()
        if not {*sources, *targets} <= set(self.regions) or not set(kinds) <= set(EDGE_KINDS):
            raise ValueError("an edge has an unknown region or kind")
        if any(source == target for source, target in zip(sources, targets, strict=True)):
            raise ValueError("a self-loop is not an edge")

    def directed_edges(self) -> set[tuple[Hashable, Hashable]]:
        """Return the (source, target) pairs of the fully oriented edges."""
        rows = zip(self.edges["source"], self.edges["target"], self.edges["kind"], strict=True)
        return {(source, target) for source, target, kind in rows if kind == "directed"}

    @property
    def graph(self) -> nx.DiGraph:
        """Every region as a node, and every row of `edges` as an edge with its kind and evidence."""
        graph = nx.DiGraph(method=self.method)
        graph.add_nodes_from(self.regions)
        names, cells = self.edges.columns.tolist()[2:], self.edges.to_numpy(dtype=object)
        for (source, target, *values), is_known in zip(cells.tolist(), pd.notna(cells[:, 2:]).tolist(), strict=True):
            graph.add_edge(source, target, **dict(compress(zip(names, values, strict=True), is_known)))
        return graph


def build_edge_table(regions: tuple[Hashable, ...], adjacency: np.ndarray, **evidence: Any) -> pd.DataFrame:
    """List the off-diagonal entries of a boolean matrix, in which [i, j] means i -> j, as edges.

    Each keyword becomes a column: a matrix is read at the edges, and a single value is repeated.
    `kind` is "directed" unless given.
    """
    indices = np.nonzero(adjacency & ~np.eye(len(regions), dtype=bool))
    names = np.fromiter(regions, dtype=object, count=len(regions))
    columns = {
        name: value[indices] if isinstance(value, np.ndarray) else np.full(len(indices[0]), value)
        for name, value in {"kind": "directed", **evidence}.items()
    }
    return pd.DataFrame({"source": names[indices[0]], "target": names[indices[1]], **columns}, copy=False)
