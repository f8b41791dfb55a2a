"""Prepare baseline and follow-up pairs for the subsampled VAR: standardized, imputed and adjusted for covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.discovery.proxy.constants import MAX_UNIT_RATIO, MIN_VARIANCE
from atrophygraph.discovery.proxy.moments import estimate_design_effect, sum_by_subject
from atrophygraph.stats.design_matrix import build_design_matrix
from atrophygraph.stats.robust import estimate_location_scale
from atrophygraph.stats.scan_cleaning import MAX_VALUE_Z


@dataclass(frozen=True)
class Visits:
    """Adjusted visits in SDs of the baseline.

    Attributes
    ----------
    baseline, followup : ndarray of shape (pairs, regions)
    subject_ids : ndarray of shape (pairs,)
        The sorted subject IDs.
    n : float
        The number of independent pairs that the rows are worth.
    missing_mask : ndarray of bool, shape (pairs, 2 * regions)
        The imputed cells, the baseline's first.
    details : dict
        Counts and covariate names for the graph's details.
    """

    baseline: np.ndarray
    followup: np.ndarray
    subject_ids: np.ndarray
    n: float
    missing_mask: np.ndarray
    details: dict[str, Any]

    def sum_by_subject(self, terms: np.ndarray) -> np.ndarray:
        """Sum the rows of `terms` that share a subject."""
        return sum_by_subject(terms, self.subject_ids)


@dataclass(frozen=True)
class StandardizedPairs:
    """The `rows` of `cohort`, sorted by subject, in robust baseline SDs around each visit's median.

    Outliers are NaN. `aligned_followup` is `followup`, rescaled in the regions whose follow-up is in another unit.
    """

    baseline: np.ndarray
    followup: np.ndarray
    aligned_followup: np.ndarray
    has_unit_change: bool
    rows: np.ndarray
    cohort: PairedCohort


def standardize_pairs(cohort: PairedCohort) -> StandardizedPairs:
    """Sort the rows by subject, standardize them and mask gross outliers."""
    rows = np.argsort(cohort.subject_ids, kind="stable")
    baseline_median, scale = estimate_location_scale(cohort.baseline)
    followup_median, followup_scale = estimate_location_scale(cohort.followup)
    baseline = (cohort.baseline[rows] - baseline_median) / scale
    followup, ratio = (cohort.followup[rows] - followup_median) / scale, followup_scale / scale
    baseline[np.abs(baseline) > MAX_VALUE_Z] = np.nan
    followup[np.abs(followup) > MAX_VALUE_Z * ratio] = np.nan
    is_other_unit = np.maximum(ratio, 1 / ratio) > MAX_UNIT_RATIO
    aligned_followup = followup / np.where(is_other_unit, ratio, 1)
    return StandardizedPairs(baseline, followup, aligned_followup, bool(is_other_unit.any()), rows, cohort)


def adjust_pairs(pairs: StandardizedPairs) -> Visits:
    """Impute each missing cell with its own visit's mean, and adjust for the covariates."""
    inclusion_mask = ~np.isnan(pairs.followup - pairs.baseline).all(axis=1)
    rows, d = pairs.rows[inclusion_mask], pairs.baseline.shape[1]
    values = np.hstack([pairs.baseline, pairs.followup])
    missing_mask = np.isnan(values)
    design = build_design_matrix(pairs.cohort.covariates.iloc[rows])
    values = design.residualize(np.where(missing_mask, np.nanmean(values, axis=0), values)[inclusion_mask])
    scale = np.maximum(np.sqrt((values[:, :d] ** 2).mean(axis=0)), MIN_VARIANCE)
    baseline, followup, subject_ids = values[:, :d] / scale, values[:, d:] / scale, pairs.cohort.subject_ids[rows]
    n = (len(rows) - design.basis.shape[1]) / estimate_design_effect(baseline, followup - baseline, subject_ids)
    missing_mask = missing_mask[inclusion_mask]
    details = {"series": len(rows), "covariates": list(design.blocks), "filled_cells": int(missing_mask.sum())}
    return Visits(baseline, followup, subject_ids, n, missing_mask, details)
