"""Stability selection: how often edges, sources and ranks recur in subsamples of the subjects.

Resamples are drawn without replacement. A bootstrap's repeated rows would double the variance of every null statistic
and so favor false edges, and half-samples would lose true ones for lack of power.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.evidence.reruns import Reruns
from atrophygraph.evidence.results import Stability, list_edge_keys
from atrophygraph.evidence.tables import EDGE_KEY

SUBSAMPLE_FRACTION = 0.8
MIN_RESAMPLES = 10
STABLE_FREQUENCY = 0.8
MIN_LISTED_FREQUENCY = 0.2  # for an edge that is not in the graph


def measure_stability(
    graph: CausalGraph, reruns: Reruns, requested: int, aggregate: Callable[[CausalGraph], MetaGraph]
) -> Stability | None:
    """Rerun the discovery on random subsets of the subjects. A subject's series stay together."""
    cohort, discovery, subject_count = reruns.cohort, reruns.discovery, reruns.cohort.subject_count

    def discover_in_subsample(rng: np.random.Generator) -> tuple[pd.DataFrame, MetaGraph]:
        inclusion_mask = rng.permutation(subject_count) < round(SUBSAMPLE_FRACTION * subject_count)
        subsample_graph = discovery.run(cohort.select_series(inclusion_mask[cohort.subject_ids]))
        return subsample_graph.edges, aggregate(subsample_graph)

    count = reruns.limit_count("resamples", requested, MIN_RESAMPLES)
    results = reruns.run_jobs("resamples", count, discover_in_subsample)
    if not results:
        return None
    meta, metas = aggregate(graph), [meta for _, meta in results]
    edges = _compute_frequencies(graph.edges, [edges for edges, _ in results])
    return Stability(
        summary=_format_summary(edges, len(results)),
        resamples=len(results),
        share=SUBSAMPLE_FRACTION,
        edges=edges,
        meta_edges=_compute_frequencies(meta.edges, [rerun.edges for rerun in metas]),
        groups=_summarize_groups(meta, metas),
    )


def _compute_frequencies(reported: pd.DataFrame, reruns: Sequence[pd.DataFrame]) -> pd.DataFrame:
    counts = Counter(key for edges in reruns for key in set(list_edge_keys(edges)))
    keys = list_edge_keys(reported)
    unreported = {key for key, count in counts.items() if count >= MIN_LISTED_FREQUENCY * len(reruns)} - set(keys)
    keys += sorted(unreported, key=lambda key: (-counts[key], str(key)))
    return pd.DataFrame(keys, columns=EDGE_KEY).assign(
        stability=np.array([counts[key] for key in keys]) / len(reruns), reported=np.arange(len(keys)) < len(reported)
    )


def _summarize_groups(meta: MetaGraph, reruns: Sequence[MetaGraph]) -> pd.DataFrame:
    groups = list(meta.groups)
    ranks = pd.DataFrame([rerun.ranks for rerun in reruns], columns=groups, dtype=float)
    rank = pd.Series(meta.ranks, dtype=float).reindex(groups)
    columns = {
        "source": [group in meta.sources for group in groups],
        "source_stability": [np.mean([group in rerun.sources for rerun in reruns]) for group in groups],
        "rank": rank,
        "rank_stability": (ranks == rank).mean().where(rank.notna()),
        "ranked_share": ranks.notna().mean(),
        "rank_median": ranks.quantile(0.5),
        "rank_low": ranks.quantile(0.05, interpolation="lower"),
        "rank_high": ranks.quantile(0.95, interpolation="higher"),
    }
    return pd.DataFrame(columns, index=groups).rename_axis("group").reset_index()


def _format_summary(edges: pd.DataFrame, resamples: int) -> str:
    reported = edges["stability"][edges["reported"]]
    rerun_count = format_count(resamples, "time")
    start = f"The discovery was rerun {rerun_count} on a random {SUBSAMPLE_FRACTION:.0%} of the subjects."
    if reported.empty:
        return f"{start} The graph has no edge whose stability could be measured."
    stable = (reported >= STABLE_FREQUENCY).sum()
    edge_count = format_count(len(reported), "edge")
    return f"{start} {stable} of {edge_count} recurred in at least {STABLE_FREQUENCY:.0%} of the reruns."
