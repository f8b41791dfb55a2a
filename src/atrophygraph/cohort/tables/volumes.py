"""Read tables of regional volumes or thickness into a ScanIndex."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.atlas.loader import Atlas
from atrophygraph.cohort.column_names import normalize_header, split_unit
from atrophygraph.cohort.inference import units
from atrophygraph.cohort.inference.column_kinds import DESCRIPTIVE_KINDS
from atrophygraph.cohort.inference.header_kinds import ColumnKind, is_total_gray
from atrophygraph.cohort.inference.identity_checks import (
    validate_headers_are_not_ids,
    validate_repeats,
    validate_subjects_are_not_regions,
)
from atrophygraph.cohort.inference.node_selection import CUSTOM_ATLAS, NodeSelection, format_exclusions, select_nodes
from atrophygraph.cohort.inference.table import Table
from atrophygraph.cohort.inference.unfamiliar_regions import find_sum_columns, validate_single_kind
from atrophygraph.cohort.readers.adni_tables import RUN_DATE_HEADER
from atrophygraph.cohort.readers.freesurfer import LONGITUDINAL_NOTE
from atrophygraph.cohort.tables.column_pruning import select_file_columns
from atrophygraph.cohort.tables.merge import RUN_RANK, ParsedTable, merge_tables
from atrophygraph.cohort.tables.ratings import apply_ratings
from atrophygraph.cohort.tables.scan_rows import build_scan_rows, format_roles
from atrophygraph.cohort.tables.sources import SKIPPED_FILES_NOTE, read_sources
from atrophygraph.core.error_collector import ErrorCollector, quote_text
from atrophygraph.core.errors import InputError, format_list, format_suggestion
from atrophygraph.core.scans import RegionalVolumes, ScanIndex, build_scan_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.numbers import VOLUME_UNITS

_FILE_SUFFIX = re.compile(r"\.(?:nii|nii\.gz|mgz|xml|mat|hdr|img)$", re.IGNORECASE)


def read_volumes(paths: Sequence[Path], settings: InputSettings, atlases: Sequence[Atlas] | None = None) -> ScanIndex:
    """Read regional values in any of the forms that docs/tables.md lists.

    Parameters
    ----------
    paths : sequence of Path
        Tables, or directories of them. The rows of one scan in several files are joined.
    settings : InputSettings
    atlases : sequence of Atlas, optional
        Each must match the columns. By default the built-in atlas that matches, or else "custom".

    Returns
    -------
    ScanIndex
        Sorted by scan. A row that has only an ID of its own has it as both `scan` and `subject`.
    """
    origin = format_list(paths, 3)
    column_indices, omitted = select_file_columns(paths[0], settings, atlases) if len(paths) == 1 else ([], {})
    tables = read_sources(paths, settings, [atlas.name for atlas in atlases or ()], column_indices)
    notes = [note for table in tables for note in (*table.notes, format_roles(table))]
    selection = select_nodes(tables, settings, atlases, origin)
    with ErrorCollector() as errors:
        parsed = _parse_tables(tables, selection, notes, errors)
        _validate_declared_columns(tables, settings, origin)
    scans, values = _merge_and_validate(parsed, origin, notes)
    excluded = omitted | selection.excluded
    validate_headers_are_not_ids([*selection.columns, *excluded], scans, origin)
    if CUSTOM_ATLAS in selection.atlases:
        validate_subjects_are_not_regions(values.columns.tolist(), scans, origin, is_declared=bool(settings.regions))
    values = _select_values(values, (scans["reason"] == "").to_numpy(), selection, settings, excluded, origin)
    is_stated = settings.measure or selection.measure == "thickness" or selection.has_volume_headers
    if not is_stated and units.infer_measure(values, origin) == "thickness":
        selection = replace(selection, measure="thickness")
        notes.append("The values are in the range of cortical thickness in mm. If they are volumes, set input.measure.")
    if selection.measure == "thickness":
        scans["measure"] = "thickness"  # so that a stored table of these scans is read as thickness again
    else:
        notes += units.convert_tissue_totals(scans, values)
    volumes = {name: _build_volumes(name, selection, values, origin) for name in selection.atlases}
    notes += [*(_format_nodes(name, volumes[name]) for name in volumes), *format_exclusions(excluded)]
    headers = {role: name for table in parsed for role, name in table.scans.attrs["headers"].items()}
    return ScanIndex(build_scan_list(scans), "table", volumes, notes=tuple(dict.fromkeys(notes)), headers=headers)


def _validate_declared_columns(tables: list[Table], settings: InputSettings, origin: str) -> None:
    """A column that `input.columns` names must be in some table, unless metadata may hold it."""
    headers = dict.fromkeys(name.casefold() for table in tables for name in table.headers)
    for role, column in settings.columns.items():
        if role not in ("region", "value") and not settings.metadata and column.strip().casefold() not in headers:
            raise InputError(
                f"{origin}: has no column {quote_text(column)}, which input.columns gives as {role}. "
                + format_suggestion(column, list(headers)[:40])
            )


def _parse_tables(
    tables: list[Table], selection: NodeSelection, notes: list[str], errors: ErrorCollector
) -> list[ParsedTable]:
    factors = _get_unit_factors(list(selection.columns), notes)
    parsed = []
    for table in tables:
        with errors.collect():
            if selection.columns.keys().isdisjoint(table.headers):
                notes.append(SKIPPED_FILES_NOTE)
            else:
                parsed.append(_parse_table(table, selection, factors, notes))
    return parsed


def _get_unit_factors(headers: list[str], notes: list[str]) -> dict[str, float]:
    """Return each column's factor to mL where the headers state different units, and otherwise none."""
    stated = {header: unit for header in headers if (unit := split_unit(header)[1]) in VOLUME_UNITS}
    if len({VOLUME_UNITS[unit] for unit in stated.values()}) > 1:
        notes.append("The headers state different units, and the volumes were converted to mL.")
        return {header: VOLUME_UNITS[unit] for header, unit in stated.items()}
    if stated:
        notes.append(f"The headers give the unit as {next(iter(stated.values()))}.")
    return {}


