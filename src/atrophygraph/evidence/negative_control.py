"""The negative controls, and the edges that the adjustments for severity and site removed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.evidence.null_models import NullModel
from atrophygraph.evidence.reruns import Discovery, Reruns
from atrophygraph.evidence.results import Adjustments, NegativeControl, list_edge_keys
from atrophygraph.evidence.tables import EDGE_KEY

MIN_SWAPS = 3
SWAPS_PER_ONSET_RERUN = 4  # a method that mistakes onset for cause does so in nearly every rerun, so few suffice
# A control fails where its mean count is this fraction of the real one, or over this fraction of its reruns reach it.
MAX_FALSE_FRACTION = 0.5
MAX_EXCEEDING_FRACTION = 0.1
ADJUSTING_METHODS = ("proxy",)
CAVEATS = {
    "swap": "This control checks measurement error only. Swapping the visits also removes the effects of latent "
    "severity and of staggered onset, so a clean control does not clear those.",
    "onset": "This control checks whether an earlier onset passes for a cause. It keeps one onset per region, as "
    "estimated from this cohort, so it does not clear onsets that differ between subtypes.",
    "shuffle": "The visits correlate too weakly for a swap to remove true edges, so the follow-ups were shuffled "
    "instead. That checks chance only: it clears neither measurement error, severity nor a scanner change.",
}
SUMMARY_PREFIXES = {
    "swap": "With the visits swapped at random",
    "onset": "With the edges removed and each region's onset kept",
    "shuffle": "With the follow-ups shuffled between subjects",
}


def run_negative_control(
    graph: CausalGraph, reruns: Reruns, null_model: NullModel, count: int
) -> NegativeControl | None:
    """Rerun the discovery on `count` draws from `null_model`, in which every edge found is false."""
    discovery, scheme = reruns.discovery, null_model.scheme
    label = "onset controls" if scheme == "onset" else "swaps"
    results = reruns.run_jobs(label, count, lambda rng: list_edge_keys(discovery.run(null_model.draw(rng)).edges))
    if not results:
        return None
    counts, real_count = np.array([len(keys) for keys in results]), len(graph.edges)
    occurrences = Counter(key for keys in results for key in keys)
    frequencies = np.array([occurrences[key] for key in list_edge_keys(graph.edges)]) / len(results)
    is_matched = (counts >= real_count).mean() > MAX_EXCEEDING_FRACTION
    failed = bool(real_count and (is_matched or counts.mean() >= MAX_FALSE_FRACTION * real_count))
    return NegativeControl(
        summary=_format_summary(scheme, counts, real_count, failed),
        scheme=scheme,
        caveat=CAVEATS[scheme],
        real_edges=real_count,
        counts=tuple(counts.tolist()),
        mean_edges=counts.mean(),
        share_with_edges=(counts > 0).mean(),
        edges=graph.edges[EDGE_KEY].assign(swapped_share=frequencies),
        failed=failed,
    )


def _format_summary(scheme: str, counts: np.ndarray, real_count: int, failed: bool) -> str:
    finding = f"{format_count(counts.mean(), 'edge')} on average (at most {counts.max():,})"
    text = (
        f"{SUMMARY_PREFIXES[scheme]}, {format_count(len(counts), 'rerun')} found "
        f"{finding if counts.any() else 'no edge'}, against {real_count:,} in the real data."
    )
    if real_count and counts.mean() >= MAX_FALSE_FRACTION / 2 * real_count:
        text += " Many of the reported edges may therefore be false."
    return f"{text} The method does no better than this control." if failed else text


def list_adjustments(cohort: LongitudinalCohort, graph: CausalGraph, discovery: Discovery) -> Adjustments:
    """List the edges that severity would explain, and those that appear once site and scanner change are withheld."""
    if graph.method not in ADJUSTING_METHODS:
        summary = "This method adjusts for neither disease severity nor site, and either can cause false edges."
        return Adjustments(summary=summary, severity=None, site=None, edges=_tabulate_removed([], []))
    severity_keys, site_keys = list_edge_keys(graph.severity_edges), None
    sentences = [f"Edges set aside because disease severity would explain them equally well: {len(severity_keys):,}."]
    if graph.details.get("regime") == "fast":
        sentences = ["The visits correlate too little to tell edges from disease severity, so none was set aside."]
    values = {"site": cohort.covariates.get("site", ()), "scanner_change": cohort.scanner_changes}
    recorded = [name for name, column in values.items() if pd.Series(column).nunique() > 1]
    used = [name for name in recorded if name in graph.details.get("covariates", recorded)]
    if used:
        known = {*list_edge_keys(graph.edges), *severity_keys}
        site_keys = [key for key in list_edge_keys(discovery.run(_withhold_site(cohort)).edges) if key not in known]
        sentences.append(f"Edges removed by adjusting for {_format_covariates(used)}: {len(site_keys):,}.")
    if unused := [name for name in recorded if name not in used]:
        sentences.append(
            f"There was no separate adjustment for {_format_covariates(unused)}: too few subjects share a value, "
            "or it duplicates another covariate."
        )
    if not recorded:
        sentences.append("The input records no differences of site or scanner, so none was adjusted for.")
    return Adjustments(
        summary=" ".join(sentences),
        severity=len(severity_keys),
        site=None if site_keys is None else len(site_keys),
        edges=_tabulate_removed(severity_keys, site_keys or []),
    )


def _withhold_site(cohort: LongitudinalCohort) -> LongitudinalCohort:
    covariates = cohort.covariates.drop(columns="site", errors="ignore")
    return replace(cohort, covariates=covariates, scanner_changes=np.full_like(cohort.scanner_changes, ""))


def _format_covariates(names: Iterable[str]) -> str:
    return " and ".join(name.replace("_", " ") for name in names)


def _tabulate_removed(severity_keys: list[tuple], site_keys: list[tuple]) -> pd.DataFrame:
    rows = [*((*key, "severity") for key in severity_keys), *((*key, "site") for key in site_keys)]
    return pd.DataFrame(rows, columns=[*EDGE_KEY, "removed_by"])
