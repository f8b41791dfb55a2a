"""Estimate the drift of the scanner's spatial scale between visits from the skull, which does not change in adults."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage
from scipy.linalg import expm

from atrophygraph.segmentation.grids import Grid, Image, compute_gradient, dilate, transform_points
from atrophygraph.segmentation.linear import AFFINE, compute_motion_derivatives
from atrophygraph.segmentation.nuisance import generate_blur_regressors

# The distances from the brain mask that hold bone. Nearer is the brain's own edge, and farther the scalp's.
SHELL_MM = (3, 9)
MIN_HEIGHT_MM = -25  # the MNI height above which the shell, behind the face, holds no muscle of the neck or jaw
FACE_CORNER_MM = (0, 10)  # the MNI y beyond which, and the z below which, the shell holds the orbits and sinuses
MIN_SHELL_ML = 100  # of about 350; a skull-stripped scan has less
SMOOTHING_SIGMA_MM = 1.3


def build_skull_mask(brain_mask: np.ndarray, grid: Grid, affine: np.ndarray) -> np.ndarray:
    """Return the cranial vault around `brain_mask`. `affine` maps MNI space to `grid`."""
    distances = ndimage.distance_transform_edt(~brain_mask, grid.voxel_mm)
    _, y, z = transform_points(np.linalg.inv(affine), grid.get_points())
    is_face = (y > FACE_CORNER_MM[0]) & (z < FACE_CORNER_MM[1])
    return (distances > SHELL_MM[0]) & (distances <= SHELL_MM[1]) & (z > MIN_HEIGHT_MM) & ~is_face


def estimate_scale_drifts(scans: Sequence[Image], skull_mask: np.ndarray, grid: Grid) -> list[np.ndarray]:
    """Return for each of the rigidly aligned `scans` the stretch from the mean skull to its own, as a 4 x 4 matrix.

    The scans have intensities near 1. Without a skull to measure, every matrix is the identity.
    """
    if skull_mask.sum() * grid.voxel_ml < MIN_SHELL_ML:
        return [np.eye(4)] * len(scans)
    points, support = grid.get_points(skull_mask), dilate(skull_mask, 2)
    smoothed = [scan.blur(SMOOTHING_SIGMA_MM) for scan in scans]
    # A change of contrast acts before smoothing, and would otherwise shift every edge.
    contrasts = np.mean([_sample_contrast_regressors(scan, points) for scan in scans], axis=0)
    logarithms = np.zeros((len(scans), 4, 4))
    for _ in range(4):
        images = [
            scan.pull_back(expm(log)).resample(grid, support) for scan, log in zip(smoothed, logarithms, strict=True)
        ]
        mean = np.mean(images, axis=0)
        design = _build_design(mean, contrasts, skull_mask, grid)
        residuals = np.stack([(mean - image)[skull_mask] for image in images])
        logarithms += np.tensordot(_fit_robustly(design, residuals)[:, : len(AFFINE)], AFFINE, 1)
    # The rigid part stays that of the brain.
    strains = np.zeros_like(logarithms)
    strains[:, :3, :3] = (logarithms + logarithms.mT)[:, :3, :3] / 2
    return list(expm(strains))


def _sample_contrast_regressors(scan: Image, points: np.ndarray) -> list[np.ndarray]:
    powers = (np.sqrt(scan.data), np.square(scan.data))
    return [Image(power, scan.affine).blur(SMOOTHING_SIGMA_MM).sample(points) for power in powers]


def _build_design(mean: np.ndarray, contrasts: np.ndarray, mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the regressors as rows: the affine motions, then a polynomial gain, an offset, contrast and blur."""
    points = grid.get_points(mask)
    motions = compute_motion_derivatives(compute_gradient(mean, grid)[:, mask], points, AFFINE)
    coordinates = [np.ones_like(points[0]), *(points - points.mean(axis=1, keepdims=True)) / 80]
    values = mean[mask]
    gains = [values * np.prod(factors, axis=0) for factors in combinations_with_replacement(coordinates, 5)]
    blurs = [regressor[mask] for regressor in generate_blur_regressors(mean)]
    return np.vstack([motions, gains, coordinates, contrasts, blurs])


def _fit_robustly(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Regress each row of `targets` on the rows of `design`, with Cauchy weights that all targets share."""
    weights = np.ones(design.shape[1])
    for _ in range(2):
        weighted = design * weights
        coefficients = np.linalg.lstsq(weighted @ design.T, weighted @ targets.T)[0].T
        squares = np.square(targets - coefficients @ design).mean(axis=0)
        weights = 1 / (1 + squares / (12 * np.median(squares) + 1e-12))
    return coefficients
