"""The filter `pairing.keep`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.labels import match_label
from atrophygraph.core.settings import Range
from atrophygraph.preprocessing.covariates import parse_covariate, resolve_column
from atrophygraph.preprocessing.exclusions import exclude_where, merge_exclusions


def filter_scans(scans: pd.DataFrame, keep: Mapping[str, Sequence[str] | Range]) -> tuple[np.ndarray, np.ndarray]:
    """Return why each scan cannot be a baseline, and why it cannot be a follow-up.

    Diagnosis, age and ranges count at baseline only: dropping the subjects who progress would select on the outcome.
    Any other column must also match at follow-up, unless it is empty there.
    """
    as_baseline = as_followup = np.full(len(scans), None)
    for name, criterion in keep.items():
        column = resolve_column(scans, name, "pairing.keep")
        values = scans[column]
        is_range = isinstance(criterion, Range)
        matches = _match_range(values, criterion) if isinstance(criterion, Range) else _match_labels(values, criterion)
        exclusions = exclude_where(~matches, ExclusionCode.NOT_SELECTED, f"Not selected: {column} fails pairing.keep")
        as_baseline = merge_exclusions(as_baseline, exclusions)
        if column in ("field_strength", "days") or not (is_range or column in ("diagnosis", "age")):
            is_known = values.notna() & (values != "")
            as_followup = merge_exclusions(as_followup, np.where(is_known, exclusions, np.array(None)))
    return as_baseline, as_followup


def _match_range(values: pd.Series, bounds: Range) -> np.ndarray:
    numbers = parse_covariate(values)
    if numbers.dtype != float:
        raise InputError(
            f"pairing.keep gives a range for {values.name}, but its values are not numbers: "
            f"{format_list(sorted(set(values) - {''}))}. List the values to keep instead."
        )
    matches = numbers.between(
        -np.inf if bounds.min is None else bounds.min, np.inf if bounds.max is None else bounds.max
    )
    if not matches.any():
        raise InputError(
            f"pairing.keep asks for {values.name} {bounds}, which no scan has. "
            f"Its values run from {numbers.min():g} to {numbers.max():g}."
        )
    return matches.to_numpy()


def _match_labels(values: pd.Series, requested: Sequence[str]) -> np.ndarray:
    column, distinct = str(values.name), set(values.dropna()) - {""}
    matched = {value: match_label(column, value, requested) for value in distinct}
    matches = values.isin([value for value, label in matched.items() if label is not None]).to_numpy()
    unmatched = [label for label in requested if label not in set(matched.values())] if column != "subject" else []
    absent = [label for label in unmatched if all(match_label(column, value, [label]) is None for value in distinct)]
    # A list of subjects may name some who were never scanned; a misspelled diagnosis would lose a whole group.
    if not matches.any() or (absent and column != "age"):
        raise InputError(
            f"pairing.keep asks for {column} {format_list(absent or requested) or 'nothing'}, which no scan has. "
            f"Its values are {format_list(sorted(distinct))}."
        )
    return matches
