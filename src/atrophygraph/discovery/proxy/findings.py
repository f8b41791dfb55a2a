"""The result of either regime, and the control of false discoveries that both use."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Findings:
    """Edges and their evidence, as matrices in which [i, j] refers to i -> j.

    Attributes
    ----------
    edges, undecided : ndarray of bool
        What is reported, and where the data cannot tell a direct edge from a mediated one.
    effect, error : ndarray
        The estimate and its standard error.
    rule : ndarray of str
        What decided that the edge is not a mediated effect.
    """

    edges: np.ndarray
    undecided: np.ndarray
    effect: np.ndarray
    error: np.ndarray
    q_value: np.ndarray
    rule: np.ndarray
    details: dict[str, Any]


def compute_bh_q_values(p_values: np.ndarray, family_size: float) -> np.ndarray:
    """Return Benjamini-Hochberg q-values, where the rest of a family of `family_size` has p = 1."""
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(p_values[order] * family_size / np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
