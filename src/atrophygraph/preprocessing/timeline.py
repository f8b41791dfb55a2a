"""Order a cohort's scans in time, and decide which two of them may form a pair."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import DAYS_PER_YEAR
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import PairingSettings
from atrophygraph.core.visit_labels import (
    get_nominal_days,
    is_ordinal_label,
    normalize_visit_label,
    parse_visit_label,
    sort_visit_labels,
)
from atrophygraph.preprocessing.intervals import (
    MIN_FOLLOWUP_DAYS,
    SIX_MONTHS,
    estimate_default_interval,
    get_tolerance,
)

MAX_SCANS_PER_SUBJECT = 500
MAX_AGE_YEARS = 125


class TimeSource(StrEnum):
    """What gives the scans' times, in order of preference."""

    DATES = "dates"
    LABELS = "visit labels"
    AGES = "ages"


@dataclass(frozen=True)
class Timeline:
    """The scans' times, and the rule that pairs them.

    Attributes
    ----------
    days : ndarray
        Each scan's time, NaN where unknown.
    note : str
        The rule as a shareable sentence.
    steps : ndarray or None
        When pairing by label, the index of each scan's label; a pair spans one step.
    target_days, tolerance_days : float or None
        The window of intervals.
    """

    days: np.ndarray
    source: TimeSource | None
    note: str = ""
    steps: np.ndarray | None = None
    target_days: float | None = None
    tolerance_days: float | None = None

    @property
    def time(self) -> np.ndarray:
        """Each scan's time in steps or days; NaN for a scan that the rule cannot order."""
        return self.days if self.steps is None else self.steps

    def allows_pairs(self, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
        """Return which pairs of rows fit the rule. Labels may fit against the dates: see `visit_order`."""
        interval = self.days[followup] - self.days[baseline]
        if self.steps is None:
            is_allowed = interval >= 1
        else:
            interval = np.abs(interval)
            is_same_day = (interval < 1) & (self.source == TimeSource.DATES)
            is_allowed = (self.steps[followup] - self.steps[baseline] == 1) & ~is_same_day
        if self.target_days is not None and self.tolerance_days is not None:
            is_allowed &= ~(np.abs(interval - self.target_days) > self.tolerance_days + 0.5)  # six months: 182.6 days
        return is_allowed

    def number_visits(self, subject_ids: np.ndarray) -> np.ndarray:
        """Number the visits by subject and time. Scans a few weeks apart, such as a 1.5 T and a 3 T one, share one."""
        is_windowed = self.steps is None and self.target_days is not None
        max_gap = min(MIN_FOLLOWUP_DAYS, (self.target_days or 0) / 6) if is_windowed else 0.0
        order = np.lexsort((self.time, subject_ids))
        time = np.nan_to_num(self.time[order], nan=1e9)
        is_new = (np.diff(subject_ids[order], prepend=-1) != 0) | (np.diff(time, prepend=0) > max_gap)
        return np.cumsum(is_new)[np.argsort(order)]

    def format_window(self) -> str:
        """Describe the window of intervals."""
        return f"{self.target_days:g} days apart, give or take {self.tolerance_days:g}"


def list_subject_pairs(subject_ids: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every ordered pair of two rows in `mask` that belong to one subject."""
    rows = np.flatnonzero(mask)[np.argsort(subject_ids[mask], kind="stable")]
    counts = np.bincount(subject_ids[rows])[subject_ids[rows]]
    if (scan_count := counts.max(initial=0)) > MAX_SCANS_PER_SUBJECT:
        raise InputError(
            f"one subject has {scan_count} scans, and the limit is {MAX_SCANS_PER_SUBJECT}. The IDs are probably "
            "misread: name their column in input.columns, as in {subject: Code}."
        )
    offsets = np.searchsorted(subject_ids[rows], subject_ids[rows]) - (np.cumsum(counts) - counts)
    baseline, followup = np.repeat(rows, counts), rows[np.arange(counts.sum()) + np.repeat(offsets, counts)]
    return baseline[baseline != followup], followup[baseline != followup]


class TimelineBuilder:
    """Chooses the pairing rule from the settings and from the scans that `is_usable` marks."""

    def __init__(
        self, scans: pd.DataFrame, subject_ids: np.ndarray, is_usable: np.ndarray, settings: PairingSettings
    ) -> None:
        self.scans, self.subject_ids, self.is_usable, self.settings = scans, subject_ids, is_usable, settings
        self.keys = scans["visit"].map(normalize_visit_label).to_numpy(dtype=object)
        keyed_labels = sorted(set(zip(self.keys[is_usable], scans["visit"][is_usable], strict=True)))
        self.labels = {key: label for key, label in keyed_labels if key}
        self.baseline, self.followup = list_subject_pairs(subject_ids, is_usable)
        if not len(self.baseline):
            raise InputError(self._describe_missing_repeats())
        self.days, self.source = self._select_time_source()
        if self.source == TimeSource.AGES and (median_age := scans["age"].median()) > MAX_AGE_YEARS:
            raise InputError(
                f"the ages give the time between visits, but their median, {median_age:g}, is not in years. "
                "Head their column `age_months` or `age_days`."
            )

    def build(self) -> Timeline:
        """Return the timeline, or raise an InputError if nothing orders the scans."""
        settings, timeline = self.settings, Timeline(self.days, self.source)
        has_window = bool(self.source) and (settings.interval_days, settings.tolerance_days) != (None, None)
        order = self._order_labels(has_window)
        if not order:
            if not self.source:
                raise InputError(self._describe_missing_order())
            return self._add_window(timeline, settings.interval_days)
        steps = pd.Series(self.keys).map({key: step for step, key in enumerate(order)}).to_numpy(dtype=float)
        labels = [self.labels[key] for key in order]
        timeline = replace(timeline, steps=steps, note=self._describe_label_rule(labels))
        if has_window:
            return self._add_window(timeline, settings.interval_days)
        if self.source == TimeSource.DATES and settings.visits is None:
            return self._add_nominal_window(timeline, labels)
        return timeline

    def _select_time_source(self) -> tuple[np.ndarray, TimeSource | None]:
        """Take the best source of time that separates at least half as many scans as any other does."""
        ages, visits = self.scans["age"].to_numpy(), self.scans["visit"]
        unknown = np.full(len(ages), np.nan)
        sources = {
            TimeSource.DATES: self.scans["days"].to_numpy(),
            TimeSource.LABELS: visits.map(get_nominal_days(set(visits[self.is_usable]))).to_numpy(dtype=float),
            TimeSource.AGES: ages * DAYS_PER_YEAR if (ages[self.is_usable] % 1 > 0).mean() > 0.25 else unknown,
        }
        intervals = {source: days[self.followup] - days[self.baseline] for source, days in sources.items()}
        counts = {source: len(np.unique(self.baseline[interval >= 1])) for source, interval in intervals.items()}
        for source, days in sources.items():
            # Dates that exist but separate nothing still count: two scans of one day never form a pair.
            is_dated = source == TimeSource.DATES and np.isfinite(intervals[source]).mean() >= 0.5
            if is_dated or 0 < counts[source] >= max(counts.values()) / 2:
                return days, source
        return unknown, None

    def _order_labels(self, has_window: bool) -> list[str]:
        """Return the keys of the labels to pair by, in order; none to pair by time."""
        if visits := self.settings.visits:
            order = [self._resolve_label(label) for label in visits]
            if order[0] == order[1]:
                raise InputError(f"pairing.visits names one visit twice: {format_list(visits)}. Name two visits.")
            return order
        stated_order = [normalize_visit_label(label) for label in sort_visit_labels(self.labels.values()) or []]
        if len(self.labels) == 2 and not has_window and self._labels_cover_cohort():
            return self._order_two_labels(stated_order)
        takes_every_visit = self.settings.pairs in ("all", "consecutive")
        return stated_order if takes_every_visit and not self.source and len(self.labels) > 2 else []

    def _resolve_label(self, label: str) -> str:
        if (key := normalize_visit_label(label)) in self.labels:
            return key
        known = f"The labels are {format_list(self.labels.values())}." if self.labels else "The scans have no labels."
        raise InputError(f"pairing.visits names {label!r}, which no usable scan has. {known}")

    def _labels_cover_cohort(self) -> bool:
        """Two labels pair the cohort unless dated scans lack them, few subjects have both, or visits would be lost."""
        if self.source != TimeSource.DATES:
            return True
        scans = pd.DataFrame({"subject": self.subject_ids, "key": self.keys, "days": self.days})[self.is_usable]
        if self.settings.pairs == "all":  # one label for several visits, as `followup` can be
            days = scans.groupby(["subject", "key"])["days"]
            if (days.max() - days.min() > 3 * MIN_FOLLOWUP_DAYS).any():
                return False
        has_several = scans.groupby("subject")[["key", "days"]].nunique() > 1
        return bool((scans["key"] != "").all() and has_several["key"].sum() >= has_several["days"].sum() / 2)

    def _order_two_labels(self, stated_order: list[str]) -> list[str]:
        """Order two labels by their meaning, else by the dates or ages, else by their numbers."""
        one, other = self.labels
        if stated_order and not is_ordinal_label(self.labels[one]):
            return stated_order
        is_dated = self.source == TimeSource.DATES
        time = self.days if is_dated else self.scans["age"].to_numpy()
        spans_labels = (self.keys[self.baseline] == one) & (self.keys[self.followup] == other)
        intervals = (time[self.followup] - time[self.baseline])[spans_labels]
        forward_count, backward_count = (intervals > 0).sum(), (intervals < 0).sum()
        majority_order = [one, other] if forward_count >= backward_count else [other, one]
        vote_count = forward_count + backward_count
        agreement = max(forward_count, backward_count) / max(vote_count, 1)
        if agreement >= 0.9 and (is_dated or vote_count >= min(5, len(intervals))):
            return majority_order
        if is_dated:
            return stated_order if stated_order == majority_order and agreement >= 0.75 else []
        return [] if vote_count >= 5 and agreement < 0.75 else stated_order

    def _add_window(self, timeline: Timeline, target_days: float | None) -> Timeline:
        explanation = ""
        if target_days is None:
            intervals = self.days[self.followup] - self.days[self.baseline]
            mask = timeline.allows_pairs(self.baseline, self.followup) & np.isfinite(intervals)
            rows = self.baseline[mask]
            target_days = estimate_default_interval(self.subject_ids[rows], rows, intervals[mask], self.settings)
            if target_days != SIX_MONTHS:
                explanation = " This is the cohort's usual interval: 183 days fits few subjects."
        basis = {"visit labels": "the nominal times in their labels", "ages": "age"}.get(self.source or "", "date")
        rule = timeline.note.removesuffix(".") or f"Visits were paired by {basis}"
        timeline = replace(timeline, target_days=target_days, tolerance_days=get_tolerance(target_days, self.settings))
        return replace(timeline, note=f"{rule}, {timeline.format_window()}.{explanation}")

    def _add_nominal_window(self, timeline: Timeline, labels: list[str]) -> Timeline:
        """Hold the dates to the interval that labels such as `bl` and `m06` state, if most subjects keep to it."""

        def count_subjects(rule: Timeline) -> int:
            return len(np.unique(self.subject_ids[self.baseline[rule.allows_pairs(self.baseline, self.followup)]]))

        if len(days := get_nominal_days(labels)) < 2:
            return timeline
        windowed = self._add_window(timeline, float(round(days[labels[1]] - days[labels[0]])))
        return windowed if count_subjects(windowed) >= 0.75 * count_subjects(timeline) else timeline

    def _describe_label_rule(self, labels: list[str]) -> str:
        if len(labels) > 2:
            return "Visits were paired by label, each with the next."
        # A label that is not a known visit code could be a date or a name, so it is not shareable.
        details = f": {labels[0]}, then {labels[1]}" if all(map(parse_visit_label, labels)) else ""
        if sort_visit_labels(labels) != labels:
            basis = "the dates" if self.source == TimeSource.DATES else "the ages"
            details += f", in the order of {'pairing.visits' if self.settings.visits else basis}"
        return f"Visits were paired by label{details}."

    def _describe_missing_repeats(self) -> str:
        scans, is_usable = self.scans, self.is_usable
        unusable = [f"{scan} ({reason})" for scan, reason in scans.loc[~is_usable, ["scan", "reason"]].to_numpy()]
        return (
            f"nobody has two usable scans among {is_usable.sum()}, with IDs such as "
            f"{format_list(scans['subject'][is_usable], 3)}. A subject needs the same ID at every visit. In a table, "
            "head the IDs `subject`, and give each visit its own row, or headers such as Hippocampus_bl and "
            "Hippocampus_m06. For images, give input.metadata or a sheet with subject, date and path."
        ) + (f" Not usable: {format_list(unusable, 3)}." if unusable else "")

    def _describe_missing_order(self) -> str:
        labels = list(self.labels.values())
        if len(labels) < 2:
            return (
                "the scans have no dates, day counts or visit labels that tell one visit from another. "
                "Head a column `date`, `days` or `visit`, name it in input.columns, as in {visit: Round}, or name a "
                "table that has one (for ADNI, the collection CSV) in input.metadata."
            )
        are_numbers = all(label.replace(".", "").isdecimal() for label in labels)
        question = "which comes first" if len(labels) == 2 else "which two to pair"
        return (
            f"the scans have no dates, and the visit labels ({format_list(labels)}) do not say {question}. "
            "Set pairing.visits to [baseline label, follow-up label], or give dates in input.metadata."
        ) + (" If they are times, head their column `days`, `months` or `years`." if are_numbers else "")
