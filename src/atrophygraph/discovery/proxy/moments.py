"""The adjusted levels and slopes, and their covariances, from which the trajectory model is estimated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from atrophygraph.discovery.proxy.constants import (
    MAX_ERROR_NOISE,
    MIN_RATE_VARIANCE,
    MIN_VARIANCE,
    SHRINKAGE_PER_REGION,
    TYPICAL_ERROR_FRACTION,
)
from atrophygraph.discovery.proxy.linear_algebra import add_to_diagonal, invert_cholesky_factor
from atrophygraph.stats.trajectories import Trajectories, compute_whitened_norms


@dataclass(frozen=True, eq=False)
class Moments:
    """Levels and slopes with unit variance, after weighting and covariate adjustment.

    Attributes
    ----------
    levels, slopes : ndarray of shape (series, regions)
    level_scale, slope_scale : ndarray of shape (regions,)
        The SDs that they were divided by.
    level_covariance, cross_covariance, slope_covariance : ndarray of shape (regions, regions)
        As observed. Entry [i, j] of `cross_covariance` pairs level i with slope j.
    level_error, slope_error : ndarray of shape (regions, regions)
        The part of each covariance that is scan error. Zero where the visits do not identify it well.
    diagnosis_levels, diagnosis_slopes : ndarray of shape (contrasts, regions)
        What the adjustment removed, per SD of each contrast between diagnoses.
    n : float
        The number of independent series that the rows are worth.
    """

    trajectories: Trajectories
    levels: np.ndarray
    slopes: np.ndarray
    level_scale: np.ndarray
    slope_scale: np.ndarray
    level_covariance: np.ndarray
    cross_covariance: np.ndarray
    slope_covariance: np.ndarray
    level_error: np.ndarray
    slope_error: np.ndarray
    diagnosis_levels: np.ndarray
    diagnosis_slopes: np.ndarray
    n: float

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories) -> Self:
        """Adjust, standardize and reduce the levels and slopes."""
        error = _select_error_covariance(trajectories)
        if error is not None:
            trajectories = replace(trajectories, weights=_compute_weights(trajectories, error.diagonal()))
        cohort, design, weights = trajectories.cohort, trajectories.design, trajectories.weights
        row_count, d = trajectories.level.shape
        values = np.hstack([trajectories.level, trajectories.slope]) * np.sqrt(weights)[:, None]
        diagnosis = design.basis[:, design.blocks.get("diagnosis", slice(0))].T @ values / np.sqrt(row_count)
        values = design.residualize(values)
        is_measured = ~trajectories.missing_mask
        measured_weights = np.maximum(weights @ is_measured / row_count, MIN_VARIANCE)
        values[:, d:] *= is_measured / measured_weights  # an imputed slope would shrink every effect on its region
        covariance = values.T @ values / row_count
        scale = np.sqrt(covariance.diagonal())
        scale = np.maximum(scale, MIN_VARIANCE * np.tile(scale[:d] + scale[d:], 2) + 1e-100)
        values /= scale
        covariance /= np.outer(scale, scale)
        np.fill_diagonal(covariance, 1)
        error = np.zeros((d, d)) if error is None else error
        degrees_of_freedom = row_count - design.basis.shape[1]
        error_weights = weights / trajectories.scans.quality * degrees_of_freedom / row_count**2
        levels, slopes = values[:, :d], values[:, d:]
        slope_error = error * (error_weights @ (1 / trajectories.time_variation)) / np.outer(scale[d:], scale[d:])
        if error.any() and trajectories.scans.missing_cell_count:
            # A missing cell adds to the variance of its own region's slope, but not to the covariances.
            precisions = is_measured / np.maximum(trajectories.measured_variation, 1e-12)
            variances = error.diagonal() * (error_weights @ precisions) / measured_weights / scale[d:] ** 2
            np.fill_diagonal(slope_error, variances + 1 - measured_weights)
        onsets = covariance.diagonal(d) / np.maximum(1 - slope_error.diagonal(), MIN_RATE_VARIANCE)
        anatomy = levels - onsets * slopes
        # Series whose anatomy and slopes both vary more than others' make their products vary more still.
        anatomy_norms, slope_norms = np.vecdot(anatomy, anatomy), compute_whitened_norms(slopes, covariance[d:, d:])
        kurtosis = max(row_count * (anatomy_norms @ slope_norms) / (anatomy_norms.sum() * slope_norms.sum() + 1e-30), 1)
        return cls(
            trajectories=trajectories,
            levels=levels,
            slopes=slopes,
            level_scale=scale[:d],
            slope_scale=scale[d:],
            level_covariance=covariance[:d, :d],
            cross_covariance=covariance[:d, d:],
            slope_covariance=covariance[d:, d:],
            level_error=error * (error_weights @ (1 / cohort.visit_counts)) / np.outer(scale[:d], scale[:d]),
            slope_error=slope_error,
            diagnosis_levels=diagnosis[:, :d] / scale[:d],
            diagnosis_slopes=diagnosis[:, d:] / scale[d:],
            n=degrees_of_freedom / kurtosis / estimate_design_effect(anatomy, slopes, cohort.subject_ids),
        )

    @property
    def region_count(self) -> int:
        return len(self.level_scale)

    @property
    def has_error_estimate(self) -> bool:
        return bool(self.slope_error.any())

    @cached_property
    def error_sampling_ratio(self) -> float:
        """The sampling variance of `slope_error`, relative to that of the slopes' covariance with their error."""
        degrees_of_freedom = max((self.trajectories.cohort.visit_counts - 2).sum(), 1)
        return float(self.n / degrees_of_freedom * min(self.slope_error.diagonal().mean(), 1))

    @cached_property
    def true_level_covariance(self) -> np.ndarray:
        return self.level_covariance - self.level_error

    @cached_property
    def true_slope_covariance(self) -> np.ndarray:
        return self.slope_covariance - self.slope_error

    @cached_property
    def span_years(self) -> float:
        """The weighted mean length of follow-up: the interval, with two visits."""
        return 2 * float(self.trajectories.weights @ self.trajectories.mean_years) / len(self.levels)

    @cached_property
    def change_scale(self) -> np.ndarray:
        """The SD of each region's change over `span_years`, in SDs of its level."""
        return self.span_years * self.slope_scale / self.level_scale

    @cached_property
    def marginal_onsets(self) -> np.ndarray:
        """Each region's onset if it alone explained the covariance of that region's level and slope.

        It is at least what true change during follow-up adds to the level, which regression to the mean can cancel.
        """
        return np.maximum(self.cross_covariance.diagonal() / self._rate_variances, self.minimum_onsets)

    @cached_property
    def minimum_onsets(self) -> np.ndarray:
        """Half of the follow-up, times a first guess of the fraction of change that is not error."""
        correlation = np.maximum((4 - self.change_scale**2) / (4 + self.change_scale**2), 0)
        return (1 - TYPICAL_ERROR_FRACTION * correlation**2) * self.change_scale / 2

    @cached_property
    def marginal_self_terms(self) -> np.ndarray:
        """The self terms that explain the rest of those covariances. None is positive."""
        return self.cross_covariance.diagonal() - self.marginal_onsets * self._rate_variances

    @property
    def _rate_variances(self) -> np.ndarray:
        return np.maximum(self.true_slope_covariance.diagonal(), MIN_RATE_VARIANCE)

    @cached_property
    def typical_history(self) -> float:
        """The part of a typical onset that lies before baseline. It is 0 where the levels hold no past of the rates."""
        trajectories, follow_up = self.trajectories, self.change_scale / 2
        if trajectories.error_covariance is not None and not self.has_error_estimate:
            # Unsubtracted scan error attenuates `marginal_onsets`, including the part that lies within follow-up.
            precision = (trajectories.weights / trajectories.time_variation).mean()
            follow_up *= np.maximum(1 - trajectories.error_covariance.diagonal() * precision / self.slope_scale**2, 0)
        return max(float(np.sort(self.marginal_onsets - follow_up)[self.region_count // 2]), MIN_VARIANCE)

    @property
    def has_history(self) -> bool:
        """Whether `typical_history` exceeds the standard error of a correlation."""
        return bool(self.typical_history * np.sqrt(self.n) > 1)

    @cached_property
    def error_fraction_limit(self) -> np.ndarray:
        """The largest fraction of each level's variance that can be scan error which `level_error` does not hold."""
        return self.change_scale**2 / 4 * (not self.has_error_estimate)

    @cached_property
    def baseline_covariance(self) -> np.ndarray:
        """The covariance of the levels at the start of follow-up, in SDs of the levels at its midpoint."""
        half_change = self.change_scale / 2
        cross = self.cross_covariance * half_change
        return self.level_covariance - cross - cross.T + self.slope_covariance * np.outer(half_change, half_change)

    @cached_property
    def baseline_sd(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.baseline_covariance.diagonal(), MIN_VARIANCE))

    @cached_property
    def leading_eigenvalue(self) -> float:
        """The variance of the standardized baselines' first principal component."""
        return float(np.linalg.eigvalsh(self.baseline_covariance / np.outer(self.baseline_sd, self.baseline_sd))[-1])

    @property
    def has_correlated_levels(self) -> bool:
        """Whether `leading_eigenvalue` exceeds chance, as any confounder of several regions would make it."""
        return bool(self.leading_eigenvalue >= (1 + (np.sqrt(self.region_count) + 2) / np.sqrt(self.n)) ** 2)

    @property
    def shrinkage(self) -> float:
        """The weight of the diagonal target beside a sample covariance's weight of 1."""
        return SHRINKAGE_PER_REGION * self.region_count / self.n

    def shrink(self, covariance: np.ndarray) -> np.ndarray:
        """Regularize `covariance` by adding to each variance a part of what the other regions leave unexplained."""
        shrinkage = self.shrinkage
        root = invert_cholesky_factor(add_to_diagonal(covariance.copy(), shrinkage * covariance.diagonal() + 1e-12))
        unique_variances = 1 / np.vecdot(root, root, axis=0) / (1 + shrinkage)
        return add_to_diagonal(covariance.copy(), shrinkage * unique_variances) / (1 + shrinkage)


@dataclass(frozen=True)
class Factors:
    """Latent confounders, as columns of their loadings on the levels and on the slopes."""

    level: np.ndarray
    slope: np.ndarray

    @classmethod
    def create_empty(cls, region_count: int) -> Self:
        """Return no confounder."""
        return cls(np.zeros((region_count, 0)), np.zeros((region_count, 0)))

    def __len__(self) -> int:
        return self.level.shape[1]

    @property
    def confounder_count(self) -> int:
        """The number of factors that load on the slopes too, unlike head size."""
        return int(self.slope.any(axis=0).sum())

    def __add__(self, other: Factors) -> Factors:
        return Factors(np.append(self.level, other.level, axis=1), np.append(self.slope, other.slope, axis=1))


def _select_error_covariance(trajectories: Trajectories) -> np.ndarray | None:
    """Return the scan error's covariance, unless subtracting it would add more noise than it removes bias.

    What remains of the slopes' covariance is noisy in proportion to regions over series, and to the squared ratio of
    error to true variance. Without the subtraction, the model treats scan error as it does with two visits.
    """
    if (error := trajectories.error_covariance) is None:
        return None
    weights = trajectories.weights / trajectories.weights.sum()
    slope_variances = weights @ (trajectories.slope - weights @ trajectories.slope) ** 2
    error_variances = error.diagonal() * (weights @ (1 / trajectories.time_variation))
    fraction = np.median(error_variances / (slope_variances + 1e-100))
    is_precise = len(error) * fraction**2 < MAX_ERROR_NOISE * len(weights) * max(1 - fraction, 0) ** 2
    return error if is_precise else None


def _compute_weights(trajectories: Trajectories, error_variances: np.ndarray) -> np.ndarray:
    """Return each series' precision for the product of its slopes and its anatomy.

    Anatomy is the level extrapolated back to the onset, so it inherits the slope's error too.
    """
    weights = trajectories.weights / trajectories.weights.sum()
    level, slope = (values - weights @ values for values in (trajectories.level, trajectories.slope))
    slope_variances, covariances = weights @ slope**2, weights @ (level * slope)
    rate_variances = slope_variances - error_variances * (weights @ (1 / trajectories.time_variation))
    onsets = covariances / np.maximum(rate_variances, MIN_RATE_VARIANCE * slope_variances + 1e-100)
    error_ratio = np.median(onsets**2 * error_variances / (weights @ level**2 + 1e-100))
    weights /= 1 + error_ratio / trajectories.time_variation
    return weights / weights.mean()


def sum_by_subject(terms: np.ndarray, subject_ids: np.ndarray) -> np.ndarray:
    """Sum the rows of `terms` that share a subject."""
    order = np.argsort(subject_ids, kind="stable")
    starts = np.flatnonzero(np.append(True, subject_ids[order][1:] != subject_ids[order][:-1]))
    return terms if len(starts) == len(terms) else np.add.reduceat(terms[order], starts)


def estimate_design_effect(levels: np.ndarray, slopes: np.ndarray, subject_ids: np.ndarray) -> float:
    """Return the factor by which rows that share a subject inflate the variance of the level-by-slope moments."""
    order = np.argsort(subject_ids, kind="stable")
    sorted_ids, covariance, lag = subject_ids[order], 0.0, 1
    while len(matches := np.flatnonzero(sorted_ids[lag:] == sorted_ids[:-lag])):
        earlier, later = order[matches], order[matches + lag]
        covariance += np.vecdot(levels[earlier], levels[later]) @ np.vecdot(slopes[earlier], slopes[later])
        lag += 1
    if not covariance:
        return 1.0
    return max(1 + 2 * covariance / (np.vecdot(levels, levels) @ np.vecdot(slopes, slopes)), 0.5)
