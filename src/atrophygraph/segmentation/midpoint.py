"""Register a subject's visits to a midpoint space, which is upright like the template and favors no visit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from atrophygraph.segmentation import brain_mask, checks, skull
from atrophygraph.segmentation.fields import FIELD_VOXEL_MM, CosineBasis, update_displacement, warp_channels
from atrophygraph.segmentation.grids import (
    Grid,
    Image,
    apply_ramp,
    compute_gradient,
    compute_local_ratio,
    dilate,
    downsample,
    transform_points,
    unmask,
    upsample,
)
from atrophygraph.segmentation.linear import align_to_mean, get_rigid_part
from atrophygraph.segmentation.nuisance import compute_relative_gains
from atrophygraph.segmentation.template import BRAIN_CENTER, fit_template_affine
from atrophygraph.segmentation.tissues import fit_intensities

BRAIN_MARGIN_MM, SKULL_MARGIN_MM, CROP_MARGIN_MM = 5, 14, 20
ANTIALIAS_SIGMA_MM = 1.0
MIN_NONZERO_SKULL_FRACTION = 0.5  # of a shell around the brain mask; a skull-stripped scan has less
BENDING_PENALTY = 0.3  # Tuned: on the squared curvature of the initial displacement.


@dataclass(frozen=True)
class Visit:
    """A scan that passed its own checks.

    Attributes
    ----------
    scan : Image
        Cropped to the skull, and scaled so that white matter is about 1.
    smoothed : Image
        `scan`, antialiased for a 2 mm grid.
    mask, imaged : Image
        The coarse brain mask, and the voxels that are not in a zeroed part of the scan, as after defacing.
    affine : ndarray
        From MNI space to the scan.
    contrast : float
        The contrast of gray to white matter, as a fraction of the white-matter intensity.
    is_skull_stripped : bool
        Most of the voxels around the brain are zero.
    """

    scan: Image
    smoothed: Image
    mask: Image
    imaged: Image
    affine: np.ndarray
    contrast: float
    is_skull_stripped: bool


@dataclass(frozen=True)
class MidpointSpace:
    """The visits on one grid.

    Attributes
    ----------
    images : ndarray of shape (visits, x, y, z)
        The scans with one bias field, each resampled once, through its pose, scale drift and displacement.
    displacements : ndarray of shape (visits, 3, x, y, z)
        An initial nonlinear registration to the mean, on a grid of `FIELD_VOXEL_MM`.
    mask, coverage : ndarray of bool
        The brain, and the voxels that every scan has imaged.
    affine : ndarray
        From MNI space to this one.
    scales : list of float
        The volume of each scan's skull relative to the mean.
    """

    grid: Grid
    images: np.ndarray
    displacements: np.ndarray
    mask: np.ndarray
    coverage: np.ndarray
    affine: np.ndarray
    scales: list[float]


def prepare_visit(scan: Image) -> Visit:
    """Locate the brain in `scan`, or raise ImageError if the scan is unusable on its own."""
    mask = brain_mask.compute_coarse_mask(scan)
    checks.validate_brain_volume(mask)
    lower, upper = brain_mask.get_index_bounds(scan, mask)
    scan = scan.crop(lower - CROP_MARGIN_MM / scan.voxel_sizes, upper + CROP_MARGIN_MM / scan.voxel_sizes)
    scan = Image(np.array(scan.data, order="C"), scan.affine)
    smoothed, grid = scan.blur(ANTIALIAS_SIGMA_MM), _build_grid([mask], 2.0, BRAIN_MARGIN_MM)
    image, inside = smoothed.resample(grid), mask.resample(grid)
    local_level = compute_local_ratio(image**2 * inside, image * inside, 25, grid)
    affine = fit_template_affine(
        Image(inside * np.minimum(image / local_level, 1.5), grid.affine), scan.get_field_of_view(4)
    )
    checks.validate_field_of_view(scan, affine)
    bias, intensities = fit_intensities(image, inside > 0.5, grid, affine)
    checks.validate_contrast(intensities)
    for data in (scan.data, smoothed.data):
        data /= np.median(bias[inside > 0.5])
    imaged = Image(dilate(scan.data > 0, 1).astype(np.uint8), scan.affine)
    shell_mask = dilate(inside > 0.5, 3) & ~dilate(inside > 0.5, 1)
    is_skull_stripped = bool(imaged.sample(grid.get_points(shell_mask)).mean() < MIN_NONZERO_SKULL_FRACTION)
    return Visit(scan, smoothed, mask, imaged, affine, 1 - intensities.gray, is_skull_stripped)


def align_visits(visits: Sequence[Visit]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each visit's rigid pose in midpoint space, and the correlations between the brains' fine detail."""
    poses = [get_rigid_part(visit.affine, BRAIN_CENTER) for visit in visits]
    if len(visits) == 1:
        return poses, np.ones((1, 1))
    masks = [visit.mask.pull_back(pose) for visit, pose in zip(visits, poses, strict=True)]
    grid = _build_grid(masks, 2.0, BRAIN_MARGIN_MM)
    weights, details = [mask.resample(grid) for mask in masks], []
    for visit, pose, weight in zip(visits, poses, weights, strict=True):
        image = visit.smoothed.pull_back(pose).resample(grid)
        details.append(Image(image / compute_local_ratio(image * weight, weight, 10, grid), grid.affine))
    interior = ndimage.binary_erosion(np.mean(weights, axis=0) > 0.5, iterations=2)
    blurred = [detail.blur(3) for detail in details]
    motions = align_to_mean(blurred, [np.eye(4)] * len(visits), interior, grid, 3)
    motions = align_to_mean(details, motions, interior, grid, 4)
    # The coarse anatomy, which all heads share, is subtracted.
    points, aligned = grid.get_points(interior), []
    for detail, coarse, motion in zip(details, blurred, motions, strict=True):
        aligned.append(Image(detail.data - coarse.data, grid.affine).pull_back(motion).sample(points))
    return list(np.matmul(poses, motions)), np.corrcoef(aligned)


