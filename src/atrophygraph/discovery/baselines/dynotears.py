"""DYNOTEARS (Pamfil et al. 2020) on paired visits.

The model is `followup = followup W + baseline A + noise`, fitted by least squares with an L1 penalty on W and A,
under the constraint that W is acyclic. Two choices make one penalty suit any data: each equation is measured in
units of what the region's own baseline leaves unexplained, and a region's effect on itself is not penalized.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.standardization import standardize_visits

MIN_WEIGHT = 0.02  # the constraint only shrinks a cycle's weakest link; below this it counts as zero
MAX_RHO = 1e14
MAX_ACTIVE_SET_UPDATES = 3  # per value of rho
SQUARING_COUNT = 3
MAX_ITERATIONS = 50  # per active set
GRADIENT_TOLERANCE = 1e-3


def run_dynotears(
    cohort: PairedCohort,
    settings: DiscoverySettings,
    rng: np.random.Generator,
    *,
    penalty: float = 1.0,
    threshold: float = 0.1,
) -> CausalGraph:
    """Find lagged and instantaneous edges, as if no step lay between the visits.

    Parameters
    ----------
    penalty : float
        The L1 weight, in multiples of `sqrt(2 log(2 regions) / pairs)`, the largest correlation expected by chance.
    threshold : float
        The smallest weight that is reported. A weight is the effect of one SD of the source, in SD of the part of
        the target's follow-up that its own baseline does not explain.
    """
    visits = standardize_visits(cohort)
    n, d = visits.baseline.shape
    l1 = penalty * np.sqrt(2 * np.log(2 * d) / (n - visits.term_count))
    lagged, instantaneous = fit_weights(np.corrcoef(visits.stacked, rowvar=False), l1)
    is_lagged = np.abs(lagged) >= np.abs(instantaneous)
    weight = np.where(is_lagged, lagged, instantaneous)
    edges = visits.build_edges(np.abs(weight) > threshold, weight=weight, lag=is_lagged.astype(int))
    return visits.build_graph("dynotears", edges, penalty=float(l1), threshold=threshold)


def fit_weights(correlation: np.ndarray, l1: float) -> tuple[np.ndarray, np.ndarray]:
    """Return A and W, source by target, by the augmented Lagrangian method of the paper."""
    d = len(correlation) // 2
    problem = _Lagrangian(correlation, l1)
    weights = np.zeros((2 * d, d))
    while problem.rho < MAX_RHO:
        weights = problem.minimize_weights(weights)
        if not _find_cyclic_nodes(np.abs(weights[d:]) > MIN_WEIGHT).any():
            break
        problem.multiplier += problem.rho * _sum_walks(weights[d:]).trace()
        problem.rho *= 10
    return weights[:d], np.where(np.abs(weights[d:]) > MIN_WEIGHT, weights[d:], 0)


def _find_cyclic_nodes(edges: np.ndarray) -> np.ndarray:
    components = connected_components(csr_array(edges), connection="strong")[1]
    return np.bincount(components)[components] > 1


def _sum_walks(instantaneous: np.ndarray) -> np.ndarray:
    """Return exp(W * W) - I by scaling and squaring. Its trace is h(W), which is zero for a DAG.

    Every term is non-negative, so small values of h keep their precision, and no linear system is solved.
    """
    walks = instantaneous**2 / 2**SQUARING_COUNT
    walks += walks @ walks / 2
    for _ in range(SQUARING_COUNT):
        walks = walks @ walks + 2 * walks
    return walks


def _minimize_nonnegative(
    compute_objective: Callable[[np.ndarray], tuple[float, np.ndarray]], values: np.ndarray
) -> np.ndarray:
    """Minimize over non-negative `values` by the spectral projected gradient method (Birgin et al. 2000).

    The problem is scaled to unit curvature, so few iterations are needed; SciPy's setup of bounds would take longer.
    """
    loss, gradient = compute_objective(values)
    losses, step_size = [loss], 0.5
    for _ in range(MAX_ITERATIONS):
        if np.abs(np.minimum(gradient, values)).max(initial=0) < GRADIENT_TOLERANCE:
            break
        step = np.maximum(-step_size * gradient, -values)
        loss, next_gradient = compute_objective(values + step)
        if not loss <= max(losses[-5:]) + 1e-4 * (gradient @ step):
            step_size /= 4
            continue
        curvature = step @ (next_gradient - gradient)
        step_size = min(step @ step / curvature, 4) if curvature > 0 else 4
        values, gradient = values + step, next_gradient
        losses.append(loss)
    return values


class _Lagrangian:
    """The augmented Lagrangian, with each target's own baseline partialled out. Weights stack A on W."""

    def __init__(self, correlation: np.ndarray, l1: float) -> None:
        self.size = d = len(correlation) // 2
        self.correlation, self.l1, self.multiplier, self.rho = correlation, l1, 0.0, 1.0
        autocorrelation = np.diagonal(correlation, d)
        # The covariance of each predictor with each scaled residual.
        self.cross = (correlation[:, d:] - correlation[:, :d] * autocorrelation) / np.sqrt(1 - autocorrelation**2)
        self.allowed = ~np.tile(np.eye(d, dtype=bool), (2, 1))

    def minimize_weights(self, weights: np.ndarray) -> np.ndarray:
        """Minimize over an active set: the non-zero weights, and those that violate their optimality condition."""
        for attempt in range(MAX_ACTIVE_SET_UPDATES):
            fitted = self.correlation @ weights
            # The constraint has no gradient in a weight that is zero.
            gradient = fitted - self.correlation[:, : self.size] * np.diagonal(fitted) - self.cross
            entering = self.allowed & (weights == 0) & (np.abs(gradient) > 1.01 * self.l1)
            if not entering.any() and (attempt or not weights.any()):
                break
            # Each weight keeps its sign, which makes the L1 term smooth, and is scaled by its curvature.
            scales = np.where(entering, -np.sign(gradient), np.sign(weights))
            walks = _sum_walks(weights[self.size :])
            scales[self.size :] /= np.sqrt(1 + 2 * (self.multiplier + self.rho * walks.trace()) * walks.T)
            weights = self._minimize_active_set(weights, scales)
        return weights

    def _minimize_active_set(self, start: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Optimize the weights with a non-zero entry in `scales`, at a cost that depends on those alone."""
        targets, sources = np.nonzero(scales.T)
        scale, cross, hessian = scales[sources, targets], self.cross[sources, targets], self._build_hessian(scales)
        is_cyclic = _find_cyclic_nodes(scales[self.size :] != 0)
        on_cycle = np.flatnonzero((sources >= self.size) & is_cyclic[sources % self.size] & is_cyclic[targets])
        rows, columns = (np.cumsum(is_cyclic)[nodes[on_cycle] % self.size] - 1 for nodes in (sources, targets))
        cyclic_weights, l1_gradient = np.zeros((is_cyclic.sum(), is_cyclic.sum())), self.l1 * np.abs(scale)

        def compute_objective(magnitudes: np.ndarray) -> tuple[float, np.ndarray]:
            values = magnitudes * scale
            gradient = hessian @ values - cross
            loss = values @ (gradient - cross) / 2 + l1_gradient @ magnitudes
            cyclic_weights[rows, columns] = values[on_cycle]
            walks = _sum_walks(cyclic_weights)
            h = walks.trace()
            gradient[on_cycle] += 2 * (self.multiplier + self.rho * h) * walks[columns, rows] * values[on_cycle]
            return loss + (self.multiplier + self.rho * h / 2) * h, gradient * scale + l1_gradient

        with np.errstate(over="ignore", invalid="ignore"):
            magnitudes = _minimize_nonnegative(compute_objective, start[sources, targets] / scale)
        weights = np.zeros_like(start)
        weights[sources, targets] = magnitudes * scale
        return weights

    def _build_hessian(self, scales: np.ndarray) -> csr_array:
        """Return the Hessian of the least-squares loss in the active weights, which has a block for each target."""
        targets, sources = np.nonzero(scales.T)
        block_sizes = np.bincount(targets)[targets]
        row_starts = np.r_[0, np.cumsum(block_sizes)]
        rows = np.repeat(np.arange(len(targets)), block_sizes)
        columns = np.searchsorted(targets, targets)[rows] + np.arange(len(rows)) - row_starts[rows]
        with_baseline = self.correlation[sources, targets]
        entries = self.correlation[sources[rows], sources[columns]] - with_baseline[rows] * with_baseline[columns]
        return csr_array((entries, columns, row_starts), shape=(len(targets), len(targets)))
