"""Count what was used and left out. The summary holds no ID, date or path, so it can be shared."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import DAYS_PER_YEAR
from atrophygraph.core.errors import format_count, format_list
from atrophygraph.core.scans import ScanIndex
from atrophygraph.preprocessing.exclusions import Exclusion
from atrophygraph.preprocessing.timeline import Timeline, TimeSource

_QUANTILES = {"min": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "max": 1}


def summarize_selection(
    scans: pd.DataFrame,
    visits: pd.DataFrame,
    pairs: pd.DataFrame,
    excluded: pd.DataFrame,
    timeline: Timeline,
    mode: str,
) -> dict[str, Any]:
    """Return the counts, the intervals obtained and notes on them, as JSON values."""
    titles = Counter(_get_titles(excluded))
    series = visits.groupby("series")["days"]
    intervals = _compute_quantiles(pairs["interval_days"], 1)
    notes = [
        timeline.note if mode != "all" else f"Every usable visit is analyzed. For two-visit methods: {timeline.note}"
    ]
    return {
        "mode": mode,
        "scans": len(scans),
        "people": int(scans["subject"][scans["subject"] != ""].nunique()),
        "scans_used": len(scans) - len(excluded),
        "scans_excluded": len(excluded),
        "subjects_used": int(visits["subject"].nunique()),
        "series": series.ngroups,
        "visits_per_series": _compute_quantiles(series.size(), 1),
        "followup_years": _compute_quantiles(series.max() / DAYS_PER_YEAR, 2),
        "people_paired": int(pairs["subject"].nunique()),
        "pairs": len(pairs),
        "excluded": dict(sorted(titles.items(), key=lambda item: (-item[1], item[0]))),
        "paired_by": "interval" if timeline.steps is None else "label",
        "time_from": timeline.source and timeline.source.value,
        "target_days": timeline.target_days,
        "tolerance_days": timeline.tolerance_days,
        "interval_days": intervals,
        "notes": [*notes, *_describe_intervals(intervals, timeline, mode), *_describe_acquisitions(visits)],
    }


def describe_discarded_visits(used: pd.DataFrame, usable: pd.DataFrame) -> list[str]:
    """Say what the pairing settings cost. Both tables have `series` and `days`, for the visits of each selection."""

    def sum_time_variation(visits: pd.DataFrame) -> float:
        return float(((visits["days"] - visits.groupby("series")["days"].transform("mean")) ** 2).sum())

    used_variation = sum_time_variation(used)
    if not used_variation > 0 or (ratio := np.sqrt(sum_time_variation(usable) / used_variation)) < 1.1:
        return []
    return [
        f"The pairing settings leave visits out: scan error in the rates of change is {ratio:.1f} times what all "
        f"{len(usable):,} usable scans would leave. To use them all, set pairing.pairs to all, without pairing.visits."
    ]


def _get_titles(excluded: pd.DataFrame) -> list[str]:
    return [Exclusion(*row).title for row in zip(excluded["code"], excluded["reason"], strict=True)]


def _compute_quantiles(values: pd.Series, decimals: int) -> dict[str, float] | None:
    if not values.count():
        return None
    return dict(zip(_QUANTILES, values.quantile(list(_QUANTILES.values())).round(decimals).tolist(), strict=True))


def _describe_intervals(intervals: Mapping[str, float] | None, timeline: Timeline, mode: str) -> list[str]:
    if intervals is None:
        return ["The intervals are unknown, since the scans have no dates. The methods assume that they are alike."]
    notes = []
    if timeline.source != TimeSource.DATES:
        notes.append(f"The scans have no dates, so the intervals are approximate: they come from {timeline.source}.")
    if timeline.target_days is None and intervals["max"] > 3 * max(intervals["min"], 1):
        scope = "The intervals of the pairs for two-visit methods" if mode == "all" else "The intervals"
        notes.append(f"{scope} differ more than threefold. Set pairing.interval_days to keep similar ones only.")
    return notes


def _describe_acquisitions(visits: pd.DataFrame) -> list[str]:
    series_count, notes = visits["series"].nunique(), []
    if unknown_count := visits["series"][visits["field_strength"].isna()].nunique():
        notes.append(
            f"Field strength is unknown in {unknown_count} of {series_count} series, so a change in it would be missed."
        )
    if changed_count := visits["series"][visits["scanner_change"] != ""].nunique():
        notes.append(
            f"The scanner, site or sequence changes in {changed_count} of {series_count} series; it is modeled."
        )
    return notes


def format_summary(index: ScanIndex, summary: Mapping[str, Any], excluded: pd.DataFrame) -> str:
    """Say what was found, used and left out. The text names scans, so it is for the terminal only."""

    def format_total(key: str, noun: str) -> str:
        return format_count(summary[key], noun).replace(",", "")

    kind = {"table": "in the table", "t1": "(T1, to be segmented)"}.get(index.kind, f"({index.kind} maps)")
    lines = [f"Found     {format_total('scans', 'scan')} of {format_total('people', 'subject')} {kind}"]
    used = f"Used      {format_total('scans_used', 'scan')} of {format_total('subjects_used', 'subject')}"
    if summary["mode"] == "all":
        used += f": {summary['visits_per_series']['median']:g} visits"
        used += f" over {years['median']:g} years" if (years := summary["followup_years"]) else ""
        used += " in the median"
    lines += [
        used,
        f"Paired    {format_total('pairs', 'pair')} of {format_total('people_paired', 'subject')}",
    ]
    if days := summary["interval_days"]:
        lines.append(f"Interval  {days['median']:g} days in the median, from {days['min']:g} to {days['max']:g}")
    lines.append(f"Left out  {format_total('scans_excluded', 'scan')}")
    titles = np.array(_get_titles(excluded), dtype=object)
    for title, count in summary["excluded"].items():
        lines.append(f"  {count:>6}  {title}: {format_list(excluded['scan'][titles == title], 2)}")
    return "\n".join([*lines, "", *(f"- {note}" for note in (*index.notes, *summary["notes"]))]) + "\n"
