"""Simulated rescans of a head, with known change, for tests and benchmarks.

A field is a pull-back displacement in mm: the changed head's value at x is the original's at x + field(x).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.linalg import expm

from atrophygraph.segmentation.anatomy import Anatomy
from atrophygraph.segmentation.fields import CosineBasis, compute_jacobian, warp_channels
from atrophygraph.segmentation.grids import Grid, Image, apply_ramp, compute_gradient, smooth, transform_points
from atrophygraph.segmentation.linear import RIGID


@dataclass(frozen=True)
class Scanner:
    """What an acquisition adds to a head.

    Attributes
    ----------
    rotation_degrees, translation_mm : float
        The largest rotation about each axis, and translation along it.
    noise : float
        Rician noise, as a fraction of the white-matter intensity.
    bias : float
        The standard deviation of the log of a smooth gain.
    gamma : float
        The exponent that changes contrast.
    blur_mm : tuple
        The standard deviation of a Gaussian along each voxel axis.
    ghost : float
        The amplitude of a copy of the head, shifted by half the field of view.
    scale : tuple
        The magnification along each axis.
    """

    rotation_degrees: float = 4
    translation_mm: float = 4
    noise: float = 0.03
    bias: float = 0.08
    gamma: float = 1
    blur_mm: tuple[float, float, float] = (0, 0, 0)
    ghost: float = 0
    scale: tuple[float, float, float] = (1, 1, 1)


STEADY = Scanner()
CHANGED = Scanner(gamma=1.15, blur_mm=(0.4, 0.7, 0.5), ghost=0.03)


def simulate_rescan(head: Image, rng: np.random.Generator, scanner: Scanner = STEADY) -> Image:
    """Scan `head` again, on the same grid."""
    shape = head.data.shape
    limits = np.repeat([np.radians(scanner.rotation_degrees), scanner.translation_mm], 3)
    centered = head.affine.copy()
    centered[:3, 3] = -head.affine[:3, :3] @ (np.array(shape) / 2)
    motion = expm(np.tensordot(rng.uniform(-limits, limits), RIGID, 1)) / [*scanner.scale, 1]
    data = ndimage.affine_transform(head.data, np.linalg.solve(centered, motion @ centered)[:3], order=3).clip(0)
    white = float(np.quantile(data[tuple(slice(side // 3, 2 * side // 3) for side in shape)], 0.85))
    data = Image((data / white) ** scanner.gamma, head.affine).blur(np.array(scanner.blur_mm)).data
    data *= np.exp(scanner.bias * _draw_smooth_noise(shape, rng))
    data += scanner.ghost * np.roll(data, shape[1] // 2, axis=1)
    real, imaginary = scanner.noise * rng.standard_normal((2, *shape), dtype=np.float32)
    return Image(500 * np.hypot(data + real, imaginary), head.affine)


def reslice_head(head: Image, voxel_mm: Sequence[float], shape: Sequence[int], pitch_degrees: float = 0) -> Image:
    """Return `head`, pitched, in another field of view with the same center. The affine does not record the pitch."""
    affine = np.diag([*voxel_mm, 1.0])
    affine[:3, 3] = -np.multiply(voxel_mm, shape) / 2
    pose = expm(np.radians(pitch_degrees) * RIGID[2])
    pose[:3, 3] = transform_points(head.affine, np.array(head.data.shape) / 2)
    antialiased = head.blur(0.4 * np.sqrt(np.maximum(np.square(voxel_mm) - head.voxel_sizes**2, 0)))
    points = transform_points(pose @ affine, np.indices(shape, dtype=np.float32))
    return Image(antialiased.sample(points, 3).clip(0), affine)


def deform_head(head: Image, field: np.ndarray, grid: Grid) -> Image:
    """Apply `field`, which lies on `grid`, to the voxels of `head` inside that grid."""
    points = transform_points(head.affine, np.indices(head.data.shape, dtype=np.float32))
    inside = Image(np.ones(grid.shape, np.uint8), grid.affine).sample(points, order=0) > 0
    points = points[:, inside]
    offsets = [Image(component, grid.affine).sample(points) for component in field]
    data = head.data.copy()
    data[inside] = head.sample(points + offsets, 3).clip(0)
    return Image(data, head.affine)


def compute_true_ratios(field: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the factor by which `field` multiplies the volume of each voxel of the original head."""
    return warp_channels(1 / compute_jacobian(field, grid)[None], -field, grid)[0]


