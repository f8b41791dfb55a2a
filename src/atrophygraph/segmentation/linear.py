"""Rigid and affine registration by Gauss-Newton steps. A matrix maps points of the fixed space to the moving image."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import expm

from atrophygraph.segmentation.grids import Grid, Image, compute_gradient, dilate, transform_points

# Generators of the matrix groups: twelve affine ones, and three rotations and three translations.
AFFINE = np.eye(16)[:12].reshape(12, 4, 4)
RIGID = np.array([AFFINE[1] - AFFINE[4], AFFINE[2] - AFFINE[8], AFFINE[6] - AFFINE[9], *AFFINE[3::4]])


def fit_affine(
    moving: Image, field_of_view: Image, fixed: np.ndarray, grid: Grid, matrix: np.ndarray, step_count: int
) -> np.ndarray:
    """Refine `matrix` so that `moving`, times a constant, matches `fixed` in least squares inside `field_of_view`."""
    for _ in range(step_count):
        resampled, weights = (image.pull_back(matrix).resample(grid) for image in (moving, field_of_view))
        mask = weights > 0
        resampled *= np.linalg.norm(fixed[mask]) / (np.linalg.norm(resampled[mask]) + 1e-6)
        gradients = compute_gradient((resampled + fixed) / 2, grid)[:, mask]
        derivatives = compute_motion_derivatives(gradients, grid.get_points(mask), AFFINE)
        matrix = matrix @ _fit_motion(derivatives, (fixed - resampled)[mask], AFFINE)
    return matrix


def align_to_mean(
    images: Sequence[Image], poses: Sequence[np.ndarray], mask: np.ndarray, grid: Grid, step_count: int
) -> list[np.ndarray]:
    """Refine the rigid `poses` so that `images` agree inside `mask`. Each moves to the mean: none is the reference."""
    points, support = grid.get_points(mask), dilate(mask, 1)
    for _ in range(step_count):
        resampled = [image.pull_back(pose).resample(grid, support) for image, pose in zip(images, poses, strict=True)]
        mean = np.mean(resampled, axis=0)
        gradients = np.stack([component[mask] for component in compute_gradient(mean, grid)])
        derivatives = compute_motion_derivatives(gradients, points, RIGID)
        motions = [_fit_motion(derivatives, (mean - image)[mask], RIGID) for image in resampled]
        poses = list(np.matmul(poses, motions))
    return list(poses)


def get_rigid_part(matrix: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Return the rigid transform that is closest to the affine `matrix`, and equal to it at `center`."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    rigid = np.eye(4)
    rigid[:3, :3] = left @ right
    rigid[:3, 3] = transform_points(matrix, center) - rigid[:3, :3] @ center
    return rigid


def compute_motion_derivatives(gradients: np.ndarray, points: np.ndarray, generators: np.ndarray) -> np.ndarray:
    """Return the derivative of the intensity at each of `points` with respect to each of `generators`."""
    by_entry = gradients[:, None] * np.vstack([points, np.ones_like(points[0])])
    return generators[:, :3].reshape(len(generators), 12) @ by_entry.reshape(12, -1)


def _fit_motion(derivatives: np.ndarray, residual: np.ndarray, generators: np.ndarray) -> np.ndarray:
    coefficients = np.linalg.lstsq(derivatives @ derivatives.T, derivatives @ residual)[0]
    return expm(np.tensordot(coefficients, generators, 1))
