"""The volume that each voxel of a map shares with each region of an atlas."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from atrophygraph.atlas.label_image import Labels, read_labels
from atrophygraph.atlas.loader import Atlas
from atrophygraph.core.errors import InputError
from atrophygraph.io.nifti import Grid

ALIGNMENT_TOLERANCE = 1e-4  # a smaller off-axis term moves no voxel by more than a few hundredths of its size
CHUNK_VOXELS = 200_000  # atlas voxels processed at a time on an oblique grid
RUN_LENGTH = 32  # terms that are summed in single precision


class Integrator:
    """Multiplies float32 maps by an overlap matrix without copying them, and to about seven digits.

    Each region's row is cut into short runs, whose sums are then added in double precision. The runs are ordered by
    their first voxel, so that the product reads the map sequentially.
    """

    def __init__(self, overlap: sparse.csr_array) -> None:
        overlap = overlap.sorted_indices()
        run_starts = np.union1d(np.arange(0, overlap.nnz, RUN_LENGTH), overlap.indptr).astype(np.int32)
        parts = (overlap.data.astype(np.float32), overlap.indices.astype(np.int32), run_starts)
        order = np.argsort(overlap.indices[run_starts[:-1]])
        self._runs = sparse.csr_array(parts, (len(run_starts) - 1, overlap.shape[1]))[order]
        self._run_regions = np.searchsorted(overlap.indptr, run_starts[order], side="right") - 1
        self._region_count = overlap.shape[0]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._run_regions, self._runs @ values, self._region_count).astype(float)


def compute_overlap_matrix(atlas: Atlas, shape: Sequence[int], affine: np.ndarray) -> sparse.csr_array:
    """Return the mL that each region shares with each voxel of a grid.

    Parameters
    ----------
    atlas : Atlas
    shape : three ints
    affine : ndarray of shape (4, 4)
        From voxel indices to mm. It may flip, swap, rotate or shear the axes.

    Returns
    -------
    sparse array of shape (regions, voxels)
        Rows follow `atlas.regions`, and columns follow `values.ravel(order="F")`. Its product with a
        modulated map is the regional volumes. A row sums to the region's size where the grid covers it.
    """
    return compute_grid_overlap(read_atlas_labels(atlas), Grid(tuple(shape), np.asarray(affine, float)))


def read_atlas_labels(atlas: Atlas) -> Labels:
    """Read an atlas's label image, or reject an atlas that has none."""
    if atlas.image is None:
        raise InputError(
            f"the atlas {atlas.name} has no label image, so it serves tables of volumes only. "
            "For maps, choose an atlas with an image, such as aal90."
        )
    return read_labels(atlas.image, atlas.regions, atlas.ignored_labels)


def compute_grid_overlap(labels: Labels, grid: Grid) -> sparse.csr_array:
    """Compute `compute_overlap_matrix` from labels that are already read."""
    to_grid = np.linalg.solve(grid.affine, labels.grid.affine)
    is_aligned = np.count_nonzero(np.abs(to_grid[:3, :3]) > ALIGNMENT_TOLERANCE) == 3
    compute_fractions = _compute_aligned_fractions if is_aligned else _compute_oblique_fractions
    return compute_fractions(labels, grid.shape, to_grid) * labels.grid.voxel_ml


def _compute_aligned_fractions(labels: Labels, shape: tuple[int, ...], to_grid: np.ndarray) -> sparse.csr_array:
    """Boxes with parallel axes overlap by a product of three lengths, so two sparse products give every fraction."""
    axes = np.abs(to_grid[:3, :3]).argmax(axis=0)  # the grid's axis along each axis of the atlas
    axis_fractions = [
        _compute_axis_fractions(count, to_grid[axis, atlas_axis], to_grid[axis, 3], shape[axis])
        for atlas_axis, (axis, count) in enumerate(zip(axes, labels.grid.shape, strict=True))
    ]
    nx, ny, nz = labels.grid.shape
    region_count = len(labels.codes)
    slice_index, in_slice = np.divmod(labels.voxels, nx * ny)
    slices = sparse.csr_array(
        (np.ones(len(slice_index)), (labels.rows * nz + slice_index, in_slice)), (region_count * nz, nx * ny)
    )
    slice_mixing = sparse.kron(sparse.eye_array(region_count), axis_fractions[2].T, format="csr")
    fractions = slice_mixing @ (slices @ sparse.kron(axis_fractions[1], axis_fractions[0], format="csr"))
    strides = np.cumprod([1, *shape[:2]])[axes]
    mx, my, mz = (shape[axis] for axis in axes)
    slice_offsets = np.add.outer(np.arange(my) * strides[1], np.arange(mx) * strides[0]).ravel()
    plane_offsets = np.repeat(np.tile(np.arange(mz) * strides[2], region_count), np.diff(fractions.indptr))
    columns = slice_offsets[fractions.indices] + plane_offsets
    return sparse.csr_array((fractions.data, columns, fractions.indptr[::mz]), (region_count, np.prod(shape)))


