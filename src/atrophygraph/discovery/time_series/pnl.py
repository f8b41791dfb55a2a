"""The post-nonlinear direction test (Zhang and Hyvärinen 2009) for two variables measured together.

If `effect = g(f(cause) + noise)` with g invertible, the fitted noise is independent of the cause. Outside a few
special cases, the linear-Gaussian one among them, no such model exists the other way round.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, ndtri
lazy from causallearn.utils.KCI.KCI import KCI_UInd
lazy from scipy.interpolate import BSpline

from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.time_series.table import Series

MIN_ROWS = 100
MAX_ROWS = 2_000  # the kernel test is quadratic; a longer table is thinned evenly
MIN_DISTINCT_VALUES = 20
KNOT_COUNT = 8
COMPONENT_COUNT = 4
MIN_P_VALUE_RATIO = 20  # of the p-values: one just above the level and one just below show no direction
MIN_LIKELIHOOD_GAIN = 30  # in log-likelihood: three SD of the gap between the two fits of a linear-Gaussian pair
MAX_AUTOCORRELATION = 0.3  # correlation of consecutive rows above which they are far from independent draws


def run_pnl(series: Series, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Give a directed edge if one direction is clearly better, else an undirected one, and none if independent."""
    x, y = _extract_pair(series)
    p_dependent = _test_independence(x, y)
    (forward, forward_fit), (backward, backward_fit) = _fit_noise(x, y), _fit_noise(y, x)
    p_values = np.array([[np.nan, _test_independence(x, forward)], [_test_independence(y, backward), np.nan]])
    gain = (forward_fit - backward_fit) * np.array([[0, 1], [-1, 0]])
    is_accepted = (
        p_values > settings.alpha / 5
    )  # the fitted noise is not exact, so only a clear dependence rules a fit out
    direction = is_accepted & (
        (~is_accepted.T & (p_values > MIN_P_VALUE_RATIO * p_values.T)) | (gain > MIN_LIKELIHOOD_GAIN)
    )
    if p_dependent > settings.alpha:
        edge_mask, verdict = np.zeros((2, 2), dtype=bool), "independent"
    elif direction.any():
        edge_mask, verdict = direction, "directed"
    else:
        edge_mask, verdict = np.eye(2, k=1, dtype=bool), "undecided"
    kind = "directed" if verdict == "directed" else "undirected"
    edges = build_edge_table(series.names, edge_mask, kind=kind, p_forward=p_values, p_backward=p_values.T)
    notes = {
        "The model fits neither way, as under a latent confounder.": verdict == "undecided" and not is_accepted.any(),
        "The model does not clearly fail either way, so the direction is open.": verdict == "undecided"
        and is_accepted.any(),
    }
    details = {"verdict": verdict, "rows": len(x), "notes": [note for note, applies in notes.items() if applies]}
    return CausalGraph(series.names, edges, "pnl", details=details)


def _extract_pair(series: Series) -> np.ndarray:
    """Return the two variables from rows far enough apart to be nearly independent draws.

    They become normal scores: the model is the same on any increasing scale, and splines fit best on this one.
    """
    if len(series.names) != 2:
        raise InputError(f"method 'pnl' tests one pair, and there are {len(series.names)} variables. Give two columns.")
    rows = series.values[np.isfinite(series.values).all(axis=1)]
    is_sorted = (
        len(rows) and ((np.diff(rows, axis=0) >= 0).all(axis=0) | (np.diff(rows, axis=0) <= 0).all(axis=0)).any()
    )
    step = -(-len(rows) // MAX_ROWS) or 1
    while (
        not is_sorted and len(rows[::step]) >= MIN_ROWS and _compute_autocorrelation(rows[::step]) > MAX_AUTOCORRELATION
    ):
        step += 1
    rows = rows[::step]
    if len(rows) < MIN_ROWS or min(len(np.unique(column)) for column in rows.T) < MIN_DISTINCT_VALUES:
        raise InputError(
            f"method 'pnl' needs {MIN_ROWS} complete rows that are not autocorrelated, with at least "
            f"{MIN_DISTINCT_VALUES} distinct values per column. Give more rows, or use a method for lagged effects."
        )
    return np.array([ndtri(_compute_ranks(column)) for column in rows.T])


def _compute_autocorrelation(rows: np.ndarray) -> float:
    centered = rows - rows.mean(axis=0)
    return float((np.abs((centered[1:] * centered[:-1]).sum(axis=0)) / (centered**2).sum(axis=0)).max())


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(values))


