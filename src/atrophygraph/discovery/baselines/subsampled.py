"""Fit `x(t) = x(t-1) A + noise`, with independent noises, to states that are seen k steps apart."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

ITERATION_COUNT = 60


@dataclass(frozen=True)
class Mixture:
    """Two Gaussians for each variable's noise. Every array has shape (2, variables, 1)."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def initialize(cls, residuals: np.ndarray, variance: np.ndarray) -> Mixture:
        """Start from a narrow and a wide Gaussian where the residuals have heavy tails, or else from two modes."""
        is_heavy_tailed = (residuals**4).mean(axis=0) > 3 * residuals.var(axis=0) ** 2
        weight = np.where(is_heavy_tailed, [[0.7], [0.3]], 0.5)
        mean = np.where(is_heavy_tailed, 0.0, [[-0.8], [0.8]]) * np.sqrt(variance)
        scale = np.where(is_heavy_tailed, [[0.3], [2.6]], 0.36) * variance
        return cls(weight[..., None], mean[..., None], scale[..., None])

    @classmethod
    def fit_draws(cls, noise: np.ndarray, responsibility: np.ndarray) -> Mixture:
        """Fit variables-by-draws `noise`, given each draw's probability of coming from the second Gaussian."""
        responsibilities = np.stack([1 - responsibility, responsibility])
        counts = responsibilities.sum(axis=2, keepdims=True) + 1
        mean = np.einsum("cvn,vn->cv", responsibilities, noise)[..., None] / counts
        squares = np.einsum("cvn,vn->cv", responsibilities, noise**2)[..., None]
        # One pseudo-draw of the whole variance keeps a Gaussian from collapsing on a single point.
        variance = (squares + noise.var(axis=1, keepdims=True)) / counts - mean**2
        return cls(counts / counts.sum(axis=0), mean, variance)

    def compute_responsibility(self, noise: np.ndarray) -> np.ndarray:
        """Return the probability that each draw came from the second Gaussian."""
        offset = np.log(self.weight) - (np.log(self.variance) + self.mean**2 / self.variance) / 2
        square, linear, constant = (
            (terms[1] - terms[0]).astype(noise.dtype)
            for terms in (-0.5 / self.variance, self.mean / self.variance, offset)
        )
        return expit((square * noise + linear) * noise + constant)


@dataclass(frozen=True)
class GaussianFit:
    """The one-step matrix, source by target, and the noise variances that the covariances alone support."""

    matrix: np.ndarray
    variance: np.ndarray
    log_likelihood: float


