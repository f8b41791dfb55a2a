"""The code and reason of each excluded scan. Arrays of them hold None for a scan or pair that is not excluded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.preprocessing.timeline import Timeline

CHANGE_FAILURES = (ExclusionCode.IMPLAUSIBLE_CHANGE, ExclusionCode.IDENTICAL_VISITS)


@dataclass(frozen=True)
class Exclusion:
    """`reason` reads "Title: details". Only the title is shareable."""

    code: str
    reason: str

    @property
    def title(self) -> str:
        return self.reason.partition(":")[0].strip()


def exclude_where(mask: np.ndarray | pd.Series, code: ExclusionCode, reason: str) -> np.ndarray:
    """Return an array with this exclusion wherever `mask` is true."""
    return np.where(mask, np.array(Exclusion(code, reason)), np.array(None))


def merge_exclusions(*arrays: np.ndarray) -> np.ndarray:
    """Return the first exclusion of each element among `arrays`."""
    merged = arrays[0]
    for array in arrays[1:]:
        merged = np.where(merged.astype(bool), merged, array)
    return merged


def read_exclusions(table: pd.DataFrame, default_code: ExclusionCode) -> np.ndarray:
    """Return the exclusions in the `reason` and `exclusion_code` columns of a scan list or a table of map checks."""
    columns = table.reindex(columns=["exclusion_code", "reason"]).astype(object).fillna("").to_numpy()
    return np.array([Exclusion(code or default_code, reason) if reason else None for code, reason in columns], object)


def has_code(exclusions: np.ndarray, *codes: ExclusionCode) -> np.ndarray:
    """Return where the exclusion has one of `codes`."""
    return np.array([exclusion is not None and exclusion.code in codes for exclusion in exclusions], dtype=bool)


def spread_pair_exclusions(candidates: pd.DataFrame, is_used: np.ndarray, subject_ids: np.ndarray) -> np.ndarray:
    """Give an unused scan the exclusion of its best rejected candidate pair.

    That applies if its subject has no pair, or if the scan itself is at fault and is in no valid candidate.
    """
    is_rejected = candidates["exclusion"].to_numpy().astype(bool)
    rows = candidates[["baseline", "followup"]].to_numpy()
    exclusions = np.full(len(is_used), None)
    exclusions[rows[is_rejected][::-1].ravel()] = np.repeat(candidates["exclusion"].to_numpy()[is_rejected][::-1], 2)
    is_faulty = has_code(exclusions, *CHANGE_FAILURES, ExclusionCode.OUT_OF_ORDER)
    is_faulty[rows[~is_rejected].ravel()] = False
    return np.where(is_faulty | ~np.isin(subject_ids, subject_ids[is_used]), exclusions, np.array(None))


def explain_unused_scans(
    subject_ids: np.ndarray, is_usable: np.ndarray, is_used: np.ndarray, timeline: Timeline
) -> np.ndarray:
    """Return, for every scan, the exclusion that applies if it is usable and yet unused."""
    has_time, visit_ids = np.isfinite(timeline.time), timeline.number_visits(subject_ids)

    def count_visits(mask: np.ndarray) -> np.ndarray:
        first_rows = np.unique(visit_ids[mask], return_index=True)[1]
        return np.bincount(subject_ids[mask][first_rows], minlength=len(subject_ids))[subject_ids]

    unplaced = (ExclusionCode.NO_DATE, "No date")
    if timeline.steps is not None:
        unplaced = (ExclusionCode.OTHER_VISIT, "Other visit: its label is not one of those paired")
    unpaired = "No next visit: the others are on the same day, or their labels are not adjacent"
    if timeline.target_days is not None:
        unpaired = f"Interval out of range: no two visits are {timeline.format_window()}"
    return merge_exclusions(
        exclude_where(~has_time, *unplaced),
        exclude_where(
            np.isin(visit_ids, visit_ids[is_used]),
            ExclusionCode.REPEAT_SCAN,
            "Repeat scan: another scan of this visit is used",
        ),
        exclude_where(
            np.isin(subject_ids, subject_ids[is_used]),
            ExclusionCode.FURTHER_VISIT,
            "Further visit: this subject is already paired",
        ),
        exclude_where(count_visits(np.ones_like(is_used)) < 2, ExclusionCode.SINGLE_VISIT, "Only one visit"),
        exclude_where(
            count_visits(has_time & is_usable) < 2,
            ExclusionCode.SINGLE_VISIT,
            "No usable other visit: this subject's other scans are left out",
        ),
        exclude_where(has_time, ExclusionCode.INTERVAL_OUT_OF_RANGE, unpaired),
    )