def _test_independence(first: np.ndarray, second: np.ndarray) -> float:
    """Return the p-value of causal-learn's kernel test on ranks, which is robust to outliers."""
    return float(KCI_UInd().compute_pvalue(_compute_ranks(first)[:, None], _compute_ranks(second)[:, None])[0])


def _build_splines(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return cubic B-splines with knots at quantiles, and their slopes."""
    fractions = np.concatenate([[0, 0.02], np.linspace(0, 1, KNOT_COUNT + 2)[1:-1], [0.98, 1]])
    knots = np.pad(np.unique(np.quantile(values, fractions)), 3, mode="edge")
    basis = BSpline(knots, np.eye(len(knots) - 4), 3)
    return basis(values), basis(values, nu=1)


def _fit_noise(cause: np.ndarray, effect: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the noise and log-likelihood of `h(effect) = f(cause) + noise`: h increasing, the noise a mixture."""
    n = len(cause)
    cause_basis = np.linalg.svd(_build_splines(cause)[0], full_matrices=False)[0] * np.sqrt(n)
    # Sums of the splines from each one onwards all increase, and so does any positive combination of them.
    monotone_basis, slopes = (np.cumsum(part[:, ::-1], axis=1)[:, :-1] for part in _build_splines(effect))
    monotone_basis = monotone_basis - cause_basis @ (cause_basis.T @ monotone_basis) / n
    slopes = np.maximum(slopes, 0) + 1e-9
    cuts = np.cumsum([monotone_basis.shape[1], cause_basis.shape[1]])

    def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_increments, shift, mixture = np.split(values, cuts)
        increments = np.exp(log_increments)
        density, noise_gradient, mixture_gradient = _compute_mixture_density(
            monotone_basis @ increments - cause_basis @ shift, mixture
        )
        slope = slopes @ increments
        gradient = [
            (noise_gradient @ monotone_basis + (1 / slope) @ slopes) * increments,
            -noise_gradient @ cause_basis,
            mixture_gradient,
        ]
        return -(density + np.log(slope).sum()) / n, -np.concatenate(gradient) / n

    start = np.zeros(cuts[1] + 3 * COMPONENT_COUNT)
    start[: cuts[0]] = -np.log(monotone_basis.sum(axis=1).std())
    start[cuts[1] + COMPONENT_COUNT :] = np.append(np.linspace(-1, 1, COMPONENT_COUNT), np.full(COMPONENT_COUNT, -0.5))
    bounds = [(-12, 12)] * (len(start) - COMPONENT_COUNT) + [(-1.5, 1.5)] * COMPONENT_COUNT
    solution = minimize(compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 500})
    log_increments, shift, _ = np.split(solution.x, cuts)
    return monotone_basis @ np.exp(log_increments) - cause_basis @ shift, -n * solution.fun


def _compute_mixture_density(noise: np.ndarray, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood and its gradients, in the noise and in the logits, means and log SD."""
    logits, means, log_scales = parameters.reshape(3, -1, 1)
    log_weights, scores = log_softmax(logits), (noise - means) * np.exp(-log_scales)
    joint = log_weights - log_scales - scores**2 / 2
    total = logsumexp(joint, axis=0)
    fractions = np.exp(joint - total)
    weighted_scores = fractions * scores * np.exp(-log_scales)
    parameter_gradient = np.array([fractions - np.exp(log_weights), weighted_scores, fractions * (scores**2 - 1)]).sum(
        axis=2
    )
    return float(total.sum()), -weighted_scores.sum(axis=0), parameter_gradient.ravel()