def build_contraction_field(grid: Grid, center: np.ndarray, sigma_mm: float, loss: float) -> np.ndarray:
    """Return the field that removes the fraction `loss` of the volume at `center`, and decays like a Gaussian."""
    offsets = grid.get_points() - np.reshape(center, (3, 1, 1, 1)).astype(np.float32)
    return offsets * np.exp(-np.square(offsets).sum(axis=0) / (2 * sigma_mm**2)) * ((1 - loss) ** (-1 / 3) - 1)


def build_thinning_field(anatomy: Anatomy, loss: np.ndarray) -> np.ndarray:
    """Return the field that removes the fraction `loss` of gray matter alone, and adds its volume to nearby CSF."""
    lost, csf = loss * anatomy.tissues[0], (1 - anatomy.tissues.sum(axis=0)) ** 2
    gained = csf * smooth(lost / (smooth(csf, 4, anatomy.grid) + 1e-3), 4, anatomy.grid)
    return _build_intracranial_field(lost - gained, anatomy)


def build_ventricle_field(anatomy: Anatomy, growth: float) -> np.ndarray:
    """Return the field that enlarges the lateral ventricles by the fraction `growth`, at the cost of the outer CSF."""
    x, y, z = anatomy.normalization.map_to_mni(anatomy.grid)
    csf = (1 - anatomy.tissues.sum(axis=0)) ** 2 * anatomy.mask
    ventricles = (csf > 0.8) & ((abs(x) > 2) & (abs(x) < 34) & (y > -60) & (y < 32) & (z > 0) & (z < 32))
    outer_csf = csf * ~ndimage.minimum_filter(anatomy.mask, round(12 / anatomy.grid.voxel_mm) + 1)
    return _build_intracranial_field(growth * (outer_csf * ventricles.sum() / outer_csf.sum() - ventricles), anatomy)


def build_retreat_field(anatomy: Anatomy, depth_mm: np.ndarray) -> np.ndarray:
    """Return the field that moves the pial surface inward along its normal by about `depth_mm`. It solves no PDE."""
    sigma_mm = 1.2 * anatomy.grid.voxel_mm
    normals = -compute_gradient(smooth(anatomy.tissues.sum(axis=0), sigma_mm, anatomy.grid), anatomy.grid)
    return normals * depth_mm * float(sigma_mm * np.sqrt(2 * np.pi))


def erode_surface(head: Image, anatomy: Anatomy, depth_mm: float) -> tuple[Image, np.ndarray]:
    """Turn the outer `depth_mm` of gray matter into CSF, without a warp. Also return the true volume ratios."""
    parenchyma = apply_ramp(anatomy.tissues.sum(axis=0), 0.3, 0.7)
    squares = [np.diff(parenchyma, axis=axis, **{end: 0}) ** 2 for axis in range(3) for end in ("prepend", "append")]
    surface = np.sqrt(np.sum(squares, axis=0, dtype=np.float32) / 2) / anatomy.grid.voxel_mm
    lost, (csf, gray, _) = np.minimum(depth_mm * surface, anatomy.tissues[0]), anatomy.intensities
    attenuation = Image(lost * (gray - csf) / np.maximum(anatomy.image, csf), anatomy.grid.affine)
    points = transform_points(head.affine, np.indices(head.data.shape, dtype=np.float32))
    eroded = Image(head.data * (1 - attenuation.sample(points)), head.affine)
    return eroded, 1 - lost / np.maximum(anatomy.tissues[0], 1e-6)


def _build_intracranial_field(divergence: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Solve Poisson's equation, and taper the result to zero outside the brain mask, since the skull is rigid."""
    taper = apply_ramp(smooth(anatomy.mask, 2, anatomy.grid), 0.1, 0.45)
    return CosineBasis(anatomy.grid).solve_poisson(divergence) * taper


def _draw_smooth_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Sum cosines of up to three half periods along each axis, scaled to a standard deviation of 1."""
    cosines = [np.cos(np.pi * np.outer(np.arange(4), np.linspace(0, 1, side))) for side in shape]
    amplitudes = rng.standard_normal((4, 4, 4)) / (1 + np.indices((4, 4, 4)).sum(axis=0))
    noise = np.einsum("ijk,ix,jy,kz->xyz", amplitudes, *cosines, optimize=True).astype(np.float32)
    return (noise - noise.mean()) / noise.std()
