"""Turn the evidence of selection and confirmation into q-values. Each function returns one per selected pair."""

import numpy as np
from scipy.special import ndtr

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.findings import compute_bh_q_values


def compute_selection_q(z: np.ndarray, is_selected: np.ndarray, pair_count: int) -> np.ndarray:
    """Control false discoveries among `pair_count` pairs, for each sign separately, so that neither helps the other.

    Among few edges one false edge is a large fraction, so up to half of the rate is held in reserve.
    """
    selected_z = z[is_selected]
    p, q = 2 * ndtr(-np.abs(selected_z)), np.empty(len(selected_z))
    for sign_mask in (selected_z > 0, selected_z <= 0):
        reserve = constants.FEW_EDGES / max(sign_mask.sum(), constants.FEW_EDGES)
        q[sign_mask] = compute_bh_q_values(p[sign_mask], (1 + reserve) * pair_count)
    return np.minimum(np.maximum(constants.MIN_FAMILY_SIZE * p, q), 1)


def estimate_null_count(z: np.ndarray, agreement: np.ndarray, is_selected: np.ndarray, fdr: float) -> float:
    """Return the number of pairs that merely share a rate or an error, and so could have been selected.

    It is estimated from the other pairs that are symmetric in time, and from the selected pairs whose `agreement`,
    the time-reversal z in the direction of `z`, is low.
    """
    is_other = ~(is_selected | is_selected.T | np.eye(len(z), dtype=bool))
    symmetric_count = (np.abs(z + z.T)[is_other] > constants.SCREENING_Z * np.sqrt(2)).sum() / 2
    symmetric_count -= is_other.sum() * ndtr(-constants.SCREENING_Z)
    unconfirmed_count = (1 + (agreement < 1).sum()) / (1 - 2 * ndtr(-1))
    chance_count = 2 * fdr * len(z)  # of edges and of histories, at the threshold of selection
    excess_count = (agreement < constants.SCREENING_Z).sum() - chance_count
    return max(symmetric_count, 0) + unconfirmed_count + constants.UNCONFIRMED_MULTIPLE * max(excess_count, 0)


def compute_confirmation_q(
    agreement: np.ndarray, is_robust: np.ndarray, family_size: float, pair_count: int
) -> np.ndarray:
    """Control false confirmations in a family of `family_size`, once the graph is shown not to be empty.

    Only the edges in `is_robust` count in that test, which is over all `pair_count` pairs.
    """
    p = ndtr(-agreement)
    q = np.maximum(compute_bh_q_values(p, min(family_size, max(pair_count, constants.MIN_FAMILY_SIZE))), p)
    return np.maximum(q, _compute_empty_graph_p(p[is_robust], pair_count))


def _compute_empty_graph_p(p: np.ndarray, pair_count: int) -> float:
    """Return Simes's test over all pairs, stricter for a lone edge and milder for many, which chance rarely gives."""
    ranks = np.arange(1, len(p) + 1)
    strictness = constants.EMPTY_GRAPH_STRICTNESS / np.minimum(ranks, constants.MAX_EMPTY_GRAPH_RELIEF)
    return float((np.sort(p) * pair_count / ranks * strictness).min(initial=1))
