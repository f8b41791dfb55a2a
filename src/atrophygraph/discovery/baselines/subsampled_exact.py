"""The exact likelihood of a small subsampled process, summed over every assignment of noises to Gaussians."""

from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from atrophygraph.discovery.baselines.subsampled import GaussianFit, Mixture, compute_noise_loadings


def fit_exactly(baseline: np.ndarray, followup: np.ndarray, k: int, start: GaussianFit) -> tuple[np.ndarray, float]:
    """Return the matrix and its log-likelihood. The E step gives the gradient, and L-BFGS replaces the slow M step."""
    n, d = baseline.shape
    initial_mixture = Mixture.initialize(followup - baseline @ np.linalg.matrix_power(start.matrix, k), start.variance)
    scale = np.sqrt(start.variance)[:, None]

    def unpack_parameters(values: np.ndarray) -> tuple[np.ndarray, Mixture]:
        weight, mean, variance = values[: 6 * d].reshape(3, 2, d, 1)
        mixture = Mixture(
            softmax(np.log(initial_mixture.weight) + weight, axis=0),
            initial_mixture.mean + mean * scale,
            initial_mixture.variance * np.exp(variance),
        )
        return start.matrix + values[6 * d :].reshape(d, d) * scale.T, mixture

    def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, matrix_gradient, mixture_gradient = _compute_likelihood(
            baseline, followup, k, *unpack_parameters(values)
        )
        mixture_gradient[1] *= scale.T
        return -value / n, -np.concatenate([mixture_gradient.ravel(), (matrix_gradient * scale.T).ravel()]) / n

    bounds = [(-3, 3)] * (4 * d) + [(-5, 3)] * (2 * d) + [(None, None)] * d**2
    options = {"maxiter": 100, "ftol": 1e-7}
    solution = minimize(
        compute_objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return unpack_parameters(solution.x)[0], -n * solution.fun


def _compute_likelihood(
    baseline: np.ndarray, followup: np.ndarray, k: int, matrix: np.ndarray, mixture: Mixture
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log-likelihood, its gradient in the matrix, and that in the log weights, means and log variances."""
    n, d = baseline.shape
    labels = np.array(list(product((0, 1), repeat=k * d)))
    weight, mean, variance = (
        values[labels, np.tile(np.arange(d), k), 0] for values in (mixture.weight, mixture.mean, mixture.variance)
    )
    loadings = compute_noise_loadings(matrix, k)
    precision = np.linalg.inv(loadings.T * variance[:, None] @ loadings)
    residuals = (followup - baseline @ np.linalg.matrix_power(matrix, k)).T - (mean @ loadings)[..., None]
    scores = precision @ residuals
    offset = np.log(weight).sum(axis=1) + np.linalg.slogdet(precision)[1] / 2
    logs = offset[:, None] - np.einsum("cvn,cvn->cn", scores, residuals) / 2
    max_log = logs.max(axis=0)
    responsibilities = np.exp(np.maximum(logs - max_log, -50))
    totals = responsibilities.sum(axis=0)
    responsibilities /= totals

    counts, weighted = responsibilities.sum(axis=1), scores * responsibilities[:, None]
    mean_gradient = weighted.sum(axis=2)
    covariance_gradient = loadings @ (weighted @ scores.transpose(0, 2, 1) - counts[:, None, None] * precision) / 2
    loading_gradient = 2 * (variance[..., None] * covariance_gradient).sum(axis=0) + mean.T @ mean_gradient
    power_gradients = [*np.vsplit(loading_gradient, k)[::-1], (weighted.sum(axis=0) @ baseline).T]
    noise_gradient = np.stack(
        np.broadcast_arrays(
            counts[:, None], mean_gradient @ loadings.T, (covariance_gradient * loadings).sum(axis=2) * variance
        )
    )
    mixture_gradient = np.stack(
        [(noise_gradient * (labels == label)).reshape(3, -1, d).sum(axis=1) for label in (0, 1)], axis=1
    )
    mixture_gradient[0] -= n * k * mixture.weight[..., 0]
    return float((max_log + np.log(totals)).sum()), _backpropagate_powers(matrix, power_gradients), mixture_gradient


def _backpropagate_powers(matrix: np.ndarray, power_gradients: list[np.ndarray]) -> np.ndarray:
    """Turn gradients in the powers 0, 1, 2, ... of a matrix into one gradient in the matrix."""
    total, adjoint = np.zeros_like(matrix), np.zeros_like(matrix)
    for power in range(len(power_gradients) - 1, 0, -1):
        adjoint = power_gradients[power] + adjoint @ matrix.T
        total += np.linalg.matrix_power(matrix, power - 1).T @ adjoint
    return total
