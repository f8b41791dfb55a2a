"""The default window of intervals between a baseline and its follow-up."""

import numpy as np
import pandas as pd

from atrophygraph.core.settings import PairingSettings

SIX_MONTHS = 183.0
MIN_FOLLOWUP_DAYS = 30  # a scan sooner than this after the last one is usually a rescan


def get_tolerance(target_days: float, settings: PairingSettings) -> float:
    """Return `pairing.tolerance_days`, by default a third of `target_days`."""
    return float(round(target_days / 3)) if settings.tolerance_days is None else settings.tolerance_days


def estimate_default_interval(
    subject_ids: np.ndarray, baseline_rows: np.ndarray, intervals: np.ndarray, settings: PairingSettings
) -> float:
    """Return six months, unless that fits fewer than half as many subjects as the modal interval does.

    The arrays have one element per possible pair.
    """
    if not len(intervals):
        return SIX_MONTHS

    def is_in_window(target_days: float, values: np.ndarray) -> np.ndarray:
        return np.abs(values - target_days) <= get_tolerance(target_days, settings)

    def count_subjects(target_days: float) -> int:
        return int(np.count_nonzero(np.bincount(subject_ids[is_in_window(target_days, intervals)])))

    is_followup = intervals >= MIN_FOLLOWUP_DAYS
    if len(np.unique(subject_ids[is_followup])) < len(np.unique(subject_ids)) / 4:
        is_followup[:] = True
    to_next_visit = pd.Series(intervals[is_followup]).groupby(baseline_rows[is_followup]).min().to_numpy()
    mode = max(np.quantile(to_next_visit, np.linspace(0.025, 0.975, 39), method="nearest"), key=count_subjects)
    median = float(round(np.median(to_next_visit[is_in_window(mode, to_next_visit)])))
    typical = median if count_subjects(median) >= 0.95 * count_subjects(mode) else float(round(mode))
    return SIX_MONTHS if count_subjects(SIX_MONTHS) >= count_subjects(typical) / 2 else typical
