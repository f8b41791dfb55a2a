"""Load an atlas directory, and recognize an atlas from the columns of a table."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from atrophygraph.atlas import name_matching
from atrophygraph.atlas.anatomy import Anatomy, decode_name, identify_structure
from atrophygraph.atlas.lookup_table import AXES, GROUPINGS, build_region_table, read_regions
from atrophygraph.atlas.metadata import read_metadata
from atrophygraph.atlas.name_matching import ColumnMatch
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.provenance import get_bundled_path
lazy from atrophygraph.atlas.label_image import read_labels, validate_centroids

MIN_MATCH_FRACTION = 0.75  # of a table's columns, or of an atlas's regions, that must match


@dataclass(frozen=True, eq=False)
class Atlas:
    """An atlas directory, with the label image of one template space selected.

    Attributes
    ----------
    name : str
        The directory's name.
    directory : Path
    regions : DataFrame
        `label, name, abbreviation, meta_region, lobe, x, y, z` (MNI mm), then any further groupings.
        An ungrouped region is "Other", and an unknown coordinate is NaN. It is the same in every space.
    image : Path or None
        The selected label image. An atlas without one serves tables only.
    about : mapping
        `title`, `space`, `source`, `licence` and `citation`; "" where atlas.yaml does not say.
    ignored_labels : tuple of int
        Codes of the image that are left out on purpose.
    space_images : mapping
        The label image by TemplateFlow name. The key None holds the image as distributed.
    """

    name: str
    directory: Path
    regions: pd.DataFrame
    image: Path | None
    about: Mapping[str, str]
    ignored_labels: tuple[int, ...] = ()
    space_images: Mapping[str | None, Path | None] = field(default_factory=dict)

    @property
    def in_mni_space(self) -> bool:
        """False only where atlas.yaml names another space."""
        return is_mni_space(self.about["space"])

    @cached_property
    def extraction_digest(self) -> str:
        """A hash of all that the volumes depend on: the labels, the names and the selected image."""
        names = self.regions[["label", "name"]].to_dict("list")
        return _compute_digest(names, self.ignored_labels, self.in_mni_space, image=self.image)

    @cached_property
    def digest(self) -> str:
        """A hash of the region table and the selected image, independent of the directory's path."""
        return _compute_digest(self.extraction_digest, self.regions.to_dict("list"))

    def select_space(self, space: str | None) -> Self:
        """Return the atlas with its label image for maps in `space`, or else with the image as distributed."""
        image = self.space_images.get(space) or self.space_images.get(None, self.image)
        return self if image == self.image else replace(self, image=image)


@dataclass(frozen=True)
class AtlasMatch:
    """The atlas that a table's columns belong to.

    Attributes
    ----------
    atlas : Atlas
    nodes : mapping
        From column to node name, in atlas order. Columns that are no region of the atlas are absent.
    regions : DataFrame
        The matched rows of the atlas's region table, with the node names as `name`.
    """

    atlas: Atlas
    nodes: Mapping[str, str]
    regions: pd.DataFrame


def is_mni_space(space: str) -> bool:
    """Tell whether the name of a space is empty or one of the MNI templates."""
    return bool(re.search(r"^$|mni|icbm|colin|ixi", space, re.IGNORECASE))


def list_builtin_atlases() -> list[str]:
    """Return the names of the atlases that ship with the package."""
    return sorted(path.parent.name for path in get_bundled_path("atlases").glob("*/regions.tsv"))


def load_atlas(name_or_path: str | Path, space: str | None = None) -> Atlas:
    """Load a built-in atlas by its name, or any atlas by its directory, for maps in the template `space`.

    Examples
    --------
    >>> load_atlas("aal90").regions["name"][36]
    'Hippocampus_L'
    """
    name = str(name_or_path)
    builtin_names = {name_matching.normalize_name(builtin): builtin for builtin in list_builtin_atlases()}
    builtin_name = builtin_names.get(name_matching.normalize_name(name))
    if builtin_name and isinstance(name_or_path, str) and os.sep not in name:
        return _load_builtin(builtin_name).select_space(space)
    directory = Path(os.path.normpath(Path(name).expanduser().absolute()))
    if directory.name in ("regions.tsv", "atlas.yaml"):
        directory = directory.parent
    if directory.is_file():
        raise InputError(
            f"{directory}: an atlas is a directory, not a file. Make one with `atrophygraph atlas add IMAGE TABLE`."
        )
    if not directory.is_dir():
        raise InputError(
            f"{name}: neither a built-in atlas nor a directory. Choose from: {', '.join(builtin_names.values())}."
        )
    try:
        return _read_directory(directory).select_space(space)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Check the atlas directory.") from None


