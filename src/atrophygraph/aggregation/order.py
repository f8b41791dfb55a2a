"""The order that a weighted directed graph induces. It depends on the edges alone, never on names or numbering."""

import numpy as np

MAX_EXACT_NODES = 16  # nodes in one strongly connected component; the search enumerates every subset of them


def compute_induced_order(counts: np.ndarray) -> tuple[list[list[int]], bool]:
    """Rank the nodes so that the fewest edges point backwards.

    Each tier holds the nodes that could come next in some optimal order. Where those cannot all come next
    together, the tier grows until they can, so breaking the ties the right way always gives an optimal order.

    Parameters
    ----------
    counts : ndarray of shape (nodes, nodes)
        [i, j] is the number of edges from i to j.

    Returns
    -------
    tiers : list of list of int
        Earliest first. A node without edges is in none.
    exact : bool
        False where more than MAX_EXACT_NODES nodes lay on shared cycles, and the greatest net outflow went first.
    """
    net = np.maximum(counts - counts.T, 0)  # of two opposed edges, every order reverses exactly one
    unranked = np.flatnonzero((counts + counts.T).any(axis=0))
    tiers, exact = [], True
    while len(unranked):
        remaining = net[np.ix_(unranked, unranked)]
        in_tier = np.zeros(len(unranked), dtype=bool)
        for members in _find_source_components(remaining):
            exact &= len(members) <= MAX_EXACT_NODES
            in_tier[members] = len(members) == 1 or _find_first_tier(remaining[np.ix_(members, members)])
        tiers.append(unranked[in_tier].tolist())
        unranked = unranked[~in_tier]
    return tiers, exact


def _find_source_components(weights: np.ndarray) -> list[np.ndarray]:
    """Return the strongly connected components that no edge enters."""
    reachable = (weights > 0) | np.eye(len(weights), dtype=bool)
    for _ in range(len(weights).bit_length()):
        paths = reachable.astype(np.float32)
        reachable = paths @ paths > 0
    mutual = reachable & reachable.T
    is_source = (reachable == mutual).all(axis=0)
    return [np.flatnonzero(mutual[node]) for node in set(mutual[is_source].argmax(axis=1).tolist())]


def _find_first_tier(weights: np.ndarray) -> np.ndarray:
    """Mark the first tier of one strongly connected component."""
    if len(weights) > MAX_EXACT_NODES:
        outflow = weights.sum(axis=1) - weights.sum(axis=0)
        return outflow == outflow.max()
    prefixes = _find_optimal_prefixes(weights)
    tier = prefixes[prefixes.sum(axis=1) == 1].any(axis=0)
    while True:
        supersets = prefixes[prefixes[:, tier].all(axis=1)]
        sizes = supersets.sum(axis=1)
        if sizes.min() == tier.sum():
            return tier
        tier = supersets[sizes == sizes.min()].any(axis=0)


def _find_optimal_prefixes(weights: np.ndarray) -> np.ndarray:
    """Return, as rows of a mask, every set of nodes with which some optimal order starts."""
    bits = 1 << np.arange(len(weights))
    members = (np.arange(1 << len(weights))[:, None] & bits) > 0
    weight_into = members @ weights.T.astype(float)  # [set, node]: the weight of the node's edges to the set
    sizes = members.sum(axis=1)
    min_cost = np.zeros(len(members))  # the minimum weight that an order of the set reverses
    for size in range(2, len(weights) + 1):
        sets = np.flatnonzero(sizes == size)
        cost_if_last = min_cost[sets[:, None] ^ bits] + weight_into[sets]
        min_cost[sets] = np.where(members[sets], cost_if_last, np.inf).min(axis=1)
    # In reverse, the sets are their complements.
    total = min_cost + (weight_into * ~members).sum(axis=1) + min_cost[::-1]
    return members[total == min_cost[-1]]
