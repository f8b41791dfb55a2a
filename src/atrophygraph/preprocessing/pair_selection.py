"""List the baseline and follow-up pairs that a cohort allows, best first, and choose among them."""

import numpy as np
import pandas as pd

from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.preprocessing.acquisition import get_repeat_ranks, is_different
from atrophygraph.preprocessing.exclusions import exclude_where, merge_exclusions
from atrophygraph.preprocessing.timeline import Timeline, list_subject_pairs


def list_candidate_pairs(
    acquisitions: pd.DataFrame, subject_ids: np.ndarray, is_usable: np.ndarray, timeline: Timeline, phases: np.ndarray
) -> pd.DataFrame:
    """List every pair that fits the timeline, by subject and then in order of preference.

    Parameters
    ----------
    acquisitions : DataFrame
        From `describe_acquisitions`, with `missing_count`, the regions that each scan lacks. Row order breaks ties.
    phases : ndarray
        A pair stays within one; "" matches any.

    Returns
    -------
    DataFrame
        `subject_id`, the rows `baseline` and `followup`, their times `start` and `end`, `phase` and `exclusion`.
    """
    baseline, followup = list_subject_pairs(subject_ids, is_usable & np.isfinite(timeline.time))
    is_allowed = timeline.allows_pairs(baseline, followup)
    baseline, followup = baseline[is_allowed], followup[is_allowed]
    keys = [timeline.number_visits(subject_ids)[baseline], *_rank_pairs(acquisitions, timeline, baseline, followup)]
    order = np.lexsort(keys[::-1])
    baseline, followup = baseline[order], followup[order]
    conflicts = (
        (acquisitions["tesla"], ExclusionCode.MIXED_FIELD_STRENGTHS, "Mixed field strengths"),
        (acquisitions["version"], ExclusionCode.MIXED_VERSIONS, "Mixed software versions"),
        (phases, ExclusionCode.MIXED_PHASES, "Visits in different phases"),
    )
    exclusions = (
        exclude_where(is_different(values, baseline, followup), code, reason) for values, code, reason in conflicts
    )
    return pd.DataFrame(
        {
            "subject_id": subject_ids[baseline],
            "baseline": baseline,
            "followup": followup,
            "start": timeline.time[baseline],
            "end": timeline.time[followup],
            "phase": pd.Series(np.where(phases[followup] != "", phases[followup], phases[baseline]), dtype=object),
            "exclusion": pd.Series(merge_exclusions(*exclusions), dtype=object),
        }
    )


def _rank_pairs(
    acquisitions: pd.DataFrame, timeline: Timeline, baseline: np.ndarray, followup: np.ndarray
) -> list[np.ndarray]:
    """Return the sort keys among pairs that start at one visit, most significant first; smaller is better."""

    def sum_ends(values: pd.Series | np.ndarray) -> np.ndarray:
        numbers = np.asarray(values, dtype=float)
        return numbers[baseline] + numbers[followup]

    intervals, target_days = timeline.days[followup] - timeline.days[baseline], timeline.target_days
    if target_days is None:
        target_days = float(np.nanmedian(intervals)) if np.isfinite(intervals).any() else 0.0
    image_numbers = acquisitions["image_number"].to_numpy()
    return [
        sum_ends(acquisitions["tesla"].isna()),
        is_different(acquisitions["sequence"], baseline, followup),
        is_different(acquisitions["scanner"], baseline, followup),
        sum_ends(acquisitions["is_other_tesla"]),
        is_different(acquisitions["corrections"], baseline, followup),
        timeline.time[baseline],
        np.nan_to_num(np.round(np.abs(intervals - target_days)), nan=np.inf),
        sum_ends(acquisitions["missing_count"]),
        is_different(acquisitions["description"], baseline, followup),
        *map(sum_ends, get_repeat_ranks(acquisitions)),
        image_numbers[baseline],
        image_numbers[followup],
        baseline,
        followup,
    ]


def choose_pairs(candidates: pd.DataFrame, mode: str) -> pd.DataFrame:
    """Take each subject's best valid pair, or under `consecutive` and `per-phase`, further ones that do not overlap."""
    valid = candidates[candidates["exclusion"].isna()]
    if mode in ("first", "all"):
        return valid.drop_duplicates("subject_id")
    last_end: dict[int, float] = {}
    seen_phases, chosen = set(), []
    columns = (valid[name].tolist() for name in ("subject_id", "start", "end", "phase"))
    for index, (subject_id, start, end, phase) in enumerate(zip(*columns, strict=True)):
        if start < last_end.get(subject_id, -np.inf) or (mode == "per-phase" and (subject_id, phase) in seen_phases):
            continue
        last_end[subject_id] = end
        seen_phases.add((subject_id, phase))
        chosen.append(index)
    return valid.iloc[chosen]
