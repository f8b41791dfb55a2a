"""The differences between visits that a scanner explains: gain, noise, contrast and blur."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import ndimage

from atrophygraph.segmentation.grids import Grid, compute_local_ratio, dilate, smooth

GAIN_SIGMA_MM, NOISE_SIGMA_MM = 16, 0.7


def compute_relative_gains(images: np.ndarray, mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the smooth fields by which to divide aligned `images` (visits, x, y, z) to give them one bias field."""
    gains = np.stack([np.full_like(image, image[mask].mean(dtype=float)) for image in images])
    for _ in range(4):
        mean = (images / gains).mean(axis=0) * mask
        for image, gain in zip(images, gains, strict=True):
            gain *= compute_local_ratio(image / gain * mean, mean**2, GAIN_SIGMA_MM, grid)
    return gains


def compute_weighted_mean(images: np.ndarray, mask: np.ndarray, white_threshold: float, grid: Grid) -> np.ndarray:
    """Return the mean of aligned `images` that has the least noise in white matter, which exceeds `white_threshold`.

    Its noise is uncorrelated with the differences between the images. That of the plain mean is not where one image
    is noisier, and regressors built from it would fit the difference in noise as a change of volume.
    """
    center = tuple(slice(side // 5, -side // 5) for side in grid.shape)
    smoothed = smooth(images[:, *center], NOISE_SIGMA_MM, grid)
    is_white = ~dilate(~mask[center] | (smoothed.mean(axis=0) < white_threshold), grid.get_factor(2))
    noise = np.array([ndimage.laplace(image)[is_white] for image in smoothed], dtype=float)
    products = noise @ noise.T
    weights = np.linalg.solve(products + 1e-4 * products.mean() * np.eye(len(images)), np.ones(len(images))).clip(0)
    return np.tensordot((weights / weights.sum()).astype(np.float32), images, 1)


def generate_contrast_regressors(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the powers of `image`, in which white matter is 1, that span a nonlinear change of contrast.

    Without the cube, a change of 5% in the intensity of gray matter alone is estimated as 1.3% of its volume.
    """
    centered = image.clip(0, 1.2) - 0.7
    yield centered**2
    yield centered**2 * centered


def generate_blur_regressors(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the six second differences of `image`, which span a small blur in any direction."""
    for axis in range(3):
        yield ndimage.correlate1d(image, [1, -2, 1], axis)
    for first_axis, second_axis in combinations(range(3), 2):
        yield np.gradient(np.gradient(image, axis=first_axis), axis=second_axis)
