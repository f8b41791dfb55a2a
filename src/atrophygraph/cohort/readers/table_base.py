"""The interface of a table reader: the conventions of one tool or study that writes regional values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from atrophygraph.cohort.column_names import normalize_header
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.delimited import read_grids

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table


class NoRegionsError(InputError):
    """The file is valid but holds no regional values. In a directory it is skipped."""


@dataclass(frozen=True)
class ScanFiles:
    """The contents of a set of files with one scan each: from each path to its cells by header."""

    rows: Mapping[Path, Mapping[str, str]]
    note: str
    measure: str = "volume"


class TableReader:
    """Every reader sees every input, in the order of these methods, and leaves another producer's unchanged."""

    role_aliases: ClassVar[Mapping[str, str]] = {}  # from a role to its normalised headers, best first

    def read_scan_files(
        self, paths: list[Path], atlas_names: Sequence[str], settings: InputSettings
    ) -> ScanFiles | None:
        """Read the files among `paths` that each hold one scan. `atlas_names` are the atlases requested."""
        return None

    def select_files(self, paths: list[Path], atlas_names: Sequence[str], settings: InputSettings) -> list[Path]:
        """Return the tables among `paths` that are to be read."""
        return paths

    def prepare_table(self, table: Table) -> Table:
        """Translate `table` as it is in the file."""
        return table

    def label_columns(self, table: Table) -> Table:
        """Translate `table` once it has one row per scan."""
        return table

    def identify_scans(self, rows: pd.DataFrame, path: Path) -> pd.DataFrame:
        """Complete `rows`, which has a column per role, from the producer's IDs."""
        return rows


def select_atlas(present: Collection[str], requested: Sequence[str], settings: InputSettings, origin: Path) -> str:
    """Return the one atlas to read: that of `input.sheet`, else the first `requested`, else the only one `present`."""
    names_by_key = {normalize_header(name): name for name in sorted(present)}
    for name in [settings.sheet] if settings.sheet else requested:
        if normalize_header(name) in names_by_key:
            return names_by_key[normalize_header(name)]
    if len(names_by_key) == 1 and not settings.sheet:
        return next(iter(names_by_key.values()))
    raise InputError(
        f"{origin}: holds the atlases {format_list(names_by_key.values(), 20)}. Set input.sheet to the one to read."
    )


def read_named_columns(path: Path, *required: str) -> dict[str, list[str]]:
    """Return the columns, by normalised header, below the first row that has the `required` ones; {} if none has."""
    for grid in read_grids(path).values():
        for index, row in enumerate(grid.cells[:100]):
            headers = list(map(normalize_header, row))
            if set(required) <= set(headers):
                return dict(zip(headers, grid.cells[index + 1 :].T.tolist(), strict=True))
    return {}
