"""The ABCD study's tabulated imaging data, in the names of releases up to 5 and of release 6."""

import re
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.cohort.column_names import match_patterns
from atrophygraph.cohort.readers.table_base import TableReader

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

MONTHLY_AGE_HEADER = "interviewage"

_REGION = re.compile(
    r"(?:mr_y_)?smri_+(?:vol|thick|thk)_+(?P<parcellation>cdk|scs|dsk|aseg|dst)(?:_\w+)?", re.IGNORECASE
)
_IMAGING = re.compile(r"(?:mr_y|smri|dmri|rsfmri|tfmri|mrisdp)_", re.IGNORECASE)
_EVENT = re.compile(r"ses-(\d\d)A|(\d+)_year_follow_up\w*|baseline_year_1\w*")


class AbcdReader(TableReader):
    """Selects one cortical parcellation's volumes or thickness, and times the visits by their event names."""

    role_aliases: ClassVar = {
        "subject": "srcsubjectid subjectkey",
        "date": "interviewdate mryadminfodt abgdynvisitdtt",
        "age": f"{MONTHLY_AGE_HEADER} mryadminfoage abgdynvisitage",
        "sex": "demosexv2 abgstccohortsex",
        "site": "siteidl abgdyndesignsite",
        "scanner": "mriinfodeviceserialnumber mryadminfodevserial",
        "head_size": "smrivolscsintracranialv mrysmrivolasegicvsum",
    }

    def prepare_table(self, table: Table) -> Table:
        """Restore retyped names, and drop the row of descriptions that the NIMH Data Archive writes."""
        names = {name: re.sub("[ .]", "_", name.lower()) for name in table.headers}
        names = {old: new for old, new in names.items() if _IMAGING.match(new)}
        if not names:
            return table
        is_described = len(table.cells) > 1 and all(" " in table.get_cells(name)[0] for name in names)
        table = table.rename_columns(names)
        return table.select_rows(np.arange(1, len(table.cells))) if is_described else table

    def label_columns(self, table: Table) -> Table:
        parcellations = {name: match["parcellation"] for name in table.headers if (match := _REGION.fullmatch(name))}
        if not parcellations:
            return table
        has_desikan = not {"cdk", "dsk"}.isdisjoint(parcellations.values())
        regions = {
            name
            for name, parcellation in parcellations.items()
            if (identify_structure(name) and not (has_desikan and parcellation == "dst"))
            or match_patterns(name, table.settings.regions)
        }
        others = [name for name in table.headers if name not in regions and _IMAGING.match(name)]
        return _add_nominal_years(table.exclude_columns(others, "other imaging variables"))


def _add_nominal_years(table: Table) -> Table:
    """The imaging tables of releases 5 and 6 have no dates, so the event gives the time unless metadata may."""
    if "visit" not in table.roles or not table.roles.keys().isdisjoint(("date", "days")) or table.settings.metadata:
        return table
    events = [_EVENT.fullmatch(label) for label in table.get_cells(table.roles["visit"])]
    if not any(events):
        return table
    years = [event[1] or event[2] or "0" if event else "" for event in events]
    return table.assign_column("years from baseline", years).add_notes("ABCD's event names give each visit's year.")
