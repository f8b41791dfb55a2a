"""Arrange every usable visit into series of comparable scans."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.preprocessing.acquisition import get_repeat_ranks
from atrophygraph.preprocessing.exclusions import exclude_where, merge_exclusions
from atrophygraph.preprocessing.intervals import MIN_FOLLOWUP_DAYS
from atrophygraph.preprocessing.timeline import Timeline, list_subject_pairs

type PairCheck = Callable[[np.ndarray, np.ndarray], np.ndarray]  # baseline rows, follow-up rows -> exclusions


@dataclass(frozen=True)
class SeriesLayout:
    """Which `rows` of the scan list form which series, sorted by series and time. A row may be in two series."""

    rows: np.ndarray
    series_indices: np.ndarray

    @property
    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each two consecutive scans of a series."""
        is_link = np.diff(self.series_indices) == 0
        return self.rows[:-1][is_link], self.rows[1:][is_link]

    @classmethod
    def from_pairs(cls, pairs: pd.DataFrame) -> SeriesLayout:
        """Make each pair a series."""
        return cls(pairs[["baseline", "followup"]].to_numpy().ravel(), np.repeat(np.arange(len(pairs)), 2))


def number_protocols(acquisitions: pd.DataFrame, subject_ids: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Number each subject's combinations of field strength and software. An unknown one takes its neighbor's."""
    protocols = acquisitions[["tesla", "version"]].replace("", None).assign(subject_id=subject_ids)
    protocols = protocols.iloc[np.lexsort((timeline.time, subject_ids))]
    for fill in ("ffill", "bfill"):
        protocols[["tesla", "version"]] = getattr(protocols.groupby("subject_id"), fill)()
    return (
        protocols.groupby(["subject_id", "tesla", "version"], dropna=False, sort=False).ngroup().sort_index().to_numpy()
    )


def choose_series(
    acquisitions: pd.DataFrame, subject_ids: np.ndarray, is_usable: np.ndarray, timeline: Timeline
) -> SeriesLayout:
    """Take the best scan of each visit and protocol, and keep the protocols that cover two visits or more.

    A series whose time another series of the subject covers, as with scans at two field strengths, is dropped.
    """
    protocol_ids, visit_ids = acquisitions["protocol_id"].to_numpy(), timeline.number_visits(subject_ids)
    rows = np.flatnonzero(is_usable & np.isfinite(timeline.time))
    slots = protocol_ids * (len(visit_ids) + 1) + visit_ids  # ordered by protocol, then by time
    if len(np.unique(slots[rows])) < len(rows):
        rows = rows[_order_repeats(acquisitions.iloc[rows], visit_ids[rows], timeline.time[rows])]
    rows = rows[np.unique(slots[rows], return_index=True)[1]]
    rows = rows[np.bincount(protocol_ids[rows])[protocol_ids[rows]] >= 2]
    if len(np.unique(protocol_ids[rows])) > len(np.unique(subject_ids[rows])):
        scans = acquisitions[["protocol_id", "is_other_tesla"]].assign(subject=subject_ids, time=timeline.time)
        redundant = _find_redundant_series(scans.iloc[rows], MIN_FOLLOWUP_DAYS if timeline.steps is None else 0)
        rows = rows[~np.isin(protocol_ids[rows], redundant)]
    return SeriesLayout(rows, pd.factorize(protocol_ids[rows])[0])


def _order_repeats(acquisitions: pd.DataFrame, visit_ids: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the order of preference of the scans."""

    def rank_consistency(name: str) -> np.ndarray:
        """Prefer the value that most visits of the series have."""
        groups = [acquisitions["protocol_id"].to_numpy(), pd.factorize(acquisitions[name])[0]]
        return -pd.Series(visit_ids).groupby(groups).transform("nunique").to_numpy()

    keys = [
        acquisitions["tesla"].isna().to_numpy(),
        *map(rank_consistency, ("sequence", "scanner", "corrections")),
        acquisitions["missing_count"].to_numpy(),
        rank_consistency("description"),
        *get_repeat_ranks(acquisitions),
        times,
        acquisitions["image_number"].to_numpy(),
    ]
    return np.lexsort(keys[::-1])


def _find_redundant_series(scans: pd.DataFrame, slack: float) -> pd.Series:
    """Return the protocols whose time, less `slack` at each end, lies within a better series of the same subject."""
    series = scans.groupby(["subject", "protocol_id"], as_index=False).agg(
        start=("time", "min"), end=("time", "max"), count=("time", "size"), penalty=("is_other_tesla", "mean")
    )
    series["rank"] = np.argsort(np.lexsort((series["penalty"], -series["count"])))
    both = series.merge(series, on="subject", suffixes=("", "_other"))
    is_covered = (both["start_other"] <= both["start"] + slack) & (both["end_other"] >= both["end"] - slack)
    return both["protocol_id"][is_covered & (both["rank_other"] < both["rank"])]


def blame_scans(check: PairCheck, group_ids: np.ndarray, is_suspect: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Check all pairs of the suspect scans in each group, and exclude the scans with the most failures.

    One bad scan among several fails against all of the others, so it alone goes. Of only two scans, both go.
    """
    baseline, followup = list_subject_pairs(group_ids, is_suspect)
    visit_ids = timeline.number_visits(group_ids)
    is_forward = visit_ids[baseline] < visit_ids[followup]
    rows = np.column_stack([baseline[is_forward], followup[is_forward]])
    pair_exclusions = np.repeat(check(*rows.T), 2)
    rows, is_failed = rows.ravel(), pair_exclusions.astype(bool)
    fractions = np.bincount(rows, is_failed, len(group_ids)) / np.bincount(rows, minlength=len(group_ids)).clip(1)
    exclusions = np.full(len(group_ids), None)
    exclusions[rows[is_failed]] = pair_exclusions[is_failed]
    return np.where(fractions == pd.Series(fractions).groupby(group_ids).transform("max"), exclusions, np.array(None))


def explain_unmatched_protocols(
    acquisitions: pd.DataFrame, subject_ids: np.ndarray, is_usable: np.ndarray, is_used: np.ndarray, timeline: Timeline
) -> np.ndarray:
    """Give an exclusion to each visit that is in no series because the subject's others have another protocol."""
    visit_ids = timeline.number_visits(subject_ids)
    is_usable = is_usable & np.isfinite(timeline.time)
    table = acquisitions[["tesla", "protocol_id"]].assign(visit=visit_ids)[is_usable]
    is_mixed = (table.groupby(subject_ids[is_usable]).transform("nunique") > 1).reindex(
        acquisitions.index, fill_value=False
    )
    is_unmatched = is_mixed["protocol_id"] & is_mixed["visit"] & ~np.isin(visit_ids, visit_ids[is_used])
    return merge_exclusions(
        exclude_where(is_unmatched & is_mixed["tesla"], ExclusionCode.MIXED_FIELD_STRENGTHS, "Mixed field strengths"),
        exclude_where(is_unmatched, ExclusionCode.MIXED_VERSIONS, "Mixed software versions"),
    )