def build_ungrouped_regions(names: Iterable[object]) -> pd.DataFrame:
    """Return a region table without groups or coordinates."""
    name_list = list(names)
    return build_region_table(pd.DataFrame({"label": np.arange(1, len(name_list) + 1), "name": name_list}))


def build_named_regions(names: Iterable[object]) -> pd.DataFrame:
    """Return a region table for names that belong to no atlas, grouped by the structure that each denotes.

    Where every name denotes a structure, its coordinates are those of the nearest AAL region.
    """
    regions = build_ungrouped_regions(names)
    regions["abbreviation"] = name_matching.abbreviate_names([decode_name(str(name)) for name in regions["name"]])
    structures = [identify_structure(str(name)) for name in regions["name"]]
    for grouping in GROUPINGS:
        regions[grouping] = [getattr(anatomy, grouping, "") for anatomy in structures]
    located = [anatomy for anatomy in structures if anatomy and anatomy.aal_region]
    if located and len(located) == len(regions):
        centroids = _load_builtin("aal116").regions.set_index("name")[AXES]
        regions[AXES] = np.array([_locate_structure(anatomy, centroids) for anatomy in located])
    return build_region_table(regions)


def match_atlas(columns: Iterable[str], candidates: Sequence[Atlas] | None = None) -> AtlasMatch | None:
    """Find the atlas whose regions a table's columns are, whatever their case, spaces and separators.

    The table must hold most of the atlas, or the atlas must explain most of the table. Ventricles, totals,
    thickness and the like count for neither. The atlas that explains most columns wins, then the smaller one.

    Parameters
    ----------
    columns : iterable of str
        The table's measurement columns.
    candidates : sequence of Atlas, optional
        These also match by their abbreviations. By default, the built-in atlases, by name only.

    Examples
    --------
    >>> match_atlas(["LHIPPO ", "Rhippo"]).nodes
    {'LHIPPO ': 'Lhippo', 'Rhippo': 'Rhippo'}
    """
    column_list = list(columns)
    names = list_region_names(candidates)
    matches = _match_each_atlas(column_list, candidates)
    sufficient = [index for index in range(len(names)) if _is_sufficient(names[index], column_list, matches[index])]
    if not sufficient:
        return None

    def rank_atlas(index: int) -> tuple[int, int, int]:
        return len(matches[index]), sum(match.is_conventional for match in matches[index]), -len(names[index])

    best = max(sufficient, key=rank_atlas)
    atlas = _load_builtin(list_builtin_atlases()[best]) if candidates is None else candidates[best]
    return _build_match(atlas, sorted(matches[best], key=lambda match: match.row))


def find_region_columns(columns: Iterable[str], candidates: Sequence[Atlas] | None = None) -> set[str]:
    """Return the columns that name a region of any of `candidates`, which are as in `match_atlas`."""
    return {match.column for matches in _match_each_atlas(list(columns), candidates) for match in matches}


def list_region_names(atlases: Sequence[Atlas] | None) -> list[list[str]]:
    """Return each atlas's region names. By default those of the built-in ones, which need not be loaded for it."""
    if atlases is None:
        return [_read_builtin_names(name) for name in list_builtin_atlases()]
    return [atlas.regions["name"].tolist() for atlas in atlases]


def _locate_structure(anatomy: Anatomy, centroids: pd.DataFrame) -> np.ndarray:
    """Return the centroid of the nearest AAL region, or the mean of both hemispheres' where the name gives none."""
    suffixes = ["", *(f"_{hemisphere}" for hemisphere in anatomy.hemisphere or "LR")]
    return centroids.reindex([anatomy.aal_region + suffix for suffix in suffixes]).mean().round(1).to_numpy()


