"""Gaussian priors of the trajectory model's nuisance terms. They decide where the data cannot separate two terms."""

import numpy as np

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.moments import Moments


class Priors:
    """The priors at the current estimates of `self_terms` and `onsets`.

    Attributes
    ----------
    history_sd : float
        Of a history term without an edge through total volume.
    edge_history_sd : ndarray of shape (regions, regions)
        Of the history of such an edge, per unit of its coefficient.
    diagonal_rows, diagonal_columns : ndarray of int
        For the terms that are in every fit (self terms, onsets, and any offsets), their row and column vectors in
        `Regression`.
    diagonal_precision, diagonal_scores : ndarray
        The prior precision of those terms, and its product with their prior mean.
    """

    def __init__(self, moments: Moments, self_terms: np.ndarray, onsets: np.ndarray) -> None:
        d = moments.region_count
        self.history_sd = constants.HISTORY_SD * moments.typical_history
        # The time for which each region's rate shows in its level: its onset, or half of the follow-up.
        durations = np.maximum(onsets, moments.change_scale / 2)
        self.edge_history_sd = constants.HISTORY_SD * np.maximum(durations, durations.mean())[:, None] * durations

        # Without an estimate of the scan error, a slope's variance overstates its rate's by more than its covariances
        # do. An offset on the diagonal of the conditions then lets the covariances alone set the onset.
        has_offsets = not moments.has_error_estimate and self.history_sd > constants.MIN_PRIOR_Z / moments.n**0.5
        indices = np.arange((3 if has_offsets else 2) * d)
        self.diagonal_rows = np.where(indices < 2 * d, indices, indices - d)
        self.diagonal_columns = indices % (2 * d)

        offset_sd, zeros = np.full(d, constants.OFFSET_SD_RATIO * self.history_sd), np.zeros(d)
        onset_sd = offset_sd + moments.marginal_onsets - (1 - constants.SELF_TERM_RELATIVE_SD) * moments.minimum_onsets
        variances = np.concatenate([_adapt_self_term_sd(moments, self_terms), onset_sd, offset_sd])[indices] ** 2
        means = np.concatenate([moments.marginal_self_terms, moments.marginal_onsets, zeros])[indices]
        # If less of the change is error than guessed, all onsets rise and all self terms fall together.
        shift = constants.ERROR_FRACTION_SD * moments.change_scale / 2
        shift = np.concatenate([-shift, shift, zeros])[indices]
        weights = shift / variances
        self.diagonal_precision = np.diag(1 / variances) - weights[:, None] * weights / (1 + weights @ shift)
        self.diagonal_scores = self.diagonal_precision @ means


def compute_self_term_sd(moments: Moments) -> np.ndarray:
    """Return the prior SD of each self term."""
    return constants.SELF_TERM_SD + constants.SELF_TERM_RELATIVE_SD * np.abs(moments.marginal_self_terms)


def _adapt_self_term_sd(moments: Moments, self_terms: np.ndarray) -> np.ndarray:
    """Widen the prior SD of each self term by its current deviation, as a heavy-tailed prior would."""
    deviations = np.abs(self_terms - moments.marginal_self_terms)
    sd = np.hypot(compute_self_term_sd(moments), np.minimum(deviations, np.abs(moments.cross_covariance.diagonal())))
    if moments.region_count < constants.FEW_REGIONS and moments.has_correlated_levels:
        sd += constants.FEW_REGIONS_SELF_TERM_SD
    return sd
