"""The state of a scan list while its series and pairs are chosen."""

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import build_scan_list
from atrophygraph.core.settings import PairingSettings
from atrophygraph.preprocessing.acquisition import describe_acquisitions, infer_phases
from atrophygraph.preprocessing.exclusions import (
    exclude_where,
    explain_unused_scans,
    merge_exclusions,
    read_exclusions,
    spread_pair_exclusions,
)
from atrophygraph.preprocessing.pair_selection import choose_pairs, list_candidate_pairs
from atrophygraph.preprocessing.scan_filter import filter_scans
from atrophygraph.preprocessing.series_selection import (
    PairCheck,
    SeriesLayout,
    blame_scans,
    choose_series,
    explain_unmatched_protocols,
    number_protocols,
)
from atrophygraph.preprocessing.timeline import TimelineBuilder, list_subject_pairs
from atrophygraph.preprocessing.visit_order import OrderCheck


class VisitSelector:
    """A sorted scan list with its exclusions so far. `select` sets `layout`, the series, and `pairs`."""

    layout: SeriesLayout
    pairs: pd.DataFrame

    def __init__(self, scans: pd.DataFrame, settings: PairingSettings) -> None:
        self.settings = settings
        self.scans = build_scan_list(scans).sort_values(["subject", "scan"], ignore_index=True)
        if (is_repeated := self.scans["scan"].duplicated()).any():
            raise InputError(f"scan names repeat: {format_list(self.scans['scan'][is_repeated])}. Name each scan once.")
        self.subject_ids = pd.factorize(self.scans["subject"])[0]
        self.exclusions = read_exclusions(self.scans, ExclusionCode.EXCLUDED_IN_INPUT)
        self.exclude(exclude_where(self.scans["subject"] == "", ExclusionCode.NO_SUBJECT_ID, "No subject ID"))
        self.validate_any_used(self.exclusions)
        self.baseline_filter, self.followup_filter = filter_scans(self.scans, settings.keep)
        self.timeline = TimelineBuilder(self.scans, self.subject_ids, self.is_usable, settings).build()
        self.acquisitions = describe_acquisitions(self.scans).assign(missing_count=0)
        self.acquisitions["protocol_id"] = number_protocols(self.acquisitions, self.subject_ids, self.timeline)
        self.phases = np.full(len(self.scans), "", dtype=object)
        if settings.pairs == "per-phase":
            self.phases = infer_phases(self.scans, self.acquisitions)
        self.order_check = OrderCheck(self.scans, self.timeline, *self._list_ordered_pairs())
        if settings.pairs == "all" and settings.keep:
            self.exclude(self._filter_series())

    @property
    def is_usable(self) -> np.ndarray:
        return ~self.exclusions.astype(bool)

    def exclude(self, exclusions: np.ndarray) -> None:
        """Add exclusions; a scan keeps its first one."""
        self.exclusions = merge_exclusions(self.exclusions, exclusions)

    def select(self, check: PairCheck | None = None) -> None:
        """Choose the series and pairs among the usable scans, falling back from those that `check` rejects."""
        checks = [self.order_check.check_pairs, *([check] if check else [])]

        def check_pairs(baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
            return merge_exclusions(*(each(baseline, followup) for each in checks))

        if self.settings.pairs == "all":
            self._select_series(check_pairs)
        else:
            self._select_pairs(check_pairs)

    def choose_all_series(self) -> SeriesLayout:
        """Return the series of every usable visit, whatever the settings."""
        return choose_series(self.acquisitions, self.subject_ids, self.is_usable, self.timeline)

    def explain_exclusions(self) -> np.ndarray:
        """Return an exclusion for exactly the scans that are in no series."""
        is_used = self._mark_rows(self.layout.rows)
        if self.settings.pairs == "all":
            context = self.acquisitions, self.subject_ids, self.is_usable, is_used, self.timeline
            specific = explain_unmatched_protocols(*context)
        else:
            is_paired = np.isin(self.subject_ids, self.subject_ids[is_used])
            unselected = np.where(is_paired, np.array(None), self.baseline_filter)
            specific = merge_exclusions(spread_pair_exclusions(self.candidates, is_used, self.subject_ids), unselected)
        general = explain_unused_scans(self.subject_ids, self.is_usable, is_used, self.timeline)
        exclusions = np.where(is_used, np.array(None), merge_exclusions(self.exclusions, specific, general))
        self.validate_any_used(exclusions)
        return exclusions

    def validate_any_used(self, exclusions: np.ndarray) -> None:
        """Raise an InputError, with an example of each cause, if every scan has an exclusion."""
        if not exclusions.astype(bool).all():
            return
        groups = pd.Series(exclusions).groupby([exclusion.title for exclusion in exclusions])
        lines = [
            f"  {len(group)} like {self.scans['scan'][group.index[0]]}: {group.iloc[0].reason}" for _, group in groups
        ]
        raise InputError(
            f"none of the {len(exclusions)} scans can be paired. Check the dates and the settings under `pairing`.\n"
            + "\n".join(lines)
        )

    def _mark_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows, minlength=len(self.scans)) > 0

    def _list_ordered_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of usable rows whose order matters to the selection."""
        baseline, followup = list_subject_pairs(self.subject_ids, self.is_usable & np.isfinite(self.timeline.time))
        mask = self.timeline.allows_pairs(baseline, followup)
        if self.settings.pairs == "all":
            visit_ids = self.timeline.number_visits(self.subject_ids)
            mask = visit_ids[baseline] < visit_ids[followup]
        return baseline[mask], followup[mask]

    def _filter_series(self) -> np.ndarray:
        """Apply `pairing.keep`: a subject's visits count from the first one that it accepts as a baseline."""
        times = pd.Series(self.timeline.time).where(self.is_usable & ~self.baseline_filter.astype(bool))
        has_started = self.timeline.time >= times.groupby(self.subject_ids).transform("min").to_numpy()
        return np.where(has_started, self.followup_filter, self.baseline_filter)

    def _list_candidates(self, is_usable: np.ndarray) -> pd.DataFrame:
        return list_candidate_pairs(self.acquisitions, self.subject_ids, is_usable, self.timeline, self.phases)

    def _select_pairs(self, check: PairCheck) -> None:
        self.candidates = self._list_candidates(self.is_usable)
        baseline, followup = self.candidates[["baseline", "followup"]].to_numpy().T
        filtered = merge_exclusions(self.baseline_filter[baseline], self.followup_filter[followup])
        exclusions = merge_exclusions(filtered, self.candidates["exclusion"].to_numpy(), check(baseline, followup))
        self.candidates["exclusion"] = pd.Series(exclusions, dtype=object)
        self.pairs = choose_pairs(self.candidates, self.settings.pairs)
        self.layout = SeriesLayout.from_pairs(self.pairs)

    def _select_series(self, check: PairCheck) -> None:
        protocol_ids = self.acquisitions["protocol_id"].to_numpy()
        is_pending = self.is_usable & np.isfinite(self.timeline.time)
        while is_pending.any():  # each round excludes a scan of every series that is checked again
            baseline, followup = choose_series(self.acquisitions, self.subject_ids, is_pending, self.timeline).links
            failed_rows = baseline[check(baseline, followup).astype(bool)]
            if not len(failed_rows):
                break
            is_suspect = is_pending & np.isin(protocol_ids, protocol_ids[failed_rows])
            blamed = blame_scans(check, protocol_ids, is_suspect, self.timeline)
            self.exclude(blamed)
            is_pending &= self.is_usable & np.isin(self.subject_ids, self.subject_ids[blamed.astype(bool)])
        self.layout = self.choose_all_series()
        candidates = self._list_candidates(self._mark_rows(self.layout.rows))
        is_within_series = protocol_ids[candidates["baseline"]] == protocol_ids[candidates["followup"]]
        self.pairs = choose_pairs(candidates[is_within_series], "first")
