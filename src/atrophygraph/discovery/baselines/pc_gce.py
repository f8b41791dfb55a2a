"""PC-GCE (Assaad, Devijver and Gaussier 2022): PC with time order, on greedy causation entropy.

With one past visit that entropy is the conditional mutual information. Its paper estimates it from nearest
neighbors and tests it by permutation, which takes seconds for each of millions of tests. Here it is the entropy that
a smooth additive regression removes, which also sees links that are not monotone and has a chi-square null.
"""

import numpy as np
from scipy.special import erfcx, ndtri_exp

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.standardization import standardize_visits
from atrophygraph.discovery.baselines.temporal_pc import orient_pc_edges
from atrophygraph.discovery.skeleton import Skeleton, build_testable_mask

TERM_COUNT = 3  # per variable: its value, and the square and cube of its rank
RIDGE = 1e-8


def run_pc_gce(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Find the parents of each follow-up, linear or not, assuming no hidden step and no latent confounder."""
    visits = standardize_visits(cohort)
    skeleton = Skeleton(build_testable_mask(len(cohort.regions)), settings.alpha)
    skeleton.search_adjacencies(CausationEntropy(visits.stacked, visits.term_count), settings.depth)
    notes = ["PC-GCE's entropies were estimated by additive regression, not from nearest neighbors as in its paper."]
    return visits.build_graph(
        "pc-gce", orient_pc_edges(visits, skeleton), alpha=settings.alpha, depth=settings.depth, notes=notes
    )


class CausationEntropy:
    """Tests read from one correlation matrix of every variable's terms. The baselines are the first half of `data`."""

    def __init__(self, data: np.ndarray, term_count: int = 0) -> None:
        self.covariate_term_count = term_count
        self.row_count, self.region_count = len(data), data.shape[1] // 2
        ranks = (
            np.column_stack([np.searchsorted(np.sort(column), column) for column in data.T]) * 2 / self.row_count - 1
        )
        terms = np.stack([data, ranks**2, ranks**3], axis=2).reshape(self.row_count, -1)
        self.correlation = np.corrcoef(terms, rowvar=False) + RIDGE * np.eye(terms.shape[1])

    def __call__(self, node: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Return, by set and other node, the |z| with the same p-value."""
        degrees = self.row_count - self.covariate_term_count - TERM_COUNT * sets.shape[1] - TERM_COUNT / 2 - 2
        if degrees < TERM_COUNT:
            return np.full((len(sets), len(others)), np.inf)
        node_block, cross, other_block = self._compute_partial_covariances(node, others, sets)
        gain = _compute_entropy_gain(node_block[..., 0, 0], cross[..., 0, :], other_block)
        # Within a visit either may be the cause, so both regressions count.
        is_same_visit = others >= self.region_count
        gain = np.where(
            is_same_visit,
            np.maximum(gain, _compute_entropy_gain(other_block[..., 0, 0], cross[..., 0], node_block)),
            gain,
        )
        half_statistic = degrees * gain  # half of a chi-square with three degrees of freedom
        log_p = (
            np.log(erfcx(np.sqrt(half_statistic)) + 2 * np.sqrt(half_statistic / np.pi))
            - half_statistic
            + np.log(2) * is_same_visit
        )
        return -ndtri_exp(np.minimum(log_p, 0) - np.log(2))

    def _compute_partial_covariances(
        self, node: int, others: np.ndarray, sets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, given each set, the covariances of the terms: node by node, node by other and other by other."""
        matrix = self.correlation
        set_columns = (sets[..., None] * TERM_COUNT + np.arange(TERM_COUNT)).reshape(len(sets), -1)
        test_columns = np.append(node, others)[:, None] * TERM_COUNT + np.arange(TERM_COUNT)
        whitening = np.linalg.inv(np.linalg.cholesky(matrix[set_columns[..., None], set_columns[:, None]]))
        explained = (
            (whitening @ matrix[:, test_columns.ravel()][set_columns])
            .reshape(*set_columns.shape, *test_columns.shape)
            .swapaxes(1, 2)
        )
        within = matrix[test_columns[..., None], test_columns[:, None]] - explained.mT @ explained
        cross = matrix[test_columns[0, :, None], test_columns[1:, None]] - explained[:, :1].mT @ explained[:, 1:]
        return within[:, :1], cross, within[:, 1:]


def _compute_entropy_gain(variance: np.ndarray, covariance: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the nats by which a source's terms lower the entropy of a target's Gaussian residual."""
    terms, explained = terms + RIDGE * np.eye(TERM_COUNT), np.zeros(covariance.shape[:-1])
    for _ in range(TERM_COUNT):
        slopes = terms[..., 1:, 0] / terms[..., :1, 0]
        explained += covariance[..., 0] ** 2 / terms[..., 0, 0]
        covariance = covariance[..., 1:] - slopes * covariance[..., :1]
        terms = terms[..., 1:, 1:] - slopes[..., None] * terms[..., :1, 1:]
    return -np.log1p(-np.clip(explained / np.maximum(variance, RIDGE), 0, 1 - RIDGE)) / 2
