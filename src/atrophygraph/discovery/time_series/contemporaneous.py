"""Links within one time point, which is where effects appear when sampling is slow relative to the dynamics."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve
from scipy.special import chdtrc, ndtr
from scipy.stats import false_discovery_control

from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.independence import FisherZ
from atrophygraph.discovery.proxy.fast.paths import find_common_ancestry
from atrophygraph.discovery.skeleton import Skeleton

# All are tuned on `simulate_fmri`, and on independent autoregressive series.
MAX_AUTOCORRELATION = 0.6  # above it, averages over blocks of twice the length are tried too
MIN_BLOCK_COUNT = 100
GLOBAL_TEST_DIVISOR = 3  # there is no link unless independence of all pairs is rejected at fdr over this
MAX_Q_VALUE = 0.2  # bounds the false links that the level alpha admits among many pairs
MIN_LAG_Z = 4  # of a lag that orients an edge although the dependence within a time point is stronger
MIN_RELATIVE_STRENGTH = 0.5  # in a triangle, a link below this fraction of both others is taken as indirect


def add_contemporaneous_links(
    graph: CausalGraph, values: np.ndarray, settings: DiscoverySettings, *, is_markov: bool
) -> CausalGraph:
    """Add to the lagged `graph` of the series `values`, as undirected edges, the links that it does not explain.

    An edge of `graph` whose lag does not establish its direction is dropped, and its pair is tested as a link.
    """
    scores = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    index = {name: column for column, name in enumerate(graph.regions)}
    sources, targets = (np.array([index[name] for name in graph.edges[end]], int) for end in ("source", "target"))
    is_kept = _find_oriented_lags(scores, is_markov=is_markov)[sources, targets]
    lagged = np.zeros((len(index), len(index)), dtype=bool)
    lagged[sources[is_kept], targets[is_kept]] = True
    p_values = compute_link_p_values(scores, np.triu(~find_common_ancestry(lagged), 1), settings)
    edges = graph.edges[is_kept].assign(lag=1).reset_index(drop=True)
    links = build_edge_table(graph.regions, p_values < settings.alpha, kind="undirected", lag=0, p_value=p_values)
    if links.empty:
        return replace(graph, edges=edges)
    note = (
        f"{len(links):,} links appear within a time point, as when sampling is slow relative to the dynamics. "
        "They are undirected: either variable, or a latent confounder, may be the cause."
    )
    details = {**graph.details, "notes": [*graph.details.get("notes", []), note]}
    return replace(graph, edges=pd.concat([edges, links], ignore_index=True), details=details)


def _find_oriented_lags(scores: np.ndarray, *, is_markov: bool) -> np.ndarray:
    """Mark [i, j] where, in a VAR(1), the partial correlation of the lag exceeds the correlation of the residuals.

    A blurring response whose delay differs between variables gives weaker lags in either direction. So a weaker lag
    counts only if it is strong in itself, and the series is first-order Markov, as a subsampled process is.
    """
    rows = np.hstack([scores[:-1], scores[1:]])
    past, current = np.hsplit(rows[np.isfinite(rows).all(axis=1)], 2)
    inverse = np.linalg.pinv(past.T @ past)
    slopes = inverse @ past.T @ current
    residuals = current - past @ slopes
    explained = slopes**2 / inverse.diagonal()[:, None]
    partial_r2 = explained / (explained + (residuals**2).sum(axis=0))
    return (partial_r2 > np.corrcoef(residuals.T) ** 2) | (is_markov & (len(past) * partial_r2 > MIN_LAG_Z**2))


def compute_link_p_values(scores: np.ndarray, candidates: np.ndarray, settings: DiscoverySettings) -> np.ndarray:
    """Return the p-value of each of `candidates` that PC leaves adjacent, and 1 for every other pair."""
    p_values = np.ones(candidates.shape)
    if not candidates.any():
        return p_values
    versions = _prewhiten_at_each_scale(scores)
    z = np.array([_run_skeleton_search(version, settings.alpha, depth=0)[candidates] for version in versions])
    pair_count, chi_squares = z.shape[1], (z**2).sum(axis=1)
    global_p_value = 2 * len(z) * min(2 * ndtr(-z.max()) * pair_count, chdtrc(pair_count, chi_squares.max()))
    if global_p_value > settings.fdr / GLOBAL_TEST_DIVISOR:
        return p_values
    strength = _run_skeleton_search(versions[chi_squares.argmax()], settings.alpha, settings.depth)
    # Measurement error in a mediator leaves a weak link between its neighbors, which a long series would detect.
    strongest_path = np.array([np.minimum(row[:, None], strength).max(axis=0) for row in strength])
    strength[strength < MIN_RELATIVE_STRENGTH * strongest_path] = 0
    tested = 2 * ndtr(-strength[candidates])
    p_values[candidates] = np.where(false_discovery_control(tested) <= MAX_Q_VALUE, tested, 1)
    return p_values


def _prewhiten_at_each_scale(scores: np.ndarray) -> list[np.ndarray]:
    """Prewhiten the series and, while it is smooth, its averages over 2, 4, ... rows, which have less error."""
    versions = []
    while True:
        autocorrelation = np.nanmean(scores[1:] * scores[:-1], axis=0) / np.nanmean(scores**2, axis=0)
        versions.append(scores[1:] - autocorrelation * scores[:-1])
        scores = (scores[:-1:2] + scores[1::2]) / 2
        block_count = np.isfinite(scores[1:] + scores[:-1]).sum(axis=0).min()
        if np.median(autocorrelation) < MAX_AUTOCORRELATION or block_count < MIN_BLOCK_COUNT:
            return versions


def _run_skeleton_search(values: np.ndarray, alpha: float, depth: int) -> np.ndarray:
    """Return each pair's smallest |z| over PC's conditioning sets, corrected for autocorrelation (Bartlett 1935)."""
    centered = np.nan_to_num(values - np.nanmean(values, axis=0))
    lag_count = int(np.sqrt(len(values)))
    autocovariance = fftconvolve(centered, centered[::-1], axes=0)[len(values) - 1 :][:lag_count]
    autocorrelation = autocovariance[1:] / autocovariance[0]
    inflation = np.sqrt(np.maximum(1 + 2 * autocorrelation.T @ autocorrelation, 1))
    test = FisherZ(values)
    skeleton = Skeleton(~np.eye(values.shape[1], dtype=bool), alpha, is_exhaustive=False)
    skeleton.search_adjacencies(lambda node, others, sets: test(node, others, sets) / inflation[node, others], depth)
    return np.nan_to_num(skeleton.strength, posinf=0)
