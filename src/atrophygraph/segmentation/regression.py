"""A voxelwise linear regression whose coefficients vary from block to block."""

from collections.abc import Sequence

import numpy as np

from atrophygraph.segmentation.grids import downsample, unmask


class BlockRegression:
    """The normal equations for an image as a sum of regressors, inside `mask`.

    A local regressor has one coefficient for each cube of `block_side` voxels: a field. A global regressor has one in
    all, and is projected out. Every sum over voxels is taken once, so that an iterative solver touches only blocks.
    The global regressors are made orthogonal to the local ones at the indices `unpenalized`, whose fields may take any
    constant value. That leaves the fit unchanged, and speeds up the solver.
    """

    def __init__(
        self,
        local_regressors: Sequence[np.ndarray],
        global_regressors: Sequence[np.ndarray],
        mask: np.ndarray,
        block_side: int,
        unpenalized: slice,
    ) -> None:
        self.block_mask = downsample(mask, block_side) > 0
        corners = np.ravel_multi_index(tuple(np.array(np.nonzero(self.block_mask)) * block_side), mask.shape)
        offsets = np.ravel_multi_index(tuple(np.indices((block_side,) * 3).reshape(3, -1)), mask.shape)
        self._voxel_indices = np.add.outer(corners, offsets)
        self._weights = mask.take(self._voxel_indices) / np.float32(block_side**1.5)
        # Shapes: (blocks, local regressors, voxels of a block) and (blocks, global regressors, voxels of a block).
        self._local = np.stack([self._gather(regressor) for regressor in local_regressors], axis=1)
        nuisance = np.stack([self._gather(regressor).ravel() for regressor in global_regressors])
        constants = self._local[:, unpenalized].transpose(1, 0, 2).reshape(-1, nuisance.shape[1])
        nuisance -= np.linalg.solve(constants @ constants.T, constants @ nuisance.T).T @ constants
        variances, axes = np.linalg.eigh(nuisance @ nuisance.T)
        whitening = axes / np.sqrt(np.maximum(variances, 1e-6 * variances.max()))
        self._global = whitening.T @ nuisance
        self.hessian = np.ascontiguousarray((self._local @ self._local.mT).transpose(1, 2, 0))
        self._coupling = np.stack([self._correlate(row.reshape(self._weights.shape)).ravel() for row in self._global])

    def compute_force(self, image: np.ndarray) -> np.ndarray:
        """Return the right side of the normal equations for `image`, with shape (local regressors, x, y, z)."""
        return unmask(self._correlate(self._project_out(self._gather(image))), self.block_mask)

    def apply_hessian(self, fields: np.ndarray) -> np.ndarray:
        """Return the left side of the normal equations for `fields`, of shape (local regressors, x, y, z)."""
        coefficients = self._select_blocks(fields)
        product = np.einsum("abn,bn->an", self.hessian, coefficients)
        product -= (self._coupling @ coefficients.ravel() @ self._coupling).reshape(product.shape)
        return unmask(product, self.block_mask)

    def compute_residual_rms(self, image: np.ndarray, fields: np.ndarray) -> float:
        """Return the root mean square of the part of `image` that `fields` and the global regressors leave."""
        residual = self._project_out(self._gather(image) - np.vecmat(self._select_blocks(fields).T, self._local))
        return float(np.linalg.norm(residual) / np.linalg.norm(self._weights))

    def _gather(self, image: np.ndarray) -> np.ndarray:
        return image.take(self._voxel_indices) * self._weights

    def _select_blocks(self, fields: np.ndarray) -> np.ndarray:
        return np.stack([field[self.block_mask] for field in fields])

    def _correlate(self, voxels: np.ndarray) -> np.ndarray:
        return np.matvec(self._local, voxels).T

    def _project_out(self, voxels: np.ndarray) -> np.ndarray:
        return voxels - (self._global @ voxels.ravel() @ self._global).reshape(voxels.shape)
