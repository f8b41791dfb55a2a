"""Apply the quality ratings that come with a table, for whole scans and for lobes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from atrophygraph.cohort.column_names import normalize_header
from atrophygraph.cohort.inference.table import Table
from atrophygraph.cohort.readers.adni_tables import MISSING_CODES, OVERALL_RATING_HEADER, RATED_REGIONS
from atrophygraph.core.errors import InputError
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import mark_excluded

_OVERALL_HEADERS = (OVERALL_RATING_HEADER, "fsqcstatus", "qcstatus", "qc", "qcrating", "qcresult", "visualqc")
RATING_HEADERS = (*_OVERALL_HEADERS, *RATED_REGIONS)
_GRADE_PATTERNS = {
    "pass": "pass|ok|good|accept",
    "fail": "fail|exclu|reject|bad|quarantin|unusable",
    "partial": "partial",
    "hippocampus": "hippocampus",
}


def apply_ratings(table: Table, names: Sequence[str], scans: pd.DataFrame, values: np.ndarray) -> list[str]:
    """Exclude the `scans` that failed and set failed regions' `values` to NaN, both in place. Return notes."""
    headers = {normalize_header(name): name for name in table.headers}
    regional_keys = headers.keys() & RATED_REGIONS.keys()
    is_failed = np.zeros(values.shape, dtype=bool)
    for key in regional_keys:
        is_failed |= np.outer(_parse_grades(table, headers[key]) == "fail", _match_regions(names, RATED_REGIONS[key]))
    notes = []
    if overall := next((key for key in _OVERALL_HEADERS if key in headers), None):
        grades = _parse_grades(table, headers[overall], strict=overall == OVERALL_RATING_HEADER)
        is_failed |= np.outer(grades == "hippocampus", ~_match_regions(names, "hippocampus"))
        causes = {"fail": f"{headers[overall]} marks a failure"}
        if not regional_keys:
            causes["partial"] = "partly failed, and no column says where"
        for grade, cause in causes.items():
            mask = pd.Series(grades == grade, scans.index)
            mark_excluded(scans, mask, ExclusionCode.FAILED_RATING, f"Failed quality rating: {cause}")
        if (grades != "").any() or overall == OVERALL_RATING_HEADER:
            notes.append(_format_grade_counts(grades))
    if failed_count := int((is_failed & np.isfinite(values)).sum()):
        notes.append(f"Values in regions that failed their quality rating were taken as missing: {failed_count}.")
    values[is_failed] = np.nan
    return notes


def _format_grade_counts(grades: np.ndarray) -> str:
    passed, failed, unrated = (int((grades == grade).sum()) for grade in ("pass", "fail", ""))
    partial = len(grades) - passed - failed - unrated
    return f"Quality ratings: {passed} passed, {partial} passed in part, {failed} failed, {unrated} not rated."


def _match_regions(names: Sequence[str], pattern: str) -> np.ndarray:
    return np.array([bool(re.search(pattern, name.lower())) for name in names], dtype=bool)


def _parse_grades(table: Table, name: str, *, strict: bool = True) -> np.ndarray:
    """Reduce a column to the keys of _GRADE_PATTERNS, with "" for not rated. If `strict`, reject any other text."""
    cells = ["" if cell in MISSING_CODES else cell.lower() for cell in table.get_text(name)]
    grades = {
        cell: grade for cell in set(cells) for grade, pattern in _GRADE_PATTERNS.items() if re.match(pattern, cell)
    }
    if strict and (invalid := [row for row, cell in enumerate(cells) if cell and cell not in grades]):
        raise InputError(
            f"{table.locate_cells(name, invalid)}: not a quality rating. Write Pass, Fail or Partial, "
            "or list the column in input.ignore."
        )
    return np.array([grades.get(cell, "") for cell in cells])