def fit_gaussian(baseline: np.ndarray, followup: np.ndarray, k: int, start: np.ndarray) -> GaussianFit:
    """Maximize the Gaussian likelihood from `start`. It takes EM most of the way at a small part of the cost."""
    n, d = baseline.shape
    gram, cross, total = baseline.T @ baseline / n, baseline.T @ followup / n, followup.T @ followup / n
    scale = np.sqrt(np.diag(total - cross.T @ np.linalg.solve(gram, cross)))
    precondition = np.linalg.inv(np.linalg.cholesky(gram + np.eye(d) / 10)).T

    def unpack_parameters(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return start + precondition @ values[d:].reshape(d, d) * scale, np.exp(values[:d]) * scale**2 / k

    def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        matrix, variance = unpack_parameters(values)
        powers, covariances = [np.eye(d)], [np.zeros((d, d))]
        for _ in range(k):
            powers.append(powers[-1] @ matrix)
            covariances.append(matrix.T @ covariances[-1] @ matrix + np.diag(variance))
        precision, cross_residual = np.linalg.inv(covariances[k]), gram @ powers[k] - cross
        scatter = total + powers[k].T @ cross_residual - cross.T @ powers[k]
        power_gradient, noise_gradient = 2 * cross_residual @ precision, precision - precision @ scatter @ precision
        matrix_gradient, variance_gradient = np.zeros((d, d)), np.zeros(d)
        for step in reversed(range(k)):
            matrix_gradient += powers[step].T @ power_gradient + 2 * covariances[step] @ matrix @ noise_gradient
            variance_gradient += np.diag(noise_gradient)
            power_gradient, noise_gradient = power_gradient @ matrix.T, matrix @ noise_gradient @ matrix.T
        value = np.linalg.slogdet(covariances[k])[1] + np.vdot(precision, scatter)
        return value, np.concatenate([variance_gradient * variance, (precondition.T @ matrix_gradient * scale).ravel()])

    bounds = [(-5, 5)] * d + [(None, None)] * d**2
    solution = minimize(
        compute_objective,
        np.zeros(d + d**2),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": 200, "ftol": 1e-7},
    )
    return GaussianFit(*unpack_parameters(solution.x), -n * solution.fun / 2)


def fit_by_sampling(
    baseline: np.ndarray, followup: np.ndarray, k: int, start: GaussianFit, rng: np.random.Generator
) -> np.ndarray:
    """Run stochastic EM, and return the mean matrix of the later rounds.

    Exact EM sums over 2 ** (variables * k) assignments of noises to Gaussians for every subject. Here one Gibbs
    sweep per round draws the assignments and the hidden states instead, which has the same fixed point.
    """
    n, matrix = len(baseline), start.matrix.astype(np.float32)  # the draws are far noisier than single precision
    mixture = Mixture.initialize(followup - baseline @ np.linalg.matrix_power(matrix, k), start.variance)
    states = _draw_gaussian_bridge(baseline, followup, k, start, rng).astype(np.float32)
    before, after, matrices = states[:, :-n], states[:, n:], []
    for _ in range(ITERATION_COUNT):
        noise = after - matrix.T @ before
        responsibility = mixture.compute_responsibility(noise)
        mixture = Mixture.fit_draws(noise, responsibility)
        assignments = rng.random(noise.shape, dtype=np.float32) < responsibility
        precision, mean = (
            values[0] + assignments * (values[1] - values[0]) for values in (1 / mixture.variance, mixture.mean)
        )
        noise -= mean
        step = np.linalg.solve(before @ before.T, before @ (precision * noise).T) / precision.mean(axis=1)
        matrix = matrix + step
        _draw_hidden_states(states, noise - step.T @ before, precision, matrix, rng)
        matrices.append(matrix)
    return np.mean(matrices[ITERATION_COUNT // 2 :], axis=0, dtype=float)


def _draw_gaussian_bridge(
    baseline: np.ndarray, followup: np.ndarray, k: int, fit: GaussianFit, rng: np.random.Generator
) -> np.ndarray:
    """Draw every step from the Gaussian model, given both visits. Steps lie side by side, a variable per row."""
    n, d = baseline.shape
    loadings, scale = compute_noise_loadings(fit.matrix, k), np.tile(np.sqrt(fit.variance), k)
    scaled = loadings * scale[:, None]
    noise = rng.standard_normal((n, k * d))
    residuals = followup - baseline @ np.linalg.matrix_power(fit.matrix, k) - noise @ scaled
    noise = (noise + residuals @ np.linalg.pinv(scaled)) * scale
    states = [baseline]
    for shock in np.hsplit(noise, k):
        states.append(states[-1] @ fit.matrix + shock)
    return np.ascontiguousarray(np.vstack(states).T)


def _draw_hidden_states(
    states: np.ndarray, noise: np.ndarray, precision: np.ndarray, matrix: np.ndarray, rng: np.random.Generator
) -> None:
    """Redraw each hidden value in `states`, given all the others. `noise` is centered on its own Gaussian."""
    n = states.shape[1] - noise.shape[1]
    for start in range(n, noise.shape[1], n):
        incoming, outgoing = slice(start - n, start), slice(start, start + n)
        next_noise, next_precision = noise[:, outgoing].copy(), precision[:, outgoing].copy()
        total = precision[:, incoming] + matrix**2 @ next_precision
        shocks = rng.standard_normal(total.shape, dtype=np.float32) * np.sqrt(total)
        updates = (shocks - precision[:, incoming] * noise[:, incoming]) / total
        for variable, effects in enumerate(matrix):
            updates[variable] += effects @ (next_precision * next_noise) / total[variable]
            next_noise -= effects[:, None] * updates[variable]
        states[:, outgoing] += updates
        noise[:, outgoing] = next_noise


def compute_noise_loadings(matrix: np.ndarray, k: int) -> np.ndarray:
    """Stack the effect on the follow-up of each step's noise, the earliest first."""
    return np.vstack([np.linalg.matrix_power(matrix, power) for power in reversed(range(k))])
