"""Find failed segmentations by comparing each scan, and each change between scans, with the cohort.

A scan fails only when it is both far from the cohort and beyond what anatomy or disease can do. The first condition
spares noisy cohorts, and the second spares the sickest subjects in precise ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import DAYS_PER_YEAR
from atrophygraph.core.errors import InputError
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.settings import QualitySettings
from atrophygraph.preprocessing.exclusions import Exclusion
from atrophygraph.stats.robust import MAD_TO_SD, compute_mad, compute_row_medians

MIN_SCANS = 6  # to estimate what is typical
MAX_Z = 6.0  # robust standard deviations
MIN_SIZE_RATIO = 0.6  # a small head with severe disease stays above this fraction of the median
MAX_SIZE_SCALE = 0.25  # SD of log size; heads differ by about 0.1, so a larger one means that these are no volumes
MAX_OVERLAP_DROP = 0.1
MAX_CHANGE, MAX_CHANGE_PER_YEAR = 0.10, 0.04  # of the whole brain's log volume
UNKNOWN_INTERVAL_YEARS = 2.0
MAX_UNEVEN_FRACTION = 0.4  # of the limit on change: how far the median region may stray from the whole brain
MAX_SLOW_CHANGE = 0.08  # volumes change by less than this in the median region; simulated series change by more
MIN_REGIONS = 10  # among fewer, disease can take them all
MAX_SAMPLE_SIZE = 5_000  # rows from which a typical value is estimated
LOG_FLOOR = np.log(1e-3)
SATURATION_TOLERANCE = 0.02  # a probability map peaks this close to 1, after rounding and interpolation


def compute_log_ratios(volumes: np.ndarray) -> np.ndarray | None:
    """Return each value's log ratio to its region's median, or None if the values cannot be volumes."""
    if (volumes < 0).any() or np.count_nonzero(~np.isnan(volumes).all(axis=1)) < MIN_SCANS:
        return None
    medians = compute_row_medians(volumes.T.copy())
    with np.errstate(divide="ignore"):
        logs = np.log(volumes / np.where(medians > 0, medians, np.nan))
    return None if np.isnan(logs).all() else np.maximum(logs, LOG_FLOOR)


def validate_modulation(checks: pd.DataFrame) -> None:
    """Reject a cohort of probability maps. Modulation pushes some voxel of nearly every real map well past 1."""
    maxima = checks["maximum"].dropna()
    if len(maxima) and (
        maxima.quantile(0.9, "lower") <= 1 + SATURATION_TOLERANCE or _is_saturated(maxima).mean() >= 0.5
    ):
        raise InputError(
            f"the {len(maxima)} maps peak at {maxima.median():.3g} in the median, so they look unmodulated, and their "
            "sums are not volumes. Use modulated maps (mwc1*, mwp1*). If these are modulated, set input.kind to "
            "modulated."
        )


def _is_saturated(maxima: pd.Series) -> pd.Series:
    return (maxima - 1).abs() <= SATURATION_TOLERANCE


def check_maps(checks: pd.DataFrame, is_usable: np.ndarray) -> np.ndarray:
    """Exclude the usable maps that overlap the atlas poorly, or that are unmodulated among modulated ones."""
    exclusions = np.full(len(checks), None)
    if is_usable.sum() < MIN_SCANS:
        return exclusions
    overlap, maxima = checks["overlap"].to_numpy(dtype=float), checks["maximum"].astype(float)
    median = np.median(overlap[is_usable])
    for row in np.flatnonzero(median - overlap > max(MAX_OVERLAP_DROP, MAX_Z * compute_mad(overlap[is_usable]))):
        reason = f"Poor overlap with the atlas: {overlap[row]:.0%} of the map, against a median of {median:.0%}"
        exclusions[row] = Exclusion(ExclusionCode.POOR_OVERLAP, reason)
    if (peak := maxima[is_usable].median()) > 1.25:
        reason = f"Unmodulated map: it peaks at 1, and the others at {peak:.3g} in the median"
        exclusions[_is_saturated(maxima).to_numpy()] = Exclusion(ExclusionCode.INVALID_IMAGE, reason)
    return exclusions


def check_totals(log_sizes: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """Exclude the scans whose overall size is implausible beside the usable ones."""
    exclusions = np.full(len(log_sizes), None)
    if is_usable.sum() >= MIN_SCANS and (scale := compute_mad(log_sizes[is_usable])) < MAX_SIZE_SCALE:
        excess = log_sizes - np.nanmedian(log_sizes[is_usable])
        for row in np.flatnonzero(is_usable & (np.abs(excess) > max(-np.log(MIN_SIZE_RATIO), 5 * scale))):
            reason = f"Implausible total: {np.exp(excess[row]):.0%} of the cohort's median"
            exclusions[row] = Exclusion(ExclusionCode.IMPLAUSIBLE_TOTAL, reason)
    return exclusions


def get_change_limits(interval_days: np.ndarray) -> np.ndarray:
    """Return the largest plausible change of the whole brain's log volume over each interval."""
    return MAX_CHANGE + MAX_CHANGE_PER_YEAR * np.nan_to_num(interval_days / DAYS_PER_YEAR, nan=UNKNOWN_INTERVAL_YEARS)


