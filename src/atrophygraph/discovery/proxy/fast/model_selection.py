"""Choose the number of steps and the model, and find the graph that fits best."""

from dataclasses import replace

import numpy as np

from atrophygraph.discovery.proxy.fast.constants import (
    ALTERNATIVE_STEPS,
    DEFAULT_STEPS,
    DRIFT,
    MAX_EXCESS_DRIFT,
    MAX_STEPS,
    MAX_UNSUPPORTED_TERMS,
    NOISE,
    NOMINAL_Z,
    SHARED_NOISE_PENALTY,
    STRONG_Z,
)
from atrophygraph.discovery.proxy.fast.hill_climbing import FittedGraph, run_hill_climbing
from atrophygraph.discovery.proxy.fast.model import Model
from atrophygraph.discovery.proxy.fast.regression import Regression


def select_graph(regression: Regression, k: int | None, penalty: float) -> FittedGraph:
    """Search with the covariances of the follow-ups, or on the lags alone if those do not support the result.

    A latent confounder makes follow-ups covary as an edge does, but leaves no trace in the lags.
    """
    search = _ModelSearch(regression, k, penalty)
    graph = search.search_step_counts(Model(regression.lagged, min(k or DEFAULT_STEPS, MAX_STEPS)), search.edges)
    graph = run_hill_climbing(graph, search.all_terms, search.is_unsupported)
    is_rejected = search.is_unsupported(graph) or search.lacks_lag_support(graph)
    if np.isfinite(graph.cost) and not is_rejected and not _has_excess_drift(graph):
        return graph
    lag_only_model = Model(regression.lagged, min(k or DEFAULT_STEPS, MAX_STEPS), variances=regression.variances)
    return search.search_step_counts(lag_only_model, search.nominal)


class _ModelSearch:
    """The terms that may enter, as masks like `FittedGraph.active_set`, by the evidence of their lags."""

    def __init__(self, regression: Regression, k: int | None, penalty: float) -> None:
        d = len(regression.followup_scale)
        self.all_terms = np.stack([~np.eye(d, dtype=bool), ~np.tri(d, dtype=bool)])
        self.edges = self.all_terms & np.array([True, False])[:, None, None]
        self.nominal, self.strong = (self.edges & (np.abs(regression.z) > z) for z in (NOMINAL_Z, STRONG_Z))
        self.penalties = np.array([penalty, penalty + SHARED_NOISE_PENALTY])
        self.other_steps = () if k else ALTERNATIVE_STEPS

    def search_step_counts(self, model: Model, allowed: np.ndarray) -> FittedGraph:
        """Search with this model, and from its result with each other number of steps."""
        # Every search begins constrained, because free parameters diverge while most edges are missing.
        empty = FittedGraph.initialize(replace(model, constrained=True), self.penalties)
        start = run_hill_climbing(empty, self.nominal, self.is_unsupported)
        if self.is_unsupported(start):
            return start
        graphs = [self._search_from(start, model, allowed)]
        for k in self.other_steps:
            active_set = graphs[0].active_set & self.nominal
            start = FittedGraph.initialize(replace(model, k=k, constrained=True), self.penalties, active_set)
            graphs.append(self._search_from(start, replace(model, k=k), allowed))
        return min(graphs, key=lambda graph: graph.cost)

    def _search_from(self, start: FittedGraph, model: Model, allowed: np.ndarray) -> FittedGraph:
        return run_hill_climbing(start.refit_terms(start.active_set, model), allowed, self.is_unsupported)

    def is_unsupported(self, graph: FittedGraph) -> bool:
        """Tell whether so few terms have a strong lag that searching on would waste time."""
        strong_count = (graph.active_set & self.strong).sum()
        return bool(graph.active_set.sum() - strong_count > MAX_UNSUPPORTED_TERMS + strong_count)

    def lacks_lag_support(self, graph: FittedGraph) -> bool:
        """Tell whether the terms without a lag, with shared noise counted twice, exceed half of those with one."""
        unsupported_count = (graph.active_set & ~self.nominal).sum() + graph.active_set[NOISE].sum()
        return bool(2 * unsupported_count > 1 + (graph.active_set & self.nominal).sum())


def _has_excess_drift(graph: FittedGraph) -> bool:
    """Tell whether slopes drift more than nonlinearity explains, as when a region stands in for a confounder."""
    return bool((graph.evaluation.values[DRIFT] ** 2).sum() > MAX_EXCESS_DRIFT + graph.free[DRIFT].sum())
