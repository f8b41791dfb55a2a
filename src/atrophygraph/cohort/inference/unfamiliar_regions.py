"""Check the columns that no atlas vouches for: drop their totals, and reject a column of another kind."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from atrophygraph.atlas.name_matching import get_hemisphere
from atrophygraph.cohort.column_names import tokenize_header
from atrophygraph.cohort.inference.header_kinds import is_gray_structure
from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError, format_list

MIN_MAJORITY = 0.75  # fraction of the columns that must share a name pattern or a scale for the others to stand out
MIN_MAJORITY_COUNT = 4
MIN_SCALE_GAP = 20  # ratio between neighbouring medians; those of an atlas's regions are under 10 apart
MAX_SUM_ROWS = 1500  # bounds the cost of the factorisation
MAX_SUM_RESIDUAL = 0.02  # of a total's standard deviation; allows for the rounding of its parts


def find_sum_columns(values: pd.DataFrame) -> list[str]:
    """Return the columns that are the sum of two or more others."""
    complete = values.dropna().iloc[: min(2 * values.shape[1] + 50, MAX_SUM_ROWS)]
    if len(complete) < 10:
        return []
    complete = complete[complete.mean().sort_values(kind="stable").index[: len(complete) - 5]]
    centered = (complete - complete.mean()).to_numpy()
    residual_norms = np.abs(np.linalg.qr(centered, mode="r").diagonal())
    is_dependent = residual_norms < MAX_SUM_RESIDUAL * np.linalg.norm(centered, axis=0)
    if not is_dependent.any():
        return []
    parts, totals = complete.loc[:, ~is_dependent].to_numpy(), complete.loc[:, is_dependent]
    weights = np.linalg.lstsq(centered[:, ~is_dependent], centered[:, is_dependent])[0] > 0.5
    errors = np.abs(parts @ weights - totals.to_numpy()).mean(axis=0)
    return totals.columns[(weights.sum(axis=0) >= 2) & (errors < MAX_SUM_RESIDUAL * totals.std())].tolist()


def validate_single_kind(values: pd.DataFrame, origin: str) -> None:
    """Reject unfamiliar columns that stand out from the others, by their names' pattern or by their scale."""
    names = values.columns.tolist()
    for cause, outliers in (("name", _find_name_outliers(names)), ("scale", _find_scale_outliers(values))):
        if outliers:
            typical = [name for name in names if name not in outliers]
            raise InputError(
                f"{origin}: which columns are regions? {format_list(map(quote_text, outliers))}: unlike the others "
                f"({format_list(map(quote_text, typical), 3)}) in {cause}. List the regions in input.regions, where "
                '`*` matches any text and ["*"] takes them all, or list the other columns in input.ignore.'
            )


def _list_name_features(name: str, names: set[str]) -> set[str]:
    tokens = re.sub(r"\d+", "0", tokenize_header(name)).split() or [""]
    # The anatomy table accepts an abbreviation, as in `pACC`, only beside a hemisphere.
    is_anatomical = get_hemisphere(name) or is_gray_structure(name) or is_gray_structure(f"{name}_L")
    is_anatomical = is_anatomical or (name[0] in "lr" and {f"l{name[1:]}", f"r{name[1:]}"} <= names)  # as in CAT12
    return {f"first {tokens[0]}", f"last {tokens[-1]}", *(["anatomical"] if is_anatomical else [])}


def _find_name_outliers(names: Sequence[str]) -> list[str]:
    name_set = set(names)
    features = {name: _list_name_features(name, name_set) for name in names}
    counts = Counter(feature for name_features in features.values() for feature in name_features)
    min_count = max(MIN_MAJORITY_COUNT, MIN_MAJORITY * len(names))
    shared = {feature for feature, count in counts.items() if count >= min_count}
    # A final number identifies a region only together with a prefix, as ROI7 does and Score2 does not.
    shared = shared - {"last 0"} or shared
    return [name for name in names if shared and features[name].isdisjoint({*shared, "anatomical"})]


def _find_scale_outliers(values: pd.DataFrame) -> list[str]:
    if (values < 0).any(axis=None):  # standardised values have no scale
        return []
    medians = values.median().sort_values()
    clusters = (medians > MIN_SCALE_GAP * medians.shift()).cumsum()
    is_known = pd.Series(list(map(is_gray_structure, medians.index)), index=medians.index)
    votes = clusters[is_known] if is_known.sum() >= 2 else clusters
    main_cluster = votes.mode().iloc[0]
    if is_known.sum() < 2 and (votes == main_cluster).sum() < max(MIN_MAJORITY_COUNT, MIN_MAJORITY * len(votes)):
        return []
    return medians.index[~is_known & ~clusters.isin({main_cluster, *clusters[is_known]})].tolist()
