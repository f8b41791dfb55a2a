"""The time-reversal test: confirm selected terms on moments that no shared rate or shared error can move.

If regions i and j share a rate that has acted for T_i and T_j years, Cov(level_i, slope_j) / T_i equals
Cov(level_j, slope_i) / T_j. So the antisymmetric part of the covariance, with each level divided by its region's onset,
is free of shared rates and of scan error, whatever their correlations. The onsets are estimated from it too.
"""

import numpy as np

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.equations import EDGE, HISTORY, initialize_coefficients
from atrophygraph.discovery.proxy.linear_algebra import add_to_diagonal, invert_cholesky_factor, project_out
from atrophygraph.discovery.proxy.moments import Moments, sum_by_subject
from atrophygraph.discovery.proxy.priors import compute_self_term_sd
from atrophygraph.discovery.proxy.regression import Fit, Regression


def compute_reversal_z(regression: Regression, fit: Fit) -> np.ndarray:
    """Return the z of each selected term of `fit` in the antisymmetric moments, and 0 for the other terms."""
    z = np.zeros(fit.z.shape)
    if not fit.active_set.any():
        return z
    d = len(fit.offsets)
    prior_mean, prior_sd = _get_onset_prior(regression.equations.moments, fit)
    log_onsets = prior_mean
    for _ in range(constants.MAX_ONSET_ITERATIONS):
        system = _AntisymmetricSystem(regression, fit, log_onsets, prior_mean, prior_sd)
        step = np.clip(system.covariance[-d:] @ system.scores, -1, 1)
        if step @ step < d * constants.ONSET_TOLERANCE**2:
            break
        log_onsets = log_onsets + step
    z[fit.active_set] = system.compute_z()
    return z


def _get_onset_prior(moments: Moments, fit: Fit) -> tuple[np.ndarray, float]:
    """Return the prior mean and SD of the log onsets: around the fitted ones if scan error is known, else equal."""
    onsets = fit.coefficients[HISTORY].diagonal()
    typical_onset = onsets.mean()
    if not moments.has_error_estimate or typical_onset * constants.KNOWN_LOG_ONSET_SD < 1 / np.sqrt(moments.n):
        return np.zeros(len(onsets)), constants.LOG_ONSET_SD
    log_onsets = np.log(np.maximum(onsets / moments.change_scale, 1 / 2))  # at least half of the follow-up
    return log_onsets - log_onsets.mean(), constants.KNOWN_LOG_ONSET_SD


