"""Atomic file writers, and TSV whose text cells a spreadsheet does not evaluate."""

import json
import os
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import pandas as pd

PARTIAL_PREFIX = ".partial-"
# Text that a spreadsheet would run as a formula. Plain negative numbers are not.
_FORMULA = re.compile(r"'*(?:[=+@\t\r]|-(?![\d.]+(?:[eE][-+]?\d+)?$))")

# `atomic_write` calls each with the complete temporary file and its final path, before the rename.
write_listeners: list[Callable[[Path, Path], None]] = []


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` only once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield partial
        for listener in write_listeners:
            listener(partial, path)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    """Write JSON; NumPy numbers and arrays are converted to built-in types."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, default=lambda item: item.tolist()) + "\n")


def read_json(path: Path) -> Any:
    """Read what `write_json` wrote."""
    return json.loads(path.read_text(encoding="utf-8"))


def write_pickle(path: Path, value: Any) -> None:
    """Serialize an intermediate value for a later job of the same workflow."""
    with atomic_write(path) as partial:
        partial.write_bytes(pickle.dumps(value))


def read_pickle(path: Path) -> Any:
    """Load what `write_pickle` wrote."""
    return pickle.loads(path.read_bytes())


def escape_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape_cell(value: Any) -> Any:
    """Undo `escape_cell`."""
    return value[1:] if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value) else value


def format_tsv(table: pd.DataFrame, digits: int = 6) -> str:
    """Format a table as TSV, without its index and with `digits` significant digits."""
    escaped = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        escaped[column] = table[column].astype(object).map(escape_cell)
    return escaped.rename(columns=escape_cell).to_csv(
        sep="\t", index=False, float_format=f"%.{digits}g", lineterminator="\n"
    )


def write_tsv(path: Path, table: pd.DataFrame, digits: int = 6) -> None:
    """Write the output of `format_tsv` atomically."""
    write_text(path, format_tsv(table, digits))
