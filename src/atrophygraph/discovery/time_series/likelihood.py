"""Fit a stationary linear model by the Gaussian likelihood of each row, given the rows before it.

The data enter through one covariance matrix, so a fit costs the same at any length. Several parameter values can
give the same covariances; every local maximum of the likelihood that the data cannot rule out is kept as a candidate.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_discrete_lyapunov, solve_triangular
from scipy.optimize import least_squares
from scipy.special import chdtrc, ndtr

from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.discovery.time_series.table import Series

LAG_COUNT = 6
MAX_VARIABLES = 8
MIN_ROWS_PER_COLUMN = 10
CHI_SQUARE_TOLERANCE = 10.0  # in chi-square: fits within it are tied
GOODNESS_OF_FIT_ALPHA = 0.001  # p-value below which the user is told that the model does not describe the series

# Parameters, the effect matrix first -> the covariance of each row with the rows 0 to LAG_COUNT later.
Model = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Fit:
    """One local maximum of the likelihood. `matrix` and its standard `errors` are source by target, in SD units."""

    matrix: np.ndarray
    errors: np.ndarray
    chi_square: float
    degrees: int
    size: int  # the model's k, or its number of hidden variables


class WindowCovariance:
    """The covariance of LAG_COUNT + 1 consecutive rows of a standardized series."""

    def __init__(self, series: Series, method: str) -> None:
        self.series, self.method, self.variable_count = series, method, len(series.names)
        if self.variable_count > MAX_VARIABLES:
            raise InputError(
                f"method {method!r} takes at most {MAX_VARIABLES} variables and there are {self.variable_count}: it "
                "would not finish in reasonable time. Choose fewer columns, or use the method 'proxy'."
            )
        self.scale = np.nanstd(series.values, axis=0)
        scores = (series.values - np.nanmean(series.values, axis=0)) / self.scale
        rows = sliding_window_view(scores, LAG_COUNT + 1, axis=0).mT.reshape(len(scores) - LAG_COUNT, -1)
        rows = rows[np.isfinite(rows).all(axis=1)]
        self.row_count = len(rows)
        if self.row_count < (minimum := MIN_ROWS_PER_COLUMN * rows.shape[1]):
            raise InputError(
                f"method {method!r} needs at least {minimum} runs of {LAG_COUNT + 1} complete rows for "
                f"{self.variable_count} variables, and there are {self.row_count}. Give more rows or fewer columns."
            )
        self.covariance = rows.T @ rows / self.row_count
        if np.linalg.eigvalsh(self.covariance)[0] < 1e-8:
            raise InputError("one variable is a copy, a sum or a delay of others. Leave it out.")
        self._cholesky = np.linalg.cholesky(self.covariance)
        self._lags = np.arange(LAG_COUNT + 1) - np.arange(LAG_COUNT + 1)[:, None]

    def get_covariance(self, lag: int) -> np.ndarray:
        """Return the sample covariance of a row with the row `lag` later."""
        d = self.variable_count
        return self.covariance[:d, lag * d : (lag + 1) * d]

    def compute_residuals(self, model: Model, parameters: np.ndarray) -> np.ndarray:
        """Return terms whose squares sum to the likelihood-ratio statistic against an unrestricted autoregression."""
        d, size = self.variable_count, len(self._cholesky)
        try:
            lagged = model(parameters)
            blocks = np.concatenate([lagged, lagged[:0:-1].mT])[self._lags]
            cholesky = np.linalg.cholesky(blocks.swapaxes(1, 2).reshape(size, size))
        except np.linalg.LinAlgError:  # not stationary
            return np.full(d * size, 100 * np.sqrt(self.row_count))
        terms = solve_triangular(cholesky, self._cholesky, lower=True, check_finite=False)[-d:]
        diagonal = np.diagonal(terms[:, -d:])
        np.fill_diagonal(
            terms[:, -d:], np.sign(diagonal - 1) * np.sqrt(np.maximum(diagonal**2 - 1 - 2 * np.log(diagonal), 0))
        )
        return terms.ravel() * np.sqrt(self.row_count)

    def fit_model(self, model: Model, starts: Iterable[np.ndarray], size: int) -> list[Fit]:
        """Maximize the likelihood from each of `starts`."""
        d, fits = self.variable_count, []
        for start in starts:
            best = least_squares(partial(self.compute_residuals, model), start, ftol=1e-5, max_nfev=60)
            # At the boundary of stationarity the finite differences reach 1e12, and J'J would round the ridge away.
            _, singular_values, directions = np.linalg.svd(best.jac, full_matrices=False)
            covariance = directions.T / (singular_values**2 + 1e-4) @ directions
            matrix, errors = (part[: d * d].reshape(d, d) for part in (best.x, np.sqrt(np.abs(np.diag(covariance)))))
            fits.append(Fit(matrix, errors, 2 * best.cost, LAG_COUNT * d * d + d * (d + 1) // 2 - len(start), size))
        return fits

    def build_graph(
        self, fits: list[Fit], alpha: float, size_name: str, extra: Mapping[str, Any] | None = None
    ) -> CausalGraph:
        """Report the edges that every candidate has, and list as undecided those that only some have."""
        candidates, names = _select_candidates(fits), self.series.names
        best, units = candidates[0], self.scale / self.scale[:, None]
        p_values = np.array([2 * ndtr(-np.abs(fit.matrix) / fit.errors) for fit in candidates])
        edge_mask, p_fit = p_values.max(axis=0) < alpha, float(chdtrc(best.degrees, best.chi_square))
        undecided_edges = build_edge_table(names, (p_values.min(axis=0) < alpha) & ~edge_mask)
        notes = {
            f"{len(candidates)} matrices fit about equally well. Only the edges in all of them are reported.": (
                len(candidates) > 1
            ),
            f"The model does not describe this series (p = {p_fit:.1g}), so its edges may be wrong. It assumes a "
            "linear process without trend or season, whose noises are independent.": p_fit < GOODNESS_OF_FIT_ALPHA,
        }
        details = {
            size_name: best.size,
            "matrix": (best.matrix * units).tolist(),
            "candidates": [(fit.matrix * units).tolist() for fit in candidates],
            "undecided": undecided_edges[["source", "target"]].to_numpy().tolist(),
            "fit_p_value": p_fit,
            "notes": [note for note, applies in notes.items() if applies],
        }
        edges = build_edge_table(names, edge_mask, effect=best.matrix, p_value=p_values.max(axis=0))
        return CausalGraph(names, edges, self.method, details={**details, **(extra or {})})


def _select_candidates(fits: list[Fit]) -> list[Fit]:
    """Keep the distinct fits that are about as good as the best, the best first."""
    ranked = sorted(fits, key=lambda fit: fit.chi_square)
    candidates: list[Fit] = []
    for fit in ranked:
        is_new = all((np.abs(fit.matrix - other.matrix) > 2 * other.errors).any() for other in candidates)
        if is_new and fit.chi_square < ranked[0].chi_square + CHI_SQUARE_TOLERANCE:
            candidates.append(fit)
    return candidates


def compute_autocovariances(matrix: np.ndarray, variances: np.ndarray, lags: int) -> np.ndarray:
    """Return the covariance of `x(t) = x(t-1) matrix + noise` with itself 0 to `lags` steps later."""
    if not np.abs(np.linalg.eigvals(matrix)).max() < 1 - 1e-6:
        raise np.linalg.LinAlgError("the process is not stationary")
    lagged = [solve_discrete_lyapunov(matrix.T, np.diag(variances))]
    for _ in range(lags):
        lagged.append(lagged[-1] @ matrix)
    return np.array(lagged)


def stabilize_matrix(matrix: np.ndarray) -> np.ndarray:
    """Shrink a matrix, if need be, until it can start a stationary fit."""
    return matrix * 0.95 / max(np.abs(np.linalg.eigvals(matrix)).max(), 0.95)
