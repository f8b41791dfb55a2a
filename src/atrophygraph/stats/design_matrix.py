"""The design matrix of the covariates, shared by discovery, the controls and the group test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.stats.robust import estimate_location_scale

MIN_ROWS_PER_TERM = 4  # a covariate is skipped if it would leave fewer rows per column of the design
MAX_COVARIATE_Z = 15.0  # robust SDs from the median; a value beyond is a placeholder, and is coded as missing
# Columns enter in this order, with the user's own at None. Diagnosis is last, so its block is what the rest leave.
_ENTRY_ORDER = ("head_size", "scanner_change", "age", "sex", "interval_days", None, "site", "diagnosis")


@dataclass(frozen=True)
class DesignMatrix:
    """An orthonormal basis of the intercept and the covariates, for rows scaled by the root of their weight.

    Attributes
    ----------
    basis : ndarray of shape (rows, terms)
        Column 0 is the intercept.
    blocks : mapping
        The columns of `basis` that each covariate adds to those before it. A skipped covariate has no entry.
    """

    basis: np.ndarray
    blocks: Mapping[str, slice]

    def residualize(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (rows, columns), already scaled by the root of the weights, less their fitted part."""
        return values - self.basis @ (self.basis.T @ values)


def build_design_matrix(
    covariates: pd.DataFrame, weights: np.ndarray | None = None, extra_terms: Mapping[str, np.ndarray] | None = None
) -> DesignMatrix:
    """Encode every column of `covariates`, and `extra_terms`, which are named blocks of shape (rows, terms).

    A numeric column is continuous and any other is categorical. A missing value is a level of its own.
    """
    row_count = len(covariates)
    root_weights = np.ones((row_count, 1)) if weights is None else np.sqrt(weights / weights.mean())[:, None]
    terms = {str(name): encode_covariate(column) for name, column in covariates.items()} | dict(extra_terms or {})
    basis, blocks = root_weights / np.sqrt(row_count), {}
    for name in sorted(terms, key=lambda name: _ENTRY_ORDER.index(name if name in _ENTRY_ORDER else None)):
        directions = _orthonormalize(terms[name] * root_weights, basis)
        start, stop = basis.shape[1], basis.shape[1] + directions.shape[1]
        if start < stop <= row_count / MIN_ROWS_PER_TERM:
            basis, blocks[name] = np.hstack([basis, directions]), slice(start, stop)
    return DesignMatrix(basis, blocks)


def encode_covariate(column: pd.Series) -> np.ndarray:
    """Return a covariate as terms: its robust z and a missingness indicator, or an indicator per repeated level."""
    if column.dtype.kind not in "fiu":
        codes = pd.factorize(column.to_numpy(), use_na_sentinel=False)[0]
        return codes[:, None] == np.flatnonzero(np.bincount(codes) > 1)
    values = column.to_numpy(float, na_value=np.nan)[:, None]
    median, scale = estimate_location_scale(values)
    z = (values - median) / scale
    missing_mask = ~(np.abs(z) <= MAX_COVARIATE_Z)
    return np.hstack([np.where(missing_mask, 0, z), missing_mask])


def _orthonormalize(terms: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of what `terms` add to the orthonormal `basis`."""
    residual = terms - basis @ (basis.T @ terms)
    eigenvalues, eigenvectors = np.linalg.eigh(residual.T @ residual)
    is_new = eigenvalues > 1e-6
    return residual @ eigenvectors[:, is_new] / np.sqrt(eigenvalues[is_new])
