"""Generalized least squares on the moment conditions, and stepwise selection of their sparse terms.

Every term changes the conditions by an outer product of two vectors, and the weights are a Kronecker product. So the
normal equations are an elementwise product of two small Gram matrices.
"""

from dataclasses import dataclass

import numpy as np

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.equations import EDGE, HISTORY, Equations
from atrophygraph.discovery.proxy.linear_algebra import add_to_diagonal, invert_cholesky_factor, project_out
from atrophygraph.discovery.proxy.moments import Factors


@dataclass(frozen=True)
class Fit:
    """Arrays of shape (2, regions, regions), laid out as the coefficients of `Equations`.

    Attributes
    ----------
    active_set : ndarray of bool
        The selected terms. The diagonals are always fitted, and are not in it.
    offsets : ndarray of shape (regions,)
        Of the diagonal of the conditions, for scan error that two visits cannot identify.
    z, standard_errors : ndarray
        Of a fitted term, and for any other those that it would have if it were added.
    """

    regression: Regression
    active_set: np.ndarray
    coefficients: np.ndarray
    offsets: np.ndarray
    z: np.ndarray
    standard_errors: np.ndarray

    @property
    def linearization_point(self) -> np.ndarray:
        """The coefficients, with each offset folded into its onset, so that Z takes up little of the slope's error."""
        coefficients = self.coefficients.copy()
        add_to_diagonal(coefficients[HISTORY], self.offsets)
        return coefficients


