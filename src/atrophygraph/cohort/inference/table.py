"""A table under its header: text cells with their line numbers, parsed on demand."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from atrophygraph.cohort.inference.column_roles import infer_roles
from atrophygraph.cohort.readers.adni_tables import MISSING_CODES
from atrophygraph.core.error_collector import ErrorCollector, quote_text
from atrophygraph.core.errors import format_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.io import dates, numbers
from atrophygraph.io.numbers import MISSING

_PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_SAMPLE_SIZE = 40  # cells from which a column's type is inferred


@dataclass(frozen=True)
class Table:
    """The data rows of one file.

    Attributes
    ----------
    cells : DataFrame
        Trimmed text under unique headers, indexed by line number.
    delimiter : str
        "" for a worksheet.
    notes : tuple of str
        How the file was interpreted, with no ID, date or path.
    origins : mapping
        The line number or file name of each cell, for columns whose cells are not on the lines of their rows.
    source_columns : mapping
        The indices in the file of the fields behind each column. Empty where columns are not read from fields.
    field_count : int
        The number of fields in the file's header row, where `source_columns` is set.
    non_regions : mapping
        From each column that the producer's reader rules out as a node to what it holds.
    measure : str
        What the regional columns hold where their headers do not state it: "volume" or "thickness".
    """

    path: Path
    cells: pd.DataFrame
    settings: InputSettings
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    origins: Mapping[str, np.ndarray] | None = None
    source_columns: Mapping[str, Sequence[int]] = field(default_factory=dict)
    field_count: int = 0
    non_regions: Mapping[str, str] = field(default_factory=dict)
    measure: str = "volume"

    @cached_property
    def headers(self) -> list[str]:
        """The column names, in order."""
        return list(self.cells.columns)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The column of each role."""
        return infer_roles(self._arrays, self.settings)

    def get_cells(self, name: str) -> np.ndarray:
        """Return a view of a column's unparsed cells."""
        return self._arrays[name]

    def get_text(self, name: str) -> list[str]:
        """Return a column's cells, with "" for every missing-value token."""
        return ["" if cell in MISSING else cell for cell in self._arrays[name].tolist()]

    def get_lines(self, name: str) -> np.ndarray:
        """Return the line number of each cell in a column."""
        return self.origins[name] if self.origins and name in self.origins else self.cells.index.to_numpy()

    def is_numeric(self, name: str) -> bool:
        """Return whether at least half of a column's filled cells are numbers. An empty column is numeric."""
        cells = self.get_cells(name)
        sample = [cell for cell in cells[:: len(cells) // _SAMPLE_SIZE + 1] if cell not in MISSING]
        if len(sample) < _SAMPLE_SIZE / 4:
            sample = [cell for cell in cells if cell not in MISSING][: 10 * _SAMPLE_SIZE]
        return 2 * sum(bool(_PLAIN_NUMBER.fullmatch(cell)) or numbers.is_number(cell) for cell in sample) >= len(sample)

    def locate_cells(self, name: str, indices: Iterable[int]) -> str:
        """Format the file, column, lines and values of the cells at `indices`, to start an error message."""
        lines, cells = self.get_lines(name), self.get_cells(name)
        noun = "file" if lines.dtype == object else "line"
        locations = format_list((f"{noun} {lines[index]} ({quote_text(cells[index])})" for index in indices), 5)
        return f"{self.path}, column {quote_text(name)}, {locations}"

    def parse_numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """Parse columns as floats, with NaN for a missing value. Every invalid cell is reported at once."""
        values = np.empty((len(names), len(self.cells)))
        ambiguous = []
        with ErrorCollector() as errors:
            for row, name in zip(values, names, strict=True):
                cells = self.get_cells(name).tolist()
                parsed = numbers.parse_numbers(cells, self.settings.decimal, self._prevailing_decimal, self.delimiter)
                row[:] = parsed.values
                if parsed.unreadable:
                    errors.add(
                        f"{self.locate_cells(name, parsed.unreadable)}: not a number. "
                        "Correct or empty the cell, or list the column in input.ignore."
                    )
                if parsed.other_unit:
                    errors.add(f"{self.locate_cells(name, parsed.other_unit)}: the column mixes units. Convert to one.")
                if parsed.ambiguous:
                    ambiguous.append(self.locate_cells(name, parsed.ambiguous[:2]))
            if ambiguous:
                others = f" The same holds for {len(ambiguous) - 1} more of the columns." if len(ambiguous) > 1 else ""
                errors.add(
                    f"{ambiguous[0]}: the separator could be decimal or could group thousands.{others} "
                    'Set input.decimal to "." or ",".'
                )
        return pd.DataFrame(values.T, index=self.cells.index, columns=list(names))

    def parse_column(self, name: str) -> np.ndarray:
        """Parse one column as floats."""
        return self.parse_numbers([name]).to_numpy()[:, 0]

    def parse_dates(self, name: str) -> pd.Series:
        """Parse a column as dates, and format them as YYYY-MM-DD, or "" where missing."""
        cells = self.get_cells(name).tolist()

        def locate(values: Iterable[str]) -> str:
            selected = set(values)
            return self.locate_cells(name, (index for index, cell in enumerate(cells) if cell in selected))

        parsed = dates.parse_dates(
            (cell for cell in cells if cell not in MISSING_CODES), self.settings.day_first, locate
        )
        formatted = {cell: date.isoformat() for cell, date in parsed.items()}
        return pd.Series([formatted.get(cell, "") for cell in cells], index=self.cells.index, dtype=object)

    def select_columns(self, names: Mapping[str, str]) -> Self:
        """Keep only the columns that `names` maps, under their new names."""
        return replace(
            self,
            cells=self.cells[list(names)].set_axis(list(names.values()), axis=1),
            origins={new: self.get_lines(old) for old, new in names.items()} if self.origins else None,
            source_columns={new: self.source_columns[old] for old, new in names.items() if old in self.source_columns},
        )

    def rename_columns(self, names: Mapping[str, str]) -> Self:
        """Rename the columns that `names` maps, and keep the others."""
        return self.select_columns({name: names.get(name, name) for name in self.headers})

    def select_rows(self, rows: np.ndarray) -> Self:
        """Keep only the rows that the indices or the mask `rows` select."""
        origins = {name: lines[rows] for name, lines in self.origins.items()} if self.origins else None
        return replace(self, cells=self.cells.iloc[rows], origins=origins)

    def assign_column(self, name: str, cells: str | Sequence[str]) -> Self:
        """Add or replace a column."""
        column = pd.DataFrame({name: cells}, index=self.cells.index, dtype=object)
        others = self.cells.drop(columns=name, errors="ignore")
        return replace(self, cells=pd.concat([others, column], axis=1))

    def exclude_columns(self, names: Iterable[str], kind: str) -> Self:
        """Rule out the columns `names` as nodes. `kind` says what they hold."""
        return replace(self, non_regions={**dict.fromkeys(names, kind), **self.non_regions})

    def add_notes(self, *notes: str) -> Self:
        """Append to `notes`."""
        return replace(self, notes=(*self.notes, *notes))

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(self.headers, self.cells.to_numpy(dtype=object).T, strict=True))

    @cached_property
    def _prevailing_decimal(self) -> str | None:
        sample = self.cells.iloc[:: self.cells.size // 4000 + 1].to_numpy().ravel()
        separators = numbers.find_decimal_separators(sample)
        return separators.pop() if len(separators) == 1 else None


def build_cells(columns: Mapping[str, Sequence[str] | np.ndarray], lines: Sequence[int] | np.ndarray) -> pd.DataFrame:
    """Build the `cells` of a Table from its columns."""
    block = np.empty((len(columns), len(lines)), dtype=object)
    for row, cells in zip(block, columns.values(), strict=True):
        row[:] = cells
    return wrap_cells(block.T, list(columns), lines)


def wrap_cells(block: np.ndarray, headers: list[str], lines: Sequence[int] | np.ndarray) -> pd.DataFrame:
    """Build the `cells` of a Table around the text array `block`, without copying it."""
    return pd.DataFrame(block, index=pd.Index(lines, name="line"), columns=headers, dtype=object, copy=False)
