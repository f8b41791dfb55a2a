"""The handlers of the commands, and what they share."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

lazy import pandas as pd

from atrophygraph.core.errors import InputError
lazy from atrophygraph.core.config import load_config
lazy from atrophygraph.core.settings import Config
lazy from atrophygraph.io.files import format_tsv, write_tsv
lazy from atrophygraph.io.manifest import OutputFiles


def load_config_with_flags(study_file: Path | None, **flags: Any) -> Config:
    """Override the study file, if there is one, with the flags that are not None."""
    return load_config(*([study_file] if study_file else []), **_drop_unset(flags))


def _drop_unset(values: dict[str, Any]) -> dict[str, Any]:
    specified = {key: value for key, value in values.items() if value is not None}
    return {key: _drop_unset(value) if isinstance(value, dict) else value for key, value in specified.items()}


def guard_table_file(
    path: Path | None, writer: str, inputs: Iterable[Path], is_legacy_output: Callable[[Path], bool]
) -> OutputFiles | None:
    """Validate the `--out` file of a command that writes one table. None stands for standard output."""
    if path is None:
        return None
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Give --out the name of a file, such as {path / f'{writer}.tsv'}.")
    is_adoptable = path.is_file() and (path.stat().st_size == 0 or is_legacy_output(path))
    adoptable = [path.name] if is_adoptable else []
    return OutputFiles(path.parent, writer, [path.name], inputs=inputs, list_adoptable=lambda _: adoptable)


def write_table(table: pd.DataFrame, output: OutputFiles | None, digits: int) -> None:
    """Write `table` as TSV to the one file of `output`, or to standard output."""
    if output is None:
        sys.stdout.write(format_tsv(table, digits))
        return
    with output.record_writes() as manifest:
        write_tsv(manifest.directory / output.names[0], table, digits)
