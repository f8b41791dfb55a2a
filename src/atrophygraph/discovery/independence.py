"""Batched conditional-independence tests, with test-wise deletion of missing values."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import ndtri
lazy from causallearn.utils.KCI.KCI import KCI_CInd, KCI_UInd

MAX_ARRAY_SIZE = 1_000_000  # elements in the largest working array
MIN_KERNEL_ROWS = 10

# (node, other nodes, conditioning sets as rows) -> |z| by set and other node; infinity where the test did not run.
type IndependenceTest = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def compute_critical_z(p_value: float) -> float:
    """Return the |z| that has the two-sided `p_value`."""
    return float(-ndtri(p_value / 2))


class FisherZ:
    """Fisher's z of the partial correlation, for `data` from which `term_count` covariate terms were regressed out.

    The complete rows enter through one matrix of cross-products.
    """

    def __init__(self, data: np.ndarray, term_count: int = 0) -> None:
        scores = (data - np.nanmean(data, axis=0)) / np.nanstd(data, axis=0)
        columns = np.vstack([scores.T, np.ones(len(data))])  # the last one is the intercept
        is_complete = np.isfinite(columns).all(axis=0)
        self._products, self._term_count = columns[:, is_complete] @ columns[:, is_complete].T, term_count
        incomplete = np.ascontiguousarray(columns[:, ~is_complete])
        self._observed, self._incomplete = np.isfinite(incomplete).astype(float), np.nan_to_num(incomplete)

    def __call__(self, node: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
        width = max(len(others), self._incomplete.shape[1])
        step = max(1, MAX_ARRAY_SIZE // (width * (sets.shape[1] + 2) ** 2))
        return np.vstack([self._compute_z(node, others, sets[i : i + step]) for i in range(0, len(sets), step)])

    def _compute_z(self, node: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
        indices = np.empty((sets.shape[1] + 2, len(sets)), dtype=int)
        indices[0], indices[1:-1], indices[-1] = -1, sets.T, node
        block, cross, squares = self._sum_products(indices, others)
        row_counts = block[0, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            for _ in range(len(indices) - 1):  # partial out the intercept, then each member of the set
                slopes = block[1:, 0] / block[0, 0]
                squares = squares - cross[0] ** 2 / block[0, 0]
                cross, block = cross[1:] - slopes * cross[0], block[1:, 1:] - slopes[:, None] * block[0, 1:]
            degrees = row_counts - sets.shape[1] - self._term_count - 3
            z = np.abs(np.arctanh(cross[0] / np.sqrt(squares * block[0, 0]))) * np.sqrt(degrees)
        # A member of the set has no residual variance.
        return np.where((squares > 1e-9 * row_counts) & (degrees > 0) & ~np.isnan(z), z, np.inf)

    def _sum_products(self, indices: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sum over each test's rows: `indices` by `indices`, `indices` by `others`, and `others` squared."""
        block = self._products[indices[:, None], indices][..., None]
        cross, squares = self._products[:, others][indices], self._products[others, others]
        if not self._incomplete.size:
            return block, cross, squares
        usable, other_values = self._observed[indices].prod(axis=0), self._incomplete[others].T
        values, extra = self._incomplete[indices] * usable, np.empty((len(indices), *cross.shape))
        for i in range(len(indices)):
            extra[i, i:] = extra[i:, i] = (values[i] * values[i:]) @ self._observed[others].T
        return block + extra, cross + values @ other_values, squares + usable @ other_values**2


def vectorize_test(compute_z: Callable[[int, int, tuple[int, ...]], float], threshold: float) -> IndependenceTest:
    """Make a batched test of the scalar `compute_z`. Each pair stops at its first |z| below `threshold`."""

    def run_batch(node: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
        z = np.full((len(sets), len(others)), np.inf)
        for column, other in enumerate(others.tolist()):
            for row in np.flatnonzero((sets != other).all(axis=1)):
                z[row, column] = compute_z(node, other, tuple(sets[row].tolist()))
                if z[row, column] < threshold:
                    break
        return z

    return run_batch


def build_kernel_test(data: np.ndarray, alpha: float) -> IndependenceTest:
    """Return causal-learn's KCI (Zhang et al. 2011), which also detects non-monotone dependence."""

    @cache
    def compute_z(a: int, b: int, conditioning_set: tuple[int, ...]) -> float:
        values = data[:, [a, b, *conditioning_set]]
        values = values[np.isfinite(values).all(axis=1)]
        if len(values) < MIN_KERNEL_ROWS + len(conditioning_set) or not np.ptp(values, axis=0).all():
            return np.inf
        x, y, z = values[:, :1], values[:, 1:2], values[:, 2:]
        p_value = (KCI_CInd().compute_pvalue(x, y, z) if conditioning_set else KCI_UInd().compute_pvalue(x, y))[0]
        # Its p-values round to zero, so the correlation ranks the strongest edges among themselves.
        return compute_critical_z(max(p_value, 1e-12)) + 1e-6 * abs(np.corrcoef(x.T, y.T)[0, 1])

    def compute_sorted_z(a: int, b: int, conditioning_set: tuple[int, ...]) -> float:
        return compute_z(min(a, b), max(a, b), tuple(sorted(conditioning_set)))

    return vectorize_test(compute_sorted_z, compute_critical_z(alpha))
