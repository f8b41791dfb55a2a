"""Search for the sparse graph that a k-step model fits best.

A refit for every possible move would cost too much. So moves are ranked, and chained, on the likelihood's quadratic
approximation, and only the proposed graphs are refitted.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dger

from atrophygraph.discovery.proxy.fast.constants import (
    CANDIDATES_PER_REGION,
    DRIFT,
    MAX_PREDICTED_LOSS,
    MAX_ROUNDS,
    MIN_CANDIDATES,
    MIN_INITIAL_SELF_SLOPE,
    NEGATIVE_SELF_Z,
    NOISE,
    SINGLE_MOVE_COUNT,
    SLOPE,
    SUBSTITUTE_BONUS,
)
from atrophygraph.discovery.proxy.fast.model import Evaluation, Model, fit_parameters


@dataclass(frozen=True)
class FittedGraph:
    """A fitted graph. `active_set` marks its edges (the SLOPE layer) and pairs with shared noise (the NOISE layer)."""

    evaluation: Evaluation
    active_set: np.ndarray
    penalty: np.ndarray  # of one term in each of those layers

    @classmethod
    def initialize(cls, model: Model, penalty: np.ndarray, active_set: np.ndarray | None = None) -> FittedGraph:
        """Fit the active terms, or none, from a guess in which each region depends on itself alone."""
        data = model.data
        self_lags = data.slopes.diagonal()
        is_negative = (model.k % 2 == 1) & (
            self_lags * np.sqrt(data.n * data.baseline.diagonal() / data.residual.diagonal()) < NEGATIVE_SELF_Z
        )
        self_slopes = np.where(is_negative, -1, 1) * np.maximum(
            np.where(is_negative, -self_lags, self_lags), MIN_INITIAL_SELF_SLOPE**model.k
        ) ** (1 / model.k)
        noise = np.log(data.residual.diagonal() / sum(self_slopes ** (2 * t) for t in range(model.k)))
        values = np.stack([np.diag(self_slopes), np.diag(noise), np.diag(0 * self_slopes)])
        active_set = np.zeros(values[:2].shape, bool) if active_set is None else active_set
        return cls(fit_parameters(model, values, _build_free_mask(model, active_set)), active_set, penalty)

    @cached_property
    def cost(self) -> float:
        return self.evaluation.cost + float(self.penalty @ self.active_set.sum(axis=(1, 2)))

    @property
    def free(self) -> np.ndarray:
        return _build_free_mask(self.evaluation.model, self.active_set)

    def refit_terms(self, active_set: np.ndarray, model: Model | None = None) -> FittedGraph:
        """Fit other terms, or another model, from the present values."""
        model = model or self.evaluation.model
        values = self.evaluation.values * (active_set | np.eye(active_set.shape[1], dtype=bool))[[SLOPE, NOISE, SLOPE]]
        if not np.isfinite((evaluation := fit_parameters(model, values, _build_free_mask(model, active_set))).cost):
            # What is left of the shared noise is no covariance matrix.
            values[NOISE] = np.diag(values[NOISE].diagonal())
            evaluation = fit_parameters(model, values, _build_free_mask(model, active_set))
        return FittedGraph(evaluation, active_set, self.penalty)


def _build_free_mask(model: Model, active_set: np.ndarray) -> np.ndarray:
    free = (active_set | np.eye(active_set.shape[1], dtype=bool))[[SLOPE, NOISE, SLOPE]]
    free[NOISE] &= model.variances is None
    free[DRIFT] &= model.k > 1 and not model.constrained
    if model.constrained:
        free[SLOPE] = active_set[SLOPE]
    return free


def run_hill_climbing(
    graph: FittedGraph, allowed: np.ndarray, is_unsupported: Callable[[FittedGraph], bool] = lambda _: False
) -> FittedGraph:
    """Add, drop and exchange `allowed` terms while that lowers the cost, unless the graph `is_unsupported`."""
    visited = {graph.active_set.tobytes()}
    for _ in range(MAX_ROUNDS):
        if not np.isfinite(graph.cost) or is_unsupported(graph):
            break
        for active_set in _propose_active_sets(graph, allowed):
            if active_set.tobytes() not in visited:
                visited.add(active_set.tobytes())
                if (trial := graph.refit_terms(active_set)).cost < graph.cost:
                    graph = trial
                    break
        else:
            break
    return graph


def _select_candidates(graph: FittedGraph, allowed: np.ndarray) -> np.ndarray:
    """Mark the absent terms with the largest score statistics, and those that could stand in for an active one."""
    evaluation, d = graph.evaluation, graph.active_set.shape[1]
    score_statistic = np.where(
        allowed & ~graph.active_set, evaluation.score[:2] ** 2 / evaluation.compute_diagonal_information(), 0
    )
    candidate_count = max(CANDIDATES_PER_REGION * d, MIN_CANDIDATES)
    linked = graph.active_set.any(axis=0)
    score_statistic += SUBSTITUTE_BONUS * ((linked | linked.T) & (score_statistic > 0))
    return score_statistic > (
        np.partition(score_statistic, -candidate_count, axis=None)[-candidate_count]
        if score_statistic.size > candidate_count
        else 0
    )


class _QuadraticModel:
    """The cost around a fit as a function of the optional terms, with every other parameter profiled out.

    The matrix is is_optional swept on the active terms, so it holds what any move would gain, and by how much.
    """

    def __init__(self, graph: FittedGraph, allowed: np.ndarray) -> None:
        optional = np.zeros_like(graph.free)
        optional[:2] = graph.active_set | _select_candidates(graph, allowed)
        terms = np.nonzero(optional | graph.free)
        information = graph.evaluation.compute_information(terms)
        linear = graph.evaluation.score[terms] + information @ (graph.evaluation.values[terms] * optional[terms])
        active, inactive = np.flatnonzero(graph.free[terms]), np.flatnonzero(~graph.free[terms])
        inverse = np.linalg.inv(information[np.ix_(active, active)])
        cross = inverse @ information[np.ix_(active, inactive)]
        schur_complement = information[np.ix_(inactive, inactive)] - information[np.ix_(inactive, active)] @ cross
        order = np.r_[active, inactive]
        is_optional = optional[terms][order]
        self.terms = tuple(index[order[is_optional]] for index in terms)
        self.matrix = np.block([[-inverse, cross], [cross.T, schur_complement]])[np.ix_(is_optional, is_optional)]
        self.vector = np.r_[inverse @ linear[active], linear[inactive] - cross.T @ linear[active]][is_optional]
        self.active_set, self.penalty = graph.active_set[self.terms], graph.penalty[self.terms[0]]
        self.floor = 1e-5 * information.diagonal()[order[is_optional]]

    def rank_moves(self, count: int) -> list[tuple[float, list[int]]]:
        """Return the best few moves, as their gain and the one or two terms that they switch."""
        active, inactive = np.flatnonzero(self.active_set), np.flatnonzero(~self.active_set)
        pivot = self.matrix.diagonal()
        drop = self.vector[active] ** 2 / pivot[active] + self.penalty[active]
        # The first row adds a term. Each other row first drops one.
        cross = np.vstack([0 * pivot[inactive], self.matrix[active][:, inactive]])
        ratio = cross / np.r_[1, pivot[active]][:, None]
        vector = self.vector[inactive] - ratio * np.r_[0, self.vector[active]][:, None]
        add = vector**2 / np.maximum(pivot[inactive] - ratio * cross, self.floor[inactive]) - self.penalty[inactive]
        gains = np.r_[0, drop][:, None] + np.column_stack([np.zeros(len(add)), add])
        gains[0, 0] = -np.inf
        best = [gains.argmax()] if count == 1 else _find_largest(gains.ravel(), count)
        cells = [divmod(int(index), gains.shape[1]) for index in best]
        return [(gains[i, j], [*active[i - 1 : i], *inactive[j - 1 : j]]) for i, j in cells]

    def sweep_term(self, term: int) -> None:
        """Sweep one term in or out."""
        column, sign = self.matrix[term].copy(), -1 if self.active_set[term] else 1
        pivot = column[term] if self.active_set[term] else max(column[term], self.floor[term])
        value = self.vector[term] / pivot
        self.matrix = dger(-1 / pivot, column, column, a=self.matrix.T, overwrite_a=True).T
        self.vector -= column * value
        self.matrix[term] = self.matrix[:, term] = sign * column / pivot
        self.matrix[term, term], self.vector[term] = -1 / pivot, sign * value
        self.active_set[term] ^= True


def _find_largest(values: np.ndarray, count: int) -> np.ndarray:
    top = np.argpartition(-values, min(count, len(values) - 1))[:count]
    return top[np.argsort(-values[top])]


def _propose_active_sets(graph: FittedGraph, allowed: np.ndarray) -> Iterator[np.ndarray]:
    """Yield graphs to try: a chain of moves, ever shorter prefixes of it, then the best single moves."""
    quadratic = _QuadraticModel(graph, allowed)
    singles = [move for gain, move in quadratic.rank_moves(SINGLE_MOVE_COUNT) if gain > -MAX_PREDICTED_LOSS]
    chain: list[list[int]] = []
    while len(chain) < 2 * graph.active_set.shape[1] and (best := quadratic.rank_moves(1)[0])[0] > 1e-3:
        chain.append(best[1])
        for term in best[1]:
            quadratic.sweep_term(term)
    prefixes = [chain[: len(chain) // 2**i] for i in range(len(chain).bit_length())]
    for moves in [*prefixes, *([move] for move in singles)]:
        active_set = graph.active_set.copy()
        for term in (term for move in moves for term in move):
            active_set[tuple(index[term] for index in quadratic.terms)] ^= True
        yield active_set
