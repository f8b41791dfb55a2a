"""Reshape long and wide tables, and those with a row per hemisphere or measure, to one row per scan."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from atrophygraph.cohort.column_names import is_ignored, is_requested, normalize_cell, normalize_header, split_unit
from atrophygraph.cohort.inference.column_kinds import classify_columns
from atrophygraph.cohort.inference.column_roles import IDENTITY_ROLES, TIME_ROLES
from atrophygraph.cohort.inference.table import Table, build_cells
from atrophygraph.cohort.inference.wide_tables import unpivot_visits
from atrophygraph.cohort.readers.table_base import NoRegionsError
from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.io.grid import MAX_CELLS
from atrophygraph.io.numbers import MISSING

MAX_VARIABLES = 5000  # in a long table, regions or not
HEMISPHERE_HEADERS = ("hemisphere", "hemi", "side")
MEASURE_HEADERS = ("measure", "metric", "measurement")

_REGION_HEADERS = (
    "region roi regionname roiname labelname structure structname parcel brainregion variable label name area measure"
)
_NUMBERED_REGION_HEADERS = ("region", "roi", "parcel", "label")
_VALUE_HEADERS = {
    "volume": "volume vol value values meanscalar vgm gmv gmvol gmvolume grayvol graymattervolume greymattervolume "
    "ml mm3",
    "thickness": "thickness thickavg meanthickness corticalthickness",
}
_MEASURE_LABELS = {"volume": "vol|vgm|gmv", "thickness": r"thick(?!.*(?:std|sd))"}
_SCAN_KEY_ROLES = (*IDENTITY_ROLES, *TIME_ROLES, "field_strength", "version", "sequence")


def reshape_to_scans(table: Table) -> Table:
    """Return `table` with one row per scan."""
    region = _find_region_column(table)
    table = unpivot_visits(table, is_long=region is not None)
    value, measure = _find_value_column(table)
    if region and value and region in table.headers:
        table = _pivot_regions(_select_measure_rows(table, region), region, value, measure)
    else:
        table = _join_hemispheres(_select_measure_rows(table, None))
    names = {name: name for name in table.headers if not is_ignored(name, table.settings)}
    return table.select_columns(names) if len(names) < len(table.headers) else table


def _find_headers(table: Table, aliases: str) -> list[str]:
    names = {normalize_header(split_unit(name)[0]): name for name in table.headers if name not in table.roles.values()}
    return [names[alias] for alias in aliases.split() if alias in names]


def _find_region_column(table: Table) -> str | None:
    names = _find_headers(table, _REGION_HEADERS)
    textual = [name for name in names if not table.is_numeric(name)]
    numbered = [name for name in names if normalize_header(name) in _NUMBERED_REGION_HEADERS]
    return table.roles.get("region") or next(iter(textual + numbered), None)


def _order_measures(table: Table) -> list[str]:
    return ["thickness", "volume"] if table.settings.measure == "thickness" else ["volume", "thickness"]


def _find_value_column(table: Table) -> tuple[str | None, str]:
    """Return a long table's column of values, and the measure that its header names."""
    if "value" in table.roles:
        return table.roles["value"], "thickness" if "thick" in table.roles["value"].lower() else "volume"
    for measure in _order_measures(table):
        if name := next(filter(table.is_numeric, _find_headers(table, _VALUE_HEADERS[measure])), None):
            return name, measure
    return None, "volume"


def _select_measure_rows(table: Table, region: str | None) -> Table:
    """Keep the rows of one measure, where a column states each row's."""
    for name in table.headers:
        if name == region or normalize_header(name) not in MEASURE_HEADERS:
            continue
        labels = sorted(set(table.get_cells(name)))
        for measure in _order_measures(table):
            if selected := [label for label in labels if re.search(_MEASURE_LABELS[measure], label.lower())]:
                return replace(table.select_rows(table.cells[name].isin(selected).to_numpy()), measure=measure)
        if any(re.search("thick|area|curv", label.lower()) for label in labels):
            raise NoRegionsError(f"{table.path}: holds {format_list(labels)}, not volumes or thickness. Export those.")
    return table


