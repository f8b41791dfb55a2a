"""The paper's proxy test (Theorem 2.9), with smooth basis functions in place of bins.

Without a direct edge, some bridge function h of the proxies has E[effect - h(proxies) | cause] = 0. Functions of the
cause are the instruments for h, and the test is that of the overidentifying restrictions.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc

COSINE_COUNT = 9  # instruments beside the cause itself: cosines of its rank, as in a stationary kernel's expansion
MAX_INTERACTING_PROXIES = 5  # up to which the bridge function has every product of two proxies
MIN_ROWS_PER_TERM = 8


def compute_bridge_p_value(
    cause: np.ndarray, effect: np.ndarray, proxies: np.ndarray, conditioning: np.ndarray
) -> float:
    """Test that `cause` acts on `effect` only through the hidden variables behind `proxies`.

    Parameters
    ----------
    cause, effect : ndarray of shape (subjects,)
        A(t) and B(t+k).
    proxies : ndarray of shape (subjects, m)
        M(t+k).
    conditioning : ndarray of shape (subjects, s)
        S(t), which is regressed out of the others.

    Returns
    -------
    float
        NaN where too few subjects have every value, or no restriction is left to test.
    """
    values = np.column_stack([cause, effect, proxies, conditioning])
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < MIN_ROWS_PER_TERM * (COSINE_COUNT + 2 * proxies.shape[1]) + values.shape[1]:
        return np.nan
    tested, nuisance = np.hsplit(_standardize(values), [proxies.shape[1] + 2])
    basis = orth(np.column_stack([np.ones(len(values)), nuisance]), rcond=1e-8)
    tested = _standardize(_project_out(tested, basis))
    instruments = orth(_project_out(_expand_cause(tested[:, 0]), basis), rcond=1e-8)
    features = orth(_project_out(_expand_proxies(tested[:, 2:]), basis), rcond=1e-8)
    residual_degrees = len(values) - basis.shape[1] - instruments.shape[1]
    features = _select_identified_features(features, instruments, residual_degrees)
    if (degrees := instruments.shape[1] - features.shape[1]) < 1:
        return np.nan

    # Two-stage least squares gives the residual, and the statistic allows for heteroskedasticity.
    moments = instruments.T @ features
    residual = tested[:, 1] - features @ np.linalg.lstsq(moments, instruments.T @ tested[:, 1])[0]
    contrasts = np.linalg.svd(moments)[0][:, -degrees:]
    scores = instruments @ contrasts * residual[:, None]
    total = scores.sum(axis=0)
    return float(chdtrc(degrees, total @ np.linalg.lstsq(scores.T @ scores, total)[0]))


def _standardize(values: np.ndarray) -> np.ndarray:
    scale = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(scale > 0, scale, 1)


def _project_out(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


def _expand_cause(cause: np.ndarray) -> np.ndarray:
    """Return `cause` and cosines of its rank. Equal values share a rank."""
    rounded = cause.round(9)
    ranks = np.searchsorted(np.sort(rounded), rounded) / len(cause)
    return np.column_stack([cause, np.cos(np.pi * np.outer(ranks, np.arange(1, COSINE_COUNT + 1)))])


def _expand_proxies(proxies: np.ndarray) -> np.ndarray:
    """Return the linear and quadratic terms of the standardized `proxies`."""
    if proxies.shape[1] > MAX_INTERACTING_PROXIES:
        return np.hstack([proxies, proxies**2])
    return np.column_stack([proxies, *(a * b for a, b in combinations_with_replacement(proxies.T, 2))])


def _select_identified_features(features: np.ndarray, instruments: np.ndarray, residual_degrees: int) -> np.ndarray:
    """Return the canonical variates of `features` that `instruments` predict better than chance does.

    Any other would absorb part of the statistic with an arbitrary coefficient, and push the p-values toward 1.
    """
    _, correlations, directions = np.linalg.svd(instruments.T @ features, full_matrices=False)
    strengths = residual_degrees * correlations**2 / np.maximum(1 - correlations**2, 1e-12)
    ranks = np.arange(len(strengths))
    # The upper edge of the Marchenko-Pastur law, for the dimensions that the stronger variates leave.
    chance = (np.sqrt(instruments.shape[1] - ranks) + np.sqrt(features.shape[1] - ranks)) ** 2
    return features @ directions[np.logical_and.accumulate(strengths > chance)].T
