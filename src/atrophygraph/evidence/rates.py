"""What the controls and the power calculation derive from a cohort's fitted trajectories."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.stats.robust import estimate_location_scale
from atrophygraph.stats.trajectories import Trajectories

# The variance of a scan's error over that of a true annual rate, (1.5 / 0.8)^2. Assumed where two visits cannot tell.
ERROR_TO_RATE_RATIO = 3.5
MAX_ROBUST_Z = 5.0
ERROR_RIDGE = 0.01  # keeps the error covariance invertible where there are few residuals


def add_lines(
    cohort: LongitudinalCohort, trajectories: Trajectories, level: np.ndarray, slope: np.ndarray
) -> LongitudinalCohort:
    """Add a line to each series and region of `cohort`, to which `trajectories` were fitted.

    `level` and `slope` have the shape and units of those of `trajectories`. Dates, missing values, scanner changes
    and failed scans stay as they are, and so do the series that the fit dropped.
    """
    scans, series = trajectories.scans, cohort.series_indices
    lines = np.zeros((2, cohort.series_count, len(cohort.regions)))
    lines[:, scans.series] = level, slope
    centered_years = cohort.years - (np.bincount(series, cohort.years) / cohort.visit_counts)[series]
    shifts = lines[0, series] + centered_years[:, None] * lines[1, series]
    factors = np.exp(shifts * (scans.is_logarithmic / 100))
    return replace(cohort, volumes=cohort.volumes * factors + shifts * (scans.unit * ~scans.is_logarithmic))


def compute_residuals(trajectories: Trajectories, values: np.ndarray) -> np.ndarray:
    """Return `values` (series, columns) less their weighted regression on the covariates."""
    return trajectories.adjust(values) / np.sqrt(trajectories.weights)[:, None]


def compute_sd(trajectories: Trajectories, values: np.ndarray) -> np.ndarray:
    """Return the weighted SD of each column of `values` (series, columns) around its mean."""
    weights = trajectories.weights
    return np.sqrt(weights @ (values - weights @ values / len(weights)) ** 2 / len(weights))


def predict_true_slopes(trajectories: Trajectories) -> np.ndarray:
    """Return the best linear unbiased predictor of each series' residual slopes without scan error."""
    slope, variation = compute_residuals(trajectories, trajectories.slope), trajectories.time_variation[:, None]
    if (error := trajectories.error_covariance) is None:
        return slope * variation / (variation + ERROR_TO_RATE_RATIO)
    observed = (slope.T * trajectories.weights) @ slope / len(slope)
    error = error + np.diag(ERROR_RIDGE * error.diagonal() + 1e-9 * observed.diagonal() + 1e-30)
    # In this basis the errors are white and the true slopes uncorrelated, so each component shrinks on its own.
    variances, basis = eigh(observed, error)
    true_variances = np.maximum(variances - np.mean(trajectories.weights / trajectories.time_variation), 0)
    return (slope @ basis * true_variances / (true_variances + 1 / variation)) @ (basis.T @ error)


def winsorize(values: np.ndarray) -> np.ndarray:
    """Center each column on its median, clip it at MAX_ROBUST_Z, and replace NaN by 0."""
    median, scale = estimate_location_scale(values)
    return np.nan_to_num(np.clip(values - median, -MAX_ROBUST_Z * scale, MAX_ROBUST_Z * scale))
