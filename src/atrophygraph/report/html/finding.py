"""The finding in words."""

from atrophygraph.core.cohort import DAYS_PER_YEAR
from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import MetaGraph, has_negative_effect
from atrophygraph.report.captions import join_sentences, join_words
from atrophygraph.report.inputs import AtlasResults, MethodResults
from atrophygraph.report.names import get_method_title

_METHOD_PHRASES = {"proxy": "the proxy method", "proxy-published": "the proxy method as published"}
_EMPTY_GRAPH = (
    "These data give no evidence that any region drives change in another. That does not show that none does. "
    "In particular, an empty graph is no evidence against spread along a connectome: such spread acts alike in both "
    "directions, or is too small beside differences in anatomy, to give directed edges."
)


def get_method_phrase(method: str) -> str:
    """Name `method` inside a sentence."""
    return _METHOD_PHRASES.get(method, get_method_title(method))


def uses_all_visits(atlas: AtlasResults, graph: CausalGraph) -> bool:
    """Return whether `graph` rests on more of the cohort than its baseline and follow-up pairs."""
    is_trajectory_model = graph.method == "proxy" and graph.details.get("regime") != "fast"
    return is_trajectory_model and atlas.summary["scans_used"] > 2 * atlas.summary["pairs"]


def format_headline(atlas: AtlasResults) -> str:
    """State in one sentence who was studied and what the primary method found."""
    graph, summary = atlas.primary.graph, atlas.summary
    if uses_all_visits(atlas, graph):
        cohort = f"{summary['subjects_used']:,} subjects with {summary['scans_used']:,} scans"
        if followup := summary["followup_years"]:
            cohort += f" over a median of {_format_duration(followup['median'] * DAYS_PER_YEAR)}"
    else:
        intervals = summary["interval_days"]
        visits = f"scanned about {_format_duration(intervals['median'])} apart" if intervals else "with two visits"
        cohort = f"{summary['people_paired']:,} subjects {visits}"
    edges = format_count(len(graph.edges), "edge") if len(graph.edges) else "no edge"
    regions = format_count(len(graph.regions), "region")
    return f"In {cohort}, {get_method_phrase(graph.method)} found {edges} among {regions}."


def interpret_graph(results: MethodResults) -> str:
    """State what the graph does and does not show."""
    edges = results.graph.edges
    if edges.empty:
        return _EMPTY_GRAPH
    sentences = [] if results.meta.fails_negative_control else _describe_order(results.meta)
    if unoriented_count := int((edges["kind"] != "directed").sum()):
        count = format_count(unoriented_count, "edge")
        sentences.append(f"For {count}, the method could not establish a cause and its effect.")
    if negative_count := int(has_negative_effect(edges).sum()):
        sentences.append(
            f"In {format_count(negative_count, 'edge')} the effect is negative: a smaller source goes with less loss "
            "in the target, which is not a spread of atrophy."
        )
    return join_sentences(sentences)


def _describe_order(meta: MetaGraph) -> list[str]:
    if not meta.groups:
        return ["These regions are not grouped into meta-regions, so the graph has no order to set beside the paper's."]
    if not meta.order:
        return ["No fully oriented edge joins two meta-regions, so the graph gives them no order."]
    steps = ", then ".join(join_words(tied) + (" (tied)" if len(tied) > 1 else "") for tied in meta.order)
    has_early_ties = any(len(tied) > 1 for tied in meta.order[:-1])
    return [
        f"The arrows start from {join_words(meta.sources)}." if meta.sources else "No meta-region is a pure source.",
        f"The order that fits them best is {steps}." if len(meta.order) > 1 else "They favour no order.",
        "Each stands as early as the arrows allow, so not every step has an arrow behind it." if has_early_ties else "",
        f"No arrow places {join_words(meta.unranked)}." if meta.unranked else "",
    ]


def _format_duration(days: float) -> str:
    if days < 60:
        return format_count(round(days), "day")
    return f"{12 * days / DAYS_PER_YEAR:.0f} months" if days < 700 else f"{round(days / DAYS_PER_YEAR, 1):g} years"
