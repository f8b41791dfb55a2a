"""MNI space: the ICBM152 2009 template that nilearn ships, and registration to it."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import distribution

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.linalg import expm

from atrophygraph.segmentation import fields
from atrophygraph.segmentation.grids import (
    Grid,
    Image,
    compute_correlation,
    compute_gradient,
    downsample,
    regrid,
    smooth,
    transform_points,
    upsample,
)
from atrophygraph.segmentation.linear import RIGID, fit_affine

TEMPLATE_GRID = Grid((-83.0, -119.0, -83.0), (84, 104, 90), 2.0)
VELOCITY_GRID = TEMPLATE_GRID.coarsen(2)
MAP_GRID = Grid((-90.0, -126.0, -72.0), (121, 145, 121), 1.5)
BRAIN_CENTER = np.array([0.0, -22.0, 10.0])
BRAIN_MM3 = 2.0e6
MEMBRANE_PENALTY, BENDING_PENALTY = 0.04, 2.0  # Tuned: on the velocity's squared gradient and curvature.
# The downsampling of TEMPLATE_GRID, the smoothing in mm and the number of Gauss-Newton steps of each level.
PYRAMID = ((2, 4, 6), (2, 2, 8), (1, 1, 4))


@cache
def load_template(kind: str) -> Image:
    """Return the template's "t1", "gm" or "wm" image on `TEMPLATE_GRID`, scaled to the range 0 to 1."""
    name = f"nilearn/datasets/data/mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz"
    image = nib.Nifti1Image.from_filename(str(distribution("nilearn").locate_file(name)))
    data = image.get_fdata(dtype=np.float32)
    grid = Grid(tuple(image.affine[:3, 3]), data.shape, 1.0)
    return Image(regrid(np.ascontiguousarray(data) / data.max(), grid, TEMPLATE_GRID), TEMPLATE_GRID.affine)


def fit_template_affine(brain: Image, field_of_view: Image) -> np.ndarray:
    """Return the matrix from MNI space to a skull-stripped `brain`, at any position and pitch.

    Only `field_of_view` is fitted, so that the template is not shrunk to match a truncated brain.
    """
    points = brain.get_nonzero_points()
    initial = np.diag([*[np.cbrt(points.shape[1] * abs(np.linalg.det(brain.affine)) / BRAIN_MM3)] * 3, 1])
    initial[:3, 3] = points.mean(axis=1) - initial[:3, :3] @ BRAIN_CENTER
    template, coarse_grid = load_template("t1"), TEMPLATE_GRID.coarsen(4)
    moving, fixed = brain.blur(5), template.blur(4).resample(coarse_grid)
    matrices = [
        fit_affine(moving, field_of_view, fixed, coarse_grid, initial @ expm(pitch * RIGID[2]), 15)
        for pitch in (-0.5, 0, 0.5)
    ]
    scores = [compute_correlation(moving.pull_back(matrix).resample(coarse_grid), fixed) for matrix in matrices]
    return fit_affine(
        brain.blur(2.5), field_of_view, downsample(template.data, 2), VELOCITY_GRID, matrices[np.argmax(scores)], 8
    )


@dataclass(frozen=True)
class Normalization:
    """Maps a point x of MNI space to `affine` (x + u(x)) in a subject, where u is the integral of `velocity`."""

    affine: np.ndarray
    velocity: np.ndarray

    def map_to_subject(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Return the position in the subject, and the Jacobian determinant, of each voxel of `grid` in MNI space."""
        field = regrid(fields.integrate_velocity(self.velocity, VELOCITY_GRID), VELOCITY_GRID, grid)
        jacobian = fields.compute_jacobian(field, grid) * float(np.linalg.det(self.affine[:3, :3]))
        return transform_points(self.affine, grid.get_points() + field), jacobian

    def map_to_mni(self, grid: Grid) -> np.ndarray:
        """Return the position in MNI space of each voxel of `grid` in the subject."""
        factor = grid.get_factor(2)
        points = transform_points(np.linalg.inv(self.affine), grid.coarsen(factor).get_points())
        return upsample(points + _sample_field(self._inverse_field, points), factor)

    @cached_property
    def _inverse_field(self) -> np.ndarray:
        return fields.integrate_velocity(-self.velocity, VELOCITY_GRID)


def fit_normalization(tissues: np.ndarray, grid: Grid, affine: np.ndarray) -> Normalization:
    """Register a subject's gray and white matter, of shape (2, x, y, z), to the template's."""
    factor = grid.get_factor(2)
    coarse_tissues = (Image(tissue, grid.coarsen(factor).affine) for tissue in downsample(tissues, factor))
    subject = np.stack([tissue.pull_back(affine).resample(TEMPLATE_GRID) for tissue in coarse_tissues])
    template = np.stack([load_template(kind).data for kind in ("gm", "wm")])
    basis = fields.CosineBasis(VELOCITY_GRID)
    penalty = MEMBRANE_PENALTY * basis.laplacian + BENDING_PENALTY * basis.laplacian**2
    velocity = np.zeros((3, *VELOCITY_GRID.shape), dtype=np.float32)
    for factor, sigma_mm, step_count in PYRAMID:
        level = TEMPLATE_GRID.coarsen(factor)
        moving = smooth(downsample(subject, factor), sigma_mm, level)
        fixed = _append_csf(smooth(downsample(template, factor), sigma_mm, level) if factor > 1 else template)
        for _ in range(step_count):
            field = upsample(fields.integrate_velocity(velocity, VELOCITY_GRID), 2 // factor)
            warped = _append_csf(fields.warp_channels(moving, field, level))
            gradients = np.stack([compute_gradient(channel, level) for channel in (warped + fixed) / 2])
            velocity = fields.update_displacement(velocity, gradients, fixed - warped, penalty, basis)
    return Normalization(affine, velocity)


def _append_csf(tissues: np.ndarray) -> np.ndarray:
    """Add CSF and background as a third channel, so that an enlarged ventricle is registered to the template's."""
    return np.concatenate([tissues, 1 - tissues.sum(axis=0, keepdims=True)])


def _sample_field(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    indices = transform_points(np.linalg.inv(VELOCITY_GRID.affine), points)
    return np.stack([ndimage.map_coordinates(component, indices, order=1, mode="nearest") for component in field])
