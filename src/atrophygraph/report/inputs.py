"""The inputs of the figures and pages. Only `Quality` holds subject-level data."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.atlas.loader import Atlas
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.core.settings import FigureSettings


@dataclass(frozen=True, eq=False)
class RegionalChange:
    """The cohort's mean rate of change. `table` has `name`, `mean`, `ci_low` and `ci_high`, in `unit`."""

    table: pd.DataFrame
    unit: str


@dataclass(frozen=True, eq=False)
class MethodResults:
    """One method's results for one atlas: the input of every figure.

    Attributes
    ----------
    graph, meta : CausalGraph, MetaGraph
        With their `stability` columns, if subjects were resampled.
    evidence : mapping
        The `evidence` entry of details.json. Empty if no evidence was computed.
    regions : DataFrame
        The region table of the graph's nodes.
    atlas : Atlas or None
        None if the regions match no atlas.
    change : RegionalChange or None
    onset_order : DataFrame or None
        The content of onset_order.tsv.
    onset_summary : str
        The onset order in words, or why it was not estimated.
    """

    graph: CausalGraph
    meta: MetaGraph
    evidence: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    regions: pd.DataFrame
    atlas: Atlas | None = None
    change: RegionalChange | None = None
    onset_order: pd.DataFrame | None = None
    onset_summary: str = ""
    synthetic: bool = False


@dataclass(frozen=True, eq=False)
class Overlay:
    """The mean of `map_count` gray-matter maps and the atlas's label image, each with its affine."""

    map_count: int
    mean: np.ndarray
    mean_affine: np.ndarray
    labels: np.ndarray
    labels_affine: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class AtlasResults:
    """All results for one atlas.

    Attributes
    ----------
    name : str
        The name of its output directory.
    summary : mapping
        The counts and notes of visit selection.
    intervals : Series
        The number of baseline and follow-up pairs, indexed by interval in days.
    overlay : Overlay or None
        None for table input.
    methods : sequence of MethodResults
        The first is the primary method.
    """

    name: str
    summary: Mapping[str, Any]
    intervals: pd.Series
    overlay: Overlay | None
    methods: Sequence[MethodResults]

    @property
    def primary(self) -> MethodResults:
        return self.methods[0]

    @property
    def title(self) -> str:
        """The atlas's title. Its `, with ...` clause lists parts, so it is dropped if only some regions were used."""
        if (atlas := self.primary.atlas) is None:
            return ""
        title = atlas.about["title"]
        return title if len(self.primary.regions) >= len(atlas.regions) else title.partition(", with ")[0]

    @property
    def heading(self) -> str:
        return self.title or "The table's regions"

    @property
    def citation(self) -> str:
        return self.primary.atlas.about["citation"] if self.primary.atlas else ""


@dataclass(frozen=True, eq=False)
class Study:
    """The input of the report.

    Attributes
    ----------
    provenance : mapping
        The content of provenance.json.
    notes : sequence of str
        How the input was read.
    recovery, agreement : DataFrame or None
        The demo's scores against its true graph, and the agreement between atlases.
    """

    atlases: Sequence[AtlasResults]
    provenance: Mapping[str, Any]
    figures: FigureSettings
    notes: Sequence[str] = ()
    recovery: pd.DataFrame | None = None
    agreement: pd.DataFrame | None = None

    @property
    def synthetic(self) -> bool:
        return self.provenance["synthetic"]

    @property
    def settings(self) -> Mapping[str, Any]:
        """The redacted settings, by section."""
        return self.provenance["settings"]


@dataclass(frozen=True, eq=False)
class Quality:
    """The input of the private quality page, for one atlas.

    Attributes
    ----------
    unit : str
        `get_change_unit` of the pairs.
    failed, excluded, warnings : DataFrame
        `subject`, `scan` and `reason` of scans that failed a check, were otherwise excluded, or have a warning.
    pairs : DataFrame
        `subject`, `baseline`, `followup`, `interval_days` and the columns of `profile_pairs`, most unusual first.
    """

    name: str
    unit: str
    failed: pd.DataFrame
    excluded: pd.DataFrame
    warnings: pd.DataFrame
    pairs: pd.DataFrame