def _compute_axis_fractions(count: int, step: float, start: float, size: int) -> sparse.csr_array:
    """Return the fraction of each of `count` atlas voxels in each of `size` map voxels, along one axis."""
    centres, half = start + step * np.arange(count)[:, None], abs(step) / 2
    edges = np.arange(size) - 0.5
    fractions = (np.minimum(centres + half, edges + 1) - np.maximum(centres - half, edges)) / abs(step)
    return sparse.csr_array(np.where(fractions > 1e-6, fractions, 0))


def _compute_oblique_fractions(labels: Labels, shape: tuple[int, ...], to_grid: np.ndarray) -> sparse.csr_array:
    """Rotate each atlas voxel about its centre to lie along the grid, where it meets at most eight voxels.

    An atlas voxel that is larger than the grid's is first cut into parts.
    """
    linear = to_grid[:3, :3]
    parts = np.ceil(np.linalg.norm(linear, axis=0) - 0.01).clip(1, 8).astype(int)
    widths = np.linalg.norm(linear / parts, axis=1).clip(max=1)[:, None]
    offsets = linear @ ((np.indices(parts).reshape(3, -1) + 0.5) / parts[:, None] - 0.5) + to_grid[:3, 3:]
    order = np.argsort(labels.rows, kind="stable")
    indices, rows = labels.get_indices()[:, order], labels.rows[order]
    step = max(1, CHUNK_VOXELS // offsets.shape[1])
    blocks = []
    for start in range(0, len(rows), step):
        centres = ((linear @ indices[:, start : start + step])[:, :, None] + offsets[:, None]).reshape(3, -1)
        region_rows = np.repeat(rows[start : start + step], offsets.shape[1])
        blocks.append(_sum_box_fractions(centres, widths, region_rows, len(labels.codes), shape).tocoo())
    data, row, col = (np.concatenate([getattr(block, part) for block in blocks]) for part in ("data", "row", "col"))
    return sparse.csr_array((data / offsets.shape[1], (row, col)), blocks[0].shape)


def _sum_box_fractions(
    centres: np.ndarray, widths: np.ndarray, region_rows: np.ndarray, region_count: int, shape: tuple[int, ...]
) -> sparse.csr_array:
    """Sum, for each region, the fractions of its boxes in the voxels of the grid."""
    lower_edges = centres - widths / 2 + 0.5
    first = np.floor(lower_edges).astype(np.int64)
    in_first = np.minimum((first + 1 - lower_edges) / widths, 1)
    sizes, strides = np.array(shape)[:, None], np.cumprod([1, *shape[:2]])[:, None]
    ends = [(first, in_first), (first + 1, 1 - in_first)]
    fractions = [fraction * ((index >= 0) & (index < sizes)) for index, fraction in ends]
    flat_offsets = [index.clip(0, sizes - 1) * strides for index, _ in ends]
    corners = list(itertools.product((0, 1), repeat=3))
    data = np.stack([fractions[i][0] * fractions[j][1] * fractions[k][2] for i, j, k in corners], axis=1).ravel()
    columns = np.stack(
        [flat_offsets[i][0] + flat_offsets[j][1] + flat_offsets[k][2] for i, j, k in corners], axis=1
    ).ravel()
    boxes = sparse.csr_array((data, columns, np.arange(0, len(data) + 1, 8)), (len(region_rows), np.prod(shape)))
    membership = sparse.csr_array(
        (np.ones(len(region_rows)), (region_rows, np.arange(len(region_rows)))), (region_count, len(region_rows))
    )
    return membership @ boxes
