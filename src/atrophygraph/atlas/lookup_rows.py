"""Split a lookup table into rows of cells, whether it is delimited text, XML or a workbook."""

import math
import re
from pathlib import Path
lazy from xml.etree import ElementTree

from atrophygraph.core.errors import InputError
from atrophygraph.io.delimited import decode_text, split_delimited
from atrophygraph.io.files import unescape_cell
from atrophygraph.io.grid import Grid, read_bytes
from atrophygraph.io.workbook import WORKBOOK_SUFFIXES, read_worksheets

MAX_TABLE_BYTES = 5_000_000
MAX_LINES = 50_000
COMMENT = re.compile(r"#(?!N/A\b|[A-Z/0]+[!?])")  # but not a spreadsheet's error value
_THOUSANDS_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.' ]\d{3}){1,2}")
_NUMBER = re.compile(r"\+?\d{1,9}(?:[.,]\d{0,20})?(?:[eE]\+?0?\d)?")

Row = tuple[int, list[str]]  # a line number and its cells


def read_rows(path: Path) -> list[Row]:
    """Return the rows that are not blank. Of a workbook, the worksheet with the most codes is read."""
    content = read_bytes(path, MAX_TABLE_BYTES)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        sheets = map(_list_rows, read_worksheets(path, content, MAX_LINES + 1).values())
        rows = max(sheets, key=_count_coded_rows, default=[])
    elif (text := decode_text(path, content)).lstrip().startswith("<"):
        rows = _parse_xml(path, text)
    else:
        rows = _list_rows(split_delimited(path, _remove_comments(text), MAX_LINES + 1))
    if rows and rows[-1][0] > MAX_LINES:
        raise InputError(f"{path}: has over {MAX_LINES:,} lines. Give the atlas's table of names.")
    return rows


def parse_code(cell: str) -> int | None:
    """Return the integer in a cell, also as a spreadsheet formats it (17.0, 2,001); None if there is none."""
    if _THOUSANDS_GROUPED.fullmatch(cell) and not cell.endswith(".000"):
        return int(re.sub(r"\D", "", cell))
    value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
    return int(value) if value.is_integer() and value < 1e9 else None


def _remove_comments(text: str) -> str:
    """Blank the comments, which may hold any delimiter. A colour table mixes tabs and spaces as delimiters."""
    lines = ["" if _is_comment(line) else line for line in text.split("\n")]
    nonblank_lines = [line for line in lines if line.strip()]
    is_mixed = len({line.count("\t") for line in nonblank_lines}) > 1 and _is_colour_table(nonblank_lines)
    return "\n".join(lines).replace("\t", " " if is_mixed else "\t")


def _is_comment(line: str) -> bool:
    """A `#` that fills a cell heads a column of row numbers."""
    return bool(COMMENT.match(line.lstrip())) and not re.match(r"#[,;\t]\S", line)


def _list_rows(grid: Grid) -> list[Row]:
    rows = []
    for line, width, padded in zip(grid.lines.tolist(), grid.widths, grid.cells, strict=True):
        cells = [unescape_cell(" ".join(cell.split())) for cell in padded[:width]]
        if any(cell.strip("`") for cell in cells):
            rows.append((line, _join_name(cells) if grid.delimiter == " " else cells))
    return rows


def _count_coded_rows(rows: list[Row]) -> int:
    return sum(any(parse_code(cell) is not None for cell in cells) for _, cells in rows)


def _is_colour_table(lines: list[str]) -> bool:
    return 2 * sum(bool(re.match(r"\s*\d+\s+\S+(?:\s+\d{1,3}){4}(?:\s|$)", line)) for line in lines) > len(lines)


def _join_name(cells: list[str]) -> list[str]:
    """Rejoin a name that holds spaces, in a line that spaces separate and a code begins."""
    if parse_code(cells[0]) is None:
        return cells
    text_indices = [index for index, cell in enumerate(cells) if not re.fullmatch(r"[-+.\d]+", cell)]
    if not text_indices or (len(cells) > 5 and text_indices[0] == 1 and 2 not in text_indices):  # a name, then colours
        return cells
    return [
        *cells[: text_indices[0]],
        " ".join(cells[text_indices[0] : text_indices[-1] + 1]),
        *cells[text_indices[-1] + 1 :],
    ]


def _parse_xml(path: Path, text: str) -> list[Row]:
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: not valid XML ({error}). Fix it, or save the codes and names as TSV.") from None
    # FSL counts the regions of a probabilistic atlas from 0, and those of its label image from 1.
    code_offset = int(root.findtext(".//type", "").strip().lower().startswith("probabil"))
    rows: list[Row] = [(0, ["index", "name"])]
    for number, label in enumerate(root.iter("label"), start=1):
        index = label.get("index", label.findtext("index", "")).strip()
        code = parse_code(index)
        name = " ".join(label.findtext("name", label.text or "").split())
        rows.append((number, [index if code is None else str(code + code_offset), name]))
    return rows
