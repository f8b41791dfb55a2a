"""Build a PairedCohort from the DataFrames or arrays that a Python user passes."""

import json
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.errors import InputError, format_list
lazy from atrophygraph.atlas.loader import build_named_regions
lazy from atrophygraph.cohort.column_names import normalize_header
lazy from atrophygraph.cohort.inference.column_roles import REGION_OR_ROLE, assign_roles
lazy from atrophygraph.cohort.inference.header_kinds import ColumnKind, classify_header
lazy from atrophygraph.preprocessing.covariates import parse_covariate

NUMERIC_ROLES = ("age", "head_size", "interval_days")
CATEGORICAL_ROLES = ("sex", "site", "diagnosis", "scanner_change")
_ACQUISITION_ROLES = ("field_strength", "scanner", "phase")
_IDENTIFIER_ROLES = ("subject", "scan", "image_id", "visit", "date", "days")
_REGIONS_ATTRIBUTE = "atrophygraph.regions"


def attach_regions(visit: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    """Store the region table in `visit.attrs`, as text that pandas can compare and save, and return `visit`."""
    visit.attrs[_REGIONS_ATTRIBUTE] = json.dumps(regions.to_dict("list"))
    return visit


def get_attached_regions(visit: object, nodes: Sequence[Hashable]) -> pd.DataFrame | None:
    """Return the region table of `nodes` from what `attach_regions` stored in `visit`; None if it has none of them."""
    if not isinstance(visit, pd.DataFrame) or _REGIONS_ATTRIBUTE not in visit.attrs:
        return None
    regions, names = pd.DataFrame(json.loads(visit.attrs[_REGIONS_ATTRIBUTE])), pd.Index(map(str, nodes))
    if (is_added := ~names.isin(regions["name"])).all():
        return None
    if is_added.any():
        regions = pd.concat([regions, build_named_regions(names[is_added])])
    return regions.iloc[pd.Index(regions["name"]).get_indexer(names)].reset_index(drop=True)


def build_paired_cohort(
    baseline: Any, followup: Any, covariates: pd.DataFrame | None, subjects: Iterable[object] | None
) -> tuple[PairedCohort, pd.DataFrame]:
    """Return the cohort, and every column that describes its pairs. The arguments are those of `discover`."""
    baseline, followup = _align_visits(baseline, followup)
    roles, scores = _find_roles(baseline), _find_scores(baseline.columns)
    scores = [name for name in scores if name not in roles]
    attributes = pd.DataFrame(index=range(len(baseline)))
    if scores:
        warnings.warn(
            f"Not nodes (clinical scores or traits): {format_list(scores, 30)}. Rename any that should be a node, "
            "or pass it in `covariates` to adjust for it.",
            stacklevel=3,
        )
    if described := [*roles, *scores]:
        attributes = baseline[described].rename(columns=roles).reset_index(drop=True)
        followup = _align_subjects(baseline, followup, roles).drop(columns=described)
        baseline = baseline.drop(columns=described)
    adjusted = [role for role in roles.values() if role in (*NUMERIC_ROLES, *CATEGORICAL_ROLES)]
    if covariates is not None:
        given = _align_rows(baseline, _to_frame(covariates, "covariates"), "covariates").reset_index(drop=True)
        given = given.rename(columns=_find_roles(given)).rename(columns=str)
        attributes = given.join(attributes.drop(columns=given.columns, errors="ignore"))
        adjusted += [name for name in given if name not in (*_IDENTIFIER_ROLES, *adjusted)]
    subject_ids = _number_subjects(baseline, attributes, subjects)
    encoded = pd.DataFrame({name: _convert_covariate(attributes[name]) for name in adjusted}, index=attributes.index)
    volumes = _to_floats(baseline, "baseline"), _to_floats(followup, "followup")
    return PairedCohort(*volumes, tuple(baseline.columns.tolist()), subject_ids, encoded), attributes


def _align_visits(baseline: Any, followup: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    first, second = _to_frame(baseline, "baseline"), _to_frame(followup, "followup")
    if isinstance(baseline, pd.DataFrame) != isinstance(followup, pd.DataFrame) and first.shape == second.shape:
        labeled = first if isinstance(baseline, pd.DataFrame) else second
        first, second = (frame.set_axis(labeled.index).set_axis(labeled.columns, axis=1) for frame in (first, second))
    return first, _align_rows(first, _align_columns(first, second), "followup")


def _to_frame(values: Any, name: str) -> pd.DataFrame:
    if isinstance(values, pd.Series) and name == "covariates":
        return values.to_frame()
    if not isinstance(values, pd.DataFrame):
        array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
        if array.ndim != 2:
            raise InputError(f"{name} has the shape {array.shape}. Give one row per subject and a column per variable.")
        return pd.DataFrame(array, copy=False)
    if values.columns.has_duplicates:
        repeated = values.columns[values.columns.duplicated()]
        raise InputError(f"{name} repeats the columns {format_list(repeated)}. Name each once.")
    return values


def _align_columns(baseline: pd.DataFrame, followup: pd.DataFrame) -> pd.DataFrame:
    if baseline.columns.equals(followup.columns):
        return followup
    unmatched = baseline.columns.symmetric_difference(followup.columns, sort=False)
    described = {*_find_roles(baseline), *_find_roles(followup), *_find_scores(unmatched)}
    if regions := [column for column in unmatched if column not in described]:
        raise InputError(
            f"only one of baseline and followup has the columns {format_list(regions)}. Give both the same regions."
        )
    return followup.reindex(columns=baseline.columns)


def _align_rows(baseline: pd.DataFrame, other: pd.DataFrame, name: str) -> pd.DataFrame:
    """Align by index where the labels are the same, and by position where the indexes are unrelated."""
    if baseline.index.equals(other.index):
        return other
    is_shared, has_same_length = baseline.index.isin(other.index), len(baseline) == len(other)
    if has_same_length and is_shared.all() and baseline.index.is_unique:
        return other.reindex(baseline.index)
    is_positional = any(frame.index.equals(pd.RangeIndex(len(frame))) for frame in (baseline, other))
    if has_same_length and (is_positional or not is_shared.any()):
        return other
    raise InputError(
        f"baseline has {len(baseline)} rows and {name} has {len(other)}, and {is_shared.sum()} index labels are in "
        "both. Keep the subjects who are in both, in the same order, or index both by subject."
    )


def _align_subjects(baseline: pd.DataFrame, followup: pd.DataFrame, roles: dict[Hashable, str]) -> pd.DataFrame:
    """Align by the column of subject IDs, if both visits have one."""
    column = next((column for column, role in roles.items() if role == "subject"), None)
    if column is None or followup[column].isna().all() or baseline[column].tolist() == followup[column].tolist():
        return followup
    if not (baseline[column].is_unique and set(baseline[column]) == set(followup[column])):
        raise InputError(f"{column} lists different subjects in baseline and followup. Keep those who are in both.")
    return followup.iloc[pd.Index(followup[column]).get_indexer(baseline[column])]


def _find_roles(frame: pd.DataFrame) -> dict[Hashable, str]:
    """Return the role of each column that describes a subject or a scan, under any of its aliases."""

    def is_region(name: str) -> bool:
        return normalize_header(name) in REGION_OR_ROLE and frame[name].dtype.kind == "f" and frame[name].mod(1).any()

    if not (names := [name for name in frame if isinstance(name, str) and not is_region(name)]):
        return {}
    covariate_roles = (*NUMERIC_ROLES, *CATEGORICAL_ROLES)
    columns = assign_roles(names, {}) | {name: name for name in covariate_roles if name in names}
    known_roles = (*covariate_roles, *_ACQUISITION_ROLES, *_IDENTIFIER_ROLES)
    return {column: role for role, column in columns.items() if role in known_roles}


def _find_scores(columns: Iterable[Hashable]) -> list[str]:
    """Return the clinical scores and traits, which are no nodes in a table either."""
    return [name for name in columns if isinstance(name, str) and classify_header(name) == ColumnKind.SCORE]


def _number_subjects(baseline: pd.DataFrame, attributes: pd.DataFrame, subjects: Iterable[object] | None) -> np.ndarray:
    if subjects is None and "subject" not in attributes:
        return np.arange(len(baseline))
    if isinstance(subjects, pd.Series):
        labels = _align_rows(baseline, subjects.to_frame(), "people").iloc[:, 0]
    else:
        labels = attributes["subject"] if subjects is None else pd.Series(list(subjects))
    if len(labels) != len(baseline) or labels.isna().any():
        raise InputError(f"people names {labels.count()} rows, but baseline has {len(baseline)}. Name every row.")
    return pd.factorize(labels)[0]


def _to_floats(frame: pd.DataFrame, name: str) -> np.ndarray:
    try:
        return frame.to_numpy(dtype=float, na_value=np.nan)
    except TypeError, ValueError:
        numbers = frame.apply(pd.to_numeric, errors="coerce")
        if len(text_columns := frame.columns[(numbers.isna() & frame.notna()).any()]):
            raise InputError(
                f"{name} holds text in the columns {format_list(text_columns)}. Drop them, or make them numbers."
            ) from None
        return numbers.to_numpy(dtype=float, na_value=np.nan)


def _convert_covariate(column: pd.Series) -> Any:
    """Return a covariate as floats, or as labels with "" where it is missing."""
    is_label = column.name in (*CATEGORICAL_ROLES, *_ACQUISITION_ROLES) or column.dtype == "category"
    if column.name in NUMERIC_ROLES or (column.dtype.kind in "fiu" and not is_label):
        return _to_floats(column.to_frame(), "covariates")[:, 0]
    if column.dtype.kind in "mM":
        return (column - column.min()).dt.total_seconds()
    labels = column.astype(object).fillna("").astype(str).str.strip()
    if column.name == "scanner_change":
        return labels.replace(["False", "0", "0.0"], "")
    return labels if is_label else parse_covariate(labels)
