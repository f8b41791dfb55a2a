"""Apply the quality checks and the head-size correction to a selector's scans."""

import numpy as np
import pandas as pd

from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import Measurements
from atrophygraph.core.settings import Config
from atrophygraph.preprocessing import scan_qc
from atrophygraph.preprocessing.exclusions import (
    CHANGE_FAILURES,
    exclude_where,
    has_code,
    merge_exclusions,
    read_exclusions,
)
from atrophygraph.preprocessing.head_size import (
    ALREADY_CORRECTED,
    THICKNESS_UNCORRECTED,
    HeadSizeCorrection,
    compute_head_size_correction,
)
from atrophygraph.preprocessing.selector import VisitSelector
from atrophygraph.preprocessing.units import validate_scan_units, validate_visit_units
from atrophygraph.stats.robust import compute_row_medians

CHECK_BLOCK_SIZE = 4096  # pairs at a time, which bounds the memory


class Screening:
    """Excludes the failed scans from `selector` on construction.

    Attributes
    ----------
    volumes : ndarray of shape (scans, regions)
        In the order of `selector.scans`, divided by head size if that was asked for.
    is_failed : ndarray of bool
        The scans that were unreadable or failed a check on their own.
    """

    def __init__(self, selector: VisitSelector, measurements: Measurements, config: Config) -> None:
        self.selector, self.config, self.names = selector, config, selector.scans["scan"]
        values = measurements.volumes.values
        self.volumes = values.reindex(self.names).to_numpy(dtype=float, copy=True)
        self.volumes[~np.isfinite(self.volumes)] = np.nan
        self.is_region = np.ones(len(values.columns), dtype=bool)
        if "is_extra_node" in (regions := measurements.volumes.regions):
            self.is_region = ~regions["is_extra_node"].to_numpy(dtype=bool)
        self.checks = None if measurements.checks is None else measurements.checks.reindex(self.names)
        is_measured = self.names.isin(values.index).to_numpy()
        is_attempted = (selector.is_usable & is_measured) | has_code(selector.exclusions, ExclusionCode.UNREADABLE)
        self.scan_count = int(is_attempted.sum())

        self.named_scans = _name_visits(selector)
        self._exclude_invalid_scans(is_measured)
        self.log_ratios = scan_qc.compute_log_ratios(self.volumes[:, self.is_region])
        self._exclude_outlying_scans(values.columns[self.is_region])
        is_empty = has_code(selector.exclusions, ExclusionCode.NO_MEASUREMENTS)
        self.is_failed = is_attempted & ~selector.is_usable & ~is_empty
        self.failures = self._list_failures(np.flatnonzero(self.is_failed), selector.exclusions)
        if len(self.failures) > self.scan_count / 2:  # too few are left to judge the changes by
            scan_qc.validate_failure_count(self.failures, self.scan_count, config.quality)
        self.head_size = self._correct_head_size(measurements)
        self.missing_mask = np.isnan(self.volumes)

    def select_plausible_visits(self) -> None:
        """Run the selector, with the changes between visits checked against those of a first selection."""
        selector = self.selector
        selector.select(self._check_shared_regions)
        if self.log_ratios is not None and len(selector.layout.rows):
            baseline, followup = selector.layout.links
            changes = self._compute_changes(baseline, followup)
            validate_visit_units(self.named_scans.iloc[followup], changes, self._compute_intervals(baseline, followup))
            if model := scan_qc.ChangeModel.fit(changes):
                self._reselect_visits(model, baseline, followup)
        scan_qc.validate_failure_count(self.failures, self.scan_count, self.config.quality)

    def describe_growth(self) -> list[str]:
        """Return a note if most brains grow between the selected visits."""
        if self.log_ratios is None:
            return []
        return scan_qc.describe_growth(self._compute_changes(*self.selector.layout.links))

    def _exclude_invalid_scans(self, is_measured: np.ndarray) -> None:
        selector = self.selector
        if self.checks is not None:
            selector.exclude(read_exclusions(self.checks, ExclusionCode.INVALID_IMAGE))
            if self.config.input.kind is None:
                scan_qc.validate_modulation(self.checks[selector.is_usable])
        selector.acquisitions["missing_count"] = np.isnan(self.volumes).sum(axis=1)
        selector.exclude(exclude_where(~is_measured, ExclusionCode.NO_MEASUREMENTS, "Not measured"))
        is_empty = np.isnan(self.volumes[:, self.is_region]).all(axis=1)
        selector.exclude(exclude_where(is_empty, ExclusionCode.NO_MEASUREMENTS, "No measurements"))
        self.volumes[~selector.is_usable] = np.nan

    def _exclude_outlying_scans(self, regions: pd.Index) -> None:
        selector, is_usable = self.selector, self.selector.is_usable
        if self.checks is not None:
            selector.exclude(scan_qc.check_totals(np.log(self.checks["total"].to_numpy(float).clip(1e-9)), is_usable))
            selector.exclude(scan_qc.check_maps(self.checks, is_usable))
        elif self.log_ratios is not None:
            validate_scan_units(self.named_scans[is_usable], self.log_ratios[is_usable], regions)
            selector.exclude(scan_qc.check_totals(compute_row_medians(self.log_ratios), is_usable))

    def _correct_head_size(self, measurements: Measurements) -> HeadSizeCorrection:
        if measurements.cohort.head_size_removed:
            return ALREADY_CORRECTED
        if measurements.volumes.measure == "thickness":
            return THICKNESS_UNCORRECTED
        correction = compute_head_size_correction(
            self.selector.scans, self.volumes[:, self.is_region], self.checks, self.config.pairing.head_size
        )
        if correction.divisor is not None:
            is_unknown = ~(correction.divisor > 0)
            self.selector.exclude(exclude_where(is_unknown, ExclusionCode.NO_WHITE_MATTER, "No white-matter volume"))
            self.volumes[:, self.is_region] /= correction.divisor[:, None]
        return correction

    def _reselect_visits(self, model: scan_qc.ChangeModel, baseline: np.ndarray, followup: np.ndarray) -> None:
        """Select again if `model` rejects any of the given changes, and count one failure per subject affected."""

        def check_changes(baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
            blocks = np.array_split(np.column_stack([baseline, followup]), 1 + len(baseline) // CHECK_BLOCK_SIZE)
            results = [model.check_changes(self._compute_changes(*b.T), self._compute_intervals(*b.T)) for b in blocks]
            return merge_exclusions(self._check_shared_regions(baseline, followup), np.concatenate(results))

        exclusions = check_changes(baseline, followup)
        indices = np.flatnonzero(has_code(exclusions, *CHANGE_FAILURES))
        if not len(indices):
            return
        for index in indices[np.unique(self.selector.subject_ids[baseline[indices]], return_index=True)[1]]:
            scans = f"{self.names[baseline[index]]} and {self.names[followup[index]]}"
            self.failures.append(f"{scans}: {exclusions[index].reason}")
        self.selector.select(check_changes)

    def _check_shared_regions(self, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
        is_disjoint = (self.missing_mask[baseline] | self.missing_mask[followup]).all(axis=1)
        return exclude_where(is_disjoint, ExclusionCode.NO_MEASUREMENTS, "No region measured at both visits")

    def _compute_changes(self, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
        assert self.log_ratios is not None
        return self.log_ratios[followup] - self.log_ratios[baseline]

    def _compute_intervals(self, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
        return self.selector.timeline.days[followup] - self.selector.timeline.days[baseline]

    def _list_failures(self, rows: np.ndarray, exclusions: np.ndarray) -> list[str]:
        return [f"{self.names[row]}: {exclusions[row].reason}" for row in rows]


def _name_visits(selector: VisitSelector) -> pd.DataFrame:
    """Return the scan list, with its number among the subject's visits in place of each missing visit label."""
    scans, visit_ids = selector.scans, pd.Series(selector.timeline.number_visits(selector.subject_ids))
    numbers = 1 + visit_ids - visit_ids.groupby(selector.subject_ids).transform("min")
    return scans.assign(visit=scans["visit"].mask(scans["visit"] == "", "number " + numbers.astype(str)))
