"""Read what a table says about each scan: its subject, its time and its covariates."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.cohort.column_names import VISIT_LABEL_IN_NAME, is_requested, normalize_header
from atrophygraph.cohort.inference.column_kinds import classify_columns
from atrophygraph.cohort.inference.column_roles import IDENTITY_ROLES, ROLES, assign_roles, has_any_role
from atrophygraph.cohort.inference.layout import read_header, read_table
from atrophygraph.cohort.inference.table import Table
from atrophygraph.cohort.inference.table_shape import reshape_to_scans
from atrophygraph.cohort.inference.units import mask_score_codes
from atrophygraph.cohort.readers.table_registry import TABLE_READERS
from atrophygraph.cohort.tables.role_parsers import Column, parse_role
from atrophygraph.core.error_collector import ErrorCollector, quote_text
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.labels import find_column
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.dates import convert_dates_to_days
from atrophygraph.io.numbers import is_number

_FILTER_ROLES = ("diagnosis", "site", "scanner", "phase")  # also kept under their own headers
_REASON_PREFIX = "Marked in the table: "  # only the text before a reason's first colon is shared, so it must be ours


def read_scan_rows(path: Path, settings: InputSettings) -> pd.DataFrame:
    """Read a metadata table or a sheet of paths.

    Returns
    -------
    DataFrame
        Indexed by line number. The columns with a role come first, named and typed as in `core.scans.SCAN_COLUMNS`,
        with `image_id` (digits) and `modality`. The others follow as text. `attrs["notes"]` lists the roles.
    """
    table = reshape_to_scans(read_table(path, settings))
    rows = build_scan_rows(table, table.headers)
    _add_bids_entities(rows, path)
    for role in rows.columns.intersection(["path", "white_matter_path"]):
        rows[role] = [cell and _resolve_path(cell, path) for cell in rows[role]]
    rows.attrs["notes"] = (*table.notes, format_roles(table))
    return rows


def is_path_sheet(path: Path, settings: InputSettings) -> bool:
    """Return whether a table lists images to measure, and holds no regional values of its own."""
    stems = [VISIT_LABEL_IN_NAME.sub("", name).rstrip("0123456789") for name in read_header(path, settings)]
    if "path" not in settings.columns and "path" not in assign_roles(stems, {}):
        return False
    table = reshape_to_scans(read_table(path, settings, max_rows=None if len(stems) < 200 else 200))
    if "path" not in table.roles:
        return False
    region_count = len(classify_columns(table).candidates)
    image_path = Path(_resolve_path(max(table.get_text(table.roles["path"])), path))
    return region_count < 2 or (region_count < 10 and image_path.exists())


def build_scan_rows(table: Table, text_headers: Iterable[str]) -> pd.DataFrame:
    """Parse the columns of `table` that have a role, and append the other `text_headers` as text.

    `attrs["headers"]` maps each role to its header.
    """
    roles = {role: table.roles[role] for role in ROLES if role in table.roles}
    if not has_any_role(roles, *IDENTITY_ROLES) and not table.path.name.lower().endswith("_sessions.tsv"):
        if empty_header := assign_roles(table.headers, table.settings.columns).get("subject"):
            raise InputError(f"{table.path}: column {quote_text(empty_header)} is empty. Write the ID on every row.")
        raise InputError(
            f"{table.path}: no column identifies a row's subject. The columns are "
            f"{format_list(map(quote_text, table.headers))}. "
            "Head one of them `subject`, or name it in input.columns, as in {subject: Code}."
        )
    if roles.get("scan") != "scan" and "reason" not in table.settings.columns:
        # Only this pipeline's own tables give reasons for excluding a scan.
        roles = {role: name for role, name in roles.items() if role not in ("reason", "exclusion_code")}
    columns = {}
    with ErrorCollector() as errors:
        for role in roles:
            with errors.collect():
                columns[role] = parse_role(table, role)
        columns |= _read_text_columns(table, text_headers, roles)
    rows = pd.DataFrame(columns, index=table.cells.index)
    if "date" in rows:
        rows["days"] = _count_days(rows)
    if "reason" in rows:
        _mark_exclusions(rows)
    for reader in TABLE_READERS:
        rows = reader.identify_scans(rows, table.path)
    rows.attrs["headers"] = roles
    return rows


def format_roles(table: Table) -> str:
    """Return a note on the column of each role."""
    roles = (f"{quote_text(table.roles[role])} as {role.replace('_', ' ')}" for role in ROLES if role in table.roles)
    return f"Columns taken: {', '.join(roles)}."


def _read_text_columns(table: Table, headers: Iterable[str], roles: dict[str, str]) -> dict[str, Column]:
    renamed = {name for role, name in roles.items() if role not in _FILTER_ROLES or normalize_header(name) == role}
    columns: dict[str, Column] = {}
    for name in headers:
        is_named = is_requested(name, table.settings)
        if (name not in renamed or (is_named and not find_column(name, roles))) and any(cells := table.get_text(name)):
            is_variable = is_named and name not in roles.values()
            columns[f"{name} as given" if name in ROLES else name] = (
                _format_numbers(table, name) if is_variable else cells
            )
    return columns


def _format_numbers(table: Table, name: str) -> list[str]:
    """Write a requested column's numbers with a decimal point and without codes. An extra node must be numeric."""
    cells = table.get_text(name)
    is_extra_node = is_requested(name, table.settings.model_copy(update={"scan_columns": ()}))
    is_numeric = all(is_number(cell) and not re.match(r"0\d|.*[a-z]$", cell.lower()) for cell in set(cells) if cell)
    if not (is_extra_node or is_numeric):
        return cells
    return ["" if np.isnan(value) else f"{value:.12g}" for value in mask_score_codes(table.parse_column(name))]


def _mark_exclusions(rows: pd.DataFrame) -> None:
    """Give each reason its prefix and its code, in place. A table of release 0.1.0 has no codes."""
    codes = rows.get("exclusion_code", pd.Series("", rows.index))
    codes = codes.where(codes.isin(list(ExclusionCode)), ExclusionCode.EXCLUDED_IN_INPUT.value)
    rows["exclusion_code"] = codes.where(rows["reason"] != "", "")
    rows["reason"] = [cell and _REASON_PREFIX + cell.removeprefix(_REASON_PREFIX) for cell in rows["reason"]]


def _count_days(rows: pd.DataFrame) -> np.ndarray:
    """Count days from the dates. A subject with no date at all keeps the table's own count."""
    days = convert_dates_to_days(rows["date"]).to_numpy()
    if "days" not in rows or "subject" not in rows:
        return days
    is_dated = rows["subject"].isin(rows["subject"][~np.isnan(days)]).to_numpy()
    return np.where(is_dated, days, rows["days"])


def _add_bids_entities(rows: pd.DataFrame, path: Path) -> None:
    """BIDS names the subject and the session in the table's own name, or in the file names that it lists."""
    if not path.name.lower().endswith(("_sessions.tsv", "_scans.tsv")):
        return
    names = [f"{path.name} {cell}".replace("_", " ") for cell in rows.get("path", [""] * len(rows))]
    for role, entity in (("subject", "sub"), ("visit", "ses")):
        matches = [re.search(rf"\b{entity}-[a-zA-Z\d]+", name) for name in names]
        if role not in rows and any(matches):
            rows[role] = [match[0] if match else "" for match in matches]


def _resolve_path(cell: str, sheet: Path) -> str:
    return os.path.normpath(sheet.absolute().parent / os.path.expanduser(cell.replace("\\", "/")))  # noqa: PTH111
