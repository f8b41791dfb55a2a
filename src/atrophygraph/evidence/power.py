"""The expected recall of `proxy` for a study design, in closed form.

An edge's z is its signal (the SD that the source adds to the target's slope) times the root of the information, which
sums 1 / (rate variance + error variance / time variation) over the subjects. Recall is the fraction of edges whose z
passes the threshold that the multiple-testing correction implies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from atrophygraph.core.cohort import Cohort
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.registry import MIN_SUBJECTS
from atrophygraph.evidence.rates import ERROR_TO_RATE_RATIO, compute_sd
from atrophygraph.stats.trajectories import Trajectories, fit_trajectories

TARGET_POWER = 0.8
DEFAULT_DROPOUT = 0.12
DEFAULT_REGION_COUNT = 90
MAX_SUBJECTS = 1e9
MAX_EFFECT = 100.0  # percent a year
# Published scales, in percent, after head size and diagnosis. The rate SDs are those of five equal classes of regions.
LEVEL_SD = 10.8
RATE_SDS = (0.52, 0.58, 0.65, 0.8, 1.16)
ERROR_SD = 1.53
# Tuned, on the recall of `proxy` in simulated cohorts of 70 to 2,000 subjects with two to six visits.
EFFICIENCY = 0.755  # the fraction of a plain regression's z that is left after the confounders and onsets
RATE_FRACTION = 0.46  # of a region's rate variance, which the other regions' rates do not predict
Z_SD = 0.7  # of an edge's z around its expectation, between edges and cohorts
LOST_SUBJECTS = 15.0  # to the estimation of the weights, in a large cohort
THRESHOLD_RATE = 0.006  # divided by the number of regions, the p-value that an edge must reach


@dataclass(frozen=True)
class NoiseModel:
    """Per region, after the covariates: the SD of the level, and the variances of the true slope and of a scan."""

    level_sd: np.ndarray
    rate_variance: np.ndarray
    error_variance: np.ndarray
    region_count: int

    @classmethod
    def from_published_scales(cls, region_count: int) -> Self:
        """Return the noise of the benchmark's cohorts."""
        return cls(np.array([LEVEL_SD]), np.square(RATE_SDS), np.array([ERROR_SD**2]), region_count)

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories) -> Self:
        """Estimate the noise of a cohort. Two visits split the slope's variance by ERROR_TO_RATE_RATIO."""
        degrees_of_freedom = len(trajectories.weights) - trajectories.design.basis.shape[1]
        level_variance, slope_variance = (
            (trajectories.adjust(values) ** 2).sum(axis=0) / degrees_of_freedom
            for values in (trajectories.level, trajectories.slope)
        )
        error_factor = np.mean(trajectories.weights / trajectories.time_variation)
        if trajectories.error_covariance is None:
            error_variance = slope_variance / (error_factor + 1 / ERROR_TO_RATE_RATIO)
        else:
            error_variance = trajectories.error_covariance.diagonal()
        rate_variance = np.maximum(slope_variance - error_factor * error_variance, 0.01 * slope_variance)
        return cls(np.sqrt(level_variance), rate_variance, error_variance, len(rate_variance))

    def compute_information(self, time_variation: np.ndarray, fractions: np.ndarray | None = None) -> np.ndarray:
        """Return the mean precision of each region's slope over series, of which `fractions` have each schedule."""
        variation = time_variation[:, None]
        return np.average(
            variation / (RATE_FRACTION * variation * self.rate_variance + self.error_variance), 0, fractions
        )

    def compute_recall(self, signal: np.ndarray, information: np.ndarray, subject_count: float) -> float:
        """Return the mean power over `signal`, which broadcasts to (sources, targets)."""
        z = EFFICIENCY * signal * np.sqrt(information * subject_count**2 / (subject_count + LOST_SUBJECTS))
        threshold = -ndtri(THRESHOLD_RATE / self.region_count)
        return float(ndtr((z - threshold) / Z_SD).mean())

    def convert_effect(self, effect: float) -> np.ndarray:
        """Return the signal of each source for an `effect` in percent a year per 10% deficit."""
        return effect / 10 * self.level_sd[:, None]


def compute_power_table(
    subject_counts: Sequence[int],
    months: Sequence[float],
    effects: Sequence[float],
    *,
    pilot: Cohort | None = None,
    dropout: float = DEFAULT_DROPOUT,
    region_count: int | None = None,
) -> pd.DataFrame:
    """Return `subjects`, `months`, `effect` and the expected `recall`, for each subject count and effect.

    Parameters
    ----------
    months : sequence of float
        The visit schedule.
    effects : sequence of float
        In percent a year per 10% deficit of the source.
    pilot : cohort, optional
        Gives the noise and the number of regions. The default is 90 regions at published scales.
    dropout : float
        The fraction of the remaining subjects who leave before each visit after the second.
    """
    _validate_design(subject_counts, months, effects, dropout, region_count)
    noise, years = _build_noise_model(pilot, region_count), np.sort(months) / 12
    time_variation = np.array([count * years[:count].var() for count in range(2, len(years) + 1)])
    retention = (1 - dropout) ** np.arange(len(time_variation))
    information = noise.compute_information(time_variation, -np.diff(retention, append=0))
    schedule = " ".join(f"{month:g}" for month in sorted(months))
    rows = [
        (count, schedule, effect, round(noise.compute_recall(noise.convert_effect(effect), information, count), 3))
        for count in subject_counts
        for effect in effects
    ]
    return pd.DataFrame(rows, columns=["subjects", "months", "effect", "recall"])


