"""Gray- and white-matter fractions of each voxel, from a T1 image and the template's tissue priors."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from atrophygraph.segmentation.grids import (
    Grid,
    apply_ramp,
    compute_gradient,
    compute_local_ratio,
    downsample,
    smooth,
    transform_points,
    upsample,
)
from atrophygraph.segmentation.template import load_template

BIAS_SIGMA_MM = 20
LOCAL_MEAN_SIGMA_MM = 8
# Tuned: meninges and vessels raise sulcal CSF above ventricular CSF, by this fraction of the contrast to gray matter.
SULCAL_TISSUE_FRACTION = 0.27
# An ellipsoid around the deep nuclei, in MNI space.
DEEP_CENTER_MM, DEEP_RADII_MM = (0, -10, 3), (36, 34, 18)


class Intensities(NamedTuple):
    """The intensity of each pure tissue."""

    csf: float
    gray: float
    white: float


def fit_intensities(
    image: np.ndarray, mask: np.ndarray, grid: Grid, affine: np.ndarray
) -> tuple[np.ndarray, Intensities]:
    """Return the bias field, and the tissue intensities of `image` divided by it, in which white matter is 1.

    `affine` maps MNI space to `grid`, and positions the tissue priors.
    """
    factor = grid.get_factor(2)
    coarse_grid, coarse_mask = grid.coarsen(factor), downsample(mask, factor) > 0.5
    points = transform_points(np.linalg.inv(affine), coarse_grid.get_points(coarse_mask))
    priors = np.stack([load_template(kind).blur(1.9).sample(points) for kind in ("gm", "wm")])
    coarse_bias, means = _fit_mixture(downsample(image, factor), coarse_mask, priors, coarse_grid)
    bias = upsample(coarse_bias, factor)
    if not means[0] < means[1] < means[2]:  # not T1-weighted, which the caller detects from the intensities
        return bias * means[2], Intensities(*(means / means[2]).tolist())
    corrected = image / bias
    values = corrected[mask]
    edge_strength = np.square(compute_gradient(smooth(corrected, 0.5, grid), grid)).sum(axis=0)[mask]
    classes = np.digitize(values, (means[1:] + means[:-1]) / 2)
    gray, white = (
        _compute_pure_intensity(values[classes == index], edge_strength[classes == index]) for index in (1, 2)
    )
    csf = SULCAL_TISSUE_FRACTION * gray + (1 - SULCAL_TISSUE_FRACTION) * _compute_ventricle_intensity(
        corrected, mask, grid
    )
    return bias * white, Intensities(csf / white, gray / white, 1.0)


def compute_tissue_fractions(image: np.ndarray, mask: np.ndarray, intensities: Intensities, grid: Grid) -> np.ndarray:
    """Return gray and white matter, of shape (2, x, y, z), by interpolating between the local tissue intensities."""
    csf, gray, white = intensities
    is_white = mask & (image > (gray + white) / 2)
    is_gray = mask & ~is_white & (image > (csf + gray) / 2)
    # Fixed class thresholds attenuate the variation of a local mean, and the exponents compensate.
    local_gray = gray * _compute_relative_mean(image, is_gray, grid) ** 2
    local_white = white * _compute_relative_mean(image, is_white, grid) ** 1.5
    parenchyma = apply_ramp((image / local_gray * gray - csf) / (gray - csf), 0.15, 0.9) * mask
    local_contrast = np.maximum(local_white - local_gray, (white - gray) / 2)
    white_fraction = apply_ramp((image - local_gray) / local_contrast, 0.1, 0.88)
    return np.stack([parenchyma * (1 - white_fraction), parenchyma * white_fraction])


def apply_gray_prior(tissues: np.ndarray, gray_prior: np.ndarray, mni_points: np.ndarray, grid: Grid) -> np.ndarray:
    """Correct the two errors of an intensity-only segmentation, given each voxel's prior and position in MNI space.

    The thalamus and putamen have a higher intensity than cortex, so their gray fraction is raised. Meninges and the
    ventricle walls have the intensity of cortex, so thin sheets are removed where `gray_prior` is low too.
    """
    gray, white = tissues
    squared_radius = np.zeros_like(gray)
    for coordinates, center, radius in zip(mni_points, DEEP_CENTER_MM, DEEP_RADII_MM, strict=True):
        squared_radius += ((coordinates - center) / radius) ** 2
    deep_weight = apply_ramp(np.sqrt(squared_radius), 1.1, 0.9) * apply_ramp(gray_prior, 0.1, 0.25)
    reassigned = np.minimum(white, 2 * gray * deep_weight)
    gray, white = gray + reassigned, white - reassigned
    gray_density = np.maximum(smooth(gray, 2, grid), smooth(gray_prior, 2, grid))
    return np.stack([gray * apply_ramp(gray_density, 0.15, 0.3), white])


def _compute_pure_intensity(values: np.ndarray, edge_strength: np.ndarray) -> float:
    """Return the median over the quarter of a class that is least affected by partial volume."""
    return float(np.median(values[edge_strength <= np.quantile(edge_strength, 0.25)]))


def _compute_ventricle_intensity(image: np.ndarray, mask: np.ndarray, grid: Grid) -> float:
    """Return the mean of the darkest milliliter deep in the brain. The mean of all CSF depends on ventricle size."""
    deep_mask = ndimage.minimum_filter(mask, round(24 / grid.voxel_mm) + 1)
    return float(np.sort(smooth(image, 0.7, grid)[deep_mask])[: round(1 / grid.voxel_ml)].mean())


def _compute_relative_mean(image: np.ndarray, mask: np.ndarray, grid: Grid) -> np.ndarray:
    return compute_local_ratio(image * mask, mask, LOCAL_MEAN_SIGMA_MM, grid) / image[mask].mean()


def _fit_mixture(image: np.ndarray, mask: np.ndarray, priors: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Fit a smooth gain and three Gaussian classes by expectation-maximization. Return the gain and the means."""
    priors = np.stack([1 - priors.sum(axis=0), *priors]).clip(0) + 0.05
    bias = compute_local_ratio(image**2 * mask, image * mask, 30, grid)
    posteriors = priors / priors.sum(axis=0)
    numerator, denominator = np.zeros((2, *grid.shape), dtype=np.float32)
    for _ in range(12):
        values = image[mask] / bias[mask]
        for _ in range(2):
            totals = posteriors.sum(axis=1, keepdims=True)
            means = (posteriors * values).sum(axis=1, keepdims=True) / totals
            squares = (values - means) ** 2
            variances = (posteriors * squares).sum(axis=1, keepdims=True) / totals
            posteriors = priors * np.exp(np.maximum(squares / (-2 * variances), -40)) / np.sqrt(variances)
            posteriors /= posteriors.sum(axis=0)
        weights = posteriors[1:] * means[1:] / variances[1:]
        numerator[mask], denominator[mask] = weights.sum(axis=0) * values, (weights * means[1:]).sum(axis=0)
        bias *= compute_local_ratio(numerator, denominator, BIAS_SIGMA_MM, grid)
    return bias, means.ravel()
