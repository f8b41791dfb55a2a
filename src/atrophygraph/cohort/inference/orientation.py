"""Infer whether a table has one scan per column. A wrong answer would make node names of subject IDs."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.cohort.column_names import VISIT_LABEL_IN_NAME
from atrophygraph.cohort.inference.column_roles import IDENTITY_ROLES, TIME_ROLES, assign_roles, has_any_role
from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.numbers import looks_numeric, parse_numbers

SUBJECT_ID = re.compile(
    r"^(?:sub-[a-z]*|(?:subj|subject|participant|patient)[ _-]?)\d|\d{3}_S_\d{4}|^OAS\d|^NDAR|\.long\.", re.IGNORECASE
)
MIN_NAME_EVIDENCE = 0.25  # fraction of the names by which one axis must have more regions, or fewer IDs
MIN_SCALE_SPREAD = 0.25  # standard deviation of log scale; regions differ by more, and heads by about 0.12

_REGION_CORNER = re.compile(r"(?:roi|region|parcel|struct|structure)s?[ _.-]?(?:names?)?", re.IGNORECASE)
_NUMBERED_REGION = re.compile(r"(?:roi|region|parcel|label|node)[ _.-]?\d+", re.IGNORECASE)
_SAMPLE_SIZE = 100


def is_transposed(path: Path, cells: np.ndarray, settings: InputSettings) -> bool:
    """Return whether the first column of `cells`, and not its first row, names the variables.

    Raises
    ------
    InputError
        Where neither the names nor the values determine it, and the headers could be subject IDs.
    """
    corner, header, first_column = cells[0, 0], cells[0, 1:], cells[1:2000, 0]
    if assign_roles(header, settings.columns):
        return False
    row_roles = assign_roles(cells[:2000, 0], settings.columns)
    if has_any_role(row_roles, *TIME_ROLES) and has_any_role(row_roles, *IDENTITY_ROLES):
        return True
    if len(set(first_column)) < len(first_column):
        return False
    evidence = score_region_names(first_column) - score_region_names(header)
    if abs(evidence) >= MIN_NAME_EVIDENCE:
        return evidence > 0
    if _REGION_CORNER.fullmatch(corner):
        return len(header) > 2
    return not settings.regions and _infer_from_scales(path, cells)


def _get_fraction(predicate: Callable[[str], object], names: np.ndarray) -> float:
    sample = names[:: len(names) // _SAMPLE_SIZE + 1]
    return sum(bool(predicate(name)) for name in sample) / max(len(sample), 1)


def score_region_names(names: np.ndarray) -> float:
    """Return the fraction of `names` that denote regions, minus the fraction that are subject IDs."""
    region_fraction = _get_fraction(lambda name: identify_structure(name) or _NUMBERED_REGION.fullmatch(name), names)
    return region_fraction - _get_fraction(SUBJECT_ID.search, names)


def _infer_from_scales(path: Path, cells: np.ndarray) -> bool:
    """Use the fact that regions differ in size much more than scans do."""
    sample = cells[1 : _SAMPLE_SIZE + 1, 1 : _SAMPLE_SIZE + 1]
    values = parse_numbers(sample.ravel().tolist(), ".", None, "").values.reshape(sample.shape)
    row_spread, column_spread = _compute_scale_spreads(values)
    header_has_visits, rows_have_visits = (
        _get_fraction(lambda name: VISIT_LABEL_IN_NAME.search(name, 1), names) > 0.5
        for names in (cells[0, 1:], cells[1:, 0])
    )
    may_list_scans = header_has_visits and not cells[0, 0]
    if _get_fraction(looks_numeric, cells[1:, 0]) > 0.5:  # an index, numeric IDs, times, or an atlas's codes
        is_suspect = row_spread > 0 and header_has_visits
    else:
        is_suspect = row_spread > 0 or may_list_scans
    if rows_have_visits or column_spread > row_spread or not is_suspect:
        return False
    if row_spread and may_list_scans and cells.shape[1] > cells.shape[0]:
        return True
    raise InputError(
        f"{path}: either the headers, such as {quote_text(cells[0, 1])}, or the first column's cells, such as "
        f"{quote_text(cells[1, 0])}, could be the regions. If the rows are regions, head the first column `region`. "
        'If the columns are, set input.regions, as in ["*"].'
    )


def _compute_scale_spreads(values: np.ndarray) -> tuple[float, float]:
    """Return the standard deviation of the rows' and of the columns' log scale, or 0 where it is negligible."""
    values = values[:, (values > 0).mean(axis=0) > 0.9]
    values = values[(values > 0).all(axis=1)]
    if min(values.shape) < 3:
        return 0.0, 0.0
    logs = np.log(values)
    row_means, column_means = logs.mean(axis=1), logs.mean(axis=0)
    threshold = max(MIN_SCALE_SPREAD, 1.5 * (logs - row_means[:, None] - column_means).std())
    row_spread, column_spread = (float(means.std() * (means.std() > threshold)) for means in (row_means, column_means))
    return row_spread, column_spread