class Regression:
    """The conditions of `equations`, weighted by their precision, with the loadings of `factors` projected out."""

    def __init__(self, equations: Equations, factors: Factors) -> None:
        self.equations, self.factors, moments = equations, factors, equations.moments
        d = moments.region_count
        self.anatomy_projection = project_out(factors.level, equations.anatomy_precision)
        slope_loadings = np.hstack([factors.slope, equations.shared_rate_loadings])
        self.rate_projection = project_out(slope_loadings, equations.rate_precision)
        rows = self.anatomy_projection @ equations.anatomy_precision @ equations.row_vectors
        columns = self.rate_projection @ equations.rate_precision @ equations.column_vectors
        # The ridge keeps a term solvable that the factors absorb entirely.
        self.row_gram = equations.n * add_to_diagonal(equations.row_vectors.T @ rows, constants.MIN_VARIANCE)
        self.column_gram = add_to_diagonal(equations.column_vectors.T @ columns, constants.MIN_VARIANCE)
        self.rows = np.ascontiguousarray(equations.n * rows.T.reshape(2, d, d))
        self.columns = np.array([columns[:, :d], columns[:, d:]])
        self.scores = equations.n * rows.T @ equations.response @ columns
        self.score_bias: np.ndarray | float = 0.0
        if moments.has_error_estimate:
            self.score_bias = bias = self._estimate_score_bias()
            self.scores[:d, :d] -= bias[EDGE]
            self.scores[d:, d:] -= bias[HISTORY]

        row_norms, column_norms = self.row_gram.diagonal(), self.column_gram.diagonal()
        row_variances = equations.n * np.vecdot(rows, equations.anatomy_covariance @ rows, axis=0) / row_norms
        column_variances = np.vecdot(columns, equations.rate_covariance @ columns, axis=0) / column_norms
        self.information = row_norms.reshape(2, d, 1) * column_norms.reshape(2, 1, d)
        # The sandwich correction for weights that were regularized.
        self.inflation = np.sqrt(row_variances.reshape(2, d, 1) * column_variances.reshape(2, 1, d) + 1e-6)
        self.row_collinearity = _compute_collinearity(self.row_gram[:d, :d])
        self.column_collinearity = _compute_collinearity(self.column_gram[d:, d:])

        # The diagonal terms are in every fit, so their block of the normal equations is inverted once.
        priors = equations.priors
        self.diagonal_row_gram = self.row_gram.take(priors.diagonal_rows, axis=1)
        self.diagonal_column_gram = self.column_gram.take(priors.diagonal_columns, axis=1)
        normal = self.diagonal_row_gram[priors.diagonal_rows] * self.diagonal_column_gram[priors.diagonal_columns]
        self.diagonal_root = invert_cholesky_factor(normal + priors.diagonal_precision)
        scores = self.scores[priors.diagonal_rows, priors.diagonal_columns] + priors.diagonal_scores
        self.diagonal_scores = self.diagonal_root @ scores

        self.is_diagonal = np.array([np.eye(d, dtype=bool)] * 2)
        self.is_approximated = self.is_diagonal.copy()  # the diagonal terms that `information` does not allow for
        if d < constants.FEW_REGIONS:  # the diagonals can then absorb most of an edge
            shared = (self.diagonal_row_gram[:d, None] * self.diagonal_column_gram[:d]) @ self.diagonal_root.T
            remainder = self.information[EDGE] - np.vecdot(shared, shared)
            self.information[EDGE] = np.maximum(remainder, constants.MIN_VARIANCE * self.information[EDGE])
            self.is_approximated[EDGE] = False

    def _estimate_score_bias(self) -> np.ndarray:
        """Return the mean of the scores at the true coefficients, which is of order regions over series.

        The slopes' scan error is in the conditions, in their weights and in the histories' design. Uncorrected, that
        attenuates the onsets, and the remainder looks like a confounder.
        """
        equations, moments = self.equations, self.equations.moments
        ratio = 1 + moments.error_sampling_ratio / moments.slope_error.diagonal().mean()
        error_columns = self.columns[EDGE] @ moments.slope_error
        columns = np.array([self.columns[EDGE], self.columns[HISTORY] - ratio * error_columns])
        return equations.leverage * self.rows @ (equations.coefficients[HISTORY] @ moments.slope_error) @ columns

    def fit(self, active_set: np.ndarray, previous: Fit | None = None) -> Fit:
        """Estimate the terms of `active_set`, and the history of each edge whose size in `previous` calls for one."""
        is_fitted, prior_precision, priors = active_set.copy(), np.zeros(active_set.shape), self.equations.priors
        prior_precision[HISTORY] = priors.history_sd**-2
        if previous is not None:
            history_sd = priors.edge_history_sd * np.abs(previous.z[EDGE] * previous.standard_errors[EDGE]).T
            has_history = active_set[EDGE].T & (history_sd > constants.MIN_PRIOR_Z / self.equations.n**0.5)
            is_fitted[HISTORY] |= has_history
            prior_precision[HISTORY][has_history] = history_sd[has_history] ** -2
        terms = is_fitted.ravel().nonzero()[0]
        coefficients, offsets, term_variances = self._solve(terms, prior_precision.take(terms))

        is_fitted |= self.is_approximated
        collinearity = np.array(
            [self.row_collinearity @ is_fitted[EDGE], is_fitted[HISTORY] @ self.column_collinearity]
        )
        variances = 1 / (self.information / (1 + collinearity) + prior_precision)
        residual = add_to_diagonal(self.equations.compute_residual(coefficients), -offsets)
        estimates = (self.rows @ residual @ self.columns - self.score_bias) * variances
        estimates.put(terms, coefficients.take(terms))
        variances.put(terms, term_variances)
        standard_errors = np.sqrt(variances) * self.inflation
        return Fit(self, active_set, coefficients, offsets, estimates / standard_errors, standard_errors)

    def _solve(self, terms: np.ndarray, prior_precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit the flat indices `terms` and the diagonals. Returns coefficients, offsets and the terms' variances."""
        d, coefficients = self.is_diagonal.shape[1], np.zeros(self.is_diagonal.shape)
        rows = terms // d
        columns = terms % d + d * (rows >= d)
        shared = (self.diagonal_row_gram[rows] * self.diagonal_column_gram[columns]) @ self.diagonal_root.T
        normal = self.row_gram[rows].take(rows, axis=1) * self.column_gram[columns].take(columns, axis=1)
        root = invert_cholesky_factor(add_to_diagonal(normal - shared @ shared.T, prior_precision))
        estimates = root @ (self.scores[rows, columns] - shared @ self.diagonal_scores) @ root
        coefficients.put(terms, estimates)
        diagonals = ((self.diagonal_scores - estimates @ shared) @ self.diagonal_root).reshape(-1, d)
        coefficients.reshape(2, -1)[:, :: d + 1] = diagonals[:2]
        return coefficients, diagonals[2:].sum(axis=0), np.vecdot(root, root, axis=0)

    def select(
        self, start: Fit | None, threshold: float, round_count: int = constants.MAX_ROUNDS, entry_fraction: float = 1.0
    ) -> Fit:
        """Add and drop terms, from those of `start`: per round, one of each kind and move for every target.

        A correlate of a selected source is tried once at `entry_fraction` of the `threshold`.
        """
        if start is not None and start.regression is self:
            fit = start
        else:
            fit = self.fit(np.zeros_like(self.is_diagonal) if start is None else start.active_set, start)
        thresholds = threshold * np.array([1, constants.HISTORY_FRACTION])[:, None, None]
        entry_counts = constants.MAX_ENTRIES * self.is_diagonal
        entry_counts[HISTORY][~self.equations.is_coupled] = constants.MAX_ENTRIES
        for _ in range(round_count):
            size, active_set = np.abs(fit.z), fit.active_set
            is_candidate = size > thresholds
            drops = active_set & ~is_candidate
            if drops.any():
                drops = _select_largest((thresholds - size) * drops)
            if entry_fraction < 1:
                is_correlate = self.row_collinearity @ active_set[EDGE] > constants.MIN_COLLINEARITY
                is_trial = (size[EDGE] > entry_fraction * threshold) & (entry_counts[EDGE] == 0)
                is_candidate[EDGE] |= is_correlate & is_trial
            is_candidate &= ~active_set & (entry_counts < constants.MAX_ENTRIES)
            moves = drops | self._select_additions(size * is_candidate, active_set) if is_candidate.any() else drops
            if not moves.any():
                break
            entry_counts += moves & ~drops
            fit = self.fit(active_set ^ moves, fit)
        return fit

    def _select_additions(self, size: np.ndarray, active_set: np.ndarray) -> np.ndarray:
        """Return the candidates to add, given their absolute z. Of rivals for one covariance, only the best enters."""
        size[EDGE] *= (active_set[EDGE].sum(axis=0) + 1) * constants.SERIES_PER_PARENT < self.equations.n
        size[HISTORY] *= ~active_set[EDGE].T
        is_history = size[HISTORY] ** 2 > size[EDGE] ** 2 + constants.HISTORY_PENALTY
        additions = _select_largest(size)
        additions[EDGE] &= ~is_history & (size[EDGE] > size[EDGE].T)
        additions[HISTORY] &= is_history
        return additions

    def compute_residual(self, fit: Fit) -> np.ndarray:
        """Return the part of Cov(Z, U) that neither the terms of `fit` nor the factors explain."""
        residual = add_to_diagonal(self.equations.compute_residual(fit.coefficients), -fit.offsets)
        return self.anatomy_projection.T @ residual @ self.rate_projection


def _compute_collinearity(gram: np.ndarray) -> np.ndarray:
    """Return the variance inflation, less 1, that each vector of `gram` causes in each other one."""
    squares = gram**2 / gram.diagonal() / gram.diagonal()[:, None]
    np.fill_diagonal(squares, 0)
    return squares / np.maximum(1 - squares, 1e-4)


def _select_largest(size: np.ndarray) -> np.ndarray:
    """Return the mask of each target's largest positive entry: per column for edges, and per row for histories."""
    is_largest = size > 0
    is_largest[EDGE] &= size[EDGE] == size[EDGE].max(axis=0)
    is_largest[HISTORY] &= size[HISTORY] == size[HISTORY].max(axis=1, keepdims=True)
    return is_largest
