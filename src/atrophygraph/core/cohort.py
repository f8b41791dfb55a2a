"""The longitudinal cohort that discovery analyzes, and its view as baseline and follow-up pairs."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_list

DAYS_PER_YEAR = 365.25
INTERVAL_COLUMN = "interval_days"
SCANNER_CHANGE_COLUMN = "scanner_change"


@dataclass(frozen=True, eq=False, kw_only=True)
class LongitudinalCohort:
    """Regional measurements at any number of visits, one row per scan.

    A series is two or more scans of one subject that are comparable with each other. A subject has several series
    where the field strength or the software changes, or where the pairing settings ask for several pairs.
    Rows are sorted by series, then by time.

    Attributes
    ----------
    volumes : ndarray of shape (scans, regions)
        A missing value is NaN.
    days : ndarray of shape (scans,)
        Time since the first scan of the series. Always finite.
    series_indices : ndarray of int, shape (scans,)
        Non-decreasing, from 0 to `series_count - 1`.
    scanner_changes : ndarray of str, shape (scans,)
        "" for a scan that was acquired like the first of its series, else a label such as "old to new".
    regions : tuple
        Column names, or column numbers.
    subject_ids : ndarray of int, shape (series,)
        Series that share an ID are resampled together and form one variance cluster.
    covariates : DataFrame with one row per series
        Every column is adjusted for: a float column as continuous (NaN where missing), any other as categorical
        ("" where missing).
    pair_rows : ndarray of int, shape (pairs, 2)
        The baseline and follow-up rows for two-visit methods. A series has at most one pair.
    is_dated : bool
        False where the intervals are unknown. `days` then counts one year per visit.
    """

    volumes: np.ndarray
    days: np.ndarray
    series_indices: np.ndarray
    scanner_changes: np.ndarray
    regions: tuple[Hashable, ...]
    subject_ids: np.ndarray
    covariates: pd.DataFrame
    pair_rows: np.ndarray
    is_dated: bool = True

    @property
    def series_count(self) -> int:
        return len(self.subject_ids)

    @property
    def subject_count(self) -> int:
        return len(np.unique(self.subject_ids))

    @property
    def years(self) -> np.ndarray:
        """Time since the first scan of the series, shape (scans,)."""
        return self.days / DAYS_PER_YEAR

    @cached_property
    def visit_counts(self) -> np.ndarray:
        """The number of scans in each series."""
        return np.bincount(self.series_indices, minlength=self.series_count)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The row of each series' first scan, as `np.add.reduceat` takes it."""
        return np.cumsum(self.visit_counts) - self.visit_counts

    @property
    def last_rows(self) -> np.ndarray:
        """The row of each series' last scan."""
        return self.first_rows + self.visit_counts - 1

    @classmethod
    def from_arrays(cls, volumes: np.ndarray, years: np.ndarray, covariates: pd.DataFrame | None = None) -> Self:
        """Build a cohort with numbered regions and one series per subject, paired by its first two visits.

        `volumes` has shape (subjects, visits, regions) and `years` (subjects, visits), increasing and NaN at a missed
        visit. Subjects with fewer than two visits are dropped.
        """
        subject_count, visit_count, region_count = volumes.shape
        rectangular = cls(
            volumes=volumes.reshape(-1, region_count),
            days=years.ravel() * DAYS_PER_YEAR,
            series_indices=np.repeat(np.arange(subject_count), visit_count),
            scanner_changes=np.full(years.size, "", dtype=object),
            regions=tuple(range(region_count)),
            subject_ids=np.arange(subject_count),
            covariates=pd.DataFrame(index=range(subject_count)) if covariates is None else covariates,
            pair_rows=np.empty((0, 2), dtype=int),
        )
        cohort = rectangular.select_scans(np.isfinite(years).ravel())
        return replace(cohort, pair_rows=cohort.first_rows[:, None] + np.arange(2))

    def select_series(self, selection: np.ndarray) -> Self:
        """Return the series that `selection` gives, as a mask or as indices in any order and with repeats."""
        series = np.arange(self.series_count)[selection]
        counts = self.visit_counts[series]
        offsets = self.first_rows[series] - (np.cumsum(counts) - counts)
        rows = np.arange(counts.sum()) + np.repeat(offsets, counts)
        pair_of_series = np.full((self.series_count, 2), -1)
        pair_of_series[self.series_indices[self.pair_rows[:, 0]]] = self.pair_rows
        pairs = pair_of_series[series]
        return self._take(rows, series, counts, (pairs - offsets[:, None])[pairs[:, 0] >= 0])

    def select_scans(self, inclusion_mask: np.ndarray) -> Self:
        """Return the scans in `inclusion_mask`. A series left with one scan is dropped, and so is a broken pair."""
        counts = np.bincount(self.series_indices[inclusion_mask], minlength=self.series_count)
        inclusion_mask = inclusion_mask & (counts >= 2)[self.series_indices]
        pairs = (np.cumsum(inclusion_mask) - 1)[self.pair_rows[inclusion_mask[self.pair_rows].all(axis=1)]]
        series = np.flatnonzero(counts >= 2)
        cohort = self._take(np.flatnonzero(inclusion_mask), series, counts[series], pairs)
        return replace(cohort, days=cohort.days - cohort.days[cohort.first_rows][cohort.series_indices])

    def _take(self, rows: np.ndarray, series: np.ndarray, visit_counts: np.ndarray, pair_rows: np.ndarray) -> Self:
        return replace(
            self,
            volumes=self.volumes[rows],
            days=self.days[rows],
            series_indices=np.repeat(np.arange(len(series)), visit_counts),
            scanner_changes=self.scanner_changes[rows],
            subject_ids=self.subject_ids[series],
            covariates=self.covariates.iloc[series].reset_index(drop=True),
            pair_rows=pair_rows,
        )

    def to_pairs(self) -> PairedCohort:
        """Return the baseline and follow-up of each pair, with its interval and scanner change as covariates."""
        baseline, followup = self.pair_rows.T
        series = self.series_indices[baseline]
        covariates = self.covariates.iloc[series].reset_index(drop=True)
        if self.is_dated:
            covariates.insert(0, INTERVAL_COLUMN, self.days[followup] - self.days[baseline])
        before, after = self.scanner_changes[baseline], self.scanner_changes[followup]
        if (is_changed := before != after).any():
            labels = np.where(before == "", after, before + ", then " + after)
            covariates[SCANNER_CHANGE_COLUMN] = np.where(is_changed, labels, "")
        volumes = self.volumes[baseline], self.volumes[followup]
        return PairedCohort(*volumes, self.regions, self.subject_ids[series], covariates)

    def to_longitudinal(self) -> Self:
        """Return this cohort, so that callers need not distinguish it from its pair view."""
        return self


