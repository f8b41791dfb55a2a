"""Operations on the small symmetric matrices of the trajectory model."""

import numpy as np
from scipy.linalg import lapack

from atrophygraph.discovery.proxy import constants


def add_to_diagonal(matrix: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """Add `values` to the diagonal of `matrix`, in place, and return it."""
    matrix.flat[:: len(matrix) + 1] += values
    return matrix


def invert_cholesky_factor(matrix: np.ndarray) -> np.ndarray:
    """Return the lower triangular R for which `R.T @ R` is the inverse of the positive definite `matrix`."""
    if not matrix.size:
        return matrix
    factor, status = lapack.dpotrf(matrix.T, lower=True)
    if status:  # rounding has made collinear terms indefinite
        factor = np.linalg.cholesky(matrix + np.diag(constants.MIN_VARIANCE * matrix.diagonal()))
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def project_out(loadings: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return the matrix that removes the columns of `loadings` from rows of data, orthogonally under `precision`."""
    identity = np.eye(len(loadings))
    if not loadings.shape[1]:
        return identity
    scores = precision @ loadings
    gram = loadings.T @ scores
    return identity - scores @ np.linalg.solve(add_to_diagonal(gram, 1e-9 * gram.diagonal() + 1e-30), loadings.T)