def _pivot_regions(table: Table, region: str, value: str, measure: str = "volume") -> Table:
    """Give each region of a long table its own column."""
    names = _build_region_names(table, region, value)
    region_indices = _factorize_labels(np.array(names, dtype=object))
    regions = [names[row] for row in np.unique(region_indices, return_index=True)[1]]
    scan_indices = _index_scans(table)
    first_rows = np.unique(scan_indices, return_index=True)[1]
    if len(first_rows) == len(names):  # no scan has two rows, so the column names some other kind of region
        return table
    if len(first_rows) * len(regions) > MAX_CELLS or len(regions) > MAX_VARIABLES:
        raise InputError(
            f"{table.path}: column {quote_text(region)} names {len(regions):,} regions for {len(first_rows):,} scans, "
            f"past the limit of {MAX_VARIABLES:,} names or {MAX_CELLS:,} cells. "
            "Name the column of regions in input.columns, as in {region: ROI}."
        )
    values = np.full((len(regions), len(first_rows)), "", dtype=object)
    lines = np.zeros(values.shape, dtype=int)
    index = region_indices, scan_indices
    values[index], lines[index] = table.get_cells(value), table.cells.index
    if len(conflicts := np.flatnonzero(values[index] != table.get_cells(value))):
        raise InputError(
            f"{table.locate_cells(value, conflicts)}: {quote_text(names[conflicts[0]])} has another value for the same "
            f"scan on line {lines[index][conflicts[0]]}. Remove one, or add a `scan` column that distinguishes repeats."
        )
    others = {
        name: _collapse_column(table, name, scan_indices) for name in table.headers if name not in (region, value)
    }
    columns = {name: cells for name, cells in others.items() if cells is not None and name not in regions}
    pivoted = replace(
        table,
        cells=build_cells(columns | dict(zip(regions, values, strict=True)), table.cells.index[first_rows]),
        origins=dict(zip(regions, lines, strict=True)),
        source_columns={},
        measure=measure if measure == "thickness" else table.measure,
    )
    return pivoted.add_notes(
        f"The table is long: {quote_text(region)} names the region and {quote_text(value)} holds its value."
    )


def _find_hemisphere_column(table: Table) -> str | None:
    return next((name for name in table.headers if normalize_header(name) in HEMISPHERE_HEADERS), None)


def _join_hemispheres(table: Table) -> Table:
    """Merge a scan's rows for the left and the right hemisphere."""
    hemisphere = _find_hemisphere_column(table)
    if hemisphere is None or _index_scans(table).max() + 1 > 0.75 * len(table.cells):
        return table
    regions = [name for name in classify_columns(table).candidates if name != hemisphere]
    if not regions:
        return table
    columns = {name: np.tile(table.get_cells(name), len(regions)) for name in table.headers if name not in regions}
    columns["region"] = np.repeat(np.array(regions, dtype=object), len(table.cells))
    columns["value"] = np.concatenate([table.get_cells(name) for name in regions])
    long_table = replace(table, cells=build_cells(columns, np.tile(table.cells.index, len(regions))), origins=None)
    joined = replace(_pivot_regions(long_table, "region", "value"), notes=table.notes)
    return joined.add_notes(f"Each scan has one row per hemisphere, which {quote_text(hemisphere)} names.")


def _index_scans(table: Table) -> np.ndarray:
    """Number the rows so that those of one scan share an index."""
    keys = [_factorize_labels(table.get_cells(table.roles[role])) for role in _SCAN_KEY_ROLES if role in table.roles]
    return table.cells.groupby(keys, sort=False).ngroup().to_numpy() if keys else np.zeros(len(table.cells), dtype=int)


def _factorize_labels(cells: np.ndarray) -> np.ndarray:
    """Number the cells so that variants of one label share an index."""
    indices, variants = pd.factorize(cells)
    return pd.factorize(np.array(list(map(normalize_cell, variants)), dtype=object))[0][indices]


def _build_region_names(table: Table, region: str, value: str) -> list[str]:
    names = table.get_cells(region).tolist()
    if "" in names:
        location = table.locate_cells(region, [names.index("")])
        raise InputError(f"{location}: names no region. Fill it in or delete the row.")
    if hemisphere := _find_hemisphere_column(table):
        names = [
            f"{side}_{name}" if side else name for side, name in zip(table.get_text(hemisphere), names, strict=True)
        ]
    unit = split_unit(value)[1]
    return [f"{name} ({unit})" for name in names] if unit else names


def _collapse_column(table: Table, name: str, scan_indices: np.ndarray) -> np.ndarray | None:
    """Return each scan's one value in a column, or None for a column that describes regions and not scans."""
    cells = table.get_cells(name)
    is_filled = ~table.cells[name].isin(MISSING).to_numpy()
    values = np.full(scan_indices.max() + 1, "", dtype=object)
    values[scan_indices[is_filled]] = cells[is_filled]
    unequal = np.flatnonzero(is_filled & (values[scan_indices] != cells)).tolist()
    conflicts = [row for row in unequal if normalize_cell(values[scan_indices[row]]) != normalize_cell(cells[row])]
    if name not in table.roles.values() and not is_requested(name, table.settings):
        return None if conflicts or table.is_numeric(name) else values
    if conflicts:
        raise InputError(
            f"{table.locate_cells(name, conflicts)}: differs from other rows of its scan. Make them agree."
        )
    return values
