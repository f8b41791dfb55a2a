"""Summarize each series of scans by the level, slope and curvature of every region at the true dates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from atrophygraph.core.cohort import INTERVAL_COLUMN, SCANNER_CHANGE_COLUMN, LongitudinalCohort
from atrophygraph.core.errors import InputError
from atrophygraph.stats.design_matrix import DesignMatrix, build_design_matrix
from atrophygraph.stats.scan_cleaning import CleanScans, clean_scans

MIN_SERIES_COUNT = 3  # Numerical: a variance around a fitted mean needs this many.
MIN_VARIANCE_FRACTION = 0.05  # Tuned: floor on a slope's variance, relative to the mean, which bounds the weights.
# Derived: of a series' time variation, that a region's measured cells must hold. A slope from less is extrapolated so
# far that it adds more variance than information.
MIN_MEASURED_VARIATION = 0.3


@dataclass(frozen=True, eq=False)
class Trajectories:
    """A least-squares polynomial in time for each series and region.

    Attributes
    ----------
    scans : CleanScans
        The scans that were fitted, after transformation and outlier removal, with missing cells imputed.
    level : ndarray of shape (series, regions)
        The value at the series' mean time. Its scan error is uncorrelated with that of `slope`.
    slope : ndarray of shape (series, regions)
        Change per year, in percent where `scans.is_percent`. Atrophy is negative.
    missing_mask : ndarray of bool, shape (series, regions)
        Where the measured values span too little of the series, so that `slope` is the region's mean.
    measured_counts, measured_variation : ndarray of shape (series, regions), or (series, 1) without missing cells
        The number of measured values and their time variation.
    mean_years, time_variation : ndarray of shape (series,)
        The mean time since the first scan, and the sum of squared deviations from it.
    weights : ndarray of shape (series,)
        The precision of each series' slopes, with a mean of 1.
    extra_terms : dict
        The length of follow-up and the scanner changes, as blocks of the design matrix.
    """

    scans: CleanScans
    level: np.ndarray
    slope: np.ndarray
    missing_mask: np.ndarray
    measured_counts: np.ndarray
    measured_variation: np.ndarray
    mean_years: np.ndarray
    time_variation: np.ndarray
    weights: np.ndarray
    extra_terms: dict[str, np.ndarray]

    @cached_property
    def design(self) -> DesignMatrix:
        """The design matrix of the covariates and `extra_terms`, for `weights`."""
        return build_design_matrix(self.cohort.covariates, self.weights, self.extra_terms)

    @property
    def cohort(self) -> LongitudinalCohort:
        """The fitted series, with their `covariates` and `subject_ids`, and the cleaned values as `volumes`."""
        return self.scans.cohort

    def adjust(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (series, columns) times the root of the weights, less the part that `design` explains."""
        return self.design.residualize(values * np.sqrt(self.weights)[:, None])

    @cached_property
    def centered_years(self) -> np.ndarray:
        """Each scan's time from its series' mean time, shape (scans,)."""
        return self.cohort.years - self.mean_years[self.cohort.series_indices]

    @cached_property
    def error_covariance(self) -> np.ndarray | None:
        """The covariance of one scan's error, from the residuals. None if few series have three visits."""
        cohort = self.cohort
        degrees_of_freedom = cohort.visit_counts - 2
        if degrees_of_freedom.sum() < cohort.series_count / 4:
            return None
        series = cohort.series_indices
        residuals = cohort.volumes - self.level[series]
        residuals -= self.centered_years[:, None] * self.slope[series]
        residuals *= np.sqrt(self.scans.quality)[series, None]
        total = degrees_of_freedom @ self.scans.quality
        # An imputed cell has no residual, so each region has only a fraction of the degrees of freedom.
        measured = self.scans.quality @ np.maximum(self.measured_counts - 2 + self.missing_mask, 0)
        fractions = np.maximum(measured, 1) / total
        covariance = residuals.T @ residuals / total / np.outer(fractions, fractions)
        np.fill_diagonal(covariance, covariance.diagonal() * fractions)
        return covariance

    def fit_curvature(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the second derivatives (series, regions), and their precision (series,) per unit of error variance.

        Both are 0 for a series of two scans.
        """
        cohort, time = self.cohort, self.centered_years
        series = cohort.series_indices
        skew = np.bincount(series, time**3) / self.time_variation
        quadratic = (time**2 - (self.time_variation / cohort.visit_counts)[series] - skew[series] * time) / 2
        quadratic[cohort.visit_counts[series] < 3] = 0
        precision = np.bincount(series, quadratic**2)
        contrast = _build_series_sum(cohort, quadratic / np.maximum(precision, 1e-12)[series])
        return contrast @ cohort.volumes, precision


def fit_trajectories(cohort: LongitudinalCohort) -> Trajectories:
    """Clean the scans and fit a line to each series and region. Two visits give their mean and their difference."""
    scans = clean_scans(cohort)
    cohort = scans.cohort
    if cohort.series_count < MIN_SERIES_COUNT:
        raise InputError(f"only {cohort.series_count} subjects have two usable scans on different dates.")
    series = cohort.series_indices
    mean_years = np.bincount(series, cohort.years) / cohort.visit_counts
    time = cohort.years - mean_years[series]
    time_variation = np.bincount(series, time**2)
    values, missing_mask, counts, variation = _impute_cells(cohort, time, time_variation)
    to_level = _build_series_sum(cohort, 1 / cohort.visit_counts[series])
    to_slope = _build_series_sum(cohort, time / time_variation[series])
    level, slope = to_level @ values, to_slope @ values

    weights = scans.quality / _estimate_slope_variance(slope, time_variation)
    weights /= weights.mean()
    terms = {}
    if np.ptp(mean_years) > 0:
        terms[INTERVAL_COLUMN] = mean_years[:, None] / mean_years.mean()
    if scans.scanner_indicators.shape[1]:
        terms[SCANNER_CHANGE_COLUMN] = to_slope @ scans.scanner_indicators
    scans = replace(scans, cohort=replace(cohort, volumes=values))
    return Trajectories(
        scans, level, slope, missing_mask, counts, variation, mean_years, time_variation, weights, terms
    )


def _build_series_sum(cohort: LongitudinalCohort, coefficients: np.ndarray) -> csr_array:
    """Return the matrix (series, scans) that sums each series' scans with the given `coefficients`."""
    scan_count = len(coefficients)
    row_starts = np.append(cohort.first_rows, scan_count)
    return csr_array((coefficients, np.arange(scan_count), row_starts), shape=(cohort.series_count, scan_count))


def _impute_cells(
    cohort: LongitudinalCohort, time: np.ndarray, time_variation: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fill each NaN from the line through its series' other values.

    Returns the values, and the `missing_mask`, `measured_counts` and `measured_variation` of `Trajectories`.
    """
    is_missing = np.isnan(cohort.volumes)
    missing_mask = np.zeros((cohort.series_count, is_missing.shape[1]), dtype=bool)
    if not is_missing.any():
        return cohort.volumes, missing_mask, cohort.visit_counts[:, None], time_variation[:, None]
    values, is_measured = np.where(is_missing, 0, cohort.volumes), (~is_missing).astype(float)
    sums = [_build_series_sum(cohort, time**power) for power in range(3)]
    count, time_sum, square_sum = (matrix @ is_measured for matrix in sums)
    mean_time, mean_value = time_sum / np.maximum(count, 1), sums[0] @ values / np.maximum(count, 1)
    variation = square_sum - time_sum * mean_time
    missing_mask = variation < MIN_MEASURED_VARIATION * time_variation[:, None]
    products = (sums[1] @ values - time_sum * mean_value) * ~missing_mask
    mean_slope = products.sum(axis=0) / np.maximum(np.vecdot(variation, ~missing_mask, axis=0), 1e-9)
    slope = np.where(missing_mask, mean_slope, products / np.maximum(variation, 1e-9))
    level = mean_value - slope * mean_time
    level = np.where(count > 0, level, (level * count).sum(axis=0) / np.maximum(count.sum(axis=0), 1))
    rows, columns = np.nonzero(is_missing)
    cells = cohort.series_indices[rows], columns
    values[rows, columns] = level[cells] + time[rows] * slope[cells]
    return values, missing_mask, count, variation


def compute_whitened_norms(values: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the squared Mahalanobis norm of each row of the centered `values`, with `covariance` regularized."""
    ridge = covariance.diagonal() * len(covariance) / len(values) + 1e-100
    return np.vecdot(values @ np.linalg.inv(covariance + np.diag(ridge)), values)


def _estimate_slope_variance(slope: np.ndarray, time_variation: np.ndarray) -> np.ndarray:
    """Return each series' relative slope variance, modeled as `rate variance + error variance / time_variation`.

    Both parts are those of the whitened slopes: what many regions share is regressed out later, and adds no noise.
    """
    if np.ptp(time_variation) < 1e-6 * time_variation.max():
        return np.ones(len(slope))
    weights = time_variation / (time_variation + time_variation.mean())
    weighted = (slope - weights @ slope / weights.sum()) * np.sqrt(weights)[:, None]
    observed = compute_whitened_norms(weighted, weighted.T @ weighted) / weights
    terms = np.column_stack([np.ones(len(slope)), time_variation.mean() / time_variation])
    variance = terms.mean(axis=1)
    for _ in range(2):
        components = np.linalg.lstsq(terms / variance[:, None], observed / variance)[0].clip(1e-300)
        variance = terms @ np.maximum(components / components.sum(), MIN_VARIANCE_FRACTION)
    return variance
