"""The tables of FreeSurfer's aparcstats2table and asegstats2table."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from atrophygraph.cohort.column_names import VISIT_LABEL_IN_NAME
from atrophygraph.cohort.readers.table_base import NoRegionsError, TableReader
from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError
from atrophygraph.core.visit_labels import parse_visit_label

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

LONGITUDINAL_NOTE = "The rows come from FreeSurfer's longitudinal stream, and each base is one subject."

# R and its packages replace the punctuation of a header.
_FIRST_HEADER = re.compile(
    r"measure:(\w+)|measure[._](volume|mean|std)|[lr]h\.[\w.]+\.(\w+)|[lr]h_aparc_(?:\w+_)?(\w+)", re.IGNORECASE
)
_TEMPLATE_AFFIX = re.compile(r"^(?:base|template)[_.-]|[_.-]?(?:base|template)$", re.IGNORECASE)


class FreeSurferReader(TableReader):
    """Reads the measure from the first header, and the subject from `<timepoint>.long.<base>`."""

    role_aliases: ClassVar = {
        "scan": "fsfsdataid fsid",
        "white_matter": "cerebralwhitemattervol corticalwhitemattervol",
        "version": "fsversion freesurferversion",
    }

    def prepare_table(self, table: Table) -> Table:
        headers = {measure: header for header in table.headers if (measure := parse_table_measure(header))}
        if not headers or "volume" in headers:
            return table
        if "thickness" in headers:
            return replace(table, measure="thickness")
        measure, header = headers.popitem()
        raise NoRegionsError(
            f"{table.path}: its header {quote_text(header)} shows that it holds {measure}. Make the table again with "
            "`--meas volume` or `--meas thickness`; aparcstats2table gives area by default."
        )

    def identify_scans(self, rows: pd.DataFrame, path: Path) -> pd.DataFrame:
        """`attrs["longitudinal"]` of the result says whether the IDs are those of the longitudinal stream."""
        role = next((role for role in ("scan", "subject") if role in rows and ".long." in "".join(rows[role])), None)
        if role is None:
            return rows
        parts = [cell.rstrip("/").rpartition("/")[2].partition(".long.") for cell in rows[role]]
        if cross_sectional := [index for index, (name, infix, _) in enumerate(parts) if name and not infix]:
            raise InputError(
                f"{path}, line {rows.index[cross_sectional[0]]} ({quote_text(parts[cross_sectional[0]][0])}): a "
                f"cross-sectional row among longitudinal ones ({len(cross_sectional)} in all). The two streams' "
                "volumes differ: keep only the rows named <timepoint>.long.<base>."
            )
        rows["scan"] = [timepoint for timepoint, _, _ in parts]
        if role == "subject" or "subject" not in rows:
            rows["subject"] = [base for _, _, base in parts]
        if "visit" not in rows:
            rows["visit"] = [_parse_visit(timepoint, base) for timepoint, _, base in parts]
        rows.attrs["longitudinal"] = True
        return rows


def parse_table_measure(header: str) -> str | None:
    """Return the measure that the first header of a FreeSurfer table names, as in `lh.aparc.volume`."""
    match = _FIRST_HEADER.fullmatch(header)
    return next(filter(None, match.groups())).lower() if match else None


def strip_base_affixes(base: str) -> str:
    """Return the subject ID in the name of a base, such as `s01_template` or `s01_V1_V2`."""
    stem = _TEMPLATE_AFFIX.sub("", base)
    labels = list(VISIT_LABEL_IN_NAME.finditer(stem, 1))
    return stem[: labels[0].start()].rstrip("_.-") if len(labels) > 1 else stem


def _parse_visit(timepoint: str, base: str) -> str:
    subject = re.escape(strip_base_affixes(base))
    remainder = re.sub(rf"^{subject}(?:[_.-]+|(?=[a-zA-Z]))|[_.-]+{subject}$", "", timepoint) or timepoint
    labels = VISIT_LABEL_IN_NAME.findall(remainder)
    return labels[0] if len(labels) == 1 and not parse_visit_label(remainder) else remainder
