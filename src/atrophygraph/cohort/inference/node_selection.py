"""Select the columns that become nodes, their measure and their atlas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from atrophygraph.atlas.anatomy import Tissue, identify_structure
from atrophygraph.atlas.loader import (
    MIN_MATCH_FRACTION,
    Atlas,
    AtlasMatch,
    build_named_regions,
    find_region_columns,
    match_atlas,
)
from atrophygraph.atlas.lookup_table import MAX_REGIONS
from atrophygraph.atlas.name_matching import get_hemisphere
from atrophygraph.cohort.column_names import match_patterns, split_unit
from atrophygraph.cohort.inference.column_kinds import DESCRIPTIVE_KINDS, ColumnKinds, classify_columns
from atrophygraph.cohort.inference.header_kinds import ColumnKind, is_gray_structure
from atrophygraph.cohort.inference.table import Table
from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import InputSettings

CUSTOM_ATLAS = "custom"

_THICKNESS_AFFIX = re.compile(r"[\W_]*(?:mean ?)?(?:thick(?:ness|avg)?|thk)(?: of)?[\W_]*(?:\(?mm\)?$)?", re.IGNORECASE)
_VOLUME_TOKEN = re.compile("vol|vgm|gmv|mm[3³]|cm[3³]|(?<![a-z])(?:ml|cc)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class AtlasColumns:
    """The region table of one atlas, and the column of each of its rows."""

    regions: pd.DataFrame
    columns: list[str]


@dataclass(frozen=True)
class NodeSelection:
    """The nodes of a study's tables.

    Attributes
    ----------
    measure : str
        "volume" or "thickness".
    columns : dict
        From the header of each node to its column name, which has no unit and is the same in every table.
    atlases : dict
        By atlas name, or under CUSTOM_ATLAS.
    excluded : dict
        From every other header without a role to its kind.
    """

    measure: str
    columns: dict[str, str]
    atlases: dict[str, AtlasColumns]
    excluded: dict[str, str]

    @property
    def has_volume_headers(self) -> bool:
        """Whether most headers state that they hold volumes."""
        return 2 * sum(bool(_VOLUME_TOKEN.search(header)) for header in self.columns) > len(self.columns)


def select_nodes(
    tables: Sequence[Table], settings: InputSettings, atlases: Sequence[Atlas] | None, origin: str
) -> NodeSelection:
    """Match the columns to each of `atlases`, or else to a built-in atlas, or else take them all as regions."""
    kinds = [classify_columns(table) for table in tables]
    measure, source_measure = _select_measure(kinds, settings, origin)
    excluded = {name: kind for table_kinds in kinds for name, kind in table_kinds.excluded.items()}
    headers = [_list_region_headers(table_kinds, source_measure, settings, atlases) for table_kinds in kinds]
    columns = _unify_names(headers, atlases)
    for table_kinds in kinds:
        for name in table_kinds.candidates:
            excluded[name] = (
                ColumnKind.NOT_IN_ATLAS if name in columns else f"{table_kinds.measures[name]}, not {measure}"
            )
    names = list(dict.fromkeys(columns.values()))
    _validate_region_patterns(list(columns), excluded, settings, origin)
    _validate_region_count(names, {name: kind for name, kind in excluded.items() if name not in columns}, origin)
    matches = _match_atlases(names, settings, atlases, origin)
    used = {name for match in matches.values() for name in match.columns}
    columns = {header: name for header, name in columns.items() if name in used}
    return NodeSelection(measure, columns, matches, {name: excluded[name] for name in excluded if name not in columns})


def format_exclusions(excluded: dict[str, str]) -> list[str]:
    """Return a note for each kind of column that is no node."""
    return [
        f"Not nodes ({kind}): {format_list((quote_text(name) for name in excluded if excluded[name] == kind), 30)}."
        for kind in sorted(set(excluded.values()))
    ]


def _select_measure(kinds: Sequence[ColumnKinds], settings: InputSettings, origin: str) -> tuple[str, str]:
    """Return the measure to analyse, and the measure under which its columns are classified."""
    candidates = {name: table_kinds.measures[name] for table_kinds in kinds for name in table_kinds.candidates}
    thickness = [name for name, measure in candidates.items() if measure == "thickness"]
    others = [name for name, measure in candidates.items() if measure == "volume"]
    stated_volumes = [name for name in others if _VOLUME_TOKEN.search(name)]
    has_volumes = len(others) > len(thickness) or len({*stated_volumes, *filter(is_gray_structure, others)}) >= 2
    measure = settings.measure or ("thickness" if thickness and not has_volumes else "volume")
    if measure == "thickness" and not thickness and len(stated_volumes) < 2:
        return measure, "volume"  # the headers state no measure, so the setting does
    if settings.measure and candidates and not (thickness if measure == "thickness" else has_volumes):
        raise InputError(
            f"{origin}: input.measure is {measure}, but the columns ({format_list(map(quote_text, candidates), 3)}) "
            "hold another measure. Remove the setting, or export that measure."
        )
    return measure, measure


def _strip_measure(header: str) -> str:
    """Reduce `lh_insula_thickness (mm)` to the region's name."""
    return _THICKNESS_AFFIX.sub(" ", split_unit(header)[0]).strip() or header