@dataclass(frozen=True)
class PairedCohort:
    """The view of a cohort that two-visit methods take: one row per pair.

    Attributes
    ----------
    baseline, followup : ndarray of shape (pairs, regions)
        A missing value is NaN.
    regions, subject_ids, covariates
        As in `LongitudinalCohort`, per pair. Where known, the covariates include `interval_days` and `scanner_change`.
    """

    baseline: np.ndarray
    followup: np.ndarray
    regions: tuple[Hashable, ...]
    subject_ids: np.ndarray
    covariates: pd.DataFrame

    def __post_init__(self) -> None:
        shape = (len(self.subject_ids), len(self.regions))
        if not (self.baseline.shape == self.followup.shape == shape and len(self.covariates) == shape[0]):
            raise InputError(
                f"baseline is {self.baseline.shape}, follow-up is {self.followup.shape} and there are "
                f"{len(self.covariates)} rows of covariates. Give each one row per subject and the same regions."
            )
        if len(set(self.regions)) < len(self.regions):
            names = pd.Index(self.regions)
            raise InputError(f"region names repeat: {format_list(names[names.duplicated()])}. Name each region once.")

    @property
    def subject_count(self) -> int:
        return len(np.unique(self.subject_ids))

    @classmethod
    def from_arrays(cls, baseline: np.ndarray, followup: np.ndarray, covariates: pd.DataFrame | None = None) -> Self:
        """Build a cohort with one subject per row and numbered regions."""
        subject_count, region_count = baseline.shape
        covariates = pd.DataFrame(index=range(subject_count)) if covariates is None else covariates
        return cls(baseline, followup, tuple(range(region_count)), np.arange(subject_count), covariates)

    def take(self, rows: np.ndarray) -> Self:
        """Return the pairs that `rows` selects, by index or by mask."""
        return replace(
            self,
            baseline=self.baseline[rows],
            followup=self.followup[rows],
            subject_ids=self.subject_ids[rows],
            covariates=self.covariates.iloc[rows].reset_index(drop=True),
        )

    def to_pairs(self) -> Self:
        """Return this view, so that callers need not distinguish it from a longitudinal cohort."""
        return self

    def to_longitudinal(self) -> LongitudinalCohort:
        """Return each pair as a series of two scans. An unknown interval takes the median of the known ones."""
        pair_count, covariates = len(self.subject_ids), self.covariates
        days, scanner_changes = np.zeros((pair_count, 2)), np.full((pair_count, 2), "", dtype=object)
        intervals = covariates[INTERVAL_COLUMN].to_numpy(float) if INTERVAL_COLUMN in covariates else days[:, 1]
        is_known = (intervals > 0) & np.isfinite(intervals)
        days[:, 1] = np.where(is_known, intervals, np.median(intervals[is_known]) if is_known.any() else DAYS_PER_YEAR)
        if SCANNER_CHANGE_COLUMN in covariates:
            scanner_changes[:, 1] = covariates[SCANNER_CHANGE_COLUMN]
        derived = [name for name in (INTERVAL_COLUMN, SCANNER_CHANGE_COLUMN) if name in covariates]
        return LongitudinalCohort(
            volumes=np.hstack([self.baseline, self.followup], dtype=float).reshape(2 * pair_count, len(self.regions)),
            days=days.ravel(),
            series_indices=np.repeat(np.arange(pair_count), 2),
            scanner_changes=scanner_changes.ravel(),
            regions=self.regions,
            subject_ids=self.subject_ids,
            covariates=covariates.drop(columns=derived) if derived else covariates,
            pair_rows=np.arange(2 * pair_count).reshape(pair_count, 2),
            is_dated=bool(is_known.any()),
        )


type Cohort = LongitudinalCohort | PairedCohort
