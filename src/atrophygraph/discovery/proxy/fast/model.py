"""The likelihood of two visits that lie k linear steps apart.

Each step multiplies the state by a matrix of slopes and adds noise. So a slope shows twice: in how the follow-up
depends on the baseline, and in how follow-ups covary given the baseline. The second tells direct from mediated.

Parameters are an array of layers, each regions by regions, in which [i, j] refers to i -> j. A nonlinear link has
a different average slope at each step, most so at the first. The DRIFT layer is that difference, in prior SDs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from atrophygraph.discovery.proxy.fast.constants import (
    ABSOLUTE_TOLERANCE,
    DRIFT,
    EDGE_DRIFT_SD,
    MAX_BFGS_UPDATES,
    MAX_BLOCK_SIZE,
    MAX_ITERATIONS,
    MAX_STEP_HALVINGS,
    NOISE,
    RELATIVE_TOLERANCE,
    SELF_DRIFT_SD,
    SELF_PRIOR_MEAN,
    SELF_PRIOR_SD,
    SLOPE,
)

Terms = tuple[np.ndarray, ...]  # layers, sources and targets, as np.nonzero gives them


@dataclass(frozen=True)
class LaggedMoments:
    """The regression of follow-ups on baselines, which is all that the likelihood needs of the data.

    Attributes
    ----------
    baseline, slopes, residual : ndarray of shape (regions, regions)
        The covariance of the baselines, the least-squares slopes, and the covariance that those leave.
    n : float
        The number of independent pairs.
    """

    baseline: np.ndarray
    slopes: np.ndarray
    residual: np.ndarray
    n: float


@dataclass(frozen=True)
class Model:
    """What is assumed.

    Attributes
    ----------
    constrained : bool
        Nothing drifts, and each region's slope on itself stays as it was guessed.
    variances : ndarray of shape (regions,), optional
        Of the follow-ups given the baselines. With them, covariances are ignored and only the lags count.
    """

    data: LaggedMoments
    k: int
    constrained: bool = False
    variances: np.ndarray | None = None


class Evaluation:
    """A model at one value of its parameters.

    Attributes
    ----------
    cost : float
        Minus twice the log posterior, up to a constant. Infinite where the parameters imply no valid covariance.
    """

    def __init__(self, model: Model, values: np.ndarray) -> None:
        self.model, self.values = model, values
        data, (slopes, noise, drift) = model.data, values
        self.identity = np.eye(len(slopes))
        self.drift_size = np.where(self.identity, SELF_DRIFT_SD, EDGE_DRIFT_SD * slopes) * (model.k > 1)
        self.steps = np.repeat(slopes[None], model.k, axis=0)
        self.steps[0] += self.drift_size * drift
        self.noise = np.where(self.identity, np.exp(noise.diagonal()), noise + noise.T)
        # For each step: the effect of the baseline on its input, and the covariance of its input given the baseline.
        self.input_effects, self.input_covariances = np.empty_like(self.steps), np.empty_like(self.steps)
        self.total, covariance = self.identity, 0 * self.identity
        for t, step in enumerate(self.steps):
            self.input_effects[t], self.input_covariances[t] = self.total, covariance
            self.total, covariance = self.total @ step, step.T @ covariance @ step + self.noise
        if model.variances is not None:
            covariance = np.diag(model.variances)
        self.lag_residual = data.baseline @ (data.slopes - self.total)
        self.scatter = data.residual + (data.slopes - self.total).T @ self.lag_residual
        self.cost = np.inf
        try:
            log_determinant = 2 * np.log(np.linalg.cholesky(covariance).diagonal()).sum()
            self.precision = np.linalg.inv(covariance)
        except np.linalg.LinAlgError:
            return
        prior = (drift**2).sum() + (((slopes.diagonal() - SELF_PRIOR_MEAN) / SELF_PRIOR_SD) ** 2).sum()
        self.cost = float(data.n * (log_determinant + (self.precision * self.scatter).sum()) + prior)

    @cached_property
    def _derivative_factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, by step, the vectors whose outer products are the derivatives of the slopes and the covariance.

        A term i -> j moves the slopes by lag[i]' after[j], and the covariance by shared[i]' after[j] and its
        transpose. Rows from `regions` on serve the NOISE layer.
        """
        output_effects = np.empty_like(self.steps)
        output_effects[-1] = self.identity
        for t in range(len(output_effects) - 1, 0, -1):
            output_effects[t - 1] = self.steps[t] @ output_effects[t]
        lag = np.concatenate([self.input_effects.mT, 0 * output_effects], axis=1)
        shared = np.concatenate([self.input_covariances @ self.steps @ output_effects, output_effects], axis=1)
        return lag, shared * (self.model.variances is None), output_effects

    @cached_property
    def weights(self) -> np.ndarray:
        """Return how each parameter moves each step's entry, as steps by layers by regions by regions."""
        weights = np.zeros((self.model.k, *self.values.shape))
        weights[:, SLOPE] = 1
        weights[0, SLOPE] += EDGE_DRIFT_SD * self.values[DRIFT] * (1 - self.identity) * (self.model.k > 1)
        weights[:, NOISE] = np.where(self.identity, self.noise / 2, 1)
        weights[0, DRIFT] = self.drift_size
        return weights

    @cached_property
    def score(self) -> np.ndarray:
        """The gradient of the log posterior, for every parameter."""
        lag, shared, output_effects = self._derivative_factors
        excess = self.precision @ self.scatter @ self.precision - self.precision
        step_scores = (lag @ (self.lag_residual @ self.precision) + shared @ excess) @ output_effects.mT
        step_scores = step_scores.reshape(self.model.k, 2, *self.identity.shape)[:, [0, 1, 0]]
        score = self.model.data.n * (self.weights * step_scores).sum(axis=0)
        score[SLOPE] -= self.identity * (self.values[SLOPE] - SELF_PRIOR_MEAN) / SELF_PRIOR_SD**2
        score[DRIFT] -= self.values[DRIFT]
        return score

    def compute_row_scores(self, terms: Terms, baseline: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return each pair's contribution to the score in the given parameters, centered."""
        layer, source, target = terms
        row, weighted = source + len(self.identity) * (layer == NOISE), self.precision @ residuals.T
        scores = np.zeros((len(row), len(baseline)))
        for lag, shared, output_effects, weights in zip(*self._derivative_factors, self.weights, strict=True):
            scores += (
                (lag @ baseline.T + shared @ weighted)[row]
                * (output_effects @ weighted)[target]
                * weights[terms][:, None]
            )
        return scores.T - scores.mean(axis=1)

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the factors' inner products by pair of steps: source by source, target by target, and mixed."""
        lag, shared, output_effects = self._derivative_factors
        weighted = (shared @ self.precision)[:, None]
        sources = (lag @ self.model.data.baseline)[:, None] @ lag.mT + weighted @ shared.mT
        return sources, (output_effects @ self.precision)[:, None] @ output_effects.mT, weighted @ output_effects.mT

    def compute_information(self, terms: Terms) -> np.ndarray:
        """Return the expected curvature of minus the log posterior in the given parameters."""
        layer, source, target = terms
        sources, targets, mixed = self._products
        row, weights = source + len(self.identity) * (layer == NOISE), self.weights[:, layer, source, target]
        half = np.zeros((len(row), len(row)))
        k, span = self.model.k, max(MAX_BLOCK_SIZE // max(half.size, 1), 1)
        blocks = [(t, slice(s, s + span)) for t in range(k) for s in range(t, k, span)]
        for t, later in blocks:
            block = sources[t, later].take(row, 1).take(row, 2) * targets[t, later].take(target, 1).take(target, 2)
            block += mixed[t, later].take(row, 1).take(target, 2) * mixed[later, t].mT.take(target, 1).take(row, 2)
            if later.start == t:
                block[0] /= 2
            half += weights[t, :, None] * np.einsum("spq,sq->pq", block, weights[later])
        prior = (layer == DRIFT) + ((layer == SLOPE) & (source == target)) / SELF_PRIOR_SD**2
        information = self.model.data.n * (half + half.T)
        return information + np.diag(prior + 1e-7 * information.diagonal() + 1e-9)

    def compute_diagonal_information(self) -> np.ndarray:
        """Return that curvature for each slope and each noise term by itself, as if neither drifted."""
        sources, targets, mixed = self._products
        pairs = self.model.k**2
        diagonals = [products.diagonal(axis1=2, axis2=3).reshape(pairs, -1) for products in (sources, targets)]
        diagonal = diagonals[0].T @ diagonals[1] + np.einsum("tsij,stij->ij", mixed, mixed)
        return self.model.data.n * diagonal.reshape(2, *self.identity.shape) + 1e-9


def fit_parameters(model: Model, values: np.ndarray, free: np.ndarray) -> Evaluation:
    """Minimize the cost over the `free` parameters, by Fisher scoring with BFGS updates in between.

    A fit that has already gained much stops early: the search will move on from it anyway.
    """
    terms, evaluation = np.nonzero(free), Evaluation(model, values)
    initial_cost, history = evaluation.cost, list[tuple[np.ndarray, np.ndarray]]()
    for _ in range(MAX_ITERATIONS if np.isfinite(evaluation.cost) and free.any() else 0):
        if not history:
            factor = dpotrf(evaluation.compute_information(terms), lower=True, overwrite_a=True, clean=False)[0]
        step = _compute_direction(factor, history, evaluation.score[terms])
        if not step @ evaluation.score[terms] > ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * (
            initial_cost - evaluation.cost
        ):
            break
        trial = _search_line(evaluation, terms, step / max(1, np.abs(step[terms[0] != DRIFT]).max()))
        if trial is None:
            break
        step, change = (trial.values - evaluation.values)[terms], (evaluation.score - trial.score)[terms]
        history = [*history, (step, change)] if step @ change > 0 and len(history) < MAX_BFGS_UPDATES else []
        evaluation = trial
    return evaluation


def _compute_direction(
    factor: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]], score: np.ndarray
) -> np.ndarray:
    """Apply the inverse curvature, from its Cholesky factor and the steps and changes of score since."""
    if not history:
        return dpotrs(factor, score, lower=True)[0]
    step, change = history[-1]
    projection = step @ score / (step @ change)
    direction = _compute_direction(factor, history[:-1], score - projection * change)
    return direction + step * (projection - change @ direction / (step @ change))


def _search_line(evaluation: Evaluation, terms: Terms, step: np.ndarray) -> Evaluation | None:
    """Halve a step until it lowers the cost."""
    for halvings in range(MAX_STEP_HALVINGS):
        values = evaluation.values.copy()
        values[terms] += step / 2**halvings
        if (trial := Evaluation(evaluation.model, values)).cost < evaluation.cost:
            return trial
    return None
