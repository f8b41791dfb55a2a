"""Split delimited text into a grid. Every table that a user supplies is read through this module."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from charset_normalizer import from_bytes
lazy import clevercsv

from atrophygraph.core.errors import InputError
from atrophygraph.io.grid import Grid, normalize_text, open_binary, pad_rows, read_bytes, validate_size
from atrophygraph.io.workbook import WORKBOOK_SUFFIXES, read_worksheets

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".table", ".dat")

_BLOCK_BYTES = 1 << 20
_BATCH_CELLS = 2000  # a batch that fits the processor's cache is parsed faster
_SAMPLE_CHARACTERS = 5000  # for the detection of the delimiter, beyond the first lines
_MAX_INTERNED_WIDTH = 20  # a long table repeats its IDs and names, which then share their memory
_DELIMITER_DECLARATION = re.compile(r'"?sep=([^"\n])"?[\t,; ]*(?=\n)', re.IGNORECASE)


def read_grids(path: Path, max_rows: int | None = None, column_indices: Sequence[int] = ()) -> dict[str, Grid]:
    """Return a workbook's visible worksheets by name, or a text file's one grid under "".

    Of a text file, only the sorted `column_indices` and the fields beyond the last of them are kept, if given.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return read_worksheets(path, read_bytes(path), max_rows)
    with open_binary(path) as file:
        return {"": _split_blocks(path, _decode_blocks(path, file), max_rows, column_indices)}


def decode_text(path: Path, content: bytes) -> str:
    """Return a file's text, with newlines as line endings and no invisible characters."""
    return "".join(_decode_blocks(path, io.BytesIO(content)))


def split_delimited(path: Path, text: str, max_rows: int | None = None) -> Grid:
    """Split the decoded `text` of the file `path`."""
    return _split_blocks(path, iter([text]), max_rows, ())


def _read_encoding_sample(file: BinaryIO) -> bytes:
    """Return the first block that is not plain ASCII, extended to a character boundary; b"" if there is none."""
    while block := file.read(_BLOCK_BYTES):
        block += file.read() if b"\0" in block else file.readline()
        if not block.isascii():
            break
    return block


@lru_cache(maxsize=1)
def _detect_encoding(sample: bytes) -> str | None:
    # With a chunk of one character, the library takes the first encoding that decodes, not the most plausible text.
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1, threshold=100).best()
    return None if match is None else match.encoding


def _decode_blocks(path: Path, file: BinaryIO) -> Iterator[str]:
    """Yield blocks of whole lines, so that a large file is never held in memory."""
    if encoding := _detect_encoding(_read_encoding_sample(file)):
        file.seek(0)
        with suppress(UnicodeError), io.TextIOWrapper(file, encoding) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield normalize_text(block + stream.readline())
            return
    raise InputError(
        f"{path}: is not text in UTF-8, UTF-16 or Windows-1252. Save the table as 'CSV UTF-8' or as .xlsx."
    )


def _split_blocks(path: Path, blocks: Iterator[str], max_rows: int | None, column_indices: Sequence[int]) -> Grid:
    first_block = next(blocks, "")
    if declaration := _DELIMITER_DECLARATION.match(first_block):
        delimiter, first_block = declaration[1], first_block[declaration.end() :]
    else:
        delimiter = _detect_delimiter(_sample_lines(first_block))
    lines = islice(chain.from_iterable(_split_lines(path, chain([first_block], blocks), delimiter)), max_rows)
    try:
        return _parse_lines(path, lines, delimiter, column_indices)
    except csv.Error as error:
        raise InputError(f"{path}: is not a table ({error}). Look for an unclosed quote, or save it as CSV.") from None


def _sample_lines(text: str) -> str:
    lines = [line[:100_000] for line in text.split("\n", 200)[:200] if line.strip()]
    line_count = np.searchsorted(np.cumsum([len(line) for line in lines]), _SAMPLE_CHARACTERS)
    return "\n".join(lines[: line_count + 2])


@lru_cache(maxsize=8)
def _detect_delimiter(sample: str) -> str:
    dialect = clevercsv.Detector().detect(sample, delimiters=list("\t;,| "))
    return (dialect and dialect.delimiter) or "\t"


def _split_lines(path: Path, blocks: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """Yield each block's lines, after checking the cell count so far."""
    cell_count = 0
    for block in filter(None, blocks):
        lines = block.removesuffix("\n").split("\n")
        if delimiter == " ":  # a run of spaces is one delimiter, so these cells are counted as they are parsed
            lines = [line.strip() for line in lines]
        else:
            cell_count += len(lines) + block.count(delimiter)
            validate_size(path, cell_count, "cells")
        yield [line + "\n" for line in lines]


def _parse_lines(path: Path, lines: Iterator[str], delimiter: str, column_indices: Sequence[int]) -> Grid:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    cells: list[str] = []
    widths: list[int] = []
    line_numbers: list[int] = []
    interned: dict[str, str] = {}
    first_line, width = 1, _BATCH_CELLS
    while rows := list(islice(reader, _BATCH_CELLS // (width + 10) + 1)):
        width = max(map(len, rows))
        validate_size(path, width, "columns")
        if reader.line_num - first_line + 1 == len(rows):
            line_numbers += range(first_line, reader.line_num + 1)
        else:
            line_numbers += _unwrap_cells(path, rows, first_line, delimiter)
        first_line = reader.line_num + 1
        if column_indices:
            rows = [_select_fields(row, column_indices) for row in rows]
        widths += map(len, rows)
        batch = list(map(str.strip, chain.from_iterable(rows)))
        interned = interned if len(interned) < 50_000 else {}
        cells += map(interned.setdefault, batch, batch, strict=True) if widths[-1] <= _MAX_INTERNED_WIDTH else batch
        validate_size(path, len(cells), "cells")
    width_array = np.array(widths, dtype=int)
    return Grid(pad_rows(path, cells, width_array), np.array(line_numbers, dtype=int), width_array, delimiter)


def _select_fields(row: list[str], column_indices: Sequence[int]) -> list[str]:
    """Keep the fields beyond the last index too, so that a row with too many fields is still detected."""
    width = len(row)
    return [row[index] for index in column_indices if index < width] + row[column_indices[-1] + 1 :]


def _unwrap_cells(path: Path, rows: list[list[str]], line_number: int, delimiter: str) -> list[int]:
    """Put each quoted cell on one line, in place, and return the line number on which each row starts."""
    line_numbers = []
    for row in rows:
        line_numbers.append(line_number)
        if any("\n" in cell[:-1] and cell.count(delimiter) >= max(2, len(row) - 1) for cell in row):
            raise InputError(
                f"{path}, line {line_number}: a quote opens here and encloses the rows that follow. Close or remove it."
            )
        line_number += 1 + sum(cell.count("\n") for cell in row)
        row[:] = [" ".join(cell.split()) if "\n" in cell else cell for cell in row]
    return line_numbers
