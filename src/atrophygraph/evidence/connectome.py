"""Test whether a graph follows a connectome more closely than distance and degree predict.

Connectivity is ranked, and each region's degree and a spline of distance are regressed out. The null keeps each edge's
source and redraws its target among the regions at the most similar distance.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, squareform

from atrophygraph.core.errors import InputError, format_count, format_list
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.evidence.results import SIGNIFICANCE_LEVEL, ConnectomeTest

DRAW_COUNT = 9_999
CANDIDATE_COUNT = 10  # targets among which an edge's is redrawn, its own included
# Spline knots, as quantiles over region pairs. They are densest among neighbors, where connectivity falls fastest.
KNOT_QUANTILES = (0, 0.4, 0.65, 0.8, 0.88, 0.93, 0.96, 0.98, 0.99)
REGIONS_PER_KNOT = 6
MIN_EXCESS = 0.5  # percentile points; a smaller excess can be the splines' misfit


def get_centroids(names: pd.Index, regions: pd.DataFrame) -> np.ndarray:
    """Return the x, y and z of the regions `names`, or raise an InputError where the region table lacks them."""
    centroids = regions.set_index(regions["name"].astype(str)).reindex(names, columns=["x", "y", "z"]).astype(float)
    if (missing_mask := centroids.isna().any(axis=1)).any():
        raise InputError(
            f"evidence.connectome needs each region's centroid, and {format_list(names[missing_mask])} have none. "
            "Add their atlas with `atrophygraph atlas add`, or remove them from the matrix."
        )
    return centroids.to_numpy()


def compare_with_connectome(
    graph: CausalGraph, connectome: pd.DataFrame, regions: pd.DataFrame, seed: int, *, fails_control: bool = False
) -> ConnectomeTest:
    """Test the region pairs that `graph` connects. `connectome` is as `read_connectome` returns it."""
    pairs = _list_pairs(graph, connectome.index)
    if not len(pairs):
        return ConnectomeTest(summary="The graph has no edge between regions of the connectome to test.", pairs=0)
    centroids = get_centroids(connectome.index, regions)
    distance = cdist(centroids, centroids)
    ranks = pd.Series(squareform(connectome.to_numpy(), checks=False)).rank().to_numpy()
    percentile = squareform(100 * (ranks - 0.5) / len(ranks))
    terms = _build_distance_terms(centroids, distance)
    # Ranks saturate, so a second fit adds a spline of the first: degree matters less between close neighbors.
    residual = _residualize(percentile, [*terms, *_build_spline(percentile - _residualize(percentile, terms))])

    sources, targets = pairs.T
    mismatch = np.abs(distance[sources] - distance[sources, targets, None])
    mismatch[np.arange(len(pairs)), sources] = np.inf
    candidates = mismatch.argsort(kind="stable")[:, : min(CANDIDATE_COUNT, len(distance) - 1)]
    rng, null = np.random.default_rng(seed), np.zeros(DRAW_COUNT)
    for source, alternatives in zip(sources, candidates, strict=True):
        null += rng.choice(residual[source, alternatives], DRAW_COUNT) / len(pairs)

    observed, statistic = percentile[sources, targets].mean(), residual[sources, targets].mean()
    excess, p_value = statistic - null.mean(), (1 + (null >= statistic - MIN_EXCESS).sum()) / (1 + DRAW_COUNT)
    follows = bool(p_value <= SIGNIFICANCE_LEVEL and not fails_control)
    return ConnectomeTest(
        summary=_format_summary(len(pairs), observed, observed - excess, p_value, follows),
        pairs=len(pairs),
        draws=DRAW_COUNT,
        observed=observed,
        expected=observed - excess,
        z=excess / max(null.std(), 1e-6),
        p_value=p_value,
        follows=follows,
    )


def _list_pairs(graph: CausalGraph, names: pd.Index) -> np.ndarray:
    """Return the (source, target) indices in `names` of each connected pair. Two opposed edges count once."""
    pairs = np.column_stack([names.get_indexer(graph.edges[end].astype(str)) for end in ("source", "target")])
    pairs = np.unique(pairs[(pairs >= 0).all(axis=1)], axis=0)
    return pairs[np.unique(np.sort(pairs), axis=0, return_index=True)[1]]


def _build_distance_terms(centroids: np.ndarray, distance: np.ndarray) -> list[np.ndarray]:
    """Return symmetric matrices: splines of distance and of neighbor rank, same hemisphere, and homologous pair."""
    neighbor_rank = distance.argsort(kind="stable").argsort()
    is_left = centroids[:, 0] < 0
    is_homologue = np.eye(len(distance))[cdist(centroids * [-1, 1, 1], centroids).argmin(axis=1)]
    splines = [*_build_spline(-distance), *_build_spline(-np.minimum(neighbor_rank, neighbor_rank.T))]
    return [is_left[:, None] == is_left, np.maximum(is_homologue, is_homologue.T), *splines]


def _build_spline(closeness: np.ndarray) -> list[np.ndarray]:
    """Return a linear spline basis of a symmetric matrix, with fewer knots for a small atlas."""
    quantiles = KNOT_QUANTILES[:: max(1, REGIONS_PER_KNOT * len(KNOT_QUANTILES) // len(closeness))]
    return [np.maximum(closeness, knot) for knot in np.quantile(squareform(closeness, checks=False), quantiles)]


def _residualize(matrix: np.ndarray, terms: list[np.ndarray]) -> np.ndarray:
    """Regress `terms` and an additive effect of each region out of the off-diagonal of a symmetric `matrix`."""
    response, *columns = (_remove_region_effects(term) for term in (matrix, *terms))
    design = np.column_stack(columns)
    return squareform(response - design @ np.linalg.lstsq(design, response)[0])


def _remove_region_effects(matrix: np.ndarray) -> np.ndarray:
    """Return the U-centered upper triangle, which is the residual from a sum of row and column effects."""
    size = len(matrix)
    degree = matrix.sum(axis=1) - matrix.diagonal()
    effects = (degree - degree.sum() / (2 * (size - 1))) / (size - 2)
    return squareform(matrix - effects - effects[:, None], checks=False)


def _format_summary(pair_count: int, observed: float, expected: float, p_value: float, follows: bool) -> str:
    text = (
        f"The graph's {format_count(pair_count, 'region pair')} lie at percentile {observed:.0f} of the connectome "
        f"on average, where distance and degree predict {expected:.0f} (p = {p_value:.2g})."
    )
    if follows:
        return f"{text} The graph follows the connectome."
    if p_value <= SIGNIFICANCE_LEVEL:
        return f"{text} Nothing follows from that, since the method does no better than its negative control."
    return f"{text} That is no evidence that the graph follows the connectome."
