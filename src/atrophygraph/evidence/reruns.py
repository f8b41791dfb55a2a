"""Rerun one method many times, each time with a random stream of its own."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from joblib import Parallel, delayed

from atrophygraph.core.cohort import Cohort, LongitudinalCohort
from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.registry import estimate_seconds, get_method, validate_feasibility

QUICK_SECONDS = 2.0  # a method that takes no longer gets every requested rerun

type ProgressCallback = Callable[[str, int, int], None]  # label, completed reruns, total reruns


@dataclass(frozen=True)
class Discovery:
    """A method with its settings."""

    method: str
    settings: DiscoverySettings
    seed: int

    def run(self, cohort: Cohort) -> CausalGraph:
        """Find the graph of a subset or null model of a validated cohort, with only the checks that it can fail."""
        validate_feasibility(self.method, cohort.subject_count, len(cohort.regions), self.settings)
        cohort = cohort.to_longitudinal()
        for rows in (cohort.first_rows, cohort.last_rows):
            if not (np.fmax.reduce(cohort.volumes[rows]) > np.fmin.reduce(cohort.volumes[rows])).all():
                raise InputError("a region has the same value in every subject.")
        return get_method(self.method)(cohort, self.settings, np.random.default_rng(self.seed))


@dataclass(frozen=True)
class Reruns:
    """Limits the number of reruns of a slow method, runs them, and records in `notes` what it skipped."""

    discovery: Discovery
    cohort: LongitudinalCohort
    progress: ProgressCallback | None = None
    workers: int = 1
    notes: list[str] = field(default_factory=list)

    def estimate_slowdown(self) -> float:
        """Return the expected time of one run, as a multiple of QUICK_SECONDS."""
        cohort, discovery = self.cohort, self.discovery
        missing_fraction = np.logical_or.reduceat(np.isnan(cohort.volumes).any(axis=1), cohort.first_rows).mean()
        size = cohort.series_count, len(cohort.regions)
        return estimate_seconds(discovery.method, *size, discovery.settings, missing_fraction) / QUICK_SECONDS

    def limit_count(self, setting: str, requested: int, min_count: int) -> int:
        """Return as many reruns as fit the time of `requested` quick ones, or 0 if that is below `min_count`."""
        if requested == 0 or (slowdown := self.estimate_slowdown()) <= 1:
            return requested
        count, prefix = int(requested / slowdown), f"{self.discovery.method} is slow at this size, so"
        if count >= min_count:
            self.notes.append(f"{prefix} it got {count} of the {requested} {setting}.")
            return count
        required = int(min_count * slowdown) + 1
        self.notes.append(
            f"{prefix} its {setting} were skipped. Setting evidence.{setting} to {required} gives {min_count}."
        )
        return 0

    def run_jobs[Result](
        self, label: str, count: int, job: Callable[[np.random.Generator], Result], detail: str = ""
    ) -> list[Result]:
        """Call `job` with one generator per rerun, and drop the reruns whose data fail validation.

        A generator depends only on the seed, `label` and the rerun's index, so `workers` cannot change a result.
        """
        stream = [self.discovery.seed, zlib.crc32(label.encode())]
        calls = (delayed(_run_job)(job, [*stream, index]) for index in range(count))
        results = []
        for completed, result in enumerate(Parallel(self.workers, return_as="generator")(calls), start=1):
            if result is not None:
                results.append(result)
            if self.progress:
                self.progress(label + detail, completed, count)
        if len(results) < count:
            self.notes.append(
                f"{count - len(results)} of {count} {label}{detail} could not run: they left too few subjects, "
                "or a region without variation."
            )
        return results


def _run_job[Result](job: Callable[[np.random.Generator], Result], seed: list[int]) -> Result | None:
    try:
        return job(np.random.default_rng(seed))
    except InputError, np.linalg.LinAlgError:
        return None


def renumber_subjects(cohort: LongitudinalCohort) -> LongitudinalCohort:
    """Number the subjects from 0 by their data, so that the order of rows and regions cannot affect a random draw."""
    z = (cohort.volumes - np.nanmean(cohort.volumes, axis=0)) / np.nanstd(cohort.volumes, axis=0)
    subject_indices = np.unique(cohort.subject_ids, return_inverse=True)[1]
    sort_keys = np.bincount(subject_indices[cohort.series_indices], np.nansum(z, axis=1))
    return replace(cohort, subject_ids=sort_keys.argsort(kind="stable").argsort()[subject_indices])
