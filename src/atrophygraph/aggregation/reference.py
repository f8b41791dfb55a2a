"""The reference order: checking its names, and scoring a graph against it."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cache
from itertools import permutations

import numpy as np

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.meta_graph import OTHER, PAPER_GROUPS, Agreement

MAX_ENUMERATED_GROUPS = 8  # 40,320 orders
RANDOM_ORDER_COUNT = 19_999


def resolve_reference_order(reference_order: Sequence[str], groups: Iterable[str]) -> tuple[str, ...]:
    """Restrict the reference order to the groups that exist, in their own spelling.

    A cohort need not cover the paper's eight groups. Any other unknown name is rejected if it could have meant
    a group that the order leaves out.
    """
    known = {group.casefold(): group for group in sorted(groups) if group != OTHER}
    keys = [name.casefold() for name in reference_order]
    unlisted = [key for key in known if key not in keys]
    allowed = {*known, *(name.casefold() for name in PAPER_GROUPS)}
    for name, key in zip(reference_order, keys, strict=True):
        if keys.count(key) > 1:
            raise InputError(f"aggregation.reference_order names {name!r} twice. Name each group once.")
        if unlisted and key not in allowed:
            matches = get_close_matches(key, unlisted, n=1)
            choices = format_list(known.values(), 20)
            hint = f"Did you mean {known[matches[0]]!r}?" if matches else f"Choose from: {choices}."
            raise InputError(f"aggregation.reference_order names {name!r}, which is no group of this atlas. {hint}")
    return tuple(known[key] for key in keys if key in known)


def compute_agreement(counts: np.ndarray, tiers: np.ndarray, *, p_value: bool, seed: int) -> Agreement | None:
    """Score a graph whose groups are listed in the reference order.

    Parameters
    ----------
    counts : ndarray of shape (groups, groups)
        [i, j] is the number of region edges from group i to group j.
    tiers : ndarray of shape (groups,)
        Each group's tier in the induced order, and NaN where it is unranked.
    """
    along, against = int(np.triu(counts).sum()), int(np.tril(counts).sum())
    if along + against == 0:
        return None
    is_connected = (counts + counts.T).any(axis=0)
    p, min_p = _compute_p_values(counts[np.ix_(is_connected, is_connected)], seed) if p_value else (None, None)
    tau = compute_kendall_tau(tiers, np.arange(len(tiers)))
    exact = bool(is_connected.sum() <= MAX_ENUMERATED_GROUPS)
    return Agreement(along, against, tau, p, exact, min_p)


def compute_kendall_tau(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return Kendall's tau-b over the items that have both ranks, or None where either ranking is one tie."""
    both = ~(np.isnan(first) | np.isnan(second))
    a, b = (np.sign(np.subtract.outer(ranks[both], ranks[both])) for ranks in (first, second))
    scale = np.sqrt((a * a).sum() * (b * b).sum())
    return float((a * b).sum() / scale) if scale else None


def _compute_p_values(counts: np.ndarray, seed: int) -> tuple[float, float]:
    """Return the p-values of the reference order, and of the order that fits best."""
    positions = _build_orders(len(counts), seed)
    along = np.zeros(positions.shape[1], dtype=np.int64)
    for source, target in np.argwhere(counts):
        along += counts[source, target] * (positions[source] < positions[target])
    return float(np.mean(along >= along[0])), float(np.mean(along == along.max()))


@cache
def _build_orders(size: int, seed: int) -> np.ndarray:
    """Return each group's position (rows) in many orders (columns), of which the first is the reference order."""
    if size <= MAX_ENUMERATED_GROUPS:
        return np.array(list(permutations(range(size))), dtype=np.int16).T.copy()
    positions = np.tile(np.arange(size, dtype=np.int16)[:, None], RANDOM_ORDER_COUNT + 1)
    positions[:, 1:] = np.random.default_rng(seed).permuted(positions[:, 1:], axis=0)
    return positions
