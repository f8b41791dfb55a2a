"""Give each visit of a wide table, whose headers name the visits, its own row."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from atrophygraph.cohort.column_names import VISIT_LABEL, VISIT_LABEL_IN_NAME, split_unit
from atrophygraph.cohort.inference.column_roles import (
    IDENTITY_ROLES,
    MAX_NUMBERED_VISITS,
    TIME_ROLES,
    get_ranked_role,
    has_any_role,
)
from atrophygraph.cohort.inference.table import Table, build_cells
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.visit_labels import is_ordinal_label, parse_visit_label
from atrophygraph.io.grid import MAX_CELLS
from atrophygraph.io.numbers import MISSING

_HEMISPHERE = re.compile(r"(?:(?:roi|region|parcel)_)?(?:[lr]h?|left|right)(?:_(?:roi|region|parcel))?", re.IGNORECASE)
_SCAN_ROLES = ("date", "days", "scan", "image_id")

type VisitColumns = dict[str, dict[str, str]]  # from a header's stem, to a visit label, to the header


def unpivot_visits(table: Table, *, is_long: bool) -> Table:
    """Return one row per subject and visit. A table that is not wide is returned unchanged."""
    if not is_long and not has_any_role(table.roles, *IDENTITY_ROLES, *TIME_ROLES):
        # A wide table needs no IDs, since each row is a subject.
        numbered = table.assign_column("subject", [f"line{line}" for line in table.cells.index])
        unpivoted = unpivot_visits(numbered, is_long=False)
        return table if unpivoted is numbered else unpivoted
    if "subject" not in table.roles or "visit" in table.roles:
        return table
    if _has_repeated_subjects(table) and not is_long and has_any_role(table.roles, *_SCAN_ROLES):
        return table
    stems = _find_visit_columns(table, is_long)
    return _stack_visits(table, stems) if stems else table


def _has_repeated_subjects(table: Table) -> bool:
    return not table.cells[table.roles["subject"]].is_unique


def _stack_visits(table: Table, stems: VisitColumns) -> Table:
    labels = list(dict.fromkeys(label for headers in stems.values() for label in headers))
    visit_headers = {name for headers in stems.values() for name in headers.values()}
    reserved = {stem.casefold() for stem in stems} | {"visit"}
    constants = [name for name in table.headers if name not in visit_headers and name.casefold() not in reserved]
    sources = {_rename_constant(name): dict.fromkeys(labels, name) for name in constants} | stems
    row_count = len(table.cells)
    if len(labels) * row_count * len(sources) > MAX_CELLS:
        raise InputError(f"{table.path}: has over {MAX_CELLS:,} cells with a row per visit. Keep fewer visits.")
    blank = np.full(row_count, "", dtype=object)
    columns = {
        name: np.concatenate([table.get_cells(headers[label]) if label in headers else blank for label in labels])
        for name, headers in sources.items()
    }
    columns["visit"] = np.repeat(np.array(labels, dtype=object), row_count)
    cells = build_cells(columns, np.tile(table.cells.index, len(labels)))
    is_attended = ~cells[list(stems)].isin(MISSING).to_numpy().all(axis=1)
    source_columns = {
        name: [index for header in headers.values() for index in table.source_columns.get(header, ())]
        for name, headers in sources.items()
    }
    # A label that is not a known visit code could be a date.
    visits = f"the visits {format_list(labels)}" if all(map(parse_visit_label, labels)) else f"{len(labels)} visits"
    stacked = replace(table, cells=cells[is_attended], origins=None, source_columns=source_columns)
    return stacked.add_notes(f"The table is wide: its headers name {visits}.")


def _rename_constant(name: str) -> str:
    """Prevent one date per subject from dating all of that subject's visits."""
    ranked = get_ranked_role(name)
    return f"{name} of the subject" if ranked and ranked[0] in (*_SCAN_ROLES, "path") else name


