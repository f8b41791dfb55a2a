"""Read a lookup table from voxel codes to region names, in any of the usual layouts."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.atlas.lookup_rows import COMMENT, Row, parse_code, read_rows
from atrophygraph.atlas.name_matching import abbreviate_names, normalize_name
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.io.numbers import MISSING, parse_numbers

MAX_REGIONS = 5000
OTHER = "Other"
META_REGIONS = ("Hippocampus", "Amygdala", "Temporal", "Cingulum", "Insula", "Frontal", "Parietal", "Occipital")
AXES = ["x", "y", "z"]
GROUPINGS = ["meta_region", "lobe"]
COLUMNS = ["label", "name", "abbreviation", *GROUPINGS, *AXES]

# Normalised headers, the likeliest first. `label` heads codes in some tables and names in others.
_CODE_HEADER = re.compile(
    r"(?:roi|region|label|voxel|parcel|aal)?(?:label|index|id|value|code|number|num|no|nr|key)|roi"
)
_ROW_NUMBER_HEADERS = ("no", "nr", "num", "number")
_NAME_HEADERS = (
    *("name", "roiname", "regionname", "labelname", "parcelname", "structname", "fullname", "longname"),
    *("label", "region", "roi", "parcel", "structure", "description", "abbreviation"),
)
_OPTIONAL_HEADERS = {
    "abbreviation": ("abbreviation", "abbr", "abbrev", "roiabbr", "shortname", "acronym"),
    "meta_region": ("metaregion", "metaregions"),
    "lobe": ("lobe", "lobes"),
    "hemisphere": ("hemisphere", "hemi", "side"),
    **{axis: (axis, f"{axis}mni", f"mni{axis}", f"{axis}mm") for axis in AXES},
}
_IGNORED_HEADER = re.compile(
    r"(?:roi)?colou?r|[rgbas]|rgba?|red|green|blue|alpha|opacity|mapping|unnamed\d*|label|name|no|nr"
    r"|remarks?|notes?|comments?|vgm|vwm|vcsf"
)
_BLANK_GROUPS = ("", "na", "nan", "null", "none")


@dataclass(frozen=True)
class LookupTable:
    """A table's rows, before it is known which column holds the image's codes.

    Attributes
    ----------
    codes : dict
        By header, every column that could hold the codes, the likeliest first.
    fields : DataFrame
        `name`, and whichever other columns of a region table the file has.
    """

    path: Path
    codes: dict[str, list[int]]
    fields: pd.DataFrame

    def select_regions(self, header: str, included_codes: set[int] | None = None) -> pd.DataFrame:
        """Return the rows with that column as `label`, without the background, and limited to any `included_codes`."""
        rows = self.fields.assign(label=self.codes[header])
        rows = rows[rows["label"] != 0]
        if included_codes is not None:
            rows = rows[rows["label"].isin(included_codes)]
        if not 0 < len(rows) <= MAX_REGIONS:
            raise InputError(f"{self.path}: lists {len(rows):,} regions. An atlas takes 1 to {MAX_REGIONS:,}.")
        if "hemisphere" in rows and rows["name"].duplicated().any():
            letters = rows["hemisphere"].str[:1].str.upper()
            rows["name"] = rows["name"].where(~letters.isin(["L", "R"]), rows["name"] + "_" + letters)
        for column, values in (("label", rows["label"]), ("name", rows["name"].str.casefold())):
            if values.duplicated().any():
                raise InputError(
                    f"{self.path}: these {column}s repeat: {format_list(rows[column][values.duplicated()].unique())}. "
                    f"Give every region one row and a {column} of its own."
                )
        return rows.drop(columns="hemisphere", errors="ignore").reset_index(drop=True)


def read_regions(path: Path) -> pd.DataFrame:
    """Read an atlas directory's regions.tsv as a region table, in the order of its labels."""
    table = read_lookup(path)
    return build_region_table(table.select_regions(next(iter(table.codes))).sort_values("label", ignore_index=True))


def build_region_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Complete rows that have at least `label` and `name` to a region table."""
    table = rows.reindex(columns=list(dict.fromkeys([*COLUMNS, *rows.columns])))
    abbreviations = table["abbreviation"].astype(object).fillna("")
    is_lacking = (abbreviations == "") | abbreviations.duplicated()
    abbreviations[is_lacking] = abbreviate_names(
        [str(name) for name in table["name"][is_lacking]], abbreviations[~is_lacking].tolist()
    )
    table["abbreviation"] = abbreviations.astype(str)
    for grouping in table.columns.difference(["label", "name", "abbreviation", *AXES]):
        canonical_groups = dict.fromkeys(_BLANK_GROUPS, OTHER) | {
            normalize_name(group): group for group in (*META_REGIONS, OTHER)
        }
        table[grouping] = [canonical_groups.setdefault(normalize_name(group), group) for group in table[grouping]]
    return table


def read_lookup(path: Path) -> LookupTable:
    """Read a table of MRIcron, SPM, FSL, BIDS, Clinica, CAT12, FreeSurfer or ITK-SNAP, or a spreadsheet."""
    header, rows = _split_header(read_rows(path))
    if not rows:
        raise InputError(f"{path}: lists no regions. Give each a line with its code and name, as in `1 Precentral_L`.")
    width = max(len(header), *(len(cells) for _, cells in rows))
    if width > 100:
        raise InputError(f"{path}: has {width} columns, and the limit is 100. Give each region a line of its own.")
    cells = pd.DataFrame([row + [""] * (width - len(row)) for _, row in rows], [line for line, _ in rows], dtype=object)
    return _assign_roles(path, header + [""] * (width - len(header)), cells)


def _is_header(cells: list[str]) -> bool:
    keys = [normalize_name(cell) for cell in cells]
    name_columns = {column for column, key in enumerate(keys) if key in _NAME_HEADERS}
    code_columns = {column for column, key in enumerate(keys) if _CODE_HEADER.fullmatch(key)}
    has_both = bool(name_columns and code_columns) and len(name_columns | code_columns) > 1
    return has_both and _find_code_column(cells) is None and not cells[0].startswith("# ")


def _find_code_column(cells: list[str]) -> int | None:
    return next((column for column, cell in enumerate(cells) if parse_code(cell) is not None), None)


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Drop titles and comments, and return the header (empty where there is none) and the rows of regions."""
    for index, (_, cells) in enumerate(rows[:50]):
        if _is_header(cells):
            return cells, [row for row in _drop_comments(rows[index + 1 :]) if row[1] != cells]
    rows = _drop_comments(rows)
    code_columns = [_find_code_column(cells) for _, cells in rows]
    modes = Counter(column for column in code_columns if column is not None).most_common(1)
    return [], rows[code_columns.index(modes[0][0]) :] if modes else []


