"""Smooth fields in a cosine basis, and displacement fields of shape (3, x, y, z) in mm."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from atrophygraph.segmentation.grids import Grid, apply_separable, compute_gradient, downsample

FIELD_VOXEL_MM = 4
SQUARING_COUNT = 4


class CosineBasis:
    """The orthonormal cosines on `grid` whose wavelength along each axis exceeds `min_wavelength_mm`.

    A roughness penalty is diagonal in this basis: `laplacian` holds each cosine's squared wavenumber, which is its
    mean squared gradient, so that `laplacian**2` penalizes curvature and `laplacian**3` third derivatives.
    With `high_pass_mm`, `inverse_laplacian` first subtracts from its argument a Gaussian smoothing of that sigma.
    """

    def __init__(self, grid: Grid, min_wavelength_mm: float = 0, high_pass_mm: float | None = None) -> None:
        self.grid = grid
        self.cosines, self.sines, wavenumbers = [], [], []
        for side in grid.shape:
            orders = np.arange(round(side * 2 * grid.voxel_mm / max(min_wavelength_mm, 2 * grid.voxel_mm)))
            phases = np.pi * np.outer(np.arange(side) + 0.5, orders) / side
            scales = np.sqrt(np.where(orders == 0, 1, 2) / side)
            wavenumbers.append(np.pi * orders / (side * grid.voxel_mm))
            self.cosines.append((scales * np.cos(phases)).astype(np.float32))
            self.sines.append((scales * np.sin(phases) * wavenumbers[-1]).astype(np.float32))
        self.laplacian = np.asarray(sum(np.square(axis) for axis in np.ix_(*wavenumbers)), dtype=np.float32)
        self.inverse_laplacian = 1 / np.where(self.laplacian > 0, self.laplacian, np.inf)
        if high_pass_mm is not None:
            self.inverse_laplacian *= -np.expm1(self.laplacian * (-(high_pass_mm**2) / 2))

    def synthesize(self, coefficients: np.ndarray) -> np.ndarray:
        return apply_separable(coefficients, self.cosines)

    def analyze(self, fields: np.ndarray) -> np.ndarray:
        return apply_separable(fields, [matrix.T for matrix in self.cosines])

    def solve_poisson(self, source: np.ndarray) -> np.ndarray:
        """Return the curl-free displacement whose divergence is `source`, minus its mean or low-pass part."""
        potential = self.analyze(source) * self.inverse_laplacian
        return np.stack([apply_separable(potential, self._get_derivative_matrices(axis)) for axis in range(3)])

    def solve_poisson_adjoint(self, force: np.ndarray) -> np.ndarray:
        """Apply the transpose of `solve_poisson`."""
        potential = np.zeros_like(self.laplacian)
        for axis, component in enumerate(force):
            potential += apply_separable(component, [matrix.T for matrix in self._get_derivative_matrices(axis)])
        return self.synthesize(potential * self.inverse_laplacian)

    def _get_derivative_matrices(self, axis: int) -> list[np.ndarray]:
        return [*self.cosines[:axis], self.sines[axis], *self.cosines[axis + 1 :]]


def solve_penalized(
    apply_hessian: Callable[[np.ndarray], np.ndarray],
    force: np.ndarray,
    penalty: np.ndarray,
    preconditioner: np.ndarray,
    basis: CosineBasis,
    iteration_count: int,
    initial: np.ndarray | None = None,
) -> np.ndarray:
    """Solve `(hessian + penalty) fields = force` by preconditioned conjugate gradients.

    Parameters
    ----------
    apply_hessian : callable
        Multiplies fields of shape (n, x, y, z) by the Hessian of the data term.
    force, initial : ndarray of shape (n, x, y, z)
    penalty : ndarray
        The penalty of each field and cosine of `basis`.
    preconditioner : ndarray of shape (n, n, ...)
        For each cosine, an approximate inverse of the system.
    """
    right_side = basis.analyze(force)
    shape, size = right_side.shape, right_side.size

    def apply_system(vector: np.ndarray) -> np.ndarray:
        coefficients = vector.reshape(shape)
        return (basis.analyze(apply_hessian(basis.synthesize(coefficients))) + penalty * coefficients).ravel()

    def apply_preconditioner(vector: np.ndarray) -> np.ndarray:
        return np.einsum("ab...,b...->a...", preconditioner, vector.reshape(shape)).ravel()

    solution, _ = cg(
        LinearOperator((size, size), apply_system, dtype=np.float32),
        right_side.ravel(),
        None if initial is None else basis.analyze(initial).ravel(),
        maxiter=iteration_count,
        M=LinearOperator((size, size), apply_preconditioner, dtype=np.float32),
    )
    return basis.synthesize(solution.reshape(shape))


def update_displacement(
    field: np.ndarray, gradients: np.ndarray, residuals: np.ndarray, penalty: np.ndarray, basis: CosineBasis
) -> np.ndarray:
    """Take one Gauss-Newton step of a nonlinear registration, and return the new `field`.

    `gradients` (channels, 3, x, y, z) and `residuals` (channels, x, y, z), fixed minus moving, may lie on a finer
    grid than `field`.
    """
    factor = residuals.shape[-1] // field.shape[-1]
    hessian = downsample(np.einsum("ca...,cb...->ab...", gradients, gradients), factor)

    def apply_hessian(fields: np.ndarray) -> np.ndarray:
        return np.einsum("ab...,b...->a...", hessian, fields)

    force = downsample(np.einsum("ca...,c...->a...", gradients, residuals), factor) + apply_hessian(field)
    preconditioner = np.multiply.outer(np.eye(3, dtype=np.float32), 1 / (penalty + 0.1 * np.trace(hessian).mean()))
    return solve_penalized(apply_hessian, force, penalty, preconditioner, basis, 8, field)


def warp_channels(channels: np.ndarray, field: np.ndarray, grid: Grid) -> np.ndarray:
    """Return each channel's value at x + field(x), by linear interpolation."""
    indices = np.indices(grid.shape, dtype=np.float32) + field / grid.voxel_mm
    return np.stack([ndimage.map_coordinates(channel, indices, order=1, mode="nearest") for channel in channels])


def integrate_velocity(velocity: np.ndarray, grid: Grid) -> np.ndarray:
    """Integrate a stationary velocity over unit time, by scaling and squaring, to an invertible displacement."""
    field = velocity / 2**SQUARING_COUNT
    for _ in range(SQUARING_COUNT):
        field = field + warp_channels(field, field, grid)
    return field


def compute_jacobian(field: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the Jacobian determinant of x -> x + field(x) at each voxel."""
    rows = [compute_gradient(component, grid) for component in field]
    for axis, row in enumerate(rows):
        row[axis] += 1
    (a, b, c), (d, e, f), (g, h, i) = rows
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
