"""Locate the table in a file: its worksheet, its header and its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.cohort.column_names import is_ignored, normalize_header
from atrophygraph.cohort.inference.column_roles import count_header_roles
from atrophygraph.cohort.inference.data_rows import find_data_rows, validate_widths
from atrophygraph.cohort.inference.orientation import is_transposed
from atrophygraph.cohort.inference.table import Table, build_cells, wrap_cells
from atrophygraph.cohort.readers.table_base import NoRegionsError
from atrophygraph.core.error_collector import ErrorCollector, quote_text
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.core.visit_labels import sort_visit_labels
from atrophygraph.io.delimited import read_grids
from atrophygraph.io.files import unescape_cell
from atrophygraph.io.grid import Grid
from atrophygraph.io.numbers import MISSING, looks_numeric

MAX_HEADER_ROW = 100

_UNNAMED = re.compile(r"|unnamed: \d+(?:\.\d+)?|\.\.\.\d+", re.IGNORECASE)
_ROW_NUMBER = re.compile("|x|n|no|nr|num|number|row|rownumber|rownames|index|idx|obs|sno")


def read_table(
    path: Path, settings: InputSettings, max_rows: int | None = None, column_indices: Sequence[int] = ()
) -> Table:
    """Read a CSV, TSV or other delimited text file, or a workbook.

    Titles, blank rows, a row of units, repeated headers, totals, footnotes and row numbers are dropped, as are
    the columns in `input.ignore`. A table with one scan per column is transposed. `max_rows` and `column_indices`
    are those of `read_grids`.

    Raises
    ------
    InputError
        Where the file cannot be read or its rows do not align under one header.
    """
    grids = _select_grids(path, read_grids(path, max_rows, column_indices), settings)
    tables = {name: _build_table(path, grid, settings) for name, grid in grids.items()}
    return _stack_worksheets(tables) if len(tables) > 1 else tables.popitem()[1]


def read_header(path: Path, settings: InputSettings) -> list[str]:
    """Return the unparsed header row, without reading the rest of the file."""
    grids = _select_grids(path, read_grids(path, 2 * MAX_HEADER_ROW), settings)
    return _crop_to_header(next(iter(grids.values())), settings).cells[:1].ravel().tolist()


def _select_grids(path: Path, grids: dict[str, Grid], settings: InputSettings) -> dict[str, Grid]:
    """Return the one table of a file, or its worksheets where each is named after a visit."""
    for name, grid in grids.items():
        if settings.sheet and name.strip().casefold() == settings.sheet.strip().casefold():
            return {name: grid}
    grids = {name: grid for name, grid in grids.items() if (grid.cells[:MAX_HEADER_ROW] != "").any()}
    if not grids:
        raise NoRegionsError(f"{path}: is empty. Export the table again.")
    if len(grids) > 1:
        headers = {name: _crop_to_header(grid, settings).cells[:1].ravel() for name, grid in grids.items()}
        grids = {name: grids[name] for name, header in headers.items() if count_header_roles(header, settings)} or grids
    if len(grids) > 1 and (not sort_visit_labels(grids) or any(name.strip().isdecimal() for name in grids)):
        raise InputError(f"{path}: holds several tables ({format_list(grids)}). Set input.sheet to the one to read.")
    return grids


def _stack_worksheets(tables: dict[str, Table]) -> Table:
    """Concatenate worksheets that each hold one visit."""
    labelled = [
        table if "visit" in table.roles else table.assign_column("visit", name) for name, table in tables.items()
    ]
    cells = pd.concat([table.cells for table in labelled]).astype(object).fillna("")
    notes = tuple(note for table in labelled for note in table.notes)
    return replace(labelled[-1], cells=cells, notes=notes, origins=None).add_notes("Each worksheet holds one visit.")


def _build_table(path: Path, whole_grid: Grid, settings: InputSettings) -> Table:
    grid = _crop_to_header(whole_grid, settings)
    if len(grid.cells) < 2:
        raise NoRegionsError(f"{path}: holds no rows of data. Give a table with a header, then one row per scan.")
    if is_transposed(path, grid.cells, settings):
        return _transpose_grid(path, grid, settings)
    headers, rows = find_data_rows(path, grid, settings)
    indices = _index_columns(path, headers, grid.cells[rows], settings)
    body = _unescape_cells(grid.cells[np.ix_(rows, list(indices.values()))])
    table = Table(path, wrap_cells(body, list(indices), grid.lines[rows]), settings, grid.delimiter)
    if grid.delimiter and (grid.cells[0] == whole_grid.cells[whole_grid.lines == grid.lines[0]]).all():
        sources = {name: [index] for name, index in indices.items()}
        table = replace(table, source_columns=sources, field_count=int(grid.widths[0]))
    if skipped_count := len(grid.cells) - 1 - len(rows):
        return table.add_notes(f"Rows of units, totals, notes or repeated headers were skipped: {skipped_count}.")
    return table


def _crop_to_header(grid: Grid, settings: InputSettings) -> Grid:
    """Return a copy of the grid's header and of the non-empty rows below it."""
    filled_counts = (grid.cells != "").sum(axis=1)
    rows = np.flatnonzero(filled_counts)
    if len(rows) and grid.cells[rows[-1], 0] == "```":  # pasted from Markdown
        rows = rows[:-1]
    if not len(rows):
        return Grid(grid.cells[rows], rows, rows)
    header_row = _find_header_row(grid.cells, rows[:MAX_HEADER_ROW], filled_counts, settings)
    rows = rows[rows >= header_row]
    cells = grid.cells[rows]
    if header_row and filled_counts[header_row - 1] > 1:
        cells[0] = _merge_group_names(cells[0], grid.cells[header_row - 1])
    return Grid(cells, grid.lines[rows], grid.widths[rows], grid.delimiter)


