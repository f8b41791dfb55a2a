"""A graph together with its atlas and evidence: what the Python API returns and the workflow exports."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd
lazy from matplotlib.figure import Figure

from atrophygraph import report
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import AggregationSettings
from atrophygraph.io.files import write_json, write_tsv
from atrophygraph.io.output_guards import guard_graph_files
from atrophygraph.report.names import EXPORT_FILES, get_method_title
lazy from atrophygraph.aggregation import aggregate_graph
lazy from atrophygraph.atlas.loader import Atlas, build_named_regions, match_atlas
lazy from atrophygraph.core.cohort import Cohort
lazy from atrophygraph.core.meta_graph import MetaGraph
lazy from atrophygraph.evidence import Evidence, OnsetOrder, estimate_onset_order

ONSET_ORDER_FILE = "onset_order.tsv"
MAX_NOTEBOOK_ROWS = 30
MAX_NOTEBOOK_REGIONS = 200  # a larger graph takes too long to draw implicitly


def list_result_files(evidence_tables: Iterable[str]) -> list[str]:
    """Return the names of the files in a result directory with these evidence tables."""
    return [*EXPORT_FILES, "details.json", *(f"evidence/{name}.tsv" for name in evidence_tables)]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(CausalGraph):
    """A causal graph over regions.

    Attributes
    ----------
    graph : networkx.DiGraph
        Every region as a node, and each edge from cause to effect, with its evidence.
    edges, severity_edges : DataFrame
        The reported edges, and those that disease severity would explain equally well.
    meta : MetaGraph
        The graph between meta-regions, with its sources, order and agreement with the reference order.
    evidence : Evidence or None
        Stability and the controls, if they were requested.
    details : mapping
        The method's diagnostics.
    """

    evidence: Evidence | None = None
    _cohort: Cohort | None = None
    known_regions: pd.DataFrame | None = None
    aggregation: AggregationSettings = field(default_factory=lambda: load_config().aggregation)
    seed: int = 0
    synthetic: bool = False

    @classmethod
    def from_graph(
        cls, graph: CausalGraph, evidence: Evidence | None = None, *, cohort: Cohort | None = None, **context: Any
    ) -> Self:
        """Wrap `graph`, with the `stability` column of `evidence` and the `cohort` for descriptive statistics."""
        graph = evidence.annotate(graph) if evidence else graph
        graph_fields = {part.name: getattr(graph, part.name) for part in fields(CausalGraph)}
        return cls(**graph_fields, evidence=evidence, _cohort=cohort, **context)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the cohort's statistics instead of the cohort, so that a stored result holds no subject's data."""
        return vars(self) | {"change": self.change, "onset_order": self.onset_order, "_cohort": None}

    @cached_property
    def change(self) -> report.RegionalChange | None:
        """Each region's mean rate of change. None for a single time series."""
        return report.compute_regional_change(self._cohort) if self._cohort else None

    @cached_property
    def onset_order(self) -> OnsetOrder | None:
        """Which meta-regions began to decline first: `groups` and `summary`. None for a single time series."""
        return estimate_onset_order(self._cohort, self.region_table, self.aggregation) if self._cohort else None

    @cached_property
    def region_table(self) -> pd.DataFrame:
        """Each node's abbreviation, groups and coordinates, from the built-in atlas that its name belongs to."""
        if self.known_regions is not None:
            return self.known_regions
        names = [str(region) for region in self.regions]
        if (match := match_atlas(names)) is None:
            return build_named_regions(names)
        unmatched = [name for name in names if name not in match.nodes]
        matched = match.regions.assign(name=list(match.nodes))
        return pd.concat([matched, build_named_regions(unmatched)], ignore_index=True) if unmatched else matched

    @cached_property
    def meta(self) -> MetaGraph:
        """The graph between meta-regions."""
        meta = aggregate_graph(self, self.region_table, self.aggregation, seed=self.seed)
        return self.evidence.annotate_meta(meta) if self.evidence else meta

    def to_method_results(self, atlas: Atlas | None = None) -> report.MethodResults:
        """Return the input of the figures and the report. Without `atlas`, the region names select a built-in one."""
        match = None if atlas else match_atlas([str(region) for region in self.regions])
        return report.MethodResults(
            self,
            self.meta,
            self.evidence.to_json() if self.evidence else {},
            regions=self.region_table,
            atlas=match.atlas if match else atlas,
            change=self.change,
            onset_order=self.onset_order.groups if self.onset_order else None,
            onset_summary=self.onset_order.summary if self.onset_order else "",
            synthetic=self.synthetic,
        )

    def plot(self, kind: str = "regions", **settings: Any) -> Figure:
        """Draw one figure. Keywords are the `figures` settings, such as `width_mm=89`.

        `kind` is "regions" (the paper's Figure 7), "meta" (Figure 1), "glass", "connectogram", "matrix", "surface",
        or "groups" for the meta-region graph of each group that the evidence compared.
        """
        return report.draw_figure(kind, [self.to_method_results()], load_config(figures=settings).figures)

    def save(self, folder: str | Path) -> None:
        """Write edges.tsv, every other export and the evidence tables into the directory `folder`.

        The files of an earlier result there are replaced. Any other file that would be overwritten, or one that was
        edited since, raises InputError before anything is written.
        """
        names = list_result_files(self.evidence.to_tables() if self.evidence else ())
        names += [ONSET_ORDER_FILE] if self.onset_order else []
        with guard_graph_files(Path(folder), names).record_writes() as manifest:
            self.write_files(manifest.directory)
            if self.onset_order:
                write_tsv(manifest.directory / ONSET_ORDER_FILE, self.onset_order.groups)
            manifest.remove(manifest.digests.keys() - names)

    def write_files(self, directory: Path) -> None:
        """Write `list_result_files` unconditionally, for callers that keep their own manifest."""
        report.write_exports(directory, self, self.meta, self.region_table, synthetic=self.synthetic)
        for name, table in (self.evidence.to_tables() if self.evidence else {}).items():
            write_tsv(directory / "evidence" / f"{name}.tsv", table)
        details = {
            "method": self.method,
            "summary": repr(self),
            "synthetic": self.synthetic,
            "details": dict(self.details),
            "meta_graph": self.meta.to_json(),
            "onset_order": self.onset_order.to_json() if self.onset_order else None,
            "evidence": self.evidence.to_json() if self.evidence else None,
        }
        write_json(directory / "details.json", details)

    def __repr__(self) -> str:
        title = get_method_title(self.method)
        text = f"{title}: {format_count(len(self.edges), 'edge')} among {len(self.regions)} regions"
        severity_count = len(self.severity_edges)
        return f"{text}, and {severity_count} more that severity would explain equally well" if severity_count else text

    def _repr_html_(self) -> str:
        notes = [*self.details.get("notes", ()), *(self.evidence.get_summaries() if self.evidence else ())]
        parts = [f"<p><b>{escape(repr(self))}</b></p><ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"]
        if len(self.edges):
            if len(self.regions) <= MAX_NOTEBOOK_REGIONS:
                parts.append(f'<img src="{report.encode_data_url(self.plot())}" alt="The graph between regions">')
            parts.append(self.edges.to_html(index=False, max_rows=MAX_NOTEBOOK_ROWS, float_format="{:.3g}".format))
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'  # a $ in a name starts no formula
