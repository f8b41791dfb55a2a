"""Impute missing cells, so that one does not exclude a whole subject."""

import numpy as np


def impute_pairs(baseline: np.ndarray, followup: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill each NaN from the subject's other visit and the region's mean change, or else with the region's mean."""
    change = followup - baseline
    if not np.isnan(change).any():
        return baseline, followup
    mean_change = np.nanmean(change, axis=0)
    imputed = np.where(np.isnan(baseline), followup - mean_change, baseline)
    imputed = np.where(np.isnan(imputed), np.nanmean(imputed, axis=0), imputed)
    return imputed, np.where(np.isnan(followup), imputed + mean_change, followup)