def _parse_table(table: Table, selection: NodeSelection, factors: Mapping[str, float], notes: list[str]) -> ParsedTable:
    headers = [name for name in table.headers if name in selection.columns]
    columns = pd.Index([selection.columns[name] for name in headers])
    if columns.has_duplicates:
        duplicates = format_list(map(quote_text, pd.Index(headers)[columns.duplicated(keep=False)]))
        raise InputError(f"{table.path}: {duplicates} name one region. List all but one in input.ignore.")
    with ErrorCollector() as errors:
        with errors.collect():
            scans = _parse_scans(table, selection)
        raw_values = table.parse_numbers(headers).to_numpy() * [factors.get(name, 1.0) for name in headers]
    values, is_signed = units.mask_codes(raw_values)
    if is_signed:
        notes.append("Negative values are ordinary here, as in standardised data, so 0, -1 and -4 count as values.")
    if code_count := np.isfinite(raw_values).sum() - np.isfinite(values).sum():
        notes.append(f"Codes and volumes at or below zero were taken as missing: {code_count}.")
    notes += apply_ratings(table, headers, scans, values)
    is_usable = (scans["reason"] == "").to_numpy()
    if not is_signed and is_usable.any():
        value_count = np.isfinite(values).sum()
        values[is_usable] = units.mask_scale_outliers(table.select_rows(is_usable), headers, values[is_usable])
        if outlier_count := value_count - np.isfinite(values).sum():
            notes.append(f"Lone values over 100 times off their region's scale were taken as missing: {outlier_count}.")
    return ParsedTable(table.path, scans, pd.DataFrame(values, index=scans.index, columns=columns))


def _parse_scans(table: Table, selection: NodeSelection) -> pd.DataFrame:
    """Describe the rows of `table`, each of which must have an ID."""
    kinds = (*DESCRIPTIVE_KINDS, ColumnKind.REQUESTED)
    text_headers = [name for name in table.headers if selection.excluded.get(name) in kinds]
    scans = build_scan_rows(table, [*table.roles.values(), *text_headers])
    if "path" in scans and "scan" not in scans:
        scans["scan"] = scans["path"]
    if "scan" in scans and table.roles.get("scan") != "scan":
        scans["scan"] = _shorten_paths(scans["scan"].tolist())
    defaults: dict[str, Any] = {"subject": scans.get("scan", ""), "exclusion_code": "", "reason": ""}
    scans = scans.assign(**{name: default for name, default in defaults.items() if name not in scans})
    has_id = scans[scans.columns.intersection(["subject", "scan", "image_id"])].ne("").any(axis=1)
    if not has_id.all():
        raise InputError(
            f"{table.path}, line {format_list(dict.fromkeys(scans.index[~has_id]))}: has values but no subject. "
            "Write the ID on every row, or delete the row."
        )
    for name in table.headers:
        if is_total_gray(name) and table.is_numeric(name):
            scans["gray_matter"] = [f"{total:.10g}" if total > 0 else "" for total in table.parse_column(name)]
        elif normalize_header(name) == RUN_DATE_HEADER:
            scans[RUN_RANK] = pd.to_datetime(table.parse_dates(name)).rank(method="dense").fillna(0).to_numpy()
    return scans.drop(columns=["path", "white_matter_path"], errors="ignore")


