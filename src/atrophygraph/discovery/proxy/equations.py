"""The moment conditions of the trajectory model, linearized at an estimate of its coefficients.

With levels L and slopes S as rows, the model is

    S = L @ coefficients[EDGE] + U,    L = S @ coefficients[HISTORY].T + Z,

where premorbid anatomy Z and the own rates U covary only through latent confounders. Entry [i, j] of either matrix
explains the covariance of level i with slope j. In EDGE it is the edge i -> j, and the diagonal holds self terms. In
HISTORY the diagonal holds the onsets, and another entry is the past of the edge j -> i.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.linear_algebra import add_to_diagonal
from atrophygraph.discovery.proxy.moments import Moments
from atrophygraph.discovery.proxy.priors import Priors

EDGE, HISTORY = 0, 1


def initialize_coefficients(moments: Moments) -> np.ndarray:
    """Return the marginal self terms and onsets, without any edge."""
    return np.array([np.diag(moments.marginal_self_terms), np.diag(moments.marginal_onsets)])


class Equations:
    """The conditions Cov(Z, U) = 0, as linear functions of the coefficients.

    Attributes
    ----------
    anatomy_covariance, rate_covariance : ndarray
        Of Z and of U, scan error included.
    edge_design, history_design : ndarray
        Cov(Z, U) falls by `edge_design @ coefficients[EDGE] + coefficients[HISTORY] @ history_design`.
    row_vectors, column_vectors : ndarray of shape (regions, 2 * regions)
        The term [kind, i, j] changes Cov(Z, U) by the outer product of their columns `kind * regions + i` and
        `kind * regions + j`.
    anatomy_axes, rate_axes : ndarray
        The principal axes of Z and of U, largest first, which whiten the regularized covariances.
    anatomy_variances, rate_variances : ndarray
        The variance along each of those axes, relative to its mean.
    """

    def __init__(self, moments: Moments, coefficients: np.ndarray) -> None:
        self.moments, self.coefficients, self.n = moments, coefficients, moments.n
        edges, history = coefficients
        identity, cross = np.eye(len(edges)), moments.cross_covariance
        self.anatomy_covariance = _compute_residual_covariance(
            moments.level_covariance, cross.T, moments.slope_covariance, history.T
        )
        self.rate_covariance = _compute_residual_covariance(
            moments.slope_covariance, cross, moments.level_covariance, edges
        )
        # The model's own Jacobians: their sample versions share noise with the conditions, which biases the fit.
        anatomy_error = moments.level_error + history @ moments.slope_error @ history.T
        rate_error = moments.slope_error + edges.T @ moments.level_error @ edges
        feedback = np.linalg.inv(identity - edges @ history.T)
        self.edge_design = (self.anatomy_covariance - anatomy_error) @ feedback
        self.history_design = (identity + edges.T @ feedback.T @ history) @ (self.rate_covariance - rate_error)
        level_by_rate = cross - moments.true_level_covariance @ edges
        conditions = level_by_rate - history @ (moments.true_slope_covariance - cross.T @ edges)
        self.response = conditions + self.edge_design @ edges + history @ self.history_design

        # The estimate of the scan error adds its own sampling noise to the conditions.
        self.anatomy_covariance += moments.error_sampling_ratio * (anatomy_error - moments.level_error)
        self.anatomy_axes = _compute_whitening_axes(moments.shrink(self.anatomy_covariance))
        self.rate_axes = _compute_whitening_axes(moments.shrink(self.rate_covariance))
        self._remove_predictable_rates(conditions)
        self.priors = Priors(moments, edges.diagonal(), history.diagonal())
        self.row_vectors = np.concatenate([self.edge_design, identity], axis=1)
        self.column_vectors = np.concatenate([identity, self.history_design.T], axis=1)
        self.anatomy_precision = self.anatomy_axes @ self.anatomy_axes.T
        self.rate_precision = self.rate_axes @ self.rate_axes.T
        anatomy_variances = np.vecdot(self.anatomy_axes, self.anatomy_covariance @ self.anatomy_axes, axis=0)
        rate_variances = np.vecdot(self.rate_axes, self.rate_covariance @ self.rate_axes, axis=0)
        anatomy_mean, rate_mean = anatomy_variances.sum() / len(edges), rate_variances.sum() / len(edges)
        self.anatomy_variances, self.rate_variances = anatomy_variances / anatomy_mean, rate_variances / rate_mean
        self.information = self.n / anatomy_mean / rate_mean
        self.leverage = min(rate_variances.sum() / (1 + moments.shrinkage) / self.n, constants.MAX_LEVERAGE)

    def _remove_predictable_rates(self, conditions: np.ndarray) -> None:
        """Remove from `rate_covariance` what the levels largely predict: as noise, it would downweight its edges."""
        ratio = min(len(conditions) / self.n, 0.5)
        limit = 4 * ratio * (1 - ratio) * (1 + self.moments.shrinkage) ** 2 + constants.MIN_PREDICTABLE_VARIANCE
        covariances = self.anatomy_axes.T @ conditions
        correlations = covariances @ self.rate_axes
        gram = correlations @ correlations.T
        if np.linalg.norm(gram @ gram) < limit**2:  # an upper bound of the largest eigenvalue
            return
        squares, axes = np.linalg.eigh(gram)
        is_predictable = squares > limit
        signal = axes[:, is_predictable].T @ covariances / np.sqrt(np.maximum(squares[is_predictable], 1))[:, None]
        reduced = self.rate_covariance - (1 - constants.MIN_VARIANCE) * signal.T @ signal
        if is_predictable.any() and np.linalg.eigvalsh(reduced)[0] > 0:
            self.rate_covariance = reduced
            self.rate_axes = _compute_whitening_axes(self.moments.shrink(reduced))

    @cached_property
    def shared_rate_loadings(self) -> np.ndarray:
        """The leading principal components of the rates, where unsubtracted scan error would make them confounders.

        That error attenuates the onsets, which leaves the past of every shared rate in the conditions. Its loadings on
        the slopes are known, so projecting out that side alone removes it and keeps the levels' information. Without
        diagnoses, severity is one of these components and is left for the search to find.
        """
        moments = self.moments
        is_unsubtracted = moments.trajectories.error_covariance is not None and not moments.has_error_estimate
        is_needed = is_unsubtracted and moments.has_history and len(moments.diagnosis_levels) > 0
        count = min(moments.region_count // constants.REGIONS_PER_SHARED_RATE, constants.MAX_FACTORS) * is_needed
        return self.rate_covariance @ self.rate_axes[:, :count]

    @cached_property
    def is_coupled(self) -> np.ndarray:
        """The mask of the pairs whose rates have a partial correlation, as an edge through acquired loss gives them."""
        variances = self.rate_precision.diagonal()
        z_squares = self.rate_precision**2 / np.outer(variances, variances) * self.n * (1 + self.moments.shrinkage)
        return (z_squares > constants.SIGNIFICANT_Z**2) & ~np.eye(len(variances), dtype=bool)

    @cached_property
    def is_strongly_coupled(self) -> np.ndarray:
        """The coupled pairs with the largest positive partial correlations."""
        sd = np.sqrt(self.rate_precision.diagonal())
        correlation = -self.rate_precision / sd / sd[:, None] * self.is_coupled
        correlation = np.maximum(correlation, correlation.T)
        count = min(int(2 * constants.COUPLED_PAIRS_PER_REGION * len(sd)), correlation.size)
        return correlation > max(np.sort(correlation, axis=None)[-count], 0)

    def compute_residual(self, coefficients: np.ndarray) -> np.ndarray:
        """Return Cov(Z, U) at `coefficients`."""
        return self.response - self.edge_design @ coefficients[EDGE] - coefficients[HISTORY] @ self.history_design

    def whiten(self, residual: np.ndarray) -> np.ndarray:
        """Rotate `residual` to the principal axes, in units of its sampling SD."""
        return self.anatomy_axes.T @ residual @ self.rate_axes * np.sqrt(self.information)


def _compute_residual_covariance(
    outcome: np.ndarray, cross: np.ndarray, predictor: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Return Cov(y - x @ coefficients) from Cov(y), Cov(x, y) and Cov(x)."""
    explained = coefficients.T @ (cross - predictor @ coefficients / 2)
    return add_to_diagonal(outcome - explained - explained.T, constants.MIN_VARIANCE)


def _compute_whitening_axes(covariance: np.ndarray) -> np.ndarray:
    scale = np.sqrt(covariance.diagonal())[:, None]
    eigenvalues, axes = lapack.dsyevd(covariance / scale / scale.T, lower=True)[:2]
    return (axes / scale / np.sqrt(np.maximum(eigenvalues, constants.MIN_VARIANCE)))[:, ::-1].copy()
