"""Read the worksheets of a spreadsheet file as text."""

import datetime
import io
import re
import zipfile
from itertools import chain
from pathlib import Path

import numpy as np
lazy from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from atrophygraph.core.errors import InputError
from atrophygraph.io.grid import MAX_BYTES, Grid, normalize_text, pad_rows, validate_size

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def read_worksheets(path: Path, content: bytes, max_rows: int | None = None) -> dict[str, Grid]:
    """Return a workbook's visible worksheets by name."""
    try:
        _validate_archive_size(path, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        supports_merges = path.suffix.lower() != ".ods"
        return {
            name: _build_grid(path, workbook.get_sheet_by_name(name, load_merged_cells=supports_merges), max_rows)
            for name in names
        }
    except InputError:
        raise
    except Exception as error:  # the zip, deflate and workbook layers each raise their own types
        raise InputError(
            f"{path}: cannot be opened as a workbook ({error}). Save it again as .xlsx without a password, "
            "or name it .csv if it is text."
        ) from None


def _validate_archive_size(path: Path, content: bytes) -> None:
    """Check the sizes that the archive declares, since a worksheet is loaded as one dense block."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
        validate_size(path, unpacked_size, "bytes once unpacked", 2 * MAX_BYTES)
        for name in archive.namelist():
            with archive.open(name) as member:
                last_cell = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if last_cell:
                column_count = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_cell[1])))
                validate_size(path, column_count * int(last_cell[2]), "cells")


def _build_grid(path: Path, sheet: CalamineSheet, max_rows: int | None) -> Grid:
    rows = sheet.to_python(skip_empty_area=False, nrows=max_rows)
    widths = np.fromiter(map(len, rows), int, len(rows))
    cells = pad_rows(path, list(map(_format_cell, chain.from_iterable(rows))), widths)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < cells.shape[0] and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    return Grid(cells, np.arange(1, len(rows) + 1), widths)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.2340 cannot be thousands
    if isinstance(value, datetime.date):
        return value.isoformat()[:10]
    return " ".join(normalize_text(str(value)).split())
