"""SVAR-FCI (Malinsky and Spirtes 2018): FCI with time order, and with one structure at both visits."""

import numpy as np

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.fci_rules import Pag
from atrophygraph.discovery.baselines.standardization import standardize_visits
from atrophygraph.discovery.baselines.summary_graph import build_summary_edges
from atrophygraph.discovery.independence import FisherZ
from atrophygraph.discovery.skeleton import Skeleton, build_testable_mask


def run_svar_fci(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Find a partial ancestral graph, allowing latent confounders. An edge claims ancestry, not a direct effect."""
    visits, d = standardize_visits(cohort, keep_missing=True), len(cohort.regions)
    test = FisherZ(visits.stacked, visits.term_count)
    skeleton = Skeleton(build_testable_mask(d, within_baseline=True), settings.alpha)
    for size in range(settings.depth + 1):
        skeleton.prune_edges(test, size, skeleton.adjacent & skeleton.testable)
        _remove_homologous_edges(skeleton)
    pools = Pag(skeleton).find_possible_d_sep()
    for size in range(1, settings.depth + 1):
        skeleton.prune_edges(test, size, pools)
    _remove_homologous_edges(skeleton)
    edges = build_summary_edges(visits, Pag(skeleton).orient_edges(), skeleton.strength)
    return visits.build_graph("svar-fci", edges, alpha=settings.alpha, depth=settings.depth)


def _remove_homologous_edges(skeleton: Skeleton) -> None:
    """Drop each baseline edge that is absent at follow-up: the unobserved past would have separated it too."""
    d = len(skeleton.strength) // 2
    skeleton.strength[:d, :d][~skeleton.adjacent[d:, d:]] = 0
