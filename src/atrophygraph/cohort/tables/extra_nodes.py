"""Add the columns of `input.extra_nodes`, such as a cognitive score, to an atlas's nodes."""

from dataclasses import replace

import pandas as pd

from atrophygraph.atlas.loader import build_ungrouped_regions
from atrophygraph.atlas.name_matching import abbreviate_names
from atrophygraph.cohort.column_names import match_patterns
from atrophygraph.core.errors import InputError, format_suggestion
from atrophygraph.core.labels import find_column
from atrophygraph.core.scans import SCAN_COLUMNS, RegionalVolumes
from atrophygraph.core.settings import InputSettings


def add_extra_nodes(volumes: RegionalVolumes, scans: pd.DataFrame, settings: InputSettings) -> RegionalVolumes:
    """Append the extra nodes' values from the scan list `scans`, and mark them in the column `is_extra_node`."""
    if not settings.extra_nodes:
        return volumes
    names = list(dict.fromkeys(name for pattern in settings.extra_nodes for name in _find_columns(pattern, scans)))
    values = scans.set_index("scan")[names].apply(pd.to_numeric, errors="coerce").reindex(volumes.values.index)
    extra = build_ungrouped_regions(names)
    extra["label"] += volumes.regions["label"].max()
    extra["abbreviation"] = abbreviate_names(names, volumes.regions["abbreviation"].tolist())
    extra = extra.reindex(columns=volumes.regions.columns, fill_value="Other")
    regions = pd.concat([volumes.regions.assign(is_extra_node=False), extra.assign(is_extra_node=True)])
    return replace(volumes, regions=regions.reset_index(drop=True), values=volumes.values.join(values.astype(float)))


def _find_columns(pattern: str, scans: pd.DataFrame) -> list[str]:
    available = [name for name in scans if name not in SCAN_COLUMNS]
    names = [name for name in available if match_patterns(name, [pattern]) or find_column(pattern, [name])]
    if not names:
        hint = format_suggestion(pattern, available) if available else "Add it to the table or the metadata."
        raise InputError(
            f"input.extra_nodes names {pattern!r}, but the input has no such column without a role. {hint}"
        )
    return names
