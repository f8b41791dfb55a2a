"""The cohort's mean map, as a running sum on one coarse grid, and its alignment with the template."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
lazy from scipy import ndimage

from atrophygraph.core.errors import InputError
from atrophygraph.extraction.content import COARSE_GRID, TEMPLATE_DIRECTORY, TOTAL_ML_RANGE
from atrophygraph.io.nifti import ImageReader

TEMPLATE_SPACES = ("MNI152NLin2009cAsym", "MNI152NLin6Asym")
# (minimum correlation after the fit, maximum displacement in mm). Tuned on real maps, which correlate at 0.63 to 0.79
# and lie up to 2.3 mm off, or at least 3.6 mm after a 4 mm shift. A lower correlation means a less precise fit.
DISPLACEMENT_LIMITS = ((0.6, 3.4), (0.4, 6.0))
BAND_SIGMAS_MM = ((6, 18), (3, 9))  # the fit's band-pass filters, from coarse to fine
ITERATIONS_PER_BAND = 8
POINT_STRIDE = 7


@dataclass(frozen=True)
class MapSum:
    """The sum of `count` maps on a 3 mm MNI grid. Sums add up: `sum(parts, MapSum())`.

    `offset_sum_mm` is the sum of the maps' `CoarseSampling.offset_mm`. A sum of few maps shows those subjects'
    brains, and is as private as they are.
    """

    values: np.ndarray = field(default_factory=lambda: np.zeros(COARSE_GRID.shape, np.float32))
    count: int = 0
    offset_sum_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))

    def __add__(self, other: MapSum) -> MapSum:
        return MapSum(self.values + other.values, self.count + other.count, self.offset_sum_mm + other.offset_sum_mm)

    def mean(self) -> nib.Nifti1Image:
        """Return the mean map; all zero where nothing was summed."""
        affine = COARSE_GRID.affine.copy()
        affine[:3, 3] += self.offset_sum_mm / max(self.count, 1)
        return nib.Nifti1Image(self.values / max(self.count, 1), affine)


class Misalignment(NamedTuple):
    """An affine fit of a template to a map, summarised over the template's gray matter."""

    displacement_mm: float  # the mean length
    shift_mm: np.ndarray  # the mean vector
    scale: float
    correlation: float


def validate_mean_map(map_sum: MapSum, space: str | None) -> None:
    """Reject a cohort whose mean map is displaced from the template `space`.

    A `space` without a template of its own, such as MNIColin27, accepts maps in any of TEMPLATE_SPACES.
    Maps that were cropped to a small atlas cannot be tested.
    """
    mean_map = map_sum.mean()
    if map_sum.values.sum() * COARSE_GRID.voxel_ml <= TOTAL_ML_RANGE[0] * map_sum.count:
        return
    fits = [fit_template(mean_map, name) for name in ([space] if space in TEMPLATE_SPACES else TEMPLATE_SPACES)]
    fit = min(fits, key=lambda candidate: candidate.displacement_mm)
    if any(fit.correlation > minimum and fit.displacement_mm > limit for minimum, limit in DISPLACEMENT_LIMITS):
        x, y, z = fit.shift_mm
        raise InputError(
            f"the maps are not in the template space {space or 'MNI152'}: their mean lies {fit.displacement_mm:.1f} mm "
            f"off it (shifted by x {x:+.1f}, y {y:+.1f}, z {z:+.1f} mm, and {fit.scale:.0%} of its size), so the "
            "atlas's regions would hold other tissue. Either their headers are shifted, or they are in a study "
            "template's space, as after DARTEL's 'Create Warped'. Normalise them to MNI space, or name their "
            "template with input.space (--space)."
        )


def fit_template(mean_map: nib.Nifti1Image, space: str) -> Misalignment:
    """Register the gray-matter template of `space` to `mean_map`, which is on COARSE_GRID but for its origin.

    Gauss-Newton steps fit an affine transform and a gain. Both images are band-pass filtered, so that smoothing,
    regional atrophy and a cropped field of view do not bias the fit.
    """
    template, values = _load_template(space), mean_map.get_fdata(dtype=np.float32)
    points = np.argwhere(template > 0.3)[::POINT_STRIDE]
    voxel_mm = COARSE_GRID.affine[0, 0]
    basis = np.column_stack([points - points.mean(axis=0), np.ones(len(points))])
    transform = np.zeros((4, 3))  # from `basis` to the displacement in voxels
    for sigmas_mm in BAND_SIGMAS_MM:
        fixed, moving = (_filter_band(image, np.divide(sigmas_mm, voxel_mm)) for image in (template, values))
        target = fixed[tuple(points.T)]
        gradients = np.stack([gradient[tuple(points.T)] for gradient in np.gradient(fixed)], axis=1)
        jacobian = (basis[:, :, None] * gradients[:, None, :]).reshape(len(points), -1)
        solver = np.linalg.pinv(np.column_stack([jacobian, target, np.ones(len(points))]))
        for _ in range(ITERATIONS_PER_BAND):
            sampled = ndimage.map_coordinates(moving, (points + basis @ transform).T, order=1)
            *step, gain, _intercept = solver @ sampled
            transform -= np.reshape(step, (4, 3)) / max(gain, 0.5 * sampled.std() / target.std(), 1e-9)
    displacements = voxel_mm * basis @ transform + (mean_map.affine - COARSE_GRID.affine)[:3, 3]
    return Misalignment(
        float(np.linalg.norm(displacements, axis=1).mean()),
        displacements.mean(axis=0),
        float(np.cbrt(np.linalg.det(np.eye(3) + transform[:3]))),
        float(np.corrcoef(sampled, target)[0, 1]),
    )


def _filter_band(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    narrow, wide = (ndimage.gaussian_filter(values, sigma, mode="constant", truncate=3) for sigma in sigmas)
    return narrow - wide


def get_template_path(space: str) -> Path:
    """Return the gray-matter template of one of TEMPLATE_SPACES, on COARSE_GRID."""
    return TEMPLATE_DIRECTORY / f"space-{space}_label-GM_probseg.nii.gz"


@cache
def _load_template(space: str) -> np.ndarray:
    return ImageReader().read(get_template_path(space)).to_array()
