"""The graph between meta-regions, and what it says about the paper's three claims."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_suggestion

OTHER = "Other"
PAPER_GROUPS = ("Hippocampus", "Amygdala", "Temporal", "Cingulum", "Insula", "Frontal", "Parietal", "Occipital")
SYMMETRIC_KINDS = ("undirected", "bidirected")
EDGE_MARKS = {"directed": "->", "partial": "o->", "undirected": "o-o", "bidirected": "<->"}


@dataclass(frozen=True)
class Agreement:
    """How far a graph follows the reference order.

    Attributes
    ----------
    along, against : int
        Directed region edges between groups of the reference order that run with it, and against it.
    tau : float or None
        Kendall's tau-b between the induced order and the reference order. None where every group is tied.
    p_value : float or None
        The fraction of all orders of these groups that at least `along` edges follow. None where it was skipped.
    exact : bool
        Every order was counted. Otherwise `p_value` comes from seeded draws.
    least_p_value : float or None
        The p-value of the order that fits these edges best. Few edges allow no small one.
    """

    along: int
    against: int
    tau: float | None
    p_value: float | None
    exact: bool
    least_p_value: float | None = None

    @property
    def share(self) -> float:
        """The fraction of the scored edges that run with the reference order."""
        return self.along / (self.along + self.against)


@dataclass(frozen=True)
class Claim:
    """One of the paper's claims: `key` is one_way, sources or order, and `holds` is None where nothing tests it."""

    key: str
    statement: str
    holds: bool | None
    finding: str

    @property
    def verdict(self) -> str:
        """`holds` in words."""
        return {True: "holds", False: "does not hold", None: "not testable"}[self.holds]


