"""Immutable result types. They hold no subject-level data, and their field names are the keys of details.json."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf, PlainSerializer, computed_field

from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.evidence.tables import EDGE_KEY, TABLE_SCHEMAS

SIGNIFICANCE_LEVEL = 0.05


def _serialize_table(table: pd.DataFrame) -> dict[Any, list[Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("list")


Table = Annotated[pd.DataFrame, BeforeValidator(lambda table: pd.DataFrame(table)), PlainSerializer(_serialize_table)]
Meta = Annotated[InstanceOf[MetaGraph], PlainSerializer(MetaGraph.to_json, return_type=dict)]


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    def to_json(self) -> dict[str, Any]:
        """Return plain JSON values."""
        return self.model_dump(mode="json")


class Stability(_Result):
    """Selection frequencies when the discovery is rerun on a random fraction `share` of the subjects.

    Attributes
    ----------
    edges, meta_edges : DataFrame
        source, target, kind, `stability` (the fraction of reruns that found it) and `reported`. Edges that are not
        in the graph are listed where they recur often.
    groups : DataFrame
        Per meta-region: `group`, `source` and `rank` in the graph; the fraction of reruns in which it is a source
        (`source_stability`), has that rank (`rank_stability`) and has any rank (`ranked_share`); and its rank's
        median and 5th and 95th percentiles (`rank_median`, `rank_low`, `rank_high`).
    """

    summary: str
    resamples: int
    share: float
    edges: Table
    meta_edges: Table
    groups: Table


class NegativeControl(_Result):
    """The edges that the discovery finds under a null model of the cohort, all of which are false.

    Attributes
    ----------
    scheme : str
        The null model: "swap", "onset", or "shuffle" where the visits correlate too weakly for a swap to remove edges.
    caveat : str
        What this control cannot show. It belongs wherever the control is shown.
    counts : tuple of int
        The number of edges in each rerun, to compare with `real_edges`.
    edges : DataFrame
        Each reported edge, with the fraction of reruns that still found it (`swapped_share`).
    failed : bool
        The graph has edges, but not clearly more than the reruns.
    """

    summary: str
    scheme: str
    caveat: str
    real_edges: int
    counts: tuple[int, ...]
    mean_edges: float
    share_with_edges: float
    edges: Table
    failed: bool

    def to_count_table(self) -> pd.DataFrame:
        """Return a row per rerun."""
        rerun_numbers = range(1, len(self.counts) + 1)
        return pd.DataFrame({"swap": rerun_numbers, "edges": self.counts, "real_edges": self.real_edges})


class Adjustments(_Result):
    """The edges that the adjustments kept out of the graph.

    Attributes
    ----------
    severity, site : int or None
        How many each removed. None where the method or the cohort does not allow that adjustment.
    edges : DataFrame
        source, target, kind and `removed_by` ("severity" or "site").
    """

    summary: str
    severity: int | None
    site: int | None
    edges: Table


class PositiveControl(_Result):
    """The recall of edges injected into a null model of the cohort.

    `effect` is what one SD of the source adds to the target's rate of change, in SDs of that rate.
    `effect_percent_per_year` is the same for a typical region as in edges.tsv, where the values are dated volumes.

    Attributes
    ----------
    curve : DataFrame
        Per effect: `recall`, and the mean number of `other_edges`, which were not injected.
    smallest_effect : float or None
        The effect at which recall reaches `power`. None where no effect reached that.
    smallest_percent, smallest_percent_per_year : float or None
        The same as a percentage of the typical region's volume over the median follow-up, and in the unit of edges.tsv.
    people_needed : DataFrame
        Per effect, the number of subjects (`people`) that would give that power. Empty where it cannot be estimated.
    """

    summary: str
    plantings: int
    planted_edges: int
    power: float
    curve: Table
    smallest_effect: float | None
    smallest_percent: float | None
    smallest_percent_per_year: float | None
    people_needed: Table


class Prediction(_Result):
    """The cross-validated error for held-out subjects' last visit, with and without the edges.

    Attributes
    ----------
    targets : int
        The regions with a parent in at least one fold. The errors are over these, or over all regions if there is none.
    gain, ci_low, ci_high : float
        The fraction of the squared error that the edges remove, and its 95% interval.
    improves : bool
        The interval is above 0, and the method passed its negative controls.
    """

    summary: str
    subjects: int
    folds: int
    targets: int
    unit: str
    rmse_without_edges: float
    rmse_with_edges: float
    gain: float
    ci_low: float
    ci_high: float
    p_value: float
    improves: bool


class ConnectomeTest(_Result):
    """Whether the graph's region pairs are more strongly connected than distance and degree predict.

    Attributes
    ----------
    observed, expected : float or None
        The mean connectivity percentile of the `pairs`, and its mean over the null `draws`. None without pairs.
    follows : bool
        The one-sided `p_value` is significant, and the method passed its negative controls.
    """

    summary: str
    pairs: int
    draws: int = 0
    observed: float | None = None
    expected: float | None = None
    z: float | None = None
    p_value: float | None = None
    follows: bool = False


class GroupComparison(_Result):
    """A graph for each of two groups, and a permutation test of their differences.

    Attributes
    ----------
    graphs, metas : mapping
        By group: its edge table, and its meta-region graph.
    edges : DataFrame
        Every edge of either graph: `found_in` (a group, or "both"), `effect_first`, `effect_second`, the `z` of
        their difference and its `p_value`, corrected for all these edges.
    p_value : float or None
        For any difference at all. None where the test was skipped.
    """

    summary: str
    column: str
    groups: tuple[str, str]
    people: tuple[int, int]
    graphs: dict[str, Table]
    metas: dict[str, Meta]
    edges: Table
    permutations: int
    p_value: float | None


class OnsetOrder(_Result):
    """The order in which the meta-regions began to decline. It describes timing, not cause.

    Attributes
    ----------
    groups : DataFrame
        `group`, `lead_years` (before the groups' mean onset), and `ci_low` and `ci_high`, which are simultaneous 95%
        intervals. Earliest first, and NaN where a group's lead cannot be estimated.
    """

    summary: str
    groups: Table

    @computed_field  # type: ignore[prop-decorator]
    @property
    def leaders(self) -> tuple[str, ...]:
        """The groups whose interval is above 0."""
        return tuple(self.groups["group"][self.groups["ci_low"] > 0])

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """Rebuild the result of `to_json`."""
        groups = pd.DataFrame(value["groups"]).astype(dict.fromkeys(["lead_years", "ci_low", "ci_high"], float))
        return cls(summary=value["summary"], groups=groups)


class Replication(_Result):
    """A saved graph's edges, tested in another cohort. `edges` is replication.tsv."""

    summary: str
    edges: Table


class Evidence(_Result):
    """The evidence for one method's graph. A part is None where it was disabled, or skipped as `notes` explains."""

    method: str
    seed: int
    people: int
    stability: Stability | None
    negative_control: NegativeControl | None
    onset_control: NegativeControl | None
    fails_negative_control: bool
    adjustments: Adjustments
    positive_control: PositiveControl | None
    prediction: Prediction | None
    connectome: ConnectomeTest | None
    comparison: GroupComparison | None
    notes: tuple[str, ...]
    table_names: tuple[str, ...] = Field(exclude=True)

    def get_summaries(self) -> list[str]:
        """Return each part's summary and caveat, then the notes."""
        texts = (getattr(part, name, "") for _, part in self for name in ("summary", "caveat"))
        return [*filter(None, texts), *self.notes]

    def annotate(self, graph: CausalGraph) -> CausalGraph:
        """Return `graph` with a `stability` column, if subjects were resampled."""
        return replace(graph, edges=_add_stability(graph.edges, self.stability.edges)) if self.stability else graph

    def annotate_meta(self, meta: MetaGraph) -> MetaGraph:
        """Return `meta` with a `stability` column, and with no testable claim if a negative control failed."""
        if self.stability:
            meta = replace(meta, edges=_add_stability(meta.edges, self.stability.meta_edges))
        return meta.mark_failed_control() if self.fails_negative_control else meta

    def to_tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of `list_evidence_tables` by name. A part that was skipped gives tables without rows."""
        tables = {name: pd.DataFrame(columns=TABLE_SCHEMAS[name][1]) for name in self.table_names}
        tables["adjustments"] = self.adjustments.edges
        if stable := self.stability:
            tables |= {"stability": stable.edges, "meta_stability": stable.meta_edges, "group_stability": stable.groups}
        if negative := self.negative_control:
            tables |= {"negative_control": negative.to_count_table(), "negative_control_edges": negative.edges}
        if self.onset_control:
            tables["onset_control"] = self.onset_control.to_count_table()
        if positive := self.positive_control:
            tables |= {"positive_control": positive.curve, "people_needed": positive.people_needed}
        for name, part in {"prediction": self.prediction, "connectome": self.connectome}.items():
            if part:
                tables[name] = pd.DataFrame([dict(part)], columns=TABLE_SCHEMAS[name][1])
        if comparison := self.comparison:
            graphs = [edges.assign(group=group) for group, edges in comparison.graphs.items()]
            tables["group_edges"] = pd.concat([edges for edges in graphs if len(edges)] or graphs, ignore_index=True)
            tables["group_differences"] = comparison.edges
        return tables


def list_edge_keys(edges: pd.DataFrame) -> list[tuple[Any, ...]]:
    """List the (source, target, kind) of each row."""
    return list(zip(*(edges[column].tolist() for column in EDGE_KEY), strict=True))


def _add_stability(edges: pd.DataFrame, frequencies: pd.DataFrame) -> pd.DataFrame:
    stability = dict(zip(list_edge_keys(frequencies), frequencies["stability"], strict=True))
    return edges.assign(stability=pd.Series([stability[key] for key in list_edge_keys(edges)], edges.index, float))
