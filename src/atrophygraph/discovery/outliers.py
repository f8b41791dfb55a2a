"""Remove the values and scans that are no measurements, before any method sees them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import format_count, format_list

MAX_DISTANCE = 20  # from the median, in ranges from the 10th to the 90th percentile: about 50 SD


def clean_cohort(cohort: LongitudinalCohort) -> tuple[LongitudinalCohort, np.ndarray, list[str]]:
    """Return the cleaned cohort, a mask of the series that remain, and notes on what was removed."""
    cohort, notes = _mask_outliers(cohort)
    is_link = np.diff(cohort.series_indices) == 0
    with np.errstate(invalid="ignore"):  # infinite values are rejected later, by region
        changes = np.abs(np.diff(cohort.volumes, axis=0))[is_link]
    largest_changes = np.fmax.reduce(changes, axis=1)
    is_copy = np.zeros(len(cohort.days), dtype=bool)
    is_copy[1:][is_link] = _find_copies(changes, largest_changes == 0)
    faults = {
        "no region has a value at two visits": _find_empty_scans(cohort, np.isnan(largest_changes).any()),
        "the follow-up is a copy of the visit before": is_copy,
        "every value repeats an earlier subject's": _find_duplicates(cohort, largest_changes)[cohort.series_indices],
    }
    inclusion_mask = np.ones(len(is_copy), dtype=bool)
    for cause, is_faulty in faults.items():
        # A fault of every series is the table's, and the validation explains it.
        if (count := (is_faulty & inclusion_mask).sum()) and _has_two_scans(cohort, inclusion_mask & ~is_faulty).any():
            notes.append(f"Left out {count:,} of {format_count(len(is_copy), 'scan')}, in which {cause}.")
            inclusion_mask &= ~is_faulty
    cleaned = cohort if inclusion_mask.all() else cohort.select_scans(inclusion_mask)
    return cleaned, _has_two_scans(cohort, inclusion_mask), notes


def _has_two_scans(cohort: LongitudinalCohort, inclusion_mask: np.ndarray) -> np.ndarray:
    return np.bincount(cohort.series_indices[inclusion_mask], minlength=cohort.series_count) >= 2


def _mask_outliers(cohort: LongitudinalCohort) -> tuple[LongitudinalCohort, list[str]]:
    ordered = cohort.volumes.T.copy()
    ordered.sort()
    last = np.maximum(ordered.shape[1] - 1 - np.isnan(ordered).sum(axis=1), 0)
    indices = np.array([0 * last, last // 10, last // 2, last - last // 10, last])
    minimum, low, median, high, maximum = ordered[np.arange(len(last)), indices]
    with np.errstate(invalid="ignore"):
        limits = np.where(high > low, MAX_DISTANCE * (high - low), np.inf)
        if not (np.maximum(maximum - median, median - minimum) > limits).any():
            return cohort, []
        is_outlier = (np.abs(cohort.volumes - median) > limits) & np.isfinite(cohort.volumes)
    names = format_list(cohort.regions[index] for index in np.flatnonzero(is_outlier.any(axis=0)))
    note = (
        f"Took {is_outlier.sum():,} of the values of {names} as missing: they lie over 50 SD from the rest, as a "
        "placeholder such as -9999 or a wrong unit does."
    )
    return replace(cohort, volumes=np.where(is_outlier, np.nan, cohort.volumes)), [note] * bool(names)


def _find_empty_scans(cohort: LongitudinalCohort, has_candidates: bool) -> np.ndarray:
    """Mark the scans that share no measured region with another scan of their series."""
    if not has_candidates:
        return np.zeros(len(cohort.days), dtype=bool)
    is_known = ~np.isnan(cohort.volumes)
    is_repeated = np.add.reduceat(is_known, cohort.first_rows, dtype=np.int16) >= 2
    return ~(is_known & is_repeated[cohort.series_indices]).any(axis=1)


def _find_copies(changes: np.ndarray, is_unchanged: np.ndarray) -> np.ndarray:
    """Mark the unchanged rows, unless the values are so coarse that chance gives some."""
    if not is_unchanged.any() or is_unchanged.all():
        return is_unchanged
    expected_count = len(changes) * (changes[~is_unchanged] == 0).mean(axis=0).prod()
    return is_unchanged & (expected_count < 0.01)


def _find_duplicates(cohort: LongitudinalCohort, largest_changes: np.ndarray) -> np.ndarray:
    """Mark each series whose ends equal an earlier one's, unless the values are so coarse that chance gives some."""
    if np.diff(np.sort(largest_changes)).all():
        return np.zeros(cohort.series_count, dtype=bool)
    ends = pd.DataFrame(np.hstack([cohort.volumes[cohort.first_rows], cohort.volumes[cohort.last_rows]]))
    if not (is_duplicate := ends.duplicated().to_numpy()).any():
        return is_duplicate
    log_possible_rows = np.log(ends.nunique(dropna=False)).sum()
    return is_duplicate & (log_possible_rows > 3.5 * np.log((~is_duplicate).sum()))
