"""CAT12's regional values: an XML file per scan, or a table exported per atlas and measure."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from atrophygraph.cohort.readers.table_base import ScanFiles, TableReader, select_atlas
from atrophygraph.core.error_collector import ErrorCollector
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.grid import read_bytes

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

XML_NAME = re.compile(r"catROI(?P<surface>s?)_(?P<scan>.+)\.xml", re.IGNORECASE)

_DEFAULT_ATLASES = ("neuromorphometrics", "aparc_DK40")
_FIELDS = {"volume": "Vgm", "thickness": "thickness"}
_ATLASES = "neuromorphometrics|lpba40|hammers|cobra|aal3?|ibsr|mori|anatomy3?|julichbrain3?|thalamus|suit|aparc_\\w+"
_EXPORT_NAME = re.compile(
    rf"(?:(?:cat)?ROIs?_(?:.*catROIs?_)?(?P<atlas>.+)|(?:.*_)?(?P<known_atlas>{_ATLASES}))"
    r"_(?P<field>Vgm|Vwm|Vcsf|thickness)\.\w+",
    re.IGNORECASE,
)
_OTHER_TISSUE = re.compile(r"(?<![a-z])V(?:wm|csf)(?![a-z])", re.IGNORECASE)
_AVERAGE = re.compile(r"(?:^|[/\\]|catROIs?_)avg_[^/\\]*$")  # the longitudinal pipeline's mean of a subject's scans


class Cat12TableReader(TableReader):
    """Reads one atlas's gray-matter volumes or thickness."""

    def read_scan_files(
        self, paths: list[Path], atlas_names: Sequence[str], settings: InputSettings
    ) -> ScanFiles | None:
        matches = {path: match for path in paths if (match := XML_NAME.fullmatch(path.name))}
        matches = {path: match for path, match in matches.items() if not _AVERAGE.search(path.name)}
        if not matches:
            return None
        measure = settings.measure or ("thickness" if all(match["surface"] for match in matches.values()) else "volume")
        names = {
            path: match["scan"] for path, match in matches.items() if bool(match["surface"]) == (measure != "volume")
        }
        if not names:
            raise InputError(
                f"{paths[0].parent}: CAT12's files hold no {measure}. Remove input.measure, or rerun CAT12."
            )
        rows, atlas = {}, ""
        with ErrorCollector() as errors:
            for path, name in names.items():
                with errors.collect():
                    atlases = _read_atlases(path, _FIELDS[measure])
                    atlas = atlas or select_atlas(atlases, [*atlas_names, *_DEFAULT_ATLASES], settings, paths[0].parent)
                    values = _parse_values(path, atlases, atlas, _FIELDS[measure])
                    rows[path] = {"scan": name, **_read_totals(path, name), **values}
        quantity = "gray-matter volumes (Vgm), in mL" if measure == "volume" else "cortical thickness, in mm"
        return ScanFiles(rows, f"The values are CAT12's {quantity}, on its atlas {atlas}.", measure)

    def select_files(self, paths: list[Path], atlas_names: Sequence[str], settings: InputSettings) -> list[Path]:
        gray = [path for path in paths if not _OTHER_TISSUE.search(path.stem) and not XML_NAME.fullmatch(path.name)]
        if not gray:
            raise InputError(
                f"{format_list(paths)}: holds white matter, CSF or a subject's average. "
                "Give CAT12's table that ends in _Vgm.csv, or each scan's catROI file."
            )
        exports = {path: match for path in gray if (match := _EXPORT_NAME.fullmatch(path.name))}
        field = _FIELDS[settings.measure or "volume"].lower()
        exports = {path: match for path, match in exports.items() if match["field"].lower() == field} or exports
        atlases = {path: match["atlas"] or match["known_atlas"] for path, match in exports.items()}
        if not atlases:
            return gray
        atlas = select_atlas(set(atlases.values()), [*atlas_names, *_DEFAULT_ATLASES], settings, gray[0].parent)
        return [path for path in atlases if atlases[path] == atlas]

    def label_columns(self, table: Table) -> Table:
        if table.roles.get("scan", "").casefold() == "names":
            table = table.select_rows(
                np.array([not _AVERAGE.search(name) for name in table.get_cells(table.roles["scan"])])
            )
        if not (match := _EXPORT_NAME.fullmatch(table.path.name)):
            return table
        if match["field"].lower() == "thickness":
            return replace(table, measure="thickness")
        return table.add_notes("The values are CAT12's gray-matter volumes, in mL.")


def _read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(path))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: is not valid XML ({error}). Rerun CAT12 on this scan, or remove the file.") from None


def _split_vector(text: str | None) -> list[str]:
    return re.findall(r"[^\s;,\[\]]+", text or "")


def _read_atlases(path: Path, field: str) -> dict[str, ElementTree.Element]:
    atlases = {element.tag: element for element in _read_xml(path) if element.find(f"data/{field}") is not None}
    if not atlases:
        raise InputError(f"{path}: holds no regional values ({field}). Rerun CAT12 with an atlas.")
    return atlases


def _parse_values(path: Path, atlases: dict[str, ElementTree.Element], atlas: str, field: str) -> dict[str, str]:
    if atlas not in atlases:
        raise InputError(f"{path}: lacks the atlas {atlas}. Rerun CAT12 on this scan, or remove the file.")
    names = [(item.text or "").strip() for item in atlases[atlas].findall("names/item")]
    values = _split_vector(atlases[atlas].findtext(f"data/{field}"))
    if len(set(names) - {""}) != len(values) or len(names) != len(values):
        raise InputError(
            f"{path}: {atlas} has {len(set(names) - {''})} distinct names for {len(values)} values. "
            "Rerun CAT12 on this scan, or remove the file."
        )
    return dict(zip(names, values, strict=True))


def _read_totals(path: Path, scan: str) -> dict[str, str]:
    """Read head size and tissue totals from the scan's report, if it exists."""
    reports = (directory / f"cat_{scan}.xml" for directory in (path.parent.parent / "report", path.parent))
    report = next(filter(Path.is_file, reports), None)
    if report is None:
        return {}
    root = _read_xml(report)
    tissues = _split_vector(root.findtext("subjectmeasures/vol_abs_CGW"))[1:]
    totals = dict(zip(("gray_matter", "white_matter"), tissues, strict=False))
    return totals | dict(zip(["TIV"], _split_vector(root.findtext("subjectmeasures/vol_TIV")), strict=False))