@dataclass(frozen=True)
class ChangeModel:
    """How a cohort's log volumes change between visits: by region, as a whole, and unevenly."""

    medians: np.ndarray
    regional_scales: np.ndarray
    global_scale: float
    unevenness: float

    @classmethod
    def fit(cls, changes: np.ndarray) -> Self | None:
        """Fit `changes` (pairs, regions); None if there are too few pairs, or they change faster than brains do."""
        if len(changes) < MIN_SCANS / 2 or np.isnan(changes).all():
            return None
        changes = changes[:: 1 + len(changes) // MAX_SAMPLE_SIZE]
        medians = np.nan_to_num(compute_row_medians(changes.T))
        distances = np.abs(changes - medians)
        if (unevenness := float(np.nanmedian(compute_row_medians(distances)))) > MAX_SLOW_CHANGE:
            return None
        global_scale = compute_mad(compute_row_medians(changes - medians))
        return cls(medians, MAD_TO_SD * compute_row_medians(distances.T), global_scale, unevenness)

    def check_changes(self, changes: np.ndarray, interval_days: np.ndarray) -> np.ndarray:
        """Exclude the rows of `changes` that cannot be real."""
        limits, excess = get_change_limits(interval_days), changes - self.medians
        region_counts = np.count_nonzero(~np.isnan(changes), axis=1)
        has_many = region_counts >= MIN_REGIONS
        overall = compute_row_medians(excess)
        unevenness = compute_row_medians(np.abs(excess - overall[:, None]))
        is_gross = np.abs(excess) > np.maximum(4 * limits[:, None], MAX_Z * self.regional_scales)
        gross_counts = np.count_nonzero(is_gross, axis=1)
        failures = {
            "{count} regions differ grossly between the visits": has_many
            & (gross_counts >= np.maximum(3, 0.05 * region_counts)),
            "regions differ by {unevenness:.0%}, as two subjects' do": has_many
            & (unevenness > np.maximum(MAX_UNEVEN_FRACTION * limits, MAX_Z * self.unevenness)),
            "{overall:+.0%} across the brain between the visits": np.abs(overall)
            > np.maximum(np.where(has_many, limits, 3 * limits), MAX_Z * self.global_scale),
        }
        exclusions = np.full(len(changes), None)
        for template, is_failed in failures.items():
            for row in np.flatnonzero(is_failed):
                values = {"unevenness": np.expm1(unevenness[row]), "overall": np.expm1(overall[row])}
                details = template.format(count=gross_counts[row], **values)
                exclusions[row] = Exclusion(ExclusionCode.IMPLAUSIBLE_CHANGE, f"Implausible change: {details}")
        if self.unevenness > 0:
            is_copy = has_many & (np.count_nonzero(changes == 0, axis=1) == region_counts)
            reason = "Identical visits: one scan is probably a copy of the other"
            exclusions[is_copy] = Exclusion(ExclusionCode.IDENTICAL_VISITS, reason)
        return exclusions


def describe_growth(changes: np.ndarray) -> list[str]:
    """Warn where most brains grow, which is the one sign of swapped visits that the volumes themselves give."""
    overall = compute_row_medians(changes)
    grown_count, pair_count = int((overall > 0).sum()), len(overall)
    if grown_count - (overall < 0).sum() < max(pair_count / 3, 3.5 * np.sqrt(pair_count)):
        return []
    return [
        f"The volumes grow over {grown_count} of {pair_count} intervals. Unless that is expected, as in children, "
        "check that baseline and follow-up are not swapped: that would reverse every edge."
    ]


def validate_failure_count(failures: list[str], scan_count: int, quality: QualitySettings) -> None:
    """List every failure at once when there are too many for the rest of the cohort to be trusted."""
    if len(failures) > quality.max_failed_share * scan_count:
        raise InputError(
            f"{len(failures)} of {scan_count} scans are unreadable or fail the checks, more than "
            f"quality.max_failed_share ({quality.max_failed_share:g}) allows. Fix or remove them, or raise that "
            "setting to go on without them.\n" + "\n".join(f"  {failure}" for failure in failures)
        )
