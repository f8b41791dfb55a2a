"""The proxy test for monotone links, with each mediator's baseline as its second proxy.

With one proxy per mediator, a linear direct effect cannot be separated from a mediated one (Theorem 2.9's linear
relation holds under both). The process is time-invariant, so a mediator's baseline acts on the target as its hidden
values do, while its follow-up shows how it responds to the source. Together they fix the mediated part of the lag.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtrc

MIN_RESIDUAL_DEGREES = 50
# SD of the mediated lag's error, as a fraction of it: a nonlinear link's mean slope differs between steps.
# Tuned on the paper's simulation, where the test exceeds its level without it.
MODEL_ERROR = 0.12
MIN_INITIAL_SELF_SLOPE = 0.3  # nearer to 0, the gradient of the k-th power vanishes


def compute_second_proxy_p_value(
    baseline: np.ndarray, followup: np.ndarray, conditioning: np.ndarray, edges: np.ndarray, step_counts: Sequence[int]
) -> float:
    """Test that the lag of region 0 on region 1 is carried by the other `edges`, by a likelihood ratio.

    The slopes of `followup` on `baseline` are fitted as the k-th power of a one-step matrix, with and without 0 -> 1.

    Parameters
    ----------
    baseline, followup : ndarray of shape (subjects, regions)
        The source, the target, then the regions on other paths between them.
    conditioning : ndarray of shape (subjects, s)
        The baselines of their other parents, which are regressed out.
    edges : ndarray of bool, shape (regions, regions)
        The edges that the one-step matrix may have.
    step_counts : sequence of int
        The possible values of k. The largest p-value is returned.

    Returns
    -------
    float
        NaN where too few subjects have every value.
    """
    region_count = len(edges)
    values = np.column_stack([baseline, followup, conditioning])
    values = values[np.isfinite(values).all(axis=1)]
    if (degrees := len(values) - 1 - region_count - conditioning.shape[1]) < MIN_RESIDUAL_DEGREES + region_count:
        return np.nan
    scale = values.std(axis=0)
    scale[region_count : 2 * region_count] = scale[:region_count]  # a power needs one unit for both visits
    values = (values - values.mean(axis=0)) / scale
    order = np.r_[2 * region_count : values.shape[1], : 2 * region_count]
    factor = np.linalg.qr(values[:, order], mode="r")[-2 * region_count :, -2 * region_count :]
    design, projection = np.hsplit(factor[:region_count], 2)
    whitening = np.linalg.pinv(factor[region_count:, region_count:]) * np.sqrt(degrees)

    free = edges | np.eye(region_count, dtype=bool)
    restricted = free.copy()
    restricted[0, 1] = False
    self_lags = np.linalg.lstsq(design, projection)[0].diagonal()
    statistics = []
    for k in step_counts:
        start = np.diag(np.maximum(np.abs(self_lags) ** (1 / k), MIN_INITIAL_SELF_SLOPE))
        start *= np.where(self_lags < -(MIN_INITIAL_SELF_SLOPE**k), -1, 1) ** k
        matrix, distance = _fit_root(design, projection, whitening, k, free, start)
        null_distance = _fit_root(design, projection, whitening, k, restricted, matrix * restricted)[1]
        statistics.append(_add_model_error(max(null_distance - distance, 0), matrix, restricted, k))
    return float(chdtrc(1, min(statistics)))


def _add_model_error(statistic: float, matrix: np.ndarray, restricted: np.ndarray, k: int) -> float:
    """Return the chi-square `statistic` once the variance of the direct lag includes MODEL_ERROR."""
    mediated = np.linalg.matrix_power(matrix * restricted, k)[0, 1]
    direct = np.linalg.matrix_power(matrix, k)[0, 1] - mediated
    return statistic * direct**2 / (direct**2 + statistic * (MODEL_ERROR * mediated) ** 2 + 1e-300)


def _fit_root(
    design: np.ndarray, projection: np.ndarray, whitening: np.ndarray, k: int, free: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Minimize |(design @ matrix ** k - projection) @ whitening|^2 over the `free` entries; return both."""
    sources, targets = np.nonzero(free)
    matrix = start.copy()

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        matrix[free] = parameters
        return ((design @ np.linalg.matrix_power(matrix, k) - projection) @ whitening).ravel()

    def compute_jacobian(parameters: np.ndarray) -> np.ndarray:
        matrix[free] = parameters
        powers = np.array([np.linalg.matrix_power(matrix, step) for step in range(k)])
        left, right = (design @ powers)[:, :, sources], (powers[::-1] @ whitening)[:, targets]
        return np.einsum("tip,tpj->ijp", left, right).reshape(-1, len(sources))

    solution = least_squares(compute_residuals, start[free], compute_jacobian, method="lm", ftol=1e-6, max_nfev=60)
    matrix[free] = solution.x
    return matrix, 2 * solution.cost
