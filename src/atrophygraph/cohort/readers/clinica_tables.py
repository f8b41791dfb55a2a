"""Clinica's regional statistics: a TSV file per scan and atlas."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from atrophygraph.cohort.readers.table_base import ScanFiles, TableReader, read_named_columns, select_atlas
from atrophygraph.core.error_collector import ErrorCollector
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import InputSettings

_FILE_NAME = re.compile(
    r"(?P<scan>sub-.+?)_space-(?P<atlas>[^_]+)_(?:.*_)?map-graymatter_statistics\.tsv", re.IGNORECASE
)


class ClinicaTableReader(TableReader):
    """Reads one atlas's regional means of gray-matter density."""

    role_aliases: ClassVar = {"field_strength": "mrifield"}

    def read_scan_files(
        self, paths: list[Path], atlas_names: Sequence[str], settings: InputSettings
    ) -> ScanFiles | None:
        matches = {path: match for path in paths if (match := _FILE_NAME.fullmatch(path.name))}
        if not matches:
            return None
        directory = next(iter(matches)).parent
        atlas = select_atlas({match["atlas"] for match in matches.values()}, atlas_names, settings, directory)
        if len(groups := {part for path in matches for part in path.parts[-3:] if part.startswith("group-")}) > 1:
            raise InputError(
                f"{directory}: the statistics come from several templates ({format_list(sorted(groups))}). "
                "Set input.path to a directory that holds those of one group."
            )
        rows = {}
        with ErrorCollector() as errors:
            for path, match in matches.items():
                with errors.collect():
                    if match["atlas"] == atlas:
                        rows[path] = {"scan": match["scan"], **_read_means(path)}
        note = f"The values are Clinica's regional means of gray-matter density on its atlas {atlas}, not volumes."
        return ScanFiles(rows, note)


def _read_means(path: Path) -> dict[str, str]:
    columns = read_named_columns(path, "labelname", "meanscalar")
    pairs = [pair for pair in zip(columns.get("labelname", ()), columns.get("meanscalar", ()), strict=True) if pair[0]]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise InputError(f"{path}: needs the columns label_name and mean_scalar, and each name once. Rerun Clinica.")
    return dict(pairs)
