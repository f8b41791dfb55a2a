"""Read a connectome: a region-by-region matrix with a header row of region names."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.atlas.name_matching import normalize_name
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.evidence.connectome import get_centroids
from atrophygraph.evidence.region_names import match_region_names
from atrophygraph.io.delimited import Grid, read_grids
from atrophygraph.io.numbers import find_decimal_separators, parse_numbers

MIN_REGIONS = 6  # below this, degree and distance leave no residual to test
MAX_HEADER_ROW = 30


def read_connectome(path: Path, regions: pd.DataFrame) -> pd.DataFrame:
    """Return the symmetric connectivity between the regions that both the file and the region table have.

    Rows are matched by their names or, where they have none, follow the columns. The diagonal is ignored, an empty
    cell takes the value of its transpose, and the two directions are averaged.
    """
    min_count = max(MIN_REGIONS, len(regions) // 2)
    for grid in read_grids(path).values():
        for header_row, header in enumerate(grid.cells[:MAX_HEADER_ROW]):
            if len(columns := _match_regions(header, regions)) >= min_count:
                get_centroids(pd.Index(columns.values()), regions)  # so that preflight rejects regions without one
                return _parse_matrix(path, grid, header_row, columns, regions)
    raise InputError(
        f"{path}: evidence.connectome needs a header row that names at least {min_count} of the {len(regions)} "
        f"regions, such as {format_list(regions['name'], 3)}. Save a square matrix in the same atlas, with its names."
    )


def _match_regions(cells: Iterable[str], regions: pd.DataFrame) -> dict[int, str]:
    """Map the index of each cell that is a region's name, alias or abbreviation to that region's name."""
    labels, names = [cell.strip() for cell in cells], [str(name) for name in regions["name"]]
    by_label = {label: names[index] for label, index in match_region_names(labels, names).items()}
    by_abbreviation = dict(zip(map(normalize_name, regions.get("abbreviation", names)), names, strict=True))
    matches = (by_label.get(label) or by_abbreviation.get(normalize_name(label) or "-") for label in labels)
    return {index: name for index, name in enumerate(matches) if name}


def _parse_matrix(
    path: Path, grid: Grid, header_row: int, columns: dict[int, str], regions: pd.DataFrame
) -> pd.DataFrame:
    rows, column_offset = _locate_rows(path, grid, header_row, columns, regions)
    for axis, names in (("column", pd.Index(columns.values())), ("row", pd.Index(rows.values()))):
        if names.has_duplicates:
            raise InputError(f"{path}: more than one {axis} for {format_list(names[names.duplicated()])}. Keep one.")
    if unpaired := set(rows.values()) ^ set(columns.values()):
        raise InputError(f"{path}: {format_list(sorted(unpaired))} must have both a row and a column. Add the other.")
    column_of = {name: index + column_offset for index, name in columns.items()}
    cells = grid.cells[np.ix_(list(rows), [column_of[name] for name in rows.values()])]
    np.fill_diagonal(cells, "0")
    matrix = _parse_cells(path, cells, grid.lines[list(rows)], grid.delimiter)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    names = pd.Index(rows.values())
    if (missing_mask := ~np.isfinite(matrix)).any():
        row, column = np.argwhere(missing_mask)[0]
        raise InputError(f"{path}: no value between {names[row]} and {names[column]}. Write 0 for no connection.")
    if np.ptp(matrix[np.triu_indices(len(names), 1)] + matrix.T[np.triu_indices(len(names), 1)]) == 0:
        raise InputError(f"{path}: every pair of regions has the same value. Give connection strengths, or 0 and 1.")
    return pd.DataFrame((matrix + matrix.T) / 2, names, names).sort_index().sort_index(axis=1)


def _locate_rows(
    path: Path, grid: Grid, header_row: int, columns: dict[int, str], regions: pd.DataFrame
) -> tuple[dict[int, str], int]:
    """Return the region of each grid row, and how far the values lie to the right of their header cells."""
    filled_mask = np.strings.strip(grid.cells.astype(str)) != ""
    body = header_row + 1 + np.flatnonzero(filled_mask[header_row + 1 :].any(axis=1))
    first_column = min(columns)
    for label_column in np.setdiff1d(range(grid.cells.shape[1]), list(columns)[1:]):
        rows = _match_regions(grid.cells[body, label_column], regions)
        if len(rows) > len(columns) / 2:
            # R's write.table gives the row names no header cell, so the header is one cell short.
            header_width = np.flatnonzero(filled_mask[header_row])[-1] + 1
            is_short = np.median(grid.widths[body]) == grid.widths[header_row] + 1 and filled_mask[header_row, 0]
            offset = int(label_column == first_column or is_short)
            if header_width + offset <= grid.cells.shape[1]:
                return {int(body[index]): name for index, name in rows.items()}, offset
    header_columns = np.flatnonzero(filled_mask[header_row])
    if len(body) != len(header_columns):
        raise InputError(
            f"{path}: the header has {len(header_columns)} names, but {len(body)} rows without region names follow. "
            "Save a square matrix, with the names in the first row and the first column."
        )
    return {
        row: columns[column]
        for row, column in zip(body.tolist(), header_columns.tolist(), strict=True)
        if column in columns
    }, 0


def _parse_cells(path: Path, cells: np.ndarray, lines: np.ndarray, delimiter: str) -> np.ndarray:
    texts = [cell.strip() for cell in cells.ravel()]
    decimal_separators = find_decimal_separators(texts)
    numbers = parse_numbers(texts, None, min(decimal_separators) if len(decimal_separators) == 1 else None, delimiter)
    if invalid := [*numbers.unreadable, *numbers.ambiguous]:
        raise InputError(
            f"{path}, line {lines[invalid[0] // len(cells)]}: {texts[invalid[0]]!r} is not an unambiguous number. "
            "Write plain numbers, with a decimal point and no thousands separator."
        )
    return numbers.values.reshape(cells.shape)
