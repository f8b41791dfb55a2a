"""Separate a table's candidate regions from its other columns, by their headers and their cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.cohort.column_names import is_requested, match_patterns
from atrophygraph.cohort.inference.header_kinds import (
    ColumnKind,
    classify_header,
    find_derived_columns,
    find_structure_totals,
    infer_measures,
    is_gray_structure,
)
from atrophygraph.cohort.inference.table import Table
from atrophygraph.io.numbers import MISSING

# A guess, which an atlas or `input.regions` may overrule. These columns stay in the scan list as text.
DESCRIPTIVE_KINDS = (ColumnKind.TEXT, ColumnKind.COUNT, ColumnKind.CONSTANT, ColumnKind.SCORE, ColumnKind.BOOKKEEPING)


@dataclass(frozen=True)
class ColumnKinds:
    """The columns of a table that have no role.

    Attributes
    ----------
    measures : dict
        From each column to what it would hold if it were a region: "volume", "thickness" or "other".
    excluded : dict
        From each column that is no region to its `ColumnKind` or `Tissue`.
    """

    measures: dict[str, str]
    excluded: dict[str, str]

    @property
    def candidates(self) -> list[str]:
        """The columns that may be regions."""
        return [name for name in self.measures if name not in self.excluded]


def classify_columns(table: Table) -> ColumnKinds:
    """Classify the columns of `table`, which has one row per scan."""
    names = [name for name in table.headers if name not in table.roles.values()]
    measures = dict.fromkeys(names, table.measure) | infer_measures(names)
    excluded = {name: kind for name in names if (kind := _classify_column(table, name, measures[name]))}
    names = [name for name in names if name not in excluded]
    excluded |= dict.fromkeys(find_structure_totals(names), ColumnKind.TOTAL)
    if not table.settings.regions:
        excluded |= dict.fromkeys(find_derived_columns(names), ColumnKind.DERIVED)
        for kind, find_columns in ((ColumnKind.COUNT, _find_counts), (ColumnKind.CONSTANT, _find_constants)):
            names = [name for name in names if name not in excluded]
            matches = [name for name in find_columns(table, names) if not is_gray_structure(name)]
            if len(names) - len(matches) >= 2:
                excluded |= dict.fromkeys(matches, kind)
    return ColumnKinds(measures, excluded)


def _classify_column(table: Table, name: str, measure: str) -> str | None:
    if is_requested(name, table.settings):
        return ColumnKind.REQUESTED
    if measure == "other":
        return ColumnKind.OTHER_MEASURE
    kind = table.non_regions.get(name) or classify_header(name)
    patterns = match_patterns(name, table.settings.regions)
    if kind in DESCRIPTIVE_KINDS and set(patterns) - {"*"}:
        return None
    if kind is None and not table.is_numeric(name):
        return None if name in patterns else ColumnKind.TEXT
    return kind or (ColumnKind.NOT_LISTED if table.settings.regions and not patterns else None)


def _is_count(cell: str) -> bool:
    digits = cell.removesuffix(".0").removeprefix("-")
    return cell in MISSING or (digits.isdecimal() and (len(digits) < 3 or digits == "100"))


def _find_counts(table: Table, names: list[str]) -> list[str]:
    """Find columns of varying integers up to 100: scores and codes, which are volumes in no unit."""
    counts = [name for name in names if all(map(_is_count, table.get_cells(name)))]
    return [name for name in counts if len(set(table.get_cells(name)) - MISSING) > 1]


def _find_constants(table: Table, names: list[str]) -> list[str]:
    """Find columns that vary between subjects but never within one."""
    if "subject" not in table.roles:
        return []
    subject_indices = pd.factorize(table.cells[table.roles["subject"]])[0]
    order = np.argsort(subject_indices, kind="stable")
    repeats = np.flatnonzero(np.diff(subject_indices[order]) == 0)[:500]
    constants = []
    for name in names:
        earlier, later = table.get_cells(name)[order[repeats]], table.get_cells(name)[order[repeats + 1]]
        is_constant = all(pair[0] == pair[1] for pair in zip(earlier, later, strict=True) if MISSING.isdisjoint(pair))
        if is_constant and len(set(earlier[earlier == later]) - MISSING) >= 3:
            constants.append(name)
    return constants