def build_midpoint_space(visits: Sequence[Visit], poses: Sequence[np.ndarray]) -> MidpointSpace:
    """Remove the scale drift of `visits`, register them nonlinearly to their mean, and resample them."""
    affine = np.linalg.solve(poses, [visit.affine for visit in visits]).mean(axis=0)
    drifts = _estimate_drifts(visits, poses, affine) if len(visits) > 1 else [np.eye(4)]
    visits = [_move_visit(visit, pose @ drift) for visit, pose, drift in zip(visits, poses, drifts, strict=True)]
    finest_mm = min(visit.scan.voxel_sizes.min() for visit in visits)
    grid = _build_grid([visit.mask for visit in visits], 1.0 if finest_mm < 1.75 else 2.0, BRAIN_MARGIN_MM)
    if len(visits) > 1 and any(visit.is_skull_stripped for visit in visits):
        visits = _apply_common_mask(visits, grid)
    clearest = max(visits, key=lambda visit: visit.contrast)
    mask = brain_mask.compute_fine_mask(clearest.scan, clearest.mask, grid)

    factor = grid.get_factor(2)
    coarse_grid = grid.coarsen(factor)
    coverage = _compute_coverage(visits, coarse_grid)
    coarse_mask = coverage & (downsample(mask, factor) > 0.5)
    coarse_images = np.stack([visit.smoothed.resample(coarse_grid) for visit in visits])
    gains = compute_relative_gains(coarse_images, coarse_mask, coarse_grid)
    displacements = _register_to_mean(coarse_images / gains, coarse_mask, coarse_grid)

    support = ndimage.binary_dilation(mask, iterations=5)
    points, images = grid.get_points(support), np.empty((len(visits), *grid.shape), dtype=np.float32)
    for index, visit in enumerate(visits):
        offsets = [component[support] for component in upsample(displacements[index], grid.get_factor(FIELD_VOXEL_MM))]
        images[index] = unmask(visit.scan.sample(points + offsets, order=3), support) / upsample(gains[index], factor)
    scales = np.linalg.det(drifts).tolist()
    return MidpointSpace(grid, images, displacements, mask, upsample(coverage, factor) > 0.5, affine, scales)


