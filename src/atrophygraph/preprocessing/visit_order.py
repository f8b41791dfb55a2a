"""Keep baseline and follow-up from being swapped, which would reverse every edge.

Dates, visit labels and ages each order two scans. A pair is used only where none of them disagrees.
"""

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.visit_labels import is_ordinal_label, sort_visit_labels
from atrophygraph.preprocessing.exclusions import Exclusion, exclude_where, merge_exclusions
from atrophygraph.preprocessing.timeline import Timeline, TimeSource

MAX_DISORDERED_FRACTION = 0.25  # of the subjects; more is no longer a few typing errors
AGE_ROUNDING_YEARS = 0.2
_TITLE = "Visits out of order"


class OrderCheck:
    """Finds the pairs whose order is contradicted.

    It is built on a cohort's candidate pairs, and raises an InputError if the order is in doubt for many subjects.
    """

    def __init__(self, scans: pd.DataFrame, timeline: Timeline, baseline: np.ndarray, followup: np.ndarray) -> None:
        self.timeline, self.ages = timeline, scans["age"].to_numpy()
        self.label_codes, self.labels = pd.factorize(scans["visit"].to_numpy(dtype=object))
        subjects = scans["subject"].to_numpy()[baseline]
        is_reversed = self._check_labels(baseline, followup).astype(bool)
        reversed_labels = self.labels[np.unique(self.label_codes[[baseline[is_reversed], followup[is_reversed]]])]
        self.ignores_labels = _affects_many(is_reversed, subjects) and all(map(is_ordinal_label, reversed_labels))
        self.notes = []
        if self.ignores_labels:
            self.notes = ["The numbers in the visit labels often run against the order in which visits were paired."]
        exclusions = self.check_pairs(baseline, followup)
        if _affects_many(is_faulty := exclusions.astype(bool), subjects):
            cases = dict(zip(subjects[is_faulty], exclusions[is_faulty], strict=True))
            examples = (f"{subject} ({case.reason.removeprefix(f'{_TITLE}: ')})" for subject, case in cases.items())
            raise InputError(
                f"dates, visit labels and ages disagree about which visit came first for {len(cases)} subjects: "
                f"{format_list(examples, 3)}. Swapped visits would reverse every edge. Correct whichever is wrong, "
                "or leave its column out with input.ignore. Check input.day_first, and that pairing.visits names the "
                "baseline first."
            )

    def check_pairs(self, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
        """Return the exclusion of each pair of rows, or None."""
        if self.timeline.source == TimeSource.DATES:
            is_reversed = self.timeline.days[followup] < self.timeline.days[baseline]
            details = "the follow-up has the earlier date"
        else:
            is_reversed = self.ages[followup] < self.ages[baseline] - AGE_ROUNDING_YEARS
            details = "the subject is younger at the follow-up"
        by_time = exclude_where(is_reversed, ExclusionCode.OUT_OF_ORDER, f"{_TITLE}: {details}")
        return by_time if self.ignores_labels else merge_exclusions(self._check_labels(baseline, followup), by_time)

    def _check_labels(self, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
        label_count = len(self.labels)
        indices, distinct = pd.factorize(self.label_codes[baseline] * label_count + self.label_codes[followup])
        exclusions = np.full(len(distinct), None)
        for index, code in enumerate(distinct):
            earlier, later = self.labels[code // label_count], self.labels[code % label_count]
            if sort_visit_labels([earlier, later]) == [later, earlier]:
                reason = f"{_TITLE}: {earlier!r} would be the baseline of {later!r}"
                exclusions[index] = Exclusion(ExclusionCode.OUT_OF_ORDER, reason)
        return exclusions[indices]


def _affects_many(is_faulty: np.ndarray, subjects: np.ndarray) -> bool:
    """Return whether many subjects have at least half of their pairs at fault."""
    fractions = pd.Series(is_faulty).groupby(subjects).mean()
    affected_count = (fractions >= 0.5).sum()
    return bool(affected_count > MAX_DISORDERED_FRACTION * len(fractions) and affected_count >= min(3, len(fractions)))