class _AntisymmetricSystem:
    """Normal equations for the selected terms, then the self terms, then the log onsets.

    Each term changes the moments by the outer product of a column of `row_vectors` and one of `column_vectors`. Both
    sides are weighted by one metric, so that nothing of size series by pairs of regions is built.
    """

    def __init__(
        self, regression: Regression, fit: Fit, log_onsets: np.ndarray, onset_mean: np.ndarray, onset_sd: float
    ) -> None:
        self.moments = moments = regression.equations.moments
        d, identity = moments.region_count, np.eye(moments.region_count)
        self.level_weights = level_weights = np.exp(-log_onsets) / moments.change_scale
        self.edges, self.history = fit.coefficients * fit.active_set
        self.edges += initialize_coefficients(moments)[EDGE]
        level_by_rate = moments.cross_covariance - moments.true_level_covariance @ self.edges
        slope_by_rate = moments.true_slope_covariance - moments.cross_covariance.T @ self.edges
        self.covariances = level_weights[:, None] * (level_by_rate - self.history @ slope_by_rate)

        factors, rates = regression.factors, regression.equations.rate_covariance
        levels = moments.level_covariance * np.outer(level_weights, level_weights)
        self.shared_fraction = np.trace(self.covariances) / np.trace(rates)
        anatomy = regression.equations.anatomy_covariance * np.outer(level_weights, level_weights)
        metric = _compute_metric(moments.shrink(anatomy), moments.shrink(rates))
        onsets = fit.coefficients[HISTORY].diagonal()[:, None]
        level_loadings = factors.level + onsets * factors.slope
        self.metric = project_out(np.hstack([level_weights[:, None] * level_loadings, factors.slope]), metric) @ metric

        shared = _estimate_shared_rates(self.covariances, levels, rates, moments.n)
        row_vectors = level_weights[:, None] * np.hstack([moments.true_level_covariance, identity])
        column_vectors = np.hstack([identity, slope_by_rate.T, shared / level_weights])
        kinds, rows, columns = np.nonzero(fit.active_set)
        self.estimates, regions = fit.coefficients[fit.active_set], np.arange(d)
        self.row_indices = rows = np.concatenate([kinds * d + rows, regions, d + regions])
        self.column_indices = columns = np.concatenate([kinds * d + columns, regions, 2 * d + regions])
        self.row_weights, self.column_weights = self.metric @ row_vectors, self.metric @ column_vectors

        crossed = (row_vectors.T @ self.column_weights)[rows][:, columns]
        information = (row_vectors.T @ self.row_weights)[rows][:, rows]
        information *= (column_vectors.T @ self.column_weights)[columns][:, columns]
        information -= crossed * crossed.T
        prior_sd = np.concatenate([self.estimates, compute_self_term_sd(moments), [onset_sd] * d])
        self.prior_variances = prior_sd**2 + 1e-12
        inverse_root = invert_cholesky_factor(add_to_diagonal(information * moments.n / 2, 1 / self.prior_variances))
        self.covariance = inverse_root.T @ inverse_root
        asymmetry = self.covariances - self.covariances.T
        self.scores = (self.row_weights.T @ asymmetry @ self.column_weights)[rows, columns] * moments.n / 2
        self.scores[-d:] -= (log_onsets - onset_mean) / onset_sd**2

    def compute_z(self) -> np.ndarray:
        """Return each selected term's z. It relies on the other terms' priors, but not on its own."""
        moments, count = self.moments, len(self.estimates)
        prior_weights = self.covariance.diagonal()[:count] / self.prior_variances[:count]
        contrasts = self.covariance[:, :count] / np.maximum(1 - prior_weights, constants.MIN_VARIANCE)
        prior_variances = (contrasts**2 / self.prior_variances[:, None] * (1 - np.eye(*contrasts.shape))).sum(axis=0)
        estimates = self.estimates + self.scores @ contrasts
        # The last term gives the variance as if the term were absent: a score test, which holds its level.
        variances = self._compute_sandwich_variances(contrasts) + prior_variances + estimates**2 / moments.n
        # Where the moments say nothing of a term, its first estimate must not pass for a confirmation.
        return np.where(prior_weights < 0.99, estimates / np.sqrt(variances), 0)

    def _compute_sandwich_variances(self, contrasts: np.ndarray) -> np.ndarray:
        """Return the variance of `scores @ contrasts`, clustered by subject and inflated by any overdispersion."""
        moments = self.moments
        row_count, d = moments.levels.shape
        influences, sums = [], np.zeros((3, d, d))
        row_weights, column_weights = self.row_weights.T[self.row_indices], self.column_weights.T[self.column_indices]
        for start in range(0, row_count, constants.BLOCK_SIZE):
            levels, slopes = (
                values[start : start + constants.BLOCK_SIZE].T for values in (moments.levels, moments.slopes)
            )
            rates = slopes - self.edges.T @ levels
            anatomy = self.level_weights[:, None] * (levels - self.history @ slopes) - self.shared_fraction * rates
            terms = (row_weights @ anatomy) * (column_weights @ rates)
            terms -= (row_weights @ rates) * (column_weights @ anatomy)
            influences.append(terms.T @ contrasts)
            anatomy, rates = self.metric @ anatomy, self.metric @ rates
            products = anatomy * rates
            sums += anatomy @ rates.T, anatomy**2 @ (rates**2).T, products @ products.T
        by_subject = sum_by_subject(np.vstack(influences), moments.trajectories.cohort.subject_ids)
        overdispersion = _estimate_overdispersion(sums, row_count / moments.n)
        return np.vecdot(by_subject, by_subject, axis=0) * (moments.n / 2 / row_count) ** 2 * overdispersion


def _compute_metric(anatomy: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the geometric mean of two inverse covariances, under which the moments are nearly uncorrelated."""
    whitening = invert_cholesky_factor(anatomy)
    eigenvalues, axes = np.linalg.eigh(whitening @ rates @ whitening.T)
    basis = whitening.T @ axes
    return basis / np.sqrt(eigenvalues) @ basis.T


def _estimate_shared_rates(covariances: np.ndarray, levels: np.ndarray, rates: np.ndarray, n: float) -> np.ndarray:
    """Denoise the symmetric part of `covariances`: a multiple of `rates`, and the entries that depart from that."""
    symmetric = (covariances + covariances.T) / 2
    scale = np.sqrt(np.maximum(symmetric.diagonal(), 0) / rates.diagonal())
    template = rates * np.outer(scale, scale)
    np.fill_diagonal(template, 0)
    template *= np.vdot(template, symmetric) / (np.vdot(template, template) + 1e-30)
    variances = np.outer(levels.diagonal(), rates.diagonal()) / n
    departs = (symmetric - template) ** 2 > constants.SIGNIFICANT_Z**2 * (variances + variances.T) / 4
    return np.where(departs, symmetric, template)


def _estimate_overdispersion(sums: np.ndarray, design_effect: float) -> float:
    """Return a lower bound on the factor by which the moments of pairs without an edge exceed their variance.

    Many weak confounders, such as unrecorded sites, show here and nowhere else.
    """
    moment, squares, products = sums
    variances = (squares + squares.T - 2 * products) * design_effect
    is_pair = np.tri(len(moment), k=-1, dtype=bool)
    chi_squares = np.sort((moment - moment.T)[is_pair] ** 2 / np.maximum(variances[is_pair], 1e-300))
    median = chi_squares[(len(chi_squares) - 1) // 2]
    return float(max(1.0, median / constants.MEDIAN_CHI_SQUARE / (1 + 5 / np.sqrt(len(chi_squares)))))