@dataclass(frozen=True)
class MetaGraph:
    """A region graph summed over groups of regions.

    Only fully directed edges count towards the order, the one-way share and the agreement.

    Attributes
    ----------
    method, grouping : str
        The method that found the region graph, and the column of the region table that groups it.
    sizes : mapping
        Regions per group, without `Other`. Groups of the reference order come first, the rest by name.
    edges : DataFrame
        One row per source, target and kind, with `count`, `two_way`, `against_reference` and `region_edges`,
        a tuple of (source, target) names. Further columns, such as `stability`, reach every export.
    within_edges, other_edges, other_regions : int
        Region edges inside one group, region edges that touch `Other`, and regions in `Other`.
    negative_edges : int
        Region edges between groups whose effect is negative. They count like any other.
    one_way, two_way : int
        Pairs of groups joined in one direction, and in both.
    sources : tuple of str
        Groups with an arrow out and no edge that could point in.
    order : tuple of tuple of str
        The induced order, earliest first. Groups in one inner tuple are tied.
    order_exact : bool
        False where the cycles were too large to search every order.
    reference : tuple of str
        The reference order, restricted to the groups that exist.
    agreement : Agreement or None
        None where no directed edge joins two groups of the reference order.
    claims : tuple of Claim
    fails_negative_control : bool
        The method does no better than a negative control, so no claim is testable.
    """

    method: str
    grouping: str
    sizes: Mapping[str, int]
    edges: pd.DataFrame
    within_edges: int
    other_edges: int
    other_regions: int
    negative_edges: int
    one_way: int
    two_way: int
    sources: tuple[str, ...]
    order: tuple[tuple[str, ...], ...]
    order_exact: bool
    reference: tuple[str, ...]
    agreement: Agreement | None
    claims: tuple[Claim, ...]
    fails_negative_control: bool = False

    @property
    def groups(self) -> tuple[str, ...]:
        """Every group but `Other`."""
        return tuple(self.sizes)

    @property
    def one_way_share(self) -> float | None:
        """The fraction of connections that run one way. None without connections."""
        return self.one_way / (self.one_way + self.two_way) if self.one_way + self.two_way else None

    @property
    def ranks(self) -> dict[str, float]:
        """Each ranked group's position in the order, from 1. Tied groups share the mean of their positions."""
        ranks: dict[str, float] = {}
        for tied in self.order:
            ranks |= dict.fromkeys(tied, len(ranks) + (len(tied) + 1) / 2)
        return ranks

    @property
    def unranked(self) -> tuple[str, ...]:
        """The groups that no arrow enters or leaves."""
        ranks = self.ranks
        return tuple(group for group in self.sizes if group not in ranks)

    @property
    def order_text(self) -> str:
        """The order on one line, as in `Hippocampus < Amygdala = Temporal`."""
        return " < ".join(" = ".join(tied) for tied in self.order)

    def directed_edges(self) -> set[tuple[str, str]]:
        """Return the (source, target) pairs of the fully oriented meta-edges."""
        rows = zip(self.edges["source"], self.edges["target"], self.edges["kind"], strict=True)
        return {(source, target) for source, target, kind in rows if kind == "directed"}

    def mark_failed_control(self) -> Self:
        """Return this graph with no claim testable, for a method that does no better than a negative control."""
        reason = "The method does no better than its negative control."
        claims = tuple(replace(claim, holds=None, finding=f"{claim.finding} {reason}") for claim in self.claims)
        return replace(self, claims=claims, fails_negative_control=True)

    def to_json(self) -> dict[str, Any]:
        """Return plain JSON values, which `from_json` turns back."""
        return {
            **{field.name: getattr(self, field.name) for field in fields(self)},
            "sizes": dict(self.sizes),
            "edges": self.edges.astype(object).where(self.edges.notna(), None).to_dict("list"),
            "agreement": asdict(self.agreement) if self.agreement else None,
            "claims": [asdict(claim) for claim in self.claims],
        }

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """Rebuild what `to_json` gave."""
        region_edges = [tuple(map(tuple, pairs)) for pairs in value["edges"]["region_edges"]]
        rebuilt = {
            "edges": build_meta_edge_table({**value["edges"], "region_edges": region_edges}),
            "sources": tuple(value["sources"]),
            "order": tuple(map(tuple, value["order"])),
            "reference": tuple(value["reference"]),
            "agreement": Agreement(**value["agreement"]) if value["agreement"] else None,
            "claims": tuple(Claim(**claim) for claim in value["claims"]),
        }
        return cls(**{**value, **rebuilt})


def has_negative_effect(edges: pd.DataFrame) -> np.ndarray:
    """Mark the edges along which a smaller source goes with a larger target: no spread of atrophy."""
    column = next((name for name in ("effect", "weight") if name in edges), None)
    return edges[column].to_numpy(float, na_value=np.nan) < 0 if column else np.zeros(len(edges), dtype=bool)


def build_meta_edge_table(columns: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Build `MetaGraph.edges` from its columns, which keep their types when there are no rows."""
    table = pd.DataFrame(columns)
    if len(table):
        return table
    object_columns = dict.fromkeys(["source", "target", "kind", "region_edges"], object)
    return table.astype({**object_columns, "count": int, "two_way": bool, "against_reference": bool})


def get_region_groups(nodes: Iterable[Hashable], regions: pd.DataFrame, grouping: str) -> dict[Hashable, str]:
    """Look up each node's group in a column of the region table. A blank or missing one is `Other`."""
    columns = {str(column).casefold(): column for column in regions.columns}
    if grouping.casefold() not in columns:
        choices = [name for name in columns if name not in ("label", "name", "abbreviation", "x", "y", "z")]
        raise InputError(
            f"aggregation.grouping is {grouping!r}, but the atlas's region table has no such column. "
            + format_suggestion(grouping, choices)
        )
    known = {}
    for name, value in zip(regions["name"].tolist(), regions[columns[grouping.casefold()]].tolist(), strict=True):
        group = "" if pd.isna(value) else str(value).strip()
        known[str(name)] = OTHER if group.casefold() in ("", OTHER.casefold()) else group
    return {node: known.get(str(node), OTHER) for node in nodes}
