"""A multi-visit cohort at published atrophy rates. Sizes are in percent of a region's volume, and time is in years."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from atrophygraph.benchmark.simulate.anatomy import Anatomy, load_anatomy
from atrophygraph.benchmark.simulate.disease import DISEASE_MODELS
from atrophygraph.benchmark.simulate.paired import DIAGNOSES, DIAGNOSIS_FRACTIONS, draw_dag
from atrophygraph.core.cohort import DAYS_PER_YEAR, LongitudinalCohort

DIAGNOSIS_SEVERITY = np.array([0.0, 0.4, 1.0])
SEVERITY_SD = 0.25  # within a diagnosis
PREMORBID_SD = 9.0
HEAD_SIZE_SD = 10.0
EDGE_YEARS = 5.0  # edges act from this long before baseline
STEP_YEARS = 0.5  # of the numerical integration
SCANNER_LABEL = "old to new"


@dataclass(frozen=True)
class TrajectoryDesign:
    """What to simulate.

    Attributes
    ----------
    effect : float
        Each edge's extra loss in its target, in percent a year per 10% deficit of its source.
    effects : ndarray of shape (regions, regions), optional
        Given edges in that unit, with [i, j] for i -> j, instead of `edges` random ones.
    pathway : str
        Whether edges act through a source's "total" volume, or only through its "acquired" loss.
    disease : str
        A name in DISEASE_MODELS.
    onset : str
        For how long the regional rates have acted at baseline: 6 years ("equal"), from 3 in sensorimotor cortex to 10
        in the hippocampus ("staggered"), or 7.5 on the left and 4.5 on the right ("left-first").
    """

    n: int = 558
    regions: int = 90  # at most 90
    months: Sequence[float] = (0, 6, 12, 24, 36, 48)
    edges: int = 40
    effect: float = 0.25
    effects: np.ndarray | None = None
    pathway: Literal["total", "acquired"] = "total"
    disease: str = "linear"
    onset: Literal["equal", "staggered", "left-first"] = "equal"
    rate_scale: float = 1.0  # multiplies the SD of the own rates: 0.5 in sensorimotor cortex, 1.3 in the hippocampus
    error: float = 1.5  # SD of a scan's error; more in small regions
    date_sd_days: float = 20.0
    dropout: bool = True  # 6-20% at each visit after the second, the sicker more often
    missed_visits: float = 0.0  # fraction of the follow-up visits
    failed_scans: float = 0.0  # fraction of scans
    selection: bool = False  # subjects with small hippocampi at baseline enroll more often
    motion: bool = False  # a negative bias and extra error that grow with atrophy
    scanner_upgrade: Literal["none", "recorded", "unrecorded"] = "none"  # for 40% of subjects, during follow-up
    diagnoses: bool = True  # False withholds them
    head_size: bool = True  # False withholds it
    named: bool = False  # True names the regions as AAL does, instead of numbering them


def draw_trajectories(rng: np.random.Generator, design: TrajectoryDesign) -> tuple[LongitudinalCohort, np.ndarray]:
    """Return a cohort of volumes in mL, and the matrix of effects that generated it."""
    anatomy = load_anatomy(design.regions)
    effects = design.effect * draw_dag(rng, design.regions, design.edges) if design.effects is None else design.effects
    candidate_count = design.n * (2 if design.selection else 1)
    stages = rng.choice(len(DIAGNOSES), candidate_count, p=DIAGNOSIS_FRACTIONS)
    severity = DIAGNOSIS_SEVERITY[stages] + rng.normal(0, SEVERITY_SD, candidate_count)
    years = draw_visit_years(rng, design, severity)
    values = simulate_true_volumes(rng, design, effects, severity, years)
    if design.selection:
        size = values[:, 0, anatomy.earliness == 1].mean(axis=1) + rng.normal(0, PREMORBID_SD / 2, candidate_count)
        enrolled = np.sort(np.argsort(size)[: design.n])
        stages, years, values = stages[enrolled], years[enrolled], values[enrolled]

    head_size = rng.normal(0, HEAD_SIZE_SD, design.n)
    values += draw_scan_errors(rng, design, values) + head_size[:, None, None]
    is_upgraded = np.zeros(years.shape, dtype=bool)
    if design.scanner_upgrade != "none":
        upgrade_years = np.where(rng.random(design.n) < 0.4, rng.uniform(0, np.nanmax(years), design.n), np.inf)
        is_upgraded = years > upgrade_years[:, None]
        values[is_upgraded] += rng.normal(-1.5, 2, design.regions)

    covariates = pd.DataFrame({"diagnosis": DIAGNOSES[stages], "head_size": 1500 * np.exp(head_size / 100)})
    volumes = 8 / anatomy.error_scales**5 * np.exp(values / 100)
    cohort = LongitudinalCohort.from_arrays(volumes, years, covariates.loc[:, [design.diagnoses, design.head_size]])
    if design.scanner_upgrade == "recorded":
        labels = np.where(is_upgraded[np.isfinite(years)], SCANNER_LABEL, "")
        cohort = replace(cohort, scanner_changes=labels.astype(object))
    return replace(cohort, regions=anatomy.names) if design.named else cohort, effects


def get_onset_years(anatomy: Anatomy, onset: str) -> np.ndarray:
    """Return for how many years each region has been declining at baseline."""
    return {
        "equal": np.full(len(anatomy.names), 6.0),
        "staggered": 3 + 7 * anatomy.earliness,
        "left-first": np.where(anatomy.is_left, 7.5, 4.5),
    }[onset]


def simulate_true_volumes(
    rng: np.random.Generator, design: TrajectoryDesign, effects: np.ndarray, severity: np.ndarray, years: np.ndarray
) -> np.ndarray:
    """Return 100 times the log of the volume relative to the norm, shape (subjects, visits, regions), without error.

    `severity` (subjects,) is 0 in a typical control and 1 in a typical patient. `years` (subjects, visits) counts from
    baseline; NaN gives NaN.
    """
    anatomy, subject_count = load_anatomy(design.regions), len(severity)
    onsets = get_onset_years(anatomy, design.onset)
    premorbid = PREMORBID_SD * _draw_correlated(rng, anatomy.build_correlation(0.14, 0.32, 0.1), subject_count)
    own_rates = _draw_correlated(rng, anatomy.build_correlation(0.15, 0.1, 0.6), subject_count)
    rates = anatomy.normal_rates + design.rate_scale * own_rates * (0.5 + 0.8 * anatomy.earliness**2)
    get_disease_loss = DISEASE_MODELS[design.disease](rng, anatomy, severity, onsets)

    def get_background(time: float) -> np.ndarray:
        return -rates * np.maximum(time + onsets, 0) - get_disease_loss(time)

    source_offset = premorbid if design.pathway == "total" else 0
    values = np.full((*years.shape, design.regions), np.nan)
    acquired = background = get_background(-EDGE_YEARS)
    for start, stop in pairwise(np.arange(-EDGE_YEARS, np.nanmax(years) + 2 * STEP_YEARS, STEP_YEARS)):
        next_background = get_background(stop)
        change = next_background - background
        predicted = change + STEP_YEARS * (acquired + source_offset) @ effects / 10
        change += STEP_YEARS * (acquired + source_offset + predicted / 2) @ effects / 10  # the midpoint method
        subjects, visits = np.nonzero((start <= years) & (years < stop))
        fraction = (years[subjects, visits, None] - start) / STEP_YEARS
        values[subjects, visits] = premorbid[subjects] + acquired[subjects] + fraction * change[subjects]
        acquired, background = acquired + change, next_background
    return values


def draw_scan_errors(rng: np.random.Generator, design: TrajectoryDesign, values: np.ndarray) -> np.ndarray:
    """Return the error, in percent, of each scan of the true `values` (subjects, visits, regions)."""
    anatomy, scan_shape = load_anatomy(design.regions), values.shape[:2]
    errors = _draw_correlated(rng, anatomy.build_correlation(0.18, 0.2), math.prod(scan_shape)).reshape(values.shape)
    errors *= design.error * anatomy.error_scales
    if design.motion:
        deficit = np.maximum(-values.mean(axis=2, keepdims=True), 0)
        motion = rng.exponential(0.3 + 0.05 * np.nan_to_num(deficit))
        errors = errors * np.sqrt(1 + motion / 2) - motion * rng.uniform(0.3, 1.5, design.regions)
    is_failed = rng.random(scan_shape) < design.failed_scans
    errors[is_failed] += rng.normal(-10, 20, (is_failed.sum(), design.regions))
    return errors


def draw_visit_years(rng: np.random.Generator, design: TrajectoryDesign, severity: np.ndarray) -> np.ndarray:
    """Return each subject's visit times, NaN at a missed visit. Every subject attends the first two."""
    shape = (len(severity), len(design.months))
    jitter_days = np.clip(rng.standard_normal(shape), -2, 2) * design.date_sd_days
    years = np.asarray(design.months) / 12 + jitter_days / DAYS_PER_YEAR
    years[:, 0] = 0
    dropout_probability = design.dropout * (0.06 + 0.14 * np.clip(severity, 0, 1))
    has_left = np.cumsum(rng.random(shape)[:, 2:] < dropout_probability[:, None], axis=1) > 0
    years[:, 2:][has_left | (rng.random(has_left.shape) < design.missed_visits)] = np.nan
    return years


def _draw_correlated(rng: np.random.Generator, correlation: np.ndarray, row_count: int) -> np.ndarray:
    return rng.standard_normal((row_count, len(correlation))) @ np.linalg.cholesky(correlation).T