def compute_required_subjects(trajectories: Trajectories, effect: float) -> float:
    """Return how many subjects like these give TARGET_POWER for an `effect` in SDs of the target's slope."""
    noise, signal = NoiseModel.from_trajectories(trajectories), effect * compute_sd(trajectories, trajectories.slope)
    series_per_subject = trajectories.cohort.series_count / trajectories.cohort.subject_count
    information = series_per_subject * noise.compute_information(trajectories.time_variation)
    return _solve_for_power(lambda count: noise.compute_recall(signal, information, count), MIN_SUBJECTS, MAX_SUBJECTS)


def describe_detectable_effect(
    visit_years: Sequence[Sequence[float]],
    *,
    region_count: int = DEFAULT_REGION_COUNT,
    pilot: Cohort | None = None,
    available_visit_years: Sequence[Sequence[float]] | None = None,
) -> str:
    """State the smallest effect that a design detects, from each series' visit times in years.

    `available_visit_years` has every usable visit, for the cost of a setting that discards some. The noise is that of
    `pilot` where it is a large enough cohort of dated volumes, and otherwise at published scales.
    """
    try:
        noise, source = _build_noise_model(pilot, region_count), "this cohort's noise"
    except InputError:
        noise, pilot = _build_noise_model(None, region_count), None
    if (effect := _compute_detectable_effect(noise, visit_years)) >= MAX_EFFECT:
        return "This design has too few subjects or too little follow-up to detect edges."
    text = (
        f"With {source if pilot else 'noise at published scales'}, proxy should find {TARGET_POWER:.0%} of the edges "
        f"that add {effect:.2g}% a year to the target's loss per 10% deficit of the source."
    )
    if available_visit_years and (best := _compute_detectable_effect(noise, available_visit_years)) < 0.95 * effect:
        text += f" The pairing settings discard visits: with all of them (pairing.pairs: all) it would be {best:.2g}%."
    return text


def _compute_detectable_effect(noise: NoiseModel, visit_years: Sequence[Sequence[float]]) -> float:
    time_variation = np.array([len(years) * np.var(years) for years in visit_years if len(years) > 1])
    time_variation = time_variation[time_variation > 0]
    if (count := len(time_variation)) < MIN_SUBJECTS:
        return MAX_EFFECT
    information = noise.compute_information(time_variation)
    return _solve_for_power(
        lambda effect: noise.compute_recall(noise.convert_effect(effect), information, count), 1e-4, MAX_EFFECT
    )


def _solve_for_power(compute_recall: Callable[[float], float], low: float, high: float) -> float:
    """Return the argument between `low` and `high` at which an increasing recall is nearest to TARGET_POWER."""
    if compute_recall(low) >= TARGET_POWER:
        return low
    if compute_recall(high) <= TARGET_POWER:
        return high
    return np.exp(brentq(lambda log: compute_recall(np.exp(log)) - TARGET_POWER, np.log(low), np.log(high), xtol=1e-3))


def _build_noise_model(pilot: Cohort | None, region_count: int | None) -> NoiseModel:
    if pilot is None:
        return NoiseModel.from_published_scales(region_count or DEFAULT_REGION_COUNT)
    cohort = pilot.to_longitudinal()
    if cohort.subject_count < MIN_SUBJECTS:
        raise InputError(f"the pilot needs at least {MIN_SUBJECTS} subjects, and has {cohort.subject_count}.")
    if not cohort.is_dated:
        raise InputError("the pilot needs dated visits. Add a column with each scan's date, or days since baseline.")
    trajectories = fit_trajectories(cohort)
    if not trajectories.scans.is_percent.any():
        raise InputError("the pilot's values are not positive, so they have no percent scale. Give raw volumes.")
    noise, mask = NoiseModel.from_trajectories(trajectories), trajectories.scans.is_percent
    return NoiseModel(noise.level_sd[mask], noise.rate_variance[mask], noise.error_variance[mask], noise.region_count)


def _validate_design(
    subject_counts: Sequence[int],
    months: Sequence[float],
    effects: Sequence[float],
    dropout: float,
    region_count: int | None,
) -> None:
    requirements = {
        f"subjects is {list(subject_counts)}, and must be at least {MIN_SUBJECTS}": all(
            MIN_SUBJECTS <= count <= MAX_SUBJECTS for count in subject_counts
        ),
        f"months is {list(months)}, and needs two or more different times": np.isfinite(months).all()
        and len(set(months)) == len(months) > 1,
        f"effect is {list(effects)}, and must be above 0 and at most {MAX_EFFECT:g}% a year": all(
            0 < effect <= MAX_EFFECT for effect in effects
        ),
        f"dropout is {dropout}, and must be a fraction from 0 to below 1": 0 <= dropout < 1,
        f"the number of regions is {region_count}, and must be at least 2": region_count is None or region_count >= 2,
    }
    for message, is_met in requirements.items():
        if not is_met:
            raise InputError(f"{message}.")
