"""The three claims of Liu et al. (2023, section 5.2), each evaluated on one graph."""

from collections.abc import Sequence

from atrophygraph.core.errors import format_list
from atrophygraph.core.meta_graph import Agreement, Claim, MetaGraph

SIGNIFICANCE_LEVEL = 0.05
EARLY_GROUP_COUNT = 3  # the paper's sources are the first three groups of its order
_NO_DIRECTED_EDGE = "No fully oriented edge joins two groups."


def evaluate_claims(meta: MetaGraph, reference_order: Sequence[str]) -> tuple[Claim, ...]:
    """Evaluate the claims on one-way connections, on the sources and on the order."""
    return _evaluate_one_way(meta), _evaluate_sources(meta, reference_order), _evaluate_order(meta)


def _evaluate_one_way(meta: MetaGraph) -> Claim:
    statement = "Most connections run one way"
    if (fraction := meta.one_way_share) is None:
        return Claim("one_way", statement, None, _NO_DIRECTED_EDGE)
    finding = f"{meta.one_way} of {meta.one_way + meta.two_way} ({fraction:.0%})."
    return Claim("one_way", statement, fraction > 0.5, finding)


def _evaluate_sources(meta: MetaGraph, reference_order: Sequence[str]) -> Claim:
    early_names = {name.casefold() for name in reference_order[: min(EARLY_GROUP_COUNT, len(reference_order) // 2)]}
    early = [group for group in meta.reference if group.casefold() in early_names]
    statement = f"The sources are among {', '.join(early) or 'the earliest groups'}"
    if not meta.order:
        return Claim("sources", statement, None, _NO_DIRECTED_EDGE)
    finding = f"Sources: {format_list(meta.sources)}." if meta.sources else "No group is a source."
    if not early:
        return Claim("sources", statement, None, f"{finding} No early group of the reference order was measured.")
    return Claim("sources", statement, bool(meta.sources) and set(meta.sources) <= set(early), finding)


def _evaluate_order(meta: MetaGraph) -> Claim:
    statement = "The order agrees with the reference order"
    if (agreement := meta.agreement) is None:
        reason = "No fully oriented edge joins two groups of the reference order." if meta.order else _NO_DIRECTED_EDGE
        return Claim("order", statement, None, reason)
    if (agreement.least_p_value or 0) > SIGNIFICANCE_LEVEL and agreement.along > agreement.against:
        return Claim("order", statement, None, f"{_format_agreement(agreement)} Too few arrows to rule out chance.")
    holds = None if agreement.p_value is None else agreement.p_value <= SIGNIFICANCE_LEVEL and (agreement.tau or 0) > 0
    return Claim("order", statement, holds, _format_agreement(agreement))


def _format_agreement(agreement: Agreement) -> str:
    text = f"Region edges along it: {agreement.along} of {agreement.along + agreement.against}"
    if agreement.p_value is not None:
        text += " (p < 0.001)" if agreement.p_value < 0.001 else f" (p = {agreement.p_value:.3f})"
    return f"{text}." if agreement.tau is None else f"{text}; Kendall's tau = {agreement.tau:.2f}."
