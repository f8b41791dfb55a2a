"""Separate direct effects from those that other paths carry between the visits."""

import numpy as np
from scipy.special import ndtr

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.findings import Findings


def find_direct_edges(
    effects: np.ndarray, standard_errors: np.ndarray, q_value: np.ndarray, k: int | None, fdr: float
) -> Findings:
    """Keep the significant `effects` that other paths do not explain, and estimate their direct parts.

    `effects` are changes over the follow-up per unit of the level at its midpoint. Under continuous change no path of
    two edges shows in them. With `k` unknown, the change may take anything from one step to continuous time.
    """
    is_significant = q_value <= fdr
    graph = np.where(is_significant | np.eye(len(effects), dtype=bool), effects, 0)
    bounds = _compute_corrections(graph, [1 / k] if k else [1, 0])
    correction, half_range = (bounds[0] + bounds[-1]) / 2, np.abs(bounds[0] - bounds[-1]) / 2
    direct, errors = effects + correction, np.hypot(standard_errors, constants.PATH_RELATIVE_SD * correction)
    p_values = 2 * ndtr(-np.maximum(np.abs(direct) - half_range, 0) / errors)
    has_path = _find_other_paths(is_significant, max(k or len(effects), 3))
    is_doubtful = has_path & (np.abs(correction) + half_range > standard_errors / 2)
    edges = is_significant & ~(is_doubtful & (p_values > constants.MEDIATED_P_VALUE))
    undecided = edges & is_doubtful & (p_values >= constants.DIRECT_P_VALUE)
    rules = np.array(["no other path", "k-step fit"], dtype=object)[has_path.astype(int)]
    return Findings(edges, undecided, direct, np.hypot(errors, half_range), q_value, rules, {})


def _compute_corrections(graph: np.ndarray, step_sizes: list[float]) -> list[np.ndarray]:
    """Return `direct - graph` for each step size 1 / k, where `(I + direct / k) ** k = (I + graph/2) / (I - graph/2)`.

    The series is cut after the fourth power.
    """
    square = graph @ graph
    cube, fourth = square @ graph, square @ square
    return [
        size / 2 * square + (1 / 12 + size**2 / 6) * cube + (size / 12 + size**3 / 24) * fourth for size in step_sizes
    ]


def _find_other_paths(edges: np.ndarray, max_length: int) -> np.ndarray:
    """Return the mask of the `edges` whose source also reaches their target in 2 to `max_length` steps."""
    sources, targets = np.nonzero(edges)
    indices, adjacency = np.arange(len(sources)), edges.astype(np.float32)
    is_reached = edges[sources]
    is_reached[indices, targets] = False
    for _ in range(max_length - 1):
        extended = is_reached | (is_reached @ adjacency > 0)
        extended[indices, sources] = False
        if np.array_equal(extended, is_reached):
            break
        is_reached = extended
    has_path = np.zeros_like(edges)
    has_path[sources, targets] = is_reached[indices, targets]
    return has_path
