"""SynthSeg, whose QC file heads its scores with the names of structures."""

from typing import TYPE_CHECKING

from atrophygraph.cohort.column_names import normalize_header
from atrophygraph.cohort.readers.table_base import TableReader

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

_QC_MARKERS = {"generalwhitematter", "generalgreymatter", "generalcsf", "putamenpallidum", "hippocampusamygdala"}
_QC_HEADERS = {*_QC_MARKERS, "cerebellum", "brainstem", "thalamus"}


class SynthSegReader(TableReader):
    """Rules out the QC scores, in a file of their own or beside the volumes."""

    def label_columns(self, table: Table) -> Table:
        keys = {name: normalize_header(name) for name in table.headers}
        if len(_QC_MARKERS.intersection(keys.values())) < 2:
            return table
        return table.exclude_columns([name for name, key in keys.items() if key in _QC_HEADERS], "QC scores")
