"""Edges where much changes between the visits, so that measurement error matters little.

The k-step fit finds the monotone links. Non-monotone ones, such as a square, are added from a nonlinear basis.
"""

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr

from atrophygraph.discovery.proxy.fast.constants import (
    BASIS_SIZE,
    DIRECT_PENALTY_MULTIPLE,
    FDR_DIVISOR,
    GLOBAL_TEST_DIVISOR,
    NOMINAL_Z,
    SLOPE,
)
from atrophygraph.discovery.proxy.fast.effects import estimate_edge_effects
from atrophygraph.discovery.proxy.fast.model_selection import select_graph
from atrophygraph.discovery.proxy.fast.nonlinear import screen_nonlinear_lags, select_direct_nonlinear
from atrophygraph.discovery.proxy.fast.paths import find_common_ancestry, find_mediators
from atrophygraph.discovery.proxy.fast.regression import Regression, fit_regression
from atrophygraph.discovery.proxy.findings import Findings, compute_bh_q_values
from atrophygraph.discovery.proxy.visits import Visits


def find_fast_edges(visits: Visits, k: int | None, fdr: float) -> Findings:
    """Find the edges, for `k` steps between the visits or for the number that fits best."""
    regression = fit_regression(visits)
    d = len(regression.followup_scale)
    penalty = chdtri(1, fdr / FDR_DIVISOR / (d * (d - 1)))
    graph = select_graph(regression, k, penalty)
    linear, model = graph.active_set[SLOPE], graph.evaluation.model
    z, effect, error = estimate_edge_effects(graph, regression)
    nonlinear_tests = screen_nonlinear_lags(regression, linear)
    q = nonlinear_tests.q_value.copy()
    q[linear] = compute_bh_q_values(2 * ndtr(-np.abs(z[linear])), d * (d - 1))
    nonlinear = ~linear & (q <= fdr)
    edges = linear & (q <= fdr) & (nonlinear.any() or q.min() <= fdr / GLOBAL_TEST_DIVISOR)
    if nonlinear.any():
        edges &= ~_find_nonlinear_artifacts(regression, edges, nonlinear)

    rule, undecided = np.full((d, d), "no other path", dtype=object), np.zeros((d, d), bool)
    # Nonlinear lags say nothing about an unknown k, so a hidden step is assumed for them.
    steps = model.k if k else max(model.k, 2)
    for edge, reason in select_direct_nonlinear(regression, edges, nonlinear, nonlinear_tests.dependent, steps).items():
        edges[edge], rule[edge] = True, reason
        effect[edge], error[edge] = regression.lagged.slopes[edge], regression.error[edge]
    for source, target in np.argwhere(edges & linear).tolist():
        if find_mediators(edges, source, target, k or model.k).size:
            rule[source, target] = "k-step fit"
            undecided[source, target] = z[source, target] ** 2 < DIRECT_PENALTY_MULTIPLE * penalty

    scale = regression.followup_scale / regression.followup_scale[:, None]
    details = {
        "k": k or model.k,
        "independent_noise": model.variances is None,
        "nonlinear_edges": int(edges[nonlinear].sum()),
    }
    return Findings(edges, undecided, effect * scale, error * scale, q, rule, details)


def _find_nonlinear_artifacts(regression: Regression, edges: np.ndarray, nonlinear: np.ndarray) -> np.ndarray:
    """Mark the edges that rest on a covariance alone, between regions related only through nonlinear links."""
    has_nonlinear_lag = chdtrc(BASIS_SIZE, regression.nonlinear_gain) <= 2 * ndtr(-NOMINAL_Z)
    lacks_lag = edges & (np.abs(regression.z) < NOMINAL_Z) & ~has_nonlinear_lag
    supported = edges & ~lacks_lag
    return lacks_lag & find_common_ancestry(nonlinear | supported) & ~find_common_ancestry(supported)
