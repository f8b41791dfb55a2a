"""Null models of a cohort: copies that keep its noise, dates and covariates, and have no edge."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.evidence.rates import add_lines, compute_residuals, predict_true_slopes
from atrophygraph.stats.trajectories import Trajectories

# Between consecutive visits. A swap leaves about (1 - r) / 2 of an edge, which is detectable below this.
MIN_SWAP_CORRELATION = 0.6


@dataclass(frozen=True)
class SignFlipModel:
    """Reverses the residual slopes of a random half of the subjects. For two visits, that swaps them.

    The slope that the covariates predict is kept: reversing it would add noise that the cohort lacks.

    Attributes
    ----------
    scheme : str
        "swap" reverses each line about its mean time, and "onset" about its region's onset.
    flipped_volumes : ndarray of shape (scans, regions)
        The volumes with every subject reversed.
    """

    scheme: str
    cohort: LongitudinalCohort
    trajectories: Trajectories
    flipped_volumes: np.ndarray

    def draw(self, rng: np.random.Generator) -> LongitudinalCohort:
        """Return one null cohort. A subject's series are reversed together."""
        cohort = self.cohort
        is_flipped = (rng.random(cohort.subject_ids.max() + 1) < 0.5)[cohort.subject_ids[cohort.series_indices], None]
        return replace(cohort, volumes=np.where(is_flipped, self.flipped_volumes, cohort.volumes))


@dataclass(frozen=True)
class ShuffleModel:
    """Keeps what each region's previous visit predicts of it, and permutes the residuals between subjects."""

    scheme: ClassVar[str] = "shuffle"
    cohort: LongitudinalCohort
    trajectories: Trajectories

    def draw(self, rng: np.random.Generator) -> LongitudinalCohort:
        """Return one null cohort."""
        cohort = self.cohort
        visit_indices = np.arange(len(cohort.days)) - cohort.first_rows[cohort.series_indices]
        rows_by_subject = np.argsort(cohort.subject_ids[cohort.series_indices], kind="stable")
        volumes = cohort.volumes.copy()
        for visit_index in range(1, cohort.visit_counts.max()):
            rows = rows_by_subject[visit_indices[rows_by_subject] == visit_index]
            previous, current = _center(cohort.volumes[rows - 1]), _center(cohort.volumes[rows])
            persistence = (previous * current).sum(axis=0) / np.maximum((previous**2).sum(axis=0), 1e-300)
            residuals = cohort.volumes[rows] - persistence * previous
            volumes[rows] = persistence * _center(volumes[rows - 1]) + rng.permutation(residuals)
        return replace(cohort, volumes=volumes)


type NullModel = SignFlipModel | ShuffleModel


def build_null_models(cohort: LongitudinalCohort, trajectories: Trajectories) -> tuple[NullModel, NullModel | None]:
    """Return the null model of both controls and, where change is slow, the one that keeps each region's onset."""
    if _compute_visit_correlation(cohort) < MIN_SWAP_CORRELATION:
        return ShuffleModel(cohort, trajectories), None
    slope = compute_residuals(trajectories, trajectories.slope)
    swap, onset = (
        SignFlipModel(scheme, cohort, trajectories, add_lines(cohort, trajectories, -2 * loss, -2 * slope).volumes)
        for scheme, loss in {"swap": np.zeros_like(slope), "onset": _estimate_accrued_change(trajectories)}.items()
    )
    return swap, onset


def _estimate_accrued_change(trajectories: Trajectories) -> np.ndarray:
    """Return the part of each level that its own true slope has accrued since the region's onset.

    Reversing it along with the slope keeps Cov(level_A, slope_B) = years_A Cov(slope_A, slope_B), and removes the rest.
    """
    true_slope, weights = predict_true_slopes(trajectories), trajectories.weights
    level, slope = (compute_residuals(trajectories, values) for values in (trajectories.level, trajectories.slope))
    extra_years = (trajectories.mean_years - weights @ trajectories.mean_years / len(weights))[:, None]
    true_variance = weights @ (true_slope * slope)
    covariance = weights @ ((level - extra_years * true_slope) * slope)
    years = np.divide(covariance, true_variance, out=np.zeros_like(covariance), where=true_variance > 0)
    return (years + extra_years) * true_slope


def _compute_visit_correlation(cohort: LongitudinalCohort) -> float:
    """Return the median, over regions, of the rank correlation between the first two visits."""
    first, second = (_center(pd.DataFrame(cohort.volumes[cohort.first_rows + i]).rank().to_numpy()) for i in (0, 1))
    return float(np.median((first * second).sum(axis=0) / np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))))


def _center(values: np.ndarray) -> np.ndarray:
    is_known = ~np.isnan(values)
    return np.where(is_known, values - np.nansum(values, axis=0) / np.maximum(is_known.sum(axis=0), 1), 0)