def _list_region_headers(
    kinds: ColumnKinds, measure: str, settings: InputSettings, atlases: Sequence[Atlas] | None
) -> list[str]:
    """Return the candidates of `measure`, and the columns that only seem to be no regions, since an atlas has them."""
    guessed = [name for name, kind in kinds.excluded.items() if kind in (*DESCRIPTIVE_KINDS, ColumnKind.DERIVED)]
    in_atlas = find_region_columns(map(_strip_measure, guessed), atlases or None) if guessed else set()
    restored = [name for name in guessed if _strip_measure(name) in in_atlas]
    listed = {name for atlas in atlases or () for name in atlas.regions["name"]}  # each row is a node, as for maps
    restored += [name for name, kind in kinds.excluded.items() if name in listed and kind != ColumnKind.REQUESTED]
    selected = {*kinds.candidates, *(name for name in restored if match_patterns(name, settings.regions or ["*"]))}
    return [name for name, own_measure in kinds.measures.items() if name in selected and own_measure == measure]


def _unify_names(header_lists: Sequence[Sequence[str]], atlases: Sequence[Atlas] | None) -> dict[str, str]:
    """Give one name, without its unit, to the headers that denote one region in different tables."""
    columns: dict[str, str] = {}
    names_by_key: dict[object, str] = {}
    distinct_lists = dict.fromkeys(map(tuple, header_lists))
    for headers in distinct_lists:
        match = match_atlas(map(_strip_measure, headers), atlases) if len(distinct_lists) > 1 else None
        labels = dict(zip(match.nodes, match.regions["label"], strict=True)) if match else {}
        earlier = dict(names_by_key)
        for header in headers:
            name = split_unit(header)[0]
            keys: list[object] = [name.casefold()]
            if match and _strip_measure(header) in labels:
                keys.append((match.atlas.name, labels[_strip_measure(header)]))
            columns[header] = next((earlier[key] for key in keys if key in earlier), name)
            names_by_key = dict.fromkeys(keys, columns[header]) | names_by_key
    return columns


def _validate_region_patterns(
    headers: list[str], excluded: dict[str, str], settings: InputSettings, origin: str
) -> None:
    matched = {pattern for header in headers for pattern in match_patterns(header, settings.regions)}
    for pattern in (pattern for pattern in settings.regions if pattern not in matched):
        notes = format_exclusions({name: kind for name, kind in excluded.items() if match_patterns(name, [pattern])})
        fix = " ".join([*notes, "A column that is no gray-matter region can be listed in input.extra_nodes."])
        raise InputError(
            f"{origin}: input.regions lists {pattern!r}, which matches no region. "
            + (fix if notes else f"The columns are {format_list(map(quote_text, excluded))}.")
        )


def _validate_region_count(names: list[str], excluded: dict[str, str], origin: str) -> None:
    if len(names) < 2:
        has_guesses = not set(excluded.values()) <= set(Tissue)
        fix = "List any region in input.regions." if has_guesses else "A long table needs a `region` column."
        raise InputError(
            f"{origin}: a graph needs two or more columns of regional volumes or thickness, and there are "
            f"{len(names)}. {' '.join([*format_exclusions(excluded), fix])}"
        )


def _match_atlases(
    names: list[str], settings: InputSettings, atlases: Sequence[Atlas] | None, origin: str
) -> dict[str, AtlasColumns]:
    columns = {_strip_measure(name): name for name in names}
    try:
        matches = [match_atlas(columns, [atlas]) for atlas in atlases or ()]
        builtin = None if atlases and all(matches) else match_atlas(columns)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    if unmatched := [atlas for atlas, match in zip(atlases or (), matches, strict=True) if match is None]:
        fix = f"Set `atlases: [{builtin.atlas.name}]`, which they match" if builtin else "Rename the columns"
        raise InputError(
            f"{origin}: its columns ({format_list(map(quote_text, names), 4)}) are not the regions of the atlas "
            f"{unmatched[0].name} ({format_list(unmatched[0].regions['name'], 3)}). {fix}, or remove `atlases` "
            "from the settings."
        )
    if builtin:
        others = [name for name in columns if name not in builtin.nodes]
        if further := others if settings.regions else _find_further_regions(others, builtin):
            names = [columns[name] for name in columns if name in builtin.nodes or name in further]
        else:
            matches = [builtin]
    selected = {match.atlas.name: _build_atlas_columns(match, columns) for match in matches if match}
    if not selected and len(names) > MAX_REGIONS:
        raise InputError(
            f"{origin}: has {len(names):,} columns of regions, and the limit is {MAX_REGIONS:,}. "
            "Select some in input.regions, or list the others in input.ignore."
        )
    return selected or {CUSTOM_ATLAS: AtlasColumns(build_named_regions(names), names)}


def _build_atlas_columns(match: AtlasMatch, columns: dict[str, str]) -> AtlasColumns:
    """A node of thickness keeps its header as its name."""
    names = [node if columns[name] == name else columns[name] for name, node in match.nodes.items()]
    return AtlasColumns(match.regions.assign(name=names), [columns[name] for name in match.nodes])


def _find_further_regions(unmatched: list[str], match: AtlasMatch) -> list[str]:
    """Find the regions that an atlas lacks, in a table that is a selection and not that atlas's own output."""
    if len(match.nodes) >= MIN_MATCH_FRACTION * len(match.atlas.regions):
        return []
    structures = {
        name: anatomy.structure for name in (*match.nodes, *unmatched) if (anatomy := identify_structure(name))
    }
    matched = {structures.get(name) for name in match.nodes} | {None}
    further = [name for name in unmatched if get_hemisphere(name) or structures.get(name) not in matched]
    return further if any(structures.get(name) != "cerebellum" for name in further) else []  # as in every aseg table
