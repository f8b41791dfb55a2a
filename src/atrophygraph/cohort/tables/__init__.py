"""Read a user's tables into scan lists and regional values."""

from atrophygraph.cohort.inference.layout import read_header, read_table
from atrophygraph.cohort.tables.extra_nodes import add_extra_nodes
from atrophygraph.cohort.tables.scan_rows import build_scan_rows, is_path_sheet, read_scan_rows
from atrophygraph.cohort.tables.sources import list_table_files
from atrophygraph.cohort.tables.volumes import read_volumes

__all__ = [
    "add_extra_nodes",
    "build_scan_rows",
    "is_path_sheet",
    "list_table_files",
    "read_header",
    "read_scan_rows",
    "read_table",
    "read_volumes",
]
