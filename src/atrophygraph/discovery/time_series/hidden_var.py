"""A vector autoregression with hidden components that the observed ones do not affect (Geiger et al. 2015).

The paper shows that the observed block solves a quadratic matrix equation, which has finitely many solutions.
Those are sensitive to sampling error, so each only starts a fit of the whole model, and the likelihood prunes them.
"""

from functools import partial
from itertools import combinations

import numpy as np

from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.time_series.likelihood import (
    LAG_COUNT,
    Fit,
    WindowCovariance,
    compute_autocovariances,
    stabilize_matrix,
)
from atrophygraph.discovery.time_series.table import Series

MAX_HIDDEN = 3
MAX_SOLVENTS = 8
RANDOM_START_COUNT = 6


def run_hidden_var(series: Series, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Add hidden components while the Bayesian information criterion improves, and report the observed block."""
    if (settings.k or 1) > 1:
        raise InputError("method 'hidden-var' assumes that every step is observed. Leave k out, or use 'ng-em'.")
    windows = WindowCovariance(series, "hidden-var")
    d = windows.variable_count
    granger = np.linalg.solve(windows.get_covariance(0), windows.get_covariance(1))
    solvents = sorted(find_solvents(windows), key=lambda block: np.linalg.norm(block - granger))
    blocks = [granger, *solvents[:MAX_SOLVENTS]]
    blocks += list(granger + rng.normal(0, 0.4 / np.sqrt(d), (RANDOM_START_COUNT, d, d)))

    def fit_components(hidden_count: int) -> list[Fit]:
        starts = [_draw_start(windows, block, hidden_count, rng) for block in (blocks if hidden_count else [granger])]
        model = partial(_compute_observed_covariances, d=d, hidden_count=hidden_count)
        return windows.fit_model(model, starts, hidden_count)

    def compute_bic(fits: list[Fit]) -> float:
        return min(fit.chi_square - fit.degrees * np.log(windows.row_count) for fit in fits)

    fits = fit_components(0)
    for hidden_count in range(1, min(d, MAX_HIDDEN) + 1):
        if compute_bic(larger := fit_components(hidden_count)) >= compute_bic(fits):
            break
        fits = larger
    units = windows.scale / windows.scale[:, None]
    return windows.build_graph(fits, settings.alpha, "hidden", {"granger": (granger * units).tolist()})


def find_solvents(windows: WindowCovariance) -> list[np.ndarray]:
    """Return the real solutions B of `B B = B U1 + U2`.

    U1 and U2 make `x(t) - x(t-1) U1 - x(t-2) U2` uncorrelated with the rows more than two steps back.
    """
    d, lagged = windows.variable_count, windows.get_covariance
    predictors = np.block([[lagged(lag + 1), lagged(lag)] for lag in range(1, LAG_COUNT - 1)])
    weights = np.linalg.lstsq(predictors, np.vstack([lagged(lag + 2) for lag in range(1, LAG_COUNT - 1)]))[0]
    values, vectors = np.linalg.eig(np.vstack([weights.T, np.eye(d, 2 * d)]))
    solvents = []
    for subset in map(list, combinations(range(2 * d), d)):
        if abs(values[subset].sum().imag) < 1e-9:
            basis = vectors[d:, subset]
            solvents.append((basis * values[subset] @ np.linalg.pinv(basis)).real.T)
    return solvents


def _draw_start(
    windows: WindowCovariance, block: np.ndarray, hidden_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Let the hidden components act along the main directions of what the block leaves unexplained."""
    block = stabilize_matrix(block)
    explained = block.T @ windows.get_covariance(1)
    residual = windows.get_covariance(0) - explained - explained.T + block.T @ windows.get_covariance(0) @ block
    variances, directions = np.linalg.eigh(residual)
    effects = (directions * np.sqrt(np.abs(variances))).T[::-1][:hidden_count] / 2
    self_effects = np.diag(rng.uniform(0.2, 0.8, hidden_count))
    noise_scales = np.sqrt(np.abs(np.diag(residual)) / 2)
    return np.concatenate([block.ravel(), noise_scales, np.hstack([effects, self_effects]).ravel()])


def _compute_observed_covariances(parameters: np.ndarray, d: int, hidden_count: int) -> np.ndarray:
    """The parameters are the observed block, the observed noises' SD, and the hidden rows, whose noise has SD 1."""
    matrix = np.zeros((d + hidden_count, d + hidden_count))
    matrix[:d, :d] = parameters[: d * d].reshape(d, d)
    matrix[d:] = parameters[d * d + d :].reshape(hidden_count, d + hidden_count)
    variances = np.append(parameters[d * d : d * d + d] ** 2, np.ones(hidden_count))
    return compute_autocovariances(matrix, variances, LAG_COUNT)[:, :d, :d]