def _move_visit(visit: Visit, matrix: np.ndarray) -> Visit:
    scan, smoothed, mask, imaged = (
        image.pull_back(matrix) for image in (visit.scan, visit.smoothed, visit.mask, visit.imaged)
    )
    affine = np.linalg.solve(matrix, visit.affine)
    return replace(visit, scan=scan, smoothed=smoothed, mask=mask, imaged=imaged, affine=affine)


def _apply_common_mask(visits: Sequence[Visit], grid: Grid) -> list[Visit]:
    """Zero each scan wherever any is zero, since a difference between their skull-stripping masks reads as change."""
    masks = [Image((visit.scan.data > 0).astype(np.float32), visit.scan.affine).resample(grid) for visit in visits]
    common = Image(np.min(masks, axis=0), grid.affine).blur(ANTIALIAS_SIGMA_MM)
    masked_visits = []
    for visit in visits:
        points = transform_points(visit.scan.affine, np.indices(visit.scan.data.shape, dtype=np.float32))
        scan = Image(visit.scan.data * apply_ramp(common.sample(points), 0.7, 1), visit.scan.affine)
        masked_visits.append(replace(visit, scan=scan, smoothed=scan.blur(ANTIALIAS_SIGMA_MM)))
    return masked_visits


def _estimate_drifts(visits: Sequence[Visit], poses: Sequence[np.ndarray], affine: np.ndarray) -> list[np.ndarray]:
    visits = [_move_visit(visit, pose) for visit, pose in zip(visits, poses, strict=True)]
    grid = _build_grid([visit.mask for visit in visits], 2.0, SKULL_MARGIN_MM)
    any_brain = np.any([visit.mask.resample(grid) > 0.5 for visit in visits], axis=0)
    skull_mask = skull.build_skull_mask(any_brain, grid, affine) & ~dilate(~_compute_coverage(visits, grid), 1)
    return skull.estimate_scale_drifts([visit.scan for visit in visits], skull_mask, grid)


def _compute_coverage(visits: Sequence[Visit], grid: Grid) -> np.ndarray:
    """Return the voxels of a 2 mm `grid` that lie inside every scan's field of view, and in no zeroed part of one."""
    coverage = np.ones(grid.shape, dtype=bool)
    for visit in visits:
        coverage &= visit.imaged.resample(grid) > 0.99
    return ndimage.binary_erosion(coverage, border_value=1)


def _register_to_mean(images: np.ndarray, mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Return displacements that sum to zero and align `images` well enough for the linear change model."""
    basis = CosineBasis(grid.coarsen(2), 16)
    displacements = np.zeros((len(images), 3, *basis.grid.shape), dtype=np.float32)
    warped = images.copy()
    for _ in range(4 if len(images) > 1 else 0):
        for index in np.flatnonzero(displacements.any(axis=(1, 2, 3, 4))):
            warped[index] = warp_channels(images[index, None], upsample(displacements[index], 2), grid)[0]
        mean = warped.mean(axis=0)
        gradients, penalty = compute_gradient(mean, grid)[None] * mask, BENDING_PENALTY * basis.laplacian**2
        for field, image in zip(displacements, warped, strict=True):
            field[:] = update_displacement(field, gradients, (mean - image)[None], penalty, basis)
        displacements -= displacements.mean(axis=0)
    return displacements


def _build_grid(masks: Sequence[Image], voxel_mm: float, margin_mm: float) -> Grid:
    points = np.hstack([mask.get_nonzero_points() for mask in masks])
    return Grid.from_bounds(points.min(axis=1) - margin_mm, points.max(axis=1) + margin_mm, voxel_mm)