def _find_header_row(cells: np.ndarray, rows: np.ndarray, filled_counts: np.ndarray, settings: InputSettings) -> int:
    """Return the one of `rows` that names the most roles, or else the first that is as wide as the data."""
    data_width = np.sort(filled_counts[rows])[len(rows) * 3 // 4]
    wide_rows = [row for row in rows if 2 * filled_counts[row] > data_width]
    scores = {row: (count_header_roles(cells[row], settings), len(set(cells[row])), -row) for row in wide_rows}
    header_row = max(scores, key=scores.__getitem__)
    if not scores[header_row][0]:
        header_row = next(row for row in wide_rows if filled_counts[row] >= min(data_width, max(2, data_width - 2)))
    return header_row + _is_two_row_header(cells[header_row : header_row + 2])


def _is_two_row_header(rows: np.ndarray) -> bool:
    """Return whether the second row names the columns that the first row's merged cells leave blank."""
    if len(rows) < 2 or rows[1, 0] or any(map(looks_numeric, rows[1])):
        return False
    return bool(((rows[0] == "") & (rows[1] != "")).any())


def _merge_group_names(header: np.ndarray, upper_row: np.ndarray) -> list[str]:
    """Complete blank and repeated headers from the row above, as `Baseline` over `Hippocampus`."""
    counts, group, names = Counter(header), "", []
    for name, upper in zip(header, upper_row, strict=True):
        group = upper or group
        names.append(f"{name} {group}".strip() if name and counts[name] > 1 else name or upper)
    return names


def _transpose_grid(path: Path, grid: Grid, settings: InputSettings) -> Table:
    validate_widths(path, grid, np.arange(1, len(grid.cells)), np.ones(grid.cells.shape[1], dtype=bool))
    headers = list(grid.cells[:, 0])
    if not count_header_roles(headers, settings):
        headers[0] = "subject"
    body = grid.cells[:, 1:].T
    body = body[(body != "").any(axis=1)]
    indices = _index_columns(path, headers, body, settings)
    cells = build_cells({name: body[:, index] for name, index in indices.items()}, np.full(len(body), grid.lines[0]))
    origins = {name: np.full(len(body), grid.lines[index]) for name, index in indices.items()}
    return Table(path, cells, settings, grid.delimiter, ("A table had one scan per column.",), origins)


def _index_columns(path: Path, headers: list[str], body: np.ndarray, settings: InputSettings) -> dict[str, int]:
    """Map each header to its index, without row numbers, exact copies and ignored columns."""
    indices: dict[str, int] = {}
    with ErrorCollector() as errors:
        for index, (header, cells) in enumerate(zip(headers, body.T, strict=True)):
            name = "" if _UNNAMED.fullmatch(header) else " ".join(unescape_cell(header).split())
            if (not name and MISSING.issuperset(cells)) or _is_row_number(name, cells, index, headers, settings):
                continue
            name = name or f"column {index + 1}"
            if is_ignored(name, settings):
                continue
            if name in indices and (cells != body[:, indices[name]]).any():
                errors.add(
                    f"{path}: columns {indices[name] + 1} and {index + 1} are both headed {quote_text(name)}. "
                    "Rename one, or list the name in input.ignore."
                )
            indices.setdefault(name, index)
    return indices


def _is_row_number(name: str, cells: np.ndarray, index: int, headers: list[str], settings: InputSettings) -> bool:
    if not _ROW_NUMBER.fullmatch(normalize_header(name)) or name in settings.columns.values():
        return False
    if not all(cell.isdecimal() and len(cell) < 8 for cell in cells) or len(set(cells)) < len(cells):
        return False
    if not name:
        return index > 0 or bool(count_header_roles(headers, settings))
    numbers = cells.astype(int)
    return bool(numbers.min() <= 1 and (index == 0 or (len(name) > 1 and numbers.max() <= len(cells))))


def _unescape_cells(body: np.ndarray) -> np.ndarray:
    """Remove, in place, the apostrophe that protects text from spreadsheets. Columns of decimals are skipped."""
    for cells in body.T:
        is_decimal = all(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells[:2])
        if not is_decimal and "'" in "".join(cells):
            cells[:] = list(map(unescape_cell, cells))
    return body
