"""From a scan list and its measurements to a LongitudinalCohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import DAYS_PER_YEAR, LongitudinalCohort
from atrophygraph.core.errors import InputError
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import Measurements, ScanIndex
from atrophygraph.core.settings import Config, PairingSettings, QualitySettings
from atrophygraph.preprocessing.acquisition import label_scanner_changes
from atrophygraph.preprocessing.covariates import describe_series, select_covariates
from atrophygraph.preprocessing.exclusions import CHANGE_FAILURES, has_code, read_exclusions
from atrophygraph.preprocessing.head_size import NO_WHITE_MATTER
from atrophygraph.preprocessing.scan_qc import validate_failure_count
from atrophygraph.preprocessing.screening import Screening
from atrophygraph.preprocessing.selector import VisitSelector
from atrophygraph.preprocessing.series_selection import SeriesLayout, choose_series
from atrophygraph.preprocessing.summary import describe_discarded_visits, summarize_selection


@dataclass(frozen=True)
class VisitPlan:
    """Which scans are used.

    Attributes
    ----------
    visits : DataFrame
        A row per scan of each series: `subject`, `series`, `scan`, `days` since the series began, and its acquisition.
    attributes : DataFrame
        A row per series, with everything that is known of it.
    pairs : DataFrame
        For two-visit methods: `subject`, the `baseline` and `followup` scans, `interval_days`, then the attributes.
    excluded : DataFrame
        `scan`, `subject`, `reason` and `code` for every scan that is in no series.
    summary : dict
        Counts, intervals and notes, as JSON values that are safe to share.
    """

    visits: pd.DataFrame
    attributes: pd.DataFrame
    pairs: pd.DataFrame
    excluded: pd.DataFrame
    summary: dict[str, Any]


@dataclass(frozen=True)
class VisitSelection(VisitPlan):
    """A plan with its measurements.

    Attributes
    ----------
    cohort : LongitudinalCohort
        Its scans are the rows of `visits`, its series those of `attributes`, and its pairs those of `pairs`.
    failed : ndarray of bool
        Which rows of `excluded` were unreadable or failed a check.
    """

    cohort: LongitudinalCohort
    failed: np.ndarray


def plan_visits(scans: pd.DataFrame, settings: PairingSettings, covariates: Sequence[str] = ()) -> VisitPlan:
    """Select the visits from the scan list alone, as `select_visits` will if every scan passes its checks."""
    selector = VisitSelector(scans, settings)
    selector.select()
    plan = _build_plan(selector, selector.scans, selector.explain_exclusions())
    select_covariates(plan.attributes, covariates)
    return plan


def validate_scan_index(index: ScanIndex, settings: PairingSettings, quality: QualitySettings) -> None:
    """Raise, before any image is opened, what `select_visits` is already certain to raise."""
    scans = index.scans
    unreadable = scans[has_code(read_exclusions(scans, ExclusionCode.EXCLUDED_IN_INPUT), ExclusionCode.UNREADABLE)]
    failures = (unreadable["scan"] + ": " + unreadable["reason"]).tolist()
    validate_failure_count(failures, len(failures) + int((scans["reason"] == "").sum()), quality)
    has_white = index.kind == "t1" or (scans["white_matter_path"] != "").any() or (scans["white_matter"] > 0).any()
    if settings.head_size == "tissue" and index.kind != "table" and not (has_white or index.head_size_removed):
        raise InputError(NO_WHITE_MATTER)


def select_visits(measurements: Measurements, config: Config) -> VisitSelection:
    """Choose each subject's visits, leaving out failed scans in favor of their repeats.

    Reads `config.pairing`, `quality`, `covariates` and `input.kind`. The order of the scans does not matter.

    Raises
    ------
    InputError
        If no subject has two usable visits, or more than `quality.max_failed_share` of the scans fail.
    """
    selector = VisitSelector(measurements.cohort.scans, config.pairing)
    screening = Screening(selector, measurements, config)
    screening.select_plausible_visits()
    exclusions = selector.explain_exclusions()
    head_size = screening.head_size
    scans = selector.scans.assign(head_size=np.nan if head_size.covariate is None else head_size.covariate)
    plan = _build_plan(selector, scans, exclusions)
    is_failed = (screening.is_failed | has_code(exclusions, *CHANGE_FAILURES))[exclusions.astype(bool)]
    cohort = _build_cohort(selector, plan, screening.volumes, measurements.volumes.values.columns, config.covariates)
    notes = [*plan.summary["notes"], head_size.note, *screening.describe_growth()]
    if is_failed.any():
        notes.append(f"{is_failed.sum()} of {screening.scan_count} scans were unreadable or failed a check.")
    covariates = [*cohort.covariates, *(["scanner_change"] if (cohort.scanner_changes != "").any() else [])]
    outcome = {"notes": notes, "failed": int(is_failed.sum()), "head_size": head_size.method, "covariates": covariates}
    headers = {role: header for role, header in measurements.cohort.headers.items() if role in covariates}
    outcome |= {"measure": measurements.volumes.measure, "covariate_columns": headers}
    return VisitSelection(**vars(plan) | {"summary": plan.summary | outcome}, cohort=cohort, failed=is_failed)


def _build_plan(selector: VisitSelector, scans: pd.DataFrame, exclusions: np.ndarray) -> VisitPlan:
    mode, timeline = selector.settings.pairs, selector.timeline
    visits, pairs = _build_visit_table(selector, selector.layout), _build_pair_table(selector, scans)
    is_excluded = exclusions.astype(bool)
    excluded = scans.loc[is_excluded, ["scan", "subject"]].reset_index(drop=True)
    excluded["reason"] = pd.Series([exclusion.reason for exclusion in exclusions[is_excluded]], dtype=str)
    excluded["code"] = pd.Series([str(exclusion.code) for exclusion in exclusions[is_excluded]], dtype=str)
    summary = summarize_selection(scans, visits, pairs, excluded, timeline, mode)
    summary["notes"] += selector.order_check.notes
    if mode == "per-phase" and (selector.pairs["phase"] == "").all():
        summary["notes"].append("No column or visit code gives the ADNI phase, so each subject counts once.")
    if mode != "all":
        is_usable = selector.is_usable & np.isin(selector.subject_ids, selector.pairs["subject_id"])
        by_date = replace(timeline, steps=None, target_days=timeline.target_days or DAYS_PER_YEAR)
        all_series = choose_series(selector.acquisitions, selector.subject_ids, is_usable, by_date)
        summary["notes"] += describe_discarded_visits(visits, _build_visit_table(selector, all_series))
    return VisitPlan(visits, describe_series(scans, selector.layout, timeline.days), pairs, excluded, summary)


def _build_visit_table(selector: VisitSelector, layout: SeriesLayout) -> pd.DataFrame:
    days = selector.timeline.days[layout.rows]
    first_indices = np.searchsorted(layout.series_indices, layout.series_indices)
    table = selector.scans[["subject", "scan", "visit", "date", "field_strength"]].iloc[layout.rows]
    table.insert(1, "series", layout.series_indices)
    table.insert(3, "days", days - days[first_indices])
    scanner_changes = label_scanner_changes(selector.acquisitions, layout.rows, layout.series_indices)
    return table.assign(scanner_change=scanner_changes).reset_index(drop=True)


def _build_pair_table(selector: VisitSelector, scans: pd.DataFrame) -> pd.DataFrame:
    layout = SeriesLayout.from_pairs(selector.pairs)
    visits = _build_visit_table(selector, layout)
    baseline, followup = (visits[start::2].reset_index(drop=True) for start in (0, 1))
    attributes = describe_series(scans, layout, selector.timeline.days)
    required = {
        "subject": baseline["subject"],
        "baseline": baseline["scan"],
        "followup": followup["scan"],
        "interval_days": followup["days"],
    }
    optional = {"scanner_change": followup["scanner_change"]}
    for name in ("visit", "date"):
        optional |= {f"baseline_{name}": baseline[name], f"followup_{name}": followup[name]}
    optional = {name: values for name, values in optional.items() if (values != "").any()}
    return pd.DataFrame(required | dict(attributes.items()) | optional | required)


def _build_cohort(
    selector: VisitSelector, plan: VisitPlan, volumes: np.ndarray, regions: pd.Index, covariates: Sequence[str]
) -> LongitudinalCohort:
    layout, days = selector.layout, plan.visits["days"]
    first_indices = np.searchsorted(layout.series_indices, layout.series_indices)
    is_later = np.arange(len(days)) > first_indices
    is_dated = bool(days[is_later].count())
    # Pairing by label admits scans without a date; they take the cohort's median interval.
    steps = selector.timeline.time[layout.rows] - selector.timeline.time[layout.rows][first_indices]
    days_per_step = (days[is_later] / steps[is_later]).median() if is_dated else DAYS_PER_YEAR
    pair_rows = np.arange(len(days))
    if selector.settings.pairs == "all":
        pair_rows = pd.Index(layout.rows).get_indexer(SeriesLayout.from_pairs(selector.pairs).rows)
    return LongitudinalCohort(
        volumes=volumes[layout.rows],
        days=days.fillna(pd.Series(steps * days_per_step)).to_numpy(),
        series_indices=layout.series_indices,
        scanner_changes=plan.visits["scanner_change"].to_numpy(dtype=object),
        regions=tuple(regions),
        subject_ids=pd.factorize(plan.attributes["subject"])[0],
        covariates=select_covariates(plan.attributes, covariates),
        pair_rows=pair_rows.reshape(-1, 2),
        is_dated=is_dated,
    )
