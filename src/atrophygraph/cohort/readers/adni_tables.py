"""ADNI's study tables: their headers, missing-value codes and ratings, and the ST codes of the UCSF tables."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from atrophygraph.cohort.column_names import is_requested, normalize_header
from atrophygraph.cohort.readers.table_base import NoRegionsError, TableReader, read_named_columns
from atrophygraph.core.errors import InputError, format_list

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

MISSING_CODES = ("-1", "-4")  # confirmed missing; not collected
SCORE_TOKENS = r"mmscore|cdglobal|gdtotal|ecog\w*|mpacc\w*|ldeltotal|digitscor|trabscor|limmtotal|catanimsc|ptmarry"
RUN_DATE_HEADER = "rundate"
OVERALL_RATING_HEADER = "overallqc"
_LEFT, _RIGHT = r"(?:^l|left|[_.]lh?$)", r"(?:^r|right|[_.]rh?$)"
# From a rating's header to the regions that it covers. White matter and ventricles (CWMQC, VENTQC) are never nodes.
RATED_REGIONS = {
    "tempqc": "temporal|fusiform|entorhinal|parahippocampal|bankssts|amygdala",
    "frontqc": "frontal|precentral|paracentral|pars|anteriorcingulate",
    "parqc": "parietal|postcentral|paracentral|supramarginal|precuneus|(?:posterior|isthmus)cingulate",
    "insulaqc": "insula",
    "occqc": "occipital|lingual|(?<!pre)cuneus|calcarine",
    "bgqc": "putamen|caudate|pallidum|accumbens",
    "hippoqc": "hippocampus",
    "lhipqc": f"^(?=.*{_LEFT}).*hippocampus",
    "rhipqc": f"^(?=.*{_RIGHT}).*hippocampus",
}

_ST_CODE = re.compile(r"ST\d+([A-Z]{2})(?=_UCSF|$)", re.IGNORECASE)
_CODE_SUFFIXES = {"volume": ("CV", "SV"), "thickness": ("TA",)}
_HEAD_SIZE_CODE = "ST10CV"
_TABLE_NAME = re.compile(r"UCSFFS[A-Z\d]+", re.IGNORECASE)
_DESCRIPTION = re.compile(r"(?:volume|thickness).* of ([\w -]+)", re.IGNORECASE)


class AdniTableReader(TableReader):
    """Names the ST codes of one measure from the data dictionary, and drops the other measures."""

    role_aliases: ClassVar = {
        "subject": "ptid rid rosterid",
        "image_id": "imagedataid imageuid",
        "visit": "viscode2 viscode",
        "date": "examdate",
        "sex": "ptgender ptsex",
        "diagnosis": "researchgroup dxbl",
        "scanner": "mfgmodel",
        "field_strength": "fldstreng magstrength mrifieldstr",
        "version": "fsver",
        "phase": "colprot",
    }

    def label_columns(self, table: Table) -> Table:
        codes = {name: match[0].upper() for name in table.headers if (match := _ST_CODE.match(name))}
        if len(codes) < 2:
            return table
        has_volumes = any(
            code.endswith(_CODE_SUFFIXES["volume"]) and code != _HEAD_SIZE_CODE for code in codes.values()
        )
        measure = table.settings.measure or ("volume" if has_volumes else "thickness")
        table_name = match[0].upper() if (match := _TABLE_NAME.search(table.path.name)) else ""
        # In these tables VERSION is the date of a release, and not FreeSurfer's version.
        names = {name: name for name in table.headers if name not in codes and normalize_header(name) != "version"}
        names |= _name_codes(table, codes, measure, table_name)
        counts = Counter(names.values())
        if duplicates := [old for old, new in names.items() if counts[new] > 1 and old in codes]:
            raise InputError(
                f"{table.path}: the columns {format_list(duplicates)} measure what another column does. "
                "List all but one of each in input.ignore."
            )
        table = table.select_columns(names)
        if table_name and "version" not in table.roles:
            table = table.assign_column("version", table_name)
        return table.add_notes(f"ADNI's ST codes were named from the dictionary, and only {measure} was read.")


def _name_codes(table: Table, codes: dict[str, str], measure: str, table_name: str) -> dict[str, str]:
    """Map the headers of `measure` and of head size to their names. Another setting may request a code itself."""
    requested = {name: name for name in codes if is_requested(name, table.settings)}
    selected = {name: code for name, code in codes.items() if code.endswith(_CODE_SUFFIXES[measure])}
    head_size = {name: "ICV" for name, code in codes.items() if code == _HEAD_SIZE_CODE}
    if not selected.keys() - head_size.keys():
        suffixes = " or ".join(_CODE_SUFFIXES[measure])
        raise NoRegionsError(f"{table.path}: holds no {measure} (ST codes ending in {suffixes}). Download all of it.")
    if table.settings.dictionary is None:
        raise InputError(
            f"{table.path}: its columns are ADNI's codes, such as {next(iter(selected))}. "
            "Download ADNI's data dictionary (DATADIC) and set input.dictionary to it."
        )
    structures = _read_dictionary(table.settings.dictionary, table_name)
    if unknown := [code for code in selected.values() if code not in structures and code != _HEAD_SIZE_CODE]:
        raise InputError(
            f"{table.path}: {table.settings.dictionary} gives no single name for {format_list(unknown)}. "
            "Set input.dictionary to the dictionary that came with this table, or list the codes in input.ignore."
        )
    suffix = "_thickness" if measure == "thickness" else ""
    return {name: structures.get(code, "") + suffix for name, code in selected.items()} | requested | head_size


def _read_dictionary(path: Path, table_name: str) -> dict[str, str]:
    """Map each code to the structure that it measures. The entries of the table `table_name` win."""
    columns = read_named_columns(path, "fldname", "text")
    if not columns:
        raise InputError(f"{path}: has no FLDNAME and TEXT columns. Set input.dictionary to ADNI's DATADIC table.")
    own: dict[str, dict[str, str]] = defaultdict(dict)
    others: dict[str, dict[str, str]] = defaultdict(dict)
    table_names = columns.get("tblname", [""] * len(columns["text"]))
    for field, text, owner in zip(columns["fldname"], columns["text"], table_names, strict=True):
        if (code := _ST_CODE.match(field)) and (description := _DESCRIPTION.search(" ".join(text.split()))):
            name = description[1].strip()
            names = (own if owner.upper() == table_name else others)[code[0].upper()]
            names.setdefault(normalize_header(name).removesuffix("proper"), name)
    return {code: next(iter(names.values())) for code, names in (others | own).items() if len(names) == 1}
