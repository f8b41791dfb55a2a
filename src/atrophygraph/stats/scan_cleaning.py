"""Prepare scans for a trajectory fit: percent units, scanner offsets removed, failed scans and outliers masked.

Every step is symmetric in time, so none can create a direction of effect.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import InputError
from atrophygraph.stats.robust import estimate_location_scale

MAX_VALUE_Z = 15.0  # Tuned: robust SDs from the region's median beyond which a value is a placeholder or a typo.
MAX_SCAN_Z = 3.0  # Tuned on `clinic`: root mean square, over regions, of the robust z of change at a failed scan.
MAX_CELL_Z = 5.0  # Tuned on `clinic`: robust z of one region's change at a failed cell.
MAX_LOG_VARIATION = 30.0  # Tuned: median coefficient of variation, in percent, up to which volumes are log-transformed.
MAX_NONPOSITIVE_FRACTION = 0.01  # Tuned: a measure with more values at or below 0 has no percent scale.
MIN_SCANNER_SERIES = 3  # Numerical: series needed to estimate a scanner's offset. Its scans are dropped otherwise.
INTERVAL_BIN_COUNT = 4  # Numerical: quantile bins of the interval, within which changes are standardized.
MIN_BIN_SIZE = 30  # Numerical: steps per bin that give a stable median.


@dataclass(frozen=True, eq=False)
class CleanScans:
    """The usable scans of a cohort.

    Attributes
    ----------
    cohort : LongitudinalCohort
        Its `volumes` are deviations from each region's median, and NaN where missing or masked.
    series : ndarray of int
        The index of each remaining series in the input cohort.
    is_percent : ndarray of bool, shape (regions,)
        True where values are in percent (100 times the logarithm, or percent of the median), False for input units.
    is_logarithmic : ndarray of bool, shape (regions,)
        True where values are 100 times the logarithm.
    unit : ndarray of shape (regions,)
        Input units per unit of the values, where those are not logarithmic.
    quality : ndarray of shape (series,)
        1 for a series with ordinary noise, and the inverse of its relative variance for a noisier one.
    scanner_indicators : ndarray of shape (scans, labels)
        1 where a scan has that label in `scanner_changes`.
    visit_correlation : float
        The median over regions of the robust correlation between consecutive visits.
    """

    cohort: LongitudinalCohort
    series: np.ndarray
    is_percent: np.ndarray
    is_logarithmic: np.ndarray
    unit: np.ndarray
    quality: np.ndarray
    scanner_indicators: np.ndarray
    visit_correlation: float
    failed_scan_count: int
    failed_cell_count: int
    missing_cell_count: int


def clean_scans(cohort: LongitudinalCohort) -> CleanScans:
    """Return the scans that a trajectory can be fitted to. A failed scan costs its series that visit only."""
    values, scale, (is_percent, is_logarithmic, unit) = _transform_values(cohort.volumes)
    indicators, is_usable = _encode_scanners(cohort)
    is_usable &= ~np.isnan(values).all(axis=1)
    series = np.arange(cohort.series_count)
    cohort, series, rows = _select_scans(replace(cohort, volumes=values), series, is_usable)
    indicators, values = indicators[rows], cohort.volumes
    if not len(series):
        raise InputError("no subject has two usable scans on different dates. Check the dates and the empty cells.")

    starts = np.flatnonzero(np.diff(cohort.series_indices) == 0)  # the earlier row of each step between two visits
    intervals = np.diff(cohort.years)[starts]
    if indicators.shape[1]:
        values -= indicators @ _estimate_scanner_offsets(values, indicators, starts, intervals)
    squares, step_scale = _standardize_steps(values[starts + 1] - values[starts], intervals)
    noise, noise_limit = _measure_step_noise(squares)
    is_failed_step = noise > noise_limit
    is_failed = _locate_failures(is_failed_step[:, None], starts, len(values))[:, 0]
    failed_cell_count = _mask_failed_cells(values, (squares > MAX_CELL_Z**2) & ~is_failed_step[:, None], starts)

    step_series = cohort.series_indices[starts]
    noise_sum, step_count = (np.bincount(step_series, terms * ~is_failed_step) for terms in (noise, 1.0))
    quality = 1 / np.maximum(noise_sum / np.maximum(step_count, 1), 1)
    cohort, remaining, rows = _select_scans(cohort, np.arange(len(series)), ~is_failed)
    return CleanScans(
        cohort=cohort,
        series=series[remaining],
        is_percent=is_percent,
        is_logarithmic=is_logarithmic,
        unit=unit,
        quality=quality[remaining],
        scanner_indicators=indicators[rows],
        visit_correlation=float(np.median(1 - (step_scale / scale) ** 2 / 2)),
        failed_scan_count=int(is_failed.sum()),
        failed_cell_count=failed_cell_count,
        missing_cell_count=int(np.isnan(cohort.volumes).sum()),
    )


def _transform_values(volumes: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
    """Return centered values without outliers, their robust SD, and `is_percent`, `is_logarithmic` and `unit`."""
    median, scale = estimate_location_scale(volumes)
    values = volumes - median
    values[np.abs(values) > MAX_VALUE_Z * scale] = np.nan
    is_percent = median > 0
    if is_percent.any():
        is_percent &= (values <= -median).mean(axis=0) <= MAX_NONPOSITIVE_FRACTION
    unit = np.where(is_percent, median / 100, 1)
    values /= unit
    scale /= unit
    # Regions are transformed alike, since a mixture of scales would make their shared rates nonlinear.
    is_logarithmic = is_percent & (is_percent.any() and np.median(scale[is_percent]) < MAX_LOG_VARIATION)
    if is_logarithmic.any():
        values[(values <= -100) & is_logarithmic] = np.nan
        values = np.where(is_logarithmic, 100 * np.log1p(values * (is_logarithmic / 100)), values)
    return values, scale, (is_percent, is_logarithmic, unit)


def _encode_scanners(cohort: LongitudinalCohort) -> tuple[np.ndarray, np.ndarray]:
    """Return an indicator for each scanner label that enough series share, and the mask of scans it can correct."""
    is_changed = cohort.scanner_changes != ""
    if not is_changed.any():
        return np.zeros((len(is_changed), 0)), ~is_changed
    codes = pd.factorize(cohort.scanner_changes)[0]
    series_counts = pd.Series(cohort.series_indices[is_changed]).groupby(codes[is_changed]).nunique()
    indicators = codes[:, None] == series_counts.index[series_counts >= MIN_SCANNER_SERIES].to_numpy()
    return indicators.astype(float), ~is_changed | indicators.any(axis=1)


def _select_scans(
    cohort: LongitudinalCohort, series: np.ndarray, inclusion_mask: np.ndarray
) -> tuple[LongitudinalCohort, np.ndarray, np.ndarray | slice]:
    """Return the included scans of the series that still span two dates, their entries of `series`, and their rows."""
    first_day = np.minimum.reduceat(np.where(inclusion_mask, cohort.days, np.inf), cohort.first_rows)
    last_day = np.maximum.reduceat(np.where(inclusion_mask, cohort.days, -np.inf), cohort.first_rows)
    has_interval = last_day > first_day
    inclusion_mask = inclusion_mask & has_interval[cohort.series_indices]
    if inclusion_mask.all():
        return cohort, series, slice(None)
    return cohort.select_scans(inclusion_mask), series[has_interval], inclusion_mask


def _estimate_scanner_offsets(
    values: np.ndarray, indicators: np.ndarray, starts: np.ndarray, intervals: np.ndarray
) -> np.ndarray:
    """Return the offset (labels, regions) of each scanner label: the change at a switch beyond the mean rate."""
    terms = np.column_stack([intervals, indicators[starts + 1] - indicators[starts]])
    steps, solver = values[starts + 1] - values[starts], np.linalg.pinv(terms)
    coefficients = solver @ np.nan_to_num(steps)
    for _ in range(3):  # expectation-maximization for the missing steps
        coefficients += solver @ np.nan_to_num(steps - terms @ coefficients)
    return coefficients[1:]


def _standardize_steps(steps: np.ndarray, intervals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared robust z of each change among those over similar `intervals`, and the typical robust SD."""
    bin_count = min(INTERVAL_BIN_COUNT, len(steps) // MIN_BIN_SIZE) if np.ptp(intervals) > 0 else 1
    if bin_count < 2:
        median, scale = estimate_location_scale(steps)
        return ((steps - median) / scale) ** 2, scale
    ordered = np.sort(intervals)
    bins = np.searchsorted(ordered, intervals) * bin_count // len(steps)
    scales = []
    for index in np.unique(bins):
        rows = bins == index
        median, scale = estimate_location_scale(steps[rows] if rows.sum() >= MIN_BIN_SIZE / 2 else steps)
        steps[rows] = ((steps[rows] - median) / scale) ** 2
        scales.append(scale)
    return steps, np.median(scales, axis=0)


def _measure_step_noise(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's mean squared z relative to the upper end of its chance range, and the limit of a failure."""
    is_missing = np.isnan(squares)
    cell_counts = np.maximum(squares.shape[1] - is_missing.sum(axis=1), 1)
    capped = np.minimum(squares, MAX_CELL_Z**2)
    capped[is_missing] = 0
    chance_limit = 1 + 3 * np.sqrt(2 / cell_counts)
    return capped.sum(axis=1) / cell_counts / chance_limit, np.maximum(MAX_SCAN_Z**2 / chance_limit, 3)


def _locate_failures(is_failed_step: np.ndarray, starts: np.ndarray, scan_count: int) -> np.ndarray:
    """Return the scans (scans, columns) that explain the failed steps.

    A scan between two failed steps explains both. Any other failed step is attributed to its scans that end a series.
    """
    failure_counts = np.zeros((scan_count, is_failed_step.shape[1]), dtype=np.int8)
    failure_counts[starts] += is_failed_step
    failure_counts[starts + 1] += is_failed_step
    is_failed = failure_counts == 2
    is_unexplained = is_failed_step & ~is_failed[starts] & ~is_failed[starts + 1]
    is_endpoint = np.bincount(np.append(starts, starts + 1), minlength=scan_count) == 1
    for rows in (starts, starts + 1):
        is_failed[rows] |= is_unexplained & is_endpoint[rows, None]
    return is_failed


def _mask_failed_cells(values: np.ndarray, is_failed_step: np.ndarray, starts: np.ndarray) -> int:
    """Set failed cells of `values` to NaN and count them. Of a step's two cells, the less extreme one is kept."""
    if not is_failed_step.any():
        return 0
    is_failed = _locate_failures(is_failed_step, starts, len(values))
    steps, columns = np.nonzero(is_failed_step & is_failed[starts] & is_failed[starts + 1])
    rows = starts[steps]
    is_failed[rows + (np.abs(values[rows, columns]) > np.abs(values[rows + 1, columns])), columns] = False
    values[is_failed] = np.nan
    return int(is_failed.sum())
