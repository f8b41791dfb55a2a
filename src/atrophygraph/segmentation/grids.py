"""Images on voxel grids: resampling, smoothing and derivatives. Lengths are in mm, and arrays are float32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Grid:
    """A box of cubic voxels with RAS axes. `origin` is the center of its first voxel."""

    origin: tuple[float, ...]
    shape: tuple[int, ...]
    voxel_mm: float

    @classmethod
    def from_bounds(cls, lower: np.ndarray, upper: np.ndarray, voxel_mm: float) -> Self:
        """Return a grid that covers two corners, with sides that are multiples of 4."""
        start = np.floor(lower / voxel_mm)
        sides = 4 * np.ceil((upper / voxel_mm - start + 1) / 4).astype(int)
        return cls(tuple((start * voxel_mm).tolist()), tuple(sides.tolist()), voxel_mm)

    @property
    def affine(self) -> np.ndarray:
        """The matrix from voxel indices to mm."""
        matrix = np.diag([self.voxel_mm] * 3 + [1.0])
        matrix[:3, 3] = self.origin
        return matrix

    @property
    def voxel_ml(self) -> float:
        return self.voxel_mm**3 / 1000

    def get_points(self, mask: np.ndarray | None = None) -> np.ndarray:
        """Return the position of every voxel, with shape (3, x, y, z), or of those in `mask`, with shape (3, n)."""
        indices = np.indices(self.shape, np.float32) if mask is None else np.array(np.nonzero(mask), np.float32)
        return transform_points(self.affine, indices)

    def coarsen(self, factor: int) -> Grid:
        """Return the grid of the result of `downsample`."""
        origin = tuple(start + self.voxel_mm * (factor - 1) / 2 for start in self.origin)
        return Grid(origin, tuple(side // factor for side in self.shape), self.voxel_mm * factor)

    def get_factor(self, voxel_mm: float) -> int:
        """Return the factor that coarsens this grid to `voxel_mm`."""
        return round(voxel_mm / self.voxel_mm)


@dataclass(frozen=True)
class Image:
    """Voxel values and the matrix from their indices to mm."""

    data: np.ndarray
    affine: np.ndarray

    @property
    def voxel_sizes(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def sample(self, points: np.ndarray, order: int = 1) -> np.ndarray:
        """Interpolate at `points` of shape (3, ...) with a spline of `order`. Outside the image the value is zero."""
        indices = transform_points(np.linalg.inv(self.affine), points)
        data = ndimage.spline_filter(self.data, order, np.float32) if order > 1 else self.data
        return ndimage.map_coordinates(data, indices, order=order, output=np.float32, prefilter=False)

    def resample(self, grid: Grid, mask: np.ndarray | None = None) -> np.ndarray:
        """Interpolate linearly on `grid`, without antialiasing. Outside `mask` the result is zero."""
        if mask is not None:
            return unmask(self.sample(grid.get_points(mask)), mask)
        matrix = np.linalg.solve(self.affine, grid.affine)[:3]
        return ndimage.affine_transform(self.data, matrix, output_shape=grid.shape, output=np.float32, order=1)

    def blur(self, sigma_mm: float | np.ndarray) -> Image:
        sigmas = sigma_mm / self.voxel_sizes
        return Image(ndimage.gaussian_filter(self.data, sigmas, output=np.float32, truncate=3), self.affine)

    def pull_back(self, matrix: np.ndarray) -> Image:
        """Return the image whose value at x is this image's value at `matrix` x. No voxel is resampled."""
        return Image(self.data, np.linalg.solve(matrix, self.affine))

    def crop(self, lower: np.ndarray, upper: np.ndarray) -> Image:
        """Return a view of the voxels between the indices `lower` and `upper`, which may lie outside the image."""
        start, stop = np.floor(lower).clip(0).astype(int), np.ceil(upper).astype(int) + 1
        affine = self.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ start
        return Image(self.data[tuple(map(slice, start, stop, strict=True))], affine)

    def get_field_of_view(self, inset_mm: float = 0) -> Image:
        """Return an image that is 1 in the box of the voxel centers, less `inset_mm` on each side, and 0 outside."""
        inset = inset_mm / self.voxel_sizes
        to_indices = np.diag([*(np.array(self.data.shape) - 1 - 2 * inset), 1])
        to_indices[:3, 3] = inset
        return Image(np.ones((2, 2, 2), dtype=np.float32), self.affine @ to_indices)

    def get_nonzero_points(self) -> np.ndarray:
        """Return the positions of the nonzero voxels, with shape (3, n)."""
        return transform_points(self.affine, np.array(np.nonzero(self.data), dtype=np.float32))


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4 x 4 `matrix` to `points` of shape (3, ...)."""
    matrix = matrix.astype(np.float32)
    transformed = matrix[:3, :3] @ points.reshape(3, -1)
    transformed += matrix[:3, 3:]
    return transformed.reshape(points.shape)


def unmask(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the array that holds `values`, of shape (..., n), inside `mask` and zero outside."""
    data = np.zeros((*values.shape[:-1], *mask.shape), dtype=np.float32)
    for volume, row in zip(data.reshape(-1, *mask.shape), values.reshape(-1, values.shape[-1]), strict=True):
        volume[mask] = row
    return data