def _match_each_atlas(columns: list[str], candidates: Sequence[Atlas] | None) -> list[list[ColumnMatch]]:
    """Match by names or by abbreviations, never by both: beside full names, `TR` is no right thalamus."""
    matches = [name_matching.match_columns(columns, names) for names in list_region_names(candidates)]
    for index, atlas in enumerate(candidates or ()):
        names, abbreviations = atlas.regions["name"].tolist(), atlas.regions["abbreviation"].tolist()
        matches[index] = max(matches[index], name_matching.match_abbreviations(columns, names, abbreviations), key=len)
    return matches


def _is_sufficient(names: list[str], columns: list[str], matches: list[ColumnMatch]) -> bool:
    if not matches:
        return False
    matched = {match.column for match in matches}
    unmatched = [column for column in columns if column not in matched and not name_matching.is_non_region(column)]
    if name_matching.is_other_version(unmatched, len(matches), names):
        return False
    covers_atlas = len(matches) >= MIN_MATCH_FRACTION * len(names)
    covers_table = len(matches) >= max(2, MIN_MATCH_FRACTION * (len(matches) + len(unmatched)))
    return covers_atlas or covers_table


def _build_match(atlas: Atlas, matches: list[ColumnMatch]) -> AtlasMatch:
    rows = pd.Index([match.row for match in matches])
    if rows.has_duplicates:
        duplicates = [repr(matches[index].column) for index in np.flatnonzero(rows.duplicated(keep=False))]
        raise InputError(
            f"the columns {format_list(duplicates)} name the same regions of {atlas.name} more than once. "
            "Keep one column per region, and list the others under input.ignore."
        )
    regions = atlas.regions.iloc[rows].assign(name=[match.node for match in matches]).reset_index(drop=True)
    return AtlasMatch(atlas, {match.column: match.node for match in matches}, regions)


@cache
def _read_builtin_names(name: str) -> list[str]:
    return pd.read_csv(get_bundled_path("atlases") / name / "regions.tsv", sep="\t", usecols=["name"])["name"].tolist()


@cache
def _load_builtin(name: str) -> Atlas:
    return _read_directory(get_bundled_path("atlases") / name)


def _read_directory(directory: Path) -> Atlas:
    table_path = directory / "regions.tsv"
    if not table_path.is_file():
        raise InputError(
            f"{directory}: holds no regions.tsv. Save the table under that name, with the columns label and name, "
            "or make the directory with `atrophygraph atlas add IMAGE TABLE`."
        )
    regions = read_regions(table_path)
    name_matching.validate_aal_version(directory, regions["name"].tolist())
    metadata = read_metadata(directory)
    regions = regions[~regions["label"].isin(metadata.ignored_labels)].reset_index(drop=True)
    if regions.empty:
        raise InputError(f"{directory / 'atlas.yaml'}: ignore_labels leaves no region. Remove some codes from it.")
    space_images: dict[str | None, Path | None] = {None: metadata.image}
    space_images.update(metadata.space_images.items())
    atlas = Atlas(
        directory.name, directory, regions, metadata.image, metadata.about, metadata.ignored_labels, space_images
    )
    if atlas.image and regions[AXES].isna().any(axis=None):
        return replace(atlas, regions=_fill_centroids(atlas, atlas.image))
    return atlas


def _compute_digest(*values: object, image: Path | None = None) -> str:
    digest = hashlib.sha256(repr(values).encode())
    if image is not None:
        for path in [image, image.with_suffix(".img")] if image.suffix == ".hdr" else [image]:
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


def _fill_centroids(atlas: Atlas, image: Path) -> pd.DataFrame:
    """Return the region table with the coordinates that regions.tsv lacks."""
    regions = atlas.regions.copy()
    regions[AXES] = read_labels(image, regions, atlas.ignored_labels).compute_centroids().round(1)
    if atlas.in_mni_space:
        validate_centroids(image, regions, _load_builtin("aal116").regions)
    return atlas.regions.fillna(regions[AXES])
