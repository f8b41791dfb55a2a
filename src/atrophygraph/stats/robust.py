"""Location and scale estimates that tolerate outliers and missing values."""

import numpy as np
from scipy.special import ndtri

MAD_TO_SD = 1.4826  # the SD of a normal distribution over its median absolute deviation


def estimate_location_scale(values: np.ndarray, tail: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and its SD as implied by the range without both `tail` fractions. NaN is ignored."""
    ordered = values.T.copy()
    ordered.sort()
    last = np.maximum(len(values) - 1 - np.isnan(ordered).sum(axis=1), 0)
    cut = (last * tail).astype(int)
    low, below, above, high = ordered[np.arange(len(last)), np.array([cut, last // 2, last - last // 2, last - cut])]
    median, scale = np.nan_to_num((below + above) / 2), (high - low) / (-2 * ndtri(tail))
    if (is_tied := ~(scale > 0)).any():  # as with coarsely rounded values
        scale[is_tied] = np.sqrt(np.nansum((values - median)[:, is_tied] ** 2, axis=0) / (last[is_tied] + 1))
    return median, np.where(scale > 0, scale, 1)


def compute_mad(values: np.ndarray) -> float:
    """Return the median absolute deviation, scaled to the SD of a normal distribution. NaN is ignored."""
    return MAD_TO_SD * float(np.nanmedian(np.abs(values - np.nanmedian(values))))


def compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Return `np.nanmedian(values, axis=1)`, without its loop over rows and its warning for an empty row."""
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    return (ordered[rows, np.maximum(counts - 1, 0) // 2] + ordered[rows, counts // 2]) / 2
