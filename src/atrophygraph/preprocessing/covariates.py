"""What is known of each series, and which of it is adjusted for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import DAYS_PER_YEAR
from atrophygraph.core.errors import InputError, format_list, format_suggestion
from atrophygraph.core.labels import find_column
from atrophygraph.core.scans import SCAN_COLUMNS
from atrophygraph.io.numbers import MISSING
from atrophygraph.preprocessing.series_selection import SeriesLayout

DEFAULT_COVARIATES = ("age", "head_size", "sex", "site", "diagnosis")
MIN_NUMERIC_FRACTION = 0.5  # of a column's values, from which its other values are typing errors and not levels
_ACQUISITION_COLUMNS = ("field_strength", "scanner", "sequence", "version", "phase")


def describe_series(scans: pd.DataFrame, layout: SeriesLayout, days: np.ndarray) -> pd.DataFrame:
    """Return a row per series with the first known value of each column, and the mean head size.

    `days` has one element per row of `scans`. Columns without any value are dropped.
    """
    user_columns = [name for name in scans if name not in SCAN_COLUMNS]
    table = scans[["subject", *DEFAULT_COVARIATES, *_ACQUISITION_COLUMNS, *user_columns]].iloc[layout.rows]
    series_days = pd.Series(days[layout.rows], table.index)
    elapsed_days = series_days - series_days.groupby(layout.series_indices).transform("first").to_numpy()
    table = table.replace("", None).assign(
        age=table["age"].to_numpy() - elapsed_days.fillna(0).to_numpy() / DAYS_PER_YEAR
    )
    groups = table.groupby(layout.series_indices)
    series = groups.first().assign(head_size=groups["head_size"].mean()).dropna(axis=1, how="all")
    return series.fillna(dict.fromkeys(series.select_dtypes(exclude="number"), "")).reset_index(drop=True)


def select_covariates(attributes: pd.DataFrame, requested: Sequence[str]) -> pd.DataFrame:
    """Return the default covariates that `attributes` has, and the `requested` columns as numbers or labels."""
    columns = {name: attributes[name] for name in DEFAULT_COVARIATES if name in attributes}
    if "field_strength" in attributes and (tesla := (2 * attributes["field_strength"]).round() / 2).nunique() > 1:
        columns["field_strength"] = tesla.map("{:g} T".format, na_action="ignore").fillna("")
    for name in requested:
        column = resolve_column(attributes, name, "covariates")
        if column == "subject":
            raise InputError(f"covariates names {name!r}, the subject ID. Remove it: a subject is no covariate.")
        if column not in columns:
            is_label = SCAN_COLUMNS.get(column) is str
            columns[column] = attributes[column] if is_label else parse_covariate(attributes[column])
    return pd.DataFrame(columns, index=attributes.index)


def resolve_column(table: pd.DataFrame, name: str, setting: str) -> str:
    """Return the column of `table` that `name`, a value of `setting`, refers to."""
    filled = [column for column in table if (table[column].notna() & (table[column] != "")).any()]
    if (column := find_column(name, filled)) is None:
        raise InputError(
            f"{setting} names {name!r}, which neither the input nor input.metadata gives. "
            + format_suggestion(name, filled)
        )
    return column


def parse_covariate(values: pd.Series) -> pd.Series:
    """Return a text column as floats if it holds numbers, else as labels with "" for a missing value."""
    if values.dtype == float:
        return values
    text = values.str.strip().mask(lambda stripped: stripped.str.casefold().isin(MISSING), "")
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    stray = sorted(set(text[(text != "") & numbers.isna()]))
    if not stray:
        return numbers
    if numbers.nunique() > 10 and numbers.count() >= MIN_NUMERIC_FRACTION * (text != "").sum():
        raise InputError(
            f"the column {values.name} holds numbers, but also {format_list(map(repr, stray), 4)}. "
            "Replace those with numbers, or leave the cells empty."
        )
    return text
