"""Assign the regions of a label image to meta-regions and lobes, and test their names against their locations."""

from pathlib import Path

import numpy as np
import pandas as pd
lazy from scipy import spatial

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.atlas.label_image import Labels, validate_mismatch_count
from atrophygraph.atlas.loader import Atlas
from atrophygraph.atlas.lookup_table import AXES, GROUPINGS, OTHER
from atrophygraph.atlas.name_matching import get_homologue_key
from atrophygraph.extraction.overlap import compute_overlap_matrix, read_atlas_labels

MIN_COVERED_FRACTION = 0.25  # a region with less of itself inside AAL-90 gets no group by overlap
MAX_LOBE_DISTANCE_MM = 15  # from a voxel to the nearest one of the lobe that its region's name implies
MAX_HOMOLOGUE_DISTANCE_MM = 20  # between mirrored centroids; Schaefer's parcels of one number are often no homologues
MAX_SAMPLE_SIZE = 60_000  # voxels of an atlas from which distances are computed


def propose_groups(
    names: pd.Series, labels: Labels, aal: Atlas | None, min_covered_fraction: float = MIN_COVERED_FRACTION
) -> pd.DataFrame:
    """Return each region's `meta_region` and `lobe`: by its name, or else by its overlap with `aal`, if given."""
    structures = [identify_structure(name) for name in names]
    groups = pd.DataFrame({column: [getattr(anatomy, column, "") for anatomy in structures] for column in GROUPINGS})
    if aal is None or (groups != "").all(axis=None):
        return groups.replace("", OTHER)
    return groups.where(groups != "", _group_by_overlap(names, labels, aal, min_covered_fraction))


def validate_named_locations(image: Path, names: pd.Series, labels: Labels, aal: Atlas) -> None:
    """Reject a lookup table of another ordering: most of a region's voxels are far from the lobe in its name."""
    named_lobes = np.array([getattr(identify_structure(name), "lobe", "") for name in names])
    is_tested = ~np.isin(named_lobes, ["", OTHER])
    if not is_tested.any():
        return
    points, rows = _sample_points(labels)
    aal_points, aal_rows = _sample_points(read_atlas_labels(aal))
    is_near = np.ones(len(points), bool)
    for lobe in np.unique(named_lobes[is_tested]):
        tree = spatial.KDTree(aal_points[(aal.regions["lobe"] == lobe).to_numpy()[aal_rows]])
        in_lobe = (named_lobes == lobe)[rows]
        is_near[in_lobe] = np.isfinite(tree.query(points[in_lobe], distance_upper_bound=MAX_LOBE_DISTANCE_MM)[0])
    is_distant = 2 * np.bincount(rows, is_near, len(names)) < np.bincount(rows, minlength=len(names))
    validate_mismatch_count(image, names[is_distant], is_tested.sum(), "far from the lobes that their names imply")


def _sample_points(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates in mm and the region rows of at most about MAX_SAMPLE_SIZE labelled voxels."""
    stride = 1 + len(labels.voxels) // MAX_SAMPLE_SIZE
    return labels.compute_coordinates()[::stride], labels.rows[::stride]


def _group_by_overlap(names: pd.Series, labels: Labels, aal: Atlas, min_covered_fraction: float) -> pd.DataFrame:
    """Give each region the groups of `aal` with which it and its homologue together share most volume."""
    overlap = compute_overlap_matrix(aal, labels.grid.shape, labels.grid.affine)[:, labels.voxels].tocoo()
    shared_ml = np.zeros((len(labels.codes), len(aal.regions)))
    np.add.at(shared_ml, (labels.rows[overlap.col], overlap.row), overlap.data)
    homologue_keys = _pair_homologues(names, labels)
    pair_shared_ml = pd.DataFrame(shared_ml).groupby(homologue_keys).transform("sum")
    pair_ml = pd.Series(labels.compute_volumes()).groupby(homologue_keys).transform("sum")
    is_covered = pair_shared_ml.sum(axis=1) > min_covered_fraction * pair_ml
    groups = {column: pair_shared_ml.T.groupby(aal.regions[column]).sum().idxmax() for column in GROUPINGS}
    return pd.DataFrame(groups).where(is_covered, OTHER)


def _pair_homologues(names: pd.Series, labels: Labels) -> np.ndarray:
    """Return a key per region, shared by regions whose names and positions differ only in the hemisphere."""
    keys = names.map(get_homologue_key).to_numpy()
    mirrored = pd.DataFrame(labels.compute_centroids(), columns=AXES)
    mirrored["x"] = mirrored["x"].abs()
    extents = mirrored.groupby(keys).transform("max") - mirrored.groupby(keys).transform("min")
    return np.where(np.linalg.norm(extents, axis=1) <= MAX_HOMOLOGUE_DISTANCE_MM, keys, " " + names.to_numpy(object))
