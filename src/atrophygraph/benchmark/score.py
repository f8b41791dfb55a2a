"""Compare estimated edges with true ones."""

from collections.abc import Hashable, Set
from typing import NamedTuple

Edge = tuple[Hashable, Hashable]


class Score(NamedTuple):
    """Accuracy over directed edges."""

    precision: float
    recall: float
    f1: float


def score_edges(edges: Set[Edge], truth: Set[Edge]) -> Score:
    """Score (source, target) pairs. A reversed edge is both a false edge and a missed one.

    Finding nothing scores 1 where there is nothing to find, and 0 otherwise.
    """
    if not edges or not truth:
        return Score(*[float(not edges and not truth)] * 3)
    true_positive_count = len(edges & truth)
    return Score(
        true_positive_count / len(edges),
        true_positive_count / len(truth),
        2 * true_positive_count / (len(edges) + len(truth)),
    )
