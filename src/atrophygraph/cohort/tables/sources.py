"""Find the files that hold regional values, and read each as a table with one row per scan."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from atrophygraph.cohort.column_names import VISIT_LABEL_IN_NAME, is_ignored
from atrophygraph.cohort.inference.column_kinds import classify_columns
from atrophygraph.cohort.inference.column_roles import IDENTITY_ROLES, TIME_ROLES, has_any_role
from atrophygraph.cohort.inference.header_kinds import ColumnKind
from atrophygraph.cohort.inference.layout import read_table
from atrophygraph.cohort.inference.table import Table, build_cells
from atrophygraph.cohort.inference.table_shape import reshape_to_scans
from atrophygraph.cohort.readers.cat12_tables import XML_NAME
from atrophygraph.cohort.readers.table_base import NoRegionsError, ScanFiles
from atrophygraph.cohort.readers.table_registry import TABLE_READERS
from atrophygraph.core.error_collector import ErrorCollector
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.delimited import TEXT_SUFFIXES
from atrophygraph.io.workbook import WORKBOOK_SUFFIXES

SKIPPED_FILES_NOTE = "Files without regional values were skipped. Name any that describe the scans in input.metadata."

_DOCUMENTATION = re.compile(r"readme|licen[cs]e|changes|notes?\b", re.IGNORECASE)


def list_table_files(directory: Path) -> list[Path]:
    """List the tables in `directory` and below it, without hidden files and a spreadsheet's lock files."""
    paths = []
    for parent, subdirectories, names in directory.walk(follow_symlinks=True):
        subdirectories[:] = [name for name in subdirectories if name[0] != "." and not (parent / name).is_symlink()]
        paths += [
            parent / name
            for name in names
            if not name.startswith((".", "~$"))
            and (name.lower().endswith(TEXT_SUFFIXES + WORKBOOK_SUFFIXES) or XML_NAME.fullmatch(name))
        ]
    return sorted(paths)


def read_sources(
    paths: Sequence[Path], settings: InputSettings, atlas_names: Sequence[str], column_indices: Sequence[int] = ()
) -> list[Table]:
    """Read files and directories. `atlas_names` selects among the atlases that a tool wrote."""
    files = _list_input_files(paths, settings)
    for reader in TABLE_READERS:
        if scan_files := reader.read_scan_files(files, atlas_names, settings):
            return [_build_table(scan_files, settings)]
        files = reader.select_files(files, atlas_names, settings)
    tables, skipped = [], []
    with ErrorCollector() as errors:
        for file in files:
            with errors.collect():
                try:
                    tables.append(_validate_contents(translate_table(read_table(file, settings, None, column_indices))))
                except NoRegionsError as error:
                    skipped.append(str(error))
        if not tables:
            errors.messages += skipped
    if skipped:
        tables[0] = tables[0].add_notes(SKIPPED_FILES_NOTE)
    return _add_visits_from_paths(tables)


def translate_table(table: Table) -> Table:
    """Apply every producer's conventions to a table as read, and reshape it to one row per scan."""
    for reader in TABLE_READERS:
        table = reader.prepare_table(table)
    if table.headers[:1] == ["column 1"] and not has_any_role(table.roles, *IDENTITY_ROLES):  # a data frame's index
        table = table.rename_columns({"column 1": "subject"})
    table = reshape_to_scans(table)
    for reader in TABLE_READERS:
        table = reader.label_columns(table)
    return table


def _list_input_files(paths: Sequence[Path], settings: InputSettings) -> list[Path]:
    side_tables = {path.resolve() for path in (*settings.metadata, settings.dictionary) if path}
    files = sorted({file for path in paths for file in (list_table_files(path) if path.is_dir() else [path])})
    if len(files) > 1:
        files = [file for file in files if file.resolve() not in side_tables and not _DOCUMENTATION.match(file.name)]
    if not files:
        raise InputError(f"{format_list(paths)}: holds no table. Set input.path to a CSV, TSV or xlsx file.")
    return files


def _build_table(scan_files: ScanFiles, settings: InputSettings) -> Table:
    rows = scan_files.rows
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = {name: [row.get(name, "") for row in rows.values()] for name in names if not is_ignored(name, settings)}
    return Table(
        next(iter(rows)).parent,
        build_cells(columns, np.arange(1, len(rows) + 1)),
        settings.model_copy(update={"decimal": ".", "columns": {}}),
        notes=(scan_files.note,),
        origins=dict.fromkeys(columns, np.array([path.name for path in rows], dtype=object)),
        measure=scan_files.measure,
    )


def _validate_contents(table: Table) -> Table:
    kinds = classify_columns(table)
    other_measures = [name for name, kind in kinds.excluded.items() if kind == ColumnKind.OTHER_MEASURE]
    if other_measures and not kinds.candidates:
        raise NoRegionsError(
            f"{table.path}: holds area, curvature or the like ({format_list(other_measures, 3)}). "
            "Export the regional volumes or thickness; for FreeSurfer, add `--meas volume` or `--meas thickness`."
        )
    if not kinds.measures or table.cells.empty:
        raise NoRegionsError(f"{table.path}: has no regional values. Its columns are {format_list(table.headers)}.")
    return table


def _add_visits_from_paths(tables: list[Table]) -> list[Table]:
    """Take visits from file or directory names, as in `baseline.csv` and `m06.csv`, where no column gives them."""
    if any(has_any_role(table.roles, *TIME_ROLES) for table in tables):
        return tables
    note = "Visits were taken from the names of the files or their directories."
    for names in ([table.path.stem for table in tables], [table.path.parent.name for table in tables]):
        labels = [matches[-1] for name in names if (matches := VISIT_LABEL_IN_NAME.findall(name))]
        if (
            len(labels) == len(tables)
            and len(set(labels)) > 1
            and not all(map(_has_visit_in_ids, tables, labels, strict=True))
        ):
            return [table.assign_column("visit", labels[index]).add_notes(note) for index, table in enumerate(tables)]
    return tables


def _has_visit_in_ids(table: Table, label: str) -> bool:
    """Return whether the IDs repeat the file's visit `label`, as `p01_v1` does, so that they name scans."""
    ids = [table.get_cells(table.roles[role])[0] for role in ("subject", "scan") if role in table.roles]
    return bool(ids) and label in VISIT_LABEL_IN_NAME.findall(ids[0], 1)
