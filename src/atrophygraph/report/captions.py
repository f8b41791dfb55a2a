"""Sentences that the figures, their caption files and the report share."""

from collections.abc import Iterable, Sequence

from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.report.inputs import MethodResults
from atrophygraph.report.names import get_method_title

SYNTHETIC_LABEL = "Synthetic data"
FAILED_CONTROL_LABEL = "No better than its negative control"
FAILED_CONTROL_WARNING = "This method did no better than its negative control, so its edges may all be false."
ONSET_CAPTION = (
    "Onset order: the years by which each meta-region's decline began before the mean onset of all meta-regions, "
    "with simultaneous 95% intervals. Filled marks have an interval that excludes zero. "
    "It describes timing, not cause. It is estimated without the graph, and edges between regions can shift it."
)


def join_sentences(sentences: Iterable[str]) -> str:
    """Join the non-empty sentences."""
    return " ".join(filter(None, sentences))


def join_words(words: Sequence[str]) -> str:
    """Return `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def summarize_graph(graph: CausalGraph) -> str:
    """Name the method and count its edges and regions."""
    edges = format_count(len(graph.edges), "edge") if len(graph.edges) else "no edges found"
    return f"{get_method_title(graph.method)}: {edges}, {format_count(len(graph.regions), 'region')}"


def format_caption(title: str, results: MethodResults, sentences: Iterable[str]) -> str:
    """Return the caption of a figure of one graph: `title`, the counts, any warnings, then `sentences`."""
    return join_sentences(
        [
            f"{title}. {summarize_graph(results.graph)}.",
            f"{SYNTHETIC_LABEL}." if results.synthetic else "",
            FAILED_CONTROL_WARNING if results.meta.fails_negative_control else "",
            *sentences,
        ]
    )


def describe_meta_graph(meta: MetaGraph) -> list[str]:
    """State the paper's claims for one graph, the order that it induces, and the edges that Figure 1 omits."""
    sentences = [FAILED_CONTROL_WARNING] if meta.fails_negative_control else []
    if len(meta.groups) < 2:
        return sentences
    if meta.order and not meta.fails_negative_control:
        sentences += [f"{claim.statement}: {claim.verdict}. {claim.finding}" for claim in meta.claims]
        sentences.append(f"Induced order{'' if meta.order_exact else ' (approximate)'}: {meta.order_text}.")
        sentences.append(f"Unranked: {', '.join(meta.unranked)}." if meta.unranked else "")
    else:
        sentences.append("The claims of Liu et al. (2023) on one-way connections, sources and order are not testable.")
    if meta.negative_edges:
        sentences.append(f"Drawn and counted, though negative in effect: {format_count(meta.negative_edges, 'edge')}.")
    omitted = {"within a meta-region": meta.within_edges, "of ungrouped regions": meta.other_edges}
    if parts := [f"{format_count(count, 'edge')} {where}" for where, count in omitted.items() if count]:
        sentences.append(f"Not drawn: {join_words(parts)}.")
    return sentences
