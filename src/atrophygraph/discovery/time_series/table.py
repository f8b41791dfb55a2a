"""Parse and validate a table of time points by variables."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype, is_timedelta64_dtype

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.errors import InputError, format_list

TIME_PATTERN = re.compile(
    r"(time(stamp|point)?|date(time)?|second|minute|hour|day|week|month|year|step)s?( ?\(.*\)|_(s|ms|sec|days))?"
)
SUBJECT_PATTERN = re.compile(r"(subject|participant|patient|person)[ _]?(id)?|ptid|rid")
MIN_TIME_POINTS = 30
STEP_TOLERANCE = 0.15  # calendar months differ by a tenth


@dataclass(frozen=True)
class Series:
    """Evenly spaced rows, earliest first. A time that the table skipped is a row of NaN."""

    values: np.ndarray
    names: tuple[Hashable, ...]
    notes: tuple[str, ...] = ()

    def validate_not_monotone(self) -> None:
        """Reject a monotone variable: a time, a running total or the key of a sorted table."""
        steps = np.diff(self.values, axis=0)
        is_monotone = (np.fmin.reduce(steps) >= 0) | (np.fmax.reduce(steps) <= 0)
        if names := [name for name, flag in zip(self.names, is_monotone, strict=True) if flag]:
            raise InputError(
                f"{format_list(names)} only rises or only falls, so the series is not stationary. "
                "Name the column 'time' if it is the time. Otherwise leave it out, or give its changes."
            )

    def to_pairs(self) -> PairedCohort:
        """Pair each row with the next, where neither is wholly empty.

        The values are centered, because validation takes positive values for volumes, which must change slowly.
        """
        is_observed = ~np.isnan(self.values).all(axis=1)
        rows = np.flatnonzero(is_observed[:-1] & is_observed[1:])
        covariates = pd.DataFrame(index=range(len(rows)))
        centered = self.values - np.nanmean(self.values, axis=0)
        return PairedCohort(centered[rows], centered[rows + 1], self.names, rows, covariates)


def parse_series(data: pd.DataFrame | np.ndarray) -> Series:
    """Put the rows in order of time, drop the index and time columns, and validate the values."""
    if np.ndim(data) != 2:
        raise InputError(f"a series is a table of times by variables, and this has shape {np.shape(data)}.")
    table = pd.DataFrame(data)
    _validate_names(table)
    if len(table) < MIN_TIME_POINTS:
        raise InputError(
            f"a series needs at least {MIN_TIME_POINTS} times, one a row, and this has {len(table)}. "
            "For two visits of many subjects, use discover."
        )
    time_column = _find_time_column(table)
    table = table if time_column is None else table.drop(columns=[time_column.name], errors="ignore")
    counters = [
        name for name in table if table.shape[1] + (time_column is not None) > 2 and _is_row_counter(table[name])
    ]
    labels = [
        *counters,
        *(name for name in table if _matches_name(name, SUBJECT_PATTERN) or _is_text_column(table[name])),
    ]
    table = table.drop(columns=labels)
    values, names = _parse_values(table), tuple(table.columns)
    label_notes = [f"Left out as labels of the rows: {format_list(labels)}."] if labels else []
    if time_column is None:
        return Series(values, names, ("Rows were taken as evenly spaced, the earliest first.", *label_notes))
    indices = _compute_time_indices(time_column)
    spaced = np.full((indices.max() + 1, len(names)), np.nan)
    spaced[indices] = values
    skipped = f" Skipped times: {len(spaced) - len(values)}." if len(spaced) > len(values) else ""
    return Series(spaced, names, (f"Rows were ordered by {time_column.name!r}.{skipped}", *label_notes))


def has_time_of_day(cells: list[str]) -> bool:
    """Say whether a column of text is read here as it stands: ISO months, or ISO dates with a time of day."""
    return all(re.match(r"\d{4}-\d\d($|-\d\d[ T]\d)", cell) for cell in cells)


def _validate_names(table: pd.DataFrame) -> None:
    if table.columns.has_duplicates:
        raise InputError(
            f"variable names repeat: {format_list(table.columns[table.columns.duplicated()])}. Rename them."
        )
    if numbers := [name for name in table if isinstance(name, str) and re.fullmatch(r"-?\d*[.,]\d+(e.\d+)?", name)]:
        raise InputError(
            f"the first row holds values ({format_list(numbers, 3)}). Add a row of variable names above it."
        )
    for name in table:
        if _matches_name(name, SUBJECT_PATTERN) and table[name].nunique() > 1:
            raise InputError(
                f"{name!r} names {table[name].nunique()} subjects, and a series is one subject at many times. "
                "For two visits of many subjects, use discover."
            )


def _matches_name(name: Hashable, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch(str(name).strip().lower()))


def _is_text_column(column: pd.Series) -> bool:
    """Distinguish text from malformed numbers and from dates, which have digits in most cells."""
    if is_numeric_dtype(column):
        return False
    return bool(column.dropna().astype(str).str.contains(r"\d").mean() < 0.5)


def _is_row_counter(column: pd.Series) -> bool:
    """Tell whether a column rises by the same step in every row, up to rounding."""
    steps = np.diff(column.to_numpy(dtype=float, na_value=np.nan)) if is_numeric_dtype(column) else np.zeros(1)
    return bool(steps.min() > 0.9 * steps.max() > 0)


def _find_time_column(table: pd.DataFrame) -> pd.Series | None:
    """Return the column or index that holds the time, if any."""
    index = table.index.to_timestamp() if isinstance(table.index, pd.PeriodIndex) else table.index
    candidates = [pd.Series(index.to_flat_index(), name=index.name or "the index"), *(table[name] for name in table)]
    time_columns = [candidate for candidate in candidates if _is_time_column(candidate)]
    if len(time_columns) > 1:
        raise InputError(
            f"each of {format_list(time_column.name for time_column in time_columns)} could be the time. "
            "Keep one of them, and rename any that is a variable."
        )
    return time_columns[0] if time_columns else None


def _is_time_column(column: pd.Series) -> bool:
    """`t` may as well be a temperature, so it is the time only where it is monotone."""
    if str(column.name).strip().lower() == "t":
        return column.is_monotonic_increasing or column.is_monotonic_decreasing
    holds_iso_dates = not is_numeric_dtype(column) and column.astype(str).str.match(r"\d{4}-\d\d-\d\d").all()
    return _is_date(column) or _matches_name(column.name, TIME_PATTERN) or bool(holds_iso_dates)


def _is_date(column: pd.Series) -> bool:
    return is_datetime64_any_dtype(column) or is_timedelta64_dtype(column)


def _compute_time_indices(time_column: pd.Series) -> np.ndarray:
    """Count each row's steps from the earliest."""
    times = time_column if _is_date(time_column) else pd.to_numeric(time_column, errors="coerce")
    if times.isna().all():
        times = pd.to_datetime(time_column, format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():
        raise InputError(
            f"{time_column.name!r} has empty or unreadable times. Give each row a number or a YYYY-MM-DD date."
        )
    elapsed = (times - times.min()).dt.total_seconds().to_numpy() if _is_date(times) else times.to_numpy(dtype=float)
    order = np.argsort(elapsed)
    intervals = np.diff(elapsed[order])
    if not intervals.all():
        raise InputError(f"times repeat in {time_column.name!r}. A series has one row for each time, of one subject.")
    steps = intervals / np.median(intervals)
    step_counts = np.maximum(steps.round(), 1)
    if not (np.abs(steps - step_counts) <= STEP_TOLERANCE * np.sqrt(step_counts)).all() or step_counts.sum() > 2 * len(
        step_counts
    ):
        raise InputError(
            f"the times in {time_column.name!r} are not evenly spaced. Keep the rows that are, or resample."
        )
    return np.append(0, np.cumsum(step_counts)).astype(int)[np.argsort(order)]


def _parse_values(table: pd.DataFrame) -> np.ndarray:
    if table.shape[1] < 2:
        raise InputError(f"a graph needs at least 2 variables, one a column, and there are {table.shape[1]}.")
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    _reject_columns(table, (~np.isfinite(values) & table.notna().to_numpy()).any(axis=0), "text or infinite values")
    _reject_columns(table, np.isnan(values).mean(axis=0) > 0.5, "more empty cells than values")
    _reject_columns(table, np.nanmin(values, axis=0) == np.nanmax(values, axis=0), "one value throughout")
    return values


def _reject_columns(table: pd.DataFrame, columns: np.ndarray, fault: str) -> None:
    if columns.any():
        raise InputError(
            f"found {fault} in {format_list(table.columns[columns])}. Correct those columns or leave them out."
        )
