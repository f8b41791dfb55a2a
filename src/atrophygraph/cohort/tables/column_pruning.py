"""Decide from the first rows of a large, wide file which of its columns to load."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from atrophygraph.atlas.loader import Atlas
from atrophygraph.cohort.column_names import normalize_header
from atrophygraph.cohort.inference.column_kinds import DESCRIPTIVE_KINDS
from atrophygraph.cohort.inference.column_roles import get_ranked_role
from atrophygraph.cohort.inference.header_kinds import ColumnKind, classify_header, is_total_gray
from atrophygraph.cohort.inference.layout import read_table
from atrophygraph.cohort.inference.node_selection import CUSTOM_ATLAS, NodeSelection, select_nodes
from atrophygraph.cohort.inference.table_shape import HEMISPHERE_HEADERS, MEASURE_HEADERS
from atrophygraph.cohort.readers.adni_tables import RUN_DATE_HEADER
from atrophygraph.cohort.tables.ratings import RATING_HEADERS
from atrophygraph.cohort.tables.sources import translate_table
from atrophygraph.core.errors import InputError
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.delimited import TEXT_SUFFIXES

MIN_PRUNED_BYTES = 10_000_000
PREVIEW_ROWS = 150
MAX_DESCRIPTIVE_COLUMNS = 50  # scores and text that no setting names

_AUXILIARY_HEADERS = {*RATING_HEADERS, *HEMISPHERE_HEADERS, *MEASURE_HEADERS, RUN_DATE_HEADER}


def select_file_columns(
    path: Path, settings: InputSettings, atlases: Sequence[Atlas] | None
) -> tuple[list[int], dict[str, str]]:
    """Return the indices of the fields to load, [] for all, and the kind of each column that they omit."""
    if path.suffix.lower() in TEXT_SUFFIXES and path.is_file() and path.stat().st_size >= MIN_PRUNED_BYTES:
        with suppress(InputError):  # the whole file decides what is an error
            return _prune_columns(path, settings, atlases)
    return [], {}


def _prune_columns(
    path: Path, settings: InputSettings, atlases: Sequence[Atlas] | None
) -> tuple[list[int], dict[str, str]]:
    preview = read_table(path, settings, PREVIEW_ROWS)
    table = translate_table(preview)
    if not any(table.source_columns.values()):
        return [], {}
    selection = select_nodes([table], settings, atlases, str(path))
    descriptive = [name for name, kind in selection.excluded.items() if kind in DESCRIPTIVE_KINDS]
    loaded = set(descriptive[:MAX_DESCRIPTIVE_COLUMNS])
    omitted = {name: kind for name, kind in selection.excluded.items() if _is_unused(name, selection, settings)}
    omitted = {name: kind for name, kind in omitted.items() if name not in loaded}
    indices = {index for name, sources in table.source_columns.items() if name not in omitted for index in sources}
    # The first and the last field show the rows that are notes, too short or too long.
    return sorted({0, *indices, preview.field_count - 1}), omitted


def _is_unused(name: str, selection: NodeSelection, settings: InputSettings) -> bool:
    """Return whether no later row can make the column `name` a node or give it a role."""
    kind = selection.excluded[name]
    is_auxiliary = get_ranked_role(name) or is_total_gray(name) or normalize_header(name) in _AUXILIARY_HEADERS
    if is_auxiliary or kind == ColumnKind.REQUESTED or name.casefold() in map(str.casefold, settings.columns.values()):
        return False
    is_judged_by_cells = kind in DESCRIPTIVE_KINDS and not classify_header(name)
    return not (is_judged_by_cells and CUSTOM_ATLAS in selection.atlases and not settings.regions)
