"""Estimate the volume change of each tissue, as each visit's deviation from the subject's mean.

The model is linear in eleven smooth fields, which are fitted together:

- A volume change for each of gray matter, white matter and CSF. Their sum, weighted by the tissue fractions, is the
  divergence of a curl-free displacement. A tissue takes only its own change, so a growing ventricle displaces the
  caudate without enlarging it.
- A further change for gray and white matter around the hippocampus and amygdala, which those fields do not resolve.
- A stiff displacement in three axes, for what the tissues share.
- An advance of the surface between tissue and CSF, for sulci that are narrower than a voxel.
- A gain and an offset of the intensity.

The tissues' displacement is split by scale. Below `SPLIT_SIGMA_MM` it is local, and is computed once at full
resolution for a unit change of each tissue. Above, it is solved on the grid of the fields. Above `FLOW_SIGMA_MM` it
is left to the stiff displacement, from which the data cannot distinguish it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from atrophygraph.segmentation.anatomy import Anatomy
from atrophygraph.segmentation.fields import FIELD_VOXEL_MM, CosineBasis, solve_penalized
from atrophygraph.segmentation.grids import Grid, apply_ramp, compute_gradient, downsample, smooth, upsample
from atrophygraph.segmentation.nuisance import generate_blur_regressors, generate_contrast_regressors
from atrophygraph.segmentation.regression import BlockRegression

# Indices of the fields.
DISPLACEMENT, TISSUES, ADVANCE, INTENSITY = slice(0, 3), slice(3, 8), 8, slice(9, 11)
# Tuned: the penalties on each field's square and its squared first, second and third derivatives. Lower ones recover
# more of a small region's change, and raise its error.
PENALTIES = np.array(
    [
        *[(0, 0, 0, 200)] * 3,  # displacement
        (1e-5, 0.2, 0, 0),  # gray matter
        (1e-5, 0.5, 0, 0),  # white matter
        (1e-5, 0.01, 0, 0),  # CSF
        (1e-4, 0.02, 0, 0),  # medial temporal gray matter, in addition
        (1e-4, 0.02, 0, 0),  # medial temporal white matter, in addition
        (1e-5, 0.5, 0, 0),  # advance
        (0, 0, 100, 0),  # gain
        (0, 0, 100, 0),  # offset
    ],
    dtype=np.float32,
)
# The axis of the right amygdala and hippocampus in MNI space, and the distances from it at which their fields have
# weight 0 and 1.
MEDIAL_TEMPORAL_AXIS_MM, MEDIAL_TEMPORAL_RADII_MM = np.float32([(24, -2, -22), (27, -34, -7)]), (16, 10)
REFERENCE_CONTRAST = 0.7  # the contrast of white matter to CSF for which PENALTIES hold
MIN_WAVELENGTH_MM = 16
SPLIT_SIGMA_MM, FLOW_SIGMA_MM = 2.5, 12
# Tuned: with 0.55 mm, a change of contrast and blur biases the volumes by 0.5%.
SMOOTHING_SIGMA_MM = 0.8
ITERATION_COUNT = 40
# The wild bootstrap flips the sign of the residual in cubes of the first side. Precision is that of the gray matter in
# a cube of the second side, which holds about as much as an AAL region.
BOOTSTRAP_CUBE_MM, REGION_CUBE_MM, MIN_REGION_ML = 12, 28, 5
# Tuned on simulated rescans: the fit has absorbed part of the noise, so the residual understates it.
BOOTSTRAP_INFLATION = 1.6


@dataclass(frozen=True)
class VisitChange:
    """One visit's deviation from the mean.

    Attributes
    ----------
    fields : ndarray of shape (11, x, y, z)
    mismatch : float
        The root mean square of the residual, as a fraction of the white-matter intensity.
    variance : float
        The error variance of the relative deviation of a region's gray matter.
    """

    fields: np.ndarray
    mismatch: float
    variance: float


class ChangeModel:
    """The regression of a visit's difference from `anatomy.image`, inside `mask`, on the eleven fields."""

    def __init__(self, anatomy: Anatomy, mask: np.ndarray) -> None:
        grid, (csf, gray, white) = anatomy.grid, anatomy.intensities
        self.grid, self.block_side = grid, grid.get_factor(FIELD_VOXEL_MM)
        field_grid = grid.coarsen(self.block_side)
        self.basis = CosineBasis(field_grid, MIN_WAVELENGTH_MM, FLOW_SIGMA_MM)
        self.poisson_basis = CosineBasis(field_grid, 10, FLOW_SIGMA_MM)

        parenchyma = apply_ramp((anatomy.image - csf) / (gray - csf), 0.1, 0.9)
        surface = compute_surface_density(parenchyma, grid) * ndimage.binary_erosion(mask)
        # The volume that the surface gains is distributed over the tissue directly beneath it.
        self.surface_per_volume = smooth(surface, 1, grid) / (smooth(parenchyma * mask, 1, grid) + 0.02)
        medial_temporal = _compute_medial_temporal_weight(anatomy)
        fractions = _compute_class_fractions(anatomy.tissues)
        self.fractions = np.stack([*fractions, *(fractions[:2] * medial_temporal)])
        self.regression = _build_regression(anatomy, fractions, medial_temporal, surface * (gray - csf), mask)
        self.coarse_fractions = smooth(downsample(self.fractions, self.block_side), SPLIT_SIGMA_MM, field_grid)
        self.gray_ml = anatomy.tissues[0] * mask * grid.voxel_ml
        self.penalty_scale = ((white - csf) / REFERENCE_CONTRAST) ** 2

    def fit_visit(self, difference: np.ndarray, displacement: np.ndarray) -> VisitChange:
        """Fit a visit's `difference` from the mean, after a warp by `displacement`, which lies on the fields' grid."""
        difference = smooth(difference, SMOOTHING_SIGMA_MM, self.grid)
        applied = np.zeros((len(PENALTIES), *displacement.shape[1:]), dtype=np.float32)
        applied[DISPLACEMENT] = displacement
        force = self.regression.compute_force(difference) + self.regression.apply_hessian(applied)
        fields = self._solve(force, ITERATION_COUNT)
        fitted = self._add_flow(fields)
        return VisitChange(
            fields,
            self.regression.compute_residual_rms(difference, fitted - applied),
            self._estimate_variance(force - self.regression.apply_hessian(fitted)),
        )

    def compute_volume_ratios(self, fields: np.ndarray) -> np.ndarray:
        """Return the volume of the tissue in each voxel at a visit, relative to the mean."""
        divergence = sum(np.gradient(fields[axis], FIELD_VOXEL_MM, axis=axis) for axis in range(3))
        shared = divergence - smooth(self._compute_source(fields), FLOW_SIGMA_MM, self.basis.grid)
        change = np.einsum("t...,t...->...", self.fractions, upsample(fields[TISSUES], self.block_side))
        change += upsample(shared, self.block_side)
        change += upsample(fields[ADVANCE], self.block_side) * self.surface_per_volume
        return 1 + change.clip(-0.9, 0.9)

    def _compute_source(self, fields: np.ndarray) -> np.ndarray:
        return (self.coarse_fractions * fields[TISSUES]).sum(axis=0)

    def _add_flow(self, fields: np.ndarray) -> np.ndarray:
        """Return the coefficients of the regressors: `fields`, with the tissues' coarse flow in the displacement."""
        coefficients = fields.copy()
        coefficients[DISPLACEMENT] += self.poisson_basis.solve_poisson(self._compute_source(fields))
        return coefficients

    def _add_flow_adjoint(self, force: np.ndarray) -> np.ndarray:
        force = force.copy()
        force[TISSUES] += self.coarse_fractions * self.poisson_basis.solve_poisson_adjoint(force[DISPLACEMENT])
        return force

    def _solve(self, force: np.ndarray, iteration_count: int) -> np.ndarray:
        def apply_hessian(fields: np.ndarray) -> np.ndarray:
            return self._add_flow_adjoint(self.regression.apply_hessian(self._add_flow(fields)))

        penalty, preconditioner = self._penalty_and_preconditioner
        force = self._add_flow_adjoint(force)
        return solve_penalized(apply_hessian, force, penalty, preconditioner, self.basis, iteration_count)

    @cached_property
    def _penalty_and_preconditioner(self) -> tuple[np.ndarray, np.ndarray]:
        """The preconditioner inverts, for each cosine, the system of a brain that is the same in every block."""
        powers = [self.basis.laplacian**power for power in range(PENALTIES.shape[1])]
        penalty = self.penalty_scale * np.tensordot(PENALTIES, powers, 1)
        hessian = 0.5 * self.regression.hessian.mean(axis=-1, dtype=float)
        systems = hessian + np.moveaxis(penalty, 0, -1)[..., None] * np.eye(len(hessian))
        fractions = self.coarse_fractions[:, self.regression.block_mask]
        flow_gain = hessian[0, 0] * self.basis.laplacian * self.basis.inverse_laplacian**2
        systems[..., TISSUES, TISSUES] += np.multiply.outer(flow_gain, fractions @ fractions.T / fractions.shape[1])
        return penalty, np.moveaxis(np.linalg.inv(systems), (-2, -1), (0, 1)).astype(np.float32, order="C")

    def _estimate_variance(self, residual_force: np.ndarray) -> float:
        """Refit one wild-bootstrap sample of the residual, which keeps its local size and correlation."""
        cubes = _label_cubes(self.basis.grid, BOOTSTRAP_CUBE_MM)
        signs = np.random.default_rng(0).choice(np.float32([-1, 1]), cubes.max() + 1)
        fields = self._solve(residual_force * signs[cubes], ITERATION_COUNT // 2)
        error_ml = (self.compute_volume_ratios(fields) - 1) * self.gray_ml
        regions = _label_cubes(self.basis.grid, REGION_CUBE_MM).ravel()
        errors, volumes = (
            np.bincount(regions, downsample(values, self.block_side).ravel()) * self.block_side**3
            for values in (error_ml, self.gray_ml)
        )
        is_large = volumes >= min(MIN_REGION_ML, volumes.max())
        return float(np.mean(np.square(BOOTSTRAP_INFLATION * errors[is_large] / volumes[is_large])))


def fit_visits(model: ChangeModel, images: np.ndarray, displacements: np.ndarray) -> list[VisitChange]:
    """Fit every visit. The deviations sum to zero, so no visit is the reference."""
    mean = images.mean(axis=0)
    if len(images) == 2:
        change = model.fit_visit(images[0] - mean, displacements[0])
        return [change, VisitChange(-change.fields, change.mismatch, change.variance)]
    changes = [model.fit_visit(image - mean, field) for image, field in zip(images, displacements, strict=True)]
    mean_fields = np.mean([change.fields for change in changes], axis=0)
    return [VisitChange(change.fields - mean_fields, change.mismatch, change.variance) for change in changes]


def compute_scan_errors(variances: np.ndarray) -> np.ndarray:
    """Return each scan's own standard error, from the `variances` of the scans' deviations from their mean.

    Two scans cannot be told apart, and get the same error.
    """
    count = len(variances)
    if count == 2:
        return np.sqrt(2 * variances)
    own_variances = (variances - variances.sum() / (count * (count - 1))) * count / (count - 2)
    return np.sqrt(np.maximum(own_variances, variances / 4))


def compute_surface_density(fraction: np.ndarray, grid: Grid) -> np.ndarray:
    """Return surface area per volume. Differences are one-sided, since central ones miss a sulcus one voxel wide."""
    total = np.zeros_like(fraction)
    for axis in range(3):
        squares = np.square(ndimage.correlate1d(fraction, [-1, 1], axis))
        total += squares + np.roll(squares, -1, axis)
    return np.sqrt(total / 2) / grid.voxel_mm


def _compute_class_fractions(tissues: np.ndarray) -> np.ndarray:
    """Return the weights of gray matter, white matter and CSF in each voxel's volume change.

    A voxel that is half tissue changes as tissue: otherwise a growing ventricle would enlarge its own wall.
    """
    parenchyma = tissues.sum(axis=0)
    csf = apply_ramp(parenchyma, 0.5, 0)
    return np.stack([*(tissues * ((1 - csf) / np.maximum(parenchyma, 1e-6))), csf])


def _compute_medial_temporal_weight(anatomy: Anatomy) -> np.ndarray:
    factor, (start, end) = anatomy.grid.get_factor(2), MEDIAL_TEMPORAL_AXIS_MM
    x, y, z = anatomy.normalization.map_to_mni(anatomy.grid.coarsen(factor))
    offsets, axis = np.stack([abs(x), y, z], axis=-1) - start, end - start
    nearest = (offsets @ axis / (axis @ axis)).clip(0, 1)[..., None] * axis
    return upsample(apply_ramp(np.linalg.norm(offsets - nearest, axis=-1), *MEDIAL_TEMPORAL_RADII_MM), factor)


def _build_regression(
    anatomy: Anatomy,
    fractions: np.ndarray,
    medial_temporal: np.ndarray,
    advance_regressor: np.ndarray,
    mask: np.ndarray,
) -> BlockRegression:
    grid, image = anatomy.grid, anatomy.image
    # The negative gradient, by fourth-order differences: second-order ones would overstate every displacement.
    kernel = np.array([-1, 8, 0, -8, 1]) / (12 * grid.voxel_mm)
    slopes = np.stack([ndimage.correlate1d(image, kernel, axis) for axis in range(3)])
    inverse_laplacian = -CosineBasis(grid, high_pass_mm=SPLIT_SIGMA_MM).inverse_laplacian
    potentials = (fft.idctn(fft.dctn(tissue) * inverse_laplacian) for tissue in fractions[:2])
    flows = [np.einsum("a...,a...->...", slopes, compute_gradient(potential, grid)) for potential in potentials]
    *translations, gray, white, advance, mean = (
        smooth(regressor, SMOOTHING_SIGMA_MM, grid) for regressor in (*slopes, *flows, advance_regressor, image)
    )
    contrasts = [smooth(regressor, SMOOTHING_SIGMA_MM, grid) for regressor in generate_contrast_regressors(image)]
    local_regressors = [
        *translations,
        gray,
        white,
        -gray - white,
        gray * medial_temporal,
        white * medial_temporal,
        advance,
        mean,
        1 - mean,
    ]
    global_regressors = [*contrasts, *generate_blur_regressors(mean)]
    return BlockRegression(local_regressors, global_regressors, mask, grid.get_factor(FIELD_VOXEL_MM), INTENSITY)


def _label_cubes(grid: Grid, side_mm: float) -> np.ndarray:
    cube_indices = np.indices(grid.shape) // grid.get_factor(side_mm)
    return np.ravel_multi_index(tuple(cube_indices), cube_indices.max(axis=(1, 2, 3)) + 1)
