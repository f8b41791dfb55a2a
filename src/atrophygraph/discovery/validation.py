"""Reject data from which any method would draw a wrong graph, and name the regions at fault."""

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.discovery.alignment import validate_columns, validate_partial_exchanges, validate_rows
from atrophygraph.discovery.registry import MIN_SUBJECTS
from atrophygraph.stats.collinearity import MIN_SPARE_ROWS, find_collinear_columns

MAX_MISSING_FRACTION = 0.5  # of the series, in which a region lacks two visits
NOTABLE_MISSING_FRACTION = 0.1
_OR_IGNORE = "or leave the columns out (input.ignore)."


def validate_cohort(cohort: LongitudinalCohort) -> list[str]:
    """Raise an InputError for unusable values, and return notes on what is usable but weak."""
    names = np.fromiter(cohort.regions, dtype=object, count=len(cohort.regions))
    is_complete = np.isfinite(cohort.volumes).all()
    notes = [] if is_complete else _validate_missing_values(cohort, names)
    first_scans, last_scans = cohort.volumes[cohort.first_rows], cohort.volumes[cohort.last_rows]
    baseline, followup = (first_scans, last_scans) if is_complete else _get_known_ends(cohort)
    baseline, followup = _rescale(baseline, names, "baseline"), _rescale(followup, names, "follow-up")
    if (is_copy := np.fmax.reduce(np.abs(followup - baseline)) < 1e-9).any():
        raise InputError(
            f"the follow-up is a copy of the baseline, or the same multiple or shift of it in every subject, for "
            f"{format_list(names[is_copy])}. Check that the visits are different scans, {_OR_IGNORE}"
        )
    _validate_rank(first_scans, last_scans, names)
    are_volumes = np.fmin.reduce(cohort.volumes, axis=None) > 0  # which change slowly
    if are_volumes:
        validate_columns(baseline, followup, names)
        validate_rows(baseline, followup)
    validate_partial_exchanges(cohort, are_volumes)
    if cohort.series_count <= len(names):
        notes.append(
            f"There are {cohort.series_count} series of visits for {len(names)} regions. Only very strong edges can "
            "be found, so a missing edge says little."
        )
    return notes


def _validate_missing_values(cohort: LongitudinalCohort, names: np.ndarray) -> list[str]:
    if (is_infinite := np.isinf(cohort.volumes).any(axis=0)).any():
        raise InputError(
            f"infinite values in {format_list(names[is_infinite])}, as a division by zero leaves. "
            "Correct or empty those cells."
        )
    counts = (np.add.reduceat(~np.isnan(cohort.volumes), cohort.first_rows, dtype=np.int16) >= 2).sum(axis=0)
    if not counts.all():
        raise InputError(
            f"no subject has values at two visits for {format_list(names[counts == 0])}. Fill them in, {_OR_IGNORE}"
        )
    missing_fractions = 1 - counts / cohort.series_count
    if (is_sparse := (missing_fractions > MAX_MISSING_FRACTION) | (counts < MIN_SUBJECTS)).any():
        raise InputError(
            f"too many empty cells in {format_list(names[is_sparse])}: as few as {counts.min()} of "
            f"{cohort.series_count} series have two visits, and a region needs half of them and at least "
            f"{MIN_SUBJECTS}. Fill them in, {_OR_IGNORE}"
        )
    if not (is_notable := missing_fractions > NOTABLE_MISSING_FRACTION).any():
        return []
    return [
        f"Up to {missing_fractions.max():.0%} of series lack two values for {format_list(names[is_notable])}. Edges "
        "of these regions rest on fewer subjects, and are biased if missingness depends on the volumes."
    ]


def _get_known_ends(cohort: LongitudinalCohort) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and last known value of each series and region; NaN where fewer than two are known."""
    groups = pd.DataFrame(cohort.volumes, copy=False).groupby(cohort.series_indices)
    is_single = groups.count().to_numpy() < 2
    return np.where(is_single, np.nan, groups.first()), np.where(is_single, np.nan, groups.last())


def _rescale(values: np.ndarray, names: np.ndarray, visit: str) -> np.ndarray:
    """Center each region and scale it to a range of 1."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if (is_constant := high - low <= 1e-12 * np.abs(high)).any():
        raise InputError(
            f"every subject has the same {visit} value for {format_list(names[is_constant])}, and a constant region "
            f"can be neither cause nor effect. Correct the values, {_OR_IGNORE}"
        )
    if (is_extreme := (high - low > 1e50) | (high - low < 1e-50)).any():
        raise InputError(
            f"the {visit} values of {format_list(names[is_extreme])} are too large or too small to compute with. "
            "Give them in a unit such as mL."
        )
    return (values - (low + high) / 2) / (high - low)


def _validate_rank(first_scans: np.ndarray, last_scans: np.ndarray, names: np.ndarray) -> None:
    """Reject a region that others determine: a duplicate, a total, or one of a set of fractions."""
    samples = [first_scans, last_scans]
    if min(np.isfinite(values).all(axis=1).sum() for values in samples) < len(names) + MIN_SPARE_ROWS:
        samples.append(
            np.vstack(samples)
        )  # one visit has too few complete rows to show a sum, but both may have enough
    for is_collinear in map(find_collinear_columns, samples):
        if is_collinear.sum() == 2:
            raise InputError(
                f"duplicate regions: {format_list(names[is_collinear])} hold the same values, up to a unit. "
                "Leave one of them out (input.ignore)."
            )
        if is_collinear.any():
            raise InputError(
                f"one of these regions is a sum of the others: {format_list(names[is_collinear])}. Leave totals out "
                "(input.ignore). If volumes were divided by the regions' own sum, give the undivided volumes and a "
                "head size instead."
            )
