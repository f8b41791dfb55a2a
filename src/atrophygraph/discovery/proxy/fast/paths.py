"""Paths in a boolean matrix, in which [i, j] means i -> j."""

import numpy as np


def find_common_ancestry(edges: np.ndarray) -> np.ndarray:
    """Mark the pairs with a common ancestor, which may be one of the two."""
    reach = edges + np.eye(len(edges))
    for _ in range(len(edges).bit_length()):
        reach = np.minimum(reach @ reach, 1)
    return reach.T @ reach > 0


def find_mediators(edges: np.ndarray, source: int, target: int, k: int) -> np.ndarray:
    """Return the source's children through which another path of at most k edges reaches the target."""
    reached = np.arange(len(edges)) == target
    for _ in range(k - 1):
        reached |= edges[:, reached].any(axis=1)
        reached[source] = False
    reached[target] = False
    return np.flatnonzero(edges[source] & reached)