def _find_visit_columns(table: Table, is_long: bool) -> VisitColumns:
    """Map each stem to its column at each visit. The result is empty where the headers name no visits."""
    headers = [name for name in table.headers if name != table.roles["subject"]]
    patterns = [rf"(?P<stem>.+?)[ _.:(-]+(?P<label>{VISIT_LABEL})\)?", rf"(?P<label>{VISIT_LABEL})[ _.:-]+(?P<stem>.+)"]
    if is_long:
        patterns.append(rf"(?P<stem>)(?P<label>{VISIT_LABEL})")
    splits = [_split_headers(headers, pattern) for pattern in patterns]
    stems = max(splits, key=lambda split: (_count_repeated_columns(split), len(split)))
    _add_unlabelled_baselines(stems, headers)
    shared_labels = {label for columns in stems.values() if len(columns) > 1 for label in columns}
    numeric_count = sum(not get_ranked_role(name) and table.is_numeric(name) for name in headers)
    if shared_labels and 4 * _count_repeated_columns(stems) >= numeric_count:
        return {stem: columns for stem, columns in stems.items() if shared_labels.issuperset(columns)}
    return _find_numbered_visits(table, headers)


def _add_unlabelled_baselines(stems: VisitColumns, headers: list[str]) -> None:
    """Take `A` beside `A_fu` or `A_ses02` as the first visit's column."""
    if label := _infer_baseline_label(sorted({label for columns in stems.values() for label in columns})):
        for stem in stems.keys() & headers:
            stems[stem].setdefault(label, stem)


def _infer_baseline_label(labels: list[str]) -> str | None:
    visits = {label: visit for label in labels if (visit := parse_visit_label(label))}
    if baselines := [label for label, visit in visits.items() if visit.days == 0]:
        return baselines[0]
    if visits and all(map(is_ordinal_label, labels)):
        earliest = min(visits, key=lambda label: visits[label].position)
        if visits[earliest].position > (len(labels) > 1):
            return re.sub(r"\d+", lambda number: str(int(number[0]) - 1).zfill(len(number[0])), earliest)
    return "baseline" if len(labels) == 1 else None


def _find_numbered_visits(table: Table, headers: list[str]) -> VisitColumns:
    """Bare numbers also distinguish parcels, so they name visits only where nothing else does and all stems agree."""
    subject_ids = table.get_cells(table.roles["subject"])
    rows_are_scans = _has_repeated_subjects(table) or all(VISIT_LABEL_IN_NAME.search(name, 1) for name in subject_ids)
    if rows_are_scans or has_any_role(table.roles, *TIME_ROLES, "scan", "image_id"):
        return {}
    stems = _split_headers(headers, r"(?P<stem>.+)[ _.](?P<label>\d{1,2})")
    if all(map(_HEMISPHERE.fullmatch, stems)):
        return {}
    label_sets = [frozenset(columns) for columns in stems.values() if len(columns) > 1]
    has_support = len(label_sets) > 1 or all(map(get_ranked_role, stems))  # as `date_1` and `date_2` have
    if not (has_support and len(set(label_sets)) == 1 and len(label_sets[0]) <= MAX_NUMBERED_VISITS):
        return {}
    return {stem: columns for stem, columns in stems.items() if label_sets[0].issuperset(columns)}


def _split_headers(headers: list[str], pattern: str) -> VisitColumns:
    compiled = re.compile(pattern, re.IGNORECASE)
    stems: VisitColumns = defaultdict(dict)
    canonical_stems: dict[str, str] = {}
    canonical_labels: dict[str, str] = {}
    for header in headers:
        name, unit = split_unit(header)
        if match := compiled.fullmatch(name):
            stem = canonical_stems.setdefault(match["stem"].casefold(), match["stem"] + (unit and f" ({unit})"))
            stems[stem or "value"][canonical_labels.setdefault(match["label"].casefold(), match["label"])] = header
    return stems


def _count_repeated_columns(stems: VisitColumns) -> int:
    return sum(len(columns) for columns in stems.values() if len(columns) > 1)