def _shorten_paths(paths: list[str]) -> list[str]:
    """Reduce paths to their files' stems or, where those repeat, to the parts that distinguish them."""
    split_paths = [_FILE_SUFFIX.sub("", path).replace("\\", "/").rstrip("/").split("/") for path in paths]
    if len({parts[-1] for parts in split_paths}) == len(set(paths)):
        return [re.sub("^catROIs?_", "", parts[-1]) for parts in split_paths]
    common = set.intersection(*map(set, split_paths))
    return ["_".join([*(part for part in parts[:-1] if part not in common), parts[-1]]) for parts in split_paths]


def _merge_and_validate(tables: list[ParsedTable], origin: str, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    paths_by_stream = {bool(table.scans.attrs.get("longitudinal")): table.path for table in tables}
    if len(paths_by_stream) > 1:
        raise InputError(
            f"{paths_by_stream[True]} comes from FreeSurfer's longitudinal stream and {paths_by_stream[False]} does "
            "not. Their volumes differ: make every table from the <timepoint>.long.<base> directories."
        )
    if True in paths_by_stream:
        notes.append(LONGITUDINAL_NOTE)
    if len(tables) > 1:
        paths = np.repeat([str(table.path) for table in tables], [len(table.values) for table in tables])
        units.validate_group_units(pd.concat([table.values for table in tables]).to_numpy(), paths, "file", origin)
    scans, values = merge_tables(tables)
    if "visit" in scans:
        is_usable = (scans["reason"] == "").to_numpy()
        units.validate_group_units(values.to_numpy()[is_usable], scans["visit"].to_numpy()[is_usable], "visit", origin)
    validate_repeats(scans, values.to_numpy(), origin)
    return scans, values


def _select_values(
    values: pd.DataFrame,
    is_usable: np.ndarray,
    selection: NodeSelection,
    settings: InputSettings,
    excluded: dict[str, str],
    origin: str,
) -> pd.DataFrame:
    """Drop the columns that their values rule out as nodes, and add them to `excluded`."""
    dropped = dict.fromkeys(values.columns[values.isna().all()], ColumnKind.EMPTY)
    usable = values[is_usable].dropna(axis=1, how="all")
    units.validate_single_measure(usable, selection.measure, origin)
    if CUSTOM_ATLAS in selection.atlases and usable.shape[1] > 2:
        dropped |= dict.fromkeys(find_sum_columns(usable), ColumnKind.TOTAL)
        if not settings.regions:
            validate_single_kind(usable.drop(columns=list(dropped), errors="ignore"), origin)
    excluded |= dropped
    return values.drop(columns=list(dropped))


def _build_volumes(atlas_name: str, selection: NodeSelection, values: pd.DataFrame, origin: str) -> RegionalVolumes:
    atlas = selection.atlases[atlas_name]
    columns = pd.Index(atlas.columns)
    is_node = columns.isin(values.columns)
    if is_node.sum() < 2:
        raise InputError(f"{origin}: fewer than two regions have any value. Check that the export worked.")
    regions = atlas.regions[is_node].reset_index(drop=True)
    node_values = values[columns[is_node]].set_axis(regions["name"].tolist(), axis=1)
    return RegionalVolumes(regions, node_values, "thickness" if selection.measure == "thickness" else "volume")


def _format_nodes(atlas_name: str, volumes: RegionalVolumes) -> str:
    names = list(map(quote_text, volumes.regions["name"]))
    count = f"{len(names)} regions" + (" (cortical thickness)" if volumes.measure == "thickness" else "")
    if atlas_name != CUSTOM_ATLAS:
        return f"{count}, of {atlas_name}: {format_list(names, 3)}."
    return f"{count}, of no built-in atlas: {format_list(names, 100)}. List in input.ignore any that is not a region."
