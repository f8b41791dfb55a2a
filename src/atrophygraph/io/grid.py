"""A rectangle of trimmed text read from a file, and the size limits of every table."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from atrophygraph.core.errors import InputError

MAX_BYTES = 400_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 30_000

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\x1a\u200b\u200e\u200f\ufeff]")


@dataclass(frozen=True)
class Grid:
    """Every row of a file or worksheet, before the header is identified.

    Attributes
    ----------
    cells : ndarray of str objects, of shape (rows, columns)
    lines, widths : ndarray of shape (rows,)
        The line number on which each row starts, and its field count before padding.
    delimiter : str
        "" for a worksheet.
    """

    cells: np.ndarray
    lines: np.ndarray
    widths: np.ndarray
    delimiter: str = ""


@contextmanager
def open_binary(path: Path, max_bytes: int | None = None) -> Iterator[BinaryIO]:
    """Open a file of at most `max_bytes`, by default MAX_BYTES."""
    try:
        validate_size(path, path.stat().st_size, "bytes", max_bytes)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path of the table.") from None


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Read a file of at most `max_bytes`, by default MAX_BYTES."""
    with open_binary(path, max_bytes) as file:
        return file.read()


def validate_size(path: Path, size: int, unit: str, limit: int | None = None) -> None:
    """Reject a `size` above `limit`, which defaults to the limit for `unit`: "bytes", "cells" or "columns"."""
    limit = limit or {"bytes": MAX_BYTES, "cells": MAX_CELLS, "columns": MAX_COLUMNS}[unit]
    if size > limit:
        raise InputError(
            f"{path}: the table spans {size:,} {unit}, and the limit is {limit:,}. "
            "Save only the rows and columns that the study needs, or split them over several files in one directory."
        )


def normalize_text(text: str) -> str:
    """Return `text` in Unicode's composed form, without invisible characters."""
    if text.isascii() and not any(character in text for character in "\x00\x1a\x1b"):
        return text
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", text))


def pad_rows(path: Path, cells: list[str], widths: np.ndarray) -> np.ndarray:
    """Reshape the flat list `cells` into rows of `widths` fields, padded with "" to a rectangle."""
    width = int(widths.max(initial=0))
    validate_size(path, width, "columns")
    validate_size(path, len(widths) * width, "cells")
    flat = np.fromiter(cells, object, len(cells))
    if len(flat) == len(widths) * width:
        return flat.reshape(len(widths), width)
    padded = np.full((len(widths), width), "", dtype=object)
    padded[np.arange(width) < widths[:, None]] = flat
    return padded
