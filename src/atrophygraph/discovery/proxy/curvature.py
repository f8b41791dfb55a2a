"""Test edges that act through acquired loss: the source's slope then predicts the target's curvature."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.equations import EDGE, HISTORY
from atrophygraph.discovery.proxy.linear_algebra import project_out
from atrophygraph.discovery.proxy.regression import Fit, Regression
from atrophygraph.stats.design_matrix import build_design_matrix


@dataclass(frozen=True)
class CurvatureEffects:
    """The regression of each curvature j on each true slope i, in the standard units of an edge's coefficient.

    A rate that two regions share, with an onset of its own, leaves the same history as an edge, but no curvature.
    """

    standard_errors: np.ndarray
    z: np.ndarray
    source_correlation: np.ndarray

    def condition_on(self, edges: np.ndarray, fit: Fit) -> Self:
        """Return the effects with the sources that `edges` gives each target adjusted for each other.

        Sources without support are eliminated backward, since adjusting for one would mask a correlated true source.
        """
        z, errors = self.z.copy(), self.standard_errors.copy()
        for target in np.flatnonzero(edges.sum(axis=0) > 1):
            sources = np.flatnonzero(edges[:, target])
            while len(sources):
                inverse = np.linalg.pinv(self.source_correlation[np.ix_(sources, sources)], hermitian=True)
                inflation = np.sqrt(inverse.diagonal())
                z[sources, target] = inverse @ self.z[sources, target] / inflation
                errors[sources, target] = self.standard_errors[sources, target] * inflation
                support = combine_one_sided(z[sources, target], -fit.z[HISTORY, target, sources])
                if support.min() > constants.SIGNIFICANT_Z:
                    break
                sources = np.delete(sources, support.argmin())
        return replace(self, standard_errors=errors, z=z)

    @property
    def effects(self) -> np.ndarray:
        return self.z * self.standard_errors

    @property
    def asymmetry_z(self) -> np.ndarray:
        """The z by which i -> j exceeds j -> i. A shared rate that accelerates by itself cancels in it."""
        return (self.z - self.z.T) / np.sqrt(2)

    def has_pooled_support(self, fit: Fit) -> bool:
        """Return whether the selected histories curve, on the whole, as edges would."""
        # An edge that began after its target's onset, and that speeds up loss, has a negative history.
        weights = (np.maximum(-fit.z[HISTORY] - constants.SCREENING_Z, 0) * fit.active_set[HISTORY]).T
        return bool(np.vdot(weights, self.asymmetry_z) > constants.MIN_POOLED_Z * np.linalg.norm(weights))

    def combine(self, fit: Fit) -> np.ndarray:
        """Return the z of every edge from its history in `fit` and its curvature, which are independent."""
        return combine_one_sided(self.z, -fit.z[HISTORY].T)

    def find_supported(self, has_pooled_support: bool) -> np.ndarray:
        """Return the mask of the edges whose curvature is significant alone, or agrees with a significant pool."""
        is_significant = np.minimum(self.z, self.asymmetry_z) > constants.SIGNIFICANT_Z
        return is_significant | ((self.z > constants.MIN_CURVATURE_Z) & has_pooled_support)


def combine_one_sided(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the z of the likelihood ratio test that either of two independent z-scores has a positive mean.

    Its null distribution is a mixture of chi-squares with 0, 1 and 2 degrees of freedom, weighted 1:2:1.
    """
    size = np.hypot(np.maximum(first, 0), np.maximum(second, 0))
    return -ndtri_exp(np.logaddexp(log_ndtr(-size), -(size**2) / 2 - np.log(4)))


def estimate_curvature_effects(regression: Regression, fit: Fit) -> CurvatureEffects:
    """Return the effects on curvature, or none if there is no third visit or `fit` has no history to test."""
    moments, zeros = regression.equations.moments, np.zeros(fit.z.shape[1:])
    trajectories = moments.trajectories
    if trajectories.error_covariance is None or not fit.active_set[HISTORY].any():
        return CurvatureEffects(zeros + 1, zeros, np.eye(len(zeros)))
    curvature, weights = trajectories.fit_curvature()
    rows = weights > 0
    weights = (weights * trajectories.scans.quality)[rows]
    design = build_design_matrix(trajectories.cohort.covariates[rows], weights)
    slopes, curvature = (
        design.residualize(values[rows] * np.sqrt(weights)[:, None] / moments.slope_scale)
        for values in (trajectories.slope, curvature)
    )
    slope_ratio = moments.slope_scale / moments.level_scale
    curvature -= slopes * slope_ratio @ (fit.coefficients[EDGE] * fit.active_set[EDGE])  # edges through total volume
    precision = np.linalg.inv(moments.shrink(curvature.T @ curvature))
    precision = project_out(regression.factors.slope, precision) @ precision
    error_factors = 1 / (trajectories.time_variation * trajectories.scans.quality)
    slope_error = trajectories.error_covariance / np.outer(moments.slope_scale, moments.slope_scale)
    slope_error *= weights @ error_factors[rows]
    # The best linear predictor of each true slope from all observed ones is a stronger instrument than its own.
    predictor = np.eye(len(zeros)) - np.linalg.solve(moments.shrink(slopes.T @ slopes), slope_error)
    predictor = regression.rate_projection @ predictor
    sources, targets = slopes @ predictor, curvature @ precision
    scores, score_sd = sources.T @ targets, np.sqrt((sources**2).T @ targets**2) + 1e-300

    variances = np.vecdot(sources, slopes, axis=0)
    true_variances = variances - np.vecdot(predictor, slope_error, axis=0)
    true_variances = np.maximum(true_variances, constants.MIN_RATE_VARIANCE * variances)
    unit = np.outer(moments.level_scale / moments.slope_scale / true_variances, 1 / precision.diagonal())
    norms = np.linalg.norm(sources, axis=0) + 1e-300
    return CurvatureEffects(score_sd * np.abs(unit), scores / score_sd, sources.T @ sources / np.outer(norms, norms))
