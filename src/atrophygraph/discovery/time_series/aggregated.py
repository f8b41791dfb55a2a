"""The one-step matrix of a linear process, from its averages over blocks of k steps (Gong et al. 2017).

The paper fits this model by particle EM with non-Gaussian noise. With independent noises the covariances of the
averages nearly always settle it, so they are what is fitted here; where they do not, every candidate is returned.
"""

from functools import partial

import numpy as np
from scipy.linalg import fractional_matrix_power

from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.time_series.likelihood import (
    LAG_COUNT,
    WindowCovariance,
    compute_autocovariances,
    stabilize_matrix,
)
from atrophygraph.discovery.time_series.table import Series

CANDIDATE_BLOCK_LENGTHS = (1, 2, 3, 4, 5)
RANDOM_START_COUNT = 8


def run_aggregated(series: Series, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Fit the given k, or each of CANDIDATE_BLOCK_LENGTHS."""
    windows = WindowCovariance(series, "aggregated")
    fits = [
        fit
        for k in ([settings.k] if settings.k else CANDIDATE_BLOCK_LENGTHS)
        for fit in windows.fit_model(
            partial(_compute_block_covariances, d=windows.variable_count, k=k), _draw_starts(windows, k, rng), k
        )
    ]
    return windows.build_graph(fits, settings.alpha, "k")


def _compute_block_covariances(parameters: np.ndarray, d: int, k: int) -> np.ndarray:
    steps = compute_autocovariances(parameters[: d * d].reshape(d, d), parameters[d * d :] ** 2, (LAG_COUNT + 1) * k)
    offsets = np.arange(1 - k, k)
    covariances = np.concatenate([steps, steps[:0:-1].mT])[np.arange(LAG_COUNT + 1)[:, None] * k + offsets]
    return np.einsum("o,loij->lij", (k - np.abs(offsets)) / k**2, covariances)


def _draw_starts(windows: WindowCovariance, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Start from the root of the k-step matrix, which rows two apart give without bias, and from all around."""
    d = windows.variable_count
    k_steps = np.linalg.lstsq(windows.get_covariance(1), windows.get_covariance(2))[0]
    root = np.nan_to_num(fractional_matrix_power(k_steps, 1 / k).real)
    matrices = [root, np.eye(d) / 2, *rng.normal(0, 0.7 / np.sqrt(d), (RANDOM_START_COUNT, d, d))]
    return [np.append(stabilize_matrix(matrix), np.ones(d)) for matrix in matrices]
