"""Give each baseline its best options for each setting, chosen with the true graphs of seeds that are never scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from atrophygraph.benchmark.score import Edge, score_edges
from atrophygraph.benchmark.simulate import Simulation
from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.registry import METHODS
from atrophygraph.discovery.runner import run_method

Options = Mapping[str, float]
ALPHAS = (0.2, 0.05, 1e-2, 1e-3, 1e-5, 1e-8, 1e-12, 1e-20, 1e-40)
THRESHOLDS = (0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2)


@dataclass(frozen=True)
class Grid:
    """The values to try. `refits` need a run each, and `filters` only drop edges from a run at their loosest value."""

    refits: Mapping[str, Sequence[float]] = field(default_factory=dict)
    filters: Mapping[str, Sequence[float]] = field(default_factory=dict)


GRIDS = {
    "dynotears": Grid({"penalty": (0.25, 0.5, 1, 2, 3, 5)}, {"threshold": THRESHOLDS}),
    "ng-em": Grid(filters={"threshold": THRESHOLDS}),
    **dict.fromkeys(("svar-fci", "pc-gce", "temporal-pc", "mvpc"), Grid({"alpha": ALPHAS})),
    **dict.fromkeys(("granger", "var-lingam"), Grid(filters={"alpha": ALPHAS})),
}


def tune_options(method: str, simulations: Sequence[Simulation], settings: DiscoverySettings) -> Options:
    """Return the options with the best mean F1. The proxy methods are not tuned."""
    if method not in GRIDS:
        return {}
    filters, trials = _list_combinations(GRIDS[method].filters), []
    for refit in _list_combinations(GRIDS[method].refits):
        tables = [find_edges(method, simulation.cohort, settings, refit | filters[0]) for simulation in simulations]
        for edge_filter in filters:
            edge_sets = (extract_claimed_edges(_filter_edges(edges, edge_filter)) for edges in tables)
            f1 = np.mean(
                [
                    score_edges(edges, simulation.truth).f1
                    for edges, simulation in zip(edge_sets, simulations, strict=True)
                ]
            )
            trials.append((f1, refit | edge_filter))
    return max(trials, key=lambda entry: entry[0])[1]


def find_edges(method: str, cohort: PairedCohort, settings: DiscoverySettings, options: Options) -> pd.DataFrame:
    """Run a method. `alpha` is a setting, and the other options are keywords of the method's own function."""
    keywords = {name: value for name, value in options.items() if name != "alpha"}
    settings = settings.model_copy(update={"alpha": options.get("alpha", settings.alpha)})
    if not keywords:
        return run_method(method, cohort, settings).edges
    return METHODS[method](cohort, settings, np.random.default_rng(0), **keywords).edges


def extract_claimed_edges(edges: pd.DataFrame) -> set[Edge]:
    """Read `-->` and `o->` as claims of an effect, an undirected edge as a claim each way, and `<->` as none."""
    rows = list(zip(edges["source"], edges["target"], edges["kind"], strict=True))
    forward = {(source, target) for source, target, kind in rows if kind != "bidirected"}
    return forward | {(target, source) for source, target, kind in rows if kind == "undirected"}


def _list_combinations(values: Mapping[str, Sequence[float]]) -> list[dict[str, float]]:
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def _filter_edges(edges: pd.DataFrame, edge_filter: Options) -> pd.DataFrame:
    if "threshold" in edge_filter:
        return edges[edges["weight"].abs() > edge_filter["threshold"]]
    return edges[edges["p_value"] < edge_filter["alpha"]] if edge_filter else edges
