"""Distinguish a gray-matter map in MNI space from a T1 scan, another tissue or a map in native space."""

from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atrophygraph.io.nifti import Grid, ImageError, ImageReader

# The grid of the landmarks and of the cohort's mean map: the MNI box at 3 mm.
COARSE_GRID = Grid((61, 73, 61), np.array([[3.0, 0, 0, -90], [0, 3, 0, -126], [0, 0, 3, -72], [0, 0, 0, 1]]))
TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
LANDMARKS_PATH = TEMPLATE_DIRECTORY / "landmarks.nii.gz"

VALUE_RANGE = (-1.0, 30.0)  # spline resampling dips below 0, and modulation lifts values above 1
TOTAL_ML_RANGE = (100.0, 2000.0)  # an adult has 400 to 900 mL of gray matter
MIN_DENSITY = 0.1  # mL per mL of an atlas, where the landmarks cannot be used
MAX_OUTSIDE_FRACTION = 0.08  # fraction of the total that lies over 6 mm outside the brain
MAX_WHITE_RATIO = 0.5  # deep white matter's mean, over that of gray matter
MAX_VENTRICLE_RATIO = 1.5  # the same for the ventricles


class Landmark(IntEnum):
    """The codes of the landmark image."""

    OUTSIDE = 1
    GRAY = 2
    WHITE = 3
    VENTRICLES = 4


class CoarseSampling(NamedTuple):
    """Nearest-neighbour sampling of one grid at the points of COARSE_GRID.

    `indices` are flat voxel indices, and `outside` lists the points that the grid does not reach. `offset_mm` is the
    mean vector from a point to the centre of its voxel, by which the sampled map appears shifted.
    """

    indices: np.ndarray
    outside: np.ndarray
    offset_mm: np.ndarray

    def sample_map(self, values: np.ndarray) -> np.ndarray:
        """Return the flat map `values` on COARSE_GRID, with zero beyond its own grid."""
        coarse = values.take(self.indices, mode="clip")
        coarse[self.outside] = 0
        return coarse


def build_coarse_sampling(grid: Grid) -> CoarseSampling:
    """Find the voxel of `grid` under each point of COARSE_GRID."""
    to_grid = np.linalg.solve(grid.affine, COARSE_GRID.affine)
    points = np.indices(COARSE_GRID.shape[::-1]).reshape(3, -1)[::-1]
    positions = to_grid[:3, :3] @ points + to_grid[:3, 3:]
    voxels = np.rint(positions).astype(np.int64)
    is_inside = ((voxels >= 0) & (voxels < np.array(grid.shape)[:, None])).all(axis=0)
    indices = np.ravel_multi_index(tuple(voxels), grid.shape, mode="clip", order="F")
    return CoarseSampling(indices, np.flatnonzero(~is_inside), grid.affine[:3, :3] @ (voxels - positions).mean(axis=1))


def validate_range(minimum: float, maximum: float) -> None:
    """Reject values that are no amounts of tissue."""
    if not VALUE_RANGE[0] <= minimum <= maximum <= VALUE_RANGE[1]:
        raise ImageError(
            "Not a tissue map",
            f"its values run from {minimum:.4g} to {maximum:.4g}, and a modulated map lies within "
            f"{VALUE_RANGE[0]:g} to {VALUE_RANGE[1]:g}. If it is a T1 scan, segment it first.",
        )


def validate_total(total: float, min_total: float = TOTAL_ML_RANGE[0]) -> None:
    """Reject a total in mL that no brain has."""
    if not min_total <= total <= TOTAL_ML_RANGE[1]:
        raise ImageError(
            "Implausible total",
            f"it holds {total:,.1f} mL, outside {min_total:.3g} to {TOTAL_ML_RANGE[1]:,.0f} mL. "
            "Check its segmentation.",
        )


def validate_density(inside: float, atlas_size: float) -> None:
    """Reject a map that leaves the atlas nearly empty."""
    if inside < MIN_DENSITY * atlas_size:
        raise ImageError(
            "Not in the atlas's space",
            f"only {inside:.1f} mL of it lies in the atlas's {atlas_size:.1f} mL. Give maps in the atlas's space.",
        )


def validate_anatomy(coarse: np.ndarray, total: float) -> None:
    """Reject a map whose tissue is not where gray matter lies in MNI space. `coarse` is the map on COARSE_GRID."""
    landmarks = _load_landmarks()
    box_sum = float(np.einsum("i->", coarse))
    brain_fraction = float(np.einsum("i,i", coarse, _load_brain_mask())) / max(box_sum, 1e-9)
    outside = 1 - brain_fraction * min(1.0, box_sum * COARSE_GRID.voxel_ml / total)
    if outside > MAX_OUTSIDE_FRACTION:
        raise ImageError(
            "Not in MNI space",
            f"{outside:.0%} of its {total:,.0f} mL lies outside the template's brain, and the limit is "
            f"{MAX_OUTSIDE_FRACTION:.0%}. Give the normalised, modulated gray-matter map (mwp1 or mwc1).",
        )
    gray, white, ventricles = (
        coarse.take(landmarks[landmark]).mean() for landmark in (Landmark.GRAY, Landmark.WHITE, Landmark.VENTRICLES)
    )
    if white > MAX_WHITE_RATIO * gray or ventricles > MAX_VENTRICLE_RATIO * gray:
        raise ImageError(
            "Not gray matter in MNI space",
            f"it averages {gray:.2f} in the template's gray matter, {white:.2f} in deep white matter and "
            f"{ventricles:.2f} in the ventricles. Give the normalised, modulated gray-matter map (mwp1 or mwc1).",
        )


@cache
def _load_landmarks() -> dict[Landmark, np.ndarray]:
    codes = ImageReader().read(LANDMARKS_PATH).stored
    return {landmark: np.flatnonzero(codes == landmark) for landmark in Landmark}


@cache
def _load_brain_mask() -> np.ndarray:
    weights = np.ones(np.prod(COARSE_GRID.shape), np.float32)
    weights[_load_landmarks()[Landmark.OUTSIDE]] = 0
    return weights
