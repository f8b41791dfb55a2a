"""Distinguish the data rows below a header from rows of units, totals and notes."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from atrophygraph.cohort.column_names import normalize_header, split_unit
from atrophygraph.cohort.inference.column_roles import IDENTITY_ROLES, TIME_ROLES, assign_roles
from atrophygraph.cohort.readers.table_base import NoRegionsError
from atrophygraph.core.error_collector import ErrorCollector, quote_text
from atrophygraph.core.errors import format_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.grid import Grid
from atrophygraph.io.numbers import MISSING, is_number, looks_numeric

_SUMMARY = re.compile(
    r"(?:grand |sub|group |overall )?(?:totals?|sum|mean|average|avg|median|sd|std|st\.? ?dev|standard deviation|min"
    r"|minimum|max|maximum|count|summe|gesamt|mittelwert|moyenne)(?: ?\(.*\))?:?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _ColumnLayout:
    """The indices of the ID and time columns, and a mask of the numeric ones."""

    id_indices: list[int]
    time_indices: list[int]
    is_numeric: np.ndarray

    @property
    def label_indices(self) -> list[int]:
        """The columns in which a summary row has its label."""
        return list(dict.fromkeys([0, *self.id_indices[:1]]))


def find_data_rows(path: Path, grid: Grid, settings: InputSettings) -> tuple[list[str], np.ndarray]:
    """Return the headers, with any units from the row below them, and the indices of the data rows."""
    cells, header = grid.cells, grid.cells[0]
    filled_counts = (cells != "").sum(axis=1)
    is_data = filled_counts > (filled_counts[0] > 2)
    for row in np.flatnonzero(is_data & (cells[:, 0] == header[0])):
        is_data[row] = not (cells[row] == header).all()
    is_data[0] = False
    if _has_row_names(grid, is_data):
        grid.widths[0] += 1
        header[:] = ["", *header[:-1]]
    headers = list(header)
    layout = _infer_column_layout(headers, cells[np.flatnonzero(is_data)[:30]], settings)
    if is_data.any() and _is_unit_row(cells[first_row := is_data.argmax()], layout):
        is_data[first_row] = False
        headers = [_append_unit(name, unit) for name, unit in zip(header, cells[first_row], strict=True)]
    is_data[_find_comments_and_subtotals(cells, filled_counts, layout)] = False
    rows = _drop_footer(grid, np.flatnonzero(is_data), filled_counts, layout)
    if not len(rows):
        raise NoRegionsError(f"{path}: holds a header but no rows of data. Export the table again.")
    validate_widths(path, grid, rows, layout.is_numeric)
    return headers, rows


def validate_widths(path: Path, grid: Grid, rows: np.ndarray, is_numeric: np.ndarray) -> None:
    """Reject the `rows` whose values may have shifted into other columns."""
    header_width = int(np.flatnonzero(grid.cells[0] != "").max()) + 1
    last_numeric_index = int(np.flatnonzero(is_numeric[:header_width]).max(initial=-1))
    long_rows = rows[(grid.cells[rows, grid.widths[0] :] != "").any(axis=1)]
    short_rows = rows[grid.widths[rows] <= last_numeric_index]
    faults = {
        "more fields than the header. Quote any value that holds the delimiter": long_rows,
        "fewer fields than the header, as in a truncated file. Give each column a field, even an empty one": short_rows,
    }
    with ErrorCollector() as errors:
        for fault, invalid_rows in faults.items():
            if len(invalid_rows):
                text = quote_text(grid.delimiter.join(grid.cells[invalid_rows[0], : grid.widths[invalid_rows[0]]]))
                errors.add(f"{path}, line {format_list(grid.lines[invalid_rows])} ({text}): has {fault}.")


def _has_row_names(grid: Grid, is_data: np.ndarray) -> bool:
    """R writes each row's name first, and gives that column no header."""
    if not is_data.any() or (grid.widths[is_data] != grid.widths[0] + 1).any():
        return False
    body = grid.cells[is_data]
    return grid.cells.shape[1] == grid.widths[0] + 1 and len(set(body[:, 0])) == len(body) and (body[:, -1] != "").any()


def _infer_column_layout(headers: list[str], sample: np.ndarray, settings: InputSettings) -> _ColumnLayout:
    roles = assign_roles(headers, settings.columns)
    id_indices = [headers.index(roles[role]) for role in IDENTITY_ROLES if role in roles]
    time_indices = [headers.index(roles[role]) for role in TIME_ROLES if role in roles]
    columns = ([cell for cell in cells if cell not in MISSING] for cells in sample.T)
    is_numeric = [bool(cells) and 2 * sum(map(looks_numeric, cells)) >= len(cells) for cells in columns]
    return _ColumnLayout(id_indices, time_indices, np.array(is_numeric))


def _is_unit_row(row: np.ndarray, layout: _ColumnLayout) -> bool:
    if not layout.is_numeric.any() or any(map(looks_numeric, row)):
        return False
    ids = row[layout.id_indices]
    lacks_id = len(ids) > 0 and all(cell in MISSING or normalize_header(cell) in ("id", "text") for cell in ids)
    return lacks_id or any(_append_unit("name", cell) != "name" for cell in row)


def _append_unit(name: str, cell: str) -> str:
    header = f"{name} ({cell.strip('()[]')})"
    return header if name and split_unit(header)[1] and not split_unit(name)[1] else name


def _is_undated(row: np.ndarray, layout: _ColumnLayout) -> bool:
    return bool(layout.time_indices) and not any(row[layout.time_indices])


def _is_summary(row: np.ndarray, layout: _ColumnLayout) -> bool:
    ids = () if 0 in layout.id_indices else row[layout.id_indices]
    has_id = any(cell and not _SUMMARY.fullmatch(cell) for cell in ids)
    return (_is_undated(row, layout) or not has_id) and any(map(_SUMMARY.fullmatch, row[layout.label_indices]))


def _find_comments_and_subtotals(cells: np.ndarray, filled_counts: np.ndarray, layout: _ColumnLayout) -> list[int]:
    labels = cells[:, layout.label_indices]
    suspects = {cell for cell in set(labels.ravel()) if cell.startswith("#") or _SUMMARY.fullmatch(cell)}
    rows = (
        [row for row, cell_pair in enumerate(labels.tolist()) if not suspects.isdisjoint(cell_pair)] if suspects else []
    )
    return [
        row
        for row in rows
        if (cells[row, 0].startswith("#") and 2 * filled_counts[row] <= filled_counts[0])
        or (_is_undated(cells[row], layout) and _is_summary(cells[row], layout))
    ]


def _drop_footer(grid: Grid, rows: np.ndarray, filled_counts: np.ndarray, layout: _ColumnLayout) -> np.ndarray:
    """Return `rows` without the totals and notes that follow the last data row."""
    ids = grid.cells[:, layout.id_indices[0]] if layout.id_indices else np.full(len(grid.cells), "")
    id_counts = Counter(ids)
    for row in rows[:0:-1]:
        cells = grid.cells[row]
        is_unlabelled = bool(layout.id_indices) and not any(cells[layout.id_indices]) and _is_undated(cells, layout)
        is_sparse = filled_counts[row] <= 2 < filled_counts[0] and (
            " " in cells[0] or grid.widths[row] < grid.widths[0]
        )
        is_note = is_sparse and not any(map(is_number, cells[1:][layout.is_numeric[1:]]))
        is_total = _is_summary(cells, layout) and (not ids[row] or id_counts[ids[row]] == 1)
        if not (is_unlabelled or is_note or is_total):
            return rows[rows <= row]
    return rows[:1]
