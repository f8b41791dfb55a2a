"""Edges whose link is not monotone, so that no slope shows them.

These follow the paper: a lagged dependence is an edge unless another path explains it. An edge also makes its two
follow-ups depend on each other, so the few pairs that do are tested as small families, which gives them more power.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from atrophygraph.discovery.proxy.fast.constants import (
    BASIS_SIZE,
    DEPENDENCE_FWER,
    DIRECT_EDGE_ALPHA,
    FDR_DIVISOR,
    MAX_DEPENDENT_PER_REGION,
    NONLINEAR_ENTRY_P_VALUE,
    SCREENING_RATE,
    SQUARE_INDEX,
)
from atrophygraph.discovery.proxy.fast.paths import find_common_ancestry, find_mediators
from atrophygraph.discovery.proxy.fast.regression import Regression, build_nonlinear_basis, residualize
from atrophygraph.discovery.proxy.findings import compute_bh_q_values
from atrophygraph.discovery.published.proxy_test import compute_bridge_p_value


@dataclass(frozen=True)
class NonlinearTests:
    """The q-value of each nonlinear lag, and whether the two follow-ups depend on each other given the baselines."""

    q_value: np.ndarray
    dependent: np.ndarray


def screen_nonlinear_lags(regression: Regression, edges: np.ndarray) -> NonlinearTests:
    """Test the pairs that have no edge yet, and in which the nonlinear terms explain more than the linear one."""
    d, gain = len(edges), regression.nonlinear_gain
    pair_count = d * (d - 1)
    linear_p, quadratic_p = _test_followup_dependence(regression)
    # Dependence is informative only between regions that the edges do not already relate.
    unrelated = ~find_common_ancestry(edges)
    quadratic = unrelated & (quadratic_p < DEPENDENCE_FWER / pair_count)
    linear = unrelated & ~quadratic & ~quadratic.T & (linear_p < DEPENDENCE_FWER / pair_count)
    if (quadratic | linear).sum() > MAX_DEPENDENT_PER_REGION * d:
        quadratic = linear = np.zeros((d, d), bool)
    is_nonlinear = (gain > regression.z**2) & (chdtrc(BASIS_SIZE, gain) < SCREENING_RATE / d)
    screened = is_nonlinear & ~edges & ~np.eye(d, dtype=bool)

    mean_p, combined_p = np.ones((2, d, d))
    for i, j in np.argwhere(screened | quadratic | linear).tolist():
        mean_p[i, j], combined_p[i, j] = _test_lag(regression, i, j)
    q = np.minimum(FDR_DIVISOR * compute_bh_q_values(mean_p.ravel(), pair_count).reshape(d, d), 1)
    for family, size in ((linear, 2 * linear.sum()), (quadratic, quadratic.sum())):
        # One edge explains a dependence, so only the likelier direction gains by it.
        tested = family & ~(family.T & (combined_p >= combined_p.T))
        q[tested] = np.minimum(q[tested], compute_bh_q_values(combined_p[tested], size))
    return NonlinearTests(q, np.minimum(linear_p, quadratic_p) < DIRECT_EDGE_ALPHA)


def _test_followup_dependence(regression: Regression) -> tuple[np.ndarray, np.ndarray]:
    """Test whether the residual of j depends on the follow-up of i, the proxy of the hidden values of i.

    Returns the p-values of the linear term, and of the quadratic term given it.
    """
    d = len(regression.followup_scale)
    residuals, squares = regression.residuals, build_nonlinear_basis(regression.followup)[..., SQUARE_INDEX].T
    for i in range(d):
        predictors = np.column_stack([residuals[:, i], regression.baseline[:, i], regression.nonlinear_basis[i]])
        squares[:, i] = residualize(squares[:, i], predictors) * ~regression.visits.missing_mask[:, d + i]
    effective_fraction = np.clip((regression.visits.n - d) / len(residuals), 0, 1)
    linear, quadratic = (
        chdtrc(1, effective_fraction * (terms.T @ residuals) ** 2 / ((terms**2).T @ residuals**2 + 1e-300))
        for terms in (residuals, squares)
    )
    return linear, quadratic


def _test_lag(regression: Regression, i: int, j: int) -> tuple[float, float]:
    """Test nonlinear terms of baseline i against the mean of follow-up j, and then against its mean or its scale."""
    others = chdtrc(BASIS_SIZE, regression.nonlinear_gain[:, j]) < NONLINEAR_ENTRY_P_VALUE
    others[i], others[j] = False, True
    basis = regression.nonlinear_basis[i]
    square = basis @ (basis.T @ build_nonlinear_basis(regression.baseline[:, [i]])[0, :, SQUARE_INDEX])
    outcome = regression.followup[:, j] - regression.baseline @ regression.lagged.slopes[:, j]
    absolute_residual = np.abs(regression.residuals[:, j])
    predictors = np.column_stack([np.ones(len(basis)), regression.baseline[:, j], *regression.nonlinear_basis[others]])
    residuals = residualize(np.column_stack([outcome, absolute_residual, square, basis]), predictors)
    # Scores of: the square in the mean, the square in the scale, and every term in the mean.
    row_scores = np.hstack([residuals[:, :2] * residuals[:, [2]], residuals[:, 3:] * residuals[:, [0]]])
    scores = regression.visits.sum_by_subject(row_scores)
    free_fraction = max(1 - len(others) / len(basis), 0)  # of the degrees of freedom, after the linear terms
    simple, full, both = (_test_scores(scores[:, part], free_fraction) for part in (slice(1), slice(2, None), slice(2)))
    return 2 * min(simple, full), 2 * min(simple * 2, full * 2, both)


def _test_scores(scores: np.ndarray, free_fraction: float) -> float:
    """Test that scores have mean zero, with each subject's own variance."""
    total = scores.sum(axis=0)
    statistic = total @ np.linalg.lstsq(scores.T @ scores, total, rcond=1e-9)[0]
    return float(chdtrc(len(total), free_fraction * max(statistic, 0)))


def select_direct_nonlinear(
    regression: Regression, edges: np.ndarray, nonlinear: np.ndarray, dependent: np.ndarray, k: int
) -> dict[tuple[int, int], str]:
    """Return the nonlinear lags that no other path explains, each with its rule. The weakest are tested first."""
    graph, rules = edges | nonlinear, {}
    for source, target in np.argwhere(nonlinear)[np.argsort(regression.nonlinear_gain[nonlinear])].tolist():
        mediators = find_mediators(graph, source, target, k)
        if not mediators.size:
            rules[source, target] = "no other path"
        elif dependent[source, target] and k == 2:
            rules[source, target] = "bidirected edge"
        elif dependent[source, target] and _passes_proxy_test(regression, graph, source, target, mediators):
            rules[source, target] = "proxy test"
        else:
            graph[source, target] = False
    return rules


def _passes_proxy_test(
    regression: Regression, graph: np.ndarray, source: int, target: int, mediators: np.ndarray
) -> bool:
    baseline, followup = regression.baseline, regression.followup
    conditioning_set = [parent for parent in (target, *np.flatnonzero(graph[:, target])) if parent != source]
    proxies, conditioning = followup[:, [source, *mediators]], baseline[:, conditioning_set]
    return compute_bridge_p_value(baseline[:, source], followup[:, target], proxies, conditioning) < DIRECT_EDGE_ALPHA
