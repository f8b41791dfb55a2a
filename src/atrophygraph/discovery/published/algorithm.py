"""Algorithm 1: the MAG, the candidate edges, and rules (a) and (b)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.adjustment import adjust_visits
from atrophygraph.discovery.independence import FisherZ, IndependenceTest, build_kernel_test, compute_critical_z
from atrophygraph.discovery.published.mag import Mag, find_mag
from atrophygraph.discovery.published.proxy_test import compute_bridge_p_value
from atrophygraph.discovery.published.search import EdgeDecision, MediationQuery, SearchResult, find_direct_edges
from atrophygraph.discovery.published.second_proxy_test import compute_second_proxy_p_value
from atrophygraph.discovery.skeleton import MAX_SETS

# The default covariates that the paper does not adjust for. Head size and any further column are regressed out.
UNADJUSTED_COVARIATES = ("age", "sex", "site", "diagnosis", "field_strength", "scanner_change", "interval_days")
MAX_INTERMEDIATES = 10  # of the second-proxy form, whose cost grows with the sixth power of their number
UNKNOWN_STEP_COUNTS = (2, 3, 6)  # an edge is direct only if it is at each of these


@dataclass(frozen=True)
class PublishedRun:
    """The algorithm's intermediate results. `search.decisions` holds the edges that went to the proxy test."""

    mag: Mag
    search: SearchResult
    k: int | None
    covariate_names: tuple[str, ...] = ()


def run_proxy_published(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Find the summary graph as the paper does. It draws no random numbers."""
    run = fit_published(cohort, settings)
    edges = build_edge_table(
        cohort.regions,
        run.search.edges,
        p_value=2 * ndtr(-run.mag.strength),
        rule=run.search.get_rules(),
        proxy_p_value=run.search.get_p_values(),
    )
    return CausalGraph(cohort.regions, edges, "proxy-published", details=_build_details(run, cohort, settings))


def fit_published(cohort: PairedCohort, settings: DiscoverySettings) -> PublishedRun:
    """Run Algorithm 1 on data."""
    adjusted = adjust_visits(cohort, cohort.covariates.drop(columns=list(UNADJUSTED_COVARIATES), errors="ignore"))
    data = adjusted.residuals
    uses_kernel = settings.independence_test == "kci"
    independence = build_kernel_test(data, settings.alpha) if uses_kernel else FisherZ(data, adjusted.term_count)
    run = run_algorithm_1(independence, partial(_run_proxy_test, data, settings), len(cohort.regions), settings)
    return replace(run, covariate_names=tuple(adjusted.covariate_names))


def _run_proxy_test(data: np.ndarray, settings: DiscoverySettings, query: MediationQuery) -> EdgeDecision:
    """Decide rule (b), by the form of the test that suits the links which the independence test assumes."""
    baseline, followup = np.hsplit(data, 2)
    if settings.independence_test == "kci" or len(query.intermediates) > MAX_INTERMEDIATES:
        proxies, conditioning = followup[:, list(query.mediators)], baseline[:, list(query.conditioning_set)]
        p_value = compute_bridge_p_value(baseline[:, query.source], followup[:, query.target], proxies, conditioning)
    else:
        regions = [query.source, query.target, *query.intermediates]
        parents = sorted({*query.conditioning_set, *np.nonzero(query.remaining_edges[:, regions])[0]} - {*regions})
        edges = query.remaining_edges[np.ix_(regions, regions)]
        step_counts = [settings.k] if settings.k else UNKNOWN_STEP_COUNTS
        p_value = compute_second_proxy_p_value(
            baseline[:, regions], followup[:, regions], baseline[:, parents], edges, step_counts
        )
    if np.isnan(p_value):
        return EdgeDecision(None, "undecided")
    return EdgeDecision(p_value < settings.alpha, "proxy test", p_value)


def run_algorithm_1(
    independence: IndependenceTest,
    decide_edge: Callable[[MediationQuery], EdgeDecision],
    region_count: int,
    settings: DiscoverySettings,
) -> PublishedRun:
    """Run Algorithm 1 with the two tests given, which may be an oracle's."""
    mag = find_mag(independence, region_count, settings.alpha, settings.depth)
    k = 1 if settings.k is None and _is_single_step(mag, settings.alpha) else settings.k
    # With no hidden step nothing confounds the follow-ups, and every lagged edge is direct.
    candidates = mag.lagged if k == 1 else mag.lagged & (mag.bidirected | mag.baseline)
    result = find_direct_edges(
        mag.lagged, decide_edge, k=k, candidates=candidates, bidirected=mag.bidirected, strength=mag.strength
    )
    return PublishedRun(mag, result, k)


def _is_single_step(mag: Mag, alpha: float) -> bool:
    """Tell whether most of the strongest direct edges lack the bidirected edge that any hidden step would give them."""
    steps = mag.lagged.astype(float)
    is_strong = mag.lagged & (steps @ steps == 0) & (mag.strength > compute_critical_z(alpha / mag.lagged.size))
    return bool(2 * (is_strong & mag.bidirected).sum() < is_strong.sum())


def _build_details(run: PublishedRun, cohort: PairedCohort, settings: DiscoverySettings) -> dict[str, Any]:
    outcomes = [decision.direct for decision in run.search.decisions.values()]
    pair_count, subject_count = len(cohort.subject_ids), cohort.subject_count
    notes = {
        "Most lagged edges have no bidirected edge beside them, so the visits were taken as one step apart. "
        "Set k if you know it.": run.k != settings.k,
        f"The proxy test removed {outcomes.count(False)} edges as mediated. It misses some direct edges, so a few "
        "of them may be direct.": False in outcomes,
        f"The proxy test could not run for {outcomes.count(None)} edges, for lack of subjects with every value. "
        "They are kept, marked as undecided.": None in outcomes,
        f"The {pair_count} pairs of visits come from {subject_count} subjects. As in the paper, the tests take them as "
        "independent, which overstates the evidence.": subject_count < pair_count,
        f"Some regions have so many neighbors that only {MAX_SETS:,} conditioning sets of each size were tried, "
        "those of the strongest neighbors.": run.mag.is_truncated,
    }
    return {
        "k": run.k,
        "independence_test": settings.independence_test,
        "alpha": settings.alpha,
        "depth": settings.depth,
        "adjusted_for": list(run.covariate_names),
        "lagged_edges": int(run.mag.lagged.sum()),
        "candidates": int(run.search.candidates.sum()),
        "proxy_tests": {
            "direct": outcomes.count(True),
            "mediated": outcomes.count(False),
            "undecided": outcomes.count(None),
        },
        "notes": [note for note, applies in notes.items() if applies],
    }
