"""The node table that every figure and export starts from."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from atrophygraph.atlas.name_matching import get_hemisphere
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import OTHER, PAPER_GROUPS, get_region_groups
from atrophygraph.report.effects import rank_edges
from atrophygraph.report.inputs import MethodResults

_MIDLINE_MM = 4
_LOBE_ORDER = ("Frontal", "Insula", "Cingulum", "Hippocampus", "Amygdala", "Temporal", "Parietal", "Occipital")
_ATLAS_PREFIX = re.compile(r"^(?:\d+Networks|ctx)[_-]")
_HEMISPHERE_TOKEN = re.compile(r"(?<![^\W_])(?i:left|right|[lr]h)(?![^\W_])|^[lr](?=[A-Z])|^[LRlr][_ .-]|[_ .-][LRlr]$")


def build_node_table(graph: CausalGraph, regions: pd.DataFrame, grouping: str) -> pd.DataFrame:
    """List the graph's nodes: `name`, `number` (from 1), `abbreviation`, `group`, `x`, `y`, `z` and `degree`."""
    names = [str(region) for region in graph.regions]
    rows = regions.set_index(regions["name"].map(str)).reindex(index=names, columns=["abbreviation", "x", "y", "z"])
    abbreviations = ["" if pd.isna(value) else str(value).strip() for value in rows["abbreviation"]]
    return pd.DataFrame(
        {
            "name": names,
            "number": np.arange(1, len(names) + 1),
            "abbreviation": [abbreviation or name for abbreviation, name in zip(abbreviations, names, strict=True)],
            "group": list(get_region_groups(graph.regions, regions, grouping).values()),
            **{axis: rows[axis].to_numpy(dtype=float) for axis in "xyz"},
            "degree": np.bincount(get_edge_indices(graph).ravel(), minlength=len(names)),
        }
    )


def build_anatomy_table(results: MethodResults) -> pd.DataFrame:
    """Extend `build_node_table` by the columns that arrange and label a figure.

    `atlas_name` is the atlas's own name for the region, or else `name`. `hemisphere` is "L", "R" or "". `structure`
    is `atlas_name` without it, and `short_name` with its letter. `lobe` repeats `group` if there are no lobes.
    """
    nodes = build_node_table(results.graph, results.regions, results.meta.grouping)
    atlas_names = _get_atlas_names(results)
    nodes["atlas_name"] = [atlas_names.get(name, name) for name in nodes["name"]]
    named_sides = nodes["atlas_name"].map(get_hemisphere)
    coordinate_sides = np.select([nodes["x"] < -_MIDLINE_MM, nodes["x"] > _MIDLINE_MM], ["L", "R"], "")
    nodes["hemisphere"] = named_sides.where(named_sides != "", coordinate_sides)
    nodes["structure"] = nodes["atlas_name"].map(_remove_hemisphere).where(named_sides != "", nodes["name"])
    is_ambiguous = nodes.duplicated(["hemisphere", "structure"], keep=False)
    nodes["structure"] = nodes["structure"].mask(is_ambiguous, nodes["name"])
    short_names = nodes["structure"] + " " + nodes["hemisphere"]
    nodes["short_name"] = short_names.where(nodes["structure"] != nodes["name"], nodes["name"])
    lobes = get_region_groups(nodes["name"], results.regions, "lobe") if "lobe" in results.regions else {}
    nodes["lobe"] = nodes["name"].map(lobes) if set(lobes.values()) - {OTHER} else nodes["group"]
    return nodes


def sort_anatomically(nodes: pd.DataFrame) -> pd.DataFrame:
    """Sort an anatomy table by hemisphere (left, right, neither), lobe, then from anterior to posterior."""
    lobes = list(dict.fromkeys([*_LOBE_ORDER, *sort_groups(nodes["lobe"])]))
    keys = pd.DataFrame(
        {
            "hemisphere": nodes["hemisphere"].map(["L", "R", ""].index),
            "lobe": nodes["lobe"].map(lobes.index),
            "posterior": -nodes.groupby("structure")["y"].transform("mean"),  # equal for homologues
        }
    )
    return nodes.loc[keys.sort_values(list(keys.columns), kind="stable").index]


def get_edge_indices(graph: CausalGraph) -> np.ndarray:
    """Return the node indices of each edge's source and target, with shape (edges, 2)."""
    indices = {region: index for index, region in enumerate(graph.regions)}
    return np.array([[indices[node] for node in graph.edges[end].tolist()] for end in ("source", "target")], int).T


def rank_nodes(graph: CausalGraph) -> np.ndarray:
    """Return the indices of the connected nodes, in the order in which `rank_edges` reaches them."""
    return pd.unique(get_edge_indices(graph)[rank_edges(graph.edges)].ravel())


def sort_groups(groups: Iterable[str]) -> list[str]:
    """List the unique groups in legend order: the paper's eight, the rest by name, then `Other`."""
    present = set(groups)
    paper_groups = [group for group in PAPER_GROUPS if group in present]
    return [*paper_groups, *sorted(present - {*paper_groups, OTHER}), *(present & {OTHER})]


def _get_atlas_names(results: MethodResults) -> dict[str, str]:
    """Map the node names to the atlas's, through the code and abbreviation that a matched region keeps."""
    if results.atlas is None:
        return {}
    names = {(row.label, row.abbreviation): row.name for row in results.atlas.regions.itertuples()}
    rows = results.regions.itertuples()
    return {str(row.name): names[key] for row in rows if (key := (row.label, row.abbreviation)) in names}


def _remove_hemisphere(name: str) -> str:
    structure = _HEMISPHERE_TOKEN.sub("", _ATLAS_PREFIX.sub("", name), count=1)
    return " ".join(structure.replace("_", " ").split()).strip(" .-") or name
