"""Resolve, for a whole cohort, the regions that its maps do not cover or cannot resolve."""

import logging
from dataclasses import replace

import pandas as pd

from atrophygraph.atlas.loader import Atlas
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.scans import RegionalVolumes
from atrophygraph.core.settings import ExtractionSettings
from atrophygraph.extraction.overlap import read_atlas_labels

logger = logging.getLogger(__name__)

MAX_MISSING_FRACTION = 0.1  # a region that more of the scans lack is one that the maps do not cover
MIN_REGION_VOXELS = 8  # two voxels along each axis: a smaller region mostly measures the voxels of its neighbours


def resolve_missing_regions(volumes: pd.DataFrame, atlas: Atlas, settings: ExtractionSettings) -> RegionalVolumes:
    """Reject the regions that the cohort's maps do not cover, or drop them for everyone on request.

    A region that only a few scans lack stays, with NaN for those scans.

    Parameters
    ----------
    volumes : DataFrame
        The rows of `Extraction.volumes[atlas.name]` for the whole cohort. Failed maps are not counted.
    """
    is_missing = volumes.dropna(how="all").isna().mean() > MAX_MISSING_FRACTION
    if is_missing.any() and not settings.drop_missing_regions:
        raise InputError(
            f"the maps do not cover these regions of {atlas.name}, which are empty or reach beyond the maps' box: "
            f"{format_list(volumes.columns[is_missing], 30)}. Give whole-brain maps, or set "
            "extraction.drop_missing_regions to true to leave these regions out for everyone."
        )
    covered_names = volumes.columns[~is_missing]
    return RegionalVolumes(
        atlas.regions[atlas.regions["name"].isin(covered_names)].reset_index(drop=True), volumes[covered_names]
    )


def drop_unresolvable_regions(volumes: RegionalVolumes, atlas: Atlas, checks: pd.DataFrame) -> RegionalVolumes:
    """Drop the regions that are smaller than MIN_REGION_VOXELS voxels of the maps, and log their names.

    Such a region reads the same voxels as its neighbours, so their shared noise would appear as edges.

    Parameters
    ----------
    checks : DataFrame
        `Extraction.checks` for the whole cohort. Its median `voxel_ml` gives the grid.
    """
    voxel_ml = checks["voxel_ml"].median()
    is_small = read_atlas_labels(atlas).compute_volumes() < (MIN_REGION_VOXELS - 1e-6) * voxel_ml
    small_names = volumes.values.columns.intersection(atlas.regions["name"][is_small])
    if small_names.empty:
        return volumes
    description = f"smaller than {MIN_REGION_VOXELS} voxels of the maps ({MIN_REGION_VOXELS * voxel_ml:.3g} mL)"
    if len(volumes.regions) - len(small_names) < 2:
        raise InputError(
            f"the regions of {atlas.name} ({format_list(small_names, 4)}) are {description}. "
            "Give maps with smaller voxels, or choose a coarser atlas."
        )
    logger.warning("Not nodes of %s, since they are %s: %s.", atlas.name, description, format_list(small_names, 100))
    regions = volumes.regions[~volumes.regions["name"].isin(small_names)].reset_index(drop=True)
    return replace(volumes, regions=regions, values=volumes.values.drop(columns=small_names))
