"""Reject visits whose rows or columns do not correspond, in the whole cohort or in part of it."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import InputError, format_list

MIN_RETEST_CORRELATION = 0.1  # mean over regions; brain volumes have over 0.7
MIN_EXCHANGE_Z = 4.0  # robust z of the change in two regions' difference, from which a scan may have exchanged them
MIN_EXCHANGE_COUNT = 4
EXCHANGE_P_VALUE = 1e-6
_QUARTILE_OF_HALF_NORMAL = 0.3186


def validate_columns(baseline: np.ndarray, followup: np.ndarray, names: np.ndarray) -> None:
    """Reject columns that are permuted between the visits. Both arrays are NaN in the same cells."""
    is_known = ~np.isnan(baseline)
    baseline, followup = _normalize_columns(baseline), _normalize_columns(followup)
    retest = np.einsum("ij,ij->j", baseline, followup)
    if not len(suspects := np.flatnonzero(retest < 0.95)):
        return
    baseline, followup, indicators = baseline[:, suspects], followup[:, suspects], is_known[:, suspects].astype(float)
    correlation = baseline.T @ followup
    if not indicators.all():  # over the rows that each two columns share
        correlation /= np.sqrt((baseline**2).T @ indicators * (indicators.T @ followup**2)) + 1e-12
    matches, best = correlation.argmax(axis=0), correlation.max(axis=0)
    z = (np.arctanh(best * 0.999) - np.arctanh(retest[suspects] * 0.999)) * np.sqrt(len(baseline))
    is_moved = (best > 0.9) & (z > 8)
    for _ in range(is_moved.sum()):  # a strong edge can also make another region the best match, but not in a cycle
        is_moved &= is_moved[matches] & np.isin(np.arange(len(suspects)), matches[is_moved])
    if is_moved.any():
        raise InputError(
            f"the columns {format_list(names[suspects[is_moved]])} seem to be exchanged between the visits: each "
            "one's follow-up matches another's baseline far better than its own. Put every visit's columns in the "
            "same order, and check that left and right were not exchanged."
        )


def validate_rows(baseline: np.ndarray, followup: np.ndarray) -> None:
    """Reject visits that are unrelated to each other, as when their rows belong to different subjects."""
    baseline, followup = _normalize_columns(baseline), _normalize_columns(followup)
    retest = np.einsum("ij,ij->j", baseline, followup)
    if retest.mean() > MIN_RETEST_CORRELATION or np.abs(baseline.T @ followup).max() * np.sqrt(len(baseline)) > 6:
        return
    raise InputError(
        f"baseline and follow-up correlate at {retest.mean():.2f} on average, which brain volumes never do. Check "
        "that each row holds the same subject at both visits, in the same order."
    )


def validate_partial_exchanges(cohort: LongitudinalCohort, are_volumes: bool) -> None:
    """Reject two regions that are exchanged in some scans, such as left and right at one site's follow-up.

    An exchange flips the sign of the two regions' difference: the difference changes much, and its mean over the two
    visits is zero. Without an exchange, that mean is independent of the change.
    """
    rows = np.flatnonzero(np.diff(cohort.series_indices) == 0)
    values = np.log(cohort.volumes) if are_volumes else cohort.volumes
    before, after = values[rows], values[rows + 1]
    for first, second in _list_opposed_columns(after - before):
        differences = before[:, first] - before[:, second], after[:, first] - after[:, second]
        if (is_exchanged := _find_sign_flips(*differences)).any():
            raise InputError(
                f"{cohort.regions[first]} and {cohort.regions[second]} seem to be exchanged between two visits at "
                f"least {is_exchanged.sum()} times{_describe_site(cohort, rows[is_exchanged])}: each one's follow-up "
                "matches the other's baseline. That would give a false edge. Correct those scans' left and right or "
                "their column order, or leave them out."
            )


def _list_opposed_columns(changes: np.ndarray) -> list[tuple[int, int]]:
    """Return the pairs of columns whose large changes most often have opposite signs."""
    magnitudes = np.abs(changes).T.copy()
    magnitudes.sort()
    # A low quantile stays a measure of the error even when half of the scans are exchanged.
    scales = magnitudes[np.arange(len(magnitudes)), (~np.isnan(magnitudes)).sum(axis=1) // 4] / _QUARTILE_OF_HALF_NORMAL
    limits = np.where(scales > 0, 0.6 * MIN_EXCHANGE_Z * scales, np.inf)
    opposed_counts = (changes > limits).T.astype(np.float32) @ (changes < -limits).astype(np.float32)
    opposed_counts += opposed_counts.T
    partners = opposed_counts.argmax(axis=0).tolist()
    is_frequent = opposed_counts.max(axis=0) >= MIN_EXCHANGE_COUNT
    return [(i, j) for i, j in enumerate(partners) if i < j and partners[j] == i and is_frequent[i]]


def _find_sign_flips(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Mark the rows in which a difference flips its sign, if they are more than chance gives."""
    changes, sums = np.abs(after - before), np.abs(after + before)
    is_known = ~np.isnan(changes)
    scale = np.sort(changes)[is_known.sum() // 4] / _QUARTILE_OF_HALF_NORMAL
    is_large, is_balanced = changes > MIN_EXCHANGE_Z * scale, sums < 2.5 * scale
    is_flipped = is_large & is_balanced
    if is_flipped.sum() < max(MIN_EXCHANGE_COUNT, is_large.sum() / 2):
        return np.zeros_like(is_flipped)
    chance = ((is_balanced & ~is_large).sum() + 1) / ((is_known & ~is_large).sum() + 2)
    return is_flipped & (bdtrc(is_flipped.sum() - 1, is_large.sum(), chance) < EXCHANGE_P_VALUE)


def _describe_site(cohort: LongitudinalCohort, rows: np.ndarray) -> str:
    if "site" not in cohort.covariates:
        return ""
    counts = pd.Series(cohort.covariates["site"].to_numpy()[cohort.series_indices[rows]]).value_counts()
    return f" ({counts.iloc[0]} at site {counts.index[0]})"


def _normalize_columns(values: np.ndarray) -> np.ndarray:
    has_missing = np.isnan(values).any()
    centered = np.nan_to_num(values - np.nanmean(values, axis=0)) if has_missing else values - values.mean(axis=0)
    return centered / np.sqrt(np.einsum("ij,ij->j", centered, centered))