def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate `mask` by a cube of `radius` voxels."""
    mask = mask.copy()
    for axis in list(range(3)) * radius:  # faster than `ndimage.maximum_filter`, which converts to float
        slabs = np.moveaxis(mask, axis, 0)
        slabs[1:] |= slabs[:-1]
        slabs[:-1] |= slabs[1:]
    return mask


def apply_separable(data: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each of the last three axes of `data` by its matrix, of shape (output size, input size)."""
    *channels, x_size, y_size, z_size = data.shape
    x_matrix, y_matrix, z_matrix = (matrix.astype(np.float32, copy=False) for matrix in matrices)
    data = data.astype(np.float32, copy=False).reshape(-1, z_size) @ z_matrix.T
    data = y_matrix @ data.reshape(-1, y_size, len(z_matrix))
    data = x_matrix @ data.reshape(-1, x_size, len(y_matrix) * len(z_matrix))
    return data.reshape(*channels, len(x_matrix), len(y_matrix), len(z_matrix))


def smooth(data: np.ndarray, sigma_mm: float, grid: Grid) -> np.ndarray:
    """Apply a Gaussian along the last three axes."""
    return ndimage.gaussian_filter(data, sigma_mm / grid.voxel_mm, axes=(-3, -2, -1), truncate=3, output=np.float32)


def downsample(data: np.ndarray, factor: int) -> np.ndarray:
    """Average cubes of `factor` voxels a side, along the last three axes."""
    if factor == 1:
        return data.astype(np.float32)
    for axis in (-3, -2, -1):
        slabs = np.moveaxis(data, axis, 0)
        total = np.add(slabs[::factor], slabs[1::factor], dtype=np.float32)
        for start in range(2, factor):
            total += slabs[start::factor]
        data = np.moveaxis(total, 0, axis)
    return np.ascontiguousarray(data) / np.float32(factor**3)


def upsample(data: np.ndarray, factor: int) -> np.ndarray:
    """Interpolate linearly from a downsampled grid back to the full one, along the last three axes."""
    if factor == 1:
        return data.astype(np.float32)
    grid = Grid((0, 0, 0), tuple(side * factor for side in data.shape[-3:]), 1)
    return regrid(data, grid.coarsen(factor), grid)


def regrid(data: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Interpolate the last three axes linearly, with antialiasing. Beyond `source` the edge values continue."""
    width_mm, matrices = max(source.voxel_mm, target.voxel_mm), []
    for axis in range(3):
        old, new = (grid.origin[axis] + grid.voxel_mm * np.arange(grid.shape[axis]) for grid in (source, target))
        weights = (width_mm - np.abs(new.clip(old[0], old[-1])[:, None] - old)).clip(0)
        matrices.append(weights / weights.sum(axis=1, keepdims=True))
    return apply_separable(data, matrices)


def compute_local_ratio(numerator: np.ndarray, denominator: np.ndarray, sigma_mm: float, grid: Grid) -> np.ndarray:
    """Divide two sums over a wide Gaussian window. Far from any data the ratio tends to that of the totals."""
    factor = grid.get_factor(4)
    sums = downsample(numerator, factor), downsample(denominator, factor)
    upper, lower = (smooth(part, sigma_mm, grid.coarsen(factor)) + 1e-3 * part.mean() for part in sums)
    return upsample(upper / lower, factor)


def compute_gradient(data: np.ndarray, grid: Grid) -> np.ndarray:
    """Return central differences per mm, with shape (3, x, y, z)."""
    return np.stack(np.gradient(data, grid.voxel_mm))


def compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation of two arrays of one shape."""
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def apply_ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    """Map `zero_at` to 0 and `one_at` to 1 linearly, and clip to that range."""
    return ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
