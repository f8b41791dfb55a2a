"""Move label images between template spaces, for build_atlases.py. Every step is deterministic.

MNI152NLin2009cAsym
    CAT12's authors warped AAL3 into this space. A region that AAL3 shares with an earlier AAL takes its voxels from
    that image. Where AAL3 draws other borders, a voxel takes the nearest admissible label of the earlier AAL, moved by
    a thin-plate spline through the centroids of the shared regions.
MNI152NLin6Asym
    The displacement field between the two MNI152 templates, from T1Prep, is applied to that result.
"""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import interpolate, ndimage, spatial

from atrophygraph.atlas.label_image import Labels
from atrophygraph.atlas.name_matching import get_hemisphere, match_columns
from atrophygraph.io.nifti import Grid

# From AAL3's abbreviations to the names that their voxels may take in an earlier AAL. AAL3's other new regions, the
# geniculate bodies and the brainstem's nuclei, lie outside the earlier versions.
REDRAWN_REGIONS = {
    r"[lr]t(?![LM]GN).*": "Thalamus",
    r"[lr]ACC.*": "Cingul(um|ate)_Ant",
    r"[lr]Nacc": "Caudate|Putamen|Olfactory",
}
REDRAWN_SINCE_AAL1 = {r"[lr](SFG|MFG|IFGorb|OFC.*)": "Frontal_(Sup|Mid)(_Orb)?|Frontal_Inf_Orb"}
SPLINE_SMOOTHING = 1000  # so that a region's change of shape does not bend the spline


def build_labels(codes: np.ndarray, array: np.ndarray, affine: np.ndarray) -> Labels:
    """Wrap an image of `codes`."""
    flat = array.ravel(order="F")
    voxels = np.flatnonzero(flat)
    return Labels(Grid(array.shape, affine), codes, voxels, pd.Index(codes).get_indexer(flat[voxels]))


def warp_aal_to_2009c(names: pd.Series, labels: Labels, aal3_abbreviations: pd.Series, aal3: Labels) -> Labels:
    """Return AAL1 or AAL2, with its cerebellum, on the grid of CAT12's AAL3. Both name lists follow their `codes`."""
    redrawn = REDRAWN_REGIONS | ({} if names.str.startswith("OFC").any() else REDRAWN_SINCE_AAL1)
    unchanged = aal3_abbreviations[~aal3_abbreviations.str.fullmatch("|".join(redrawn))]
    row_by_abbreviation = {match.column: match.row for match in match_columns(unchanged.tolist(), names.tolist())}
    target_rows = aal3_abbreviations.map(row_by_abbreviation).fillna(-1).to_numpy(int)
    is_shared = target_rows >= 0
    centroids = aal3.compute_centroids()[is_shared]
    displacements = labels.compute_centroids()[target_rows[is_shared]] - centroids
    spline = interpolate.RBFInterpolator(centroids, displacements, smoothing=SPLINE_SMOOTHING)

    voxel_rows = target_rows[aal3.rows]
    source_points, aal3_points = labels.compute_coordinates(), aal3.compute_coordinates()
    for abbreviation_pattern, name_pattern in redrawn.items():
        for hemisphere in "LR":
            is_redrawn = aal3_abbreviations.str.fullmatch(abbreviation_pattern) & (
                aal3_abbreviations.map(get_hemisphere) == hemisphere
            )
            voxels = np.flatnonzero(is_redrawn.to_numpy()[aal3.rows])
            is_admissible = names.str.fullmatch(f"({name_pattern})_{hemisphere}").to_numpy()[labels.rows]
            tree = spatial.KDTree(source_points[is_admissible])
            nearest = tree.query(aal3_points[voxels] + spline(aal3_points[voxels]))[1]
            voxel_rows[voxels] = labels.rows[is_admissible][nearest]
    return Labels(aal3.grid, labels.codes, aal3.voxels[voxel_rows >= 0], voxel_rows[voxel_rows >= 0])


def sample_image(values: np.ndarray, affine: np.ndarray, points: np.ndarray, order: int) -> np.ndarray:
    """Interpolate an image at `points` in mm, of shape (..., 3)."""
    indices = nib.affines.apply_affine(np.linalg.inv(affine), points)
    return ndimage.map_coordinates(values, np.moveaxis(indices, -1, 0), order=order, mode="grid-constant")


def get_grid_points(grid: Grid) -> np.ndarray:
    """Return every voxel's coordinates in mm, with shape (x, y, z, 3)."""
    return nib.affines.apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))


def map_nlin6_to_2009c(points: np.ndarray, field_path: Path) -> np.ndarray:
    """Return the points of MNI152NLin2009cAsym that correspond to `points` of MNI152NLin6Asym."""
    field = nib.load(field_path)
    components = np.moveaxis(field.get_fdata(), -1, 0)
    return points + np.stack([sample_image(component, field.affine, points, 1) for component in components], axis=-1)


def resample_labels(labels: Labels, points: np.ndarray, affine: np.ndarray) -> Labels:
    """Return the labels at `points`, of shape (x, y, z, 3), as an image with `affine`."""
    return build_labels(labels.codes, sample_image(labels.to_array(), labels.grid.affine, points, 0), affine)
