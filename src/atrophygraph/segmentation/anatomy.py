"""Segment one brain and normalize it to MNI space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from atrophygraph.segmentation.grids import (
    Grid,
    Image,
    compute_correlation,
    dilate,
    downsample,
    smooth,
    unmask,
    upsample,
)
from atrophygraph.segmentation.template import MAP_GRID, Normalization, fit_normalization, load_template
from atrophygraph.segmentation.tissues import Intensities, apply_gray_prior, compute_tissue_fractions


@dataclass(frozen=True)
class Anatomy:
    """A segmented brain.

    Attributes
    ----------
    image : ndarray
        The bias-corrected brain on `grid`.
    tissues : ndarray of shape (2, x, y, z)
        The gray- and white-matter fractions.
    template_fit : float
        The correlation of the gray matter with the warped template's.
    """

    grid: Grid
    image: np.ndarray
    intensities: Intensities
    mask: np.ndarray
    tissues: np.ndarray
    normalization: Normalization
    template_fit: float

    def compute_modulated_maps(self, volume_ratios: np.ndarray | float = 1) -> np.ndarray:
        """Return `tissues` times `volume_ratios` on `MAP_GRID`, modulated, with shape (2, x, y, z)."""
        support, points, jacobian = self._map_sampling
        tissues = (Image(tissue, self.grid.affine).blur(0.5) for tissue in self.tissues * volume_ratios)
        return unmask(np.stack([tissue.sample(points) * jacobian for tissue in tissues]), support)

    def warp_mask_to_mni(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` on `MAP_GRID`. Voxels that map outside `grid` are False."""
        return Image(mask.astype(np.uint8), self.grid.affine).sample(self._map_transform[0], order=0) > 0

    @cached_property
    def _map_transform(self) -> tuple[np.ndarray, np.ndarray]:
        return self.normalization.map_to_subject(MAP_GRID)

    @cached_property
    def _map_sampling(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points, jacobian = self._map_transform
        support = dilate(self.warp_mask_to_mni(self.mask), 2)
        return support, points[:, support], jacobian[support].clip(0)


def build_anatomy(
    image: np.ndarray, mask: np.ndarray, intensities: Intensities, grid: Grid, affine: np.ndarray
) -> Anatomy:
    """Segment the bias-corrected `image` inside `mask`. `affine` maps MNI space to `grid`."""
    tissues = compute_tissue_fractions(image, mask, intensities, grid)
    normalization = fit_normalization(tissues, grid, affine)
    mni_points, factor = normalization.map_to_mni(grid), grid.get_factor(2)
    gray_prior = load_template("gm").sample(downsample(mni_points, factor))
    tissues = apply_gray_prior(tissues, upsample(gray_prior, factor), mni_points, grid)
    subject, template = smooth(np.stack([downsample(tissues[0], factor), gray_prior]), 1.4, grid.coarsen(factor))
    coarse_mask = downsample(mask, factor) > 0.5
    template_fit = compute_correlation(subject[coarse_mask], template[coarse_mask])
    return Anatomy(grid, image, intensities, mask, tissues, normalization, template_fit)