def _drop_comments(rows: list[Row]) -> list[Row]:
    """Drop comments, and rows of punctuation alone."""
    return [row for row in rows if not COMMENT.match(row[1][0]) and any(map(normalize_name, row[1]))]


def _find_columns_by_header(keys: list[str], numeric: list[int]) -> tuple[list[int], list[int]]:
    """Return the candidate columns of codes and of names, the likeliest first."""
    code_columns = [column for column in numeric if _CODE_HEADER.fullmatch(keys[column])]
    code_columns.sort(key=lambda column: keys[column] != "label")
    code_columns = [column for column in code_columns if keys[column] not in _ROW_NUMBER_HEADERS] or code_columns
    name_columns = [column for column, key in enumerate(keys) if key in _NAME_HEADERS and column not in code_columns]
    return code_columns, sorted(name_columns, key=lambda column: _NAME_HEADERS.index(keys[column]))


def _find_columns_by_content(cells: pd.DataFrame, numeric: list[int]) -> tuple[list[int], list[int]]:
    """SPM's table has an abbreviation before the name, and colours follow the codes of a colour table."""
    name_columns = [column for column in cells.columns.drop(numeric) if cells[column].str.contains(r"[^\W\d]").any()]
    name_columns.sort(key=lambda column: (-cells[column].nunique(), -cells[column].str.len().sum()))
    return numeric[:1] if len(numeric) > 3 else numeric, name_columns


def _assign_roles(path: Path, header: list[str], cells: pd.DataFrame) -> LookupTable:
    keys = [normalize_name(title) for title in header]
    codes = cells.map(parse_code)
    numeric = [column for column in cells if 2 * codes[column].count() >= len(cells)]
    code_columns, name_columns = (
        _find_columns_by_header(keys, numeric) if any(keys) else _find_columns_by_content(cells, numeric)
    )
    if not code_columns or not name_columns:
        raise InputError(
            f"{path}: has no column of {'names' if code_columns else 'integer codes'}. "
            "Head the voxel codes `label` and the region names `name`."
        )
    complete_columns = [column for column in code_columns if codes[column].notna().all()]
    code_column = complete_columns[0] if complete_columns and keys[code_columns[0]] != "label" else code_columns[0]
    name_column = name_columns[0]
    invalid_lines = cells.index[codes[code_column].isna() | ((cells[name_column] == "") & (codes[code_column] != 0))]
    if len(invalid_lines):
        raise InputError(
            f"{path}, line {format_list(invalid_lines)}: the code is no integer, or the name is empty "
            f"({' | '.join(cells.loc[invalid_lines[0]])[:80]}). Give every region both, or start the line with #."
        )
    code_lists = {
        header[column] or f"column {column + 1}": codes[column].astype(int).tolist() for column in complete_columns
    }
    others = {column: header[column] for column in cells.columns.drop([*code_columns, name_column]) if keys[column]}
    return LookupTable(path, code_lists, _parse_fields(path, cells, name_column, others))


def _parse_fields(path: Path, cells: pd.DataFrame, name_column: int, others: dict[int, str]) -> pd.DataFrame:
    fields = {"name": cells[name_column].astype(str)}
    for column, title in others.items():
        role = next((role for role, titles in _OPTIONAL_HEADERS.items() if normalize_name(title) in titles), None)
        if role in fields:
            raise InputError(f"{path}: has two columns for {role}. Keep one.")
        if role in AXES:
            fields[role] = _parse_coordinates(path, role, cells[column])
        elif role:
            fields[role] = cells[column].astype(str)
        elif not _IGNORED_HEADER.fullmatch(normalize_name(title)):
            fields.setdefault(re.sub(r"\W+", "_", title.lower()), cells[column].astype(str))
    return pd.DataFrame(fields)


def _parse_coordinates(path: Path, axis: str, cells: pd.Series) -> pd.Series:
    values = pd.Series(parse_numbers(cells.tolist(), None, ".", "").values, cells.index)
    is_invalid = ~(np.abs(values) <= 500) & ~cells.isin(MISSING)
    if is_invalid.any():
        raise InputError(
            f"{path}, line {format_list(cells.index[is_invalid])}: {axis} is {cells[is_invalid].iloc[0]!r}. "
            "Give the coordinate in mm, or leave the cell empty."
        )
    return values
