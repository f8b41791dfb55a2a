"""Reject a cohort in which some sites, visits or scans are in another unit than the rest."""

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.preprocessing.scan_qc import LOG_FLOOR, MAX_SAMPLE_SIZE, MAX_SLOW_CHANGE, MIN_SCANS, get_change_limits
from atrophygraph.stats.robust import compute_row_medians

MIN_SEPARATION = 5.0  # between two clusters, in SDs within them; a split of one normal or uniform sample gives < 3.5
MIN_SIZE_RATIO, MIN_REGION_RATIO = 1.6, 2.5  # between the clusters, of whole brains and of one region
MIN_SIZE_FRACTION, MIN_REGION_FRACTION = 0.25, 0.05  # a smaller cluster is left to the outlier checks
INFANT_YEARS = 3  # a younger brain can grow faster than any limit
_GROUP_COLUMNS = ("site", "scanner", "version", "visit", "phase")
_FIX = "Give every scan in one unit, such as mL; multiply voxel counts by the voxel volume."


def validate_scan_units(scans: pd.DataFrame, log_ratios: np.ndarray, regions: pd.Index) -> None:
    """Reject two well-separated clusters in the overall size of the scans, or in the size of a region."""
    sizes = compute_row_medians(log_ratios)
    if cause := _describe_clusters(scans, sizes, MIN_SIZE_RATIO, MIN_SIZE_FRACTION):
        raise InputError(f"the volumes are in two units: {cause}. {_FIX}")
    sample = slice(None, None, 1 + len(scans) // MAX_SAMPLE_SIZE)
    shapes = np.where(log_ratios[sample] > LOG_FLOOR, log_ratios[sample] - sizes[sample, None], np.nan)
    ranges = np.fmax.reduce(shapes) - np.fmin.reduce(shapes)
    for index in np.flatnonzero(ranges > np.log(MIN_REGION_RATIO)):
        if cause := _describe_clusters(scans.iloc[sample], shapes[:, index], MIN_REGION_RATIO, MIN_REGION_FRACTION):
            raise InputError(f"the values of {regions[index]} are in two units: {cause}. {_FIX}")


def _describe_clusters(scans: pd.DataFrame, logs: np.ndarray, min_ratio: float, min_fraction: float) -> str:
    """Split `logs` where the variance between two clusters is largest, and describe them if they are units apart."""
    scans, logs = scans[np.isfinite(logs)], logs[np.isfinite(logs)]
    if (count := len(logs)) < 2 * MIN_SCANS:
        return ""
    ordered, low_counts = np.sort(logs - logs.mean()), np.arange(1, count)
    split = int(np.argmax(np.cumsum(ordered)[:-1] ** 2 / (low_counts * (count - low_counts)))) + 1
    distance = ordered[split:].mean() - ordered[:split].mean()
    within_scale = np.sqrt((split * ordered[:split].var() + (count - split) * ordered[split:].var()) / count)
    if distance < max(np.log(min_ratio), MIN_SEPARATION * within_scale) or min(split, count - split) < MIN_SCANS:
        return ""
    is_high = logs - logs.mean() >= ordered[split]
    ratio = f"{np.exp(distance):.3g} times"
    for column in _GROUP_COLUMNS:
        high_fractions = pd.Series(is_high).groupby(scans[column].to_numpy()).mean()
        is_high_level = high_fractions > 0.5
        if (scans[column].map(is_high_level) != is_high).sum() <= 0.1 * min(split, count - split):
            high, low = (format_list(map(repr, mask.index[mask]), 4) for mask in (is_high_level, ~is_high_level))
            return f"those of {column} {high} are {ratio} those of {column} {low}"
    if min(split, count - split) < min_fraction * count:
        return ""
    high, low = (format_list(scans["scan"][mask], 2) for mask in (is_high, ~is_high))
    return f"those of the scans {high} are {ratio} those of {low}"


def validate_visit_units(followups: pd.DataFrame, changes: np.ndarray, interval_days: np.ndarray) -> None:
    """Reject a visit at which the median brain changes more than any disease allows.

    `followups` has the scan list's row for the end of each row of `changes`.
    """
    overall = compute_row_medians(changes)
    sample = slice(None, None, 1 + len(changes) // MAX_SAMPLE_SIZE)
    if not np.nanmedian(compute_row_medians(np.abs(changes[sample] - overall[sample, None]))) <= MAX_SLOW_CHANGE:
        return
    table = pd.DataFrame(
        {"change": overall, "limit": get_change_limits(interval_days), "age": followups["age"].to_numpy()}
    )
    groups = table.groupby(followups["visit"].to_numpy())
    medians = groups.median()[groups["change"].count() >= MIN_SCANS]
    is_infant_growth = (medians["change"] > 0) & (medians["age"] < INFANT_YEARS)
    if len(faulty := medians[(medians["change"].abs() > 1.5 * medians["limit"]) & ~is_infant_growth]):
        raise InputError(
            f"the volumes at visit {faulty.index[0]} are {np.exp(faulty['change'].iloc[0]):.3g} times those of the "
            f"visit before, in the median subject. No brain changes so much, so the units probably differ. {_FIX}"
        )
