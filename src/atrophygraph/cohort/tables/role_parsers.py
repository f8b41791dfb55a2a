"""Parse the column of each role to the type that the scan list gives it."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from atrophygraph.cohort.column_names import normalize_cell, normalize_header
from atrophygraph.cohort.inference.table import Table
from atrophygraph.cohort.inference.units import DAYS_PER_UNIT, infer_days_per_unit, mask_codes, mask_scale_outliers
from atrophygraph.cohort.readers.abcd import MONTHLY_AGE_HEADER
from atrophygraph.cohort.readers.adni_tables import MISSING_CODES
from atrophygraph.core.errors import InputError
from atrophygraph.core.scans import convert_to_tesla
from atrophygraph.io.numbers import parse_numbers

_SEXES = {"m": "M", "male": "M", "man": "M", "f": "F", "female": "F", "woman": "F", "w": "F"}
_INTEGER = re.compile(r"(\d+)(?:\.0+)?")
_GROUPED_INTEGER = re.compile(r"\d{0,3}|[1-9]\d{0,2}(?:[,.\s]\d{3})+")
_TOP_CODED_AGE = re.compile(r"(?:89|90) ?\+|(?:>=?|\u2265) ?(?:89|90)")  # anonymised cohorts pool the oldest
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_FIELD_STRENGTH = re.compile(r"\D*?(-?\d+(?:[.,]\d+)?)\D*")

type Column = np.ndarray | list[str]


def parse_role(table: Table, role: str) -> Column:
    """Parse the column that has `role` in `table`."""
    name = table.roles[role]
    if role in ("visit", "sex", "diagnosis", "site", "scanner", "phase", "modality", "sequence"):
        return _unify_labels(_strip_decimal_zeros(table.get_text(name)), role)
    return _PARSERS.get(role, Table.get_text)(table, name)


def _parse_ids(table: Table, name: str) -> list[str]:
    cells = [cell.removeprefix("'") for cell in table.get_text(name)]
    if rounded := [row for row, cell in enumerate(cells) if "E+" in cell and _ROUNDED_ID.fullmatch(cell)]:
        raise InputError(f"{table.locate_cells(name, rounded)}: a spreadsheet has rounded the ID. Export IDs as text.")
    if all(map(_GROUPED_INTEGER.fullmatch, cells)):  # a spreadsheet adds thousands separators to numeric IDs
        cells = [re.sub(r"\D", "", cell) for cell in cells]
    return _strip_decimal_zeros(cells)


def _parse_image_ids(table: Table, name: str) -> list[str]:
    return ["" if cell in MISSING_CODES else re.sub(r"^[Ii](?=\d+$)", "", cell) for cell in _parse_ids(table, name)]


def _strip_decimal_zeros(cells: list[str]) -> list[str]:
    """Remove the `.0` that a column of integers gains when it is stored as floats."""
    matches = {cell: _INTEGER.fullmatch(cell) for cell in set(cells) if cell and cell[0] != "-"}
    if not all(matches.values()):
        return cells
    integers = {cell: match[1] for cell, match in matches.items() if match}
    return [integers.get(cell, cell) for cell in cells]


def _unify_labels(cells: list[str], role: str) -> list[str]:
    """Give labels that differ only in case or spacing their commonest form, and drop missing-value codes."""
    codes = [code for code in MISSING_CODES if code != "-1" or role not in ("visit", "sex")]
    labels = {code + suffix: "" for code in codes for suffix in ("", ".0")} | (_SEXES if role == "sex" else {})
    keys = {cell: normalize_cell(cell) for cell in set(cells)}
    for cell, _ in sorted(Counter(cells).items(), key=lambda item: (-item[1], len(item[0]), item[0])):
        labels.setdefault(keys[cell], " ".join(cell.split()))
    return [labels[keys[cell]] for cell in cells]


def _parse_days(table: Table, name: str) -> np.ndarray:
    return table.parse_column(name) * infer_days_per_unit(name, "day")


def _parse_ages(table: Table, name: str) -> np.ndarray:
    """Parse ages as years, unless the header or the cells state another unit."""
    cells = ["90" if _TOP_CODED_AGE.fullmatch(cell) else cell for cell in table.get_cells(name)]
    ages = table.select_columns({name: name}).assign_column(name, cells) if "90" in cells else table
    cell_unit = parse_numbers(cells[:100], None, None, "").unit
    unit = "month" if normalize_header(name) == MONTHLY_AGE_HEADER else f"{name} {cell_unit}"
    years_per_unit = infer_days_per_unit(unit, "year") / DAYS_PER_UNIT["year"]
    return mask_codes(ages.parse_numbers([name]).to_numpy())[0][:, 0] * years_per_unit


def _parse_total(table: Table, name: str) -> np.ndarray:
    values, is_signed = mask_codes(table.parse_numbers([name]).to_numpy())
    return (values if is_signed else mask_scale_outliers(table, [name], values))[:, 0]


def _parse_field_strengths(table: Table, name: str) -> np.ndarray:
    """Parse a field strength in tesla or gauss, also among words, as in `3 Tesla MRI`."""
    cells = table.get_text(name)
    numbers = {
        cell: float(match[1].replace(",", ".")) for cell in set(cells) if (match := _FIELD_STRENGTH.fullmatch(cell))
    }
    if invalid := [row for row, cell in enumerate(cells) if cell and cell not in numbers]:
        raise InputError(f"{table.locate_cells(name, invalid)}: not a field strength. Write it in tesla, as in 1.5.")
    return convert_to_tesla([numbers.get(cell, np.nan) for cell in cells])


_PARSERS: dict[str, Callable[[Table, str], Column]] = {
    "subject": _parse_ids,
    "scan": _parse_ids,
    "image_id": _parse_image_ids,
    "date": lambda table, name: table.parse_dates(name).tolist(),
    "days": _parse_days,
    "age": _parse_ages,
    "head_size": _parse_total,
    "white_matter": _parse_total,
    "field_strength": _parse_field_strengths,
}
